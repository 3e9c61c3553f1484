from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.model.outline import Method, OutlineOrigin, OutlineSource
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SourceFormat
from wormtrail.core.phantoms.heart import FRAME_SHAPE, HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.priors.file import load_prior
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.segment.run import Result
from wormtrail.core.workflows.propagation import PropagationJob, check_clicked_anchor

CINE = HeartCine(9, slice_count=6, phase_count=6)
FRAMES = {(z, phase): CINE.render_frame(z, phase) for z in range(6) for phase in range(6)}


@pytest.fixture(scope="module")
def prior():
    return load_prior(Path(__file__).parents[2] / "priors" / "version-1.prior")


def create_series(empty_slices=(), missing_indices=(), noise_std=0):
    """Return the cine, with pure noise on `empty_slices` and no image at `missing_indices`."""

    def load_image(reference):
        index = divmod(reference.frame, 6)
        image = FRAMES[index].image
        rng = np.random.default_rng(index)
        pixels = (
            rng.random(FRAME_SHAPE)
            if index[0] in empty_slices
            else image.pixels + rng.normal(0, noise_std, FRAME_SHAPE)
        )
        return replace(image, pixels=pixels)

    def create_image_info(z, phase):
        spacing = FRAMES[z, phase].image.spacing
        return (
            None
            if (z, phase) in missing_indices
            else ImageInfo(ImageReference(Path(), frame=6 * z + phase), spacing=spacing)
        )

    return Series(
        "cine",
        SourceFormat.DICOM,
        *FRAME_SHAPE,
        tuple(tuple(create_image_info(z, phase) for phase in range(6)) for z in range(6)),
        load_image,
    )


def create_anchors(*indices):
    return {index: (FRAMES[index].ground_truth[ENDOCARDIUM],) for index in indices}


def propagate_contours(series, anchors, prior, **ranges):
    return PropagationJob(series, anchors, PriorSnapshot(lambda: prior), **ranges).iter_outlines()


def compute_jaccards(results):
    return [
        compute_contour_jaccard(result.contours, [FRAMES[index].ground_truth[ENDOCARDIUM]])
        for index, result in results.items()
    ]


def test_each_non_anchor_image_is_segmented_once(prior):
    results = list(
        propagate_contours(create_series(missing_indices=[(1, 4)]), create_anchors((2, 1), (4, 3)), prior)
    )
    assert sorted(index for index, _ in results) == sorted(set(FRAMES) - {(2, 1), (4, 3), (1, 4)})
    assert min(compute_jaccards(dict(results))) > 0.85


def test_propagation_stops_at_the_end_of_the_structure(prior):
    results = dict(propagate_contours(create_series(empty_slices=[0, 4]), create_anchors((2, 0)), prior))
    assert {z for z, _ in results} == {1, 2, 3}
    assert {index for index, result in results.items() if "still large" in result.reason} == {
        (z, phase) for z in (1, 3) for phase in range(6)
    }


def test_anchor_deviation_from_the_prior_carries_through_its_slice(prior):
    def enlarge_contour(contour):
        return contour + 0.2 * (contour - contour.mean(axis=0))

    anchors = {(2, 0): (enlarge_contour(FRAMES[2, 0].ground_truth[ENDOCARDIUM]),)}
    results = dict(propagate_contours(create_series(), anchors, prior, slice_range=range(2, 3)))
    assert len(results) == 5
    for index, result in results.items():
        expected = enlarge_contour(FRAMES[index].ground_truth[ENDOCARDIUM])
        assert compute_contour_jaccard(result.contours, [expected]) > 0.82


def test_propagation_recovers_from_a_misaligned_slice(prior):
    series = create_series()

    def load_image(reference):
        image = series.load_image(reference)
        return replace(image, pixels=np.roll(image.pixels, 13, axis=1)) if reference.frame == 18 else image

    anchors = create_anchors((2, 0))
    results = dict(
        propagate_contours(replace(series, load_image=load_image), anchors, prior, phase_range=range(1))
    )
    shifted = results.pop((3, 0))
    assert (
        compute_contour_jaccard(shifted.contours, [FRAMES[3, 0].ground_truth[ENDOCARDIUM] + (13, 0)]) > 0.85
    )
    assert sorted(results) == [(0, 0), (1, 0), (4, 0), (5, 0)]
    assert min(compute_jaccards(results)) > 0.85


def test_propagation_continues_between_anchors_and_flags_uncertain_results(prior):
    results = dict(
        propagate_contours(
            create_series(empty_slices=[2]), create_anchors((1, 0), (5, 0)), prior, phase_range=range(1)
        )
    )
    assert results.pop((2, 0)).reason
    assert sorted(results) == [(0, 0), (3, 0), (4, 0)]
    assert min(compute_jaccards(results)) > 0.85


def test_propagation_continues_in_a_series_with_uniformly_low_confidence(prior):
    results = dict(
        propagate_contours(create_series(noise_std=250), create_anchors((2, 0)), prior, phase_range=range(1))
    )
    assert all(result.reason for result in results.values())
    assert {(0, 0), (1, 0)} <= set(results)
    assert np.mean(compute_jaccards(results)) > 0.85


def test_propagation_respects_the_ranges_without_a_prior():
    results = dict(
        propagate_contours(
            create_series(), create_anchors((2, 0)), None, slice_range=range(1, 4), phase_range=range(3)
        )
    )
    assert set(results) == {(z, phase) for z in (1, 2, 3) for phase in range(3)} - {(2, 0)}
    assert np.mean(compute_jaccards(results)) > 0.88


@pytest.mark.parametrize("scale", [1.1, 2.5])
def test_flagged_click_result_is_replaced_only_if_far_too_large(prior, scale):
    expected = FRAMES[2, 0].ground_truth[ENDOCARDIUM]
    center = expected.mean(axis=0)
    origin = OutlineOrigin(OutlineSource.SEGMENTED, Method.AUTO, click=tuple(center))
    clicked = Result(center + scale * (expected - center), 0.5, "Unclear.").outline(origin)
    checked = check_clicked_anchor(create_series(), (2, 0), clicked, PriorSnapshot(lambda: prior))
    assert (checked is clicked) == (scale < 2)
    assert checked.reason
    assert compute_contour_jaccard(checked.contours, [expected]) > 0.8
