"""Headers, grouping columns and vertex order of point lists."""

import random

import numpy as np
import pytest
from text_mutations import mutate_text

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.editing.regions import compute_enclosed_area
from wormtrail.core.io.annotations.point_lists import read_contours
from wormtrail.core.model.series import ImageReference

POLYGON = [[2.5, 3], [12, 3], [12, 9.25], [7, 11], [3, 8], [2, 5]]
OTHER_POLYGON = [[30, 20], [36, 20], [36, 28]]
FUZZ_ITERATION_COUNT = 600


def format_rows(row_format, points=POLYGON):
    return "".join(row_format.format(x=x, y=y, n=n) + "\n" for n, (x, y) in enumerate(points))


def read_text_contours(directory, text, encoding="utf-8"):
    (directory / "points.txt").write_bytes(text.encode(encoding))
    return [contour.tolist() for contour in read_contours(ImageReference(directory / "points.txt"))]


@pytest.mark.parametrize(
    ("header", "row_format"),
    [
        ("# x y", "{x:.18e} {y:.18e}"),
        ("#y,x", "{y},{x}"),
        ("% drawn in 2020\n% Y X", "{y} {x}"),
        ("row,col", "{y},{x}"),
        ("Column;Row", "{x};{y}"),
        ("Y (px)\tX (px)", "{y}\t{x}"),
        ("y [pixel] x [pixel]", "{y} {x}"),
        ('"y_coord","x_coord"', "{y},{x}"),
        (",y,x", "{n},{y},{x}"),
        ("x_mm,y_mm,x,y", "{y},{x},{x},{y}"),
        ("id,slice,label,x,y", "{n},4,liver,{x},{y}"),
        ("Left lung", "{x},{y}\n"),
    ],
)
def test_header_selects_the_axes(tmp_path, header, row_format):
    assert read_text_contours(tmp_path, f"{header}\n{format_rows(row_format)}") == [POLYGON]


def test_utf16_list_is_read(tmp_path):
    assert read_text_contours(tmp_path, format_rows("{x}\t{y}"), "utf-16") == [POLYGON]


def test_contour_column_separates_contours(tmp_path):
    text = "contour,x,y\n" + format_rows("1,{x},{y}") + format_rows("2,{x},{y}", OTHER_POLYGON)
    assert read_text_contours(tmp_path, text) == [POLYGON, OTHER_POLYGON]


@pytest.mark.parametrize(
    ("text", "error_pattern"),
    [
        ("0,1\n" + format_rows("{x},{y}"), "Line 1 may be a point, or a header"),
        ("6 2\n" + format_rows("{x} {y}"), "Line 1 may be a point, or a header"),
        ("x_mm,y_mm\n" + format_rows("{x},{y}"), '"x_mm", but points must be in pixels'),
        ("X (µm)\tY (µm)\n" + format_rows("{x}\t{y}"), "must be in pixels"),
        ("xmm ymm\n" + format_rows("{x} {y}"), "must be in pixels"),
        ("axis-0,axis-1\n" + format_rows("{x},{y}"), "does not specify which column is x"),
        ("i j\n" + format_rows("{x} {y}"), "does not specify which column is x"),
        ("x,y,row,col\n" + format_rows("{x},{y},{x},{y}"), "name the same axis"),
        ("x,y,z\n" + format_rows("{x},{y},{n}"), '"z" divides the points'),
        *(
            (
                f"{name},x,y\n" + format_rows("1,{x},{y}") + format_rows("2,{x},{y}", OTHER_POLYGON),
                f'"{name}" divides the points into 2 groups',
            )
            for name in ("slice", "frame", "label", "reader")
        ),
        (format_rows("{x} {y}") + "\n" + format_rows("{x} {y}", OTHER_POLYGON), "Line 8 seems to begin"),
        ("0 0\n9 9\n9 0\n0 9", "self-intersecting"),
        ("900\t10\n1,024\t500\n900\t700", "decimal mark or a thousands separator"),
        ("1 1\n2 2\n3 3", "no area"),
    ],
)
def test_ambiguous_lists_are_rejected(tmp_path, text, error_pattern):
    with pytest.raises(WormtrailError, match=error_pattern):
        read_text_contours(tmp_path, text)


@pytest.mark.parametrize("point_count", [8, 40, 3000])
@pytest.mark.parametrize("order", ["shuffled", "sorted by row"])
def test_unordered_points_are_rejected(tmp_path, point_count, order):
    points = create_ellipse((50, 40), (30, 20), 0.3, point_count)
    keys = np.random.default_rng(1).random(point_count) if order == "shuffled" else points[:, 1]
    with pytest.raises(WormtrailError, match="self-intersecting"):
        read_text_contours(tmp_path, format_rows("{x},{y}", points[keys.argsort()]))


def test_small_loop_of_a_hand_drawn_contour_is_accepted(tmp_path):
    points = create_ellipse((50, 40), (30, 20), 0.3, 100)
    points[[10, 11]] = points[[11, 10]]
    assert read_text_contours(tmp_path, format_rows("{x},{y}", points)) == [points.tolist()]


def check_mutated_list(directory, rng):
    """Assert that a mutated list gives measurable contours or a `WormtrailError`."""
    header, row_format = rng.choice([("", "{x} {y}"), ("x;y", "{x};{y}"), ("contour,row,col", "1,{y},{x}")])
    path = directory / "points.txt"
    path.write_bytes(mutate_text(f"{header}\n{format_rows(row_format)}", rng))
    try:
        contours = read_contours(ImageReference(path))
    except WormtrailError:
        return
    assert all(0 < compute_enclosed_area([contour]) < np.inf for contour in contours)


def test_mutated_lists_are_read_or_rejected(tmp_path):
    rng = random.Random(0)
    for _ in range(FUZZ_ITERATION_COUNT):
        check_mutated_list(tmp_path, rng)
