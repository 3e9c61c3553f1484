import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel, QToolBar, QToolButton


def test_toolbar_fits_a_laptop_screen_with_labeled_groups(driver):
    toolbar = driver.window.findChild(QToolBar)
    assert toolbar.sizeHint().width() <= driver.window.width() == 1366
    assert {"Layout", "Contours", "Voxels"} <= {label.text() for label in toolbar.findChildren(QLabel)}
    labeled_buttons = [
        button
        for button in toolbar.findChildren(QToolButton)
        if button.isVisible() and button.toolButtonStyle() == Qt.ToolButtonStyle.ToolButtonTextBesideIcon
    ]
    assert [button.text() for button in labeled_buttons] == ["MPR", "Segment", "Propagate", "Worklist"]


def test_right_click_opens_a_menu_that_selects_a_tool(driver, save_image):
    driver.open_paths(save_image("plain.png", np.eye(40, 60, dtype=np.uint8)))
    QTest.mouseClick(driver.pane, Qt.MouseButton.RightButton)
    menu = driver.window.context_menu
    assert menu.isVisible()
    segment_action = next(action for action in menu.actions() if action.text() == "Segment")
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(segment_action).center())
    assert driver.window.viewer.tool.name == "Segment"
