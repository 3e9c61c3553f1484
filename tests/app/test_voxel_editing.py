"""The voxel tools, and the contour and measuring tools in reformats, driven through the main window."""

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from multiplanar import BALL_RADIUS_MM, BALL_VALUE, VolumeDriver, scroll_wheel
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from volume_geometries import GEOMETRIES, compute_voxel_centers, create_ball_mask

from wormtrail.app.panels.edit.panel import EditPanel
from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.project.records import VolumeKey
from wormtrail.core.project.state import get_calipers
from wormtrail.core.workflows.export import ExportRequest, ExportScope

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_MODIFIER, CONTROL = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier
X, Y, Z = np.eye(3)


class EditDriver(VolumeDriver):
    def __init__(self, driver, directory, geometry):
        super().__init__(driver, directory, geometry)
        self.geometry, self.options = geometry, driver.controllers.voxel_editing.options
        self.crosshair.move_to(self.center)
        driver.wait_until_idle()

    @property
    def key(self):
        return VolumeKey(self.driver.selection.structure_id, self.driver.selection.case_id)

    @property
    def voxels(self):
        return self.driver.project.volumes.get_labels(self.key).to_dense(self.geometry.shape)

    @property
    def panel(self):
        return self.driver.window.findChild(EditPanel)

    def press_keys(self, *keys):
        """Without a window manager, the window is not reactivated after a progress dialog closes."""
        for key in keys:
            self.driver.window.activateWindow()
            self.driver.wait_until(self.driver.window.isActiveWindow)
            self.driver.press_keys(key)

    def store_voxels(self, mask):
        self.driver.selection.ensure_structure()
        self.driver.project.volumes.edit(self.key, LabelVolume.from_mask(mask))

    def drag_path(self, pane, *points, modifiers=NO_MODIFIER, release=True):
        positions = [self.to_screen(pane, point) for point in points]
        QTest.mousePress(pane, LEFT_BUTTON, modifiers, positions[0])
        for position in positions[1:]:
            QTest.mouseMove(pane, position)
        if release:
            QTest.mouseRelease(pane, LEFT_BUTTON, modifiers, positions[-1])

    def draw_circle(self, pane, radius_mm, modifiers=NO_MODIFIER):
        steps = np.array([pane.image.plane.x_step, pane.image.plane.y_step])
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        unit_circle = np.column_stack((np.cos(angles), np.sin(angles)))
        offsets = radius_mm * unit_circle @ (steps / np.linalg.norm(steps, axis=1, keepdims=True))
        self.drag_path(pane, *(self.center + offsets), modifiers=modifiers)

    def compute_dice(self, expected):
        return 2 * (self.voxels & expected).sum() / (self.voxels.sum() + expected.sum())


@pytest.fixture
def editor(driver, tmp_path, request):
    return EditDriver(driver, tmp_path, GEOMETRIES[getattr(request, "param", "anisotropic")])


def test_stroke_is_previewed_in_other_panes_and_stored_as_one_undo_step(editor, driver):
    editor.press_keys("Shift+B")
    editor.panel.diameter_field.setValue(5)
    start, end = editor.center - 9 * X, editor.center + 9 * X
    probe = editor.center + 4 * X + 1.5 * Y
    color_before = editor.get_color_at(editor.axial, probe)
    editor.panel.shape_combo.setCurrentText("Sphere")
    editor.drag_path(editor.coronal, start, end, release=False)
    assert editor.get_color_at(editor.axial, probe) != color_before
    assert not driver.project.structures.list_all()
    QTest.mouseRelease(editor.coronal, LEFT_BUTTON, pos=editor.to_screen(editor.coronal, end))
    offsets = compute_voxel_centers(editor.geometry) - editor.center
    distances = np.linalg.norm(offsets - offsets[..., :1].clip(-9, 9) * X, axis=-1)
    assert editor.voxels[distances < 2.3].all() and not editor.voxels[distances > 2.7].any()
    assert driver.session.view_state.label_preview is None
    editor.press_keys("Ctrl+Z")
    assert not driver.project.structures.list_all()


