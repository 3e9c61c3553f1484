from dataclasses import replace

import pytest
from measurement_inputs import make_blank_series, make_circle, make_outline

from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import Outlined


@pytest.mark.parametrize(
    ("flagged_slices", "expected_notes"),
    [
        ((), []),
        ((1,), ["Slice 2: Low contrast."]),
        ((0, 1, 3), ["Slices 1 to 2, 4: Low contrast."]),
        ((0, 1, 2, 3), ["Low contrast."]),
    ],
)
def test_review_reason_names_its_slices_unless_it_applies_to_all(flagged_slices, expected_notes):
    accepted = make_outline(make_circle(10))
    flagged = replace(accepted, status=ReviewStatus.NEEDS_REVIEW, reason="Low contrast.")
    outlines = {(z, 0): flagged if z in flagged_slices else accepted for z in range(4)}
    structure = MeasuredStructure.from_outlined(Outlined("Liver", outlines))
    assert MeasurementInput(make_blank_series(4), (structure,)).list_notes(structure) == expected_notes
