"""Conversion of decoded arrays to the grayscale and color arrays of an `Image`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Float32Array, Mask


def split_gray_and_color(
    values: NDArray[Any], bit_depth: int = 8
) -> tuple[Float32Array, NDArray[np.uint8] | None]:
    """Return finite gray values (rows, columns) and 8-bit RGB values (rows, columns, 3).

    `values` is a grayscale array, or an RGB array with `bit_depth` bits per channel. The RGB result is None
    if it is grayscale or if all three channels are equal.
    """
    if values.ndim == 2:
        gray = np.ascontiguousarray(values, np.float32)
        if values.dtype.kind == "f" and not (finite := np.isfinite(gray)).all():
            # Parametric maps use NaN outside the body. Display it as background.
            gray = np.where(finite, gray, gray[finite].min(initial=0))
        return gray, None
    red, green, blue = np.moveaxis(values, 2, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red.astype(np.float32), None
    gray = (red.astype(np.float32) + green + blue) / np.float32(3)
    return gray, np.ascontiguousarray(values >> max(bit_depth - 8, 0), np.uint8)


def find_undefined_pixels(values: NDArray[Any]) -> Mask | None:
    """Return where the grayscale `values` are NaN or infinite, or None if there is no such pixel."""
    if values.ndim != 2 or values.dtype.kind != "f":
        return None
    is_finite = np.isfinite(values.astype(np.float32, copy=False))
    return None if is_finite.all() else ~is_finite
