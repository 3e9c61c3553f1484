"""Exporting outlines, screenshots and animations from the window."""

import highdicom
import numpy as np
import PIL.Image
import pydicom
import pytest

from wormtrail.app.dialogs.export import SCOPE_TITLES, ExportDialog
from wormtrail.app.dialogs.screenshot import ScreenshotDialog
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.scan import scan
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.workflows.export import ExportScope

ELLIPSE = create_ellipse((40, 30), (14, 8), 0.4)
NOISE = np.random.default_rng(0).integers(0, 255, (60, 90), np.uint8)


def store_outline(driver, status=ReviewStatus.ACCEPTED, contour=ELLIPSE):
    key = driver.selection.ensure_structure(), driver.selection.place
    driver.project.outlines.put(*key, Outline((contour,), status, OutlineOrigin(OutlineSource.IMPORTED)))


def open_export_dialog(driver, directory):
    driver.press_keys("Ctrl+E")
    dialog = next(filter(ExportDialog.isVisible, driver.window.findChildren(ExportDialog)))
    dialog.directory_selector.set_paths([directory])
    return dialog


def run_export(driver, dialog):
    driver.click_button("Export", dialog)
    driver.wait_until_idle()


def test_seg_export_excludes_unreviewed_outlines(driver, cine_directory, tmp_path):
    driver.open_paths(cine_directory)
    store_outline(driver)
    driver.press_keys("Down")
    store_outline(driver, ReviewStatus.PROPOSED)
    dialog = open_export_dialog(driver, tmp_path)
    assert "Excluded: 1" in dialog.summary_label.text()
    run_export(driver, dialog)
    (path,) = tmp_path.iterdir()
    segmentation = highdicom.seg.segread(path)
    assert segmentation.PatientID == "SYN-HEART-50"
    assert np.array_equal(segmentation.pixel_array.squeeze() > 0, rasterise([ELLIPSE], (192, 208)))


def test_single_unreviewed_image_is_exported_on_request(driver, cine_directory, tmp_path):
    driver.open_paths(cine_directory)
    store_outline(driver)
    driver.press_keys("Down")
    store_outline(driver, ReviewStatus.PROPOSED)
    dialog = open_export_dialog(driver, tmp_path)
    dialog.scope_combo.setCurrentText(SCOPE_TITLES[ExportScope.CURRENT_IMAGE])
    dialog.format_combo.setCurrentText("PNG masks")
    assert not dialog.export_button.isEnabled()
    dialog.unreviewed_checkbox.click()
    run_export(driver, dialog)
    assert [path.name for path in tmp_path.iterdir()] == [
        f"case001_MR_series1_{driver.selection.series.id}_slice003_phase000.png"
    ]


def test_duplicate_names_are_disambiguated_and_overwrite_needs_confirmation(driver, save_image, tmp_path):
    for directory in ("first", "second"):
        driver.open_paths(save_image(f"{directory}/scan.png", NOISE))
        store_outline(driver)
    dialog = open_export_dialog(driver, tmp_path / "out")
    dialog.scope_combo.setCurrentText(SCOPE_TITLES[ExportScope.ALL_SERIES])
    dialog.image_names_checkbox.setChecked(True)
    run_export(driver, dialog)
    output_paths = sorted((tmp_path / "out").rglob("*.png"))
    assert len(output_paths) == 2
    output_paths[1].write_bytes(b"existing content")
    driver.window.activateWindow()
    driver.wait_until(driver.window.isActiveWindow)
    dialog = open_export_dialog(driver, tmp_path / "out")
    driver.stub_dialog_answer("Cancel")
    run_export(driver, dialog)
    assert output_paths[1].read_bytes() == b"existing content"
    driver.stub_dialog_answer("Replace")
    run_export(driver, dialog)
    assert np.array_equal(np.asarray(PIL.Image.open(output_paths[1])) > 0, rasterise([ELLIPSE], NOISE.shape))


def test_default_file_names_omit_image_name_and_still_pair(driver, save_image, tmp_path):
    image_paths = [save_image(f"images/{name}.png", NOISE) for name in ("Doe Jane", "Roe Ann")]
    driver.open_paths(image_paths[0])
    driver.open_paths(image_paths[1])
    store_outline(driver)
    dialog = open_export_dialog(driver, tmp_path / "out")
    run_export(driver, dialog)
    (path,) = (tmp_path / "out").iterdir()
    assert path.name.startswith("case002_") and "Roe" not in path.name
    (pair,) = pair_outlines(scan([tmp_path / "images"]).series, [tmp_path / "out"]).pairs
    assert pair.series.first_image_info.reference.path == image_paths[1]


def test_every_format_is_offered(driver, save_image, tmp_path):
    driver.open_paths(save_image("scan.png", NOISE))
    store_outline(driver)
    combo = open_export_dialog(driver, tmp_path).format_combo
    assert {combo.itemData(index) for index in range(combo.count())} == set(ExportFormat)


def test_unsupported_format_disables_export_and_suggests_alternative(driver, save_image, tmp_path):
    driver.open_paths(save_image("scan.png", NOISE))
    store_outline(driver)
    dialog = open_export_dialog(driver, tmp_path)
    dialog.format_combo.setCurrentText("DICOM SEG")
    assert not dialog.export_button.isEnabled()
    assert "png" in dialog.error_label.text().lower()


