"""The cardiac view and the docks beside it, driven by mouse and key events."""

import numpy as np
import pydicom
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPushButton
from pytest import approx

from wormtrail.app.panels.cardiac.view import CardiacView
from wormtrail.app.panels.stack.panel import StackPanel
from wormtrail.app.panels.worklist.panel import WorklistPanel
from wormtrail.app.viewer.windowing import compute_default_window
from wormtrail.core.geometry.contour import compute_signed_area, create_ellipse
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place
from wormtrail.core.project.results import ResultsTableBuilder

LEFT_BUTTON = Qt.MouseButton.LeftButton
PHASE_SCALES = (1, 0.97, 0.9, 0.95)


def create_contour(slice_index, phase, wall_px=0):
    radius = (20 - 2.5 * slice_index) * PHASE_SCALES[phase] + wall_px
    return create_ellipse((94, 88), (radius, radius))


def compute_expected_ml(slice_indices, phase):
    return sum(abs(compute_signed_area(create_contour(z, phase))) for z in slice_indices) * 1.4**2 * 9 / 1000


def open_cardiac_view(driver, *paths, omitted_indices=()):
    """Propose a cavity and a wall on the cine, which is the first of `paths`, and press the view's key."""
    for path in paths[::-1]:
        driver.open_paths(path)
    project = driver.project
    case_id = next(case.id for case in project.cases.list_all() if len(case.grid) > 1)
    driver.selection.select_image(Place(case_id, 2, 1))
    with project.step("Propose"):
        for name, wall_px in (("LV endocardium", 0), ("LV epicardium", 6)):
            structure_id = project.structures.add(name)
            for index in set(np.ndindex(5, 4)) - set(omitted_indices):
                contours, origin = (create_contour(*index, wall_px),), OutlineOrigin(OutlineSource.PROPAGATED)
                project.outlines.propose(
                    structure_id, Place(case_id, *index), Outline(contours, ReviewStatus.PROPOSED, origin)
                )
    driver.press_keys("Ctrl+3")
    driver.wait_until_idle()
    return driver.window.findChild(CardiacView)


def get_function(driver):
    driver.wait_until_idle()
    return driver.controllers.cardiac_view.overview.selected.function


def test_dragged_limit_and_typed_values_are_undoable_and_stored(driver, cine_directory, tmp_path):
    view = open_cardiac_view(driver, cine_directory)
    grid = view.slice_grid
    assert get_function(driver)["end_systolic_volume"] == approx(compute_expected_ml(range(5), 2))
    assert driver.selection.place.phase == 0
    target = grid.grid_layout.get_tile_rect(1, 1).topLeft().toPoint() + QPoint(5, 20)
    QTest.mousePress(grid, LEFT_BUTTON, pos=grid.get_handle_rect(grid.handles[1, True]).center().toPoint())
    QTest.mouseMove(grid, target)
    QTest.mouseRelease(grid, LEFT_BUTTON, pos=target)
    expected_ml = [compute_expected_ml(range(5), 0), compute_expected_ml(range(1, 5), 2)]
    assert [quantity.value for quantity in get_function(driver).quantities[:2]] == approx(expected_ml)
    driver.press_keys("Ctrl+Z")
    assert get_function(driver)["end_systolic_volume"] == approx(compute_expected_ml(range(5), 2))
    driver.press_keys("Ctrl+Shift+Z")

    for field_name, text in (("height_cm", "1,8"), ("height_cm", "180"), ("weight_kg", "80")):
        view.physiology_form.fields[field_name].setFocus()
        QTest.keyClicks(view.physiology_form.fields[field_name], text)
        QTest.keyClick(view.physiology_form.fields[field_name], Qt.Key.Key_Return)
    assert driver.warnings == ["Height must be between 30 and 250, not 1.8."]
    assert get_function(driver).provisional
    driver.click_button("Accept ED and ES")
    assert not get_function(driver).provisional
    driver.project.save_as(tmp_path / "heart.wormtrail")
    project, _ = Project.open_copy(tmp_path / "heart.wormtrail")
    table = ResultsTableBuilder(project).build_table()
    project.close(discard=True)
    row = dict(zip(table.header, table.rows[0], strict=True))
    assert row["end_systolic_volume_index_ml_m2"] == approx(expected_ml[1] / 2, rel=1e-5)
    assert {record[table.header.index("status")] for record in table.rows} == {"accepted"}
    assert (row["provisional"], row["segment_9_systolic_thickness_mm"]) == ("no", approx(8.4, abs=0.05))

    QTest.mouseClick(grid, LEFT_BUTTON, pos=grid.grid_layout.get_tile_rect(3, 1).center().toPoint())
    assert driver.selection.place.image_index == (3, 2) and driver.pane.isVisible()


