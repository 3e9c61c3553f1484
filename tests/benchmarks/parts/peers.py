"""Comparison with other libraries.

Their methods get more information than a click: the mean training shape, at the median size, on the true
center; a crop around it; and, for each task, the parameters that score best on half of its test images.
"""

from dataclasses import dataclass
from functools import partial

import inputs
import numpy as np
import SimpleITK as sitk
from drawing import CLICK_COUNT, trace_live_wire
from harness import Interface, Table, register_benchmark, time_call
from parts._peer_methods import (
    Initialization,
    attach_parameter_grid,
    run_geodesic_level_set,
    run_intelligent_scissors,
    run_morphological_geodesic,
    run_snake,
)
from real_tasks import TASKS, load_examples, load_test_clicks, require_data_directory, sample_evenly
from report import format_duration

from wormtrail.core import (
    Image,
    Method,
    SegmentationFailed,
    Settings,
    build_prior,
    find_outline,
    load_prior,
    open_series,
)
from wormtrail.core.geometry.contour import compute_centroid, resample_contour
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.geometry.overlap import compute_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, RIGHT_LUNG

_TEST_CASE_COUNT = 8
_TRAINING_EXAMPLE_COUNT = 10
_READ_REPEAT_COUNT = 3
_CROP_MARGIN_FRACTION = 0.25
"""The crop margin, as a fraction of the extent of the initial contour."""
_SYNTHETIC_TASKS = {
    "heart": (inputs.create_heart_phantom, ENDOCARDIUM),
    "lung": (inputs.create_chest_phantom, RIGHT_LUNG),
}
_PEER_METHODS = {
    "scikit-image snake": run_snake,
    "scikit-image morphological geodesic": run_morphological_geodesic,
    "SimpleITK geodesic": run_geodesic_level_set,
}


@dataclass(frozen=True)
class Score:
    jaccard: float
    seconds: float

    def __str__(self):
        return f"{self.jaccard:.3f}, {format_duration(self.seconds)}"


def score_calls(examples, calls, crop_origins=None):
    """Return the mean overlap and the median time of `calls`, one per example.

    Each call returns a contour or a boolean mask, relative to its (x, y) in `crop_origins`. The median
    excludes the time that the first call spends loading code.
    """
    overlaps, durations = [], []
    for example, call, origin in zip(examples, calls, crop_origins or [(0, 0)] * len(examples), strict=True):
        result, seconds = time_call(call)
        shape = example.image.shape
        if result.dtype == bool:
            (left, top), (height, width) = origin, result.shape
            mask = np.zeros(shape, bool)
            mask[top : top + height, left : left + width] = result
        else:
            mask = rasterise([result + origin], shape)
        overlaps.append(compute_jaccard(mask, rasterise(example.contours, shape)))
        durations.append(seconds)
    return Score(np.mean(overlaps), np.median(durations))


def tune_and_score(run_method, examples, initial_contours):
    """Grid-search `run_method` on every second example, and score its best parameters on all `examples`.

    Cropping, normalizing and rasterizing the initial contour are not timed.
    """
    crop_origins, method_inputs = [], []
    for example, contour in zip(examples, initial_contours, strict=True):
        margin = _CROP_MARGIN_FRACTION * np.ptp(contour, axis=0)
        left, top = origin = (contour.min(axis=0) - margin).clip(0).astype(int)
        right, bottom = (contour.max(axis=0) + margin).astype(int) + 1
        crop = example.image.pixels[top:bottom, left:right]
        initialization = Initialization(contour - origin, rasterise([contour - origin], crop.shape))
        crop_origins.append(origin)
        method_inputs.append(((crop - crop.min()) / np.ptp(crop), initialization))

    def score_parameters(parameters, stride):
        calls = [partial(run_method, *arguments, **parameters) for arguments in method_inputs[::stride]]
        return score_calls(examples[::stride], calls, crop_origins[::stride])

    best_parameters = max(
        run_method.parameter_grid, key=lambda parameters: score_parameters(parameters, stride=2).jaccard
    )
    return score_parameters(best_parameters, stride=1)


def segment_from_click(example, click, prior, method):
    """Return the contour, or an empty mask if segmentation fails."""
    try:
        return find_outline(example.image, prior, click, settings=Settings(method)).contour
    except SegmentationFailed:
        return np.zeros(example.image.shape, bool)


@attach_parameter_grid()
def run_live_wire(pixels, initialization):
    """Run the live wire on the same crop as OpenCV, as when the user has zoomed in."""
    return trace_live_wire(Image(pixels), initialization.contour)


