"""The `wormtrail build` command."""

from argparse import ArgumentParser, Namespace

from wormtrail.app.cli.arguments import (
    add_cases_option,
    add_output_options,
    add_points_from_option,
    add_repeatable_path_option,
    add_structure_option,
)
from wormtrail.app.cli.console import ErrorReporter, print_message, show_progress
from wormtrail.core.text import format_count
from wormtrail.core.workflows.cohort import CohortSource


def add_arguments(parser: ArgumentParser) -> None:
    add_repeatable_path_option(parser, "--images", "the training images", required=True)
    add_repeatable_path_option(
        parser,
        "--masks",
        "their masks, label maps, point lists, JSON, SEG or RTSTRUCT; repeat it to pool several in one prior",
        required=True,
    )
    add_structure_option(parser)
    add_cases_option(parser)
    add_points_from_option(parser)
    parser.add_argument(
        "--unreviewed", action="store_true", help="also learn from outlines that have not been accepted"
    )
    parser.add_argument(
        "--shape-only",
        action="store_true",
        help="learn shapes only; the prior builds faster, and supports only the worm and ShRAC",
    )
    add_output_options(parser, "FILE.prior")


def run_command(arguments: Namespace) -> int:
    from wormtrail.core.workflows.training import build_prior_file  # Imports numba, which is slow.

    errors = ErrorReporter()
    with show_progress() as progress:
        example_count, volume_count = build_prior_file(
            CohortSource(arguments.images, arguments.cases, arguments.points_from),
            arguments.masks,
            arguments.output,
            structure_names=arguments.structure,
            include_unreviewed=arguments.unreviewed,
            include_appearance=not arguments.shape_only,
            overwrite=arguments.overwrite,
            progress=progress,
            on_error=errors.report_error,
        )
    if not example_count:
        print_message("--images and --masks have no usable examples, so no prior was built.")
        return 1
    print(f"Built {arguments.output} from {format_count(example_count, 'example')}.")
    if volume_count:
        print(f"It has a volume model of {format_count(volume_count, 'volume')}, which --propagate uses.")
    return errors.exit_code
