"""The file choosers and confirmations that precede operations on project files."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.projects import ProjectController, format_project_title
from wormtrail.app.dialogs.file_chooser import FileChooser
from wormtrail.app.session.session import Session
from wormtrail.app.widgets.escaping import escape_mnemonics, escape_tooltip
from wormtrail.app.widgets.modal_dialogs import ask_confirmation
from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import MessageSource
from wormtrail.core.project import user_data
from wormtrail.core.project.database import PROJECT_SUFFIX, ProjectNotEditableError

_FILE_TYPE_NAME = "Wormtrail project"


class ProjectPrompts:
    """Prompts for an operation's paths and confirmations, and then calls `ProjectController`."""

    def __init__(self, session: Session, projects: ProjectController, parent: QWidget) -> None:
        self._session, self._projects, self._parent = session, projects, parent

    def create_project(self) -> None:
        if self.confirm_closing():
            self._projects.create_project()

    def choose_project(self) -> None:
        name_filter = f"{_FILE_TYPE_NAME} (*{PROJECT_SUFFIX})"
        if path := self._create_chooser("Open a project").select_file(name_filter=name_filter):
            self.open_project(path)

    def open_project(self, path: Path) -> bool:
        """Return whether the project at `path`, or a copy of it, is open afterwards."""
        if path.resolve() == self._session.project.path:
            return True
        if not self.confirm_closing():
            return False
        try:
            self._projects.open_project(path)
        except ProjectNotEditableError as error:
            if not self._ask_confirmation(t"{error}\n\nYou can work on a copy of it.", "Open a copy"):
                return False
            self._projects.open_project_copy(path)
        return True

    def save_project(self) -> None:
        if self._session.project.is_unnamed:
            self.save_project_as()
        else:
            self._projects.save_project()

    def save_project_as(self) -> None:
        name = "Project" if self._session.redactor.is_enabled else self._session.project.name
        chooser = self._create_chooser("Save the project")
        if path := chooser.select_save_path(name + PROJECT_SUFFIX, _FILE_TYPE_NAME):
            self._projects.save_project_as(path)

    def delete_autosaved_project(self, path: Path) -> bool:
        """Return whether the user confirmed the deletion."""
        is_confirmed = self._ask_confirmation(
            t"{format_project_title(path)}: delete it permanently?", "Delete"
        )
        if is_confirmed:
            self._projects.delete_autosaved_project(path)
        return is_confirmed

    def confirm_closing(self) -> bool:
        """Save the project. Return False if that fails and the user declines to discard the changes."""
        try:
            self._session.project.save()
        except WormtrailError as error:
            question = t"{error}\n\nThe latest changes will be lost. To keep them, cancel and use Save as."
            return self._ask_confirmation(question, "Discard the changes")
        return True

    def format_recent_project(self, path: Path, number: int) -> tuple[str, str]:
        """Return the escaped title and tooltip for entry `number` in a list of recent projects."""
        if self._session.redactor.is_enabled:
            return (format_project_title(path) if user_data.is_unnamed(path) else f"Project {number}"), ""
        return escape_mnemonics(format_project_title(path)), escape_tooltip(str(path))

    def _create_chooser(self, title: str) -> FileChooser:
        return FileChooser(self._session.redactor, self._parent, title)

    def _ask_confirmation(self, question: MessageSource, button_text: str) -> bool:
        return ask_confirmation(self._parent, self._session.redactor.format_message(question), button_text)
