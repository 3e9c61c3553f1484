"""Editing the current structure as voxels."""
