import shutil
import sqlite3

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QScrollArea

from wormtrail.app.runtime.preference_schema import DockName
from wormtrail.core.geometry.contour import create_ellipse

NOISE = np.random.default_rng(0).integers(0, 255, (40, 60), np.uint8)


def draw_outline(driver):
    structure = driver.selection.ensure_structure()
    driver.project.outlines.draw(structure, driver.selection.place, [create_ellipse((20, 20), (8, 5))])


@pytest.fixture
def outlined_driver(driver, save_image):
    """A driver on one image with one outline."""
    driver.open_paths(save_image("study/a.png", NOISE))
    draw_outline(driver)
    return driver


def test_dropped_directory_opens_and_its_unreadable_file_is_reported(driver, save_image, tmp_path):
    save_image("good.png", NOISE)
    (tmp_path / "broken.png").write_bytes(b"not an image")
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(tmp_path))])
    event_arguments = (
        Qt.DropAction.MoveAction | Qt.DropAction.CopyAction,
        mime_data,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.ShiftModifier,
    )
    drop = QDropEvent(QPointF(600, 300), *event_arguments)
    QApplication.sendEvent(driver.window, QDragEnterEvent(QPointF(600, 300), *event_arguments))
    QApplication.sendEvent(driver.window, drop)
    driver.wait_until_idle()
    assert drop.dropAction() == Qt.DropAction.CopyAction
    assert np.array_equal(driver.selection.image.pixels, NOISE)
    assert "broken.png" in driver.window.banners.scan_banner.message_label.text()


def test_directory_without_images_shows_a_warning(driver, tmp_path):
    driver.open_paths(tmp_path)
    assert "No images" in driver.warnings[-1]


def test_browser_filters_and_opens_cases(driver, save_image, cine_directory, tmp_path):
    for name in ("ann", "bob", "bobby"):
        save_image(f"{name}.png", NOISE)
    driver.open_paths(tmp_path, cine_directory)
    browser = driver.window.browser

    def wait_for_case_name():
        driver.wait_until_idle()
        return driver.project.cases[driver.selection.case_id].name

    QTest.keyClicks(browser.search_edit, "BOB\r")
    assert wait_for_case_name() == "bob"
    driver.press_keys("PgDown", "PgDown")
    assert wait_for_case_name() == "bobby"
    browser.search_edit.setText("syn-heart mr")
    (row,) = browser.list_model.row_by_case.values()
    row_center = browser.tree.visualRect(browser.list_model.index(row)).center()
    QTest.mouseClick(browser.tree.viewport(), Qt.MouseButton.LeftButton, pos=row_center)
    assert "cine" in wait_for_case_name()
    driver.wait_until(lambda: browser.thumbnail_cache.request_thumbnail(driver.selection.place.case))
    assert (
        driver.grab_pixels(browser.thumbnail_cache.request_thumbnail(driver.selection.place.case)).std() > 20
    )


def test_typed_structure_name_is_displayed_as_plain_text(outlined_driver):
    outlined_driver.window.structure_panel.add_action.trigger()
    QTest.keyClicks(QApplication.focusWidget(), "Spleen")
    outlined_driver.window.structure_panel.add_action.trigger()
    QTest.keyClicks(QApplication.focusWidget(), "<b>Liver</b>\r")
    outlined_driver.wait_until(outlined_driver.pane.hasFocus)
    assert [structure.name for structure in outlined_driver.project.structures.list_all()[1:]] == [
        "Spleen",
        "<b>Liver</b>",
    ]
    assert {label.textFormat() for label in outlined_driver.window.findChildren(QLabel) if label.text()} == {
        Qt.TextFormat.PlainText
    }
    outlined_driver.press_keys("Ctrl+Down")
    assert outlined_driver.selection.outline is not None


def test_undo_selects_the_changed_image(outlined_driver, save_image):
    place = outlined_driver.selection.place
    outlined_driver.open_paths(save_image("other.png", NOISE.T))
    outlined_driver.press_keys("Ctrl+Z")
    outlined_driver.wait_until_idle()
    assert (outlined_driver.selection.place, outlined_driver.selection.outline) == (place, None)
    outlined_driver.press_keys("Ctrl+Shift+Z")
    assert outlined_driver.selection.outline is not None


def test_removing_a_series_needs_confirmation_and_is_undoable(outlined_driver):
    outlined_driver.stub_dialog_answer("Remove")
    outlined_driver.trigger_action("Remove the series from the project")
    assert "1 outline" in outlined_driver.questions[0]
    assert outlined_driver.selection.place is None
    outlined_driver.press_keys("Ctrl+Z")
    outlined_driver.wait_until_idle()
    assert outlined_driver.selection.outline is not None


def test_autosaved_project_is_offered_for_recovery(outlined_driver, create_driver):
    outlined_driver.window.close()
    next_driver = create_driver()
    next_driver.window.banners.offer_recovery()
    next_driver.click_button("Open it")
    next_driver.wait_until_idle()
    assert next_driver.selection.outline is not None


