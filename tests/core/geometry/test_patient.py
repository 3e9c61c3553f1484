import numpy as np
import pytest

from wormtrail.core.geometry.patient import ImagePlane


def test_pixel_and_patient_coordinates_round_trip():
    plane = ImagePlane((10, 20, 30), (0.3, 0.4, 0), (0, 0, -2))
    assert plane.pixel_to_patient(np.array([(10.0, 3.0)]))[0] == pytest.approx((13, 24, 24))
    assert plane.patient_to_pixel(np.array([(13, 24, 24)]) + 5 * plane.normal)[0] == pytest.approx((10, 3))
