"""Slice limits, plausibility rules and indexing, on ventricles whose slice areas are given in cm²."""

import nibabel
import numpy as np
import pytest
from measurement_inputs import make_blank_series, make_measurement_input, make_outline, make_rectangle
from pytest import approx
from synthetic_files import write_slice

from wormtrail.core.io.scan import open_series
from wormtrail.core.measure.results_table import build_case_records
from wormtrail.core.measure.slice_limits import SliceLimits, VentricleLimits
from wormtrail.core.measure.ventricle import analyze_ventricles
from wormtrail.core.measure.ventricle_ends import UnconfirmedEndError

DIASTOLIC_AREAS = np.array([0, 33, 40, 43, 43, 40, 36, 28, 22, 11, 0], float)


def make_ventricle_input(
    areas_by_phase, name="LV endocardium", *, is_reversed=False, metadata=None, **options
):
    """Return slices 10 mm apart, so that an area of 1 cm² is a volume of 1 ml."""
    areas = np.array(areas_by_phase).T[:: -1 if is_reversed else 1]
    outlines = {
        index: make_outline(make_rectangle(0, 0, 10, 10 * area))
        for index, area in np.ndenumerate(areas)
        if area
    }
    return make_measurement_input(
        make_blank_series(*areas.shape, **metadata or {}), {name: outlines}, **options
    )


def analyze_areas(areas_by_phase, *arguments, **options):
    return analyze_ventricles(make_ventricle_input(areas_by_phase, *arguments, **options))[0]


def contract_areas(ejection_fraction, missing_slices=()):
    areas = (1 - ejection_fraction) * DIASTOLIC_AREAS
    areas[list(missing_slices)] = 0
    return areas


def make_cycle(phase_count=20):
    """Return (phases, slices) areas with an ejection fraction of 50%, and end-systole halfway."""
    return np.outer(0.75 + 0.25 * np.cos(2 * np.pi * np.arange(phase_count) / phase_count), DIASTOLIC_AREAS)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_missing_basal_slices_at_end_systole_make_all_derived_columns_unavailable(is_reversed):
    areas = [DIASTOLIC_AREAS, contract_areas(0.17, [1, 2, 3])]
    measurement_input = make_ventricle_input(
        areas, is_reversed=is_reversed, height_cm=180, weight_kg=80, heart_rate_bpm=60
    )
    error = analyze_ventricles(measurement_input)[0].error
    assert error.image_index == (7 if is_reversed else 3, 1)
    (record,) = build_case_records("case", measurement_input)
    assert not [
        column for column in record if column.startswith(("ejection", "stroke", "cardiac", "end_sys"))
    ]
    assert f"slice {7 if is_reversed else 5} at end-systole (phase 2), 30 mm" in record["notes"]


@pytest.mark.parametrize(
    ("name", "ejection_fraction", "missing_slices", "is_plausible"),
    [
        ("LV", 0.1, [1], True),
        ("LV", 0.17, [1, 2], False),
        ("LV", 0.55, [1, 2], True),
        ("LV", 0.6, [1, 2, 3], False),
        ("RV", 0.3, [1, 2], True),
        ("RV", 0.3, [1, 2, 3], False),
        ("LV", 0.6, [8, 9], False),
        ("LV", 0.6, [9], True),
    ],
)
def test_end_must_match_the_contraction(name, ejection_fraction, missing_slices, is_plausible):
    analysis = analyze_areas([DIASTOLIC_AREAS, contract_areas(ejection_fraction, missing_slices)], name)
    assert analysis.error is None if is_plausible else isinstance(analysis.error, UnconfirmedEndError)


def test_base_may_not_ascend_in_systole():
    assert analyze_areas([contract_areas(0, [1]), contract_areas(0.5)]).error.image_index == (1, 0)


def test_limit_confirms_the_base_but_must_be_outlined():
    areas = [DIASTOLIC_AREAS, contract_areas(0.17, [1, 2, 3])]
    confirmed, too_wide, other_side = (
        analyze_areas(areas, **{field_name: VentricleLimits(systole=SliceLimits(first))})
        for field_name, first in (("left_limits", 4), ("left_limits", 3), ("right_limits", 4))
    )
    assert confirmed.function["ejection_fraction"] == approx(100 * (1 - 0.83 * 180 / 296))
    assert "Slice 4 is within the limits but has no outline in phase 2" in str(too_wide.error)
    assert isinstance(other_side.error, UnconfirmedEndError)


