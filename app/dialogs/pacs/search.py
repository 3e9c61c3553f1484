"""The dialog that searches a PACS, and starts the retrieval of the selected studies or series."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QGridLayout, QLineEdit, QWidget

from wormtrail.app.controllers.pacs import PacsController
from wormtrail.app.dialogs.pacs.server_selector import ServerSelector
from wormtrail.app.dialogs.pacs.study_tree import StudyTree
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.app.widgets.modal_dialogs import ask_confirmation
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.client import PacsClient
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.query import NO_MATCH_MESSAGE, StudyQuery, describe_truncation, parse_date
from wormtrail.core.io.pacs.records import Matches, StudyRecord
from wormtrail.core.messages import Message, MessageSource
from wormtrail.core.workflows.pacs import RetrievalRequest, get_study_store


class SearchDialog(QDialog):
    """It connects only when the user searches, expands a study or retrieves."""

    def __init__(self, parent: QWidget, redactor: Redactor, controller: PacsController) -> None:
        server_selector = ServerSelector(redactor, controller)  # Raises if the server list is unreadable.
        super().__init__(parent)
        self.setWindowTitle("Open from a PACS")
        self._redactor, self._controller, self._store = redactor, controller, get_study_store()
        self.server_selector = server_selector
        self.name_edit = QLineEdit(placeholderText="Family name, given name")
        self.id_edit, self.accession_edit = QLineEdit(), QLineEdit()
        self.first_date_edit = QLineEdit(placeholderText="YYYY-MM-DD")
        self.last_date_edit = QLineEdit(placeholderText="YYYY-MM-DD")
        self.modality_edit = QLineEdit(placeholderText="Any")
        for line_edit in (self.name_edit, self.id_edit, self.accession_edit) if redactor.is_enabled else ():
            line_edit.setEchoMode(QLineEdit.EchoMode.Password)
        self.search_button = create_button("Search", self._search_studies, "magnify")
        self.retrieve_button = create_button("Retrieve", self._retrieve_selection, "download", primary=True)
        self.study_tree = StudyTree(hide_identity=redactor.is_enabled)
        self.message_label, self.storage_label = create_label(), create_label(role="muted", wrap=False)
        self.worker, self._usage_worker = Worker(self), Worker(self)
        self._build_layout()
        self.worker.failed.connect(self._handle_failure)
        self.worker.cancelled.connect(self.study_tree.collapse_unlisted_studies)
        self.finished.connect(self.worker.cancel)
        self.finished.connect(self._usage_worker.cancel)
        self.server_selector.changed.connect(self._reset_results)
        self.study_tree.series_requested.connect(self._list_series)
        self.study_tree.itemSelectionChanged.connect(self._update_buttons)
        self.study_tree.itemDoubleClicked.connect(self._retrieve_selection)
        self._reset_results()
        self._update_storage_label()
        self.name_edit.setFocus()
        self.resize(min(1040, parent.width() - 60), min(600, parent.height() - 60))

    def _build_layout(self) -> None:
        grid = QGridLayout()
        for column, (title, line_edit, stretch) in enumerate(
            (
                ("Patient", self.name_edit, 5),
                ("Patient ID", self.id_edit, 3),
                ("Accession number", self.accession_edit, 3),
                ("From", self.first_date_edit, 3),
                ("To", self.last_date_edit, 3),
                ("Modality", self.modality_edit, 2),
            )
        ):
            line_edit.setAccessibleName(title)
            grid.addWidget(create_label(title, "muted", wrap=False), 0, column)
            grid.addWidget(line_edit, 1, column)
            grid.setColumnStretch(column, stretch)
        grid.addWidget(self.search_button, 1, grid.columnCount())
        self.search_button.setDefault(True)
        footer = create_row(
            self.storage_label,
            create_button("Show the folder", self._show_storage_directory),
            create_button("Clear…", self._clear_storage),
            None,
            create_button("Close", self.reject),
            self.retrieve_button,
        )
        server_row = create_row(create_label("Server", wrap=False), self.server_selector)
        server_row.setStretch(1, 1)
        progress_widget = ProgressWidget(self.worker)
        self.setLayout(
            create_column(
                server_row, grid, self.study_tree, self.message_label, progress_widget, footer, margin=14
            )
        )

    def _reset_results(self) -> None:
        self.worker.cancel()
        self.study_tree.show_studies([], {})
        has_server = self.server_selector.server is not None
        self._show_message(
            "" if has_server else "Add a server first. Until then, Wormtrail connects to nothing."
        )
        self._update_buttons()

    def _update_buttons(self) -> None:
        self.search_button.setEnabled(self.server_selector.server is not None)
        self.retrieve_button.setEnabled(bool(self.study_tree.selectedItems()))

    def _search_studies(self) -> None:
        def search_and_count(client: PacsClient) -> tuple[Matches[StudyRecord], dict[StudyRecord, int]]:
            matches = client.search_studies(query)
            return matches, {study: store.count_instances(study.study_uid) for study in matches.items}

        self._reset_results()
        store = self._store
        try:
            query = StudyQuery(
                self.name_edit.text(),
                self.id_edit.text(),
                self.accession_edit.text(),
                parse_date(self.first_date_edit.text()),
                parse_date(self.last_date_edit.text()),
                self.modality_edit.text(),
            )
        except WormtrailError as error:
            self._show_message(error.message)
            return
        self._start_query("Searching", search_and_count, lambda result: self._show_studies(*result))

    def _list_series(self, study: StudyRecord) -> None:
        on_success = partial(self.study_tree.show_series, study)
        self._start_query(
            "Listing the series", lambda client: client.list_series(study.study_uid), on_success
        )
        self.study_tree.collapse_unlisted_studies(study if self.worker.is_busy else None)

    def _start_query[Result](
        self, activity: str, run_query: Callable[[PacsClient], Result], on_success: Callable[[Result], None]
    ) -> None:
        def connect_and_query(task: TaskThread) -> Result:
            assert login
            task.report_progress(0, activity)
            with open_client(login, task.raise_if_cancelled) as client:
                return run_query(client)

        if login := self.server_selector.obtain_login():
            self.worker.start(connect_and_query, on_success)

    def _show_studies(self, matches: Matches[StudyRecord], local_counts: dict[StudyRecord, int]) -> None:
        self.study_tree.show_studies(matches.items, local_counts)
        if matches.is_truncated:
            self._show_message(describe_truncation(len(matches.items)))
        elif not matches.items:
            self._show_message(NO_MATCH_MESSAGE)

    def _handle_failure(self, message: Message) -> None:
        self.server_selector.forget_entered_secret()
        self.study_tree.collapse_unlisted_studies()
        self._show_message(message)

    def _retrieve_selection(self) -> None:
        selection = self.study_tree.get_selection()
        if selection and (login := self.server_selector.obtain_login()):
            self.accept()
            self._controller.retrieve_studies([RetrievalRequest(login, *item) for item in selection.items()])

    def _update_storage_label(self) -> None:
        store = self._store
        self._usage_worker.start(
            lambda _: store.describe_usage(),
            lambda usage: self.storage_label.setText(f"On this computer: {usage}"),
        )

    def _show_storage_directory(self) -> None:
        self._store.create_root()
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(self._store.root)):
            self._show_message(t"The retrieved studies are in {self._store.root}.")

    def _clear_storage(self) -> None:
        question = self._redactor.format_message(
            t"Delete all retrieved studies from {self._store.root}? Projects keep their outlines, and show "
            t"the images again after you retrieve the studies again."
        )
        if not ask_confirmation(self, question, "Delete"):
            return
        self._reset_results()
        try:
            run_modal_task("Deleting the retrieved studies", lambda _: self._store.delete_studies())
        except WormtrailError as error:
            self._show_message(error.message)
        self._update_storage_label()

    def _show_message(self, message: MessageSource) -> None:
        self.message_label.setText(self._redactor.format_message(message))
