"""Real multi-vendor files, compared with reference values from independent programs."""

import json
import random
from contextlib import suppress

import nibabel
import numpy as np
import pytest

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.annotations.selection import group_by_series
from wormtrail.core.io.scan import open_series, scan

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def corpus(real_data):
    return real_data / "dicom"


@pytest.fixture(scope="module")
def expected(corpus):
    return json.loads((corpus / "expected.json").read_text(encoding="utf-8"))["files"]


def test_image_shapes_and_means_match_reference(corpus, expected):
    for name, reference in expected.items():
        if reference["kind"] == "image" and "mosaic" not in name and "mean" in reference:
            images = [
                series.image(*index).pixels
                for series in scan([corpus / name]).series
                for index, _ in series.iter_image_infos()
            ]
            assert np.shape(images) == (reference["frames"], reference["rows"], reference["columns"]), name
            assert np.mean(images, dtype=float) == pytest.approx(
                reference.get("rgb8_dcmtk", reference)["mean"], abs=0.5
            ), name


@pytest.mark.parametrize(
    ("images", "reference"),
    [
        ("mr_oblique_ge/image", "mr_oblique_ge/reference.nii.gz"),
        ("mr_oblique_4d/image", "mr_oblique_4d/reference.nii"),
        ("mr_mosaic/image", "mr_mosaic/reference.nii"),
        ("enhanced/philips_mr.dcm", "enhanced/philips_mr_reference.nii.gz"),
    ],
)
def test_pixel_positions_and_values_match_reference_volume(corpus, images, reference):
    series, volume = open_series(corpus / images), nibabel.load(corpus / reference)
    voxels = volume.get_fdata().reshape(*volume.shape[:3], -1)
    assert voxels.size == series.row_count * series.column_count * series.slice_count * series.phase_count
    points = np.argwhere(np.ones(series.shape))[:, ::-1]
    actual_values = []
    expected_values = []
    for (z, phase), image_info in series.iter_image_infos():
        voxel_indices = nibabel.affines.apply_affine(
            np.linalg.inv(volume.affine), image_info.plane.pixel_to_patient(points) * (-1, -1, 1)
        )
        assert np.abs(voxel_indices - voxel_indices.round()).max() < 0.01
        actual_values.append(series.image(z, phase).pixels.ravel())
        expected_values.append(voxels[(*voxel_indices.round().astype(int).T, phase)])
    # One reference has a different scale.
    assert np.corrcoef(np.ravel(actual_values), np.ravel(expected_values))[0, 1] > 0.999999


def test_seg_and_rtstruct_voxel_counts_match_reference(corpus, expected):
    scan_result = scan([corpus])
    pairing = pair_outlines(scan_result.series, [file.path for file in scan_result.outline_files])
    # The images that this file references are not in the corpus.
    assert [file.path.parent.name for file in pairing.unreadable_files] == ["no_preamble"]
    assert len(pairing.pairs) == len(scan_result.outline_files) - 1
    for pair in pairing.pairs:
        reference = expected[pair.file.relative_to(corpus).as_posix()]
        counts = [
            sum(
                int(rasterise(outline.contours, pair.series.shape).sum())
                for outline in structure.outlines.values()
            )
            for structure in pair.structures
        ]
        assert [structure.name for structure in pair.structures] == (
            reference.get("roi_names") or reference["segment_labels"]
        )
        if expected_counts := reference.get("voxels_per_segment") or reference.get("voxels_plastimatch"):
            assert counts == list(expected_counts.values()), pair.file
        elif reference["kind"] == "seg":
            assert sum(counts) == reference["voxels_total"], pair.file
        else:
            assert (
                sum(len(outline.contours) for outline in pair.structures[0].outlines.values())
                == reference["contours"]
            )


@pytest.mark.parametrize("name", ["rtstruct_ct", "rtstruct_mr"])
def test_rtstruct_matches_reference_mask(corpus, name):
    series = open_series(corpus / name / "image")
    (structure,) = pair_outlines([series], [corpus / name / "RS.dcm"]).pairs[0].structures
    reference = nibabel.load(corpus / name / "reference_mask.nii.gz")
    voxel_indices = set()
    for index, outline in structure.outlines.items():
        points = np.argwhere(rasterise(outline.contours, series.shape))[:, ::-1]
        ras_points = series.get_image_info(*index).plane.pixel_to_patient(points) * (-1, -1, 1)
        voxel_indices |= set(
            map(tuple, nibabel.affines.apply_affine(np.linalg.inv(reference.affine), ras_points).round())
        )
    assert voxel_indices == set(map(tuple, np.argwhere(reference.get_fdata())))


def test_sunnybrook_cine_pairs_with_its_point_lists(real_data):
    series = open_series(real_data / "sunnybrook_cine" / "dicom")
    assert (series.slice_count, series.phase_count, series.notes) == (12, 20, ())
    pairing = pair_outlines([series], [real_data / "sunnybrook_cine" / "contours"], one_based=True)
    inner_contour = next(
        structure for structure in group_by_series(pairing.pairs)[series] if structure.name == "icontour"
    )
    assert not pairing.unreadable_files
    # Image 208 starts "122.00 143.50".
    assert inner_contour.outlines[10, 7].contours[0][0].tolist() == [
        121,
        142.5,
    ]


def test_corrupt_files_raise_only_wormtrail_errors(corpus, expected, tmp_path):
    rng = random.Random(0)
    rejected_count = 0
    file_by_encoding = {
        (reference.get("transfer_syntax"), reference.get("photometric")): name
        for name, reference in expected.items()
        if reference["kind"] == "image"
    }
    for index, name in enumerate(list(file_by_encoding.values()) * 2):
        content = bytearray((corpus / name).read_bytes())
        if index < len(file_by_encoding):
            del content[rng.randrange(len(content) * 9 // 10) :]
        else:
            for _ in range(8):
                content[rng.randrange(min(len(content), 4000))] = rng.randrange(256)
        (tmp_path / f"{index}").write_bytes(content)
        rejected_count += index < len(file_by_encoding)
        with suppress(WormtrailError):
            series = open_series(tmp_path / f"{index}")
            series.image(series.slice_count - 1, series.phase_count - 1)
            rejected_count -= index < len(file_by_encoding)
    assert rejected_count == len(file_by_encoding)
