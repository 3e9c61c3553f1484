"""The entry point to all segmentation methods, for the window, the command line and scripts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, Point
from wormtrail.core.geometry.contour import compute_signed_area, orient_clockwise
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.image import Image
from wormtrail.core.model.modality import describe_modality_mismatch
from wormtrail.core.model.outline import Method
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.assessment import assess_result
from wormtrail.core.segment.auto.method import correct_without_prior, run_auto
from wormtrail.core.segment.auto.topology import run_auto_with_topology
from wormtrail.core.segment.run import (
    Result,
    SegmentationFailed,
    SegmentationRequest,
    SegmentationRun,
    run_to_completion,
)
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.shrac.method import run_shrac
from wormtrail.core.segment.worm.method import run_worm


def resolve_method(method: Method, prior: Prior | None) -> Method:
    """Return `method`, with `Method.AUTO` resolved to the best method that `prior` supports."""
    if method is not Method.AUTO:
        return method
    if prior is None:
        return Method.WORM
    return Method.AUTO if prior.appearance else Method.SHRAC


def start_segmentation(
    image: Image,
    prior: Prior | None = None,
    click: Point | None = None,
    *,
    initial_contour: Contour | None = None,
    other_contours: Sequence[Contour] | None = None,
    correction_points: tuple[Point, ...] = (),
    inside_points: tuple[Point, ...] = (),
    outside_points: tuple[Point, ...] = (),
    settings: Settings | None = None,
    emit_steps: bool = True,
    estimate_overlap: bool = True,
) -> SegmentationRun:
    """Yield the search steps and return the result, all in image pixels. See `segment_image`."""
    points = (*correction_points, *inside_points, *outside_points)
    _validate_inputs(image, points if click is None else (click, *points))
    settings = settings or Settings()
    method = resolve_method(settings.method, prior)
    if correction_points and (settings.method is not Method.AUTO or initial_contour is None):
        raise WormtrailError("Correction points require an initial contour and the auto method.")
    if (inside_points or outside_points) and prior is not None:
        raise WormtrailError("Inside and outside points apply only without a prior.")
    if initial_contour is not None and not abs(compute_signed_area(initial_contour)) >= 1:
        raise WormtrailError(
            t"The initial contour encloses an area of {abs(compute_signed_area(initial_contour)):.2g} "
            t"square pixels, but the minimum is 1."
        )
    view = CanonicalView(image)
    if initial_contour is not None:
        initial_contour = orient_clockwise(view.from_pixels(initial_contour))
    if other_contours is not None:
        other_contours = [orient_clockwise(view.from_pixels(contour)) for contour in other_contours]
    request = SegmentationRequest(
        view,
        prior,
        click=None if click is None else view.from_pixels(click),
        initial_contour=initial_contour,
        correction_points=view.from_pixels(np.array(correction_points)) if correction_points else None,
        emit_steps=emit_steps,
        other_contours=None if other_contours is None else tuple(other_contours),
        boundary_cost=settings.boundary_cost,
        inside_points=view.from_pixels(np.reshape(inside_points, (-1, 2))),
        outside_points=view.from_pixels(np.reshape(outside_points, (-1, 2))),
    )
    if correction_points and method is not Method.AUTO:
        return correct_without_prior(request).apply_transform(view.to_pixels)
    match method:
        case Method.WORM:
            run = run_worm(request, settings.worm)
        case Method.SHRAC:
            run = run_shrac(request, settings.shrac)
        case Method.AUTO if prior and prior.secondary_models:
            run = run_auto_with_topology(request, prior)
        case Method.AUTO:
            assert prior is not None and prior.appearance is not None
            run = run_auto(request, prior.shapes, prior.appearance)
    while True:
        try:
            step = next(run)
        except StopIteration as stop:
            result = assess_result(request, stop.value) if estimate_overlap else stop.value
            result = _flag_omitted_contours(result, method, prior)
            return _flag_modality_mismatch(result, image, prior).apply_transform(view.to_pixels)
        yield step.apply_transform(view.to_pixels)


def segment_image(
    image: Image,
    prior: Prior | None = None,
    click: Point | None = None,
    *,
    initial_contour: Contour | None = None,
    other_contours: Sequence[Contour] | None = None,
    correction_points: tuple[Point, ...] = (),
    inside_points: tuple[Point, ...] = (),
    outside_points: tuple[Point, ...] = (),
    settings: Settings | None = None,
    estimate_overlap: bool = True,
) -> Result:
    """Segment the structure of `prior` on `image`. All points are (x, y) in image pixels.

    `click` is a point inside the structure, and `initial_contour` is an (n, 2) contour to refine. With
    neither, the prior locates the structure. `correction_points` are boundary points that correct
    `initial_contour`, or the nearest of its holes and components `other_contours` if the prior models any.
    `estimate_overlap=False` skips `assess_result`, and leaves the method's own uncalibrated confidence.
    Without a prior, the result contains `inside_points` and excludes `outside_points`, and resembles
    `initial_contour` elsewhere.

    Raises `SegmentationFailed` if no contour is found, and `WormtrailError` for an invalid request.
    """
    return run_to_completion(
        start_segmentation(
            image,
            prior,
            click,
            initial_contour=initial_contour,
            other_contours=other_contours,
            correction_points=correction_points,
            inside_points=inside_points,
            outside_points=outside_points,
            settings=settings,
            emit_steps=False,
            estimate_overlap=estimate_overlap,
        )
    )


def _flag_omitted_contours(result: Result, method: Method, prior: Prior | None) -> Result:
    if method is Method.AUTO or not (prior and prior.secondary_models):
        return result
    return replace(result, reason="The examples have holes or several parts, which only auto can find.")


def _flag_modality_mismatch(result: Result, image: Image, prior: Prior | None) -> Result:
    """Mark `result` for review if the modality of `image` differs from that of all examples.

    The confidence does not detect this: a fetal head prior scores highly on an adult skull in MR.
    """
    reason = describe_modality_mismatch(image.modality, (prior and prior.modalities) or ())
    return replace(result, reason=reason) if reason else result


def _validate_inputs(image: Image, clicks: tuple[Point, ...]) -> None:
    rows, columns = image.shape
    for x, y in clicks:
        if not image.contains_point((x, y)):
            raise WormtrailError(
                t"The click at {x:.0f}, {y:.0f} is outside the image of {columns} x {rows} pixels."
            )
    # The middle row is rarely constant, which avoids scanning the whole image.
    if not np.ptp(image.pixels[rows // 2]) and not np.ptp(image.pixels):
        raise SegmentationFailed(t"The image is blank: all its pixels have the value {image.pixels[0, 0]:g}.")
