"""The paper's initializer (section 4.1): an ellipse on a lung's centerline, which is an intensity valley."""

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.imaging.gradients import apply_gaussian_blur
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.segment.run import SegmentationFailed

_GRID_SIDE_PIXELS = 96
_BLUR_SIGMA_PIXELS = 1.5
# The region that contains the mediastinum, in fractions of the image's height and width.
_MEDIASTINUM_ROWS = (0.2, 0.6)
_MEDIASTINUM_COLUMNS = (0.35, 0.65)
# The minimum depth of a valley pixel, relative to the 98th percentile on its side of the image.
_MIN_RELATIVE_DEPTH = 0.25
_MIN_CENTERLINE_ROW_COUNT = 8
# The semi-axes of the ellipse, across and along the centerline, relative to the centerline's length.
_RELATIVE_RADII = (0.21, 0.48)


def find_lung_ellipse(view: CanonicalView, position: FloatArray) -> Contour:
    """Return an ellipse that roughly covers the lung on the side of `position`, in canonical coordinates.

    `view` must be a frontal chest radiograph. Raises `SegmentationFailed` if that side has no valley.
    """
    patch = view.resample_image(view.extent / _GRID_SIDE_PIXELS)
    pixels = apply_gaussian_blur(patch.pixels, _BLUR_SIGMA_PIXELS)
    column = _find_mediastinum_column(pixels)
    side = slice(0, column + 1) if patch.from_canonical(position)[0] < column else slice(column, None)
    top, bottom = patch.to_canonical(
        _fit_centerline(_compute_valley_depths(pixels[:, side])) + np.array([side.start, 0])
    )
    dx, dy = bottom - top
    length = np.hypot(dx, dy)
    radii = (_RELATIVE_RADII[0] * length, _RELATIVE_RADII[1] * length)
    return create_ellipse(tuple((top + bottom) / 2), radii, -np.arctan2(dx, dy))


def _find_mediastinum_column(pixels: Float32Array) -> int:
    top, bottom = (int(fraction * pixels.shape[0]) for fraction in _MEDIASTINUM_ROWS)
    left, right = (int(fraction * pixels.shape[1]) for fraction in _MEDIASTINUM_COLUMNS)
    return left + int(pixels[top : bottom + 1, left : right + 1].mean(axis=0).argmax())


def _compute_valley_depths(pixels: Float32Array) -> Float32Array:
    """Return each pixel's depth below the lower of the maxima to its left and right.

    The air beside the body is brighter on one side only, so its depth is 0.
    """
    left_maxima = np.maximum.accumulate(pixels, axis=1)
    right_maxima = np.maximum.accumulate(pixels[:, ::-1], axis=1)[:, ::-1]
    return np.minimum(left_maxima, right_maxima) - pixels


def _fit_centerline(depths: Float32Array) -> FloatArray:
    """Return the top and bottom (x, y) of the least-squares line through the largest valley of `depths`."""
    labels, _ = ndimage.label(depths > _MIN_RELATIVE_DEPTH * np.percentile(depths, 98))
    volumes = np.bincount(labels.ravel(), depths.ravel(), minlength=2)
    weights = depths * (labels == 1 + volumes[1:].argmax())
    row_weights = weights.sum(axis=1)
    rows = np.flatnonzero(row_weights)
    if len(rows) < _MIN_CENTERLINE_ROW_COUNT:
        raise SegmentationFailed(
            "No lung centerline was found. The lung-centerline start needs a frontal chest radiograph."
        )
    columns = weights[rows] @ np.arange(depths.shape[1]) / row_weights[rows]
    line = np.polyfit(rows, columns, 1, w=np.sqrt(row_weights[rows]))
    end_rows = rows[[0, -1]]
    return np.column_stack((np.polyval(line, end_rows), end_rows))
