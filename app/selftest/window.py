"""A check of the real window: it displays a study, segments, opens every panel and shows a volume."""

import gc
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QApplication, QWidget

from wormtrail.app.application import create_main_window
from wormtrail.app.main_window import MainWindow
from wormtrail.app.selftest.assertions import require_condition, require_overlap
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.app.tasks.worker import find_busy_workers
from wormtrail.app.tools.segmentation import SegmentTool
from wormtrail.app.viewer.viewer import PaneLayout
from wormtrail.app.widgets.theme import apply_theme
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.phantoms.dicom_writer import write_abdominal_ct, write_heart_cine
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, LESION
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import VolumeKey

# The timeout allows for JIT compilation on a slow machine.
_TIMEOUT_SECONDS = 300
# The minimum overlap of a click that is segmented without a prior.
_MIN_JACCARD = 0.7
_MAX_LESION_RADIUS_MM = 25


def check_window(directory: Path) -> str:
    application = QApplication(sys.argv[:1])
    apply_theme(application)
    require_condition(
        not application.windowIcon().pixmap(32).isNull(), "Qt cannot render the SVG window icon."
    )
    # Qt passes exceptions in slots to this hook.
    errors: list[BaseException] = []
    sys.excepthook = lambda _type, error, _traceback: errors.append(error)
    # A collection in a worker thread would destroy Qt objects outside the GUI thread.
    gc.disable()
    window = create_main_window(Project.create())
    try:
        window.show()
        summary = _exercise_window(window, directory, errors)
        _exercise_volume_views(window, directory, errors)
    finally:
        window.session.project.close(discard=True)
        window.hide()
        cancel_all_tasks()
        window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        sys.excepthook = sys.__excepthook__
        gc.collect()
        gc.enable()
    return f"on {application.platformName()}, {summary}"


def _exercise_window(window: MainWindow, directory: Path, errors: list[BaseException]) -> str:
    selection, pane = window.session.selection, window.viewer.active_pane
    ground_truth = write_heart_cine(HeartCine(50, 1, 1), directory / "slice")[0, 0].ground_truth[ENDOCARDIUM]
    window.path_opener.open_paths([directory / "slice"])
    _wait_until(lambda: not window.session.navigator.is_loading and selection.image is not None, errors)
    window.tools.select_tool(SegmentTool.name)
    _send_click(pane, QPointF(*pane.viewport.to_screen(tuple(ground_truth.mean(axis=0)))))
    _wait_until(lambda: not window.controllers.segmentation.is_busy, errors)
    outline = selection.outline
    require_condition(
        outline, "The Segment tool produced no outline for a click at the structure's centroid."
    )
    assert outline
    for dock in window.dock_manager.docks.values():
        dock.show()
    for tab_index in range(window.tabs.count()):
        window.tabs.setCurrentIndex(tab_index)
        _wait_until(lambda: not find_busy_workers(window), errors)
        _wait_until(lambda: not window.grab().isNull(), errors)
    return require_overlap("a click's overlap", outline.contours, [ground_truth], _MIN_JACCARD)


def _exercise_volume_views(window: MainWindow, directory: Path, errors: list[BaseException]) -> None:
    session, phantom = window.session, write_abdominal_ct(1, directory / "abdomen")
    window.path_opener.open_paths([directory / "abdomen"])
    _wait_until(lambda: session.volume_loader.geometry is not None, errors)
    lesion = LabelVolume.from_mask(phantom.ground_truth[LESION][::-1])  # The series starts at the head.
    assert session.selection.case_id
    session.project.volumes.edit(
        VolumeKey(session.selection.ensure_structure(), session.selection.case_id), lesion
    )
    window.viewer.set_pane_layout(PaneLayout.MULTIPLANAR)
    views = window.viewer.volume_views
    assert views
    _wait_until(lambda: bool(views.surface_view.scene.surfaces), errors)
    _send_click(views.surface_view, QPointF(views.surface_view.rect().center()))
    _wait_until(lambda: not window.grab().isNull(), errors)
    cursor, center = session.crosshair.cursor, views.surface_view.camera.center
    require_condition(
        cursor is not None and np.linalg.norm(cursor - center) < _MAX_LESION_RADIUS_MM,
        t"A click in the 3D view did not move the crosshair within {_MAX_LESION_RADIUS_MM} mm of the lesion.",
    )


def _send_click(widget: QWidget, position: QPointF) -> None:
    button, modifiers = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    for event_type, pressed_buttons in (
        (QEvent.Type.MouseButtonPress, button),
        (QEvent.Type.MouseButtonRelease, Qt.MouseButton.NoButton),
    ):
        event = QMouseEvent(
            event_type, position, widget.mapToGlobal(position), button, pressed_buttons, modifiers
        )
        QApplication.sendEvent(widget, event)


def _wait_until(condition: Callable[[], bool], errors: list[BaseException]) -> None:
    """Process events until `condition` holds. Raise the first exception that a slot appends to `errors`."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        QApplication.processEvents()
        is_satisfied = condition()
        if errors:
            raise errors[0]
        if is_satisfied:
            return
        require_condition(
            time.monotonic() < deadline, t"The window did not respond within {_TIMEOUT_SECONDS} s."
        )
        time.sleep(0.01)
