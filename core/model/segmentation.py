"""The voxels of one structure in one volume, with their origin and review status."""

from dataclasses import dataclass
from datetime import datetime

from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline, OutlineOrigin, ReviewStatus
from wormtrail.core.model.series import ImageIndex

type VoxelPoint = tuple[float, float, float]
"""(x, y, z) = (column, row, slice), with voxel centers on the integers."""


@dataclass(frozen=True)
class UncertainRegion:
    center: VoxelPoint
    radius_mm: float
    error_mm3: float
    """The expected volume of the misclassified voxels in the region."""


@dataclass(frozen=True, eq=False)
class VolumeSegmentation:
    """The 3D counterpart of `Outline`. Status, origin and confidence apply to all slices."""

    labels: LabelVolume
    status: ReviewStatus
    origin: OutlineOrigin
    confidence: float | None = None
    reason: str = ""
    """The reason that the segmentation needs review."""
    edited: bool = False
    uncertain_regions: tuple[UncertainRegion, ...] = ()
    """In descending order of `error_mm3`."""
    author: str = ""
    modified_at: datetime | None = None
    inside_clicks: tuple[VoxelPoint, ...] = ()
    """The points that the user clicked inside the structure, which later corrections keep inside."""
    outside_clicks: tuple[VoxelPoint, ...] = ()
    drawn_slices: tuple[int, ...] = ()
    """The sorted indices of the slices that the user outlined, which later corrections do not change."""

    def trace_outlines(self, phase_index: int = 0) -> dict[ImageIndex, Outline]:
        """Return a voxel-based outline for each labeled slice, by (slice, `phase_index`)."""
        from wormtrail.core.imaging.boundaries import trace_boundaries  # imports numba

        first_index, top, left = self.labels.offset
        return {
            (index, phase_index): Outline(
                contours,
                self.status,
                self.origin,
                self.confidence,
                reason=self.reason,
                edited=self.edited,
                is_voxel_based=True,
            )
            for index, mask in enumerate(self.labels.mask, first_index)
            if (contours := trace_boundaries(mask, (left, top)))
        }
