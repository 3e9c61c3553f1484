"""The actions that manage and test servers."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wormtrail.app.cli.console import sanitize_text
from wormtrail.app.cli.pacs.prompts import ask_secret, obtain_login
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.servers import (
    DEFAULT_AE_TITLE,
    DEFAULT_TIMEOUT_SECONDS,
    Authentication,
    PacsLogin,
    PacsProtocol,
    PacsServer,
)
from wormtrail.core.workflows import pacs


def add_server_option(parser: ArgumentParser) -> None:
    parser.add_argument("--server", metavar="NAME", help="the server, if there are several")


def add_name_argument(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="your name for the server")


def add_server_arguments(parser: ArgumentParser) -> None:
    add_name_argument(parser)
    parser.add_argument("address", metavar="ADDRESS", help="a DICOMweb URL, or HOST:PORT for classic DICOM")
    parser.add_argument("--no-tls", action="store_true", help="send patient data without encryption")
    parser.add_argument("--ca-file", type=Path, metavar="PEM", help="the certificate authorities to trust")
    parser.add_argument("--certificate", type=Path, metavar="PEM", help="this computer's certificate and key")
    authentication = parser.add_mutually_exclusive_group()
    authentication.add_argument("--user", default="", metavar="NAME", help="log in, and ask for the password")
    authentication.add_argument("--ask-token", action="store_true", help="ask for a bearer token")
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="SECONDS",
        help=f"the maximum time without network activity (default: {DEFAULT_TIMEOUT_SECONDS:g})",
    )
    classic = parser.add_argument_group("classic DICOM")
    classic.add_argument("--called-ae", default="", metavar="TITLE", help="the server's AE title")
    classic.add_argument(
        "--calling-ae",
        default=DEFAULT_AE_TITLE,
        metavar="TITLE",
        help=f"this computer's AE title (default: {DEFAULT_AE_TITLE})",
    )
    classic.add_argument(
        "--move-port",
        type=int,
        default=0,
        metavar="PORT",
        help="retrieve by C-MOVE to this port, not by C-GET",
    )


def run_add(arguments: Namespace) -> int:
    server = _create_server(arguments)
    needs_secret = server.authentication is not Authentication.NONE
    is_secret_stored = pacs.save_server(PacsLogin(server, ask_secret(server) if needs_secret else ""))
    print(sanitize_text(f"Added {server.description}."))
    if is_secret_stored:
        print(f"The {server.authentication} is in the system's keyring.")
    elif needs_secret:
        print(f"The {server.authentication} is not in a keyring, so each command will ask for it.")
    return 0


def run_remove(arguments: Namespace) -> int:
    server = pacs.find_server(arguments.name)
    pacs.remove_server(server)
    print(sanitize_text(f"Removed {server.description}."))
    return 0


def run_list(_: Namespace) -> int:
    for line in [server.description for server in pacs.load_servers()] or ["No server has been added."]:
        print(sanitize_text(line))
    store = pacs.get_study_store()
    print(f"Retrieved: {store.describe_usage()} in {store.root}")
    return 0


def run_echo(arguments: Namespace) -> int:
    server = pacs.find_server(arguments.server)
    with open_client(obtain_login(server)) as client:
        client.verify_connection()
    print(sanitize_text(f"{server.description} responds."))
    return 0


def _create_server(arguments: Namespace) -> PacsServer:
    protocol = PacsProtocol.DICOMWEB if "://" in arguments.address else PacsProtocol.DIMSE
    if protocol is PacsProtocol.DICOMWEB and (arguments.called_ae or arguments.move_port):
        raise WormtrailError("--called-ae and --move-port apply only to a classic DICOM address, HOST:PORT.")
    if protocol is PacsProtocol.DIMSE and not arguments.called_ae:
        raise WormtrailError(
            "A classic DICOM server requires --called-ae. A DICOMweb URL starts with https://."
        )
    authentication = Authentication.TOKEN if arguments.ask_token else Authentication.NONE
    return PacsServer(
        arguments.name,
        protocol,
        arguments.address,
        use_tls=not arguments.no_tls,
        ca_file=str(arguments.ca_file.absolute()) if arguments.ca_file else "",
        certificate_file=str(arguments.certificate.absolute()) if arguments.certificate else "",
        authentication=Authentication.PASSWORD if arguments.user else authentication,
        user_name=arguments.user,
        called_ae_title=arguments.called_ae,
        calling_ae_title=arguments.calling_ae,
        move_port=arguments.move_port,
        timeout_seconds=arguments.timeout,
    )
