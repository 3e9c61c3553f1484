"""Selecting the client for a server's protocol."""

from collections.abc import Callable
from contextlib import closing

from wormtrail.core.io.pacs.client import PacsClient
from wormtrail.core.io.pacs.servers import PacsLogin, PacsProtocol


def open_client(
    login: PacsLogin, raise_if_cancelled: Callable[[], None] = lambda: None
) -> closing[PacsClient]:
    """Return a context manager that provides the client for `login`, and then closes it."""
    # Deferred: each protocol's library is slow to import.
    if login.server.protocol is PacsProtocol.DICOMWEB:
        from wormtrail.core.io.pacs.dicomweb import DicomWebClient

        return closing(DicomWebClient(login, raise_if_cancelled))
    from wormtrail.core.io.pacs.dimse import DimseClient

    return closing(DimseClient(login, raise_if_cancelled))
