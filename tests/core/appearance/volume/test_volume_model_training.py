"""Examples, gradients and training of the volume model."""

from dataclasses import replace

import numpy as np
import pytest

from wormtrail.core.appearance.volume.example import complete_labels, crop_example
from wormtrail.core.appearance.volume.network import Perceptron
from wormtrail.core.appearance.volume.training import prepare_examples, train_volume_model
from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.phantoms.shell import SHAPE, create_shell_example
from wormtrail.core.progress import Cancelled


def flatten_weights(model):
    networks = [network for ensemble in model.networks for network in ensemble]
    return np.concatenate([weights.ravel() for network in networks for weights in network.weights])


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    network = Perceptron.from_widths((4, 6, 5), rng)
    features, targets = rng.standard_normal((50, 4), np.float32), rng.random(50, np.float32)

    def compute_loss():
        logits = network.compute_logits(features).astype(np.float64)
        return np.mean(np.logaddexp(0, logits) - targets * logits)

    for weights, gradient in zip(network.weights, network.compute_gradients(features, targets), strict=True):
        before = compute_loss()
        weights[1, 0] += 1e-3
        assert (compute_loss() - before) / 1e-3 == pytest.approx(gradient[1, 0], abs=2e-3)
        weights[1, 0] -= 1e-3


def test_cropped_example_trains_the_same_model():
    example = create_shell_example(0)
    first, second = (
        train_volume_model([item], training_scale=0.005) for item in (example, crop_example(example))
    )
    np.testing.assert_array_equal(flatten_weights(first), flatten_weights(second))
    with pytest.raises(ValueError, match="input sizes"):
        replace(first, networks=first.networks[::-1])


def test_progress_cancels_training():
    def cancel_once_started(fraction, _):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        train_volume_model([create_shell_example(0)], cancel_once_started, training_scale=1000)


def test_unlabeled_slices_are_interpolated():
    example = create_shell_example(0)
    expected = example.labels.to_dense(SHAPE)
    sparse = expected & (np.arange(SHAPE[0]) % 3 == 0)[:, None, None]
    example = replace(
        example, labels=LabelVolume.from_mask(sparse), labeled_slices=frozenset(range(0, SHAPE[0], 3))
    )
    actual = complete_labels(example).to_dense(SHAPE)
    np.testing.assert_array_equal(actual[::3], expected[::3])
    assert 2 * (actual & expected).sum() / (actual.sum() + expected.sum()) > 0.85


def test_empty_examples_are_rejected():
    empty = replace(create_shell_example(0), labels=LabelVolume.from_mask(np.zeros(SHAPE, bool)))
    with pytest.raises(WormtrailError, match="no labeled voxel"):
        train_volume_model([empty])
    with pytest.raises(WormtrailError, match="at least one example"):
        train_volume_model([])


def test_only_ct_numbers_limit_the_intensity_reference():
    example = create_shell_example(0)
    values = example.volume.values.copy()
    values[:, :, :12] = np.where(example.labels.to_dense(SHAPE), values, -1000)[:, :, :12]
    statistics, _ = prepare_examples([replace(example, volume=replace(example.volume, values=values))])
    assert statistics.get_reference_range(values) == pytest.approx((160, 280), abs=2)
    assert statistics.get_reference_range(example.volume.values) == (-np.inf, np.inf)
