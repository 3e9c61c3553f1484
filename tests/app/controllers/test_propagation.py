"""Propagation, review and measurement of a cine, driven by mouse and key events."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from wormtrail.app.panels.measure.panel import MeasurementPanel
from wormtrail.app.panels.stack.panel import StackPanel
from wormtrail.app.reports.builder import build_report, render_report_pdf
from wormtrail.core.geometry.contour import compute_signed_area
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.measure.ventricle import analyze_ventricles
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.project.measurement import build_measurement_input

CINE = HeartCine(50, 5, 4)
ANCHOR_INDEX = (2, 0)


def get_ground_truth(index):
    return CINE.render_frame(*index).ground_truth[ENDOCARDIUM]


class CineDriver:
    """Opens the cine with a prior, and draws its ground truth at `ANCHOR_INDEX`."""

    def __init__(self, driver, directory, prior):
        self.driver = driver
        driver.open_paths(directory)
        self.structure_id = driver.add_prior(prior)
        driver.window.tabs.setCurrentIndex(1)
        driver.wait_until_idle()
        self.stack_panel = driver.window.findChild(StackPanel)
        self.measurement_panel = driver.window.findChild(MeasurementPanel)
        self.draw_outline(ANCHOR_INDEX)

    @property
    def outlines(self):
        return self.driver.project.outlines.get_for_series(
            self.structure_id, self.driver.selection.place.case
        )

    def draw_outline(self, index, scale=1):
        place, contour = (
            self.driver.selection.place._replace(slice=index[0], phase=index[1]),
            get_ground_truth(index),
        )
        self.driver.project.outlines.draw(
            self.structure_id, place, [contour + (scale - 1) * (contour - contour.mean(axis=0))]
        )

    def run_propagation(self):
        self.driver.click_button("Propagate")
        self.driver.wait_until_idle()

    def click_cell(self, index):
        QTest.mouseClick(
            self.stack_panel.status_grid,
            Qt.MouseButton.LeftButton,
            pos=self.stack_panel.status_grid.get_cell_rect(index).center().toPoint(),
        )


@pytest.fixture
def cine(driver, cine_directory, heart_prior):
    return CineDriver(driver, cine_directory, heart_prior)


def test_propagation_yields_the_ejection_fraction_in_one_undo_step(driver, cine):
    anchor = cine.outlines[ANCHOR_INDEX]
    cine.stack_panel.slice_selector.last_spin_box.selectAll()
    QTest.keyClicks(cine.stack_panel.slice_selector.last_spin_box, "4")
    cine.run_propagation()
    assert cine.outlines.keys() == set(np.ndindex(4, 4))
    assert cine.outlines[ANCHOR_INDEX] is anchor
    assert (
        min(
            compute_contour_jaccard(outline.contours, [get_ground_truth(index)])
            for index, outline in cine.outlines.items()
        )
        > 0.75
    )

    areas = [
        sum(abs(compute_signed_area(get_ground_truth((z, phase)))) for z in range(4)) for phase in range(4)
    ]
    measurement_input = build_measurement_input(driver.project, driver.selection.place.case)
    fraction = analyze_ventricles(measurement_input)[0].function.quantities[-1]
    assert fraction.value == pytest.approx(100 * (1 - min(areas) / max(areas)), abs=5)
    driver.wait_until(lambda: fraction.text in cine.measurement_panel.case_label.text())
    assert "provisional" in cine.measurement_panel.case_label.text()
    assert cine.measurement_panel.curve_plot.isVisible()

    driver.press_keys("Ctrl+Z")
    assert cine.outlines == {ANCHOR_INDEX: anchor}
    driver.wait_until(lambda: "Not available" in cine.measurement_panel.case_label.text())


@pytest.mark.parametrize("key", ["Esc", "Ctrl+Z"])
def test_cancelling_or_undoing_the_anchor_stores_no_proposal(driver, cine, key):
    driver.press_keys("G")
    assert driver.controllers.propagation.worker.is_busy
    driver.press_keys(key)
    driver.wait_until_idle()
    assert cine.outlines.keys() <= {ANCHOR_INDEX}


def test_correction_updates_adjacent_proposals_in_the_same_undo_step(driver, cine):
    cine.run_propagation()
    previous_outlines = cine.outlines
    cine.draw_outline((0, 1), scale=1.05)
    corrected_outline = cine.outlines[0, 1]
    driver.wait_until_idle()
    changed_indices = {
        index for index, outline in cine.outlines.items() if outline is not previous_outlines.get(index)
    }
    assert changed_indices == set(np.ndindex(2, 4))
    assert cine.outlines[0, 1] is corrected_outline
    driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert cine.outlines == previous_outlines


def test_outline_on_an_empty_slice_fills_its_phases_in_the_same_undo_step(driver, cine):
    cine.stack_panel.slice_selector.first_spin_box.setValue(3)
    cine.run_propagation()
    previous_outlines = cine.outlines
    cine.draw_outline((0, 1))
    driver.wait_until_idle()
    assert cine.outlines.keys() - previous_outlines.keys() == set(np.ndindex(1, 4))
    assert compute_contour_jaccard(cine.outlines[0, 3].contours, [get_ground_truth((0, 3))]) > 0.8
    driver.press_keys("Ctrl+Z")
    assert cine.outlines == previous_outlines


def test_accepting_all_outlines_clears_the_provisional_label(driver, cine):
    for index in np.ndindex(5, 4):
        cine.draw_outline(index)
    place = driver.selection.place
    for index, status in (((1, 2), ReviewStatus.PROPOSED), ((3, 1), ReviewStatus.NEEDS_REVIEW)):
        outline = Outline((get_ground_truth(index),), status, OutlineOrigin(OutlineSource.SEGMENTED))
        driver.project.outlines.put(
            cine.structure_id, place._replace(slice=index[0], phase=index[1]), outline
        )
    pixels = driver.grab_pixels(cine.stack_panel.status_grid.grab().toImage())
    cell_centers = [
        cine.stack_panel.status_grid.get_cell_rect(index).center().toPoint()
        for index in ((0, 0), (1, 2), (3, 1))
    ]
    assert [("red", "green", "blue")[pixels[center.y(), center.x()].argmax()] for center in cell_centers] == [
        "green",
        "blue",
        "red",
    ]

    driver.press_keys("H")
    driver.click_button("Accept all")
    assert cine.outlines[1, 2].status is ReviewStatus.PROPOSED
    driver.press_keys("H")
    driver.click_button("Accept all")
    assert (cine.outlines[1, 2].status, cine.outlines[3, 1].status) == (
        ReviewStatus.ACCEPTED,
        ReviewStatus.NEEDS_REVIEW,
    )
    driver.press_keys("J", "Ctrl+Shift+Return")
    assert cine.outlines[3, 1].status is ReviewStatus.ACCEPTED
    driver.wait_until(
        lambda: (
            "Ejection" in cine.measurement_panel.case_label.text()
            and "provisional" not in cine.measurement_panel.case_label.text()
        )
    )

    cine.click_cell((0, 3))
    assert driver.selection.place.image_index == (0, 3)
    driver.trigger_action("Exclude this slice from volumes")
    driver.wait_until(lambda: "Excluded: slice 1." in cine.measurement_panel.case_label.text())


def test_interpolation_fills_a_gap_and_updates_the_reformats(driver, cine):
    cine.draw_outline((4, 0))
    driver.wait_until(lambda: "gap in the outlines, at slice 4" in cine.measurement_panel.volume_label.text())
    driver.press_keys("Shift+G")
    assert compute_contour_jaccard(cine.outlines[3, 0].contours, [get_ground_truth((3, 0))]) > 0.8
    driver.wait_until(
        lambda: "Slice summation of slices 3 to 5" in cine.measurement_panel.volume_label.text()
    )

    center = np.append(get_ground_truth((1, 0)).mean(axis=0), 1)
    blood_pool = driver.session.volume_loader.geometry.voxel_to_patient(center)
    driver.session.crosshair.move_to(blood_pool)
    driver.session.navigator.scroll_to(4)
    driver.press_keys("Ctrl+4")
    driver.wait_until_idle()
    pane = driver.window.viewer.volume_views.reformat_panes[0]
    position = QPointF(*pane.viewport.to_screen(pane.image.plane.patient_to_pixel(blood_pool))).toPoint()
    QTest.mouseClick(pane, Qt.MouseButton.MiddleButton, pos=position)
    assert driver.grab_pixels(pane.grab().toImage())[position.y(), position.x()].min() > 170
    assert driver.selection.place.slice == 1


def test_stack_panel_is_visible_only_for_multi_image_series(driver, cine, save_image):
    case = driver.selection.place.case
    driver.open_paths(save_image("film.png", np.eye(40, dtype=np.uint8)))
    assert not cine.stack_panel.isVisible()
    driver.session.navigator.open_case(case)
    driver.wait_until(cine.stack_panel.isVisible)


@pytest.mark.parametrize("target", ["structure", "case"])
def test_removing_the_target_cancels_the_propagation(driver, cine, target):
    driver.press_keys("G")
    if target == "case":
        driver.project.cases.remove(driver.selection.place.case)
    else:
        driver.project.structures.remove(cine.structure_id)
    assert not driver.controllers.propagation.worker.is_busy
    driver.wait_until(
        lambda: not (cine.measurement_panel.volume_label.text() or cine.measurement_panel.image_label.text())
    )
    assert not len(driver.project.outlines)


def test_cine_report_shows_end_diastole_and_end_systole(driver, cine):
    for index in np.ndindex(5, 4):
        cine.draw_outline(index)
    systole = np.argmin([abs(compute_signed_area(get_ground_truth((2, phase)))) for phase in range(4)])
    report = build_report(driver.project, driver.selection.case_id)
    assert [caption for _, caption in report.key_images] == [
        "End-diastole, slice 3, phase 1",
        f"End-systole, slice 3, phase {systole + 1}",
    ]
    assert report.curve[0].phase_labels == {0: "ED", systole: "ES"}
    assert render_report_pdf(driver.project, driver.selection.case_id, include_identity=False).startswith(
        b"%PDF"
    )


def test_propagation_works_without_a_prior(driver, cine, monkeypatch):
    monkeypatch.setattr("wormtrail.core.workflows.propagation._TEMPORARY_PRIOR_TRAINING_SCALE", 0.1)
    driver.project.priors.remove(cine.structure_id)
    cine.stack_panel.slice_selector.first_spin_box.setValue(3)
    cine.stack_panel.slice_selector.last_spin_box.setValue(3)
    cine.run_propagation()
    assert compute_contour_jaccard(cine.outlines[2, 3].contours, [get_ground_truth((2, 3))]) > 0.75
    assert {slice_index for slice_index, _ in cine.outlines} == {2}


def test_measure_actions_warn_in_an_empty_window(driver):
    driver.window.tabs.setCurrentIndex(1)
    driver.press_keys("G", "J", "Ctrl+T", "Ctrl+R", "Ctrl+L", "Return")
    assert driver.warnings == [
        "The project has no outlines to measure. Segment or draw one first.",
        "The current case has no outlines to report. Segment or draw one first.",
    ]
