"""The viewer in the main window, operated with real mouse and key events."""

import re

import nibabel
import numpy as np
import pydicom
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog

from wormtrail.app.viewer import canvas
from wormtrail.app.viewer.readouts import format_length
from wormtrail.core.model.image import LengthBasis


@pytest.fixture
def marker_driver(driver, save_image):
    """A driver that displays a gray 30 x 20 image with one white pixel at (7, 4)."""
    pixels = np.full((20, 30), 60, np.uint8)
    pixels[4, 7] = 255
    driver.open_paths(save_image("marker.png", pixels))
    return driver


@pytest.fixture
def read_corner_text(monkeypatch):
    """A function that repaints a driver's pane and returns its corner text."""
    drawn_texts = []
    monkeypatch.setattr(
        canvas.corner_annotations, "draw_corner_text", lambda _, __, texts: drawn_texts.append(str(texts))
    )

    def repaint_and_read(driver):
        driver.pane.repaint()
        return drawn_texts[-1]

    return repaint_and_read


@pytest.mark.parametrize("keys", [(), ("Shift+R",), ("Shift+H", "+"), ("Shift+V", "Shift+R")])
def test_rendered_pixel_position_matches_viewport_transform(marker_driver, keys):
    marker_driver.press_keys(*keys)
    rows, columns = np.nonzero(marker_driver.grab_pixels().min(axis=2) > 225)
    center = marker_driver.pane.viewport.to_image((columns.mean() + 0.5, rows.mean() + 0.5))
    assert center == pytest.approx((7, 4), abs=0.05)


def test_large_image_is_downsampled_without_aliasing_or_offset(driver, save_image):
    pixels = np.zeros((2600, 2000), np.uint8)
    pixels[:, ::2] = 200
    pixels[1200:1240, 500:540] = 255
    driver.open_paths(save_image("grid.png", pixels))
    assert driver.get_color_at((1000, 1000)) == driver.get_color_at((1013, 700)) == (100, 100, 100)
    rows, columns = np.nonzero(driver.grab_pixels().min(axis=2) > 240)
    center = driver.pane.viewport.to_image((columns.mean() + 0.5, rows.mean() + 0.5))
    assert center == pytest.approx((519.5, 1219.5), abs=0.7 / driver.pane.viewport.zoom)


def test_drag_adjusts_window_and_keys_reset_and_invert(marker_driver):
    assert marker_driver.get_color_at((20, 10)) == (60, 60, 60)
    marker_driver.drag_mouse((15, 12), (15, 8))
    assert marker_driver.get_color_at((20, 10))[0] > 90
    marker_driver.press_keys("0", "I")
    assert marker_driver.get_color_at((20, 10)) == (195, 195, 195)


def test_monochrome1_and_monochrome2_render_identically(driver, cine_directory, tmp_path):
    dataset = pydicom.dcmread(cine_directory / "001.dcm")
    dataset.save_as(tmp_path / "positive.dcm")
    dataset.set_pixel_data(4095 - dataset.pixel_array, "MONOCHROME1", 12)
    dataset.WindowCenter, dataset.SeriesInstanceUID = 4096 - dataset.WindowCenter, "1.2.3"
    dataset.save_as(tmp_path / "negative.dcm")
    renderings = []
    for name in ("positive.dcm", "negative.dcm"):
        driver.open_paths(tmp_path / name)
        renderings.append(driver.grab_pixels()[100:-100, 100:-100])
    assert renderings[0].std() > 20
    assert np.abs(renderings[0] - renderings[1]).max() <= 2


def test_nifti_is_displayed_in_radiological_orientation(driver, tmp_path):
    volume = np.zeros((40, 50, 3), np.int16)
    volume[30:, 40:] = 1000  # The patient's right anterior corner.
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([1.0, 1.0, 2.0, 1.0])), tmp_path / "head.nii")
    driver.open_paths(tmp_path / "head.nii")
    rows, columns = np.nonzero(driver.grab_pixels().min(axis=2) > 250)
    assert columns.max() < driver.pane.width() / 2
    assert rows.max() < driver.pane.height() / 2


def test_wheel_and_arrow_keys_change_slice_and_phase(driver, cine_directory):
    driver.open_paths(cine_directory)
    assert driver.selection.place.image_index == (2, 0)
    for _ in range(4):
        driver.scroll_wheel(-0.25)
    driver.scroll_wheel(1, Qt.KeyboardModifier.ShiftModifier)
    assert driver.selection.place.image_index == (3, 3)
    driver.press_keys("Down", "Down", "Right", "Right")
    assert driver.selection.place.image_index == (4, 1)


def test_right_and_middle_buttons_zoom_and_pan_with_any_tool(marker_driver):
    fitted_viewport = marker_driver.pane.viewport
    marker_driver.press_keys("S")
    marker_driver.scroll_wheel(2, Qt.KeyboardModifier.ControlModifier, point=(7, 4))
    marker_driver.drag_mouse((7, 4), (7, 2), button=Qt.MouseButton.RightButton)
    assert marker_driver.pane.viewport.zoom > 1.8 * fitted_viewport.zoom
    assert marker_driver.pane.viewport.to_screen((7, 4)) == pytest.approx(
        fitted_viewport.to_screen((7, 4)), abs=1
    )
    target = marker_driver.to_screen((12, 9))
    marker_driver.drag_mouse((7, 4), (12, 9), button=Qt.MouseButton.MiddleButton)
    assert (marker_driver.to_screen((7, 4)) - target).manhattanLength() <= 2
    marker_driver.press_keys("F")
    assert marker_driver.pane.viewport == fitted_viewport
    assert len(marker_driver.project.outlines) == 0


