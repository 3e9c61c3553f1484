"""Reader for ImageJ's .roi files, alone or in a RoiSet.zip."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.io.annotations.conversion import add_import_notes, format_hex_color
from wormtrail.core.io.annotations.name_matching import SeriesMatch
from wormtrail.core.io.annotations.regions import (
    ELLIPSE_VERTEX_COUNT,
    Region,
    assemble_structures,
    convert_corner_polygon,
)
from wormtrail.core.io.files import read_small_file
from wormtrail.core.model.series import ImageIndex, ImageReference, Outlined

_AREA_TYPES = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
# The ROI Manager names a selection by its center, after its 1-based stack position if there is one.
_AUTOMATIC_NAME_PATTERN = re.compile(r"(?:(\d{4,})-)?\d{4,}-\d{4,}(?:-\d{1,3})?")
_OPEN_SHAPES_NOTE = "The ROIs that enclose no area, such as points and lines, were skipped."


def read_rois(files: Sequence[ImageReference], match: SeriesMatch, *, is_lone_file: bool) -> list[Outlined]:
    """Return the structures of the ROI `files`, which were saved together, on the series of `match`.

    ROIs with one name form one structure. So do those with automatic names, unless two share an image.
    `is_lone_file` is True if the only file was matched by its own name, and not by an archive's.
    """
    rois = [_read_roi(file) for file in files]
    area_rois = [
        roi
        for roi in rois
        if roi.roitype in _AREA_TYPES and roi.subtype not in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE)
    ]
    if not area_rois:
        raise WormtrailError("The file has only points, lines or text, which enclose no area.")
    regions = [
        Region(roi.name, _find_image(roi, match), _compute_contours(roi), color=_get_color(roi))
        for roi in area_rois
    ]
    automatic_counts = Counter(
        region.index for region in regions if _AUTOMATIC_NAME_PATTERN.fullmatch(region.name)
    )
    is_named_after_file = is_lone_file and rois[0].name == files[0].full_path.stem
    if is_named_after_file or max(automatic_counts.values(), default=0) == 1:
        regions = [
            replace(region, name="")
            if is_named_after_file or _AUTOMATIC_NAME_PATTERN.fullmatch(region.name)
            else region
            for region in regions
        ]
    notes = [_OPEN_SHAPES_NOTE] if len(area_rois) < len(rois) else []
    return [add_import_notes(item, notes) for item in assemble_structures(regions, match.series.shape)]


def _read_roi(file: ImageReference) -> ImagejRoi:
    roi = ImagejRoi.frombytes(read_small_file(file))
    roi.name = roi.name.strip() or file.full_path.stem
    return roi


def _get_color(roi: ImagejRoi) -> str:
    alpha, *rgb = roi.stroke_color
    return format_hex_color(rgb) if alpha else ""


def _find_image(roi: ImagejRoi, match: SeriesMatch) -> ImageIndex:
    """Return the image of `roi`, from the file's name or else from its 1-based stack position."""
    series = match.series
    if match.index or series.slice_count * series.phase_count == 1:
        if not match.index and max(roi.z_position, roi.t_position) > 1:
            raise WormtrailError(
                t'The ROI "{roi.name:case}" has the stack position z={roi.z_position}, t={roi.t_position}, '
                t"but its series has only one image."
            )
        return match.get_image_index()
    name_match = _AUTOMATIC_NAME_PATTERN.fullmatch(roi.name)
    position = roi.position or int((name_match and name_match[1]) or 0)
    z, t = roi.z_position, roi.t_position
    if series.slice_count > 1 and series.phase_count > 1:
        index = z - 1, t - 1
    else:  # ImageJ treats a plain stack's only axis as slices or as frames.
        position = max(z, t) if min(z, t) <= 1 and max(z, t) else position
        index = (position - 1, 0) if series.slice_count > 1 else (0, position - 1)
    if min(index) < 0:
        raise WormtrailError(
            t'The ROI "{roi.name:case}" has no position that identifies an image of the series.'
        )
    series.get_image_info(*index)  # Raises if the index is invalid.
    return index


def _compute_contours(roi: ImagejRoi) -> tuple[Contour, ...]:
    if roi.options & ROI_OPTIONS.SPLINE_FIT:
        raise WormtrailError(
            t'The ROI "{roi.name:case}" stores only the control points of a spline. '
            t"Apply Edit > Selection > Interpolate in ImageJ, and save it again."
        )
    if roi.composite or roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        try:
            return tuple(map(convert_corner_polygon, roi.coordinates(multi=True)))
        except NotImplementedError as error:
            raise WormtrailError(
                t'The composite ROI "{roi.name:case}" has curves, which are not supported.'
            ) from error
    left, top, right, bottom = (
        (roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd)
        if roi.subpixelrect
        else (roi.left, roi.top, roi.right, roi.bottom)
    )
    center, radii = ((left + right) / 2, (top + bottom) / 2), ((right - left) / 2, (bottom - top) / 2)
    if roi.roitype is ROI_TYPE.OVAL:
        return (convert_corner_polygon(create_ellipse(center, radii, 0, ELLIPSE_VERTEX_COUNT)),)
    return (convert_corner_polygon(center + _create_rectangle(radii, roi.rounded_rect_arc_size / 2)),)


def _create_rectangle(half_sizes: tuple[float, float], corner_radius: float) -> FloatArray:
    """Return a rectangle around the origin. Like Java, limit `corner_radius` on each axis separately."""
    corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
    if corner_radius <= 0:
        return corners * half_sizes
    radii = np.minimum(corner_radius, half_sizes)
    arcs = create_ellipse((0, 0), (radii[0], radii[1]), 0, ELLIPSE_VERTEX_COUNT)
    points = (corners[:, None] * (half_sizes - radii) + arcs).reshape(-1, 2)
    return shapely.get_coordinates(shapely.convex_hull(shapely.multipoints(points)))
