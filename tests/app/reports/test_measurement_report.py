"""The cardiothoracic ratio tool, the measurement panel and the PDF report."""

import shutil
import subprocess

import numpy as np
import pytest
from measurement_inputs import make_rectangle
from nifti_files import write_nifti
from synthetic_files import write_ultrasound

from wormtrail.app.dialogs.export import ExportDialog
from wormtrail.app.dialogs.report import ReportDialog
from wormtrail.app.dialogs.results import ResultsDialog
from wormtrail.app.panels.measure.panel import MeasurementPanel
from wormtrail.app.reports.builder import build_report, render_report_pdf
from wormtrail.core.io.annotations.conversion import trace_imported_mask
from wormtrail.core.measure.cardiothoracic import compute_chest_diameters, measure_cardiothoracic_ratio
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.segmentation import VolumeSegmentation
from wormtrail.core.phantoms.dicom_writer import write_chest_film
from wormtrail.core.phantoms.structure_names import HEART
from wormtrail.core.project.measurement import build_measurement_input
from wormtrail.core.project.records import VolumeKey
from wormtrail.core.project.state import get_report_signature

requires_pdftotext = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler's pdftotext")


def extract_report_text(driver):
    content = render_report_pdf(driver.project, driver.selection.case_id, include_identity=False)
    return subprocess.check_output(["pdftotext", "-", "-"], input=content).decode()


@pytest.fixture
def get_chest_input(driver, tmp_path):
    """Open an outlined chest radiograph, and return a function that builds its current measurement input."""
    ground_truth = write_chest_film(1, tmp_path / "chest.dcm").ground_truth
    driver.open_paths(tmp_path / "chest.dcm")
    for name, contour in ground_truth.items():
        driver.project.outlines.draw(driver.project.structures.add(name), driver.selection.place, [contour])
    driver.window.tabs.setCurrentIndex(1)
    return lambda: build_measurement_input(driver.project, driver.selection.place.case)


def test_dragging_diameter_updates_cardiothoracic_ratio(driver, get_chest_input):
    diameters = compute_chest_diameters(get_chest_input())
    panel = driver.window.findChild(MeasurementPanel)
    cardiac_width = diameters.measure_width(diameters.cardiac_endpoints)
    thoracic_width = diameters.measure_width(diameters.thoracic_endpoints)
    driver.wait_until(lambda: f"{cardiac_width / thoracic_width:.2f}" in panel.case_label.text())
    assert "(PA)" in panel.case_label.text() and "at the detector" in panel.case_label.text()
    driver.press_keys("T")
    driver.drag_mouse(diameters.cardiac_endpoints[1], diameters.cardiac_endpoints[1] + (40, 9))
    driver.drag_mouse(diameters.thoracic_endpoints[0], diameters.thoracic_endpoints[0] + (-20, -30))
    expected_ratio = (cardiac_width + 40) / (thoracic_width + 20)
    assert measure_cardiothoracic_ratio(get_chest_input())["cardiothoracic_ratio"] == pytest.approx(
        expected_ratio, abs=0.005
    )
    red, green, blue = driver.get_color_at(diameters.cardiac_endpoints[1] + (40, 9))
    assert red > green > blue
    driver.wait_until(panel.case_options.reset_button.isVisible)
    driver.click_button(panel.case_options.reset_button.text())
    assert measure_cardiothoracic_ratio(get_chest_input())["cardiothoracic_ratio"] == pytest.approx(
        cardiac_width / thoracic_width
    )


def test_cardiac_diameter_can_be_drawn_without_heart_outline(driver, get_chest_input):
    driver.project.structures.remove(driver.project.structures.find_by_name(HEART).id)
    driver.press_keys("T")
    driver.drag_mouse((250, 380), (450, 420))
    diameters = compute_chest_diameters(get_chest_input())
    assert diameters.measure_width(diameters.cardiac_endpoints) == pytest.approx(200, abs=2)


