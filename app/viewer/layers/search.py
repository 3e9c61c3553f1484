"""The layer that shows a search: its clicks, its state and its animation."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, QTimer

from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.controllers.segmentation import SearchState, SegmentationController
from wormtrail.app.session.session import Session
from wormtrail.app.viewer.layers.stack import LayerLevel, LayerStack
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.search_rendering import draw_click_marker, draw_search_step
from wormtrail.core.project.records import OutlineKey, Place
from wormtrail.core.workflows.segmentation import SegmentationJob

if TYPE_CHECKING:
    from wormtrail.core.segment.run import SegmentationStep

# The label is delayed so that it does not flicker during short searches.
_WORKING_LABEL_DELAY_MS = 600
_WORKING_LABEL = "Working. The first search after installing takes longest…"


class SearchLayer(QObject):
    """Keeps `layers.covered_outline_key` set while playback displays a step."""

    def __init__(
        self,
        session: Session,
        layers: LayerStack,
        segmentation: SegmentationController,
        playback: PlaybackController,
    ) -> None:
        super().__init__(session.document)
        self._session, self._layers = session, layers
        self._segmentation, self._playback = segmentation, playback
        self._timed_job: object = None
        self._is_idle = True
        self._label_timer = QTimer(self, singleShot=True, interval=_WORKING_LABEL_DELAY_MS)
        self._label_timer.timeout.connect(session.view_state.repaint_requested)
        layers.add_layer(self._paint_search, LayerLevel.ANIMATION)
        layers.add_layer(self._paint_volume_click, LayerLevel.ANIMATION, in_reformats=True)
        segmentation.changed.connect(self._handle_search_change)

    def _handle_search_change(self) -> None:
        segmentation = self._segmentation
        if (job := segmentation.job or segmentation.volume_search.job) is not self._timed_job:
            self._timed_job = job
            self._label_timer.start()
        is_animating = segmentation.state is SearchState.ANIMATING
        self._layers.covered_outline_key = segmentation.outline_key if is_animating else None
        # The controller also signals on every change of slice, which must not repaint the other panes.
        was_idle, self._is_idle = self._is_idle, segmentation.state is SearchState.IDLE
        if not (was_idle and self._is_idle):
            self._session.view_state.repaint_requested.emit()

    def _paint_search(self, overlay: OverlayPainter, place: Place) -> None:
        key, job, state = self._segmentation.outline_key, self._segmentation.job, self._segmentation.state
        if not (key and job) or key.place != place or state is SearchState.IDLE:
            return
        if step := self._playback.current_step:
            draw_search_step(overlay, step, self._session.project.structures[key.structure_id].color)
        _draw_clicks(overlay, job)
        if job.click and state is SearchState.PRIOR_PENDING:
            overlay.draw_label(job.click, "Waiting for the prior to be built…")
        elif job.click and state is SearchState.RUNNING and not self._label_timer.isActive():
            overlay.draw_label(job.click, _WORKING_LABEL)

    def _paint_volume_click(self, overlay: OverlayPainter, place: Place) -> None:
        """Mark the click of a 3D search on each plane that passes through it."""
        search, state, plane = self._segmentation.volume_search, self._segmentation.state, overlay.plane
        key, click = search.key, search.job.click if search.job else None
        if not (key and click and plane) or state is SearchState.IDLE or key.get_place(place.slice) != place:
            return
        if (geometry := self._session.volume_loader.geometry) is None:
            return
        point = geometry.voxel_to_patient(np.array(click))
        if abs((point - plane.origin) @ plane.normal) <= geometry.spacing.max() / 2:
            x, y = plane.patient_to_pixel(point).tolist()
            draw_click_marker(overlay, (x, y))
            if state is SearchState.RUNNING and not self._label_timer.isActive():
                overlay.draw_label((x, y), _WORKING_LABEL)


def create_step_layers(
    layers: LayerStack, key: OutlineKey, color: str, job: SegmentationJob, step: SegmentationStep | None
) -> LayerStack:
    """Return a copy of `layers` that shows `step` instead of the outline at `key`.

    The copy is independent of playback. If `step` is None, it shows the stored outline.
    """
    step_layers = layers.copy_without_animation()
    if step is None:
        return step_layers

    def paint_step(overlay: OverlayPainter, _: Place) -> None:
        draw_search_step(overlay, step, color)
        _draw_clicks(overlay, job)

    step_layers.add_layer(paint_step, LayerLevel.ANIMATION)
    step_layers.covered_outline_key = key
    return step_layers


def _draw_clicks(overlay: OverlayPainter, job: SegmentationJob) -> None:
    for point in filter(None, (job.click, *job.correction_points, *job.inside_points, *job.outside_points)):
        draw_click_marker(overlay, point)
