"""Sampling a volume on any plane, by the true positions of its slices."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import FloatArray, Mask
from wormtrail.core.geometry.patient import ImagePlane, Vector
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.jit.compiler import compile_kernel

# Maximum distance in voxels at which a sample snaps to a voxel center. DICOM positions are rounded.
_CENTER_TOLERANCE = 1e-3
_FRACTION_BITS = 30


def reslice_volume(
    values: NDArray[Any],
    geometry: VolumeGeometry,
    plane: ImagePlane,
    shape: tuple[int, int],
    *,
    offset: tuple[int, int, int] = (0, 0, 0),
    slab_thickness_mm: float = 0.0,
    fill_value: float = 0.0,
) -> NDArray[Any]:
    """Sample the [slice, row, column] `values` at the `shape` = (rows, columns) pixels of `plane`.

    Boolean `values` give a boolean result by nearest neighbor. Others give float32 by trilinear
    interpolation. `offset` is the index of the first element of a cropped `values` within `geometry`.
    A positive `slab_thickness_mm` gives the maximum intensity projection of a slab centered on `plane`,
    which interpolates only between slices, so that a vessel of one voxel keeps its value within a slice.
    Pixels more than half a voxel outside `values` get `fill_value`.
    """
    is_mask = values.dtype == np.bool_
    source = np.ascontiguousarray(values).view(np.uint8 if is_mask else values.dtype)
    # One compiled signature then serves both writable and read-only arrays.
    source.flags.writeable = False
    to_stack, knots = _compute_stack_coordinates(geometry)
    knots = np.add(knots, (offset[2], offset[1], 0, -offset[0]), dtype=np.float64)
    displacements = (
        plane.origin - geometry.slice_origins[0] + _list_slab_offsets(geometry, plane, slab_thickness_mm)
    )
    origins, steps = displacements @ to_stack, np.array([plane.x_step, plane.y_step]) @ to_stack
    if len(origins) > 1 and _is_slab_along_rows(origins, steps, knots, shape):
        first, last = np.floor(np.sort(origins[[0, -1], 0]) - knots[0, 0] + 0.5).astype(int).tolist()
        source = _project_columns(source, max(first, 0), min(last + 1, source.shape[2]))
        source.flags.writeable = False
        origins = np.array([(knots[0, 0], *origins[0, 1:])])
    result = np.zeros(shape, np.uint8) if is_mask else np.full(shape, -np.inf, np.float32)
    interpolated_axis_count = 0 if is_mask else 1 if slab_thickness_mm > 0 else 3
    if source.size:
        _sample_maximum(source, knots, origins, steps, interpolated_axis_count, result)
    if is_mask:
        return result.view(np.bool_)
    result[result == -np.inf] = fill_value
    return result


def reslice_mask(
    mask: NDArray[np.bool_],
    offset: tuple[int, int, int],
    geometry: VolumeGeometry,
    plane: ImagePlane,
    shape: tuple[int, int],
) -> tuple[Mask, tuple[int, int]]:
    """Reslice a cropped `mask`, sampling only the pixels of `plane` that its box can cover.

    Return the cropped result, which may have no pixels, and the (x, y) of its first pixel within `shape`.
    """
    empty = np.zeros((0, 0), np.bool_), (0, 0)
    if not mask.size or offset[0] >= geometry.shape[0]:
        return empty
    # Every slice contributes its origin, since the origins need not lie on a line.
    (z, y, x), (slice_count, row_count, column_count) = offset, mask.shape
    all_origins = geometry.slice_origins
    end_origins = 2 * all_origins[[0, -1]] - all_origins[[1, -2]]
    origins = np.concatenate((end_origins[:1], all_origins, end_origins[1:]))[
        max(z, 0) : max(z + slice_count + 2, 1)
    ]
    corners = np.array(list(product((x - 0.5, x + column_count - 0.5), (y - 0.5, y + row_count - 0.5))))
    to_plane = _compute_patient_to_plane(plane.x_step, plane.y_step)
    origin_coordinates = to_plane @ (origins - plane.origin).T
    corner_coordinates = to_plane @ (corners @ (geometry.x_step, geometry.y_step)).T
    min_x, min_y, min_distance = origin_coordinates.min(axis=1) + corner_coordinates.min(axis=1)
    max_x, max_y, max_distance = origin_coordinates.max(axis=1) + corner_coordinates.max(axis=1)
    if min_distance > 0 or max_distance < 0:
        return empty
    left, top = max(math.floor(min_x), 0), max(math.floor(min_y), 0)
    right, bottom = min(math.ceil(max_x) + 1, shape[1]), min(math.ceil(max_y) + 1, shape[0])
    if left >= right or top >= bottom:
        return empty
    cropped_plane = replace(plane, origin=tuple(plane.pixel_to_patient(np.array([left, top])).tolist()))
    cropped_shape = bottom - top, right - left
    return reslice_volume(mask, geometry, cropped_plane, cropped_shape, offset=offset), (left, top)


@lru_cache  # Parallel planes share the matrix.
def _compute_patient_to_plane(x_step: Vector, y_step: Vector) -> FloatArray:
    """Return the (3, 3) matrix from a displacement to (x, y) in pixels and a distance along the normal."""
    return np.linalg.inv(np.column_stack((x_step, y_step, np.cross(x_step, y_step)))).astype(np.float64)


@lru_cache(maxsize=2)
def _compute_stack_coordinates(geometry: VolumeGeometry) -> tuple[FloatArray, FloatArray]:
    """Return the (3, 3) matrix from a displacement to stack coordinates, and the knots of `_sample_maximum`.

    Stack coordinates are (x, y) on the first slice and the depth in mm. They are affine in patient space.
    """
    to_stack = np.column_stack((geometry.patient_to_in_plane, geometry.normal))
    last_index = geometry.shape[0] - 1
    indices = np.arange(0, last_index + 1, last_index if geometry.is_uniform else 1)
    displacements = geometry.slice_origins[indices] - geometry.slice_origins[0]
    return to_stack, np.column_stack((displacements @ to_stack, indices))


def _is_slab_along_rows(
    origins: FloatArray, steps: FloatArray, knots: FloatArray, shape: tuple[int, int]
) -> bool:
    """Return whether the planes of a slab have constant column indices, and differ only in that index."""
    column_drift = np.abs(steps[:, 0]) @ shape[::-1] + np.ptp(knots[:, 0])
    return bool(column_drift + np.ptp(origins[:, 1:], axis=0).sum() < _CENTER_TOLERANCE)


@compile_kernel
def _project_columns(values: NDArray[Any], first: int, stop: int) -> NDArray[Any]:
    """Return the maximum of the columns from `first` to `stop`, as a volume of one or zero columns.

    This reads each voxel once, whereas sampling across the rows would miss the CPU cache at every pixel.
    """
    slice_count, row_count, _ = values.shape
    result = np.empty((slice_count, row_count, int(first < stop)), values.dtype)
    for z in range(slice_count if first < stop else 0):
        for y in range(row_count):
            maximum = values[z, y, first]
            for x in range(np.uint64(first), np.uint64(stop)):
                maximum = max(maximum, values[z, y, x])
            result[z, y, 0] = maximum
    return result


def _list_slab_offsets(geometry: VolumeGeometry, plane: ImagePlane, thickness_mm: float) -> FloatArray:
    """Return (n, 3) displacements along the normal of `plane` that skip no voxel of the slab."""
    if thickness_mm <= 0:
        return np.zeros((1, 3))
    normal = plane.normal
    min_slice_distance = max(np.diff(geometry.slice_positions).min(), geometry.spacing[0] / 4)
    voxels_per_mm = *normal @ geometry.patient_to_in_plane, normal @ geometry.normal / min_slice_distance
    step_mm = 1 / np.abs(voxels_per_mm).max()
    step_count = int(thickness_mm / 2 / step_mm + _CENTER_TOLERANCE)
    return np.outer(np.arange(-step_count, step_count + 1) * step_mm, normal)


@compile_kernel
def _sample_maximum(
    values: NDArray[Any],
    knots: FloatArray,
    origins: FloatArray,
    steps: FloatArray,
    interpolated_axis_count: int,
    result: NDArray[Any],
) -> None:
    """Update `result` with the maximum over the parallel planes at `origins`, in stack coordinates.

    Each row of `knots` has the stack coordinates of the first voxel of a slice, and its index in `values`.
    Voxel coordinates are affine between two knots, so a row is sampled as one straight run per interval.
    """
    width, depth_step, lower = result.shape[1], steps[0, 2], 0
    for row in range(len(result)):
        for origin in origins:
            column = 0
            while column < width:
                depth = origin[2] + row * steps[1, 2] + column * depth_step
                while lower > 0 and depth < knots[lower, 2]:
                    lower -= 1
                while lower < len(knots) - 2 and depth >= knots[lower + 1, 2]:
                    lower += 1
                below, above = knots[lower], knots[lower + 1]
                run_length = float(width - column)
                if depth_step > 0 and lower < len(knots) - 2:
                    run_length = min(run_length, (above[2] - depth) / depth_step + 1)
                elif depth_step < 0 and lower > 0:
                    run_length = min(run_length, (below[2] - depth) / depth_step + 1)
                slice_distance, height = above[2] - below[2], depth - below[2]
                x_slope, y_slope, z_slope = (
                    (above[0] - below[0]) / slice_distance,
                    (above[1] - below[1]) / slice_distance,
                    (above[3] - below[3]) / slice_distance,
                )
                x = origin[0] + row * steps[1, 0] + column * steps[0, 0] - below[0] - height * x_slope
                y = origin[1] + row * steps[1, 1] + column * steps[0, 1] - below[1] - height * y_slope
                start = x, y, below[3] + height * z_slope
                step = (
                    steps[0, 0] - depth_step * x_slope,
                    steps[0, 1] - depth_step * y_slope,
                    depth_step * z_slope,
                )
                stop = column + max(int(run_length), 1)
                _sample_run(values, start, step, interpolated_axis_count, result[row, column:stop])
                column = stop


@compile_kernel
def _sample_run(
    values: NDArray[Any], start: Vector, step: Vector, interpolated_axis_count: int, line: NDArray[Any]
) -> None:
    """Update each `line[i]` with the maximum of itself and the sample at voxel `start + i * step`.

    The last `interpolated_axis_count` of the axes x, y and z are interpolated linearly: 0, 1 or 3 of them.
    """
    slice_count, row_count, column_count = values.shape
    sizes, strides = (column_count, row_count, slice_count), (1, column_count, row_count * column_count)
    first, stop = _clip_run(start, step, sizes, len(line))
    if first == stop:
        return
    grid_error, flat_index, flat_step = 0.0, 0, 0
    for axis in range(3):
        coordinate = start[axis] + first * step[axis]
        grid_error += abs(step[axis] - round(step[axis])) * (stop - first)
        grid_error += abs(coordinate - round(coordinate)) if axis >= 3 - interpolated_axis_count else 0.0
        flat_index += min(int(coordinate + 0.5), sizes[axis] - 1) * strides[axis]
        flat_step += round(step[axis]) * strides[axis]
    # Unsigned indices compile without a check for negative values.
    flat, target, to_index = values.reshape(-1), line[first:stop], np.uint64
    last_flat_index = flat_index + (len(target) - 1) * flat_step
    if grid_error < _CENTER_TOLERANCE and 0 <= last_flat_index < len(flat):
        if flat_step == 1:  # A contiguous run is vectorized.
            source = flat[flat_index : last_flat_index + 1]
            for index in range(len(target)):
                value = line.dtype.type(source[index])
                target[index] = value if value > target[index] else target[index]
            return
        for index in range(len(target)):
            value = line.dtype.type(flat[to_index(flat_index + index * flat_step)])
            target[index] = value if value > target[index] else target[index]
        return
    if interpolated_axis_count == 1:
        run_start = start[0] + first * step[0], start[1] + first * step[1], start[2] + first * step[2]
        _sample_between_slices(values, run_start, step, target)
        return
    for index in range(len(target)):
        x = min(max(start[0] + (first + index) * step[0], 0.0), column_count - 1.0)
        y = min(max(start[1] + (first + index) * step[1], 0.0), row_count - 1.0)
        z = min(max(start[2] + (first + index) * step[2], 0.0), slice_count - 1.0)
        if interpolated_axis_count == 0:
            value = line.dtype.type(
                flat[to_index(int(x + 0.5) + int(y + 0.5) * strides[1] + int(z + 0.5) * strides[2])]
            )
        else:
            u, v, w = x - int(x), y - int(y), z - int(z)
            base = to_index(int(x) + int(y) * strides[1] + int(z) * strides[2])
            # A neighbor with no weight may lie outside `values`.
            dx, dy, dz = to_index(u > 0), to_index((v > 0) * strides[1]), to_index((w > 0) * strides[2])
            below = (1 - v) * ((1 - u) * flat[base] + u * flat[base + dx])
            below += v * ((1 - u) * flat[base + dy] + u * flat[base + dy + dx])
            above = (1 - v) * ((1 - u) * flat[base + dz] + u * flat[base + dz + dx])
            above += v * ((1 - u) * flat[base + dz + dy] + u * flat[base + dz + dy + dx])
            value = line.dtype.type(below + w * (above - below))
        target[index] = value if value > target[index] else target[index]


@compile_kernel
def _sample_between_slices(values: NDArray[Any], start: Vector, step: Vector, line: NDArray[Any]) -> None:
    """Max-accumulate samples into `line`: nearest in-plane and linear between slices, in fixed point."""
    slice_count, row_count, column_count = values.shape
    flat, to_index, scale = values.reshape(-1), np.uint64, 1 << _FRACTION_BITS
    x, y, z = int((start[0] + 0.5) * scale), int((start[1] + 0.5) * scale), int(start[2] * scale)
    dx, dy, dz = int(step[0] * scale), int(step[1] * scale), int(step[2] * scale)
    slice_size, max_z = row_count * column_count, (slice_count - 1) * scale
    if dy == 0 and dz == 0:  # As in a coronal plane under a tilted gantry.
        depth = min(max(z, 0), max_z)
        slice_index, row = depth >> _FRACTION_BITS, min(max(y >> _FRACTION_BITS, 0), row_count - 1)
        lower_row, upper_row = values[slice_index, row], values[slice_index + (depth < max_z), row]
        weight = np.float32(depth & (scale - 1)) * np.float32(1 / scale)
        for index in range(len(line)):
            source_index = to_index(min(max((x + index * dx) >> _FRACTION_BITS, 0), column_count - 1))
            below, above = np.float32(lower_row[source_index]), np.float32(upper_row[source_index])
            value = line.dtype.type(below + weight * (above - below))
            line[index] = value if value > line[index] else line[index]
        return
    for index in range(len(line)):
        depth = min(max(z + index * dz, 0), max_z)
        row = min(max((y + index * dy) >> _FRACTION_BITS, 0), row_count - 1)
        column = min(max((x + index * dx) >> _FRACTION_BITS, 0), column_count - 1)
        base = (depth >> _FRACTION_BITS) * slice_size + row * column_count + column
        below = np.float32(flat[to_index(base)])
        above = np.float32(flat[to_index(base + (depth < max_z) * slice_size)])
        weight = np.float32(depth & (scale - 1)) * np.float32(1 / scale)
        value = line.dtype.type(below + weight * (above - below))
        line[index] = value if value > line[index] else line[index]


@compile_kernel
def _clip_run(start: Vector, step: Vector, sizes: tuple[int, int, int], length: int) -> tuple[int, int]:
    """Return the range of the samples of a run that lie within half a voxel of a grid of `sizes`."""
    first, stop = 0.0, float(length)
    for axis in range(3):
        low, high = -0.5 - start[axis], sizes[axis] - 0.5 - start[axis]
        if step[axis] > 0:
            first, stop = max(first, np.ceil(low / step[axis])), min(stop, np.ceil(high / step[axis]))
        elif step[axis] < 0:
            first, stop = (
                max(first, np.floor(high / step[axis]) + 1),
                min(stop, np.floor(low / step[axis]) + 1),
            )
        elif not low <= 0 < high:
            return 0, 0
    return (int(first), int(stop)) if first < stop else (0, 0)
