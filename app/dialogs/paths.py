"""Opening paths from the command line or from a drop, which may be projects or studies."""

from collections.abc import Sequence
from pathlib import Path

from wormtrail.app.controllers.projects import is_project_path
from wormtrail.app.controllers.studies import StudyController
from wormtrail.app.dialogs.projects import ProjectPrompts
from wormtrail.app.session.notifications import Notifier


class PathOpener:
    def __init__(self, notifier: Notifier, project_prompts: ProjectPrompts, studies: StudyController) -> None:
        self._notifier, self._project_prompts, self._studies = notifier, project_prompts, studies

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Switch to the first project in `paths`, if any, and then add the other files as studies."""
        if project_path := next(filter(is_project_path, paths), None):
            with self._notifier.report_errors():
                self._project_prompts.open_project(project_path)
        if study_paths := [path for path in paths if not is_project_path(path)]:
            self._studies.open_studies(study_paths)
