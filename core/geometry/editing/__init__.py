"""Geometric operations of the outline editing tools."""
