"""Encodings, workbooks, headers and quoting of the cases table."""

import math
import random
import zipfile

import pytest
import xlsxwriter
from synthetic_files import make_ramp, write_raster_image
from text_mutations import mutate_text

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits
from wormtrail.core.io.scan import scan
from wormtrail.core.io.tables.cases import ClickRecord, apply_cases_table, create_cohort_cases, read_clicks

EXPECTED = {"007": ("Peña", 0.5), "Müller": ("Åse", 1.125)}
FUZZ_ITERATION_COUNT = 400


def create_cases(directory, names):
    for name in names:
        write_raster_image(directory / f"{name}.png", make_ramp())
    return create_cohort_cases(scan([directory]).series, [directory])


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return create_cases(tmp_path_factory.mktemp("images"), EXPECTED)


def read_attributes(cases, path, on_error=None):
    """Return (patient, spacing in mm or None) by case name."""
    return {
        case.name: (case.patient, (spacing := case.series.first_image_info.spacing) and spacing.between_rows)
        for case in apply_cases_table(cases, path, on_error)
    }


def write_text(directory, text, encoding="utf-8"):
    (directory / "table.csv").write_bytes(text.encode(encoding))
    return directory / "table.csv"


def write_workbook(directory, *sheets):
    with xlsxwriter.Workbook(directory / "table.xlsx") as workbook:
        for rows in sheets:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
    return directory / "table.xlsx"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_encodings_give_the_same_cells(tmp_path, cases, encoding):
    text = "case;patient;spacing_mm\r\n007;Peña;0,5\r\nMüller;Åse;1,125\r\n"
    assert read_attributes(cases, write_text(tmp_path, text, encoding)) == EXPECTED