def test_eraser_disc_affects_only_its_plane_and_escape_cancels(editor, driver):
    editor.store_voxels(editor.mask)
    editor.press_keys("Shift+E")
    editor.drag_path(editor.sagittal, editor.center, editor.center + Y, release=False)
    editor.press_keys("Esc")
    QTest.mouseRelease(editor.sagittal, LEFT_BUTTON)
    np.testing.assert_array_equal(editor.voxels, editor.mask)
    editor.drag_path(editor.sagittal, editor.center)
    erased = compute_voxel_centers(editor.geometry)[editor.mask & ~editor.voxels] - editor.center
    assert not erased[:, 0].any()
    assert len(erased) * 0.7 * 2 == pytest.approx(np.pi * 5**2, rel=0.1)
    editor.drag_path(editor.sagittal, editor.center, modifiers=CONTROL)
    np.testing.assert_array_equal(editor.voxels, editor.mask)


def test_keys_and_wheel_resize_the_brush_and_its_cursor(editor, driver):
    editor.press_keys("Shift+B")
    editor.store_voxels(np.zeros_like(editor.mask))
    driver.project.structures.update(driver.selection.structure_id, color="#ff0000")
    driver.trigger_action("Show the crosshair")
    editor.viewer.set_annotations_hidden(True)
    QTest.mouseMove(editor.coronal, editor.to_screen(editor.coronal, editor.center))
    indices = editor.crosshair.state.indices
    scroll_wheel(editor.coronal, 3, Qt.KeyboardModifier.AltModifier)
    QTest.keyClick(editor.coronal, Qt.Key.Key_BracketLeft)
    assert editor.panel.diameter_field.value() == pytest.approx(14.4)
    assert editor.crosshair.state.indices == indices
    red, green, _ = driver.grab_pixels(editor.coronal.grab().toImage())[4:-4, 4:-4].transpose(2, 0, 1)
    extents_px = np.ptp(np.argwhere(red > green + 60), axis=0)
    assert extents_px * 0.9 / editor.coronal.viewport.zoom == pytest.approx((14.4, 14.4), abs=0.5)


def test_sampled_range_is_previewed_added_and_limits_the_brush(editor, driver):
    editor.press_keys("Y")
    editor.drag_path(editor.axial, editor.center)
    driver.wait_until_idle()
    assert editor.options.intensity_range == (BALL_VALUE, BALL_VALUE)
    np.testing.assert_array_equal(driver.session.view_state.label_preview.labels.mask, editor.mask)
    editor.panel.range_controls.sliders[0].setValue(0)
    driver.wait_until_idle()
    assert driver.session.view_state.label_preview.labels.mask.all()
    editor.panel.range_controls.fields[0].setValue(100)
    driver.click_button("Add the range")
    driver.wait_until_idle()
    np.testing.assert_array_equal(editor.voxels, editor.mask)
    assert driver.session.view_state.label_preview is None
    editor.press_keys("Ctrl+Z", "Shift+B")
    editor.panel.range_controls.limit_checkbox.click()
    editor.panel.shape_combo.setCurrentText("Sphere")
    editor.panel.diameter_field.setValue(30)
    editor.drag_path(editor.coronal, editor.center + 3 * X)
    np.testing.assert_array_equal(editor.voxels, editor.mask)


@pytest.mark.parametrize("editor", ["oblique"], indirect=True)
def test_region_growing_finds_the_ball_and_island_tool_removes_or_keeps_it(editor, driver):
    editor.press_keys("O")
    editor.drag_path(editor.sagittal, editor.center, editor.center + 12 * Y)
    assert editor.compute_dice(editor.mask) > 0.97
    speck = np.zeros_like(editor.mask)
    speck[2, 3, 30] = True
    editor.store_voxels(editor.mask | speck)
    editor.press_keys("Q")
    editor.drag_path(editor.coronal, editor.center, modifiers=CONTROL)
    np.testing.assert_array_equal(editor.voxels, speck)
    editor.drag_path(editor.coronal, editor.center)
    assert "outside the current structure" in driver.warnings[-1]
    editor.press_keys("Ctrl+Z")
    editor.drag_path(editor.coronal, editor.center)
    np.testing.assert_array_equal(editor.voxels, editor.mask)


