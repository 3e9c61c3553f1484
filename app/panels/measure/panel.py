"""The measurements of the current case and structure, recomputed in the background after each change."""

from typing import NamedTuple, override

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QLabel, QWidget

from wormtrail.app.panels.measure.options import CaseOptionsForm, StructureOptionsForm
from wormtrail.app.panels.measure.readout import CaseReadout
from wormtrail.app.panels.measure.whole_structure import WholeStructureMeasurer
from wormtrail.app.plots.volume_curve import VolumeCurvePlot
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.messages import Message, MessageSource
from wormtrail.core.project.measurement import build_measurement_input

# Changes within this interval are coalesced into one measurement.
_DEBOUNCE_MS = 15
_NO_MEASUREMENTS_TEXT = "Outline a structure to see its measurements here."


class _Measurements(NamedTuple):
    case_readout: CaseReadout
    phase_index: int
    volume_html: str
    image_html: str
    comparison_html: str


class MeasurementPanel(QWidget):
    """Measures only while it is visible."""

    def __init__(self, session: Session, results_table_action: QAction, report_action: QAction) -> None:
        super().__init__()
        self._session = session
        self._case_readout: CaseReadout | None = None
        self._is_case_stale = self._is_image_stale = True
        self.worker = Worker(self)
        self._whole_structure = WholeStructureMeasurer(self)
        self._placeholder_message = Message()
        self._placeholder_label = create_label(role="muted")
        self.notes_label = _create_html_label()
        self.case_label = _create_html_label()
        self.volume_label = _create_html_label()
        self.whole_structure_label = _create_html_label()
        self.image_label = _create_html_label()
        self.comparison_label = _create_html_label()
        self.curve_plot = VolumeCurvePlot()
        self.case_options = CaseOptionsForm(session)
        self.structure_options = StructureOptionsForm(session)
        export_buttons = create_row(
            create_button("Results table…", results_table_action.trigger, "table"),
            create_button("Report…", report_action.trigger, "file-pdf-box"),
        )
        self.setLayout(
            create_column(
                self._placeholder_label,
                self.notes_label,
                self.case_label,
                self.curve_plot,
                self.case_options,
                self.volume_label,
                self.whole_structure_label,
                self.image_label,
                self.structure_options,
                self.comparison_label,
                export_buttons,
                None,
                margin=8,
            )
        )
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._start_measurement)
        self.worker.failed.connect(self._clear_measurements)
        self._whole_structure.changed.connect(self._show_whole_structure)
        self.case_label.linkActivated.connect(self._go_to_linked_image)
        self.curve_plot.phase_selected.connect(self._go_to_phase)
        self.structure_options.comparison_combo.activated.connect(self._mark_image_stale)
        session.redactor.changed.connect(self._format_placeholder)
        session.document.changed.connect(self._mark_case_stale)
        session.selection.series_changed.connect(self._reset_measurements)
        session.selection.structure_changed.connect(self._reset_measurements)
        session.selection.image_changed.connect(self._mark_image_stale)

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._reset_measurements()

    def _go_to_phase(self, phase_index: int) -> None:
        self._session.navigator.scroll_to(phase_index=phase_index)

    def _go_to_linked_image(self, link: str) -> None:
        self._session.navigator.scroll_to(*map(int, link.split(",")))

    def _reset_measurements(self) -> None:
        """Clear immediately, so that the values of another case or structure are never displayed."""
        self.worker.cancel()
        self._clear_measurements()
        self._mark_case_stale()

    def _clear_measurements(self, reason: MessageSource = "") -> None:
        self._case_readout = None
        self.curve_plot.set_curve(None)
        for label in (
            self.notes_label,
            self.case_label,
            self.volume_label,
            self.image_label,
            self.comparison_label,
        ):
            _set_html(label, "")
        self._whole_structure.clear_results()
        self.case_options.hide()
        self._show_placeholder(reason)

    def _show_placeholder(self, message: MessageSource) -> None:
        self._placeholder_message = Message(message)
        self._format_placeholder()
        self._placeholder_label.setVisible(bool(self._placeholder_message))

    def _format_placeholder(self) -> None:
        self._placeholder_label.setText(self._session.redactor.format_message(self._placeholder_message))

    def _mark_case_stale(self) -> None:
        self._is_case_stale = True
        self._mark_image_stale()

    def _mark_image_stale(self) -> None:
        self._is_image_stale = True
        if place := self._session.selection.place:
            self.curve_plot.set_current_phase(place.phase)
        if self.isVisible() and not (self.worker.is_busy or self._debounce_timer.isActive()):
            self._debounce_timer.start()

    def _start_measurement(self) -> None:
        selection, place = self._session.selection, self._session.selection.place
        cached_readout = None if self._is_case_stale else self._case_readout
        self._is_case_stale = self._is_image_stale = False
        if cached_readout is None:
            self.structure_options.show_options()
        if place is None:
            self._clear_measurements(_NO_MEASUREMENTS_TEXT)
            return
        project = self._session.project.create_snapshot()
        structure_name = self._get_structure_name(selection.structure_id)
        other_id = self.structure_options.comparison_combo.currentData()
        other_name = self._get_structure_name(other_id) if selection.image else ""

        def compute_measurements(_: TaskThread) -> _Measurements:
            readout = cached_readout or CaseReadout.from_measurement_input(
                build_measurement_input(project, place.case), structure_name
            )
            return _Measurements(
                readout,
                place.phase,
                readout.format_volume_html(place.phase),
                readout.format_image_html(place.image_index),
                readout.format_comparison_html(place.image_index, other_name),
            )

        self.worker.start(compute_measurements, self._show_measurements)

    def _show_measurements(self, measurements: _Measurements) -> None:
        readout = measurements.case_readout
        if readout is not self._case_readout:
            self._case_readout = readout
            self.curve_plot.set_curve(readout.curve, readout.structure.name if readout.structure else "")
            self.case_options.show_options(
                readout.measurement_input,
                has_ventricle=readout.has_ventricle,
                has_diameters=readout.has_diameters,
            )
            self.case_options.show()
        has_measurements = readout.html or measurements.volume_html or measurements.image_html
        self._whole_structure.request_measurement(
            readout.measurement_input, readout.structure, measurements.phase_index
        )
        _set_html(self.notes_label, readout.notes_html if has_measurements else "")
        _set_html(self.case_label, readout.html)
        _set_html(self.volume_label, measurements.volume_html)
        _set_html(self.image_label, measurements.image_html)
        _set_html(self.comparison_label, measurements.comparison_html)
        self._show_placeholder("" if has_measurements else _NO_MEASUREMENTS_TEXT)
        if self._is_image_stale:
            self._debounce_timer.start()

    def _show_whole_structure(self, html: str) -> None:
        _set_html(self.whole_structure_label, html)

    def _get_structure_name(self, structure_id: str | None) -> str:
        structures = self._session.project.structures
        return structures[structure_id].name if structure_id and structure_id in structures else ""


def _create_html_label() -> QLabel:
    label = create_label()
    label.setTextFormat(Qt.TextFormat.RichText)
    label.setTextInteractionFlags(
        Qt.TextInteractionFlag.TextSelectableByMouse | Qt.TextInteractionFlag.LinksAccessibleByMouse
    )
    return label


def _set_html(label: QLabel, html: str) -> None:
    label.setText(html)
    label.setVisible(bool(html))
