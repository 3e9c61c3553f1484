"""Running a batch into an output directory, resuming where an earlier run stopped."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wormtrail.core.batch.dask_executor import execute_on_cluster
from wormtrail.core.batch.job import BatchJob, BatchOutcome, BatchTask
from wormtrail.core.batch.journal import BatchJournal
from wormtrail.core.batch.local_executor import execute_locally
from wormtrail.core.batch.records import RESULTS_FILE_NAME, BatchResultRow, BatchSummary
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import OutputExistsError, check_sources_not_overwritten
from wormtrail.core.io.annotations.name_matching import IMAGE_SUFFIX_PATTERN
from wormtrail.core.io.tables.csv_format import Columns, encode_csv
from wormtrail.core.progress import ProgressCallback, create_subprogress, ignore_progress

_logger = logging.getLogger(__name__)

RESULT_COLUMNS: Columns[BatchResultRow] = {
    "case": lambda row: row.case,
    "structure": lambda row: row.structure,
    "slice": lambda row: row.slice,
    "phase": lambda row: row.phase,
    "status": lambda row: row.status,
    "confidence": lambda row: row.confidence,
    "milliseconds": lambda row: row.milliseconds,
    "reason": lambda row: row.reason,
}


def run_batch[TaskType: BatchTask](
    job: BatchJob[TaskType],
    tasks: Sequence[TaskType],
    journal: BatchJournal,
    *,
    unreadable_rows: Sequence[BatchResultRow] = (),
    overwrite: bool = False,
    worker_count: int | None = None,
    scheduler_address: str | None = None,
    progress: ProgressCallback = ignore_progress,
    on_outcome: Callable[[BatchOutcome], None] = lambda outcome: None,
) -> BatchSummary:
    """Run `job` on the incomplete `tasks`, and write their files and the results table.

    `unreadable_rows` are added to the table. Unless `overwrite` is true, raises `OutputExistsError` before
    any work if an existing output has a different resume key, was edited, or was not written by a batch.
    """
    directory = journal.directory
    existing_outputs = _find_existing_outputs(
        directory, job.output_prefixes, job.output_extension, {task.case.name for task in tasks}
    )
    check_sources_not_overwritten(
        [directory / file_name for file_names in existing_outputs.values() for file_name in file_names],
        [task.case.series for task in tasks],
    )
    incomplete_tasks, conflicting_names = _plan_run(job, tasks, journal, existing_outputs, progress)
    if (directory / RESULTS_FILE_NAME).exists() and not journal.get_resume_keys(RESULTS_FILE_NAME):
        conflicting_names.append(RESULTS_FILE_NAME)
    if conflicting_names and not overwrite:
        raise OutputExistsError([directory / file_name for file_name in conflicting_names])
    # An empty entry detects an unwritable directory before the first case runs.
    journal.write_outputs("", "", {})
    reused_count = len(tasks) - len(incomplete_tasks)
    completed_count = reused_count

    def report_case_progress(fraction: float, activity: str) -> None:
        create_subprogress(progress, completed_count, len(tasks), "Segmenting")(fraction, activity)

    if scheduler_address and incomplete_tasks:
        outcomes = execute_on_cluster(job, incomplete_tasks, scheduler_address)
    else:
        outcomes = execute_locally(job, incomplete_tasks, worker_count, report_case_progress)
    try:
        for outcome in outcomes:
            if outcome.traceback:
                _logger.error("Unexpected exception in a batch case:\n%s", outcome.traceback)
            _store_outcome(outcome, journal, existing_outputs.get(outcome.case_name, []))
            on_outcome(outcome)
            completed_count += 1
            progress(completed_count / len(tasks), f"Segmenting: {completed_count:,} of {len(tasks):,}")
    finally:
        outcomes.close()
        _write_results_table(journal, unreadable_rows)
    rows = [row for task in tasks for row in journal.latest_entries[task.case.name].rows]
    return BatchSummary((*rows, *unreadable_rows), reused_count)


def _find_existing_outputs(
    directory: Path, prefixes: Sequence[str], extension: str, case_names: set[str]
) -> dict[str, list[str]]:
    """Return, by case name, the files in `directory` that are named like that case's outputs."""
    outputs: dict[str, list[str]] = {}
    # The file system may be case-insensitive.
    by_casefolded_name = {case_name.casefold(): case_name for case_name in case_names}
    for prefix in prefixes:
        subdirectories = {prefix + case_name[: case_name.rfind("/") + 1] for case_name in case_names}
        for file_name in _sweep_directories(directory, subdirectories):
            if not file_name.endswith(extension):
                continue
            stem = file_name.removeprefix(prefix).removesuffix(extension).casefold()
            case_name = by_casefolded_name.get(stem) or by_casefolded_name.get(
                IMAGE_SUFFIX_PATTERN.sub("", stem)
            )
            if case_name:
                outputs.setdefault(case_name, []).append(file_name)
    return outputs


def _sweep_directories(directory: Path, subdirectories: set[str]) -> Iterator[str]:
    """Yield the relative file names in `subdirectories`, and delete the temporary files of a killed run."""
    for subdirectory in subdirectories | {""}:
        with suppress(OSError):
            for path in (directory / subdirectory).iterdir():
                if path.name.startswith(".partial-"):
                    path.unlink()
                elif subdirectory in subdirectories:
                    yield subdirectory + path.name


def _plan_run[TaskType: BatchTask](
    job: BatchJob[TaskType],
    tasks: Sequence[TaskType],
    journal: BatchJournal,
    existing_outputs: Mapping[str, list[str]],
    progress: ProgressCallback,
) -> tuple[list[TaskType], list[str]]:
    """Return the incomplete tasks, and the names of the existing files that conflict with their outputs."""
    incomplete_tasks: list[TaskType] = []
    conflicting_names: list[str] = []
    for task_index, task in enumerate(tasks):
        resume_key = ""
        file_names = existing_outputs.get(task.case.name, [])
        if file_names:
            progress(task_index / len(tasks), "Checking earlier results")
            with suppress(WormtrailError):  # The error is reported when the task runs.
                resume_key = job.compute_resume_key(task)
        if not journal.is_case_complete(task.case.name, resume_key):
            incomplete_tasks.append(task)
            conflicting_names += [
                name for name in file_names if resume_key not in journal.get_resume_keys(name)
            ]
    return incomplete_tasks, conflicting_names


def _store_outcome(outcome: BatchOutcome, journal: BatchJournal, existing_names: list[str]) -> None:
    # Delete an earlier run's stale outputs, which would be mistaken for results of this run.
    for file_name in existing_names:
        if file_name not in outcome.files and journal.get_resume_keys(file_name):
            with suppress(OSError):
                (journal.directory / file_name).unlink()
    journal.write_outputs(outcome.case_name, outcome.resume_key, outcome.files, outcome.rows)


def _write_results_table(journal: BatchJournal, unreadable_rows: Sequence[BatchResultRow]) -> None:
    """Write the rows of every case in `journal`, including the cases of earlier runs."""
    journal_rows = [row for entry in journal.latest_entries.values() for row in entry.rows]
    rows = sorted([*journal_rows, *unreadable_rows], key=lambda row: row.case)
    journal.write_outputs("", "", {RESULTS_FILE_NAME: encode_csv(RESULT_COLUMNS, rows)})
