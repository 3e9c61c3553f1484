"""AHA segments and long-axis cut lines, on an analytic ventricle that is defined in patient coordinates."""

from dataclasses import replace

import numpy as np
import pytest
from measurement_inputs import make_blank_series, make_measurement_input, make_outline
from pytest import approx

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.measure.long_axis import find_long_axis_view
from wormtrail.core.measure.results_table import build_case_records
from wormtrail.core.measure.slice_limits import SliceLimits, VentricleLimits
from wormtrail.core.measure.ventricle import analyze_ventricles

# The apex points left, anterior and inferior. The septum faces right and anterior.
APICAL_AXIS = np.array([2, -2, -1]) / 3
SEPTAL_AXIS = np.array([-1, -1, 0]) / np.sqrt(2)
ANTERIOR_AXIS = np.array([1, -1, 4]) / np.sqrt(18)
ANGLES_DEG = np.arange(0.25, 360, 0.5)
"""As on the bullseye: 90 is anterior, 180 septal and 270 inferior."""
SLICE_COUNT = 9
THIN_SECTORS = {5: (range(3), 300, 360), 8: (range(3, 6), 120, 180), 15: (range(6, 9), 225, 315)}
"""The slices from the base and the angular range, by AHA segment."""


def to_patient(radii_mm, angles_deg, level):
    angles = np.radians(angles_deg)
    directions = np.outer(-np.cos(angles), SEPTAL_AXIS) + np.outer(np.sin(angles), ANTERIOR_AXIS)
    return np.reshape(radii_mm, (-1, 1)) * directions + 10 * level * APICAL_AXIS


def create_series(planes, phase_count=2, **metadata):
    series = make_blank_series(
        len(planes), phase_count, **{"study_uid": "1", "frame_of_reference": "2"} | metadata
    )
    grid = tuple(
        tuple(replace(info, plane=plane) for info in row)
        for row, plane in zip(series.grid, planes, strict=True)
    )
    return replace(series, grid=grid)


def create_plane(center, x_direction, y_direction):
    return ImagePlane(
        tuple(center - 70 * x_direction - 40 * y_direction), tuple(2 * x_direction), tuple(y_direction / 2)
    )


def create_heart(
    rotation_deg=0,
    is_mirrored=False,
    is_reversed=False,
    twist_deg=0,
    septum_span_deg=120,
    has_rv=True,
    **options,
):
    """The wall thickens from 10 to 15 mm, but stays at 4 mm in `THIN_SECTORS`."""
    levels = range(SLICE_COUNT)[:: -1 if is_reversed else 1]
    x_direction, y_direction = to_patient(1, rotation_deg + np.array([0, 90 if is_mirrored else -90]), 0)
    planes = [create_plane(10 * level * APICAL_AXIS, x_direction, y_direction) for level in levels]
    outlines = {"LV endocardium": {}, "LV epicardium": {}, "RV": {}}
    for (z, level), phase in ((item, phase) for item in enumerate(levels) for phase in (0, 1)):
        radius, thicknesses = (
            (28 - 2 * level) * (1, 0.7)[phase],
            np.full(len(ANGLES_DEG), (10.0, 15.0)[phase]),
        )
        for thin_levels, start_deg, end_deg in THIN_SECTORS.values():
            thicknesses[(level in thin_levels) & (start_deg < ANGLES_DEG) & (end_deg > ANGLES_DEG)] = 4
        is_septal = abs(ANGLES_DEG - 180) < septum_span_deg / 2
        septum_deg = ANGLES_DEG[is_septal]
        polar_contours = {
            "LV endocardium": (radius, ANGLES_DEG[::8]),
            "LV epicardium": (radius + thicknesses, ANGLES_DEG),
            "RV": (
                np.r_[radius + thicknesses[is_septal], np.full(len(septum_deg), radius + 30)][::4],
                np.r_[septum_deg, septum_deg[::-1]][::4],
            ),
        }
        for name, (radii, angles) in polar_contours.items():
            if has_rv or name != "RV":
                points = planes[z].patient_to_pixel(to_patient(radii, angles + twist_deg, level))
                outlines[name][z, phase] = make_outline(points)
    return make_measurement_input(create_series(planes), outlines, **options)


@pytest.mark.parametrize(
    "geometry",
    [
        {},
        {"is_mirrored": True},
        {"rotation_deg": 143},
        {"is_reversed": True},
        {"rotation_deg": 250, "is_mirrored": True, "is_reversed": True, "twist_deg": 35},
        {"twist_deg": -35, "septum_span_deg": 60},
        {"has_rv": False, "rotation_deg": 80, "is_mirrored": True},
    ],
    ids=str,
)
def test_thin_sectors_are_in_their_aha_segments(geometry):
    segments = analyze_ventricles(create_heart(**geometry))[0].wall_segments
    is_thin = np.isin(np.arange(1, 17), list(THIN_SECTORS))
    assert segments.diastolic_mm == approx(np.where(is_thin, 4, 10), abs=0.35)
    assert segments.thickening_percent == approx(np.where(is_thin, 0, 50), abs=6)
    assert segments.is_oriented_by_rv == geometry.get("has_rv", True)


def test_table_has_segment_columns_and_limits_apply_to_the_wall_but_not_to_the_rv():
    limits = VentricleLimits(SliceLimits(3), SliceLimits(3))
    full, limited = (
        build_case_records("case", create_heart(**options)) for options in ({}, {"left_limits": limits})
    )
    assert full[0]["segment_8_diastolic_thickness_mm"] == approx(4, abs=0.35)
    assert limited[0]["segment_2_diastolic_thickness_mm"] == approx(4, abs=0.35)
    radii = 28 - 2 * np.arange(3)
    basal_ml = np.pi * (5 * (radii + 10) ** 2 + (radii + 4) ** 2 - 6 * radii**2).sum() / 600
    assert full[0]["mass_g"] - limited[0]["mass_g"] == approx(1.05 * basal_ml, rel=0.01)
    assert limited[1]["volume_ml"] < full[1]["volume_ml"]
    assert limited[2] == full[2]


def test_segments_are_unavailable_without_patient_orientation():
    analysis = analyze_ventricles(replace(create_heart(), series=make_blank_series(SLICE_COUNT, 2)))[0]
    assert analysis.wall_segments is None and analysis.mass.quantities
    assert "patient orientation" in analysis.wall_thickness.unavailable_reason


def test_cut_lines_lie_in_their_slices_on_the_long_axis_of_the_same_study():
    stack, center = create_heart(rotation_deg=30).series, 40 * APICAL_AXIS
    x_direction, y_direction = 0.6 * APICAL_AXIS + 0.8 * SEPTAL_AXIS, 0.8 * APICAL_AXIS - 0.6 * SEPTAL_AXIS
    plane, distant_plane = (
        create_plane(center + offset * ANTERIOR_AXIS, x_direction, y_direction) for offset in (5, 60)
    )
    others = [stack, create_series([distant_plane]), create_series([plane], frame_of_reference="3")]
    assert find_long_axis_view(stack, center, others) is None
    cine = create_series([plane], 10)
    view = find_long_axis_view(stack, center, [*others, create_series([plane], 1), cine])
    assert view.series is cine and view.get_image_index(0.4) == (0, 4)
    positions_mm = plane.pixel_to_patient(view.cut_lines) @ APICAL_AXIS
    assert positions_mm == approx(np.repeat(10.0 * np.arange(SLICE_COUNT), 2).reshape(-1, 2), abs=1e-9)
