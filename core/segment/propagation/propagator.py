"""Propagation from anchor contours, in which each image is initialized from its neighbor."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.geometry.topology import find_enclosing_indices
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.modality import describe_modality_mismatch
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.priors.prior import Prior
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.segment.assessment import assess_result
from wormtrail.core.segment.auto.method import create_result
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.propagation import cycle
from wormtrail.core.segment.propagation.candidates import Candidate, CandidateSearch
from wormtrail.core.segment.propagation.continuity import (
    ContourTrack,
    Contraction,
    classify_contraction,
    select_continued_phases,
)
from wormtrail.core.segment.propagation.review_reasons import DISCONTINUITY_REASON, LARGE_END_REASON
from wormtrail.core.segment.run import Result, SegmentationFailed, SegmentationRequest

_MAX_END_EXCURSION_MM = 25
"""The maximum distance over which an end of the structure moves through the slices during the cycle."""
_MAX_GAP_FADING = 0.5
"""The maximum fading of a failed slice that is bridged if the next slice continues the structure."""

type _CandidatesByPhase = dict[int, Candidate]
type _TracksByPhase = dict[int, ContourTrack]
type _Results = Iterator[tuple[ImageIndex, Result]]


@dataclass(eq=False)
class ContourPropagator:
    """Segments the images of `series` within `slice_range` and `phase_range`."""

    series: Series
    prior: Prior
    slice_range: range
    phase_range: range
    progress: ProgressCallback
    detects_ends: bool = True
    """If false, every image in the ranges gets a result."""
    _completed_slice_count: int = 0
    _other_contours: dict[int, tuple[Contour, ...]] = field(default_factory=dict)
    """The holes and secondary components of the latest result, by phase."""

    def iter_results(self, anchors: Mapping[ImageIndex, tuple[Contour, ...]]) -> _Results:
        """Yield results for the phases of each slice in `anchors`, then outward one slice at a time."""
        anchors_by_slice: dict[int, dict[int, tuple[Contour, ...]]] = defaultdict(dict)
        for (slice_index, phase), contours in sorted(anchors.items()):
            anchors_by_slice[slice_index][phase] = contours
        all_sweeps = list(_iter_sweeps(list(anchors_by_slice), self.slice_range))
        for slice_index, slice_anchors in anchors_by_slice.items():
            sweeps = [
                (sweep, is_outermost)
                for anchor, sweep, is_outermost in all_sweeps
                if anchor == slice_index and sweep
            ]
            has_empty_phases = slice_index in self.slice_range and not slice_anchors.keys() >= set(
                self.phase_range
            )
            if not (sweeps or has_empty_phases):
                continue
            candidates = {
                phase: self._evaluate_anchor((slice_index, phase), contours)
                for phase, contours in slice_anchors.items()
            }
            if has_empty_phases:
                candidates |= yield from self._propagate_phases(slice_index, candidates)
            self._completed_slice_count += 1
            other_contours = self._other_contours
            for sweep, is_outermost in sweeps:
                self._other_contours = dict(other_contours)
                tracks = {
                    phase: ContourTrack([candidate])
                    for phase, candidate in candidates.items()
                    if phase in self.phase_range
                }
                yield from self._propagate_slices(sweep, tracks, is_outermost and self.detects_ends)

    @property
    def _is_cyclic(self) -> bool:
        """A series of several slices and phases is gated. A single-slice clip may span several cycles."""
        return self.series.slice_count > 1

    def _evaluate_anchor(self, index: ImageIndex, contours: tuple[Contour, ...]) -> Candidate:
        main_contour = self._select_main_contour(index, contours)
        self._other_contours[index[1]] = tuple(other for other in contours if other is not main_contour)
        return self._create_search(*index).evaluate_contour(main_contour)

    def _propagate_phases(
        self, slice_index: int, anchors: _CandidatesByPhase
    ) -> Generator[tuple[ImageIndex, Result], None, _CandidatesByPhase]:
        """Yield the results for the phases without `anchors`, and return their candidates.

        The prior's own contours are tracked, and the anchors' residuals from them are added afterward.
        Otherwise the search would revert a correction on the adjacent phase.
        """
        tracked = {
            phase: self._create_search(slice_index, phase).find_candidate(anchor)
            for phase, anchor in anchors.items()
        }
        residuals = {phase: anchor.contour - tracked[phase].contour for phase, anchor in anchors.items()}
        reasons: dict[int, str] = {}
        for anchor, sweep, is_outermost in self._iter_phase_sweeps(sorted(anchors)):
            track, previous_phase = ContourTrack([tracked[anchor]]), anchor
            for phase in (phase for phase in sweep if self.series.grid[slice_index][phase]):
                candidate = self._create_search(slice_index, phase).find_candidate(track.last_candidate)
                if track.is_continued_by(candidate):
                    track.candidates.append(candidate)
                elif is_outermost and self.detects_ends and not self._is_cyclic:
                    if track.is_large(track.last_candidate):
                        reasons[previous_phase] = LARGE_END_REASON
                    break
                else:
                    reasons[phase] = DISCONTINUITY_REASON
                tracked[phase], previous_phase = track.last_candidate, phase
                self._other_contours[phase] = self._other_contours[anchor]
        candidates = {
            phase: replace(
                candidate, contour=candidate.contour + self._interpolate_residuals(residuals, phase)
            )
            for phase, candidate in sorted(self._regularize_phases(slice_index, tracked).items())
            if phase not in anchors
        }
        for phase, candidate in candidates.items():
            yield (
                (slice_index, phase),
                self._create_result((slice_index, phase), candidate, reasons.get(phase, "")),
            )
        return candidates

    def _iter_phase_sweeps(self, anchors: list[int]) -> Iterator[tuple[int, list[int], bool]]:
        phase_count = self.series.phase_count
        if not self._is_cyclic or len(self.phase_range) < phase_count:
            yield from _iter_sweeps(anchors, self.phase_range)
            return
        for anchor, following in zip(anchors, [*anchors[1:], anchors[0] + phase_count], strict=True):
            gap = [phase % phase_count for phase in range(anchor + 1, following)]
            yield anchor, gap[: len(gap) // 2], False
            yield following % phase_count, gap[len(gap) // 2 :][::-1], False

    def _interpolate_residuals(self, residuals: Mapping[int, FloatArray], phase: int) -> FloatArray:
        """Return the anchors' `residuals` at `phase`, weighted by their inverse squared distance."""
        distances = [
            cycle.compute_phase_distance(anchor, phase, self.series.phase_count)
            if self._is_cyclic
            else abs(anchor - phase)
            for anchor in residuals
        ]
        return np.average(list(residuals.values()), axis=0, weights=np.power(distances, -2.0))

    def _propagate_slices(self, sweep: list[int], tracks: _TracksByPhase, can_terminate: bool) -> _Results:
        """Extend `tracks` through `sweep`. Each slice is yielded once the next shows whether it is an end."""
        pending: dict[ImageIndex, Result] = {}
        first_end_index = None
        for slice_index, next_index in zip(sweep, [*sweep[1:], None], strict=True):
            candidates = self._search_slice(slice_index, tracks)
            if first_end_index is not None and self._exceeds_excursion(first_end_index, slice_index):
                candidates = {}
            elif can_terminate:
                continued = {
                    phase: candidates[phase] for phase in select_continued_phases(candidates, tracks)
                }
                candidates = continued or self._bridge_gap(slice_index, next_index, candidates, tracks)
            ended_tracks = {
                phase: tracks.pop(phase)
                for phase in tracks.keys() - candidates.keys()
                if self.series.grid[slice_index][phase]
            }
            if ended_tracks and first_end_index is None:
                first_end_index = slice_index
            for index, result in pending.items():
                track = ended_tracks.get(index[1])
                is_large_end = track is not None and track.is_large(track.last_candidate)
                yield index, replace(result, reason=LARGE_END_REASON) if is_large_end else result
            pending = {
                (slice_index, phase): self._extend_track(
                    (slice_index, phase), tracks[phase], candidate, can_terminate
                )
                for phase, candidate in sorted(candidates.items())
            }
            self._completed_slice_count += 1
            if not tracks:
                break
        yield from pending.items()

    def _search_slice(self, slice_index: int, tracks: _TracksByPhase) -> _CandidatesByPhase:
        candidates = {
            phase: self._create_search(slice_index, phase).find_candidate(
                track.last_candidate, is_tapering=track.is_tapering
            )
            for phase, track in tracks.items()
            if self.series.grid[slice_index][phase]
        }
        return self._regularize_phases(slice_index, candidates)

    def _regularize_phases(self, slice_index: int, candidates: _CandidatesByPhase) -> _CandidatesByPhase:
        """Replace temporal outliers by the median of the adjacent phases, and smooth the contours."""
        if not self._is_cyclic:
            return candidates
        phase_count = self.series.phase_count
        contours = {phase: candidate.contour for phase, candidate in candidates.items()}
        medians = cycle.find_temporal_outliers(contours, phase_count)
        candidates = candidates | {
            phase: self._create_search(slice_index, phase).evaluate_contour(median)
            for phase, median in medians.items()
        }
        smoothed = cycle.smooth_over_phases(contours | medians, phase_count)
        return {phase: replace(candidates[phase], contour=contour) for phase, contour in smoothed.items()}

    def _bridge_gap(
        self, slice_index: int, next_index: int | None, failed: _CandidatesByPhase, tracks: _TracksByPhase
    ) -> _CandidatesByPhase:
        """Return candidates interpolated across a `failed` slice, if slice `next_index` is distinct again."""
        fadings = [
            abs(candidate.intensity.compute_fading(tracks[phase].last_candidate.intensity))
            for phase, candidate in failed.items()
        ]
        is_antiphase = classify_contraction(failed, tracks) is Contraction.ANTIPHASE
        if next_index is None or not failed or is_antiphase or np.median(fadings) > _MAX_GAP_FADING:
            return {}
        following = self._search_slice(next_index, {phase: tracks[phase] for phase in failed})
        distinct_count = sum(
            tracks[phase].is_distinct(candidate) and tracks[phase].is_continued_by(candidate)
            for phase, candidate in following.items()
        )
        if 2 * distinct_count <= len(failed):
            return {}
        return {
            phase: self._create_search(slice_index, phase).evaluate_contour(
                (tracks[phase].last_candidate.contour + candidate.contour) / 2
            )
            for phase, candidate in following.items()
        }

    def _exceeds_excursion(self, first_index: int, second_index: int) -> bool:
        positions = self.series.slice_positions
        return bool(
            positions and abs(positions[first_index] - positions[second_index]) > _MAX_END_EXCURSION_MM
        )

    def _extend_track(
        self, index: ImageIndex, track: ContourTrack, candidate: Candidate, is_selected: bool
    ) -> Result:
        """Return the result for `candidate`, which is flagged unless it continues `track`.

        Unless the other phases support it (`is_selected`), such a candidate is replaced by its neighbor.
        """
        reason = "" if track.is_continued_by(candidate) else DISCONTINUITY_REASON
        if reason and not is_selected:
            candidate = self._create_search(*index).evaluate_contour(track.last_candidate.contour)
        else:
            track.candidates.append(candidate)
        return self._create_result(index, candidate, reason)

    def _create_search(self, slice_index: int, phase: int) -> CandidateSearch:
        self.progress(min(self._completed_slice_count / max(len(self.slice_range), 1), 1), "Propagating")
        assert self.prior.appearance
        return CandidateSearch(CanonicalView(self.series.image(slice_index, phase)), self.prior.appearance)

    def _create_result(self, index: ImageIndex, candidate: Candidate, reason: str = "") -> Result:
        """Return the assessed result for `candidate`, with the holes and components that the prior models."""
        image, phase = self.series.image(*index), index[1]
        try:
            if self.prior.secondary_models:
                result = segment_image(
                    image,
                    self.prior,
                    initial_contour=candidate.contour,
                    other_contours=self._other_contours[phase],
                )
                self._other_contours[phase] = result.contours[1:]
            else:
                assert candidate.detection
                view = CanonicalView(image)
                request = SegmentationRequest(view, self.prior)
                detection = replace(candidate.detection, contour=view.from_pixels(candidate.contour))
                result = assess_result(request, create_result(request, detection))
                result = result.apply_transform(view.to_pixels)
        except SegmentationFailed as error:
            return Result(candidate.contour, 0, str(error))
        mismatch_reason = describe_modality_mismatch(image.modality, self.prior.modalities or ())
        return replace(result, reason=mismatch_reason or reason or result.reason)

    def _select_main_contour(self, index: ImageIndex, contours: tuple[Contour, ...]) -> Contour:
        """Return the one of `contours` that is the prior's main boundary, which need not be the largest."""
        largest = get_largest_contour(contours)
        if len(contours) == 1 or not self.prior.secondary_models:
            return largest
        others = [contour for contour in contours if contour is not largest]
        try:
            result = segment_image(
                self.series.image(*index), self.prior, initial_contour=largest, other_contours=others
            )
        except SegmentationFailed:
            return largest
        components = compress(contours, (not indices for indices in find_enclosing_indices(contours)))
        return max(components, key=lambda component: compute_contour_jaccard([component], [result.contour]))


def _iter_sweeps(anchors: list[int], index_range: range) -> Iterator[tuple[int, list[int], bool]]:
    """Yield (anchor, its nearest indices in order, whether it is outermost) for each anchor and direction."""
    nearest_anchors = {index: min(anchors, key=lambda anchor: abs(anchor - index)) for index in index_range}
    for anchor in anchors:
        nearest_indices = [index for index in index_range if nearest_anchors[index] == anchor]
        yield anchor, [index for index in nearest_indices if index > anchor], anchor == anchors[-1]
        yield anchor, [index for index in reversed(nearest_indices) if index < anchor], anchor == anchors[0]
