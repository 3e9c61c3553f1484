"""The learned model of a 3D structure, and its training."""
