"""Cached image loading, and the raster, NRRD and MetaImage file formats."""
