"""Training of the appearance model."""
