"""A software renderer for surfaces: orthographic projection, a z-buffer and Gouraud shading."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, IntArray, Point
from wormtrail.core.imaging.surface import Surface
from wormtrail.core.jit.compiler import compile_kernel

_ANTERIOR_VIEW = ((1.0, 0.0, 0.0), (0.0, 0.0, -1.0), (0.0, 1.0, 0.0))
# The unit vector toward the light, in camera axes: above and to the left of the camera.
_TO_LIGHT = np.array([-0.3, -0.4, -0.866])
_TO_HIGHLIGHT = (_TO_LIGHT - (0, 0, 1)) / np.linalg.norm(_TO_LIGHT - (0, 0, 1))
_AMBIENT, _DIFFUSE, _SPECULAR = 0.22, 0.7, 0.2
_OPAQUE_BLACK = 0xFF000000


class ColoredSurface(NamedTuple):
    surface: Surface
    vertex_colors: FloatArray
    """(n, 3) RGB from 0 to 255."""

    @classmethod
    def from_color(cls, surface: Surface, color: tuple[int, int, int]) -> Self:
        return cls(surface, np.full(surface.vertices.shape, color, np.float64))


@dataclass(frozen=True, eq=False)
class Camera:
    """An orthographic camera. Methods that change the view return a new camera."""

    center: FloatArray
    """(3,) patient coordinates of the view's center."""
    radius_mm: float
    """Half the extent of the view's shorter side."""
    axes: FloatArray = field(default_factory=lambda: np.array(_ANTERIOR_VIEW))
    """(3, 3) whose rows are the patient directions to the right, downward and away from the user."""

    def rotate_by(self, yaw: float, pitch: float) -> Self:
        """Rotate the near side of the scene to the right by `yaw` and downward by `pitch`, in radians."""
        cos, sin = math.cos, math.sin
        yaw_matrix = np.array([(cos(yaw), 0, -sin(yaw)), (0, 1, 0), (sin(yaw), 0, cos(yaw))])
        pitch_matrix = np.array([(1, 0, 0), (0, cos(pitch), -sin(pitch)), (0, sin(pitch), cos(pitch))])
        return replace(self, axes=pitch_matrix @ yaw_matrix @ self.axes)

    def pan_by(self, delta: Point, size: tuple[int, int]) -> Self:
        """Move the scene by `delta` pixels in a view of `size` = (width, height)."""
        return replace(self, center=self.center - delta @ self.axes[:2] / self._compute_scale(size))

    def to_screen(self, points: FloatArray, size: tuple[int, int]) -> FloatArray:
        """Map (..., 3) patient coordinates to (x, y, depth) in pixels, with pixel centers on the integers."""
        return (points - self.center) @ (self.axes.T * self._compute_scale(size)) + _get_screen_center(size)

    def to_patient(self, points: FloatArray, size: tuple[int, int]) -> FloatArray:
        """The inverse of `to_screen`."""
        return (points - _get_screen_center(size)) @ self.axes / self._compute_scale(size) + self.center

    def _compute_scale(self, size: tuple[int, int]) -> float:
        return min(size) / (2 * self.radius_mm)


@dataclass(frozen=True, eq=False)
class RenderedFrame:
    """All arrays have the shape (height, width)."""

    camera: Camera
    pixels: NDArray[np.uint32]
    """0xAARRGGBB, opaque."""
    depths: Float32Array
    surface_indices: NDArray[np.int16]
    """The pick buffer: the index of the nearest surface, or -1."""

    def pick_surface(self, x: int, y: int) -> tuple[int, FloatArray] | None:
        """Return the index of the surface at a pixel and its (3,) patient coordinates, if there is one."""
        height, width = self.pixels.shape
        if not (0 <= x < width and 0 <= y < height) or self.surface_indices[y, x] < 0:
            return None
        point = self.camera.to_patient(np.array([x, y, self.depths[y, x]]), (width, height))
        return int(self.surface_indices[y, x]), point


def render_surfaces(
    surfaces: Sequence[ColoredSurface], camera: Camera, size: tuple[int, int]
) -> RenderedFrame:
    """Render `surfaces` on black, in a frame of `size` = (width, height)."""
    shape = size[1], size[0]
    pixels = np.full(shape, _OPAQUE_BLACK, np.uint32)
    depths, surface_indices = np.full(shape, np.inf, np.float32), np.full(shape, -1, np.int16)
    for index, (surface, colors) in enumerate(surfaces):
        cosines = surface.vertex_normals @ (np.array([_TO_LIGHT, _TO_HIGHLIGHT]) @ camera.axes).T
        vertices = camera.to_screen(surface.vertices, size)
        _rasterize_triangles(
            vertices, cosines, surface.triangles, colors, index, pixels, depths, surface_indices
        )
    return RenderedFrame(camera, pixels, depths, surface_indices)


def _get_screen_center(size: tuple[int, int]) -> FloatArray:
    return np.array([(size[0] - 1) / 2, (size[1] - 1) / 2, 0])


@compile_kernel
def _rasterize_triangles(
    vertices: FloatArray,
    cosines: FloatArray,
    triangles: IntArray,
    colors: FloatArray,
    surface_index: int,
    pixels: NDArray[np.uint32],
    depths: Float32Array,
    surface_indices: NDArray[np.int16],
) -> None:
    """Draw the front faces. `cosines` is (n, 2): the normals dotted with the light and halfway vectors."""
    height, width = pixels.shape
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay = vertices[a, 0], vertices[a, 1]
        bx, by, cx, cy = vertices[b, 0] - ax, vertices[b, 1] - ay, vertices[c, 0] - ax, vertices[c, 1] - ay
        determinant = bx * cy - by * cx
        if determinant > -1e-12:
            continue
        left, right = math.ceil(ax + min(0.0, bx, cx)), math.floor(ax + max(0.0, bx, cx))
        top, bottom = math.ceil(ay + min(0.0, by, cy)), math.floor(ay + max(0.0, by, cy))
        for y in range(max(top, 0), min(bottom + 1, height)):
            for x in range(max(left, 0), min(right + 1, width)):
                v = ((x - ax) * cy - (y - ay) * cx) / determinant
                w = ((y - ay) * bx - (x - ax) * by) / determinant
                u = 1 - v - w
                # The tolerance leaves no gap along an edge that two triangles share.
                if min(u, v, w) < -1e-9:
                    continue
                depth = u * vertices[a, 2] + v * vertices[b, 2] + w * vertices[c, 2]
                if depth >= depths[y, x]:
                    continue
                light = max(u * cosines[a, 0] + v * cosines[b, 0] + w * cosines[c, 0], 0.0)
                highlight = max(u * cosines[a, 1] + v * cosines[b, 1] + w * cosines[c, 1], 0.0)
                gain, glare = _AMBIENT + _DIFFUSE * light, 255 * _SPECULAR * highlight**32
                pixel = 0
                for channel in range(3):
                    level = u * colors[a, channel] + v * colors[b, channel] + w * colors[c, channel]
                    pixel = pixel << 8 | min(int(level * gain + glare), 255)
                pixels[y, x] = _OPAQUE_BLACK | pixel
                depths[y, x] = depth
                surface_indices[y, x] = surface_index
