import numpy as np
import pytest
from volume_geometries import GEOMETRIES, SHAPE, compute_voxel_centers

from wormtrail.core.model.view_state import MultiplanarState, Orientation


@pytest.mark.parametrize("name", GEOMETRIES)
def test_cursor_lies_on_all_planes_and_near_the_requested_voxel(name):
    target = compute_voxel_centers(GEOMETRIES[name])[17, 9, 30]
    state = MultiplanarState.from_slice(GEOMETRIES[name], 3).move_cursor(target)
    assert state.slice_index == 17
    assert np.linalg.norm(state.cursor - target) < 0.7
    for orientation in Orientation:
        plane = state.compute_plane(orientation)
        assert plane.pixel_to_patient(plane.patient_to_pixel(state.cursor)) == pytest.approx(state.cursor)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_reformats_have_the_radiological_orientation_and_span_the_volume(name):
    state = MultiplanarState.from_slice(GEOMETRIES[name], 3)
    assert state.grid.acquired_orientation is (
        Orientation.SAGITTAL if name == "sagittal" else Orientation.AXIAL
    )
    left, posterior, inferior = (1, 0, 0), (0, 1, 0), (0, 0, -1)
    expected_directions = (posterior, inferior), (left, inferior), (left, posterior)
    for orientation in set(Orientation) - {state.grid.acquired_orientation}:
        plane = state.compute_plane(orientation)
        np.testing.assert_array_equal(np.sign([plane.x_step, plane.y_step]), expected_directions[orientation])
        pixels = plane.patient_to_pixel(compute_voxel_centers(GEOMETRIES[name]).reshape(-1, 3))
        assert pixels.min(axis=0) == pytest.approx(0, abs=0.51)
        assert pixels.max(axis=0) + 1 == pytest.approx(state.grid.get_shape(orientation)[::-1], abs=0.51)


def test_aligned_volume_has_one_reformat_pixel_per_voxel():
    grid = MultiplanarState.from_slice(GEOMETRIES["descending"], 3).grid
    assert [grid.get_shape(orientation) for orientation in Orientation] == [SHAPE[:2], SHAPE[::2], SHAPE[1:]]


def test_selecting_a_plane_is_clamped_and_keeps_the_other_planes():
    state = MultiplanarState.from_slice(GEOMETRIES["oblique"], 3)
    moved = state.select_plane(Orientation.CORONAL, 10_000)
    assert moved.indices == (state.indices[0], len(state.grid.positions[1]) - 1, 3)
    assert moved.select_plane(Orientation.AXIAL, -4).slice_index == 0
