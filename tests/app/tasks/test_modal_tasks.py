import threading

import numpy as np
import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from wormtrail.app.session import navigation
from wormtrail.app.tasks import modal
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.virtual_list import ListCell, VirtualListView
from wormtrail.core.errors import WormtrailError


@pytest.fixture
def cancel_clicked(driver, monkeypatch):
    """An event that is set once Cancel has been clicked in the progress dialog."""
    monkeypatch.setattr(modal, "_DIALOG_DELAY_MS", 0)
    input_sent = threading.Event()

    def click_cancel():
        if isinstance(dialog := QApplication.activeModalWidget(), modal.ProgressDialog):
            driver.click_button("Cancel", dialog)
            input_sent.set()

    QTimer(driver.window, interval=5, timeout=click_cancel).start()
    return input_sent


def test_cancelled_edit_leaves_the_project_unchanged(driver, cancel_clicked):
    def add_two_structures(working_copy):
        working_copy.structures.add("First")
        cancel_clicked.wait()
        working_copy.structures.add("Second")

    with pytest.raises(WormtrailError, match="Nothing was changed"):
        driver.document.apply_edit("Add two", add_two_structures)
    assert not driver.project.has_user_data


def test_edit_past_its_last_cancellation_point_is_applied(driver, cancel_clicked):
    driver.document.run_on_working_copy(
        "Add one", lambda working_copy: (working_copy.structures.add("First"), cancel_clicked.wait())
    )
    assert driver.project.structures.find_by_name("First")


def test_enter_does_not_cancel_an_edit(driver, monkeypatch):
    monkeypatch.setattr(modal, "_DIALOG_DELAY_MS", 0)
    input_sent = threading.Event()

    def press_enter():
        if dialog := QApplication.activeModalWidget():
            QTest.keyClick(dialog, Qt.Key.Key_Return)
            input_sent.set()

    QTimer(driver.window, interval=5, timeout=press_enter).start()
    driver.document.apply_edit(
        "Add one", lambda working_copy: (input_sent.wait(), working_copy.structures.add("First"))
    )
    assert driver.project.has_user_data


def test_worker_result_is_deferred_until_the_edit_ends(driver):
    worker, timer_fired = Worker(driver.window), threading.Event()
    worker.start(lambda _: "Second", driver.project.structures.add)
    QTimer.singleShot(100, timer_fired.set)
    driver.document.apply_edit(
        "Add one", lambda working_copy: (timer_fired.wait(), working_copy.structures.add("First"))
    )
    driver.wait_until_idle()
    assert [structure.name for structure in driver.project.structures.list_all()] == ["First", "Second"]


def test_scrolling_large_images_ends_at_the_latest_target(driver, cine_directory, monkeypatch):
    monkeypatch.setattr(navigation, "_MAX_SYNCHRONOUS_PIXELS", 0)
    driver.open_paths(cine_directory)
    driver.press_keys("Up", "Up", "Right", "Down")
    assert driver.selection.place.image_index == (2, 0)
    driver.wait_until_idle()
    assert driver.selection.place.image_index == (1, 1)
    assert np.array_equal(driver.pane.image.pixels, driver.selection.series.image(1, 1).pixels)


def test_virtual_list_creates_only_visible_rows(qtbot):
    requested_rows = set()
    view = VirtualListView(["Number"], lambda row: requested_rows.add(row) or [ListCell(str(row))])
    qtbot.addWidget(view)
    view.set_row_count(10_000)
    view.show()
    view.scrollToBottom()
    assert view.model().index(9999, 0).data() == "9999"
    assert len(requested_rows) < 200
