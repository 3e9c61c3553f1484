"""The segment command: outputs, failed cases, resuming, multiprocessing and Dask."""

import json
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import PIL.Image
import pydicom
import pytest
from synthetic_files import SLICE_SPACING_MM, write_raster_image, write_slice

from wormtrail.core.batch.journal import JOURNAL_FILE_NAME
from wormtrail.core.geometry.contour import compute_centroid, create_ellipse
from wormtrail.core.geometry.overlap import compute_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.phantoms.dicom_writer import write_heart_cine
from wormtrail.core.phantoms.heart import ENDOCARDIUM, HeartCine
from wormtrail.core.priors.file import save_prior
from wormtrail.core.segment import methods
from wormtrail.core.segment.settings import BoundaryCost
from wormtrail.core.training.build import build_prior
from wormtrail.core.workflows.batch_segmentation import job


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_segment(cohort, prior_path, output_directory, run_cli):
    def run_segment_command(*options, exit_code=0, destination=output_directory):
        return run_cli(
            "segment",
            cohort.images,
            "--prior",
            prior_path,
            "--clicks",
            cohort.clicks,
            *options,
            "-o",
            destination,
            exit_code=exit_code,
        )

    return run_segment_command


def read_png_files(directory):
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in directory.rglob("*.png")}


def load_mask(path):
    return np.asarray(PIL.Image.open(path)) == 255


@pytest.mark.parametrize("method", ["auto", "worm", "shrac"])
def test_segment_writes_masks_and_results_table(cohort, run_segment, output_directory, read_rows, method):
    run_segment("--method", method)
    rows = read_rows(output_directory / "results.csv")
    assert [row["case"] for row in rows] == list(cohort.ground_truth)
    for row in rows:
        assert (
            compute_jaccard(
                load_mask(output_directory / f"{row['case']}.png"), cohort.ground_truth[row["case"]]
            )
            > 0.85
        )
        assert row["status"] in ("proposed", "needs_review")
        assert 0 <= float(row["confidence"]) <= 1
        assert float(row["milliseconds"]) > 0


def test_failed_cases_are_reported_and_others_are_written(cohort, run_segment, output_directory, read_rows):
    (cohort.images / "c0.png").write_text("hello")
    write_raster_image(cohort.images / "c1.png", np.zeros((90, 112), np.uint8))
    cohort.clicks.write_text("case,x,y\nc1,50,40\nc2,500,40\nc3,55,45")
    output = run_segment(exit_code=1)
    rows = read_rows(output_directory / "results.csv")
    assert [row["status"] == "failed" for row in rows] == [True, True, True, False]
    for row, expected_text in zip(rows, ("not a DICOM", "blank", "outside the image"), strict=False):
        assert expected_text in row["reason"]
        assert expected_text in output
    assert list(read_png_files(output_directory)) == ["c3.png"]


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--at", "5"], "is not X,Y"),
        ([], "one of --prior, --at and --clicks is required"),
        (["--at", "5,5", "--method", "shrac"], "requires --prior"),
        (["--at", "5,5", "--alpha", "-1"], "Alpha"),
        (["--at", "5,5", "--iqn"], "requires --method shrac"),
        (["--prior", __file__], "not a Wormtrail prior"),
    ],
)
def test_usage_errors_write_nothing(cohort, output_directory, run_cli, options, expected_text):
    assert expected_text in run_cli("segment", cohort.images, *options, "-o", output_directory, exit_code=2)
    assert not output_directory.exists()


def test_method_options_are_passed_to_segmentation(cohort, prior_path, tmp_path, run_segment, monkeypatch):
    recorded_settings = []
    start_segmentation = methods.start_segmentation

    def record_settings(*arguments, settings, **keywords):
        recorded_settings.append(settings)
        return start_segmentation(*arguments, settings=settings, **keywords)

    monkeypatch.setattr(methods, "start_segmentation", record_settings)
    second_prior_path = shutil.copy(prior_path, tmp_path / "second.prior")
    run_segment(
        "--method",
        "worm",
        "--prior",
        second_prior_path,
        "--alpha",
        "0",
        "--alpha",
        "1.5",
        destination=tmp_path / "worm",
    )
    assert {settings.worm.alpha for settings in recorded_settings} == {0, 1.5}
    assert set(read_png_files(tmp_path / "worm")) == {
        f"{name}/{case}.png" for name in ("ellipse", "second") for case in cohort.ground_truth
    }
    assert recorded_settings[-1].boundary_cost is BoundaryCost.LEARNED
    shrac_options = ("--search", "radial", "--no-cluster-pruning", "--candidates", "3")
    run_segment("--method", "shrac", "--boundary-cost", "edges", *shrac_options)
    assert recorded_settings[-1].boundary_cost is BoundaryCost.EDGES
    shrac = recorded_settings[-1].shrac
    assert (shrac.search, shrac.cluster_pruning, shrac.orientation_pruning, shrac.candidates) == (
        "radial",
        False,
        True,
        3,
    )