def test_source_image_is_never_overwritten(driver, save_image, tmp_path):
    path = save_image("scan.png", NOISE)
    original_content = path.read_bytes()
    driver.open_paths(path)
    store_outline(driver)
    driver.stub_file_dialog(path)
    driver.stub_dialog_answer("Replace")
    driver.press_keys("Ctrl+M")
    assert "would replace the image" in driver.warnings[-1]
    dialog = open_export_dialog(driver, tmp_path)
    dialog.image_names_checkbox.setChecked(True)
    run_export(driver, dialog)
    assert "would replace the image" in dialog.error_label.text()
    driver.trigger_action("Save a screenshot…")
    driver.click_button("Save…")
    driver.wait_until_idle()
    assert path.read_bytes() == original_content


@pytest.fixture
def ultrasound_driver(driver, cine_directory, tmp_path):
    """A driver that displays a dark ultrasound image, with a white strip to simulate burned-in text."""
    dataset = pydicom.dcmread(cine_directory / "001.dcm")
    pixels = np.full((120, 160), 60, np.uint8)
    pixels[:18] = 255
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
    del dataset.WindowCenter, dataset.WindowWidth, dataset.PixelSpacing
    region = pydicom.Dataset()
    region.RegionSpatialFormat = region.RegionDataType = 1
    region.RegionLocationMinX0, region.RegionLocationMinY0 = 10, 20
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = 149, 109
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX = region.PhysicalDeltaY = 0.02
    dataset.Modality, dataset.SequenceOfUltrasoundRegions = "US", [region]
    dataset.save_as(tmp_path / "us.dcm")
    driver.open_paths(tmp_path / "us.dcm")
    return driver


def test_every_ultrasound_crop_excludes_burned_in_text(ultrasound_driver):
    store_outline(ultrasound_driver, contour=create_ellipse((80, 50), (60, 40)))
    ultrasound_driver.trigger_action("Save a screenshot…")
    dialog = ultrasound_driver.window.findChild(ScreenshotDialog)
    assert dialog.crop_combo.count() == 3
    for index in range(3):
        dialog.crop_combo.setCurrentIndex(index)
        assert ultrasound_driver.grab_pixels(dialog.frames[0]).min(axis=2).max() < 230


def test_redaction_masks_burned_in_text(ultrasound_driver):
    assert ultrasound_driver.get_color_at((40, 14)) == (255, 255, 255)
    ultrasound_driver.press_keys("Shift+I")
    assert (ultrasound_driver.get_color_at((40, 14)), ultrasound_driver.get_color_at((40, 30))) == (
        (0, 0, 0),
        (60, 60, 60),
    )


def test_saved_screenshot_matches_preview_and_omits_identity_by_default(ultrasound_driver, tmp_path):
    ultrasound_driver.trigger_action("Save a screenshot…")
    dialog = ultrasound_driver.window.findChild(ScreenshotDialog)
    dialog.identity_checkbox.click()
    assert np.ptp(ultrasound_driver.grab_pixels(dialog.frames[0])[10:100, 10:400]) > 100
    dialog.identity_checkbox.click()
    preview_pixels = ultrasound_driver.grab_pixels(dialog.frames[0])
    assert np.ptp(preview_pixels[10:100, 10:400]) == 0
    ultrasound_driver.stub_file_dialog(tmp_path / "view.png")
    ultrasound_driver.click_button("Save…")
    ultrasound_driver.wait_until_idle()
    assert np.array_equal(PIL.Image.open(tmp_path / "view.png"), preview_pixels)


def test_search_is_saved_as_animated_gif(driver, save_image, tmp_path):
    driver.open_paths(save_image("blob.png", (rasterise([ELLIPSE], (60, 90)) * 150).astype(np.uint8)))
    driver.press_keys("S")
    driver.click_at((40, 30))
    driver.wait_until_idle()
    stored_outline = driver.selection.outline
    driver.trigger_action("Save the search as a GIF…")
    driver.wait_until_idle()
    driver.stub_file_dialog(tmp_path / "search.gif")
    driver.click_button("Save…")
    driver.wait_until_idle()
    with PIL.Image.open(tmp_path / "search.gif") as animation:
        assert animation.n_frames > 20
        animation.seek(animation.n_frames - 1)
        center_color = animation.convert("RGB").getpixel((animation.width // 2, animation.height // 2))
    assert center_color == pytest.approx((150, 150, 150), abs=1)
    assert driver.selection.outline is stored_outline
    assert not driver.controllers.segmentation.is_busy


def test_animation_export_does_not_seek_live_playback(driver, save_image):
    driver.open_paths(save_image("blob.png", (rasterise([ELLIPSE], (60, 90)) * 150).astype(np.uint8)))
    driver.press_keys("S")
    driver.click_at((40, 30))
    driver.wait_until_idle()
    playback, displayed_steps = driver.controllers.playback, []
    playback.changed.connect(lambda: displayed_steps.append(playback.current_step))
    driver.trigger_action("Save the search as a GIF…")
    driver.wait_until_idle()
    frames = driver.window.findChild(ScreenshotDialog).frames
    assert frames[0] != frames[len(frames) // 2] != frames[-1]
    assert not any(displayed_steps)
