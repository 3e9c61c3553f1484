"""Segmentation of a whole 3D structure with a volume model."""
