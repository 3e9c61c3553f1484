"""The geometry of the slice grid: bands of slices, each with an end-diastolic and an end-systolic row."""

import math
from dataclasses import dataclass
from typing import Self

from PySide6.QtCore import QPointF, QRectF, QSize

_ROW_LABEL_WIDTH_PX = 22
_BAND_HEADER_HEIGHT_PX = 16
_RIGHT_MARGIN_PX = 6
_SPACING_PX = 2
_MIN_PITCH_FRACTION = 0.9
_LONG_AXIS_WIDTH_FRACTION = 0.27


@dataclass(frozen=True)
class GridLayout:
    """Row 0 is end-diastole and row 1 end-systole. The long-axis tiles are at the right edge of `size`."""

    size: QSize
    slice_count: int
    column_count: int
    pitch_px: int
    """The distance between the left edges of adjacent tiles."""
    long_axis_size_px: int

    @classmethod
    def from_size(cls, size: QSize, slice_count: int, *, has_long_axis: bool) -> Self:
        """Select the fewest bands that give nearly the largest tiles."""
        long_axis_size_px = min(
            _LONG_AXIS_WIDTH_FRACTION * size.width(), size.height() / 2 - _BAND_HEADER_HEIGHT_PX
        )
        long_axis_size_px = int(long_axis_size_px) if has_long_axis else 0
        width = size.width() - _ROW_LABEL_WIDTH_PX - _RIGHT_MARGIN_PX - long_axis_size_px

        def compute_pitch(column_count: int) -> int:
            band_height = size.height() / math.ceil(slice_count / column_count)
            return max(int(min(width / column_count, (band_height - _BAND_HEADER_HEIGHT_PX) / 2)), 8)

        column_counts = [math.ceil(slice_count / band_count) for band_count in range(1, slice_count + 1)]
        min_pitch_px = _MIN_PITCH_FRACTION * max(map(compute_pitch, column_counts))
        column_count = next(count for count in column_counts if compute_pitch(count) >= min_pitch_px)
        return cls(size, slice_count, column_count, compute_pitch(column_count), long_axis_size_px)

    @property
    def tile_size_px(self) -> int:
        return self.pitch_px - _SPACING_PX

    def get_tile_rect(self, slice_index: int, row: int) -> QRectF:
        band, column = divmod(slice_index, self.column_count)
        left = _ROW_LABEL_WIDTH_PX + column * self.pitch_px
        top = (band + 1) * _BAND_HEADER_HEIGHT_PX + (2 * band + row) * self.pitch_px
        return QRectF(left, top, self.tile_size_px, self.tile_size_px)

    def get_long_axis_rect(self, row: int) -> QRectF:
        side = self.long_axis_size_px
        return QRectF(
            self.size.width() - side, _BAND_HEADER_HEIGHT_PX + row * (side + _SPACING_PX), side, side
        )

    def find_tile(self, position: QPointF) -> tuple[int, int] | None:
        """Return the slice index and the row of the tile at `position`."""
        tiles = ((z, row) for z in range(self.slice_count) for row in (0, 1))
        return next((tile for tile in tiles if self.get_tile_rect(*tile).contains(position)), None)

    def find_nearest_edge(self, position: QPointF, *, is_left: bool) -> int:
        """Return the index of the slice whose left or right edge is nearest to `position`."""

        def compute_distance(slice_index: int) -> tuple[float, float]:
            rect = self.get_tile_rect(slice_index, 0)
            edge_x = rect.left() if is_left else rect.right()
            return abs(rect.bottom() - position.y()), abs(edge_x - position.x())

        return min(range(self.slice_count), key=compute_distance)
