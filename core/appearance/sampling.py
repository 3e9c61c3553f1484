"""Sampling of image pyramids through a quadratic warp, by which all learned models read pixels.

Contours are in the coordinates of the warped image. Training uses random warps and gamma curves as data
augmentation; segmentation uses the canonical view.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, IntArray
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.canonical_view import CanonicalView, ImagePatch

PYRAMID_LEVEL_COUNT = 7
_BOUNDARY_SHRINK_FACTOR = 1 - 1e-6
_MIN_STEP_RADII = 0.01
"""The minimum sampling interval of the models, in radii."""


def extract_context_patch(
    view: CanonicalView, min_corner: FloatArray, max_corner: FloatArray, radius: float
) -> ImagePatch:
    """Extract the box from `min_corner` to `max_corner`, within `view`, at the resolution for `radius`."""
    min_corner, max_corner = (
        np.floor(min_corner).clip(0, view.size - 1),
        np.ceil(max_corner).clip(1, view.size),
    )
    return view.extract_patch(min_corner, max_corner, max(1.0, _MIN_STEP_RADII * radius))


class ImagePyramids:
    """The Gaussian pyramids of several patches, in one buffer that kernels can index."""

    def __init__(self, patches: Sequence[ImagePatch]) -> None:
        self.origins = np.array([patch.origin for patch in patches])
        self.pixel_sizes = np.array([patch.step for patch in patches])
        shapes = np.array([patch.pixels.shape for patch in patches])
        level_shapes = np.maximum(-(-shapes[:, None] // 2 ** np.arange(PYRAMID_LEVEL_COUNT)[:, None]), 2)
        sizes = level_shapes.prod(axis=2)
        starts = (np.cumsum(sizes) - sizes.ravel()).reshape(sizes.shape)
        self.layout: IntArray = np.dstack((starts, level_shapes))
        """(patches, PYRAMID_LEVEL_COUNT, 3): each level's offset in `values`, row count and column count."""
        self.values: Float32Array = np.empty(sizes.sum(), np.float32)
        for patch, levels in zip(patches, self.layout, strict=True):
            level_images = [
                self.values[start : start + rows * columns].reshape(rows, columns)
                for start, rows, columns in levels
            ]
            level_images[0][:] = patch.pixels
            for level in range(1, PYRAMID_LEVEL_COUNT):
                _downsample_level(level_images[level - 1], level_images[level])


@dataclass(frozen=True, eq=False)
class WarpedImageBatch:
    """One warped image for each contour of a batch, or a single one that is broadcast to all."""

    pyramids: ImagePyramids
    pyramid_indices: IntArray
    """(images,): the source pyramid of each image."""
    warps: FloatArray
    """(images, 2, 6): coefficients of (1, x, y, xx, xy, yy) that give the x and y of the pyramid pixel."""
    gammas: FloatArray
    """(images,): the parameter of a gamma-like intensity curve. 1 is the identity."""

    @classmethod
    def from_affine(cls, pyramids: ImagePyramids, to_canonical: FloatArray) -> WarpedImageBatch:
        """Wrap the first pyramid. The (2, 3) `to_canonical` maps (1, x, y) to canonical coordinates."""
        warps = np.zeros((1, 2, 6))
        warps[:, :, :3] = to_canonical
        warps[:, :, 0] -= pyramids.origins[0]
        warps /= pyramids.pixel_sizes[0]
        return cls(pyramids, np.zeros(1, np.int64), warps, np.ones(1))

    def sample_grids(
        self, centers: FloatArray, steps: FloatArray, rows: int, columns: int, row_spacing_ratio: float = 1.0
    ) -> Float32Array:
        """Return (images, grids, rows * columns) intensities on grids around (images, grids, 2) `centers`.

        `steps` holds the vector from one column to the next. The vector between rows is perpendicular to it
        and `row_spacing_ratio` times as long.
        """
        result = np.empty((*centers.shape[:2], rows * columns), np.float32)
        layouts = self.pyramids.layout[self.pyramid_indices]
        centers, steps = np.ascontiguousarray(centers), np.ascontiguousarray(steps)
        _sample_warped_grids(
            self.pyramids.values, layouts, self.warps, centers, steps, columns, row_spacing_ratio, result
        )
        return result


@compile_kernel
def _downsample_level(fine: Float32Array, coarse: Float32Array) -> None:
    """Write `fine`, filtered with the binomial kernel (1, 3, 3, 1) and decimated by 2, into `coarse`."""
    rows, columns = fine.shape
    line = np.empty(2 * coarse.shape[1] + 2, np.float32)
    inner = line[1:]
    three = np.float32(3)
    for y in range(coarse.shape[0]):
        a, b = fine[min(max(2 * y - 1, 0), rows - 1)], fine[min(2 * y, rows - 1)]
        c, d = fine[min(2 * y + 1, rows - 1)], fine[min(2 * y + 2, rows - 1)]
        for x in range(columns):
            inner[x] = a[x] + three * (b[x] + c[x]) + d[x]
        line[0] = line[1]
        for x in range(columns + 1, len(line)):
            line[x] = line[columns]
        for x in range(coarse.shape[1]):
            total = line[2 * x] + three * (line[2 * x + 1] + line[2 * x + 2]) + line[2 * x + 3]
            coarse[y, x] = total * np.float32(1 / 64)


