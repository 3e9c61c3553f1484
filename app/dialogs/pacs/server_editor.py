"""The dialog that adds or edits a PACS server."""

from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QDialog, QDoubleSpinBox, QFormLayout, QLineEdit, QSpinBox, QWidget

from wormtrail.app.dialogs.path_selector import PathMode, PathSelector
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.factories import create_button, create_combo_box, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs import servers
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.servers import Authentication, PacsLogin, PacsProtocol, PacsServer
from wormtrail.core.messages import MessageSource
from wormtrail.core.workflows import pacs

_PROTOCOL_TITLES: dict[str, str] = {PacsProtocol.DICOMWEB: "DICOMweb", PacsProtocol.DIMSE: "Classic DICOM"}
_AUTHENTICATION_TITLES: dict[str, str] = {
    Authentication.NONE: "None",
    Authentication.PASSWORD: "User name and password",
    Authentication.TOKEN: "Bearer token",
}


class ServerEditor(QDialog):
    """Edits `server`, or a new server if it is None. It connects only when the user clicks Test."""

    def __init__(self, parent: QWidget, redactor: Redactor, server: PacsServer | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Edit the PACS server" if server else "Add a PACS server")
        self.setMinimumWidth(560)
        self._redactor, self._original = redactor, server
        self.saved_login: PacsLogin | None = None
        """The saved server with the secret that the user entered, which may be empty."""
        self.name_edit, self.address_edit, self.user_edit = QLineEdit(), QLineEdit(), QLineEdit()
        self.protocol_combo = create_combo_box(_PROTOCOL_TITLES)
        self.called_ae_edit, self.calling_ae_edit = QLineEdit(), QLineEdit(servers.DEFAULT_AE_TITLE)
        self.move_port_spin = QSpinBox(maximum=servers.MAX_PORT, prefix="C-MOVE to port ")
        self.move_port_spin.setSpecialValueText("C-GET")
        self.move_port_spin.setToolTip(
            "For C-MOVE, enter the port that the server has on record for this computer."
        )
        self.unencrypted_checkbox = QCheckBox("Connect without TLS: patient data is not encrypted")
        self.ca_selector = PathSelector(redactor, "Certificate authority", "The system's", PathMode.FILE)
        self.certificate_selector = PathSelector(
            redactor, "Certificate and private key", "None", PathMode.FILE
        )
        self.authentication_combo = create_combo_box(_AUTHENTICATION_TITLES)
        self.secret_edit = QLineEdit(
            placeholderText="Stored in the system's keyring. If empty, it is asked for."
        )
        self.secret_edit.setEchoMode(QLineEdit.EchoMode.Password)
        self.timeout_spin = QDoubleSpinBox(
            suffix=" s", decimals=0, minimum=1, maximum=servers.MAX_TIMEOUT_SECONDS
        )
        self.timeout_spin.setValue(servers.DEFAULT_TIMEOUT_SECONDS)
        self.message_label = create_label()
        self.worker = Worker(self)
        self._form = QFormLayout()
        self._build_layout()
        if server:
            self._show_server(server)
        self.worker.failed.connect(self._show_message)
        self.finished.connect(self.worker.cancel)
        self.protocol_combo.currentIndexChanged.connect(self._update_rows)
        self.authentication_combo.currentIndexChanged.connect(self._update_rows)
        self.unencrypted_checkbox.toggled.connect(self._update_rows)
        self._update_rows()

    def _build_layout(self) -> None:
        for title, field in (
            ("Name", self.name_edit),
            ("Protocol", self.protocol_combo),
            ("Address", self.address_edit),
            ("Server's AE title", self.called_ae_edit),
            ("This computer's AE title", self.calling_ae_edit),
            ("Retrieve by", self.move_port_spin),
            ("", self.unencrypted_checkbox),
            ("Trusted authority (PEM)", self.ca_selector),
            ("Client certificate (PEM)", self.certificate_selector),
            ("Login", self.authentication_combo),
            ("User name", self.user_edit),
            ("Password or token", self.secret_edit),
            ("Timeout", self.timeout_spin),
        ):
            self._form.addRow(title, field)
        save_button = create_button("Save", self._save_server, primary=True)
        save_button.setDefault(True)
        test_button = create_button("Test the connection", self._test_connection)
        buttons = create_row(test_button, None, create_button("Cancel", self.reject), save_button)
        self.setLayout(create_column(self._form, self.message_label, None, buttons, margin=14))

    def _show_server(self, server: PacsServer) -> None:
        self.name_edit.setText(server.name)
        self.protocol_combo.setCurrentText(_PROTOCOL_TITLES[server.protocol])
        self.address_edit.setText(server.address)
        self.called_ae_edit.setText(server.called_ae_title)
        self.calling_ae_edit.setText(server.calling_ae_title)
        self.move_port_spin.setValue(server.move_port)
        self.unencrypted_checkbox.setChecked(not server.use_tls)
        self.ca_selector.set_paths([Path(server.ca_file)] if server.ca_file else [])
        self.certificate_selector.set_paths(
            [Path(server.certificate_file)] if server.certificate_file else []
        )
        self.authentication_combo.setCurrentText(_AUTHENTICATION_TITLES[server.authentication])
        self.user_edit.setText(server.user_name)
        if server.authentication is not Authentication.NONE:
            self.secret_edit.setPlaceholderText("Unchanged, unless the name, address or user name changes")
        self.timeout_spin.setValue(server.timeout_seconds)

    def _update_rows(self) -> None:
        is_dimse = self.protocol_combo.currentData() == PacsProtocol.DIMSE
        authentication = Authentication(self.authentication_combo.currentData())
        self.address_edit.setPlaceholderText("host:port" if is_dimse else "https://host/dicom-web")
        for field in (self.called_ae_edit, self.calling_ae_edit, self.move_port_spin):
            self._form.setRowVisible(field, is_dimse)
        for selector in (self.ca_selector, self.certificate_selector):
            self._form.setRowVisible(selector, not self.unencrypted_checkbox.isChecked())
        self._form.setRowVisible(self.user_edit, authentication is Authentication.PASSWORD)
        self._form.setRowVisible(self.secret_edit, authentication is not Authentication.NONE)

    def _create_login(self) -> PacsLogin:
        """Return the entered settings and secret. Raise `WormtrailError` if they are invalid."""
        authentication = Authentication(self.authentication_combo.currentData())
        server = PacsServer(
            self.name_edit.text().strip(),
            PacsProtocol(self.protocol_combo.currentData()),
            self.address_edit.text().strip(),
            use_tls=not self.unencrypted_checkbox.isChecked(),
            ca_file=_get_absolute_path(self.ca_selector),
            certificate_file=_get_absolute_path(self.certificate_selector),
            authentication=authentication,
            user_name=self.user_edit.text().strip() if authentication is Authentication.PASSWORD else "",
            called_ae_title=self.called_ae_edit.text().strip(),
            calling_ae_title=self.calling_ae_edit.text().strip(),
            move_port=self.move_port_spin.value(),
            timeout_seconds=self.timeout_spin.value(),
        )
        return PacsLogin(server, "" if authentication is Authentication.NONE else self.secret_edit.text())

    def _test_connection(self) -> None:
        def verify_connection(task: TaskThread) -> None:
            complete_login = login if login.secret else pacs.load_login(login.server)
            if complete_login is None:
                raise WormtrailError(t"Enter the {login.server.authentication} to test the connection.")
            with open_client(complete_login, task.raise_if_cancelled) as client:
                client.verify_connection()

        try:
            login = self._create_login()
        except WormtrailError as error:
            self._show_message(error.message)
            return
        self._show_message("Connecting…")
        self.worker.start(verify_connection, lambda _: self._show_message("The server responds."))

    def _save_server(self) -> None:
        try:
            login = self._create_login()
            run_modal_task("Saving the server", lambda _: pacs.save_server(login, self._original))
        except WormtrailError as error:
            self._show_message(error.message)
            return
        self.saved_login = login
        self.accept()

    def _show_message(self, message: MessageSource) -> None:
        self.message_label.setText(self._redactor.format_message(message))


def _get_absolute_path(selector: PathSelector) -> str:
    selector.commit_text()
    return str(selector.paths[0].absolute()) if selector.paths else ""
