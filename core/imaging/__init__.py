"""Filtering, resampling and grayscale conversion of pixel arrays."""
