"""Fixtures that drive the main window. pytest-qt fails a test if any slot raises."""

import gc
import sys

import numpy as np
import PIL.Image
import pytest
from PySide6.QtCore import QDeadlineTimer, QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QAction, QImage, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QFileDialog,
    QLabel,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QWidget,
)
from shared_results import cache_across_workers

from wormtrail.app.application import create_main_window
from wormtrail.app.controllers import review
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.app.tasks.worker import find_busy_workers
from wormtrail.app.widgets.theme import apply_theme
from wormtrail.core.errors import WormtrailError
from wormtrail.core.phantoms.dicom_writer import write_heart_cine
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.project import Project
from wormtrail.core.training.build import build_prior

LEFT_BUTTON, NO_MODIFIER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
# The timeout allows for JIT compilation of all kernels in a fresh checkout.
TIMEOUT_MS = 300_000
IDLE_TIMEOUT_MS = 20_000


class WindowDriver:
    """Operates the window with real mouse and key events. Points are in image pixels."""

    def __init__(self, qtbot, monkeypatch):
        self._qtbot, self._monkeypatch = qtbot, monkeypatch
        self.warnings, self.questions = [], []
        self.window = create_main_window(Project.create())
        self.session, self.controllers = self.window.session, self.window.controllers
        self.document, self.selection = self.session.document, self.session.selection
        self.session.notifier.warning_posted.connect(lambda text: text and self.warnings.append(text))
        self.window.resize(1366, 730)
        self.window.show()
        self.window.activateWindow()
        qtbot.waitUntil(self.window.isActiveWindow)

    @property
    def project(self):
        return self.session.project

    @property
    def pane(self):
        return self.window.viewer.active_pane

    def wait_until(self, condition):
        """Wait for `condition`. Fail early if no worker has been busy for `IDLE_TIMEOUT_MS`."""
        idle_deadline = QDeadlineTimer(IDLE_TIMEOUT_MS)

        def should_stop():
            if find_busy_workers(self.window):
                idle_deadline.setRemainingTime(IDLE_TIMEOUT_MS)
            return bool(condition()) or idle_deadline.hasExpired()

        self._qtbot.waitUntil(should_stop, timeout=TIMEOUT_MS)
        assert not idle_deadline.hasExpired() or condition()

    def wait_until_idle(self):
        self.wait_until(
            lambda: not find_busy_workers(self.window) and not self.controllers.playback.is_playing
        )

    def open_paths(self, *paths):
        self.window.path_opener.open_paths(paths)
        self.wait_until_idle()

    def to_screen(self, point):
        return QPointF(*self.pane.viewport.to_screen(tuple(point))).toPoint()

    def click_at(self, point):
        QTest.mouseClick(self.pane, LEFT_BUTTON, NO_MODIFIER, self.to_screen(point))

    def drag_mouse(self, *points, button=LEFT_BUTTON):
        positions = [self.to_screen(point) for point in points]
        QTest.mousePress(self.pane, button, NO_MODIFIER, positions[0])
        for position in positions[1:]:
            QTest.mouseMove(self.pane, position)
        QTest.mouseRelease(self.pane, button, NO_MODIFIER, positions[-1])

    def scroll_wheel(self, notches, modifiers=NO_MODIFIER, point=None):
        position = QPointF(self.pane.rect().center() if point is None else self.to_screen(point))
        angle_delta, no_button = QPoint(0, round(120 * notches)), Qt.MouseButton.NoButton
        event = QWheelEvent(
            position,
            position,
            QPoint(),
            angle_delta,
            no_button,
            modifiers,
            Qt.ScrollPhase.NoScrollPhase,
            False,
        )
        QApplication.sendEvent(self.pane, event)

    def restore_activation(self):
        """Reactivate the window after a progress dialog, as a window manager does. Shortcuts require it."""
        active_window = QApplication.activeWindow()
        if (active_window is None or not active_window.isVisible()) and self.window.isVisible():
            self.window.activateWindow()
            self._qtbot.waitUntil(self.window.isActiveWindow)

    def press_keys(self, *keys):
        for key in keys:
            self.restore_activation()
            QTest.keySequence(QApplication.focusWidget() or self.window, key)

    def click_button(self, text, parent=None):
        buttons = (parent or self.window).findChildren(QPushButton)
        QTest.mouseClick(
            next(button for button in buttons if button.text() == text and button.isVisible()), LEFT_BUTTON
        )

    def trigger_action(self, text):
        action = next(action for action in self.window.menus.list_actions() if action.text() == text)
        assert action.isEnabled()
        action.trigger()

    def select_playback_speed(self, title):
        combo_box = self.window.segmentation_panel.playback_controls.duration_combo
        combo_box.setCurrentText(title)
        assert combo_box.currentText() == title

    def stub_file_dialog(self, path):
        """Make the system's save and directory dialogs return `path`."""
        self._monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        self._monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    def stub_dialog_answer(self, button_text):
        """Click `button_text` in every message box, and record the box's text in `questions`."""

        def click_answer(message_box):
            self.questions.append(message_box.text())
            buttons = message_box.buttons()
            next(button for button in buttons if button.text().replace("&", "") == button_text).click()

        self._monkeypatch.setattr(QMessageBox, "exec", click_answer)

    def grab_pixels(self, qimage=None):
        """Return `qimage`, by default a screenshot of the pane, as a (rows, columns, 3) RGB array."""
        qimage = (qimage or self.pane.grab().toImage()).convertToFormat(QImage.Format.Format_RGBA8888)
        pixels = np.frombuffer(qimage.constBits(), np.uint8).reshape(qimage.height(), qimage.width(), 4)
        return pixels[..., :3].astype(int)

    def collect_visible_text(self):
        """Return the title, and the text and tooltip of every label, button, action, field and list item."""
        window, tooltip_role = self.window, Qt.ItemDataRole.ToolTipRole
        widgets = [*window.findChildren(QLabel), *window.findChildren(QAbstractButton)]
        controls = [*filter(QWidget.isVisible, widgets), *window.findChildren(QAction)]
        texts = [window.windowTitle(), window.statusBar().currentMessage()]
        texts += [f"{control.text()} {control.toolTip()}" for control in controls]
        texts += [field.displayText() for field in window.findChildren(QLineEdit) if field.isVisible()]
        for model in [view.model() for view in window.findChildren(QAbstractItemView) if view.isVisible()]:
            row_indices = [model.index(row, 0) for row in range(model.rowCount())]
            indices = [index.siblingAtColumn(column) for index in row_indices for column in range(3)]
            texts += [f"{index.data()} {index.data(tooltip_role)}" for index in indices]
        return "\n".join(texts)

    def get_color_at(self, point):
        position = self.to_screen(point)
        return tuple(self.grab_pixels()[position.y(), position.x()].tolist())

    def add_prior(self, serialized_prior, structure_name=ENDOCARDIUM):
        """Add and select a structure with `serialized_prior`. Return its id."""
        structure_id = self.project.structures.add(structure_name)
        self.project.priors.store(structure_id, serialized_prior)
        self.selection.select_structure(structure_id)
        return structure_id

    def close_window(self):
        self.window.close()
        cancel_all_tasks()
        self.window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture(scope="session")
