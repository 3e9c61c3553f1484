"""Driving and timing the real window. A heartbeat timer in its event loop measures the stalls."""

import sys
import time
from functools import partial
from unittest import mock

import numpy as np
from PySide6.QtCore import QEvent, QEventLoop, QPointF, Qt, QTimer, qInstallMessageHandler
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QMessageBox, QPushButton
from report import MAX_STALL_SECONDS

from wormtrail.app.application import create_main_window, start_background_services
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.app.tasks.worker import find_busy_workers
from wormtrail.app.widgets.theme import apply_theme
from wormtrail.core.priors.file import load_prior
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.project import Project

LEFT_BUTTON = Qt.MouseButton.LeftButton
_HEARTBEAT_INTERVAL_MS = 2
_MAX_DEBOUNCE_INTERVAL_MS = 30
# These menu actions prompt the user, close the study, or are timed separately.
_EXCLUDED_PREFIXES = (
    "Quit",
    "New project",
    "Open the sample",
    "Remove the series",
    "About",
    "Save the project",
    "Propagate through",
    "Build all priors",
)


class TimedWindowDriver:
    """A 1920 x 1080 window, configured as in the application. Any exception in it fails the benchmark.

    Points are (x, y) in image pixels. Each `bind_*` method returns a callable, so that no lookup is timed.
    """

    def __init__(self, context):
        self._context = context
        self._errors = []
        qInstallMessageHandler(_print_qt_message)
        apply_theme(QApplication([]))
        sys.excepthook = lambda _error_type, error, _traceback: self._errors.append(error)
        mock.patch.object(QMessageBox, "exec", lambda message_box: message_box.buttons()[0].click()).start()
        self.window = create_main_window(Project.create())
        self.session, self.controllers = self.window.session, self.window.controllers
        self.selection, self.navigator = self.session.selection, self.session.navigator
        self.pane = self.window.viewer.active_pane
        self.window.resize(1920, 1080)
        self.window.show()
        self.window.activateWindow()
        self.controllers.playback.duration_seconds = 0
        self.controllers.proposals.proposes_on_open = False
        self._heartbeat_timer = QTimer(interval=_HEARTBEAT_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._heartbeat_timer.timeout.connect(self._record_heartbeat)
        self._reset_heartbeat()
        self._preloader = start_background_services(self.window)
        self.wait_until(lambda: self._preloader.loaded_variants and not self._preloader.worker.is_busy)
        self._heartbeat_timer.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.window.close()
        cancel_all_tasks()

    @property
    def project(self):
        return self.session.project

    @property
    def visible_dialog(self):
        return next(dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible())

    def time_action(self, name, action, is_done=None, *, constant_time=False):
        """Time from calling `action` until `is_done()` and the repaint. By default, wait until idle."""
        with self._context.time_block(name, constant_time=constant_time) as sample:
            self._reset_heartbeat()
            action()
            self._record_heartbeat()
            self.wait_until(is_done or self._is_idle)
            self._record_heartbeat()
            sample.stall_seconds, cpu_seconds = self._longest_intervals
            if sample.stall_seconds > MAX_STALL_SECONDS:
                sample.note = f"The GUI thread used at most {1000 * cpu_seconds:.0f} ms of CPU time per stall"

    def time_frames(self, name, actions):
        """Time each of `actions` until its image is painted, without waiting for other workers."""
        for action in actions:
            self.time_action(name, action, lambda: not self.navigator.is_loading, constant_time=True)

    def time_drag(self, name, points, button=LEFT_BUTTON):
        """Press `button` and time the moves through `points`. Return a callable that releases the button."""
        moves = self.bind_mouse_moves(points[1:])
        release_position = self._to_screen(points[-1])
        QTest.mousePress(self.pane, button, pos=self._to_screen(points[0]))
        self.time_frames(name, moves)
        return partial(QTest.mouseRelease, self.pane, button, pos=release_position)

    def time_saving(self, name, file_name, action):
        """Time `action`, with the system's file dialogs stubbed to select `file_name`. Return its path."""
        path = self._context.directory / file_name
        for method_name in ("getSaveFileName", "getOpenFileName"):
            mock.patch.object(QFileDialog, method_name, lambda *_: (str(path), "")).start()
        self.time_action(name, action)
        assert path.exists(), f"{name!r} did not write {path}."
        return path

    def time_export(self, format_title, label, scope_title="This series"):
        dialog_row_name = f"The export dialog, {label}"
        self.time_action(dialog_row_name, self.bind_menu_action("Export outlines…"))
        dialog, output_directory = self.visible_dialog, self._context.directory / format_title
        self.time_action(dialog_row_name, partial(dialog.scope_combo.setCurrentText, scope_title))
        dialog.format_combo.setCurrentText(format_title)
        dialog.directory_selector.set_paths([output_directory])
        self.time_action(f"Exporting {format_title}, {label}", dialog.export_button.click)
        assert any(output_directory.iterdir())

    def time_import(self, label, outline_path, image_path=None):
        self.trigger_menu_action("Import outlines…")
        dialog = self.visible_dialog
        dialog.image_selector.set_paths([image_path] if image_path else [])
        self.time_action(f"Pairing {label}", partial(dialog.outline_selector.set_paths, [outline_path]))
        self.time_action(f"Importing {label}", dialog.import_button.click)
        assert len(self.project.outlines)

    def time_remaining_menu_actions(self, label):
        """Time every enabled menu action that needs no input. Toggle each checkable action back."""
        name, initial_place = f"Any other command, {label}", self.selection.place
        for action in filter(_needs_no_input, self.window.menus.list_actions()):
            self.time_action(name, action.trigger, constant_time=True)
            if action.isCheckable():
                self.time_action(name, action.trigger, constant_time=True)
            if self.selection.place != initial_place:
                self.navigator.go_to(initial_place)
                self.wait_until_idle()

    def wait_until(self, condition):
        """Run the event loop until `condition()` is true. Raise the first exception that a slot raised."""
        QApplication.processEvents()
        loop, poll_timer = QEventLoop(), QTimer(interval=_HEARTBEAT_INTERVAL_MS)

        def should_stop():
            return self._errors or condition()

        poll_timer.timeout.connect(lambda: loop.quit() if should_stop() else None)
        # The timer also fires in nested event loops, where `condition` may hold only transiently.
        while not should_stop():
            poll_timer.start()
            loop.exec()
            poll_timer.stop()
            QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if self._errors:
            raise self._errors[0]

    def wait_until_idle(self):
        self.wait_until(self._is_idle)

    def open_paths(self, *paths):
        self.window.path_opener.open_paths(paths)
        self.wait_until_idle()

    def assign_prior(self, structure_name, prior_path):
        """Select the structure, adding it if necessary, store its prior, and wait for the kernels to load."""
        structure = self.project.structures.find_by_name(structure_name)
        structure_id = structure.id if structure else self.project.structures.add(structure_name)
        self.project.priors.store(structure_id, SerializedPrior.from_prior(load_prior(prior_path)))
        self.selection.select_structure(structure_id)
        self.wait_until(
            lambda: True in self._preloader.loaded_variants and not self._preloader.worker.is_busy
        )

    def select_tool(self, name):
        self.window.tools.select_tool(name)

    def click_at(self, point):
        QTest.mouseClick(self.pane, LEFT_BUTTON, pos=self._to_screen(point))

    def press_enter(self):
        QTest.keyClick(self.pane, Qt.Key.Key_Return)

    def trigger_menu_action(self, text):
        self.bind_menu_action(text)()

    def bind_menu_action(self, text):
        action = next(action for action in self.window.menus.list_actions() if action.text() == text)
        assert action.isEnabled(), f"The menu action {text!r} is disabled."
        return action.trigger

    def bind_dialog_button(self, text):
        buttons = self.visible_dialog.findChildren(QPushButton)
        return next(button for button in buttons if button.text() == text).click

    def bind_tab_selection(self, title):
        tabs = self.window.tabs
        titles = [tabs.tabText(index) for index in range(tabs.count())]
        return partial(tabs.setCurrentIndex, titles.index(title))

    def bind_opening(self, *paths):
        return partial(self.window.path_opener.open_paths, paths)

    def bind_mouse_moves(self, points):
        return [partial(QTest.mouseMove, self.pane, self._to_screen(point)) for point in points]

    def _to_screen(self, point):
        return QPointF(*self.pane.viewport.to_screen(tuple(point))).toPoint()

    def _is_idle(self):
        # Some tasks, such as the Measure tab's, start only after a debounce timer.
        is_debouncing = any(
            timer.isActive() and timer.isSingleShot() and timer.interval() <= _MAX_DEBOUNCE_INTERVAL_MS
            for timer in self.window.findChildren(QTimer)
        )
        return not is_debouncing and not find_busy_workers(self.window)

    def _reset_heartbeat(self):
        self._last_heartbeat = _read_clocks()
        self._longest_intervals = np.zeros(2)

    def _record_heartbeat(self):
        now = _read_clocks()
        self._longest_intervals = np.maximum(self._longest_intervals, now - self._last_heartbeat)
        self._last_heartbeat = now


def _needs_no_input(action):
    text = action.text()
    opens_menu_or_dialog = action.menu() or "…" in text
    return (
        text and action.isEnabled() and not opens_menu_or_dialog and not text.startswith(_EXCLUDED_PREFIXES)
    )


def _print_qt_message(_message_type, _context, message):
    """Print `message`, unless it reports a limitation of the offscreen platform plugin."""
    if not message.startswith("This plugin does not support"):
        print(message, file=sys.stderr)


def _read_clocks():
    """Return the wall-clock time and this thread's CPU time, in seconds."""
    return np.array([time.perf_counter(), time.thread_time()])
