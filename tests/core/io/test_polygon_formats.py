"""ImageJ ROIs, labelme, COCO and hand-written JSON outlines."""

import base64
import io
import json
import math

import numpy as np
import PIL.Image
import pytest
import roifile
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi
from synthetic_files import (
    COLUMN_COUNT,
    IMAGE_SHAPE,
    ROW_COUNT,
    assert_masks_equal,
    make_multi_component_mask,
    make_ramp,
    write_raster_image,
    write_stack,
)

from wormtrail.core.geometry.editing.regions import compute_enclosed_area
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.scan import scan
from wormtrail.core.model.outline import ReviewStatus

MASK = make_multi_component_mask()
RECTANGLE = [[4, 3], [14, 3], [14, 8], [4, 8]]
"""Counted from pixel corners, so it covers exactly the pixels of `RECTANGLE_MASK`."""
RECTANGLE_MASK = np.zeros(IMAGE_SHAPE, bool)
RECTANGLE_MASK[3:8, 4:14] = True


@pytest.fixture
def directory(tmp_path):
    for offset, name in enumerate(("cells", "other")):
        write_raster_image(tmp_path / "images" / f"{name}.png", make_ramp(offset))
    (tmp_path / "outlines").mkdir()
    return tmp_path / "outlines"


def pair_directory(directory):
    return pair_outlines(scan([directory.parent / "images"]).series, [directory])


def read_structures(directory):
    pairing = pair_directory(directory)
    assert not pairing.unreadable_files
    (pair,) = pairing.pairs
    return {structure.name: structure for structure in pair.structures}


def read_error(directory):
    pairing = pair_directory(directory)
    assert not pairing.pairs
    return str(pairing.read_errors[0].reason)


def compute_areas(structures):
    return {name: compute_enclosed_area(item.outlines[0, 0].contours) for name, item in structures.items()}


def make_polygon_roi(name="", **fields):
    roi = ImagejRoi.frompoints(RECTANGLE, name=name)
    for field, value in {"roitype": ROI_TYPE.POLYGON, **fields}.items():
        setattr(roi, field, value)
    return roi


def test_roi_counts_from_pixel_corners(directory):
    make_polygon_roi("cells").tofile(directory / "cells.roi")
    structure = read_structures(directory)[""]
    assert_masks_equal(structure, {(0, 0): RECTANGLE_MASK})
    assert structure.outlines[0, 0].contours[0].min(axis=0).tolist() == [3.5, 2.5]


def test_roi_set_has_a_structure_per_name(directory):
    box = {"left": 4, "top": 3, "right": 24, "bottom": 13}
    path = [0, 0, 0, 1, 9, 0, 1, 9, 9, 1, 0, 9, 4, 0, 2, 2, 1, 4, 2, 1, 4, 4, 1, 2, 4, 4]
    rois = [
        ImagejRoi(roitype=ROI_TYPE.OVAL, name="oval", stroke_color=b"\xff\x20\xc0\xe0", **box),
        ImagejRoi(roitype=ROI_TYPE.RECT, name="box", **box),
        ImagejRoi(roitype=ROI_TYPE.RECT, name="rounded", rounded_rect_arc_size=6, **box),
        ImagejRoi(
            roitype=ROI_TYPE.RECT, name="ring", shape_roi_size=len(path), multi_coordinates=np.float32(path)
        ),
        make_polygon_roi("ruler", roitype=ROI_TYPE.POLYLINE),
        make_polygon_roi("0005-0009"),
        make_polygon_roi("0005-0009-1"),
    ]
    roifile.roiwrite(directory / "cells_RoiSet.zip", rois)
    structures = read_structures(directory)
    expected_areas = {"oval": 50 * math.pi, "box": 200, "rounded": 200 - 9 * (4 - math.pi), "ring": 77}
    assert compute_areas(structures) == pytest.approx(
        expected_areas | {"0005-0009": 50, "0005-0009-1": 50}, rel=1e-3
    )
    assert structures["oval"].color == "#20c0e0"
    assert "were skipped" in structures["oval"].notes[0]


