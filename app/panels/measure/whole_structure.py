"""The measurements that read every outlined image, which are too slow to recompute per mouse event."""

from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from wormtrail.app.reports.formatting import SCREEN_COLORS, format_measurements_html, format_notes_html
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput, SourceState
from wormtrail.core.measure.summary import measure_whole_structure
from wormtrail.core.project.measurement import find_source_state

# The debounce interval exceeds the interval between cine frames or consecutive brush strokes.
_DEBOUNCE_MS = 500


class _Request(NamedTuple):
    measurement_input: MeasurementInput
    structure: MeasuredStructure
    phase_index: int


class WholeStructureMeasurer(QObject):
    """Measures after its input has been unchanged for `_DEBOUNCE_MS`."""

    changed = Signal(str)
    """The results as HTML, or an empty string while they are stale."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.worker = Worker(self)
        self._request: _Request | None = None
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._start_measurement)

    def request_measurement(
        self, measurement_input: MeasurementInput, structure: MeasuredStructure | None, phase_index: int
    ) -> None:
        """Schedule a measurement, unless it equals the latest one."""
        request = _Request(measurement_input, structure, phase_index) if structure else None
        if request != self._request:
            self.clear_results()
            self._request = request
            self._debounce_timer.start()

    def clear_results(self) -> None:
        self._request = None
        self._debounce_timer.stop()
        self.worker.cancel()
        self.changed.emit("")

    def _start_measurement(self) -> None:
        if request := self._request:
            self.worker.start(lambda task: _format_results(request, task), self.changed.emit)


def _format_results(request: _Request, task: TaskThread) -> str:
    measurement_input, structure, phase_index = request
    indices = [index for index in structure.outlines if index[1] == phase_index]
    source_state = find_source_state(measurement_input.series, indices, task.report_progress)
    if source_state is not SourceState.UNCHANGED:
        return format_notes_html([source_state.note], SCREEN_COLORS)
    if measurement_input.series.slice_count < 2:
        return ""
    groups = measure_whole_structure(measurement_input, structure, phase_index, task.report_progress)
    return "".join(format_measurements_html(group, SCREEN_COLORS) for group in groups)
