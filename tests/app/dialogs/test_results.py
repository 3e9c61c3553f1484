"""The results table's sorting, summary and histogram."""

import numpy as np
import pytest
from measurement_inputs import make_rectangle
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from wormtrail.app.dialogs.results import ResultsDialog
from wormtrail.app.widgets.column_titles import format_column_title
from wormtrail.core.measure.cohort_statistics import sort_rows
from wormtrail.core.project.records import Place

AREAS = (100, 90, 1000, 110, 120, 80)


@pytest.fixture
def dialog(driver, save_image):
    """The table of six images with `AREAS`, and a seventh image without an outline."""
    driver.open_paths(*(save_image(f"Doe {n}.png", np.eye(20, 110 + n, dtype="u1")) for n in range(7)))
    structure_id = driver.project.structures.add("Node")
    for case, area in zip(driver.project.cases.list_all(), AREAS, strict=False):
        driver.project.outlines.draw(structure_id, Place(case.id), [make_rectangle(0, 0, area / 10, 10)])
    driver.press_keys("Ctrl+T")
    driver.wait_until_idle()
    return driver.window.findChild(ResultsDialog)


def read_columns(view):
    model = view.model()
    return {
        model.headerData(column, Qt.Orientation.Horizontal): [
            model.index(row, column).data() for row in range(model.rowCount())
        ]
        for column in range(model.columnCount())
    }


def test_header_click_sorts_numerically_and_the_saved_table_is_unchanged(dialog):
    view, saved_rows = dialog.results_view.table_view, dialog.table.rows
    section = list(read_columns(view)).index("Area (px²)")
    position = QPoint(view.header().sectionViewportPosition(section) + 20, 5)
    for expected_numbers in ((5, 1, 0, 3, 4, 2, 6), (2, 4, 3, 0, 1, 5, 6)):
        QTest.mouseClick(view.header().viewport(), Qt.MouseButton.LeftButton, pos=position)
        assert read_columns(view)["Case"] == [f"Doe {number}" for number in expected_numbers]
    assert "area_px2" in dialog.table.header and dialog.table.rows == saved_rows
    summary = read_columns(dialog.results_view.summary_view)
    assert (summary["Structure"], summary["Area (px²)"]) == (["Node"], ["250.0 ± 367.7"])


def test_clicking_an_outlier_opens_its_case(driver, dialog):
    assert dialog.histogram.counts.sum() == len(AREAS)
    (position,) = dialog.histogram.compute_marker_positions().values()
    QTest.mouseClick(dialog.histogram, Qt.MouseButton.LeftButton, pos=position.toPoint())
    driver.wait_until_idle()
    assert driver.project.cases[driver.selection.case_id].name == "Doe 2"


def test_table_has_no_case_names_while_identity_is_hidden(driver, dialog):
    driver.session.redactor.set_enabled(True)
    redacted_dialog = ResultsDialog(driver.window, driver.session)
    driver.wait_until(lambda: redacted_dialog.table)
    assert read_columns(redacted_dialog.results_view.table_view)["Case"][:2] == ["Case 1", "Case 2"]


def test_digits_in_text_sort_as_numbers():
    assert sort_rows({0: "film 10", 1: None, 2: "Film 9", 3: "2b"}, descending=False) == [3, 2, 0, 1]


@pytest.mark.parametrize(
    ("column", "title"),
    [
        ("end_diastolic_volume_index_ml_m2", "End-diastolic volume index (ml/m²)"),
        ("longest_3d_diameter_mm", "Longest 3D diameter (mm)"),
        ("intensity_sd_hu", "Intensity SD (HU)"),
        ("cardiothoracic_ratio", "Cardiothoracic ratio"),
    ],
)
def test_column_titles_have_readable_units(column, title):
    assert format_column_title(column) == title
