"""Import and export of outlines, and pairing of annotation files with series."""
