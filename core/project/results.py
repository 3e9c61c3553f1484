"""The results table of a whole project."""

from collections.abc import Callable
from dataclasses import replace

from wormtrail.core.measure.inputs import SourceState
from wormtrail.core.measure.results_table import CellValue, ResultsTable, build_case_records
from wormtrail.core.messages import Message
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_subprogress
from wormtrail.core.project.measurement import build_measurement_input, verify_sources
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Case


def format_case_label(case: Case) -> str:
    """Return the name of `case` in saved tables and reports, which cannot identify its patient."""
    return f"Case {case.order}"


class ResultsTableBuilder:
    """Builds the results table from a project snapshot, so it can run in a worker thread."""

    def __init__(self, project: Project) -> None:
        self._project = project.create_snapshot()

    def build_table(
        self,
        progress: ProgressCallback = ignore_progress,
        *,
        include_identifiers: bool = False,
        include_lesions: bool = False,
        on_error: Callable[[Message], None] = lambda _: None,
    ) -> ResultsTable:
        """Measure all cases, which loads every outlined image. `on_error` receives missing or changed files.

        Cases are labeled by number, because a file name can identify the patient. `include_identifiers` adds
        the case names and patient identifiers, and `include_lesions` a row for each connected component.
        """
        rows: list[dict[str, CellValue]] = []
        cases = self._project.cases
        for case, case_progress in iter_with_subprogress(cases.list_all(), progress, "Measuring the cases"):
            measurement_input = verify_sources(build_measurement_input(self._project, case.id), case_progress)
            if measurement_input.source_state is SourceState.CHANGED:
                on_error(
                    Message(t"The image files of case {case.order} have changed since they were outlined.")
                )
            elif measurement_input.source_state is SourceState.MISSING or cases.is_missing(case.id):
                on_error(Message(t"The image files of case {case.order} are missing."))
            if include_identifiers:
                measurement_input = replace(measurement_input, series=cases.load_identified_series(case.id))
            records = build_case_records(
                format_case_label(case),
                measurement_input,
                include_identifiers=include_identifiers,
                include_lesions=include_lesions,
            )
            rows += [record | {"name": case.name if include_identifiers else None} for record in records]
        return ResultsTable.from_records(rows)
