"""Volumes: the multiplanar layout, the 3D view and the brush, on a 512 x 512 CT with five structures.

Each frame is timed until the 1920 x 1080 window is repainted. The budgets at 500 slices are 16 ms to scroll
or to move the brush, 50 ms to rotate the 3D view, 30 ms to save a stroke, and 1.5 GB of memory.
"""

import time
from functools import partial
from unittest import mock

import inputs
import numpy as np
from harness import Interface, Sample, register_benchmark
from parts._window_driver import LEFT_BUTTON, TimedWindowDriver
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from wormtrail.app.panels.measure.panel import MeasurementPanel
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.project.record_store import RecordStore
from wormtrail.core.project.records import VolumeKey

FRAME_COUNT = 30
PLANE_NAMES = ("axial", "coronal", "sagittal")
ORGANS = {
    "Right lung": ((0.62, 235, 160), (0.34, 115, 80)),
    "Left lung": ((0.62, 235, 350), (0.34, 115, 75)),
    "Heart": ((0.52, 215, 275), (0.2, 70, 75)),
    "Spine": ((0.5, 340, 256), (0.49, 35, 35)),
    "Liver": ((0.32, 260, 215), (0.28, 120, 150)),
}
"""The center and the radii of each organ, as (fraction of the slices, rows, columns)."""


def _create_organ(center, radii, slice_count):
    """Return a lobulated ellipsoid, whose boundary is about as long as that of a real organ."""
    center, radii = np.multiply(center, (slice_count, 1, 1)), np.multiply(radii, (slice_count, 1, 1))
    start, stop = np.floor(center - radii).astype(int), np.ceil(center + radii).astype(int)
    y, x = np.mgrid[start[1] : stop[1], start[2] : stop[2]]
    v, u = (y - center[1]) / radii[1], (x - center[2]) / radii[2]
    distances, angles = np.hypot(u, v), np.arctan2(v, u)
    heights = (np.arange(start[0], stop[0]) - center[0]) / radii[0]
    slices = [
        distances < np.sqrt(max(1 - w**2, 0)) * (0.93 + 0.07 * np.sin(7 * angles + 9 * w)) for w in heights
    ]
    return LabelVolume.from_mask(np.array(slices), tuple(start.tolist()))


def _bind_wheel_notch(widget):
    position, button = QPointF(widget.rect().center()), Qt.MouseButton.NoButton
    modifiers, phase = Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    event = QWheelEvent(position, position, QPoint(), QPoint(0, 120), button, modifiers, phase, False)
    return partial(QApplication.sendEvent, widget, event)


def _time_scrolling(driver, panes, name, frame_count):
    crosshair = driver.session.crosshair
    initial_state = crosshair.state
    for plane_name, pane in zip(PLANE_NAMES, panes, strict=True):
        driver.time_frames(name.format(plane_name), [_bind_wheel_notch(pane)] * frame_count)
        assert crosshair.state != initial_state
        crosshair.set_state(initial_state)


def _time_drag(driver, name, widget, step=(9, 2)):
    """Time a drag from the center of `widget`. Return a callable that releases the button."""
    positions = [widget.rect().center() + QPoint(*step) * index for index in range(FRAME_COUNT + 1)]
    QTest.mousePress(widget, LEFT_BUTTON, pos=positions[0])
    driver.time_frames(name, [partial(QTest.mouseMove, widget, position) for position in positions[1:]])
    return partial(QTest.mouseRelease, widget, LEFT_BUTTON, pos=positions[-1])


def _time_saving(context, driver, name, release_button):
    """Time `release_button` until the edit is on disk, which precedes its notification, and until painted."""
    notify_listeners, commit_times = RecordStore.notify_listeners, []

    def record_commit_time(*arguments):
        commit_times.append(time.perf_counter())
        notify_listeners(*arguments)

    with mock.patch.object(RecordStore, "notify_listeners", record_commit_time):
        start_time = time.perf_counter()
        driver.time_frames(f"{name}, and repainting", [release_button])
    context.record_sample(name, Sample(commit_times[0] - start_time))


@register_benchmark(Interface.WINDOW, (50, 500), "slices")
def benchmark_multiplanar(context, slice_count):
    directory = inputs.generate_ct(slice_count)
    frame_count = min(FRAME_COUNT, slice_count // 5)
    with TimedWindowDriver(context) as driver:
        driver.open_paths(directory)
        for name, (center, radii) in ORGANS.items():
            key = VolumeKey(driver.project.structures.add(name), driver.selection.case_id)
            driver.project.volumes.edit(key, _create_organ(center, radii, slice_count))
        driver.selection.select_structure(key.structure_id)
        driver.wait_until_idle()
        driver.time_frames("Scrolling one pane", [_bind_wheel_notch(driver.pane)] * frame_count)
        driver.navigator.scroll_to(slice_count * 11 // 20)

        viewer = driver.window.viewer
        driver.time_action(
            "Loading the reformats",
            driver.bind_menu_action("MPR and 3D"),
            lambda: driver.session.volume_loader.volume,
        )
        *panes, surface_view = viewer.volume_views.list_widgets()
        driver.time_action("Extracting five surfaces", lambda: None, lambda: surface_view.scene.is_up_to_date)
        assert len(surface_view.scene.surfaces) == len(ORGANS)
        _time_scrolling(driver, panes, "Scrolling the {} pane", frame_count)
        _time_drag(driver, "Rotating the 3D view", surface_view)()
        driver.trigger_menu_action("Slab MIP")
        _time_scrolling(driver, panes, "Scrolling the {} pane with a 10 mm MIP", frame_count)
        driver.trigger_menu_action("Slab MIP")
        initial_state = driver.session.crosshair.state
        driver.session.crosshair.move_to(panes[0].image.plane.pixel_to_patient(np.full(2, 255.5)))
        _time_drag(driver, "Dragging the crosshair", panes[0])()
        driver.session.crosshair.set_state(initial_state)

        driver.select_tool("Brush")
        for plane_name, pane in zip(PLANE_NAMES, panes, strict=True):
            previous_record = driver.project.volumes.get_record(key)
            release_button = _time_drag(driver, f"A frame of a brush stroke in the {plane_name} pane", pane)
            _time_saving(context, driver, f"Saving a stroke in the {plane_name} pane", release_button)
            assert driver.project.volumes.get_record(key) != previous_record
            driver.wait_until(lambda: surface_view.scene.is_up_to_date)

        driver.select_tool("Eraser")
        release_button = _time_drag(driver, "A frame of a vertical stroke", panes[1], step=(0, 5))
        _time_saving(context, driver, "Saving a vertical stroke in the coronal pane", release_button)
        driver.wait_until(lambda: surface_view.scene.is_up_to_date)

        def is_measured():
            panel = driver.window.findChild(MeasurementPanel)
            return panel and "Surface area" in panel.whole_structure_label.text()

        driver.time_action("Measuring the liver", driver.bind_tab_selection("Measure"), is_measured)
