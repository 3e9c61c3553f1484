"""The widgets around the viewer: docks, tabs and banners."""
