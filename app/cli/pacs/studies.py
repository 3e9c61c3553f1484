"""The actions that search for studies, retrieve them and delete the local copies."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from wormtrail.app.cli.console import ErrorReporter, print_message, sanitize_text, show_progress
from wormtrail.app.cli.pacs.prompts import add_yes_option, ask_confirmation, obtain_login
from wormtrail.app.cli.pacs.servers import add_server_option
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.query import NO_MATCH_MESSAGE, StudyQuery, describe_truncation, parse_date
from wormtrail.core.io.pacs.records import SeriesRecord, StudyRecord
from wormtrail.core.io.pacs.servers import PacsLogin
from wormtrail.core.io.pacs.study_store import StudyStore
from wormtrail.core.serialization import Schema
from wormtrail.core.text import format_count
from wormtrail.core.workflows import pacs

_STUDY_JSON_SCHEMA = Schema(
    StudyRecord,
    study_uid="study_uid",
    patient_name="patient_name",
    patient_id="patient_id",
    birth_date="birth_date",
    accession="accession",
    study_date="study_date",
    description="description",
    modalities="modalities",
    instance_count="instances",
)
_SERIES_JSON_SCHEMA = Schema(
    SeriesRecord,
    study_uid="study_uid",
    series_uid="series_uid",
    series_number="number",
    modality="modality",
    description="description",
    instance_count="instances",
)
_CRITERIA = {
    "--patient": ("NAME", 'the beginning of the name, such as "Doe" or "Doe, J"'),
    "--id": ("ID", "the patient ID"),
    "--accession": ("NUMBER", "the accession number"),
    "--date": ("YYYY-MM-DD", "the study date"),
    "--from": ("YYYY-MM-DD", "the first study date"),
    "--to": ("YYYY-MM-DD", "the last study date"),
    "--modality": ("CODE", "a modality in the study, such as CT"),
}


def add_query_arguments(parser: ArgumentParser) -> None:
    _add_criteria_options(parser)
    parser.add_argument("--list-series", action="store_true", help="also list each study's series")
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_retrieve_arguments(parser: ArgumentParser) -> None:
    _add_criteria_options(parser)
    parser.add_argument("--study", metavar="UID", help="one study, instead of all that match the criteria")
    parser.add_argument("--series", action="append", default=[], metavar="UID", help="a series of --study")
    _add_directory_option(parser)


def add_clear_arguments(parser: ArgumentParser) -> None:
    _add_directory_option(parser)
    add_yes_option(parser)


def run_query(arguments: Namespace) -> int:
    query = _create_query(arguments)
    with open_client(obtain_login(pacs.find_server(arguments.server))) as client:
        matches = client.search_studies(query)
        series_by_study = {
            study: client.list_series(study.study_uid) if arguments.list_series else []
            for study in matches.items
        }
    if arguments.json:
        items = [
            _STUDY_JSON_SCHEMA.to_dict(study)
            | (
                {"series": list(map(_SERIES_JSON_SCHEMA.to_dict, all_series))}
                if arguments.list_series
                else {}
            )
            for study, all_series in series_by_study.items()
        ]
        print(json.dumps(items, indent=2))
    else:
        for study, all_series in series_by_study.items():
            _print_study(study, all_series)
    if matches.is_truncated:
        print_message(describe_truncation(len(matches.items)))
        return 1
    if not matches.items:
        print_message(NO_MATCH_MESSAGE)
    return 0


def run_retrieve(arguments: Namespace) -> int:
    if arguments.study and any(vars(arguments)[flag] for flag in _CRITERIA):
        raise WormtrailError("--study cannot be combined with search criteria.")
    if arguments.series and not arguments.study:
        raise WormtrailError("--series requires --study.")
    query = None if arguments.study else _create_query(arguments)
    login = obtain_login(pacs.find_server(arguments.server))
    study_uids = _search_study_uids(login, query) if query else [arguments.study]
    if not study_uids:
        print_message(NO_MATCH_MESSAGE)
        return 1
    requests = [pacs.RetrievalRequest(login, uid, set(arguments.series)) for uid in study_uids]
    store, errors = _select_store(arguments), ErrorReporter()
    series_count = instance_count = 0
    study_directories: dict[Path, None] = {}
    try:
        with show_progress() as progress:
            for group in pacs.iter_retrievals(requests, store, progress):
                series_count += len(group.directories)
                instance_count += group.instance_count
                study_directories |= dict.fromkeys(directory.parent for directory in group.directories)
                for message in group.errors:
                    errors.report_error(message)
    except WormtrailError as error:
        errors.report_error(error.message)
    for directory in study_directories:
        print(directory)
    resume_hint = " Repeat the command to resume." if errors.exit_code else ""
    series_text, file_text = format_count(series_count, "series"), format_count(instance_count, "file")
    print_message(t"Complete: {series_text} with {file_text}.{resume_hint}")
    return errors.exit_code


def run_clear(arguments: Namespace) -> int:
    store = _select_store(arguments)
    usage = store.describe_usage()
    if not ask_confirmation(arguments, f"Delete {usage} in {store.root}?"):
        return 1
    store.delete_studies()
    print(f"Deleted {usage}.")
    return 0


def _add_criteria_options(parser: ArgumentParser) -> None:
    add_server_option(parser)
    for flag, (metavar, help_text) in _CRITERIA.items():
        parser.add_argument(flag, dest=flag, default="", metavar=metavar, help=help_text)


def _add_directory_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="the directory of retrieved studies, if not the default",
    )


def _select_store(arguments: Namespace) -> StudyStore:
    return StudyStore(arguments.output) if arguments.output else pacs.get_study_store()


def _create_query(arguments: Namespace) -> StudyQuery:
    values = vars(arguments)
    if values["--date"] and (values["--from"] or values["--to"]):
        raise WormtrailError("--date cannot be combined with --from or --to.")
    return StudyQuery(
        values["--patient"],
        values["--id"],
        values["--accession"],
        parse_date(values["--date"] or values["--from"]),
        parse_date(values["--date"] or values["--to"]),
        values["--modality"],
    )


def _search_study_uids(login: PacsLogin, query: StudyQuery) -> list[str]:
    with open_client(login) as client:
        matches = client.search_studies(query)
    if matches.is_truncated:
        raise WormtrailError(describe_truncation(len(matches.items)))
    return [study.study_uid for study in matches.items]


def _print_study(study: StudyRecord, all_series: list[SeriesRecord]) -> None:
    cells = (
        study.study_date,
        study.patient_name,
        study.patient_id,
        study.accession,
        "/".join(study.modalities),
    )
    _print_row("", *cells, study.description, study.instance_count, study.study_uid)
    for series in all_series:
        _print_row(
            "    ",
            series.label,
            series.modality,
            series.description,
            series.instance_count,
            series.series_uid,
        )


def _print_row(indent: str, *cells: str | int | None) -> None:
    """Print the non-empty `cells` on one line. An integer is a number of images."""
    texts = (format_count(cell, "image") if isinstance(cell, int) else cell for cell in cells if cell)
    print(indent + sanitize_text("  ".join(texts)))
