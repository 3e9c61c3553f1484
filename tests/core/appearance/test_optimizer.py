import numpy as np
import pytest

from wormtrail.core.appearance.network import apply_softmax
from wormtrail.core.appearance.training.optimizer import (
    SoapOptimizer,
    compute_loss_gradients,
    initialize_network,
)


def compute_loss(network, features, targets):
    return float(-(targets * np.log(apply_softmax(network(features)).astype(float))).sum(axis=-1).mean())


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    network = initialize_network(5, (8, 6), 4, rng)
    network.weights[-1][:] *= 10
    features = rng.standard_normal((2, 12, 5), np.float32)
    targets = apply_softmax(3 * rng.standard_normal((2, 12, 4), np.float32))
    layers = zip(
        network.weights, network.biases, compute_loss_gradients(network, features, targets), strict=True
    )
    for weights, bias, gradient in layers:
        perturbation = (3e-4 * np.sign(gradient)).astype(np.float32)
        losses = []
        for factor in (1, -2, 1):
            weights += factor * perturbation[:-1]
            bias += factor * perturbation[-1]
            losses.append(compute_loss(network, features, targets))
        assert (losses[0] - losses[1]) / 2 == pytest.approx((gradient * perturbation).sum(), rel=0.05)


def test_network_learns_a_target_that_depends_on_a_neighboring_point():
    rng = np.random.default_rng(0)
    network = initialize_network(3, (16, 16), 3, rng)
    optimizer = SoapOptimizer(network)

    def sample_batch():
        features = np.eye(3, dtype=np.float32)[rng.integers(3, size=(8, 24))]
        return features, np.roll(features, 4, axis=1)

    for _ in range(150):
        optimizer.apply_gradients(compute_loss_gradients(network, *sample_batch()), 0.01)
    assert compute_loss(network, *sample_batch()) < 0.1
