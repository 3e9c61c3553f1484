"""Containment of a structure in its parent. User-owned outlines take precedence over proposals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.editing import regions
from wormtrail.core.messages import Message
from wormtrail.core.model.outline import Outline, OutlineSource, ReviewStatus
from wormtrail.core.project.records import Structure, VolumeRecord

# The tolerance for the rounding error that remains after clipping, in square pixels.
_AREA_TOLERANCE = 1e-4
# The maximum relative change of a proposal's area, above which one of the two outlines needs review.
_MAX_AREA_CHANGE_FRACTION = 0.05


def is_user_owned(outline: Outline | VolumeRecord) -> bool:
    """Return whether the user drew, edited or accepted `outline`, and has not rejected it."""
    if outline.status is ReviewStatus.REJECTED:
        return False
    return (
        outline.status is ReviewStatus.ACCEPTED
        or outline.edited
        or outline.origin.source is OutlineSource.DRAWN
    )


def enforce_nesting(
    structures: Sequence[Structure], outlines: Mapping[str, Outline], last_edited_id: str
) -> dict[str, Outline]:
    """Return the `outlines` of one image that must change to satisfy nesting, by structure ID.

    If both outlines of a pair are user-owned, that of `last_edited_id` is changed. Raises `WormtrailError` if
    that outline does not overlap the other.
    """
    structures_by_id = {structure.id: structure for structure in structures}
    updated = dict(outlines)
    pairs = [
        (structure.id, structure.parent_id)
        for structure in structures
        if structure.id in updated and structure.parent_id and structure.parent_id in updated
    ]
    pairs.sort(key=lambda pair: _get_nesting_depth(structures_by_id, pair[0]))
    for inner_id, outer_id in reversed(pairs):
        can_expand_outer = outer_id == last_edited_id or not is_user_owned(updated[outer_id])
        if (
            is_user_owned(updated[inner_id])
            and can_expand_outer
            and _violates_nesting(updated[inner_id], updated[outer_id])
        ):
            are_disjoint = not regions.clip_to_outer(updated[inner_id].contours, updated[outer_id].contours)
            expanded = (
                ()
                if are_disjoint
                else regions.expand_to_enclose(updated[inner_id].contours, updated[outer_id].contours)
            )
            updated[outer_id] = _replace_contours(
                updated[outer_id], expanded, structures_by_id[inner_id], structures_by_id[outer_id]
            )
    for inner_id, outer_id in pairs:
        if _violates_nesting(updated[inner_id], updated[outer_id]):
            clipped = regions.clip_to_outer(updated[inner_id].contours, updated[outer_id].contours)
            updated[inner_id] = _replace_contours(
                updated[inner_id], clipped, structures_by_id[inner_id], structures_by_id[outer_id]
            )
    return {
        structure_id: outline
        for structure_id, outline in updated.items()
        if outline is not outlines[structure_id]
    }


def _get_nesting_depth(structures_by_id: Mapping[str, Structure], structure_id: str | None) -> int:
    return (
        0
        if structure_id is None
        else 1 + _get_nesting_depth(structures_by_id, structures_by_id[structure_id].parent_id)
    )


def _violates_nesting(inner: Outline, outer: Outline) -> bool:
    both_active = ReviewStatus.REJECTED not in (inner.status, outer.status)
    return both_active and regions.compute_area_outside(inner.contours, outer.contours) > _AREA_TOLERANCE


def _replace_contours(
    outline: Outline, contours: regions.Contours, inner: Structure, outer: Structure
) -> Outline:
    is_protected = is_user_owned(outline)
    if not contours:
        message = Message(
            t'"{inner.name}" must lie inside "{outer.name}", but their outlines do not overlap.'
        )
        if is_protected:
            raise WormtrailError(message)
        return replace(outline, status=ReviewStatus.REJECTED, reason=str(message))
    reshaped = replace(outline, contours=contours, vertex_confidence=(), is_voxel_based=False)
    old_area, new_area = (
        regions.compute_enclosed_area(outline.contours),
        regions.compute_enclosed_area(contours),
    )
    if is_protected or abs(new_area - old_area) <= _MAX_AREA_CHANGE_FRACTION * old_area:
        return reshaped
    reason = f'The outline was reshaped to keep "{inner.name}" inside "{outer.name}".'
    return replace(reshaped, status=ReviewStatus.NEEDS_REVIEW, reason=reason)
