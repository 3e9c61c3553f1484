"""Fields, grids and barriers against independent references."""

import numpy as np
import pytest
from scipy import ndimage

from wormtrail.core.appearance.volume.barriers import compute_barriers
from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.grid import (
    get_voxel_coordinates,
    read_field,
    read_labels,
    select_coordinates,
    threshold_field,
)
from wormtrail.core.appearance.volume.pose import Pose
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.label_volume import LabelVolume

GEOMETRY = VolumeGeometry.from_affine((30, 40, 50), np.diag([1.0, 1.0, 2.0, 1.0]))
SOURCE = get_voxel_coordinates(GEOMETRY)


def create_ball():
    z, y, x = np.ix_(*SOURCE)
    return (z - 30) ** 2 + (y - 19) ** 2 + (x - 26) ** 2 < 12**2


def test_sample_matches_scipy_and_clamps_outside_the_grid():
    rng = np.random.default_rng(0)
    field = Field(rng.random((5, 6, 7), np.float32), np.array([1.0, -2, 3]), np.array([3.0, 1, 2]))
    points = rng.uniform(-5, 20, (200, 3))
    indices = ((points - field.origin) / field.spacing).T
    expected = ndimage.map_coordinates(field.values, indices, order=1, mode="nearest")
    np.testing.assert_allclose(field.sample(points), expected, atol=3e-3)


def test_read_field_reslices_uneven_slices_by_position():
    positions = np.array([0.0, 2, 4, 10, 12, 14])
    source = (positions, np.arange(3.0), np.arange(3.0))
    values = np.broadcast_to(positions[:, None, None], (6, 3, 3)).astype(np.float32)
    field = read_field(values, source, select_coordinates(source, np.zeros(3), np.full(3, 20), 0))
    np.testing.assert_allclose(field.values[:, 0, 0], np.arange(0, 15, 2), atol=1e-5)


def test_decimation_spares_thick_slices():
    source = (np.arange(10) * 8.0, np.arange(100.0), np.arange(100.0))
    z, y, x = select_coordinates(source, np.zeros(3), np.full(3, 100), 8 * 3 * 3)
    np.testing.assert_allclose(z, source[0])
    assert y[1] - y[0] == x[1] - x[0] == 3


def test_labels_round_trip_at_full_resolution():
    ball = create_ball()
    field = read_labels(LabelVolume.from_mask(ball), SOURCE, SOURCE)
    np.testing.assert_array_equal(threshold_field(field, GEOMETRY).to_dense(GEOMETRY.shape), ball)


@pytest.mark.parametrize("voxel_mm3", [8, 64])
def test_decimated_labels_keep_their_volume_and_center(voxel_mm3):
    ball = create_ball()
    target = select_coordinates(SOURCE, np.zeros(3), np.full(3, 100), voxel_mm3)
    field = read_labels(LabelVolume.from_mask(ball), SOURCE, target)
    assert field.values.sum() * field.spacing.prod() == pytest.approx(2 * ball.sum(), rel=0.05)
    np.testing.assert_allclose(Pose.from_estimate(field).center, (30, 19, 26), atol=1)


def test_dark_barrier_separates_regions_of_equal_intensity():
    values = np.zeros((3, 8, 20), np.float32)
    values[:, :, 10] = -1
    dark, bright = compute_barriers(Field(values, np.zeros(3), np.ones(3)), np.array([1.0, 4, 3]), 1)
    assert dark.values[:, :, :11].max() == 0
    assert dark.values[:, :, 11:].min() == 2
    assert bright.values[:, :, 11:].max() == 0
