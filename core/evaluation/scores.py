"""Scoring one structure against its reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

import numpy as np

from wormtrail.core.measure.distances import BoundaryDistances
from wormtrail.core.measure.quantities import has_unreviewed_outlines
from wormtrail.core.measure.scale import PixelScale
from wormtrail.core.measure.voxels import compute_measurement_grid
from wormtrail.core.model.image import LengthBasis
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.notes import list_review_reasons
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.outline_voxels import OutlinesBySlice, rasterize_slices
from wormtrail.core.model.series import ImageIndex, Outlined, Series

DEFAULT_SURFACE_TOLERANCE = 2.0
"""In the distance unit: mm, or pixels without a calibration."""


class ScoreStatus(StrEnum):
    """The values of the score table's status column."""

    COMPARED = "compared"
    MISSED = "missed"
    FALSE_POSITIVE = "false_positive"
    BOTH_EMPTY = "both_empty"
    NO_REFERENCE = "no_reference"
    UNREADABLE = "unreadable"


@dataclass(frozen=True, kw_only=True)
class EvaluationScore:
    """The metrics of one structure in one phase of one case. Overlap and size are computed from masks."""

    case: str
    structure: str
    phase: int
    status: ScoreStatus
    dice: float | None = None
    """Like `jaccard` and `surface_dice`, it is None if both sides are empty, or without a reference."""
    jaccard: float | None = None
    surface_dice: float | None = None
    surface_tolerance: float
    mean_distance: float | None = None
    """Like the Hausdorff distances, it is None unless both sides have voxels."""
    hausdorff_95: float | None = None
    hausdorff: float | None = None
    distance_unit: str
    size: float | None
    """A volume if the series has a spacing and slice positions, and otherwise an area. None if unreadable."""
    reference_size: float | None
    size_unit: str
    basis: str
    provisional: bool
    """Whether the reference is unreviewed. The review status of the result is ignored."""
    notes: tuple[str, ...]

    @property
    def size_difference(self) -> float:
        return (self.size or 0.0) - (self.reference_size or 0.0)

    @classmethod
    def from_unreadable_case(cls, case: str, structure: str, surface_tolerance: float, note: str) -> Self:
        return cls(
            case=case,
            structure=structure,
            phase=0,
            status=ScoreStatus.UNREADABLE,
            surface_tolerance=surface_tolerance,
            distance_unit="",
            size=None,
            reference_size=None,
            size_unit="",
            basis="",
            provisional=False,
            notes=(note,),
        )


@dataclass(frozen=True)
class LimitsOfAgreement:
    """The Bland-Altman bias (mean of result minus reference size) and its 95% limits of agreement."""

    bias: float
    lower_limit: float
    upper_limit: float

    @classmethod
    def from_scores(cls, scores: Sequence[EvaluationScore]) -> Self:
        differences = np.array([score.size_difference for score in scores])
        bias = float(differences.mean())
        half_width = 1.96 * float(differences.std(ddof=1)) if len(scores) > 1 else 0.0
        return cls(bias, bias - half_width, bias + half_width)


def group_scores(scores: Iterable[EvaluationScore]) -> dict[str, list[EvaluationScore]]:
    """Group the `scores` that have a Dice by structure, size unit and basis. Each key is a title."""
    groups: dict[str, list[EvaluationScore]] = {}
    for score in scores:
        if score.dice is not None:
            title = f"{score.structure or 'structure'} ({score.size_unit}, {score.basis})"
            groups.setdefault(title, []).append(score)
    return groups


def list_group_caveats(scores: Sequence[EvaluationScore]) -> list[str]:
    """Return the notes of `scores`, each with the number of rows that it applies to."""
    counts: dict[str, int] = {}
    for note in (note for score in scores for note in score.notes):
        counts[note] = counts.get(note, 0) + 1
    return [f"{count:,} of {len(scores):,}: {note}" for note, count in counts.items()]