@compile_kernel
def _sample_warped_grids(
    values: Float32Array,
    layouts: IntArray,
    warps: FloatArray,
    centers: FloatArray,
    steps: FloatArray,
    columns: int,
    row_spacing_ratio: float,
    result: Float32Array,
) -> None:
    grid_count, sample_count = result.shape[1:]
    column_offsets = (np.arange(sample_count) % columns - (columns - 1) / 2).astype(np.float32)
    row_offsets = (
        (np.arange(sample_count) // columns - (sample_count // columns - 1) / 2) * row_spacing_ratio
    ).astype(np.float32)
    positions = np.empty((2, grid_count * sample_count), np.float32)
    for image_index in range(len(centers)):
        warp = warps[image_index % len(warps)]
        zoom = np.sqrt(abs(warp[0, 1] * warp[1, 2] - warp[0, 2] * warp[1, 1]))
        step = zoom * np.hypot(steps[image_index, 0, 0], steps[image_index, 0, 1])
        level = 0
        while level < PYRAMID_LEVEL_COUNT - 1 and step > 1.6 * 2**level:
            level += 1
        level_scale = 0.5**level
        for axis in range(2):
            c, cx, cy, cxx, cxy, cyy = warp[axis]
            coordinates = positions[axis]
            for grid in range(grid_count):
                # Expand the warp as a polynomial in the grid's column u and row v.
                x, y = centers[image_index, grid, 0], centers[image_index, grid, 1]
                dx, dy = steps[image_index, grid, 0], steps[image_index, grid, 1]
                position = c + cx * x + cy * y + cxx * x * x + cxy * x * y + cyy * y * y
                derivative_x, derivative_y = cx + 2 * cxx * x + cxy * y, cy + 2 * cyy * y + cxy * x
                k = np.float32((position + 0.5) * level_scale - 0.5)
                ku = np.float32(level_scale * (derivative_x * dx + derivative_y * dy))
                kv = np.float32(level_scale * (derivative_y * dx - derivative_x * dy))
                kuu = np.float32(level_scale * (cxx * dx * dx + cxy * dx * dy + cyy * dy * dy))
                kvv = np.float32(level_scale * (cxx * dy * dy - cxy * dx * dy + cyy * dx * dx))
                kuv = np.float32(level_scale * (2 * (cyy - cxx) * dx * dy + cxy * (dx * dx - dy * dy)))
                for i in range(sample_count):
                    u, v = column_offsets[i], row_offsets[i]
                    coordinates[np.uint64(grid * sample_count + i)] = (
                        k + u * (ku + kuu * u + kuv * v) + v * (kv + kvv * v)
                    )
        start, height, width = layouts[image_index % len(warps), level]
        image = values[start : start + height * width].reshape(height, width)
        _interpolate_bilinear(image, positions[0], positions[1], result[image_index].reshape(-1))


@compile_kernel
def _interpolate_bilinear(
    image: Float32Array, xs: Float32Array, ys: Float32Array, result: Float32Array
) -> None:
    """Sample `image` into `result`, replicating its border. Overwrites `xs` and `ys`."""
    height, width = image.shape
    zero, max_x, max_y = (
        np.float32(0),
        np.float32((width - 1) * _BOUNDARY_SHRINK_FACTOR),
        np.float32((height - 1) * _BOUNDARY_SHRINK_FACTOR),
    )
    offsets = np.empty(len(xs), np.uint32)
    # The loop is split so that the index computation is vectorized; the gather cannot be.
    for i in range(len(xs)):
        # These comparisons also clamp NaN into the image.
        x, y = xs[i] if xs[i] > zero else zero, ys[i] if ys[i] > zero else zero
        x, y = x if x < max_x else max_x, y if y < max_y else max_y
        offsets[i] = np.int32(np.floor(y)) * np.int32(width) + np.int32(np.floor(x))
        xs[i], ys[i] = x - np.floor(x), y - np.floor(y)
    top_left = image.reshape(-1)
    top_right, bottom_left, bottom_right = top_left[1:], top_left[width:], top_left[width + 1 :]
    for i in range(len(xs)):
        offset = offsets[i]
        upper = top_left[offset] + xs[i] * (top_right[offset] - top_left[offset])
        lower = bottom_left[offset] + xs[i] * (bottom_right[offset] - bottom_left[offset])
        result[i] = upper + ys[i] * (lower - upper)


@compile_kernel
def standardize_samples(samples: Float32Array, gammas: FloatArray) -> None:
    """Apply `gammas` to the rows of `samples`, then scale each row to mean 0 and deviation 1, in place."""
    for image_index in range(len(samples)):
        row, gamma = samples[image_index], np.float32(gammas[image_index % len(gammas)])
        if gamma != 1:
            low, high = row.min(), row.max()
            for i in range(len(row)):
                row[i] = (row[i] - low) / (row[i] - low + gamma * (high - row[i]) + np.float32(1e-30))
        mean, deviation = compute_mean_and_std(row)
        scale = np.float32(1) / (deviation + np.float32(1e-5) * abs(mean) + np.float32(1e-30))
        for i in range(len(row)):
            row[i] = (row[i] - mean) * scale


@compile_kernel
def compute_mean_and_std(row: Float32Array) -> tuple[np.float32, np.float32]:
    total = squares = np.float32(0)
    for i in range(len(row)):
        total += row[i]
    mean = total / np.float32(len(row))
    for i in range(len(row)):
        squares += (row[i] - mean) * (row[i] - mean)
    return mean, np.sqrt(squares / np.float32(len(row)))