@pytest.mark.parametrize(
    ("diastole", "systole", "expected_ml"),
    [
        ((2, 8), (3, 7), (252, 95)),
        ((None, None), (2, None), (296, 131.5)),
        ((2, None), (1, None), (263, 148)),
    ],
)
def test_limits_apply_to_their_own_phases(diastole, systole, expected_ml):
    limits = VentricleLimits(SliceLimits(*diastole), SliceLimits(*systole))
    cycle = analyze_areas(make_cycle(), left_limits=limits).cycle
    assert (cycle.diastole.phase, cycle.systole.phase) == (0, 10)
    assert (cycle.diastole.volume_ml, cycle.systole.volume_ml) == approx(expected_ml)


@pytest.mark.parametrize(
    ("slice_index", "phases", "area"),
    [(0, [18], 35), (4, [5], 90), (1, [10], 0), (0, [18, 19], 40)],
    ids=["extra slice", "leak between the extrema", "missing slice", "two phases"],
)
def test_spike_names_its_slice_and_phase(slice_index, phases, area):
    areas = make_cycle() if area else 0.5 * (make_cycle() + DIASTOLIC_AREAS)
    areas[phases, slice_index] = area
    analysis = analyze_areas(areas)
    assert analysis.error.image_index == (slice_index, phases[0])
    assert f"spike at phase {phases[0] + 1}" in analysis.function.unavailable_reason


def test_spike_is_resolved_by_a_limit_or_by_other_phases():
    areas = make_cycle()
    areas[18, 0] = 35
    assert analyze_areas(areas, end_diastole=18, end_systole=10).error.image_index == (0, 18)
    assert analyze_areas(areas, end_diastole=0, end_systole=10).function["ejection_fraction"] == approx(50)
    excluded, confirmed = (
        analyze_areas(areas, left_limits=VentricleLimits(SliceLimits(first))) for first in (1, 0)
    )
    assert excluded.function["ejection_fraction"] == approx(50)
    assert (confirmed.error, confirmed.cycle.diastole.phase) == (None, 18)


def test_sharp_end_systole_is_no_spike():
    fractions = [1, 0.9, 0.7, 0.5, 0.37, 0.5, 0.7, 0.82, 0.85, 0.86, 0.88, 0.95]
    assert analyze_areas(np.outer(fractions, DIASTOLIC_AREAS)).function["ejection_fraction"] == approx(63)


def test_typed_values_override_the_header_in_indexed_columns():
    header = {"height_cm": 180.0, "weight_kg": 45.0, "heart_rate_bpm": 70.0}
    (record,) = build_case_records("case", make_ventricle_input(make_cycle(4), metadata=header, weight_kg=80))
    assert record["body_surface_area_m2"] == approx(2)
    assert record["end_diastolic_volume_index_ml_m2"] == approx(148)
    assert (record["cardiac_output_l_min"], record["cardiac_index_l_min_m2"]) == approx((10.36, 5.18))
    assert "Mosteller" in record["notes"]


def test_implausible_header_height_gives_no_index():
    analysis = analyze_areas(make_cycle(4), metadata={"height_cm": 18000.0, "weight_kg": 80.0})
    assert len(analysis.function.quantities) == 4


def test_header_gives_height_weight_and_median_heart_rate(tmp_path):
    for z, timing in enumerate(({"HeartRate": 90}, {"NominalInterval": 1000}, {"HeartRate": 58})):
        write_slice(tmp_path / f"{z}.dcm", 10 * z, PatientSize="1.75", PatientWeight="70", **timing)
    metadata = open_series(tmp_path).metadata
    assert (metadata.height_cm, metadata.weight_kg, metadata.heart_rate_bpm) == (175, 70, 60)


@pytest.mark.parametrize(
    ("name", "label", "expected_counts"), [("LV", 3, [0, 0, 8, 12]), ("RV", 1, [0, 3, 10, 13])]
)
def test_expert_masks_pass_unless_basal_slices_are_removed(real_data, name, label, expected_counts):
    error_counts = np.zeros(4, int)
    for directory in sorted((real_data / "acdc_volumes" / "train").iterdir()):
        masks = [nibabel.load(directory / f"{directory.name}_{phase}_gt.nii.gz") for phase in ("ED", "ES")]
        width_mm, height_mm, slice_spacing_mm = map(float, masks[0].header.get_zooms())
        pixel_counts = [np.pad((np.asarray(mask.dataobj) == label).sum(axis=(0, 1)), 1) for mask in masks]
        areas = np.array(pixel_counts) * width_mm * height_mm / 100
        for removed_count in range(4):
            analysis = analyze_areas(areas, name, metadata={"slice_spacing_mm": slice_spacing_mm})
            error_counts[removed_count] += analysis.error is not None
            areas[1, np.flatnonzero(areas[1])[:1]] = 0
    assert error_counts.tolist() == expected_counts
