import numpy as np
import pytest
import SimpleITK as sitk
from volume_geometries import GEOMETRIES, SHAPE, compute_voxel_centers, create_ball_mask

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.label_editing import components, morphology
from wormtrail.core.imaging.label_editing.brush import rasterize_stroke
from wormtrail.core.imaging.label_editing.crops import crop_geometry, expand_box
from wormtrail.core.imaging.label_editing.interpolation import find_interpolation_axis, interpolate_slices
from wormtrail.core.imaging.label_editing.planes import fill_contours
from wormtrail.core.imaging.label_editing.region_growing import grow_region
from wormtrail.core.imaging.label_editing.thresholds import IntensityRange, threshold_values
from wormtrail.core.imaging.reslice import reslice_volume
from wormtrail.core.model.label_volume import LabelVolume

ALIGNED = GEOMETRIES["anisotropic"]


@pytest.fixture(params=GEOMETRIES)
def geometry(request):
    return GEOMETRIES[request.param]


def to_dense(crop):
    return LabelVolume(*crop).to_dense(SHAPE)


def to_sitk(array):
    image = sitk.GetImageFromArray(array.astype(np.uint8) if array.dtype == bool else array)
    image.SetSpacing(ALIGNED.spacing[::-1].tolist())
    return image


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def compute_segment_distances(points, start, end):
    fractions = ((points - start) @ (end - start) / np.sum((end - start) ** 2)).clip(0, 1)
    return np.linalg.norm(points - start - fractions[..., None] * (end - start), axis=-1)


def create_random_mask(density):
    return np.random.default_rng(3).random(SHAPE) < density


def test_sphere_stroke_is_a_capsule(geometry):
    start, end = geometry.voxel_to_patient(np.array([(2.3, 9.1, 4.2), (27.6, 31.4, 13.7)]))
    distances = compute_segment_distances(compute_voxel_centers(geometry), start, end)
    mask = to_dense(rasterize_stroke(geometry, start, end, 5.0))
    assert mask[distances < 4.97].all()
    assert not mask[distances > 5.001].any()


@pytest.mark.parametrize("axis", range(3))
def test_disc_stroke_paints_one_layer_of_an_aligned_grid(axis):
    voxels = np.array([(8.2, 10.4, 6.1), (29.3, 33.0, 15.2)])
    voxels[:, 2 - axis] = 11
    start, end = ALIGNED.voxel_to_patient(voxels)
    plane = ImagePlane(tuple(start), *map(tuple, np.delete(np.eye(3), 2 - axis, axis=0)))
    mask = to_dense(rasterize_stroke(ALIGNED, start, end, 4.1, plane))
    is_near = compute_segment_distances(compute_voxel_centers(ALIGNED), start, end) <= 4.1
    np.testing.assert_array_equal(mask, is_near & (np.indices(SHAPE)[axis] == 11))


def test_brush_smaller_than_a_voxel_paints_a_continuous_line():
    start, end = ALIGNED.voxel_to_patient(np.array([(3.3, 7.4, 5.3), (30.3, 7.4, 5.3)]))
    mask = to_dense(rasterize_stroke(ALIGNED, start, end, 0.05))
    assert np.argwhere(mask).tolist() == [[5, 7, x] for x in range(3, 31)]


@pytest.mark.parametrize("is_disc", [False, True])
@pytest.mark.parametrize("voxel", [(-90, 5, 5), (5, 300, 5), (5, 5, -40), (5, 5, 80)])
def test_stroke_outside_the_grid_is_empty(geometry, voxel, is_disc):
    point = geometry.voxel_to_patient(np.array(voxel))
    plane = ImagePlane(tuple(point), (1, 0, 0), (0, 0.8, -0.6)) if is_disc else None
    assert not rasterize_stroke(geometry, point, point, 3.0, plane).mask.any()