@pytest.mark.parametrize(
    ("phase_count", "positions", "expected_indices"),
    [
        (1, [{"position": 2}, {"z_position": 3, "c_position": 1, "t_position": 1}], [(1, 0), (2, 0)]),
        (2, [{"z_position": 1, "t_position": 2}, {"z_position": 3, "t_position": 1}], [(0, 1), (2, 0)]),
    ],
)
def test_automatically_named_rois_form_one_structure_on_a_stack(
    tmp_path, phase_count, positions, expected_indices
):
    series = scan([write_stack(tmp_path / "images", 3, phase_count)]).series
    rois = [make_polygon_roi(f"0005-000{number}", **fields) for number, fields in enumerate(positions)]
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois)
    (structure,) = pair_outlines(series, [tmp_path / "RoiSet.zip"]).pairs[0].structures
    assert_masks_equal(structure, dict.fromkeys(expected_indices, RECTANGLE_MASK))
    make_polygon_roi("a").tofile(tmp_path / "a.roi")
    assert "has no position" in str(pair_outlines(series, [tmp_path / "a.roi"]).unreadable_files[0].reason)


def test_archive_of_rois_named_after_images_pairs_every_roi(directory):
    roifile.roiwrite(directory / "all.zip", [make_polygon_roi("cells"), make_polygon_roi("other")])
    pairs = pair_directory(directory).pairs
    assert [(pair.series.metadata.description, pair.structures[0].name) for pair in pairs] == [
        ("cells", ""),
        ("other", ""),
    ]


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"roitype": ROI_TYPE.POINT}, "enclose no area"),
        ({"options": ROI_OPTIONS.SPLINE_FIT}, "control points of a spline"),
        ({"left": 400, "right": 410}, "outside the image"),
        ({"z_position": 4}, "has the stack position z=4"),
    ],
)
def test_unmeasurable_roi_is_rejected(directory, fields, expected_message):
    make_polygon_roi("a", **fields).tofile(directory / "cells.roi")
    assert expected_message in read_error(directory)


def write_labelme(path, shapes, **fields):
    defaults = {"imagePath": "..\\images\\cells.png", "imageHeight": ROW_COUNT, "imageWidth": COLUMN_COUNT}
    shapes = [dict(zip(("label", "shape_type", "points", "mask"), shape, strict=False)) for shape in shapes]
    path.write_text(json.dumps({"version": "5.5.0", "shapes": shapes} | defaults | fields))


def test_labelme_shapes_unite_by_label(directory):
    shapes = [
        ("nodule", "polygon", RECTANGLE),
        ("pair", "rectangle", [[30, 20], [20, 10]]),
        ("pair", "rectangle", [[25, 15], [35, 25]]),
        ("_background_", "rectangle", [[21, 11], [23, 13]]),
        ("disk", "circle", [[10, 20], [13, 24]]),
        ("axis", "line", [[1, 1], [5, 5]]),
    ]
    write_labelme(directory / "renamed.json", shapes)
    structures = read_structures(directory)
    assert compute_areas(structures) == pytest.approx(
        {"nodule": 50, "pair": 171, "disk": 25 * math.pi}, rel=1e-3
    )
    assert_masks_equal(structures["nodule"], {(0, 0): RECTANGLE_MASK})


def test_labelme_mask_keeps_its_pixels(directory):
    content = io.BytesIO()
    PIL.Image.fromarray(MASK[3:, 4:].astype(np.uint8)).save(content, "PNG")
    write_labelme(
        directory / "cells.json",
        [("a", "mask", [[4, 3], [42, 29]], base64.b64encode(content.getvalue()).decode())],
    )
    structure = read_structures(directory)["a"]
    assert_masks_equal(structure, {(0, 0): MASK})
    assert structure.outlines[0, 0].is_voxel_based


@pytest.mark.parametrize(
    ("shape", "fields", "expected_message"),
    [
        (("a", "polygon", RECTANGLE), {"imageWidth": 86}, "86 x 30 pixels, but its image is 43 x 30"),
        (("a", "polygon", RECTANGLE), {"imagePath": "other.png"}, "but its imagePath matches"),
        (("a", "polygon", [[0, 0], [9, 9], [9, 0], [0, 9]]), {}, "self-intersecting"),
        (("a", "cuboid", RECTANGLE), {}, '"cuboid" with 4 points is not supported'),
        (("a", "polygon", "none"), {}, "labelme file is invalid"),
    ],
)
def test_inconsistent_labelme_file_is_rejected(directory, shape, fields, expected_message):
    write_labelme(directory / "cells.json", [shape], **fields)
    assert expected_message in read_error(directory)


