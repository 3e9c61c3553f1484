"""Candidate regions for a click or an ellipse, found and ranked without a prior."""
