"""A DIMSE listener whose port is open only within a `with` block."""

import socket
import socketserver
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, override

from pynetdicom import AE
from pynetdicom.transport import ThreadedAssociationServer

from wormtrail.core.io.pacs.association import POLL_INTERVAL_SECONDS
from wormtrail.core.io.pacs.errors import PacsConnectionError


class _Listener(ThreadedAssociationServer):
    daemon_threads = True

    @override
    def get_request(self) -> tuple[socket.socket, Any]:
        """Accept a connection. The base class would also run the TLS handshake, with no timeout."""
        assert self.socket
        return self.socket.accept()

    @override
    def finish_request(self, request: Any, client_address: Any) -> None:
        if self.ssl_context:
            request.settimeout(self.ae.connection_timeout)
            request = self.ssl_context.wrap_socket(request, server_side=True)
        super().finish_request(request, client_address)

    @override
    def handle_error(self, request: Any, client_address: Any) -> None:
        """Drop a connection that fails the TLS handshake. The base class prints a traceback."""

    @override
    def service_actions(self) -> None:
        """Skip the base class's garbage collection, which must run on the GUI thread."""


@contextmanager
def listen_for_associations(
    entity: AE,
    address: tuple[str, int],
    event_handlers: Sequence[Any],
    tls_context: ssl.SSLContext | None = None,
) -> Iterator[int]:
    """Accept associations for `entity` at the (host, port) `address` during the block. Yield the port."""
    try:
        listener = entity.make_server(
            address, ssl_context=tls_context, evt_handlers=list(event_handlers), server_class=_Listener
        )
    except OSError as error:
        raise PacsConnectionError(t"Cannot listen on port {address[1]}: {error}.") from error
    threading.Thread(target=listener.serve_forever, args=(POLL_INTERVAL_SECONDS,), daemon=True).start()
    try:
        yield listener.server_address[1]
    finally:
        # pynetdicom's override of `shutdown` works only for the servers of `AE.start_server`.
        socketserver.BaseServer.shutdown(listener)
        listener.server_close()