def test_single_prior_segments_each_structure_in_clicks_table(cohort, run_segment, output_directory):
    cohort.clicks.write_text(
        "case,x,y,structure\nc0,55,45,left\nc0,55,45,Right\nc1,55,45,Right\nc2,55,45,left\nc3,55,45,left"
    )
    run_segment()
    assert set(read_png_files(output_directory)) == {
        "left/c0.png",
        "Right/c0.png",
        "Right/c1.png",
        "left/c2.png",
        "left/c3.png",
    }


def test_inputs_with_same_stem_get_distinct_names(cohort, prior_path, output_directory, run_cli):
    write_raster_image(cohort.images / "c0.tif", cohort.render_case(1)[0])
    run_cli("segment", cohort.images, "--prior", prior_path, "--at", "55,45", "-o", output_directory)
    masks = read_png_files(output_directory)
    assert masks["c0_tif.png"] == masks["c1.png"] != masks["c0_png.png"]


def test_nifti_click_uses_array_axes(tmp_path, cohort, prior_path, output_directory, run_cli):
    voxels = np.dstack([cohort.render_case(z)[0].T for z in range(3)])
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1.0, -1, 5, 1])), tmp_path / "v.nii.gz")
    argv = (
        "segment",
        tmp_path / "v.nii.gz",
        "--prior",
        prior_path,
        "--format",
        "nifti",
        "-o",
        output_directory,
    )
    assert "must specify a slice index" in run_cli(*argv, "--at", "55,45", exit_code=1)
    assert "no slice 7" in run_cli(*argv, "--at", "55,45,7", exit_code=1)
    run_cli(*argv, "--at", "55,45,2")
    result_mask = nibabel.load(output_directory / "v.nii.gz").get_fdata() > 0
    assert compute_jaccard(result_mask[..., 2].T, cohort.ground_truth["c2"]) > 0.85
    assert not result_mask[..., :2].any()


@pytest.mark.parametrize("output_format", ["seg", "rtstruct", "json", "png"])
def test_dicom_outputs_contain_no_identity(
    tmp_path, cohort, prior_path, output_directory, run_cli, output_format
):
    for z in range(2):
        write_slice(tmp_path / "Doe" / f"Doe{z}.dcm", z * SLICE_SPACING_MM, cohort.render_case(z)[0])
    run_cli(
        "segment",
        tmp_path / "Doe",
        "--prior",
        prior_path,
        "--at",
        "55,45,1",
        "--format",
        output_format,
        "-o",
        output_directory,
    )
    assert len(list(output_directory.glob(f"*.{output_format}*"))) == (
        2 if output_format == "json" else 1
    )  # The journal is .jsonl.
    for file in output_directory.iterdir():
        content = b"" if file.suffix == ".dcm" else file.read_bytes()
        assert not any(identifier in file.name.encode() + content for identifier in (b"Doe", b"ID4711"))


def test_truncated_dicom_fails_without_its_file_name(tmp_path, cohort, prior_path, output_directory, run_cli):
    dataset = pydicom.dcmread(path := write_slice(tmp_path / "Doe.dcm", 0, cohort.render_case(0)[0]))
    dataset.compress(pydicom.uid.JPEGLSLossless)
    dataset.save_as(path)
    path.write_bytes(path.read_bytes()[:-500])
    run_cli("segment", path, "--prior", prior_path, "--at", "55,45", "-o", output_directory, exit_code=1)
    table = (output_directory / "results.csv").read_text()
    assert "is truncated" in table
    assert "Doe" not in table


def test_unwritable_mask_gets_no_row(run_segment, output_directory, read_rows):
    (output_directory / "c1.png").mkdir(parents=True)
    assert "Cannot write" in run_segment("--overwrite", exit_code=2)
    assert [row["case"] for row in read_rows(output_directory / "results.csv")] == ["c0"]


