"""TLS contexts, which always verify the peer's certificate."""

import ssl

from wormtrail.core.io.pacs.errors import PacsConnectionError
from wormtrail.core.io.pacs.servers import PacsServer


def create_tls_context(server: PacsServer, *, is_listener: bool = False) -> ssl.SSLContext:
    """Return the context for connections to `server`, or for those from `server` if `is_listener` is true."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_listener else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        if server.ca_file:
            context.load_verify_locations(server.ca_file)
        else:
            context.load_default_certs()
    except OSError as error:
        raise PacsConnectionError(
            t"Cannot read PEM certificates from {server.ca_file:path}: {error}."
        ) from error
    if server.certificate_file:
        try:
            # The empty password keeps OpenSSL from prompting on the terminal.
            context.load_cert_chain(server.certificate_file, password="")
        except OSError as error:
            raise PacsConnectionError(
                t"Cannot read a PEM certificate and an unencrypted private key from "
                t"{server.certificate_file:path}: {error}."
            ) from error
    return context
