"""Compatibility with the version 1 JSON fixture, which has no field at its default. Never regenerate it."""

from pathlib import Path

import numpy as np

from wormtrail.core.io.annotations import json_outlines
from wormtrail.core.model.outline import Method, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SourceFormat

FIXTURE_PATH = Path(__file__).with_name("version-1-all-fields.json")
BOX = np.array([(10, 8), (40.5, 8), (40.5, 30.25), (10, 30.25)])


def create_series(grid):
    return Series("series", SourceFormat.DICOM, 40, 50, grid, None)


def test_every_field_round_trips_unchanged():
    image_info = ImageInfo(ImageReference(Path("disc.dcm"), "", 4, "2.25.21"))
    series = create_series(((None, None), (None, image_info)))
    document = json_outlines.parse_document(FIXTURE_PATH.read_text(encoding="utf-8"))
    [structure] = document.map_to_series(series)
    assert (structure.name, structure.color, list(structure.outlines)) == ("Inner", "#445566", [(1, 1)])
    outline = structure.outlines[1, 1]
    assert np.array_equal(outline.contours, [BOX, BOX / 4 + 15])
    assert outline.origin == OutlineOrigin(
        OutlineSource.SEGMENTED, Method.SHRAC, "985a6c7b9228991f", (20.5, 21.5), ((10, 9), (11, 12))
    )
    assert (outline.status, outline.confidence) == (ReviewStatus.NEEDS_REVIEW, 0.5)
    assert (outline.reason, outline.edited) == ("Low contrast", True)
    assert json_outlines.encode_document(series, [structure]) == FIXTURE_PATH.read_bytes().rstrip() + b"\n"

    [matched_by_uid] = document.map_to_series(create_series(((image_info,),)))
    assert list(matched_by_uid.outlines) == [(0, 0)]
    info_without_uid = ImageInfo(ImageReference(Path("disc.nii")))
    [matched_by_index] = document.map_to_series(create_series(((info_without_uid,) * 2,) * 2))
    assert list(matched_by_index.outlines) == [(1, 1)]