def test_structure_comparison_shows_dice_and_jaccard(driver, get_chest_input):
    first_id, second_id = (driver.project.structures.add(name) for name in ("Mine", "Theirs"))
    for structure_id, left in ((first_id, 0), (second_id, 25)):
        driver.project.outlines.draw(
            structure_id, driver.selection.place, [make_rectangle(left, 0, left + 100, 50)]
        )
    driver.selection.select_structure(first_id)
    panel = driver.window.findChild(MeasurementPanel)
    comparison_combo = panel.structure_options.comparison_combo
    driver.wait_until(lambda: comparison_combo.findText("Theirs") > 0)
    comparison_combo.setCurrentText("Theirs")
    comparison_combo.activated.emit(comparison_combo.currentIndex())
    driver.wait_until(panel.comparison_label.text)
    assert "0.750" in panel.comparison_label.text() and "0.600" in panel.comparison_label.text()


@requires_pdftotext
@pytest.mark.parametrize("include_identity", [False, True])
def test_report_leads_with_the_ratio_and_has_identity_only_on_request(
    driver, get_chest_input, tmp_path, include_identity
):
    for index in range(8):
        structure_id = driver.project.structures.add(f"<i>Node {index}")
        driver.project.outlines.draw(
            structure_id, driver.selection.place, [make_rectangle(90, 90, 100 + index, 100)]
        )
    driver.press_keys("Ctrl+R")
    dialog = driver.window.findChild(ReportDialog)
    dialog.identity_checkbox.setChecked(include_identity)
    driver.stub_file_dialog(tmp_path / "report.pdf")
    driver.click_button("Save as PDF…", dialog)
    text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], encoding="utf-8")
    *pages, _ = text.split("\f")
    assert all("For research use only" in page for page in pages) and f"Page 1 of {len(pages)}" in pages[0]
    assert (
        text.index("Cardiothoracic ratio") < text.index("Reported by") < text.index("Detailed measurements")
    )
    assert "rovisional" not in text
    assert measure_cardiothoracic_ratio(get_chest_input()).quantities[1].text in text
    assert "<i>Node 7: intensity" in text
    assert ("SYN-CHEST" in text) == include_identity


def test_report_key_image_excludes_ultrasound_margins(driver, tmp_path):
    pixels = np.full((80, 120), 255, np.uint8)
    pixels[20:, 30:] = 60
    write_ultrasound(tmp_path / "us.dcm", [(30, 20, 119, 79, 0.1)], pixels)
    driver.open_paths(tmp_path / "us.dcm")
    driver.project.outlines.draw(
        driver.selection.ensure_structure(), driver.selection.place, [make_rectangle(10, 5, 60, 50)]
    )
    driver.press_keys("Ctrl+R")
    ((key_image, _),) = driver.window.findChild(ReportDialog).report.key_images
    assert (driver.grab_pixels(key_image).min(axis=2) > 250).mean() < 0.002


