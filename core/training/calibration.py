"""Calibration of the confidence for one prior."""

from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.geometry.arrays import limit_samples
from wormtrail.core.model.training_set import TrainingSet
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.evidence import estimate_example_error

_MAX_EXAMPLE_COUNT = 12


def calibrate_appearance(appearance: AppearanceModel, training_set: TrainingSet) -> AppearanceModel:
    """Return `appearance` with the `example_error` of `training_set`, on which it was trained."""
    errors = []
    for index in limit_samples(np.arange(len(training_set)), _MAX_EXAMPLE_COUNT):
        contour = ContourBatch(training_set.landmarks[index][None])
        predictor = BoundaryPredictor.from_contours(training_set.views[index], appearance, contour)
        errors.append(estimate_example_error(predictor, contour))
    return replace(appearance, example_error=geometric_mean(errors))
