"""Segmenting one structure on one image.

The methods import numba, which is slow, so they are imported only when a job runs.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, Point
from wormtrail.core.geometry.contour import contains_point
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Method, Outline, OutlineOrigin, OutlineSource
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.segment.settings import Settings

if TYPE_CHECKING:
    from wormtrail.core.priors.prior import Prior
    from wormtrail.core.segment.run import Result, SegmentationStep


@dataclass(frozen=True, eq=False)
class SegmentationJob:
    """All inputs of one segmentation. It refers to no mutable state, so any thread may run it.

    Points are (x, y) in the pixels of `image`.
    """

    image: Image
    prior: PriorSnapshot
    settings: Settings = field(default_factory=Settings)
    click: Point | None = None
    initial_contour: Contour | None = None
    correction_points: tuple[Point, ...] = ()
    revised_outline: Outline | None = None
    """The outline that the user asked to revise. `initial_contour` is one of its contours."""
    inside_points: tuple[Point, ...] = ()
    outside_points: tuple[Point, ...] = ()

    @property
    def is_correction(self) -> bool:
        return bool(self.correction_points or self.inside_points or self.outside_points)

    @property
    def other_contours(self) -> tuple[Contour, ...] | None:
        """The contours of `revised_outline` besides `initial_contour`, or None without that outline."""
        if self.revised_outline is None:
            return None
        return tuple(
            contour for contour in self.revised_outline.contours if contour is not self.initial_contour
        )

    def revise_outline(
        self, outline: Outline, initial_contour: Contour, correction_points: tuple[Point, ...] = ()
    ) -> Self:
        """Return a job that starts from `outline`. Only the auto method supports `correction_points`."""
        # A label volume's outline may trace new arrays on each access, so the job needs a fixed copy.
        contours = tuple(
            initial_contour if np.array_equal(contour, initial_contour) else contour
            for contour in outline.contours
        )
        return replace(
            self,
            settings=replace(self.settings, method=Method.AUTO) if correction_points else self.settings,
            initial_contour=initial_contour,
            correction_points=correction_points,
            revised_outline=replace(outline, contours=contours),
        )

    def correct_region(
        self, outline: Outline, point: Point, previous_job: SegmentationJob | None = None
    ) -> Self:
        """Return a job that adds the region at `point` to `outline`, or removes it if `outline` contains it.

        The job must have no prior. The inside and outside points of `previous_job` still apply.
        """
        contour, click = get_largest_contour(outline.contours), outline.origin.click
        previous_points = (previous_job.inside_points + previous_job.outside_points) if previous_job else ()
        # `contour` already satisfies the previous points, and `point` is on its wrong side.
        is_inside_by_point = {other: contains_point(contour, other) for other in previous_points}
        is_inside_by_point[point] = not contains_point(contour, point)
        return replace(
            self.revise_outline(outline, contour),
            settings=replace(self.settings, method=Method.WORM),
            click=click if click and contains_point(contour, click) else None,
            inside_points=tuple(other for other, is_inside in is_inside_by_point.items() if is_inside),
            outside_points=tuple(other for other, is_inside in is_inside_by_point.items() if not is_inside),
        )

    def run(
        self, raise_if_cancelled: Callable[[], None] = lambda: None, *, emit_steps: bool = False
    ) -> SegmentationOutcome:
        """Run the method. A `WormtrailError` is returned in the outcome, with the steps that preceded it."""
        from wormtrail.core.segment.methods import resolve_method, start_segmentation

        prior, method, steps = None, self.settings.method, list["SegmentationStep"]()
        try:
            prior = self.prior.load()
            method = resolve_method(method, prior)
            run = start_segmentation(
                self.image,
                prior,
                self.click,
                initial_contour=self.initial_contour,
                other_contours=self.other_contours,
                correction_points=self.correction_points,
                inside_points=self.inside_points,
                outside_points=self.outside_points,
                settings=self.settings,
                emit_steps=emit_steps,
            )
            while True:
                raise_if_cancelled()
                steps.append(next(run))
        except StopIteration as stop:
            return SegmentationOutcome(self, prior, method, steps, result=stop.value)
        except WormtrailError as error:
            return SegmentationOutcome(self, prior, method, steps, error=error)


@dataclass(frozen=True, eq=False)
class SegmentationOutcome:
    """The output of a `SegmentationJob`: either `result` or `error`."""

    job: SegmentationJob
    prior: Prior | None
    method: Method
    """The method that ran, which differs from the setting if the prior does not support auto."""
    steps: list[SegmentationStep]
    result: Result | None = None
    error: WormtrailError | None = None

    @property
    def candidates(self) -> tuple[Contour, ...]:
        """The method's best contour, followed by its alternatives."""
        return (self.result.contour, *self.result.alternatives) if self.result else ()

    @property
    def is_absent(self) -> bool:
        return self.get_result().is_absent

    def get_result(self) -> Result:
        """Return `result`, or raise `error`."""
        if self.error:
            raise self.error
        assert self.result
        return self.result

    def to_outline(self, candidate_index: int = 0) -> Outline:
        """Return one of `candidates` as a proposal that records its origin."""
        job, revised = self.job, self.job.revised_outline
        click = revised.origin.click if revised else job.click
        origin = OutlineOrigin(
            OutlineSource.SEGMENTED, self.method, job.prior.id, click, job.correction_points
        )
        result = self.get_result()
        if candidate_index >= len(self.candidates):
            raise WormtrailError(
                t"Candidate {candidate_index + 1} was requested, but the search found {len(self.candidates)}."
            )
        # The revised outline's holes and islands that the method does not model are preserved.
        unmodeled_contours = [
            contour
            for index, contour in enumerate(job.other_contours or (), 1)
            if index not in result.revised_indices
        ]
        outline = replace(
            result.outline(origin),
            contours=(self.candidates[candidate_index], *result.contours[1:], *unmodeled_contours),
            edited=revised is not None,
        )
        # Confidence is estimated for the best candidate only, and for a correction only by the auto method.
        if candidate_index or (job.correction_points and self.method is not Method.AUTO):
            return replace(outline, confidence=None, vertex_confidence=())
        return outline


def find_outline(
    image: Image,
    prior: Prior | None = None,
    click: Point | None = None,
    *,
    initial_contour: Contour | None = None,
    correction_points: tuple[Point, ...] = (),
    inside_points: tuple[Point, ...] = (),
    outside_points: tuple[Point, ...] = (),
    settings: Settings | None = None,
) -> Result:
    """Segment the structure of `prior` on `image`.

    `click` is an (x, y) pixel position inside the structure, and `initial_contour` is an (n, 2) contour to
    start from. With neither, the prior locates the structure. `correction_points` are boundary points that
    the result must pass through. Without a prior, the result contains `inside_points` and excludes
    `outside_points`.

    Raises `SegmentationFailed` if no contour is found, and `WormtrailError` if the arguments are invalid.
    """
    snapshot = PriorSnapshot(lambda: prior)
    job = SegmentationJob(image, snapshot, settings or Settings(), click, initial_contour, correction_points)
    job = replace(job, inside_points=tuple(inside_points), outside_points=tuple(outside_points))
    return job.run().get_result()
