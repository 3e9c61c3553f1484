"""Extracting a smooth triangle mesh in patient space from a binary mask."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, IntArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.marching_cubes import ISO_LEVEL, extract_isosurface
from wormtrail.core.jit.compiler import compile_kernel

# Taubin smoothing: alternating shrinking and inflating Laplacian steps.
_SMOOTHING_FACTORS = np.tile([0.6, -0.62], 30)
_DIFFUSION_FACTORS = np.full(20, 0.8)
_MAX_DISPLACEMENT_VOXELS = 0.5
_VOLUME_CORRECTION_STEPS = 4
_THIN_BLOCK_OCCUPANCY = 0.75


@dataclass(frozen=True, eq=False)
class Surface:
    """A closed triangle mesh."""

    vertices: FloatArray
    """(n, 3) patient coordinates (LPS, mm)."""
    triangles: IntArray
    """(m, 3) indices into `vertices`, counterclockwise as seen from outside."""

    @cached_property
    def area_vectors(self) -> FloatArray:
        """(m, 3) outward normals of the triangles, whose lengths are their areas."""
        return _compute_area_vectors(self.vertices, self.triangles)

    @cached_property
    def vertex_normals(self) -> FloatArray:
        """(n, 3) outward unit normals."""
        return _compute_vertex_normals(len(self.vertices), self.triangles, self.area_vectors)

    @property
    def area_mm2(self) -> float:
        return float(np.sqrt(np.einsum("ij,ij->i", self.area_vectors, self.area_vectors)).sum())

    @property
    def volume_mm3(self) -> float:
        first_corners = self.vertices.take(self.triangles[:, 0], axis=0)
        return float(np.einsum("ij,ij", first_corners, self.area_vectors) / 3)


def extract_surface(
    mask: NDArray[np.bool_],
    offset: tuple[int, int, int],
    geometry: VolumeGeometry,
    max_triangle_count: int | None = None,
) -> Surface:
    """Return the smoothed marching-cubes surface of the [slice, row, column] `mask` at index `offset`.

    At full resolution, it encloses the volume of the voxels. `max_triangle_count` is for display: `mask`
    is downsampled until the mesh has about that many triangles, which thickens structures thinner than
    a downsampled voxel. An empty `mask` gives a mesh with no vertices.
    """
    if not mask.any():
        return Surface(np.zeros((0, 3)), np.zeros((0, 3), np.int64))
    block_shape = np.ones(3, np.int64)
    if max_triangle_count:
        block_shape = _choose_block_shape(mask, geometry.spacing, max_triangle_count)
    is_downsampled = block_shape.max() > 1
    occupancy = _downsample_mask(mask, block_shape) if is_downsampled else mask
    surface = _smooth_surface(Surface(*extract_isosurface(np.pad(occupancy, 1))))
    if not is_downsampled:
        surface = _correct_volume(surface, int(np.count_nonzero(mask)))
    voxels = (surface.vertices - 0.5) * block_shape[::-1] - 0.5 + offset[::-1]
    is_mirrored = np.linalg.det(geometry.affine) < 0
    triangles = surface.triangles[:, ::-1].copy() if is_mirrored else surface.triangles
    return Surface(geometry.voxel_to_patient(voxels), triangles)


def _choose_block_shape(mask: NDArray[np.bool_], spacing: FloatArray, max_triangle_count: int) -> IntArray:
    """Return the smallest, roughly cubic block of voxels that keeps the mesh within the limit."""
    face_counts = np.array(
        [np.count_nonzero(np.diff(mask, axis=axis, prepend=False, append=False)) for axis in range(3)]
    )
    block_shape = np.ones(3, np.int64)
    while 2 * (face_counts * block_shape).sum() / block_shape.prod() > max_triangle_count:
        block_shape[((block_shape + 1) * spacing).argmin()] += 1
    return block_shape


def _downsample_mask(mask: NDArray[np.bool_], block_shape: IntArray) -> Float32Array:
    """Return the occupied fraction of each block, raised where a thin structure would otherwise vanish."""
    from scipy.ndimage import maximum_filter  # slow to import

    counts: NDArray[Any] = np.pad(mask, [(0, padding) for padding in -np.array(mask.shape) % block_shape])
    for axis, size in enumerate(block_shape):
        block_axes = (*counts.shape[:axis], -1, size, *counts.shape[axis + 1 :])
        counts = counts.reshape(block_axes).sum(axis + 1, np.uint16 if axis < 2 else np.int64)
    occupancy = counts.astype(np.float32) / np.float32(block_shape.prod())
    occupancy[(occupancy > 0) & (maximum_filter(occupancy, 3) < ISO_LEVEL)] = _THIN_BLOCK_OCCUPANCY
    return occupancy


def _smooth_surface(surface: Surface) -> Surface:
    """Remove the staircase from a mesh in voxel coordinates, without shrinking its small components."""
    original, triangles = surface.vertices, surface.triangles
    adjacency = _list_neighbors(len(original), triangles)
    smoothed = Surface(_apply_laplacian_steps(original, *adjacency, _SMOOTHING_FACTORS), triangles)
    shrinkage = np.einsum("ij,ij->i", original - smoothed.vertices, smoothed.vertex_normals)
    local_shrinkage = _apply_laplacian_steps(
        shrinkage.repeat(3).reshape(-1, 3), *adjacency, _DIFFUSION_FACTORS
    )
    displacements = smoothed.vertices + local_shrinkage * smoothed.vertex_normals - original
    return Surface(
        original + displacements.clip(-_MAX_DISPLACEMENT_VOXELS, _MAX_DISPLACEMENT_VOXELS), triangles
    )


def _correct_volume(surface: Surface, voxel_count: int) -> Surface:
    """Offset a mesh in voxel coordinates along its normals, because marching cubes truncates convex edges."""
    normals = surface.vertex_normals
    for _ in range(_VOLUME_CORRECTION_STEPS):
        distance = min((voxel_count - surface.volume_mm3) / surface.area_mm2, _MAX_DISPLACEMENT_VOXELS)
        if abs(distance) < 1e-4:
            break
        surface = Surface(surface.vertices + distance * normals, surface.triangles)
    return surface


@compile_kernel
def _compute_area_vectors(vertices: FloatArray, triangles: IntArray) -> FloatArray:
    result = np.empty((len(triangles), 3))
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        for axis, u, v in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            forward = (vertices[b, u] - vertices[a, u]) * (vertices[c, v] - vertices[a, v])
            backward = (vertices[b, v] - vertices[a, v]) * (vertices[c, u] - vertices[a, u])
            result[index, axis] = (forward - backward) / 2
    return result


@compile_kernel
def _compute_vertex_normals(vertex_count: int, triangles: IntArray, area_vectors: FloatArray) -> FloatArray:
    normals = np.zeros((vertex_count, 3))
    for index in range(len(triangles)):
        for corner in range(3):
            for axis in range(3):
                normals[triangles[index, corner], axis] += area_vectors[index, axis]
    for vertex in range(vertex_count):
        length = np.sqrt(normals[vertex, 0] ** 2 + normals[vertex, 1] ** 2 + normals[vertex, 2] ** 2)
        for axis in range(3):
            normals[vertex, axis] /= max(length, 1e-300)
    return normals


@compile_kernel
def _list_neighbors(vertex_count: int, triangles: IntArray) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Return the adjacency of a closed mesh in compressed sparse row form: row offsets, and neighbors."""
    offsets = np.zeros(vertex_count + 1, np.uint32)
    for corner_vertex in triangles.ravel():
        offsets[corner_vertex] += 1
    for vertex in range(vertex_count):
        offsets[vertex + 1] += offsets[vertex]
    neighbors = np.empty(triangles.size, np.uint32)
    for index in range(len(triangles)):
        for corner in range(3):
            corner_vertex = triangles[index, corner]
            offsets[corner_vertex] -= 1
            neighbors[offsets[corner_vertex]] = triangles[index, (corner + 1) % 3]
    return offsets, neighbors


@compile_kernel
def _apply_laplacian_steps(
    values: FloatArray, offsets: NDArray[np.uint32], neighbors: NDArray[np.uint32], factors: FloatArray
) -> FloatArray:
    """Move the (n, 3) per-vertex `values` toward the mean of their neighbors, once per factor."""
    source, target = values.copy(), np.empty((len(values), 3))
    for factor in factors:
        for vertex in range(len(values)):
            x = y = z = 0.0
            position, stop = np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1])
            weight = factor / (stop - position)
            while position < stop:
                neighbor = neighbors[position]
                x, y, z = x + source[neighbor, 0], y + source[neighbor, 1], z + source[neighbor, 2]
                position += np.uint64(1)
            target[vertex, 0] = (1 - factor) * source[vertex, 0] + weight * x
            target[vertex, 1] = (1 - factor) * source[vertex, 1] + weight * y
            target[vertex, 2] = (1 - factor) * source[vertex, 2] + weight * z
        source, target = target, source
    return source
