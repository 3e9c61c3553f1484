"""The study browser's widget."""

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtWidgets import QLineEdit, QTreeView, QWidget

from wormtrail.app.controllers.studies import StudyController
from wormtrail.app.panels.browser.model import StudyListModel
from wormtrail.app.panels.browser.rows import BrowserRowDelegate
from wormtrail.app.panels.browser.thumbnail_cache import ThumbnailCache
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.widgets.factories import configure_flat_tree, create_action, create_label
from wormtrail.app.widgets.layouts import create_column
from wormtrail.app.widgets.modal_dialogs import ask_confirmation
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import RecordType
from wormtrail.core.text import format_count


class StudyBrowser(QWidget):
    def __init__(self, session: Session, studies: StudyController) -> None:
        super().__init__()
        self._session = session
        self.list_model = StudyListModel(session.document, session.redactor, session.case_names, self)
        self._selected_case_id = ""
        """The case that is displayed or loading."""
        self.search_edit = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search_edit.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.search_edit.textChanged.connect(self._apply_filter)
        self.search_edit.returnPressed.connect(self._open_first_match)
        self.thumbnail_cache = ThumbnailCache(session.document)
        self._delegate = BrowserRowDelegate(session.document, self.thumbnail_cache, self)
        self.remove_action = create_action(
            self, "Remove the series from the project", self._remove_case, "playlist-remove"
        )
        self.tree = self._create_tree()
        self._placeholder_label = create_label(role="muted")
        progress_widget = ProgressWidget(studies.worker)
        self.setLayout(
            create_column(self.search_edit, progress_widget, self._placeholder_label, self.tree, margin=6)
        )
        self.thumbnail_cache.thumbnail_loaded.connect(self.tree.viewport().update)
        session.document.replaced.connect(self._reset_browser)
        session.document.changed.connect(self._handle_project_change)
        session.redactor.changed.connect(self._clear_search)
        session.case_names.patients_loaded.connect(self._apply_filter)
        session.selection.series_changed.connect(self._handle_series_change)
        self._reset_browser()

    def open_adjacent_case(self, offset: int) -> None:
        """Open the case that is `offset` positions from the selected one in the filtered list."""
        case_ids = list(self.list_model.row_by_case)
        index = case_ids.index(self._selected_case_id) + offset if self._selected_case_id in case_ids else 0
        if 0 <= index < len(case_ids):
            self._open_case(case_ids[index])
        elif case_ids:
            self._session.notifier.show_status(t"This is the {'last' if offset > 0 else 'first'} case.")

    def scroll_to_selected_case(self) -> None:
        self.tree.scrollTo(self.tree.currentIndex())

    def _create_tree(self) -> QTreeView:
        tree = configure_flat_tree(QTreeView())
        tree.setModel(self.list_model)
        tree.setEditTriggers(QTreeView.EditTrigger.NoEditTriggers)
        tree.setMouseTracking(True)
        tree.setItemDelegate(self._delegate)
        tree.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        tree.addAction(self.remove_action)
        tree.pressed.connect(self._open_row)
        tree.activated.connect(self._open_row)
        return tree

    def _reset_browser(self) -> None:
        self.thumbnail_cache.evict_thumbnails()
        self.search_edit.clear()
        self._reload_cases()

    def _clear_search(self) -> None:
        """Clear the search text, which may be a patient's name."""
        self.search_edit.clear()
        self._apply_filter()

    def _handle_project_change(self, change: ChangeSet) -> None:
        if change.affects_record_types(RecordType.CASE):
            self.thumbnail_cache.evict_thumbnails(change.keys[RecordType.CASE])
            self._reload_cases()
        self.tree.viewport().update()

    def _reload_cases(self) -> None:
        self.list_model.rebuild_groups()
        self._apply_filter()

    def _apply_filter(self) -> None:
        search_terms = self.search_edit.text().casefold().split()
        scroll_bar = self.tree.verticalScrollBar()
        scroll_position, had_current_row = scroll_bar.value(), self.tree.currentIndex().isValid()
        self.list_model.apply_filter(search_terms)
        self._highlight_selected_case()
        if had_current_row:
            self.tree.doItemsLayout()
            scroll_bar.setValue(scroll_position)
        self._placeholder_label.setText(
            "No series matches." if search_terms else "The studies that you open are listed here."
        )
        self._placeholder_label.setVisible(not self.list_model.row_by_case)

    def _handle_series_change(self) -> None:
        self._selected_case_id = self._session.selection.case_id or ""
        self._highlight_selected_case()

    def _highlight_selected_case(self) -> None:
        self.remove_action.setEnabled(self._selected_case_id in self._session.project.cases)
        row = self.list_model.row_by_case.get(self._selected_case_id, -1)
        self.tree.setCurrentIndex(self.list_model.index(row))

    def _open_case(self, case_id: str) -> None:
        self._session.navigator.open_case(case_id)
        self._selected_case_id = case_id
        self._highlight_selected_case()

    def _open_row(self, index: QModelIndex) -> None:
        self._open_case(self.list_model.get_case_id(index))

    def _open_first_match(self) -> None:
        if case_id := next(iter(self.list_model.row_by_case), None):
            self._open_case(case_id)
            self._session.view_state.focus_requested.emit()

    def _remove_case(self) -> None:
        case_id = self._selected_case_id
        outline_count = self._session.project.outlines.count_case_statuses(case_id).total()
        question = (
            f"Remove this series and its {format_count(outline_count, 'outline')}? Its files are not deleted."
        )
        if not outline_count or ask_confirmation(self, question, "Remove"):
            self._session.document.apply_edit(
                "Remove study", lambda working_copy: working_copy.cases.remove(case_id)
            )
