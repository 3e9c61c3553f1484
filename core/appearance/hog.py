"""Histogram of oriented gradients (HOG) features of a square crop, for pose regression."""

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel

CELLS_PER_SIDE = 18
_CELL_SIZE = 3
CROP_SIZE = _CELL_SIZE * CELLS_PER_SIDE + 2
"""In samples, including a one-sample border for central differences."""
_ORIENTATION_COUNT = 8
HOG_CHANNEL_COUNT = _ORIENTATION_COUNT + 1
"""The signed gradient orientations, and the intensity."""
_BLOCKS_PER_SIDE = CELLS_PER_SIDE // 2 - 1
GRID_FEATURE_COUNT = _BLOCKS_PER_SIDE**2 * HOG_CHANNEL_COUNT


@compile_kernel
def fill_hog_features(crops: Float32Array, probes: FloatArray, features: Float32Array) -> None:
    """Write the block features of each crop, then its channels at `probes`, into its row of `features`.

    `crops` is (crops, CROP_SIZE, CROP_SIZE). `probes` is (crops, probes, 2), as (x, y) in cells.
    """
    planes = np.empty((HOG_CHANNEL_COUNT, CELLS_PER_SIDE, CELLS_PER_SIDE), np.float32)
    for crop_index in range(len(crops)):
        _accumulate_cell_histograms(crops[crop_index], planes)
        _normalize_local_contrast(planes)
        _pool_blocks(planes, features[crop_index])
        _interpolate_probes(planes, probes[crop_index], features[crop_index, GRID_FEATURE_COUNT:])


@compile_kernel
def _accumulate_cell_histograms(crop: Float32Array, planes: Float32Array) -> None:
    zero, root_two = np.float32(0), np.float32(2**0.5)
    # Process complete rows, including the border, because long contiguous loops are vectorized.
    gradient_x, gradient_y = (
        np.empty(_CELL_SIZE * CROP_SIZE, np.float32),
        np.empty(_CELL_SIZE * CROP_SIZE, np.float32),
    )
    column_sums = np.empty((HOG_CHANNEL_COUNT, CROP_SIZE), np.float32)
    for cell_y in range(CELLS_PER_SIDE):
        band = crop.reshape(-1)[cell_y * _CELL_SIZE * CROP_SIZE :]
        for i in range(_CELL_SIZE * CROP_SIZE):
            gradient_x[i], gradient_y[i] = (
                band[i + CROP_SIZE + 1] - band[i + CROP_SIZE - 1],
                band[i + 2 * CROP_SIZE] - band[i],
            )
        for x in range(CROP_SIZE):
            east = west = south = north = south_east = south_west = north_east = north_west = zero
            for y in range(_CELL_SIZE):
                # Each gradient is decomposed exactly onto the two adjacent orientations.
                gx, gy = gradient_x[y * CROP_SIZE + x], gradient_y[y * CROP_SIZE + x]
                east += max(gx - abs(gy), zero)
                west += max(-gx - abs(gy), zero)
                south += max(gy - abs(gx), zero)
                north += max(-gy - abs(gx), zero)
                south_east += max(min(gx, gy), zero)
                south_west += max(min(-gx, gy), zero)
                north_east += max(min(gx, -gy), zero)
                north_west += max(min(-gx, -gy), zero)
            column_sums[0, x], column_sums[1, x], column_sums[2, x], column_sums[3, x] = (
                east,
                west,
                south,
                north,
            )
            column_sums[4, x], column_sums[5, x] = root_two * south_east, root_two * south_west
            column_sums[6, x], column_sums[7, x] = root_two * north_east, root_two * north_west
        for x in range(CROP_SIZE):
            column_sums[_ORIENTATION_COUNT, x] = (
                band[CROP_SIZE + x] + band[2 * CROP_SIZE + x] + band[3 * CROP_SIZE + x]
            ) * np.float32(0.5)
        for channel in range(HOG_CHANNEL_COUNT):
            for x in range(CELLS_PER_SIDE):
                total = (
                    column_sums[channel, 3 * x + 1]
                    + column_sums[channel, 3 * x + 2]
                    + column_sums[channel, 3 * x + 3]
                )
                planes[channel, cell_y, x] = total * np.float32(1 / _CELL_SIZE**2)


@compile_kernel
def _normalize_local_contrast(planes: Float32Array) -> None:
    """Normalize each cell's histogram by the gradient energy of its 3 x 3 neighborhood."""
    energy, total = np.zeros((CELLS_PER_SIDE + 2, CELLS_PER_SIDE + 2), np.float32), np.float32(0)
    for y in range(CELLS_PER_SIDE):
        for x in range(CELLS_PER_SIDE):
            for orientation in range(_ORIENTATION_COUNT):
                energy[y + 1, x + 1] += planes[orientation, y, x]
            total += energy[y + 1, x + 1]
    epsilon = np.float32(0.3 / CELLS_PER_SIDE**2) * total + np.float32(1e-6)
    scales = np.empty(CELLS_PER_SIDE**2, np.float32)
    for y in range(CELLS_PER_SIDE):
        for x in range(CELLS_PER_SIDE):
            neighborhood_energy = np.float32(0)
            for dy in range(3):
                neighborhood_energy += energy[y + dy, x] + energy[y + dy, x + 1] + energy[y + dy, x + 2]
            scales[y * CELLS_PER_SIDE + x] = np.float32(4) / (neighborhood_energy / np.float32(9) + epsilon)
    for orientation in range(_ORIENTATION_COUNT):
        cells = planes[orientation].reshape(-1)
        for cell in range(CELLS_PER_SIDE**2):
            cells[cell] = np.sqrt(cells[cell] * scales[cell])


@compile_kernel
def _pool_blocks(planes: Float32Array, features: Float32Array) -> None:
    """Average overlapping blocks of 4 x 4 cells with the binomial kernel (1, 3, 3, 1)."""
    line, three = np.empty(CELLS_PER_SIDE, np.float32), np.float32(3)
    for channel in range(HOG_CHANNEL_COUNT):
        for y in range(_BLOCKS_PER_SIDE):
            for x in range(CELLS_PER_SIDE):
                inner = planes[channel, 2 * y + 1, x] + planes[channel, 2 * y + 2, x]
                line[x] = planes[channel, 2 * y, x] + three * inner + planes[channel, 2 * y + 3, x]
            for x in range(_BLOCKS_PER_SIDE):
                total = line[2 * x] + three * (line[2 * x + 1] + line[2 * x + 2]) + line[2 * x + 3]
                features[(y * _BLOCKS_PER_SIDE + x) * HOG_CHANNEL_COUNT + channel] = total * np.float32(
                    1 / 64
                )


@compile_kernel
def _interpolate_probes(planes: Float32Array, probes: FloatArray, features: Float32Array) -> None:
    for probe in range(len(probes)):
        x, y = np.uint8(probes[probe, 0]), np.uint8(probes[probe, 1])
        fraction_x, fraction_y = np.float32(probes[probe, 0] - x), np.float32(probes[probe, 1] - y)
        for channel in range(HOG_CHANNEL_COUNT):
            top, bottom = planes[channel, y, x], planes[channel, y + 1, x]
            top += fraction_x * (planes[channel, y, x + 1] - top)
            bottom += fraction_x * (planes[channel, y + 1, x + 1] - bottom)
            features[probe * HOG_CHANNEL_COUNT + channel] = top + fraction_y * (bottom - top)
