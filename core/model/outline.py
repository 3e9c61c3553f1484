"""The contours of one structure on one image, with their origin and review status."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Self

from wormtrail.core.geometry.arrays import Contour, Point


class Method(StrEnum):
    AUTO = "auto"
    WORM = "worm"
    SHRAC = "shrac"


class ReviewStatus(StrEnum):
    PROPOSED = "proposed"
    NEEDS_REVIEW = "needs_review"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


class OutlineSource(StrEnum):
    DRAWN = "drawn"
    IMPORTED = "imported"
    SEGMENTED = "segmented"
    PROPAGATED = "propagated"
    INTERPOLATED = "interpolated"


@dataclass(frozen=True)
class OutlineOrigin:
    source: OutlineSource
    method: Method | None = None
    prior_id: str | None = None
    click: Point | None = None
    correction_points: tuple[Point, ...] = ()
    """The boundary points that the user clicked to correct the outline."""
    notes: tuple[str, ...] = ()
    """Caveats from the import, such as resampling."""
    confidence_spread: float | None = None
    """The standard deviation of the confidence's log-odds, or None if the confidence is not calibrated."""


@dataclass(frozen=True, eq=False)
class Outline:
    contours: tuple[Contour, ...]
    """Filled by the even-odd rule, so a contour can be a hole or an island."""
    status: ReviewStatus
    origin: OutlineOrigin
    confidence: float | None = None
    vertex_confidence: tuple[float, ...] = ()
    """One value from 0 to 1 per vertex of the leading contours, in order. Empty if unknown, or edited."""
    reason: str = ""
    """The reason that the outline needs review."""
    edited: bool = False
    author: str = ""
    modified_at: datetime | None = None
    is_voxel_based: bool = False
    """Whether it was traced from pixels. `rasterise` restores them exactly, and measurements count them."""

    @property
    def is_human_made(self) -> bool:
        """Whether a person drew, imported or corrected the outline, as opposed to only accepting it."""
        return self.edited or self.origin.source in (OutlineSource.DRAWN, OutlineSource.IMPORTED)

    def defer_contours(self, compute_contours: Callable[[], tuple[Contour, ...]]) -> Self:
        """Return a copy that calls `compute_contours` whenever `contours` is read.

        Listing the statuses of a label volume's outlines then traces none of its slices.
        """
        outline = replace(self)
        del vars(outline)["contours"]
        vars(outline)["_compute_contours"] = compute_contours
        return outline

    # Hidden from type checkers, which would otherwise accept any attribute name.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name != "contours":
                raise AttributeError(f"Outline has no attribute {name!r}.")
            return self._compute_contours()
