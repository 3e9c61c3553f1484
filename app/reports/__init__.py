"""The measurement report: its content, its page layout and its PDF."""
