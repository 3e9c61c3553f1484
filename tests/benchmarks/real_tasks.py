"""Loading the 2D segmentation tasks with real images, from the directory that WORMTRAIL_DATA names."""

import csv
import os
from pathlib import Path

import numpy as np
import PIL.Image
from harness import BenchmarkSkipped

from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image, Spacing

DATA_DIRECTORY = Path(
    os.environ.get("WORMTRAIL_DATA", Path(__file__).resolve().parents[3] / "shared" / "data")
)
TASKS = (
    "abide_cc/corpus_callosum",
    "acdc/endocardium",
    "acdc/epicardium",
    "hc18/head",
    "montgomery/left_lung",
    "montgomery/right_lung",
)
"""The task names, in the form DATASET/STRUCTURE."""
SUNNYBROOK_FILE_TAGS = {"endocardium": "-icontour", "epicardium": "-ocontour"}


def require_data_directory():
    """Return `DATA_DIRECTORY`. Raise `BenchmarkSkipped` if it does not exist."""
    if not DATA_DIRECTORY.is_dir():
        raise BenchmarkSkipped(
            f"{DATA_DIRECTORY} is not a directory. Set WORMTRAIL_DATA to the directory of the real datasets."
        )
    return DATA_DIRECTORY


def load_examples(task, split):
    """Return the `Example`s of `task` in `split`, which is "train" or "test"."""
    dataset, structure = task.split("/")
    directory = DATA_DIRECTORY / dataset / split
    examples = []
    for row in _read_csv_rows(directory / "cases.csv"):
        file_name = f"{row['case']}.png"
        spacing = Spacing(float(row["spacing_mm"]), float(row["spacing_mm"])) if row["spacing_mm"] else None
        pixels = np.asarray(PIL.Image.open(directory / "images" / file_name).convert("F"))
        mask = np.asarray(PIL.Image.open(directory / "masks" / structure / file_name).convert("L"))
        examples.append(Example.from_mask(Image(pixels, spacing), mask > 127, row["patient"], row["case"]))
    return examples


def load_test_clicks(task):
    """Return the (x, y) click in pixels for each test case of `task`, by case name."""
    dataset, structure = task.split("/")
    rows = _read_csv_rows(DATA_DIRECTORY / dataset / "test" / "clicks" / f"{structure}.csv")
    return {row["case"]: (float(row["x"]), float(row["y"])) for row in rows}


def load_sunnybrook_contours(directory, series, structure):
    """Return the experts' contours of `structure` by (slice, phase), in zero-based pixels."""
    indices_by_stem = {info.reference.path.stem: index for index, info in series.iter_image_infos()}
    tag = SUNNYBROOK_FILE_TAGS[structure]
    paths = sorted(directory.glob(f"*{tag}-*"))
    return {indices_by_stem[path.name.split(tag)[0]]: np.loadtxt(path) - 1 for path in paths}


def sample_evenly(items, max_count):
    """Return at most `max_count` evenly spaced elements of `items`, or all if `max_count` is None."""
    sample_count = len(items) if max_count is None else min(max_count, len(items))
    return [items[index] for index in np.linspace(0, len(items) - 1, sample_count).astype(int)]


def _read_csv_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
