"""The `wormtrail pacs` command against Orthanc."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from orthanc_server import AE_TITLE, PASSWORD, USER_NAME, find_dcmtk_program
from pacs_studies import read_datasets, use_memory_keyring, write_study
from pydicom.uid import generate_uid
from scipy.ndimage import gaussian_filter
from synthetic_files import (
    COLUMN_SPACING_MM,
    ROW_SPACING_MM,
    make_multi_component_mask,
    make_outlined,
    write_slice,
)

from wormtrail.core import open_series, pair_outlines, rasterise
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place
from wormtrail.core.project.user_data import get_user_data_directory

SHAPE = (90, 112)


@pytest.fixture
def add_server(orthanc, run_cli, monkeypatch):
    def run_add_command(method):
        if method == "dicomweb":
            monkeypatch.setattr(sys, "stdin", io.StringIO(f"{PASSWORD}\n"))
            options = [f"{orthanc.url}/dicom-web", "--user", USER_NAME]
        else:
            options = [f"127.0.0.1:{orthanc.dicom_port}", "--called-ae", AE_TITLE]
        return run_cli("pacs", "add", "Orthanc", *options, "--no-tls")

    return run_add_command


def fetch_with_dcmtk(orthanc, run_program, study_uid, directory):
    """Retrieve the study with getscu, and return the file paths by modality."""
    directory.mkdir()
    options = [
        "-S",
        "-aet",
        "WORMTRAIL",
        "-aec",
        AE_TITLE,
        "-od",
        directory,
        "-k",
        "QueryRetrieveLevel=STUDY",
    ]
    options += ["-k", f"StudyInstanceUID={study_uid}", "127.0.0.1", orthanc.dicom_port]
    run_program(find_dcmtk_program("getscu"), *options)
    for path in list(directory.iterdir()):
        path.rename(f"{path}.dcm")
    return {dataset.Modality: Path(dataset.filename) for dataset in read_datasets(directory).values()}


def read_mask(series, path):
    (pair,) = pair_outlines([series], [path]).pairs
    ((_, outline),) = pair.structures[0].outlines.items()
    return rasterise(outline.contours, SHAPE)


@pytest.mark.parametrize("method", ["dicomweb", "get"])
def test_round_trip_from_query_to_an_identical_mask(
    orthanc, add_server, run_cli, run_program, monkeypatch, tmp_path, method
):
    highdicom = pytest.importorskip("highdicom")
    truth, study_uid = rasterise([create_ellipse((55, 45), (26, 16), 0.4)], SHAPE), generate_uid()
    pixels = (60 + 120 * gaussian_filter(truth.astype(float), 1)).astype(np.uint16)
    elements = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": generate_uid(), "AccessionNumber": method}
    write_slice(tmp_path / "images" / "a.dcm", 0, pixels, **elements)
    orthanc.upload_directory(tmp_path / "images")
    use_memory_keyring(monkeypatch)
    add_server(method)
    assert "not encrypted) responds" in run_cli("pacs", "echo")
    (study,) = json.loads(run_cli("pacs", "query", "--accession", method, "--list-series", "--json"))
    assert (study["study_uid"], study["patient_name"], study["series"][0]["instances"]) == (
        study_uid,
        "Doe Jane",
        1,
    )
    study_directory = run_cli("pacs", "retrieve", "--accession", method).splitlines()[0]
    for export_format in ("sr", "rtstruct"):
        output_directory = tmp_path / "results" / export_format
        run_cli(
            "segment", study_directory, "--at", "55,45", "--format", export_format, "-o", output_directory
        )

    assert "withheld" in run_cli("pacs", "send", tmp_path / "results", "--yes", exit_code=1)
    send_command = ("pacs", "send", tmp_path / "results", "--include-unreviewed")
    preview = run_cli(*send_command, exit_code=2)
    assert all(
        text in preview for text in ("Destination: Orthanc", "Doe Jane (ID4711)", "UNREVIEWED", "--yes")
    )
    assert orthanc.count_instances(study_uid, "SEG") == 0
    assert run_cli(*send_command, "--yes").count("Stored.") == 3
    assert run_cli(*send_command, "--yes").count("Already on the server.") == 3

    paths = fetch_with_dcmtk(orthanc, run_program, study_uid, tmp_path / "fetched")
    series = open_series(paths.pop("MR"))
    mask = read_mask(series, next((tmp_path / "results" / "sr").glob("*.seg.dcm")))
    assert np.count_nonzero(mask ^ truth) < 0.15 * truth.sum()
    np.testing.assert_array_equal(highdicom.seg.segread(paths["SEG"]).pixel_array, mask)
    np.testing.assert_array_equal(read_mask(series, paths["RTSTRUCT"]), mask)
    for path in paths.values():
        assert "Error" not in run_program("dciodvfy", path, check=False)
    expected_area = pytest.approx(mask.sum() * ROW_SPACING_MM * COLUMN_SPACING_MM, rel=0.01)
    (group,) = highdicom.sr.srread(paths["SR"]).content.get_volumetric_roi_measurement_groups()
    assert [item.value for item in group.get_measurements() if item.name.meaning == "Area"] == [expected_area]
    run_program("tid1500reader", "--inputDICOM", paths["SR"], "--outputMetadata", tmp_path / "sr.json")
    items = json.loads((tmp_path / "sr.json").read_text())["Measurements"][0]["measurementItems"]
    assert [float(item["value"]) for item in items if item["quantity"]["CodeMeaning"] == "Area"] == [
        expected_area
    ]


def test_project_is_sent_without_its_partly_reviewed_structure(
    orthanc, add_server, run_cli, run_program, tmp_path, qapp
):
    study_uid = write_study(tmp_path / "images")
    add_server("get")
    masks = {(0, 0): make_multi_component_mask()}
    with Project.create(tmp_path / "study.wormtrail") as project:
        (case_id,) = project.cases.add([open_series(tmp_path / "images")])
        liver_id, lesion_id = project.structures.add("Liver"), project.structures.add("Lesion")
        for structure_id in (liver_id, lesion_id):
            project.outlines.put(structure_id, Place(case_id), make_outlined("", masks).outlines[0, 0])
        proposal = make_outlined("", masks, ReviewStatus.PROPOSED).outlines[0, 0]
        project.outlines.put(lesion_id, Place(case_id, 1), proposal)
    output = run_cli("pacs", "send", project.path, "--yes", exit_code=1)
    assert '"Lesion" is withheld' in output
    assert "The PDF report would show unreviewed outlines" in output
    assert [line for line in output.splitlines() if "Stored" in line] == [
        'Doe Jane (ID4711): SEG "Liver". Stored.',
        'Doe Jane (ID4711): Structured report "Liver". Stored.',
    ]
    for expected_outcome in ("Stored", "Already on the server"):
        output = run_cli("pacs", "send", project.path, "--format", "pdf", "--include-unreviewed", "--yes")
        assert f'PDF report "UNREVIEWED Liver, Lesion". {expected_outcome}.' in output
    pdf_path = fetch_with_dcmtk(orthanc, run_program, study_uid, tmp_path / "fetched")["DOC"]
    run_program("dcm2pdf", pdf_path, tmp_path / "report.pdf")
    text = run_program("pdftotext", tmp_path / "report.pdf", "-")
    assert all(expected in text for expected in ("Doe Jane", "Liver", "Provisional"))


def test_password_is_asked_for_when_there_is_no_keyring(add_server, run_cli, monkeypatch):
    assert "each command will ask" in add_server("dicomweb")
    assert "requires a password" in run_cli("pacs", "echo", exit_code=2)
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{PASSWORD}\n"))
    assert PASSWORD not in run_cli("pacs", "echo") + run_cli("pacs", "list")
    assert [PASSWORD in path.read_text() for path in get_user_data_directory().iterdir()] == [False]
    run_cli("pacs", "remove", "orthanc")
    assert "No PACS server has been added" in run_cli("pacs", "query", "--id", "1", exit_code=2)


def test_selected_series_is_retrieved_listed_and_cleared(orthanc, add_server, run_cli, tmp_path):
    study_uid = write_study(tmp_path / "images", [1, 2], PatientID="CLEAR", PatientName="Bell\x1b[2J")
    orthanc.upload_directory(tmp_path / "images")
    add_server("get")
    listing = run_cli("pacs", "query", "--id", "CLEAR", "--list-series")
    assert "\x1b" not in listing
    output = run_cli("pacs", "retrieve", "--study", study_uid, "--series", listing.split()[-1])
    assert "Complete: 1 series with 2 files." in output
    assert "Retrieved: 1 study" in run_cli("pacs", "list")
    run_cli("pacs", "clear", "--yes")
    assert "Retrieved: 0 studies" in run_cli("pacs", "list")
    assert "No study matches" in run_cli("pacs", "retrieve", "--id", "CLEA?", exit_code=1)


def test_images_and_servers_without_tls_are_refused_by_default(run_cli, tmp_path):
    assert "is not encrypted" in run_cli("pacs", "add", "Test", "http://pacs.test", exit_code=2)
    assert "not encrypted" not in run_cli("pacs", "add", "Test", "pacs.test:2762", "--called-ae", "PACS")
    image_path = write_slice(tmp_path / "image.dcm", 0)
    assert "is not a DICOM SEG" in run_cli("pacs", "send", image_path, "--yes", exit_code=2)


def test_window_and_pydicom_import_no_network_library():
    script = (
        "import sys, wormtrail.app.application, wormtrail.app.cli.main as cli; cli.main(['pacs', 'list']); "
        "import pydicom; print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not modules & {"pynetdicom", "dicomweb_client", "requests", "keyring"}
