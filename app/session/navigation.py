"""Moving the selection between images without decoding large ones on the GUI thread."""

from collections.abc import Callable

from PySide6.QtCore import QObject

from wormtrail.app.session.document import Document
from wormtrail.app.session.selection import Selection
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.project.records import Place
from wormtrail.core.workflows.images import LoadedImage, get_middle_place, preload_image

# Decoding an image with more pixels on the GUI thread would drop frames during scrolling.
_MAX_SYNCHRONOUS_PIXELS = 1_100_000


def can_decode_synchronously(loaded_image: LoadedImage) -> bool:
    """Return whether the images of the series of `loaded_image` can be decoded on the GUI thread."""
    series = loaded_image.series
    return series.row_count * series.column_count <= _MAX_SYNCHRONOUS_PIXELS


class Navigator(QObject):
    """Loads an image in the background, and then selects it."""

    def __init__(self, document: Document, selection: Selection) -> None:
        super().__init__(document)
        self._document, self._selection = document, selection
        self._last_place_by_case: dict[str, Place] = {}
        self._scroll_target: Place | None = None
        self._worker = Worker(self)
        document.replaced.connect(self._last_place_by_case.clear)
        selection.image_about_to_change.connect(self._worker.cancel)
        selection.image_changed.connect(self._record_place)

    @property
    def is_loading(self) -> bool:
        return self._worker.is_busy

    def go_to(self, place: Place, on_arrival: Callable[[], object] = lambda: None) -> None:
        """Select `place` once it is decoded, or immediately if it is a small image of the current series."""
        project, current = self._document.project, self._selection.loaded_image

        def select_image(_: object = None) -> None:
            if place.case in project.cases:
                self._selection.select_image(place)
                on_arrival()

        self._scroll_target = None
        if current and current.place.case == place.case and can_decode_synchronously(current):
            select_image()
        else:
            self._worker.start(lambda _: preload_image(project, place), select_image)

    def open_case(self, case_id: str) -> None:
        """Go to the image of the case that was last displayed, or else to its middle slice."""
        self.go_to(self._last_place_by_case.get(case_id) or get_middle_place(self._document.project, case_id))

    def scroll_to(self, slice_index: int | None = None, phase_index: int | None = None) -> None:
        """Move within the current series. While an image is loading, only the latest target is kept."""
        if not (origin := self._get_scroll_origin()):
            return
        target = Place(
            origin.case,
            origin.slice if slice_index is None else slice_index,
            origin.phase if phase_index is None else phase_index,
        )
        if target == origin:
            return
        if not (self._scroll_target and self.is_loading):
            self.go_to(target, self._resume_scrolling)
        self._scroll_target = target

    def scroll_by(self, slice_delta: int = 0, phase_delta: int = 0) -> None:
        """Clamp the slice and wrap the phase. In a single-slice clip, `slice_delta` changes the frame."""
        if (origin := self._get_scroll_origin()) and (series := self._selection.series):
            if series.slice_count == 1:
                phase_delta += slice_delta
            self.scroll_to(
                min(max(origin.slice + slice_delta, 0), series.slice_count - 1),
                (origin.phase + phase_delta) % series.phase_count,
            )

    def _get_scroll_origin(self) -> Place | None:
        return self._scroll_target if self._scroll_target and self.is_loading else self._selection.place

    def _resume_scrolling(self) -> None:
        target, self._scroll_target = self._scroll_target, None
        if target:
            self.scroll_to(*target.image_index)

    def _record_place(self) -> None:
        if place := self._selection.place:
            self._last_place_by_case[place.case] = place
