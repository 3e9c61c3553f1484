"""NIfTI, NRRD and MetaImage masks: grids, phases, label names and pairing by directory."""

import json

import nibabel
import nrrd
import numpy as np
import pytest
from synthetic_files import (
    COLUMN_COUNT,
    COLUMN_SPACING_MM,
    ORIGIN,
    ROW_COUNT,
    ROW_SPACING_MM,
    SLICE_NORMAL,
    SLICE_SPACING_MM,
    X_AXIS,
    Y_AXIS,
    assert_masks_equal,
    make_multi_component_mask,
    make_outlined,
    write_stack,
)

from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.annotations.selection import select_structures
from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.project.outline_import import apply_import, prepare_import
from wormtrail.core.project.project import Project
from wormtrail.core.project.results import ResultsTableBuilder
from wormtrail.core.workflows.measurement import measure_outlines
from wormtrail.core.workflows.outline_export import export_outlines

SHAPE = COLUMN_COUNT, ROW_COUNT, 5
LPS_TO_RAS = np.diag([-1, -1, 1, 1])
AFFINE = nibabel.affines.from_matvec(
    np.column_stack((X_AXIS * COLUMN_SPACING_MM, Y_AXIS * ROW_SPACING_MM, SLICE_NORMAL * SLICE_SPACING_MM)),
    ORIGIN,
)
"""The voxel-to-LPS affine of `write_stack`."""
VOXELS = np.zeros(SHAPE, np.uint8)
VOXELS[:, :, 1], VOXELS[:, :, 2] = make_multi_component_mask().T, make_multi_component_mask(2).T
BOX = np.zeros(SHAPE, np.uint8)
BOX[6:30, 4:16, 2:4] = 1
LABELS = np.where(BOX, 7, VOXELS * 2).astype(np.uint8)


def split_slices(voxels, phase=0):
    return {(z, phase): plane != 0 for z, plane in enumerate(voxels.T) if plane.any()}


def write_nifti(path, voxels, affine=AFFINE, extension=None):
    image = nibabel.Nifti1Image(voxels, LPS_TO_RAS @ affine)
    if extension:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(*extension))
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image, path)
    return path


def scale_affine(scales):
    """Return the affine of a grid with the extent of `AFFINE` and voxels that are `scales` times as large."""
    return AFFINE @ nibabel.affines.from_matvec(np.eye(3) * scales, (np.array(scales) - 1) / 2)


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    return open_series(write_stack(tmp_path_factory.mktemp("images")))


def read_structures(series, path):
    pairing = pair_outlines([series], [path])
    assert not pairing.unreadable_files
    return {structure.name: structure for pair in pairing.pairs for structure in pair.structures}


def read_error(series, path):
    pairing = pair_outlines([series], [path])
    assert not pairing.pairs
    return str(pairing.read_errors[0].reason)


@pytest.mark.parametrize("suffix", ["nrrd", "nhdr", "mha", "mhd"])
def test_simpleitk_formats_are_aligned(tmp_path, series, suffix):
    simpleitk = pytest.importorskip("SimpleITK")
    image = simpleitk.ReadImage(write_nifti(tmp_path / "source.nii", LABELS))
    (tmp_path / "masks").mkdir()
    simpleitk.WriteImage(simpleitk.Flip(image, [True, False, True]), tmp_path / "masks" / f"mask.{suffix}")
    structures = read_structures(series, tmp_path / "masks")
    assert_masks_equal(structures["label 2"], split_slices(LABELS == 2))
    assert_masks_equal(structures["label 7"], split_slices(BOX))
    assert structures["label 7"].notes == ()


@pytest.mark.parametrize(
    ("voxels", "scales"),
    [
        (BOX[::2, ::2], (2, 2, 1)),
        (BOX[:, :, ::2], (1, 1, 2)),
        (BOX.repeat(3, axis=2), (1, 1, 1 / 3)),
        (BOX.repeat(2, axis=0), (0.5, 1, 1)),
    ],
    ids=["coarser pixels", "thicker slices", "thinner slices", "finer pixels"],
)
def test_mask_on_another_grid_is_resampled(tmp_path, series, voxels, scales):
    structure = read_structures(series, write_nifti(tmp_path / "a.nii", voxels, scale_affine(scales)))[""]
    assert_masks_equal(structure, split_slices(BOX))
    assert structure.notes == (
        "The mask was resampled onto the image grid, which changed its volume by +0.0%.",
    )
    assert {outline.status for outline in structure.outlines.values()} == {ReviewStatus.ACCEPTED}


