"""The dialog that previews the report, edits its name and comments, and saves it as a PDF."""

from dataclasses import replace
from functools import partial
from typing import override

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QCheckBox, QDialog, QLabel, QLineEdit, QPlainTextEdit, QScrollArea, QWidget

from wormtrail.app.dialogs.file_chooser import save_and_close_dialog
from wormtrail.app.reports.builder import build_report, format_report_heading
from wormtrail.app.reports.layout import PAGE_SIZE
from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.app.runtime.preferences import open_preferences
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.canvas import ImageCanvas
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.errors import WormtrailError
from wormtrail.core.project.file_names import format_file_stem
from wormtrail.core.project.state import ReportSignature, get_report_signature, set_report_signature

_FORM_WIDTH_PX = 280
_PREVIEW_DELAY_MS = 300
_MAX_AUTHOR_LENGTH = 200


class ReportDialog(QDialog):
    """Reports on the case in `pane`. The constructor raises `WormtrailError` if it has no outlines."""

    def __init__(self, parent: QWidget, pane: ImageCanvas) -> None:
        if pane.loaded_image is None:
            raise WormtrailError("The current case has no outlines to report. Segment or draw one first.")
        project, case_id = pane.session.project.create_snapshot(), pane.loaded_image.place.case
        display_state = replace(pane.display_state) if pane.image else None
        self.report = run_modal_task(
            "Report", lambda progress: build_report(project, case_id, progress, display_state)
        )
        super().__init__(parent)
        self.setWindowTitle("Report")
        self._session, self._project, self._case_id = pane.session, project, case_id
        stored_signature = get_report_signature(project, case_id)
        default_author = str(open_preferences().value(PreferenceKey.REPORT_AUTHOR, ""))
        self.author_edit = QLineEdit(stored_signature.author or default_author, maxLength=_MAX_AUTHOR_LENGTH)
        self.comments_edit = QPlainTextEdit(stored_signature.comments, tabChangesFocus=True)
        self._initial_signature = self._signature
        self.identity_checkbox = QCheckBox("Include the patient's identity")
        self.identity_checkbox.setEnabled(not pane.session.redactor.is_enabled)
        self.message_label = create_label("Check that no name is burned into the images.", "muted")
        self._scroll_area = QScrollArea(alignment=Qt.AlignmentFlag.AlignHCenter)
        self._scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(create_column(create_row(self._scroll_area, self._create_form()), margin=14))
        self.resize(round(PAGE_SIZE.width()) + _FORM_WIDTH_PX + 56, round(0.92 * parent.height()))
        self._preview_worker = Worker(self)
        self._preview_timer = QTimer(self, singleShot=True, interval=_PREVIEW_DELAY_MS)
        self._preview_timer.timeout.connect(self._start_preview)
        self.author_edit.textChanged.connect(self._schedule_preview)
        self.comments_edit.textChanged.connect(self._schedule_preview)
        self.identity_checkbox.toggled.connect(self._start_preview)
        self._start_preview()
        (self.comments_edit if self.author_edit.text() else self.author_edit).setFocus()

    @property
    def _signature(self) -> ReportSignature:
        return ReportSignature(self.author_edit.text().strip(), self.comments_edit.toPlainText().strip())

    @override
    def done(self, result: int) -> None:
        """Store the name and comments if the user saved the report or edited them."""
        self._preview_timer.stop()
        self._preview_worker.cancel()
        signature = self._signature
        super().done(result)
        if result == QDialog.DialogCode.Accepted or signature != self._initial_signature:
            open_preferences().setValue(PreferenceKey.REPORT_AUTHOR, signature.author)
            set_report_signature(self._session.project, self._case_id, signature)

    def _create_form(self) -> QWidget:
        save_button = create_button("Save as PDF…", self._save_pdf, primary=True)
        save_button.setDefault(True)
        close_button = create_button("Close", self.reject)
        close_button.setAutoDefault(False)
        form = QWidget()
        form.setFixedWidth(_FORM_WIDTH_PX)
        form.setLayout(
            create_column(
                create_label("Your name"),
                self.author_edit,
                create_label("Comments"),
                self.comments_edit,
                self.identity_checkbox,
                self.message_label,
                create_row(None, close_button, save_button),
            )
        )
        return form

    def _schedule_preview(self) -> None:
        self._preview_timer.start()

    def _start_preview(self) -> None:
        report, signature, scale = self.report, self._signature, self.devicePixelRatioF()
        format_heading = self._create_heading_formatter()
        self._preview_worker.start(
            lambda _: report.render_preview(format_heading(), signature, scale), self._show_pages
        )

    def _create_heading_formatter(self) -> partial[list[str]]:
        """Return a function for a worker thread, because the identifiers are read from the files."""
        include_identity = self.identity_checkbox.isChecked()
        return partial(format_report_heading, self._project, self._case_id, include_identity=include_identity)

    def _show_pages(self, pages: list[QImage]) -> None:
        labels = []
        for page in pages:
            page.setDevicePixelRatio(self.devicePixelRatioF())
            labels.append(QLabel(pixmap=QPixmap.fromImage(page)))
        container, scroll_bar = QWidget(), self._scroll_area.verticalScrollBar()
        container.setLayout(create_column(*labels))
        scroll_position = scroll_bar.value()
        self._scroll_area.setWidget(container)
        scroll_bar.setValue(scroll_position)

    def _save_pdf(self) -> None:
        report, signature, format_heading = self.report, self._signature, self._create_heading_formatter()
        save_and_close_dialog(
            self,
            self._session,
            f"{format_file_stem(self._project.cases[self._case_id])}_report.pdf",
            "PDF document",
            lambda: report.render_pdf(format_heading(), signature),
            self.message_label,
        )