def test_single_click_propagates_through_slices_and_phases(tmp_path, output_directory, run_cli, read_rows):
    frames = write_heart_cine(HeartCine(3, slice_count=3, phase_count=4), tmp_path / "cine")
    x, y = compute_centroid(frames[1, 0].ground_truth[ENDOCARDIUM])
    training_frames = [
        HeartCine(seed, slice_count=3, phase_count=4).render_frame(seed % 3, seed % 4)
        for seed in range(10, 18)
    ]
    save_prior(
        build_prior([frame.to_example(ENDOCARDIUM, "") for frame in training_frames], training_scale=0.1),
        tmp_path / "a.prior",
    )
    options = "--prior", tmp_path / "a.prior", "--at", f"{x},{y},1", "--propagate", "--format", "nifti"
    run_cli("segment", tmp_path / "cine", *options, "-o", output_directory)
    result_mask = nibabel.load(next(output_directory.glob("*.nii.gz"))).get_fdata() > 0
    expected = np.zeros_like(result_mask)
    for (z, phase), frame in frames.items():
        expected[..., z, phase] = rasterise([frame.ground_truth[ENDOCARDIUM]], frame.image.shape).T
    assert compute_jaccard(result_mask, expected) > 0.75
    rows = read_rows(output_directory / "results.csv")
    assert [[int(row["slice"]), int(row["phase"])] for row in rows] == np.argwhere(
        result_mask.any((0, 1))
    ).tolist()
    assert all(float(row["milliseconds"]) > 0 for row in rows)


def test_rerun_processes_only_incomplete_cases(run_segment, output_directory):
    run_segment()
    original_files, table = (
        read_png_files(output_directory),
        (output_directory / "results.csv").read_text().splitlines(),
    )
    (output_directory / "c1.png").unlink()
    (output_directory / ".partial-0123abcd.png").touch()
    with (output_directory / JOURNAL_FILE_NAME).open("a") as journal:
        journal.write('\n{"case": "c1", "ke')
    assert "3 cases kept" in run_segment()
    assert read_png_files(output_directory) == original_files
    assert (output_directory / "results.csv").read_text().splitlines()[3:] == table[3:]


@pytest.mark.parametrize("change", ["image", "click", "mask"])
def test_changed_case_requires_overwrite(cohort, run_segment, output_directory, change):
    run_segment()
    if change == "click":
        cohort.clicks.write_text(cohort.clicks.read_text().replace("c0,", "c0,55,45\nspare,"))
    else:
        write_raster_image(
            {"image": cohort.images, "mask": output_directory}[change] / "c0.png", cohort.render_case(9)[0]
        )
    original_files = read_png_files(output_directory)
    assert "c0.png already exists" in run_segment(exit_code=2)
    assert read_png_files(output_directory) == original_files
    assert "3 cases kept" in run_segment("--overwrite")


def test_changed_settings_reuse_nothing_and_delete_stale_masks(cohort, run_segment, output_directory):
    run_segment()
    write_raster_image(cohort.images / "c0.png", np.zeros((90, 112), np.uint8))
    assert "kept" not in run_segment("--method", "worm", "--overwrite", exit_code=1)
    assert sorted(read_png_files(output_directory)) == ["c1.png", "c2.png", "c3.png"]


def test_source_images_and_foreign_tables_are_not_overwritten(cohort, run_segment, output_directory):
    original_files = read_png_files(cohort.images)
    assert "would replace the image" in run_segment("--overwrite", destination=cohort.images, exit_code=2)
    assert read_png_files(cohort.images) == original_files
    output_directory.mkdir()
    (output_directory / "results.csv").write_text("existing content")
    assert "results.csv already exists" in run_segment(exit_code=2)


def test_outputs_inside_input_directory_are_ignored(cohort, run_segment):
    run_segment(destination=cohort.images / "out")
    assert "4 cases kept" in run_segment(destination=cohort.images / "out")
    assert len(read_png_files(cohort.images / "out")) == 4


EXIT_DURING_WRITE_SCRIPT = """
import itertools, os, sys
from wormtrail.app.cli.main import main
mask_counter = itertools.count()
def exit_on_sixth_mask(event, paths):
    if event == "os.rename" and str(paths[1]).endswith(".png") and next(mask_counter) == 5:
        os._exit(9)
sys.addaudithook(exit_on_sixth_mask)
main(sys.argv[1:])
"""


