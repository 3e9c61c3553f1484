"""The 3D draft against scikit-image's random walker, from the true outline in three planes through a click.

It also applies five corrections, each a sphere of the brush or the eraser inside the largest error.
WORMTRAIL_DATA must name the directory of the real datasets.
"""

import argparse
import csv
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt
from skimage.segmentation import random_walker

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.imaging.label_editing.brush import rasterize_stroke
from wormtrail.core.imaging.label_editing.crops import expand_box
from wormtrail.core.io.scan import open_series
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume
from wormtrail.core.segment.interactive.draft import DraftInput, compute_draft
from wormtrail.core.workflows.label_editing import unite_labels

TASKS = {
    ("chaos_ct", "liver"): (1,),
    ("chaos_mr", "liver"): (1,),
    ("chaos_mr", "right_kidney"): (2,),
    ("prostatex", "prostate"): (1, 2),
    ("acdc", "left_ventricle"): (3,),
}
"""The label values by dataset and structure."""
CORRECTION_COUNT = 5
RANDOM_WALKER_BETA = 100_000
"""The best of eight values from 30 to 400,000 on the training cases."""


def load_cases(directory, structure, label_values, case_count):
    """Yield the volume, the true mask and the (slice, row, column) of the click."""
    with (directory / "clicks" / f"{structure}.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows[:case_count]:
        volume, labels = (
            Volume.from_series(open_series(directory / name / f"{row['case']}.nii.gz"))
            for name in ("images", "labels")
        )
        yield (
            volume,
            np.isin(labels.values, label_values),
            tuple(int(row[key]) for key in ("slice", "y", "x")),
        )


def select_planes(geometry, click):
    """Return the three planes of the grid through `click`, and the mask of their voxels."""
    mask = np.zeros(geometry.shape, bool)
    mask[click[0]] = mask[:, click[1]] = mask[:, :, click[2]] = True
    origin, steps = tuple(geometry.voxel_to_patient(np.array(click[::-1]))), geometry.affine[:3, :3].T
    return [ImagePlane(origin, *map(tuple, np.delete(steps, axis, axis=0))) for axis in range(3)], mask


def run_random_walker(volume, truth, is_outlined, beta):
    """Run on the draft's crop, with background seeds on each crop face that is not an image border."""
    labels = LabelVolume.from_mask(truth & is_outlined)
    box = expand_box(volume.geometry, labels.box, 0.2 * max(labels.mask.shape * volume.geometry.spacing))
    is_interior = np.zeros(np.add(truth.shape, 2), bool)
    is_interior[
        tuple(
            slice(a.start + 2 * (a.start > 0), a.stop + 2 * (a.stop == size))
            for a, size in zip(box, truth.shape, strict=True)
        )
    ] = True
    seeds = np.select([truth & is_outlined, is_outlined | ~is_interior[1:-1, 1:-1, 1:-1]], [1, 2])[box]
    lower, upper = np.percentile(volume.values[box], (1, 99))
    values = (volume.values[box].clip(lower, upper) - lower) / (upper - lower)
    spacing = volume.geometry.spacing
    result = np.zeros_like(truth)
    result[box] = random_walker(values, seeds, beta, spacing=spacing / spacing.min(), prob_tol=1) == 1
    return result


def add_correction(geometry, marks, draft, truth):
    errors = LabelVolume.from_mask(draft != truth)
    depths = distance_transform_edt(np.pad(errors.mask, 1), geometry.spacing)
    index = np.unravel_index(depths.argmax(), depths.shape) + np.array(errors.offset) - 1
    point = geometry.voxel_to_patient(index[::-1])
    stroke = LabelVolume(*rasterize_stroke(geometry, point, point, 0.9 * depths.max()))
    if truth[*index]:
        return replace(marks, foreground=unite_labels(marks.foreground, stroke))
    return replace(marks, background_strokes=[*marks.background_strokes, stroke])


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def evaluate_case(volume, truth, click, beta):
    planes, is_outlined = select_planes(volume.geometry, click)
    marks = DraftInput(LabelVolume.from_mask(truth & is_outlined), outlined_planes=planes)
    start_time = time.process_time()
    draft = compute_draft(volume, marks).to_dense(truth.shape)
    seconds, draft_dice = time.process_time() - start_time, compute_dice(draft, truth)
    for _ in range(CORRECTION_COUNT):
        marks = add_correction(volume.geometry, marks, draft, truth)
        draft = compute_draft(volume, marks).to_dense(truth.shape)
    walker_dice = compute_dice(run_random_walker(volume, truth, is_outlined, beta), truth)
    return draft_dice, compute_dice(draft, truth), walker_dice, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("train", "test"), default="train")
    parser.add_argument("--cases", type=int, help="the maximum number of cases per task")
    parser.add_argument("--beta", type=float, default=RANDOM_WALKER_BETA, help="for the random walker")
    arguments = parser.parse_args()
    print("| Task | Cases | Draft | Worst case | Corrected | Random walker | Longest CPU time |")
    print("|---" * 7 + "|")
    task_means = []
    for (dataset, structure), label_values in TASKS.items():
        directory = Path(os.environ["WORMTRAIL_DATA"], "volumes", dataset, arguments.split)
        cases = load_cases(directory, structure, label_values, arguments.cases)
        results = np.array([evaluate_case(*case, arguments.beta) for case in cases])
        draft, corrected, walker = results[:, :3].mean(axis=0)
        task_means.append((draft, corrected, walker))
        print(
            f"| {dataset} {structure} | {len(results)} | {draft:.3f} | {results[:, 0].min():.3f} "
            f"| {corrected:.3f} | {walker:.3f} | {results[:, 3].max():.2f} s |",
            flush=True,
        )
    print("| Mean | | {:.3f} | | {:.3f} | {:.3f} | |".format(*np.mean(task_means, axis=0)))


if __name__ == "__main__":
    main()
