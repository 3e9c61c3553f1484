"""Import of masks, label maps, JSON and point lists, and their pairing with series."""

import json
from itertools import permutations

import nibabel
import numpy as np
import PIL.Image
import pytest
from synthetic_files import (
    COLUMN_COUNT,
    assert_masks_equal,
    make_multi_component_mask,
    make_outlined,
    make_ramp,
    read_first_pixels,
    write_raster_image,
    write_stack,
)

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.annotations.selection import group_by_series, select_structures
from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.workflows.outline_export import export_outlines

MASK = make_multi_component_mask()
UINT8_MASK = MASK.astype(np.uint8)


def pair_directory(dataset_directory, **options):
    return pair_outlines(
        scan([dataset_directory / "images"]).series, [dataset_directory / "masks"], **options
    )


@pytest.fixture
def dataset_directory(tmp_path):
    for name in ("case_1", "case_10"):
        write_raster_image(tmp_path / "images" / f"{name}.png", make_ramp())
    (tmp_path / "masks").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    "pixels",
    [
        MASK,
        UINT8_MASK,
        UINT8_MASK * 255,
        UINT8_MASK.astype(np.uint16) * 65535,
        np.dstack([UINT8_MASK * 255] * 3),
        np.dstack([UINT8_MASK * 255, 0 * UINT8_MASK, 0 * UINT8_MASK]),
        np.dstack([0 * UINT8_MASK] * 3 + [UINT8_MASK * 255]),
        np.where(MASK, 255, np.roll(MASK, 1, axis=1) * (make_ramp() % 90)).astype(np.uint8),
    ],
    ids=["bits", "0-1", "0-255", "16 bits", "white", "red", "transparent", "soft edge"],
)
def test_binary_mask_encodings_are_equivalent(dataset_directory, pixels):
    write_raster_image(dataset_directory / "masks" / "case_1.png", pixels)
    (pair,) = pair_directory(dataset_directory).pairs
    assert_masks_equal(*pair.structures, {(0, 0): MASK})


def test_thin_label_is_not_treated_as_antialiasing(dataset_directory):
    write_raster_image(
        dataset_directory / "masks" / "case_1.png",
        np.where(MASK, 255, np.roll(MASK, 1, axis=1) * 128).astype(np.uint8),
    )
    assert [structure.name for structure in pair_directory(dataset_directory).pairs[0].structures] == [
        "label 128",
        "label 255",
    ]


def test_jpeg_and_white_background_masks_are_binarized(dataset_directory):
    interior_mask = np.pad(MASK[1:-1, 1:-1], 1)
    write_raster_image(
        dataset_directory / "masks" / "case_1.jpg", interior_mask.astype(np.uint8) * 255, quality=85
    )
    write_raster_image(dataset_directory / "masks" / "case_10.png", (~interior_mask).astype(np.uint8) * 255)
    first, second = pair_directory(dataset_directory).pairs
    assert_masks_equal(*first.structures, {(0, 0): interior_mask})
    assert_masks_equal(*second.structures, {(0, 0): interior_mask})


@pytest.mark.parametrize(
    "name", ["case_1_mask.png", "case_1-GT.tif", "mask_case_1.bmp", "CASE_1.PNG", "deep/case_1_seg.gif"]
)
def test_mask_name_matches_with_prefix_or_suffix(dataset_directory, name):
    write_raster_image(dataset_directory / "masks" / name, UINT8_MASK * 255)
    pairing = pair_directory(dataset_directory)
    assert [(pair.series.metadata.description, pair.structures[0].name) for pair in pairing.pairs] == [
        ("case_1", "")
    ]
    assert [series.metadata.description for series in pairing.unpaired_series] == ["case_10"]


def test_masks_in_image_directory_are_excluded_from_series(tmp_path):
    write_raster_image(tmp_path / "a.png", make_ramp())
    write_raster_image(tmp_path / "a_mask.png", UINT8_MASK)
    pairing = pair_outlines(scan([tmp_path]).series, [tmp_path])
    assert [(pair.series.metadata.description, pair.file.name) for pair in pairing.pairs] == [
        ("a", "a_mask.png")
    ]
    assert pairing.unpaired_series == pairing.unreadable_files == ()


def test_duplicate_stems_are_paired_by_directory(tmp_path):
    for patient, shift in (("p1", 0), ("p2", 3)):
        write_raster_image(tmp_path / "images" / patient / "a.png", make_ramp(shift))
        write_raster_image(tmp_path / "masks" / patient / "a.png", make_multi_component_mask(shift))
    write_raster_image(tmp_path / "masks" / "a.png", MASK)
    pairing = pair_directory(tmp_path)
    assert len(pairing.pairs) == 2
    for pair in pairing.pairs:
        assert_masks_equal(
            *pair.structures, {(0, 0): make_multi_component_mask(read_first_pixels(pair.series)[0][0])}
        )
    assert "matches both" in str(pairing.unreadable_files[0].reason)


