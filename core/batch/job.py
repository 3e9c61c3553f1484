"""The interface of a batch job, and running it on one case."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

from wormtrail.core.batch.records import BatchResultRow
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.tables.cases import CohortCase
from wormtrail.core.logs import format_traceback
from wormtrail.core.model.series import Outlined
from wormtrail.core.progress import Cancelled, ProgressCallback


class BatchTask(Protocol):
    """The picklable inputs that are specific to one case."""

    @property
    def case(self) -> CohortCase: ...

    def replace_case(self, case: CohortCase, /) -> Self: ...


@dataclass(frozen=True)
class BatchOutcome:
    """The result of one task. It is plain data, so it can return from another process or machine."""

    case_name: str
    resume_key: str
    rows: tuple[BatchResultRow, ...]
    files: dict[str, bytes]
    """File contents, by POSIX path relative to the output directory."""
    traceback: str = ""
    """The anonymous traceback of an unexpected exception. The process that started the batch logs it."""
    structures: tuple[Outlined, ...] = ()
    """The results whose files `BatchJob.complete_outcome` must encode."""

    @classmethod
    def from_failure(cls, task: BatchTask, reason: str, traceback: str = "") -> Self:
        return cls(task.case.name, "", (BatchResultRow(task.case.name, reason=reason),), {}, traceback)


class BatchJob[TaskType: BatchTask](Protocol):
    """A picklable callable that holds the inputs common to all cases. Each worker receives it once."""

    def __call__(self, task: TaskType, progress: ProgressCallback, /) -> BatchOutcome:
        """Process one case without writing any file. A `WormtrailError` fails that case only."""

    def defer_identifying_outputs(self) -> Self:
        """Return a job whose outcomes omit the files that would name the patient."""

    def complete_outcome(self, task: TaskType, outcome: BatchOutcome, /) -> BatchOutcome:
        """Add the files that a job from `defer_identifying_outputs` omitted from `outcome`."""

    def compute_resume_key(self, task: TaskType, /) -> str:
        """Return a hash of everything that the task's outcome depends on."""

    @property
    def output_prefixes(self) -> tuple[str, ...]:
        """The text that can precede the case name in an output's path: "" or a directory with its slash."""

    @property
    def output_extension(self) -> str: ...


def execute_task[TaskType: BatchTask](
    job: BatchJob[TaskType], task: TaskType, progress: ProgressCallback
) -> BatchOutcome:
    return capture_failure(task, partial(job, task, progress))


def capture_failure(task: BatchTask, compute_outcome: Callable[[], BatchOutcome]) -> BatchOutcome:
    """Convert an exception of `compute_outcome` to a failed outcome, so that one case cannot stop a batch."""
    try:
        return compute_outcome()
    except Cancelled:
        raise
    except WormtrailError as error:
        return BatchOutcome.from_failure(task, str(error))
    except Exception as error:
        # The reason is written to the results table, and the exception's text may contain a patient's name.
        reason = f"Wormtrail failed with an internal error of type {type(error).__name__}."
        return BatchOutcome.from_failure(task, reason, format_traceback(error))
