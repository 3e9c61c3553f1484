"""The extent, diameters and surface area of a structure in three dimensions."""

import math
from itertools import batched

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.lesions import split_lesions
from wormtrail.core.measure.quantities import MeasurementGroup, Quantity
from wormtrail.core.measure.volume import VolumeMeasurement
from wormtrail.core.measure.voxels import compute_measurement_grid, find_boundary_faces
from wormtrail.core.model.outline_voxels import OutlinesBySlice, rasterize_slices
from wormtrail.core.progress import ProgressCallback

EXTENT_TITLE = "Extent"
# The maximum tilt of a grid plane that counts as axial, in degrees. It allows for gantry tilt.
_MAX_AXIAL_TILT_DEGREES = 30
_MAX_POINT_COUNT_WITHOUT_HULL = 100
_DISTANCE_BATCH_SIZE = 256
_FARTHEST_POINT_STEP_COUNT = 4
_SLICE_AXIS = 2


def measure_extent(
    measurement_input: MeasurementInput,
    structure: MeasuredStructure,
    volume: VolumeMeasurement,
    progress: ProgressCallback,
) -> MeasurementGroup:
    """Measure `structure` in the phase and on the slices of `volume`, which must be available."""
    from wormtrail.core.imaging.surface import extract_surface  # imports numba

    series = measurement_input.series
    geometry, is_oriented = compute_measurement_grid(series)
    if geometry is None:
        return MeasurementGroup(EXTENT_TITLE, unavailable_reason="The slices have no common pixel spacing.")
    outlines = {z: structure.outlines[z, volume.phase] for z in volume.slice_indices}
    labels = rasterize_slices(outlines, series.shape)
    if not labels.voxel_count:
        return MeasurementGroup(EXTENT_TITLE, unavailable_reason="The outlines contain no voxel center.")
    progress(0.1, "Labeling connected components")
    lesions = split_lesions(outlines, labels, series.slice_widths)
    progress(0.3, "Measuring the diameters")
    axial_axis = _find_axial_axis(geometry) if is_oriented else _SLICE_AXIS
    # The vertices of drawn contours lie in common axial planes only if the slices are axial.
    uses_vertices = axial_axis == _SLICE_AXIS and not any(
        outline.is_voxel_based for outline in outlines.values()
    )
    boundary = _collect_vertices(outlines) if uses_vertices else find_boundary_faces(labels)
    lesion_boundary, notes = boundary, []
    if len(lesions) > 1:
        lesion_boundary = (
            _collect_vertices(lesions[0])
            if uses_vertices
            else find_boundary_faces(rasterize_slices(lesions[0], series.shape))
        )
        notes.append(f"The longest diameters are those of the largest of {len(lesions):,} separate parts.")
    diameter_mm = compute_max_distance(geometry.voxel_to_patient(lesion_boundary))
    quantities = [Quantity("longest_3d_diameter", "Longest 3D diameter", diameter_mm, "mm")]
    if is_oriented:
        axial_diameter_mm = _compute_axial_diameter(geometry, lesion_boundary, axial_axis)
        extent_mm = float(np.ptp(geometry.voxel_to_patient(boundary)[:, 2]))
        quantities += [
            Quantity("longest_axial_diameter", "Longest axial diameter", axial_diameter_mm, "mm"),
            Quantity("craniocaudal_extent", "Craniocaudal extent", extent_mm, "mm"),
        ]
    else:
        notes.append("The axial diameter and the craniocaudal extent need a known orientation.")
    progress(0.5, "Measuring the surface")
    area_mm2 = extract_surface(labels.mask, labels.offset, geometry).area_mm2
    quantities += [
        Quantity("surface_area", "Surface area", area_mm2, "mm²", 0 if area_mm2 >= 100 else 1),
        Quantity("lesion_count", "Separate parts", len(lesions), decimals=0),
    ]
    return MeasurementGroup(EXTENT_TITLE, tuple(quantities), volume.basis, volume.provisional, tuple(notes))


def compute_max_distance(points: FloatArray, lower_bound: float = 0.0) -> float:
    """Return the maximum distance between two (n, 2) or (n, 3) `points`, or `lower_bound` if larger."""
    from scipy.spatial import ConvexHull, QhullError, distance  # slow to import

    def compute_distances(origin: FloatArray) -> FloatArray:
        return np.asarray(distance.cdist(origin[None], points)[0])

    # An endpoint of the longest chord is at least (any chord's length - radius) from the center.
    first = second = points[0]
    for _ in range(_FARTHEST_POINT_STEP_COUNT):
        first, second = second, points[compute_distances(second).argmax()]
    radii = compute_distances((first + second) / 2)
    lower_bound = max(lower_bound, math.dist(first, second))
    points = points[radii + radii.max() >= lower_bound * (1 - 1e-9)]
    if len(points) > _MAX_POINT_COUNT_WITHOUT_HULL:
        try:
            points = points[ConvexHull(points).vertices]
        except QhullError:  # The points are coplanar or collinear.
            points = np.unique(points, axis=0)
    batch_maxima = [
        float(distance.cdist(points[list(batch)], points[batch[0] :]).max())
        for batch in batched(range(len(points)), _DISTANCE_BATCH_SIZE, strict=False)
    ]
    return max([lower_bound, *batch_maxima])


def _collect_vertices(outlines: OutlinesBySlice) -> FloatArray:
    """Return the (n, 3) voxel coordinates of the vertices of `outlines`, and of the two ends of the stack."""
    vertices = {z: np.concatenate(outline.contours) for z, outline in outlines.items()}
    points = [np.insert(slice_vertices, 2, z, axis=1) for z, slice_vertices in vertices.items()]
    # The end slices extend halfway to their neighbors, as in slice summation.
    caps = [
        (*vertices[z].mean(axis=0), z + step) for z, step in ((min(outlines), -0.5), (max(outlines), 0.5))
    ]
    return np.concatenate([*points, caps])


def _find_axial_axis(geometry: VolumeGeometry) -> int | None:
    """Return the voxel axis (0 is x) whose planes of constant index are axial, or None if all are oblique."""
    plane_normals = np.linalg.inv(geometry.affine[:3, :3])
    alignments = np.abs(plane_normals[:, 2]) / np.linalg.norm(plane_normals, axis=1)
    is_axial = alignments.max() >= math.cos(math.radians(_MAX_AXIAL_TILT_DEGREES))
    return int(alignments.argmax()) if is_axial else None


def _compute_axial_diameter(geometry: VolumeGeometry, boundary: FloatArray, axial_axis: int | None) -> float:
    """Return the longest distance in mm between points of `boundary` that lie in one axial plane."""
    if axial_axis is None:
        points = geometry.voxel_to_patient(boundary)
        levels, points = np.rint(points[:, 2] / geometry.spacing.min()), points[:, :2]
    else:
        boundary = boundary[boundary[:, axial_axis] == boundary[:, axial_axis].round()]
        in_plane_axes, _ = np.linalg.qr(np.delete(geometry.affine[:3, :3], axial_axis, axis=1))
        levels, points = boundary[:, axial_axis], geometry.voxel_to_patient(boundary) @ in_plane_axes
    order = np.argsort(levels)
    planes = np.split(points[order], np.flatnonzero(np.diff(levels[order])) + 1)
    diameter_mm = 0.0
    for plane in sorted(planes, key=len, reverse=True):
        diameter_mm = compute_max_distance(plane, diameter_mm)
    return diameter_mm
