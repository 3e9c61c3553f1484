"""Decoding the neighbors of the current image into the cache."""

from contextlib import suppress

from PySide6.QtCore import QObject, QTimer

from wormtrail.app.session.selection import Selection
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.series import ImageIndex, Series

_PIXEL_BUDGET = 8_000_000
_DELAY_MS = 80


class Prefetcher(QObject):
    """Starts when the selection has not changed for `_DELAY_MS`."""

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection)
        self._selection = selection
        self._worker = Worker(self)
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MS)
        self._timer.timeout.connect(self._prefetch_neighbors)
        selection.image_changed.connect(self._timer.start)

    def _prefetch_neighbors(self) -> None:
        if current := self._selection.loaded_image:
            series = current.series
            if indices := _list_neighbors(series, current.place.image_index):
                self._worker.start(lambda task: _decode_images(series, indices, task))


def _list_neighbors(series: Series, current_index: ImageIndex) -> list[ImageIndex]:
    """Return the nearest images on the same slice or phase, as many as fit in `_PIXEL_BUDGET`."""
    slice_index, phase_index = current_index
    indices = [(other, phase_index) for other in range(series.slice_count) if other != slice_index]
    indices += [(slice_index, other) for other in range(series.phase_count) if other != phase_index]
    indices.sort(
        key=lambda index: abs(index[0] - slice_index) + (index[1] - phase_index) % series.phase_count
    )
    return indices[: _PIXEL_BUDGET // (series.row_count * series.column_count)]


def _decode_images(series: Series, indices: list[ImageIndex], task: TaskThread) -> None:
    for index in indices:
        task.raise_if_cancelled()
        with suppress(WormtrailError):  # The error is reported when that image is selected.
            series.image(*index)
