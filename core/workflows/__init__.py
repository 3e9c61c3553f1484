"""The jobs that the window, the command line and the Python API all call. Each works on a snapshot."""
