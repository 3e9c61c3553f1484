import gzip
from pathlib import Path

import numpy as np
import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.priors.file import compute_prior_id, decode_prior, encode_prior, load_prior, save_prior
from wormtrail.core.segment.methods import segment_image

VERSION_1_PATH = Path(__file__).with_name("version-1.prior")
"""Built from the endocardium of heart phantoms 0 to 3. Never regenerate it."""


def test_version_1_prior_segments_a_phantom():
    frame = HeartCine(9).render_frame(3, 0)
    result = segment_image(
        frame.image, load_prior(VERSION_1_PATH), tuple(frame.ground_truth[ENDOCARDIUM].mean(axis=0))
    )
    assert compute_contour_jaccard([result.contour], [frame.ground_truth[ENDOCARDIUM]]) > 0.93


def test_version_1_prior_id_is_stable():
    assert compute_prior_id(load_prior(VERSION_1_PATH)) == "3c15b27fe4241b9f"


def test_save_and_load_round_trip(tmp_path):
    prior = load_prior(VERSION_1_PATH)
    save_prior(prior, tmp_path / "new directory" / "a.prior")
    reloaded = load_prior(tmp_path / "new directory" / "a.prior")
    assert compute_prior_id(reloaded) == compute_prior_id(prior)
    assert np.array_equal(
        reloaded.appearance.fine_stage.network.weights[0], prior.appearance.fine_stage.network.weights[0]
    )


def replace_in_payload(data, old, new):
    header, body = data.split(b"\n", 1)
    assert old in gzip.decompress(body)
    return header + b"\n" + gzip.compress(gzip.decompress(body).replace(old, new, 1), 1)


@pytest.mark.parametrize(
    ("corrupt_data", "message"),
    [
        (lambda data: b"", "not a Wormtrail prior"),
        (lambda data: data[: len(data) // 2], "gzip stream is truncated"),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], "damaged"),
        (lambda data: data.replace(b"prior 1", b"prior 3", 1), "newer Wormtrail"),
        (lambda data: replace_in_payload(data, b"<f8", b"|O8"), "damaged"),
        (lambda data: replace_in_payload(data, b"\x60\x02", b"\x02\x60"), "damaged"),
        (
            lambda data: replace_in_payload(data, b"features_version\x01", b"features_version\x07"),
            "version 7",
        ),
    ],
)
def test_invalid_file_raises_with_the_cause(corrupt_data, message):
    with pytest.raises(WormtrailError, match=message):
        decode_prior(corrupt_data(encode_prior(load_prior(VERSION_1_PATH))))


ALL_FIELDS_PATH = Path(__file__).with_name("version-1-all-fields.prior")
"""Written by the first release. Its n-th float array alternates n/8 and (n + 0.5)/8. Never regenerate it."""


def test_every_field_of_a_version_1_file_is_read():
    prior = load_prior(ALL_FIELDS_PATH)
    shapes, templates, [signs], appearance = prior.shapes, prior.templates, prior.edge_signs, prior.appearance
    [stage], coarse, fine = appearance.pose_model.stages, appearance.coarse_stage, appearance.fine_stage
    arrays = [
        *(shapes.points, shapes.centers, shapes.radii, shapes.radii_mm),
        *(templates.shapes, templates.weights, templates.biases, templates.reference_scores),
        *(signs.signed, signs.absolute, prior.worm.margins, prior.shrac.margins),
        *(appearance.start_shapes, stage.weights, appearance.pose_model.classifier_weights),
        *(*coarse.network.weights, *coarse.network.biases, *fine.network.weights, *fine.network.biases),
        *(appearance.deformation_model.means, appearance.deformation_model.covariances),
    ]
    assert len(arrays) == 41
    for array_index, array in enumerate(arrays, 1):
        assert np.array_equal(
            array.ravel(), np.resize([array_index / 8, (array_index + 0.5) / 8], array.size)
        )
    assert (shapes.cluster_labels.tolist(), templates.cluster_labels.tolist()) == ([0] * 16, [0])
    assert (prior.worm.alpha, prior.shrac.image_weight, prior.modalities) == (0.75, 2.5, ("CT", "MR"))
    assert (appearance.features_version, stage.crop_radius) == (1, 2.6)
    assert (coarse.step_length, fine.step_length) == (0.054686714480669515, 0.03645780965377968)
    assert compute_prior_id(prior) == "985a6c7b9228991f"


@pytest.mark.parametrize("path", [VERSION_1_PATH, ALL_FIELDS_PATH])
def test_version_1_content_is_written_back_unchanged(path):
    def decompress_file(content):
        header, body = content.split(b"\n", 1)
        return header, gzip.decompress(body)

    assert decompress_file(encode_prior(load_prior(path))) == decompress_file(path.read_bytes())


def test_path_in_a_load_error_is_redacted(tmp_path):
    (tmp_path / "Doe.prior").write_bytes(b"")
    for path in (tmp_path / "Doe.prior", tmp_path / "Doe missing.prior"):
        with pytest.raises(WormtrailError) as raised:
            load_prior(str(path))
        assert raised.value.path == path
        assert "Doe" not in raised.value.message.format(redact=True)
