"""The anatomical constraints between the structures of a short-axis cardiac MR."""
