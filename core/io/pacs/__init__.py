"""Query, retrieval and storage over DICOMweb and classic DICOM (DIMSE)."""
