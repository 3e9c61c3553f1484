"""Building and validating a prior."""
