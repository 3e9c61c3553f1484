import numpy as np
import pytest
from measurement_inputs import (
    make_blank_series,
    make_circle,
    make_measurement_input,
    make_outline,
    make_rectangle,
    remove_image,
)
from pytest import approx
from scipy.spatial.transform import Rotation
from synthetic_files import format_decimals, write_slice

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.imaging.boundaries import trace_boundaries
from wormtrail.core.imaging.reslice import reslice_mask
from wormtrail.core.io.scan import open_series
from wormtrail.core.measure.ventricle import analyze_ventricle
from wormtrail.core.measure.volume import compute_volume, summarize_volume
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.reformat import Reformatter
from wormtrail.core.model.view_state import MultiplanarState, Orientation
from wormtrail.core.model.volume import Volume

SPHERE_RADIUS_MM = 30
PIXEL_SIZE_MM = np.array([1.6, 0.9])
STACK_GEOMETRIES = {
    "axial": (Rotation.identity(), 0, np.arange(-36, 37, 3.0)),
    "oblique": (Rotation.from_euler("xyz", (0.5, -0.8, 0.3)), 0, np.arange(-35, 37, 4.0)),
    "tilted": (Rotation.from_euler("x", 0.4), np.tan(0.4), np.arange(-36, 37, 3.0)),
    "uneven": (Rotation.identity(), 0, np.r_[np.arange(-36, 0, 2.0), np.arange(0, 37, 4.0)]),
    "slice missing": (Rotation.identity(), 0, np.delete(np.arange(-36, 37, 3.0), 9)),
}


def write_sphere_series(directory, rotation, shear, positions):
    """Write and outline a sphere at the patient origin, as DICOM with a misleading SliceThickness."""
    row_direction, column_direction, normal = rotation.as_matrix().T
    contours = []
    for slice_index, position in enumerate(positions):
        center = np.array([50, 60 - shear * position])
        radius = np.sqrt(max(SPHERE_RADIUS_MM**2 - position**2, 0))
        contours.append(create_ellipse(center, (radius, radius)) / PIXEL_SIZE_MM if radius else None)
        write_slice(
            directory / f"{slice_index}.dcm",
            0,
            100 * rasterise(contours[-1:] if radius else [], (140, 64)).astype(np.uint16),
            ImagePositionPatient=format_decimals(
                position * normal - center[0] * row_direction - center[1] * column_direction
            ),
            ImageOrientationPatient=format_decimals([*row_direction, *column_direction]),
            PixelSpacing=format_decimals(PIXEL_SIZE_MM[::-1]),
            SliceThickness=1,
            InstanceNumber=slice_index + 1,
        )
    outlines = {(z, 0): make_outline(contour) for z, contour in enumerate(contours) if contour is not None}
    return make_measurement_input(open_series(directory), {"sphere": outlines})


def measure_volume(measurement_input):
    return summarize_volume(
        measurement_input, compute_volume(measurement_input, measurement_input.structures[0], 0)
    )


@pytest.mark.parametrize("name", STACK_GEOMETRIES)
def test_sphere_volume_matches_analytic_value(tmp_path, name):
    group = measure_volume(write_sphere_series(tmp_path, *STACK_GEOMETRIES[name]))
    assert group["volume"] == approx(4 / 3 * np.pi * SPHERE_RADIUS_MM**3 / 1000, rel=0.01)
    assert any("slice is missing between slices 9 and 10" in note for note in group.notes) == (
        name == "slice missing"
    )


def test_reformats_correct_for_gantry_tilt(tmp_path):
    sphere = write_sphere_series(tmp_path, *STACK_GEOMETRIES["tilted"])
    volume, acquired_image = Volume.from_series(sphere.series), sphere.series.image(0)
    state = MultiplanarState.from_slice(volume.geometry, 0).move_cursor(np.zeros(3))
    mask = np.zeros(volume.geometry.shape, bool)
    for (z, _), outline in sphere.structures[0].outlines.items():
        mask[z] = rasterise(outline.contours, mask.shape[1:])
    for orientation in (Orientation.CORONAL, Orientation.SAGITTAL):
        image = Reformatter(volume).get_image(state, orientation, acquired_image)
        points = image.plane.pixel_to_patient(np.indices(image.shape)[::-1].transpose(1, 2, 0))
        distance = np.linalg.norm(points, axis=-1)
        assert (image.pixels[distance < SPHERE_RADIUS_MM - 3] > 50).all()
        assert (image.pixels[distance > SPHERE_RADIUS_MM + 3] < 50).all()
        (contour,) = trace_boundaries(
            *reslice_mask(mask, (0, 0, 0), volume.geometry, image.plane, image.shape)
        )
        boundary = image.plane.pixel_to_patient(contour)
        chord = boundary[np.abs(boundary @ volume.geometry.normal - 18) < 0.5]
        chord_direction = np.cross(volume.geometry.normal, image.plane.normal)
        in_slice_positions = (
            (chord - 18 * volume.geometry.normal) @ chord_direction / np.linalg.norm(chord_direction)
        )
        # The coronal plane intersects the tilted slice away from its center.
        offset_mm = 18 * np.tan(0.4) if orientation is Orientation.CORONAL else 0
        half_chord_mm = np.sqrt(24**2 - offset_mm**2)
        assert [in_slice_positions.min(), in_slice_positions.max()] == approx(
            [-half_chord_mm, half_chord_mm], abs=1
        )


