"""The `wormtrail selftest` command."""

import os
import sys
import tempfile
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from wormtrail.app.cli.main import main
from wormtrail.app.runtime.qt_requirements import diagnose_qt_environment
from wormtrail.core.errors import WormtrailError


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It uses synthetic studies in a temporary directory, and its own PACS on the loopback interface. "
        "With no display, the window runs offscreen."
    )


def run_command(arguments: Namespace) -> int:
    # These modules import numba, which would delay --help.
    from wormtrail.app.selftest.segmentation import check_batch, check_formats, check_methods
    from wormtrail.app.selftest.transfer_syntaxes import check_transfer_syntaxes

    checks = {
        "window": _check_window,
        "compressions": check_transfer_syntaxes,
        "methods": check_methods,
        "batch": lambda directory: check_batch(directory, main),
        "formats": check_formats,
        "pacs": _check_pacs,
    }
    with tempfile.TemporaryDirectory(prefix="wormtrail-", ignore_cleanup_errors=True) as directory:
        os.environ["WORMTRAIL_HOME"] = directory
        results = [_run_check(name, check, Path(directory)) for name, check in checks.items()]
    print(f"selftest: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


def _run_check(name: str, check: Callable[[Path], str], directory: Path) -> bool:
    """Run `check`, print its result, and return whether it passed."""
    try:
        print(f"ok      {name}: {check(directory)}", flush=True)
    except Exception as error:
        print(f"FAILED  {name}: {error}", flush=True)
        if not isinstance(error, WormtrailError):
            traceback.print_exc()
        return False
    return True


def _check_pacs(directory: Path) -> str:
    # Imported here, so that a missing network library fails only this check.
    from wormtrail.app.selftest.pacs import check_pacs

    return check_pacs(directory)


def _check_window(directory: Path) -> str:
    if sys.platform.startswith("linux") and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    if error_message := diagnose_qt_environment():
        raise WormtrailError(error_message)
    # Qt can be imported only after its system libraries have been verified.
    from wormtrail.app.selftest.window import check_window

    return check_window(directory)
