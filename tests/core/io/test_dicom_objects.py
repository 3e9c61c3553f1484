"""The geometry and the values of nuclear medicine, PET, ultrasound, X-ray and quantitative MR images."""

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from dicom_objects import (
    PIXEL_SPACING,
    make_value_mapping,
    write_gated_spect,
    write_nuclear_medicine,
    write_pet_slice,
    write_ultrasound_volume,
)
from measurement_inputs import make_measurement_input, make_outline, make_rectangle
from pydicom import uid
from pydicom.encaps import encapsulate
from synthetic_files import (
    IMAGE_SHAPE,
    ORIGIN,
    SLICE_NORMAL,
    make_dataset,
    make_multi_component_mask,
    make_outlined,
    make_ramp,
    read_first_pixels,
    write_dicom,
    write_film,
    write_slice,
    write_ultrasound,
)

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import ExportFormat, encode_outlines
from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.measure.results_table import build_case_records
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.volume import compute_volume_geometry

SLICES_BY_PHASES = [[0, 1], [100, 101], [200, 201]]


def measure_rectangle(series):
    """Return the results row of a rectangle of 10 x 4 pixels on each slice."""
    outline = make_outline(make_rectangle(1.5, 1.5, 11.5, 5.5))
    outlines = {(z, 0): outline for z in range(series.slice_count)}
    return build_case_records("case", make_measurement_input(series, {"lesion": outlines}))[0]


@pytest.mark.parametrize("slice_spacing_mm", [4.0, -4.0])
def test_gated_spect_is_stacked_by_signed_spacing(tmp_path, slice_spacing_mm):
    series = open_series(write_gated_spect(tmp_path / "a", slice_spacing_mm))
    expected_origin = ORIGIN + 2 * slice_spacing_mm * SLICE_NORMAL
    assert read_first_pixels(series) == SLICES_BY_PHASES
    assert series.image(2, 1).plane.origin == pytest.approx(expected_origin, abs=1e-4)
    assert (series.metadata.frame_interval_ms, series.notes) == (400, ())
    structure = make_outlined("a", {(2, 1): make_multi_component_mask()})
    (content,) = encode_outlines(series, [structure], ExportFormat.NIFTI, "a").values()
    (tmp_path / "a.nii.gz").write_bytes(content)
    affine = nibabel.load(tmp_path / "a.nii.gz").affine
    assert (affine @ (0, 0, 2, 1))[:3] * (-1, -1, 1) == pytest.approx(expected_origin, abs=1e-3)
    (content,) = encode_outlines(series, [structure], ExportFormat.SEG, "a").values()
    (tmp_path / "a.dcm").write_bytes(content)
    (groups,) = pydicom.dcmread(tmp_path / "a.dcm").PerFrameFunctionalGroupsSequence
    assert list(groups.PlanePositionSequence[0].ImagePositionPatient) == pytest.approx(
        expected_origin, abs=1e-3
    )
    assert groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber == 6


def test_spect_without_position_is_calibrated_with_note(tmp_path):
    elements = {"SliceVector": [1, 2], "SpacingBetweenSlices": 3, "DetectorInformationSequence": None}
    series = open_series(write_nuclear_medicine(tmp_path / "a", [0, 1], **elements))
    assert series.slice_positions == (0, 3) and not series.metadata.frame_of_reference
    assert "orientation is unknown" in series.notes[0]


def test_dynamic_planar_detectors_are_series_of_phases(tmp_path):
    timing = [make_dataset(ActualFrameDuration=1000), make_dataset(ActualFrameDuration=5000, PhaseDelay=200)]
    vectors = {
        "DetectorVector": [1] * 3 + [2] * 3,
        "PhaseVector": [1, 1, 2] * 2,
        "TimeSliceVector": [1, 2, 1] * 2,
    }
    write_nuclear_medicine(tmp_path / "a", range(6), PhaseInformationSequence=timing, **vectors)
    anterior, posterior = scan([tmp_path]).series
    assert (read_first_pixels(anterior), read_first_pixels(posterior)) == ([[0, 1, 2]], [[3, 4, 5]])
    assert [info.time_ms for _, info in posterior.iter_image_infos()] == [0, 1000, 2200]


def test_frame_vector_of_wrong_length_is_rejected(tmp_path):
    with pytest.raises(WormtrailError, match="2 values for 3 frames"):
        open_series(write_nuclear_medicine(tmp_path / "a", range(3), SliceVector=[1, 2]))


def test_ultrasound_volumes_have_slices_and_phases(tmp_path):
    for name in "ab":
        write_ultrasound_volume(tmp_path / name)
    series, _ = scan([tmp_path]).series
    assert read_first_pixels(series) == SLICES_BY_PHASES
    assert compute_volume_geometry(series).spacing == pytest.approx((0.5, *PIXEL_SPACING))
    assert series.metadata.frame_interval_ms == pytest.approx(50)
    assert series.image().directions is None and "orientation is unknown" in series.notes[0]


