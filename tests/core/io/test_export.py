"""Export and import round trips, and interoperability with third-party programs."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest
from synthetic_files import (
    COLUMN_COUNT,
    COLUMN_SPACING_MM,
    IMAGE_SHAPE,
    ROW_COUNT,
    ROW_SPACING_MM,
    SLICE_NORMAL,
    SLICE_SPACING_MM,
    X_AXIS,
    Y_AXIS,
    assert_masks_equal,
    format_decimals,
    make_multi_component_mask,
    make_outlined,
    make_ramp,
    write_dicom,
    write_film,
    write_raster_image,
    write_slice,
    write_stack,
    write_ultrasound,
)

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.io.annotations.export import (
    ExportFormat,
    OutputExistsError,
    encode_outlines,
    get_unsupported_reason,
)
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.annotations.selection import group_by_series
from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.model.outline import Method, Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import Outlined
from wormtrail.core.progress import Cancelled
from wormtrail.core.workflows.outline_export import export_outlines

LUNG_MASKS = {
    (1, 0): make_multi_component_mask(),
    (2, 0): make_multi_component_mask(2),
    (4, 0): make_multi_component_mask(1)[::-1],
}
LESION_MASKS = {(2, 0): make_multi_component_mask(5), (3, 0): make_multi_component_mask()[:, ::-1]}
STRUCTURES = [
    make_outlined("left lung", LUNG_MASKS, color="#20c0e0"),
    make_outlined("Läsion 2", LESION_MASKS),
]


@pytest.fixture(params=["ascending", "descending"])
def stack(tmp_path, request):
    for z in range(6):
        offset_mm = z * SLICE_SPACING_MM * (1 if request.param == "ascending" else -1)
        write_slice(tmp_path / "images" / f"{z}.dcm", offset_mm, make_ramp(z), InstanceNumber=z + 1)
    return open_series(tmp_path / "images")


def import_structures(series, directory):
    pairing = pair_outlines([series], [directory])
    assert not pairing.unreadable_files
    return {structure.name: structure for structure in group_by_series(pairing.pairs)[series]}


WRITE_ONLY_FORMATS = (ExportFormat.STL, ExportFormat.SR)
"""test_volume_export.py and test_structured_report.py check these with other programs' readers."""


@pytest.mark.parametrize(
    "format",
    [format for format in ExportFormat if format not in (*WRITE_ONLY_FORMATS, ExportFormat.LABEL_MAP)],
)
def test_overlapping_structures_with_holes_round_trip_exactly(tmp_path, stack, format):
    export_outlines(stack, STRUCTURES, format, tmp_path / "out")
    imported = import_structures(stack, tmp_path / "out")
    assert_masks_equal(imported["left lung"], LUNG_MASKS)
    assert_masks_equal(imported["Läsion 2"], LESION_MASKS)
    assert imported["left lung"].color == ("" if format.is_single_structure else "#20c0e0")


@pytest.mark.parametrize("format", ["png", "nifti", "seg", "rtstruct"])
def test_export_and_import_report_progress_and_can_be_cancelled(tmp_path, format):
    series = open_series(write_stack(tmp_path / "images"))
    files = export_outlines(series, STRUCTURES[:1], format, tmp_path / "out")

    def cancel_midway(fraction, _):
        if 0.3 < fraction < 1:
            raise Cancelled

    with pytest.raises(Cancelled):
        encode_outlines(series, STRUCTURES[:1], ExportFormat(format), "a", progress=cancel_midway)
    with pytest.raises(Cancelled):
        pair_outlines([series], files, progress=cancel_midway)


def write_cine_study(directory):
    return write_stack(directory, 2, 3), {
        (0, 0): make_multi_component_mask(),
        (1, 0): make_multi_component_mask(1),
        (1, 2): make_multi_component_mask(2),
    }


def write_radiograph_study(directory):
    return write_film(directory / "a", ImagerPixelSpacing=[0.2, 0.1]), {(0, 0): make_multi_component_mask()}


