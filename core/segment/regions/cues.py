"""The cues that rank proposals. None depends on the anatomy, the modality or the intensity range."""

from enum import IntEnum

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.segment.regions.polygons import VERTEX_COUNT, compute_vertex_normal, fill_polygon

# The gradient magnitude that regularizes ratios, in the intensity unit of a `ScaleLevel`.
_EPSILON = 0.02
# The distances outside a polygon at which the next edge and the surroundings are sampled, in pixels.
_OUTER_EDGE_OFFSET = 2.5
_SURROUNDINGS_OFFSET = 5.0


class Cue(IntEnum):
    """The columns of a cue matrix. `measure_image_cues` fills those up to `BENDING`."""

    ALIGNMENT = 0
    """The mean sixth power of the cosine between the gradient and the boundary's normal."""
    BODY_OUTLINE = 1
    """`BACKGROUND` times the log ratio of the interior's RMS gradient to its typical gradient.

    The outline of the body has both background outside and edges inside.
    """
    EDGE_VARIATION = 2
    """The coefficient of variation of the boundary's gradient."""
    OUTER_EDGE = 3
    """The gradient of the boundary's polarity just outside it, which indicates that the region continues."""
    REGION_CONTRAST = 4
    """The intensity difference from the surroundings relative to the interior's spread, saturated at 1."""
    BACKGROUND = 5
    """The squared fraction of the surroundings that is as dark as the background; 0 for a small region."""
    CONCAVITY = 6
    BENDING = 7
    BORDER = 8
    """The fraction of the boundary on the image's border."""
    RESOLUTION = 9
    """The log radius in the pixels of its level. It offsets the higher `ALIGNMENT` at a coarse resolution."""
    CLOSED_PATH = 10
    """1 for a closed minimal path, whose `ALIGNMENT` is optimized and therefore overestimated."""
    SIZE_DEVIATION = 11
    """The squared log ratio of the radius to a typical fraction of the image's size."""
    CLICK_NEAR_BOUNDARY = 12
    """0 for a click that is well inside, and 1 for a click on the boundary."""
    BOX_ERROR = 13
    """The sum of the squared relative differences between the bounding box and the dragged one."""
    ELLIPTICITY = 14
    """1 for an ellipse, falling to 0 with the distance from the fitted ellipse."""


# Plain integers for the kernel.
(
    _ALIGNMENT,
    _BODY_OUTLINE,
    _EDGE_VARIATION,
    _OUTER_EDGE,
    _REGION_CONTRAST,
    _BACKGROUND,
    _CONCAVITY,
    _BENDING,
) = range(8)


@compile_kernel
def _find_nearest_pixel(pixels: Float32Array, x: float, y: float) -> tuple[int, int]:
    return int(min(max(y + 0.5, 0.0), pixels.shape[0] - 1)), int(min(max(x + 0.5, 0.0), pixels.shape[1] - 1))