@pytest.mark.parametrize("y_step", [(0, 0, -0.25), (0, 0.15, -0.2)])
def test_filled_ring_reslices_to_the_drawn_ring(geometry, y_step):
    center = geometry.voxel_to_patient(np.array([19.0, 23.0, 11.0]))
    x_step = np.array([0.25, 0, 0])
    plane = ImagePlane(tuple(center - 60 * x_step - 60 * np.array(y_step)), tuple(x_step), y_step)
    crop = fill_contours(geometry, plane, [create_ellipse((63, 58), (r, r)) for r in (46, 16)])
    resliced = reslice_volume(to_dense(crop), geometry, plane, (120, 120))
    y, x = np.indices(resliced.shape)
    radii = np.hypot(x - 63, y - 58)
    assert resliced[(radii > 23) & (radii < 39)].all()
    assert not resliced[(radii < 9) | (radii > 53)].any()
    assert resliced.sum() == pytest.approx(np.pi * (46**2 - 16**2), rel=0.05)
    distances = (compute_voxel_centers(geometry)[to_dense(crop)] - center) @ plane.normal
    assert np.abs(distances).max() < 1.7


def test_dilation_matches_brute_force_distances(geometry):
    mask = create_random_mask(0.0004)
    mask[9, 20:23, 5:17] = mask[0, 0, 0] = mask[-1, -1, -1] = True
    centers = compute_voxel_centers(geometry)
    expected = np.any([np.linalg.norm(centers - point, axis=-1) <= 4.3 for point in centers[mask]], axis=0)
    np.testing.assert_array_equal(morphology.dilate_mask(mask, geometry, 4.3), expected)


def test_erosion_matches_simpleitk_distance_map():
    centers = compute_voxel_centers(ALIGNED)
    mask = create_ball_mask(ALIGNED, centers[9, 20, 15], 12) | create_ball_mask(
        ALIGNED, centers[15, 40, 33], 9
    )
    distances = sitk.SignedMaurerDistanceMap(to_sitk(~mask), squaredDistance=False, useImageSpacing=True)
    expected = sitk.GetArrayFromImage(distances) > 3.05
    assert expected.any()
    np.testing.assert_array_equal(morphology.erode_mask(mask, ALIGNED, 3.05), expected)


def test_dilation_on_an_expanded_crop_equals_dilation_on_the_whole_grid(geometry):
    mask = create_ball_mask(geometry, compute_voxel_centers(geometry)[6, 25, 12], 3)
    box = expand_box(geometry, LabelVolume.from_mask(mask).box, 5)
    result = np.zeros_like(mask)
    result[box] = morphology.dilate_mask(mask[box], crop_geometry(geometry, box), 5)
    assert result[box].size < result.size / 2
    np.testing.assert_array_equal(result, morphology.dilate_mask(mask, geometry, 5))


def test_smoothing_removes_a_spike_and_noise_without_shrinking_a_ball(geometry):
    ball = create_ball_mask(geometry, compute_voxel_centers(geometry)[11, 22, 17], 10)
    noisy = ball ^ create_random_mask(0.01)
    noisy[11, 22, 17:] = True
    smoothed = morphology.smooth_mask(noisy, geometry, 2.0)
    assert not smoothed[11, 22, 31:].any()
    assert compute_dice(smoothed, ball) > 0.98
    assert smoothed.sum() == pytest.approx(ball.sum(), rel=0.025)


def test_blur_matches_simpleitk():
    ball = create_ball_mask(ALIGNED, compute_voxel_centers(ALIGNED)[11, 22, 17], 8).astype(np.float32)
    expected = sitk.GetArrayFromImage(sitk.SmoothingRecursiveGaussian(to_sitk(ball), 2.5))
    np.testing.assert_allclose(morphology.blur_values(ball, ALIGNED, 2.5), expected, atol=0.01)


def test_components_match_simpleitk():
    mask = create_random_mask(0.28)
    labels = sitk.GetArrayFromImage(sitk.RelabelComponent(sitk.ConnectedComponent(to_sitk(mask))))
    np.testing.assert_array_equal(components.select_largest_component(mask, ALIGNED), labels == 1)
    seed = tuple(np.argwhere(labels == 4)[0])
    np.testing.assert_array_equal(components.select_components(mask, seed), labels == 4)
    assert not components.select_components(mask, tuple(np.argwhere(~mask)[0])).any()


def test_largest_component_is_selected_by_volume_on_an_uneven_stack():
    mask = np.zeros(SHAPE, bool)
    mask[2, :10, :10] = mask[19, :8, :8] = True
    assert components.select_largest_component(mask, GEOMETRIES["uneven"]).sum() == 64


