"""The multiplanar layout, the slab and the 3D view, on a stack with a bright ball off its center."""

from dataclasses import replace

import numpy as np
import pytest
from multiplanar import BALL_RADIUS_MM, BALL_VALUE, BALL_VOXEL, VolumeDriver, scroll_wheel
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from volume_geometries import GEOMETRIES, compute_voxel_centers

from wormtrail.app.dialogs.screenshot import ScreenshotDialog
from wormtrail.app.panels.stack.panel import StackPanel
from wormtrail.app.viewer.readouts import compute_orientation_labels
from wormtrail.app.viewer.tool import Tool
from wormtrail.core.model.image import BoundingBox
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.segmentation import UncertainRegion, VolumeSegmentation
from wormtrail.core.model.series import Series
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.project.records import VolumeKey

LEFT, MIDDLE, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton, Qt.MouseButton.RightButton


def drag_mouse(widget, start, delta, button=LEFT):
    QTest.mousePress(widget, button, pos=start)
    QTest.mouseMove(widget, start + delta)
    QTest.mouseRelease(widget, button, pos=start + delta)


@pytest.fixture
def volume(driver, tmp_path, request):
    return VolumeDriver(driver, tmp_path, GEOMETRIES[getattr(request, "param", "anisotropic")])


@pytest.mark.parametrize("volume", ["oblique", "tilted", "uneven", "sagittal"], indirect=True)
def test_two_clicks_center_all_panes_on_a_round_ball(volume):
    for pane in (volume.coronal, volume.axial, volume.sagittal):
        QTest.mouseClick(pane, LEFT, pos=volume.to_screen(pane, volume.center))
    assert volume.crosshair.cursor == pytest.approx(volume.center, abs=0.6)
    assert volume.driver.pane in volume.panes
    volume.driver.trigger_action("Show the crosshair")
    volume.viewer.set_annotations_hidden(True)
    for pane in volume.panes:
        rows, columns = np.nonzero(volume.driver.grab_pixels(pane.grab().toImage()).min(axis=2) > 120)
        mm_per_pixel = pane.image.spacing.between_columns / pane.viewport.zoom
        center = volume.to_screen(pane, volume.center)
        distances_mm = np.hypot(columns - center.x(), rows - center.y()) * mm_per_pixel
        assert distances_mm.max() == pytest.approx(BALL_RADIUS_MM, abs=1.5)
        assert len(rows) * mm_per_pixel**2 == pytest.approx(np.pi * BALL_RADIUS_MM**2, rel=0.12)
    labels = [compute_orientation_labels(pane.image, pane.viewport) for pane in volume.panes[1:]]
    assert labels == [("R", "H", "L", "F"), ("A", "H", "P", "F")]


def test_wheel_keys_and_line_drag_move_one_plane_each(volume):
    x, y, z = volume.crosshair.state.indices
    scroll_wheel(volume.coronal, -3)
    assert volume.crosshair.state.indices == (x, y + 3, z)
    QTest.mouseMove(volume.sagittal, QPoint(20, 20))
    volume.driver.press_keys("Up", "Up")
    assert volume.crosshair.state.indices == (x - 2, y + 3, z)
    scroll_wheel(volume.axial, -1)
    assert volume.crosshair.state.indices == (x - 2, y + 3, z + 1)

    on_axial_line = volume.to_screen(volume.coronal, volume.crosshair.cursor + np.array([9, 0, 0]))
    target = volume.to_screen(volume.coronal, volume.crosshair.cursor + np.array([4, 0, 6]))
    drag_mouse(volume.coronal, on_axial_line, target - on_axial_line)
    assert volume.crosshair.state.indices == (x - 2, y + 3, z + 4)
    assert volume.driver.selection.place.slice == z + 4
    assert volume.axial.intensity_mapping.window.width == 255


