"""Other libraries' contour methods, called on a crop and in single precision for speed.

Each takes the crop's pixels, scaled to [0, 1], and an `Initialization`. It returns an (n, 2) contour of
(x, y) or a boolean mask.
"""

from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage import segmentation

_SIGMAS_PX = (1, 3)


@dataclass(frozen=True)
class Initialization:
    contour: np.ndarray
    mask: np.ndarray


def attach_parameter_grid(**values_by_name):
    """Return a decorator that sets `parameter_grid` to all combinations of the values, for a grid search."""

    def decorate_function(function):
        function.parameter_grid = [
            dict(zip(values_by_name, values, strict=True)) for values in product(*values_by_name.values())
        ]
        return function

    return decorate_function


@attach_parameter_grid(sigma=_SIGMAS_PX, edge_weight=(1, 10), iteration_count=(20, 80))
def run_snake(pixels, initialization, sigma, edge_weight, iteration_count):
    contour_yx = segmentation.active_contour(
        ndimage.gaussian_filter(pixels, sigma),
        initialization.contour[:, ::-1],
        alpha=0.001,
        beta=1,
        gamma=0.1,
        w_edge=edge_weight,
        max_num_iter=iteration_count,
    )
    return contour_yx[:, ::-1]


@attach_parameter_grid(sigma=_SIGMAS_PX, iteration_count=(5, 20))
def run_morphological_geodesic(pixels, initialization, sigma, iteration_count):
    speed = segmentation.inverse_gaussian_gradient(pixels, sigma=sigma)
    return segmentation.morphological_geodesic_active_contour(speed, iteration_count, initialization.mask) > 0


@attach_parameter_grid(sigma=_SIGMAS_PX, advection_weight=(3, 30), iteration_count=(20, 80))
def run_geodesic_level_set(pixels, initialization, sigma, advection_weight, iteration_count):
    gradient = sitk.GradientMagnitudeRecursiveGaussian(sitk.GetImageFromArray(pixels), sigma)
    speed = sitk.BoundedReciprocal(gradient * 50)
    initial_level_set = sitk.GetImageFromArray(np.float32(0.5) - initialization.mask)
    level_set = sitk.GeodesicActiveContourLevelSet(
        initial_level_set,
        sitk.Cast(speed, sitk.sitkFloat32),
        0,
        propagationScaling=0,
        curvatureScaling=0.5,
        advectionScaling=advection_weight,
        numberOfIterations=iteration_count,
    )
    return sitk.GetArrayFromImage(level_set) < 0


@attach_parameter_grid(sigma=(0, 1.5), canny_thresholds=((16, 50), (32, 100)))
def run_intelligent_scissors(pixels, initialization, sigma, canny_thresholds):
    """Trace a closed contour, using the vertices of `initialization.contour` as clicks."""
    scissors = cv2.segmentation.IntelligentScissorsMB()
    scissors.setEdgeFeatureCannyParameters(*canny_thresholds).setGradientMagnitudeMaxLimit(200)
    gray = (255 * pixels).astype(np.uint8)
    scissors.applyImage(cv2.GaussianBlur(gray, (0, 0), sigma) if sigma else gray)
    clicks = np.rint(initialization.contour).clip(0, np.array(pixels.shape[::-1]) - 1).astype(int).tolist()
    paths = []
    for anchor, target in pairwise([*clicks, clicks[0]]):
        scissors.buildMap(anchor)
        paths.append(scissors.getContour(target).reshape(-1, 2))
    return np.vstack(paths).astype(float)
