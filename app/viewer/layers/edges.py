"""The layer that shows the worm's edge map and its distance transform."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtGui import QImage

from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.image_rendering import to_qimage
from wormtrail.app.viewer.layers.stack import LayerLevel, LayerStack
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.project.records import Place
from wormtrail.core.segment.settings import BoundaryCost

if TYPE_CHECKING:
    from wormtrail.core.segment.worm.edge_map import EdgeMap

_EDGE_RGBA = (255, 230, 90, 150)
_DISTANCE_RGB = (40, 150, 255)


@dataclass(frozen=True, eq=False)
class EdgeOverlayImages:
    """Translucent renderings of the edge map of the image at `place`."""

    place: Place
    edge_image: QImage
    distance_image: QImage
    corners: FloatArray
    """(3, 2): the top-left, top-right and bottom-left corners of both renderings, in image pixels."""

    @classmethod
    def from_edge_map(cls, place: Place, edge_map: EdgeMap) -> Self:
        row_count, column_count = edge_map.edges.shape
        corners = np.array([(-0.5, -0.5, 1), (column_count - 0.5, -0.5, 1), (-0.5, row_count - 0.5, 1)])
        saturation_distance = max(float(np.percentile(edge_map.distance_map, 90)), 1.0)
        distance_rgba = np.empty((row_count, column_count, 4), np.uint8)
        distance_rgba[..., :3] = _DISTANCE_RGB
        distance_rgba[..., 3] = 150 * np.sqrt((edge_map.distance_map / saturation_distance).clip(0, 1))
        edge_rgba = (edge_map.edges[..., None] * _EDGE_RGBA).astype(np.uint8)
        return cls(place, to_qimage(edge_rgba), to_qimage(distance_rgba), corners @ edge_map.grid_to_pixels.T)


class EdgeLayer(QObject):
    """While visible, recomputes the edge map in the background for each image, structure and result."""

    def __init__(self, session: Session, layers: LayerStack, segmentation: SegmentationController) -> None:
        super().__init__(session.document)
        self._session, self._segmentation = session, segmentation
        self._edges_visible = self._distance_visible = False
        self._images: EdgeOverlayImages | None = None
        self.worker = Worker(self)
        self.worker.failed.connect(session.notifier.show_status)
        layers.add_layer(self._paint_images, LayerLevel.BACKGROUND)
        selection = session.selection
        for signal in (selection.image_changed, selection.structure_changed, segmentation.result_stored):
            signal.connect(self._update_images)

    def set_visible(self, *, edges: bool, distance: bool) -> None:
        self._edges_visible, self._distance_visible = edges, distance
        self._update_images()
        self._session.view_state.repaint_requested.emit()

    def _update_images(self) -> None:
        selection, outcome = self._session.selection, self._segmentation.outcome
        place, image, structure_id = selection.place, selection.image, selection.structure_id
        self.worker.cancel()
        if not (place and image and (self._edges_visible or self._distance_visible)):
            return
        prior = self._session.project.priors.create_snapshot(structure_id) if structure_id else None
        click = outcome.job.click if outcome else None
        boundary_cost = outcome.job.settings.boundary_cost if outcome else BoundaryCost.LEARNED

        def compute_images(_: TaskThread) -> EdgeOverlayImages:
            from wormtrail.core.segment.worm.edge_map import compute_edge_map  # Imports numba, which is slow.

            edge_map = compute_edge_map(image, prior.load() if prior else None, click, boundary_cost)
            return EdgeOverlayImages.from_edge_map(place, edge_map)

        self.worker.start(compute_images, self._set_images)

    def _set_images(self, images: EdgeOverlayImages) -> None:
        self._images = images
        self._session.view_state.repaint_requested.emit()

    def _paint_images(self, overlay: OverlayPainter, place: Place) -> None:
        images = self._images
        if not images or images.place != place:
            return
        # The worm's grid extends beyond the image.
        row_count, column_count = overlay.viewport.shape
        image_bounds = np.array([(0, 0), (column_count, row_count)]) - 0.5
        overlay.painter.setClipRegion(overlay.compute_clip_region(image_bounds))
        if self._distance_visible:
            overlay.draw_image(images.distance_image, images.corners)
        if self._edges_visible:
            overlay.draw_image(images.edge_image, images.corners)
        overlay.painter.setClipping(False)
