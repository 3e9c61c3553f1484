"""The shape regularized active contour (ShRAC) and its multi-solution search."""