def test_unconfirmed_base_leads_to_its_image_and_can_be_confirmed(driver, cine_directory, tmp_path):
    dataset = pydicom.dcmread(cine_directory / "009.dcm")
    x_axis, y_axis = np.reshape(dataset.ImageOrientationPatient, (2, 3))
    normal = np.cross(x_axis, y_axis)
    dataset.ImagePositionPatient = list(
        (dataset.ImagePositionPatient + 1.4 * 88 * (y_axis - normal)).round(3)
    )
    dataset.ImageOrientationPatient = list(np.r_[x_axis, normal].round(6))
    dataset.SeriesInstanceUID, dataset.SOPInstanceUID = "2.25.1", "2.25.2"
    dataset.save_as(tmp_path / "long-axis.dcm")
    view = open_cardiac_view(
        driver, cine_directory, tmp_path / "long-axis.dcm", omitted_indices=[(0, 2), (1, 2)]
    )
    cut_lines = driver.controllers.cardiac_view.overview.long_axis.cut_lines
    assert cut_lines[:, 0, 1] == approx(88 + (np.arange(5) - 2) * 9 / 1.4, abs=0.01)
    assert "slice 3 at end-systole (phase 3)" in view.status_label.text()
    driver.click_button("Go to the image")
    assert driver.selection.place.image_index == (1, 2) and driver.pane.isVisible()
    driver.click_button("Cardiac view")
    driver.wait_until_idle()
    driver.click_button("Confirm the limit")
    assert get_function(driver)["end_systolic_volume"] == approx(compute_expected_ml(range(2, 5), 2))


def test_outward_limit_segments_the_added_images_in_its_undo_step(driver, cine_directory, heart_prior):
    open_cardiac_view(driver, cine_directory, omitted_indices=[(0, phase) for phase in range(4)])
    controller, structure_id = driver.controllers.cardiac_view, driver.selection.structure_id
    driver.project.priors.store(structure_id, heart_prior)
    driver.wait_until_idle()
    controller.set_limit(0, is_systole=False, is_first=True)
    assert not get_function(driver).unavailable_reason
    assert [
        index for index in sorted(controller.overview.selected.ventricle.cavity.outlines) if not index[0]
    ] == [(0, 0), (0, 1)]
    driver.press_keys("Ctrl+Z")
    assert get_function(driver)["end_diastolic_volume"] == approx(compute_expected_ml(range(1, 5), 0))
    assert not controller.overview.measurement_input.options.has_limits


def test_docks_are_stable_and_one_window_applies_to_a_cine(driver, cine_directory, tmp_path):
    for number, path in enumerate(sorted(cine_directory.iterdir())):
        dataset = pydicom.dcmread(path)
        dataset.WindowWidth = 500 + number
        dataset.save_as(tmp_path / path.name)
    driver.open_paths(tmp_path)
    driver.session.navigator.scroll_to(2, 0)
    window = driver.pane.intensity_mapping.window
    driver.session.navigator.scroll_to(4, 3)
    assert driver.pane.intensity_mapping.window == window != driver.pane.image.windows[0]

    driver.press_keys("Ctrl+L")
    driver.wait_until_idle()
    stack_panel = driver.window.findChild(StackPanel)
    QTest.qWait(20)
    size = stack_panel.status_grid.size()
    stack_panel.counts_label.setText("10 accepted, 200 proposed, 30 to review, 40 rejected")
    QTest.qWait(20)
    assert stack_panel.status_grid.size() == size
    for panel in (stack_panel, driver.window.findChild(WorklistPanel)):
        buttons = [button for button in panel.findChildren(QPushButton) if button.isVisible()]
        assert all(button.visibleRegion().boundingRect() == button.rect() for button in buttons)
    assert driver.window.height() == 730


@pytest.mark.parametrize(
    ("attributes", "is_ct"), [({"unit": "HU"}, True), ({}, True), ({"modality": "MR"}, False)]
)
def test_ct_without_header_window_opens_with_the_soft_tissue_preset(attributes, is_ct):
    pixels = np.pad(np.full((30, 40), 45.0), 10, constant_values=-1000)
    assert (compute_default_window(Image(pixels, **attributes)).name == "Soft tissue") == is_ct


def test_signed_map_is_not_windowed_as_a_ct():
    assert compute_default_window(Image(np.linspace(-1200, 1200, 2000).reshape(40, 50))).name == "Auto"
