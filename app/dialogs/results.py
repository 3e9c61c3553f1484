"""The dialog that displays the results table with its summary and histogram, and saves the table."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QWidget

from wormtrail.app.controllers.results import CohortResults
from wormtrail.app.dialogs.file_chooser import save_and_close_dialog
from wormtrail.app.dialogs.results_view import ResultsView
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.column_titles import format_column_title
from wormtrail.app.widgets.factories import create_button, create_combo_box, create_label
from wormtrail.app.widgets.histogram import HistogramView, format_cell_number
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.errors import WormtrailError
from wormtrail.core.measure.results_table import ResultsTable
from wormtrail.core.messages import Message
from wormtrail.core.project.records import Place
from wormtrail.core.project.results import ResultsTableBuilder
from wormtrail.core.text import format_count


class ResultsDialog(QDialog):
    """Measures in the background. The constructor raises `WormtrailError` if the project has no outlines."""

    def __init__(self, parent: QWidget, session: Session) -> None:
        if not len(session.project.outlines):
            raise WormtrailError("The project has no outlines to measure. Segment or draw one first.")
        super().__init__(parent)
        self.setWindowTitle("Results table")
        self._session, self._project = session, session.project.create_snapshot()
        self._results: CohortResults | None = None
        self.results_view = ResultsView()
        self.histogram = HistogramView(self._get_case_name)
        self.structure_combo, self.column_combo = create_combo_box({}), create_combo_box({})
        for combo_box in (self.structure_combo, self.column_combo):
            combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
            combo_box.currentIndexChanged.connect(self._update_histogram)
        self.distribution_label = create_label(role="muted", wrap=False)
        self.identifiers_checkbox = QCheckBox("Include patient identifiers and file names")
        self.identifiers_checkbox.setToolTip("Otherwise, a saved table identifies a case only by its number.")
        self.identifiers_checkbox.setEnabled(not session.redactor.is_enabled)
        self.lesions_checkbox = QCheckBox("Add a row for each lesion")
        self.lesions_checkbox.setToolTip("A lesion is a connected part of a structure.")
        self.message_label = create_label(role="muted")
        self.worker = Worker(self)
        self.worker.failed.connect(self._show_error)
        self._create_layout()
        self.resize(parent.size() * 0.92)
        self.results_view.row_activated.connect(self._open_row)
        self.results_view.sorted.connect(self._select_column)
        self.histogram.outlier_clicked.connect(self._open_row)
        self.identifiers_checkbox.toggled.connect(self._start_measurement)
        self.lesions_checkbox.toggled.connect(self._start_measurement)
        self.finished.connect(self.worker.cancel)
        self._start_measurement()

    @property
    def table(self) -> ResultsTable | None:
        """The table to save, or None while it is being measured."""
        return self._results.table if self._results else None

    def _create_layout(self) -> None:
        csv_button = create_button("Save as CSV…", lambda: self._save_table("results.csv", "CSV table"))
        xlsx_button = create_button(
            "Save as XLSX…", lambda: self._save_table("results.xlsx", "Excel workbook"), primary=True
        )
        xlsx_button.setDefault(True)
        self._save_buttons = csv_button, xlsx_button
        close_button = create_button("Close", self.reject)
        layout = create_column(
            self.results_view,
            create_row(self.structure_combo, self.column_combo, self.distribution_label, None),
            self.histogram,
            ProgressWidget(self.worker),
            self.message_label,
            create_row(
                self.lesions_checkbox, self.identifiers_checkbox, None, close_button, *self._save_buttons
            ),
            margin=14,
        )
        layout.setStretchFactor(self.results_view, 1)
        self.setLayout(layout)

    def _start_measurement(self) -> None:
        project, format_name = self._project.create_snapshot(), self._session.case_names.format_name
        build_table = partial(
            ResultsTableBuilder(project).build_table,
            include_identifiers=self.identifiers_checkbox.isChecked(),
            include_lesions=self.lesions_checkbox.isChecked(),
        )

        def measure_cohort(task: TaskThread) -> CohortResults:
            return CohortResults(build_table(task.report_progress), project, format_name)

        self._show_results(None)
        self.worker.start(measure_cohort, self._show_results)

    def _show_error(self, message: Message) -> None:
        self.message_label.setText(self._session.redactor.format_message(message))

    def _show_results(self, results: CohortResults | None) -> None:
        self._results = results
        self.results_view.set_results(results)
        for button in self._save_buttons:
            button.setEnabled(results is not None)
        if results:
            names = [name for name, summaries in results.summaries.items() if summaries]
            _replace_items(self.structure_combo, {name: name for name in names})
            titles = {column: format_column_title(column) for column in results.measurement_columns}
            _replace_items(self.column_combo, titles)
            self.message_label.setText(_format_row_summary(results))
        self._update_histogram()

    def _select_column(self, column: str) -> None:
        if (index := self.column_combo.findData(column)) >= 0:
            self.column_combo.setCurrentIndex(index)

    def _update_histogram(self) -> None:
        summaries = (
            self._results.summaries.get(self.structure_combo.currentData(), {}) if self._results else {}
        )
        summary = summaries.get(self.column_combo.currentData())
        self.histogram.set_summary(summary)
        text = ""
        if summary:
            values = summary.values_by_row.values()
            median, minimum, maximum = map(format_cell_number, (summary.median, min(values), max(values)))
            text = f"{format_count(len(values), 'case')}, median {median}, range {minimum} to {maximum}."
            if summary.outlier_rows:
                text += (
                    f" {format_count(len(summary.outlier_rows), 'outlier')}: click a dot to open its case."
                )
        self.distribution_label.setText(text)

    def _get_case_name(self, row: int) -> str:
        return str(self._results.cells["name"][row]) if self._results else ""

    def _open_row(self, row: int) -> None:
        """Close the dialog, and show the key image and the structure of `row`."""
        assert self._results
        cells, case_id, session = self._results.cells, self._results.cases[row].id, self._session
        numbers = (cells[column][row] if column in cells else None for column in ("key_slice", "key_phase"))
        slice_index, phase = (int(number or 1) - 1 for number in numbers)
        if structure := session.project.structures.find_by_name(str(cells["structure"][row])):
            session.selection.select_structure(structure.id)
        session.navigator.go_to(Place(case_id, slice_index, phase))
        self.reject()

    def _save_table(self, default_name: str, file_type: str) -> None:
        if self.table:
            encode_table = partial(self.table.to_bytes, Path(default_name))
            save_and_close_dialog(
                self, self._session, default_name, file_type, encode_table, self.message_label
            )


def _replace_items(combo_box: QComboBox, titles_by_value: dict[str, str]) -> None:
    """Replace the items of `combo_box` without a signal, and select the previous value if it remains."""
    previous_value = combo_box.currentData()
    with QSignalBlocker(combo_box):
        combo_box.clear()
        for value, title in titles_by_value.items():
            combo_box.addItem(title, value)
        combo_box.setCurrentIndex(max(combo_box.findData(previous_value), 0))


def _format_row_summary(results: CohortResults) -> str:
    row_count = len(results.table.rows)
    sentences = [f"{format_count(row_count, 'row')}. Double-click one to open its case."]
    if provisional_count := sum(map(results.is_provisional, range(row_count))):
        sentences.append(
            f"The {provisional_count:,} in amber are provisional: their outlines need review. "
            "The summary includes them."
        )
    if "area_px2" in results.cells:
        sentences.append("For millimeters, use Measure > Set the pixel spacing.")
    return " ".join(sentences)