def write_clip_study(directory):
    path = write_ultrasound(
        directory / "a", [(0, 0, 42, 29, 0.01)], np.array([make_ramp(i) for i in range(4)])
    )
    return path, {(0, 1): make_multi_component_mask(), (0, 3): make_multi_component_mask(3)}


def write_study_without_geometry(directory):
    pixels = np.array([make_ramp(i) for i in range(4)])
    path = write_dicom(directory / "a", pixels, SOPClassUID=pydicom.uid.EnhancedMRImageStorage)
    return path, {(1, 0): make_multi_component_mask(), (3, 0): make_multi_component_mask(1)}


def write_uneven_study(directory):
    for offset_mm in (0, 2, 7):
        write_slice(directory / f"{offset_mm}", offset_mm)
    return directory, {(0, 0): make_multi_component_mask(), (2, 0): make_multi_component_mask(1)}


def write_raster_study(directory):
    return write_raster_image(directory / "a.png", make_ramp()), {(0, 0): make_multi_component_mask()}


def write_nifti_study(directory):
    directory.mkdir()
    affine = np.array([[0, -2, 0, 10], [0.5, 0, 0, 20], [0, 0, -3, 30], [0, 0, 0, 1]])
    nibabel.save(
        nibabel.Nifti1Image(np.ones((COLUMN_COUNT, ROW_COUNT, 3, 2), np.int16), affine), directory / "a.nii"
    )
    return directory, {(0, 1): make_multi_component_mask(), (2, 0): make_multi_component_mask(1)}


UNSUPPORTED_FORMATS = {
    write_cine_study: (),
    write_radiograph_study: ("rtstruct", "nrrd", "stl"),
    write_clip_study: ("rtstruct", "nrrd", "stl"),
    write_study_without_geometry: ("rtstruct", "nrrd", "stl"),
    write_uneven_study: ("nifti", "labelmap", "nrrd"),
    write_raster_study: ("seg", "rtstruct", "sr", "nrrd", "stl"),
    write_nifti_study: ("seg", "rtstruct", "sr"),
}


@pytest.mark.parametrize("format", ExportFormat)
@pytest.mark.parametrize("write_study", UNSUPPORTED_FORMATS)
def test_study_round_trips_or_error_suggests_other_formats(tmp_path, write_study, format):
    path, masks = write_study(tmp_path / "images")
    series = open_series(path)
    if format in UNSUPPORTED_FORMATS[write_study]:
        with pytest.raises(WormtrailError, match=r"Use png.* json\b"):
            export_outlines(series, [make_outlined("a", masks)], format, tmp_path / "out")
        assert format not in get_unsupported_reason(series, format).split("Use")[1]
    else:
        assert export_outlines(series, [make_outlined("a", masks)], format, tmp_path / "out")
        if format in WRITE_ONLY_FORMATS:
            return
        assert_masks_equal(*import_structures(series, tmp_path / "out").values(), masks)


def compute_patient_points(series, masks):
    """Return the LPS coordinates of the pixels of `masks`, computed independently with pydicom."""
    points = []
    for index, mask in masks.items():
        header = pydicom.dcmread(series.get_image_info(*index).reference.path)
        y, x = np.nonzero(mask)
        steps = np.outer(x * COLUMN_SPACING_MM, X_AXIS) + np.outer(y * ROW_SPACING_MM, Y_AXIS)
        points.append(np.array(header.ImagePositionPatient, float) + steps)
    return np.concatenate(points)


def assert_same_voxels(file, expected_points):
    simpleitk = pytest.importorskip("SimpleITK")
    image = simpleitk.ReadImage(file)
    voxels = np.argwhere(simpleitk.GetArrayFromImage(image))[:, ::-1].tolist()
    actual_points = np.array([image.TransformIndexToPhysicalPoint(voxel) for voxel in voxels])
    assert len(actual_points) == len(expected_points)
    assert np.linalg.norm(actual_points[:, None] - expected_points[None], axis=2).min(axis=0).max() < 0.01


def test_simpleitk_reads_nifti_in_patient_coordinates(tmp_path, stack):
    (file,) = export_outlines(stack, STRUCTURES[:1], ExportFormat.NIFTI, tmp_path)
    assert_same_voxels(file, compute_patient_points(stack, LUNG_MASKS))
    header = nibabel.load(file).header
    np.testing.assert_allclose(header.get_qform(), header.get_sform(), atol=1e-4)