def make_prism_outlines(slices, status=ReviewStatus.ACCEPTED):
    """Return outlines that enclose 10 ml on each of `slices`."""
    return {(z, 0): make_outline(make_rectangle(0, 0, 20, 50), status=status) for z in slices}


@pytest.mark.parametrize(
    ("series", "outlines", "reason"),
    [
        (make_blank_series(8), make_prism_outlines([1, 2, 5]), "gap in the outlines, at slices 4 to 5"),
        (
            make_blank_series(8),
            make_prism_outlines([1, 3]) | make_prism_outlines([2], ReviewStatus.REJECTED),
            "at slice 3",
        ),
        (make_blank_series(8), make_prism_outlines([3]), "at least two slices"),
        (make_blank_series(8, spacing=None), make_prism_outlines([1, 2]), "no calibration"),
        (make_blank_series(8, slice_spacing_mm=None), make_prism_outlines([1, 2]), "no known positions"),
    ],
)
def test_volume_is_unavailable_with_reason(series, outlines, reason):
    group = measure_volume(make_measurement_input(series, {"structure": outlines}))
    assert reason in group.unavailable_reason
    assert not group.quantities


def test_excluded_slice_affects_neither_volume_nor_review_state():
    outlines = {"structure": make_prism_outlines([1, 2, 3]) | make_prism_outlines([4], ReviewStatus.PROPOSED)}
    all_slices, with_exclusion = (
        measure_volume(make_measurement_input(make_blank_series(8), outlines, excluded_slices=excluded))
        for excluded in (set(), {4})
    )
    assert (all_slices["volume"], all_slices.provisional) == (approx(40), True)
    assert (with_exclusion["volume"], with_exclusion.provisional) == (approx(30), False)
    assert "Excluded: slice 5." in with_exclusion.notes


def test_adjacent_slices_compensate_for_missing_image():
    group = measure_volume(
        make_measurement_input(
            remove_image(make_blank_series(8, 2), (3, 0)), {"structure": make_prism_outlines([1, 2, 4, 5])}
        )
    )
    assert group["volume"] == approx(50)
    assert "missing between slices 3 and 5" in " ".join(group.notes)


@pytest.mark.parametrize("missing_slice", [1, 5])
def test_volume_is_unavailable_if_image_beside_end_outline_is_missing(missing_slice):
    series, outlines = (
        remove_image(make_blank_series(8, 2), (missing_slice, 0)),
        make_prism_outlines([2, 3, 4]),
    )
    group = measure_volume(make_measurement_input(series, {"structure": outlines}))
    assert f"image of slice {missing_slice + 1} is missing" in group.unavailable_reason
    group = measure_volume(
        make_measurement_input(series, {"structure": outlines}, excluded_slices={missing_slice})
    )
    assert group["volume"] == approx(30)


CAVITY_RADII_MM = (28, 30, 25, 20, 22, 26)


def measure_ventricle(omitted_indices=(), wall_radii=(36,), unreviewed_index=None, **options):
    """Measure a six-slice cylinder whose radius is maximal in phase 1 and minimal in phase 3."""
    cavity = {
        (z, phase): make_outline(
            make_circle(radius),
            status=ReviewStatus.PROPOSED if (z, phase) == unreviewed_index else ReviewStatus.ACCEPTED,
        )
        for z in range(1, 7)
        for phase, radius in enumerate(CAVITY_RADII_MM)
        if (z, phase) not in omitted_indices
    }
    myocardium = {(z, 1): make_outline(*map(make_circle, wall_radii)) for z in range(1, 7)}
    measurement_input = make_measurement_input(
        make_blank_series(8, 6),
        {"Endocardium": cavity, "Myocardium": myocardium},
        excluded_slices={0, 7},
        **options,
    )
    analysis = analyze_ventricle(measurement_input, measurement_input.structures[0])
    return [group for group in (analysis.function, analysis.mass) if group]