def test_panes_window_zoom_and_pan_together(volume):
    drag_mouse(volume.sagittal, QPoint(30, 30), QPoint(80, 0))
    assert volume.axial.intensity_mapping.window.width > 300
    assert volume.coronal.intensity_mapping == volume.axial.intensity_mapping
    scroll_wheel(volume.coronal, 2, Qt.KeyboardModifier.ControlModifier)
    assert [pane.viewport.magnification for pane in volume.panes] == pytest.approx([1.44] * 3)
    before = volume.to_screen(volume.sagittal, volume.center)
    drag_mouse(volume.coronal, QPoint(30, 30), QPoint(0, 25), MIDDLE)
    assert (volume.to_screen(volume.sagittal, volume.center) - before).toTuple() == pytest.approx(
        (0, 25), abs=2
    )
    scroll_wheel(volume.coronal, 10, Qt.KeyboardModifier.ControlModifier)
    corner = compute_voxel_centers(GEOMETRIES["anisotropic"])[1, 2, 3]
    volume.crosshair.move_to(corner)
    assert all(pane.rect().contains(volume.to_screen(pane, corner)) for pane in volume.panes)
    volume.driver.press_keys("F")
    assert all(pane.viewport == pane.viewport.fit_image() for pane in volume.panes)


def test_tool_receives_patient_coordinates_and_keeps_its_pane_while_busy(volume):
    pointers = []

    class RecordingTool(Tool):
        name = hint = "Recorder"
        supports_reformats = True
        is_busy = False

        def handle_press(self, pointer):
            pointers.append(pointer)

    volume.crosshair.move_to(volume.center)
    volume.viewer.focused_pane.tool = RecordingTool(volume.driver.session)
    for pane in volume.panes:
        QTest.mouseClick(pane, LEFT, pos=volume.to_screen(pane, volume.center))
        assert pointers[-1].patient_point == pytest.approx(volume.center, abs=0.2)
    assert [pointer.is_reformat for pointer in pointers] == [False, True, True]
    RecordingTool.is_busy = True
    indices = volume.crosshair.state.indices
    QTest.mouseClick(volume.coronal, LEFT)
    scroll_wheel(volume.axial, 1)
    assert (len(pointers), volume.crosshair.state.indices) == (3, indices)


def test_slice_only_tool_moves_the_crosshair_in_a_reformat(volume):
    volume.driver.press_keys("S")
    QTest.mouseClick(volume.coronal, LEFT, pos=volume.to_screen(volume.coronal, volume.center))
    volume.driver.wait_until_idle()
    assert volume.driver.selection.place.slice == BALL_VOXEL[0]
    assert len(volume.driver.project.outlines) == 0


def test_slab_projects_the_ball_in_every_pane(volume):
    volume.crosshair.move_to(volume.center + np.array([12, -12, -12]))
    assert [volume.get_color_at(pane, volume.center)[0] for pane in volume.panes] == [40] * 3
    volume.driver.trigger_action("Slab MIP")
    volume.viewer.display_bar.slab_spin_box.setValue(6)
    assert [volume.get_color_at(pane, volume.center)[0] for pane in volume.panes] == [40] * 3
    volume.viewer.display_bar.slab_spin_box.setValue(16)
    assert [volume.get_color_at(pane, volume.center)[0] for pane in volume.panes] == [BALL_VALUE] * 3
    volume.driver.press_keys("Ctrl+1", "Down")
    assert volume.get_color_at(volume.axial, volume.center)[0] == BALL_VALUE
    volume.driver.trigger_action("Slab MIP")
    assert volume.axial.image is volume.driver.selection.image


def test_fill_and_preview_are_drawn_in_every_pane(volume):
    structure_id = volume.propose_ball()
    volume.crosshair.move_to(volume.center)
    view_state, labels = volume.driver.session.view_state, LabelVolume.from_mask(volume.mask)

    def assert_center_color(expected):
        for pane in volume.panes:
            assert volume.get_color_at(pane, volume.center) == pytest.approx(expected, abs=2)

    assert_center_color([200, 200, 200])
    view_state.set_label_preview(structure_id, labels.mask, labels.offset)
    assert_center_color([227, 100, 100])
    view_state.clear_label_preview()
    volume.driver.trigger_action("Fill structures")
    volume.viewer.display_bar.opacity_slider.setValue(80)
    assert_center_color([244, 40, 40])


