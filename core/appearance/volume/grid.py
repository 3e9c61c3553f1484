"""Conversion between a volume's voxels, grid space, and the model's axes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.appearance.volume.field import AxisCoordinates, Field
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.label_volume import LabelVolume

_MIN_ANISOTROPY = 1.9
_MIN_ALIGNMENT_COSINE = 0.75


def get_voxel_coordinates(geometry: VolumeGeometry) -> AxisCoordinates:
    """Return the grid-space coordinates of the slices, rows and columns."""
    rows, columns = (np.arange(geometry.shape[axis]) * geometry.spacing[axis] for axis in (1, 2))
    return geometry.slice_positions, rows, columns


def voxel_to_grid(geometry: VolumeGeometry, voxel: tuple[float, float, float]) -> FloatArray:
    """Map an (x, y, z) voxel coordinate to grid space, clamped to the volume."""
    axes = zip(voxel[::-1], get_voxel_coordinates(geometry), strict=True)
    return np.array([np.interp(index, np.arange(len(axis)), axis) for index, axis in axes])


def grid_to_voxel(geometry: VolumeGeometry, point: FloatArray) -> tuple[float, float, float]:
    """Map a grid-space point to an (x, y, z) voxel coordinate, clamped to the volume."""
    axes = zip(point, get_voxel_coordinates(geometry), strict=True)
    z, y, x = (float(np.interp(value, axis, np.arange(len(axis)))) for value, axis in axes)
    return x, y, z


def compute_grid_axes(geometry: VolumeGeometry) -> FloatArray:
    """Return the (3, 3) patient-space displacements, as rows, of 1 mm along each axis of grid space."""
    z_step = (geometry.slice_origins[-1] - geometry.slice_origins[0]) / geometry.slice_positions[-1]
    return np.array([z_step, geometry.y_step / geometry.spacing[1], geometry.x_step / geometry.spacing[2]])


def find_thick_axis(geometry: VolumeGeometry) -> FloatArray | None:
    """Return the unit normal of the acquired slices, or None if the voxels are nearly isotropic."""
    if geometry.spacing.max() < _MIN_ANISOTROPY * np.median(geometry.spacing):
        return None
    normal = np.linalg.inv(compute_grid_axes(geometry))[:, geometry.spacing.argmax()]
    return np.asarray(normal / np.linalg.norm(normal))


def align_axes(axes: FloatArray, direction: FloatArray) -> FloatArray:
    """Rotate the rows of `axes` by the smallest angle that makes the first parallel to `direction`."""
    direction = direction if direction @ axes[0] >= 0 else -direction
    skew = np.outer(axes[0], direction) - np.outer(direction, axes[0])
    return np.asarray(axes @ (np.eye(3) + skew + skew @ skew / (1 + direction @ axes[0])))


def compute_model_basis(geometry: VolumeGeometry, axes: FloatArray) -> FloatArray:
    """Return the model's patient-space `axes` as rows in grid space.

    Thick slices are planned on the anatomy, and cannot be resliced without blur, so the axes tilt with them.
    """
    normal = find_thick_axis(geometry)
    if normal is not None and abs(normal @ axes[0]) > _MIN_ALIGNMENT_COSINE:
        axes = align_axes(axes, normal)
    return np.asarray(axes @ np.linalg.inv(compute_grid_axes(geometry)))


def select_coordinates(
    source: AxisCoordinates,
    lower: FloatArray,
    upper: FloatArray,
    min_voxel_mm3: float,
    max_step: float = np.inf,
) -> AxisCoordinates:
    """Return an even grid within `source` from `lower` to `upper`, with voxels of about `min_voxel_mm3`.

    The finest axes are decimated first, by integer factors, so that thick slices keep their positions.
    """
    spacing = np.array([np.median(np.diff(axis)) for axis in source])
    factors = np.ones(3)
    while np.prod(spacing * factors) < min_voxel_mm3:
        steps = spacing * (factors + 0.5)
        candidate = factors + (steps < 1.01 * steps.min())
        is_closer = np.prod(spacing * candidate) * np.prod(spacing * factors) < min_voxel_mm3**2
        if not is_closer or (spacing * candidate)[candidate > factors].max() > max_step:
            break
        factors = candidate
    coordinates = []
    for axis, step, factor, start, stop in zip(source, spacing, factors, lower, upper, strict=True):
        length = axis[-1] - axis[0]
        stride = min(step * factor, length)
        # Centered, so that a volume with a reversed axis gets the same grid.
        count = max(int((length + step) / stride + 0.5), 2)
        positions = axis[0] + length / 2 + stride * (np.arange(count) - (count - 1) / 2)
        first = int(np.clip(np.searchsorted(positions, start) - 1, 0, count - 2))
        coordinates.append(positions[first : max(int(np.searchsorted(positions, stop)) + 1, first + 2)])
    return tuple(coordinates)


def read_field(values: NDArray[Any], source: AxisCoordinates, target: AxisCoordinates) -> Field:
    """Resample `values` from `source` to `target`, reading eight voxels for each sample."""
    taps: list[NDArray[Any]] = []
    for source_axis, target_axis in zip(source, target, strict=True):
        last = len(source_axis) - 1
        indices = np.interp(target_axis, source_axis, np.arange(last + 1))
        factor = (target_axis[1] - target_axis[0]) / np.median(np.diff(source_axis))
        if factor > 1.5:
            pair = np.round(indices[:, None] + np.array([-0.26, 0.26]) * factor)
            weights = np.full(len(indices), 0.5)
        else:
            pair = np.floor(indices[:, None] + 1e-6) + np.array([0, 1])
            weights = indices - pair[:, 0]
        taps += [np.clip(pair, 0, last).astype(np.uint64), weights.astype(np.float32)]
    if values.dtype == np.bool_:
        values = values.view(np.uint8)
    elif values.dtype not in (np.int16, np.float32):
        values = values.astype(np.float32)
    return Field.from_coordinates(_read_taps(np.ascontiguousarray(values), *taps), target)


def read_labels(labels: LabelVolume, source: AxisCoordinates, target: AxisCoordinates) -> Field:
    """Return the fraction of each sample of `target` that `labels`, on the grid `source`, covers."""
    slices = []
    for box, voxels, samples in zip(labels.box, source, target, strict=True):
        margin = int((samples[1] - samples[0]) / np.diff(voxels).min()) + 2
        # Only the part of `box` that `target` covers is copied.
        start, stop = np.clip(np.searchsorted(voxels, samples[[0, -1]]), box.start, box.stop).tolist()
        slices.append(slice(max(start - margin, 0), min(stop + margin, len(voxels))))
    z, y, x = slices
    return read_field(labels.extract_box((z, y, x)), (source[0][z], source[1][y], source[2][x]), target)


def threshold_field(field: Field, geometry: VolumeGeometry) -> LabelVolume:
    """Return the voxels of `geometry` at which the interpolated `field` exceeds 0.5."""
    lower, upper = field.compute_bounds(0.5)
    taps, offset = [], []
    for axis, source in enumerate(get_voxel_coordinates(geometry)):
        step, last = field.spacing[axis], field.values.shape[axis] - 1
        start, stop = np.searchsorted(source, (lower[axis] - step, upper[axis] + step))
        indices = np.clip((source[start:stop] - field.origin[axis]) / step, 0, last - 1e-4)
        taps += [indices.astype(np.uint64), (indices % 1).astype(np.float32)]
        offset.append(int(start))
    return LabelVolume.from_mask(_threshold_taps(field.values, *taps), (offset[0], offset[1], offset[2]))


@compile_kernel
def _read_taps(
    values: NDArray[Any],
    slices: NDArray[np.uint64],
    z_weights: Float32Array,
    rows: NDArray[np.uint64],
    y_weights: Float32Array,
    columns: NDArray[np.uint64],
    x_weights: Float32Array,
) -> Float32Array:
    result = np.zeros((len(slices), len(rows), len(columns)), np.float32)
    for z in range(len(slices)):
        for y in range(len(rows)):
            output = result[z, y]
            for i in range(2):
                for j in range(2):
                    weight = abs(np.float32(1 - i) - z_weights[z]) * abs(np.float32(1 - j) - y_weights[y])
                    if weight < 1e-4:
                        continue
                    line = values[slices[z, i], rows[y, j]]
                    for x in range(len(columns)):
                        left, right = np.float32(line[columns[x, 0]]), np.float32(line[columns[x, 1]])
                        value = left + x_weights[x] * (right - left)
                        output[x] += weight * value if np.isfinite(value) else np.float32(0)
    return result


@compile_kernel
def _threshold_taps(
    values: Float32Array,
    slices: NDArray[np.uint64],
    z_weights: Float32Array,
    rows: NDArray[np.uint64],
    y_weights: Float32Array,
    columns: NDArray[np.uint64],
    x_weights: Float32Array,
) -> NDArray[np.bool_]:
    result = np.zeros((len(slices), len(rows), len(columns)), np.bool_)
    one = np.uint64(1)
    line = np.empty(values.shape[2], np.float32)
    for z in range(len(slices)):
        plane = values[slices[z]] + z_weights[z] * (values[slices[z] + one] - values[slices[z]])
        for y in range(len(rows)):
            above, below, inside_count = plane[rows[y]], plane[rows[y] + one], 0
            for x in range(len(line)):
                line[x] = above[x] + y_weights[y] * (below[x] - above[x])
                inside_count += line[x] > 0.5
            if inside_count:
                for x in range(len(columns)):
                    left = line[columns[x]]
                    result[z, y, x] = left + x_weights[x] * (line[columns[x] + one] - left) > 0.5
    return result
