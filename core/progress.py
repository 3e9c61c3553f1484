"""Progress reporting and cancellation of long jobs."""

from collections.abc import Callable, Collection, Iterator

type ProgressCallback = Callable[[float, str], None]
"""Receives the completed fraction (0 to 1) and the current activity. Raises `Cancelled` to stop the job."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the job that called it."""


def ignore_progress(fraction: float, activity: str) -> None:
    """Discard a progress report. This is the default `ProgressCallback`."""


def iter_with_progress[T](items: Collection[T], progress: ProgressCallback, activity: str) -> Iterator[T]:
    """Yield `items`, and report `activity` to `progress` before each item."""
    return (item for item, _ in iter_with_subprogress(items, progress, activity))


def iter_with_subprogress[T](
    items: Collection[T], progress: ProgressCallback, activity: str
) -> Iterator[tuple[T, ProgressCallback]]:
    """Yield each of `items` with a callback that reports the progress within that item."""
    for completed_count, item in enumerate(items):
        subprogress = create_subprogress(progress, completed_count, len(items), activity)
        subprogress(0, "")
        yield item, subprogress


def create_subprogress(
    progress: ProgressCallback, completed_count: int, total_count: int, activity: str
) -> ProgressCallback:
    """Return the callback for subtask `completed_count` (0-based) of `total_count` equal subtasks.

    If there is only one subtask, its own activity text takes precedence over `activity`.
    """
    if total_count == 1:
        return lambda fraction, subtask_activity: progress(fraction, subtask_activity or activity)
    return lambda fraction, _: progress(
        (completed_count + fraction) / total_count, f"{activity}: {completed_count + 1:,} of {total_count:,}"
    )
