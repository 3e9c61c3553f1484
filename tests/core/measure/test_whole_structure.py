"""Measurements of a whole structure and of its lesions, against known values."""

from dataclasses import replace

import numpy as np
import pytest
from measurement_inputs import make_outline, make_rectangle
from nifti_files import make_volume_series, make_voxel_structure
from pytest import approx
from scipy.spatial.distance import pdist
from volume_geometries import GEOMETRIES, SHAPE, compute_voxel_centers

from wormtrail.core import Outlined, Spacing, evaluate_outlines, measure_outlines
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.measure.solid import compute_max_distance
from wormtrail.core.model.image import LengthBasis
from wormtrail.core.model.outline import ReviewStatus

AXIAL = GEOMETRIES["anisotropic"]
VOXEL_ML = 0.9 * 0.7 * 2.0 / 1000


def measure_mask(mask, geometry=AXIAL, values=None, **options):
    series = make_volume_series(geometry, values)
    return measure_outlines(series, [make_voxel_structure("a", mask)], **options)


def make_mask(*boxes):
    mask = np.zeros(SHAPE, bool)
    for box in boxes:
        mask[box] = True
    return mask


@pytest.mark.parametrize("name", GEOMETRIES)
def test_ellipsoid_has_same_measurements_on_every_grid(name):
    geometry, short_mm, long_mm = GEOMETRIES[name], 10, 14
    centers = compute_voxel_centers(geometry)
    offsets = centers - centers.mean(axis=(0, 1, 2))
    (row,) = measure_mask(np.linalg.norm(offsets / (short_mm, short_mm, long_mm), axis=-1) <= 1, geometry)
    eccentricity = np.sqrt(1 - (short_mm / long_mm) ** 2)
    area_mm2 = 2 * np.pi * short_mm * (short_mm + long_mm * np.arcsin(eccentricity) / eccentricity)
    assert row["volume_ml"] == approx(4 / 3 * np.pi * short_mm**2 * long_mm / 1000, rel=0.02)
    assert row["surface_area_mm2"] == approx(area_mm2, rel=0.03)
    assert row["craniocaudal_extent_mm"] == approx(2 * long_mm, abs=2)
    assert row["longest_3d_diameter_mm"] == approx(2 * long_mm + 1, abs=1.5)
    assert row["longest_axial_diameter_mm"] == approx(2 * short_mm + 0.8, abs=1.2)


def test_box_has_exact_extent_and_diameters():
    (row,) = measure_mask(make_mask(np.s_[3:13, 5:25, 4:10]))
    assert (row["voxel_count"], row["volume_ml"]) == (1200, approx(1200 * VOXEL_ML))
    assert row["craniocaudal_extent_mm"] == approx(20)
    # The endpoints are the centers of voxel faces.
    assert row["longest_axial_diameter_mm"] == approx(np.hypot(20 * 0.7, 5 * 0.9), rel=1e-5)
    assert row["longest_3d_diameter_mm"] == approx(np.linalg.norm([20, 19 * 0.7, 5 * 0.9]), rel=1e-5)


def test_drawn_cylinder_is_measured_as_polygons():
    contour = create_ellipse((15, 15), (10.3, 6.1), 0.4, vertex_count=360) / (0.9, 0.7)
    structure = Outlined("a", {(z, 0): make_outline(contour) for z in range(4, 9)})
    (row,) = measure_outlines(make_volume_series(AXIAL), [structure])
    assert "voxel_count" not in row
    assert row["volume_ml"] == approx(np.pi * 10.3 * 6.1 * 10 / 1000, rel=1e-3)
    assert (row["longest_axial_diameter_mm"], row["craniocaudal_extent_mm"]) == approx((20.6, 10), rel=1e-3)
    assert row["longest_3d_diameter_mm"] == approx(np.hypot(20.6, 8), rel=1e-3)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_axial_diameter_of_drawn_structure_is_at_most_its_3d_diameter(name):
    structure = Outlined(
        "a", {(z, 0): make_outline(make_rectangle(4.4, 4.4, 7.6, 8.6)) for z in range(4, 18)}
    )
    (row,) = measure_outlines(make_volume_series(GEOMETRIES[name]), [structure])
    assert row["longest_axial_diameter_mm"] <= row["longest_3d_diameter_mm"]


def test_manual_calibration_scales_diameters():
    series = make_volume_series(AXIAL).replace_spacing(Spacing(1.4, 1.8, LengthBasis.USER))
    (row,) = measure_outlines(series, [make_voxel_structure("a", make_mask(np.s_[3:5, 5:25, 4:5]))])
    assert row["longest_axial_diameter_mm"] == approx(28)


def test_thin_structure_has_same_volume_in_measure_and_evaluate():
    mask = make_mask(*(np.s_[z, 5 + z : 7 + z, 9 : 11 + z % 2] for z in range(2, 18)))
    series, structure = make_volume_series(AXIAL), make_voxel_structure("a", mask)
    (row,), (score,) = measure_outlines(series, [structure]), evaluate_outlines(series, structure, structure)
    assert [row["volume_ml"], score["size"]] == approx([80 * VOXEL_ML] * 2, abs=1e-4)
    assert row["area_mm2"] == approx(6 * 0.9 * 0.7)


