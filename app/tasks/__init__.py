"""Running functions off the GUI thread, with progress and cancellation."""
