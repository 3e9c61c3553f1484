"""Interactive plots. pyqtgraph is slow to import, so start-up may import only `candidate_selector`."""
