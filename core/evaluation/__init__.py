"""Comparing outlines with references: overlap, boundary distance and Bland-Altman agreement."""
