"""Opening the outline import dialog, whose module is too slow to import at startup."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QDialog, QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import import_module_modally
from wormtrail.app.widgets.modal_dialogs import open_dialog


def open_import_dialog(session: Session, parent: QWidget, outline_paths: Sequence[Path] = ()) -> QDialog:
    """Open the dialog and return it. `outline_paths` are files or directories to preselect."""
    import_module_modally("wormtrail.app.dialogs.outline_import")
    from wormtrail.app.dialogs.outline_import import ImportDialog

    dialog = ImportDialog(session, parent)
    if outline_paths:
        dialog.outline_selector.set_paths(outline_paths)
    open_dialog(dialog)
    return dialog
