"""Segmentation and correction of a hollow ellipsoid."""

from dataclasses import replace

import numpy as np
import pytest

from wormtrail.core.appearance.volume.training import train_volume_model
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume
from wormtrail.core.phantoms.shell import SHAPE, create_shell_example
from wormtrail.core.segment.run import SegmentationFailed, run_to_completion
from wormtrail.core.segment.volume.method import segment_volume
from wormtrail.core.segment.volume.result import VolumeConstraints

CASE = create_shell_example(7)
EXPECTED = CASE.labels.to_dense(SHAPE)
Z, Y, X = np.argwhere(EXPECTED).mean(axis=0).round().astype(int).tolist()
CLICK = (X + 11, Y, Z)
TRAINING_SCALE = 0.06


@pytest.fixture(scope="module")
def model():
    return train_volume_model([create_shell_example(0)], training_scale=TRAINING_SCALE)


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def segment_mask(model, click=None, volume=CASE.volume, **options):
    return run_to_completion(segment_volume(volume, model, click, **options)).labels.to_dense(
        volume.geometry.shape
    )


def test_one_example_gives_the_wall_without_its_cavity(model):
    result = run_to_completion(segment_volume(CASE.volume, model, CLICK))
    actual = result.labels.to_dense(SHAPE)
    assert compute_dice(actual, EXPECTED) > 0.93
    assert not actual[Z, Y, X]
    assert not result.reason


def test_steps_are_emitted_only_on_request(model):
    assert not list(segment_volume(CASE.volume, model, CLICK))
    steps = list(segment_volume(CASE.volume, model, CLICK, emit_steps=True))
    assert len({step.caption for step in steps}) == 2
    assert compute_dice(steps[-1].labels.to_dense(SHAPE), EXPECTED) > 0.93


def test_structure_is_found_without_a_click(model):
    assert compute_dice(segment_mask(model), EXPECTED) > 0.93


def test_result_is_independent_of_axis_order_direction_and_intensity_scale(model):
    values = 3.0 * CASE.volume.values[::-1].transpose(2, 0, 1).astype(np.float32) + 50
    x_step, y_step, z_step, origin = CASE.volume.geometry.affine.T
    affine = np.column_stack((y_step, -z_step, x_step, origin + (SHAPE[0] - 1) * z_step))
    volume = Volume(values, VolumeGeometry.from_affine(values.shape, affine))
    actual = segment_mask(model, (Y, SHAPE[0] - 1 - Z, X + 11), volume).transpose(1, 2, 0)[::-1]
    assert compute_dice(actual, segment_mask(model, CLICK)) > 0.99


def test_finer_spacing_gives_the_same_structure(model):
    values = CASE.volume.values.repeat(3, axis=1).repeat(3, axis=2)
    affine = CASE.volume.geometry.affine @ np.diag([1 / 3, 1 / 3, 1, 1])
    volume = Volume(values, VolumeGeometry.from_affine(values.shape, affine))
    actual = segment_mask(model, (3 * CLICK[0] + 1, 3 * Y + 1, Z), volume)
    assert compute_dice(actual[:, 1::3, 1::3], EXPECTED) > 0.93


def test_sparse_labels_give_the_whole_structure():
    example = create_shell_example(0)
    sparse = example.labels.to_dense(SHAPE) & (np.arange(SHAPE[0]) % 3 == 0)[:, None, None]
    example = replace(
        example, labels=LabelVolume.from_mask(sparse), labeled_slices=frozenset(range(0, SHAPE[0], 3))
    )
    model = train_volume_model([example], training_scale=TRAINING_SCALE)
    assert compute_dice(segment_mask(model, CLICK), EXPECTED) > 0.9


@pytest.mark.parametrize("deviation", [0, 12])
def test_volume_without_the_structure_fails_or_needs_review(model, deviation):
    values = np.random.default_rng(0).normal(100, deviation, SHAPE).astype(np.float32)
    try:
        reason = run_to_completion(segment_volume(replace(CASE.volume, values=values), model, CLICK)).reason
    except SegmentationFailed as error:
        reason = str(error)
    assert reason


def test_inside_click_restores_a_missing_region_and_leaves_the_rest(model):
    damaged = EXPECTED.copy()
    damaged[:, :, X + 9 :] = False
    damaged[Z, Y, X - 12] = False
    previous = LabelVolume.from_mask(damaged)
    worst = run_to_completion(segment_volume(CASE.volume, model, previous=previous)).uncertainty[0]
    assert worst.center[0] >= X + 9
    actual = segment_mask(
        model, constraints=VolumeConstraints(inside_clicks=((X + 12, Y, Z),)), previous=previous
    )
    assert (actual != EXPECTED).sum() < 0.4 * (damaged != EXPECTED).sum()
    np.testing.assert_array_equal(actual[:, :, :X], damaged[:, :, :X])


def test_outside_click_removes_a_leak(model):
    damaged = EXPECTED.copy()
    damaged[Z - 1 : Z + 2, Y - 3 : Y + 4, X + 12 : X + 23] = True
    constraints = VolumeConstraints(outside_clicks=((X + 20, Y, Z),))
    actual = segment_mask(model, constraints=constraints, previous=LabelVolume.from_mask(damaged))
    assert (actual != EXPECTED).sum() < 0.4 * (damaged != EXPECTED).sum()


def test_conflicting_constraints_are_all_honored(model):
    drawn = np.roll(EXPECTED[Z - 2], 3, axis=1)
    constraints = VolumeConstraints(((X, Y, Z), (2, 2, 0)), (CLICK, (X + 1, Y, Z)), {Z - 2: drawn})
    actual = segment_mask(model, constraints=constraints, previous=CASE.labels)
    assert all(actual[z, y, x] for x, y, z in constraints.inside_clicks)
    assert not any(actual[z, y, x] for x, y, z in constraints.outside_clicks)
    np.testing.assert_array_equal(actual[Z - 2], drawn)
    repeated = segment_mask(model, constraints=constraints, previous=LabelVolume.from_mask(actual))
    np.testing.assert_array_equal(repeated, actual)


def test_input_outside_the_volume_is_rejected(model):
    with pytest.raises(WormtrailError, match="outside the volume"):
        segment_mask(model, (X, Y, SHAPE[0]))
    with pytest.raises(WormtrailError, match="fixed slice 3"):
        segment_mask(model, CLICK, constraints=VolumeConstraints(fixed_slices={3: np.zeros((2, 2), bool)}))


def test_confidence_estimates_the_dice_and_rises_with_the_example_count(model):
    result = run_to_completion(segment_volume(CASE.volume, model, CLICK))
    statistics, names = model.statistics, ("deviations", "volumes_mm3", "positions")
    repeated = replace(statistics, **{name: getattr(statistics, name).repeat(5, 0) for name in names})
    repeated_result = run_to_completion(
        segment_volume(CASE.volume, replace(model, statistics=repeated), CLICK)
    )
    assert result.confidence < repeated_result.confidence
    dice = compute_dice(result.labels.to_dense(SHAPE), EXPECTED)
    assert repeated_result.confidence == pytest.approx(dice, abs=0.1)
