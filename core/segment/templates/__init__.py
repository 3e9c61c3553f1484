"""Template matching, which initializes the worm and ShRAC."""
