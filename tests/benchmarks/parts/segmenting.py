"""Each segmentation method, propagation and batches."""

from collections import defaultdict

import inputs
import numpy as np
from harness import Interface, register_benchmark
from real_tasks import SUNNYBROOK_FILE_TAGS, load_examples, load_sunnybrook_contours, require_data_directory

from wormtrail.core import Method, Settings, build_prior, find_outline, load_prior, open_series, rasterise
from wormtrail.core.geometry.contour import compute_centroid
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_dice
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, RIGHT_LUNG
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.segment.warmup import warm_up_kernels
from wormtrail.core.workflows.propagation import PropagationJob

_FILM_COUNT = 5


@register_benchmark(Interface.API, (1, 10), "megapixels")
def benchmark_methods(context, megapixels):
    lung_prior = load_prior(inputs.generate_priors() / "lung.prior")
    warm_up_kernels(lung_prior)
    overlaps = defaultdict(list)
    for index in range(_FILM_COUNT):
        film = inputs.resize_phantom(inputs.create_chest_phantom(index), round(1000 * megapixels**0.5))
        reference = film.ground_truth[RIGHT_LUNG]
        center = tuple(compute_centroid(reference))
        configurations = {
            **{f"A click on a lung, by {method}": (lung_prior, center, method) for method in Method},
            "Auto with no click": (lung_prior, None, Method.AUTO),
            "The worm with no prior": (None, center, Method.WORM),
        }
        for name, (prior, click, method) in configurations.items():
            with context.time_block(name) as sample:
                result = find_outline(film.image, prior, click, settings=Settings(method))
            overlaps[name].append(compute_contour_jaccard([result.contour], [reference]))
            sample.note = f"Jaccard {np.mean(overlaps[name]):.2f}"


def prepare_cine(image_count):
    """Return the cine's directory, the (slice, phase) of a mid-ventricular image, and its true contour."""
    slice_count, phase_count = inputs.CINE_GRIDS[image_count]
    anchor_index = (slice_count // 2, 0)
    frame = inputs.create_heart_cine(slice_count, phase_count).render_frame(*anchor_index)
    return inputs.generate_cine(slice_count, phase_count), anchor_index, frame.ground_truth[ENDOCARDIUM]


def propagate_contour(series, anchor_index, contour, prior):
    """Return the contours by (slice, phase), including the anchor's. `prior` may be None."""
    job = PropagationJob(series, {anchor_index: (contour,)}, PriorSnapshot(lambda: prior))
    return {anchor_index: contour} | {index: outline.contours[0] for index, outline in job.iter_outlines()}


@register_benchmark(Interface.API, inputs.CINE_GRIDS, "images")
def benchmark_propagation(context, image_count):
    directory, anchor_index, contour = prepare_cine(image_count)
    heart_prior = load_prior(inputs.generate_priors() / "heart.prior")
    warm_up_kernels(heart_prior)
    for name, prior in (("Propagating through a cine", heart_prior), ("The same with no prior", None)):
        with context.time_block(name) as sample:
            contours = propagate_contour(open_series(directory), anchor_index, contour, prior)
            sample.note = f"{len(contours)} outlined"


@register_benchmark(Interface.CLI, inputs.CINE_GRIDS, "images")
def benchmark_propagation_command(context, image_count):
    directory, (slice_index, phase_index), contour = prepare_cine(image_count)
    x, y = compute_centroid(contour)
    click_text = f"{x:.0f},{y:.0f},{slice_index},{phase_index}"
    options = "--prior", inputs.generate_priors() / "heart.prior", "--at", click_text
    context.time_command("`segment --propagate`", "segment", directory, *options, "--propagate", "-o", "out")


def build_batch_arguments(case_count):
    directory, prior_path = inputs.generate_cohort(case_count), inputs.generate_priors() / "heart.prior"
    return "segment", directory / "images", "--clicks", directory / "clicks.csv", "--prior", prior_path


@register_benchmark(Interface.CLI, (20, 200), "cases")
def benchmark_batch_methods(context, case_count):
    arguments = build_batch_arguments(case_count)
    for method in (Method.WORM, Method.SHRAC):
        context.time_command(f"`segment --method {method}`", *arguments, "--method", method, "-o", "out")


@register_benchmark(Interface.CLI, (100, 1000), "cases")
def benchmark_batch(context, case_count):
    arguments = build_batch_arguments(case_count)
    context.time_command("`segment --jobs 1`", *arguments, "--jobs", 1, "-o", "out")
    working_directory = context.time_command("`segment`", *arguments, "-o", "out")
    context.time_command("`segment` again, with nothing to do", *arguments, "-o", working_directory / "out")


@register_benchmark(Interface.API, variants=SUNNYBROOK_FILE_TAGS)
def benchmark_real_cine(context, structure):
    """Segment the whole Sunnybrook cine from one click, with a prior trained on ACDC slices."""
    directory = require_data_directory() / "sunnybrook_cine"
    series = open_series(directory / "dicom")
    prior = build_prior(load_examples(f"acdc/{structure}", "train"))
    references = load_sunnybrook_contours(directory / "contours", series, structure)
    anchor_index = sorted(references)[len(references) // 2]
    click = tuple(references[anchor_index].mean(axis=0))
    anchor_contour = find_outline(series.image(*anchor_index), prior, click).contour
    with context.time_block(f"Propagating the {structure} through a real cine") as sample:
        contours = propagate_contour(series, anchor_index, anchor_contour, prior)
    overlaps = [
        compute_dice(rasterise([contours[index]], series.shape), rasterise([reference], series.shape))
        for index, reference in references.items()
        if index in contours
    ]
    sample.note = (
        f"{len(contours)} of {series.slice_count * series.phase_count} images; "
        f"Dice {np.mean(overlaps):.3f} on {len(overlaps)} of the experts' {len(references)} contours"
    )
