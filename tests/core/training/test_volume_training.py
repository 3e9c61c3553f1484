from dataclasses import replace

import numpy as np
import pytest
from shell_studies import build_shell_prior, compute_shell_dice, find_wall_voxel, get_wall_mask

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.phantoms.shell import SHAPE, SPACING_MM, create_shell_example
from wormtrail.core.priors.file import compute_prior_id, decode_prior, encode_prior
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.training import validation
from wormtrail.core.training.volume_examples import infer_labeled_slices, select_training_slices
from wormtrail.core.workflows.segmentation import find_outline
from wormtrail.core.workflows.volume_segmentation import VolumeSegmentationJob, find_volume

Z, Y, X = np.indices(SHAPE)
CYLINDER = np.hypot(X - 26, (Y - 22) * 1.25) < 15


def infer_unlabeled_slices(bright_slices, labeled_slices):
    """Return the slices inferred as unlabeled, for a cylinder that exists on `bright_slices`."""
    example = create_shell_example(0)
    values = 100 * (CYLINDER & np.isin(Z, bright_slices)) + np.random.default_rng(0).normal(0, 10, SHAPE)
    labels = LabelVolume.from_mask(CYLINDER & np.isin(Z, labeled_slices))
    inferred = infer_labeled_slices(
        replace(example, volume=replace(example.volume, values=values), labels=labels)
    )
    return inferred and sorted(set(range(SHAPE[0])) - (inferred.labeled_slices or set(range(SHAPE[0]))))


@pytest.mark.parametrize(
    ("bright_slices", "labeled_slices", "expected"),
    [
        pytest.param(range(4, 16), range(4, 16), [], id="complete"),
        pytest.param(range(4, 16), [5, 8, 11, 14], [3, 4, 6, 7, 9, 10, 12, 13, 15, 16], id="every third"),
        pytest.param(range(4, 12), [4, 5, 6, 8, 9, 10, 11], [7], id="one missed"),
        pytest.param([4, 5, 6, 9, 10, 11], [4, 5, 6, 9, 10, 11], [], id="two parts"),
        pytest.param([9, 10], [9, 10], [], id="thin disc"),
        pytest.param(range(4, 16), [9, 10], None, id="slab"),
        pytest.param(range(4, 16), [9], None, id="one slice"),
    ],
)
def test_unlabeled_slices_are_inferred_from_labels_and_image(bright_slices, labeled_slices, expected):
    assert infer_unlabeled_slices(bright_slices, labeled_slices) == expected


def test_slice_with_only_small_components_is_not_a_2d_example():
    mask = CYLINDER & (Z == 4)
    mask[5] = (X[5] % 4 < 2) & (Y[5] % 4 < 2)
    assert select_training_slices(LabelVolume.from_mask(mask)) == [4]


def test_only_a_prior_with_a_volume_model_has_format_version_2():
    prior = build_shell_prior()
    content = encode_prior(prior)
    assert content.startswith(b"wormtrail prior 2\n")
    assert compute_prior_id(decode_prior(content)) == compute_prior_id(prior)
    assert encode_prior(replace(prior, volume_model=None)).startswith(b"wormtrail prior 1\n")


def test_one_click_segments_a_hollow_structure():
    result = find_volume(create_shell_example(1).volume, build_shell_prior(), find_wall_voxel(1))
    mask = result.labels.to_dense(SHAPE)
    assert compute_shell_dice(mask, 1) > 0.85
    assert not result.labels.contains_point(np.argwhere(get_wall_mask(1)).mean(axis=0)[::-1])
    for (slice_index, _), outline in result.trace_outlines().items():
        assert np.array_equal(rasterise(outline.contours, SHAPE[1:]), mask[slice_index])


def test_volume_prior_segments_a_single_image():
    x, y, z = find_wall_voxel(1)
    image = Image(create_shell_example(1).volume.values[z], Spacing(*SPACING_MM[1:]))
    mask = rasterise([find_outline(image, build_shell_prior(), (x + 10, y)).contour], SHAPE[1:])
    expected = get_wall_mask(1)[z]
    assert (mask & expected).sum() > 0.9 * expected.sum()
    assert mask.sum() < 1.5 * expected.sum()


def test_invalid_requests_are_rejected():
    volume, prior = create_shell_example(1).volume, build_shell_prior()
    with pytest.raises(WormtrailError, match="outside the volume of 52 x 44 x 20"):
        find_volume(volume, prior, (10, 10, 20))
    outdated = replace(prior, volume_model=replace(prior.volume_model, features_version=0))
    with pytest.raises(WormtrailError, match="no volume model"):
        find_volume(volume, decode_prior(encode_prior(outdated)))


def test_other_modality_is_marked_for_review():
    volume = replace(create_shell_example(1).volume, modality="CT")
    result = find_volume(volume, replace(build_shell_prior(), modalities=("MR",)), find_wall_voxel(1))
    assert (result.status, result.reason) == (
        ReviewStatus.NEEDS_REVIEW,
        "The examples are MR, but this is CT.",
    )


def test_corrections_keep_earlier_clicks_and_drawn_slices():
    volume, (x, y, z) = create_shell_example(1).volume, find_wall_voxel(1)
    job = VolumeSegmentationJob(lambda: volume, PriorSnapshot(build_shell_prior), (x, y, z))
    first = replace(job.run().get_result(), drawn_slices=(z + 1,))
    result, outside_point, inside_point = first, (x + 23, y, z), (x - 6, y, z)
    for point, is_inside in ((outside_point, False), (inside_point, True)):
        assert result.labels.contains_point(point) != is_inside
        result = job.correct_segmentation(result, point, is_inside=is_inside).run().get_result()
    assert (result.inside_clicks, result.outside_clicks) == (((x, y, z), inside_point), (outside_point,))
    assert all(map(result.labels.contains_point, result.inside_clicks))
    assert not result.labels.contains_point(outside_point)
    assert np.array_equal(result.labels.to_dense(SHAPE)[z + 1], first.labels.to_dense(SHAPE)[z + 1])
    result = job.correct_segmentation(result, outside_point, is_inside=True).run().get_result()
    assert result.outside_clicks == ()
    assert result.labels.contains_point(outside_point)


@pytest.mark.usefixtures("minimal_2d_training")
def test_cross_validation_of_volumes_tests_the_volume_model(monkeypatch):
    monkeypatch.setattr(validation, "_TRAINING_SCALE", 0.06)
    # The second annotator is off by one column, so only a model that trained on its test case could score 1.
    first, second = (create_shell_example(seed) for seed in range(2))
    shifted_labels = LabelVolume.from_mask(np.roll(second.labels.to_dense(SHAPE), 1, axis=2))
    report = validation.cross_validate(
        [first, replace(second, labels=shifted_labels)], time_budget_seconds=3600
    )
    assert list(report.trials_by_method) == [Method.AUTO]
    assert sorted(trial.example_index for trial in report.primary_trials) == [0, 1]
    assert 0.8 < validation.compute_mean_dice(report.primary_trials) < 1