def test_dcmqi_reads_seg_in_patient_coordinates(tmp_path, stack, run_program):
    (file,) = export_outlines(stack, STRUCTURES, ExportFormat.SEG, tmp_path)
    run_program(
        "segimage2itkimage",
        "--inputDICOM",
        file,
        "--outputDirectory",
        tmp_path,
        "-t",
        "nrrd",
        "--mergeSegments",
    )
    assert_same_voxels(tmp_path / "1.nrrd", compute_patient_points(stack, LUNG_MASKS))
    assert_same_voxels(tmp_path / "2.nrrd", compute_patient_points(stack, LESION_MASKS))
    lung = json.loads((tmp_path / "meta.json").read_text())["segmentAttributes"][0][0]
    assert lung["recommendedDisplayRGBValue"] == pytest.approx([0x20, 0xC0, 0xE0], abs=2)


def test_plastimatch_reads_rtstruct_in_patient_coordinates(tmp_path, stack, run_program):
    simpleitk = pytest.importorskip("SimpleITK")
    (file,) = export_outlines(
        stack, [STRUCTURES[0], make_outlined("b", LESION_MASKS)], ExportFormat.RTSTRUCT, tmp_path
    )
    reader = simpleitk.ImageSeriesReader()
    simpleitk.WriteImage(
        simpleitk.ReadImage(reader.GetGDCMSeriesFileNames(str(tmp_path / "images"))), tmp_path / "grid.nrrd"
    )
    options = (
        "--fixed",
        tmp_path / "grid.nrrd",
        "--output-prefix",
        tmp_path / "read",
        "--prefix-format",
        "nrrd",
    )
    run_program("plastimatch", "convert", "--input", file, *options)
    assert_same_voxels(tmp_path / "read" / "left lung.nrrd", compute_patient_points(stack, LUNG_MASKS))
    assert_same_voxels(tmp_path / "read" / "b.nrrd", compute_patient_points(stack, LESION_MASKS))


def test_highdicom_reads_radiograph_seg_without_geometry(tmp_path):
    highdicom = pytest.importorskip("highdicom")
    series = open_series(write_radiograph_study(tmp_path)[0])
    (file,) = export_outlines(
        series, [make_outlined("a", {(0, 0): make_multi_component_mask()})], ExportFormat.SEG, tmp_path
    )
    seg = highdicom.seg.segread(file)
    np.testing.assert_array_equal(
        seg.get_pixels_by_source_instance([series.first_image_info.reference.uid])[0, ..., 0],
        make_multi_component_mask(),
    )
    assert not {"FrameOfReferenceUID", "ImagePositionPatient", "ImageOrientationPatient"} & {
        element.keyword for element in seg.iterall()
    }


def make_proposed_structure(masks):
    origin = OutlineOrigin(OutlineSource.SEGMENTED, Method.AUTO, "0123abcd", (5.0, 6.0))
    outlines = make_outlined("", masks, ReviewStatus.PROPOSED).outlines
    return Outlined(
        "Right_Lung", {index: replace(outline, origin=origin) for index, outline in outlines.items()}
    )


@pytest.mark.parametrize(
    ("write_study", "format"),
    [
        (write_study, format)
        for write_study, unsupported_formats in UNSUPPORTED_FORMATS.items()
        for format in ("seg", "rtstruct")
        if format not in unsupported_formats
    ],
)
def test_dciodvfy_reports_no_errors(tmp_path, run_program, write_study, format):
    path, masks = write_study(tmp_path / "images")
    structures = [make_proposed_structure(masks), make_outlined("ü\\" * 40, masks)]
    for file in export_outlines(open_series(path), structures, format, tmp_path / "out"):
        report = run_program("dciodvfy", file, check=False)
        assert ("Segmentation" if format == "seg" else "RTStructureSet") in report.splitlines()
        assert not [line for line in report.splitlines() if line.startswith("Error")]


