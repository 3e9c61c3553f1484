"""Creating, opening, saving and closing project files."""

from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject

from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.core.project import user_data
from wormtrail.core.project.database import PROJECT_SUFFIX
from wormtrail.core.project.project import Project
from wormtrail.core.project.record_store import ChangeSet


def is_project_path(path: Path) -> bool:
    return path.suffix.lower() == PROJECT_SUFFIX


def format_project_title(path: Path) -> str:
    """Return the file's stem, or the modification time of an autosaved project."""
    if not user_data.is_unnamed(path):
        return path.stem
    return f"Autosaved project of {datetime.fromtimestamp(path.stat().st_mtime):%d %b %Y, %H:%M}"


class ProjectController(QObject):
    """Every edit is saved immediately, so a project has unsaved changes only after a write error.

    Closing or replacing the project discards such changes. `ProjectPrompts` asks for confirmation first.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self._session = session

    def create_project(self) -> None:
        self._replace_project(run_modal_task("New project", lambda _: Project.create()))

    def open_project(self, path: Path) -> None:
        """Switch to the project at `path`. Raise `ProjectNotEditableError` if only a copy can be opened."""
        self._replace_project(run_modal_task("Open the project", partial(Project.open, path)))

    def open_project_copy(self, path: Path) -> None:
        """Switch to an unnamed project that contains the readable records of the project at `path`."""
        project, is_complete = run_modal_task("Open a copy", partial(Project.open_copy, path))
        self._replace_project(project)
        if not is_complete:
            self._session.notifier.show_warning(
                t"Some records of {path} could not be read. The copy contains all readable records."
            )

    def save_project(self) -> None:
        self._session.project.save()
        self._session.notifier.show_status("The project is saved. Each edit is saved automatically.")

    def save_project_as(self, path: Path) -> None:
        run_modal_task("Save the project", partial(self._session.project.save_as, path))
        # No record has changed, but the project's name and save state have.
        self._session.document.changed.emit(ChangeSet({}))
        self._session.notifier.show_status("Saved. Each further edit is saved to that file automatically.")

    def delete_autosaved_project(self, path: Path) -> None:
        run_modal_task(
            "Delete the project", lambda progress: Project.open(path, progress).close(discard=True)
        )

    def close_project(self) -> None:
        _close_project(self._session.project)

    def _replace_project(self, project: Project) -> None:
        session, previous_project = self._session, self._session.project
        session.document.replace_project(project)
        if cases := project.cases.list_all():
            session.navigator.open_case(cases[0].id)
        _close_project(previous_project)
        if previous_project.is_unnamed and previous_project.has_user_data:
            session.notifier.show_status("The previous project is autosaved under File > Recent projects.")


def _close_project(project: Project) -> None:
    run_modal_task("Close the project", lambda _: project.close(discard=bool(project.save_error)))
