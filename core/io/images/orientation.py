"""The orientation tag of TIFF and EXIF."""

from typing import Any

from numpy.typing import NDArray


def apply_orientation(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return `values` as displayed under the TIFF or EXIF `orientation`, from 1 to 8."""
    if orientation >= 5:
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