def test_ultrasound_regions_that_differ_by_rounding_are_calibrated(tmp_path):
    regions = [(0, 0, 42, 29, 0.0123), (5, 5, 20, 20, float(np.float32(0.0123)))]
    image = open_series(write_ultrasound(tmp_path / "a", regions)).image()
    assert image.spacing == image.get_spacing_at((10, 10))
    assert image.spacing.between_columns == pytest.approx(0.123)


@pytest.mark.parametrize(
    ("sop_class", "basis"),
    [
        (uid.BreastTomosynthesisImageStorage, LengthBasis.PATIENT),
        (uid.BreastProjectionXRayImageStorageForPresentation, LengthBasis.DETECTOR),
    ],
)
def test_tomosynthesis_spacing_is_in_patient(tmp_path, sop_class, basis):
    path = write_slice(tmp_path / "a", 0, SOPClassUID=sop_class, Modality="MG")
    assert open_series(path).image().spacing == Spacing(*PIXEL_SPACING, basis)


@pytest.mark.parametrize(
    "elements",
    [
        {"Modality": "MG", "ImagerPixelSpacing": [0.5, 0.3], "EstimatedRadiographicMagnificationFactor": 1.5},
        {
            "Modality": "RTIMAGE",
            "ImagePlanePixelSpacing": [0.5, 0.3],
            "RadiationMachineSAD": 1000,
            "RTImageSID": 1500,
        },
    ],
)
def test_magnified_image_has_detector_and_corrected_sizes(tmp_path, elements):
    series = open_series(write_film(tmp_path / "a", **elements))
    assert series.image().spacing == Spacing(0.5, 0.3, LengthBasis.DETECTOR)
    row = measure_rectangle(series)
    assert (row["area_mm2"], row["area_corrected_mm2"]) == pytest.approx((6, 6 / 1.5**2), rel=1e-5)
    assert row["long_diameter_corrected_mm"] == pytest.approx(np.hypot(3, 2) / 1.5, rel=1e-5)
    assert "magnification of 1.5" in row["notes"]


@pytest.mark.parametrize(
    ("elements", "expected_bq_per_ml"),
    [
        ({}, 2500),
        ({"DecayCorrection": "ADMIN"}, 5000),
        ({"SeriesTime": "005000", "tracer": {"RadiopharmaceuticalStartTime": "230000"}}, 2500),
        (
            {"tracer": {"RadiopharmaceuticalStartDateTime": "20200101105000", "RadionuclideHalfLife": 43200}},
            1250,
        ),
        (
            {
                "TimezoneOffsetFromUTC": "+0200",
                "tracer": {"RadiopharmaceuticalStartDateTime": "20200102070000+0000"},
            },
            2500,
        ),
        ({"SeriesTime": "150000", "FrameReferenceTime": 361000, "ActualFrameDuration": 2000}, 2500),
        ({"Units": "GML"}, 1),
    ],
    ids=["start", "admin", "midnight", "previous-day", "time-zone", "post-processed", "stored-suv"],
)
def test_suv_factor_follows_decay_correction(tmp_path, elements, expected_bq_per_ml):
    image = open_series(write_pet_slice(tmp_path / "a", **elements)).image()
    assert 1 / image.suv_factor == pytest.approx(expected_bq_per_ml)


@pytest.mark.parametrize(
    ("elements", "cause"),
    [
        ({"PatientWeight": None}, "PatientWeight"),
        ({"PatientWeight": 80000}, "PatientWeight"),
        ({"Units": "CNTS"}, "Units"),
        ({"DecayCorrection": "NONE"}, "DecayCorrection"),
        ({"CorrectedImage": "DECY"}, "attenuation"),
        ({"SeriesTime": "150000"}, "SeriesTime"),
        ({"tracer": {"RadionuclideTotalDose": 400}}, "RadionuclideTotalDose"),
        ({"tracer": {"RadionuclideHalfLife": None}}, "RadionuclideHalfLife"),
        ({"tracer": {"RadionuclideHalfLife": 282000}}, "injection date"),
        ({"tracer": {"RadiopharmaceuticalStartTime": None}}, "RadiopharmaceuticalStartTime"),
        ({"tracer": {"RadiopharmaceuticalStartTime": "120000"}}, "negative"),
        ({"tracer": {"RadiopharmaceuticalStartDateTime": "20190102090000"}}, "half-lives"),
    ],
)
def test_suv_is_unavailable_with_cause(tmp_path, elements, cause):
    row = measure_rectangle(open_series(write_pet_slice(tmp_path / "a", **elements)))
    assert "suv_mean" not in row and cause in row["notes"]


