"""The review state and review order of a project's cases."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.confidence import OverlapEstimate, find_lowest_estimate
from wormtrail.core.model.outline import Outline, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.measurement import build_measurement_input
from wormtrail.core.project.nesting import is_user_owned
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import OutlineKey, Place, VolumeKey
from wormtrail.core.project.state import get_complete_structures


class ReviewStage(IntEnum):
    """The review stage of a case, in descending order of review priority."""

    NOT_FOUND = 0
    """Segmentation failed for a structure."""
    NEEDS_REVIEW = 1
    PROPOSED = 2
    PARTIAL = 3
    """All outlines are reviewed, but a structure may extend to images that have no outline."""
    PENDING = 4
    """A structure has not been segmented or propagated yet."""
    EMPTY = 5
    """There is no outline, and no prior to propose one."""
    UNREADABLE = 6
    DONE = 7


REVIEWABLE_STAGES = (ReviewStage.NEEDS_REVIEW, ReviewStage.PROPOSED)
"""The stages in which all proposals have been computed, and some are unreviewed."""


@dataclass(frozen=True)
class CaseReviewState:
    stage: ReviewStage
    confidence: float | None = None
    """The minimum confidence of the unreviewed outlines."""
    estimate: OverlapEstimate | None = None
    """The minimum calibrated estimate of the unreviewed outlines."""
    missing_structures: tuple[str, ...] = ()
    """The IDs of the expected structures that have no outline, or only proposals of an earlier prior."""
    partial_structures: tuple[str, ...] = ()
    """The IDs of the structures that are not known to be outlined through the whole series."""
    unpropagated_structures: tuple[str, ...] = ()
    """The IDs of the expected `partial_structures` whose proposals have not been propagated yet."""


def compute_review_state(
    project: Project,
    case_id: str,
    expected_ids: Collection[str],
    failure_stage: ReviewStage | None = None,
    propagated_ids: Collection[str] = (),
) -> CaseReviewState:
    """Return the case's review state.

    `failure_stage` applies if segmenting `expected_ids` failed. `propagated_ids` are the structures whose
    propagation has been attempted.
    """
    outlines = {
        structure.id: project.outlines.get_for_series(structure.id, case_id)
        for structure in project.structures.list_all()
    }
    missing_ids = tuple(
        structure_id
        for structure_id in expected_ids
        if not outlines[structure_id] or has_outdated_proposals(project, structure_id, case_id)
    )
    partial_ids = tuple(
        structure_id
        for structure_id, group in outlines.items()
        if _is_partial(project, structure_id, case_id, group)
        and structure_id not in get_complete_structures(project, case_id)
    )
    unpropagated_ids = tuple(
        structure_id
        for structure_id in partial_ids
        if structure_id in expected_ids
        and structure_id not in (*propagated_ids, *missing_ids)
        and not any(map(is_user_owned, outlines[structure_id].values()))
    )
    unreviewed = get_unreviewed_outlines(project, case_id).values()
    if failure_stage is ReviewStage.UNREADABLE and (missing_ids or unreviewed):
        stage = ReviewStage.UNREADABLE
    elif unpropagated_ids:
        stage = ReviewStage.PENDING
    elif missing_ids:
        stage = ReviewStage.PENDING if failure_stage is None else failure_stage
    elif unreviewed:
        needs_review = any(outline.status is ReviewStatus.NEEDS_REVIEW for outline in unreviewed)
        stage = ReviewStage.NEEDS_REVIEW if needs_review else ReviewStage.PROPOSED
    elif partial_ids:
        stage = ReviewStage.PARTIAL
    else:
        stage = ReviewStage.DONE if any(outlines.values()) else ReviewStage.EMPTY
    confidence = min(
        (outline.confidence for outline in unreviewed if outline.confidence is not None), default=None
    )
    estimate = find_lowest_estimate(unreviewed)
    return CaseReviewState(stage, confidence, estimate, missing_ids, partial_ids, unpropagated_ids)


def sort_by_review_priority(states: Mapping[str, CaseReviewState]) -> list[str]:
    """Return the case IDs in `states`, sorted by stage and then by ascending confidence."""
    return sorted(states, key=lambda case_id: (states[case_id].stage, states[case_id].confidence or 0))


def get_unreviewed_outlines(project: Project, case_id: str) -> dict[OutlineKey, Outline]:
    """Return the case's unreviewed outlines in structure and image order, if measurements include them."""
    case_input = build_measurement_input(project, case_id)
    return {
        OutlineKey(structure.id, Place(case_id, *index)): outline
        for structure, measured in zip(project.structures.list_all(), case_input.structures, strict=True)
        for index, outline in sorted(measured.outlines.items())
        if outline.status in UNREVIEWED_STATUSES and case_input.is_included(measured, index)
    }


