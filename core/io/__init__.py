"""Readers and writers for images, annotations and tables."""