def test_contours_are_not_joined_across_a_gap_and_a_flagged_slice_is_highlighted(volume):
    driver, pane = volume.driver, volume.coronal
    structure_id = driver.selection.ensure_structure()
    square = np.array([(-10, -10), (10, -10), (10, 10), (-10, 10)]) + np.array([18.5, 22.5])
    for z, status in ((4, ReviewStatus.PROPOSED), (5, ReviewStatus.PROPOSED), (7, ReviewStatus.NEEDS_REVIEW)):
        outline = Outline((square,), status, OutlineOrigin(OutlineSource.SEGMENTED))
        driver.project.outlines.put(structure_id, driver.selection.place._replace(slice=z), outline)
    driver.project.structures.update(structure_id, color="#0000ff")
    (outline,) = (displayed.outline for displayed in pane.list_displayed_outlines(pane.layers))
    upper, lower = (pane.image.plane.pixel_to_patient(contour) for contour in outline.contours)
    assert np.ptp(upper, axis=0) == pytest.approx((18, 0, 2), abs=0.6)
    assert np.ptp(lower, axis=0) == pytest.approx((18, 0, 4), abs=0.6)
    assert upper[:, 2].mean() - lower[:, 2].mean() == pytest.approx(5, abs=0.1)

    def is_highlighted(points):
        x, y = volume.to_screen(pane, np.array([points[:, 0].mean(), 0, points[:, 2].min()])).toTuple()
        red, _, blue = driver.grab_pixels(pane.grab().toImage())[y + 3, x + 20]
        return red > blue + 30

    assert (is_highlighted(upper), is_highlighted(lower)) == (True, False)
    driver.press_keys("H")
    assert pane.list_displayed_outlines(pane.layers) == []


def test_uncertain_region_is_highlighted_in_every_pane_until_accepted(volume):
    driver = volume.driver
    key = VolumeKey(driver.selection.ensure_structure(), driver.selection.case_id)
    driver.project.structures.update(key.structure_id, color="#0000ff")
    driver.trigger_action("Show the crosshair")
    volume.viewer.set_annotations_hidden(True)
    region = UncertainRegion((13, 29, 10), 12, 100)
    labels, origin = LabelVolume.from_mask(volume.mask), OutlineOrigin(OutlineSource.SEGMENTED)
    driver.project.volumes.propose(
        key, VolumeSegmentation(labels, ReviewStatus.PROPOSED, origin, uncertain_regions=(region,))
    )
    volume.crosshair.move_to(volume.center)

    def count_amber_pixels(pane):
        red, _, blue = driver.grab_pixels(pane.grab().toImage()).transpose(2, 0, 1)
        return np.count_nonzero(red > blue + 30)

    driver.wait_until(lambda: volume.surface_view.scene.is_up_to_date)
    assert all(count_amber_pixels(pane) > 500 for pane in volume.panes)
    assert count_amber_pixels(volume.surface_view) > 5000
    driver.project.volumes.accept(key)
    assert [count_amber_pixels(pane) for pane in volume.panes] == [0] * 3
    assert count_amber_pixels(volume.surface_view) < 1000


