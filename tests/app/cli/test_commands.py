"""The entry point, and the info, build, convert and evaluate commands."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import nibabel
import numpy as np
import PIL.Image
import pytest
from synthetic_files import (
    COLUMN_COUNT,
    COLUMN_SPACING_MM,
    IMAGE_SHAPE,
    ROW_COUNT,
    ROW_SPACING_MM,
    SLICE_SPACING_MM,
    make_multi_component_mask,
    make_outlined,
    make_ramp,
    write_film,
    write_raster_image,
    write_slice,
    write_stack,
)

from wormtrail.core.io.scan import open_series
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.priors.file import load_prior
from wormtrail.core.workflows.outline_export import export_outlines


@pytest.mark.filterwarnings("ignore:Found unknown escape")
def test_info_describes_series_and_skips_non_image_objects(tmp_path, run_cli):
    write_stack(tmp_path, 3, 2, RescaleSlope=2, RescaleIntercept=-5, SeriesDescription="cine\x1b[2J")
    export_outlines(
        open_series(tmp_path), [make_outlined("a", {(0, 0): make_multi_component_mask()})], "seg", tmp_path
    )
    (series,) = json.loads(run_cli("info", tmp_path, "--json"))
    assert [series[key] for key in ("rows", "columns", "images", "slices", "phases")] == [
        ROW_COUNT,
        COLUMN_COUNT,
        6,
        3,
        2,
    ]
    assert (series["modality"], series["pixel_spacing"]) == ("MR", [ROW_SPACING_MM, COLUMN_SPACING_MM])
    assert series["mean"] == pytest.approx(2 * (make_ramp().mean() + 100.5) - 5)
    output = run_cli("info", tmp_path)
    assert "3 slices, 2 phases" in output
    assert not any(text in output for text in ("Doe", "ID4711", "\x1b"))


def test_info_reports_non_image_and_missing_files(tmp_path, run_cli):
    (tmp_path / "notes.txt").write_text("hello")
    assert "not a DICOM" in run_cli("info", tmp_path / "notes.txt", exit_code=1)
    assert "no such file" in run_cli("info", tmp_path / "absent", exit_code=2)


def test_info_help_and_usage_errors_import_neither_numba_nor_qt(tmp_path):
    script = """
import contextlib, sys
from wormtrail.app.cli.main import COMMANDS, main
for argv in (["--help"], ["segment", "a", "-o", "b"], *([command, "--help"] for command in COMMANDS)):
    with contextlib.suppress(SystemExit):
        main(argv)
