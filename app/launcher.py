"""The window's entry point. It imports Qt only after checking that Qt can run."""

import sys
from pathlib import Path

from wormtrail.app.runtime.qt_requirements import diagnose_qt_environment


def launch_application(paths: list[Path], demo: bool) -> int:
    """Open `paths`, or the sample project if `demo` is true. Return the exit code once the window closes."""
    if diagnosis := diagnose_qt_environment():
        print(diagnosis, file=sys.stderr)
        return 1
    from wormtrail.app.application import run_application

    return run_application(paths, demo)
