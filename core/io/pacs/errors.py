"""The errors of PACS operations, and the messages that both protocols share."""

import socket
import ssl
from typing import TYPE_CHECKING

from wormtrail.core.errors import WormtrailError

if TYPE_CHECKING:
    from wormtrail.core.io.pacs.servers import PacsServer


class PacsConnectionError(WormtrailError):
    """The server is unreachable or denies access, so that further requests would fail too."""


class PacsRequestError(WormtrailError):
    """The server failed one request, and may still answer others."""


def create_timeout_error(server: PacsServer) -> PacsConnectionError:
    return PacsConnectionError(t"{server.name} did not respond within {server.timeout_seconds:g} seconds.")


def create_disconnection_error(server: PacsServer) -> PacsConnectionError:
    return PacsConnectionError(t"The connection to {server.name} was lost.")


def translate_socket_error(server: PacsServer, error: BaseException) -> PacsConnectionError:
    """Return the user-facing error for `error`, which a socket or TLS operation on `server` raised."""
    match error:
        case TimeoutError():
            return create_timeout_error(server)
        case ssl.SSLCertVerificationError():
            return PacsConnectionError(
                t"The TLS certificate of {server.name} is not trusted: {error.verify_message.rstrip('.')}. "
                t"Check the address, or add the certificate authority's file to the server's settings."
            )
        case ssl.SSLError():
            return PacsConnectionError(
                t"The TLS connection to {server.name} failed ({error.reason}). Check that {server.address} "
                t"uses TLS, and whether it requires a client certificate."
            )
        case socket.gaierror() | UnicodeError():
            return PacsConnectionError(t"The host name of {server.name} ({server.host}) is unknown.")
        case ConnectionResetError() | ConnectionAbortedError() | BrokenPipeError():
            return create_disconnection_error(server)
        case OSError() if error.strerror:
            return PacsConnectionError(t"Cannot connect to {server.name} at {server.address}: {error}.")
        case _:
            return create_disconnection_error(server)
