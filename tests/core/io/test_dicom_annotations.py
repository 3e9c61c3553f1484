"""SEG and RTSTRUCT files as other programs write them."""

import copy

import numpy as np
import pydicom
import pytest
from synthetic_files import (
    COLUMN_SPACING_MM,
    IMAGE_SHAPE,
    ORIGIN,
    ROW_SPACING_MM,
    SLICE_NORMAL,
    SLICE_SPACING_MM,
    X_AXIS,
    Y_AXIS,
    assert_masks_equal,
    format_decimals,
    make_dataset,
    make_multi_component_mask,
    write_dicom,
    write_stack,
)

from wormtrail.core.geometry.editing.regions import compute_enclosed_area
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.scan import open_series
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.workflows.measurement import measure_outlines

STEPS = np.array([X_AXIS * COLUMN_SPACING_MM, Y_AXIS * ROW_SPACING_MM, SLICE_NORMAL * SLICE_SPACING_MM])
"""The displacement along x, y and z."""
VOXELS = np.zeros((5, *IMAGE_SHAPE), np.uint8)
VOXELS[1], VOXELS[2] = make_multi_component_mask(), make_multi_component_mask(2)
MASKS = {(z, 0): VOXELS[z] != 0 for z in (1, 2)}


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    return open_series(write_stack(tmp_path_factory.mktemp("images")))


def read_structures(series, path):
    pairing = pair_outlines([series], [path])
    assert not pairing.unreadable_files
    return {structure.name: structure for structure in pairing.pairs[0].structures}


def make_contour(box, z, contour_type="CLOSED_PLANAR"):
    """Return the contour of `box`, which is (left, top, right, bottom), at the fractional slice index `z`."""
    left, top, right, bottom = box
    voxels = np.array([(left, top, z), (right, top, z), (right, bottom, z), (left, bottom, z)])
    return make_dataset(
        ContourGeometricType=contour_type, ContourData=format_decimals((ORIGIN + voxels @ STEPS).ravel())
    )


def write_rtstruct(directory, contours, algorithm="MANUAL", **elements):
    """Write the ROI "GTV" with `contours`, which reference no image, and the ROI "Spare" with none."""
    rois = [
        make_dataset(
            ROINumber=number,
            ROIName=name,
            ReferencedFrameOfReferenceUID="1.2.3.5",
            ROIGenerationAlgorithm=algorithm,
        )
        for number, name in enumerate(("GTV", "Spare"), 1)
    ]
    return write_dicom(
        directory / "rtstruct.dcm",
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        StructureSetROISequence=rois,
        ROIContourSequence=[make_dataset(ReferencedROINumber=1, ContourSequence=contours)],
        PixelData=None,
        **elements,
    )


def compute_areas(structure):
    return {z: compute_enclosed_area(outline.contours) for (z, _), outline in structure.outlines.items()}


@pytest.mark.parametrize(
    ("boxes", "contour_type", "expected_area"),
    [
        ([(2, 2, 12, 12), (7, 7, 17, 17)], "CLOSED_PLANAR", 175),
        ([(2, 2, 12, 12), (2, 2, 12, 12)], "CLOSED_PLANAR", 100),
        ([(2, 2, 12, 12), (4, 4, 9, 9), (5, 5, 7, 7)], "CLOSED_PLANAR", 79),
        ([(2, 2, 12, 12), (7, 7, 17, 17), (8, 8, 10, 10)], "CLOSED_PLANAR", 171),
        ([(2, 2, 12, 12), (7, 7, 17, 17)], "CLOSEDPLANAR_XOR", 150),
    ],
    ids=["crossing", "duplicated", "nested", "hole in the overlap", "XOR"],
)
def test_contours_on_one_slice_combine_by_type(tmp_path, series, boxes, contour_type, expected_area):
    path = write_rtstruct(tmp_path, [make_contour(box, 1, contour_type) for box in boxes])
    assert compute_areas(read_structures(series, path)["GTV"]) == pytest.approx({1: expected_area}, rel=1e-4)


@pytest.mark.parametrize(
    ("widths_by_position", "expected_areas"),
    [
        ({1.1: 4, 2.1: 6}, {1: 40, 2: 60}),
        ({1.5: 4, 2.5: 6}, {1: 40, 2: 60}),
        ({0.7: 2, 1.1: 4, 1.4: 5, 1.8: 6, 2.3: 7}, {1: 40, 2: 60}),
    ],
    ids=["offset", "midway", "finer grid"],
)
def test_contours_between_slices_go_to_the_nearest(tmp_path, series, widths_by_position, expected_areas):
    contours = [make_contour((2, 2, 2 + width, 12), z) for z, width in widths_by_position.items()]
    structure = read_structures(series, write_rtstruct(tmp_path, contours))["GTV"]
    assert compute_areas(structure) == pytest.approx(expected_areas, rel=1e-4)
    assert "mm off the slices" in structure.notes[0]


@pytest.mark.parametrize(
    ("algorithm", "approval", "expected_note"),
    [
        ("MANUAL", "REJECTED", "REJECTED"),
        ("AUTOMATIC", "UNAPPROVED", "records no approval"),
        ("AUTOMATIC", None, "records no approval"),
        ("AUTOMATIC", "APPROVED", ""),
        ("MANUAL", "UNAPPROVED", ""),
    ],
)
def test_approval_status_is_written_to_the_table(tmp_path, series, algorithm, approval, expected_note):
    path = write_rtstruct(
        tmp_path, [make_contour((2, 2, 9, 9), z) for z in (1, 2)], algorithm, ApprovalStatus=approval
    )
    row, spare_row = measure_outlines(series, list(read_structures(series, path).values()))
    assert (row["status"], row["provisional"]) == (
        ("needs_review", "yes") if expected_note else ("accepted", "no")
    )
    assert expected_note in row["notes"]
    assert (spare_row["structure"], spare_row["status"]) == ("Spare", "not_outlined")


