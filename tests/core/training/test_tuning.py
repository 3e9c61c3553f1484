import numpy as np
import pytest
from shape_priors import make_bean_example

from wormtrail.core.model.training_set import TrainingSet
from wormtrail.core.progress import Cancelled
from wormtrail.core.training.tuning.parameters import build_tuned_prior


def test_tuning_reports_its_progress_in_small_steps_and_can_be_cancelled():
    training_set = TrainingSet.from_examples([make_bean_example(seed) for seed in range(4)])
    fractions = []
    build_tuned_prior(training_set, lambda fraction, _: fractions.append(fraction))
    increments = np.diff([0, *fractions, 1])
    assert 0 <= increments.min() <= increments.max() < 0.2

    def cancel_build(fraction, activity):
        raise Cancelled

    with pytest.raises(Cancelled):
        build_tuned_prior(training_set, cancel_build)
