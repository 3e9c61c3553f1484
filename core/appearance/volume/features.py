"""The input features of each stage's network at a point: the image, the estimate, and the position."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from wormtrail.core.appearance.volume.barriers import compute_barriers
from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.intensity import measure_intensity, normalize_intensity
from wormtrail.core.appearance.volume.pose import Pose
from wormtrail.core.appearance.volume.stages import (
    Stage,
    compute_search_bounds,
    compute_step,
    get_augmentation_strength,
)
from wormtrail.core.appearance.volume.statistics import StructureStatistics
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel

_CUBE = np.array(list(product((-1, 0, 1), repeat=3)), np.float64)
_STAR = _CUBE[np.abs(_CUBE).sum(axis=1) <= 1]
_RAY = np.array([(fraction, 0, 0) for fraction in (-1.5, -1, -0.8, -0.6, -0.45, -0.3, -0.15, 0.15, 0.3, 0.5)])
_RING = np.array([(0, np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])
_POSITION_FEATURE_COUNT = 23
_STENCIL_JITTER = 0.1
_CONTEXT_NOISE = 0.25
_CONTEXT_SPACING_STEPS = 3.2


def _create_profiles(radius: int, lines: list[tuple[float, float]]) -> FloatArray:
    """Return (axial, normal, tangent) offsets: `2 * radius + 1` along the normal on each of `lines`."""
    return np.array(
        [(axial, step, tangent) for axial, tangent in lines for step in range(-radius, radius + 1)]
    )


_FINE_PROFILES = np.vstack(
    (_create_profiles(5, [(0, 0)]), _create_profiles(3, [(0, -1.5), (0, 1.5), (-1, 0), (1, 0)]))
)
_PROFILES = _create_profiles(3, [(0, 0), (0, -1.5), (0, 1.5), (-1, 0), (1, 0)])
_MASK_PROFILES = np.vstack(
    (_create_profiles(2, [(0, 0)]), _create_profiles(1, [(0, -2), (0, 2), (-1, 0), (1, 0)]))
)
_LINE = np.array([(step, 0, 0) for step in (-4, -3, -2, -1, 1, 2, 3, 4)], np.float64)

_FIRST_ORIENTED_COLUMN = 8
_ALIGNED_STENCILS = ((3, 13, 2), (2, 6, 1.5), (1, 2.5, 1))
"""Pyramid level, size in steps and minimum size in voxels of the cubes that follow the model's axes."""
IMAGE_COLUMNS = slice(_POSITION_FEATURE_COUNT, None)
_REGION_FEATURE_COUNT = _POSITION_FEATURE_COUNT + 7 * len(_CUBE) + 4 * len(_STAR) + len(_RAY) + len(_RING)
_BOUNDARY_FEATURE_COUNT = (
    _POSITION_FEATURE_COUNT
    + sum(map(len, (_CUBE, _FINE_PROFILES, _PROFILES, _PROFILES, _LINE, _STAR, _STAR, _MASK_PROFILES)))
    + 3
)
FEATURE_COUNTS = (_REGION_FEATURE_COUNT, _REGION_FEATURE_COUNT, _BOUNDARY_FEATURE_COUNT)


