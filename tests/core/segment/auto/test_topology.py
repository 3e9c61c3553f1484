"""Structures with a hole or two components, from training through every segmentation entry point."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import compute_centroid, create_ellipse
from wormtrail.core.geometry.editing.regions import compute_area_outside, confine_contour
from wormtrail.core.geometry.editing.reshaping import find_nearest_contour
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Method, Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SourceFormat
from wormtrail.core.priors.file import compute_prior_id, decode_prior, encode_prior
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.progress import ignore_progress
from wormtrail.core.segment.settings import Settings
from wormtrail.core.training.build import build_prior
from wormtrail.core.training.secondary_contours import group_contours
from wormtrail.core.training.validation import cross_validate
from wormtrail.core.workflows.batch_segmentation.series import segment_series
from wormtrail.core.workflows.batch_segmentation.targets import BatchTarget
from wormtrail.core.workflows.propagation import PropagationJob
from wormtrail.core.workflows.segmentation import SegmentationJob, find_outline

SHAPE = (120, 170)
SPECK = create_ellipse((12, 12), (1.5, 1.5))


def render_example(contours, seed):
    noise = np.random.default_rng(seed).normal(0, 0.04, SHAPE)
    pixels = gaussian_filter(rasterise(contours, SHAPE).astype(float), 0.8) + noise
    return Example(Image(pixels.astype(np.float32)), tuple(contours))


def create_ring(seed):
    rng = np.random.default_rng(seed)
    center, radii = rng.normal((85, 60), 3), rng.normal((42, 34), 1.5)
    hole = create_ellipse(center + rng.normal((3, -2), 1), radii * rng.uniform(0.55, 0.7))
    return render_example((create_ellipse(center, radii), hole), seed)


def create_pair(seed):
    """Return two similar components, of which the left is the larger for an even `seed`."""
    rng = np.random.default_rng(seed)
    scale = 0.95 if seed % 2 else 1.05
    left = create_ellipse(rng.normal((48, 55), 2), np.multiply((20, 30), scale), 0.2)
    right = create_ellipse(rng.normal((120, 64), 2), np.divide((20, 30), scale), -0.2)
    return render_example((left, right), seed)


@cache
def build_test_prior(create_example):
    return build_prior([create_example(seed) for seed in range(5)], training_scale=0.12)


def assert_contours_match(contours, expected_contours):
    assert len(contours) == len(expected_contours)
    for expected in expected_contours:
        assert max(compute_contour_jaccard([contour], [expected]) for contour in contours) > 0.93


def revise_outline(example, prior, contours, correction_points=()):
    outline = Outline(tuple(contours), ReviewStatus.PROPOSED, OutlineOrigin(OutlineSource.DRAWN))
    job = SegmentationJob(example.image, PriorSnapshot(lambda: prior))
    return job.revise_outline(outline, contours[0], correction_points).run().to_outline()


def test_parts_are_grouped_by_position_whichever_is_larger():
    groups = group_contours([create_pair(seed) for seed in range(6)])
    sides = [{compute_centroid(example.boundary)[0] < 85 for example in group.examples} for group in groups]
    assert sides in ([{True}, {False}], [{False}, {True}])
    assert [len(group.examples) for group in groups] == [6, 6]


def test_nested_contours_are_grouped_under_their_parents():
    contours = [create_ellipse((50, 60), (radius, radius)) for radius in (10, 40, 25)]
    contours += [create_ellipse((130, 60), (radius, radius)) for radius in (30, 15)]
    groups = group_contours([render_example(contours, 0)])
    assert [(group.parent_index, group.depth) for group in groups] == [(0, 0), (0, 0), (0, 1), (1, 1), (2, 2)]


def test_specks_and_rare_holes_do_not_change_the_prior():
    rings = [create_ring(seed) for seed in range(3)]
    disks = [replace(ring, contours=ring.contours[:1]) for ring in rings]
    examples = [rings[0], *(replace(disk, contours=(SPECK, *disk.contours)) for disk in disks[1:])]
    priors = [build_prior(inputs, include_appearance=False) for inputs in (examples, disks)]
    assert compute_prior_id(priors[0]) == compute_prior_id(priors[1])
    assert encode_prior(priors[0]).startswith(b"wormtrail prior 1\n")


@pytest.mark.parametrize("vertex_index", [0, 20, 55, 80])
def test_click_in_the_wall_finds_the_ring(vertex_index):
    example = create_ring(10 + vertex_index)
    click = tuple(np.mean([contour[vertex_index] for contour in example.contours], axis=0))
    result = find_outline(example.image, build_test_prior(create_ring), click)
    outline = result.outline()
    assert_contours_match(outline.contours, example.contours)
    assert_contours_match([result.contour], example.contours[:1])
    assert len(outline.vertex_confidence) == sum(map(len, outline.contours))
    # The errors of both contours count against the smaller area of the wall.
    assert 0.5 < result.confidence < min(part.confidence for part in result.contour_results)


@pytest.mark.parametrize("click", [(48, 55), (120, 64), None])
@pytest.mark.parametrize("seed", [10, 11])
def test_click_in_either_part_or_none_finds_both(seed, click):
    example = create_pair(seed)
    assert_contours_match(
        find_outline(example.image, build_test_prior(create_pair), click).contours, example.contours
    )


@pytest.mark.parametrize(
    ("create_example", "index", "noun"),
    [(create_ring, 0, "hole"), (create_pair, 0, "part"), (create_pair, 1, "part")],
)
def test_absent_contour_is_omitted_and_flagged(create_example, index, noun):
    example = render_example([create_example(12).contours[index]], 12)
    result = find_outline(
        example.image, build_test_prior(create_example), tuple(compute_centroid(example.boundary))
    )
    assert_contours_match(result.contours, example.contours)
    assert f"A {noun} that the examples have was not found" in result.reason


@pytest.mark.parametrize(("create_example", "order"), [(create_ring, 1), (create_pair, 1), (create_pair, -1)])
def test_refine_moves_every_contour_and_keeps_an_unmodeled_one(create_example, order):
    example = create_example(13)
    contours = [np.add(contour, (3, -2)) for contour in example.contours[::order]]
    outline = revise_outline(example, build_test_prior(create_example), [*contours, SPECK])
    assert_contours_match(outline.contours[:2], example.contours)
    assert len(outline.contours) == 3
    assert outline.contours[2] is SPECK


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("create_example", [create_ring, create_pair])
def test_correction_moves_only_the_nearest_contour(create_example, index):
    example = create_example(14)
    point = tuple(example.contours[index][0] + (3, 0))
    outline = revise_outline(example, build_test_prior(create_example), example.contours, (point,))
    corrected_index, distance = find_nearest_contour(outline.contours, point)
    assert distance < 1e-6
    assert len(outline.contours) == 2
    assert np.allclose(outline.contours[1 - corrected_index], example.contours[1 - index])


def test_correction_does_not_restore_a_deleted_hole():
    example = create_ring(14)
    point = tuple(example.boundary[0] + (2, 0))
    assert (
        len(revise_outline(example, build_test_prior(create_ring), example.contours[:1], (point,)).contours)
        == 1
    )


def test_correction_of_a_main_boundary_alone_finds_and_corrects_the_hole():
    example = create_ring(14)
    point = tuple(example.contours[1][0] - (2, 0))
    prior = build_test_prior(create_ring)
    result = find_outline(example.image, prior, initial_contour=example.boundary, correction_points=(point,))
    assert find_nearest_contour(result.contours, point) == (1, pytest.approx(0, abs=1e-6))


def test_confine_contour_clips_to_the_container_and_avoids_obstacles():
    container, contour = create_ellipse((0, 0), (20, 20)), create_ellipse((15, 0), (10, 10))
    clipped = confine_contour(contour, container, [], 0.5)
    assert np.hypot(*clipped.T).max() == pytest.approx(19.5, abs=0.05)
    assert compute_area_outside([clipped], [contour]) < 1e-6
    assert np.hypot(*confine_contour(contour, None, [container], 0.5).T).min() == pytest.approx(
        20.5, abs=0.05
    )
    assert confine_contour(contour, None, [contour / 2 + (7.5, 0)], 0.5) is None
    assert confine_contour(contour, 2 * container, [], 0.5) is contour


def test_animation_shows_the_hole_beside_the_finished_boundary():
    example = create_ring(15)
    job = SegmentationJob(example.image, PriorSnapshot(lambda: build_test_prior(create_ring)))
    assert_contours_match(job.run(emit_steps=True).steps[-1].shape_estimate, example.contours)


def create_series(examples):
    grid = tuple((ImageInfo(ImageReference(Path(), frame=index)),) for index in range(len(examples)))
    return Series(
        "stack", SourceFormat.DICOM, *SHAPE, grid, lambda reference: examples[reference.frame].image
    )


@pytest.mark.parametrize("anchor_index", [0, 1])
@pytest.mark.parametrize("create_example", [create_ring, create_pair])
def test_propagation_keeps_all_contours(create_example, anchor_index):
    examples = [create_example(seed) for seed in range(10, 14)]
    anchors = {(anchor_index, 0): examples[anchor_index].contours}
    prior = PriorSnapshot(lambda: build_test_prior(create_example))
    outlines = dict(PropagationJob(create_series(examples), anchors, prior).iter_outlines())
    assert len(outlines) == 3
    for (index, _), outline in outlines.items():
        assert_contours_match(outline.contours, examples[index].contours)


def test_batch_propagation_continues_after_a_part_ends():
    pair, prior = create_pair(10), build_test_prior(create_pair)
    main_contour = find_outline(pair.image, prior).contour
    examples = [pair, pair, *(render_example([main_contour], seed) for seed in (1, 2))]
    target = BatchTarget("pair", prior, Settings())
    click = SimpleNamespace(point=(50, 60), slice=0, phase=0)
    attempts = segment_series(target, create_series(examples), [click], True, ignore_progress)
    for attempt, example in zip(attempts, examples, strict=True):
        assert_contours_match(attempt.outline.contours, example.contours)
    assert attempts[-1].outline.status is ReviewStatus.NEEDS_REVIEW


def test_other_methods_flag_that_they_omit_the_hole():
    result = find_outline(
        create_ring(15).image, build_test_prior(create_ring), (85, 60), settings=Settings(Method.SHRAC)
    )
    assert "only auto" in result.reason


def test_prior_file_keeps_the_secondary_models():
    prior = build_test_prior(create_ring)
    content = encode_prior(prior)
    assert content.startswith(b"wormtrail prior 2\n")
    example = create_ring(16)
    assert_contours_match(find_outline(example.image, decode_prior(content)).contours, example.contours)


def test_prior_file_with_an_invalid_parent_is_rejected():
    prior = replace(build_test_prior(create_ring))
    vars(prior)["secondary_models"] = (replace(prior.secondary_models[0], parent_index=3),)
    with pytest.raises(WormtrailError, match="parent_index 3"):
        decode_prior(encode_prior(prior))


def test_cross_validation_scores_all_contours(monkeypatch):
    monkeypatch.setattr(
        "wormtrail.core.training.validation.build_prior", lambda *_, **__: build_test_prior(create_ring)
    )
    report = cross_validate([create_ring(20), create_ring(21)], [Method.AUTO, Method.SHRAC])
    assert all(trial.dice > 0.95 and len(trial.other_contours) == 1 for trial in report.primary_trials)
    assert all(trial.dice < 0.85 for trial in report.trials_by_method[Method.SHRAC])