def find_outline_needing_review(project: Project, place: Place) -> OutlineKey | None:
    """Return the key of an outline that needs review: at `place`, or else the first in its case.

    For a label volume on other slices than `place`, the key is that of its middle slice.
    """
    keys = [
        key
        for key, outline in get_unreviewed_outlines(project, place.case).items()
        if outline.status is ReviewStatus.NEEDS_REVIEW
    ]
    key = min(keys, key=lambda key: key.place != place, default=None)
    if key and key.place != place and (record := project.volumes.get_record(key.volume_key)):
        return key.volume_key.get_outline_key(record.middle_slice_index)
    return key


def has_outdated_proposals(project: Project, structure_id: str, case_id: str) -> bool:
    """Return whether all of the structure's outlines in the case are automatic proposals of an old prior."""
    prior = project.priors.get_record(structure_id)
    outlines = project.outlines.get_for_series(structure_id, case_id).values()
    if not (prior and outlines):
        return False
    return all(
        outline.status in UNREVIEWED_STATUSES
        and outline.origin.prior_id not in (None, prior.id)
        and not (outline.edited or outline.origin.click or outline.origin.correction_points)
        for outline in outlines
    ) and not any(
        key.structure_id == structure_id and record.inside_clicks
        for key, record in project.volumes.list_case_records(case_id)
    )


def delete_outdated_proposals(project: Project, case_id: str, structure_ids: Collection[str]) -> None:
    """Delete the outlines of each of `structure_ids` that `has_outdated_proposals` in the case."""
    with project.step("Delete the outdated proposals", undoable=False):
        for structure_id in structure_ids:
            if not has_outdated_proposals(project, structure_id, case_id):
                continue
            for volume_key, _ in project.volumes.list_case_records(case_id):
                if volume_key.structure_id == structure_id:
                    project.volumes.delete(volume_key)
            for index in project.outlines.get_for_series(structure_id, case_id):
                project.outlines.delete(structure_id, Place(case_id, *index))


def accept_case(project: Project, case_id: str) -> None:
    """Accept the proposals on all images of the case, or raise `WormtrailError` if any needs review.

    Only edited proposals can become examples, because the others add no information to the prior.
    """
    require_no_flagged_outline(project, Place(case_id))
    with project.step("Accept"):
        for key, outline in get_unreviewed_outlines(project, case_id).items():
            project.outlines.accept(*key, as_example=None if outline.edited else False)


def require_no_flagged_outline(project: Project, place: Place) -> None:
    """Raise `WormtrailError` if `find_outline_needing_review` returns an outline for `place`."""
    if key := find_outline_needing_review(project, place):
        name = project.structures[key.structure_id].name
        raise WormtrailError(
            t'"{name}" needs review. Correct it, accept it with Ctrl+Enter, or reject it with Delete.'
        )


def _is_partial(
    project: Project, structure_id: str, case_id: str, outlines: Mapping[ImageIndex, Outline]
) -> bool:
    """Return whether `outlines` omit images of the case, and no import or whole-series method explains it."""
    active = {
        index: outline for index, outline in outlines.items() if outline.status is not ReviewStatus.REJECTED
    }
    grid = project.cases[case_id].grid
    slice_count, phase_count = len(grid), len(grid[0])
    sources = {outline.origin.source for outline in active.values()}
    if not active or len(outlines) == slice_count * phase_count or OutlineSource.IMPORTED in sources:
        return False
    is_segmented_in_3d = any(
        outline.is_voxel_based and outline.origin.source is OutlineSource.SEGMENTED
        for outline in active.values()
    )
    slice_indices, phase_indices = map(set, zip(*active, strict=True))
    if len(slice_indices) < min(slice_count, 2) or len(phase_indices) < min(phase_count, 2):
        return True
    if is_segmented_in_3d or OutlineSource.PROPAGATED in sources:
        return False
    # An accepted 3D draft has the source DRAWN, but it is a volume example.
    return not all(project.examples.has_volume(VolumeKey(structure_id, case_id, p)) for p in phase_indices)