def test_oblique_resampling_agrees_with_simpleitk(tmp_path, series):
    simpleitk = pytest.importorskip("SimpleITK")
    center = nibabel.affines.apply_affine(AFFINE, (19, 14, 2))
    affine = nibabel.affines.from_matvec(np.diag([0.9, 1.1, 0.7]), center - (9, 11, 7))
    offsets = (np.indices((21, 21, 21)).T - 10) * (0.9, 1.1, 0.7) / (8, 6, 5)
    path = write_nifti(tmp_path / "a.nii", ((offsets**2).sum(axis=-1) < 1).T.astype(np.uint8), affine)
    reference = simpleitk.ReadImage(write_nifti(tmp_path / "grid.nii", BOX))
    expected = simpleitk.Resample(
        simpleitk.ReadImage(path), reference, interpolator=simpleitk.sitkNearestNeighbor
    )
    outlines = read_structures(series, path)[""].outlines
    masks = split_slices(simpleitk.GetArrayFromImage(expected).T)
    assert outlines.keys() == masks.keys()
    # Only the pixels within the tie-break distance of a voxel boundary may differ.
    assert sum((rasterise(outlines[key].contours, series.shape) != masks[key]).sum() for key in masks) <= 2


def test_resampling_that_loses_volume_needs_review(tmp_path, series):
    voxels = np.zeros((*SHAPE[:2], 15), np.uint8)
    voxels[5:9, 5:9, 3], voxels[15:19, 5:9, 4:6] = 1, 2
    structures = read_structures(series, write_nifti(tmp_path / "a.nii", voxels, scale_affine((1, 1, 1 / 3))))
    assert structures["label 1"].outlines == {}
    assert "by -100.0%" in structures["label 1"].notes[0]
    outline = structures["label 2"].outlines[1, 0]
    assert (outline.status, "by +50.0%" in outline.reason) == (ReviewStatus.NEEDS_REVIEW, True)


@pytest.mark.parametrize(
    ("voxels", "voxel_shift", "expected_message"),
    [
        (BOX, (3, 2, 0), "belongs to another scan"),
        (BOX[:, :, 1:], (0, 0, 3), "outside its series"),
        (BOX[1:], (20.5, 0, 0), "outside its series"),
    ],
)
def test_displaced_mask_is_rejected(tmp_path, series, voxels, voxel_shift, expected_message):
    affine = AFFINE @ nibabel.affines.from_matvec(np.eye(3), voxel_shift)
    assert expected_message in read_error(series, write_nifti(tmp_path / "a.nii", voxels, affine))


def test_import_note_is_written_to_the_tables_of_files_and_projects(tmp_path, series):
    structure = read_structures(
        series, write_nifti(tmp_path / "a.nii", BOX[::2, ::2], scale_affine((2, 2, 1)))
    )[""]
    (path,) = export_outlines(series, [structure], "json", tmp_path / "out")
    for imported in (structure, *read_structures(series, path).values()):
        (row,) = measure_outlines(series, [imported])
        assert row["notes"].count("resampled") == 1
    project = Project.create(tmp_path / "a.wormtrail")
    apply_import(project, prepare_import([(series, structure)], {"": "Liver"}, as_examples=False))
    project.close()
    project = Project.open(tmp_path / "a.wormtrail")
    table = ResultsTableBuilder(project).build_table()
    project.close()
    row = dict(zip(table.header, table.rows[0], strict=True))
    assert "resampled" in row["notes"]
    assert row["volume_ml"] == pytest.approx(BOX.sum() * abs(np.linalg.det(AFFINE)) / 1000, rel=1e-4)


@pytest.mark.parametrize("affine", [AFFINE, LPS_TO_RAS], ids=["positioned", "identity"])
def test_3d_mask_on_4d_image_takes_the_named_phase_or_needs_review(tmp_path, affine):
    series = open_series(write_nifti(tmp_path / "cine.nii", np.ones((*SHAPE, 3), np.int16)))
    structure = read_structures(series, write_nifti(tmp_path / "a" / "cine.nii", BOX, affine))[""]
    assert_masks_equal(structure, split_slices(BOX))
    assert "does not state its phase" in structure.outlines[2, 0].reason
    structure = read_structures(series, write_nifti(tmp_path / "a" / "cine_phase2.nii", BOX, affine))[""]
    assert_masks_equal(structure, split_slices(BOX, phase=2))
    assert structure.notes == ()


