"""Synthetic nuclear medicine, PET and ultrasound volume files."""

import numpy as np
from pydicom import uid
from synthetic_files import (
    COLUMN_SPACING_MM,
    ORIGIN,
    ROW_SPACING_MM,
    X_AXIS,
    Y_AXIS,
    format_decimals,
    make_dataset,
    make_ramp,
    write_dicom,
    write_slice,
)

PIXEL_SPACING = [ROW_SPACING_MM, COLUMN_SPACING_MM]


def write_nuclear_medicine(path, first_pixels, **elements):
    """Write one frame for each of `first_pixels`, with an oblique plane in the detector sequence."""
    detector = make_dataset(
        ImagePositionPatient=format_decimals(ORIGIN),
        ImageOrientationPatient=format_decimals([*X_AXIS, *Y_AXIS]),
    )
    defaults = {
        "SOPClassUID": uid.NuclearMedicineImageStorage,
        "Modality": "NM",
        "FrameOfReferenceUID": "1.2.3.5",
        "PixelSpacing": PIXEL_SPACING,
        "DetectorInformationSequence": [detector],
    }
    return write_dicom(path, np.array([make_ramp(value) for value in first_pixels]), **defaults | elements)


def write_gated_spect(path, slice_spacing_mm=-4.0):
    """Write 3 slices by 2 time slots. Each first pixel is 100 * slice + phase."""
    return write_nuclear_medicine(
        path,
        [0, 100, 200, 1, 101, 201],
        SliceVector=[1, 2, 3, 1, 2, 3],
        TimeSlotVector=[1, 1, 1, 2, 2, 2],
        SpacingBetweenSlices=slice_spacing_mm,
        GatedInformationSequence=[make_dataset(DataInformationSequence=[make_dataset(FrameTime=400)])],
    )


def write_ultrasound_volume(path):
    """Write 3 slices, 0.5 mm apart, by 2 times, 50 ms apart. Each first pixel is 100 * slice + phase."""
    indices = [(z, phase) for phase in range(2) for z in range(3)]
    per_frame_groups = [
        make_dataset(
            PlanePositionVolumeSequence=[make_dataset(ImagePositionVolume=[1.0, 2.0, 0.5 * z])],
            TemporalPositionSequence=[make_dataset(TemporalPositionTimeOffset=0.05 * phase)],
        )
        for z, phase in indices
    ]
    shared_groups = make_dataset(
        PlaneOrientationVolumeSequence=[make_dataset(ImageOrientationVolume=[1.0, 0, 0, 0, 1.0, 0])],
        PixelMeasuresSequence=[make_dataset(PixelSpacing=PIXEL_SPACING)],
    )
    return write_dicom(
        path,
        np.array([make_ramp(100 * z + phase) for z, phase in indices]),
        SOPClassUID=uid.EnhancedUSVolumeStorage,
        Modality="US",
        SharedFunctionalGroupsSequence=[shared_groups],
        PerFrameFunctionalGroupsSequence=per_frame_groups,
    )


def write_pet_slice(path, offset_mm=0, pixels=None, tracer=None, **elements):
    """Write a PET slice of 80 kg, acquired one half-life after 400 MBq: 2,500 Bq/ml is an SUV of 1."""
    tracer_defaults = {
        "RadiopharmaceuticalStartTime": "090000",
        "RadionuclideTotalDose": 4e8,
        "RadionuclideHalfLife": 6600,
    }
    defaults = {
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "Units": "BQML",
        "DecayCorrection": "START",
        "CorrectedImage": ["DECY", "ATTN"],
        "PatientWeight": 80,
        "SeriesDate": "20200102",
        "SeriesTime": "105000",
        "AcquisitionTime": "105600",
        "RadiopharmaceuticalInformationSequence": [make_dataset(**tracer_defaults | (tracer or {}))],
    }
    return write_slice(path, offset_mm, pixels, **defaults | elements)


def make_value_mapping(unit="ms", first_value=0, last_value=4095, **elements):
    """Return a Real World Value Mapping item with `elements`, for unsigned stored values."""
    item = make_dataset(MeasurementUnitsCodeSequence=[make_dataset(CodeValue=unit)], **elements)
    item.add_new("RealWorldValueFirstValueMapped", "US", first_value)
    item.add_new("RealWorldValueLastValueMapped", "US", last_value)
    return item
