"""Generate the manual's screenshots and the worm's animation from the sample project.

Run `python docs/make_images.py`. It needs no display, and does not modify the user's preferences.
"""

import os
import tempfile
import time
from pathlib import Path

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import numpy as np
from PySide6.QtWidgets import QApplication

from wormtrail.app.application import create_main_window
from wormtrail.app.demo.sample import get_or_create_structure
from wormtrail.app.dialogs.screenshot import sample_step_indices
from wormtrail.app.main_window import MainWindow
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.app.tasks.worker import find_busy_workers
from wormtrail.app.viewer.frame_encoding import encode_frames, to_pillow
from wormtrail.app.viewer.screenshot import ScreenshotRenderer, compute_padded_bounds, create_cropped_viewport
from wormtrail.app.viewer.viewer import PaneLayout
from wormtrail.app.widgets.theme import apply_theme
from wormtrail.core.geometry.arrays import FloatArray, Point
from wormtrail.core.geometry.contour import compute_centroid
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.phantoms.abdomen import generate_abdominal_ct
from wormtrail.core.phantoms.chest import generate_chest_film
from wormtrail.core.phantoms.structure_names import (
    ENDOCARDIUM,
    EPICARDIUM,
    HEART,
    LEFT_LUNG,
    LESION,
    LIVER,
    RIGHT_LUNG,
)
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import VolumeKey

OUTPUT_DIRECTORY = Path(__file__).parent / "images"
_POLL_INTERVAL_SECONDS = 0.05
_IDLE_POLL_COUNT = 8
_GIF_MAX_SIDE_PX = 520


def wait_until_idle(window: MainWindow) -> None:
    """Wait until `window` is idle in several consecutive polls, because one task can start another."""
    idle_count = 0
    while idle_count < _IDLE_POLL_COUNT:
        QApplication.processEvents()
        time.sleep(_POLL_INTERVAL_SECONDS)
        is_busy = window.controllers.playback.is_playing or find_busy_workers(window)
        idle_count = 0 if is_busy else idle_count + 1


def save_screenshot(window: MainWindow, file_name: str) -> None:
    QApplication.processEvents()
    to_pillow(window.grab().toImage()).save(OUTPUT_DIRECTORY / file_name, quality=90)


def save_search_animation(window: MainWindow, crop_box: FloatArray, file_name: str) -> None:
    pane, playback = window.viewer.active_pane, window.controllers.playback
    renderer = ScreenshotRenderer(pane, create_cropped_viewport(pane, crop_box, _GIF_MAX_SIDE_PX), 1)
    frames = []
    for step_index in sample_step_indices(len(playback.steps)):
        playback.seek(step_index)
        frames.append(renderer.render_screenshot(window.viewer.layers, include_identity=False))
    (OUTPUT_DIRECTORY / file_name).write_bytes(encode_frames(frames))


def select_structure(window: MainWindow, name: str) -> None:
    window.session.selection.select_structure(get_or_create_structure(window.session.project, name))


def open_case(window: MainWindow, case_id: str) -> None:
    window.session.navigator.open_case(case_id)
    wait_until_idle(window)


def segment_structure(window: MainWindow, method_title: str, click: Point) -> None:
    window.segmentation_panel.method_combo.setCurrentText(method_title)
    window.controllers.segmentation.segment_structure(click)
    wait_until_idle(window)


def capture_segmentation_methods(window: MainWindow) -> None:
    ground_truth = generate_chest_film(1).ground_truth
    x, y = compute_centroid(ground_truth[RIGHT_LUNG])
    playback = window.controllers.playback
    segment_structure(window, "Worm", (x, y))
    playback.seek(round(0.8 * len(playback.steps)))
    save_screenshot(window, "first-click.webp")
    window.tutorial.dismiss_action.trigger()
    crop_box = compute_padded_bounds([ground_truth[RIGHT_LUNG], ground_truth[LEFT_LUNG]])
    save_search_animation(window, crop_box, "worm.gif")

    segment_structure(window, "ShRAC", (x, y))
    grid_step_index = next(
        index for index, step in enumerate(playback.steps) if step.search_grid is not None and step.candidates
    )
    playback.seek(grid_step_index)
    save_screenshot(window, "shrac.webp")
    playback.skip_to_end()


def capture_side_by_side(window: MainWindow) -> None:
    cine_id = next(case.id for case in window.session.project.cases.list_all() if len(case.grid[0]) > 1)
    select_structure(window, ENDOCARDIUM)
    open_case(window, cine_id)
    window.viewer.set_pane_layout(PaneLayout.SIDE_BY_SIDE)
    window.action_set.view.link_scrolling_action.trigger()
    open_case(window, cine_id)
    window.session.navigator.scroll_by(phase_delta=6)
    window.controllers.proposals.propose_on_current_image()
    wait_until_idle(window)
    for pane in window.viewer.panes:
        pane.viewport = pane.viewport.zoom_by(1.9, tuple(pane.viewport.to_screen((78, 85))))
    window.tools.select_tool("Window and level")
    save_screenshot(window, "side-by-side.webp")


def capture_propagation(window: MainWindow) -> None:
    window.viewer.set_pane_layout(PaneLayout.SINGLE)
    window.tabs.setCurrentIndex(1)
    for name in (EPICARDIUM, ENDOCARDIUM):
        select_structure(window, name)
        window.action_set.stack.propagate_action.trigger()
        wait_until_idle(window)
    save_screenshot(window, "cine.webp")


def capture_worklist(window: MainWindow) -> None:
    project = window.session.project
    left_lung_id = get_or_create_structure(project, LEFT_LUNG)
    window.controllers.prior_builder.build_prior(left_lung_id, training_scale=0.3)
    select_structure(window, HEART)
    wait_until_idle(window)
    next(
        action for action in window.menus.list_actions() if action.text() == "Review in a worklist"
    ).trigger()
    wait_until_idle(window)
    open_case(window, project.cases.list_all()[1].id)
    save_screenshot(window, "worklist.webp")


def capture_reformats(window: MainWindow) -> None:
    session, phantom = window.session, generate_abdominal_ct(1)
    cases = session.project.cases.list_all()
    case_id = next(case.id for case in cases if len(case.grid) == len(phantom.volume.values))
    open_case(window, case_id)
    # The series is ordered by instance number, from the head to the feet.
    for name, mask in phantom.ground_truth.items():
        key = VolumeKey(get_or_create_structure(session.project, name), case_id)
        session.project.volumes.edit(key, LabelVolume.from_mask(mask[::-1]))
    select_structure(window, LIVER)
    window.viewer.set_pane_layout(PaneLayout.MULTIPLANAR)
    lesion_center = np.argwhere(phantom.ground_truth[LESION]).mean(axis=0)[::-1]
    session.crosshair.move_to(phantom.volume.geometry.voxel_to_patient(lesion_center))
    wait_until_idle(window)
    save_screenshot(window, "reformats.webp")
    window.viewer.set_pane_layout(PaneLayout.SINGLE)


def main() -> None:
    apply_theme(QApplication([]))
    window = create_main_window(Project.create())
    window.resize(1366, 768)
    window.show()
    window.sample_loader.open_sample()
    wait_until_idle(window)
    capture_segmentation_methods(window)
    capture_side_by_side(window)
    capture_propagation(window)
    capture_worklist(window)
    capture_reformats(window)
    window.close()
    cancel_all_tasks()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["WORMTRAIL_HOME"] = home_directory
        main()
