"""Propagating outlines from a few images of a series to the others."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.model.example import Example
from wormtrail.core.model.outline import Method, Outline, OutlineOrigin, OutlineSource
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from wormtrail.core.priors.prior import Prior

_TEMPORARY_PRIOR_TRAINING_SCALE = 0.3
_MAX_TEMPORARY_EXAMPLE_COUNT = 20


@dataclass(frozen=True, eq=False)
class PropagationJob:
    """All inputs of one propagation. Without an appearance model, a temporary prior learns from `anchors`."""

    series: Series
    anchors: Mapping[ImageIndex, tuple[Contour, ...]]
    """The contours of each outline to start from, by (slice, phase)."""
    prior: PriorSnapshot
    slice_range: range | None = None
    """None selects all slices. Likewise, `phase_range=None` selects all phases."""
    phase_range: range | None = None
    default_review_reason: str = ""
    """The review reason for results that have none. If empty, those results are not marked for review."""
    detects_ends: bool = True
    """If false, every image in the ranges gets a proposal."""

    def iter_outlines(
        self, progress: ProgressCallback = ignore_progress
    ) -> Iterator[tuple[ImageIndex, Outline]]:
        """Return an iterator of proposals for the other images within the ranges, until the structure ends.

        All computation happens during iteration. The imports do not, so a caller that times the iteration
        excludes them.
        """
        # Deferred, because importing numba is slow.
        from wormtrail.core.segment.propagation.propagator import ContourPropagator

        def generate_outlines() -> Iterator[tuple[ImageIndex, Outline]]:
            if not self.anchors:
                raise WormtrailError("Propagation needs at least one outline to start from.")
            series = self.series
            prior = load_or_train_prior(series, self.anchors, self.prior, progress)
            slice_range = range(series.slice_count) if self.slice_range is None else self.slice_range
            phase_range = range(series.phase_count) if self.phase_range is None else self.phase_range
            propagator = ContourPropagator(
                series, prior, slice_range, phase_range, progress, self.detects_ends
            )
            origin = OutlineOrigin(OutlineSource.PROPAGATED, Method.AUTO, self.prior.id)
            for index, result in propagator.iter_results(self.anchors):
                yield (
                    index,
                    replace(result, reason=result.reason or self.default_review_reason).outline(origin),
                )

        return generate_outlines()


def check_clicked_anchor(
    series: Series, index: ImageIndex, outline: Outline, snapshot: PriorSnapshot
) -> Outline:
    """Return the clicked `outline`, or a replacement if it is flagged and nearby slices contradict it."""
    from wormtrail.core.segment.propagation.click_check import find_click_alternative  # imports numba

    prior, click = snapshot.load(), outline.origin.click
    if not (outline.reason and click and prior and prior.appearance and outline.origin.method is Method.AUTO):
        return outline
    result = find_click_alternative(series, prior, index, click, outline)
    return result.outline(outline.origin) if result else outline


def load_or_train_prior(
    series: Series,
    anchors: Mapping[ImageIndex, tuple[Contour, ...]],
    snapshot: PriorSnapshot,
    progress: ProgressCallback,
) -> Prior:
    """Return the prior of `snapshot` if it has an appearance model, or else one learned from `anchors`."""
    if (prior := snapshot.load()) and prior.appearance:
        return prior
    from wormtrail.core.training.build import build_prior  # imports numba

    indices = sorted(anchors)[:: math.ceil(len(anchors) / _MAX_TEMPORARY_EXAMPLE_COUNT)]
    examples = [Example(series.image(*index), anchors[index]) for index in indices]
    return build_prior(examples, progress, training_scale=_TEMPORARY_PRIOR_TRAINING_SCALE)
