"""Passwords and tokens in the system's keyring."""

import logging
from collections.abc import Callable

from keyring.backend import KeyringBackend
from keyring.core import get_keyring, init_backend, recommended

from wormtrail.core.io.pacs.library_logs import disable_loggers
from wormtrail.core.io.pacs.servers import PacsLogin, PacsServer

_SERVICE_NAME = "Wormtrail PACS"
_logger = logging.getLogger(__name__)

disable_loggers("keyring")


def load_secret(server: PacsServer) -> str:
    """Return the stored password or token of `server`, or "" if there is none or no usable keyring."""
    return _call_keyring(lambda backend: backend.get_password(_SERVICE_NAME, server.keyring_account)) or ""


def save_secret(login: PacsLogin) -> bool:
    """Store the secret of `login`. Return False if there is no usable keyring."""
    account = login.server.keyring_account
    _call_keyring(lambda backend: backend.set_password(_SERVICE_NAME, account, login.secret))
    return load_secret(login.server) == login.secret


def delete_secret(server: PacsServer) -> None:
    _call_keyring(lambda backend: backend.delete_password(_SERVICE_NAME, server.keyring_account))


def _call_keyring[Result](operation: Callable[[KeyringBackend], Result]) -> Result | None:
    """Run `operation` on the system's keyring. Return None if the keyring is absent, locked or fails."""
    try:
        # The backends that are not recommended include files of plain text.
        init_backend(recommended)
        backend = get_keyring()
        return operation(backend) if recommended(backend) else None
    except Exception as error:  # Backends also raise the exceptions of D-Bus and of the operating system.
        _logger.info("The keyring raised %s.", error)
        return None
