"""The editing tools, operated with real mouse and key events, and the outline editing actions."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from wormtrail.app.actions.edit import EditActions
from wormtrail.app.controllers.controllers import Controllers
from wormtrail.app.tools.adjust import AdjustTool
from wormtrail.app.tools.catalog import EDITING_TOOLS
from wormtrail.app.tools.reshape import PushTool, RedrawTool
from wormtrail.core.geometry.contour import contains_point, create_ellipse, find_closest_points
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.model.outline import ReviewStatus

RECTANGLE = np.array([(40, 30), (160, 30), (160, 90), (40, 90)], float)


def assert_one_reversible_edit(driver, original_contour):
    assert (len(driver.changes), driver.selection.outline.edited) == (1, True)
    driver.project.undo()
    assert np.array_equal(driver.contours[0], original_contour)


@pytest.fixture
def outline_actions(driver):
    """The Edit menu's outline actions, by their text."""
    controllers = Controllers.from_session(driver.session)
    edit_actions = EditActions(
        driver.viewer, controllers.history, controllers.outline_editing, controllers.segmentation
    )
    return {action.text(): action for action in edit_actions.outline_actions}


def test_boundary_drag_moves_only_vertices_within_falloff(driver):
    driver.set_outline(driver.organ_contour)
    driver.select_tool(AdjustTool)
    moved_counts = []
    for _ in range(2):
        driver.drag_mouse((100, 30), (100, 27), (100, 25))
        displacements = np.hypot(*(driver.contours[0] - driver.organ_contour).T)
        assert displacements.max() == pytest.approx(5, abs=0.3)
        moved_counts.append(np.count_nonzero(displacements > 1e-9))
        assert_one_reversible_edit(driver, driver.organ_contour)
        driver.changes.clear()
        driver.press_key(Qt.Key.Key_BracketRight)
    assert 10 < moved_counts[0] < moved_counts[1] < 40


def test_interior_drag_translates_outline(driver):
    driver.set_outline(driver.organ_contour)
    driver.select_tool(AdjustTool)
    driver.drag_mouse((100, 60), (110, 55))
    assert np.allclose(driver.contours[0] - driver.organ_contour, (10, -5), atol=0.4)
    assert_one_reversible_edit(driver, driver.organ_contour)


def test_double_click_inserts_and_deletes_vertices_and_holes(driver):
    driver.set_outline(RECTANGLE, create_ellipse((100, 60), (25, 15)))
    driver.select_tool(AdjustTool)
    driver.double_click_at((90, 30))
    driver.double_click_at((100, 60))
    driver.double_click_at((160, 90))
    [contour] = driver.contours
    assert np.allclose(contour, [(40, 30), (90, 30), (160, 30), (40, 90)], atol=0.3)
    assert len(driver.changes) == 3


def test_redraw_stroke_replaces_leaking_segment(driver):
    leaking_contour = driver.organ_contour.copy()
    leaking_contour[160:200, 1] -= 20
    driver.set_outline(leaking_contour)
    driver.select_tool(RedrawTool)
    driver.drag_mouse(*driver.organ_contour[150:212:4])
    assert compute_contour_jaccard(driver.contours, [driver.organ_contour]) > 0.99
    assert compute_contour_jaccard([leaking_contour], [driver.organ_contour]) < 0.85
    assert_one_reversible_edit(driver, leaking_contour)


@pytest.mark.parametrize(("start_x", "end_x", "expected_boundary_x"), [(150, 165, 175), (170, 150, 140)])
def test_push_moves_boundary_to_brush_edge(driver, start_x, end_x, expected_boundary_x):
    driver.set_outline(RECTANGLE)
    driver.select_tool(PushTool)
    driver.drag_mouse(*((x, 60) for x in np.linspace(start_x, end_x, 5)))
    [contour] = driver.contours
    assert contains_point(contour, (expected_boundary_x - 1, 60))
    assert not contains_point(contour, (expected_boundary_x + 1, 60))
    assert np.allclose(find_closest_points(contour, RECTANGLE)[0], RECTANGLE)
    assert_one_reversible_edit(driver, RECTANGLE)


@pytest.mark.parametrize("tool_class", EDITING_TOOLS)
def test_click_or_cancelled_drag_stores_nothing(driver, tool_class):
    driver.select_tool(tool_class)
    driver.drag_mouse((100, 60), (120, 70))
    assert "no outline of this structure" in driver.warnings[0]
    driver.set_outline(RECTANGLE)
    driver.click_at((100, 60))
    driver.drag_mouse((100, 32), (120, 10), (140, 30), release=False)
    driver.press_key(Qt.Key.Key_Escape)
    driver.release_mouse((140, 30))
    assert not driver.changes


def test_undo_during_drag_is_not_overwritten(driver):
    driver.set_outline(RECTANGLE)
    driver.set_outline(driver.organ_contour)
    driver.select_tool(AdjustTool)
    driver.drag_mouse((100, 30), (100, 20), release=False)
    driver.project.undo()
    driver.release_mouse((100, 20))
    assert np.array_equal(driver.contours[0], RECTANGLE)


def test_smoothing_reduces_noise_in_one_undo_step(driver, outline_actions):
    noisy_contour = driver.organ_contour + np.random.default_rng(0).normal(0, 0.3, driver.organ_contour.shape)
    driver.set_outline(noisy_contour)
    outline_actions["Smooth outline"].trigger()
    errors = [
        np.abs(find_closest_points(driver.organ_contour, contour)[0] - contour).mean()
        for contour in (noisy_contour, *driver.contours)
    ]
    assert errors[1] < errors[0] / 2
    assert_one_reversible_edit(driver, noisy_contour)


def test_copy_creates_proposal_and_preserves_user_outline(driver, outline_actions):
    driver.set_outline(RECTANGLE)
    outline_actions["Copy to next slice"].trigger()
    assert (driver.selection.place.slice, driver.selection.outline.status) == (1, ReviewStatus.PROPOSED)
    assert np.array_equal(driver.contours[0], RECTANGLE)
    outline_actions["Copy to previous slice"].trigger()
    assert (len(driver.changes), len(driver.warnings)) == (1, 1)
