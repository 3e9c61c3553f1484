"""Running a `HeartSegmentationJob`: the endocardium, then the epicardium, then the right ventricle.

This module imports numba, which is slow, so the window imports it in the worker thread.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.geometry.editing.regions import compute_enclosed_area, get_largest_contour
from wormtrail.core.model.outline import Method, Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.model.volume import is_volume
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress
from wormtrail.core.segment.heart.right_ventricle import locate_right_ventricle, separate_right_ventricle
from wormtrail.core.segment.heart.wall import constrain_epicardia, segment_epicardium
from wormtrail.core.segment.methods import resolve_method
from wormtrail.core.segment.propagation.review_reasons import ANCHOR_REVIEW_REASON
from wormtrail.core.workflows.cardiac_segmentation.job import (
    ContoursByImage,
    HeartOutlines,
    HeartPart,
    HeartPartInput,
    HeartSegmentationJob,
)
from wormtrail.core.workflows.cardiac_segmentation.volumes import segment_cavity_volumes
from wormtrail.core.workflows.propagation import (
    PropagationJob,
    check_clicked_anchor,
    load_or_train_prior,
)
from wormtrail.core.workflows.segmentation import SegmentationJob

_ENDOCARDIUM_REASON = "The endocardium on this image needs review."

type _Outlines = dict[ImageIndex, Outline]
type _MainContours = Mapping[ImageIndex, Contour]


def segment_heart(job: HeartSegmentationJob, progress: ProgressCallback = ignore_progress) -> HeartOutlines:
    """Return the proposals of each part. The right ventricle has none unless it has a prior or an anchor.

    Raises `WormtrailError` if the endocardium has no anchor and the click finds no outline.
    """
    endocardium, epicardium, right_ventricle = (
        _PartSegmenter(job, part, partial(_report_part_progress, progress, part)) for part in HeartPart
    )
    cavities = endocardium.segment_left_cavity() if HeartPart.ENDOCARDIUM in job.parts else {}
    endocardia = endocardium.collect_main_contours(cavities)
    walls = epicardium.segment_wall(endocardia) if HeartPart.EPICARDIUM in job.parts else {}
    for index, wall in walls.items():
        if index in cavities and cavities[index].reason and not wall.reason:
            walls[index] = replace(wall, status=ReviewStatus.NEEDS_REVIEW, reason=_ENDOCARDIUM_REASON)
    left_ventricles = {**endocardia, **epicardium.collect_main_contours(walls)}
    right_cavities = (
        right_ventricle.segment_right_cavity(left_ventricles)
        if HeartPart.RIGHT_VENTRICLE in job.parts
        else {}
    )
    return dict(zip(HeartPart, (cavities, walls, right_cavities), strict=True))


def _report_part_progress(
    progress: ProgressCallback, part: HeartPart, fraction: float, _activity: str
) -> None:
    progress((list(HeartPart).index(part) + fraction) / len(HeartPart), part.value)


@dataclass(frozen=True, eq=False)
class _PartSegmenter:
    job: HeartSegmentationJob
    part: HeartPart
    progress: ProgressCallback

    @property
    def _input(self) -> HeartPartInput:
        return self.job.inputs.get(self.part, HeartPartInput())

    def collect_main_contours(self, outlines: _Outlines) -> _MainContours:
        """Return the outer contour of each of `outlines` and of each anchor."""
        contours = {index: outline.contours for index, outline in outlines.items()} | dict(
            self._input.anchors
        )
        return {index: get_largest_contour(item) for index, item in contours.items()}

    def segment_left_cavity(self) -> _Outlines:
        seeds = {}
        if self.job.click and self.job.click[0] not in self._input.anchors:
            index, point = self.job.click
            self.progress(0, "Segmenting")
            series, prior = self.job.series, self._input.prior
            outline = SegmentationJob(series.image(*index), prior, click=point).run().to_outline()
            seeds[index] = check_clicked_anchor(series, index, outline, prior)
        if not (seeds or self._input.anchors):
            raise WormtrailError("The left ventricle has no outline to start from. Click inside its cavity.")
        return self._segment_cavity(seeds)

    def segment_right_cavity(self, left_ventricles: _MainContours) -> _Outlines:
        seeds = {} if self._input.anchors else self._locate_right_cavity(left_ventricles)
        outlines = self._segment_cavity(seeds) if seeds or self._input.anchors else {}
        separated = {
            index: separate_right_ventricle(outline, left_ventricles[index])
            if index in left_ventricles
            else outline
            for index, outline in outlines.items()
        }
        return {index: outline for index, outline in separated.items() if outline}

    def segment_wall(self, endocardia: _MainContours) -> _Outlines:
        """Return an epicardium for each of `endocardia`, as a ring if the examples or anchors are rings."""
        series, anchors = self.job.series, self._input.anchors
        prior = (
            load_or_train_prior(series, anchors, self._input.prior, self.progress)
            if anchors
            else self._input.prior.load()
        )
        indices = [index for index in endocardia if index in anchors or self._is_required(index)]
        results = {
            index: segment_epicardium(series.image(*index), endocardia[index], prior)
            for index in iter_with_progress(indices, self.progress, "Segmenting")
        }
        method = resolve_method(Method.AUTO, prior) if prior else None
        origin = OutlineOrigin(OutlineSource.PROPAGATED, method, self._input.prior.id)
        constrained = constrain_epicardia(results, endocardia, series.phase_count)
        outlines = {index: result.outline(origin) for index, result in constrained.items()}
        if prior is None:
            outlines = {index: replace(outline, confidence=None) for index, outline in outlines.items()}
        elif not self.job.required_range:
            carried = self._propagate_through_phases(PriorSnapshot(lambda: prior, self._input.prior.id))
            outlines |= {index: outline for index, outline in carried.items() if index in outlines}
        if prior and prior.secondary_models:
            outlines = {
                index: replace(
                    outline, contours=(outline.contours[0], endocardia[index]), vertex_confidence=()
                )
                for index, outline in outlines.items()
            }
        return {index: outline for index, outline in outlines.items() if index not in anchors}

    def _is_required(self, index: ImageIndex) -> bool:
        return self.job.required_range is None or index in self.job.required_range

    def _locate_right_cavity(self, left_ventricles: _MainContours) -> _Outlines:
        """Search on the image at the upper quartile of the areas, where both ventricles are large."""
        prior = self._input.prior.load()
        if prior is None or self.job.required_range or not left_ventricles:
            return {}
        self.progress(0, "Segmenting")
        indices = sorted(left_ventricles, key=lambda index: compute_enclosed_area([left_ventricles[index]]))
        index = indices[3 * len(indices) // 4]
        result = locate_right_ventricle(self.job.series.image(*index), prior, left_ventricles[index])
        origin = OutlineOrigin(OutlineSource.PROPAGATED, Method.AUTO, self._input.prior.id)
        return {index: result.outline(origin)} if result else {}

    def _segment_cavity(self, seeds: _Outlines) -> _Outlines:
        """Return `seeds` and the proposals that follow from them and from the anchors."""
        series, snapshot = self.job.series, self._input.prior
        anchors = {index: outline.contours for index, outline in seeds.items()} | dict(self._input.anchors)
        if self.job.required_range:
            return self._extend_cavity(anchors, self.job.required_range.slices)
        prior = snapshot.load()
        if prior and prior.usable_volume_model and is_volume(series):
            outlines = segment_cavity_volumes(series, snapshot, anchors, self.progress)
            outlines |= self._propagate_through_phases(snapshot)
            return {index: outline for index, outline in outlines.items() if index not in self._input.anchors}
        is_uncertain = prior and any(seed.status is ReviewStatus.NEEDS_REVIEW for seed in seeds.values())
        job = PropagationJob(
            series, anchors, snapshot, default_review_reason=ANCHOR_REVIEW_REASON if is_uncertain else ""
        )
        return seeds | dict(job.iter_outlines(self.progress))

    def _extend_cavity(self, anchors: ContoursByImage, slices: range) -> _Outlines:
        """Segment the empty images of `slices`, through any gap between them and the nearest anchor."""
        nearest = min((z for z, _ in anchors), key=lambda z: max(slices.start - z, z - slices[-1]))
        hull = range(min(slices.start, nearest), max(slices.stop, nearest + 1))
        hull_anchors = {index: contours for index, contours in anchors.items() if index[0] in hull}
        job = PropagationJob(self.job.series, hull_anchors, self._input.prior, hull, detects_ends=False)
        return {
            index: outline for index, outline in job.iter_outlines(self.progress) if self._is_required(index)
        }

    def _propagate_through_phases(self, prior: PriorSnapshot) -> _Outlines:
        """Carry the anchors through the phases of their own slices."""
        outlines: _Outlines = {}
        for z in sorted({z for z, _ in self._input.anchors}):
            anchors = {index: contours for index, contours in self._input.anchors.items() if index[0] == z}
            job = PropagationJob(self.job.series, anchors, prior, range(z, z + 1))
            outlines.update(job.iter_outlines(lambda _, activity: self.progress(1, activity)))
        return outlines