@pytest.mark.parametrize("format", ["seg", "rtstruct", "json"])
def test_review_status_round_trips(tmp_path, format):
    series = open_series(write_stack(tmp_path / "images"))
    export_outlines(series, [make_proposed_structure(LUNG_MASKS), STRUCTURES[1]], format, tmp_path / "out")
    imported = import_structures(series, tmp_path / "out")
    assert imported["Right_Lung"].outlines[1, 0].status is ReviewStatus.PROPOSED
    assert imported["Läsion 2"].outlines[2, 0].status is ReviewStatus.ACCEPTED


def test_seg_contains_codes_algorithm_and_patient(tmp_path):
    elements = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"}
    series = open_series(write_stack(tmp_path / "images", **elements))
    (file,) = export_outlines(series, [make_proposed_structure(LUNG_MASKS)], ExportFormat.SEG, tmp_path)
    seg = pydicom.dcmread(file)
    segment = seg.SegmentSequence[0]
    type_code = segment.SegmentedPropertyTypeCodeSequence[0]
    assert (type_code.CodeValue, type_code.SegmentedPropertyTypeModifierCodeSequence[0].CodeValue) == (
        "39607008",
        "24028007",
    )
    assert (segment.SegmentAlgorithmType, segment.SegmentAlgorithmName) == (
        "SEMIAUTOMATIC",
        "Wormtrail (auto)",
    )
    assert "0123abcd" in segment.SegmentationAlgorithmIdentificationSequence[0].AlgorithmParameters
    assert (seg.PatientName, seg.StudyInstanceUID, seg.ContentLabel) == ("Müller^Zoë", "1.2.3", "UNREVIEWED")
    assert "Müller" not in file.name


def test_rtstruct_writes_long_contours_within_ds_length_limit(tmp_path):
    series = open_series(write_stack(tmp_path / "images", 2))
    contour = create_ellipse((20.1, 14.2), (11.3, 7.7), 0.4, vertex_count=5000)
    structure = Outlined(
        "a", {(1, 0): Outline((contour,), ReviewStatus.ACCEPTED, OutlineOrigin(OutlineSource.DRAWN))}
    )
    (file,) = export_outlines(series, [structure], ExportFormat.RTSTRUCT, tmp_path / "out")
    numbers = pydicom.dcmread(file).ROIContourSequence[0].ContourSequence[0].get_item("ContourData").value
    assert max(map(len, numbers.split(b"\\"))) <= 16
    np.testing.assert_allclose(
        import_structures(series, tmp_path / "out")["a"].outlines[1, 0].contours[0], contour, atol=1e-5
    )


def test_off_plane_contours_map_to_referenced_image(tmp_path):
    series = open_series(write_stack(tmp_path / "images"))
    (file,) = export_outlines(series, STRUCTURES[:1], ExportFormat.RTSTRUCT, tmp_path / "out")
    dataset = pydicom.dcmread(file)
    for contour in dataset.ROIContourSequence[0].ContourSequence:
        contour.ContourData = format_decimals(
            (np.reshape(contour.ContourData, (-1, 3)) + 0.4 * SLICE_NORMAL).ravel()
        )
    dataset.save_as(file)
    assert_masks_equal(import_structures(series, file)["left lung"], LUNG_MASKS)


def test_patient_id_disambiguates_duplicate_uids(tmp_path):
    for patient in "AB":
        write_film(tmp_path / patient, PatientID=patient, SOPInstanceUID="1.1")
    series = scan([tmp_path]).series
    files = export_outlines(
        series[1], [make_outlined("a", {(0, 0): make_multi_component_mask()})], ExportFormat.SEG, tmp_path
    )
    assert [pair.series.metadata.patient_id for pair in pair_outlines(series, files).pairs] == ["B"]


def test_seg_with_other_uids_and_frame_of_reference_is_rejected(tmp_path):
    (file,) = export_outlines(
        open_series(write_stack(tmp_path / "a")), STRUCTURES, ExportFormat.SEG, tmp_path
    )
    other_series = open_series(write_stack(tmp_path / "b", FrameOfReferenceUID="1.9"))
    pairing = pair_outlines([other_series], [file])
    assert not pairing.pairs
    assert "does not lie on any" in str(pairing.unreadable_files[0].reason)


