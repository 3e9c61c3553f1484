"""Conversion between sRGB and the 16-bit scaled CIELab values of a SEG."""

from collections.abc import Sequence

import numpy as np
from skimage import color  # Lazy: the slow submodules load on first use.

_LAB_SCALES = np.array([100, 255, 255]) / 65535
_LAB_OFFSETS = np.array([0, 128, 128])


def convert_rgb_to_lab(rgb: Sequence[int]) -> list[int]:
    """Convert 8-bit `rgb` to DICOM CIELab values from 0 to 65535."""
    return (
        np.rint((color.rgb2lab(np.array(rgb) / 255) + _LAB_OFFSETS) / _LAB_SCALES)
        .clip(0, 65535)
        .astype(int)
        .tolist()
    )


def convert_lab_to_rgb(lab: Sequence[int]) -> list[int]:
    """Convert DICOM CIELab values from 0 to 65535 to 8-bit RGB."""
    return np.rint(255 * color.lab2rgb(np.array(lab) * _LAB_SCALES - _LAB_OFFSETS)).astype(int).tolist()
