"""Messages, progress and log records on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import OutputExistsError
from wormtrail.core.logs import AnonymousFormatter
from wormtrail.core.messages import Message, MessageSource
from wormtrail.core.progress import ProgressCallback

_PREFIX = "wormtrail: "
_PROGRESS_LINE_INTERVAL_SECONDS = 30


class ErrorReporter:
    """Prints each distinct non-fatal error once, and derives the command's exit code from them."""

    def __init__(self) -> None:
        self._printed_texts: set[str] = set()

    @property
    def exit_code(self) -> int:
        return 1 if self._printed_texts else 0

    def report_error(self, message: MessageSource) -> None:
        text = str(Message(message))
        if text not in self._printed_texts:
            self._printed_texts.add(text)
            print_message(message)


def sanitize_text(text: object) -> str:
    """Replace control characters with spaces, so that a header value cannot inject terminal escapes."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def print_message(message: MessageSource) -> None:
    print(f"{_PREFIX}{sanitize_text(Message(message))}", file=sys.stderr)


def print_fatal_error(error: WormtrailError) -> None:
    if isinstance(error, OutputExistsError):
        print_message(t"{error} Nothing was written. Choose another --output, or add --overwrite.")
    else:
        print_message(error.message)


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because the progress bar replaces it while it is visible."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print Wormtrail's log records, redacted, during the `with` block."""
    handler = _StderrHandler()
    handler.setFormatter(AnonymousFormatter(f"{_PREFIX}%(message)s"))
    logger = logging.getLogger("wormtrail")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar in a terminal, and otherwise prints periodic lines."""
    if not sys.stderr.isatty():
        yield _create_progress_printer()
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task_id = bar.add_task("Starting", total=1)

        def update_bar(fraction: float, activity: str) -> None:
            # A lower fraction starts a new stage, which needs its own estimate of the remaining time.
            if fraction < bar.tasks[0].completed:
                bar.reset(task_id)
            bar.update(task_id, completed=fraction, description=activity)

        yield update_bar


def _create_progress_printer() -> ProgressCallback:
    last_print_time = time.monotonic()

    def print_progress(fraction: float, activity: str) -> None:
        nonlocal last_print_time
        if time.monotonic() - last_print_time > _PROGRESS_LINE_INTERVAL_SECONDS:
            last_print_time = time.monotonic()
            print_message(t"{fraction:.0%} {activity}")

    return print_progress
