"""The actions that open the PACS dialogs."""

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.pacs import PacsController
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import import_module_modally
from wormtrail.app.widgets.factories import create_action
from wormtrail.app.widgets.modal_dialogs import open_dialog


class PacsActions(QObject):
    def __init__(self, session: Session, controller: PacsController, parent: QWidget) -> None:
        super().__init__(parent)
        self._session, self._controller, self._dialog_parent = session, controller, parent
        self.search_action = create_action(
            self, "Open from a PACS…", self._open_search_dialog, "cloud-download-outline"
        )
        self.send_action = create_action(
            self, "Send to a PACS…", self._open_send_dialog, "cloud-upload-outline"
        )
        session.selection.image_changed.connect(self._update_actions)
        self._update_actions()

    def _open_search_dialog(self) -> None:
        import_module_modally("wormtrail.app.dialogs.pacs.search")
        from wormtrail.app.dialogs.pacs.search import SearchDialog

        open_dialog(SearchDialog(self._dialog_parent, self._session.redactor, self._controller))

    def _open_send_dialog(self) -> None:
        import_module_modally("wormtrail.app.dialogs.pacs.send")
        from wormtrail.app.dialogs.pacs.send import SendDialog

        if case_id := self._session.selection.case_id:
            open_dialog(SendDialog(self._dialog_parent, self._session, self._controller, case_id))

    def _update_actions(self) -> None:
        self.send_action.setEnabled(self._session.selection.case_id is not None)
