"""The row of controls that selects, adds, edits and removes a PACS server."""

import html

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QInputDialog, QLineEdit, QWidget

from wormtrail.app.controllers.pacs import PacsController
from wormtrail.app.dialogs.pacs.server_editor import ServerEditor
from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.app.runtime.preferences import open_preferences
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.widgets.factories import create_button
from wormtrail.app.widgets.layouts import create_row
from wormtrail.app.widgets.modal_dialogs import ask_confirmation, open_dialog
from wormtrail.core.io.pacs.servers import PacsLogin, PacsServer
from wormtrail.core.workflows import pacs

_MIN_COMBO_CHARACTER_COUNT = 24


class ServerSelector(QWidget):
    changed = Signal()

    def __init__(self, redactor: Redactor, controller: PacsController) -> None:
        super().__init__()
        self._redactor, self._entered_logins = redactor, controller.entered_logins
        self._servers: list[PacsServer] = []
        self.combo_box = QComboBox(placeholderText="No server has been added")
        self.combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.combo_box.setMinimumContentsLength(_MIN_COMBO_CHARACTER_COUNT)
        add_button = create_button("Add…", lambda: self._open_editor(None))
        self._edit_button = create_button("Edit…", lambda: self._open_editor(self.server))
        self._remove_button = create_button("Remove", self._remove_server)
        for button in (add_button, self._edit_button, self._remove_button):
            button.setAutoDefault(False)
        layout = create_row(self.combo_box, add_button, self._edit_button, self._remove_button)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self._load_servers(str(open_preferences().value(PreferenceKey.PACS_SERVER, "")))
        self.combo_box.activated.connect(self._handle_selection)

    @property
    def server(self) -> PacsServer | None:
        return self._servers[self.combo_box.currentIndex()] if self._servers else None

    def obtain_login(self) -> PacsLogin | None:
        """Return the selected server's login, or None if the user declines to enter a missing secret."""
        if not (server := self.server):
            return None
        if login := self._entered_logins.get(server) or run_modal_task(
            "Keyring", lambda _: pacs.load_login(server)
        ):
            return login
        prompt = f"<p>{server.authentication.capitalize()} for {html.escape(server.description)}:</p>"
        secret, is_accepted = QInputDialog.getText(self, "Log in", prompt, QLineEdit.EchoMode.Password)
        if not (is_accepted and secret):
            return None
        self._entered_logins[server] = login = PacsLogin(server, secret)
        return login

    def forget_entered_secret(self) -> None:
        """Ask for the selected server's secret again, because it may have caused a failure."""
        if self.server:
            self._entered_logins.pop(self.server, None)

    def _load_servers(self, selected_name: str) -> None:
        self._servers = pacs.load_servers()
        names = [server.name for server in self._servers]
        self.combo_box.clear()
        self.combo_box.addItems([server.description for server in self._servers])
        self.combo_box.setCurrentIndex(names.index(selected_name) if selected_name in names else 0)
        self._edit_button.setEnabled(bool(names))
        self._remove_button.setEnabled(bool(names))

    def _handle_selection(self) -> None:
        open_preferences().setValue(PreferenceKey.PACS_SERVER, self.server.name if self.server else "")
        self.changed.emit()

    def _open_editor(self, server: PacsServer | None) -> None:
        editor = ServerEditor(self, self._redactor, server)
        editor.accepted.connect(lambda: self._select_saved_server(editor.saved_login))
        open_dialog(editor)

    def _select_saved_server(self, login: PacsLogin | None) -> None:
        assert login
        if login.secret:
            self._entered_logins[login.server] = login
        self._load_servers(login.server.name)
        self._handle_selection()

    def _remove_server(self) -> None:
        server = self.server
        if server and ask_confirmation(self, f"Remove {server.description} from the list?", "Remove"):
            self.forget_entered_secret()
            run_modal_task("Removing the server", lambda _: pacs.remove_server(server))
            self._load_servers("")
            self._handle_selection()