@pytest.mark.parametrize("format", ["seg", "rtstruct"])
def test_outlines_on_missing_slices_are_reported(tmp_path, format):
    files = export_outlines(open_series(write_stack(tmp_path / "a")), STRUCTURES[:1], format, tmp_path)
    (tmp_path / "a" / "4-0.dcm").unlink()
    pairing = pair_outlines(scan([tmp_path / "a"]).series, files)
    assert_masks_equal(
        pairing.pairs[0].structures[0], {index: LUNG_MASKS[index] for index in [(1, 0), (2, 0)]}
    )
    assert "were omitted" in str(pairing.unreadable_files[0].reason)


@pytest.mark.parametrize("segmentation_type", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_highdicom_seg_types_are_imported(tmp_path, segmentation_type):
    highdicom = pytest.importorskip("highdicom")
    series = open_series(write_stack(tmp_path / "a", PatientBirthDate="", PatientSex="", AccessionNumber=""))
    sources = [pydicom.dcmread(image_info.reference.path) for _, image_info in series.iter_image_infos()]
    voxels = np.array([LUNG_MASKS.get((z, 0), np.zeros(IMAGE_SHAPE, bool)) for z in range(5)], np.uint8)
    tissue = pydicom.sr.codedict.codes.SCT.Tissue
    segments = [highdicom.seg.SegmentDescription(1, "external", tissue, tissue, "MANUAL")]
    highdicom.seg.Segmentation(
        sources, voxels, segmentation_type, segments, "1.7", 1, "1.8", 1, "a", "b", "c", "d"
    ).save_as(tmp_path / "seg")
    assert_masks_equal(import_structures(series, tmp_path / "seg")["external"], LUNG_MASKS)


def test_nifti_mask_copies_inconsistent_source_geometry(tmp_path):
    source = nibabel.Nifti1Image(np.ones((COLUMN_COUNT, ROW_COUNT, 5), np.float32), np.eye(4))
    source.header["pixdim"][1:4], source.header["descrip"] = (1.5, 1.6, 10), "Jane Doe"
    nibabel.save(source, tmp_path / "a.nii.gz")
    (file,) = export_outlines(
        open_series(tmp_path / "a.nii.gz"), STRUCTURES[:1], ExportFormat.NIFTI, tmp_path / "out"
    )
    mask = nibabel.load(file)
    assert mask.header.get_zooms() == source.header.get_zooms()
    np.testing.assert_array_equal(mask.affine, np.eye(4))
    np.testing.assert_array_equal(mask.dataobj[:, :, 2].T, LUNG_MASKS[2, 0])
    expected_description = b"The file's sform contradicts its voxel size (pixdim). Measurements use the..."
    assert mask.header["descrip"] == expected_description


def test_overwrite_requires_flag_and_never_replaces_source(tmp_path):
    series = open_series(write_raster_study(tmp_path)[0])
    structures = [make_outlined(name, {(0, 0): make_multi_component_mask()}) for name in ("../x", "y")]
    (tmp_path / "out" / "y").mkdir(parents=True)
    (tmp_path / "out" / "y" / "a.png").write_text("existing")
    with pytest.raises(OutputExistsError):
        export_outlines(series, structures, ExportFormat.PNG, tmp_path / "out")
    assert [file.read_text() for file in (tmp_path / "out").rglob("*.png")] == ["existing"]
    files = export_outlines(series, structures, ExportFormat.PNG, tmp_path / "out", overwrite=True)
    assert all(file.resolve().parents[1] == tmp_path / "out" for file in files)
    with pytest.raises(WormtrailError, match="would replace the image"):
        export_outlines(series, structures[:1], ExportFormat.PNG, tmp_path, overwrite=True)


def test_rejected_outlines_are_not_exported(tmp_path):
    rejected = make_outlined("a", {(0, 0): make_multi_component_mask()}, ReviewStatus.REJECTED)
    with pytest.raises(WormtrailError, match="no outlines"):
        export_outlines(open_series(write_raster_study(tmp_path)[0]), [rejected], ExportFormat.JSON, tmp_path)