def test_reformats_follow_the_inversion_and_the_phase(driver, cine_directory):
    driver.open_paths(cine_directory)
    driver.press_keys("Ctrl+4")
    driver.wait_until_idle()
    pane, crosshair = driver.window.viewer.volume_views.reformat_panes[0], driver.session.crosshair
    center = HeartCine(50, 5, 4).render_frame(1, 0).ground_truth[ENDOCARDIUM].mean(axis=0)
    crosshair.move_to(driver.session.volume_loader.geometry.voxel_to_patient(np.append(center, 1)))
    x, y = pane.viewport.to_screen(pane.image.plane.patient_to_pixel(crosshair.cursor)).astype(int)
    assert driver.grab_pixels(pane.grab().toImage())[y, x, 0] > 170
    driver.pane.toggle_inversion()
    assert driver.grab_pixels(pane.grab().toImage())[y, x, 0] < 85
    first_phase = pane.image.pixels
    driver.press_keys("Right")
    assert not np.array_equal(pane.image.pixels, first_phase)
    driver.press_keys("Left")
    assert np.array_equal(pane.image.pixels, first_phase)


def test_label_override_replaces_the_stored_voxels_in_every_view(volume):
    driver, widgets = volume.driver, [*volume.panes, volume.surface_view]
    structure_id = volume.propose_ball()
    volume.crosshair.move_to(volume.center)
    scene = volume.surface_view.scene
    driver.session.view_state.set_label_override(
        structure_id, LabelVolume(np.ones((2, 3, 4), bool), (1, 2, 30))
    )
    driver.wait_until(lambda: scene.is_up_to_date)
    assert [volume.count_red_pixels(pane) for pane in volume.panes] == [0] * 3
    assert scene.surfaces[0].surface.volume_mm3 == pytest.approx(24 * 0.9 * 0.7 * 2, rel=0.03)
    driver.session.view_state.set_label_override(structure_id, None)
    driver.wait_until(lambda: scene.is_up_to_date)
    assert all(volume.count_red_pixels(widget) > 100 for widget in widgets)


def test_hidden_structure_is_neither_drawn_nor_accepted(volume):
    driver, widgets = volume.driver, [*volume.panes, volume.surface_view]
    volume.propose_ball()
    volume.crosshair.move_to(volume.center)
    driver.wait_until(lambda: volume.surface_view.scene.is_up_to_date)
    assert all(volume.count_red_pixels(widget) > 100 for widget in widgets)
    tree = driver.window.structure_panel.tree
    eye_position = tree.visualRect(tree.model().index(0, 2)).center()
    QTest.mouseClick(tree.viewport(), LEFT, pos=eye_position)
    assert [volume.count_red_pixels(widget) for widget in widgets] == [0] * 4
    for key in ("Return", "Ctrl+Return", "Ctrl+Shift+Return"):
        driver.warnings.clear()
        driver.press_keys(key)
        assert "Ball is hidden" in driver.warnings[0]
        assert driver.selection.outline.status is ReviewStatus.PROPOSED
    QTest.mouseClick(tree.viewport(), LEFT, pos=eye_position)
    driver.press_keys("Ctrl+Return")
    assert driver.selection.outline.status is ReviewStatus.ACCEPTED


def test_click_on_a_rotated_surface_moves_the_crosshair_to_it(volume):
    view = volume.surface_view
    volume.propose_ball()
    volume.driver.wait_until(lambda: view.scene.is_up_to_date)
    QTest.mouseClick(view, LEFT)
    assert volume.crosshair.cursor - volume.center == pytest.approx((0, -BALL_RADIUS_MM, 0), abs=1)
    drag_mouse(view, view.rect().center(), QPoint(157, 0))
    QTest.mouseClick(view, LEFT)
    assert volume.crosshair.cursor - volume.center == pytest.approx((-BALL_RADIUS_MM, 0, 0), abs=1)
    volume.driver.press_keys("Ctrl+Z")
    assert volume.count_red_pixels(view) == 0


def test_redaction_removes_the_margins_from_reformats(driver, tmp_path, monkeypatch):
    load_image = Series.image
    scan_region = BoundingBox(16, 0, 37, 45)
    monkeypatch.setattr(
        Series, "image", lambda *arguments: replace(load_image(*arguments), scan_region=scan_region)
    )
    volume = VolumeDriver(driver, tmp_path, GEOMETRIES["anisotropic"])
    volume.crosshair.move_to(volume.center)
    assert [volume.get_color_at(pane, volume.center)[0] for pane in volume.panes] == [BALL_VALUE] * 3
    driver.trigger_action("Hide identity")
    assert [volume.get_color_at(pane, volume.center)[0] for pane in volume.panes] == [0] * 3
    assert volume.get_color_at(volume.coronal, volume.center + np.array([5, 0, 3]))[0] == BALL_VALUE


