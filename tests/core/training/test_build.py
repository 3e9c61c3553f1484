import gzip
import threading

import numpy as np
import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.priors.file import encode_prior
from wormtrail.core.progress import Cancelled
from wormtrail.core.training.build import build_prior

FRAME = HeartCine(0).render_frame(3, 0)
EXAMPLES = [Example(FRAME.image, (FRAME.ground_truth[ENDOCARDIUM],), "Doe^Jane", "/scans/doe.dcm")]


@pytest.mark.usefixtures("minimal_2d_training")
def test_build_is_reproducible_and_stores_no_identifiers_or_pixels():
    fractions = []
    data = encode_prior(
        build_prior(EXAMPLES, lambda fraction, _: fractions.append(fraction), training_scale=0.05)
    )
    assert data == encode_prior(build_prior(EXAMPLES, training_scale=0.05))
    assert fractions == sorted(fractions) and 0 < fractions[-1] <= 1
    content = gzip.decompress(data.split(b"\n", 1)[1])
    assert b"Doe^" not in content and b"scans" not in content
    assert FRAME.image.pixels[96, 100:104].tobytes() not in content


def test_cancellation_stops_all_threads():
    def cancel_after_first_progress(fraction, _):
        if fraction > 0:
            raise Cancelled

    initial_threads = set(threading.enumerate())
    with pytest.raises(Cancelled):
        build_prior(EXAMPLES, cancel_after_first_progress, training_scale=100)
    assert set(threading.enumerate()) <= initial_threads


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([], "at least one example"),
        (
            [Example(FRAME.image, (create_ellipse((9, 9), (1, 1)),), name="dot")],
            "dot: the outline's area is less than",
        ),
        (
            [Example(Image(np.ones((40, 50))), (create_ellipse((20, 20), (9, 9)),), name="fog")],
            "fog: the image is blank",
        ),
        (
            [Example(FRAME.image, (create_ellipse((900, 20), (9, 9)),), name="far")],
            "far: the outline lies outside",
        ),
    ],
)
def test_invalid_example_error_names_the_example(examples, message):
    with pytest.raises(WormtrailError, match=message):
        build_prior(examples)
