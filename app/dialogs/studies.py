"""The file choosers for opening and relinking studies."""

from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.studies import StudyController
from wormtrail.app.dialogs.file_chooser import FileChooser
from wormtrail.app.session.redaction import Redactor


class StudyPrompts:
    """Prompts for paths, and passes them to `StudyController`."""

    def __init__(self, redactor: Redactor, studies: StudyController, parent: QWidget) -> None:
        self._redactor, self._studies, self._parent = redactor, studies, parent

    def choose_files(self) -> None:
        if paths := self._create_chooser("Open DICOM, NIfTI, NRRD, image or ZIP files").select_files():
            self._studies.open_studies(paths)

    def choose_directory(self) -> None:
        if directory := self._create_chooser("Open all studies in a folder").select_directory():
            self._studies.open_studies([directory])

    def choose_relink_directory(self) -> None:
        if directory := self._create_chooser("Select the studies' new folder").select_directory():
            self._studies.relink_studies(directory)

    def _create_chooser(self, title: str) -> FileChooser:
        return FileChooser(self._redactor, self._parent, title)