def application_theme(qapp):
    apply_theme(qapp)


@pytest.fixture
def create_driver(application_theme, qtbot, monkeypatch):
    drivers, previous_hook = [], sys.excepthook

    def handle_exception(error_type, error, traceback):
        if isinstance(error, WormtrailError):
            drivers[-1].session.notifier.show_warning(error.message)
        else:
            previous_hook(error_type, error, traceback)

    def add_driver():
        drivers.append(WindowDriver(qtbot, monkeypatch))
        return drivers[-1]

    # As in the application, user errors become warnings, and no worker thread collects Qt objects.
    sys.excepthook = handle_exception
    gc.disable()
    # A test presses Enter sooner after an animation than a user can.
    monkeypatch.setattr(review, "_SKIP_GRACE_PERIOD_MS", 0)
    yield add_driver
    for driver in drivers:
        driver.close_window()
    sys.excepthook = previous_hook
    gc.collect(0)
    gc.enable()


@pytest.fixture
def driver(create_driver):
    return create_driver()


@pytest.fixture(scope="session")
def cine_directory(tmp_path_factory):
    """`HeartCine(50, 5, 4)` as DICOM."""
    directory = tmp_path_factory.mktemp("cine")
    write_heart_cine(HeartCine(50, 5, 4), directory)
    return directory


@cache_across_workers
def build_heart_prior():
    examples = [
        HeartCine(seed).render_frame(slice_index, 0).to_example(ENDOCARDIUM, str(seed))
        for seed in range(3)
        for slice_index in (2, 4)
    ]
    return build_prior(examples, training_scale=0.1)


@pytest.fixture(scope="session")
def heart_prior():
    return SerializedPrior.from_prior(build_heart_prior())


@pytest.fixture
def save_image(tmp_path):
    def write_image(name, pixels):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(pixels).save(path)
        return path

    return write_image
