"""A 2D image with its geometry and display attributes."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Float32Array, FloatArray, Mask, Point
from wormtrail.core.geometry.patient import ImagePlane, Vector


class LengthBasis(StrEnum):
    """The calibration on which a length is based."""

    PATIENT = "patient"
    DETECTOR = "detector"
    USER = "calibrated by the reader"
    PIXELS = "pixels"


@dataclass(frozen=True)
class Spacing:
    """The distances between pixel centers, in mm."""

    between_rows: float
    between_columns: float
    basis: LengthBasis = LengthBasis.PATIENT


@dataclass(frozen=True)
class BoundingBox:
    """A rectangle in pixel indices. All four bounds are inclusive."""

    left: int
    top: int
    right: int
    bottom: int

    def contains_points(self, points: FloatArray | Point) -> bool:
        """Return whether all (x, y) `points` lie on pixels of the box."""
        coordinates = np.asarray(points)
        min_corner, max_corner = (self.left - 0.5, self.top - 0.5), (self.right + 0.5, self.bottom + 0.5)
        return bool((coordinates >= min_corner).all() and (coordinates <= max_corner).all())


@dataclass(frozen=True)
class UltrasoundRegion:
    """A region of an ultrasound image with its own pixel spacing."""

    box: BoundingBox
    spacing: Spacing


@dataclass(frozen=True)
class VoiWindow:
    """A display window in modality values: `center - width / 2` is black, `center + width / 2` white."""

    center: float
    width: float
    name: str = ""
    is_sigmoid: bool = False
    """If true, the mapping is 1 / (1 + exp(-4 * (value - center) / width)) instead of linear."""


@dataclass(frozen=True, eq=False)
class VoiLut:
    """A lookup table of brightness (0 to 1) for consecutive modality values from `first_value`.

    Values outside the table are clamped to its ends.
    """

    first_value: int
    brightness: Float32Array


@dataclass(frozen=True)
class ImageIdentity:
    """The unique identity of an image. It includes a pixel hash, because archives contain duplicate UIDs."""

    uid: str
    frame: int
    content_hash: str


@dataclass(frozen=True, eq=False)
class Image:
    pixels: Float32Array
    """Shape (rows, columns): finite modality values, or the luminance of a color image."""
    spacing: Spacing | None = None
    header_aspect_ratio: float = 1.0
    """Pixel height divided by pixel width. Used only if `spacing` is None."""
    inverted: bool = False
    """True if high values are displayed dark (MONOCHROME1)."""
    directions: tuple[Vector, Vector] | None = None
    """The LPS unit vectors of the x and y axes. A radiograph has `directions` but no `plane`."""
    plane: ImagePlane | None = None
    modality: str = ""
    color_pixels: NDArray[np.uint8] | None = None
    """Shape (rows, columns, 3): RGB values that are displayed instead of `pixels`."""
    unit: str = ""
    """The unit of the pixel values, such as "HU"."""
    windows: tuple[VoiWindow, ...] = ()
    """The windows from the header, with the default first. They are applied before `inverted`."""
    voi_lut: VoiLut | None = None
    ultrasound_regions: tuple[UltrasoundRegion, ...] = ()
    """Calibrated ultrasound regions. If there are any, `spacing` is set only if they agree."""
    scan_region: BoundingBox | None = None
    """The region of an ultrasound image that shows tissue, excluding the surrounding text."""
    uid: str = ""
    frame: int = 0
    padding_range: tuple[float, float] | None = None
    """The lowest and highest pixel value that the header declares to be padding around the image."""
    magnification_factor: float | None = None
    """The estimated ratio of a length at the detector to that in the patient."""
    suv_factor: float | None = None
    """For PET, the factor from `pixels` to body-weight SUV in g/ml."""
    suv_unavailable_reason: str = ""
    content_hash: str = ""
    """Replaces the hash of `pixels` in `identity`, if they are not the values of the modality transform."""
    undefined_pixels: Mask | None = None
    """True where the file has no value, such as NaN. `pixels` holds a display value there."""

    def __post_init__(self) -> None:
        pixels = np.ascontiguousarray(self.pixels, np.float32)
        if pixels.ndim != 2 or not pixels.size:
            raise WormtrailError(t"pixels must have rows and columns, but has shape {pixels.shape}.")
        if not np.isfinite(pixels).all():
            invalid_count = np.count_nonzero(~np.isfinite(pixels))
            raise WormtrailError(t"pixels must be finite, but {invalid_count:,} values are NaN or infinite.")
        object.__setattr__(self, "pixels", pixels)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def aspect_ratio(self) -> float:
        """Pixel height divided by pixel width."""
        if self.spacing is None:
            return self.header_aspect_ratio
        return self.spacing.between_rows / self.spacing.between_columns

    def contains_point(self, point: Point) -> bool:
        rows, columns = self.shape
        return -0.5 <= point[0] <= columns - 0.5 and -0.5 <= point[1] <= rows - 0.5

    def get_spacing_at(self, points: FloatArray | Point) -> Spacing | None:
        """Return the spacing that applies to all (x, y) `points`, or None if it is unknown or ambiguous."""
        if not self.ultrasound_regions or (self.spacing and self.spacing.basis is LengthBasis.USER):
            return self.spacing
        spacings = {
            region.spacing for region in self.ultrasound_regions if region.box.contains_points(points)
        }
        return spacings.pop() if len(spacings) == 1 else None

    @cached_property
    def identity(self) -> ImageIdentity:
        return ImageIdentity(self.uid, self.frame, self.content_hash or compute_content_hash(self.pixels))


def compute_content_hash(pixels: Float32Array) -> str:
    """Return the hash of contiguous `pixels` that projects store in order to detect a changed image."""
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(pixels.data)
    return digest.hexdigest()[:32]
