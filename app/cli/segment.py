"""The `wormtrail segment` command."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path

from wormtrail.app.cli.arguments import (
    add_cases_option,
    add_format_option,
    add_image_paths_argument,
    add_output_options,
)
from wormtrail.app.cli.console import ErrorReporter, print_message, show_progress
from wormtrail.app.cli.method_options import add_method_options, check_method_options, create_settings
from wormtrail.core.batch.records import FAILED_STATUS, RESULTS_FILE_NAME, BatchSummary
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Point
from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.io.tables.cases import ClickRecord
from wormtrail.core.io.tables.cells import parse_number
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.text import format_count
from wormtrail.core.workflows.cohort import CohortSource


def add_arguments(parser: ArgumentParser) -> None:
    add_image_paths_argument(parser)
    parser.add_argument(
        "--prior", type=Path, action="append", default=[], metavar="FILE", help="one prior for each structure"
    )
    click_group = parser.add_mutually_exclusive_group()
    click_group.add_argument(
        "--at", type=_parse_click, metavar="X,Y[,SLICE[,PHASE]]", help="a point inside the structure, 0-based"
    )
    click_group.add_argument(
        "--clicks", type=Path, metavar="CSV", help="a table of case,x,y and optionally slice,phase,structure"
    )
    parser.add_argument(
        "--propagate", action="store_true", help="segment the whole structure, on all slices and phases"
    )
    add_cases_option(parser)
    add_format_option(parser, ExportFormat.PNG)
    add_output_options(parser)
    executor_group = parser.add_mutually_exclusive_group()
    executor_group.add_argument(
        "--jobs",
        type=_parse_positive_integer,
        metavar="N",
        help="the number of processes (default: up to one for each core)",
    )
    executor_group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    _add_no_prior_options(parser)
    add_method_options(parser)


def _add_no_prior_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("without a prior")
    group.add_argument(
        "--radii",
        type=_parse_radii,
        metavar="RX,RY",
        help="start from an ellipse centered on the click, in pixels",
    )
    for side in ("inside", "outside"):
        group.add_argument(
            f"--{side}",
            type=_parse_pair,
            action="append",
            default=[],
            metavar="X,Y",
            help=f"a further point {side} the structure",
        )
    group.add_argument(
        "--rank", type=_parse_positive_integer, metavar="N", help="write the Nth candidate (default: 1)"
    )


def run_command(arguments: Namespace) -> int:
    if not (arguments.prior or arguments.at or arguments.clicks):
        raise WormtrailError("At least one of --prior, --at and --clicks is required.")
    if not arguments.prior and arguments.method == Method.SHRAC:
        raise WormtrailError("--method shrac requires --prior.")
    if arguments.prior and (arguments.radii or arguments.inside or arguments.outside or arguments.rank):
        raise WormtrailError("--radii, --inside, --outside and --rank cannot be combined with --prior.")
    settings = create_settings(arguments, max(len(arguments.prior), 1))
    # These modules import numba, which would delay --help and the usage errors above.
    from wormtrail.core.workflows.batch_segmentation.runner import segment_cohort
    from wormtrail.core.workflows.batch_segmentation.targets import ClickOptions, load_targets

    options = ClickOptions(
        arguments.radii, tuple(arguments.inside), tuple(arguments.outside), (arguments.rank or 1) - 1
    )
    targets = [replace(target, click_options=options) for target in load_targets(arguments.prior, settings)]
    for target in targets:
        check_method_options(arguments, target.method)
    errors = ErrorReporter()
    with show_progress() as progress:
        summary = segment_cohort(
            CohortSource(arguments.paths, arguments.cases),
            targets,
            arguments.output,
            ExportFormat(arguments.format),
            click=arguments.at,
            clicks_table=arguments.clicks,
            propagate=arguments.propagate,
            overwrite=arguments.overwrite,
            worker_count=arguments.jobs,
            scheduler_address=arguments.scheduler,
            progress=progress,
            on_error=errors.report_error,
            on_warning=print_message,
        )
    print(f"{_format_summary(summary)} See {arguments.output / RESULTS_FILE_NAME}.")
    return errors.exit_code


def _parse_click(text: str) -> ClickRecord:
    fields = [field.strip() for field in text.split(",")]
    x, y = (parse_number(field) for field in (*fields, "")[:2])
    if x is None or y is None or len(fields) > 4 or not all(field.isdecimal() for field in fields[2:]):
        raise ArgumentTypeError(f'"{text}" is not X,Y[,SLICE[,PHASE]], such as 120,96.5,4')
    slice_index, phase, *_ = *map(int, fields[2:]), None, None
    return ClickRecord((x, y), slice_index, phase)


def _parse_pair(text: str) -> Point:
    match [parse_number(field.strip()) for field in text.split(",")]:
        case [float(x), float(y)]:
            return x, y
    raise ArgumentTypeError(f'"{text}" is not two numbers, such as 120,96.5')


def _parse_radii(text: str) -> Point:
    radii = _parse_pair(text)
    if min(radii) < 1:
        raise ArgumentTypeError(f'the radii "{text}" must be at least 1 pixel')
    return radii


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f'"{text}" is not a positive integer')
    return int(text)


def _format_summary(summary: BatchSummary) -> str:
    counts = Counter(row.status for row in summary.rows)
    text = (
        f"{counts[ReviewStatus.PROPOSED]:,} proposed, {counts[ReviewStatus.NEEDS_REVIEW]:,} to review, "
        f"{counts[FAILED_STATUS]:,} failed."
    )
    if summary.reused_case_count:
        text += f" {format_count(summary.reused_case_count, 'case')} kept from an earlier run."
    return text
