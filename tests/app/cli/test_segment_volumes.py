"""Building a volume model, and segmenting whole structures with it."""

from functools import partial

import nibabel
import numpy as np
import pytest
from shell_studies import (
    TRAINING_SCALE,
    build_shell_prior,
    compute_shell_dice,
    find_wall_voxel,
    get_wall_mask,
    write_shell_nifti,
    write_shell_study,
)

from wormtrail.core.phantoms.shell import create_shell_example
from wormtrail.core.priors.file import load_prior, save_prior
from wormtrail.core.workflows import training

CLICK = ",".join(map(str, find_wall_voxel(1)))


@pytest.fixture
def segment_wall(tmp_path, run_cli):
    save_prior(build_shell_prior(), tmp_path / "wall.prior")

    def run_segment(path, *options, output_name="results", exit_code=0):
        """Return the output, and the [phase,] slice, row, column mask if one was written."""
        arguments = "--prior", tmp_path / "wall.prior", "--format", "nifti", "-o", tmp_path / output_name
        output = run_cli("segment", path, *arguments, *options, exit_code=exit_code)
        mask_path = tmp_path / output_name / path.name
        return output, nibabel.load(mask_path).get_fdata().T > 0 if mask_path.exists() else None

    return run_segment


@pytest.mark.usefixtures("minimal_2d_training")
def test_build_learns_a_volume_model_from_every_second_slice(tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr(
        training, "build_prior", partial(training.build_prior, training_scale=TRAINING_SCALE / 4)
    )
    mask = get_wall_mask(0)
    mask[::2] = False
    image_path = write_shell_study(tmp_path / "images", 0)
    mask_path = write_shell_nifti(tmp_path / "masks" / image_path.name, mask)
    output = run_cli("build", "--images", image_path, "--masks", mask_path, "-o", tmp_path / "a.prior")
    assert "volume model of 1 volume" in output
    statistics = load_prior(tmp_path / "a.prior").volume_model.statistics
    assert statistics.volumes_mm3 == pytest.approx([get_wall_mask(0).sum() * 2.5 * 1.25], rel=0.15)


@pytest.mark.parametrize("options", [("--at", CLICK), ()], ids=["click", "no click"])
def test_propagate_uses_the_volume_model(tmp_path, segment_wall, read_rows, options):
    _, mask = segment_wall(write_shell_study(tmp_path, 1), "--propagate", *options)
    assert compute_shell_dice(mask, 1) > 0.85
    assert not mask[tuple(np.argwhere(get_wall_mask(1)).mean(axis=0).round().astype(int))]
    rows = read_rows(tmp_path / "results" / "results.csv")
    assert [int(row["slice"]) for row in rows] == np.flatnonzero(mask.any(axis=(1, 2))).tolist()
    assert len({(row["structure"], row["status"], row["confidence"]) for row in rows}) == 1
    dice = compute_shell_dice(mask, 1)
    assert float(rows[0]["confidence"]) == pytest.approx(dice / (2 - dice), abs=0.2)


def test_click_without_propagate_segments_one_image(tmp_path, segment_wall):
    _, mask = segment_wall(write_shell_study(tmp_path, 1), "--at", CLICK)
    assert np.flatnonzero(mask.any(axis=(1, 2))).tolist() == [find_wall_voxel(1)[2]]


def test_one_click_segments_all_phases(tmp_path, segment_wall):
    values = create_shell_example(1).volume.values
    path = write_shell_nifti(tmp_path / "cine.nii.gz", np.array([np.roll(values, 2, axis=2), values]))
    _, masks = segment_wall(path, "--propagate", "--at", f"{CLICK},1")
    assert compute_shell_dice(masks[1], 1) > 0.85
    assert compute_shell_dice(np.roll(masks[0], -2, axis=2), 1) > 0.85


def test_click_outside_the_volume_gets_a_failed_row(tmp_path, segment_wall, read_rows):
    output, _ = segment_wall(write_shell_study(tmp_path, 1), "--propagate", "--at", "90,10,5", exit_code=1)
    assert "outside the volume" in output
    assert [row["status"] for row in read_rows(tmp_path / "results" / "results.csv")] == ["failed"]


def test_dask_cluster_gives_the_same_volume(tmp_path, segment_wall):
    distributed = pytest.importorskip("distributed")
    path, options = write_shell_study(tmp_path, 1), ("--propagate", "--at", CLICK)
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path),
    ) as cluster:
        _, mask = segment_wall(path, *options, "--scheduler", cluster.scheduler_address)
    assert np.array_equal(mask, segment_wall(path, *options, output_name="local")[1])
