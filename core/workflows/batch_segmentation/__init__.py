"""Segmenting a cohort into a directory. Importing these modules imports numba, which is slow."""