def test_whole_structure_buttons(editor, driver):
    editor.press_keys("Shift+B")
    core = create_ball_mask(editor.geometry, editor.center, 4)
    editor.store_voxels(core)
    editor.panel.distance_field.setValue(5)
    driver.click_button("Shrink")
    assert "would remove the whole structure" in driver.warnings[-1]
    driver.selection.select_structure(driver.project.structures.add("Shell"))
    editor.store_voxels(editor.mask)
    driver.click_button("Subtract", editor.panel)
    np.testing.assert_array_equal(editor.voxels, editor.mask & ~core)
    for text in ("Fill cavities", "Fill holes", "Add"):
        driver.click_button(text, editor.panel)
        np.testing.assert_array_equal(editor.voxels, editor.mask)
        editor.press_keys("Ctrl+Z")
    editor.press_keys("Ctrl+Z")
    editor.panel.distance_field.setValue(3)
    driver.click_button("Grow")
    assert editor.compute_dice(create_ball_mask(editor.geometry, editor.center, BALL_RADIUS_MM + 2.7)) > 0.95
    editor.panel.range_controls.fields[0].setValue(100)
    driver.click_button("Trim to the range")
    np.testing.assert_array_equal(editor.voxels, editor.mask)
    noisy = editor.mask.copy()
    noisy[1, 2, 3] = True
    for text in ("Largest island", "Smooth"):
        editor.store_voxels(noisy)
        driver.click_button(text)
        assert not editor.voxels[1, 2, 3] and editor.compute_dice(editor.mask) > 0.95


def test_coronal_contours_are_edited_and_interpolated(editor, driver):
    editor.press_keys("D")
    editor.draw_circle(editor.coronal, 9)
    editor.draw_circle(editor.coronal, 4, CONTROL)
    assert editor.voxels.sum() * 0.9 * 2 == pytest.approx(np.pi * (9**2 - 4**2), rel=0.08)
    ring = editor.voxels
    editor.press_keys("V")
    editor.drag_path(editor.coronal, editor.center + 6.5 * X, editor.center + (6.5 + 2.7) * X)
    np.testing.assert_array_equal(editor.voxels, np.roll(ring, 3, axis=2))
    editor.press_keys("Ctrl+Z", "Ctrl+Z", "D")
    scroll_wheel(editor.coronal, 10)
    editor.draw_circle(editor.coronal, 5)
    driver.trigger_action("Interpolate voxels between slices")
    radii = np.sqrt(editor.voxels.sum(axis=(0, 2)) * 0.9 * 2 / np.pi)
    assert radii[radii > 0] == pytest.approx(np.linspace(5, 9, 11), abs=0.4)


@pytest.mark.parametrize("editor", ["anisotropic", "oblique"], indirect=True)
def test_three_outlines_give_a_draft_that_keeps_later_corrections(editor, driver):
    editor.press_keys("D")
    for pane in editor.panes:
        editor.draw_circle(pane, BALL_RADIUS_MM)
    outlines = editor.voxels
    editor.press_keys("Shift+D")
    assert editor.compute_dice(editor.mask) > 0.95
    assert driver.project.volumes.get_record(editor.key).status is ReviewStatus.PROPOSED
    editor.press_keys("Ctrl+Z")
    np.testing.assert_array_equal(editor.voxels, outlines)
    editor.press_keys("Shift+D", "Shift+E")
    first_draft = editor.voxels
    scroll_wheel(editor.coronal, 6)
    editor.drag_path(editor.coronal, editor.center + 5 * X + 5 * Z)
    erased = first_draft & ~editor.voxels
    editor.press_keys("Shift+D")
    assert erased.any() and not editor.voxels[erased].any()
    assert (first_draft & ~editor.voxels).sum() > erased.sum()
    assert not driver.warnings