@pytest.mark.parametrize("palette", [False, True])
def test_label_map_yields_one_selectable_structure_per_label(dataset_directory, palette):
    labels = (UINT8_MASK * np.where(np.arange(COLUMN_COUNT) < 20, 1, 3)).astype(np.uint8)
    for name, values in (("case_1", labels), ("case_10", UINT8_MASK)):
        image = PIL.Image.fromarray(values)
        if palette:
            image.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0, 0, 0, 200])
        image.save(dataset_directory / "masks" / f"{name}.png")
    pairs = pair_directory(dataset_directory).pairs
    assert [[structure.name for structure in pair.structures] for pair in pairs] == [
        ["label 1", "label 3"],
        ["label 1"],
    ]
    assert_masks_equal(*select_structures(pairs, ["3"])[0].structures, {(0, 0): labels == 3})
    assert_masks_equal(*select_structures(pairs, ["1+3"])[0].structures, {(0, 0): MASK})
    with pytest.raises(WormtrailError, match='"label 1", "label 3"'):
        select_structures(pairs, [])


@pytest.mark.parametrize(
    ("name", "pixels", "expected_message"),
    [
        ("case_1.png", 0 * UINT8_MASK, "empty"),
        ("case_1.png", UINT8_MASK[1:], "43 x 29 pixels, but its image is 43 x 30"),
        ("case_1.png", make_ramp(), "not a mask"),
        ("case_2.png", UINT8_MASK, "No image"),
        ("case_1_2.png", UINT8_MASK, "No image"),
    ],
)
def test_invalid_masks_report_the_cause(dataset_directory, name, pixels, expected_message):
    write_raster_image(dataset_directory / "masks" / name, pixels)
    pairing = pair_directory(dataset_directory)
    assert not pairing.pairs
    assert expected_message in str(pairing.unreadable_files[0].reason)


def test_json_with_float_integers_is_accepted(dataset_directory):
    def pair_json(contours):
        outlines = [{"slice": 0.0, "contours": contours}]
        size = {"rows": float(MASK.shape[0]), "columns": float(COLUMN_COUNT)}
        document = {"format": "wormtrail outlines", "version": 1.0, **size}
        text = json.dumps(document | {"structures": [{"name": "a", "outlines": outlines}]})
        (dataset_directory / "masks" / "case_1.json").write_text(text)
        return pair_directory(dataset_directory)

    triangle = [[2.5, 3], [12, 3], [12, 9]]
    assert pair_json([triangle]).pairs[0].structures[0].outlines[0, 0].contours[0].tolist() == triangle
    assert "contours of slice 0" in str(pair_json([triangle[:2]]).unreadable_files[0].reason)


def test_flipped_and_permuted_nifti_mask_is_aligned(tmp_path):
    series = open_series(write_stack(tmp_path / "images"))
    masks = {(1, 0): MASK, (2, 0): make_multi_component_mask(2)}
    exported = nibabel.load(export_outlines(series, [make_outlined("a", masks)], "nifti", tmp_path)[0])
    reoriented = exported.as_reoriented([[2, -1], [0, 1], [1, -1]])
    nibabel.save(reoriented, tmp_path / "reoriented.nii")
    assert_masks_equal(*pair_outlines([series], [tmp_path / "reoriented.nii"]).pairs[0].structures, masks)
    shifted = reoriented.affine + np.outer([1, 1, 1, 0], [0, 0, 0, 0.7])
    nibabel.save(nibabel.Nifti1Image(reoriented.get_fdata(), shifted), tmp_path / "shifted.nii")
    assert "do not lie on" in str(
        pair_outlines([series], [tmp_path / "shifted.nii"]).unreadable_files[0].reason
    )


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("axis_signs", [(1, 1, 1), (-1, 1, -1), (1, -1, 1)])
def test_cropped_and_padded_nifti_mask_is_aligned(tmp_path, axes, axis_signs):
    series = open_series(write_stack(tmp_path / "images"))
    masks = {(1, 0): MASK, (2, 0): make_multi_component_mask(2)}
    exported = nibabel.load(export_outlines(series, [make_outlined("a", masks)], "nifti", tmp_path)[0])
    voxels = np.pad(exported.get_fdata()[4:, :, 1:3], ((0, 5), (6, 0), (0, 0)))
    affine = exported.affine @ nibabel.affines.from_matvec(np.eye(3), (4, -6, 1))
    reoriented = nibabel.Nifti1Image(voxels, affine).as_reoriented(np.column_stack((axes, axis_signs)))
    nibabel.save(reoriented, tmp_path / "reoriented.nii")
    assert_masks_equal(*pair_outlines([series], [tmp_path / "reoriented.nii"]).pairs[0].structures, masks)


