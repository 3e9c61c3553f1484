"""Scheduling, with a job that does no segmentation."""

import os
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from measurement_inputs import make_blank_series
from synthetic_files import make_ramp, write_raster_image

from wormtrail.core.batch import local_executor
from wormtrail.core.batch.job import BatchOutcome, execute_task
from wormtrail.core.batch.journal import BatchJournal
from wormtrail.core.batch.runner import run_batch
from wormtrail.core.io.scan import scan
from wormtrail.core.io.tables.cases import CohortCase, create_cohort_cases
from wormtrail.core.progress import Cancelled


@dataclass(frozen=True)
class StubTask:
    case: CohortCase


class SubprocessFailingJob:
    """Raises in every process except the one that created it."""

    output_prefixes = ("",)
    output_extension = ".txt"

    def __init__(self):
        self.parent_pid = os.getpid()

    def __call__(self, task, progress):
        progress(0, "")
        if os.getpid() != self.parent_pid:
            raise ValueError("Doe Jane")
        return BatchOutcome(task.case.name, "key", (), {f"{task.case.name}.txt": b""})

    def compute_resume_key(self, task):
        return "key"


def test_cancellation_is_not_reported_as_failed_case():
    def cancel_job(fraction, activity):
        raise Cancelled

    with pytest.raises(Cancelled):
        execute_task(
            SubprocessFailingJob(), StubTask(CohortCase("a", make_blank_series(), "", "")), cancel_job
        )


def test_subprocess_exception_is_logged_anonymously_by_parent(tmp_path, caplog, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)  # The subprocess imports this module to unpickle.
    paths = [write_raster_image(tmp_path / f"{name}.png", make_ramp()) for name in "ab"]
    tasks = [StubTask(case) for case in create_cohort_cases(scan(paths).series, paths)]
    summary = run_batch(SubprocessFailingJob(), tasks, BatchJournal(tmp_path / "out"), worker_count=2)
    assert [(row.case, row.status) for row in summary.rows] == [("b", "failed")]
    assert (tmp_path / "out" / "a.txt").exists()
    assert "builtins.ValueError" in caplog.text
    assert "SubprocessFailingJob.__call__" in caplog.text
    assert "Doe" not in caplog.text


def test_windows_pool_has_at_most_61_processes(monkeypatch):
    subprocess_counts = []

    def record_pool_size(job, queued_tasks, subprocess_count, progress):
        subprocess_counts.append(subprocess_count)
        queued_tasks.clear()
        return ()

    monkeypatch.setattr(local_executor, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(local_executor, "_execute_with_pool", record_pool_size)
    list(local_executor.execute_locally(None, [None] * 200, 128, None))
    assert subprocess_counts == [61]
