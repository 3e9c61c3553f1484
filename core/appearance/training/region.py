"""Training of the region model on bands around perturbed contours."""

from collections.abc import Callable

import numpy as np
import shapely

from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.appearance.region import (
    RAY_COUNT,
    REGION_FEATURE_COUNT,
    RegionModel,
    compute_band,
    compute_region_features,
    sample_band,
)
from wormtrail.core.appearance.training.augmentation import Augmenter, sample_periodic_noise
from wormtrail.core.appearance.training.corruption import add_clutter
from wormtrail.core.appearance.training.optimizer import (
    SoapOptimizer,
    compute_learning_rate,
    compute_loss_gradients,
    initialize_network,
)
from wormtrail.core.geometry.arrays import Float32Array
from wormtrail.core.geometry.contour import compute_normals
from wormtrail.core.geometry.procrustes import compute_thickness

_LAYER_WIDTHS = (48, 24)
_CONTOURS_PER_DRAW = 16
_BATCHES_PER_DRAW = 4
_ERROR_RANGE = (0.02, 0.14)
"""The range of the contour errors to train on, in band units."""
_THICKNESS_EXPONENT = 0.75


def train_region_model(
    augmenter: Augmenter,
    update_count: int,
    rng: np.random.Generator,
    report_progress: Callable[[float], None],
) -> RegionModel:
    """Train the model with SOAP. The increments passed to `report_progress` sum to about 1."""
    thickness = np.mean([compute_thickness(mean) for mean in augmenter.shapes.compute_cluster_means()])
    network = initialize_network(REGION_FEATURE_COUNT, _LAYER_WIDTHS, 2, rng)
    model, optimizer = RegionModel(float(thickness**_THICKNESS_EXPONENT), network), SoapOptimizer(network)
    noise = rng.standard_normal(2**19, np.float32)
    for first_update in range(0, update_count, _BATCHES_PER_DRAW):
        features, targets = _generate_rings(augmenter, model.band_unit, noise, rng)
        batches = rng.permutation(len(features)).reshape(_BATCHES_PER_DRAW, -1)
        for update, indices in enumerate(batches, first_update):
            optimizer.apply_gradients(
                compute_loss_gradients(network, features[indices], targets[indices]),
                compute_learning_rate(update, update_count),
            )
        report_progress(_BATCHES_PER_DRAW / update_count)
    return model


def _generate_rings(
    augmenter: Augmenter, band_unit: float, noise: Float32Array, rng: np.random.Generator
) -> tuple[Float32Array, Float32Array]:
    """Return (rings, RAY_COUNT, features) inputs and (rings, RAY_COUNT, 2) one-hot targets."""
    batch = augmenter.sample_batch(_CONTOURS_PER_DRAW, rng)
    blend_factors = rng.random((_CONTOURS_PER_DRAW, 1, 1))
    contours = batch.true_contours + blend_factors * (
        augmenter.align_mean_shapes(batch) - batch.true_contours
    )
    contours += (band_unit * rng.uniform(*_ERROR_RANGE, blend_factors.shape)) * (
        compute_normals(contours) * sample_periodic_noise(_CONTOURS_PER_DRAW, rng, 1.5)
        + sample_periodic_noise(_CONTOURS_PER_DRAW, rng, 2, 2)
    )
    points, normals = compute_band(ContourBatch(contours), band_unit)
    features = compute_region_features(add_clutter(sample_band(batch.images, points, normals), noise, rng))
    polygons = np.asarray(shapely.polygons(batch.dense_contours))
    shapely.prepare(polygons)
    is_inside = shapely.contains_xy(polygons[:, None, None], points[..., 0], points[..., 1])
    targets = np.stack((~is_inside, is_inside), axis=-1).astype(np.float32)
    return features.reshape(-1, RAY_COUNT, REGION_FEATURE_COUNT), targets.reshape(-1, RAY_COUNT, 2)