assert main(["info", "--json", sys.argv[1]]) == 0
assert not {"numba", "PySide6"} & sys.modules.keys()
"""
    subprocess.run(
        [sys.executable, "-c", script, write_film(tmp_path / "a")], check=True, capture_output=True
    )


@pytest.mark.parametrize("command", ["info", "build", "segment", "convert", "measure", "evaluate"])
def test_command_has_help_and_rejects_missing_arguments(run_cli, command):
    assert f"usage: wormtrail {command}" in run_cli(command, "--help")
    assert "required" in run_cli(command, exit_code=2)


def test_paths_and_demo_open_window_but_unknown_command_fails(tmp_path, run_cli, monkeypatch):
    calls = []
    monkeypatch.setattr(
        "wormtrail.app.launcher.launch_application", lambda *arguments: calls.append(arguments) or 0
    )
    run_cli()
    run_cli(tmp_path, "--demo")
    assert "nor one of the commands" in run_cli("segmnet", "--at", "1,2", exit_code=2)
    assert calls == [([], False), ([tmp_path], True)]


@pytest.fixture
def run_build(tmp_path, run_cli):
    def run_build_command(images, masks, *options, exit_code=0):
        return run_cli(
            "build",
            "--images",
            images,
            "--masks",
            masks,
            *options,
            "--shape-only",
            "-o",
            tmp_path / "a.prior",
            exit_code=exit_code,
        )

    return run_build_command


def test_build_reports_invalid_pairs_and_uses_valid_ones(tmp_path, cohort, run_build):
    (cohort.masks / "c0.png").unlink()
    write_raster_image(cohort.masks / "c1.png", np.zeros((90, 112), bool))
    write_raster_image(cohort.images / "c2.png", np.zeros((90, 112), np.uint8))
    output = run_build(cohort.images, cohort.masks, exit_code=1)
    assert all(
        phrase in output
        for phrase in ("c0.png: This image has no mask", "c1.png: The mask is empty", "blank", "1 example.")
    )
    load_prior(tmp_path / "a.prior")


def test_build_pools_masks_and_requires_overwrite(tmp_path, cohort, run_build):
    write_raster_image(tmp_path / "extra_masks" / "c1_mask.png", cohort.ground_truth["c1"][:, ::-1])
    (tmp_path / "a.prior").write_text("existing content")
    assert "--overwrite" in run_build(cohort.images, cohort.masks, exit_code=2)
    assert (tmp_path / "a.prior").read_text() == "existing content"
    assert "5 examples" in run_build(
        cohort.images, cohort.masks, "--masks", tmp_path / "extra_masks", "--overwrite"
    )


@pytest.mark.parametrize("output_format", ["seg", "rtstruct", "json"])
def test_build_from_dicom_outlines_requires_one_accepted_structure(
    tmp_path, cohort, run_build, output_format
):
    masks = {}
    for z in range(2):
        pixels, masks[z, 0], _ = cohort.render_case(z)
        write_slice(tmp_path / "mr" / f"{z}", z * SLICE_SPACING_MM, pixels)
    structures = [make_outlined("Kidney", masks), make_outlined("guess", masks, ReviewStatus.PROPOSED)]
    (file,) = export_outlines(open_series(tmp_path / "mr"), structures, output_format, tmp_path)
    assert '"Kidney", "guess"' in run_build(tmp_path / "mr", file, exit_code=2)
    assert "not been accepted" in run_build(tmp_path / "mr", file, "--structure", "guess", exit_code=1)
    assert not (tmp_path / "a.prior").exists()
    assert "2 examples" in run_build(tmp_path / "mr", file, "--structure", "kidney")


def test_convert_round_trips_mask_through_all_formats(tmp_path, run_cli):
    images = write_stack(tmp_path / "images", 3)
    source = write_raster_image(tmp_path / "masks" / "1-0.png", make_multi_component_mask()).parent
    for output_format in ("seg", "nifti", "rtstruct", "json", "png"):
        run_cli(
            "convert",
            source,
            "--images",
            images,
            "--format",
            output_format,
            "--name",
            "liver",
            "-o",
            tmp_path / output_format,
        )
        source = tmp_path / output_format
    (file,) = source.iterdir()
    assert file.name == f"{open_series(images).id}_slice001.png"
    np.testing.assert_array_equal(np.asarray(PIL.Image.open(file)), make_multi_component_mask() * 255)
    assert "--overwrite" in run_cli(
        "convert", tmp_path / "json", "--images", images, "--format", "png", "-o", source, exit_code=2
    )


def test_convert_suggests_supported_formats(tmp_path, cohort, run_cli):
    output = run_cli(
        "convert",
        cohort.masks,
        "--images",
        cohort.images,
        "--format",
        "seg",
        "-o",
        tmp_path / "out",
        exit_code=1,
    )
    assert "Use png, nifti, json or labelmap" in output


def make_box_mask(left, right):
    mask = np.zeros(IMAGE_SHAPE, bool)
    mask[5:15, left:right] = True
    return mask


def test_evaluate_matches_known_overlaps(tmp_path, run_cli, read_rows):
    for name, result in {"a": make_box_mask(5, 25), "b&c": make_box_mask(10, 35), "d": None}.items():
        write_raster_image(tmp_path / "truth" / f"{name}_gt.png", make_box_mask(5, 25))
        if result is not None:
            write_raster_image(tmp_path / "results" / f"{name}.png", result)
    (tmp_path / "cases.csv").write_text("case,spacing_mm\na_gt,2\nb&c_gt,2\nd_gt,2")
    options = "--references", tmp_path / "truth", "--cases", tmp_path / "cases.csv", "-o", tmp_path / "out"
    output = run_cli("evaluate", tmp_path / "results", *options)
    rows = read_rows(tmp_path / "out" / "scores.csv")
    assert [(row["dice"], row["jaccard"], row["size"]) for row in rows] == [
        ("1.0", "1.0", "800.0"),
        ("0.6667", "0.5", "1000.0"),
        ("0.0", "0.0", "0.0"),
    ]
    assert float(rows[1]["hausdorff_95"]) == pytest.approx(20, abs=0.5)
    half_width = 1.96 * np.std([0, 200, -800], ddof=1)
    assert (
        f"bias -200 mm2, limits of agreement {-200 - half_width:+.4g} to {-200 + half_width:+.4g}" in output
    )
    markers = list(ElementTree.parse(tmp_path / "out" / "bland-altman.svg").iterfind(".//{*}circle"))
    assert [marker[0].text for marker in sorted(markers, key=lambda marker: float(marker.get("cy")))] == [
        "b&c_gt",
        "a_gt",
        "d_gt",
    ]


def test_evaluate_scores_volume_against_selected_label(tmp_path, run_cli, read_rows):
    labels = np.dstack([3 * make_box_mask(5, 25).T + make_box_mask(30, 35).T] * 4).astype(np.uint8)
    for name, voxels in (
        ("truth", labels),
        ("result", ((labels == 3) & [True, True, True, False]).astype(np.uint8)),
    ):
        (tmp_path / name).mkdir()
        nibabel.save(nibabel.Nifti1Image(voxels, np.diag([2, 1.5, 10, 1])), tmp_path / name / "a.nii.gz")
    run_cli(
        "evaluate",
        tmp_path / "result",
        "--references",
        tmp_path / "truth",
        "--structure",
        "3",
        "-o",
        tmp_path,
    )
    (row,) = read_rows(tmp_path / "scores.csv")
    assert [row[key] for key in ("size", "reference_size", "size_unit", "jaccard")] == [
        "18.0",
        "24.0",
        "ml",
        "0.75",
    ]


def read_code_block(page, language):
    """Return the first `language` code block of a page in docs/."""
    text = (Path(__file__).parents[3] / "docs" / page).read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_documented_commands_succeed(tmp_path, cohort, run_cli, read_rows, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "test"):
        type(cohort)(tmp_path / split, 4)
    for line in read_code_block("command-line.md", "sh").splitlines():
        run_cli(*line.split()[1:])
    assert min(float(row["dice"]) for row in read_rows(tmp_path / "scores" / "scores.csv")) > 0.9
    assert len(list((tmp_path / "contours").iterdir())) == 4


def test_documented_json_example_converts(tmp_path, run_cli):
    (tmp_path / "a.json").write_text(read_code_block("formats.md", "json"))
    image = write_raster_image(tmp_path / "a.png", make_ramp())
    run_cli("convert", tmp_path / "a.json", "--images", image, "--format", "png", "-o", tmp_path / "out")
    mask = np.asarray(PIL.Image.open(tmp_path / "out" / "a.png"))
    assert (mask[4, 10], mask[8, 4]) == (255, 0)


def test_point_lists_require_points_from(tmp_path, cohort, run_build):
    (tmp_path / "c0.txt").write_text("30 30\n80 30\n80 60\n30 60")
    assert "--points-from" in run_build(cohort.images / "c0.png", tmp_path / "c0.txt", exit_code=2)
    assert "1 example" in run_build(cohort.images / "c0.png", tmp_path / "c0.txt", "--points-from", "1")
