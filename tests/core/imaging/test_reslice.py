import numpy as np
import pytest
import SimpleITK as sitk
from volume_geometries import GEOMETRIES, SHAPE, UNIFORM_GEOMETRIES, compute_voxel_centers

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.imaging.reslice import reslice_mask, reslice_volume
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.view_state import MultiplanarState, Orientation

FILL_VALUE = -2000


@pytest.fixture(scope="module")
def phantom():
    """Noise with an L-shaped block, so that no flip or transposition leaves it unchanged."""
    values = np.random.default_rng(0).integers(-200, 200, SHAPE).astype(np.int16)
    values[3:15, 8:30, 6:12] += 1000
    values[11:15, 22:30, 12:31] += 1000
    return values


def resample_with_simpleitk(values, geometry, plane, shape, interpolator, fill_value):
    steps = np.column_stack((geometry.x_step, geometry.y_step, np.diff(geometry.slice_origins, axis=0)[0]))
    image = sitk.GetImageFromArray(values.astype(np.float32))
    image.SetOrigin(geometry.slice_origins[0].tolist())
    image.SetSpacing(np.linalg.norm(steps, axis=0).tolist())
    image.SetDirection((steps / np.linalg.norm(steps, axis=0)).ravel().tolist())
    axes = np.column_stack((plane.x_step, plane.y_step, np.cross(plane.x_step, plane.y_step)))
    spacing = np.linalg.norm(axes, axis=0)
    grid = plane.origin, spacing.tolist(), (axes / spacing).ravel().tolist()
    resampled = sitk.Resample(
        image, (shape[1], shape[0], 1), sitk.Transform(), interpolator, *grid, fill_value
    )
    return sitk.GetArrayFromImage(resampled)[0]


def list_planes(geometry):
    """Return the three planes of the viewer and a double-oblique one, each with its shape."""
    state = MultiplanarState.from_slice(geometry, 12).move_cursor(compute_voxel_centers(geometry)[12, 25, 9])
    x_step, y_step = np.array([0.48, 0.36, 0.25]), np.array([-0.45, 0.35, 0.36])
    oblique = ImagePlane(tuple(state.cursor - 40.1 * x_step - 30.2 * y_step), tuple(x_step), tuple(y_step))
    planes = [(state.compute_plane(axis), state.grid.get_shape(axis)) for axis in Orientation]
    return [*planes, (oblique, (70, 90))]


@pytest.mark.parametrize("name", UNIFORM_GEOMETRIES)
def test_linear_reslice_agrees_with_simpleitk(phantom, name):
    geometry = GEOMETRIES[name]
    for plane, shape in list_planes(geometry):
        expected = resample_with_simpleitk(phantom, geometry, plane, shape, sitk.sitkLinear, FILL_VALUE)
        actual = reslice_volume(phantom, geometry, plane, shape, fill_value=FILL_VALUE)
        assert expected.max() > 800
        np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.mark.parametrize("name", UNIFORM_GEOMETRIES)
def test_cropped_mask_reslice_agrees_with_simpleitk(phantom, name):
    geometry, labels = GEOMETRIES[name], LabelVolume.from_mask(phantom > 900)
    for plane, shape in list_planes(geometry):
        expected = resample_with_simpleitk(phantom > 900, geometry, plane, shape, sitk.sitkNearestNeighbor, 0)
        cropped, (left, top) = reslice_mask(labels.mask, labels.offset, geometry, plane, shape)
        actual = np.zeros(shape, bool)
        actual[top : top + len(cropped), left : left + cropped.shape[1]] = cropped
        assert expected.any()
        np.testing.assert_array_equal(actual, expected > 0)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_linear_field_is_reproduced_at_true_positions(name):
    geometry, gradient = GEOMETRIES[name], np.array([3.0, -5.0, 7.0])
    values = (compute_voxel_centers(geometry) @ gradient).astype(np.float32)
    for plane, shape in list_planes(geometry):
        points = plane.pixel_to_patient(np.indices(shape)[::-1].transpose(1, 2, 0))
        voxels = geometry.patient_to_voxel(points)
        is_inside = ((voxels >= 0) & (voxels <= np.array(SHAPE[::-1]) - 1)).all(axis=-1)
        actual = reslice_volume(values, geometry, plane, shape)
        assert is_inside.sum() > 400
        np.testing.assert_allclose(actual[is_inside], points[is_inside] @ gradient, atol=0.01)


