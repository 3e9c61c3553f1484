"""Statistics of the image values within outlines."""

import math
from collections.abc import Iterable

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.measure.quantities import MeasurementGroup, Quantity, has_unreviewed_outlines
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.outline_voxels import compute_pixel_box, rasterize_in_box

INTENSITY_TITLE = "Intensity"
_SUV_NOTE = "SUV is normalized to body weight, in g/ml."


def measure_intensity(image: Image, outline: Outline) -> MeasurementGroup:
    """Return statistics of the unwindowed modality values of the pixels whose centers are in `outline`."""
    return measure_pooled_intensity([(image, outline)])


def measure_pooled_intensity(outlined_images: Iterable[tuple[Image, Outline]]) -> MeasurementGroup:
    """Pool the pixels of all `outlined_images` with equal weights. Undefined pixels are excluded."""
    # Each image contributes only its moments, so that memory does not grow with the structure.
    moments, outlines, units, undefined_count = [], [], set(), 0
    suv_factors: list[float | None] = []
    suv_notes: set[str] = set()
    for image, outline in outlined_images:
        if image.color_pixels is not None:
            return _create_unavailable_group("A color image has no values to measure.")
        box = compute_pixel_box(outline, shape=image.shape)
        mask = rasterize_in_box(outline, box)
        if image.undefined_pixels is not None:
            undefined_count += int(np.count_nonzero(mask & image.undefined_pixels[box]))
            mask &= ~image.undefined_pixels[box]
        if len(values := image.pixels[box][mask].astype(np.float64)):
            moments.append((len(values), values.mean(), values.var(), values.min(), values.max()))
            suv_factors.append(image.suv_factor)
            suv_notes.add(_SUV_NOTE if image.suv_factor else image.suv_unavailable_reason)
        outlines.append(outline)
        units.add(image.unit)
    if len(units) > 1:
        return _create_unavailable_group("The slices state different units for their values.")
    if not moments:
        return _create_unavailable_group(
            "No pixel in the outline has a value."
            if undefined_count
            else "The outline contains no pixel center."
        )
    unit = units.pop()
    quantities = _create_quantities("intensity", "{}", np.array(moments), unit)
    if None not in suv_factors:
        scales = np.array(suv_factors)[:, None] ** (0, 1, 2, 1, 1)
        quantities += _create_quantities("suv", "{} (SUV)", np.array(moments) * scales, "", decimals=2)
    notes = [] if unit else ["The image states no unit for its values."]
    notes += sorted(suv_notes - {"", _SUV_NOTE} if None in suv_factors else suv_notes)
    if undefined_count:
        total_count = undefined_count + sum(count for count, *_ in moments)
        notes.append(f"Pixels with no value (NaN) are excluded: {undefined_count:,} of {total_count:,}.")
    return MeasurementGroup(
        INTENSITY_TITLE, quantities, provisional=has_unreviewed_outlines(outlines), notes=tuple(notes)
    )


def _create_quantities(
    key_prefix: str, title_format: str, moments: FloatArray, unit: str, decimals: int | None = None
) -> tuple[Quantity, ...]:
    """Pool `moments`, which has the count, mean, variance, minimum and maximum of one image in each row."""
    counts, means, variances, minima, maxima = moments.T
    mean = float(np.average(means, weights=counts))
    deviation = math.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))
    decimals = decimals or (1 if max(-minima.min(), maxima.max()) >= 10 else 4)
    statistics = (
        ("mean", "Mean", mean),
        ("sd", "Standard deviation", deviation),
        ("min", "Minimum", float(minima.min())),
        ("max", "Maximum", float(maxima.max())),
    )
    return tuple(
        Quantity(f"{key_prefix}_{key}", title_format.format(title), value, unit, decimals)
        for key, title, value in statistics
    )


def _create_unavailable_group(reason: str) -> MeasurementGroup:
    return MeasurementGroup(INTENSITY_TITLE, unavailable_reason=reason)
