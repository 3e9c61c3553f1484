"""The actions that open studies and manage project files."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu, QWidget

from wormtrail.app.dialogs.import_launcher import open_import_dialog
from wormtrail.app.dialogs.projects import ProjectPrompts
from wormtrail.app.dialogs.studies import StudyPrompts
from wormtrail.app.session.session import Session
from wormtrail.app.widgets.factories import create_action
from wormtrail.core.project import user_data


class FileActions(QObject):
    def __init__(
        self, session: Session, project_prompts: ProjectPrompts, study_prompts: StudyPrompts, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._project_prompts = project_prompts
        self.open_directory_action = create_action(
            self, "Open a folder…", study_prompts.choose_directory, "folder-open-outline", "Ctrl+O"
        )
        self.open_directory_action.setIconText("Open")
        self.open_actions = [
            self.open_directory_action,
            create_action(self, "Open files…", study_prompts.choose_files, "file-outline", "Ctrl+Shift+O"),
            create_action(self, "Import outlines…", partial(open_import_dialog, session, parent), "import"),
        ]
        self._recent_menu = QMenu("Recent projects", parent)
        self._recent_menu.setToolTipsVisible(True)
        self._recent_menu.aboutToShow.connect(self._populate_recent_menu)
        self.project_actions = [
            create_action(self, "New project", project_prompts.create_project, shortcuts="Ctrl+N"),
            create_action(self, "Open a project…", project_prompts.choose_project, shortcuts="Ctrl+P"),
            self._recent_menu.menuAction(),
            create_action(
                self, "Save the project", project_prompts.save_project, "content-save-outline", "Ctrl+S"
            ),
            create_action(
                self, "Save the project as…", project_prompts.save_project_as, shortcuts="Ctrl+Shift+S"
            ),
        ]
        self.relink_action = create_action(
            self, "Relink missing studies…", study_prompts.choose_relink_directory
        )
        self.quit_action = create_action(self, "Quit", parent.close, shortcuts="Ctrl+Q")

    def _populate_recent_menu(self) -> None:
        menu, recent_paths = self._recent_menu, user_data.load_recent_projects()
        menu.clear()
        for number, path in enumerate((*recent_paths, *user_data.find_recoverable_projects()), 1):
            title, tooltip = self._project_prompts.format_recent_project(path, number)
            menu.addAction(title, partial(self._project_prompts.open_project, path)).setToolTip(tooltip)
        menu.addSeparator()
        menu.addAction("Clear the list", user_data.clear_recent_projects).setEnabled(bool(recent_paths))