def write_coco(directory, annotations, names=("cells", "other")):
    document = {
        "images": [
            {"id": number, "file_name": f"train/{name}.jpg", "height": ROW_COUNT, "width": COLUMN_COUNT}
            for number, name in enumerate(names)
        ],
        "categories": [{"id": 5, "name": "nodule"}],
        "annotations": [{"image_id": 0, "category_id": 5} | annotation for annotation in annotations],
    }
    (directory / "instances.json").write_text(json.dumps(document))


@pytest.mark.parametrize(
    "segmentation",
    [
        [np.ravel(RECTANGLE).tolist()],
        [[4, 3, 10, 3, 10, 8, 4, 8], [8, 3, 14, 3, 14, 8, 8, 8]],
        {"size": IMAGE_SHAPE, "counts": [123, *[5, 25] * 9, 5, 892]},
        {"size": IMAGE_SHAPE, "counts": "k35i000000000000000000Sk0"},
    ],
    ids=["polygon", "overlapping parts", "run lengths", "compressed run lengths"],
)
def test_coco_encodings_give_the_same_pixels(directory, segmentation):
    write_coco(directory, [{"segmentation": segmentation}])
    pairing = pair_directory(directory)
    (pair,) = pairing.pairs
    assert (pair.series.metadata.description, pair.structures[0].name) == ("cells", "nodule")
    assert_masks_equal(*pair.structures, {(0, 0): RECTANGLE_MASK})
    assert [series.metadata.description for series in pairing.empty_masks.values()] == ["other"]
    assert not pairing.read_errors


def test_coco_reports_each_unusable_image_and_marks_predictions(directory):
    polygon = [np.ravel(RECTANGLE).tolist()]
    annotations = [
        {"segmentation": polygon, "score": 0.9},
        {"image_id": 1, "bbox": [1, 1, 5, 5]},
        {"image_id": 2, "segmentation": polygon},
    ]
    write_coco(directory, annotations, ("cells", "other", "absent"))
    pairing = pair_directory(directory)
    assert pairing.pairs[0].structures[0].outlines[0, 0].status is ReviewStatus.NEEDS_REVIEW
    box_error, name_error = map(str, pairing.read_errors)
    assert "other.jpg: An annotation has no segmentation" in box_error
    assert "absent.jpg: No image" in name_error


@pytest.mark.parametrize("counts", [[10**12, 5], [1300, -10], "o" * 99, "~"], ids=str)
def test_invalid_run_lengths_are_rejected(directory, counts):
    write_coco(directory, [{"segmentation": {"size": IMAGE_SHAPE, "counts": counts}}])
    assert "run-length mask" in read_error(directory)


def write_outlines(directory, *contours):
    outlines = [{"contours": [contour]} for contour in contours]
    document = {"format": "wormtrail outlines", "version": 1, "rows": ROW_COUNT, "columns": COLUMN_COUNT}
    (directory / "cells.json").write_text(
        json.dumps(document | {"structures": [{"name": "a", "outlines": outlines}]})
    )


def test_json_outline_is_clipped_to_its_image(directory):
    write_outlines(directory, [[32.5, 2], [900, 2], [900, 7], [32.5, 7]])
    structures = read_structures(directory)
    assert compute_areas(structures) == {"a": 50}
    assert "clipped" in structures["a"].notes[0]


@pytest.mark.parametrize(
    ("contours", "expected_message"),
    [
        ([RECTANGLE, RECTANGLE], "two outlines for slice 0, phase 0"),
        ([[[90, 2], [99, 2], [99, 7]]], "outside the image"),
        ([np.random.default_rng(0).uniform(0, 25, (3000, 2)).tolist()], "self-intersecting"),
    ],
)
def test_ambiguous_json_outlines_are_rejected(directory, contours, expected_message):
    write_outlines(directory, *contours)
    assert expected_message in read_error(directory)
