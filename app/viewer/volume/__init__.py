"""The reformatted panes and the 3D view. They import numba, so the viewer loads them on first use."""
