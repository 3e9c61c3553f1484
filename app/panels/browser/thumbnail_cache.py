"""Case thumbnails, rendered in the background when their rows become visible."""

from contextlib import suppress

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QImage

from wormtrail.app.session.document import Document
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.canvas import DisplayState
from wormtrail.app.viewer.image_rendering import ImageRenderer
from wormtrail.app.viewer.viewport import Viewport
from wormtrail.app.viewer.windowing import IntensityMapping, get_header_voi_transform
from wormtrail.core.errors import WormtrailError
from wormtrail.core.project.cases import CaseRepository

THUMBNAIL_SIZE = 52
_DEVICE_PIXEL_RATIO = 2
_CACHE_CAPACITY = 600
_MAX_PENDING_REQUESTS = 30
# Debouncing lets the selected image decode first, and skips rows that are only briefly visible.
_DEBOUNCE_MS = 120


class ThumbnailCache(QObject):
    thumbnail_loaded = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._document = document
        self._thumbnails: dict[str, QImage] = {}
        self._pending_case_ids: dict[str, None] = {}
        self.worker = Worker(self)
        self._timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._timer.timeout.connect(self._render_pending_thumbnails)

    def request_thumbnail(self, case_id: str) -> QImage | None:
        """Return None until the thumbnail is rendered, and a null image if the case is unreadable."""
        if case_id not in self._thumbnails and case_id not in self._pending_case_ids:
            self._pending_case_ids[case_id] = None
            self._timer.start()
        return self._thumbnails.get(case_id)

    def evict_thumbnails(self, case_ids: list[str] | None = None) -> None:
        """Remove the thumbnails of `case_ids`, by default all, and cancel the pending requests."""
        self.worker.cancel()
        self._pending_case_ids.clear()
        for case_id in list(self._thumbnails) if case_ids is None else case_ids:
            self._thumbnails.pop(case_id, None)

    def _render_pending_thumbnails(self) -> None:
        cases = self._document.project.cases
        case_ids = list(self._pending_case_ids)[-_MAX_PENDING_REQUESTS:]
        self._pending_case_ids = dict.fromkeys(case_ids)

        def render_thumbnails(task: TaskThread) -> None:
            for case_id in case_ids:
                task.send_item((case_id, _render_thumbnail(cases, case_id)))

        self.worker.start(render_thumbnails, on_item=lambda item: self._store_thumbnail(*item))

    def _store_thumbnail(self, case_id: str, thumbnail: QImage) -> None:
        self._pending_case_ids.pop(case_id, None)
        self._thumbnails[case_id] = thumbnail
        if len(self._thumbnails) > _CACHE_CAPACITY:
            del self._thumbnails[next(iter(self._thumbnails))]
        self.thumbnail_loaded.emit()


def _render_thumbnail(cases: CaseRepository, case_id: str) -> QImage:
    with suppress(WormtrailError):
        series = cases.get_stored_series(case_id)
        image = series.image((series.slice_count - 1) // 2, 0)
        display = DisplayState.from_image(image, series.source_format)
        viewport = Viewport(
            (THUMBNAIL_SIZE, THUMBNAIL_SIZE), image.shape, image.aspect_ratio, display.viewport.orientation
        )
        mapping = IntensityMapping(get_header_voi_transform(image) or display.default_window, image.inverted)
        return ImageRenderer(image).render_image(viewport, mapping, _DEVICE_PIXEL_RATIO)
    return QImage()
