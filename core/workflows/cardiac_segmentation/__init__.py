"""Segmenting the left and right ventricles together, through all slices and phases."""