def test_hole_filling_matches_simpleitk():
    mask = create_random_mask(0.72)
    expected = sitk.GetArrayFromImage(sitk.BinaryFillhole(to_sitk(mask))) > 0
    np.testing.assert_array_equal(components.fill_holes(mask), expected)


def test_open_tube_is_filled_only_per_slice():
    tube = np.ones((4, 5, 6), bool)
    tube[:, 2, 3] = False
    np.testing.assert_array_equal(components.fill_holes(tube), tube)
    assert components.fill_holes(tube, per_slice=True).all()


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_threshold_bounds_are_inclusive_and_may_exceed_the_type(dtype):
    values = np.arange(-3, 3, dtype=dtype).reshape(1, 2, 3)
    assert values[threshold_values(values, IntensityRange(-1.5, 1))].tolist() == [-1, 0, 1]
    assert threshold_values(values, IntensityRange(-1e6, 1e6)).all()


def test_region_growing_matches_simpleitk():
    values = np.random.default_rng(5).integers(0, 100, SHAPE).astype(np.int16)
    values[10, 20:24, 15:19] = 50
    expected = sitk.GetArrayFromImage(sitk.ConnectedThreshold(to_sitk(values), [(16, 21, 10)], 30, 63)) > 0
    seed_point = compute_voxel_centers(ALIGNED)[10, 21, 16]
    region = to_dense(grow_region(values, ALIGNED, seed_point, 100, IntensityRange(30, 63)))
    np.testing.assert_array_equal(region, expected)


def test_region_growing_stops_at_its_radius(geometry):
    seed_point = compute_voxel_centers(geometry)[10, 21, 16]
    region = to_dense(grow_region(np.full(SHAPE, 7, np.int16), geometry, seed_point, 6.1))
    np.testing.assert_array_equal(region, create_ball_mask(geometry, seed_point, 6.1))


def test_region_growing_estimates_the_range_of_a_noisy_lesion(geometry):
    centers = compute_voxel_centers(geometry)
    lesion = create_ball_mask(geometry, centers[11, 22, 17], 8)
    values = np.random.default_rng(1).normal(np.where(lesion, 40, 100), 15).astype(np.int16)
    values[:, :6] = -1000
    assert compute_dice(to_dense(grow_region(values, geometry, centers[11, 24, 16], 13)), lesion) > 0.93


def test_region_growing_does_not_leak_through_a_thin_bridge():
    centers = compute_voxel_centers(ALIGNED)
    lesion = create_ball_mask(ALIGNED, centers[11, 18, 17], 8)
    values = np.where(lesion, 100, 0).astype(np.int16)
    values[11, 18:, 16:18] = values[:, 35:] = 100
    assert compute_dice(to_dense(grow_region(values, ALIGNED, centers[11, 18, 17], 16)), lesion) > 0.95


@pytest.mark.parametrize("name", ["anisotropic", "uneven"])
@pytest.mark.parametrize("axis", range(3))
def test_interpolation_restores_an_oblique_cone(name, axis):
    geometry = GEOMETRIES[name]
    coordinates = np.moveaxis((compute_voxel_centers(geometry) - geometry.slice_origins[0])[..., ::-1], -1, 0)
    height, (u, v) = coordinates[axis], np.delete(coordinates, axis, axis=0)
    cone = np.hypot(u - 9 - 0.3 * height, v - 10 - 0.2 * height) <= 4 + 0.15 * height
    layer_indices = np.indices(SHAPE)[axis]
    is_drawn = np.isin(layer_indices, (2, 20))
    assert find_interpolation_axis(cone & is_drawn) == axis
    result = interpolate_slices(cone & is_drawn, geometry, axis)
    np.testing.assert_array_equal(result[is_drawn], cone[is_drawn])
    assert compute_dice(result, cone & (layer_indices >= 2) & (layer_indices <= 20)) > 0.93
    assert find_interpolation_axis(result) is None


def test_interpolation_joins_sections_that_do_not_overlap():
    geometry = VolumeGeometry.from_affine((5, 8, 30), np.eye(4))
    mask = np.zeros(geometry.shape, bool)
    mask[0, 2:6, :4] = mask[4, 2:6, 24:28] = True
    np.testing.assert_array_equal(interpolate_slices(mask, geometry, 0)[2], np.roll(mask[0], 12, axis=1))
