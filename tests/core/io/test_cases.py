"""Case naming, and parsing of the cases and clicks tables."""

import csv

import pytest
from synthetic_files import make_ramp, write_film, write_raster_image

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.scan import scan
from wormtrail.core.io.tables.cases import ClickRecord, apply_cases_table, create_cohort_cases, read_clicks
from wormtrail.core.io.tables.csv_format import encode_csv_rows
from wormtrail.core.io.tables.reader import read_table
from wormtrail.core.model.image import LengthBasis, Spacing


def scan_cases(*roots):
    return create_cohort_cases(scan(roots).series, roots)


def write_table(directory, text):
    (directory / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return directory / "table.csv"


@pytest.fixture
def cases(tmp_path):
    for name in ("007.png", "sub/b.v2.png"):
        write_raster_image(tmp_path / "images" / name, make_ramp())
    return scan_cases(tmp_path / "images")


def test_duplicate_case_names_are_disambiguated(tmp_path):
    for name in ("one/a.png", "one/a.tif", "one/b.png", "two/B.png", "two/deep/a.png"):
        write_raster_image(tmp_path / name, make_ramp())
    names = [case.name for case in scan_cases(tmp_path / "one", tmp_path / "two")]
    assert names == ["a_png", "a_tif", "one/b", "two/B", "deep/a"]


def test_dicom_case_name_omits_file_name_but_clicks_match_it(tmp_path):
    (case,) = scan_cases(write_film(tmp_path / "Doe.dcm"))
    assert "Doe" not in case.name
    assert read_clicks(write_table(tmp_path, "case,x,y\nDoe,1,2"), [case])[0] == {
        case.name: [ClickRecord((1, 2))]
    }


@pytest.mark.parametrize(
    "text",
    [
        "case,x,y,slice\n007,10.5,20,\nsub/b.v2,3,4,1\n",
        "\ufeffCase;X;Y;Slice\r\n007;10,5;20;\r\n;;;\r\nsub\\b.v2;3;4;1,0\r\n",
        "sep=;\nMy clicks, 2020\n\nslice;y (px);x (px);note;CASE\n;20;10.5;a, b;7\n1;4;3;;b.v2",
        'case\tx\ty\tslice\r007.png\t"10,5"\t20\r SUB/B.v2.png \t3\t4\t1\r',
        'case, x, y, slice,,\n"007", 10.5, 20, NA,,\ncase,x,y,slice,,\nb.v2,3,4,1\nb.v2,3,4,1\nTotal,,,',
    ],
)
def test_read_clicks_accepts_csv_dialects(tmp_path, cases, text):
    clicks, unmatched_rows = read_clicks(write_table(tmp_path, text), cases)
    assert clicks == {"007": [ClickRecord((10.5, 20))], "sub/b.v2": [ClickRecord((3, 4), 1)]}
    assert not unmatched_rows


@pytest.mark.parametrize(
    ("text", "error_pattern"),
    [
        ("case,x\n007,1", "names the columns case, x, y"),
        ("case,x,y\n\n007,1,two", 'line 3: y is "two"'),
        ("case,x,y\n007,1,", "both x and y"),
        ("case,x,y\n007,10,5,20,5", "more cells"),
        ('case,x,y\n007,"1,024",5', "1.024 or 1024"),
        ("case,x,y,slice\n007,1,2,-1", "non-negative integer"),
        ("case,x,y,x\n007,1,2,3", "two columns"),
        ("case,x,y\nother,1,2", "no row names"),
        (b"case,x,y\n007,1,2\x81\x8d\n", "CSV UTF-8"),
    ],
)
def test_read_clicks_reports_malformed_tables(tmp_path, cases, text, error_pattern):
    with pytest.raises(WormtrailError, match=error_pattern):
        read_clicks(write_table(tmp_path, text), cases)


def test_case_matching_normalizes_unicode(tmp_path):
    (case,) = scan_cases(write_raster_image(tmp_path / "Zoe\N{COMBINING DIAERESIS}.png", make_ramp()))
    assert read_clicks(write_table(tmp_path, "case,x,y\nZoë,1,2"), [case])[0] == {
        case.name: [ClickRecord((1, 2))]
    }


def test_loose_match_is_rejected_when_an_exact_match_exists(tmp_path, cases):
    clicks, unmatched_rows = read_clicks(write_table(tmp_path, "case,x,y\n007,1,2\n7,3,4"), cases)
    assert clicks == {"007": [ClickRecord((1, 2))]}
    assert [row.get_text("case") for row in unmatched_rows] == ["7"]


def test_cases_table_does_not_override_header_spacing(tmp_path, cases):
    (radiograph,) = scan_cases(write_film(tmp_path / "film.dcm", PixelSpacing=[0.2, 0.2]))
    text = "Case;Patient;Spacing (mm)\n007;P1;1,367\nsub/b.v2;;\nfilm;;9\nspare;P3;2"
    first, second, radiograph = apply_cases_table([*cases, radiograph], write_table(tmp_path, text))
    assert (first.patient, first.series.image().spacing) == ("P1", Spacing(1.367, 1.367, LengthBasis.USER))
    assert second.series.image().spacing is None
    assert (radiograph.patient, radiograph.series.image().spacing.between_rows) == ("ID4711", 0.2)


def test_csv_output_escapes_formulas(tmp_path):
    (tmp_path / "a.csv").write_bytes(encode_csv_rows(["name", "value"], [["=1+1", -2.5], ["é,", None]]))
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "-2.5"], ["é,", ""]]
    assert read_table(tmp_path / "a.csv", ["name"])[0].get_text("name") == "=1+1"
