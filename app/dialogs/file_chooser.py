"""The system's file dialogs, and saving content to the selected path."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QDialog, QFileDialog, QLabel, QWidget

from wormtrail.app.session.redaction import Redactor
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.widgets.modal_dialogs import ask_confirmation
from wormtrail.core.errors import WormtrailError
from wormtrail.core.progress import ProgressCallback

_DISCLOSURE_WARNING = (
    "Identity is hidden, but the file chooser shows the names of files and folders, which may be patients'."
)


class FileChooser:
    """The system's dialogs cannot be redacted, so they need confirmation while identity is hidden.

    Each method returns None, or an empty list, if the user cancels.
    """

    def __init__(self, redactor: Redactor, parent: QWidget, title: str) -> None:
        self._redactor, self._parent, self._title = redactor, parent, title

    def select_directory(self, initial_directory: str = "") -> Path | None:
        if not self._confirm_disclosure():
            return None
        name = QFileDialog.getExistingDirectory(self._parent, self._title, initial_directory)
        return Path(name) if name else None

    def select_file(self, initial_directory: str = "", name_filter: str = "") -> Path | None:
        if not self._confirm_disclosure():
            return None
        name, _ = QFileDialog.getOpenFileName(self._parent, self._title, initial_directory, name_filter)
        return Path(name) if name else None

    def select_files(self, initial_directory: str = "") -> list[Path]:
        if not self._confirm_disclosure():
            return []
        names, _ = QFileDialog.getOpenFileNames(self._parent, self._title, initial_directory)
        return [Path(name) for name in names]

    def select_save_path(self, default_name: str, file_type: str) -> Path | None:
        """Return a path with the suffix of `default_name`. The user confirms any overwrite first."""
        if not self._confirm_disclosure():
            return None
        suffix = Path(default_name).suffix
        name, _ = QFileDialog.getSaveFileName(
            self._parent, self._title, default_name, f"{file_type} (*{suffix})"
        )
        if not name:
            return None
        if name.lower().endswith(suffix):
            return Path(name)
        # The dialog confirmed overwriting only for the name as typed, without `suffix`.
        path = Path(name + suffix)
        question = self._redactor.format_message(t"Replace {path}?")
        return path if not path.exists() or ask_confirmation(self._parent, question, "Replace") else None

    def _confirm_disclosure(self) -> bool:
        return not self._redactor.is_enabled or ask_confirmation(
            self._parent, _DISCLOSURE_WARNING, "Show the chooser"
        )


def save_content(session: Session, path: Path, encode_content: Callable[[], bytes]) -> None:
    """Write the result of `encode_content`, which runs in another thread, to `path`.

    An existing file is replaced. Raises `WormtrailError` if that file is one of the project's images.
    """

    def write_content(progress: ProgressCallback) -> None:
        from wormtrail.core.workflows.export import write_export  # Slow to import.

        files = {path.name: encode_content()}
        # Listing the series of a large project is slow, and a new file cannot be one of its images.
        source_series = session.project.cases.list_stored_series() if path.exists() else []
        write_export(path.parent, files, source_series, overwrite=True, progress=progress)

    run_modal_task("Saving", write_content)
    session.notifier.show_status("Saved." if session.redactor.is_enabled else t"Saved {path.name:path}.")


def save_and_close_dialog(
    dialog: QDialog,
    session: Session,
    default_name: str,
    file_type: str,
    encode_content: Callable[[], bytes],
    error_label: QLabel,
) -> None:
    """Ask for a path, save to it and accept `dialog`. On failure, show the error in `error_label` instead."""
    chooser = FileChooser(session.redactor, dialog, dialog.windowTitle())
    if path := chooser.select_save_path(default_name, file_type):
        try:
            save_content(session, path, encode_content)
        except WormtrailError as error:
            error_label.setText(session.redactor.format_message(error.message))
        else:
            dialog.accept()
