"""Process-wide services: logging, crash handling, garbage collection and preferences."""
