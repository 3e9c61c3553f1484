"""Flags, columns, JSON keys, journal keys and preference keys, compared with `public-names.txt`.

Users' scripts and files depend on these names: add to the list, but never change an entry.
"""

import json
import re
from pathlib import Path

import pytest
from measurement_inputs import (
    make_blank_series,
    make_circle,
    make_measurement_input,
    make_outline,
    make_rectangle,
)

from wormtrail.app.cli.main import COMMANDS
from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.core.batch.journal import JOURNAL_FILE_NAME
from wormtrail.core.io.scan import scan
from wormtrail.core.measure.results_table import ResultsTable, build_case_records
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place
from wormtrail.core.project.user_data import get_user_data_directory

PACS_ACTIONS = ("add", "remove", "list", "echo", "query", "retrieve", "send", "clear")


def load_expected_names(section):
    lines = Path(__file__).with_name("public-names.txt").read_text().splitlines()
    return dict(line.split(": ") for line in lines)[section].split(", ")


@pytest.mark.parametrize("command", ["", *COMMANDS, *(f"pacs {action}" for action in PACS_ACTIONS)])
def test_flags_match_the_list(run_cli, command):
    help_text = run_cli(*command.split(), "--help")
    flags = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", help_text))
    assert sorted(flags) == load_expected_names(f"wormtrail {command}".strip())


def test_info_keys_match_the_list(run_cli, cohort):
    descriptions = json.loads(run_cli("info", cohort.images, "--json"))
    assert list(descriptions[0]) == load_expected_names("info --json")


def test_result_columns_and_journal_keys_match_the_list(run_cli, cohort, read_rows, tmp_path):
    run_cli("segment", cohort.images / "c0.png", "--at", "55,45", "-o", tmp_path / "out")
    assert list(read_rows(tmp_path / "out" / "results.csv")[0]) == load_expected_names("results.csv")
    entries = map(json.loads, (tmp_path / "out" / JOURNAL_FILE_NAME).read_text().strip().splitlines())
    (entry,) = (entry for entry in entries if entry["case"])
    assert list(entry) == load_expected_names("journal entry")
    assert list(entry["findings"][0]) == load_expected_names("journal row")


def test_score_columns_match_the_list(run_cli, cohort, read_rows, tmp_path):
    run_cli("evaluate", cohort.masks, "--references", cohort.masks, "-o", tmp_path / "out")
    assert list(read_rows(tmp_path / "out" / "scores.csv")[0]) == load_expected_names("scores.csv")


def test_measurement_columns_match_the_list():
    series = make_blank_series(
        3, 2, patient_name="A", patient_id="B", birth_date="C", accession="D", study_date="E"
    )
    cine_outlines = {
        name: {
            (z, phase): make_outline(make_circle(radius - 5 * phase)) for z in range(3) for phase in range(2)
        }
        for name, radius in (("Endocardium", 20), ("Epicardium", 30))
    }
    film_outlines = {
        "Right lung": {(0, 0): make_outline(make_rectangle(5, 20, 25, 120))},
        "Left lung": {(0, 0): make_outline(make_rectangle(40, 20, 60, 120))},
        "Heart": {(0, 0): make_outline(make_rectangle(20, 70, 45, 120))},
    }
    inputs = (
        make_measurement_input(series, cine_outlines),
        make_measurement_input(make_blank_series(), film_outlines),
    )
    table = ResultsTable.from_records(
        row
        for measurement_input in inputs
        for row in build_case_records("case", measurement_input, include_identifiers=True)
    )
    assert list(table.header) == load_expected_names("measure")


def test_project_columns_match_the_list(run_cli, cohort, tmp_path):
    with Project.create(tmp_path / "study.wormtrail") as project:
        case_ids = project.cases.add(scan([cohort.images / "c0.png"]).series)
        project.outlines.draw(
            project.structures.add("Lesion"), Place(case_ids[0]), [make_rectangle(0, 0, 10, 30)]
        )
        header = run_cli("measure", project.path, "--identifiers").splitlines()[0]
    assert header.split(",") == load_expected_names("measure project")


def test_pacs_server_keys_match_the_list(run_cli):
    run_cli("pacs", "add", "Test", "https://pacs.test")
    (server,) = json.loads((get_user_data_directory() / "pacs-servers.json").read_text())
    assert list(server) == load_expected_names("pacs-servers.json")


def test_preference_keys_match_the_list():
    assert sorted(key.value for key in PreferenceKey) == load_expected_names("preferences")
