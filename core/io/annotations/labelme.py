"""Reader for the JSON files of labelme and of the tools that share its format."""

import base64
import io

import msgspec
import numpy as np
import PIL.Image

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import trace
from wormtrail.core.io.annotations.conversion import add_import_notes
from wormtrail.core.io.annotations.masks import EmptyMaskError, check_mask_size
from wormtrail.core.io.annotations.name_matching import SeriesMatch
from wormtrail.core.io.annotations.regions import (
    ELLIPSE_VERTEX_COUNT,
    Region,
    assemble_structures,
    convert_corner_polygon,
)
from wormtrail.core.model.series import Outlined

_BACKGROUND_LABELS = ("_background_", "__ignore__")
_OPEN_SHAPE_TYPES = ("point", "points", "line", "linestrip")
_POLYGON_SHAPE_TYPES = (None, "polygon", "rectangle", "oriented_rectangle", "rotation", "quadrilateral")
_OPEN_SHAPES_NOTE = "The file's points and lines enclose no area, and were skipped."


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: str | None = None
    """A base64 PNG whose first pixel lies at the first point."""


class LabelmeFile(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_height: int | None = None
    image_width: int | None = None


def parse_labelme(text: str) -> LabelmeFile:
    try:
        return msgspec.json.decode(text, type=LabelmeFile, strict=False)
    except msgspec.DecodeError as error:
        raise WormtrailError(t"The labelme file is invalid: {error}.") from error


def map_labelme(document: LabelmeFile, match: SeriesMatch) -> list[Outlined]:
    """Return a structure for each label, as the union of the shapes with that label."""
    series, index = match.series, match.get_image_index()
    check_mask_size(
        series, document.image_height or series.row_count, document.image_width or series.column_count
    )
    if not document.shapes:
        raise EmptyMaskError
    closed_shapes = [shape for shape in document.shapes if shape.shape_type not in _OPEN_SHAPE_TYPES]
    if not closed_shapes:
        raise WormtrailError("The file has only points and lines, which enclose no area.")
    regions = [
        Region(
            shape.label.strip(),
            index,
            contours,
            is_voxel_based=shape.shape_type == "mask",
            is_subtracted=shape.label in _BACKGROUND_LABELS,
        )
        for shape in closed_shapes
        if (contours := _compute_contours(shape, series.shape))
    ]
    if not (structures := assemble_structures(regions, series.shape)):
        raise EmptyMaskError
    notes = [_OPEN_SHAPES_NOTE] if len(closed_shapes) < len(document.shapes) else []
    return [add_import_notes(structure, notes) for structure in structures]


def _compute_contours(shape: _Shape, image_shape: tuple[int, int]) -> tuple[Contour, ...]:
    match shape.shape_type, shape.points:
        case "rectangle", [(left, top), (right, bottom)]:
            return (convert_corner_polygon([(left, top), (right, top), (right, bottom), (left, bottom)]),)
        case "circle", [center, rim_point]:
            radius = float(np.hypot(*np.subtract(rim_point, center)))
            return (
                convert_corner_polygon(create_ellipse(center, (radius, radius), 0, ELLIPSE_VERTEX_COUNT)),
            )
        case "mask", [(left, top), _] if shape.mask:
            with PIL.Image.open(io.BytesIO(base64.b64decode(shape.mask)), formats=["PNG"]) as image:
                if image.height > image_shape[0] + 1 or image.width > image_shape[1] + 1:
                    raise WormtrailError(
                        t"A mask of {image.width} x {image.height} pixels exceeds its image of "
                        t"{image_shape[1]} x {image_shape[0]}."
                    )
                mask = np.asarray(image.convert("L")) != 0
            return tuple(contour + np.trunc((left, top)) for contour in trace(mask))
        case shape_type, points if shape_type in _POLYGON_SHAPE_TYPES:
            return (convert_corner_polygon(points),)
    raise WormtrailError(t'shape_type "{shape.shape_type}" with {len(shape.points)} points is not supported.')
