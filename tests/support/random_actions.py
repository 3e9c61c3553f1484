"""Seeded random actions on the real window, without waiting for tasks, and checks on their results."""

import random
import sys
import time
from collections import Counter, defaultdict
from dataclasses import replace
from unittest import mock

import numpy as np
from multiplanar import scroll_wheel
from PySide6.QtCore import QEvent, QPointF, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QInputDialog, QPushButton

from wormtrail.app.application import create_main_window, start_garbage_collector
from wormtrail.app.controllers.segmentation import SearchState
from wormtrail.app.demo import sample
from wormtrail.app.demo.bundled_prior import load_bundled_prior
from wormtrail.app.panels.edit.panel import EditPanel
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.app.tasks.worker import find_busy_workers
from wormtrail.app.viewer.viewer import PaneLayout
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.io.scan import scan
from wormtrail.core.phantoms.dicom_writer import write_abdominal_ct, write_chest_film, write_heart_cine
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, LIVER, RIGHT_LUNG
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place
from wormtrail.core.workflows.propagation import PropagationJob
from wormtrail.core.workflows.segmentation import SegmentationJob

LEFT_BUTTON = Qt.MouseButton.LeftButton
INTERRUPTIONS = (
    "Click during a run",
    "Switch case mid-animation",
    "Undo during propagation",
    "Close during a build",
)
VOLUME_ACTIONS = (
    "Open the volume",
    "Use a tool in any pane",
    "Scroll any pane",
    "Drag the 3D view",
    "Edit voxels",
)
_VOXEL_TOOLS = (
    "Brush",
    "Brush",
    "Eraser",
    "Threshold",
    "Region growing",
    "Island",
    "Freehand",
    "Ruler",
    "Pan",
)
# These menu actions block on a dialog or close the study.
_EXCLUDED_PREFIXES = ("Quit", "New project", "Open", "Remove the series", "Relink", "About")
_EXCLUDED_PREFIXES += ("Save the project", "Save the outline")
_ACTION_WEIGHTS = (
    {
        "Click": 10,
        "Next case": 3,
        "Previous case": 3,
        "Undo": 5,
        "Drag": 3,
        "Draw an example": 3,
        "Propagate through the series": 2,
        "Next structure": 2,
        "Select a tab": 2,
        "Select a case": 4,
        "Wait for results": 1,
        "Close during a build": 1,
    }
    | dict.fromkeys(INTERRUPTIONS[:3], 2)
    | dict(zip(VOLUME_ACTIONS, (5, 14, 5, 2, 6), strict=True))
)
_DEFAULT_WEIGHT = 0.5
_PAUSES_SECONDS = (0, 0, 0.005, 0.03, 0.15)


def create_soak_project(directory):
    """Create two radiographs, a cine, a CT, a lung prior and an endocardium example. Return the path."""
    for seed in (1, 2):
        write_chest_film(seed, directory / f"film-{seed}.dcm")
    ground_truth = write_heart_cine(HeartCine(1, 4, 3), directory / "cine")[1, 0].ground_truth
    write_abdominal_ct(1, directory / "ct")
    with Project.create(directory / "soak.wormtrail") as project:
        sample.store_bundled_prior(project, load_bundled_prior())
        for series in scan([directory]).series:
            examples = {(1, 0): {ENDOCARDIUM: ground_truth[ENDOCARDIUM]}} if series.phase_count > 1 else {}
            sample.add_study(project, sample.SampleStudy(series, examples))
        project.structures.add(LIVER)
        return project.path