def test_labels_scaled_to_8_bits_are_rounded(tmp_path, series):
    image = nibabel.Nifti1Image((LABELS * (255 / 7)).astype(np.uint8), LPS_TO_RAS @ AFFINE)
    image.header.set_slope_inter(7 / 255, 0)
    nibabel.save(image, tmp_path / "a.nii")
    structures = read_structures(series, tmp_path / "a.nii")
    assert list(structures) == ["label 2", "label 7"]
    assert_masks_equal(structures["label 2"], split_slices(LABELS == 2))


def test_probabilities_are_thresholded_and_interpolated_labels_are_rejected(tmp_path, series):
    structure = read_structures(series, write_nifti(tmp_path / "a.nii", np.where(BOX, 0.6, 0.4)))[""]
    assert_masks_equal(structure, split_slices(BOX))
    assert "probabilities" in structure.notes[0]
    assert "neither integer labels" in read_error(series, write_nifti(tmp_path / "b.nii", LABELS * 0.7))


CARET_TABLE = """<?xml version="1.0" encoding="UTF-8"?><CaretExtension><VolumeInformation><LabelTable>
<Label Key="0">???</Label><Label Key="7" Red="1" Green="0" Blue="0.2"><![CDATA[Läsion]]></Label>
<Label Key="9">absent</Label></LabelTable></VolumeInformation></CaretExtension>"""


@pytest.mark.parametrize(
    ("code", "content", "expected_color"),
    [
        *((code, CARET_TABLE, "#ff0033") for code in (0, 6, 30)),
        (6, json.dumps({"7": "Läsion"}), ""),
        (40, json.dumps({"labels": {"background": 0, "Läsion": 7}}), ""),
    ],
    ids=lambda value: str(value)[:9],
)
def test_extension_names_the_labels_whatever_its_code(tmp_path, series, code, content, expected_color):
    path = write_nifti(tmp_path / "a.nii.gz", LABELS, extension=(code, content.encode()))
    structures = read_structures(series, path)
    assert list(structures) == ["label 2", "Läsion"]
    assert structures["Läsion"].color == expected_color
    (pair,) = select_structures(pair_outlines([series], [path]).pairs, ["7"])
    assert_masks_equal(*pair.structures, split_slices(BOX))


@pytest.mark.parametrize(
    "content", [b"<LabelTable><Label", b"A comment", b"[" * 5000, b'{"TR": "2"}'], ids=len
)
def test_other_extensions_are_ignored(tmp_path, series, content):
    path = write_nifti(tmp_path / "a.nii", LABELS, extension=(6, content))
    assert list(read_structures(series, path)) == ["label 2", "label 7"]


def write_slicer_file(path, layers, segments):
    """Write `layers`, cropped, with one dictionary of fields for each of `segments`."""
    header = {
        "space": "right-anterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": [[np.nan] * 3, *(LPS_TO_RAS @ AFFINE)[:3, :3].T],
        "space origin": nibabel.affines.apply_affine(LPS_TO_RAS @ AFFINE, (3, 2, 1)),
    }
    for number, fields in enumerate(segments):
        header |= {f"Segment{number}_{key}": str(value) for key, value in fields.items()}
    nrrd.write(str(path), np.array(layers)[:, 3:, 2:, 1:4], header)
    return path


def test_slicer_layers_keep_names_colors_and_overlaps(tmp_path, series):
    segments = [
        {
            "Name": "kidney",
            "Layer": 0,
            "LabelValue": 2,
            "Color": "1 0 0.2",
            "Tags": "Segmentation.Status:inprogress|",
        },
        {"Name": "tumor", "Layer": 1, "LabelValue": 2, "Tags": "Segmentation.Status:flagged|"},
        {"Name": "cyst", "Layer": 1, "LabelValue": 3},
    ]
    structures = read_structures(
        series, write_slicer_file(tmp_path / "a.seg.nrrd", [VOXELS * 2, BOX * 2], segments)
    )
    assert_masks_equal(structures["kidney"], split_slices(VOXELS))
    assert_masks_equal(structures["tumor"], split_slices(BOX))
    assert (structures["kidney"].color, structures["cyst"].outlines) == ("#ff0033", {})
    statuses = [structures[name].outlines[2, 0].status for name in ("kidney", "tumor")]
    assert statuses == [ReviewStatus.ACCEPTED, ReviewStatus.NEEDS_REVIEW]


def test_slicer_file_without_layer_fields_has_a_layer_per_segment(tmp_path, series):
    path = write_slicer_file(tmp_path / "a.seg.nrrd", [VOXELS, BOX], [{"Name": "a"}, {"Name": "b"}])
    assert_masks_equal(read_structures(series, path)["b"], split_slices(BOX))
    path = write_slicer_file(tmp_path / "b.seg.nrrd", [VOXELS, BOX], [{"Name": "a", "Layer": 2}])
    assert "Layer=2 is outside 0 to" in read_error(series, path)


