"""The image viewer: rendering, overlays, and routing of mouse and key events to the active tool."""
