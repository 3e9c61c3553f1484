"""The dialog that shows what will be sent to a PACS, sends it, and lists each object's outcome."""

from collections import Counter
from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QCheckBox, QDialog, QFormLayout, QListWidget, QListWidgetItem, QWidget

from wormtrail.app.controllers.pacs import PacsController
from wormtrail.app.dialogs.pacs.server_selector import ServerSelector
from wormtrail.app.reports.builder import render_report_pdf
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.corner_annotations import format_patient_lines, format_study_lines, join_nonempty
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.icons import get_icon
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.records import StoreOutcome, StoreStatus
from wormtrail.core.io.pacs.sending import DEFAULT_RESULT_FORMATS, ResultFormat, iter_store_outcomes
from wormtrail.core.io.pacs.servers import PacsLogin
from wormtrail.core.messages import MessageSource
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.project.project import Project
from wormtrail.core.text import format_count
from wormtrail.core.workflows.pacs_results import CaseResults

_FORMAT_TITLES = {
    ResultFormat.SEG: "Segmentation (SEG)",
    ResultFormat.SR: "Measurements (structured report, with its SEG)",
    ResultFormat.PDF: "PDF report",
    ResultFormat.RTSTRUCT: "Contours for treatment planning (RTSTRUCT)",
}


class SendDialog(QDialog):
    """Sends the results of the case `case_id`."""

    def __init__(self, parent: QWidget, session: Session, controller: PacsController, case_id: str) -> None:
        snapshot = session.project.create_snapshot()
        self._results = run_modal_task(
            "Reading the results", lambda _: CaseResults.from_case(snapshot, case_id)
        )
        server_selector = ServerSelector(
            session.redactor, controller
        )  # Raises if the server list is unreadable.
        super().__init__(parent)
        self.setWindowTitle("Send to a PACS")
        self.setMinimumWidth(680)
        self._redactor, self.server_selector = session.redactor, server_selector
        self._failed_count = 0
        self.unreviewed_checkbox = QCheckBox("Also send the unreviewed structures, marked UNREVIEWED")
        self.format_checkboxes = {key: QCheckBox(title) for key, title in _FORMAT_TITLES.items()}
        self._requested_formats = set(DEFAULT_RESULT_FORMATS)
        self._reason_label, self.message_label = create_label(role="muted"), create_label()
        self.outcome_list = QListWidget()
        self.outcome_list.setWordWrap(True)
        self.outcome_list.setIconSize(QSize(16, 16))
        self.outcome_list.setMinimumHeight(130)
        self.outcome_list.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.worker = Worker(self)
        self.send_button = create_button("Send", self._send_results, "cloud-upload-outline", primary=True)
        self._options = QWidget()
        self._build_layout()
        self.worker.failed.connect(self._show_message)
        self.worker.cancelled.connect(self._handle_cancellation)
        self.worker.busy_changed.connect(self._update_controls)
        self.finished.connect(self.worker.cancel)
        self.server_selector.changed.connect(self._reset_outcomes)
        self.unreviewed_checkbox.toggled.connect(self._reset_outcomes)
        for result_format, checkbox in self.format_checkboxes.items():
            checkbox.clicked.connect(partial(self._toggle_format, result_format))
        self._reset_outcomes()

    def _build_layout(self) -> None:
        results, is_hidden = self._results, self._redactor.is_enabled
        case_name = self._redactor.format_case_name(results.project.cases[results.case_id])
        patient_lines = format_patient_lines(results.series.metadata, case_name, is_hidden)
        study_lines = format_study_lines(results.series, is_hidden)
        reviewed_names = [structure.name for structure in results.select_structures(include_unreviewed=False)]
        form = QFormLayout(self._options)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Patient", create_label(join_nonempty(*patient_lines, separator=" · ")))
        form.addRow("Series", create_label(join_nonempty(*study_lines, separator=" · ")))
        form.addRow("Destination", self.server_selector)
        form.addRow("Reviewed", create_label(", ".join(reviewed_names) or "None"))
        unreviewed_text = ", ".join(results.describe_unreviewed_structures())
        form.addRow(
            "Unreviewed", create_label(unreviewed_text or "None", "warning" if unreviewed_text else "")
        )
        form.addRow("", self.unreviewed_checkbox)
        form.setRowVisible(self.unreviewed_checkbox, bool(unreviewed_text))
        for row, checkbox in enumerate(self.format_checkboxes.values()):
            form.addRow("" if row else "Objects", checkbox)
        form.addRow("", self._reason_label)
        close_button = create_button("Close", self.reject)
        for button in (close_button, self.send_button):
            button.setAutoDefault(False)  # A stray Enter must not send, because sending cannot be undone.
        buttons = create_row(None, close_button, self.send_button)
        progress_widget = ProgressWidget(self.worker)
        self.setLayout(
            create_column(
                self._options, self.outcome_list, self.message_label, progress_widget, buttons, margin=14
            )
        )

    def _get_selected_formats(self) -> list[ResultFormat]:
        return [key for key, checkbox in self.format_checkboxes.items() if checkbox.isChecked()]

    def _toggle_format(self, result_format: ResultFormat, *_: object) -> None:
        self._requested_formats ^= {result_format}
        self._reset_outcomes()

    def _reset_outcomes(self) -> None:
        self.outcome_list.clear()
        self.outcome_list.hide()
        self.message_label.clear()
        self.send_button.setText("Send")
        self._failed_count = 0
        self._update_controls()

    def _update_controls(self) -> None:
        include_unreviewed = self.unreviewed_checkbox.isChecked()
        reasons = []
        for result_format, checkbox in self.format_checkboxes.items():
            reason = self._results.find_unavailable_reason(
                result_format, include_unreviewed=include_unreviewed
            )
            checkbox.setEnabled(not reason)
            checkbox.setChecked(result_format in self._requested_formats and not reason)
            if reason:
                reasons.append(reason)
        self._reason_label.setText(" ".join(dict.fromkeys(reasons)))
        self._options.setEnabled(not self.worker.is_busy)
        can_send = bool(self.server_selector.server and self._get_selected_formats())
        self.send_button.setEnabled(can_send and not self.worker.is_busy)

    def _send_results(self) -> None:
        if login := self.server_selector.obtain_login():
            self._reset_outcomes()
            formats, include_unreviewed = self._get_selected_formats(), self.unreviewed_checkbox.isChecked()
            send = partial(_build_and_send, self._results, formats, include_unreviewed, login)
            self.worker.start(send, self._finish_sending, lambda item: self._show_outcome(*item))

    def _show_outcome(self, title: str, outcome: StoreOutcome) -> None:
        is_clean = outcome.status in (StoreStatus.STORED, StoreStatus.ALREADY_STORED)
        icon = get_icon("check") if is_clean else get_icon("alert-outline", theme.WARNING)
        QListWidgetItem(icon, self._redactor.format_message(t"{title}. {outcome.message}"), self.outcome_list)
        self.outcome_list.show()
        self.outcome_list.scrollToBottom()
        self._failed_count += outcome.status is StoreStatus.FAILED

    def _finish_sending(self, object_count: int) -> None:
        total_text = format_count(object_count, "object")
        if self._failed_count:
            self.server_selector.forget_entered_secret()
            self.send_button.setText("Retry")
            self._show_message(t"{self._failed_count} of {total_text} failed. A retry sends no duplicate.")
        else:
            self._show_message(t"Done. The server has {total_text}.")

    def _handle_cancellation(self) -> None:
        self._show_message("Cancelled. The server may have stored some objects. A retry sends no duplicate.")

    def _show_message(self, message: MessageSource) -> None:
        self.message_label.setText(self._redactor.format_message(message))


def _build_and_send(
    results: CaseResults,
    formats: list[ResultFormat],
    include_unreviewed: bool,
    login: PacsLogin,
    task: TaskThread,
) -> int:
    """Send each object's (title, outcome) to the worker, and return the number of objects."""

    def render_pdf(project: Project, case_id: str, progress: ProgressCallback) -> bytes:
        return render_report_pdf(project, case_id, include_identity=True, progress=progress)

    objects = results.build_objects(
        formats, render_pdf, task.report_progress, include_unreviewed=include_unreviewed
    )
    total_counts, sent_counts = Counter(result.title for result in objects), Counter[str]()
    with open_client(login, task.raise_if_cancelled) as client:
        for result, outcome in iter_store_outcomes(client, objects, task.report_progress):
            title = result.title
            sent_counts[title] += 1
            if total_counts[title] > 1:  # A cine has one object per phase.
                title += f" {sent_counts[title]} of {total_counts[title]}"
            task.send_item((title if result.is_reviewed else f"{title}, unreviewed", outcome))
    return len(objects)
