"""Window and level: mapping pixel values to display values."""

import tomllib
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.model.image import Image, VoiLut, VoiWindow

_AUTO_PERCENTILES = (0.5, 99.7)
_AUTO_SAMPLES_PER_AXIS = 200
_CROP_WHITE_PERCENTILE = 98.5
_AIR_RANGE_HU = (-1100, -900)
_SOFT_TISSUE_RANGE_HU = (-150, 150)
_MIN_TISSUE_FRACTION = 0.02
"""The minimum fraction of a CT's pixels in each of `_AIR_RANGE_HU` and `_SOFT_TISSUE_RANGE_HU`."""
_EIGHT_BIT_WINDOW = VoiWindow(127.5, 255, "Full range")
# The number of values per block, sized so that all passes over a block stay in the CPU cache.
_BLOCK_VALUE_COUNT = 65536


@dataclass(frozen=True)
class IntensityMapping:
    """A DICOM VOI transform, followed by an optional inversion."""

    voi_transform: VoiWindow | VoiLut
    inverted: bool = False
    """If true, high values are displayed dark."""

    @property
    def window(self) -> VoiWindow:
        """The VOI window, or the window that spans the input range of the VOI LUT."""
        if isinstance(self.voi_transform, VoiWindow):
            return self.voi_transform
        return VoiWindow(
            self.voi_transform.first_value + len(self.voi_transform.brightness) / 2,
            len(self.voi_transform.brightness),
        )

    def map_values(self, values: Float32Array | NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return display values from 0 to 255, in an array with the shape of `values`."""
        result = np.empty(values.shape, np.uint8)
        block_row_count = max(1, _BLOCK_VALUE_COUNT // values[0].size)
        for top in range(0, len(values), block_row_count):
            block = values[top : top + block_row_count].astype(np.float32, copy=False)
            result[top : top + block_row_count] = self._apply_voi_transform(block)
        return np.invert(result, out=result) if self.inverted else result

    def _apply_voi_transform(self, values: Float32Array) -> Float32Array:
        transform = self.voi_transform
        if isinstance(transform, VoiLut):
            lut_indices = (
                (values - transform.first_value).clip(0, len(transform.brightness) - 1).astype(np.intp)
            )
            return transform.brightness[lut_indices] * 255 + 0.5
        levels = values - np.float32(transform.center)
        width = max(transform.width, 1e-20)
        if transform.is_sigmoid:
            return (128 + 127.5 * np.tanh(levels * np.float32(2 / width))).astype(np.float32, copy=False)
        levels *= np.float32(255 / width)
        levels += 128
        return levels.clip(0, 255, out=levels)


def get_header_voi_transform(image: Image) -> VoiWindow | VoiLut | None:
    """Return the header's VOI LUT, or else its first window. A color image always uses the full range."""
    if image.color_pixels is not None:
        return _EIGHT_BIT_WINDOW
    return image.voi_lut or next(iter(image.windows), None)


def compute_default_window(image: Image) -> VoiWindow:
    """Return a window for an image whose header has none.

    A CT gets the soft tissue preset, and an 8-bit image is assumed to be windowed.
    """
    if image.unit == "HU" or _is_unlabeled_ct(image):
        return _load_hounsfield_presets()[0]
    low, high = image.pixels.min(), image.pixels.max()
    return (
        _EIGHT_BIT_WINDOW if low >= 0 and 127 < high <= 255 and not image.unit else compute_auto_window(image)
    )


def _is_unlabeled_ct(image: Image) -> bool:
    """Return whether `image` states no modality, as in NIfTI, but has the Hounsfield values of a CT."""
    if image.unit or image.modality:
        return False
    sample = _sample_pixels(image)
    air_fraction, tissue_fraction = (
        np.mean((low <= sample) & (sample <= high)) for low, high in (_AIR_RANGE_HU, _SOFT_TISSUE_RANGE_HU)
    )
    # A signed map, such as an MR phase image, also has many values between those of air and fat.
    intermediate_fraction = np.mean((sample > -500) & (sample < -300))
    return bool(min(air_fraction, tissue_fraction) > max(_MIN_TISSUE_FRACTION, 2 * intermediate_fraction))


def _sample_pixels(image: Image) -> Float32Array:
    stride = max(1, max(image.shape) // _AUTO_SAMPLES_PER_AXIS)
    return image.pixels[::stride, ::stride]


def compute_auto_window(image: Image) -> VoiWindow:
    """Return the window between `_AUTO_PERCENTILES`, without padding, and for CT from at least -1024 HU."""
    sample = _exclude_padding(_sample_pixels(image), image.padding_range)
    if image.unit == "HU":
        sample = np.maximum(sample, -1024)
    low, high = np.percentile(sample, _AUTO_PERCENTILES)
    return _create_window(low, high, "Auto") if high > low else _compute_full_range_window(image)


def compute_crop_window(images: list[Image], bounds: FloatArray) -> VoiWindow:
    """Return the window from the minimum to `_CROP_WHITE_PERCENTILE` of the pixels within `bounds`."""
    (left, top), (right, bottom) = bounds.clip(0, np.array(images[0].shape[::-1]) - 1).astype(int)
    pixels = np.array([image.pixels[top : bottom + 1, left : right + 1] for image in images])
    low, high = np.percentile(pixels, (0, _CROP_WHITE_PERCENTILE)).tolist()
    return VoiWindow((low + high) / 2, high - low or 1.0)


def _exclude_padding(values: Float32Array, padding_range: tuple[float, float] | None) -> Float32Array:
    """Remove the declared padding, or else a negative minimum that lies far below all other values."""
    low, high = padding_range or (values.min(), values.min())
    remaining = values[(values < low) | (values > high)]
    if not remaining.size or not (value_range := np.ptp(remaining)):
        return values
    is_outlier = low < 0 and remaining.min() - low > value_range
    return remaining if padding_range or is_outlier else values


def list_window_presets(image: Image) -> list[VoiWindow]:
    """Return the window presets for `image`, in the order of their digit keys."""
    if image.color_pixels is not None:
        return [_EIGHT_BIT_WINDOW]
    header_windows = [replace(window, name=window.name or "Header") for window in image.windows]
    computed_windows = [compute_auto_window(image), _compute_full_range_window(image)]
    ct_windows = _load_hounsfield_presets() if image.unit == "HU" else ()
    if not (image.unit or image.modality) and image.pixels.min() <= _AIR_RANGE_HU[1]:
        # NIfTI stores no modality, but this value range indicates a CT.
        header_windows += _load_hounsfield_presets()
    return [*ct_windows, *computed_windows, *header_windows]


def adjust_window(window: VoiWindow, dx: float, dy: float) -> VoiWindow:
    """Apply a drag in screen pixels: positive `dx` widens `window`, and positive `dy` raises its level."""
    width = window.width * float(np.exp(np.clip(dx / 250, -8, 8)))
    return VoiWindow(window.center + dy * window.width / 400, width, is_sigmoid=window.is_sigmoid)


def _compute_full_range_window(image: Image) -> VoiWindow:
    return _create_window(float(image.pixels.min()), float(image.pixels.max()), "Full range")


def _create_window(low: float, high: float, name: str) -> VoiWindow:
    return VoiWindow((float(low) + float(high)) / 2, float(high) - float(low) or 1.0, name)


@cache
def _load_hounsfield_presets() -> tuple[VoiWindow, ...]:
    text = (files("wormtrail.resources") / "window_presets.toml").read_text(encoding="utf-8")
    return tuple(VoiWindow(**entry) for entry in tomllib.loads(text)["hounsfield"])