def test_series_that_is_not_a_volume_gives_the_reason(volume, save_image):
    QTest.mouseMove(volume.coronal, QPoint(20, 20))
    volume.driver.open_paths(save_image("other/film.png", np.eye(40, dtype=np.uint8)))
    assert volume.coronal.image is None
    assert "one slice, so it is not a volume" in volume.surface_view.get_placeholder_text()
    volume.driver.press_keys("+")
    volume.driver.trigger_action("Slab MIP")
    assert "one slice" in volume.driver.warnings[-1]
    assert volume.driver.session.view_state.slab_thickness_mm == 0


@pytest.mark.parametrize("volume", ["anisotropic", "oblique"], indirect=True)
def test_partial_repaints_leave_no_stale_pixels(volume):
    window = volume.driver.window
    volume.propose_ball()
    volume.driver.wait_until(lambda: volume.surface_view.scene.is_up_to_date)
    for pane in volume.panes:
        QApplication.processEvents()
        scroll_wheel(pane, -2)
        QApplication.processEvents()
        screen = window.screen().grabWindow(window.winId())
        for widget in (*volume.panes, volume.surface_view):
            displayed = screen.copy(widget.rect().translated(widget.mapTo(window, QPoint()))).toImage()
            expected = volume.driver.grab_pixels(widget.grab().toImage())
            assert np.abs(volume.driver.grab_pixels(displayed) - expected).max() < 10


def test_screenshot_shows_all_panes_or_the_selected_one(volume):
    driver = volume.driver
    volume.propose_ball()
    volume.crosshair.move_to(volume.center)
    driver.wait_until(lambda: volume.surface_view.scene.surfaces)
    driver.trigger_action("Save a screenshot…")
    dialog = driver.window.findChild(ScreenshotDialog)
    red, green, _ = driver.grab_pixels(dialog.frames[0]).transpose(2, 0, 1)
    assert (red > green + 60).reshape(2, len(red) // 2, 2, -1).any(axis=(1, 3)).all()
    dialog.crop_combo.setCurrentText("Current view")
    dialog.view_combo.setCurrentText("Sagittal")
    rows, columns = volume.sagittal.image.shape
    expected_ratio = rows * volume.sagittal.image.aspect_ratio / columns
    assert dialog.frames[0].height() / dialog.frames[0].width() == pytest.approx(expected_ratio, rel=0.01)


def test_stack_panel_counts_a_label_volume_as_one_result(volume):
    driver = volume.driver
    key = VolumeKey(driver.selection.ensure_structure(), driver.selection.case_id)
    origin = OutlineOrigin(OutlineSource.SEGMENTED)
    driver.project.volumes.propose(
        key, VolumeSegmentation(LabelVolume.from_mask(volume.mask), ReviewStatus.NEEDS_REVIEW, origin)
    )
    driver.wait_until_idle()
    assert ">1 to review<" in driver.window.findChild(StackPanel).counts_label.text()
    driver.window.controllers.stack.accept_slice()
    assert driver.window.statusBar().currentMessage().startswith("Accepted 1 result. A 3D result")


def test_moving_the_crosshair_repaints_the_same_pixels_as_a_full_repaint(volume):
    volume.propose_ball()
    volume.crosshair.move_to(volume.center)
    initial_images = [pane.grab().toImage() for pane in volume.panes]
    scroll_wheel(volume.coronal, 3)
    for pane, initial_image in zip(volume.panes, initial_images, strict=True):
        cached_image = pane.grab().toImage()
        pane.update()
        assert initial_image != cached_image == pane.grab().toImage()