def test_slab_projects_the_maximum_within_its_thickness(phantom):
    geometry = GEOMETRIES["anisotropic"]
    sagittal, coronal, axial, _ = (
        reslice_volume(phantom, geometry, plane, shape, slab_thickness_mm=8)
        for plane, shape in list_planes(geometry)
    )
    np.testing.assert_array_equal(axial, phantom[10:15].max(axis=0))
    np.testing.assert_array_equal(coronal, phantom[::-1, 20:31].max(axis=1))
    np.testing.assert_array_equal(sagittal, phantom[::-1, :, 5:14].max(axis=2))


def test_slab_beyond_the_volume_ignores_the_fill_value(phantom):
    geometry = GEOMETRIES["anisotropic"]
    plane = MultiplanarState.from_slice(geometry, 0).compute_plane(Orientation.AXIAL)
    actual = reslice_volume(phantom, geometry, plane, SHAPE[1:], slab_thickness_mm=8, fill_value=5000)
    np.testing.assert_array_equal(actual, phantom[:3].max(axis=0))


def test_mask_off_the_plane_or_empty_gives_no_pixels():
    geometry = GEOMETRIES["oblique"]
    plane, shape = list_planes(geometry)[Orientation.AXIAL]
    for mask in (np.ones((2, 3, 4), bool), np.zeros((0, 0, 0), bool)):
        assert reslice_mask(mask, (1, 2, 3), geometry, plane, shape)[0].size == 0


@pytest.mark.parametrize("name", GEOMETRIES)
def test_slab_on_any_grid_projects_a_linear_ramp_to_within_a_voxel(name):
    geometry, gradient = GEOMETRIES[name], np.array([0.5, -0.3, 0.8])
    ramp = (compute_voxel_centers(geometry) @ gradient).astype(np.float32)
    state = MultiplanarState.from_slice(geometry, 11)
    for orientation in Orientation:
        plane, shape = state.compute_plane(orientation), state.grid.get_shape(orientation)
        slab = reslice_volume(ramp, geometry, plane, shape, slab_thickness_mm=6)
        center = plane.patient_to_pixel(state.cursor).round().astype(int)
        pixels = center + np.mgrid[-2:3, -2:3].reshape(2, -1).T
        slope = abs(plane.normal @ gradient)
        excess = slab[pixels[:, 1], pixels[:, 0]] - plane.pixel_to_patient(pixels) @ gradient
        assert ((excess > 1.9 * slope - 0.5) & (excess < 3 * slope + 0.5)).all()


def test_slab_on_tilted_stack_keeps_the_value_of_a_vessel_of_one_voxel():
    geometry, values = GEOMETRIES["tilted"], np.zeros(SHAPE, np.int16)
    values[13, 20] = 1000
    plane = MultiplanarState.from_slice(geometry, 12).compute_plane(Orientation.AXIAL)
    assert reslice_volume(values, geometry, plane, SHAPE[1:], slab_thickness_mm=8).max() == 1000


@pytest.mark.parametrize(("column", "expected_columns"), [(1, slice(0, 6)), (36, slice(32, 38)), (-20, None)])
def test_sagittal_slab_is_clipped_to_the_volume(phantom, column, expected_columns):
    geometry = GEOMETRIES["anisotropic"]
    plane = ImagePlane(tuple(geometry.voxel_to_patient((column, 0, 0))), (0, 0.7, 0), (0, 0, 2))
    actual = reslice_volume(phantom, geometry, plane, SHAPE[:2], slab_thickness_mm=8, fill_value=FILL_VALUE)
    expected = phantom[..., expected_columns].max(axis=2) if expected_columns else FILL_VALUE
    np.testing.assert_array_equal(actual, expected)
