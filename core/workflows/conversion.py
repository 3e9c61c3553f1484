"""Converting outline files to another format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import deduplicate_names
from wormtrail.core.io.annotations.export import (
    ExportFormat,
    build_structure_prefixes,
    check_no_stale_files,
    encode_outlines,
)
from wormtrail.core.io.annotations.pairing import AnnotationPair
from wormtrail.core.io.annotations.selection import group_by_series, select_structures
from wormtrail.core.io.tables.cases import CohortCase
from wormtrail.core.messages import Message
from wormtrail.core.model.series import Outlined
from wormtrail.core.progress import ProgressCallback, iter_with_subprogress
from wormtrail.core.workflows.cohort import (
    DEFAULT_STRUCTURE_NAME,
    CohortSource,
    MessageCallback,
    report_unreadable_files,
)
from wormtrail.core.workflows.export import write_export
from wormtrail.core.workflows.structured_report import measure_for_report


def convert_outline_files(
    source: CohortSource,
    outline_paths: Sequence[Path],
    output_directory: Path,
    output_format: ExportFormat,
    *,
    structure_names: Sequence[str] = (),
    new_name: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback,
    on_error: MessageCallback,
) -> int:
    """Write the outlines under `outline_paths` in `output_format`, and return the number of files written.

    `structure_names` selects structures, and `new_name` renames them. A case that `output_format` cannot
    represent is passed to `on_error` and skipped.
    """
    cohort = source.load_cohort(progress, on_error)
    pairing = source.load_outlines(cohort, outline_paths, progress)
    report_unreadable_files(pairing.unreadable_files, on_error)
    pairs = (
        select_structures(pairing.pairs, structure_names) if structure_names or new_name else pairing.pairs
    )
    structures_by_case = dict(_iter_named_structures(cohort.cases, pairs, new_name))
    prefixes = build_structure_prefixes(
        sorted({structure.name for structures in structures_by_case.values() for structure in structures})
    )
    files: dict[str, bytes] = {}
    for (case, structures), subprogress in iter_with_subprogress(
        structures_by_case.items(), progress, "Converting"
    ):
        try:
            files |= encode_outlines(
                case.series,
                structures,
                output_format,
                case.name,
                prefixes,
                subprogress,
                measure=measure_for_report,
            )
        except WormtrailError as error:
            on_error(Message(t"{case.name:case}: {error}"))
    if files:
        check_no_stale_files(output_directory, files)
        write_export(output_directory, files, cohort.series, overwrite=overwrite)
    return len(files)


def _iter_named_structures(
    cases: Sequence[CohortCase], pairs: Sequence[AnnotationPair], new_name: str | None
) -> Iterator[tuple[CohortCase, list[Outlined]]]:
    """Yield each case that has outlines, with its structures under unique, non-empty names."""
    structures_by_series = group_by_series(pairs)
    for case in cases:
        if structures := structures_by_series.get(case.series):
            names = deduplicate_names(
                new_name or structure.name or DEFAULT_STRUCTURE_NAME for structure in structures
            )
            yield (
                case,
                [replace(structure, name=name) for structure, name in zip(structures, names, strict=True)],
            )
