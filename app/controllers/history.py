"""Undo and redo."""

from collections.abc import Callable, Sequence
from itertools import chain

from PySide6.QtCore import QObject

from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.session.session import Session
from wormtrail.core.messages import MessageSource
from wormtrail.core.project.project import Project
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import OutlineKey


class HistoryController(QObject):
    def __init__(self, session: Session, segmentation: SegmentationController) -> None:
        super().__init__(session.document)
        self._session, self._segmentation = session, segmentation

    @property
    def can_undo(self) -> bool:
        return bool(self._session.project.undo_label) or self._segmentation.is_busy

    @property
    def can_redo(self) -> bool:
        return bool(self._session.project.redo_label)

    def undo(self) -> None:
        """Undo the latest step. A search that is running or animating counts as that step."""
        if self._segmentation.is_busy:
            self._segmentation.cancel_search()
        else:
            self._apply_history_step("Undo", t"Undone: {self._session.project.undo_label}", Project.undo)

    def redo(self) -> None:
        self._apply_history_step("Redo", t"Redone: {self._session.project.redo_label}", Project.redo)

    def _apply_history_step(
        self, title: str, status: MessageSource, operation: Callable[[Project], ChangeSet]
    ) -> None:
        change = self._session.document.run_on_working_copy(title, operation)
        self._session.notifier.show_status(status)
        self._reveal_change(change.outline_keys)

    def _reveal_change(self, keys: Sequence[OutlineKey]) -> None:
        """Select a changed outline, preferably on the current image, to make the change visible."""
        session, place = self._session, self._session.selection.place
        if session.selection.outline_key in keys:
            return
        for key in chain((key for key in keys if key.place == place), keys):
            if session.project.contains_key(key):
                session.navigator.go_to(key.place)
                session.selection.select_structure(key.structure_id)
                return
