"""A downsampled copy of an example's image, so that a prior can be rebuilt without the study."""

import zlib
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.geometry.contour import compute_centroid, resample_contour
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.geometry.patient import Vector
from wormtrail.core.model.image import Image, Spacing

TARGET_RADIUS_PIXELS = 130
"""The root-mean-square radius of the structure in a downsampled copy."""
_MAX_LEVEL = 2**16 - 1
# The number of rows per conversion chunk, which bounds the temporary arrays for large radiographs.
_CHUNK_ROW_COUNT = 64


@dataclass(frozen=True)
class ImageCopy:
    """A compressed image with 16-bit levels. A pixel value is `level * level_step + min_value`."""

    source_shape: tuple[int, int]
    shape: tuple[int, int]
    compressed_levels: bytes
    """DEFLATE-compressed 16-bit differences along each row: all low bytes, then all high bytes."""
    min_value: float
    level_step: float
    source_aspect_ratio: float
    inverted: bool
    directions: tuple[Vector, Vector] | None
    modality: str

    @classmethod
    def from_image(cls, image: Image, scale_factor: float) -> ImageCopy:
        """Compress `image`, resized by `scale_factor`, which is at most 1."""
        pixels = image.pixels if scale_factor == 1 else _downsample_pixels(image.pixels, scale_factor)
        min_value = float(pixels.min())
        value_range = float(pixels.max()) - min_value
        is_lossless = value_range <= _MAX_LEVEL and np.array_equal(pixels, np.rint(pixels))
        level_step = 1.0 if is_lossless else value_range / _MAX_LEVEL or 1.0
        compressed = _compress_pixels(pixels, min_value, level_step)
        header = (float(image.aspect_ratio), image.inverted, image.directions, image.modality)
        return cls(image.shape, (len(pixels), pixels.shape[1]), compressed, min_value, level_step, *header)

    @property
    def left_right_axis(self) -> int:
        """The axis, 0 for x or 1 for y, that is most nearly parallel to the patient's left-right axis."""
        lateral_components = np.abs(np.array(self.directions)[:, 0]) if self.directions else (1, 0)
        return int(lateral_components[1] > lateral_components[0] + 1e-6)

    @property
    def _pixel_size(self) -> FloatArray:
        """The (width, height) of a pixel, in source pixels."""
        return (np.array(self.source_shape) / self.shape)[::-1]

    def from_source(self, points: FloatArray) -> FloatArray:
        return (points + 0.5) / self._pixel_size - 0.5

    def to_source(self, points: FloatArray) -> FloatArray:
        return (points + 0.5) * self._pixel_size - 0.5

    def mirror_points(self, points: FloatArray) -> FloatArray:
        """Return the positions of the (n, 2) `points` after the copy is flipped along `left_right_axis`."""
        axis, flipped = self.left_right_axis, points.copy()
        flipped[:, axis] = self.shape[1 - axis] - 1 - points[:, axis]
        return flipped

    def to_image(self, source_spacing: Spacing | None) -> Image:
        """Decompress the image, and scale `source_spacing` to its resolution."""
        byte_planes = np.frombuffer(zlib.decompress(self.compressed_levels), np.uint8).reshape(2, *self.shape)
        levels = np.cumsum(byte_planes[0] | byte_planes[1].astype(np.uint16) << 8, axis=1, dtype=np.uint16)
        width, height = self._pixel_size.tolist()
        spacing = source_spacing and Spacing(
            source_spacing.between_rows * height, source_spacing.between_columns * width, source_spacing.basis
        )
        pixels = (levels * self.level_step + self.min_value).astype(np.float32)
        aspect_ratio = self.source_aspect_ratio * height / width
        return Image(pixels, spacing, aspect_ratio, self.inverted, self.directions, modality=self.modality)


def compute_scale_factor(contours: tuple[Contour, ...]) -> float:
    """Return the factor, at most 1, that scales the largest contour to `TARGET_RADIUS_PIXELS`."""
    boundary = get_largest_contour(contours)
    radius = np.sqrt(((resample_contour(boundary, 64) - compute_centroid(boundary)) ** 2).sum(axis=1).mean())
    # Slight downsampling would blur the image and save little space.
    return 1.0 if radius < 1.25 * TARGET_RADIUS_PIXELS else float(TARGET_RADIUS_PIXELS / radius)


def _compress_pixels(pixels: Float32Array, min_value: float, level_step: float) -> bytes:
    byte_planes = np.empty((2, *pixels.shape), np.uint8)
    for top in range(0, len(pixels), _CHUNK_ROW_COUNT):
        chunk = slice(top, top + _CHUNK_ROW_COUNT)
        levels = np.rint((pixels[chunk].astype(np.float64) - min_value) / level_step).astype(np.uint16)
        differences = np.diff(levels, axis=1, prepend=np.uint16(0))
        byte_planes[0, chunk], byte_planes[1, chunk] = differences & 255, differences >> 8
    # Noisy data has no repeated sequences, so run-length matching compresses better and faster.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(byte_planes.data) + compressor.flush()


def _downsample_pixels(pixels: Float32Array, scale_factor: float) -> Float32Array:
    # Use Pillow instead of a kernel, so that storing an outline never waits for JIT compilation.
    import PIL.Image

    rows, columns = (max(round(size * scale_factor), 1) for size in pixels.shape)
    return np.asarray(PIL.Image.fromarray(pixels).resize((columns, rows), PIL.Image.Resampling.BILINEAR))