def test_cine_playback_loops_and_stops(driver, cine_directory):
    driver.open_paths(cine_directory)
    phases = []
    driver.selection.image_changed.connect(lambda: phases.append(driver.selection.place.phase))
    driver.window.viewer.cine_bar.frame_rate_spin_box.setValue(90)
    driver.press_keys("C")
    driver.wait_until(lambda: len(phases) >= 5)
    driver.press_keys("C")
    frame_count = len(phases)
    QTest.qWait(50)
    assert phases[:5] == [1, 2, 3, 0, 1]
    assert len(phases) == frame_count


def test_corner_text_shows_pixel_value_at_cursor(marker_driver, read_corner_text):
    QTest.mouseMove(marker_driver.pane, marker_driver.to_screen((7.4, 3.6)))
    assert "x 7  y 4   255" in read_corner_text(marker_driver)


def test_redaction_hides_identity_and_persists(create_driver, cine_directory, read_corner_text):
    def collect_all_text(driver):
        return f"{read_corner_text(driver)} {driver.collect_visible_text()}".lower()

    first_driver = create_driver()
    first_driver.open_paths(cine_directory)
    assert collect_all_text(first_driver).count("synthetic") >= 4
    first_driver.press_keys("Shift+I")
    assert not re.search("synthetic|syn-heart|short-axis", collect_all_text(first_driver))
    second_driver = create_driver()
    second_driver.open_paths(cine_directory)
    assert not re.search("synthetic|syn-heart|short-axis", collect_all_text(second_driver))


def test_calibration_sets_spacing_and_is_undoable(marker_driver, monkeypatch):
    prompts = []

    def enter_length(_parent, _title, prompt, *_):
        prompts.append(prompt)
        return 50.0, True

    monkeypatch.setattr(QInputDialog, "getDouble", enter_length)
    marker_driver.trigger_action("Calibrate")
    marker_driver.drag_mouse((5, 10), (25, 10))
    image = marker_driver.selection.image
    assert "20.0 px" in prompts[0]
    assert image.spacing.basis is LengthBasis.USER
    assert format_length(image, np.array([(0, 0), (0, 4)])) == "10.0 mm, calibrated"
    marker_driver.press_keys("Ctrl+Z")
    assert marker_driver.selection.image.spacing is None


def test_ruler_is_stored_adjusted_and_removed(marker_driver):
    def get_stored_rulers():
        return marker_driver.project.get_attribute(marker_driver.selection.place.case, "rulers", list, [])

    marker_driver.press_keys("R")
    marker_driver.drag_mouse((5, 10), (25, 10))
    marker_driver.drag_mouse((25, 10), (20, 15))
    assert get_stored_rulers() == [pytest.approx([0, 0, 5, 10, 20, 15], abs=0.05)]
    assert marker_driver.get_color_at((5, 10))[0] > 200
    marker_driver.drag_mouse((20, 15), (5, 10))
    assert get_stored_rulers() == []


def test_linked_panes_scroll_together_until_unlinked(driver, cine_directory):
    driver.open_paths(cine_directory)
    left_pane, right_pane = driver.window.viewer.panes
    driver.press_keys("Ctrl+2")
    driver.window.browser.open_adjacent_case(1)
    driver.wait_until_idle()
    driver.press_keys("Down", "Right")
    assert left_pane.loaded_image.place.image_index == right_pane.loaded_image.place.image_index == (3, 1)
    driver.trigger_action("Link scrolling")
    driver.press_keys("Up", "S")
    assert (left_pane.loaded_image.place.slice, right_pane.loaded_image.place.slice) == (3, 2)
    QTest.mouseClick(left_pane, Qt.MouseButton.LeftButton)
    driver.wait_until_idle()
    assert driver.selection.place.slice == 3
    assert len(driver.project.outlines) == 0


def test_cine_playback_continues_during_windowing_and_stops_for_drawing(driver, cine_directory):
    driver.open_paths(cine_directory)
    cine_bar, pane = driver.window.viewer.cine_bar, driver.pane
    initial_width = pane.intensity_mapping.window.width
    driver.press_keys("C")
    QTest.mousePress(pane, Qt.MouseButton.LeftButton, pos=driver.to_screen((50, 50)))
    driver.wait_until(lambda: driver.selection.place.phase)
    QTest.mouseMove(pane, driver.to_screen((90, 50)))
    QTest.mouseRelease(pane, Qt.MouseButton.LeftButton)
    assert pane.intensity_mapping.window.width > 1.3 * initial_width
    assert cine_bar.play_action.isChecked()
    driver.press_keys("P")
    driver.click_at((50, 50))
    assert not cine_bar.play_action.isChecked()


def test_scroll_and_undo_during_gesture_preserve_control_points(driver, cine_directory):
    driver.open_paths(cine_directory)
    driver.press_keys("P")
    for point in ((20, 20), (60, 20), (60, 60), (5, 100)):
        driver.click_at(point)
    driver.scroll_wheel(1)
    driver.press_keys("Down", "Ctrl+Z", "Return")
    (contour,) = driver.selection.outline.contours
    assert np.r_[contour.min(axis=0), contour.max(axis=0)] == pytest.approx((20, 20, 60, 60), abs=0.5)


def test_leaving_an_empty_second_pane_returns_to_the_first_series(driver, cine_directory):
    driver.open_paths(cine_directory)
    place = driver.selection.place
    driver.press_keys("Ctrl+2")
    assert driver.selection.place is None
    driver.press_keys("Ctrl+4")
    driver.wait_until_idle()
    assert driver.selection.place == place
    assert driver.pane.isVisible()
    assert all(pane.image for pane in driver.window.viewer.volume_views.reformat_panes)
