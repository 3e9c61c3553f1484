"""Running batch tasks on a Dask cluster, with a bounded number of them pending."""

import logging
import os
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from wormtrail.core.batch.job import BatchJob, BatchOutcome, BatchTask, capture_failure
from wormtrail.core.batch.local_executor import MAX_PENDING_PER_WORKER, execute_task_in_worker
from wormtrail.core.batch.pseudonyms import hide_file_name, pseudonymize_case, resolve_paths, restore_names
from wormtrail.core.errors import WormtrailError

_CONNECT_TIMEOUT_SECONDS = 10
_FIRST_WORKER_TIMEOUT_SECONDS = 60
_WORKER_RESTART_TIMEOUT_SECONDS = 20
_RESPONSE_TIMEOUT_SECONDS = 30
_CLOSE_TIMEOUT_SECONDS = 2
_POLL_INTERVAL_SECONDS = 0.5
_MIN_ASSUMED_THREAD_COUNT = 64
_RESUME_HINT = "The finished cases are saved. Run the same command again to resume."


def execute_on_cluster[TaskType: BatchTask](
    job: BatchJob[TaskType], tasks: Sequence[TaskType], scheduler_address: str
) -> Generator[BatchOutcome]:
    """Yield the outcome of each task in completion order. Workers must see the inputs at the same paths.

    No patient identifier is sent or received. Raises `WormtrailError` if the scheduler or all workers stop.
    """
    salt = os.urandom(16)
    with _connect_client(scheduler_address) as client:
        # Unlike scattered data, a task's result is recomputed if the worker that holds it is lost.
        job_future = client.submit(_return_argument, job.defer_identifying_outputs(), pure=False)
        unsubmitted_tasks = iter(tasks)
        pending_tasks: dict[Any, TaskType] = {}
        completed_futures: SimpleQueue[Any] = SimpleQueue()
        thread_count = _count_threads(client, scheduler_address)
        capacity = MAX_PENDING_PER_WORKER * max(thread_count, _MIN_ASSUMED_THREAD_COUNT)
        while True:
            for task in islice(unsubmitted_tasks, capacity - len(pending_tasks)):
                remote_task = task.replace_case(pseudonymize_case(task.case, salt))
                with _translate_connection_errors(scheduler_address):
                    future = client.submit(_execute_remote_task, job_future, remote_task, salt, pure=False)
                pending_tasks[future] = task
                future.add_done_callback(completed_futures.put)
            if not pending_tasks:
                return
            future = _wait_for_future(completed_futures, client, scheduler_address)
            task = pending_tasks.pop(future)
            outcome = _fetch_outcome(future, task, client, scheduler_address)
            yield capture_failure(task, partial(job.complete_outcome, task, outcome))


@contextmanager
def _connect_client(scheduler_address: str) -> Iterator[Any]:
    """Yield a client of a cluster with at least one worker, and silence Dask's log meanwhile."""
    try:
        import distributed
    except ImportError as error:
        raise WormtrailError(
            '--scheduler needs the package "distributed". Install Wormtrail with its "cluster" extra.'
        ) from error
    dask: Any = distributed
    with _silence_loggers("distributed", "tornado", "asyncio"):
        try:
            client = dask.Client(scheduler_address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise WormtrailError(
                t"Cannot connect to a Dask scheduler at {scheduler_address}: {error}"
            ) from error
        try:
            if not _wait_for_worker(client, scheduler_address, _FIRST_WORKER_TIMEOUT_SECONDS):
                raise WormtrailError(
                    t"No worker joined {scheduler_address} within {_FIRST_WORKER_TIMEOUT_SECONDS} seconds."
                )
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=_CLOSE_TIMEOUT_SECONDS)


@contextmanager
def _silence_loggers(*names: str) -> Iterator[None]:
    """Silence the loggers `names` and their descendants, for which Dask sets separate levels."""
    descendants = [name for name in list(logging.root.manager.loggerDict) if name.partition(".")[0] in names]
    levels = {logger: logger.level for logger in map(logging.getLogger, (*names, *descendants))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def _translate_connection_errors(scheduler_address: str) -> Iterator[None]:
    from distributed.client import ClosedClientError

    try:
        yield
    except (OSError, ClosedClientError) as error:
        raise WormtrailError(
            t"The connection to the Dask scheduler at {scheduler_address} was lost. {_RESUME_HINT}"
        ) from error


def _count_threads(client: Any, scheduler_address: str) -> int:
    """Return the number of worker threads. Raise `WormtrailError` if the scheduler does not respond."""
    with _translate_connection_errors(scheduler_address):
        scheduler = client.scheduler
        if client.status != "running" or scheduler is None:
            raise ConnectionError
        return sum(client.sync(scheduler.ncores, callback_timeout=_RESPONSE_TIMEOUT_SECONDS).values())


def _wait_for_worker(client: Any, scheduler_address: str, timeout_seconds: float) -> bool:
    deadline = time.monotonic() + timeout_seconds
    while not _count_threads(client, scheduler_address):
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_INTERVAL_SECONDS)
    return True


def _check_cluster(client: Any, scheduler_address: str) -> None:
    if not _wait_for_worker(client, scheduler_address, _WORKER_RESTART_TIMEOUT_SECONDS):
        raise WormtrailError(
            t"All workers of the Dask scheduler at {scheduler_address} stopped. {_RESUME_HINT}"
        )


def _wait_for_future(completed_futures: SimpleQueue[Any], client: Any, scheduler_address: str) -> Any:
    while True:
        try:
            return completed_futures.get(timeout=_POLL_INTERVAL_SECONDS)
        except Empty:
            _check_cluster(client, scheduler_address)


def _fetch_outcome(future: Any, task: BatchTask, client: Any, scheduler_address: str) -> BatchOutcome:
    while True:
        # A result is lost with its worker, and `result` would then wait indefinitely for its recomputation.
        try:
            outcome = future.result(timeout=_RESPONSE_TIMEOUT_SECONDS)
        except TimeoutError:
            _check_cluster(client, scheduler_address)
        except Exception as error:  # The case terminates its workers, or Wormtrail is not installed on them.
            _check_cluster(client, scheduler_address)
            return BatchOutcome.from_failure(task, f"The cluster could not run the case: {error!r}.")
        else:
            return restore_names(outcome, task.case)


def _execute_remote_task[TaskType: BatchTask](
    job: BatchJob[TaskType], task: TaskType, salt: bytes
) -> BatchOutcome:
    def compute_outcome() -> BatchOutcome:
        case = resolve_paths(task.case, salt)
        return hide_file_name(execute_task_in_worker(job, task.replace_case(case)), case)

    return capture_failure(task, compute_outcome)


def _return_argument[Value](value: Value) -> Value:
    return value