@pytest.mark.parametrize("patient", ["лал", "✅aa✅", "甭a"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_short_unicode_text_is_not_taken_for_windows_1252(tmp_path, cases, patient, encoding):
    path = write_text(tmp_path, f"case,patient\n007,{patient}\n", encoding)
    assert read_attributes(cases, path)["007"] == (patient, None)


@pytest.mark.parametrize(
    "text",
    [
        "Case,Patient ID,Pixel spacing (mm)\n007,Peña,0.5\nMüller,Åse,1.125",
        "case,subject,spacing (mm/px),patient_age\n007,Peña,0.5,60\nMüller,Åse,1.125,70",
        'case,patient,spacing_mm,notes\n007,Peña,0.5,"two\nrows, a, b, c"\nMüller,Åse,1.125,5" film',
        "case,patient,spacing_mm\n007,Peña,0.5\n" + "\n" * 100_000 + "Müller,Åse,1.125",
    ],
    ids=["synonyms", "unit per pixel", "multiline cell", "blank lines"],
)
def test_unambiguous_variants_give_the_same_cells(tmp_path, cases, text):
    assert read_attributes(cases, write_text(tmp_path, text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "error_pattern"),
    [
        ("case,patient,spacing\n007,a,0.5", '"spacing", but none named spacing_mm'),
        ("case,patient,spacing (µm)\n007,a,500", "none named spacing_mm"),
        ("case,patient,spcaing_mm\n007,a,0.5", "none named spacing_mm"),
        ("case,pateint,spacing_mm\n007,a,0.5", "none named patient"),
        ('case,spacing_mm,notes\n007,0.5,"repeat\nMüller,0.25,ok\n', "Line 2 opens a quote"),
        ('case,spacing_mm,notes\n007,0.5,"repeat\nMüller,0.25,5"\n', "Line 2 opens a quote"),
        ("case,spacing_mm\n", "no rows below its header"),
        ("case,spacing_mm,\n007,1,5\n", "more cells"),
        ("case,spacing_mm\n007,0.5\nspacing_mm,case\n2,Müller", "second header"),
        ("case,spacing_mm\n007,0.5²", "not a number"),
        ("\n" * 2**21 + "case", "over the limit of 2,000,000 lines"),
        (" \n" * 2**20, "No header line"),
        ("a,b\n" * 2**19, "No header line"),
    ],
    ids=lambda value: value[:30],
)
def test_ambiguous_tables_are_rejected(tmp_path, cases, text, error_pattern):
    with pytest.raises(WormtrailError, match=error_pattern):
        read_attributes(cases, write_text(tmp_path, text))


def test_clicks_table_with_unread_slice_column_is_rejected(tmp_path, cases):
    with pytest.raises(WormtrailError, match='"z", but none named slice'):
        read_clicks(write_text(tmp_path, "case,x,y,z\n007,1,2,3"), cases)


def test_another_coordinate_proves_the_decimal_mark(tmp_path, cases):
    clicks, _ = read_clicks(write_text(tmp_path, "case;x;y\n007;6.125;20.5"), cases)
    assert clicks == {"007": [ClickRecord((6.125, 20.5))]}
    with pytest.raises(WormtrailError, match=r"6\.125 or 6125"):
        read_clicks(write_text(tmp_path, "case;x;y;version\n007;6.125;20;1.2"), cases)


def test_missing_patient_markers_do_not_merge_patients(tmp_path, cases):
    attributes = read_attributes(cases, write_text(tmp_path, "case,patient\n007,NA\nMüller,NA"))
    assert attributes["007"] != attributes["Müller"]


def test_unmatched_spacing_names_the_uncalibrated_cases(tmp_path, cases):
    path = write_text(tmp_path, "case,spacing_mm\nspare,1\n007,0.5\nMüler,0.25")
    errors = []
    assert read_attributes(cases, path, errors.append)["007"][1] == 0.5
    (error,) = errors
    assert 'line 4: there is no case "Müler"' in str(error)
    assert str(error).endswith("uncalibrated: Müller.")
    assert "Mül" not in error.format(redact=True)
    with pytest.raises(WormtrailError, match="uncalibrated: Müller"):
        read_attributes(cases, path)


def test_extra_rows_and_unlisted_masks_are_no_error(tmp_path):
    cases = create_cases(tmp_path / "images", ["a", "a_mask"])
    assert read_attributes(cases, write_text(tmp_path, "case,spacing_mm\na,2\nb,3"))["a"][1] == 2


def test_workbook_gives_the_same_cells_as_csv(tmp_path, cases):
    rows = [
        ["Cohort 2020"],
        [],
        ["Case", "Patient", "Spacing (mm)"],
        [7, "Peña", 0.5],
        [],
        ["Müller", "Åse", 1.125],
    ]
    path = write_workbook(tmp_path, [["Notes"]], [["case", "age"], [7, 60]], rows)
    assert read_attributes(cases, path) == EXPECTED
    path = write_workbook(tmp_path, [["case", "x", "y"], ["007", 1.024, 20]])
    assert read_clicks(path, cases)[0] == {"007": [ClickRecord((1.024, 20))]}


def test_workbook_formula_gives_its_saved_result(tmp_path, cases):
    def write_formula(result):
        with xlsxwriter.Workbook(tmp_path / "table.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_row(0, 0, ["case", "spacing_mm"])
            sheet.write(1, 0, "007")
            sheet.write_formula(1, 1, "=1/4", value=result)
        return tmp_path / "table.xlsx"

    assert read_attributes(cases, write_formula(0.25))["007"][1] == 0.25
    with pytest.raises(WormtrailError, match='"=1/4", which is not a number'):
        read_attributes(cases, write_formula(""))


def test_workbook_with_two_matching_sheets_is_rejected(tmp_path, cases):
    rows = [["case", "spacing_mm"], ["007", 1]]
    with pytest.raises(WormtrailError, match=r"Several sheets .* Sheet1, Sheet2"):
        read_attributes(cases, write_workbook(tmp_path, rows, rows))


def test_workbook_limits_are_enforced(tmp_path, cases, monkeypatch):
    path = write_workbook(tmp_path, [["case", "spacing_mm"], *[["007", 1]] * 10])
    monkeypatch.setattr(limits, "MAX_SHEET_CELLS", 20)
    with pytest.raises(WormtrailError, match="limit of 20 cells"):
        read_attributes(cases, path)
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 2**20)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2**21))
    with pytest.raises(WormtrailError, match="uncompressed workbook is 2 MB"):
        read_attributes(cases, path)


def check_mutated_table(directory, cases, rng):
    """Assert that a mutated table gives valid values, or an error that the parser raised deliberately."""
    text = 'Title\ncase,patient,spacing_mm,x,y,slice,notes\n007,Peña,0.5,1,2,3,"a,\nb"\nMüller,,2,4.5,6,,ok\n'
    path = directory / "table.csv"
    path.write_bytes(mutate_text(text.replace(",", rng.choice(",;\t")), rng))
    try:
        attributes = read_attributes(cases, path)
        clicks, _ = read_clicks(path, cases)
    except WormtrailError as error:
        assert error.__cause__ is None or isinstance(error.__cause__, WormtrailError)
    else:
        assert all(spacing is None or 0 < spacing < math.inf for _, spacing in attributes.values())
        assert all(math.isfinite(sum(click.point)) for records in clicks.values() for click in records)


def test_mutated_tables_are_read_or_rejected(tmp_path, cases):
    rng = random.Random(0)
    for _ in range(FUZZ_ITERATION_COUNT):
        check_mutated_table(tmp_path, cases, rng)
