"""Augmented training samples for each stage, from one example."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from wormtrail.core.appearance.volume.example import VolumeExample
from wormtrail.core.appearance.volume.features import IMAGE_COLUMNS, FeatureMaps
from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.grid import compute_model_basis, read_field, select_coordinates
from wormtrail.core.appearance.volume.pose import Pose
from wormtrail.core.appearance.volume.stages import (
    Stage,
    compute_search_bounds,
    compute_step,
    get_augmentation_strength,
    get_context_spacing,
    is_in_band,
)
from wormtrail.core.appearance.volume.statistics import StructureStatistics
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel

_TRANSFORM_COUNT = 48
_SYMMETRY_POINT_COUNT = 2000
_NOISE_PERIOD = 10_007
_MAX_COARSE_MASK_VOXEL_COUNT = 150_000
_LOCATE_SCALE = 0.85
# Standard deviations of the augmentation. Intensities are in units of the example's contrast.
_ROTATION_RADIANS = 0.22
_STRAIN = 0.07
_LOG_SCALE = 0.12
_LOG_GAIN = 0.15
_LOG_TONE_SLOPE = 0.625
_FOREGROUND_SHIFT = 0.25
_BIAS_FIELD = 0.15
_NOISE = 0.1
_MAX_POSE_ERROR = 0.3
_WARP_STEPS = 2.5


@dataclass(frozen=True, eq=False)
class PreparedExample:
    image: Field
    mask: Field
    is_slice_labeled: np.ndarray
    basis: FloatArray
    pose: Pose
    interior_points: FloatArray
    """(n, 3) simulated click positions, in descending order of depth."""

    @classmethod
    def from_example(cls, example: VolumeExample, axes: FloatArray) -> Self:
        """Prepare `example`, which must be a result of `crop_example`, for sampling."""
        geometry, labels = example.volume.geometry, example.labels
        image = Field(example.volume.values.astype(np.float32), np.zeros(3), geometry.spacing)
        mask = image.replace_values(labels.to_dense(geometry.shape))
        is_slice_labeled = np.ones(geometry.shape[0], np.bool_)
        if example.labeled_slices is not None:
            is_slice_labeled[labels.box[0]] = False
            is_slice_labeled[sorted(example.labeled_slices)] = True
        depths = ndimage.distance_transform_edt(np.pad(labels.mask, 1), geometry.spacing)[1:-1, 1:-1, 1:-1]
        is_interior = depths >= 0.3 * depths.max()
        indices = np.argwhere(is_interior)[np.argsort(-depths[is_interior], kind="stable")] + labels.offset
        basis = compute_model_basis(geometry, axes)
        return cls(image, mask, is_slice_labeled, basis, Pose.from_estimate(mask), indices * geometry.spacing)

    def measure_symmetry(self, axis: int) -> float:
        """Return the correlation of the surrounding image with its reflection along the model's `axis`."""
        offsets = np.random.default_rng(0).normal(0, 0.9 * self.pose.radius, (_SYMMETRY_POINT_COUNT, 3))
        reflected = np.where(np.arange(3) == axis, -offsets, offsets)
        first, second = (
            self.image.sample(self.pose.center + points @ self.basis) for points in (offsets, reflected)
        )
        return float(1 - np.var(first - second) / max(np.var(first) + np.var(second), 1e-12))


