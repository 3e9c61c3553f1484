"""Propagation of contours through the slices and phases of a series."""