def test_report_shows_stored_outline_during_paused_animation(driver, save_image):
    pixels = np.zeros((60, 90), np.uint8)
    pixels[20:40, 25:55] = 150
    driver.open_paths(save_image("blob.png", pixels))
    driver.press_keys("S")
    driver.click_at((40, 30))
    driver.wait_until_idle()
    ((expected_image, _),) = build_report(driver.project, driver.selection.case_id).key_images
    playback = driver.controllers.playback
    playback.seek(len(playback.steps) // 2)
    assert driver.pane.layers.covered_outline_key == driver.selection.outline_key
    ((key_image, _),) = build_report(driver.project, driver.selection.case_id).key_images
    assert key_image == expected_image


@pytest.fixture
def lesion_image_path(driver, tmp_path):
    """Open a volume with no orientation, and paint lesions of 240 and 8 voxels of 1.5 mm³."""
    values = np.full((12, 30, 40), 100, np.int16)
    values[9:11, 20:22, 30:32] = 410
    path = write_nifti(tmp_path / "scan.nii", values, (0.5, 1.0, 3.0), is_oriented=False)
    driver.open_paths(path)
    mask = values == 410
    mask[2:6, 5:11, 8:18] = True
    key = VolumeKey(driver.selection.ensure_structure(), driver.selection.case_id, 0)
    for slice_index in np.flatnonzero(mask.any(axis=(1, 2))).tolist():
        driver.project.outlines.put(*key.get_outline_key(slice_index), trace_imported_mask(mask[slice_index]))
    driver.window.tabs.setCurrentIndex(1)
    return path


def test_panel_table_and_report_show_whole_structure_with_series_note(driver, lesion_image_path):
    panel = driver.window.findChild(MeasurementPanel)
    driver.wait_until(lambda: "Surface area" in panel.whole_structure_label.text())
    assert "0.372 ml" in panel.volume_label.text()
    assert "110.0" in panel.whole_structure_label.text()
    (note,) = driver.selection.series.notes
    assert note in panel.notes_label.text()
    report = build_report(driver.project, driver.selection.case_id)
    assert report.notes == [note]
    assert [quantity.title for quantity in report.key_results[0].quantities] == [
        "Volume",
        "Longest 3D diameter",
    ]
    assert report.key_results[0].quantities[0].text == "0.372 ml"
    assert note in ExportDialog(driver.window, driver.session).summary_label.text()
    dialog = ResultsDialog(driver.window, driver.session)
    dialog.lesions_checkbox.setChecked(True)
    driver.wait_until(lambda: dialog.table)
    assert [row[dialog.table.header.index("voxel_count")] for row in dialog.table.rows] == [248, 240, 8]


def test_panel_and_report_warn_of_changed_file(driver, lesion_image_path):
    panel = driver.window.findChild(MeasurementPanel)
    driver.wait_until(panel.whole_structure_label.text)
    write_nifti(lesion_image_path, np.zeros((12, 30, 40), np.int16), (0.5, 1.0, 3.0), is_oriented=False)
    driver.project.structures.add("Other")
    driver.wait_until(lambda: "have changed" in panel.whole_structure_label.text())
    report = build_report(driver.project, driver.selection.case_id)
    assert report.is_provisional and "have changed" in report.notes[0]


@requires_pdftotext
def test_name_and_comments_are_stored_and_printed_as_plain_text(driver, get_chest_input):
    author, comments = "<i>Dr. Ng</i>", "\n".join(f"<img src=x> &amp; line {n}." for n in range(120))
    driver.press_keys("Ctrl+R")
    dialog = driver.window.findChild(ReportDialog)
    dialog.author_edit.setText(author)
    dialog.comments_edit.setPlainText(comments)
    dialog.reject()
    assert get_report_signature(driver.project, driver.selection.case_id) == (author, comments)
    text = extract_report_text(driver)
    assert author in text and all(text.count(line) == 1 for line in comments.splitlines())
    assert ReportDialog(driver.window, driver.pane).comments_edit.toPlainText() == comments


@requires_pdftotext
def test_volume_report_has_three_whole_planes_and_the_surface_and_marks_proposals(driver, tmp_path):
    values = np.full((20, 30, 40), 40, np.int16)
    values[2:7, 4:12, 25:36] = 200
    driver.open_paths(write_nifti(tmp_path / "ct.nii", values, (1.0, 2.0, 4.0)))
    key = VolumeKey(driver.selection.ensure_structure(), driver.selection.case_id)
    driver.project.structures.update(key.structure_id, color="#ff0000")
    origin = OutlineOrigin(OutlineSource.SEGMENTED)
    driver.project.volumes.put(
        key, VolumeSegmentation(LabelVolume.from_mask(values > 100), ReviewStatus.PROPOSED, origin)
    )
    *planes, (surface, _) = build_report(driver.project, key.case_id).key_images
    assert [caption for _, caption in planes] == ["Axial, slice 5", "Coronal reformat", "Sagittal reformat"]
    assert driver.grab_pixels(surface)[..., 0].max() > 150
    for (image, _), extent_ratio in zip(planes, (40 / 60, 40 / 80, 60 / 80), strict=True):
        assert image.width() / image.height() == pytest.approx(extent_ratio, abs=0.01)
        red, green, _ = np.moveaxis(driver.grab_pixels(image), 2, 0)
        points = np.argwhere((red > 200) & (green < 50))
        row, column = (points.min(axis=0) + points.max(axis=0)) // 2
        assert green[row, column] > np.median(green) + 50
    *pages, _ = extract_report_text(driver).split("\f")
    assert all("Provisional" in page for page in pages) and "3.520 ml" in pages[0]
