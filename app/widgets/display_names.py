"""Display names and colors of the segmentation methods and review statuses."""

from collections import Counter

from wormtrail.app.widgets import theme
from wormtrail.core.model.outline import Method, ReviewStatus

METHOD_NAMES = {Method.AUTO: "Auto", Method.WORM: "Worm", Method.SHRAC: "ShRAC"}
STATUS_STYLES = {
    ReviewStatus.PROPOSED: ("Proposed", theme.ACCENT),
    ReviewStatus.NEEDS_REVIEW: ("Needs review", theme.WARNING),
    ReviewStatus.ACCEPTED: ("Accepted", theme.SUCCESS),
    ReviewStatus.REJECTED: ("Rejected", theme.MUTED),
}
"""The display name and color of each status."""
_COUNT_SUFFIXES = {
    ReviewStatus.NEEDS_REVIEW: "to review",
    ReviewStatus.PROPOSED: "proposed",
    ReviewStatus.ACCEPTED: "accepted",
}


def format_status_counts(counts: Counter[ReviewStatus]) -> list[tuple[str, str]]:
    """Return (text, color) for each nonzero count, such as "3 to review", in order of review priority."""
    return [
        (f"{counts[status]:,} {suffix}", STATUS_STYLES[status][1])
        for status, suffix in _COUNT_SUFFIXES.items()
        if counts[status]
    ]
