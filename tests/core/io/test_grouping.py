"""Separation of the echoes, stations and acquisitions that share positions."""

import shutil

import numpy as np
import pytest
from synthetic_files import (
    ORIGIN,
    SLICE_NORMAL,
    X_AXIS,
    Y_AXIS,
    format_decimals,
    make_ramp,
    read_first_pixels,
    write_slice,
)

from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.project.project import Project


def write_pass(directory, first_value, offsets_mm, shift_mm=0, **elements):
    """Write one slice at each of `offsets_mm`. The first pixels count up from `first_value`."""
    for value, offset_mm in enumerate(offsets_mm, first_value):
        position = format_decimals(ORIGIN + offset_mm * SLICE_NORMAL + shift_mm * Y_AXIS)
        write_slice(
            directory / f"{value}",
            0,
            make_ramp(value),
            InstanceNumber=value,
            ImagePositionPatient=position,
            **elements,
        )


def write_cine(directory, number, offset_mm, interval_ms=40, **elements):
    """Write 3 phases as DICOM series `number`. The first pixels count up from 10 * `number`."""
    elements = {"SeriesInstanceUID": f"1.2.3.{number}", "SeriesNumber": number} | elements
    for phase in range(3):
        write_pass(directory, 10 * number + phase, [offset_mm], TriggerTime=interval_ms * phase, **elements)


def scan_first_pixels(directory):
    return [read_first_pixels(series) for series in scan([directory]).series]


def scan_first_phases(directory):
    return [[row[0] for row in grid] for grid in scan_first_pixels(directory)]


def assert_all_have_note(directory, text):
    assert all(text in " ".join(series.notes) for series in scan([directory]).series)


@pytest.mark.parametrize("slice_count", [1, 3])
@pytest.mark.parametrize(
    ("keyword", "values"), [("EchoTime", (2.3, 4.6)), ("EchoNumbers", (1, 2)), ("ConvolutionKernel", "AB")]
)
def test_echoes_and_kernels_are_series(tmp_path, slice_count, keyword, values):
    for first_value, value in zip((10, 20), values, strict=True):
        write_pass(tmp_path, first_value, range(slice_count), **{keyword: value})
    assert scan_first_pixels(tmp_path) == [[[start + z] for z in range(slice_count)] for start in (10, 20)]
    assert_all_have_note(tmp_path, "echoes")


def test_echo_time_that_varies_by_slice_does_not_split_cine(tmp_path):
    for z in range(3):
        write_cine(tmp_path, z + 1, 5 * z, EchoTime=1 + z / 100, SeriesInstanceUID="1.2", AcquisitionNumber=z)
    series = open_series(tmp_path)
    assert (series.slice_count, series.phase_count, series.notes) == (3, 3, ())


@pytest.mark.parametrize(("offsets_mm", "shift_mm"), [((0, 4, 8), 300), ((0, 4, 8), 5), ((1, 5, 9), 30)])
def test_stations_are_series(tmp_path, offsets_mm, shift_mm):
    write_pass(tmp_path, 10, (0, 4, 8))
    write_pass(tmp_path, 20, offsets_mm, shift_mm)
    assert scan_first_pixels(tmp_path) == [[[10], [11], [12]], [[20], [21], [22]]]
    assert_all_have_note(tmp_path, "stations")


def test_slices_with_small_in_plane_shifts_are_one_station(tmp_path):
    for z, shift_mm in enumerate((0, 3, 0, -3)):
        write_slice(
            tmp_path / f"{z}",
            0,
            ImagePositionPatient=format_decimals(ORIGIN + 8 * z * SLICE_NORMAL + shift_mm * X_AXIS),
        )
    assert open_series(tmp_path).slice_count == 4


@pytest.mark.parametrize("second_offsets_mm", [(5, 10), (0, 5, 10, 15, 20), (15, 20, 25, 30), (2, 7, 12)])
@pytest.mark.parametrize(
    ("keyword", "values"), [("AcquisitionNumber", (1, 2)), ("AcquisitionTime", ("101500", "101930"))]
)
def test_overlapping_ct_acquisitions_are_series(tmp_path, second_offsets_mm, keyword, values):
    write_pass(tmp_path, 10, range(0, 25, 5), Modality="CT", **{keyword: values[0]})
    write_pass(tmp_path, 20, second_offsets_mm, Modality="CT", **{keyword: values[1]})
    assert scan_first_phases(tmp_path) == [
        [10, 11, 12, 13, 14],
        [20 + z for z in range(len(second_offsets_mm))],
    ]
    assert_all_have_note(tmp_path, "acquired more than once")


