"""Left ventricular wall thickness by AHA segment (Cerqueira et al., Circulation 2002; 105:539).

Segment 17, the apical cap, has no cavity and cannot be measured on short-axis slices.
"""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import (
    collect_edges,
    compute_centroid,
    find_closest_points,
    resample_contour,
)
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.measure.cardiac_cycle import CardiacCycle
from wormtrail.core.measure.chambers import Ventricle, list_ventricles
from wormtrail.core.measure.inputs import MeasurementInput
from wormtrail.core.measure.quantities import Quantity
from wormtrail.core.measure.scale import PixelScale
from wormtrail.core.measure.ventricle_ends import is_base_first
from wormtrail.core.measure.volume import VolumeMeasurement
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, Series

_SECTOR_NAMES = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
SEGMENT_NAMES = (
    *(f"{level} {sector}" for level in ("basal", "mid") for sector in _SECTOR_NAMES),
    *(f"apical {sector}" for sector in ("anterior", "septal", "inferior", "lateral")),
)
"""The names of AHA segments 1 to 16."""

_RAY_ANGLES_DEG = np.arange(1.5, 360, 3)
"""The ray directions, from the anterior end of the septum, whose middle is at 60 degrees."""
_SECTORS_OF_SIX = ((_RAY_ANGLES_DEG + 60) // 60 % 6).astype(int)
_SEGMENTS_BY_LEVEL = np.array(
    [_SECTORS_OF_SIX, 6 + _SECTORS_OF_SIX, 12 + ((_RAY_ANGLES_DEG + 75) // 90 % 4).astype(int)]
)
"""Shape (3, rays): the 0-based segment of each ray at the basal, mid and apical level."""
_MIN_THICKNESS_MM = 1.0
"""The minimum thickness of myocardium. A thinner wall is the outflow tract, where the contours coincide."""
_MAX_INSERTION_DISTANCE_MM = 3.0
"""The maximum excess over the minimum RV-to-epicardium distance, for an RV point on the septum."""
_MIN_AXIS_CROSS_PRODUCT = 0.3
"""The minimum cross product of the projected septal and anterior unit vectors. It is ideally 1."""
_SEPTAL_DIRECTION_LPS = np.array([-1.0, -1.0, 0.0]) / np.sqrt(2)
_ANTERIOR_WALL_DIRECTION_LPS = np.array([1.0, -1.0, 3.0]) / np.sqrt(11)


@dataclass(frozen=True, eq=False)
class WallSegments:
    """The mean thickness of AHA segments 1 to 16. The arrays have shape (16,), and NaN if unmeasured."""

    diastolic_mm: FloatArray
    systolic_mm: FloatArray
    is_oriented_by_rv: bool
    """False if no RV is outlined, so that the septum's direction is estimated from the patient axes."""

    @property
    def thickening_percent(self) -> FloatArray:
        return 100 * (self.systolic_mm / self.diastolic_mm - 1)

    def list_quantities(self) -> list[Quantity]:
        """Return one quantity for each measured value, for the results table."""
        return [
            Quantity(f"segment_{number}_{key}", f"{title}, {name}", float(value), unit)
            for key, title, values, unit in (
                ("diastolic_thickness", "End-diastolic thickness", self.diastolic_mm, "mm"),
                ("systolic_thickness", "End-systolic thickness", self.systolic_mm, "mm"),
                ("thickening", "Thickening", self.thickening_percent, "%"),
            )
            for number, (name, value) in enumerate(zip(SEGMENT_NAMES, values, strict=True), 1)
            if np.isfinite(value)
        ]


def measure_wall_segments(
    measurement_input: MeasurementInput, ventricle: Ventricle, cycle: CardiacCycle
) -> WallSegments:
    """Measure the wall of the left `ventricle` along rays from the cavity's centroid in each slice.

    Raises `WormtrailError` if the segments cannot be oriented or the cavity has fewer than three slices.
    """
    if (slice_count := len(cycle.diastole.slice_indices)) < len(_SEGMENTS_BY_LEVEL):
        raise WormtrailError(t"The AHA segments need the cavity on at least 3 slices, not {slice_count}.")
    ray_directions, is_oriented_by_rv = _orient_rays(measurement_input, ventricle, cycle.diastole)
    diastolic_mm, systolic_mm = (
        _measure_phase(measurement_input.series, ventricle, volume, ray_directions, is_base_first(cycle))
        for volume in (cycle.diastole, cycle.systole)
    )
    return WallSegments(diastolic_mm, systolic_mm, is_oriented_by_rv)


def _orient_rays(
    measurement_input: MeasurementInput, ventricle: Ventricle, diastole: VolumeMeasurement
) -> tuple[FloatArray, bool]:
    """Return the (rays, 2) in-plane unit vectors of `_RAY_ANGLES_DEG`, and whether the RV oriented them."""
    plane = measurement_input.series.get_image_info(diastole.slice_indices[0], diastole.phase).plane
    if plane is None:
        raise WormtrailError("The AHA segments need the patient orientation, which the images do not state.")
    axes = np.array([plane.x_step, plane.y_step])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    # In-plane vectors are complex numbers x + iy.
    anterior = complex(*(axes @ _ANTERIOR_WALL_DIRECTION_LPS))
    rv_septal = _find_septal_direction(measurement_input, ventricle, diastole)
    septal = rv_septal or complex(*(axes @ _SEPTAL_DIRECTION_LPS))
    handedness = (septal * anterior.conjugate()).imag
    if abs(handedness) < _MIN_AXIS_CROSS_PRODUCT:
        raise WormtrailError(
            "The AHA segments cannot be oriented, because the patient axes do not match a short-axis view."
        )
    angles = np.angle(septal) + np.sign(handedness) * np.radians(_RAY_ANGLES_DEG - 60)
    return np.column_stack((np.cos(angles), np.sin(angles))), rv_septal is not None


def _find_septal_direction(
    measurement_input: MeasurementInput, ventricle: Ventricle, diastole: VolumeMeasurement
) -> complex | None:
    """Return the unit direction from the LV center that bisects the two RV insertions, or None without an RV.

    An RV outline that omits its thin corners displaces each insertion, but hardly their bisector. The result
    is the mean over the middle third of the slices that have both ventricles.
    """
    series, wall, phase = measurement_input.series, ventricle.wall, diastole.phase
    right = next((other for other in list_ventricles(measurement_input) if other.is_right), None)
    if right is None or wall is None:
        return None
    rv_slices = measurement_input.get_included_outlines(right.cavity, phase)
    indices = [(z, phase) for z in diastole.slice_indices if z in rv_slices and (z, phase) in wall.outlines]
    margin, bisector_sum = len(indices) // 3, 0j
    for index in indices[margin : len(indices) - margin]:
        cavity, epicardium, rv_contour = (
            _get_contour_mm(series, index, structure.outlines[index])
            for structure in (ventricle.cavity, wall, right.cavity)
        )
        rv_points = resample_contour(rv_contour, 2 * len(_RAY_ANGLES_DEG))
        distances_mm = np.linalg.norm(find_closest_points(epicardium, rv_points)[0] - rv_points, axis=1)
        septal_points = rv_points[distances_mm <= distances_mm.min() + _MAX_INSERTION_DISTANCE_MM]
        offsets = (septal_points - compute_centroid(cavity)) @ (1, 1j)
        angles = np.angle(offsets / offsets.mean())
        bisector_sum += np.exp(1j * (np.angle(offsets.mean()) + (angles.min() + angles.max()) / 2))
    return complex(bisector_sum / abs(bisector_sum)) if bisector_sum else None


def _measure_phase(
    series: Series,
    ventricle: Ventricle,
    volume: VolumeMeasurement,
    ray_directions: FloatArray,
    base_is_first: bool,
) -> FloatArray:
    """Return the (16,) mean thicknesses in mm. The levels are equal thirds of the cavity's slices."""
    assert ventricle.wall
    slice_indices = volume.slice_indices if base_is_first else volume.slice_indices[::-1]
    sums_mm, counts = np.zeros((2, len(SEGMENT_NAMES)))
    for rank, z in enumerate(slice_indices):
        index = z, volume.phase
        if (wall_outline := ventricle.wall.outlines.get(index)) is None:
            continue
        endocardium = _get_contour_mm(series, index, ventricle.cavity.outlines[index])
        center = compute_centroid(endocardium)
        epicardial_radii, endocardial_radii = (
            _cast_rays(contour - center, ray_directions)
            for contour in (_get_contour_mm(series, index, wall_outline), endocardium)
        )
        thicknesses_mm = epicardial_radii - endocardial_radii
        is_valid = (endocardial_radii > 0) & (thicknesses_mm >= _MIN_THICKNESS_MM)
        segments = _SEGMENTS_BY_LEVEL[int(3 * (rank + 0.5) / len(slice_indices)), is_valid]
        np.add.at(sums_mm, segments, thicknesses_mm[is_valid])
        np.add.at(counts, segments, 1)
    return np.divide(sums_mm, counts, out=np.full_like(sums_mm, np.nan), where=counts > 0)


def _get_contour_mm(series: Series, index: ImageIndex, outline: Outline) -> Contour:
    return get_largest_contour(outline.contours) * PixelScale.from_outline(series, index, outline).pixel_size


def _cast_rays(contour: Contour, directions: FloatArray) -> FloatArray:
    """Return the distance from the origin to the outermost intersection with `contour`, or 0 if none."""
    edges = collect_edges([contour]).reshape(-1, 2, 2)
    radial = edges @ directions.T
    lateral = edges @ (directions[:, ::-1] * (-1, 1)).T
    is_crossing = (lateral[:, 0] > 0) != (lateral[:, 1] > 0)
    fractions = lateral[:, 0] / np.where(is_crossing, lateral[:, 0] - lateral[:, 1], 1)
    distances = radial[:, 0] + fractions * (radial[:, 1] - radial[:, 0])
    return np.where(is_crossing, distances, 0).max(axis=0, initial=0)