class ResultTracker:
    """Records the image on which each contour was computed, to check that it is stored on the same one."""

    def __init__(self):
        self.checked_count = self.mismatch_count = self.reformat_count = self.voxel_edit_count = 0
        self._identities_by_contour = defaultdict(set)
        run_job, iter_outlines = SegmentationJob.run, PropagationJob.iter_outlines

        def run_tracked_job(job, *args, **kwargs):
            outcome = run_job(job, *args, **kwargs)
            for contour in outcome.candidates:
                self._identities_by_contour[_hash_contour(contour)].add(job.image.identity)
            return outcome

        def iter_tracked_outlines(job, *args, **kwargs):
            for index, outline in iter_outlines(job, *args, **kwargs):
                identity = job.series.image(*index).identity
                self._identities_by_contour[_hash_contour(outline.contours[0])].add(identity)
                yield index, outline

        self._patches = [
            mock.patch.object(SegmentationJob, "run", run_tracked_job),
            mock.patch.object(PropagationJob, "iter_outlines", iter_tracked_outlines),
        ]
        for patch in self._patches:
            patch.start()

    def check_stored_outlines(self, project, change, *, is_copy):
        self.voxel_edit_count += bool(change.volume_keys)
        for key in change.outline_keys:
            outline = project.outlines.get(*key)
            if outline and (
                identities := self._identities_by_contour.get(_hash_contour(outline.contours[0]))
            ):
                identity = project.cases.load_image(key.place).identity
                if is_copy:
                    identities.add(identity)
                self.checked_count += 1
                self._record_check(identity in identities, f"outline at {key.place}")

    def check_displayed_images(self, window):
        session = window.session
        self._record_check(
            window.viewer.active_pane.loaded_image is session.selection.loaded_image, "active pane"
        )
        for pane in window.viewer.panes:
            if pane.image:
                expected_image = session.project.cases.load_image(pane.loaded_image.place)
                # A slab's pixels differ from those of its central slice.
                image = (
                    replace(pane.image, pixels=expected_image.pixels)
                    if pane.slab_thickness_mm
                    else pane.image
                )
                self._record_check(image.identity == expected_image.identity, "displayed image")

    def check_reformats(self, window):
        """Check that each reformat has the value of the selected slice at the crosshair."""
        session, views = window.session, window.viewer.volume_views
        acquired_image = session.selection.image
        for pane in views.reformat_panes if views else ():
            if pane.image and not pane.slab_thickness_mm and acquired_image.modality == "CT":
                cursor = session.crosshair.cursor
                self.reformat_count += 1
                self._record_check(
                    _read_pixel(pane.image, cursor) == _read_pixel(acquired_image, cursor), "reformat"
                )

    def _record_check(self, is_correct, description):
        if not is_correct:
            self.mismatch_count += 1
            print(f"Misplaced: {description}", file=sys.stderr)

    def stop_patches(self):
        for patch in self._patches:
            patch.stop()


def _read_pixel(image, patient_point):
    x, y = image.plane.patient_to_pixel(patient_point).round().astype(int)
    return image.pixels[y, x]


def _list_label_volumes(project):
    return {
        key: (record.status, dict(record.block_ids))
        for case in project.cases.list_all()
        for key, record in project.volumes.list_case_records(case.id)
    }


def _hash_contour(contour):
    return hash(np.asarray(contour, np.float64).tobytes())