@pytest.mark.parametrize(
    "offsets_mm", [((0, 5), (10, 15)), ((0, 10), (5, 15))], ids=["consecutive", "interleaved"]
)
def test_complementary_acquisitions_are_one_series(tmp_path, offsets_mm):
    for number, offsets in enumerate(offsets_mm, 1):
        write_pass(tmp_path, 10 * number, offsets, AcquisitionNumber=number)
    series = open_series(tmp_path)
    assert series.slice_positions == pytest.approx((0, 5, 10, 15), abs=1e-4) and not series.notes


@pytest.mark.parametrize("modality", ["MR", "CT"])
def test_dynamic_acquisitions_are_phases_aligned_by_acquisition(tmp_path, modality):
    for number in (1, 2, 3):
        write_pass(
            tmp_path,
            10 * number,
            (0, 5, 10),
            Modality=modality,
            AcquisitionNumber=number,
            AcquisitionTime=f"10150{2 * number}",
        )
    (tmp_path / "21").unlink()
    assert scan_first_pixels(tmp_path) == [[[10, 20, 30], [11, None, 31], [12, 22, 32]]]
    assert_all_have_note(tmp_path, "shown as phases")


@pytest.mark.parametrize("slice_count", [1, 3])
@pytest.mark.parametrize("shift_mm", [0, 1.5])
def test_rest_and_stress_cines_with_one_series_per_slice_stay_apart(tmp_path, slice_count, shift_mm):
    for z in range(slice_count):
        write_cine(tmp_path, 1 + z, 4 * z)
        write_cine(tmp_path, 11 + z, 4 * z + shift_mm, interval_ms=38)
    assert scan_first_pixels(tmp_path) == [
        [[10 * (number + z) + phase for phase in range(3)] for z in range(slice_count)] for number in (1, 11)
    ]


def test_two_cine_acquisitions_in_one_dicom_series_stay_apart(tmp_path):
    for number, z in np.ndindex(2, 2):
        write_cine(
            tmp_path,
            1 + 2 * number + z,
            4 * z,
            SeriesInstanceUID="1.2",
            SeriesNumber=1,
            AcquisitionNumber=number + 1,
        )
    assert scan_first_pixels(tmp_path) == [[[10, 11, 12], [20, 21, 22]], [[30, 31, 32], [40, 41, 42]]]


@pytest.mark.parametrize(
    ("interval_ms", "expected"),
    [(41, [[10, 90, 30, 40], [20]]), (25, [[10, 20, 30, 40], [90]])],
    ids=["retake", "stress"],
)
def test_repeated_cine_slice_replaces_earlier_one_only_at_same_heart_rate(tmp_path, interval_ms, expected):
    for z in range(4):
        write_cine(tmp_path, 1 + z, 4 * z)
    write_cine(tmp_path, 9, 4, interval_ms)
    assert scan_first_phases(tmp_path) == expected
    assert_all_have_note(tmp_path, "acquired")


def test_repeated_slice_of_stack_has_note(tmp_path):
    write_pass(tmp_path, 10, (0, 5, 10, 5))
    assert scan_first_phases(tmp_path) == [[10, 13, 12], [11]]
    assert_all_have_note(tmp_path, "acquired")


def test_project_relinks_case_that_a_scan_now_groups_otherwise(tmp_path, monkeypatch):
    for first_value, echo_time in ((10, 2.3), (20, 4.6)):
        write_pass(tmp_path / "a", first_value, (0, 5), EchoTime=echo_time)
    with monkeypatch.context() as patch:
        patch.setattr("wormtrail.core.io.dicom.grouping._split_by_parameters", lambda stack: [stack.frames])
        merged_series = open_series(tmp_path / "a")
    with Project.create(tmp_path / "a.wormtrail") as project:
        (case_id,) = project.cases.add([merged_series])
        shutil.move(tmp_path / "a", tmp_path / "b")
        assert project.cases.relink(scan([tmp_path / "b"]).series) == [case_id]
        assert read_first_pixels(project.cases.get_stored_series(case_id)) == [[10, 20], [11, 21]]