@pytest.mark.parametrize("export_format", ["nrrd", "labelmap"])
def test_names_and_review_status_round_trip(tmp_path, series, export_format):
    structure = make_outlined("Läsion <1>\\", split_slices(BOX), ReviewStatus.PROPOSED, "#20c0e0")
    (path,) = export_outlines(series, [structure], export_format, tmp_path)
    imported = read_structures(series, path)[structure.name]
    assert (imported.color, imported.outlines[2, 0].status) == ("#20c0e0", ReviewStatus.PROPOSED)


@pytest.mark.parametrize(
    ("image_pattern", "mask_pattern"),
    [
        ("images/{}.nii", "masks/{}/{}.nii"),
        ("images/{}/ct.nii", "masks/{}/{}.nii"),
        ("images/{}/ct.nii", "images/{}/segmentations/{}.nii"),
    ],
)
@pytest.mark.parametrize("case_names", [["s1"], ["s1", "s2"]])
def test_organ_masks_are_named_after_their_files(tmp_path, image_pattern, mask_pattern, case_names):
    for shift, case_name in enumerate(case_names):
        write_nifti(tmp_path / image_pattern.format(case_name), np.full(SHAPE, shift, np.int16))
        for organ, voxels in (
            ("kidney_left", VOXELS),
            ("liver", np.roll(BOX, shift, 0)),
            ("spleen", 0 * BOX),
        ):
            write_nifti(tmp_path / mask_pattern.format(case_name, organ), voxels)
    pairing = pair_outlines(scan([tmp_path / "images"]).series, [tmp_path / mask_pattern.split("/")[0]])
    assert not pairing.unreadable_files
    assert [pair.structures[0].name for pair in pairing.pairs] == ["kidney_left", "liver", "spleen"] * len(
        case_names
    )
    for pair in pairing.pairs[1::3]:
        assert_masks_equal(
            *pair.structures, split_slices(np.roll(BOX, int(pair.series.image().pixels[0, 0]), 0))
        )
    assert pairing.pairs[2].structures[0].outlines == {}


@pytest.mark.parametrize(
    "affine",
    [LPS_TO_RAS, np.eye(4), scale_affine((0.9, 0.9, 1))],
    ids=["RAS identity", "LPS identity", "other grid"],
)
def test_unnamed_mask_in_a_directory_must_be_on_the_grid(tmp_path, series, affine):
    write_nifti(tmp_path / "liver.nii", BOX)
    write_nifti(tmp_path / "other_patient.nii", VOXELS, affine)
    pairing = pair_outlines([series], [tmp_path])
    assert [pair.file.name for pair in pairing.pairs] == ["liver.nii"]
    assert "No image has a matching file name" in str(pairing.unreadable_files[0].reason)
    assert not pairing.incomplete_series


@pytest.mark.parametrize(
    ("image_name", "mask_names"),
    [("p1.nii", ["p2.nii"]), ("ann.nii", ["ann.nii", "bob.nii"]), ("p1/ct.nii", ["p2/liver.nii"])],
)
def test_mask_of_another_case_on_the_same_grid_is_not_paired(tmp_path, image_name, mask_names):
    series = open_series(write_nifti(tmp_path / "images" / image_name, BOX))
    for name in mask_names:
        path = write_nifti(tmp_path / "masks" / name, BOX)
    pairing = pair_outlines([series], [tmp_path / "masks"])
    assert [file.path for file in pairing.unreadable_files] == [path]
    assert len(pairing.pairs) == len(mask_names) - 1


def test_only_mask_of_a_dicom_series_does_not_reveal_its_file_name(tmp_path, series):
    write_nifti(tmp_path / "Doe Jane.nii", BOX)
    assert list(read_structures(series, tmp_path)) == [""]


@pytest.mark.parametrize("affine", [LPS_TO_RAS, scale_affine((0.5, 1, 1))], ids=["identity", "other grid"])
def test_anatomical_file_name_needs_no_matching_grid(tmp_path, series, affine):
    voxels = BOX if affine is LPS_TO_RAS else BOX.repeat(2, axis=0)
    write_nifti(tmp_path / "kidney_left.nii", voxels, affine)
    assert_masks_equal(read_structures(series, tmp_path)["kidney_left"], split_slices(BOX))
    write_nifti(tmp_path / "other_patient" / "liver.nii", voxels, affine)
    assert [file.path.name for file in pair_outlines([series], [tmp_path]).unreadable_files] == ["liver.nii"]