@dataclass(frozen=True, eq=False)
class FeatureMaps:
    """The normalized image pyramid around one estimate or click."""

    stage: Stage
    statistics: StructureStatistics
    pose: Pose
    step: float
    """The finest stencil's step, in mm."""
    levels: tuple[Field, ...]
    textures: tuple[Field, ...]
    barriers: tuple[Field, ...]
    estimate: Field | None
    """The result of `smooth_estimate`. Required by the boundary stage."""

    @classmethod
    def from_image(
        cls,
        stage: Stage,
        statistics: StructureStatistics,
        image: Field,
        click: FloatArray,
        pose: Pose,
        estimate: Field | None,
        reference_range: tuple[float, float] = (-np.inf, np.inf),
        context: Field | None = None,
    ) -> Self:
        """`estimate` is None only for `Stage.LOCATE`.

        The structure's intensity is clipped to `reference_range`. It is measured in `context` if
        `image` does not cover the whole structure.
        """
        step = compute_step(stage, statistics, pose)
        reference, contrast = measure_intensity(
            context or image, click, pose, estimate, step, reference_range
        )
        if stage != Stage.BOUNDARY:
            lower, upper = compute_search_bounds(stage, pose)
            image = image.crop(lower - 10 * step, upper + 10 * step)
        normalized = image.replace_values(
            normalize_intensity(image.values, np.float32(reference), np.float32(contrast))
        )
        levels = [normalized, normalized.blur(1.1 * step)]
        levels.append(levels[-1].blur(2.2 * step))
        levels.append(levels[-1].blur(4.5 * step))
        detail = normalized.values - levels[1].resample(normalized.coordinates).values
        texture = normalized.replace_values(np.abs(detail, out=detail)).blur(1.6 * step)
        texture = texture.replace_values(3 * np.sqrt(texture.values) - 1)
        textures = texture, texture.blur(3 * step)
        if stage == Stage.BOUNDARY:
            return cls(stage, statistics, pose, step, tuple(levels), textures, (), None)
        barriers = compute_barriers(levels[1].crop(*compute_search_bounds(stage, pose)), click, 1.5 * step)
        return cls(stage, statistics, pose, step, tuple(levels), textures, barriers, None)

    def smooth_estimate(self, estimate: Field) -> Field:
        """Return `estimate` as input to the boundary stage: nearly binary, and then blurred."""
        return estimate.replace_values(np.clip(3 * estimate.values - 1, 0, 1)).blur(1.5 * self.step)

    def compute_features(
        self, points: FloatArray, bases: FloatArray | Float32Array, rng: np.random.Generator | None = None
    ) -> Float32Array:
        """Return the features of (n, 3) `points`. `bases` is (n, 3, 3): the model's axes as rows.

        With `rng`, the stencils are perturbed for training.
        """
        jitter = _STENCIL_JITTER * get_augmentation_strength(self.stage, self.statistics)
        writer = _FeatureWriter(points, FEATURE_COUNTS[self.stage], self.step, jitter, rng)
        bases = np.asarray(bases, np.float32)
        offsets = (points - self.pose.center).astype(np.float32)
        projections = _encode_positions(
            offsets, bases, self.pose.covariance.astype(np.float32), writer.features
        )
        for level, step_count, slice_count in _get_aligned_stencils(self.stage):
            writer.write(self.levels[level], bases, _CUBE * self._scale_stencil(step_count, slice_count))
        if self.estimate is None:
            self._write_region_features(writer, bases, offsets, projections)
        else:
            self._write_boundary_features(writer, bases, self.estimate)
        return writer.features

    def _scale_stencil(self, step_count: float, slice_count: float) -> FloatArray:
        """Return the (3,) length of `step_count` steps, and at least `slice_count` voxels on each axis."""
        return np.maximum(step_count * self.step, slice_count * self.statistics.spacing)

    def _write_region_features(
        self, writer: _FeatureWriter, bases: Float32Array, offsets: Float32Array, projections: Float32Array
    ) -> None:
        frames, _, _ = _compute_frames(projections, bases)
        for level, step_count, slice_count in ((0, 1.2, 0.8), (1, 3, 1), (2, 6.5, 1.5), (3, 15, 2)):
            writer.write(self.levels[level], frames, _CUBE * self._scale_stencil(step_count, slice_count))
        writer.write(self.levels[1], frames, _RING * 5 * self.step)
        writer.write(self.textures[0], frames, _STAR * self._scale_stencil(2.5, 1))
        writer.write(self.textures[1], frames, _STAR * self._scale_stencil(8, 2))
        for barrier in self.barriers:
            writer.write(barrier, frames, _STAR * self._scale_stencil(2, 1))
        # The ray runs within the point's slice, from the structure's axis.
        frames[:, 0] = offsets - projections[:, :1] * bases[:, 0] / (bases[:, 0] ** 2).sum(
            axis=1, keepdims=True
        )
        writer.write(self.levels[1], frames, _RAY)
        writer.features[:, 21:23] = 0

    def _write_boundary_features(self, writer: _FeatureWriter, bases: Float32Array, estimate: Field) -> None:
        values = np.empty((len(bases), 6), np.float32)
        offsets = 2 * self.step * np.vstack((np.eye(3), -np.eye(3)))
        estimate.sample_stencil(writer.points, bases, offsets, values, 0)
        frames, normals, directions = _compute_frames(values[:, 3:] - values[:, :3], bases)
        for level, profiles, step_count, slice_count in (
            (0, _FINE_PROFILES, 1, 1),
            (1, _PROFILES, 2.5, 1),
            (2, _PROFILES, 6, 2),
        ):
            scale = np.array(
                [self._scale_stencil(1.5 * step_count, slice_count)[0], *[step_count * self.step] * 2]
            )
            writer.write(self.levels[level], frames, profiles * scale)
        writer.write(self.levels[0], normals, _LINE * 1.3 * self.step)
        writer.write(self.textures[0], frames, _STAR * self._scale_stencil(2.5, 1))
        writer.write(self.textures[1], frames, _STAR * self._scale_stencil(7, 2))
        start = writer.column
        scale = np.array([self._scale_stencil(4, 1)[0], 3 * self.step, 3 * self.step])
        writer.write(estimate, frames, _MASK_PROFILES * scale)
        writer.features[:, start : writer.column] -= 0.5
        writer.features[:, 21:23] = directions[:, :2]
        writer.features[:, writer.column :] = directions[:, 2:]