def test_results_have_suv_beside_activity(tmp_path):
    for z, slope in enumerate((5, 15)):
        write_pet_slice(tmp_path / f"{z}", 3 * z, np.full(IMAGE_SHAPE, 1000, np.uint16), RescaleSlope=slope)
    row = measure_rectangle(open_series(tmp_path))
    assert row["intensity_mean_bq_ml"] == 10000
    assert [row[f"suv_{name}"] for name in ("mean", "sd", "min", "max")] == pytest.approx([4, 2, 2, 6])


def test_real_world_mapping_applies_to_stored_values_and_window(tmp_path):
    elements = {
        "SOPInstanceUID": "1.1",
        "RescaleSlope": 2,
        "RescaleIntercept": 10,
        "WindowCenter": 210,
        "WindowWidth": 400,
    }
    mapping = [make_value_mapping(RealWorldValueSlope=0.5, RealWorldValueIntercept=3.0)]
    image = open_series(
        write_dicom(tmp_path / "a", RealWorldValueMappingSequence=mapping, **elements)
    ).image()
    np.testing.assert_array_equal(image.pixels, 0.5 * make_ramp() + 3)
    assert (image.unit, image.windows[0].center, image.windows[0].width) == ("ms", 53, 100)
    assert image.identity == open_series(write_dicom(tmp_path / "b", **elements)).image().identity


def test_real_world_lookup_table_in_functional_group_leaves_other_values_undefined(tmp_path):
    mapping = [make_value_mapping("s", 1, 3, RealWorldValueLUTData=[0.5, 7.0, 9.0])]
    groups = [make_dataset(RealWorldValueMappingSequence=mapping)]
    image = open_series(write_dicom(tmp_path / "a", SharedFunctionalGroupsSequence=groups)).image()
    assert image.pixels[~image.undefined_pixels].tolist() == [0.5, 7, 9]


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("transfer_syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
@pytest.mark.parametrize("shift", [4, 0], ids=["as-declared", "low-aligned"])
def test_values_end_at_high_bit(tmp_path, is_signed, transfer_syntax, shift):
    values = make_ramp().astype(np.int16) - 600 if is_signed else make_ramp(2000)
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", values << shift))
    if transfer_syntax.is_compressed:
        dataset.compress(transfer_syntax)
    dataset.BitsStored, dataset.HighBit = 12, 15
    dataset.save_as(tmp_path / "a")
    np.testing.assert_array_equal(open_series(tmp_path).image().pixels, values)


def test_logarithmic_angiogram_is_displayed_as_stored(tmp_path):
    lut = make_dataset()
    lut.add_new("LUTDescriptor", "US", [1290, 0, 16])
    lut.add_new("LUTData", "OW", np.geomspace(1000, 65535, 1290).astype("<u2").tobytes())
    elements = {"Modality": "XA", "PixelIntensityRelationship": "LOG", "ModalityLUTSequence": [lut]}
    path = write_dicom(tmp_path / "a", SOPClassUID=uid.XRayAngiographicImageStorage, **elements)
    np.testing.assert_array_equal(open_series(path).image().pixels, make_ramp())


@pytest.mark.parametrize(
    ("transfer_syntax", "bit_count"),
    [(uid.JPEGBaseline8Bit, 8), (uid.JPEGExtended12Bit, 12), (uid.JPEGLosslessSV1, 16)],
)
@pytest.mark.parametrize("damage", ["none", "shortened", "lengthened"])
def test_jpeg_with_corrupt_entropy_coding_is_rejected(tmp_path, transfer_syntax, bit_count, damage):
    values = np.random.default_rng(0).integers(
        0, 2**bit_count, IMAGE_SHAPE, np.uint8 if bit_count == 8 else np.uint16
    )
    codestream = imagecodecs.jpeg8_encode(values, 100, bitspersample=bit_count, lossless=bit_count == 16)
    head, tail = codestream[:-400], codestream[-400:]
    codestream = {"none": codestream, "shortened": head + tail[-2:], "lengthened": head + tail[:-2] + tail}[
        damage
    ]
    dataset = pydicom.dcmread(
        write_dicom(tmp_path / "a", values, BitsStored=bit_count, HighBit=bit_count - 1)
    )
    dataset.file_meta.TransferSyntaxUID = transfer_syntax
    dataset.add_new("PixelData", "OB", encapsulate([codestream]))
    dataset.save_as(tmp_path / "a")
    if bit_count == 8:
        (tmp_path / "b.jpg").write_bytes(codestream)
    all_series = scan([tmp_path]).series
    assert len(all_series) == (2 if bit_count == 8 else 1)
    for series in all_series:
        if damage == "none":
            np.testing.assert_allclose(series.image().pixels, values, atol=3)
        else:
            with pytest.raises(WormtrailError, match="Corrupt JPEG"):
                series.image()
