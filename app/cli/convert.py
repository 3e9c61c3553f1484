"""The `wormtrail convert` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wormtrail.app.cli.arguments import (
    add_cases_option,
    add_format_option,
    add_output_options,
    add_points_from_option,
    add_repeatable_path_option,
    add_structure_option,
)
from wormtrail.app.cli.console import ErrorReporter, print_message, show_progress
from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.text import format_count
from wormtrail.core.workflows.cohort import CohortSource
from wormtrail.core.workflows.conversion import convert_outline_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "outlines", nargs="+", type=Path, metavar="PATH", help="the outlines to convert, in any format"
    )
    add_repeatable_path_option(parser, "--images", "the outlines' images", required=True)
    add_structure_option(parser)
    parser.add_argument("--name", help="the structure's name in the output, if there is only one")
    add_cases_option(parser)
    add_points_from_option(parser)
    add_format_option(parser, None)
    add_output_options(parser)


def run_command(arguments: Namespace) -> int:
    errors = ErrorReporter()
    with show_progress() as progress:
        file_count = convert_outline_files(
            CohortSource(arguments.images, arguments.cases, arguments.points_from),
            arguments.outlines,
            arguments.output,
            ExportFormat(arguments.format),
            structure_names=arguments.structure,
            new_name=arguments.name,
            overwrite=arguments.overwrite,
            progress=progress,
            on_error=errors.report_error,
        )
    if not file_count:
        print_message(t"There are no outlines to write into {arguments.output}.")
        return 1
    print(f"Wrote {format_count(file_count, 'file')} into {arguments.output}.")
    return errors.exit_code
