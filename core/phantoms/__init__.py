"""Synthetic studies with ground truth, for the sample project and the tests."""
