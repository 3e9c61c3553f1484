"""CSV and XLSX input, CSV output, and the cases and clicks tables."""
