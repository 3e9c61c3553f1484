"""Assembly of DICOM frames into series of slices and phases."""

import shutil

import numpy as np
import pytest
from pydicom import uid
from synthetic_files import (
    COLUMN_SPACING_MM,
    ORIGIN,
    ROW_SPACING_MM,
    SLICE_NORMAL,
    SLICE_SPACING_MM,
    X_AXIS,
    Y_AXIS,
    format_decimals,
    make_dataset,
    make_ramp,
    read_first_pixels,
    write_dicom,
    write_film,
    write_slice,
    write_stack,
    write_ultrasound,
)

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.scan import open_series, scan


@pytest.mark.parametrize("instance_number", [None, 1])
def test_slices_sort_by_position_regardless_of_name_and_number(tmp_path, instance_number):
    for name, z in zip("abcde", (3, 0, 4, 1, 2), strict=True):
        write_slice(tmp_path / name, z * SLICE_SPACING_MM, make_ramp(z), InstanceNumber=instance_number)
    series = open_series(tmp_path)
    assert read_first_pixels(series) == [[0], [1], [2], [3], [4]]
    assert series.slice_positions == pytest.approx(SLICE_SPACING_MM * np.arange(5), abs=1e-4)
    assert not series.notes


def test_slice_direction_follows_instance_numbers(tmp_path):
    for z in range(4):
        write_slice(tmp_path / f"{z}", z * SLICE_SPACING_MM, make_ramp(z), InstanceNumber=10 - z)
    series = open_series(tmp_path)
    assert read_first_pixels(series) == [[3], [2], [1], [0]]
    assert [image_info.instance_number for _, image_info in series.iter_image_infos()] == [7, 8, 9, 10]


def test_cine_is_assembled_as_slices_by_phases(tmp_path):
    series = open_series(write_stack(tmp_path, 3, 4, InstanceNumber=1))
    assert read_first_pixels(series) == [[100 * z + phase for phase in range(4)] for z in range(3)]
    assert series.metadata.frame_interval_ms == 40


def test_perfusion_images_sort_by_acquisition_time(tmp_path):
    for beat, trigger_time in enumerate((202, 198, 205, 200)):
        elements = {
            "InstanceNumber": beat + 1,
            "TriggerTime": trigger_time,
            "AcquisitionTime": f"10150{beat}",
        }
        write_slice(tmp_path / f"{beat}", 0, make_ramp(beat), **elements)
    assert read_first_pixels(open_series(tmp_path)) == [[0, 1, 2, 3]]


def test_per_file_frame_of_reference_does_not_split_series(tmp_path):
    for z in range(3):
        write_slice(tmp_path / f"{z}", z * SLICE_SPACING_MM, FrameOfReferenceUID=f"1.9.{z}")
    assert open_series(tmp_path).slice_count == 3


def write_cine_slice(directory, z, series_number, offset=0, description="sax_b{}"):
    for phase in range(4):
        elements = {
            "SeriesInstanceUID": f"1.2.3.{series_number}",
            "SeriesNumber": series_number,
            "InstanceNumber": phase + 1,
        }
        elements |= {"SeriesDescription": description.format(series_number), "TriggerTime": (40 + z) * phase}
        write_slice(
            directory / f"{series_number}-{phase}",
            z * SLICE_SPACING_MM,
            make_ramp(100 * z + phase + offset),
            **elements,
        )


def test_cine_stored_as_one_series_per_slice_is_merged(tmp_path):
    for z in range(3):
        write_cine_slice(tmp_path, z, 10 + z)
    write_cine_slice(tmp_path, 1, 20, offset=50)  # A repeated acquisition of slice 1.
    write_cine_slice(tmp_path, 5, 30, description="flow")
    merged, earlier_acquisition, flow = scan([tmp_path]).series
    assert [row[0] for row in read_first_pixels(merged)] == [0, 150, 200]
    assert "joined" in merged.notes[0]
    assert read_first_pixels(earlier_acquisition) == [[100, 101, 102, 103]]
    assert flow.slice_count == 1


@pytest.mark.parametrize("phase", [0, 2, 4])
def test_missing_image_is_none_at_its_phase(tmp_path, phase):
    (write_stack(tmp_path, 3, 5) / f"1-{phase}.dcm").unlink()
    series = open_series(tmp_path)
    assert read_first_pixels(series)[1] == [None if index == phase else 100 + index for index in range(5)]
    assert series.notes == ("1 of the 15 images of this cine are missing.",)
    with pytest.raises(WormtrailError, match="missing"):
        series.image(1, phase)


def test_uneven_spacing_is_reported_and_slice_widths_use_positions(tmp_path):
    for offset_mm in (0, 2, 4, 10, 12):
        write_slice(tmp_path / f"{offset_mm}", offset_mm)
    series = open_series(tmp_path)
    assert series.slice_widths == pytest.approx([2, 2, 4, 4, 2], abs=1e-4)
    assert "6 mm after the first 3" in series.notes[0]


