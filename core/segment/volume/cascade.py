"""The passes of a volume model's networks over one volume."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from wormtrail.core.appearance.volume.example import MAX_BOX_VOXEL_COUNT
from wormtrail.core.appearance.volume.features import FeatureMaps, remove_orientation
from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.grid import (
    compute_model_basis,
    get_voxel_coordinates,
    read_field,
    select_coordinates,
)
from wormtrail.core.appearance.volume.model import VolumeModel
from wormtrail.core.appearance.volume.pose import Pose
from wormtrail.core.appearance.volume.stages import (
    Stage,
    compute_search_bounds,
    compute_step,
    get_context_spacing,
    is_in_band,
)
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.model.volume import Volume
from wormtrail.core.segment.volume.adaptation import compute_intensity_log_ratios
from wormtrail.core.segment.volume.parallel import map_in_threads

_CHUNK_SIZE = 1024
_MAX_LOGIT = 8
_REGION_INSIDE_POINT_COUNT = 300
_ROTATION_COUNT = 8
_ROTATION_POINT_COUNT = 400
_NEGLIGIBLE_ROTATION_ERROR = 0.04
_LOCATE_INSIDE_POINT_COUNT = 250
_LOCATE_POINT_COUNT_RANGE = (4000, 12_000)
_MIN_ISLAND_FRACTION = 0.3
_DETAIL_MARGIN_STEPS = 14
_REFINEMENT_POINT_COUNT = 10_000
_FINAL_POINT_COUNT = 20_000
_MIN_PROBABILITY = 0.004
_SMOOTHING_STEPS = 0.8
# The weights of the logits in the final pass.
_NETWORK_WEIGHT = 0.5
_ESTIMATE_WEIGHT = 0.25
_REGION_WEIGHT = 0.5
_INTENSITY_WEIGHT = 1.0


class Cascade:
    """Each pass maps an estimate, a field of probabilities in grid space, to a better one."""

    def __init__(self, volume: Volume, model: VolumeModel, click: FloatArray) -> None:
        """`click` is a grid-space point inside the structure."""
        self.click, self.statistics = click, model.statistics
        self._volume, self._model = volume, model
        self._source = get_voxel_coordinates(volume.geometry)
        self._basis = compute_model_basis(volume.geometry, model.statistics.axes)
        margin = 2 * self.statistics.radius + 4 * self.statistics.mean_deviations.max()
        self._context = self._read_image(
            click - margin, click + margin, np.inf, get_context_spacing(self.statistics)
        )
        self._reference_range = self.statistics.get_reference_range(self._context.values)

    def create_locate_maps(self, scale: float) -> FeatureMaps:
        """`scale` is the assumed size, relative to the examples' mean."""
        pose = Pose.from_click(self.click, scale * self.statistics.mean_deviations, self._basis)
        return self._create_maps(Stage.LOCATE, self._context, pose, None)

    def create_region_maps(self, estimate: Field) -> FeatureMaps:
        return self._create_maps(Stage.REGION, self._context, Pose.from_estimate(estimate), estimate)

    def create_boundary_maps(
        self, estimate: Field, bounds: tuple[FloatArray, FloatArray] | None = None
    ) -> FeatureMaps:
        """Sample the image at full resolution around `estimate`, restricted to `bounds` if given."""
        pose = Pose.from_estimate(estimate)
        lower, upper = estimate.compute_bounds(0.5)
        voxel_mm3 = np.prod(upper - lower + estimate.spacing) / MAX_BOX_VOXEL_COUNT
        margin = _DETAIL_MARGIN_STEPS * compute_step(Stage.BOUNDARY, self.statistics, pose)
        if bounds is None:
            image = self._read_image(lower - margin, upper + margin, voxel_mm3)
            return self._create_maps(Stage.BOUNDARY, image, pose, estimate)
        image = self._read_image(bounds[0] - margin, bounds[1] + margin, voxel_mm3)
        return FeatureMaps.from_image(
            Stage.BOUNDARY,
            self.statistics,
            image,
            self.click,
            pose,
            estimate,
            self._reference_range,
            self._context,
        )

    def locate(self, scale: float) -> Field:
        """Classify the neighborhood of the click, for a structure `scale` times the examples' mean size."""
        maps = self.create_locate_maps(scale)
        lower, upper = compute_search_bounds(Stage.LOCATE, maps.pose)
        box_fraction = self.statistics.volume_mm3 * scale**3 / np.prod(upper - lower)
        point_count = np.clip(_LOCATE_INSIDE_POINT_COUNT / box_fraction, *_LOCATE_POINT_COUNT_RANGE)
        lattice = self.create_lattice(lower, upper, point_count)
        points = lattice.get_points(np.arange(lattice.values.size))
        lattice.values.flat = expit(self.compute_logits(maps, points).mean(axis=0))
        return lattice

    def estimate_rotation(self, estimate: Field) -> None:
        """Rotate the model's axes within the slices if that makes the region networks agree far better.

        The second network ignores the rotation, so it is a reference for the first.
        """
        maps = self.create_region_maps(estimate)
        lattice = self.create_lattice(*compute_search_bounds(Stage.REGION, maps.pose), 20_000)
        indices = select_neighborhood(lattice, estimate, 0.6 * maps.pose.radius)
        points = lattice.get_points(np.random.default_rng(0).choice(indices, _ROTATION_POINT_COUNT))
        bases, errors = [], []
        for angle in np.arange(_ROTATION_COUNT) * 2 * np.pi / _ROTATION_COUNT:
            cosine, sine = np.cos(angle), np.sin(angle)
            bases.append(np.array([[1, 0, 0], [0, cosine, sine], [0, -sine, cosine]]) @ self._basis)
            first, second = expit(self.compute_logits(maps, points, bases[-1]))
            errors.append(np.sum((first - second) ** 2) / (first @ first + second @ second))
            if errors[0] < _NEGLIGIBLE_ROTATION_ERROR:
                return
        if min(errors) < 0.6 * errors[0] - 0.015:
            self._basis = bases[np.argmin(errors)]

    def classify_region(self, estimate: Field, point_count: int) -> Field:
        """Classify the neighborhood of `estimate`, on a lattice of about `point_count` points."""
        maps = self.create_region_maps(estimate)
        lower, upper = compute_search_bounds(Stage.REGION, maps.pose)
        # A thin structure occupies a small fraction of its bounding box, and needs a finer lattice.
        min_count = _REGION_INSIDE_POINT_COUNT * np.prod(upper - lower) / self.statistics.volume_mm3
        lattice = self.create_lattice(lower, upper, np.clip(min_count, point_count, 4 * point_count))
        indices = select_neighborhood(lattice, estimate, maps.pose.radius)
        lattice.values.flat[indices] = expit(
            self.compute_logits(maps, lattice.get_points(indices)).mean(axis=0)
        )
        return lattice

    def refine_boundary(self, maps: FeatureMaps, estimate: Field) -> Field:
        """Classify the band around the surface of `estimate`, on a coarser grid if the band is large."""
        resampled = estimate.resample(maps.levels[0].coordinates, pad=True)
        smoothed = maps.smooth_estimate(resampled)
        band_mm3 = np.count_nonzero(is_in_band(smoothed.values)) * smoothed.spacing.prod()
        coordinates = select_coordinates(
            resampled.coordinates, resampled.origin, resampled.end, band_mm3 / _REFINEMENT_POINT_COUNT
        )
        result = smoothed.resample(coordinates)
        indices = np.flatnonzero(is_in_band(result.values))
        result = result.replace_values(result.values > 0.5)
        logits = self.compute_logits(replace(maps, estimate=smoothed), result.get_points(indices))[0]
        result.values.flat[indices] = expit(logits)
        return result

    def finish_boundary(self, maps: FeatureMaps, estimate: Field, region: Field) -> Field:
        """Classify the least certain voxels near the surface of `estimate`, at the resolution of `maps`.

        Their logits combine the boundary network, `estimate`, the region stage's `region`, and the
        intensity histograms of this image.
        """
        resampled = estimate.resample(maps.levels[0].coordinates, pad=True)
        maps = replace(maps, estimate=maps.smooth_estimate(resampled))
        assert maps.estimate is not None
        values, smoothed = resampled.values, maps.estimate.resample(resampled.coordinates).values
        is_band = is_in_band(smoothed)
        indices = np.flatnonzero(is_band)
        if len(indices) > _FINAL_POINT_COUNT:
            margins = np.abs(values.flat[indices] - 0.5) + 0.1 * np.abs(smoothed.flat[indices] - 0.5)
            indices = np.sort(indices[np.argpartition(margins, _FINAL_POINT_COUNT)[:_FINAL_POINT_COUNT]])
        points = resampled.get_points(indices)
        logits = _NETWORK_WEIGHT * self.compute_logits(maps, points)[0]
        for weight, probabilities in (
            (_ESTIMATE_WEIGHT, values.flat[indices]),
            (_REGION_WEIGHT, region.sample(points)),
        ):
            logits += weight * logit(np.clip(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
        logits += _INTENSITY_WEIGHT * compute_intensity_log_ratios(maps, resampled, points)
        np.copyto(values, smoothed > 0.5, where=~is_band)
        values.flat[indices] = expit(logits)
        return resampled.resample(resampled.coordinates, _SMOOTHING_STEPS * maps.step)

    def create_lattice(self, lower: FloatArray, upper: FloatArray, point_count: float) -> Field:
        """Return zeros on a grid that follows the voxels, with about `point_count` points or fewer."""
        coordinates = select_coordinates(self._source, lower, upper, np.prod(upper - lower) / point_count)
        return Field.from_coordinates(np.zeros([len(axis) for axis in coordinates], np.float32), coordinates)

    def compute_logits(
        self, maps: FeatureMaps, points: FloatArray, basis: FloatArray | None = None
    ) -> Float32Array:
        """Return the (network_count, n) logits of (n, 3) `points`. Only the first row uses orientation."""
        networks = self._model.networks[maps.stage]
        logits = np.empty((len(networks), len(points)), np.float32)
        bases = np.tile((self._basis if basis is None else basis).astype(np.float32), (_CHUNK_SIZE, 1, 1))

        def classify_chunk(start: int) -> None:
            chunk = points[start : start + _CHUNK_SIZE]
            features = maps.compute_features(chunk, bases[: len(chunk)])
            for index, network in enumerate(networks):
                if index == 1:
                    remove_orientation(features, maps.stage, slice(None))
                logits[index, start : start + _CHUNK_SIZE] = network.compute_logits(features)

        map_in_threads(classify_chunk, range(0, len(points), _CHUNK_SIZE))
        return np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT)

    def _create_maps(self, stage: Stage, image: Field, pose: Pose, estimate: Field | None) -> FeatureMaps:
        return FeatureMaps.from_image(
            stage, self.statistics, image, self.click, pose, estimate, self._reference_range
        )

    def _read_image(
        self, lower: FloatArray, upper: FloatArray, min_voxel_mm3: float, max_step: float = np.inf
    ) -> Field:
        target = select_coordinates(self._source, lower, upper, min_voxel_mm3, max_step)
        return read_field(self._volume.values, self._source, target)


def select_neighborhood(lattice: Field, estimate: Field, radius: float) -> np.ndarray:
    """Return the flat indices of the points of `lattice` in or near `estimate`, whose size is `radius`."""
    proximity = estimate.resample(lattice.coordinates, 0.22 * radius, pad=True).values
    return np.flatnonzero(proximity >= 0.025 * proximity.max())


def blend_estimates(estimate: Field, other: Field, weight: float) -> Field:
    """Return `estimate`, moved toward `other` by the fraction `weight`."""
    values = other.resample(estimate.coordinates, pad=True).values
    return estimate.replace_values(estimate.values + weight * (values - estimate.values))


def remove_islands(estimate: Field, click: FloatArray) -> Field:
    """Remove the components that are far smaller than the main one, which is the largest near `click`."""
    components, count = ndimage.label(estimate.values > 0.5)
    if count < 2:
        return estimate
    indices = np.flatnonzero(components)
    labels = components.flat[indices]
    distances = np.linalg.norm(estimate.get_points(indices) - click, axis=1)
    sizes = np.bincount(labels)
    main = np.bincount(labels, 1 / (distances + estimate.spacing.min()) ** 2).argmax()
    values = estimate.values.copy()
    values.flat[indices[sizes[labels] < _MIN_ISLAND_FRACTION * sizes[main]]] = 0
    return estimate.replace_values(values)