def compute_score(
    case_name: str,
    series: Series,
    result: Outlined,
    reference: Outlined | None,
    phase: int,
    surface_tolerance: float = DEFAULT_SURFACE_TOLERANCE,
) -> EvaluationScore:
    """Score `result` in `phase`. `reference` is unknown if None, and empty if it has no outlines."""
    result_outlines = _get_phase_outlines(result.active_outlines, phase)
    reference_outlines = _get_phase_outlines(reference.active_outlines if reference else {}, phase)
    scale = _find_scale(series, phase, result_outlines, reference_outlines)
    slice_widths = None if scale.basis is LengthBasis.PIXELS else series.slice_widths
    slice_factors = np.ones(series.slice_count) if slice_widths is None else slice_widths / 1000  # mm² to ml
    voxel_sizes = scale.width * scale.height * slice_factors
    result_labels = rasterize_slices(result_outlines, series.shape)
    reference_labels = rasterize_slices(reference_outlines, series.shape)
    overlap = replace(
        result_labels, mask=result_labels.mask & reference_labels.extract_box(result_labels.box)
    )
    size, reference_size, overlap_size = (
        float(np.count_nonzero(labels.mask, axis=(1, 2)) @ voxel_sizes[labels.box[0]])
        for labels in (result_labels, reference_labels, overlap)
    )
    provisional = has_unreviewed_outlines(reference_outlines.values())
    notes = [*series.notes, *result.notes, *(reference.notes if reference else ())]
    if provisional:
        notes += ["The reference is unreviewed.", *list_review_reasons(reference_outlines.values())]
    score = EvaluationScore(
        case=case_name,
        structure=(reference or result).name,
        phase=phase,
        status=_get_status(size, reference_size) if reference else ScoreStatus.NO_REFERENCE,
        surface_tolerance=surface_tolerance,
        distance_unit=scale.unit,
        size=size,
        reference_size=reference_size if reference else None,
        size_unit=f"{scale.unit}2" if slice_widths is None else "ml",
        basis=scale.basis.value,
        provisional=provisional,
        notes=tuple(dict.fromkeys(notes)),
    )
    if score.status in (ScoreStatus.NO_REFERENCE, ScoreStatus.BOTH_EMPTY):
        return score
    dice = 2 * overlap_size / (size + reference_size)
    score = replace(score, dice=dice, jaccard=dice / (2 - dice), surface_dice=0.0)
    if score.status is not ScoreStatus.COMPARED:
        return score
    distances, distance_notes = _measure_distances(
        series, scale, (result_outlines, reference_outlines), (result_labels, reference_labels)
    )
    score = replace(score, notes=(*score.notes, *distance_notes))
    if distances is None:
        return score
    return replace(
        score,
        surface_dice=distances.compute_surface_dice(surface_tolerance),
        mean_distance=distances.mean,
        hausdorff_95=distances.hausdorff_95,
        hausdorff=distances.hausdorff,
    )


def _get_phase_outlines(outlines: Mapping[ImageIndex, Outline], phase: int) -> dict[int, Outline]:
    return {z: outline for (z, outline_phase), outline in outlines.items() if outline_phase == phase}


def _find_scale(series: Series, phase: int, *sides: OutlinesBySlice) -> PixelScale:
    contours = [
        contour for outlines in sides for outline in outlines.values() for contour in outline.contours
    ]
    if not contours:
        return PixelScale.from_spacing(series.first_image_info.spacing)
    return PixelScale.from_series(series, (min(z for outlines in sides for z in outlines), phase), *contours)


def _get_status(size: float, reference_size: float) -> ScoreStatus:
    if reference_size:
        return ScoreStatus.COMPARED if size else ScoreStatus.MISSED
    return ScoreStatus.FALSE_POSITIVE if size else ScoreStatus.BOTH_EMPTY


def _measure_distances(
    series: Series,
    scale: PixelScale,
    outlines: tuple[OutlinesBySlice, OutlinesBySlice],
    labels: tuple[LabelVolume, LabelVolume],
) -> tuple[BoundaryDistances | None, tuple[str, ...]]:
    """Return distances between surfaces if the outlines span slices of a volume, and the notes on them."""
    result, reference = outlines
    is_planar = len(result.keys() | reference.keys()) == 1
    geometry, _ = compute_measurement_grid(series)
    if geometry and not is_planar:
        return BoundaryDistances.from_label_volumes(*labels, geometry), ()
    pairs = [(result[z], reference[z]) for z in sorted(result.keys() & reference.keys())]
    note = "The stack has no voxel size, so distances are in-plane, on the slices that both sides outline."
    distances = BoundaryDistances.from_outline_pairs(pairs, scale) if pairs else None
    return distances, () if is_planar else (note,)
