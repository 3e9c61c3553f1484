"""The file of the user's servers, with its stored names. It contains no password or token."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from wormtrail.core.atomic import replace_atomically
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.servers import Authentication, PacsProtocol, PacsServer
from wormtrail.core.serialization import EnumSchema, Schema, Serializer

_SERVER_SCHEMA = Schema(
    PacsServer,
    name="name",
    protocol="protocol",
    address="address",
    use_tls="tls",
    ca_file="ca_file",
    certificate_file="certificate_file",
    authentication="authentication",
    user_name="user",
    called_ae_title="called_ae_title",
    calling_ae_title="calling_ae_title",
    move_port="move_port",
    timeout_seconds="timeout_seconds",
)
_SERIALIZER = Serializer(
    [
        _SERVER_SCHEMA,
        EnumSchema(PacsProtocol, {PacsProtocol.DICOMWEB: "dicomweb", PacsProtocol.DIMSE: "dimse"}),
        EnumSchema(
            Authentication,
            {Authentication.NONE: "none", Authentication.PASSWORD: "password", Authentication.TOKEN: "token"},
        ),
    ]
)


def read_server_list(path: Path) -> list[PacsServer]:
    """Return the servers in the JSON file `path`, or none if it does not exist."""
    try:
        return _SERIALIZER.decode_json(path.read_bytes(), list[PacsServer])
    except FileNotFoundError:
        return []
    except (OSError, msgspec.DecodeError, WormtrailError) as error:
        raise WormtrailError(t"Cannot read the server list {path}: {error}") from error


def write_server_list(path: Path, servers: Sequence[PacsServer]) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(_SERIALIZER.encode_json(list(servers))))
