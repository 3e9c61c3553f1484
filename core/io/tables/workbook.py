"""Reading the cells of an XLSX workbook as text."""

import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits

type NumberedRow = tuple[int, list[str]]
"""A 1-based row number and the row's cells."""


def read_sheets(path: Path) -> dict[str, list[NumberedRow]]:
    """Return the non-empty rows of each visible sheet, by sheet name.

    A formula gives its saved result, or its source text if the workbook has no result for it.
    """
    with zipfile.ZipFile(path) as archive:
        byte_count = sum(entry.file_size for entry in archive.infolist())
    limits.check_byte_count("The uncompressed workbook", byte_count, limits.MAX_TEXT_BYTES)
    with (
        # openpyxl warns about formatting that it does not support.
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as values,
        closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
    ):
        return {
            sheet.title: _read_rows(sheet, formulas[sheet.title])
            for sheet in values.worksheets
            if sheet.sheet_state == "visible"
        }


def _read_rows(value_sheet: Any, formula_sheet: Any) -> list[NumberedRow]:
    # Some programs declare a wrong sheet size, which would truncate the rows.
    value_sheet.reset_dimensions()
    formula_sheet.reset_dimensions()
    rows = []
    cell_count = 0
    for row_number, (cells, formulas) in enumerate(
        zip(value_sheet.rows, formula_sheet.values, strict=True), 1
    ):
        cell_count += max(len(cells), 1)
        if cell_count > limits.MAX_SHEET_CELLS:
            raise WormtrailError(
                t"Sheet {value_sheet.title:detail} is over the limit of {limits.MAX_SHEET_CELLS:,} cells."
            )
        texts = [_format_cell(cell, formula) for cell, formula in zip(cells, formulas, strict=True)]
        if any(texts):
            rows.append((row_number, texts))
    return rows


def _format_cell(cell: Any, formula: object) -> str:
    is_uncalculated = cell.value is None and cell.data_type != "str"
    value = formula if is_uncalculated else cell.value
    return "" if value is None else str(value).strip()
