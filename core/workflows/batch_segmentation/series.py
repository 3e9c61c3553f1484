"""Segmenting one structure in one series, with the computation time of each image."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from numba.core.event import install_timer

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Point
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.io.annotations.conversion import compute_contour_union
from wormtrail.core.io.tables.cases import ClickRecord
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, ImageReference, Series
from wormtrail.core.progress import ProgressCallback, iter_with_progress
from wormtrail.core.segment.propagation.review_reasons import ANCHOR_REVIEW_REASON
from wormtrail.core.workflows.batch_segmentation.targets import BatchTarget
from wormtrail.core.workflows.propagation import PropagationJob, check_clicked_anchor
from wormtrail.core.workflows.segmentation import SegmentationJob


@dataclass(frozen=True, eq=False)
class BatchAttempt:
    """The result on one image: either `outline` with `elapsed_ms`, or `error_message`."""

    index: ImageIndex | None
    """None for an error that stopped a propagation."""
    outline: Outline | None = None
    elapsed_ms: float | None = None
    error_message: str = ""


class ComputationTimer:
    """Measures wall time, excluding numba's compilation and cache loading, and decoding through `series`."""

    def __init__(self, series: Series) -> None:
        self.series = replace(series, load_image=self._load_image_untimed)
        self.elapsed_ms = 0.0
        self.has_compiled = False
        self._load_image = series.load_image

    @contextmanager
    def measure_block(self) -> Iterator[None]:
        """Set `elapsed_ms` and `has_compiled` for the `with` block."""
        compile_seconds: list[float] = []
        self.elapsed_ms = 0.0
        start_time = time.perf_counter()
        with install_timer("numba:compiler_lock", compile_seconds.append):
            yield
        self.elapsed_ms += 1000 * (time.perf_counter() - start_time - sum(compile_seconds))
        self.has_compiled = bool(compile_seconds)

    def _load_image_untimed(self, reference: ImageReference) -> Image:
        start_time = time.perf_counter()
        image = self._load_image(reference)
        self.elapsed_ms -= 1000 * (time.perf_counter() - start_time)
        return image


def segment_series(
    target: BatchTarget,
    series: Series,
    clicks: Sequence[ClickRecord],
    propagate: bool,
    progress: ProgressCallback,
) -> list[BatchAttempt]:
    """Segment the clicked images, or all images if `clicks` is empty. Return the attempts in index order.

    With `propagate`, the results are then propagated, and an empty `clicks` selects only the middle slice.
    """
    timer = ComputationTimer(series)
    attempts: list[BatchAttempt] = []
    clicks_by_image = group_clicks_by_image(series, clicks, propagate)
    for index, points in iter_with_progress(clicks_by_image.items(), progress, "Segmenting"):
        try:
            outline = _segment_image(target, timer, index, points)
            if propagate:
                outline = check_clicked_anchor(series, index, outline, target.create_snapshot())
        except WormtrailError as error:
            attempts.append(BatchAttempt(index, error_message=str(error)))
        else:
            attempts.append(BatchAttempt(index, outline, timer.elapsed_ms))
    anchors = collect_outlines(attempts)
    if propagate and anchors and series.slice_count * series.phase_count > 1:
        attempts += _propagate_anchors(target, timer, anchors, progress)
    return sorted(attempts, key=lambda attempt: attempt.index or ())


def collect_outlines(attempts: Sequence[BatchAttempt]) -> dict[ImageIndex, Outline]:
    """Return the outlines of the successful `attempts`."""
    return {attempt.index: attempt.outline for attempt in attempts if attempt.index and attempt.outline}


def group_clicks_by_image(
    series: Series, clicks: Sequence[ClickRecord], propagate: bool
) -> dict[ImageIndex, list[Point | None]]:
    """Return the click points of each image to segment. With None, the prior locates the structure."""
    if not clicks:
        indices = [index for index, _ in series.iter_image_infos()]
        middle_index = min(indices, key=lambda index: abs(index[0] - series.slice_count // 2))
        return {index: [None] for index in ([middle_index] if propagate else indices)}
    points_by_image: dict[ImageIndex, list[Point | None]] = {}
    for click in clicks:
        if click.slice is None and series.slice_count > 1:
            raise WormtrailError(
                t"The series has {series.slice_count} slices, so the click must specify a slice index."
            )
        points_by_image.setdefault((click.slice or 0, click.phase or 0), []).append(click.point)
    if propagate and len(points_by_image) < len(clicks):
        raise WormtrailError(
            "--propagate supports one click per image and structure. Give each click its own structure name."
        )
    return points_by_image


def _segment_image(
    target: BatchTarget, timer: ComputationTimer, index: ImageIndex, points: Sequence[Point | None]
) -> Outline:
    """Return the union of the results for `points`, with the status and confidence of the least reliable."""
    image = timer.series.image(*index)
    jobs = [_create_job(target, image, point) for point in points]
    # A run that loaded kernels includes import and cache initialization time, so it is a warm-up.
    for _ in range(2):
        with timer.measure_block():
            outlines = [job.run().to_outline(target.click_options.candidate_index) for job in jobs]
            contours = compute_contour_union([outline.contours for outline in outlines], image.shape)
        if not timer.has_compiled:
            break
    least_reliable = min(outlines, key=lambda outline: (not outline.reason, outline.confidence or 0))
    return replace(least_reliable, contours=contours, origin=outlines[0].origin, vertex_confidence=())


def _create_job(target: BatchTarget, image: Image, point: Point | None) -> SegmentationJob:
    options = target.click_options
    ellipse = create_ellipse(point, options.radii) if point and options.radii else None
    return SegmentationJob(
        image,
        target.create_snapshot(),
        target.settings,
        click=point if ellipse is None else None,
        initial_contour=ellipse,
        inside_points=options.inside_points,
        outside_points=options.outside_points,
    )


def _propagate_anchors(
    target: BatchTarget,
    timer: ComputationTimer,
    anchors: Mapping[ImageIndex, Outline],
    progress: ProgressCallback,
) -> Iterator[BatchAttempt]:
    needs_review = any(outline.reason for outline in anchors.values())
    job = PropagationJob(
        timer.series,
        {index: outline.contours for index, outline in anchors.items()},
        target.create_snapshot(),
        default_review_reason=ANCHOR_REVIEW_REASON if needs_review else "",
    )
    propagated_outlines = job.iter_outlines(progress)
    while True:
        try:
            with timer.measure_block():
                item = next(propagated_outlines, None)
        except WormtrailError as error:
            yield BatchAttempt(None, error_message=f"Propagation stopped: {error}")
            return
        if item is None:
            return
        index, outline = item
        yield BatchAttempt(index, outline, timer.elapsed_ms)
