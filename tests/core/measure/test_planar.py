from dataclasses import replace

import numpy as np
import pytest
from measurement_inputs import (
    ANISOTROPIC_SPACING,
    make_blank_series,
    make_circle,
    make_measurement_input,
    make_outline,
    make_rectangle,
)
from pytest import approx
from scipy.special import ellipe
from synthetic_files import write_ultrasound

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.io.scan import open_series
from wormtrail.core.measure.cardiothoracic import measure_cardiothoracic_ratio
from wormtrail.core.measure.intensity import measure_intensity
from wormtrail.core.measure.planar import measure_agreement, measure_size
from wormtrail.core.model.image import Image, LengthBasis, Spacing
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.role import StructureRole, infer_role

IMAGE_INDEX = (0, 0)


def measure_outline(outline, series=None):
    measurement_input = make_measurement_input(
        series or make_blank_series(), {"structure": {IMAGE_INDEX: outline}}
    )
    return measure_size(measurement_input, measurement_input.structures[0], IMAGE_INDEX)


@pytest.mark.parametrize("from_mask", [False, True])
@pytest.mark.parametrize("pixel_size", [(2.0, 0.5), (1.5, 0.8), (1.0, 1.0)])
@pytest.mark.parametrize("angle", [0.0, 0.6, 2.0])
def test_size_of_rotated_ellipse_with_anisotropic_pixels(from_mask, pixel_size, angle):
    contour = create_ellipse((200.3, 160.4), (150, 70), angle, vertex_count=1000) / pixel_size
    contours = trace(rasterise([contour], (700, 400))) if from_mask else [contour]
    group = measure_outline(make_outline(*contours), make_blank_series(spacing=Spacing(*pixel_size[::-1])))
    circumference = 4 * 150 * ellipe(1 - (70 / 150) ** 2)
    assert {quantity.key: quantity.value for quantity in group.quantities} == approx(
        {
            "area": np.pi * 150 * 70,
            "perimeter": circumference,
            "long_diameter": 300,
            "short_diameter": 140,
            "ellipse_major": 300,
            "ellipse_minor": 140,
            "ellipse_circumference": circumference,
        },
        rel=0.005,
    )


def test_perimeter_of_small_traced_mask_matches_exact_contour():
    angles = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    contour = 20.3 + 15 * (1 + 0.2 * np.cos(5 * angles))[:, None] * np.column_stack(
        (np.cos(angles), np.sin(angles))
    )
    series = make_blank_series(spacing=Spacing(1, 1))
    traced, exact = (
        measure_outline(make_outline(*contours), series)
        for contours in (trace(rasterise([contour], (41, 41))), [contour])
    )
    assert traced["perimeter"] == approx(exact["perimeter"], rel=0.03)


def test_short_diameter_is_perpendicular_to_long_diameter():
    kite = np.array([(0, 0), (20, 10), (100, 0), (20, -30)]) @ [[0.8, 0.6], [-0.6, 0.8]]
    group = measure_outline(make_outline(kite), make_blank_series(spacing=Spacing(1, 1)))
    assert (group["long_diameter"], group["short_diameter"]) == approx((100, 40))


def test_area_subtracts_holes_and_adds_islands():
    group = measure_outline(
        make_outline(
            make_rectangle(0, 0, 30, 40), make_rectangle(10, 10, 20, 20), make_rectangle(40, 0, 45, 4)
        )
    )
    assert group["area"] == approx(1200 - 100 + 20)
    assert group["perimeter"] == approx(2 * (60 + 20) + 2 * (20 + 5) + 2 * (10 + 2))


@pytest.mark.parametrize(
    "basis", [LengthBasis.PATIENT, LengthBasis.DETECTOR, LengthBasis.USER, LengthBasis.PIXELS]
)
def test_unit_is_millimeters_only_with_calibration(basis):
    spacing = None if basis is LengthBasis.PIXELS else Spacing(3, 3, basis)
    group = measure_outline(make_outline(make_rectangle(0, 0, 10, 20)), make_blank_series(spacing=spacing))
    assert group.basis is basis
    assert group.quantities[0].text == ("200 px²" if spacing is None else "1\u202f800 mm²")


def test_ultrasound_uses_calibration_of_enclosing_region(tmp_path):
    write_ultrasound(
        tmp_path / "us.dcm", [(0, 0, 19, 39, 0.1), (20, 0, 59, 39, 0.3)], np.zeros((40, 60), np.uint8)
    )
    series = open_series(tmp_path / "us.dcm")
    sizes = [
        measure_outline(make_outline(make_rectangle(left, 5, left + 10, 15)), series) for left in (2, 30, 15)
    ]
    assert [(size["area"], size.basis) for size in sizes] == [
        (approx(200), LengthBasis.PATIENT),
        (approx(1800), LengthBasis.PATIENT),
        (100, LengthBasis.PIXELS),
    ]


