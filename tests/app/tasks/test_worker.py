import threading

import pytest
from PySide6.QtCore import QObject

from wormtrail.app.tasks.serial_queue import SerialQueue
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import Message
from wormtrail.core.progress import Cancelled

TIMEOUT_SECONDS = 30


@pytest.fixture
def parent(qtbot):
    yield QObject()
    cancel_all_tasks()


@pytest.fixture
def worker(parent):
    return Worker(parent)


def record_outcomes(worker):
    """Return a list that receives the name of each outcome signal that `worker` emits."""
    outcomes = []
    for name in ("succeeded", "failed", "cancelled"):
        getattr(worker, name).connect(lambda *_, name=name: outcomes.append(name))
    return outcomes


def drain_tasks(qtbot):
    """Join all threads and deliver their queued signals, so that a late outcome would be observed."""
    assert cancel_all_tasks(1000 * TIMEOUT_SECONDS)
    qtbot.wait(20)


def raise_user_error(_):
    raise WormtrailError("Simulated failure.")


def raise_cancelled(_):
    raise Cancelled


@pytest.mark.parametrize(
    ("function", "on_success", "expected_outcome"),
    [
        (lambda _: 1, None, "succeeded"),
        (raise_user_error, None, "failed"),
        (lambda _: 1, raise_user_error, "failed"),
        (raise_cancelled, None, "cancelled"),
    ],
)
def test_task_ends_with_exactly_one_outcome(qtbot, worker, function, on_success, expected_outcome):
    outcomes = record_outcomes(worker)
    worker.start(function, on_success)
    qtbot.waitUntil(lambda: not worker.is_busy)
    worker.cancel()
    drain_tasks(qtbot)
    assert outcomes == [expected_outcome]


@pytest.mark.parametrize("function", [lambda _: 1, raise_user_error])
def test_cancelled_task_reports_no_later_outcome(qtbot, worker, function):
    outcomes = record_outcomes(worker)
    worker.start(function)
    worker.cancel()
    drain_tasks(qtbot)
    assert outcomes == ["cancelled"]


def test_superseded_task_is_cancelled_and_its_result_is_discarded(qtbot, worker):
    release, results, cancellation_flags = threading.Event(), [], []
    outcomes = record_outcomes(worker)
    worker.start(lambda task: (release.wait(), cancellation_flags.append(task.is_cancelled)), results.append)
    worker.start(lambda _: threading.current_thread() is threading.main_thread(), results.append)
    qtbot.waitUntil(lambda: not worker.is_busy)
    release.set()
    qtbot.waitUntil(lambda: bool(cancellation_flags))
    qtbot.wait(20)
    assert (results, cancellation_flags) == ([False], [True])
    assert outcomes == ["cancelled", "succeeded"]


def test_worker_reports_progress_and_the_error_message(qtbot, worker):
    progress_received = threading.Event()

    def report_and_fail(task):
        task.report_progress(0.5, "Halfway")
        progress_received.wait()
        raise WormtrailError("Simulated failure.")

    with qtbot.waitSignal(worker.progressed) as progress:
        worker.start(report_and_fail)
    with qtbot.waitSignal(worker.failed) as failure:
        progress_received.set()
    assert (progress.args, failure.args) == ([0.5, "Halfway"], [Message("Simulated failure.")])


def test_programming_error_fails_the_task_and_is_passed_to_the_exception_hook(qtbot, worker):
    outcomes = record_outcomes(worker)
    with qtbot.captureExceptions() as exceptions:
        worker.start(lambda _: 1 / 0)
        qtbot.waitUntil(lambda: not worker.is_busy)
    assert [error_type for error_type, *_ in exceptions] == [ZeroDivisionError]
    assert outcomes == ["failed"]


@pytest.fixture
def results():
    return []


@pytest.fixture
def queue(parent, results):
    """A queue whose items are task functions. Their return values are appended to `results`."""
    serial_queue = SerialQueue(lambda function: serial_queue.worker.start(function, results.append), parent)
    return serial_queue


def test_queue_continues_after_a_failure(qtbot, queue, results):
    outcomes = record_outcomes(queue.worker)
    for function in (lambda _: "first", raise_user_error, lambda _: "third"):
        queue.append(function)
    qtbot.waitUntil(lambda: not queue.items)
    assert results == ["first", "third"]
    assert outcomes == ["succeeded", "failed", "succeeded"]


def test_cancelling_the_worker_clears_the_queue(qtbot, queue, results):
    queue.append(lambda _: "first")
    queue.append(lambda _: "second")
    queue.worker.cancel()
    assert (queue.items, queue.worker.is_busy) == ([], False)
    queue.append(lambda _: "third")
    qtbot.waitUntil(lambda: not queue.items)
    drain_tasks(qtbot)
    assert results == ["third"]


def test_removing_the_running_item_starts_the_next(qtbot, queue, results):
    queue.append(lambda _: "first")
    queue.append(lambda _: "second")
    running_item = queue.current_item
    queue.remove_where(lambda item: item is running_item)
    qtbot.waitUntil(lambda: not queue.items)
    assert results == ["second"]