def create_oracle_contour(example, prior):
    """Return the mean shape of `prior` at its median size, on the true center of `example`."""
    radius = np.median(prior.shapes.compute_expected_radii(CanonicalView(example.image)))
    center, _ = compute_center_and_radius(resample_contour(example.boundary, 96))
    return prior.mean_shapes[0] * radius + center


def compare_click_methods(task, examples, prior, clicks):
    cases = list(zip(examples, clicks, strict=True))
    scores = {
        method: score_calls(examples, [partial(segment_from_click, *case, prior, method) for case in cases])
        for method in Method
    }
    initial_contours = [create_oracle_contour(example, prior) for example in examples]
    initial_jaccard = score_calls(examples, [contour.copy for contour in initial_contours]).jaccard
    peer_scores = [tune_and_score(method, examples, initial_contours) for method in _PEER_METHODS.values()]
    speedup = min(score.seconds for score in peer_scores) / scores[Method.AUTO].seconds
    return Table(
        ["A click: Jaccard, time", "Auto", "Worm", "ShRAC", "Their start", *_PEER_METHODS, "Auto's speed-up"],
        [[task, *scores.values(), f"{initial_jaccard:.3f}", *peer_scores, f"{speedup:.1f}"]],
    )


def compare_live_wires(task, examples):
    clicks = [resample_contour(example.boundary, CLICK_COUNT) for example in examples]
    score = tune_and_score(run_live_wire, examples, clicks)
    peer_score = tune_and_score(run_intelligent_scissors, examples, clicks)
    return Table(
        [f"{CLICK_COUNT} clicks on the boundary", "Live wire", "OpenCV intelligent scissors", "Speed-up"],
        [[task, score, peer_score, f"{peer_score.seconds / score.seconds:.1f}"]],
    )


@register_benchmark(Interface.API, variants=_SYNTHETIC_TASKS)
def benchmark_synthetic_contours(context, task):
    create_phantom, structure_name = _SYNTHETIC_TASKS[task]
    examples = [create_phantom(3 * index).to_example(structure_name) for index in range(_TEST_CASE_COUNT)]
    clicks = [tuple(compute_centroid(example.boundary)) for example in examples]
    prior = load_prior(inputs.generate_priors() / f"{task}.prior")
    label = f"generated {task}"
    return [compare_click_methods(label, examples, prior, clicks), compare_live_wires(label, examples)]


@register_benchmark(Interface.API, variants=TASKS)
def benchmark_real_contours(context, task):
    require_data_directory()
    examples = sample_evenly(load_examples(task, "test"), _TEST_CASE_COUNT)
    clicks_by_case = load_test_clicks(task)
    clicks = [clicks_by_case[example.name] for example in examples]
    prior = build_prior(sample_evenly(load_examples(task, "train"), _TRAINING_EXAMPLE_COUNT))
    return [compare_click_methods(task, examples, prior, clicks), compare_live_wires(task, examples)]


def read_with_wormtrail(directory):
    return [image.pixels for _, image in open_series(directory).images()]


def read_with_simpleitk(directory):
    """Return a SimpleITK image, which NumPy can view without a copy."""
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))


def compare_series_readers(context, label, directory):
    # Each repeat reads through a new symbolic link, in order to bypass Wormtrail's image cache.
    links = [context.directory / str(index) for index in range(_READ_REPEAT_COUNT + 1)]
    for link in links:
        link.symlink_to(directory)
    slices, peer_volume = read_with_wormtrail(links.pop()), read_with_simpleitk(directory)
    assert np.isclose(np.mean(slices, dtype=float), sitk.GetArrayViewFromImage(peer_volume).mean())
    del slices, peer_volume
    readers = read_with_wormtrail, read_with_simpleitk
    durations = [[time_call(partial(read_series, link))[1] for read_series in readers] for link in links]
    seconds, peer_seconds = np.median(durations, axis=0)
    row = [label, format_duration(seconds), format_duration(peer_seconds), f"{peer_seconds / seconds:.1f}"]
    return Table(["Reading all pixels of a directory", "Wormtrail", "SimpleITK", "Speed-up"], [row])


@register_benchmark(Interface.API, variants=("uncompressed", *inputs.TRANSFER_SYNTAXES))
def benchmark_synthetic_series(context, compression):
    if compression == "uncompressed":
        slice_count = 300
        directory = inputs.generate_ct(slice_count)
    else:
        slice_count = 40
        directory = inputs.generate_ct(slice_count, compression)
    return [compare_series_readers(context, f"{slice_count} CT slices, {compression}", directory)]


@register_benchmark(Interface.API)
def benchmark_real_series(context):
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # ITK warns about a cine's repeated slice positions.
    directory = require_data_directory() / "sunnybrook_cine" / "dicom"
    return [compare_series_readers(context, "A real cine of 240 images", directory)]
