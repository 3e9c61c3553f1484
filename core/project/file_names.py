"""Readable names for a case's output files. They omit free text, which could identify the patient."""

import re

from wormtrail.core.io.annotations.export_names import compute_pixel_checksum
from wormtrail.core.model.series import Series
from wormtrail.core.project.records import Case


def format_file_stem(case: Case) -> str:
    """Return the case number, modality and series number, such as "case003_CT_series4"."""
    metadata, parts = case.metadata, [f"case{case.order:03}"]
    if re.fullmatch("[A-Z]{2}", metadata.modality):
        parts.append(metadata.modality)
    if metadata.series_number is not None:
        parts.append(f"series{metadata.series_number}")
    return "_".join(parts)


def format_pairable_file_stem(case: Case, series: Series) -> str:
    """Return `format_file_stem(case)` with the pixel checksum and the ID by which an import finds `series`.

    Unless `series` is DICOM, this loads a few images.
    """
    parts = format_file_stem(case), compute_pixel_checksum(series), case.id.partition("-")[0]
    return "_".join(filter(None, parts))
