"""A path field with browse buttons."""

import os
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from wormtrail.app.dialogs.file_chooser import FileChooser
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.widgets.factories import create_button
from wormtrail.app.widgets.layouts import create_row


class PathMode(Enum):
    FILE = auto()
    DIRECTORY = auto()
    DIRECTORY_OR_FILES = auto()


class PathSelector(QWidget):
    """Holds a directory or files. While identity is hidden, the text is masked like a password."""

    changed = Signal()

    def __init__(self, redactor: Redactor, title: str, placeholder: str, mode: PathMode) -> None:
        super().__init__()
        self.paths: list[Path] = []
        self._chooser = FileChooser(redactor, self, title)
        self.line_edit = QLineEdit(placeholderText=placeholder, clearButtonEnabled=True)
        self.line_edit.setAccessibleName(title)
        if redactor.is_enabled:
            self.line_edit.setEchoMode(QLineEdit.EchoMode.Password)
        self.line_edit.editingFinished.connect(self.commit_text)
        self.line_edit.textEdited.connect(lambda text: None if text else self.set_paths([]))
        buttons_by_mode = {
            PathMode.FILE: {"File…": self._browse_for_file},
            PathMode.DIRECTORY: {"Browse…": self.browse_for_directory},
            PathMode.DIRECTORY_OR_FILES: {
                "Folder…": self.browse_for_directory,
                "Files…": self._browse_for_files,
            },
        }
        buttons = [create_button(text, on_click) for text, on_click in buttons_by_mode[mode].items()]
        for button in buttons:
            button.setAutoDefault(False)
        self.setLayout(create_row(self.line_edit, *buttons))

    def set_paths(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths)
        self.line_edit.setText(f"{len(paths)} files" if len(paths) > 1 else "".join(map(str, paths)))
        self.changed.emit()

    def commit_text(self) -> None:
        """Set `paths` from the text, if the user has edited it."""
        if self.line_edit.isModified():
            text = self.line_edit.text().strip().strip('"')
            # `Path.expanduser` raises if the text starts with an unknown ~user.
            self.set_paths([Path(os.path.expanduser(text))] if text else [])  # noqa: PTH111

    def browse_for_directory(self) -> None:
        if directory := self._chooser.select_directory(self._get_initial_directory()):
            self.set_paths([directory])

    def _browse_for_file(self) -> None:
        if file := self._chooser.select_file(self._get_initial_directory()):
            self.set_paths([file])

    def _browse_for_files(self) -> None:
        if files := self._chooser.select_files(self._get_initial_directory()):
            self.set_paths(files)

    def _get_initial_directory(self) -> str:
        return str(self.paths[0].parent) if self.paths else ""
