import numpy as np
import pytest

from wormtrail.core.geometry.contour import (
    compute_centroid,
    compute_normals,
    compute_signed_area,
    contains_point,
)
from wormtrail.core.io.scan import open_series
from wormtrail.core.phantoms.chest import generate_chest_film
from wormtrail.core.phantoms.dicom_writer import write_chest_film, write_heart_cine
from wormtrail.core.phantoms.heart import SLICE_SPACING_MM, HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, EPICARDIUM, LEFT_LUNG, RIGHT_LUNG


def compute_edge_contrast(phantom, structure_name):
    """Return the median intensity just outside the ground truth contour minus that just inside."""
    contour = phantom.ground_truth[structure_name]
    outside, inside = (
        (contour + offset * compute_normals(contour)).round().astype(int) for offset in (2, -2)
    )
    pixels = phantom.image.pixels
    return np.median(pixels[outside[:, 1], outside[:, 0]] - pixels[inside[:, 1], inside[:, 0]])


def test_chest_ground_truth_matches_edges_and_laterality(tmp_path):
    film = write_chest_film(3, tmp_path / "film.dcm")
    assert min(compute_edge_contrast(film, RIGHT_LUNG), compute_edge_contrast(film, LEFT_LUNG)) > 400
    assert (
        compute_centroid(film.ground_truth[RIGHT_LUNG])[0] < compute_centroid(film.ground_truth[LEFT_LUNG])[0]
    )
    loaded_image = open_series(tmp_path / "film.dcm").image()
    assert np.array_equal(loaded_image.pixels, generate_chest_film(3).image.pixels)
    assert (loaded_image.spacing, loaded_image.directions) == (film.image.spacing, film.image.directions)


def test_endocardium_contracts_and_stays_inside_epicardium():
    frames = [HeartCine(7, 4, 8).render_frame(1, phase) for phase in range(8)]
    areas = [compute_signed_area(frame.ground_truth[ENDOCARDIUM]) for frame in frames]
    assert np.argmax(areas) == 0
    assert 0.3 < min(areas) / max(areas) < 0.6
    for frame in frames:
        assert compute_edge_contrast(frame, ENDOCARDIUM) < -250
        assert all(
            contains_point(frame.ground_truth[EPICARDIUM], point) for point in frame.ground_truth[ENDOCARDIUM]
        )


def test_written_cine_loads_as_slices_by_phases(tmp_path):
    frames = write_heart_cine(HeartCine(7, 3, 2), tmp_path)
    series = open_series(tmp_path)
    assert series.slice_positions == pytest.approx(np.arange(3) * SLICE_SPACING_MM)
    assert all(
        np.array_equal(series.image(*index).pixels, frame.image.pixels) for index, frame in frames.items()
    )