@pytest.mark.parametrize("editor", ["uneven"], indirect=True)
def test_ruler_and_angle_measure_in_a_reformat_and_belong_to_its_plane(editor, driver, monkeypatch):
    labels = []
    monkeypatch.setattr("wormtrail.app.tools.calipers.draw_caliper", lambda _, __, text: labels.append(text))

    def read_values(pane):
        labels.clear()
        pane.grab()
        return [float(label.split()[0].removesuffix("°")) for label in labels]

    editor.press_keys("R")
    editor.drag_path(editor.coronal, editor.center, editor.center + 6 * X - 8 * Z)
    editor.press_keys("Shift+A")
    for offset in (10 * X + 10 * Z, 10 * X, 10 * Z):
        editor.drag_path(editor.coronal, editor.center + offset)
    assert read_values(editor.coronal) == [pytest.approx(10, abs=0.2), pytest.approx(45, abs=1.5)]
    assert not read_values(editor.axial) and not read_values(editor.sagittal)
    scroll_wheel(editor.coronal, 1)
    assert not read_values(editor.coronal)
    scroll_wheel(editor.coronal, -1)
    editor.drag_path(editor.coronal, editor.center + 10 * Z, editor.center)
    assert read_values(editor.coronal)[1] == pytest.approx(90, abs=1.5)
    for offset in (10 * X, 0 * X, 5 * X + 8.66 * Y):
        editor.drag_path(editor.axial, editor.center + offset)
    assert read_values(editor.axial) == [pytest.approx(60, abs=1.5)]
    driver.trigger_action("Remove this image's rulers and angles")
    assert [caliper.slice for caliper in get_calipers(driver.project, editor.key.case_id)] == [None, None]


def read_nifti_points(path):
    image = sitk.ReadImage(path)
    indices = np.argwhere(sitk.GetArrayFromImage(image))[:, ::-1].tolist()
    return [image.TransformIndexToPhysicalPoint(index) for index in indices]


def read_seg_points(path):
    seg, points = highdicom.seg.segread(path), []
    for frame_number, frame in enumerate(seg.pixel_array, 1):
        transformer = highdicom.spatial.PixelToReferenceTransformer.for_image(seg, frame_number=frame_number)
        points.extend(transformer(np.argwhere(frame)[:, ::-1]))
    return points


def read_rtstruct_points(path):
    contours = pydicom.dcmread(path).ROIContourSequence[0].ContourSequence
    return [np.reshape(contour.ContourData, (-1, 3)).astype(float).mean(axis=0) for contour in contours]


@pytest.mark.parametrize("editor", ["descending", "sagittal", "oblique", "tilted"], indirect=True)
def test_voxel_painted_in_each_pane_is_exported_at_its_patient_position(editor, driver, tmp_path_factory):
    editor.press_keys("Shift+B")
    # Only the voxel under the pointer is then within the brush.
    editor.options.brush_diameter = 0.1
    centers = compute_voxel_centers(editor.geometry)
    expected = centers[*np.array([(5, 12, 9), (10, 30, 14), (17, 21, 28)]).T]
    for pane, point in zip(editor.panes, expected, strict=True):
        editor.crosshair.move_to(point)
        editor.drag_path(pane, point)
    readers = {"nifti": read_nifti_points, "seg": read_seg_points, "rtstruct": read_rtstruct_points}
    if editor.geometry is GEOMETRIES["tilted"]:
        del readers["nifti"]  # The format cannot represent shear.
    for name, read_points in readers.items():
        request = ExportRequest(
            driver.project,
            None,
            ExportScope.ALL_SERIES,
            driver.project.structures.list_all(),
            False,
            ExportFormat(name),
        )
        (path, *_) = request.write_output(tmp_path_factory.mktemp(name), overwrite=False)
        np.testing.assert_allclose(
            sorted(map(tuple, read_points(path))), sorted(map(tuple, expected)), atol=0.01
        )


def test_brush_and_operations_work_on_a_plain_image(driver, save_image):
    driver.open_paths(save_image("plain.png", np.tile(np.arange(90, dtype=np.uint8), (60, 1))))
    driver.press_keys("Shift+B")
    driver.drag_mouse((20, 30), (70, 30))
    driver.press_keys("Shift+E")
    driver.click_at((45, 36))
    y, x = np.indices((60, 90))
    stroke_distances, eraser_distances = np.hypot(x - x.clip(20, 70), y - 30), np.hypot(x - 45, y - 36)
    mask = driver.project.outlines.get_mask(*driver.selection.outline_key)
    assert mask[(stroke_distances < 4.8) & (eraser_distances > 5.2)].all()
    assert not mask[(stroke_distances > 5.2) | (eraser_distances < 4.8)].any()
    assert driver.window.findChild(EditPanel).diameter_field.suffix() == " px"
    driver.click_button("Grow")
    grown = driver.project.outlines.get_mask(*driver.selection.outline_key)
    assert grown[:, 25].sum() == mask[:, 25].sum() + 4
    driver.press_keys("Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    assert not driver.project.structures.list_all()
