"""The ShRAC paper's experiments: lungs with one pooled prior, and synthetic clavicles and pedestrians."""

from dataclasses import replace

import numpy as np
from classic_methods import compute_initial_contour, compute_result_jaccard, segment_or_none
from real_tasks import load_examples, load_test_clicks
from report import print_table

from wormtrail.core.geometry.contour import compute_centroid, create_ellipse
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_mean_boundary_distance
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.outline import Method
from wormtrail.core.phantoms.paper_figures import generate_clavicles, generate_pedestrian
from wormtrail.core.segment.settings import BoundaryCost, Settings
from wormtrail.core.segment.shrac.settings import SearchMode, ShracSettings, StartShape
from wormtrail.core.segment.shrac.valleys import find_lung_ellipse
from wormtrail.core.training.build import build_prior


def create_edge_settings(**options):
    return Settings(Method.SHRAC, shrac=ShracSettings(**options), boundary_cost=BoundaryCost.EDGES)


LUNG_TASKS = ("montgomery/left_lung", "montgomery/right_lung")
START_NAMES = ("click", "ellipse", "displaced ellipse", "valley search")
LUNG_VARIANTS = {
    "start alone": None,
    "worm, edges": Settings(Method.WORM, boundary_cost=BoundaryCost.EDGES),
    "IQN, edges": create_edge_settings(iqn=True),
    "ShRAC-SL, edges": create_edge_settings(),
    "worm, learned": Settings(Method.WORM),
    "IQN, learned": Settings(Method.SHRAC, shrac=ShracSettings(iqn=True)),
    "ShRAC-SL, learned": Settings(Method.SHRAC),
}
EDGE_VARIANTS = (
    ("ShRAC-DT", {"search": SearchMode.LEVEL_SETS}, "valley search"),
    ("ShRAC-DT", {"search": SearchMode.LEVEL_SETS}, "displaced ellipse"),
    ("ShRAC-SL, one candidate", {"candidates": 1}, "displaced ellipse"),
    ("ShRAC-SL, five near-duplicate candidates", {"cluster_pruning": False}, "displaced ellipse"),
)


def run_shrac(example, prior, shrac_settings, initial_contour=None):
    """Return the result on the image of `example`, or None if the search fails."""
    settings = Settings(Method.SHRAC, shrac=shrac_settings)
    return segment_or_none(example.image, prior, initial_contour=initial_contour, settings=settings)


def format_mean_and_std(values, decimals=3):
    return f"{np.mean(values):.{decimals}f} ± {np.std(values):.{decimals}f}"


def create_lung_starts(example, click, prior, mean_radii, rng):
    """Return the initial contour in pixels for each of `START_NAMES`."""
    template = compute_initial_contour(example, prior, click)
    center, view = compute_centroid(template), CanonicalView(example.image)
    return (
        template,
        create_ellipse(center, mean_radii),
        create_ellipse(center + rng.uniform(-40, 40, 2), mean_radii * rng.uniform(0.7, 1.1)),
        view.to_pixels(find_lung_ellipse(view, view.from_pixels(click))),
    )


def print_lung_table():
    training_examples = [example for task in LUNG_TASKS for example in load_examples(task, "train")]
    prior = build_prior(training_examples)
    # The same axis-aligned ellipse initializes every lung. It has the mean lung's area and height.
    mean_extent = np.mean([np.ptp(example.boundary, axis=0) for example in training_examples], axis=0)
    rng = np.random.default_rng(0)
    test_cases = []
    for task in LUNG_TASKS:
        clicks = load_test_clicks(task)
        for example in load_examples(task, "test"):
            click = clicks[example.name]
            starts = create_lung_starts(example, click, prior, mean_extent * (0.37, 0.46), rng)
            test_cases.append((example, click, dict(zip(START_NAMES, starts, strict=True))))

    def compute_overlap(settings, start_name, example, click, starts):
        if settings is None:
            return compute_contour_jaccard([starts[start_name]], example.contours)
        inputs = {"click": click} if start_name == "click" else {"initial_contour": starts[start_name]}
        return compute_result_jaccard(
            segment_or_none(example.image, prior, settings=settings, **inputs), example
        )

    def summarize_overlaps(settings, start_name):
        return format_mean_and_std([compute_overlap(settings, start_name, *case) for case in test_cases])

    print_table(
        ["lungs", *START_NAMES],
        (
            [name, *(summarize_overlaps(settings, start_name) for start_name in START_NAMES)]
            for name, settings in LUNG_VARIANTS.items()
        ),
    )
    print_table(
        ["lungs, edges", "start", "overlap"],
        (
            [name, start_name, summarize_overlaps(create_edge_settings(**options), start_name)]
            for name, options, start_name in EDGE_VARIANTS
        ),
    )


def print_clavicle_table():
    prior = build_prior([generate_clavicles(seed) for seed in range(30)], include_appearance=False)
    examples = [generate_clavicles(seed) for seed in range(100, 140)]
    rng = np.random.default_rng(0)
    mean_shape = prior.mean_shapes[0] * prior.shapes.radii.mean() * np.sqrt(examples[0].image.pixels.size)
    displaced_shapes = [
        mean_shape + compute_centroid(example.boundary) + rng.uniform((-5, -25), (5, 25))
        for example in examples
    ]

    def summarize_errors(settings, initial_contours):
        errors = [
            compute_mean_boundary_distance([result.contour], example.contours)
            for example, contour in zip(examples, initial_contours, strict=True)
            if (result := run_shrac(example, prior, settings, initial_contour=contour))
        ]
        summary = format_mean_and_std(errors, 1)
        failure_count = len(examples) - len(errors)
        return f"{summary} ({failure_count} failed)" if failure_count else summary

    vertical_settings = ShracSettings(SearchMode.FIXED, varied_steps=False)
    variants = {"IQN": replace(vertical_settings, iqn=True), "ShRAC-SL, vertical": vertical_settings}
    rows = (
        (
            name,
            summarize_errors(settings, displaced_shapes),
            summarize_errors(settings, [None] * len(examples)),
        )
        for name, settings in variants.items()
    )
    print_table(
        ["synthetic clavicles: error in pixels", "from a displaced mean shape", "with no start"], rows
    )


def print_pedestrian_table():
    prior = build_prior([generate_pedestrian(seed) for seed in range(32)], include_appearance=False)
    examples = [generate_pedestrian(seed) for seed in range(100, 140)]

    def summarize_overlaps(settings):
        return format_mean_and_std(
            [compute_result_jaccard(run_shrac(example, prior, settings), example) for example in examples]
        )

    polygon_settings = ShracSettings(start_shape=StartShape.BOUNDING_POLYGON)
    variants = {
        "IQN, from the bounding polygon": replace(polygon_settings, iqn=True),
        "ShRAC-SL, from the bounding polygon, even steps": replace(polygon_settings, varied_steps=False),
        "ShRAC-SL, from the bounding polygon": polygon_settings,
        "ShRAC-SL, from a typical shape": ShracSettings(),
    }
    rows = ((name, summarize_overlaps(settings)) for name, settings in variants.items())
    print_table(["synthetic pedestrians", "overlap"], rows)


if __name__ == "__main__":
    print_lung_table()
    print_clavicle_table()
    print_pedestrian_table()
