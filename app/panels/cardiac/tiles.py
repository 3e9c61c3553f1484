"""Rendering the images of the cardiac view, cropped to the heart. Safe in any thread."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from PySide6.QtGui import QImage, QPainter

from wormtrail.app.viewer.image_rendering import ImageRenderer
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.viewport import ViewOrientation, Viewport
from wormtrail.app.viewer.windowing import IntensityMapping, compute_auto_window, compute_crop_window
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.model.image import VoiWindow
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.workflows.heart_overview import HeartOverview, load_optional_image

_MARGIN_FRACTION = 0.06
_CONTOUR_WIDTH_PX = 1.3


@dataclass(frozen=True, eq=False)
class TileRenderer:
    """Renders the square tiles of `overview`, in the image pane's `orientation`."""

    overview: HeartOverview
    selected_window: VoiWindow | None
    """The user's window. None selects one automatic window for the cropped images."""
    inverted: bool
    orientation: ViewOrientation
    pixel_ratio: float

    def render_slices(self, size_px: int) -> dict[ImageIndex, QImage]:
        """Return a tile for each readable image at end-diastole and end-systole."""
        series, bounds = self.overview.measurement_input.series, self.overview.compute_bounds()
        indices = product(range(series.slice_count), self.overview.phases)
        images = {index: image for index in indices if (image := load_optional_image(series, index))}
        if not images:
            return {}
        window = self.selected_window or compute_crop_window(list(images.values()), bounds)
        mapping, tiles = IntensityMapping(window, self.inverted), {}
        for index, image in images.items():
            viewport = Viewport((size_px, size_px), image.shape, image.aspect_ratio, self.orientation)
            viewport = _fit_bounds(viewport, bounds)
            tiles[index] = ImageRenderer(image).render_image(viewport, mapping, self.pixel_ratio)
            with QPainter(tiles[index]) as painter:
                self._paint_outlines(OverlayPainter(painter, viewport), index)
        return tiles

    def render_long_axis(self, size_px: int) -> dict[int, tuple[QImage, Viewport]]:
        """Return the long-axis tile and its viewport by short-axis phase. Empty without a long-axis view."""
        view, phase_count = self.overview.long_axis, self.overview.measurement_input.series.phase_count
        tiles = {}
        for phase in self.overview.phases:
            if view and (
                image := load_optional_image(view.series, view.get_image_index(phase / phase_count))
            ):
                points = view.cut_lines.reshape(-1, 2)
                viewport = Viewport((size_px, size_px), image.shape, image.aspect_ratio)
                viewport = _fit_bounds(viewport, np.array([points.min(axis=0), points.max(axis=0)]))
                mapping = IntensityMapping(compute_auto_window(image), image.inverted)
                tiles[phase] = (
                    ImageRenderer(image).render_image(viewport, mapping, self.pixel_ratio),
                    viewport,
                )
        return tiles

    def _paint_outlines(self, overlay: OverlayPainter, index: ImageIndex) -> None:
        """Draw the outlines at `index`. Those beyond their ventricle's limits are translucent."""
        overlay.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for structure in self.overview.structures:
            if outline := structure.outlines.get(index):
                for contour in outline.contours:
                    overlay.draw_polyline(
                        contour,
                        structure.color,
                        closed=True,
                        width=_CONTOUR_WIDTH_PX,
                        opacity=1 if self.overview.measurement_input.is_included(structure, index) else 0.35,
                    )


def _fit_bounds(viewport: Viewport, bounds: FloatArray) -> Viewport:
    """Fit the (2, 2) minimum and maximum corners `bounds` into `viewport`, with a margin."""
    margin = _MARGIN_FRACTION * np.ptp(bounds, axis=0) + 2
    return viewport.fit_box(bounds[0] - margin, bounds[1] + margin)
