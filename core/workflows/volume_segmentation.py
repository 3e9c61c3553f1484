"""Segmenting one structure in a whole volume, with the volume model of its prior.

The method imports numba, which is slow, so it is imported only when a job runs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.modality import describe_modality_mismatch
from wormtrail.core.model.outline import Method, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.segmentation import UncertainRegion, VolumeSegmentation, VoxelPoint
from wormtrail.core.model.volume import Volume
from wormtrail.core.priors.snapshot import PriorSnapshot

if TYPE_CHECKING:
    from wormtrail.core.priors.prior import Prior
    from wormtrail.core.segment.volume.result import VolumeResult, VolumeStep

# The radius within which a new correction overrides clicks of the opposite class, in voxels.
_CLICK_REPLACEMENT_RADIUS_VOXELS = 2
_ABSENT_CONFIDENCE = 1 / 3
"""The Jaccard index that corresponds to a Dice coefficient of 0.5."""
_SPREAD_COEFFICIENTS = (0.25, 0.4)
"""The standard deviation of the log-odds: a constant, and the factor of 1 / sqrt(example count)."""


@dataclass(frozen=True, eq=False)
class VolumeSegmentationJob:
    """All inputs of one 3D segmentation. Any thread may run it. Points are (x, y, z) voxel coordinates."""

    load_volume: Callable[[], Volume]
    prior: PriorSnapshot
    click: VoxelPoint | None = None
    """A point inside the structure. With None, the prior locates it. For a correction, the new click."""
    revised: VolumeSegmentation | None = None
    """The segmentation to correct, with the clicks and the drawn slices that the result must honor."""

    def correct_segmentation(
        self, segmentation: VolumeSegmentation, click: VoxelPoint, *, is_inside: bool
    ) -> Self:
        """Return a job that changes `segmentation` so that `click` is inside or outside it.

        Earlier clicks and drawn slices are preserved, unless a later edit or `click` contradicts them.
        """

        def filter_clicks(points: Iterable[VoxelPoint], *, expected: bool) -> tuple[VoxelPoint, ...]:
            valid_points = tuple(
                point for point in points if segmentation.labels.contains_point(point) == expected
            )
            if expected == is_inside:
                return (*valid_points, click)
            return tuple(
                point
                for point in valid_points
                if np.linalg.norm(np.subtract(point, click)) > _CLICK_REPLACEMENT_RADIUS_VOXELS
            )

        revised = replace(
            segmentation,
            inside_clicks=filter_clicks(segmentation.inside_clicks, expected=True),
            outside_clicks=filter_clicks(segmentation.outside_clicks, expected=False),
            drawn_slices=tuple(index for index in segmentation.drawn_slices if index != round(click[2])),
        )
        return replace(self, click=click, revised=revised)

    def run(
        self, raise_if_cancelled: Callable[[], None] = lambda: None, *, emit_steps: bool = False
    ) -> VolumeSegmentationOutcome:
        """Run the method. A `WormtrailError` is returned in the outcome."""
        from threadpoolctl import threadpool_limits

        from wormtrail.core.segment.volume.method import segment_volume
        from wormtrail.core.segment.volume.result import VolumeConstraints

        steps: list[VolumeStep] = []
        try:
            prior = self.prior.load()
            if prior is None or prior.usable_volume_model is None:
                raise WormtrailError("The prior has no volume model. Build it from labeled volumes.")
            volume, model = self.load_volume(), prior.usable_volume_model
            _validate_click(volume, self.click)
            if revised := self.revised:
                image_shape = volume.geometry.shape[1:]
                masks = {
                    index: revised.labels.extract_slice(index, image_shape) for index in revised.drawn_slices
                }
                constraints = VolumeConstraints(revised.inside_clicks, revised.outside_clicks, masks)
                run = segment_volume(volume, model, constraints=constraints, previous=revised.labels)
            else:
                run = segment_volume(volume, model, self.click, slice_prior=prior, emit_steps=emit_steps)
            # The method runs two threads of small matrix products, which multithreaded BLAS would slow down.
            with threadpool_limits(1):
                while True:
                    raise_if_cancelled()
                    try:
                        steps.append(next(run))
                    except StopIteration as stop:
                        return VolumeSegmentationOutcome(
                            steps, self._create_segmentation(stop.value, volume, prior)
                        )
        except WormtrailError as error:
            return VolumeSegmentationOutcome(steps, error=error)

    def _create_segmentation(self, result: VolumeResult, volume: Volume, prior: Prior) -> VolumeSegmentation:
        regions = result.uncertainty
        if self.revised and self.click:
            # Like any other edit, a correction preserves the review status.
            regions = regions or _exclude_regions_at(self.revised.uncertain_regions, self.click, volume)
            return replace(
                self.revised,
                labels=result.labels,
                edited=True,
                uncertain_regions=regions,
                author="",
                modified_at=None,
            )
        reason = describe_modality_mismatch(volume.modality, prior.modalities or ()) or result.reason
        assert prior.volume_model
        constant, factor = _SPREAD_COEFFICIENTS
        spread = constant + factor / len(prior.volume_model.statistics.volumes_mm3) ** 0.5
        return VolumeSegmentation(
            result.labels,
            ReviewStatus.NEEDS_REVIEW if reason else ReviewStatus.PROPOSED,
            OutlineOrigin(OutlineSource.SEGMENTED, Method.AUTO, self.prior.id, confidence_spread=spread),
            # The volume model estimates a Dice coefficient, and a confidence is a Jaccard index.
            float(result.confidence / (2 - result.confidence)),
            reason,
            uncertain_regions=regions,
            inside_clicks=(self.click,) if self.click else (),
        )


@dataclass(frozen=True, eq=False)
class VolumeSegmentationOutcome:
    """The output of a `VolumeSegmentationJob`: either `result` or `error`."""

    steps: list[VolumeStep] = field(default_factory=list)
    result: VolumeSegmentation | None = None
    error: WormtrailError | None = None

    @property
    def is_absent(self) -> bool:
        """Whether the result is so unreliable that the volume probably lacks the structure."""
        confidence = self.get_result().confidence
        return confidence is not None and confidence < _ABSENT_CONFIDENCE

    def get_result(self) -> VolumeSegmentation:
        """Return `result`, or raise `error`."""
        if self.error:
            raise self.error
        assert self.result
        return self.result


def find_volume(volume: Volume, prior: Prior, click: VoxelPoint | None = None) -> VolumeSegmentation:
    """Segment the whole structure of `prior`, which was built from labeled volumes, in `volume`.

    `click` is an (x, y, z) voxel position inside the structure. With None, the prior locates it. Raises
    `SegmentationFailed` if nothing is found, and `WormtrailError` if the arguments are invalid.
    """
    return VolumeSegmentationJob(lambda: volume, PriorSnapshot(lambda: prior), click).run().get_result()


def _validate_click(volume: Volume, click: VoxelPoint | None) -> None:
    sizes = volume.geometry.shape[::-1]
    if click is not None and not all(
        -0.5 <= value < size - 0.5 for value, size in zip(click, sizes, strict=True)
    ):
        raise WormtrailError(
            t"The click at {click[0]:g}, {click[1]:g}, {click[2]:g} is outside the volume of "
            t"{sizes[0]} x {sizes[1]} x {sizes[2]} voxels."
        )


def _exclude_regions_at(
    regions: Iterable[UncertainRegion], point: VoxelPoint, volume: Volume
) -> tuple[UncertainRegion, ...]:
    def compute_distance_mm(region: UncertainRegion) -> float:
        center, position = volume.geometry.voxel_to_patient(np.array((region.center, point)))
        return float(np.linalg.norm(center - position))

    return tuple(region for region in regions if compute_distance_mm(region) > region.radius_mm)
