"""Measurements from outlines: sizes, volumes, ventricular function, ratios and agreement."""
