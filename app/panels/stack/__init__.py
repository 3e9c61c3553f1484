"""The Stack panel, for a series of several slices or phases."""
