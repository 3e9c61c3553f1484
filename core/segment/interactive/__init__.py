"""A 3D draft of a structure from a few strokes or outlines on one volume, with no prior."""
