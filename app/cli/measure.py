"""The `wormtrail measure` command."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wormtrail.app.cli.arguments import (
    add_cases_option,
    add_output_options,
    add_points_from_option,
    add_repeatable_path_option,
    add_structure_option,
)
from wormtrail.app.cli.console import ErrorReporter, print_message, show_progress
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import OutputExistsError, write_files
from wormtrail.core.measure.results_table import ResultsTable, check_table_suffix
from wormtrail.core.model.role import StructureRole
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.project.database import PROJECT_SUFFIX
from wormtrail.core.text import format_count
from wormtrail.core.workflows.cohort import CohortSource, MessageCallback, check_paths_exist
from wormtrail.core.workflows.measurement import measure_outline_files, measure_project_file

_ROLE_OPTIONS = {
    "--cavity": (StructureRole.CAVITY, "a ventricular cavity"),
    "--wall": (StructureRole.WALL, "the epicardium or myocardium"),
    "--lung": (StructureRole.LUNG, "a lung"),
    "--heart": (StructureRole.HEART, "the heart on a chest radiograph"),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "outlines", nargs="+", type=Path, metavar="PATH", help="outlines in any format, or a project"
    )
    add_repeatable_path_option(parser, "--images", "the outlines' images")
    add_structure_option(parser)
    for flag, (_, description) in _ROLE_OPTIONS.items():
        parser.add_argument(
            flag,
            dest=flag,
            action="append",
            default=[],
            metavar="NAME",
            help=f"the structure that is {description}",
        )
    parser.add_argument("--identifiers", action="store_true", help="add the patients' names, IDs and dates")
    parser.add_argument(
        "--lesions", action="store_true", help="add a row for each separate part of a structure"
    )
    parser.add_argument(
        "--confirm-limits", action="store_true", help="accept a ventricle's basal and apical ends as outlined"
    )
    add_cases_option(parser)
    add_points_from_option(parser)
    add_output_options(parser, "FILE.csv|xlsx", required=False)


def run_command(arguments: Namespace) -> int:
    check_paths_exist(arguments.outlines)
    output_path: Path | None = arguments.output
    if output_path:
        check_table_suffix(output_path)
        if output_path.exists() and not arguments.overwrite:
            raise OutputExistsError([output_path])
    errors = ErrorReporter()
    with show_progress() as progress:
        table = _build_table(arguments, progress, errors.report_error)
    if not table.rows:
        print_message(t"There are no outlines to measure in {', '.join(map(str, arguments.outlines)):path}.")
        return 1
    if output_path:
        files = {output_path.name: table.to_bytes(output_path)}
        write_files(output_path.parent, files, overwrite=arguments.overwrite)
        print(f"Wrote {format_count(len(table.rows), 'row')} into {output_path}.")
    else:
        sys.stdout.write(table.to_bytes(Path("table.csv")).decode("utf-8-sig").replace("\r\n", "\n"))
    return errors.exit_code


def _build_table(arguments: Namespace, progress: ProgressCallback, on_error: MessageCallback) -> ResultsTable:
    names_by_role = {role: vars(arguments)[flag] for flag, (role, _) in _ROLE_OPTIONS.items()}
    if project_paths := [path for path in arguments.outlines if path.suffix.lower() == PROJECT_SUFFIX]:
        file_options = (arguments.images, arguments.structure, arguments.cases, *names_by_role.values())
        if len(arguments.outlines) > 1 or any(file_options) or arguments.confirm_limits:
            raise WormtrailError(
                t"The project {project_paths[0]} defines its own images, structures and options. "
                t"Pass it without other paths, --images, --structure, --cases, --confirm-limits "
                t"or role options."
            )
        return measure_project_file(
            project_paths[0],
            include_identifiers=arguments.identifiers,
            include_lesions=arguments.lesions,
            progress=progress,
            on_error=on_error,
        )
    if not arguments.images:
        raise WormtrailError(
            "--images is required for outline files, because the images define the pixel spacing."
        )
    return measure_outline_files(
        CohortSource(arguments.images, arguments.cases, arguments.points_from),
        arguments.outlines,
        structure_names=arguments.structure,
        names_by_role=names_by_role,
        include_identifiers=arguments.identifiers,
        include_lesions=arguments.lesions,
        are_ends_confirmed=arguments.confirm_limits,
        output_path=arguments.output,
        progress=progress,
        on_error=on_error,
    )
