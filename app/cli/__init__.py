"""The command line. Each command parses its arguments, calls `core.workflows` and prints the result."""
