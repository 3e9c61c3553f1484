"""Redelivering a `KeyboardInterrupt` that Python discards."""

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_RETRY_DELAY_SECONDS = 0.02


@contextmanager
def redeliver_interrupts() -> Iterator[None]:
    """Raise an unraisable `KeyboardInterrupt` again in the main thread, during the `with` block.

    Python discards an exception in a callback from C, and numba makes many while it loads or compiles.
    """
    previous_hook = sys.unraisablehook

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_DELAY_SECONDS, _thread.interrupt_main).start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
