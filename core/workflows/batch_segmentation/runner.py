"""Planning and running the segmentation of a cohort."""

from collections.abc import Sequence
from pathlib import Path

from wormtrail.core.batch.job import BatchOutcome
from wormtrail.core.batch.journal import BatchJournal
from wormtrail.core.batch.records import FAILED_STATUS, BatchResultRow, BatchSummary
from wormtrail.core.batch.runner import run_batch
from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.io.files import (
    InputRoots,
    UnreadableFile,
    to_absolute_paths,
)
from wormtrail.core.io.tables.cases import ClickRecord, CohortCase, read_clicks
from wormtrail.core.messages import Message
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.text import format_count
from wormtrail.core.workflows.batch_segmentation.job import BatchSegmentationJob, CaseSegmentationTask
from wormtrail.core.workflows.batch_segmentation.targets import BatchTarget, match_targets_to_clicks
from wormtrail.core.workflows.cohort import CohortSource, MessageCallback, name_unreadable_case


def segment_cohort(
    source: CohortSource,
    targets: Sequence[BatchTarget],
    output_directory: Path,
    output_format: ExportFormat,
    *,
    click: ClickRecord | None = None,
    clicks_table: Path | None = None,
    propagate: bool = False,
    overwrite: bool = False,
    worker_count: int | None = None,
    scheduler_address: str | None = None,
    progress: ProgressCallback,
    on_error: MessageCallback,
    on_warning: MessageCallback,
) -> BatchSummary:
    """Segment `targets` in every case of `source`, reusing the results in `output_directory`.

    `click` applies to all cases, unless `clicks_table` has per-case clicks. `on_error` receives a message
    for each unreadable file and each failed row. See `run_batch` for the other keywords.
    """
    journal = BatchJournal(*to_absolute_paths([output_directory]))
    cohort = source.load_cohort(progress, on_error, ignored_paths=journal.written_paths)
    if clicks_table:
        has_prior = any(target.prior for target in targets)
        tasks = _create_tasks_from_table(cohort.cases, clicks_table, has_prior, on_warning)
    else:
        tasks = [CaseSegmentationTask(case, (click,) if click else ()) for case in cohort.cases]
    all_clicks = [task_click for task in tasks for task_click in task.clicks]
    roots = InputRoots(source.image_paths)
    return run_batch(
        BatchSegmentationJob(
            match_targets_to_clicks(targets, all_clicks, on_warning), output_format, propagate
        ),
        tasks,
        journal,
        unreadable_rows=[_create_unreadable_row(file, roots) for file in cohort.unreadable_files],
        overwrite=overwrite,
        worker_count=worker_count,
        scheduler_address=scheduler_address,
        progress=progress,
        on_outcome=lambda outcome: _report_failed_rows(outcome, on_error),
    )


def _create_tasks_from_table(
    cases: Sequence[CohortCase], clicks_table: Path, has_prior: bool, on_warning: MessageCallback
) -> list[CaseSegmentationTask]:
    clicks_by_case, unmatched_rows = read_clicks(clicks_table, cases)
    if unmatched_rows:
        row = unmatched_rows[0]
        row_count = format_count(len(unmatched_rows), "row")
        on_warning(row.create_error(t'there is no case "{row.get_text("case"):case}" ({row_count}).').message)
    if has_prior and (unclicked_count := len(cases) - len(clicks_by_case)):
        case_count = format_count(unclicked_count, "case")
        on_warning(Message(t"The prior locates the structure automatically in {case_count} with no click."))
    return [CaseSegmentationTask(case, tuple(clicks_by_case.get(case.name, ()))) for case in cases]


def _create_unreadable_row(file: UnreadableFile, roots: InputRoots) -> BatchResultRow:
    return BatchResultRow(name_unreadable_case(file, roots), reason=str(file.reason))


def _report_failed_rows(outcome: BatchOutcome, on_error: MessageCallback) -> None:
    for row in outcome.rows:
        if row.status == FAILED_STATUS:
            is_one_of_several = len(outcome.rows) > 1 and row.slice is not None
            location = (
                f" ({row.structure}, slice {row.slice}, phase {row.phase})" if is_one_of_several else ""
            )
            on_error(Message(t"{row.case:case}{location}: {row.reason:detail}"))
