"""The `wormtrail info` command."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from wormtrail.app.cli.arguments import add_image_paths_argument
from wormtrail.app.cli.console import ErrorReporter, sanitize_text, show_progress
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.tables.cases import CohortCase
from wormtrail.core.progress import ProgressCallback, iter_with_subprogress
from wormtrail.core.workflows.cohort import CohortSource


def add_arguments(parser: ArgumentParser) -> None:
    add_image_paths_argument(parser)
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and decode every image to compute the mean value"
    )


def run_command(arguments: Namespace) -> int:
    errors = ErrorReporter()
    descriptions = []
    with show_progress() as progress:
        cases = (
            CohortSource(arguments.paths).load_cohort(progress, errors.report_error, allow_empty=True).cases
        )
        if arguments.json:
            for case, subprogress in iter_with_subprogress(cases, progress, "Decoding"):
                try:
                    descriptions.append(_describe_case(case, subprogress))
                except WormtrailError as error:
                    errors.report_error(t"{case.relative_path:path}: {error}")
    if arguments.json:
        print(json.dumps(descriptions, indent=2))
    elif cases:
        print("\n".join(map(_format_case, cases)))
    elif not errors.exit_code:
        print("There are no images here.")
    return errors.exit_code


def _describe_case(case: CohortCase, progress: ProgressCallback) -> dict[str, Any]:
    """Decode every image of `case`, and return its JSON object."""
    series = case.series
    spacing = series.first_image_info.spacing
    image_means: list[float] = []
    for _, image in series.images():
        image_means.append(float(image.pixels.mean(dtype=float)))
        progress(len(image_means) / (series.slice_count * series.phase_count), "Decoding")
    positions = series.slice_positions
    return {
        "case": case.name,
        "source": case.relative_path,
        "description": series.metadata.description,
        "modality": series.metadata.modality or None,
        "rows": series.row_count,
        "columns": series.column_count,
        "images": len(image_means),
        "slices": series.slice_count,
        "phases": series.phase_count,
        "pixel_spacing": spacing and [spacing.between_rows, spacing.between_columns],
        "spacing_basis": spacing and spacing.basis,
        "slice_positions": positions and [round(position, 4) for position in positions],
        "mean": sum(image_means) / len(image_means),
        "notes": series.notes,
    }


def _format_case(case: CohortCase) -> str:
    series = case.series
    metadata = series.metadata
    title = f"{case.name}  {case.relative_path}"
    if metadata.modality and metadata.description:
        title += f'  "{metadata.description}"'
    details = [metadata.modality] if metadata.modality else []
    details.append(f"{series.column_count} x {series.row_count} pixels")
    if spacing := series.first_image_info.spacing:
        details.append(f"{spacing.between_columns:.4g} x {spacing.between_rows:.4g} mm ({spacing.basis})")
    else:
        details.append("no spacing")
    if series.slice_count > 1:
        details.append(f"{series.slice_count} slices")
    if series.phase_count > 1:
        details.append(f"{series.phase_count} phases")
    return "\n    ".join(map(sanitize_text, (title, ", ".join(details), *series.notes)))
