"""The results table, which has one row for each structure of each case, and optionally each lesion."""

import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.tables.csv_format import encode_csv_rows
from wormtrail.core.measure.cardiothoracic import get_projection
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput, SourceState
from wormtrail.core.measure.quantities import MeasurementGroup, Quantity
from wormtrail.core.measure.summary import list_lesions, summarize_structure
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.series import SeriesMetadata

type CellValue = str | int | float | None

TABLE_SUFFIXES = (".csv", ".xlsx")
NOT_OUTLINED = "not_outlined"
UNREADABLE = "unreadable"
_IDENTIFIER_COLUMNS: dict[str, Callable[[SeriesMetadata], CellValue]] = {
    "patient_name": lambda metadata: metadata.patient_name,
    "patient_id": lambda metadata: metadata.patient_id,
    "birth_date": lambda metadata: metadata.birth_date,
    "accession": lambda metadata: metadata.accession,
    "study_date": lambda metadata: metadata.study_date,
}
_LEADING_COLUMNS = ("case", "name", *_IDENTIFIER_COLUMNS, "structure", "lesion", "status", "provisional")
_TRAILING_COLUMNS = ("key_slice", "key_phase", "basis", "origin", "confidence", "images", "notes")
_REQUIRED_COLUMNS = ("case", "structure", "status", "provisional", "origin")
_LAST_COLUMN_PREFIXES = ("area", "perimeter", "long_", "short_", "ellipse", "intensity")
_STATUS_PRECEDENCE = (ReviewStatus.NEEDS_REVIEW, ReviewStatus.PROPOSED, ReviewStatus.ACCEPTED)
_SIGNIFICANT_DIGITS = 6
_MAX_COLUMN_WIDTH_PX = 320


@dataclass(frozen=True)
class ResultsTable:
    header: tuple[str, ...]
    rows: tuple[tuple[CellValue, ...], ...]

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, CellValue]]) -> Self:
        """Tabulate `records`, which map column names to values. Optional columns are omitted if empty."""
        records = list(records)
        nonempty_columns = dict.fromkeys(
            column for record in records for column, value in record.items() if value not in (None, "")
        )
        leading_columns, trailing_columns = (
            [column for column in columns if column in nonempty_columns or column in _REQUIRED_COLUMNS]
            for columns in (_LEADING_COLUMNS, _TRAILING_COLUMNS)
        )
        quantity_columns = sorted(
            (column for column in nonempty_columns if column not in (*leading_columns, *trailing_columns)),
            key=lambda column: (
                column.startswith("segment_"),
                column.startswith(_LAST_COLUMN_PREFIXES),
                column.startswith("intensity"),
            ),
        )
        header = (*leading_columns, *quantity_columns, *trailing_columns)
        return cls(header, tuple(tuple(map(record.get, header)) for record in records))

    def to_bytes(self, path: Path) -> bytes:
        """Encode the table as CSV or XLSX, according to the suffix of `path`."""
        check_table_suffix(path)
        if path.suffix.lower() == ".csv":
            return encode_csv_rows(self.header, self.rows)
        return self._encode_workbook()

    def _encode_workbook(self) -> bytes:
        import xlsxwriter  # slow to import

        buffer = io.BytesIO()
        with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
            sheet = workbook.add_worksheet("Results")
            sheet.write_row(0, 0, self.header, workbook.add_format({"bold": True}))
            for row_index, row in enumerate(self.rows, 1):
                for column_index, value in enumerate(row):
                    # The generic `sheet.write` would convert some strings to formulas or hyperlinks.
                    write_cell = sheet.write_string if isinstance(value, str) else sheet.write_number
                    if value not in (None, ""):
                        write_cell(row_index, column_index, value)
            sheet.freeze_panes(1, 1)
            sheet.autofit(_MAX_COLUMN_WIDTH_PX)
        return buffer.getvalue()


def check_table_suffix(path: Path) -> None:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise WormtrailError(t"{path}: The table's file name must end in {' or '.join(TABLE_SUFFIXES)}.")


