"""The 2D models on thick slices of a solid cone."""

from dataclasses import replace

import numpy as np
import pytest

from wormtrail.core.appearance.volume.statistics import StructureStatistics
from wormtrail.core.geometry.overlap import compute_dice
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume
from wormtrail.core.segment.volume.slices import SliceSegmenter
from wormtrail.core.training.build import build_prior

SHAPE = (5, 64, 80)
Z, Y, X = np.indices(SHAPE)
DISTANCES = np.hypot(X - 42, (Y - 30) * 1.25) + Z
EXPECTED = DISTANCES < 17
VALUES = (100 + 120 * EXPECTED + np.random.default_rng(0).normal(0, 12, SHAPE)).astype(np.float32)
VOLUME = Volume(VALUES, VolumeGeometry.from_affine(SHAPE, np.diag([1, 1.25, 8, 1])))
STATISTICS = StructureStatistics(
    np.eye(3), np.array([8, 1.25, 1]), np.ones((1, 3)), np.array([28_000.0]), np.zeros((1, 3)), np.empty(0)
)


@pytest.fixture(scope="module")
def prior():
    noise = np.random.default_rng(1).normal(100, 12, SHAPE)
    images = [Image(values.astype(np.float32), Spacing(1.25, 1)) for values in noise + 120 * EXPECTED]
    return build_prior(
        list(map(Example.from_mask, images[::2], EXPECTED[::2], strict=True)), training_scale=0.15
    )


def refine_mask(prior, mask, volume=VOLUME, click=(42, 30, 2), statistics=STATISTICS):
    segmenter = SliceSegmenter.from_volume(volume, prior)
    labels = segmenter.refine_labels(LabelVolume.from_mask(mask), segmenter.segment_click(click), statistics)
    return labels.to_dense(mask.shape)


def test_refinement_halves_the_boundary_error(prior):
    initial = np.roll(EXPECTED, 3, axis=2)
    assert (refine_mask(prior, initial) != EXPECTED).sum() < 0.5 * (initial != EXPECTED).sum()


def test_refinement_preserves_holes_and_other_parts(prior):
    hole, part = DISTANCES < 9, (X < 5) & (Y < 5)
    actual = refine_mask(prior, (EXPECTED & ~hole) | part)
    assert not actual[hole].any()
    assert actual[part].all()


def test_leak_is_replaced_by_propagation_from_the_click(prior):
    assert compute_dice(refine_mask(prior, EXPECTED | (X > 42)), EXPECTED) > 0.95


@pytest.mark.parametrize(("empty_count", "is_removed"), [(2, True), (3, False)])
def test_few_end_slices_without_the_structure_are_removed(prior, empty_count, is_removed):
    background = np.random.default_rng(2).normal(100, 12, (empty_count, *SHAPE[1:])).astype(np.float32)
    values = np.concatenate((VALUES, background))
    volume = Volume(values, VolumeGeometry.from_affine(values.shape, VOLUME.geometry.affine))
    actual = refine_mask(prior, np.concatenate((EXPECTED, EXPECTED[-empty_count:])), volume)
    assert compute_dice(actual[: SHAPE[0]], EXPECTED) > 0.95
    assert actual[SHAPE[0] :].any() != is_removed


def test_refinement_is_independent_of_axis_order(prior):
    initial, values = np.roll(EXPECTED, 3, axis=2), VALUES.transpose(1, 2, 0)
    volume = Volume(values, VolumeGeometry.from_affine(values.shape, VOLUME.geometry.affine[:, [2, 0, 1, 3]]))
    actual = refine_mask(prior, initial.transpose(1, 2, 0), volume, (2, 42, 30))
    assert compute_dice(actual.transpose(2, 0, 1), refine_mask(prior, initial)) > 0.99


def test_thin_slices_are_not_refined(prior):
    initial = np.roll(EXPECTED, 3, axis=2)
    statistics = replace(STATISTICS, spacing=np.array([3, 1.25, 1]))
    np.testing.assert_array_equal(refine_mask(prior, initial, statistics=statistics), initial)
    isotropic = Volume(VALUES, VolumeGeometry.from_affine(SHAPE, np.eye(4)))
    assert SliceSegmenter.from_volume(isotropic, prior) is None
