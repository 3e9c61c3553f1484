"""Rendering an image's pixels, at a cost proportional to the viewport's size rather than the image's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QImage, QPainter

from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.viewport import Viewport
from wormtrail.app.viewer.windowing import IntensityMapping
from wormtrail.core.geometry.arrays import Float32Array
from wormtrail.core.model.image import Image

# The number of output rows per downsampling band, sized so that the partial sums fit the CPU cache.
_BAND_ROW_COUNT = 20
_FORMAT_BY_CHANNEL_COUNT = {
    1: QImage.Format.Format_Grayscale8,
    3: QImage.Format.Format_RGB888,
    4: QImage.Format.Format_RGBA8888,
}


def to_qimage(levels: NDArray[np.uint8]) -> QImage:
    """Copy `levels` into a QImage. Its shape is (rows, columns) for gray, or (rows, columns, 3 or 4)."""
    levels = np.ascontiguousarray(np.atleast_3d(levels))
    row_count, column_count, channel_count = levels.shape
    source_format = _FORMAT_BY_CHANNEL_COUNT[channel_count]
    view = QImage(levels.data, column_count, row_count, column_count * channel_count, source_format)
    # Qt has optimized scaling for these two formats.
    return view.convertToFormat(
        QImage.Format.Format_ARGB32_Premultiplied if channel_count == 4 else QImage.Format.Format_RGB32
    )


class _Tile(NamedTuple):
    """The region `rect` of the image downsampled by `factor`, converted to display values by `mapping`."""

    factor: int
    mapping: IntensityMapping
    rect: QRect
    qimage: QImage


class ImageRenderer:
    """Renders one image. It caches the downsampled copies, the last tile and the last frame."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._pixels_by_factor = {1: image.pixels if image.color_pixels is None else image.color_pixels}
        self._cached_frame: tuple[object, QImage] | None = None
        self._cached_tile: _Tile | None = None

    def render_image(
        self, viewport: Viewport, mapping: IntensityMapping, device_pixel_ratio: float = 1.0
    ) -> QImage:
        """Return a frame of `viewport.size` logical pixels, which is black outside the image."""
        cache_key = (viewport, mapping, device_pixel_ratio)
        if self._cached_frame is None or self._cached_frame[0] != cache_key:
            self._cached_frame = cache_key, self._render_frame(viewport, mapping, device_pixel_ratio)
        return self._cached_frame[1]

    def _render_frame(
        self, viewport: Viewport, mapping: IntensityMapping, device_pixel_ratio: float
    ) -> QImage:
        frame = _create_black_frame(viewport, device_pixel_ratio)
        max_scale = viewport.zoom * max(1.0, viewport.aspect) * device_pixel_ratio
        factor = int(np.clip(1 / max_scale, 1, min(self.image.shape)))
        pixels = self._get_downsampled_pixels(factor)
        visible_bounds = (viewport.visible_bounds + 0.5) / factor
        size = (pixels.shape[1], pixels.shape[0])
        left, top = np.floor(visible_bounds[0] - 1).clip(0, size).astype(int)
        right, bottom = np.ceil(visible_bounds[1] + 1).clip(0, size).astype(int)
        if right > left and bottom > top:
            tile = self._get_tile(factor, mapping, QRect(left, top, right - left, bottom - top))
            x, y, width, height = tile.rect.x(), tile.rect.y(), tile.rect.width(), tile.rect.height()
            # Image coordinates put pixel centers on the integers, whereas Qt puts pixel corners there.
            corners = np.array([(x, y), (x + width, y), (x, y + height)]) * factor - 0.5
            with QPainter(frame) as painter:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                OverlayPainter(painter, viewport).draw_image(tile.qimage, corners)
        return frame

    def _get_tile(self, factor: int, mapping: IntensityMapping, visible_rect: QRect) -> _Tile:
        """Return a tile that covers `visible_rect`. After a pan or zoom, it includes a margin for reuse."""
        tile, pixels, rect = self._cached_tile, self._get_downsampled_pixels(factor), visible_rect
        if tile and (tile.factor, tile.mapping) == (factor, mapping):
            if tile.rect.contains(visible_rect):
                return tile
            margin = max(visible_rect.width(), visible_rect.height()) // 4
            image_rect = QRect(0, 0, pixels.shape[1], len(pixels))
            rect = visible_rect.adjusted(-margin, -margin, margin, margin) & image_rect
        region = pixels[rect.top() : rect.bottom() + 1, rect.left() : rect.right() + 1]
        self._cached_tile = _Tile(factor, mapping, rect, to_qimage(mapping.map_values(region)))
        return self._cached_tile

    def _get_downsampled_pixels(self, factor: int) -> Float32Array | NDArray[np.uint8]:
        if factor not in self._pixels_by_factor:
            self._pixels_by_factor[factor] = _compute_block_means(self._pixels_by_factor[1], factor)
        return self._pixels_by_factor[factor]


def _create_black_frame(viewport: Viewport, device_pixel_ratio: float) -> QImage:
    width, height = (max(1, round(length * device_pixel_ratio)) for length in viewport.size)
    frame = QImage(width, height, QImage.Format.Format_RGB32)
    frame.setDevicePixelRatio(device_pixel_ratio)
    frame.fill(Qt.GlobalColor.black)
    return frame


def _compute_block_means(pixels: Float32Array | NDArray[np.uint8], factor: int) -> Float32Array:
    """Downsample by `factor` with a box filter, so that grid lines and noise do not alias."""
    row_count, column_count = len(pixels) // factor, pixels.shape[1] // factor
    channel_shape = pixels.shape[2:]
    means = np.empty((row_count, column_count, *channel_shape), np.float32)
    weights = np.full(factor, factor**-2.0, np.float32)
    cropped = pixels[: row_count * factor, : column_count * factor]
    blocks = cropped.reshape(row_count, factor, column_count, factor, *channel_shape)
    for top in range(0, row_count, _BAND_ROW_COUNT):
        band = slice(top, top + _BAND_ROW_COUNT)
        means[band] = np.moveaxis(blocks[band].sum(1, np.float32), 2, -1) @ weights
    return means