def test_gantry_tilt_spacing_is_measured_along_normal(tmp_path):
    table_direction = np.cos(np.radians(20)) * SLICE_NORMAL + np.sin(np.radians(20)) * Y_AXIS
    for z in range(4):
        write_slice(
            tmp_path / f"{z}", 0, ImagePositionPatient=format_decimals(ORIGIN + 5 * z * table_direction)
        )
    series = open_series(tmp_path)
    assert series.slice_widths == pytest.approx([5 * np.cos(np.radians(20))] * 4, abs=1e-4)
    assert "20.0°" in series.notes[0]


def test_per_frame_groups_override_shared_groups(tmp_path):
    storage_order = [(2, 1), (0, 0), (1, 1), (2, 0), (0, 1), (1, 0)]
    per_frame_groups = [
        make_dataset(
            PlanePositionSequence=[
                make_dataset(
                    ImagePositionPatient=format_decimals(ORIGIN + z * SLICE_SPACING_MM * SLICE_NORMAL)
                )
            ],
            CardiacSynchronizationSequence=[make_dataset(NominalCardiacTriggerDelayTime=50.0 * phase)],
            FrameContentSequence=[make_dataset(InStackPositionNumber=z + 1)],
            PixelValueTransformationSequence=[make_dataset(RescaleSlope=1, RescaleIntercept=7000)]
            if z == 2
            else None,
        )
        for z, phase in storage_order
    ]
    shared_groups = make_dataset(
        PlaneOrientationSequence=[make_dataset(ImageOrientationPatient=format_decimals([*X_AXIS, *Y_AXIS]))],
        PixelMeasuresSequence=[make_dataset(PixelSpacing=[ROW_SPACING_MM, COLUMN_SPACING_MM])],
        PixelValueTransformationSequence=[make_dataset(RescaleSlope=2, RescaleIntercept=0)],
    )
    pixels = np.array([make_ramp(100 * z + phase) for z, phase in storage_order])
    groups = {
        "SharedFunctionalGroupsSequence": [shared_groups],
        "PerFrameFunctionalGroupsSequence": per_frame_groups,
    }
    series = open_series(
        write_dicom(tmp_path / "a", pixels, SOPClassUID=uid.EnhancedMRImageStorage, **groups)
    )
    assert read_first_pixels(series) == [[0, 2], [200, 202], [7200, 7201]]
    assert series.image(2, 1).plane.origin == pytest.approx(ORIGIN + 2 * SLICE_SPACING_MM * SLICE_NORMAL)
    assert series.first_image_info.spacing.between_rows == ROW_SPACING_MM


def test_echoes_form_separate_series(tmp_path):
    for echo in (1, 2):
        write_stack(tmp_path / f"{echo}", 3, EchoNumbers=echo)
    assert [(series.slice_count, series.phase_count) for series in scan([tmp_path]).series] == [
        (3, 1),
        (3, 1),
    ]


def test_localizer_forms_separate_series(tmp_path):
    write_slice(write_stack(tmp_path, 3) / "scout", 0, ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    assert sorted(series.slice_count for series in scan([tmp_path]).series) == [1, 3]


def test_duplicate_export_forms_series_with_distinct_id(tmp_path):
    shutil.copytree(write_stack(tmp_path / "a", 3, 2), tmp_path / "b")
    first, second = scan([tmp_path]).series
    assert (first.slice_count, first.phase_count) == (second.slice_count, second.phase_count) == (3, 2)
    assert first.id != second.id


def test_patients_with_duplicate_uids_form_separate_series(tmp_path):
    for patient in "AB":
        write_stack(tmp_path / patient, 2, PatientID=patient, SOPInstanceUID="1.1")
    series = scan([tmp_path]).series
    assert [(item.metadata.patient_id, item.slice_count) for item in series] == [("A", 2), ("B", 2)]
    assert series[0].id != series[1].id


def test_series_id_is_independent_of_paths(tmp_path):
    original_id = open_series(write_stack(tmp_path / "a", 3)).id
    (tmp_path / "a" / "0-0.dcm").rename(tmp_path / "a" / "z")
    assert open_series((tmp_path / "a").rename(tmp_path / "b")).id == original_id


def test_radiographs_form_one_series_per_file(tmp_path):
    for name in "ab":
        write_film(tmp_path / name)
    assert [series.slice_count for series in scan([tmp_path]).series] == [1, 1]


def test_clip_frames_are_phases(tmp_path):
    pixels = np.array([make_ramp(phase) for phase in range(3)])
    series = open_series(write_ultrasound(tmp_path / "a", [], pixels, FrameTime=25))
    assert read_first_pixels(series) == [[0, 1, 2]]
    assert [image_info.time_ms for _, image_info in series.iter_image_infos()] == [0, 25, 50]
