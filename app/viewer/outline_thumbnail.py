"""Thumbnails of outlines on their image, in canonical orientation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from wormtrail.app.viewer.image_rendering import to_qimage
from wormtrail.app.viewer.overlay import to_qpolygon
from wormtrail.app.viewer.windowing import IntensityMapping, compute_auto_window
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.image import Image

_PADDING_FACTOR = 1.3


@dataclass(frozen=True, eq=False)
class OutlineThumbnail:
    qimage: QImage
    outlines: tuple[tuple[Contour, ...], ...]
    """The contours of each outline, in fractions of the thumbnail's side."""

    @classmethod
    def from_image(cls, image: Image, outlines: Sequence[Sequence[Contour]], size: int = 160) -> Self:
        """Render the padded bounding square of `outlines` at `size` pixels. Safe in any thread."""
        view = CanonicalView(image)
        canonical_outlines = [[view.from_pixels(contour) for contour in outline] for outline in outlines]
        points = np.concatenate([contour for outline in canonical_outlines for contour in outline])
        width = max(_PADDING_FACTOR * np.ptp(points, axis=0).max(), 16)
        origin = (points.min(axis=0) + points.max(axis=0) - width) / 2
        patch = view.extract_patch(origin, origin + width, width / size)
        levels = IntensityMapping(compute_auto_window(Image(patch.pixels))).map_values(patch.pixels)
        xs, ys = patch.to_canonical(np.arange(len(levels), dtype=np.float64)[:, None]).T
        levels[(ys < 0) | (ys > view.size[1])] = 0
        levels[:, (xs < 0) | (xs > view.size[0])] = 0
        normalized_outlines = tuple(
            tuple((contour - origin) / width for contour in outline) for outline in canonical_outlines
        )
        return cls(to_qimage(levels), normalized_outlines)

    def paint(self, painter: QPainter, rect: QRectF, colors: Sequence[str]) -> None:
        """Paint into the square `rect`, with one of `colors` per outline."""
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(rect, self.qimage)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for outline, color in zip(self.outlines, colors, strict=False):
            painter.setPen(QPen(QColor(color), 1.3))
            for contour in outline:
                painter.drawPolygon(to_qpolygon(contour * rect.width() + (rect.left(), rect.top())))
