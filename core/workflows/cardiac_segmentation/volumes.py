"""Segmenting a cavity in every phase with the volume model of its prior."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import distance_transform_edt

from wormtrail.core.geometry.editing.regions import compute_enclosed_area, get_largest_contour
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.outline import Outline, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.model.volume import Volume
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.progress import ProgressCallback, iter_with_subprogress
from wormtrail.core.segment.propagation import cycle
from wormtrail.core.workflows.cardiac_segmentation.job import ContoursByImage
from wormtrail.core.workflows.volume_segmentation import VolumeSegmentationJob

_COPY_REASON = "The volume model found nothing here. The outline was copied from the nearest phase."


def segment_cavity_volumes(
    series: Series, prior: PriorSnapshot, anchors: ContoursByImage, progress: ProgressCallback
) -> dict[ImageIndex, Outline]:
    """Return the proposals of all phases, from the deepest point of the largest of `anchors`.

    A slice's presence is regularized over the cycle. Raises `WormtrailError` if a phase has no result.
    """
    anchor_index = max(anchors, key=lambda index: compute_enclosed_area(anchors[index]))
    depths = np.asarray(distance_transform_edt(rasterise(anchors[anchor_index], series.shape)))
    y, x = divmod(int(depths.argmax()), series.column_count)
    outlines_by_slice: dict[int, dict[int, Outline]] = defaultdict(dict)
    volumes = {}
    for phase, phase_progress in iter_with_subprogress(range(series.phase_count), progress, "Segmenting"):
        job = VolumeSegmentationJob(
            partial(Volume.from_series, series, phase), prior, (x, y, anchor_index[0])
        )
        result = job.run(partial(phase_progress, 0, "")).get_result()
        volumes[phase] = result.labels.voxel_count
        origin = replace(result.origin, source=OutlineSource.PROPAGATED)
        for (slice_index, _), outline in result.trace_outlines(phase).items():
            contours = (get_largest_contour(outline.contours),)
            outlines_by_slice[slice_index][phase] = replace(
                outline, contours=contours, origin=origin, is_voxel_based=False
            )
    proposals = {}
    for slice_index, outlines in outlines_by_slice.items():
        for phase in cycle.select_present_phases({phase: phase in outlines for phase in volumes}, volumes):
            nearest = min(
                outlines, key=partial(cycle.compute_phase_distance, phase, phase_count=len(volumes))
            )
            proposals[slice_index, phase] = outlines.get(phase) or replace(
                outlines[nearest], status=ReviewStatus.NEEDS_REVIEW, reason=_COPY_REASON
            )
    return proposals