class Sampler:
    """Draws the features and labels of one stage from random variants of one example."""

    def __init__(
        self, example: PreparedExample, stage: Stage, statistics: StructureStatistics, mirror_axis: int | None
    ) -> None:
        """Half of the samples are reflected along the model's axis `mirror_axis`, unless it is None."""
        self._mirror_axis = mirror_axis
        self._strength = get_augmentation_strength(stage, statistics)
        self._example, self._stage, self._statistics = example, stage, statistics
        self._step = compute_step(stage, statistics, example.pose)
        image, mask, step = example.image, example.mask, self._step
        lower, upper = mask.compute_bounds(0.5)
        fractions = mask
        if stage == Stage.BOUNDARY:
            image, fractions = (field.crop(lower - 16 * step, upper + 16 * step) for field in (image, mask))
        else:
            max_step = get_context_spacing(statistics)
            coordinates = select_coordinates(image.coordinates, image.origin, image.end, np.inf, max_step)
            image, fractions = (
                read_field(field.values, field.coordinates, coordinates) for field in (image, mask)
            )
        reference = float(np.median(image.values[fractions.values >= 0.5 * fractions.values.max()]))
        contrast = float(np.quantile(np.abs(image.crop(lower, upper).values - reference), 0.7))
        contrast = max(contrast, 0.02 * float(image.values.std()), 1e-12)
        self._image = image.replace_values((image.values - reference) / contrast)
        self._soft_mask = fractions.resample(fractions.coordinates, 0.6 * step).values

        coarse = mask.crop(lower - 9 * step, upper + 9 * step).blur(step)
        if coarse.values.size > _MAX_COARSE_MASK_VOXEL_COUNT:
            coarse = coarse.resample(
                select_coordinates(coarse.coordinates, coarse.origin, coarse.end, np.inf, 2.2 * step)
            )
        self._coarse_mask = coarse
        smooth = mask.blur(2 * step)
        self._proximity = smooth.replace_values(np.sqrt(np.maximum(smooth.values * (1 - smooth.values), 0)))

    def draw_samples(self, count: int, rng: np.random.Generator) -> tuple[Float32Array, Float32Array]:
        """Return (count, feature_count) features and (count,) labels."""
        example, statistics = self._example, self._statistics
        click = example.interior_points[rng.integers(len(example.interior_points))]
        estimate = None
        if self._stage == Stage.LOCATE:
            pose = _perturb_pose(
                Pose.from_click(click, _LOCATE_SCALE * statistics.mean_deviations, example.basis),
                0.25,
                0,
                rng,
            )
        elif self._stage == Stage.REGION:
            error = 0.05 + _MAX_POSE_ERROR * rng.random() ** 2
            pose = _perturb_pose(example.pose, error, 1.8 * error, rng)
            mask = self._coarse_mask
            estimate = Field(
                mask.values, mask.origin + 0.3 * (pose.center - example.pose.center), mask.spacing
            )
        else:
            estimate = self._corrupt_mask(rng)
            pose = _perturb_pose(Pose.from_estimate(estimate), 0.08, 0.15, rng)
        maps = FeatureMaps.from_image(
            self._stage, statistics, self._vary_intensity(rng), click, pose, estimate
        )
        if estimate is not None and self._stage == Stage.BOUNDARY:
            maps = replace(maps, estimate=maps.smooth_estimate(estimate))
        points = self._draw_points(maps, count, rng)
        bases = self._draw_bases(rng)[rng.integers(_TRANSFORM_COUNT, size=count)]
        features = maps.compute_features(points, bases, rng)
        log_gains = rng.normal(0, self._strength * _LOG_GAIN, (count, 1))
        features[:, IMAGE_COLUMNS] *= np.exp(log_gains).astype(np.float32)
        return features, example.mask.sample(points)

    def _draw_points(self, maps: FeatureMaps, count: int, rng: np.random.Generator) -> FloatArray:
        """Draw voxel centers on the labeled slices, most of them near the boundary."""
        mask = self._example.mask
        if maps.estimate is None:
            lower, upper = compute_search_bounds(self._stage, maps.pose)
        else:
            lower, upper = maps.estimate.origin, maps.estimate.end
        shape = np.array(mask.values.shape)
        start = np.clip(np.floor(lower / mask.spacing), 0, shape - 1).astype(int)
        stop = np.clip(np.ceil(upper / mask.spacing) + 1, start + 1, shape).astype(int)
        indices = rng.integers(start, stop, (8 * count, 3))
        points = indices * mask.spacing
        if maps.estimate is None:
            weights = 0.03 + self._proximity.sample(points)
        else:
            values = maps.estimate.sample(points)
            weights = 0.002 + is_in_band(values) * (0.15 + self._proximity.sample(points))
        weights = weights.astype(np.float64) * self._example.is_slice_labeled[indices[:, 0]] + 1e-12
        cumulative = np.cumsum(weights)
        return np.asarray(
            points[np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])]
        )

    def _draw_bases(self, rng: np.random.Generator) -> FloatArray:
        """Draw (n, 3, 3) rotated, scaled and sheared copies of the model's axes."""
        spacing = self._statistics.spacing
        tilt = min(1.0, 1.5 * spacing.min() / spacing[0])
        angles = rng.normal(0, _ROTATION_RADIANS, (_TRANSFORM_COUNT, 3)) * (1, 0.6 * tilt, 0.6 * tilt)
        strain = rng.normal(0, _STRAIN, (_TRANSFORM_COUNT, 3, 3))
        strain[:, 1:, 0] *= tilt
        scales = np.exp(rng.normal(0, _LOG_SCALE, (_TRANSFORM_COUNT, 1, 1)))
        transforms = scales * (np.eye(3) + strain) @ Rotation.from_rotvec(angles).as_matrix()
        if self._mirror_axis is not None:
            transforms[::2, self._mirror_axis] *= -1
        return np.asarray(transforms @ self._example.basis)

    def _vary_intensity(self, rng: np.random.Generator) -> Field:
        """Apply a foreground shift, a tone curve, a bias field and noise."""
        image, strength = self._image, self._strength
        knots = np.linspace(-6, 6, 25)
        slopes = np.exp(
            strength * _LOG_TONE_SLOPE * ndimage.gaussian_filter1d(rng.normal(size=len(knots)), 1.7)
        )
        curve = np.cumsum(slopes) * (knots[1] - knots[0])
        values = strength * _BIAS_FIELD * _create_smooth_noise(image, 0.9 * self._example.pose.radius, rng)
        noise = rng.standard_normal(_NOISE_PERIOD, np.float32) * np.float32(
            rng.exponential(strength * _NOISE)
        )
        shift = np.float32(rng.normal(0, strength * _FOREGROUND_SHIFT))
        _add_toned_image(values, image.values, self._soft_mask, shift, curve.astype(np.float32), noise)
        return image.replace_values(values)

    def _corrupt_mask(self, rng: np.random.Generator) -> Field:
        """Return the true mask with errors like those of the previous stage."""
        mask = self._coarse_mask
        amplitude = _WARP_STEPS * self._step * rng.uniform(0.2, 1.2)
        radius = self._example.pose.radius
        points = np.empty((3, *mask.values.shape), np.float32)
        for axis, coordinates in enumerate(np.ix_(*mask.coordinates)):
            wavelength = radius * rng.uniform(0.25, 0.8)
            points[axis] = coordinates + amplitude * _create_smooth_noise(mask, wavelength, rng)
        warped = mask.sample(points.reshape(3, -1).T).reshape(mask.values.shape)
        threshold = 0.5 + 0.15 * _create_smooth_noise(mask, 0.5 * radius, rng) + rng.normal(0, 0.1)
        threshold = np.clip(threshold, 0.15, 0.85) * min(1.0, 1.2 * float(warped.max()))
        return mask.replace_values(np.clip(0.5 + 1.5 * (warped - threshold), 0, 1))


