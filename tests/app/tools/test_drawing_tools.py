"""The drawing tools, operated with real mouse and key events."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from wormtrail.app.tools.catalog import DRAWING_TOOLS
from wormtrail.app.tools.control_points import PolygonTool, SplineTool
from wormtrail.app.tools.freehand_and_ellipse import EllipseTool, FreehandTool
from wormtrail.app.tools.live_wire import LiveWireTool
from wormtrail.core.geometry.contour import compute_signed_area, create_ellipse
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus

CORNERS = np.array([(30, 20), (150, 25), (170, 90), (50, 100)])
SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


def assert_drawn_in_one_step(driver, expected_contour, min_jaccard):
    assert compute_contour_jaccard(driver.contours, [expected_contour]) > min_jaccard
    assert (driver.selection.outline.status, len(driver.changes), driver.warnings) == (
        ReviewStatus.ACCEPTED,
        1,
        [],
    )
    driver.project.undo()
    assert (driver.contours, driver.project.structures.list_all()) == ((), [])


@pytest.mark.parametrize("closing_gesture", ["first point", "double click", "enter"])
def test_polygon_vertices_are_the_clicked_points(driver, closing_gesture):
    driver.select_tool(PolygonTool)
    driver.click_at(*CORNERS[:3], (200, 5))
    driver.press_key(Qt.Key.Key_Backspace)
    if closing_gesture == "double click":
        driver.double_click_at(CORNERS[3])
    else:
        driver.click_at(CORNERS[3])
        assert not driver.changes
        if closing_gesture == "first point":
            driver.click_at(CORNERS[0] + 1)
        else:
            driver.press_key(Qt.Key.Key_Return)
    assert np.allclose(driver.contours[0], CORNERS, atol=0.3)
    assert_drawn_in_one_step(driver, CORNERS, 0.99)


def test_spline_interpolates_control_points(driver):
    driver.select_tool(SplineTool)
    driver.click_at(*driver.organ_contour[::40], driver.organ_contour[0])
    assert_drawn_in_one_step(driver, driver.organ_contour, 0.98)


def test_freehand_contour_follows_drag_path(driver):
    driver.select_tool(FreehandTool)
    driver.drag_mouse(*driver.organ_contour[::6])
    assert_drawn_in_one_step(driver, driver.organ_contour, 0.98)


def test_rotated_ellipse_is_elliptical_in_isotropic_coordinates(driver):
    expected_contour = create_ellipse((100, 90), (70, 35), 0.5) / (1, 1.5)
    driver.select_tool(EllipseTool)
    driver.drag_mouse(expected_contour[0], expected_contour[48])
    driver.click_at(expected_contour[24])
    assert_drawn_in_one_step(driver, expected_contour, 0.98)


@pytest.mark.parametrize("wait_for_wire", [True, False])
def test_live_wire_traces_boundary_between_three_points(driver, qtbot, wait_for_wire):
    driver.select_tool(LiveWireTool)
    driver.move_mouse((5, 5))
    if wait_for_wire:
        qtbot.waitUntil(lambda: not driver.viewer.tool.worker.is_busy, timeout=60_000)
    driver.click_at(driver.organ_contour[0], (10, 10))
    driver.press_key(Qt.Key.Key_Backspace)
    driver.click_at(*driver.organ_contour[[80, 160, 0]])
    assert_drawn_in_one_step(driver, driver.organ_contour, 0.97)


@pytest.mark.parametrize("tool_class", DRAWING_TOOLS)
@pytest.mark.parametrize("interruption", ["escape", "next slice"])
def test_interrupted_drawing_stores_nothing(driver, tool_class, interruption):
    driver.select_tool(tool_class)
    driver.drag_mouse(*CORNERS, release=False)
    assert driver.viewer.tool.is_busy
    if interruption == "escape":
        driver.press_key(Qt.Key.Key_Escape)
    else:
        driver.session.navigator.scroll_by(slice_delta=1)
    driver.release_mouse(CORNERS[-1])
    assert not driver.viewer.tool.is_busy
    assert not driver.changes


def test_modifiers_subtract_and_add_and_disjoint_drawing_adds_island(driver):
    driver.set_outline(driver.organ_contour)
    driver.select_tool(FreehandTool)
    driver.drag_mouse(*create_ellipse((100, 60), (15, 10), vertex_count=16), modifiers=CONTROL)
    driver.drag_mouse(*create_ellipse((195, 20), (15, 10), vertex_count=16))
    driver.drag_mouse(*create_ellipse((40, 60), (15, 10), vertex_count=16), modifiers=SHIFT)
    mask = rasterise(driver.contours, (120, 220))
    assert [mask[60, 100], mask[60, 140], mask[20, 195], mask[60, 30]] == [False, True, True, True]
    assert len(driver.contours) == len(driver.changes) == 3


def test_disjoint_drawing_replaces_unedited_proposal(driver):
    proposal = Outline((driver.organ_contour,), ReviewStatus.PROPOSED, OutlineOrigin(OutlineSource.SEGMENTED))
    driver.project.outlines.propose(driver.selection.ensure_structure(), driver.selection.place, proposal)
    driver.select_tool(FreehandTool)
    driver.drag_mouse(*create_ellipse((195, 20), (15, 10), vertex_count=32))
    [contour] = driver.contours
    assert abs(compute_signed_area(contour)) == pytest.approx(150 * np.pi, rel=0.05)


def test_zero_area_contour_is_rejected(driver):
    driver.select_tool(PolygonTool)
    driver.click_at((20, 50), (80, 50), (140, 50), (20, 50))
    assert (driver.warnings, driver.changes) == (["The drawn contour encloses no area."], [])
