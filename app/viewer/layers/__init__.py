"""Overlay layers, which are painted between the image and its outlines."""