def test_killed_batch_resumes_to_identical_files(tmp_path, cohort, prior_path, output_directory, run_cli):
    for index in range(4, 16):
        write_raster_image(cohort.images / f"c{index}.png", cohort.render_case(index)[0])
    argv = ["segment", cohort.images, "--prior", prior_path, "--at", "55,45", "-o"]
    killed = subprocess.run(
        [sys.executable, "-c", EXIT_DURING_WRITE_SCRIPT, *argv, output_directory, "--jobs", "1"], check=False
    )
    assert (killed.returncode, len(list(output_directory.glob(".partial*")))) == (9, 1)
    assert "5 cases kept" in run_cli(*argv, output_directory, "--jobs", "2")
    run_cli(*argv, tmp_path / "uninterrupted", "--jobs", "1")
    assert read_png_files(output_directory) == read_png_files(tmp_path / "uninterrupted")
    assert {file.name for file in output_directory.iterdir()} == {
        file.name for file in (tmp_path / "uninterrupted").iterdir()
    }


def test_dask_cluster_writes_identical_files(tmp_path, run_segment, output_directory):
    distributed = pytest.importorskip("distributed")
    run_segment(destination=tmp_path / "local")
    cluster_options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path),
    }
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, **cluster_options
    ) as cluster:
        run_segment("--scheduler", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count > 4
    assert read_png_files(output_directory) == read_png_files(tmp_path / "local")


def test_json_records_outline_origin(cohort, run_segment, output_directory):
    run_segment("--format", "json", "--method", "worm")
    (outline,) = json.loads((output_directory / "c0.json").read_text())["structures"][0]["outlines"]
    assert (outline["origin"]["source"], outline["origin"]["method"]) == ("segmented", "worm")
    assert outline["status"] != "accepted"


def test_unreadable_header_puts_no_file_name_in_table(cohort, run_segment, output_directory, read_rows):
    (cohort.images / "Doe Jane").mkdir()
    (cohort.images / "Doe Jane" / "Doe.dcm").write_bytes(bytes(128) + b"DICM\x02")
    assert "Doe.dcm" in run_segment(exit_code=1)
    assert [row["status"] for row in read_rows(output_directory / "results.csv")].count("failed") == 1
    assert "Doe" not in (output_directory / "results.csv").read_text()


def test_unexpected_exception_fails_one_case_and_logs_anonymous_traceback(
    run_segment, output_directory, read_rows, monkeypatch
):
    encode_outlines = job.encode_outlines

    def fail_on_second_case(series, structures, output_format, case_name, prefixes, **options):
        if case_name == "c1":
            raise KeyError("Doe Jane")
        return encode_outlines(series, structures, output_format, case_name, prefixes, **options)

    monkeypatch.setattr(job, "encode_outlines", fail_on_second_case)
    output = run_segment(exit_code=1)
    assert "wormtrail: Unexpected exception in a batch case:\nbuiltins.KeyError\n" in output
    assert "fail_on_second_case" in output
    rows = read_rows(output_directory / "results.csv")
    assert [row["status"] == "failed" for row in rows] == [False, True, False, False]
    assert "KeyError" in rows[1]["reason"]
    assert "Doe" not in output + rows[1]["reason"]


def test_options_without_a_prior_select_between_nested_regions(run_cli, tmp_path):
    masks = [rasterise([create_ellipse((70, 60), radii)], (200, 240)) for radii in ((16, 13), (36, 30))]
    PIL.Image.fromarray((90 + 70 * masks[0] + 40 * masks[1]).astype(np.uint8)).save(tmp_path / "nested.png")

    def find_matching_mask(*options):
        output = tmp_path / "out"
        run_cli("segment", tmp_path / "nested.png", "--at", "70,60", *options, "--overwrite", "-o", output)
        result = np.asarray(PIL.Image.open(output / "nested.png")) > 0
        return [compute_jaccard(result, mask) > 0.9 for mask in masks].index(True)

    assert [find_matching_mask(side, "96,60") for side in ("--outside", "--inside")] == [0, 1]
    assert [find_matching_mask("--radii", radii) for radii in ("18,12", "38,28")] == [0, 1]
    assert {find_matching_mask("--rank", rank) for rank in ("1", "2")} == {0, 1}