@pytest.mark.parametrize("status", [ReviewStatus.ACCEPTED, ReviewStatus.PROPOSED, ReviewStatus.NEEDS_REVIEW])
def test_size_is_provisional_unless_accepted(status):
    assert measure_outline(make_outline(make_circle(9), status=status)).provisional == (
        status is not ReviewStatus.ACCEPTED
    )


def test_intensity_uses_modality_unit_and_clips_to_image():
    pixels = np.random.default_rng(0).normal(-600, 90, (30, 50)).astype(np.float32)
    image = Image(pixels, unit="HU", inverted=True)
    group = measure_intensity(image, make_outline(make_rectangle(39.5, -8, 70, 9.5)))
    enclosed_pixels = pixels[:10, 40:]
    assert [quantity.value for quantity in group.quantities] == approx(
        [enclosed_pixels.mean(), enclosed_pixels.std(), enclosed_pixels.min(), enclosed_pixels.max()]
    )
    assert {quantity.unit for quantity in group.quantities} == {"HU"}
    assert measure_intensity(image, make_outline(make_rectangle(80, 80, 90, 90))).unavailable_reason
    assert measure_intensity(
        replace(image, color_pixels=np.zeros((30, 50, 3), np.uint8)), make_outline(make_rectangle(0, 0, 9, 9))
    ).unavailable_reason


def test_agreement_of_concentric_disks():
    measurement_input = make_measurement_input(
        make_blank_series(),
        {
            "a": {IMAGE_INDEX: make_outline(make_circle(20))},
            "b": {IMAGE_INDEX: make_outline(make_circle(17), status=ReviewStatus.PROPOSED)},
        },
    )
    group = measure_agreement(measurement_input, *measurement_input.structures, IMAGE_INDEX)
    assert [quantity.value for quantity in group.quantities] == approx(
        [2 * 289 / 689, 289 / 400, 3, 3], rel=1e-3
    )
    assert group.provisional


RIGHT_LUNG = [(40, 10), (10, 100), (12, 120), (45, 110)]
LEFT_LUNG = [(70, 10), (80, 110), (108, 130), (110, 100)]
HEART = [(60, 60), (42, 80), (60, 105), (92, 95)]


def measure_chest(series=None, heart_status=ReviewStatus.ACCEPTED, axes=(0, 1), **options):
    shapes = {"Right lung": RIGHT_LUNG, "Left lung": LEFT_LUNG, "Heart": HEART}
    outlines = {
        name: {
            IMAGE_INDEX: make_outline(
                np.array(shape)[:, axes], status=heart_status if name == "Heart" else ReviewStatus.ACCEPTED
            )
        }
        for name, shape in shapes.items()
    }
    return measure_cardiothoracic_ratio(
        make_measurement_input(series or make_blank_series(view_position="AP"), outlines, **options)
    )


@pytest.mark.parametrize(
    ("axes", "pixel_size"),
    [((0, 1), ANISOTROPIC_SPACING.between_columns), ((1, 0), ANISOTROPIC_SPACING.between_rows)],
)
def test_cardiothoracic_ratio_in_both_image_orientations(axes, pixel_size):
    group = measure_chest(axes=axes)
    assert [quantity.value for quantity in group.quantities] == approx(
        [0.5, 50 * pixel_size, 100 * pixel_size]
    )
    assert "(AP)" in group.quantities[0].title


def test_manual_diameter_overrides_outline():
    assert measure_chest(heart_status=ReviewStatus.PROPOSED).provisional
    assert measure_chest(heart_status=ReviewStatus.REJECTED).unavailable_reason
    manual = measure_chest(heart_status=ReviewStatus.PROPOSED, cardiac=((45, 70), (85, 90)))
    assert (manual["cardiothoracic_ratio"], manual.provisional) == (approx(0.4), False)


def test_ratio_is_unavailable_for_single_lung_lateral_view_or_ct():
    single_lung_input = make_measurement_input(
        make_blank_series(),
        {"Left lung": {IMAGE_INDEX: make_outline(LEFT_LUNG)}, "Heart": {IMAGE_INDEX: make_outline(HEART)}},
    )
    assert measure_cardiothoracic_ratio(single_lung_input) is None
    assert measure_chest(make_blank_series(modality="CT")) is None
    assert "lateral" in measure_chest(make_blank_series(view_position="LL")).unavailable_reason


@pytest.mark.parametrize(
    ("names", "role"),
    [
        (["LV endocardium", "icontour", "lv_cavity", "RV", "Left ventricle"], StructureRole.CAVITY),
        (["LV epicardium", "ocontour", "Myocardium"], StructureRole.WALL),
        (["Right lung", "left_lung", "Lung_L", "LUNGS"], StructureRole.LUNG),
        (["Heart", "Cardiac silhouette"], StructureRole.HEART),
        (
            ["Lung nodule", "Left lateral ventricle", "Heart valve", "label 3", "Epicardial fat"],
            StructureRole.NONE,
        ),
    ],
)
def test_role_is_inferred_from_name(names, role):
    assert {infer_role(name) for name in names} == {role}
