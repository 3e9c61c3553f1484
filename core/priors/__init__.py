"""The prior: its shape models, learned parameters and file format."""
