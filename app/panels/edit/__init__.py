"""The Edit tab: the options of the voxel tools, and the edits of a whole structure."""
