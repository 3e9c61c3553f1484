"""The current series and phase as a volume, loaded on demand."""

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.document import Document
from wormtrail.app.session.selection import Selection
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.messages import Message
from wormtrail.core.model.series import Series
from wormtrail.core.model.volume import Volume, compute_volume_geometry
from wormtrail.core.progress import ProgressCallback

# The cache capacity for the phases of a cine, which allows playback in the reformats.
_MAX_CACHE_BYTES = 300_000_000
# Further phases up to this voxel count load on the GUI thread, so that cine reformats do not flicker.
_MAX_SYNCHRONOUS_VOXELS = 1_500_000


class VolumeLoader(QObject):
    """Caches the volumes of the current series only. Must be the first listener of `selection`."""

    changed = Signal()
    """`volume`, `geometry` or `unavailable_reason` may have changed."""

    def __init__(self, document: Document, selection: Selection) -> None:
        super().__init__(document)
        self._document, self._selection = document, selection
        self._series: Series | None = None
        self._phase_index = self._loading_phase_index = 0
        self._geometry_or_reason: VolumeGeometry | Message | None = None
        self._volume_by_phase: dict[int, Volume] = {}
        self._error_by_phase: dict[int, Message] = {}
        self.worker = Worker(self)
        self.worker.failed.connect(self._record_error)
        selection.series_changed.connect(self._follow_selection)
        selection.image_changed.connect(self._follow_selection)

    @property
    def geometry(self) -> VolumeGeometry | None:
        """The voxel grid of the current series, or None if it is not a volume. It decodes no image."""
        if self._series and self._geometry_or_reason is None:
            try:
                self._geometry_or_reason = compute_volume_geometry(self._series)
            except WormtrailError as error:
                self._geometry_or_reason = error.message
        return self._geometry_or_reason if isinstance(self._geometry_or_reason, VolumeGeometry) else None

    @property
    def volume(self) -> Volume | None:
        """None until `request_volume` or `require_volume` has loaded the current phase."""
        return self._volume_by_phase.get(self._phase_index)

    @property
    def unavailable_reason(self) -> Message | None:
        """Why the current series is not a volume, or why its current phase failed to load."""
        if self.geometry is None and isinstance(self._geometry_or_reason, Message):
            return self._geometry_or_reason
        return self._error_by_phase.get(self._phase_index)

    def request_volume(self) -> None:
        """Load the current phase in the background, unless it is loaded or a load is in progress."""
        series, phase_index = self._series, self._phase_index
        if series is None or self.volume or self.unavailable_reason or self.worker.is_busy:
            return
        self._loading_phase_index = phase_index
        if any(volume.values.size <= _MAX_SYNCHRONOUS_VOXELS for volume in self._volume_by_phase.values()):
            try:
                self._store_volume(phase_index, Volume.from_series(series, phase_index))
            except WormtrailError as error:
                self._record_error(error.message)
        else:
            self.worker.start(
                lambda task: _load_volume(series, phase_index, task.report_progress),
                lambda volume: self._store_volume(phase_index, volume),
            )

    def require_volume(self) -> Volume:
        """Return the volume, loaded in a modal task if needed. Raise `WormtrailError` if there is none."""
        series, phase_index = self._series, self._phase_index
        if series is None:
            raise WormtrailError("No series is open.")
        if self.volume:
            return self.volume
        if self.geometry is None and self.unavailable_reason:
            raise WormtrailError(self.unavailable_reason)
        self.worker.cancel()
        volume = run_modal_task(
            "Loading the volume", lambda progress: _load_volume(series, phase_index, progress)
        )
        self._store_volume(phase_index, volume)
        return volume

    def _follow_selection(self) -> None:
        place = self._selection.place
        series = self._document.project.cases.get_stored_series(place.case) if place else None
        phase_index = place.phase if place else 0
        if series is not self._series:
            self.worker.cancel()
            self._geometry_or_reason, self._volume_by_phase, self._error_by_phase = None, {}, {}
        elif phase_index == self._phase_index:
            return
        self._series, self._phase_index = series, phase_index
        self.changed.emit()

    def _store_volume(self, phase_index: int, volume: Volume) -> None:
        if (len(self._volume_by_phase) + 1) * volume.values.nbytes > _MAX_CACHE_BYTES:
            self._volume_by_phase.clear()
        self._volume_by_phase[phase_index] = volume
        self._error_by_phase.pop(phase_index, None)
        self.changed.emit()

    def _record_error(self, message: Message) -> None:
        self._error_by_phase[self._loading_phase_index] = message
        self.changed.emit()


def _load_volume(series: Series, phase_index: int, progress: ProgressCallback) -> Volume:
    """Load the volume and warm up its display kernels, so that they never compile on the GUI thread."""
    from wormtrail.core.imaging.warmup import warm_up_view_kernels  # imports numba

    warm_up_view_kernels()
    try:
        return Volume.from_series(series, phase_index, progress)
    except MemoryError:
        raise WormtrailError(
            t"There is not enough memory for a volume of {series.slice_count} slices "
            t"of {series.column_count} by {series.row_count} pixels."
        ) from None
