import csv
import io
from pathlib import Path

import openpyxl
import pytest
from measurement_inputs import make_blank_series, make_measurement_input, make_outline, make_rectangle

from wormtrail.core.errors import WormtrailError
from wormtrail.core.measure.results_table import ResultsTable, build_case_records
from wormtrail.core.model.outline import ReviewStatus

SQUARE = make_rectangle(0, 0, 10, 10)
STRUCTURE_NAMES = ["=1+1", "{=SUM(A1)}", "http://example.org", "007", "肺"]


def to_records(table):
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def test_table_has_row_with_status_for_each_structure():
    statuses = {status.name: {(0, 0): make_outline(SQUARE, status=status)} for status in ReviewStatus}
    rows = to_records(
        ResultsTable.from_records(
            build_case_records("one", make_measurement_input(make_blank_series(), statuses | {"absent": {}}))
        )
    )
    assert [(row["status"], row["provisional"], row["origin"], row["area_mm2"]) for row in rows] == [
        ("proposed", "yes", "segmented", 100),
        ("needs_review", "yes", "segmented", 100),
        ("accepted", "no", "drawn", 100),
        ("rejected", None, None, None),
        ("not_outlined", None, None, None),
    ]


def test_pixels_and_millimeters_use_separate_columns():
    cases = [
        make_measurement_input(series, {"a": {(0, 0): make_outline(SQUARE)}})
        for series in (make_blank_series(), make_blank_series(spacing=None))
    ]
    rows = to_records(
        ResultsTable.from_records(record for case in cases for record in build_case_records("c", case))
    )
    assert [(row["perimeter_mm"], row["perimeter_px"], row["basis"]) for row in rows] == [
        (50, None, "patient"),
        (None, 40, "pixels"),
    ]


def test_volume_with_gap_is_omitted_with_note():
    (row,) = build_case_records(
        "c",
        make_measurement_input(make_blank_series(5), {"a": {(z, 0): make_outline(SQUARE) for z in (0, 2)}}),
    )
    assert "volume_ml" not in row
    assert row["notes"].startswith("No volume: There is a gap in the outlines, at slice 2.")


def test_identifiers_are_included_only_on_request():
    case = make_measurement_input(
        make_blank_series(patient_name="Doe Jane", patient_id="X17"), {"a": {(0, 0): make_outline(SQUARE)}}
    )
    anonymous, identified = (
        ResultsTable.from_records(
            build_case_records("c", case, include_identifiers=include_identifiers)
        ).to_bytes(Path("t.csv"))
        for include_identifiers in (False, True)
    )
    assert b"Doe" not in anonymous and b"X17" not in anonymous
    assert b"Doe Jane,X17" in identified


def test_strings_are_not_converted_to_formulas_or_links():
    table = ResultsTable.from_records(
        build_case_records(
            "c",
            make_measurement_input(
                make_blank_series(), {name: {(0, 0): make_outline(SQUARE)} for name in STRUCTURE_NAMES}
            ),
        )
    )
    sheet = openpyxl.load_workbook(io.BytesIO(table.to_bytes(Path("t.XLSX")))).active
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["B"][1:]] == [
        (name, "s", None) for name in STRUCTURE_NAMES
    ]
    assert sheet.cell(2, table.header.index("area_mm2") + 1).value == 100
    rows = csv.DictReader(io.StringIO(table.to_bytes(Path("t.csv")).decode("utf-8-sig")))
    assert [row["structure"] for row in rows] == ["'=1+1", *STRUCTURE_NAMES[1:]]
    with pytest.raises(WormtrailError, match="must end in"):
        table.to_bytes(Path("t.xls"))
