"""The caveats that accompany the numbers and the files that are derived from outlines."""

from collections.abc import Collection, Iterable

from wormtrail.core.model.outline import Outline, ReviewStatus


def merge_notes(*groups: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct, non-empty notes of `groups`, in order."""
    return tuple(dict.fromkeys(note for group in groups for note in group if note))


def list_review_reasons(outlines: Iterable[Outline]) -> tuple[str, ...]:
    """Return the distinct reasons of the `outlines` that need review."""
    return merge_notes(outline.reason for outline in outlines if outline.status is ReviewStatus.NEEDS_REVIEW)


def list_outline_notes(outlines: Collection[Outline]) -> tuple[str, ...]:
    """Return the distinct import notes and review reasons of `outlines`."""
    return merge_notes(*(outline.origin.notes for outline in outlines), list_review_reasons(outlines))
