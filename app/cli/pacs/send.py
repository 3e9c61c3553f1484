"""The action that sends results."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from wormtrail.app.cli.console import ErrorReporter, print_message, sanitize_text, show_progress
from wormtrail.app.cli.pacs.prompts import add_yes_option, ask_confirmation, obtain_login
from wormtrail.app.cli.pacs.servers import add_server_option
from wormtrail.app.runtime.qt_requirements import diagnose_qt_environment
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.records import StoreStatus
from wormtrail.core.io.pacs.sending import (
    DEFAULT_RESULT_FORMATS,
    ResultFormat,
    ResultObject,
    iter_store_outcomes,
)
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_subprogress
from wormtrail.core.project.database import PROJECT_SUFFIX
from wormtrail.core.text import format_count
from wormtrail.core.workflows.pacs import find_server

if TYPE_CHECKING:
    from wormtrail.core.project.project import Project


def add_send_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="DICOM result files and directories, or a project"
    )
    add_server_option(parser)
    parser.add_argument(
        "--format",
        action="append",
        choices=[result_format.value for result_format in ResultFormat],
        help=f"what to send from a project; repeatable (default: {', '.join(DEFAULT_RESULT_FORMATS)})",
    )
    parser.add_argument(
        "--include-unreviewed", action="store_true", help="also send unreviewed results, which are marked"
    )
    add_yes_option(parser)


def run_send(arguments: Namespace) -> int:
    server, errors = find_server(arguments.server), ErrorReporter()
    objects = _load_objects(arguments, errors)
    if not objects:
        print_message("There are no results to send.")
        return 1
    print(sanitize_text(f"Destination: {server.description}"))
    for result in objects:
        print(f"  {_describe_object(result)}")
    if not ask_confirmation(arguments, f"Send {format_count(len(objects), 'object')}?"):
        print_message("Nothing was sent.")
        return 1
    exit_code = errors.exit_code
    with open_client(obtain_login(server)) as client:
        for result, outcome in iter_store_outcomes(client, objects, ignore_progress):
            print(f"{_describe_object(result)}. {sanitize_text(outcome.message)}", flush=True)
            if outcome.status is StoreStatus.FAILED:
                exit_code = 1
    return exit_code


def _describe_object(result: ResultObject) -> str:
    patient = f"{result.patient_name or 'No name'} ({result.patient_id or 'no ID'})"
    return sanitize_text(f'{patient}: {result.title} "{result.series.description}"')


def _load_objects(arguments: Namespace, errors: ErrorReporter) -> list[ResultObject]:
    """Return the objects to send, and report each result that is withheld to `errors`."""
    # Deferred: the project modules are slow to import, and the other actions do not need them.
    from wormtrail.core.workflows.measurement import open_project_for_reading
    from wormtrail.core.workflows.pacs_results import load_result_files

    if any(path.suffix.lower() == PROJECT_SUFFIX for path in arguments.paths):
        if len(arguments.paths) > 1:
            raise WormtrailError("A project must be the only path.")
        with open_project_for_reading(arguments.paths[0]) as project, show_progress() as progress:
            return _build_project_objects(project, arguments, progress, errors)
    if arguments.format:
        raise WormtrailError("--format applies only to a project. Files are sent as they are.")
    objects = []
    for result in load_result_files(arguments.paths):
        if result.is_reviewed or arguments.include_unreviewed:
            objects.append(result)
        else:
            errors.report_error(t"{_describe_object(result):case} is withheld without --include-unreviewed.")
    return objects


def _build_project_objects(
    project: Project, arguments: Namespace, progress: ProgressCallback, errors: ErrorReporter
) -> list[ResultObject]:
    from wormtrail.core.workflows.pacs_results import CaseResults

    objects, include_unreviewed = [], arguments.include_unreviewed
    for case, case_progress in iter_with_subprogress(
        project.cases.list_all(), progress, "Encoding the cases"
    ):
        results = CaseResults.from_case(project, case.id)
        if not results.structures:
            continue
        for structure in [] if include_unreviewed else results.unreviewed_structures:
            errors.report_error(
                t'Case {case.order}: "{structure.name:detail}" is withheld without --include-unreviewed.'
            )
        formats = []
        for result_format in map(ResultFormat, arguments.format or DEFAULT_RESULT_FORMATS):
            if reason := results.find_unavailable_reason(
                result_format, include_unreviewed=include_unreviewed
            ):
                errors.report_error(t"Case {case.order}: {reason}")
            else:
                formats.append(result_format)
        try:
            objects += results.build_objects(
                formats, _render_pdf, case_progress, include_unreviewed=include_unreviewed
            )
        except WormtrailError as error:
            errors.report_error(t"Case {case.order}: {error}")
    return objects


def _render_pdf(project: Project, case_id: str, progress: ProgressCallback) -> bytes:
    """Render the report with an offscreen Qt application, which provides the fonts."""
    if sys.platform == "linux":
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    if error_message := diagnose_qt_environment():
        raise WormtrailError(error_message)
    # Qt can be imported only after its system libraries have been verified.
    from PySide6.QtWidgets import QApplication

    from wormtrail.app.reports.builder import render_report_pdf

    if QApplication.instance() is None:
        QApplication([])
    return render_report_pdf(project, case_id, include_identity=True, progress=progress)
