"""The composition root: it creates the services, connects them to the window and runs the event loop."""

import gc
import os
import signal
import sys
import warnings
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from wormtrail.app.controllers.controllers import Controllers
from wormtrail.app.controllers.preloading import Preloader
from wormtrail.app.dialogs.crash import CrashDialog
from wormtrail.app.main_window import MainWindow
from wormtrail.app.panel_catalog import PANEL_MODULES
from wormtrail.app.runtime.crash_handler import CrashHandler
from wormtrail.app.runtime.garbage_collection import GarbageCollector
from wormtrail.app.runtime.logs import configure_logging
from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.app.runtime.preferences import open_preferences
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import cancel_all_tasks, is_any_task_running
from wormtrail.app.tasks.worker import is_delivery_suspended
from wormtrail.app.viewer.layers.edges import EdgeLayer
from wormtrail.app.viewer.layers.propagation import PropagationLayer
from wormtrail.app.viewer.layers.search import SearchLayer
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.widgets.modal_dialogs import create_message_box
from wormtrail.app.widgets.theme import apply_theme
from wormtrail.core.errors import WormtrailError
from wormtrail.core.project.project import Project

# Each NumPy call releases the GIL to a worker, and by default waits 5 ms before requesting it back.
# A worker that releases and reacquires the GIL more often than this interval starves the GUI thread.
_GIL_SWITCH_INTERVAL_SECONDS = 0.0001
_SHUTDOWN_TIMEOUT_MS = 500
# Importing these modules on first use would block the GUI thread.
_PRELOADED_MODULES = (
    *PANEL_MODULES,
    "wormtrail.app.plots.candidates",
    "wormtrail.app.panels.segmentation.advanced_settings",
    "wormtrail.app.dialogs.outline_import",
    "wormtrail.core.workflows.drafting",
    "wormtrail.app.dialogs.export",
    "wormtrail.app.dialogs.report",
    "wormtrail.app.dialogs.results",
)


def run_application(paths: list[Path], demo: bool) -> int:
    """Show the window, then open `paths`, or the sample project if `demo` is true. Return the exit code."""
    application = QApplication(sys.argv[:1])
    application.setApplicationName("Wormtrail")
    application.setDesktopFileName("wormtrail")
    apply_theme(application)
    # pydicom's warnings quote header values, which may identify the patient, and the user cannot act on them.
    warnings.filterwarnings("ignore", module="pydicom")
    # Every edit is already on disk, so Ctrl+C in the terminal may terminate the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        project = Project.create()
    except WormtrailError as error:
        hint = "Set WORMTRAIL_HOME to a writable data directory."
        create_message_box(None, "Wormtrail cannot start", f"{error}\n\n{hint}").exec()
        return 1
    configure_logging()
    window = create_main_window(project)
    _install_crash_handler(window)
    if open_preferences().contains(PreferenceKey.WINDOW_GEOMETRY):
        window.show()
    else:
        window.showMaximized()
    QTimer.singleShot(0, window, lambda: _open_initial_content(window, paths, demo))
    start_background_services(window)
    exit_code = application.exec()
    if not cancel_all_tasks(_SHUTDOWN_TIMEOUT_MS):
        # JIT compilation cannot be interrupted, and Qt aborts if Python exits while a QThread is running.
        # The project is closed, and every file is written atomically.
        os._exit(exit_code)
    return exit_code


def create_main_window(project: Project) -> MainWindow:
    """Return a fully connected window that owns all services. No process-wide state is changed."""
    session = Session.from_project(project)
    controllers = Controllers.from_session(session)
    viewer = Viewer(session)
    edge_layer = EdgeLayer(session, viewer.layers, controllers.segmentation)
    SearchLayer(session, viewer.layers, controllers.segmentation, controllers.playback)
    PropagationLayer(session, viewer.layers, controllers.propagation)
    viewer.tool_changed.connect(controllers.playback.skip_to_end)
    viewer.tool_changed.connect(controllers.threshold.stop_preview)
    window = MainWindow(session, controllers, viewer, edge_layer)
    session.document.setParent(window)
    return window


def start_background_services(window: MainWindow) -> Preloader:
    """Configure the interpreter for worker threads, and start garbage collection and preloading."""
    session = window.session
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
    start_garbage_collector(session)
    preloader = Preloader(
        session.document,
        _PRELOADED_MODULES,
        should_defer=lambda: session.navigator.is_loading or window.sample_loader.worker.is_busy,
    )
    # The libraries' objects are permanent, and a full collection would spend 0.1 s traversing them.
    preloader.first_run_finished.connect(gc.freeze)
    return preloader


def start_garbage_collector(session: Session) -> None:
    """Replace automatic garbage collection with collection on the GUI thread."""
    collector = GarbageCollector(
        session.document, lambda: not is_any_task_running() and not is_delivery_suspended()
    )
    session.selection.image_changed.connect(collector.record_activity)
    session.document.changed.connect(collector.record_activity)
    session.view_state.repaint_requested.connect(collector.record_activity)
    session.view_state.label_preview_changed.connect(collector.record_activity)


def _install_crash_handler(window: MainWindow) -> None:
    handler = CrashHandler(window)
    handler.error_reported.connect(window.session.notifier.show_warning)
    CrashDialog(window, handler)
    sys.excepthook = handler.handle_exception


def _open_initial_content(window: MainWindow, paths: list[Path], demo: bool) -> None:
    if demo:
        window.sample_loader.open_sample()
    else:
        window.path_opener.open_paths(paths)
        window.banners.offer_recovery()
