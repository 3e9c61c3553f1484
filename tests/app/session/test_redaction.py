import shutil
from string.templatelib import Interpolation, Template

import numpy as np
import pytest
from PySide6.QtWidgets import QFileDialog

from wormtrail.app.dialogs.outline_import import ImportDialog
from wormtrail.app.runtime.crash_handler import CrashHandler
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.io.annotations.export_names import compute_pixel_checksum
from wormtrail.core.messages import REDACTED_NAME, Message
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("{} is missing. Relink the study to go on with it.", "/data/Jane Doe/IM 0001"),
        ("{} has changed since the project last read it.", r"C:\Studies\Doe, J. R\1.dcm"),
        ("Cannot write in the folder {}: Permission denied.", "/mnt/Doe.Jane/J. Doe"),
        ("Cannot save {}: the disk is full.", r"\\server\Jane Doe.wormtrail"),
        ("Wrote 3 files in {}.", "/home/Jane Doe"),
        ("{}: It is cut short.", "Jane Doe.nii.gz"),
        ("{}: It is cut short.", "Doe.Jane chest (2).png"),
    ],
)
def test_redaction_replaces_only_the_path(message, name):
    prefix, suffix = message.split("{}")
    template = Template(prefix, Interpolation(name, format_spec="path"), suffix)
    assert Message(template).format(redact=True) == message.format(REDACTED_NAME)


@pytest.mark.parametrize(
    "message",
    [
        "The gap is 2.5 mm at slice 3 / 12, and W/L is off. Use File > Open.",
        "A setting is not valid (worm.step_length must be above 0). Reset the settings under Advanced.",
    ],
)
def test_message_without_fields_is_unchanged(driver, message):
    driver.press_keys("Shift+I")
    driver.session.notifier.show_warning(WormtrailError(message).message)
    assert driver.window.toast.message_label.text() == message


def report_in_block(driver, action):
    with driver.session.notifier.report_errors():
        action()


def report_from_worker(driver, action):
    worker = Worker(driver.window)
    worker.failed.connect(driver.session.notifier.show_warning)
    worker.start(lambda _: action())
    driver.wait_until(lambda: not worker.is_busy)


def report_from_crash_handler(driver, action):
    handler = CrashHandler(driver.window)
    handler.error_reported.connect(driver.session.notifier.show_warning)
    with pytest.raises(WormtrailError) as error_info:
        action()
    handler.handle_exception(error_info.type, error_info.value, error_info.tb)


@pytest.mark.parametrize("report_error", [report_in_block, report_from_worker, report_from_crash_handler])
def test_case_name_in_an_error_is_redacted_in_the_window(driver, report_error):
    def create_example():
        Example.from_mask(Image(np.eye(8, dtype=np.float32)), np.zeros((8, 8), bool), name="DOE_JANE")

    report_error(driver, create_example)
    assert driver.window.toast.message_label.text() == "DOE_JANE: the mask is empty."
    driver.press_keys("Shift+I")
    report_error(driver, create_example)
    assert driver.window.toast.message_label.text() == f"{REDACTED_NAME}: the mask is empty."
    assert "DOE" not in driver.collect_visible_text()


def test_window_shows_no_file_name_while_identity_is_hidden(driver, save_image, tmp_path):
    image_path = save_image("Doe study/Jane Doe.png", np.eye(40, dtype=np.uint8))
    image_path.with_name("John Doe.png").write_text("broken")
    driver.open_paths(image_path.parent)
    place = driver.selection.place
    driver.project.outlines.draw(
        driver.selection.ensure_structure(), place, [create_ellipse((20, 20), (8, 5))]
    )
    driver.stub_file_dialog(tmp_path / "Doe lungs")
    driver.press_keys("Ctrl+S")
    driver.open_paths(shutil.copy(image_path, tmp_path / "Doe.wormtrail"))
    assert "Doe" in driver.window.toast.message_label.text()

    driver.press_keys("Shift+I")
    for tab_index in range(driver.window.tabs.count()):
        driver.window.tabs.setCurrentIndex(tab_index)
        driver.wait_until_idle()
        assert "Doe" not in driver.collect_visible_text()
    driver.open_paths(tmp_path / "Doe.wormtrail")
    assert "not a Wormtrail project" in driver.window.toast.message_label.text()
    assert "Doe" not in driver.collect_visible_text()
    driver.press_keys("Ctrl+L")
    driver.trigger_action("Results table…")
    driver.wait_until_idle()
    assert "Doe" not in driver.collect_visible_text()
    driver.trigger_action("New project")
    next(action for action in driver.window.menus.list_actions() if action.menu()).menu().aboutToShow.emit()
    assert "Project 1" in driver.collect_visible_text()
    assert "Doe" not in driver.collect_visible_text()


def test_import_dialog_shows_no_file_name_while_identity_is_hidden(driver, save_image, tmp_path):
    for name in ("Doe images/Jane Doe", "Doe images/Joe Doe", "Doe lungs/Jane Doe", "Doe lungs/Jim Doe"):
        save_image(f"{name}.png", 255 * np.tri(40, dtype=np.uint8))
    driver.press_keys("Shift+I")
    driver.trigger_action("Import outlines…")
    dialog = driver.window.findChild(ImportDialog)
    dialog.image_selector.set_paths([tmp_path / "Doe images"])
    dialog.outline_selector.set_paths([tmp_path / "Doe lungs"])
    driver.wait_until_idle()
    assert "1 file paired, 1 cannot be imported, 1 image without" in dialog.summary_label.text()
    assert "Doe" not in driver.collect_visible_text()


@pytest.mark.parametrize(("answer", "open_count"), [("Cancel", 0), ("Show the chooser", 1)])
def test_file_chooser_needs_confirmation_and_suggests_no_name(
    driver, save_image, monkeypatch, answer, open_count
):
    driver.open_paths(save_image("Jane Doe.png", np.eye(40, dtype=np.uint8)))
    driver.project.outlines.draw(
        driver.selection.ensure_structure(), driver.selection.place, [create_ellipse((20, 20), (8, 5))]
    )
    suggested_names = []
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *args: (suggested_names.append(args[2]), ""))
    driver.stub_dialog_answer(answer)
    driver.press_keys("Shift+I", "Ctrl+M")
    series = driver.selection.series
    assert suggested_names == [f"case001_{compute_pixel_checksum(series)}_{series.id}_mask.png"] * open_count
