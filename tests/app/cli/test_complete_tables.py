"""`measure` and `evaluate` write one row per case and structure, with the notes that qualify its values."""

import csv
import io
import sqlite3
import threading
import time
from contextlib import closing
from xml.etree import ElementTree

import nibabel
import numpy as np
import pytest
from measurement_inputs import make_rectangle
from nifti_files import write_nifti
from pytest import approx

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.io.scan import scan
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place, VolumeKey
from wormtrail.core.workflows.export import ExportRequest, ExportScope

SHAPE = (10, 24, 30)
VOXEL_ML = 0.5 * 0.8 * 3.0 / 1000
IMAGE = np.arange(np.prod(SHAPE), dtype=np.int16).reshape(SHAPE)


def make_labels(*values):
    """Return a label map in which each of `values` is a separate box of 60 voxels."""
    labels = np.zeros(SHAPE, np.uint8)
    for value in values:
        labels[2:5, 4:9, 6 * value : 6 * value + 4] = value
    return labels


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def select_columns(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


@pytest.fixture
def write_cohort(tmp_path):
    def write_label_maps(directory_name, **values_by_case):
        for case_name, values in values_by_case.items():
            write_nifti(tmp_path / "images" / f"{case_name}.nii", IMAGE)
            write_nifti(tmp_path / directory_name / f"{case_name}.nii", make_labels(*values))
        return tmp_path / directory_name

    return write_label_maps


@pytest.fixture
def run_evaluate(tmp_path, run_cli, read_rows):
    def evaluate_cohort(*options, exit_code=0):
        paths = tmp_path / "results", "--references", tmp_path / "references", "--images", tmp_path / "images"
        output = run_cli("evaluate", *paths, *options, "-o", tmp_path / "out", exit_code=exit_code)
        return read_rows(tmp_path / "out" / "scores.csv"), output

    return evaluate_cohort


def test_measure_has_row_for_absent_label_and_empty_mask(run_cli, write_cohort, tmp_path):
    argv = "measure", write_cohort("masks", a=(2, 3), b=(2,), c=()), "--images", tmp_path / "images"
    assert select_columns(parse_rows(run_cli(*argv)), "case", "structure", "voxel_count") == [
        ("a", "label 2", "60"),
        ("a", "label 3", "60"),
        ("b", "label 2", "60"),
        ("b", "label 3", ""),
        ("c", "label 2", ""),
        ("c", "label 3", ""),
    ]
    rows = parse_rows(run_cli(*argv, "--structure", "3"))
    assert [row["status"] for row in rows] == ["accepted", "not_outlined", "not_outlined"]
    assert [row["notes"] for row in rows[1:]] == ["", "The mask is empty."]
    assert parse_rows(run_cli(*argv, "--structure", "2+3"))[0]["voxel_count"] == "120"
    for options in (["--structure", "2+4"], ["--structure", "2", "--structure", "4"]):
        assert 'Unknown structure "4"' in run_cli(*argv, *options, exit_code=2)


def test_label_1_selects_binary_mask(run_cli, write_cohort, tmp_path):
    output = run_cli(
        "measure", write_cohort("masks", a=(1,)), "--images", tmp_path / "images", "--structure", "1"
    )
    assert select_columns(parse_rows(output), "structure", "voxel_count") == [("label 1", "60")]


def test_lesions_option_adds_rows(run_cli, tmp_path):
    mask_path = write_nifti(tmp_path / "mask.nii", make_labels(1, 3) > 0)
    output = run_cli("measure", mask_path, "--images", write_nifti(tmp_path / "scan.nii", IMAGE), "--lesions")
    assert select_columns(parse_rows(output), "lesion", "voxel_count") == [
        ("", "120"),
        ("1", "60"),
        ("2", "60"),
    ]


def test_nan_voxels_are_left_out_of_intensity(run_cli, tmp_path):
    values, mask = IMAGE.astype(np.float32), make_labels(1) > 0
    values[2, 4:6], values[4] = np.nan, np.inf
    paths = write_nifti(tmp_path / "mask.nii", mask), "--images", write_nifti(tmp_path / "map.nii", values)
    (row,) = parse_rows(run_cli("measure", *paths))
    finite_values = values[mask & np.isfinite(values)]
    assert (float(row["intensity_mean"]), float(row["intensity_min"])) == approx(
        (finite_values.mean(), finite_values.min()), rel=1e-5
    )
    assert "excluded: 28 of 60" in row["notes"] and row["voxel_count"] == "60"


def test_sform_note_is_included_in_every_table_and_plot(run_cli, write_cohort, run_evaluate, tmp_path):
    for directory_name in ("results", "references"):
        write_cohort(directory_name, a=(1,))
    for path in tmp_path.glob("*/a.nii"):
        image = nibabel.Nifti1Image(np.asarray(nibabel.load(path).dataobj).copy(), np.eye(4))
        image.header["pixdim"][1:4] = 0.5, 0.8, 3.0
        nibabel.save(image, path)
    (row,) = parse_rows(run_cli("measure", tmp_path / "results", "--images", tmp_path / "images"))
    assert float(row["volume_ml"]) == approx(60 * VOXEL_ML)
    assert "craniocaudal_extent_mm" not in row
    (score,), output = run_evaluate()
    plot = (tmp_path / "out" / "bland-altman.svg").read_text()
    assert all("sform contradicts" in text for text in (row["notes"], score["notes"], output, plot))


def test_evaluate_has_row_for_every_case_and_structure(write_cohort, run_evaluate):
    write_cohort("results", a=(1, 2), negative=(2,), unlabeled=(1, 2))
    write_cohort("references", a=(1, 2, 3), negative=())
    rows, output = run_evaluate()
    assert select_columns(rows, "case", "structure", "status", "dice", "size", "reference_size") == [
        ("a", "label 1", "compared", "1.0", "0.072", "0.072"),
        ("a", "label 2", "compared", "1.0", "0.072", "0.072"),
        ("a", "label 3", "missed", "0.0", "0.0", "0.072"),
        ("negative", "label 1", "both_empty", "", "0.0", "0.0"),
        ("negative", "label 2", "false_positive", "0.0", "0.072", "0.0"),
        ("negative", "label 3", "both_empty", "", "0.0", "0.0"),
        ("unlabeled", "label 1", "no_reference", "", "0.072", ""),
        ("unlabeled", "label 2", "no_reference", "", "0.072", ""),
        ("unlabeled", "label 3", "no_reference", "", "0.0", ""),
    ]
    assert all(text in output for text in ("Dice 0.500", "1 false positive", "3 rows without a reference"))


@pytest.mark.parametrize(
    ("result_values", "reference_values", "expected_statuses"),
    [
        ((1,), (1, 2), ["compared", "missed"]),
        ((1, 2), (1,), ["compared", "false_positive"]),
        ((), (1, 2), ["missed", "missed"]),
        ((1,), (), ["false_positive"]),
    ],
)
def test_label_map_with_fewer_labels_is_scored(
    write_cohort, run_evaluate, result_values, reference_values, expected_statuses
):
    write_cohort("results", a=result_values)
    write_cohort("references", a=reference_values)
    assert [row["status"] for row in run_evaluate()[0]] == expected_statuses


def test_binary_result_of_other_label_requires_structure_option(write_cohort, run_cli, tmp_path):
    references = write_cohort("references", a=(1, 2))
    result = write_nifti(tmp_path / "results" / "a.nii", make_labels(2) > 0)
    assert "--structure" in run_cli("evaluate", result, "--references", references, exit_code=2)


def test_union_is_scored_on_both_sides(write_cohort, run_evaluate):
    write_cohort("results", a=(1, 2))
    write_cohort("references", a=(1, 2, 3))
    assert select_columns(run_evaluate("--structure", "2+3")[0], "structure", "jaccard") == [("2+3", "0.5")]


def test_unreadable_reference_is_no_false_positive(write_cohort, run_evaluate):
    write_cohort("results", a=(1,), b=(1,))
    path = write_cohort("references", a=(1,), b=(1,)) / "b.nii"
    path.write_bytes(path.read_bytes()[:1000])
    rows, _ = run_evaluate(exit_code=1)
    assert rows[1]["status"] == "no_reference" and "could not be read" in rows[1]["notes"]


def test_plot_is_valid_xml_with_control_character_in_structure_name(write_cohort, run_evaluate, tmp_path):
    for directory_name in ("results", "references"):
        directory = write_cohort(directory_name, a=(1,))
        (directory / "a.nii").rename(directory / "a_x\a<y.nii")
    run_evaluate()
    assert "x <y" in "".join(ElementTree.parse(tmp_path / "out" / "bland-altman.svg").getroot().itertext())


def test_mask_has_same_measurements_as_file_and_as_label_volume(run_cli, tmp_path):
    z, y, x = np.indices(SHAPE)
    mask = np.hypot(np.hypot(x - 14, 1.3 * (y - 11)), 3 * (z - 4)) < 11
    image_path = write_nifti(tmp_path / "scan.nii", IMAGE)
    with Project.create(tmp_path / "a.wormtrail") as project:
        (case_id,) = project.cases.add(scan([image_path]).series)
        key = VolumeKey(project.structures.add("Lesion"), case_id, 0)
        project.volumes.edit(key, LabelVolume.from_mask(mask), "Paint")
    (project_row,) = parse_rows(run_cli("measure", project.path))
    (file_row,) = parse_rows(
        run_cli("measure", write_nifti(tmp_path / "m.nii", mask), "--images", image_path)
    )
    for column in file_row.keys() - {"case", "structure", "origin"}:
        assert project_row[column] == file_row[column], column


def create_outlined_project(path, image_path):
    project = Project.create(path)
    (case_id,), structure_id = project.cases.add(scan([image_path]).series), project.structures.add("Lesion")
    for slice_index in range(3):
        contour = make_rectangle(2, 2, 12, 12 - slice_index)
        project.outlines.draw(structure_id, Place(case_id, slice_index), [contour])
    return project


@pytest.mark.parametrize("is_oriented", [True, False])
@pytest.mark.parametrize("change", ["slice spacing", "pixels", "slice count", "nothing"])
def test_changed_source_is_noticed_by_measure_and_export(run_cli, read_rows, tmp_path, change, is_oriented):
    image_path = write_nifti(tmp_path / "scan.nii", IMAGE, is_oriented=is_oriented)
    create_outlined_project(tmp_path / "a.wormtrail", image_path).close()
    values = IMAGE[:-1].copy() if change == "slice count" else IMAGE.copy()
    values[2, 5, 5] += change == "pixels"
    write_nifti(image_path, values, (0.5, 0.8, 5.0 if change == "slice spacing" else 3.0), is_oriented)
    is_changed = change != "nothing"
    output = run_cli("measure", tmp_path / "a.wormtrail", "-o", tmp_path / "a.csv", exit_code=int(is_changed))
    (row,) = read_rows(tmp_path / "a.csv")
    assert ["have changed" in output, "have changed" in row["notes"], row["provisional"] == "yes"] == [
        is_changed
    ] * 3
    if is_changed:
        with Project.open(tmp_path / "a.wormtrail") as project:
            structures = project.structures.list_all()
            request = ExportRequest(
                project, None, ExportScope.ALL_SERIES, structures, False, ExportFormat.NIFTI
            )
            with pytest.raises(WormtrailError, match="have changed"):
                request.write_output(tmp_path / "out", overwrite=False)


def test_project_is_measured_while_another_connection_keeps_committing(run_cli, tmp_path):
    is_locked, is_finished = threading.Event(), threading.Event()

    def hold_write_lock(path):
        """Hold the write lock for longer than SQLite's busy timeout, then release it only briefly."""
        with closing(sqlite3.connect(path, timeout=20, isolation_level=None)) as connection:
            hold_seconds = 2.3
            while not is_finished.is_set():
                connection.execute("BEGIN EXCLUSIVE")
                is_locked.set()
                is_finished.wait(hold_seconds)
                connection.execute("COMMIT")
                time.sleep(0.003)
                hold_seconds = 0.1

    with create_outlined_project(tmp_path / "a.wormtrail", write_nifti(tmp_path / "a.nii", IMAGE)) as project:
        writer = threading.Thread(target=hold_write_lock, args=[project.path])
        writer.start()
        try:
            assert is_locked.wait(20)
            (row,) = parse_rows(run_cli("measure", project.path))
        finally:
            is_finished.set()
            writer.join()
    assert float(row["volume_ml"]) == approx(270 * VOXEL_ML)


def test_unreadable_image_has_a_row_for_each_structure(
    run_cli, write_cohort, run_evaluate, read_rows, tmp_path
):
    for directory_name in ("results", "references"):
        write_cohort(directory_name, a=(1, 2), b=(1, 2))
    (tmp_path / "images" / "b.nii").write_bytes(b"damaged")
    (tmp_path / "images" / "Doe Jane.dcm").write_bytes(b"damaged")
    argv = "measure", tmp_path / "results", "--images", tmp_path / "images", "-o", tmp_path / "a.csv"
    run_cli(*argv, exit_code=1)
    scores, output = run_evaluate(exit_code=1)
    for rows in (read_rows(tmp_path / "a.csv"), scores):
        unreadable_rows = select_columns(
            [row for row in rows if row["status"] == "unreadable"], "case", "structure"
        )
        assert len(rows) == 6 and len(unreadable_rows) == 4 and "Doe" not in str(rows)
        assert {("b", "label 1"), ("b", "label 2")} < set(unreadable_rows)
    assert "Dice 1.000" in output and "4 rows whose image cannot be read" in output