@pytest.mark.parametrize(
    "text",
    [
        "2.5 3\n12 3\n12 9.25\n",
        "\ufeff2.5,3\r\n\r\n12,3\r\n12,9.25\r\n2.5,3\r\n",
        "My contour\nY;X\n3;2,5\n3;12\n;\n9,25;12",
        "3\n2,5\t3\n12\t3\n12\t9,25\n",
        'n,x,y\n1,"2,5",3\n2, 12, 3\n3,12,9.25\n',
    ],
)
@pytest.mark.parametrize("one_based", [False, True])
def test_point_list_dialects_are_parsed(tmp_path, text, one_based):
    write_stack(tmp_path / "images", 2, 2)
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks" / "1-0-icontour-manual.txt").write_bytes(text.encode())
    (tmp_path / "masks" / "README.txt").write_text("Drawn in 2009.")
    pairing = pair_directory(tmp_path, one_based=one_based)
    ((structure,),) = group_by_series(pairing.pairs).values()
    assert (structure.name, pairing.unreadable_files) == ("icontour", ())
    assert (structure.outlines[1, 0].contours[0] + one_based).tolist() == [[2.5, 3], [12, 3], [12, 9.25]]


@pytest.mark.parametrize(
    ("text", "one_based", "expected_message"),
    [
        ("1 1\n5 1\n5 5", None, "from 0 or from 1"),
        ("1 1\n5 x\n5 5\n2 7", True, "Line 2"),
        ("x,y\n,1\n5,1\n5,5\n2,7", True, "Line 2"),
        ("x,y\nabout 1,1\n5,1\n5,5\n2,7", True, "Line 2"),
        ("1 1\n500 1\n5 5", True, "outside"),
    ],
)
def test_invalid_point_lists_report_the_cause(dataset_directory, text, one_based, expected_message):
    (dataset_directory / "masks" / "case_1.txt").write_text(text)
    assert expected_message in str(
        pair_directory(dataset_directory, one_based=one_based).unreadable_files[0].reason
    )


@pytest.mark.parametrize(
    ("image_directories", "mask_directories", "expected_unpaired"),
    [
        (["siteA/p1", "siteB/p3"], ["siteA/p2", "siteB/p3"], ["siteA/p2"]),
        (["north/ann", "south/cy"], ["north/bob", "south/cy"], ["north/bob"]),
        (["p1"], ["p2"], ["p2"]),
        (["ann"], ["ann", "bob"], ["bob"]),
        (["north/p1/t2", "south/p9/t1"], ["south/p1/t2"], ["south/p1/t2"]),
        (["siteA/p01", "siteB/p03"], ["P1", "P3_masks"], []),
        (["p1", "p2"], ["left/p1", "p2/right"], []),
        (["p1", "p01"], ["p1", "p01"], []),
        (["train"], ["reader2"], []),
    ],
)
def test_mask_in_another_case_directory_is_not_paired(
    tmp_path, image_directories, mask_directories, expected_unpaired
):
    for directory in image_directories:
        write_raster_image(tmp_path / "images" / directory / "frame.png", make_ramp())
    for directory in mask_directories:
        write_raster_image(tmp_path / "masks" / directory / "frame.png", MASK)
    pairing = pair_directory(tmp_path)
    assert [file.path.parent for file in pairing.unreadable_files] == [
        tmp_path / "masks" / name for name in expected_unpaired
    ]
    assert len({pair.series for pair in pairing.pairs}) == len(mask_directories) - len(expected_unpaired)


def test_listed_masks_of_other_cases_are_not_paired_with_the_only_image(tmp_path):
    series = open_series(write_raster_image(tmp_path / "images" / "ann.png", make_ramp()))
    paths = [write_raster_image(tmp_path / "masks" / f"{name}.png", MASK) for name in ("ann", "bob")]
    assert [pair.file for pair in pair_outlines([series], paths).pairs] == paths[:1]


@pytest.mark.parametrize(
    ("suffix", "expected_message"), [("slice1", "but no phase"), ("phase1", "1 x 1 slices")]
)
def test_2d_mask_of_a_cine_needs_both_indices(tmp_path, suffix, expected_message):
    write_stack(tmp_path / "images" / "cine", 2, 2)
    write_raster_image(tmp_path / "masks" / f"cine_{suffix}.png", MASK)
    assert expected_message in str(pair_directory(tmp_path).unreadable_files[0].reason)
