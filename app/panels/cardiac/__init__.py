"""The cardiac view, which replaces the image panes for the review of a short-axis cine."""
