"""The open project, as a source of Qt signals."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.thread import ProgressToken
from wormtrail.core.project.project import Project
from wormtrail.core.project.record_store import ChangeSet


class Document(QObject):
    """Holds the open project, and runs slow edits off the GUI thread."""

    replaced = Signal()
    """Emitted after the open project is replaced."""
    changed = Signal(ChangeSet)
    """Emitted after each edit, undo and redo."""

    def __init__(self, project: Project, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.project = project
        project.add_listener(self._emit_change)

    def replace_project(self, project: Project) -> None:
        """Switch to `project`. The caller closes the previous project."""
        self.project = project
        project.add_listener(self._emit_change)
        self.replaced.emit()

    def run_on_working_copy[Result](self, title: str, function: Callable[[Project], Result]) -> Result:
        """Run `function` on a working copy as a modal task, then adopt the copy's changes.

        `function` runs in another thread, so it must not access a widget.
        """
        token = ProgressToken()
        with self.project.open_working_copy(token.report_progress) as working_copy:
            return run_modal_task(title, lambda _: function(working_copy), token)

    def apply_edit[Result](
        self,
        label: str,
        function: Callable[[Project], Result],
        *,
        undoable: bool = True,
        merge_with: ChangeSet | None = None,
    ) -> Result:
        """Run `function` on a working copy as one undo step, to write many records or an image."""

        def run_in_step(working_copy: Project) -> Result:
            with working_copy.step(label, undoable=undoable, merge_with=merge_with):
                return function(working_copy)

        return self.run_on_working_copy(label, run_in_step)

    def _emit_change(self, change: ChangeSet) -> None:
        self.changed.emit(change)
