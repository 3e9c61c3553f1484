"""Computing and formatting the viewer's readouts: pixel values, lengths, scale and orientation."""

from functools import lru_cache

import numpy as np

from wormtrail.app.viewer.viewport import ViewOrientation, Viewport
from wormtrail.core.geometry.arrays import FloatArray, Point
from wormtrail.core.geometry.patient import Vector
from wormtrail.core.model.image import Image, LengthBasis, Spacing

# The labels of the negative and positive direction of each LPS axis.
_AXIS_LABELS = ("RL", "AP", "FH")
# Direction cosines below this threshold are omitted from an oblique direction's label.
_MIN_DIRECTION_COSINE = 0.25


def format_number(value: float) -> str:
    """Format `value` as an integer from 1,000 in magnitude, and otherwise to four significant digits."""
    return f"{round(value)}" if abs(value) >= 1000 else f"{value + 0.0:.4g}"


def format_pixel_value(image: Image, point: Point) -> str:
    """Format the position and value of the pixel at `point`. Return an empty string outside `image`."""
    x, y = (int(np.floor(coordinate + 0.5)) for coordinate in point)
    if not image.contains_point((x, y)):
        return ""
    if image.color_pixels is not None:
        return "x {}  y {}   R {}  G {}  B {}".format(x, y, *image.color_pixels[y, x])
    value = float(image.pixels[y, x])
    text = f"x {x}  y {y}   {format_number(value)} {image.unit}".rstrip()
    return f"{text}   SUV {value * image.suv_factor:.2f}" if image.suv_factor else text


def format_basis_suffix(spacing: Spacing) -> str:
    """Return the qualifier for a length whose `spacing` is at the detector or calibrated by the user."""
    return {LengthBasis.DETECTOR: " at the detector", LengthBasis.USER: ", calibrated"}.get(spacing.basis, "")


def format_length(image: Image, endpoints: FloatArray) -> str:
    """Format the distance between the (2, 2) `endpoints`: in mm if one spacing covers both, else in px."""
    delta, spacing = endpoints[1] - endpoints[0], image.get_spacing_at(endpoints)
    if spacing is None:
        return f"{np.hypot(*delta):.1f} px"
    length_mm = np.hypot(*delta * (spacing.between_columns, spacing.between_rows))
    text = f"{length_mm:.1f} mm{format_basis_suffix(spacing)}"
    if spacing.basis is LengthBasis.DETECTOR and (factor := image.magnification_factor):
        text += f", {length_mm / factor:.1f} mm corrected for magnification {factor:.3g}"
    return text


def format_angle(image: Image, points: FloatArray) -> str:
    """Format the angle at the second of the (3, 2) `points`, corrected for the pixel aspect ratio."""
    spacing = image.get_spacing_at(points)
    aspect_ratio = spacing.between_rows / spacing.between_columns if spacing else image.aspect_ratio
    first_arm, second_arm = (points[::2] - points[1]) @ (1, 1j * aspect_ratio)
    return f"{abs(np.angle(first_arm * second_arm.conjugate(), deg=True)):.1f}°"


def compute_calibrated_spacing(image: Image, endpoints: FloatArray, length_mm: float) -> Spacing:
    """Return the spacing that puts `endpoints` `length_mm` apart, preserving the pixel aspect ratio."""
    column_spacing = length_mm / float(np.hypot(*(endpoints[1] - endpoints[0]) * (1, image.aspect_ratio)))
    return Spacing(column_spacing * image.aspect_ratio, column_spacing, LengthBasis.USER)


def compute_scale_bar(image: Image, viewport: Viewport) -> tuple[float, str] | None:
    """Return (screen pixels, label) for a round length of at most a fifth of the viewport's width."""
    if image.spacing is None:
        return None
    screen_per_mm = viewport.zoom / image.spacing.between_columns
    max_length_mm = viewport.size[0] / 5 / screen_per_mm
    decade = 10 ** np.floor(np.log10(max_length_mm))
    bar_mm = max(
        mantissa * decade for mantissa in (1, 2, 5) if mantissa == 1 or mantissa * decade <= max_length_mm
    )
    text = f"{bar_mm / 10:g} cm" if bar_mm >= 10 else f"{bar_mm:g} mm"
    return bar_mm * screen_per_mm, text + format_basis_suffix(image.spacing)


def compute_orientation_labels(image: Image, viewport: Viewport) -> tuple[str, str, str, str] | None:
    """Return the patient directions at the left, top, right and bottom edges, or None if unknown."""
    return image.directions and _format_edge_labels(image.directions, viewport.orientation)


@lru_cache
def _format_edge_labels(
    directions: tuple[Vector, Vector], orientation: ViewOrientation
) -> tuple[str, str, str, str]:
    right, down = np.array(orientation) @ np.array(directions)
    return (
        format_direction(-right),
        format_direction(-down),
        format_direction(right),
        format_direction(down),
    )


def format_direction(direction: FloatArray) -> str:
    """Return the letters of an LPS unit vector, largest component first."""
    axes = [axis for axis in np.argsort(-np.abs(direction)) if abs(direction[axis]) > _MIN_DIRECTION_COSINE]
    return "".join(_AXIS_LABELS[axis][int(direction[axis] > 0)] for axis in axes)