def test_saved_project_can_be_reopened(outlined_driver, tmp_path):
    outlined_driver.stub_file_dialog(tmp_path / "livers")
    outlined_driver.press_keys("Ctrl+S")
    assert outlined_driver.window.windowTitle().startswith("livers")
    outlined_driver.press_keys("Ctrl+N")
    assert outlined_driver.selection.place is None
    outlined_driver.open_paths(tmp_path / "livers.wormtrail")
    assert outlined_driver.selection.outline is not None


def test_invalid_project_file_leaves_the_current_project_open(outlined_driver, tmp_path):
    sqlite3.connect(tmp_path / "other.wormtrail").execute("CREATE TABLE t (x)").connection.close()
    outlined_driver.open_paths(tmp_path / "other.wormtrail")
    assert "other.wormtrail" in outlined_driver.warnings[-1]
    assert outlined_driver.selection.outline is not None


def test_copied_study_resolves_to_the_same_case(driver, cine_directory, tmp_path):
    driver.open_paths(cine_directory)
    draw_outline(driver)
    driver.open_paths(shutil.copytree(cine_directory, tmp_path / "copy"))
    assert len(driver.project.cases) == 1
    assert driver.selection.outline is not None


def test_dock_positions_are_restored(create_driver):
    first_driver = create_driver()
    first_driver.window.addDockWidget(
        Qt.DockWidgetArea.RightDockWidgetArea, first_driver.window.dock_manager.docks[DockName.STUDIES]
    )
    first_driver.window.close()
    window = create_driver().window
    assert (
        window.dockWidgetArea(window.dock_manager.docks[DockName.STUDIES])
        == Qt.DockWidgetArea.RightDockWidgetArea
    )
    window.dock_manager.reset_layout()
    assert (
        window.dockWidgetArea(window.dock_manager.docks[DockName.STUDIES])
        == Qt.DockWidgetArea.LeftDockWidgetArea
    )


def test_layout_reset_closes_the_worklist_without_qt_warnings(driver, cine_directory, qtlog):
    driver.open_paths(cine_directory)
    driver.press_keys("Ctrl+L")
    driver.trigger_action("Reset the layout")
    driver.wait_until_idle()
    assert [dock.windowTitle() for dock in driver.window.dock_manager.docks.values() if dock.isVisible()] == [
        "Studies",
        "Structures",
        "Stack",
    ]
    assert not [record for record in qtlog.records if "resizeDocks" in record.message]


def test_shortcuts_are_unique_and_listed_in_the_help(driver):
    actions = set(driver.window.menus.list_actions())
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert [key for key in keys if keys.count(key) > 1] == []
    driver.press_keys("F1")
    dialog = next(
        widget
        for widget in QApplication.topLevelWidgets()
        if widget.windowTitle() == "Keyboard and mouse shortcuts"
    )
    assert {"Invert", "Segment", "Next case", "Wheel"} <= {
        label.text() for label in dialog.findChildren(QLabel)
    }
    assert dialog.height() < 730


def test_every_action_is_safe_in_an_empty_window(driver, tmp_path):
    for title in ("Edit", "View", "Go", "Tools", "Outline"):
        for action in driver.window.menus.menus_by_title[title].actions():
            action.trigger()
            QTest.mouseClick(driver.pane, Qt.MouseButton.LeftButton)
    driver.press_keys(*"0123456789")
    assert not driver.project.has_user_data


@pytest.mark.parametrize(
    ("action_text", "read_setting"),
    [
        ("Find all as a case opens", lambda driver: driver.controllers.proposals.proposes_on_open),
        (
            "Propagate again around a correction",
            lambda driver: driver.controllers.propagation.propagates_corrections,
        ),
        ("Hide identity", lambda driver: driver.session.redactor.is_enabled),
    ],
)
def test_toggled_preference_applies_now_and_in_the_next_window(create_driver, action_text, read_setting):
    driver = create_driver()
    default = read_setting(driver)
    driver.trigger_action(action_text)
    assert read_setting(driver) == read_setting(create_driver()) == (not default)


def test_playback_speed_is_restored_in_the_next_window(create_driver):
    create_driver().select_playback_speed("Very slow")
    assert create_driver().controllers.playback.duration_seconds == 15


@pytest.mark.parametrize("title", ["Examples", "Prior"])
def test_tab_opens_in_a_large_window_and_returns(driver, title):
    tabs = driver.window.tabs
    tabs.setCurrentIndex([tabs.tabText(index) for index in range(tabs.count())].index(title))
    driver.wait_until(lambda: tabs.currentWidget().findChild(QScrollArea))
    tab = tabs.currentWidget().findChild(QScrollArea)
    panel = tab.widget()
    panel.large_view.action.trigger()
    driver.wait_until(lambda: panel.width() > 3 * tab.width())
    driver.click_button("Show it here")
    assert tab.widget() is panel
    assert panel.isVisible()
    assert not panel.large_view.action.isChecked()
