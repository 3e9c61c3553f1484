"""The Prior panel: plots of a prior's shape model, and its cross-validation."""