def test_frame_of_reference_does_not_pair_another_patient(tmp_path, series):
    pairing = pair_outlines(
        [series], [write_rtstruct(tmp_path, [make_contour((2, 2, 9, 9), 1)], PatientID="B")]
    )
    assert not pairing.pairs
    assert "does not lie on any" in str(pairing.unreadable_files[0].reason)


def write_seg(directory, frames, steps=STEPS, origin=ORIGIN, labels=None, algorithm="MANUAL", **elements):
    """Write the non-empty 8-bit `frames`, whose axes have `steps`. `labels` are names by number."""
    lengths = np.linalg.norm(steps, axis=1)
    is_label_map = elements.get("SegmentationType") == "LABELMAP"
    shared_groups = make_dataset(
        PlaneOrientationSequence=[
            make_dataset(ImageOrientationPatient=format_decimals((steps[:2] / lengths[:2, None]).ravel()))
        ],
        PixelMeasuresSequence=[
            make_dataset(
                PixelSpacing=format_decimals(lengths[1::-1]), SpacingBetweenSlices=f"{lengths[2]:.7f}"
            )
        ],
        SegmentIdentificationSequence=None if is_label_map else [make_dataset(ReferencedSegmentNumber=1)],
    )
    indices = [index for index, frame in enumerate(frames) if frame.any()]
    positions = [
        make_dataset(ImagePositionPatient=format_decimals(origin + index * steps[2])) for index in indices
    ]
    defaults = {
        "SOPClassUID": pydicom.uid.SegmentationStorage,
        "Modality": "SEG",
        "FrameOfReferenceUID": "1.2.3.5",
        "SegmentationType": "FRACTIONAL",
        "MaximumFractionalValue": 1,
        "SegmentSequence": [
            make_dataset(SegmentNumber=number, SegmentLabel=name, SegmentAlgorithmType=algorithm)
            for number, name in (labels or {1: "Liver"}).items()
        ],
        "SharedFunctionalGroupsSequence": [shared_groups],
        "PerFrameFunctionalGroupsSequence": [
            make_dataset(PlanePositionSequence=[item]) for item in positions
        ],
    }
    return write_dicom(directory / "seg.dcm", np.ascontiguousarray(frames[indices]), **defaults | elements)


@pytest.mark.parametrize(
    ("foreground", "background", "labels", "padding_value"),
    [
        (0, 255, {0: "Liver", 255: "Outside"}, 255),
        (0, 3, {0: "Liver", 3: "Background"}, None),
        (255, 0, {255: "Liver"}, None),
    ],
)
def test_label_map_background_is_declared(tmp_path, series, foreground, background, labels, padding_value):
    frames = np.where(VOXELS, foreground, background).astype(np.uint8)
    padding = pydicom.DataElement("PixelPaddingValue", "US", padding_value)
    dataset = pydicom.dcmread(path := write_seg(tmp_path, frames, labels=labels, SegmentationType="LABELMAP"))
    dataset.add(padding)
    dataset.save_as(path)
    structures = read_structures(series, path)
    assert list(structures) == ["Liver"]
    assert_masks_equal(structures["Liver"], MASKS)


@pytest.mark.parametrize("axes", [(1, 2, 0), (2, 0, 1), (0, 2, 1)])
def test_seg_in_another_plane_keeps_its_voxels(tmp_path, series, axes):
    frames = VOXELS.T.transpose(axes).T
    structure = read_structures(series, write_seg(tmp_path, frames, STEPS[list(axes)]))["Liver"]
    assert_masks_equal(structure, MASKS)
    assert (structure.notes, structure.outlines[1, 0].is_voxel_based) == ((), True)


@pytest.mark.parametrize("scales", [(0.5, 0.5, 1), (1, 1, 1 / 3)])
def test_seg_on_a_finer_grid_is_resampled(tmp_path, series, scales):
    frames = np.kron(VOXELS, np.ones([round(1 / scale) for scale in scales[::-1]], np.uint8))
    path = write_seg(
        tmp_path, frames, STEPS * np.c_[list(scales)], ORIGIN + (np.array(scales) - 1) / 2 @ STEPS
    )
    structure = read_structures(series, path)["Liver"]
    assert_masks_equal(structure, MASKS)
    assert "resampled" in structure.notes[0]


def test_seg_with_thicker_slices_leaves_no_gaps(tmp_path):
    series = open_series(write_stack(tmp_path / "images", 6))
    path = write_seg(tmp_path, VOXELS[1:3], STEPS * np.c_[[1, 1, 3]], ORIGIN + STEPS[2])
    expected_masks = {(z, 0): MASKS[1 + z // 3, 0] for z in range(6)}
    assert_masks_equal(read_structures(series, path)["Liver"], expected_masks)


def test_repeated_seg_frames_unite(tmp_path, series):
    dataset = pydicom.dcmread(path := write_seg(tmp_path, VOXELS))
    dataset.PerFrameFunctionalGroupsSequence[1] = copy.deepcopy(dataset.PerFrameFunctionalGroupsSequence[0])
    dataset.save_as(path)
    assert_masks_equal(read_structures(series, path)["Liver"], {(1, 0): MASKS[1, 0] | MASKS[2, 0]})


def test_automatic_segment_needs_review(tmp_path, series):
    structure = read_structures(series, write_seg(tmp_path, VOXELS, algorithm="AUTOMATIC"))["Liver"]
    assert structure.outlines[1, 0].status is ReviewStatus.NEEDS_REVIEW
