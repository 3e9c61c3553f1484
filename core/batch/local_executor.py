"""Running batch tasks on this machine's cores, with a bounded number of them pending."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing.synchronize import Event

from threadpoolctl import threadpool_limits

from wormtrail.core.batch.job import BatchJob, BatchOutcome, BatchTask, execute_task
from wormtrail.core.io.images.loading import limit_image_cache
from wormtrail.core.progress import Cancelled, ProgressCallback, ignore_progress

MAX_PENDING_PER_WORKER = 4
# Minimum image count per process. Process startup costs half the time of segmenting that count.
_MIN_IMAGES_PER_WORKER = 200
_MAX_WINDOWS_SUBPROCESS_COUNT = 61  # The limit of `ProcessPoolExecutor`.

# These are set in each subprocess by its initializer, so that they are not sent with every task.
_subprocess_job: BatchJob[BatchTask]
_stop_event: Event


def execute_locally[TaskType: BatchTask](
    job: BatchJob[TaskType], tasks: Sequence[TaskType], worker_count: int | None, progress: ProgressCallback
) -> Generator[BatchOutcome]:
    """Yield the outcome of each task. A `worker_count` of None is computed from the number of images.

    This process counts as one worker, so work starts immediately. `progress` reports the progress within each
    task that this process runs.
    """
    if worker_count is None:
        image_count = sum(task.case.series.slice_count * task.case.series.phase_count for task in tasks)
        worker_count = min(os.process_cpu_count() or 1, 1 + image_count // _MIN_IMAGES_PER_WORKER)
    subprocess_count = min(worker_count, len(tasks)) - 1
    if sys.platform == "win32":
        subprocess_count = min(subprocess_count, _MAX_WINDOWS_SUBPROCESS_COUNT)
    queued_tasks = deque(tasks)
    with threadpool_limits(1):
        if subprocess_count > 0:
            yield from _execute_with_pool(job, queued_tasks, subprocess_count, progress)
        yield from (execute_task(job, task, progress) for task in queued_tasks)


def execute_task_in_worker[TaskType: BatchTask](
    job: BatchJob[TaskType], task: TaskType, progress: ProgressCallback = ignore_progress
) -> BatchOutcome:
    """Run `task` in a subprocess or a cluster worker, with one BLAS thread and a small image cache."""
    _limit_native_threads()
    with limit_image_cache():
        return execute_task(job, task, progress)


def _execute_with_pool[TaskType: BatchTask](
    job: BatchJob[TaskType], queued_tasks: deque[TaskType], subprocess_count: int, progress: ProgressCallback
) -> Generator[BatchOutcome]:
    """Consume `queued_tasks`. If a subprocess dies, return early and leave the remaining ones queued."""
    context = multiprocessing.get_context("spawn")
    stop_event = context.Event()
    # As an initializer argument, a large job would block this process until each subprocess had started.
    job_queue = context.Queue()
    job_queue.cancel_join_thread()
    # The queue's feeder thread would fail to pickle the job if this thread filled its caches meanwhile.
    pickled_job = pickle.dumps(job)
    for _ in range(subprocess_count):
        job_queue.put(pickled_job)
    pending_tasks: dict[Future[BatchOutcome], TaskType] = {}
    pool = ProcessPoolExecutor(subprocess_count, context, _initialize_subprocess, (job_queue, stop_event))
    try:
        while queued_tasks:
            try:
                # Near the end, each subprocess gets no more tasks than remain for this process.
                while len(pending_tasks) < subprocess_count * min(
                    MAX_PENDING_PER_WORKER, len(queued_tasks) - 1
                ):
                    with _block_sigint():
                        future = pool.submit(_execute_task_in_subprocess, queued_tasks[-1])
                    pending_tasks[future] = queued_tasks.pop()
            except BrokenExecutor:
                break
            yield execute_task(job, queued_tasks.popleft(), progress)
            for future in [future for future in pending_tasks if future.done()]:
                yield _wait_for_outcome(future, pending_tasks.pop(future))
        yield from (_wait_for_outcome(future, task) for future, task in pending_tasks.items())
    finally:
        stop_event.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT. A process started meanwhile inherits the mask, so Ctrl+C cannot interrupt its imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _wait_for_outcome(future: Future[BatchOutcome], task: BatchTask) -> BatchOutcome:
    try:
        return future.result()
    except BrokenExecutor:
        return BatchOutcome.from_failure(
            task, "The worker process terminated unexpectedly, possibly because it ran out of memory."
        )


def _initialize_subprocess(job_queue: multiprocessing.Queue[bytes], stop_event: Event) -> None:
    global _subprocess_job, _stop_event
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl+C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    _subprocess_job = pickle.loads(job_queue.get())
    _stop_event = stop_event


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _execute_task_in_subprocess(task: BatchTask) -> BatchOutcome:
    return execute_task_in_worker(_subprocess_job, task, _raise_if_stopped)


def _raise_if_stopped(_fraction: float, _activity: str) -> None:
    if _stop_event.is_set():
        raise Cancelled


@cache  # Discovering the libraries' thread pools takes as long as a task.
def _limit_native_threads() -> None:
    threadpool_limits(1)
