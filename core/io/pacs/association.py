"""A DIMSE association with an inactivity timeout, prompt cancellation and specific error messages."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import UserIdentityNegotiation
from pynetdicom.presentation import PresentationContext

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.errors import (
    PacsConnectionError,
    PacsRequestError,
    create_disconnection_error,
    create_timeout_error,
    translate_socket_error,
)
from wormtrail.core.io.pacs.library_logs import disable_loggers
from wormtrail.core.io.pacs.servers import Authentication, PacsLogin, PacsServer
from wormtrail.core.io.pacs.tls import create_tls_context

POLL_INTERVAL_SECONDS = 0.02
# The largest PDU that DCMTK sends. The timeout applies to each PDU, so it must stay small on a slow link.
_MAX_PDU_BYTES = 2**17
# User Identity Type in PS3.7 table D.3-14.
_PASSWORD_IDENTITY_TYPE, _JSON_WEB_TOKEN_IDENTITY_TYPE = 2, 5

disable_loggers("pynetdicom")
# pynetdicom would still format every message and identifier for its disabled logger.
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False


class Watchdog:
    """Interrupts an operation on cancellation, on inactivity, or on an error in an event handler.

    It replaces pynetdicom's DIMSE timeout, which expires during a C-MOVE although instances are arriving, and
    which blocks forever if the peer stalls within a PDU.
    """

    def __init__(self, server: PacsServer, raise_if_cancelled: Callable[[], None]) -> None:
        self._server, self._raise_if_cancelled = server, raise_if_cancelled
        self._last_activity_time = time.monotonic()
        self._associations: list[Association] = []
        self._stopped = threading.Event()
        self.error: Exception | None = None
        """The first reason to interrupt the operation."""
        self.event_handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, self._register_connection),
            (evt.EVT_DATA_RECV, self._record_activity),
            (evt.EVT_DATA_SENT, self._record_activity),
        ]
        """The handlers to bind to each association of the operation."""

    @property
    def has_connected(self) -> bool:
        return bool(self._associations)

    def report_error(self, error: Exception) -> None:
        self.error = self.error or error

    @contextmanager
    def monitor_operation(self) -> Iterator[None]:
        """Poll in another thread during the block, and then close all registered connections."""
        self._last_activity_time = time.monotonic()
        thread = threading.Thread(target=self._poll_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            thread.join()
            self._close_connections()

    def _register_connection(self, event: evt.Event) -> None:
        self._associations.append(event.assoc)
        self._record_activity(event)
        if connection := _get_socket(event.assoc):
            # Nagle's algorithm would delay each small response by about 40 ms.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _record_activity(self, _: evt.Event) -> None:
        self._last_activity_time = time.monotonic()

    def _poll_until_stopped(self) -> None:
        while not self._stopped.wait(POLL_INTERVAL_SECONDS):
            try:
                self._raise_if_cancelled()
            except Exception as error:
                self.report_error(error)
            if time.monotonic() - self._last_activity_time > self._server.timeout_seconds:
                self.report_error(create_timeout_error(self._server))
            if self.error:
                self._close_connections()

    def _close_connections(self) -> None:
        """Shut down the sockets. pynetdicom then aborts the associations, and wakes their waiting threads."""
        for association in self._associations:
            if connection := _get_socket(association):
                with suppress(OSError):
                    # `SSLSocket.shutdown` would switch a concurrent `send` to plain text.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)
            association.dimse.msg_queue.put((None, None))


def create_application_entity(server: PacsServer) -> AE:
    """Return this computer's application entity. A `Watchdog` must time its established associations."""
    entity = AE(server.calling_ae_title)
    entity.connection_timeout = server.timeout_seconds
    entity.acse_timeout = 2 * server.timeout_seconds  # The watchdog expires first, and names the cause.
    entity.dimse_timeout = entity.network_timeout = None
    entity.maximum_pdu_size = _MAX_PDU_BYTES
    return entity


@contextmanager
def open_association(
    login: PacsLogin,
    watchdog: Watchdog,
    contexts: Sequence[PresentationContext],
    roles: Sequence[Any] = (),
    event_handlers: Sequence[Any] = (),
) -> Iterator[Association]:
    """Yield an association that has accepted the SOP class of `contexts[0]`, and release it afterward.

    An error that `watchdog` has recorded takes precedence over an exception from the block.
    """
    server = login.server
    tls_arguments = (create_tls_context(server), server.host) if server.use_tls else None
    with watchdog.monitor_operation():
        try:
            association = create_application_entity(server).associate(
                server.host,
                server.port,
                list(contexts),
                server.called_ae_title,
                _MAX_PDU_BYTES,
                [*roles, *_create_identity_items(login)],
                tls_args=tls_arguments,
                evt_handlers=[*watchdog.event_handlers, *event_handlers],
            )
        except (OSError, UnicodeError) as error:
            raise translate_socket_error(server, error) from None
        _check_negotiation(server, watchdog, association, contexts[0])
        try:
            yield association
        except WormtrailError as error:
            raise watchdog.error or error from None
        except RuntimeError:  # pynetdicom's exception for a request on an aborted association.
            if association.is_established:
                raise
            raise watchdog.error or create_disconnection_error(server) from None
        if watchdog.error:
            raise watchdog.error
        association.release()


def _get_socket(association: Association) -> socket.socket | None:
    return association.dul.socket.socket if association.dul.socket else None


def _create_identity_items(login: PacsLogin) -> list[UserIdentityNegotiation]:
    if login.server.authentication is Authentication.NONE:
        return []
    item = UserIdentityNegotiation()
    if login.server.authentication is Authentication.PASSWORD:
        item.user_identity_type = _PASSWORD_IDENTITY_TYPE
        item.primary_field, item.secondary_field = login.server.user_name.encode(), login.secret.encode()
    else:
        item.user_identity_type = _JSON_WEB_TOKEN_IDENTITY_TYPE
        item.primary_field = login.secret.encode()
    return [item]


def _check_negotiation(
    server: PacsServer, watchdog: Watchdog, association: Association, required_context: PresentationContext
) -> None:
    """Raise unless `association` is established with the SOP class of `required_context`."""
    if watchdog.error:
        raise watchdog.error
    if not watchdog.has_connected:
        raise _diagnose_connection(server)
    response = association.acceptor.primitive
    if response is None:
        raise PacsConnectionError(
            t"{server.name} closed the connection before the association. Check its port and TLS settings."
        )
    if association.is_rejected:
        raise PacsConnectionError(
            t"{server.name} refused the association from {server.calling_ae_title} to "
            t"{server.called_ae_title}: {response.reason_str}."
        )
    sop_class = required_context.abstract_syntax
    if sop_class and sop_class not in [context.abstract_syntax for context in association.accepted_contexts]:
        raise PacsRequestError(t"{server.name} does not accept {sop_class.name}.")


def _diagnose_connection(server: PacsServer) -> PacsConnectionError:
    """Connect again to find out why the connection failed, because pynetdicom only logs the reason."""
    try:
        with socket.create_connection((server.host, server.port), server.timeout_seconds) as connection:
            if server.use_tls:
                create_tls_context(server).wrap_socket(connection, server_hostname=server.host).close()
    except OSError as error:
        return translate_socket_error(server, error)
    return create_disconnection_error(server)
