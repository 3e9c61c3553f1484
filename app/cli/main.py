"""The `wormtrail` entry point. It imports only the requested command's module, to start quickly."""

import argparse
import atexit
import gc
import io
import multiprocessing
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from wormtrail.app.cli.interrupts import redeliver_interrupts
from wormtrail.app.runtime.optional_imports import hide_requests_from_pydicom
from wormtrail.core.errors import WormtrailError

COMMANDS = {
    "info": "list the series in files, directories or zip archives",
    "build": "build a prior from images and their outlines",
    "segment": "segment a structure in any number of studies",
    "convert": "write outlines in another format",
    "measure": "tabulate areas, volumes, ventricular function and ratios",
    "evaluate": "score outlines against references",
    "pacs": "query a PACS, retrieve studies and send results",
    "selftest": "check that Wormtrail works on this machine",
}
"""Summaries by command name. The module of that name defines `add_arguments` and `run_command`."""

_EXIT_USAGE_ERROR = 2
_EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, or open the window if `argv` does not start with one. Return the exit code."""
    hide_requests_from_pydicom()
    multiprocessing.freeze_support()
    argv = sys.argv[1:] if argv is None else argv
    if not argv or argv[0] not in COMMANDS:
        return _open_window(argv)
    # Work is parallelized by processes, so native threads would oversubscribe the cores.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    atexit.register(gc.freeze)  # The final garbage collection would traverse all of numba's objects.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Libraries warn about every nonconforming header value, which the user cannot correct.
        with warnings.catch_warnings(action="ignore"), redeliver_interrupts():
            return _dispatch_command(argv[0], argv[1:])
    except WormtrailError as error:
        from wormtrail.app.cli.console import print_fatal_error

        print_fatal_error(error)
        return _EXIT_USAGE_ERROR
    except KeyboardInterrupt:
        print("wormtrail: interrupted.", file=sys.stderr)
        return _EXIT_INTERRUPTED
    except BrokenPipeError:  # Standard output was piped into a program such as `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _dispatch_command(name: str, argv: Sequence[str]) -> int:
    command = import_module(f"wormtrail.app.cli.{name}")
    parser = argparse.ArgumentParser(
        f"wormtrail {name}", description=f"{COMMANDS[name].capitalize()}.", allow_abbrev=False
    )
    command.add_arguments(parser)
    # Intermixed parsing does not support subcommands.
    has_subcommands = getattr(command, "HAS_SUBCOMMANDS", False)
    arguments = parser.parse_args(argv) if has_subcommands else parser.parse_intermixed_args(argv)
    # These modules are slow to import, and --help and --version do not need them.
    from wormtrail.app.cli.console import log_to_stderr
    from wormtrail.core.io.images.loading import limit_image_cache

    with log_to_stderr(), limit_image_cache():
        exit_code: int = command.run_command(arguments)
    return exit_code


def _open_window(argv: Sequence[str]) -> int:
    command_list = "".join(f"\n  {name:10}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "wormtrail",
        usage="wormtrail [PATH ...] [--demo]\n       wormtrail COMMAND ...",
        description="Outline a structure on a few studies, then segment it on any study with one click.",
        epilog=f"commands (each has its own --help):{command_list}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="studies or a project to open")
    parser.add_argument("--demo", action="store_true", help="open a sample project of synthetic studies")
    parser.add_argument("--version", action="store_true", help="show the version")
    arguments, unknown_arguments = parser.parse_known_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print(f"Wormtrail {version('wormtrail')}")
        return 0
    for path in arguments.paths:
        if not path.exists():
            parser.error(f"{path} is neither an existing path nor one of the commands {', '.join(COMMANDS)}")
    if unknown_arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    from wormtrail.app.launcher import launch_application

    return launch_application(arguments.paths, arguments.demo)
