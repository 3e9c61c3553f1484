"""DICOM header parsing, series assembly, pixel decoding, and the reading and writing of results."""
