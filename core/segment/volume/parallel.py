"""Concurrent evaluation of independent steps. The kernels and the matrix products release the GIL."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

_THREAD_COUNT = 2
_THREAD_NAME_PREFIX = "volume-model"


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `function` of each of `items`, in order. A nested call runs in the calling thread."""
    if len(items) < 2 or threading.current_thread().name.startswith(_THREAD_NAME_PREFIX):
        return [function(item) for item in items]
    with ThreadPoolExecutor(_THREAD_COUNT, _THREAD_NAME_PREFIX) as executor:
        return list(executor.map(function, items))


@contextmanager
def submit_in_thread[R](function: Callable[[], R]) -> Iterator[Future[R]]:
    """Run `function` concurrently with the block, and wait for it at the end of the block."""
    with ThreadPoolExecutor(1) as executor:
        yield executor.submit(function)