def compute_cylinder_ml(radius):
    return np.pi * radius**2 * 60 / 1000


def list_image_indices(*phases, slices=range(8)):
    return [(z, phase) for z in slices for phase in phases]


@pytest.mark.parametrize("wall_radii", [(36,), (36, 30)], ids=["filled", "ring"])
def test_ventricular_function_and_mass_of_cylinder(wall_radii):
    group, mass = measure_ventricle(wall_radii=wall_radii)
    diastolic_ml, systolic_ml = compute_cylinder_ml(30), compute_cylinder_ml(20)
    assert [quantity.value for quantity in group.quantities] == approx(
        [diastolic_ml, systolic_ml, diastolic_ml - systolic_ml, 100 * 5 / 9], rel=1e-3
    )
    assert mass["mass"] == approx(1.05 * (compute_cylinder_ml(36) - diastolic_ml), rel=1e-3)
    notes = " ".join(group.notes + mass.notes)
    assert all(
        phrase in notes
        for phrase in ("diastole: phase 2", "systole: phase 4", "Papillary", "Slice summation", "1.05 g/ml")
    )
    assert not (group.provisional or mass.provisional)


def test_two_complete_phases_suffice_and_partial_phase_is_ignored():
    group, _ = measure_ventricle(list_image_indices(0, 2, 4) + list_image_indices(5, slices=(1, 2, 3, 4)))
    assert group["ejection_fraction"] == approx(100 * 5 / 9)


@pytest.mark.parametrize(
    ("omitted_indices", "reason"),
    [
        ([(3, 3)], "Phase 4 is not fully outlined"),
        (list_image_indices(3, slices=(1, 2, 3, 4)), "Phase 4 is not fully outlined"),
        (list_image_indices(3, 4, 5), "Phase 4 is not fully outlined"),
        (list_image_indices(0, 2, 3, 4, 5), "at least two phases"),
        (list_image_indices(*range(6), slices=[3]), "gap in the outlines, at slice 4"),
    ],
)
def test_ejection_fraction_is_unavailable_if_systole_is_undetermined(omitted_indices, reason):
    (group,) = measure_ventricle(omitted_indices)
    assert reason in group.unavailable_reason


def test_manual_phases_override_automatic_selection():
    assert measure_ventricle(unreviewed_index=(2, 5))[0].provisional
    group, mass = measure_ventricle(unreviewed_index=(2, 5), end_diastole=0, end_systole=4)
    assert (group["ejection_fraction"], group.provisional) == (approx(100 * (1 - (22 / 28) ** 2)), False)
    assert "not outlined on slices 2 to 7 of phase 1" in mass.unavailable_reason
    assert "not smaller" in measure_ventricle(end_diastole=3, end_systole=1)[0].unavailable_reason


def measure_cine_ventricle(outlined_phases=range(16), missing_index=None, extra_index=None):
    """Measure a five-slice cylinder in 16 phases. Its radius is 30 mm in phase 0 and 20 mm in phase 8."""
    indices = {*list_image_indices(*outlined_phases, slices=range(1, 6)), extra_index} - {None, missing_index}
    cavity = {index: make_outline(make_circle(25 + 5 * np.cos(np.pi * index[1] / 8))) for index in indices}
    series = remove_image(make_blank_series(8, 16), missing_index)
    measurement_input = make_measurement_input(
        series, {"LV cavity": cavity}, excluded_slices={0, 6} - {extra_index and extra_index[0]}
    )
    return analyze_ventricle(measurement_input, measurement_input.structures[0]).function


@pytest.mark.parametrize("outlined_phases", [range(16), (0, 4, 8), (0, 8)])
@pytest.mark.parametrize("missing_index", [(1, 8), (5, 8), (1, 0)])
def test_ejection_fraction_is_unavailable_if_extremum_lacks_end_image(outlined_phases, missing_index):
    assert "is missing" in measure_cine_ventricle(outlined_phases, missing_index).unavailable_reason


def test_missing_end_image_between_the_extrema_does_not_affect_ejection_fraction():
    assert measure_cine_ventricle(missing_index=(1, 4))["ejection_fraction"] == approx(100 * 5 / 9)


def test_spike_in_volume_curve_withholds_ejection_fraction():
    reason = measure_cine_ventricle(extra_index=(6, 15)).unavailable_reason
    assert "spike at phase 16" in reason and "slice 7" in reason
