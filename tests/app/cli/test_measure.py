import csv
import io
import shutil

import nibabel
import numpy as np
import openpyxl
import pytest
from measurement_inputs import make_rectangle
from pytest import approx

from wormtrail.core.io.scan import scan
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place


def test_masks_are_measured_in_pixels_unless_cases_table_has_spacing(run_cli, cohort, tmp_path, read_rows):
    (tmp_path / "cases.csv").write_text("case,patient,spacing_mm\nc1,,0.5\n")
    (cohort.masks / "c3.png").unlink()
    argv = ["measure", cohort.masks, "--images", cohort.images, "--cases", tmp_path / "cases.csv"]
    run_cli(*argv, "-o", tmp_path / "out.csv")
    rows = read_rows(tmp_path / "out.csv")
    assert float(rows[0]["area_px2"]) == approx(cohort.ground_truth["c0"].sum(), rel=0.005)
    assert float(rows[1]["area_mm2"]) == approx(cohort.ground_truth["c1"].sum() / 4, rel=0.005)
    assert (rows[0]["area_mm2"], rows[1]["area_px2"], rows[3]["status"]) == ("", "", "not_outlined")
    assert list(csv.DictReader(io.StringIO(run_cli(*argv)))) == rows
    assert "--overwrite" in run_cli(*argv, "-o", tmp_path / "out.csv", exit_code=2)
    assert "must end in" in run_cli(*argv, "-o", tmp_path / "out.txt", exit_code=2)


@pytest.mark.parametrize("output_format", ["png", "nifti", "json"])
def test_segment_output_is_provisional(run_cli, cohort, prior_path, tmp_path, read_rows, output_format):
    run_cli(
        "segment",
        cohort.images / "c0.png",
        "--prior",
        prior_path,
        "--at",
        "55,45",
        "--format",
        output_format,
        "-o",
        tmp_path / "results",
    )
    run_cli("measure", tmp_path / "results", "--images", cohort.images / "c0.png", "-o", tmp_path / "out.csv")
    assert [row["provisional"] for row in read_rows(tmp_path / "out.csv")] == ["yes"]


def test_confirmed_base_and_cases_table_give_the_cardiac_index(run_cli, tmp_path):
    labels = np.zeros((20, 20, 7, 2), np.uint8)
    for z in range(6):
        labels[2:12, 2 : 14 - z, z] = 3
    labels[:, :, :3, 1] = 0
    for name in ("cine", "cine_gt"):
        nibabel.save(nibabel.Nifti1Image(labels, np.diag([5, 4, 10, 1])), tmp_path / f"{name}.nii.gz")
    (tmp_path / "cases.csv").write_text("case,height_cm,weight_kg,heart_rate_bpm\ncine,180,80,50\n")
    argv = ["measure", tmp_path / "cine_gt.nii.gz", "--images", tmp_path / "cine.nii.gz", "--cavity", "3"]
    rows = []
    for options in ([], ["--confirm-limits"]):
        run_cli(
            *argv, *options, "--cases", tmp_path / "cases.csv", "-o", tmp_path / "out.xlsx", "--overwrite"
        )
        rows.append(dict(zip(*openpyxl.load_workbook(tmp_path / "out.xlsx").active.values, strict=True)))
    assert "ejection_fraction_percent" not in rows[0] and "slice 4 at end-systole" in rows[0]["notes"]
    assert rows[1]["cardiac_index_l_min_m2"] == approx(66 * 50 / 1000 / 2)


def test_ventricular_function_from_label_map(run_cli, tmp_path):
    x, y = np.mgrid[:70, :90]
    distance = np.hypot((x - 33) * 1.5, (y - 47) * 1.1)
    labels = np.zeros((70, 90, 6, 2), np.uint8)
    for phase, radius in enumerate((30, 21)):
        labels[:, :, 1:5, phase] = np.where(distance < radius, 3, 2 * (distance < 38))[..., None]
    for name, values in (("cine", 40 * labels + 7), ("cine_gt", labels)):
        nibabel.save(nibabel.Nifti1Image(values, np.diag([1.5, 1.1, 8, 1])), tmp_path / f"{name}.nii.gz")
    argv = ["measure", tmp_path / "cine_gt.nii.gz", "--images", tmp_path / "cine.nii.gz", "--wall", "2"]
    run_cli(*argv, "--cavity", "3", "-o", tmp_path / "out.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    cavity = dict(zip(header, rows[1], strict=True))
    diastolic_ml, systolic_ml, wall_ml = (
        np.count_nonzero(labels[..., phase] == label) * 1.5 * 1.1 * 8 / 1000
        for phase, label in ((0, 3), (1, 3), (0, 2))
    )
    assert [
        cavity[key] for key in ("end_diastolic_volume_ml", "ejection_fraction_percent", "mass_g")
    ] == approx([diastolic_ml, 100 * (1 - systolic_ml / diastolic_ml), 1.05 * wall_ml], rel=0.01)
    assert "label 2, label 3" in run_cli(*argv, "--cavity", "4", exit_code=2)


def test_open_project_is_measured_without_file_names(run_cli, cohort, tmp_path):
    (cohort.images / "c0.png").rename(cohort.images / "Doe Jane.png")
    with Project.create(tmp_path / "work.wormtrail") as project:
        cases = project.cases.add(scan([cohort.images / "Doe Jane.png"]).series)
        project.outlines.draw(
            project.structures.add("Lesion"), Place(cases[0]), [make_rectangle(0, 0, 10, 30)]
        )
        output = run_cli("measure", project.path)
    assert "Case 1,Lesion,accepted,no,300" in output
    assert "Doe" not in output
    assert "Doe Jane" in run_cli("measure", project.path, "--identifiers")
    shutil.rmtree(cohort.images)
    assert "Case 1,Lesion,accepted,no,300" in run_cli("measure", project.path, exit_code=1)


def test_misspelled_case_is_named_and_the_others_are_calibrated(run_cli, cohort, tmp_path, read_rows):
    (tmp_path / "cases.csv").write_text("case,spacing_mm\nc0,2\nc1,2\nc2,2\ncc3,2\n")
    argv = ["measure", cohort.masks, "--images", cohort.images, "--cases", tmp_path / "cases.csv"]
    assert "uncalibrated: c3." in run_cli(*argv, "-o", tmp_path / "out.csv", exit_code=1)
    assert [bool(row["area_mm2"]) for row in read_rows(tmp_path / "out.csv")] == [True, True, True, False]


def test_label_value_sets_the_role_of_a_named_label(run_cli, tmp_path, read_rows):
    labels = np.zeros((20, 16, 3, 2), np.uint8)
    labels[2:12, 2:12, :, 0] = labels[2:12, 2:6, :, 1] = 3
    image = nibabel.Nifti1Image(labels, np.diag([2.0, 2, 8, 1]))
    nibabel.save(image, tmp_path / "cine.nii")
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, b'{"3": "pool"}'))
    nibabel.save(image, tmp_path / "cine_gt.nii")
    options = "--images", tmp_path / "cine.nii", "--cavity", "3", "-o", tmp_path / "out.csv"
    run_cli("measure", tmp_path / "cine_gt.nii", *options)
    (row,) = read_rows(tmp_path / "out.csv")
    assert (row["structure"], float(row["ejection_fraction_percent"])) == ("pool", approx(60))
