"""The reasons for which propagation marks an outline for review. This module imports no numba."""

LARGE_END_REASON = "The outline is still large where propagation ended. Verify this image and the next."
DISCONTINUITY_REASON = "The contour differs markedly from the adjacent one."
ANCHOR_REVIEW_REASON = "It began from an outline that needs review."
