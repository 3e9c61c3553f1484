"""Exporting the outlines of one series, for the Python API."""

from collections.abc import Sequence
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import (
    ExportFormat,
    check_no_stale_files,
    check_sources_not_overwritten,
    encode_outlines,
    write_files,
)
from wormtrail.core.io.tables.cases import get_case_name, sanitize_file_name
from wormtrail.core.model.series import Outlined, Series
from wormtrail.core.workflows.structured_report import measure_for_report


def export_outlines(
    series: Series,
    structures: Sequence[Outlined],
    format: ExportFormat | str,
    output_directory: str | Path,
    name: str = "",
    *,
    overwrite: bool = False,
) -> list[Path]:
    """Write the non-rejected outlines of `structures` to `output_directory`, and return the file paths.

    `name` is the file name stem, by default the case name. Unless `overwrite` is true, raise
    `OutputExistsError` before writing anything if a file exists. A source image is never overwritten.
    """
    file_stem = sanitize_file_name(name) if name else get_case_name(series)
    files = encode_outlines(series, structures, ExportFormat(format), file_stem, measure=measure_for_report)
    if not files:
        raise WormtrailError("There are no outlines to export.")
    check_sources_not_overwritten([Path(output_directory) / file for file in files], [series])
    check_no_stale_files(Path(output_directory), files)
    return write_files(Path(output_directory), files, overwrite=overwrite)