def _perturb_pose(pose: Pose, scale_error: float, shift_error: float, rng: np.random.Generator) -> Pose:
    """The errors are standard deviations: of the log scale, and of the shift relative to the size."""
    stretch = np.exp(scale_error * (0.6 * rng.normal(size=3) + np.clip(rng.normal(), -2, 2)))
    shift = rng.normal(0, shift_error, 3) * np.sqrt(np.diag(pose.covariance))
    return Pose(pose.center + shift, pose.covariance * np.outer(stretch, stretch))


def _create_smooth_noise(field: Field, wavelength: float, rng: np.random.Generator) -> Float32Array:
    """Return noise of about unit variance on the grid of `field`, correlated over `wavelength` mm."""
    shape = ((field.end - field.origin) / wavelength).astype(int) + 3
    origin = field.origin - wavelength * rng.random(3)
    noise = Field(1.8 * rng.standard_normal(shape, np.float32), origin, np.full(3, wavelength))
    return noise.resample(field.coordinates).values


@compile_kernel
def _add_toned_image(
    output: Float32Array,
    image: Float32Array,
    mask: Float32Array,
    shift: np.float32,
    curve: Float32Array,
    noise: Float32Array,
) -> None:
    """Add `curve(image + shift * mask) + noise` to `output`. `curve` has knots from -6 to 6."""
    target, source, weights = output.reshape(-1), image.reshape(-1), mask.reshape(-1)
    for start in range(0, len(target), len(noise)):
        for j in range(min(len(noise), len(target) - start)):
            i = np.uint64(start + j)
            position = np.float32(2) * (source[i] + shift * weights[i]) + np.float32(12)
            knot = np.uint32(min(max(position, np.float32(0)), np.float32(23)))
            slope = curve[knot + np.uint32(1)] - curve[knot]
            target[i] += curve[knot] + (position - np.float32(knot)) * slope + noise[j]
