"""The dialog that exports outlines."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFormLayout,
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from wormtrail.app.dialogs.path_selector import PathMode, PathSelector
from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.app.runtime.preferences import open_preferences
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.icons import create_swatch_icon
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.app.widgets.modal_dialogs import ask_confirmation
from wormtrail.core.io.annotations.export import ExportFormat, OutputExistsError
from wormtrail.core.messages import MessageSource
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import SourceFormat
from wormtrail.core.project.records import Structure
from wormtrail.core.text import format_count
from wormtrail.core.workflows.export import ExportRequest, ExportScope, ExportSummary

_FORMAT_TITLES_AND_NOTES = {
    ExportFormat.SEG: ("DICOM SEG", "For a PACS or 3D Slicer. It contains the images' patient identity."),
    ExportFormat.RTSTRUCT: ("DICOM RTSTRUCT", "For planning systems. It contains the patient's identity."),
    ExportFormat.SR: (
        "DICOM structured report",
        "Coded measurements (TID 1500), with their SEG. It contains the patient's identity.",
    ),
    ExportFormat.NIFTI: ("NIfTI masks", "One volume per structure, on the image grid."),
    ExportFormat.LABEL_MAP: ("NIfTI label map", "All structures in one volume. They must not overlap."),
    ExportFormat.NRRD: (
        "3D Slicer segmentation (.seg.nrrd)",
        "All structures, with names, colors and overlaps.",
    ),
    ExportFormat.STL: ("STL surfaces", "One closed, smoothed surface per structure, in mm (LPS)."),
    ExportFormat.PNG: ("PNG masks", "One binary image per outline."),
    ExportFormat.JSON: ("JSON contours", "The exact contours, with their status and origin."),
}
_DEFAULT_FORMATS = {
    SourceFormat.DICOM: ExportFormat.SEG,
    SourceFormat.NIFTI: ExportFormat.NIFTI,
    SourceFormat.NRRD: ExportFormat.NIFTI,
    SourceFormat.METAIMAGE: ExportFormat.NIFTI,
    SourceFormat.RASTER: ExportFormat.PNG,
}
_MAX_NOTE_COUNT = 3
SCOPE_TITLES = {
    ExportScope.CURRENT_SERIES: "This series",
    ExportScope.CURRENT_IMAGE: "This image",
    ExportScope.ALL_SERIES: "All series",
}


class ExportDialog(QDialog):
    """Summarizes the selected export as the options change, and writes it in the background."""

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export outlines")
        self.setMinimumWidth(500)
        self._session, project = session, session.project
        self._structures = [
            structure
            for structure in project.structures.list_all()
            if project.outlines.count_for_structure(structure.id)
        ]
        self.scope_combo = _create_scope_combo(session)
        self.structure_list = _create_structure_list(self._structures)
        self.unreviewed_checkbox = QCheckBox("Include unreviewed outlines")
        series = session.selection.series
        self.format_combo = _create_format_combo(
            _DEFAULT_FORMATS[series.source_format] if series else ExportFormat.PNG
        )
        self.directory_selector = PathSelector(
            session.redactor, "Export to", "Select a folder", PathMode.DIRECTORY
        )
        if last_directory := open_preferences().value(PreferenceKey.EXPORT_DIRECTORY):
            self.directory_selector.set_paths([Path(str(last_directory))])
        self.image_names_checkbox = QCheckBox("Name the files after the images")
        self.image_names_checkbox.setChecked(
            not session.redactor.is_enabled
            and bool(open_preferences().value(PreferenceKey.EXPORT_WITH_IMAGE_NAMES, False, bool))
        )
        self.file_name_label = create_label(role="muted")
        self._format_note_label = create_label(role="muted")
        self.summary_label = create_label()
        self.error_label = create_label(role="warning")
        self.worker = Worker(self)
        self.export_button = create_button("Export", self._handle_export_click, "export", primary=True)
        self.export_button.setDefault(True)
        self._build_layout()
        self.worker.failed.connect(self._show_error)
        self.worker.busy_changed.connect(self.export_button.setDisabled)
        self.rejected.connect(self.worker.cancel)
        for signal in (
            self.scope_combo.currentIndexChanged,
            self.format_combo.currentIndexChanged,
            self.structure_list.itemChanged,
            self.unreviewed_checkbox.toggled,
            self.image_names_checkbox.toggled,
        ):
            signal.connect(self._update_summary)
        self._update_summary()

    def _build_layout(self) -> None:
        form = QFormLayout()
        form.addRow("Images", self.scope_combo)
        form.addRow("Structures", self.structure_list)
        form.addRow("", self.unreviewed_checkbox)
        form.addRow("Format", self.format_combo)
        form.addRow("", self._format_note_label)
        form.addRow("Folder", self.directory_selector)
        form.addRow("", self.image_names_checkbox)
        form.addRow("", self.file_name_label)
        progress_widget = ProgressWidget(self.worker)
        buttons = create_row(None, create_button("Cancel", self.reject), self.export_button)
        self.setLayout(
            create_column(
                form, self.summary_label, self.error_label, progress_widget, None, buttons, margin=14
            )
        )

    def _create_request(self) -> ExportRequest:
        checked_structures = [
            structure
            for row, structure in enumerate(self._structures)
            if self.structure_list.item(row).checkState() == Qt.CheckState.Checked
        ]
        return ExportRequest(
            self._session.project.create_snapshot(),
            self._session.selection.place,
            ExportScope(self.scope_combo.currentData()),
            checked_structures,
            self.unreviewed_checkbox.isChecked(),
            ExportFormat(self.format_combo.currentData()),
            self.image_names_checkbox.isChecked(),
        )

    def _update_summary(self) -> None:
        request = self._create_request()
        summary = run_modal_task("Counting the outlines", lambda _: request.summarize_output())
        self._format_note_label.setText(_FORMAT_TITLES_AND_NOTES[request.output_format][1])
        self.summary_label.setText(_format_summary(summary, include_unreviewed=request.include_unreviewed))
        self.file_name_label.setText(_format_file_name_note(request, summary))
        self._show_error(summary.unsupported_reason)
        self.export_button.setEnabled(summary.series_count > 0 and not summary.unsupported_reason)

    def _show_error(self, message: MessageSource) -> None:
        self.error_label.setText(self._session.redactor.format_message(message))

    def _handle_export_click(self) -> None:
        selector = self.directory_selector
        selector.commit_text()
        if not selector.paths:
            selector.browse_for_directory()
        if selector.paths and selector.paths[0].is_absolute():
            self._start_export(self._create_request(), selector.paths[0], overwrite=False)
        else:
            self._show_error("Select an output directory, or enter its absolute path.")

    def _start_export(self, request: ExportRequest, output_directory: Path, *, overwrite: bool) -> None:
        def write_output(task: TaskThread) -> list[Path] | OutputExistsError:
            try:
                return request.write_output(output_directory, task.report_progress, overwrite=overwrite)
            except OutputExistsError as error:
                return error

        self.error_label.clear()
        self.worker.start(write_output, lambda result: self._finish_export(request, output_directory, result))

    def _finish_export(
        self, request: ExportRequest, output_directory: Path, result: list[Path] | OutputExistsError
    ) -> None:
        if isinstance(result, OutputExistsError):
            if ask_confirmation(self, self._session.redactor.format_message(result.message), "Replace"):
                self._start_export(request, output_directory, overwrite=True)
            return
        open_preferences().setValue(PreferenceKey.EXPORT_DIRECTORY, str(output_directory))
        open_preferences().setValue(PreferenceKey.EXPORT_WITH_IMAGE_NAMES, request.use_image_names)
        self._session.notifier.show_status(
            t"Wrote {format_count(len(result), 'file')} in {output_directory}."
        )
        self.accept()


def _create_scope_combo(session: Session) -> QComboBox:
    """List the applicable scopes. The default is the current series, unless it has no outline to export."""
    series, case_id = session.selection.series, session.selection.case_id
    scopes = [ExportScope.CURRENT_SERIES] if series else []
    if series and series.slice_count * series.phase_count > 1:
        scopes.append(ExportScope.CURRENT_IMAGE)
    combo_box = QComboBox()
    for scope in (*scopes, ExportScope.ALL_SERIES):
        combo_box.addItem(SCOPE_TITLES[scope], scope.value)
    if case_id and session.project.outlines.count_case_statuses(case_id).keys() <= {ReviewStatus.REJECTED}:
        combo_box.setCurrentText(SCOPE_TITLES[ExportScope.ALL_SERIES])
    return combo_box


def _create_format_combo(default_format: ExportFormat) -> QComboBox:
    combo_box = QComboBox()
    for export_format, (title, _) in _FORMAT_TITLES_AND_NOTES.items():
        combo_box.addItem(title, export_format.value)
    combo_box.setCurrentIndex(combo_box.findData(default_format.value))
    return combo_box


def _create_structure_list(structures: list[Structure]) -> QListWidget:
    list_widget = QListWidget()
    list_widget.setSelectionMode(QListWidget.SelectionMode.NoSelection)
    for structure in structures:
        item = QListWidgetItem(create_swatch_icon(structure.color), structure.name, list_widget)
        item.setCheckState(Qt.CheckState.Checked)
    visible_row_count = min(max(len(structures), 1), 6)
    list_widget.setFixedHeight(visible_row_count * max(list_widget.sizeHintForRow(0), 20) + 6)
    return list_widget


def _format_file_name_note(request: ExportRequest, summary: ExportSummary) -> str:
    if request.use_image_names:
        return "An image's file name may identify the patient. DICOM series are named by an ID."
    example_name = f"{summary.first_file_stem}{request.output_format.extension}"
    return f"File names such as {example_name}" if summary.first_file_stem else ""


def _format_summary(summary: ExportSummary, *, include_unreviewed: bool) -> str:
    text = "Nothing to export."
    if summary.series_count:
        outline_text = format_count(summary.outline_count, "outline")
        text = f"{outline_text} on {format_count(summary.series_count, 'series')}."
    if summary.unreviewed_count:
        text += (
            f" {'Included' if include_unreviewed else 'Excluded'}: {summary.unreviewed_count:,} unreviewed."
        )
    other_count = len(summary.notes) - _MAX_NOTE_COUNT
    other_notes = (
        [f"The results table has {format_count(other_count, 'more note')}."] if other_count > 0 else []
    )
    return " ".join((text, *summary.notes[:_MAX_NOTE_COUNT], *other_notes))
