"""Asking for secrets and confirmations. No option takes a secret, because command lines are public."""

import getpass
import sys
from argparse import ArgumentParser, Namespace

from wormtrail.app.cli.console import sanitize_text
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.servers import PacsLogin, PacsServer
from wormtrail.core.workflows.pacs import load_login


def add_yes_option(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")


def ask_confirmation(arguments: Namespace, question: str) -> bool:
    """Return whether the user confirms `question`. Without a terminal, --yes is required."""
    if arguments.yes:
        return True
    if not sys.stdin.isatty():
        raise WormtrailError("Nothing was done. Add --yes to confirm without a terminal.")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().casefold() in ("y", "yes")


def ask_secret(server: PacsServer) -> str:
    """Read the password or token of `server` from the terminal, or else from a line of standard input."""
    prompt = sanitize_text(f"{server.authentication.capitalize()} for {server.description}: ")
    try:
        return getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    except EOFError:
        return ""


def obtain_login(server: PacsServer) -> PacsLogin:
    """Return the login for `server`, and ask for its secret if the keyring lacks it."""
    if login := load_login(server):
        return login
    if not (secret := ask_secret(server)):
        raise WormtrailError(
            t"{server.name} requires a {server.authentication}. Enter it, or pass it on standard input."
        )
    return PacsLogin(server, secret)