def remove_orientation(features: Float32Array, stage: Stage, rows: slice | np.ndarray) -> None:
    """Zero the features of `rows` that depend on the rotation about the model's first axis."""
    stop = _POSITION_FEATURE_COUNT + len(_CUBE) * len(_get_aligned_stencils(stage))
    features[rows, _FIRST_ORIENTED_COLUMN:stop] = 0


def _get_aligned_stencils(stage: Stage) -> tuple[tuple[int, float, float], ...]:
    return _ALIGNED_STENCILS[:1] if stage == Stage.BOUNDARY else _ALIGNED_STENCILS


class _FeatureWriter:
    """Appends one stencil's samples at a time to the features of `points`."""

    def __init__(
        self,
        points: FloatArray,
        feature_count: int,
        step: float,
        jitter: float,
        rng: np.random.Generator | None,
    ) -> None:
        self.points = points
        self.features = np.empty((len(points), feature_count), np.float32)
        self.column = _POSITION_FEATURE_COUNT
        self._step, self._jitter, self._rng = step, jitter, rng

    def write(self, field: Field, bases: Float32Array, offsets: FloatArray) -> None:
        rng, start = self._rng, self.column
        self.column += len(offsets)
        if rng is not None:
            # Perturbing the stencil simulates an elastic deformation of the image. In-plane offsets
            # remain in-plane.
            is_perturbed = np.column_stack(
                (offsets[:, 0] != 0, np.tile(offsets[:, 1:].any(axis=0), (len(offsets), 1)))
            )
            deviations = self._jitter * np.linalg.norm(offsets, axis=1, keepdims=True) * is_perturbed
            offsets = rng.normal(offsets, deviations)
        field.sample_stencil(self.points, bases, offsets, self.features, start)
        if rng is not None and field.spacing.min() > _CONTEXT_SPACING_STEPS * self._step:
            # Distant anatomy identifies an individual example, so relying on it would overfit.
            columns = self.features[:, start : self.column]
            columns += _CONTEXT_NOISE * rng.standard_normal(columns.shape, np.float32)


@compile_kernel
def _encode_positions(
    offsets: Float32Array, bases: Float32Array, covariance: Float32Array, output: Float32Array
) -> Float32Array:
    """Write the position in standard deviations, as triangular basis functions. Return it in mm."""
    projections = np.zeros_like(offsets)
    variances = np.empty(3, np.float32)
    for i in range(len(offsets)):
        for axis in range(3):
            variances[axis] = 0
            for j in range(3):
                projections[i, axis] += bases[i, axis, j] * offsets[i, j]
                for k in range(3):
                    variances[axis] += bases[i, axis, j] * covariance[j, k] * bases[i, axis, k]
            position = projections[i, axis] / np.sqrt(variances[axis])
            output[i, 2 + 6 * axis] = 0.6 * position
            for knot in range(5):
                output[i, 3 + 6 * axis + knot] = max(1 - abs(position - (knot - 2)), 0)
        in_plane = 2 * (projections[i, 1] ** 2 + projections[i, 2] ** 2) / (variances[1] + variances[2])
        output[i, 0] = np.sqrt(in_plane) - 1.7
        output[i, 1] = np.sqrt(in_plane + projections[i, 0] ** 2 / variances[0]) - 2
        output[i, 20] = 1
    return projections


@compile_kernel
def _compute_frames(
    vectors: Float32Array, bases: Float32Array
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the (axial, in-plane normal, tangent) frames, the 3D normals as first rows, and features."""
    frames, normals = np.empty_like(bases), np.zeros_like(bases)
    directions = np.empty((len(bases), 5), np.float32)
    for i in range(len(bases)):
        z = vectors[i, 0]
        y = vectors[i, 1] + np.float32(1e-6)
        x = vectors[i, 2]
        in_plane = np.sqrt(y * y + x * x) + np.float32(1e-9)
        length = np.sqrt(z * z + in_plane * in_plane)
        for j in range(3):
            normal = y * bases[i, 1, j] + x * bases[i, 2, j]
            frames[i, 0, j] = bases[i, 0, j]
            frames[i, 1, j] = normal / in_plane
            frames[i, 2, j] = (y * bases[i, 2, j] - x * bases[i, 1, j]) / in_plane
            normals[i, 0, j] = (z * bases[i, 0, j] + normal) / length
        directions[i, 0], directions[i, 1], directions[i, 2] = y / length, x / length, z / length
        directions[i, 3], directions[i, 4] = abs(z) / length, length
    return frames, normals, directions