class RandomActionDriver:
    def __init__(self, path, seed):
        self.project_path, self.rng = path, random.Random(seed)
        self.result_tracker, self.errors = ResultTracker(), []
        self.interruption_counts = Counter()
        """Counts only the interruptions that occurred while their task was running."""
        self._current_action_name = ""
        self._previous_hook, sys.excepthook = sys.excepthook, self._record_exception
        self._open_window()

    def perform_action(self, action_name=None):
        """Perform `action_name`, by default a random action, and then pause for a random time."""
        actions = self._collect_actions()
        if action_name is None:
            weights = [_ACTION_WEIGHTS.get(name, _DEFAULT_WEIGHT) for name in actions]
            (action_name,) = self.rng.choices(list(actions), weights)
        self._current_action_name = action_name
        try:
            actions[action_name]()
        except Exception:
            self._record_exception(*sys.exc_info())
        self._current_action_name = ""
        self._pause_randomly()
        self.result_tracker.check_displayed_images(self.window)
        self.result_tracker.check_reformats(self.window)
        for dialog in self.window.findChildren(QDialog):
            dialog.close()

    def wait_until_idle(self):
        _wait_until(lambda: not self.controllers.playback.is_playing and not find_busy_workers(self.window))

    def close_window(self):
        self._destroy_window()
        cancel_all_tasks()
        self.result_tracker.stop_patches()
        sys.excepthook = self._previous_hook

    @property
    def _is_search_running(self):
        return self.controllers.segmentation.state is SearchState.RUNNING

    def _collect_actions(self):
        window, rng = self.window, self.rng
        menu_actions = {
            action.text(): action.trigger
            for action in window.menus.list_actions()
            if action.text() and not action.menu() and not action.text().startswith(_EXCLUDED_PREFIXES)
        }
        interruptions = self._click_twice, self._switch_case, self._undo_propagation, self._close_during_build
        volume_actions = (
            self._open_volume,
            self._use_tool_in_any_pane,
            self._scroll_any_pane,
            self._drag_surface_view,
            self._edit_voxels,
        )
        return (
            menu_actions
            | dict(zip(VOLUME_ACTIONS, volume_actions, strict=True))
            | dict(zip(INTERRUPTIONS, interruptions, strict=True))
            | {
                "Click": lambda: self._click_with_tool(rng.choice(("Segment", "Segment", "Correct"))),
                "Drag": self._drag_mouse,
                "Draw an example": self._draw_outline,
                "Select a case": lambda: self.session.navigator.open_case(rng.choice(self._list_cases()).id),
                "Select a method": lambda: window.segmentation_panel.method_combo.setCurrentIndex(
                    rng.randrange(3)
                ),
                "Select a tab": lambda: window.tabs.setCurrentIndex(rng.randrange(window.tabs.count())),
                "Build": self._build_prior,
                "Wait for results": self._wait_for_results,
            }
        )

    def _pause_randomly(self):
        deadline = time.perf_counter() + self.rng.choice(_PAUSES_SECONDS)
        _wait_until(lambda: time.perf_counter() > deadline)

    def _open_window(self):
        self.window = create_main_window(Project.create())
        self.session = session = self.window.session
        self.controllers = self.window.controllers
        start_garbage_collector(session)
        self.window.resize(1366, 768)
        self.window.show()
        QTimer(self.window, interval=100, timeout=_reject_input_dialog).start()
        self.window.path_opener.open_paths([self.project_path])
        session.document.changed.connect(
            lambda change: self.result_tracker.check_stored_outlines(
                session.project, change, is_copy=self._current_action_name.startswith("Copy")
            )
        )

    def _destroy_window(self):
        assert self.window.close()
        self.window.deleteLater()

    def _record_exception(self, error_type, error, traceback):
        if not isinstance(error, WormtrailError):
            self.errors.append(repr(error))
            sys.__excepthook__(error_type, error, traceback)

    def _list_cases(self):
        """Return the radiographs, followed by the CT and the cine."""
        return sorted(
            self.session.project.cases.list_all(), key=lambda case: (len(case.grid[0]), len(case.grid))
        )

    def _select_target(self, place, structure_name):
        self.session.selection.select_image(place)
        self.session.selection.select_structure(
            self.session.project.structures.find_by_name(structure_name).id
        )

    def _sample_position(self, pane):
        point = np.multiply(pane.image.shape[::-1], [self.rng.uniform(0.25, 0.55) for _ in "xy"])
        return QPointF(*pane.viewport.to_screen(point)).toPoint()

    def _click_with_tool(self, tool_name):
        if (pane := self.window.viewer.active_pane).image:
            self.window.tools.select_tool(tool_name)
            QTest.mouseClick(pane, LEFT_BUTTON, pos=self._sample_position(pane))

    def _drag_mouse(self, pane=None):
        pane = pane or self.window.viewer.active_pane
        if pane.image:
            QTest.mousePress(pane, LEFT_BUTTON, pos=self._sample_position(pane))
            positions = [self._sample_position(pane) for _ in range(4)]
            for position in positions:
                QTest.mouseMove(pane, position)
            QTest.mouseRelease(pane, LEFT_BUTTON, pos=positions[-1])

    def _open_volume(self):
        """Show the CT in the multiplanar layout, and return the three panes and the 3D view."""
        case, viewer = self._list_cases()[2], self.window.viewer
        viewer.set_pane_layout(PaneLayout.MULTIPLANAR)
        if self.session.selection.case_id != case.id:
            self._select_target(Place(case.id, self.rng.randrange(20, 40)), LIVER)
        if self.rng.random() < 0.8:
            _wait_until(lambda: not self.session.volume_loader.worker.is_busy)
        return viewer.volume_views.list_widgets()

    def _use_tool_in_any_pane(self):
        pane = self.rng.choice(self._open_volume()[:3])
        self.window.tools.select_tool(self.rng.choice(_VOXEL_TOOLS))
        self._drag_mouse(pane)

    def _scroll_any_pane(self):
        scroll_wheel(self.rng.choice(self._open_volume()), self.rng.randint(-9, 9))

    def _drag_surface_view(self):
        view = self._open_volume()[3]
        start, end = (
            view.rect().center() + QPointF(self.rng.randint(-40, 40), 10).toPoint() for _ in range(2)
        )
        QTest.mousePress(view, LEFT_BUTTON, pos=start)
        QTest.mouseMove(view, end)
        QTest.mouseRelease(view, LEFT_BUTTON, pos=end)
        QTest.mouseClick(view, LEFT_BUTTON)

    def _edit_voxels(self):
        self._open_volume()
        tabs = self.window.tabs
        tabs.setCurrentIndex([tabs.tabText(index) for index in range(tabs.count())].index("Edit"))
        _wait_until(lambda: self.window.findChild(EditPanel))
        self.rng.choice(self.window.findChild(EditPanel).findChildren(QPushButton)).click()

    def _draw_outline(self):
        if image := self.session.selection.image:
            size, key = np.array(image.shape[::-1]), self.session.selection.outline_key
            contour = create_ellipse(size * 0.4, size * self.rng.uniform(0.08, 0.12))
            self.session.document.apply_edit(
                "Draw", lambda working_copy: working_copy.outlines.draw(*key, [contour])
            )

    def _build_prior(self):
        structure = self.session.project.structures.find_by_name(ENDOCARDIUM)
        self.controllers.prior_builder.build_prior(structure.id, training_scale=0.03)

    def _wait_for_results(self):
        _wait_until(lambda: not self._is_search_running and not self.controllers.propagation.worker.is_busy)

    def _segment_radiograph(self):
        self._select_target(Place(self.rng.choice(self._list_cases()[:2]).id), RIGHT_LUNG)
        self.session.project.outlines.delete(*self.session.selection.outline_key)
        self._click_with_tool("Segment")

    def _click_twice(self):
        self._segment_radiograph()
        self.interruption_counts[self._current_action_name] += self._is_search_running
        self._click_with_tool("Segment")

    def _switch_case(self):
        self._segment_radiograph()
        _wait_until(lambda: not self._is_search_running)
        self.interruption_counts[self._current_action_name] += self.controllers.playback.is_playing
        other_cases = [case for case in self._list_cases() if case.id != self.session.selection.case_id]
        self.session.navigator.open_case(self.rng.choice(other_cases).id)
        _wait_until(lambda: not self.session.navigator.is_loading)

    def _undo_propagation(self):
        propagation, actions = self.controllers.propagation, self.window.action_set
        self._select_target(Place(self._list_cases()[-1].id, 1), ENDOCARDIUM)
        self._draw_outline()
        actions.stack.propagate_action.trigger()
        _wait_until(lambda: not propagation.current_run or propagation.current_run.proposals)
        self.interruption_counts[self._current_action_name] += propagation.worker.is_busy
        actions.edit.undo_action.trigger()

    def _close_during_build(self):
        self._build_prior()
        self._pause_randomly()
        self.interruption_counts[self._current_action_name] += self.controllers.prior_builder.worker.is_busy
        expected_volumes = _list_label_volumes(self.session.project)
        self._destroy_window()
        self._open_window()
        assert _list_label_volumes(self.session.project) == expected_volumes


def _wait_until(condition):
    while True:
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if condition():
            return
        time.sleep(0.002)


def _reject_input_dialog():
    if isinstance(dialog := QApplication.activeModalWidget(), QInputDialog):
        dialog.reject()