def build_case_records(
    case_name: str,
    measurement_input: MeasurementInput,
    *,
    include_identifiers: bool = False,
    include_lesions: bool = False,
) -> list[dict[str, CellValue]]:
    """Measure each structure of a case, and return its records for `ResultsTable.from_records`.

    With `include_lesions`, each structure's record is followed by one for each of its connected components.
    """
    case_cells: dict[str, CellValue] = {"case": case_name}
    if include_identifiers:
        metadata = measurement_input.series.metadata
        case_cells |= {column: get_value(metadata) for column, get_value in _IDENTIFIER_COLUMNS.items()}
    records = []
    for structure in measurement_input.structures:
        structure_cells = case_cells | {"structure": structure.name}
        records.append(structure_cells | _build_structure_cells(measurement_input, structure))
        lesions = list_lesions(measurement_input, structure) if include_lesions else []
        records += [
            structure_cells | {"lesion": number} | _build_structure_cells(measurement_input, lesion)
            for number, lesion in enumerate(lesions, 1)
        ]
    return records


def _build_structure_cells(
    measurement_input: MeasurementInput, structure: MeasuredStructure
) -> dict[str, CellValue]:
    outlines = structure.outlines.values()
    if not outlines:
        status = ReviewStatus.REJECTED.value if structure.rejected_indices else NOT_OUTLINED
        return {"status": status, "notes": " ".join(structure.notes)}
    series = measurement_input.series
    summary = summarize_structure(measurement_input, structure)
    groups = summary.measurement_groups
    statuses = {outline.status for outline in measurement_input.get_reported_outlines(structure).values()}
    confidences = [
        outline.confidence for outline in outlines if outline.confidence is not None and not outline.edited
    ]
    is_source_changed = measurement_input.source_state is SourceState.CHANGED
    cells: dict[str, CellValue] = {
        "status": next(status.value for status in _STATUS_PRECEDENCE if status in statuses),
        "provisional": "yes" if is_source_changed or any(group.provisional for group in groups) else "no",
        "origin": "; ".join(sorted({_format_origin(outline) for outline in outlines})),
        "confidence": round(min(confidences), 3) if confidences else None,
        "images": len(outlines) if series.slice_count * series.phase_count > 1 else None,
        "basis": "; ".join(dict.fromkeys(group.basis.value for group in groups if group.basis)),
    }
    quantities = [quantity for group in groups for quantity in group.quantities]
    if summary.ventricle_analysis and (segments := summary.ventricle_analysis.wall_segments):
        quantities += segments.list_quantities()
    cells |= {_get_column_name(quantity): _round_value(quantity.value) for quantity in quantities}
    if "cardiothoracic_ratio" in cells:
        cells["projection"] = get_projection(measurement_input) or "unknown"
    key_slice, key_phase = summary.key_image_index
    cells["key_slice"] = key_slice + 1 if series.slice_count > 1 else None
    cells["key_phase"] = key_phase + 1 if series.phase_count > 1 else None
    cells["notes"] = _format_notes(groups, measurement_input.list_notes(structure))
    return cells


def _round_value(value: float) -> float:
    """Round `value` to `_SIGNIFICANT_DIGITS`. A count stays an exact `int`."""
    return value if isinstance(value, int) else float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def _format_notes(groups: Sequence[MeasurementGroup], caveats: Sequence[str]) -> str:
    unavailable_reasons = [
        f"No {group.title.lower()}: {group.unavailable_reason}"
        for group in groups
        if group.unavailable_reason
    ]
    unique_notes = dict.fromkeys(note for group in groups for note in group.notes)
    return " ".join((*unavailable_reasons, *caveats, *unique_notes))


def _format_origin(outline: Outline) -> str:
    origin = outline.origin
    method_text = f" by {origin.method}" if origin.method else ""
    edited_text = ", corrected" if outline.edited else ""
    return f"{origin.source}{method_text}{edited_text}"


def _get_column_name(quantity: Quantity) -> str:
    """Return the key followed by the unit, so that millimeters and pixels never share a column."""
    unit = quantity.unit.replace("²", "2").replace("%", "percent").casefold()
    return "_".join((quantity.key, *re.findall(r"[^\W_]+", unit)))