def test_intensity_covers_all_voxels():
    values = np.random.default_rng(0).normal(0, 20, SHAPE) + 30 * np.arange(SHAPE[0])[:, None, None]
    mask = make_mask(np.s_[3:5, 5:25, 4:30], np.s_[5:12, 8:12, 0:9])
    (row,) = measure_mask(mask, values=values)
    assert [row[f"intensity_{key}"] for key in ("mean", "sd", "min", "max")] == approx(
        [statistic(values[mask]) for statistic in (np.mean, np.std, np.min, np.max)], rel=1e-5
    )


def test_lesion_rows_sum_to_total_across_empty_slices():
    # The largest lesion is a hollow box with an island in it. The last two boxes touch at a corner.
    mask = make_mask(np.s_[2:9, 5:25, 4:24], np.s_[15:17, 30:33, 30:32], np.s_[17, 33, 32])
    mask[3:8, 7:23, 6:22] = False
    mask[5, 9:12, 8:10] = True
    total, *lesions = measure_mask(mask, values=np.indices(SHAPE)[0], lesions=True)
    assert (total["volume_ml"], total["lesion_count"]) == (approx(mask.sum() * VOXEL_ML), 3)
    assert "count as zero" in total["notes"]
    assert [(row["lesion"], row["voxel_count"], row["intensity_max"]) for row in lesions] == [
        (1, 7 * 400 - 5 * 256, 8),
        (2, 13, 17),
        (3, 6, 5),
    ]
    assert total["craniocaudal_extent_mm"] == approx(32)
    assert total["longest_3d_diameter_mm"] == lesions[0]["longest_3d_diameter_mm"]


def test_drawn_lesions_keep_their_polygons():
    small, large = make_rectangle(1.2, 1.2, 5.6, 4.4), make_rectangle(10.1, 10.1, 20.4, 30.3)
    structure = Outlined("a", {(z, 0): make_outline(small, large) for z in (3, 4)})
    _, *lesions = measure_outlines(make_volume_series(AXIAL), [structure], lesions=True)
    assert [row["volume_ml"] for row in lesions] == approx(
        [2 * 10.3 * 20.2 * VOXEL_ML, 2 * 4.4 * 3.2 * VOXEL_ML], rel=1e-5
    )


def test_rejected_slice_of_mask_is_a_gap():
    structure = make_voxel_structure("a", make_mask(np.s_[3:8, 5:9, 5:9]))
    rejected = replace(structure.outlines[5, 0], status=ReviewStatus.REJECTED)
    structure = replace(structure, outlines=structure.outlines | {(5, 0): rejected})
    (row,) = measure_outlines(make_volume_series(AXIAL), [structure])
    assert "volume_ml" not in row and "gap in the outlines, at slice 6" in row["notes"]


def test_notes_and_review_reasons_are_written_to_both_tables():
    series = replace(make_volume_series(AXIAL), notes=("Series note.",))
    structure = make_voxel_structure("a", make_mask(np.s_[3:5, 5:9, 5:9]), notes=("Import note.",))
    structure.outlines[3, 0] = replace(
        structure.outlines[3, 0], status=ReviewStatus.NEEDS_REVIEW, reason="Review reason."
    )
    for (row,) in (measure_outlines(series, [structure]), evaluate_outlines(series, structure, structure)):
        assert row["provisional"] == "yes"
        assert all(note in row["notes"] for note in ("Series note.", "Import note.", "Review reason."))


@pytest.mark.parametrize("scales", [(1, 1, 1), (9, 1, 2), (1, 1, 0), (1, 0), (1, 3)])
def test_max_distance_equals_exhaustive_search(scales):
    points = np.random.default_rng(0).normal(size=(700, len(scales)))
    points = points / np.linalg.norm(points, axis=1, keepdims=True) * scales
    assert compute_max_distance(points) == approx(pdist(points).max())


@pytest.mark.parametrize(("name", "expected_mm"), [("anisotropic", 8), ("oblique", 8), ("uneven", 12)])
def test_missed_end_slices_count_in_surface_distances(name, expected_mm):
    result, reference = (make_voxel_structure("a", make_mask(np.s_[9:stop, 5:40, 4:34])) for stop in (16, 20))
    (score,) = evaluate_outlines(make_volume_series(GEOMETRIES[name]), result, reference)
    assert (score["hausdorff"], score["hausdorff_95"]) == approx((expected_mm, expected_mm))


def test_surface_dice_weights_faces_by_area():
    result, reference = (make_voxel_structure("a", make_mask(np.s_[2:stop, 5:25, 4:34])) for stop in (9, 12))
    series, end_mm2, perimeter_mm = make_volume_series(AXIAL), 14 * 27, 2 * (14 + 27)
    shared_mm2, total_mm2 = end_mm2 + 14 * perimeter_mm, 4 * end_mm2 + (14 + 20) * perimeter_mm
    exact, tolerant = (
        evaluate_outlines(series, result, reference, surface_tolerance=tolerance)[0] for tolerance in (0, 6)
    )
    assert (exact["surface_dice"], tolerant["surface_dice"]) == approx(
        (2 * shared_mm2 / total_mm2, 1), abs=1e-4
    )
