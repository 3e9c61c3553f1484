"""The volume model on held-back training patients: Dice, review marks, corrections and no click.

Each task trains on its first volumes by name, and is evaluated on those after the fifth. WORMTRAIL_DATA names
the directory that holds `volumes/`. `--test` evaluates the test patients instead: use it only to report.
"""

import argparse
import csv
import os
import time
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from wormtrail.core.appearance.volume.example import VolumeExample
from wormtrail.core.io.scan import open_series
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume
from wormtrail.core.segment.run import SegmentationFailed, run_to_completion
from wormtrail.core.segment.volume.method import segment_volume
from wormtrail.core.segment.volume.result import VolumeConstraints, VolumeResult
from wormtrail.core.training.build import build_prior

TRAINING_COUNT = 5
CORRECTION_COUNT = 5


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def load_cases(directory, task):
    """Return each example with its (x, y, z) click."""
    rows = read_rows(directory / "clicks" / f"{task['structure']}.csv")
    label_values = [int(value) for value in task["labels"].split("+")]
    cases = []
    for row in sorted(rows, key=lambda row: row["case"]):
        name = f"{row['case']}.nii.gz"
        volume = Volume.from_series(open_series(directory / "images" / name))
        mask = np.isin(np.asarray(nibabel.load(directory / "labels" / name).dataobj).T, label_values)
        click = float(row["x"]), float(row["y"]), float(row["slice"])
        cases.append((VolumeExample(volume, LabelVolume.from_mask(mask)), click))
    return cases


def segment_case(example, prior, click, **options):
    try:
        return run_to_completion(
            segment_volume(example.volume, prior.volume_model, click, slice_prior=prior, **options)
        )
    except SegmentationFailed as error:
        return VolumeResult(LabelVolume.from_mask(np.zeros((1, 1, 1), bool)), 0, str(error))


def compute_dice(actual, expected):
    overlap = (actual.extract_box(expected.box) & expected.mask).sum()
    return 2 * overlap / (actual.voxel_count + expected.voxel_count)


def find_worst_voxel(labels, example):
    """Return the (x, y, z) voxel where the errors of one sign are densest, and whether it is inside."""
    geometry = example.volume.geometry
    actual, expected = labels.to_dense(geometry.shape), example.labels.to_dense(geometry.shape)
    sigmas = 0.1 * np.cbrt(expected.sum() * geometry.spacing.prod()) / geometry.spacing
    errors = np.array([actual & ~expected, expected & ~actual], np.float32)
    densities = errors * ndimage.gaussian_filter(errors, (0, *sigmas), mode="constant", truncate=2.5)
    is_inside, z, y, x = np.unravel_index(densities.argmax(), densities.shape)
    return (float(x), float(y), float(z)), bool(is_inside)


def simulate_corrections(example, prior, labels):
    inside_clicks, outside_clicks = [], []
    for _ in range(CORRECTION_COUNT):
        voxel, is_inside = find_worst_voxel(labels, example)
        (inside_clicks if is_inside else outside_clicks).append(voxel)
        constraints = VolumeConstraints(tuple(inside_clicks), tuple(outside_clicks))
        labels = segment_case(example, prior, None, constraints=constraints, previous=labels).labels
    return labels


def evaluate_task(training_cases, evaluation_cases, arguments):
    """Print the task's figures, and return each case's Dice with whether it needs review."""
    start = time.process_time()
    prior = build_prior([example for example, _ in training_cases], training_scale=arguments.training_scale)
    print(f"  training on {len(training_cases)}: {time.process_time() - start:.0f} CPU s")
    outcomes = []
    for example, click in evaluation_cases:
        start = time.process_time()
        result = segment_case(example, prior, None if arguments.no_click else click)
        seconds, dice = time.process_time() - start, compute_dice(result.labels, example.labels)
        outcomes.append((dice, bool(result.reason)))
        line = f"  Dice {dice:.3f}, confidence {result.confidence:.3f}, {seconds:.2f} CPU s"
        if arguments.corrections:
            corrected = compute_dice(simulate_corrections(example, prior, result.labels), example.labels)
            line += (
                f", corrected {corrected:.3f} ({(corrected - dice) / (1 - dice):.0%} of the error removed)"
            )
        print(line, result.reason)
    print(f"  mean Dice {np.mean([dice for dice, _ in outcomes]):.3f}", flush=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="substrings of task names; all tasks by default")
    parser.add_argument("--examples", type=int, nargs="+", default=[TRAINING_COUNT], help="0 for all")
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--training-scale", type=float, default=1.0)
    parser.add_argument("--no-click", action="store_true")
    parser.add_argument("--corrections", action="store_true")
    arguments = parser.parse_args()
    if not arguments.test and not all(1 <= count <= TRAINING_COUNT for count in arguments.examples):
        parser.error(f"Without --test, --examples must be from 1 to {TRAINING_COUNT}.")
    if "WORMTRAIL_DATA" not in os.environ:
        parser.error("Set WORMTRAIL_DATA to the directory that holds volumes/.")
    directory = Path(os.environ["WORMTRAIL_DATA"]) / "volumes"
    outcomes = []
    for task in read_rows(directory / "tasks.csv"):
        name = f"{task['set']}/{task['structure']}"
        if not arguments.tasks or any(substring in name for substring in arguments.tasks):
            print(name)
            cases = load_cases(directory / task["set"] / "train", task)
            evaluation_cases = (
                load_cases(directory / task["set"] / "test", task)
                if arguments.test
                else cases[TRAINING_COUNT:]
            )
            for count in arguments.examples:
                outcomes += evaluate_task(cases[: count or None], evaluation_cases, arguments)
    failures = [is_marked for dice, is_marked in outcomes if dice < 0.7]
    successes = [is_marked for dice, is_marked in outcomes if dice > 0.9]
    print(
        f"Marked: {sum(failures)} of {len(failures)} under 0.7, {sum(successes)} of {len(successes)} over 0.9"
    )


if __name__ == "__main__":
    main()
