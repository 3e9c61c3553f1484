"""Continuity criteria: whether the contour on the next image belongs to the same structure.

Only the main boundary is tested, because a hole or a secondary component may end before the structure.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from statistics import median

import numpy as np

from wormtrail.core.segment.propagation.candidates import Candidate
from wormtrail.core.segment.propagation.cycle import MIN_CYCLE_PHASE_COUNT, select_present_phases

_MAX_ABSENCE_INCREASE = 0.3
"""The maximum increase of the absence probability over the baseline."""
_BASELINE_COUNT = 5
"""The number of leading candidates of a track whose median absence probability is the baseline."""
_TIP_AREA_RATIO = 0.04
"""The ratio of area to the track's maximum area below which a contour is the last one."""
_MAX_ABSENCE_PROBABILITY = 0.6
_NESTED_OVERLAP_COEFFICIENT = 0.8
_MIN_OVERLAP_COEFFICIENT = 0.25
_MAX_AREA_RATIO = 3.0
"""The maximum ratio of a candidate's area to its neighbor's."""
_LEAK_MIN_FADING = 0.55
"""The fading above which a growing contour is considered to enclose the surrounding tissue."""
_LARGE_AREA_RATIO = 0.4
"""The ratio of area to the track's maximum area above which a contour counts as large."""
_TAPERING_AREA_RATIO = 0.75
# The criteria for a large contour that has entered another structure of the same intensity.
_TRANSITION_ABSENCE_INCREASE = 0.045
_TRANSITION_MAX_FADING = 0.2
_TRANSITION_AREA_RATIO = 0.85
_TRANSITION_ENCLOSURE_LOSSES = (0.04, 0.15)
"""The minimum loss of enclosed fraction: if the contour narrows, and if its neighbor is indistinct too."""
_CONTRACTION_AREA_RATIO = 0.8
"""The ratio of systolic to diastolic area below which a structure counts as contracting."""


@dataclass(eq=False)
class ContourTrack:
    """The consecutive candidates in one direction, beginning with an anchor's."""

    candidates: list[Candidate]

    @property
    def last_candidate(self) -> Candidate:
        return self.candidates[-1]

    @property
    def max_area(self) -> float:
        return max(candidate.area for candidate in self.candidates)

    @property
    def is_tapering(self) -> bool:
        return self.last_candidate.area < _TAPERING_AREA_RATIO * self.max_area

    def is_large(self, candidate: Candidate) -> bool:
        return candidate.area > _LARGE_AREA_RATIO * self.max_area

    def is_continued_by(self, candidate: Candidate) -> bool:
        """Return whether `candidate` has a boundary, a position and an intensity that continue the track."""
        previous = self.last_candidate
        overlap = candidate.compute_overlap_coefficient(previous)
        fading = candidate.intensity.compute_fading(previous.intensity)
        # Partial volume blurs the boundary where a structure tapers.
        is_taper = (
            overlap > _NESTED_OVERLAP_COEFFICIENT
            and candidate.area < _TRANSITION_AREA_RATIO * previous.area
            and self._compute_absence_increase(previous) <= _MAX_ABSENCE_INCREASE
        )
        has_leaked = candidate.area > previous.area and fading > _LEAK_MIN_FADING
        return (
            not has_leaked
            and previous.area > _TIP_AREA_RATIO * self.max_area
            and (is_taper or self._compute_absence_increase(candidate) <= _MAX_ABSENCE_INCREASE)
            and candidate.absence_probability <= _MAX_ABSENCE_PROBABILITY
            and candidate.area <= _MAX_AREA_RATIO * previous.area
            and overlap >= _MIN_OVERLAP_COEFFICIENT
        )

    def is_distinct(self, candidate: Candidate) -> bool:
        """Return whether the boundary of `candidate` is about as complete as those of the track."""
        return self._compute_absence_increase(candidate) < _TRANSITION_ABSENCE_INCREASE

    def is_transition(self, candidate: Candidate) -> bool:
        """Return whether `candidate` has entered an adjoining structure, as from ventricle to aortic root.

        At such a junction the boundary becomes indistinct although the contour is large and has not faded.
        """
        previous = self.last_candidate
        fading = candidate.intensity.compute_fading(self.candidates[0].intensity)
        if self.is_distinct(candidate) or not self.is_large(candidate) or fading > _TRANSITION_MAX_FADING:
            return False
        enclosure_loss = (
            self.candidates[0].intensity.enclosed_fraction - candidate.intensity.enclosed_fraction
        )
        if candidate.area < _TRANSITION_AREA_RATIO * previous.area:
            return enclosure_loss > _TRANSITION_ENCLOSURE_LOSSES[0]
        widens = candidate.area * _TRANSITION_AREA_RATIO > previous.area
        return (widens or enclosure_loss > _TRANSITION_ENCLOSURE_LOSSES[1]) and not self.is_distinct(previous)

    def _compute_absence_increase(self, candidate: Candidate) -> float:
        return candidate.absence_probability - median(
            other.absence_probability for other in self.candidates[:_BASELINE_COUNT]
        )


class Contraction(Enum):
    """The change in area of a slice's contour while the previous slice contracts."""

    UNKNOWN = auto()
    IN_PHASE = auto()
    """It contracts too, as a ventricle does."""
    ANTIPHASE = auto()
    """It expands, as an atrium does."""


def classify_contraction(
    candidates: Mapping[int, Candidate], tracks: Mapping[int, ContourTrack]
) -> Contraction:
    """Compare the `candidates` of one slice with the ends of `tracks`. Both are indexed by phase."""
    large_count = sum(tracks[phase].is_large(candidate) for phase, candidate in candidates.items())
    if len(candidates) < MIN_CYCLE_PHASE_COUNT or 3 * large_count < len(candidates):
        return Contraction.UNKNOWN
    area_pairs = np.array(
        sorted((tracks[phase].last_candidate.area, candidate.area) for phase, candidate in candidates.items())
    )
    # Tertile medians are robust to the erratic areas of failed contours.
    systolic_areas, _, diastolic_areas = (
        np.median(tertile, axis=0) for tertile in np.array_split(area_pairs, 3)
    )
    previous_ratio, ratio = systolic_areas / diastolic_areas
    if previous_ratio >= _CONTRACTION_AREA_RATIO:
        return Contraction.UNKNOWN
    if ratio < _CONTRACTION_AREA_RATIO:
        return Contraction.IN_PHASE
    return Contraction.ANTIPHASE if ratio > 1 else Contraction.UNKNOWN


def select_continued_phases(
    candidates: Mapping[int, Candidate], tracks: Mapping[int, ContourTrack]
) -> set[int]:
    """Return the phases in which the `candidates` of one slice belong to the structure of `tracks`."""
    contraction = classify_contraction(candidates, tracks)
    if contraction is Contraction.ANTIPHASE:
        return set()
    is_present = {
        phase: tracks[phase].is_continued_by(candidate)
        and (contraction is Contraction.IN_PHASE or not tracks[phase].is_transition(candidate))
        for phase, candidate in candidates.items()
    }
    volumes = {phase: sum(item.area for item in tracks[phase].candidates) for phase in candidates}
    return select_present_phases(is_present, volumes)
