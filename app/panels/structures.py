"""The list of structures, with the review status of each on the current image."""

from typing import override

from PySide6.QtCore import QEvent, QObject, QSignalBlocker, Qt
from PySide6.QtGui import QColor, QMouseEvent
from PySide6.QtWidgets import QColorDialog, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.display_names import STATUS_STYLES
from wormtrail.app.widgets.factories import (
    configure_flat_tree,
    create_action,
    create_label,
    create_tool_button,
)
from wormtrail.app.widgets.icons import create_swatch_icon, get_icon
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.app.widgets.modal_dialogs import ask_confirmation
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import RecordType, Structure
from wormtrail.core.text import format_count

_PRESS_EVENT_TYPES = (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)
_ID_ROLE = Qt.ItemDataRole.UserRole
_VISIBILITY_COLUMN, _VISIBILITY_COLUMN_WIDTH_PX = 2, 28
_MIN_VISIBLE_ROWS, _MAX_VISIBLE_ROWS = 2, 6


class StructurePanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._selection = session, session.selection
        self.tree = self._create_tree()
        self._placeholder_label = create_label(
            "A structure is an organ or region to outline, such as a lung. Add one, or start outlining.",
            "muted",
        )
        self.add_action = create_action(self, "Add a structure", self._add_structure, "plus")
        self.delete_action = create_action(
            self, "Delete the structure", self._delete_structure, "delete-outline"
        )
        self._edit_actions = (
            create_action(self, "Rename", self._open_name_editor, "pencil-outline"),
            create_action(self, "Change the color", self._choose_color, "palette-outline"),
            self.delete_action,
        )
        add_button = create_tool_button(self.add_action)
        add_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        header = create_row(add_button, None, *map(create_tool_button, self._edit_actions))
        header.setSpacing(0)
        self.setLayout(create_column(header, self.tree, self._placeholder_label))
        session.document.changed.connect(self._handle_project_change)
        session.selection.structure_changed.connect(self._update_rows)
        session.view_state.visibility_changed.connect(self._update_rows)
        session.selection.image_changed.connect(self._update_statuses)
        self._update_rows()

    def select_adjacent_structure(self, offset: int) -> None:
        """Move the selection by `offset` rows, wrapping around."""
        structure_ids = [structure.id for structure in self._session.project.structures.list_all()]
        if current_id := self._selection.structure_id:
            index = (structure_ids.index(current_id) + offset) % len(structure_ids)
            self._selection.select_structure(structure_ids[index])

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Toggle the visibility on a press in its column, without selecting or renaming the structure."""
        if isinstance(event, QMouseEvent) and event.type() in _PRESS_EVENT_TYPES:
            index = self.tree.indexAt(event.position().toPoint())
            if index.column() == _VISIBILITY_COLUMN:
                structure_id, view_state = index.siblingAtColumn(0).data(_ID_ROLE), self._session.view_state
                view_state.set_structure_visible(
                    structure_id, structure_id in view_state.hidden_structure_ids
                )
                return True
        return False

    def _create_tree(self) -> QTreeWidget:
        tree = configure_flat_tree(QTreeWidget())
        tree.setColumnCount(3)
        tree.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        tree.header().setStretchLastSection(False)
        tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        tree.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        tree.header().setMinimumSectionSize(0)
        tree.header().resizeSection(_VISIBILITY_COLUMN, _VISIBILITY_COLUMN_WIDTH_PX)
        tree.viewport().installEventFilter(self)
        tree.currentItemChanged.connect(self._select_item)
        tree.itemDoubleClicked.connect(self._open_name_editor)
        tree.itemChanged.connect(self._rename_structure)
        tree.itemDelegate().closeEditor.connect(self._session.view_state.focus_requested)
        return tree

    def _handle_project_change(self, change: ChangeSet) -> None:
        if change.affects_record_types(RecordType.STRUCTURE):
            self._update_rows()
        else:
            self._update_statuses()

    def _update_rows(self) -> None:
        """Update the items in place, because this method also runs while an item is clicked or edited."""
        structures = self._session.project.structures.list_all()
        with QSignalBlocker(self.tree):
            while self.tree.topLevelItemCount() > len(structures):
                self.tree.takeTopLevelItem(len(structures))
            for index, structure in enumerate(structures):
                item = self.tree.topLevelItem(index) or QTreeWidgetItem(self.tree)
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
                item.setData(0, _ID_ROLE, structure.id)
                item.setText(0, structure.name)
                item.setIcon(0, create_swatch_icon(structure.color))
                is_hidden = structure.id in self._session.view_state.hidden_structure_ids
                icon = (
                    get_icon("eye-off-outline", theme.WARNING)
                    if is_hidden
                    else get_icon("eye-outline", theme.MUTED)
                )
                item.setIcon(_VISIBILITY_COLUMN, icon)
                item.setToolTip(
                    _VISIBILITY_COLUMN, "Show the structure" if is_hidden else "Hide the structure"
                )
                if structure.id == self._selection.structure_id:
                    self.tree.setCurrentItem(item)
        row_count = min(max(len(structures), _MIN_VISIBLE_ROWS), _MAX_VISIBLE_ROWS)
        self.tree.setFixedHeight(row_count * max(self.tree.sizeHintForRow(0), 0) + 4)
        self.tree.setVisible(bool(structures))
        self._placeholder_label.setVisible(not structures)
        for action in self._edit_actions:
            action.setEnabled(bool(structures))
        self._update_statuses()

    def _update_statuses(self) -> None:
        place = self._selection.place
        outlines = self._session.project.outlines.get_for_image(place) if place else {}
        with QSignalBlocker(self.tree):
            for item in filter(None, map(self.tree.topLevelItem, range(self.tree.topLevelItemCount()))):
                outline = outlines.get(item.data(0, _ID_ROLE))
                text, color = STATUS_STYLES[outline.status] if outline else ("", theme.MUTED)
                item.setText(1, text)
                item.setForeground(1, QColor(color))

    def _select_item(self, item: QTreeWidgetItem | None) -> None:
        if item:
            self._selection.select_structure(item.data(0, _ID_ROLE))

    def _add_structure(self) -> None:
        # Commit any open name editor. The button does not take the focus, so it would stay open.
        self.tree.setFocus()
        self._selection.select_structure(self._session.project.structures.add())
        self._open_name_editor()

    def _open_name_editor(self) -> None:
        if (item := self.tree.currentItem()) and self.tree.state() != QTreeWidget.State.EditingState:
            self.tree.editItem(item, 0)

    def _rename_structure(self, item: QTreeWidgetItem) -> None:
        with self._session.notifier.report_errors():
            self._session.project.structures.update(item.data(0, _ID_ROLE), name=item.text(0))
        self._update_rows()

    def _choose_color(self) -> None:
        if structure := self._selection.structure:
            color = QColorDialog.getColor(QColor(structure.color), self, "Structure color")
            if color.isValid():
                self._session.project.structures.update(structure.id, color=color.name())

    def _delete_structure(self) -> None:
        if (structure := self._selection.structure) and self._confirm_deletion(structure):
            self._session.document.apply_edit(
                "Delete structure", lambda working_copy: working_copy.structures.remove(structure.id)
            )

    def _confirm_deletion(self, structure: Structure) -> bool:
        outline_count = self._session.project.outlines.count_for_structure(structure.id)
        question = f'Delete "{structure.name}" with its {format_count(outline_count, "outline")}?'
        return not outline_count or ask_confirmation(self, question, "Delete")