@compile_kernel
def _measure_interior(
    pixels: Float32Array, gradients: Float32Array, polygon: Contour
) -> tuple[float, float, float]:
    """Return the mean, standard deviation and log RMS-to-typical gradient ratio inside `polygon`."""
    left, top = polygon[:, 0].min() - 2, polygon[:, 1].min() - 2
    mask = np.empty(
        (int(polygon[:, 1].max() - top) // 2 + 3, int(polygon[:, 0].max() - left) // 2 + 3), np.bool_
    )
    fill_polygon(polygon, left, top, 2.0, mask)
    weight_sum, value_sum, square_sum, gradient_root_sum, gradient_square_sum = 1e-9, 0.0, 0.0, 0.0, 0.0
    for y in range(1, mask.shape[0] - 1):
        for x in range(1, mask.shape[1] - 1):
            if mask[y, x]:
                # Samples next to the boundary matter only in a region too thin to have others.
                is_deep = mask[y - 1, x] & mask[y + 1, x] & mask[y, x - 1] & mask[y, x + 1]
                weight = 1.0 if is_deep else 0.002
                row, column = _find_nearest_pixel(pixels, left + 2 * x, top + 2 * y)
                value = np.float64(pixels[row, column])
                squared_gradient = gradients[row, column, 0] ** 2 + gradients[row, column, 1] ** 2
                weight_sum += weight
                value_sum += weight * value
                square_sum += weight * value * value
                gradient_root_sum += weight * np.sqrt(np.sqrt(squared_gradient))
                gradient_square_sum += weight * squared_gradient
    rms_gradient, typical_gradient = (
        np.sqrt(gradient_square_sum / weight_sum),
        (gradient_root_sum / weight_sum) ** 2,
    )
    interior_edges = np.log((rms_gradient + 5 * _EPSILON) / (typical_gradient + 5 * _EPSILON))
    mean = value_sum / weight_sum
    return mean, np.sqrt(max(square_sum / weight_sum - mean * mean, 0.0)), interior_edges


@compile_kernel
def measure_image_cues(
    pixels: Float32Array,
    gradients: Float32Array,
    normalized_gradients: Float32Array,
    background_threshold: float,
    min_gradient: float,
    polygons: FloatArray,
    cues: FloatArray,
) -> None:
    """Add the cues up to `Cue.BENDING` to the rows of `cues`, which must be zero. See `ScaleLevel`.

    A boundary whose mean gradient is below `min_gradient` gets no `Cue.ALIGNMENT`.
    """
    for index in range(len(polygons)):
        polygon, sums = polygons[index], cues[index]
        mean, deviation, interior_edges = _measure_interior(pixels, gradients, polygon)
        flux_sum, strength_sum, square_sum = 0.0, 0.0, 0.0
        previous_x, previous_y = compute_vertex_normal(polygon, VERTEX_COUNT - 1)
        for i in range(VERTEX_COUNT):
            x, y = polygon[i, 0], polygon[i, 1]
            normal_x, normal_y = compute_vertex_normal(polygon, i)
            row, column = _find_nearest_pixel(pixels, x, y)
            gradient_x, gradient_y = gradients[row, column, 0], gradients[row, column, 1]
            strength = abs(gradient_x * normal_x + gradient_y * normal_y)
            strength_sum, square_sum = strength_sum + strength, square_sum + strength * strength
            sums[_ALIGNMENT] += (strength / (np.sqrt(gradient_x**2 + gradient_y**2) + _EPSILON)) ** 6
            flux_sum += (
                normalized_gradients[row, column, 0] * normal_x
                + normalized_gradients[row, column, 1] * normal_y
            )

            row, column = _find_nearest_pixel(
                pixels, x + _OUTER_EDGE_OFFSET * normal_x, y + _OUTER_EDGE_OFFSET * normal_y
            )
            sums[_OUTER_EDGE] += (
                normalized_gradients[row, column, 0] * normal_x
                + normalized_gradients[row, column, 1] * normal_y
            )

            row, column = _find_nearest_pixel(
                pixels, x + _SURROUNDINGS_OFFSET * normal_x, y + _SURROUNDINGS_OFFSET * normal_y
            )
            difference = abs(pixels[row, column] - mean)
            sums[_REGION_CONTRAST] += difference / np.sqrt(difference**2 + (2 * deviation + _EPSILON) ** 2)
            sums[_BACKGROUND] += pixels[row, column] < background_threshold

            turn = previous_x * normal_y - previous_y * normal_x
            sums[_CONCAVITY] += max(-turn, 0.0)
            sums[_BENDING] += turn * turn
            previous_x, previous_y = normal_x, normal_y
        for cue in range(_BENDING + 1):
            sums[cue] /= VERTEX_COUNT
        mean_strength = strength_sum / VERTEX_COUNT
        sums[_ALIGNMENT] *= mean_strength >= min_gradient
        sums[_EDGE_VARIATION] = np.sqrt(max(square_sum / VERTEX_COUNT - mean_strength**2, 0.0)) / (
            mean_strength + _EPSILON
        )
        sums[_BACKGROUND] **= 2
        sums[_BODY_OUTLINE] = sums[_BACKGROUND] * interior_edges
        sums[_OUTER_EDGE] *= np.sign(flux_sum)
        sums[_BENDING] = np.sqrt(sums[_BENDING])
