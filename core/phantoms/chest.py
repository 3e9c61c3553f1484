"""A synthetic frontal chest radiograph, with ribs and vessels that cross the lung boundaries."""

from collections.abc import Callable, Iterator

import numpy as np
import PIL.Image
import PIL.ImageDraw

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import create_ellipse, orient_clockwise, resample_contour
from wormtrail.core.model.image import Image, LengthBasis, Spacing, VoiWindow
from wormtrail.core.phantoms.rendering import (
    Phantom,
    blur_image,
    generate_texture,
    render_soft_mask,
    smooth_chaikin,
)
from wormtrail.core.phantoms.structure_names import HEART, LEFT_LUNG, RIGHT_LUNG

FILM_SHAPE = (600, 640)
_SPACING_MM = 0.62

# Template coordinates run from 0 to 100 on both axes, with the patient's right at low x.
# fmt: off
_ORGAN_TEMPLATES = {
    RIGHT_LUNG: [(38, 10), (45, 14), (45, 28), (44, 42), (44, 50), (40.5, 58), (41, 69), (42, 72), (35, 68),
                 (25, 68), (17, 73), (12.5, 81), (12, 80), (11.5, 62), (14, 42), (20, 24), (29, 13)],
    LEFT_LUNG: [(62, 10), (71, 13), (80, 24), (86, 42), (88.5, 62), (88, 83), (87.5, 84), (83, 77), (75, 74),
                (76, 71), (73, 61), (65, 51), (60, 44), (58.5, 38), (60.5, 34), (59, 29), (55, 27), (55, 14)],
    HEART: [(46, 46), (58, 43), (65, 51), (73, 61), (76, 72), (70, 77), (54, 77), (42, 74), (40.5, 58)],
}
_BODY_TEMPLATE = [(41, -8), (59, -8), (59, 4), (72, 7), (104, 12), (108, 30), (94, 34), (94, 70), (93, 112),
                  (7, 112), (6, 70), (6, 34), (-8, 30), (-4, 12), (28, 7), (41, 4)]
# fmt: on
_RIB_HALF_WIDTHS = (17, 25, 31, 34.5, 37, 38.5, 39.5, 40, 40, 39.5)

type _Warp = Callable[[FloatArray], FloatArray]
type _Stroke = tuple[FloatArray, float]


def generate_chest_film(seed: int) -> Phantom:
    """Generate the radiograph of patient `seed`, with ground truth for both lungs and the heart."""
    rng = np.random.default_rng([seed, 1])
    warp = _create_patient_warp(rng)
    ground_truth = {
        name: orient_clockwise(
            resample_contour(warp(smooth_chaikin(corners + rng.normal(0, 0.3, np.shape(corners)))), 240)
        )
        for name, corners in _ORGAN_TEMPLATES.items()
    }
    lungs = render_soft_mask(ground_truth[RIGHT_LUNG], FILM_SHAPE, 1.3) + render_soft_mask(
        ground_truth[LEFT_LUNG], FILM_SHAPE, 1.3
    )
    density = _render_soft_tissue(warp, lungs, ground_truth[HEART], rng)
    # The detector response saturates at high density, so bone contrast is highest over the lungs.
    density += _render_bones(warp, rng) * (1.25 - 1.2 * density)
    vessels = _render_strokes([*_generate_vessels(warp, -1, rng), *_generate_vessels(warp, 1, rng)], 1.7)
    density += lungs * (0.085 * vessels + 0.011 * generate_texture(rng, FILM_SHAPE, 2.2))
    pixels = 300 + 3300 * rng.uniform(0.92, 1.05) * density + rng.normal(0, 20, FILM_SHAPE)
    image = Image(
        pixels.round().clip(0, 4095).astype(np.float32),
        Spacing(_SPACING_MM, _SPACING_MM, LengthBasis.DETECTOR),
        directions=((1, 0, 0), (0, 0, -1)),
        modality="DX",
        windows=(VoiWindow(1950, 3400),),
    )
    return Phantom(image, ground_truth)


def _create_patient_warp(rng: np.random.Generator) -> _Warp:
    """Return a random affine transform and smooth deformation from template coordinates to pixels."""
    affine = np.diag(rng.uniform(0.9, 1.04, 2)) + rng.normal(0, 0.012, (2, 2))
    center = 50 + rng.normal(0, 1.5, 2) + (0, 2)
    wave_vectors, phases = rng.normal(0, 0.07, (2, 5)), rng.uniform(0, 2 * np.pi, 5)
    amplitudes = rng.normal(0, 0.42, (5, 2))

    def warp_points(points: FloatArray) -> FloatArray:
        deformed = points + np.sin(points @ wave_vectors + phases) @ amplitudes
        return ((deformed - 50) @ affine + center) * FILM_SHAPE[::-1] / 100

    return warp_points


def _render_soft_tissue(
    warp: _Warp, lungs: FloatArray, heart: Contour, rng: np.random.Generator
) -> FloatArray:
    body = warp(smooth_chaikin(np.array(_BODY_TEMPLATE)))
    trunk = render_soft_mask(body, FILM_SHAPE, 1.5) * (0.45 * render_soft_mask(body, FILM_SHAPE, 22) - 0.04)
    vertical_ramp = np.linspace(0, 1, FILM_SHAPE[0])[:, None]
    mediastinum = render_soft_mask(warp(create_ellipse((51, 80), (26, 70))), FILM_SHAPE, 30)
    density = trunk * (0.8 + 0.6 * vertical_ramp + 0.35 * mediastinum) + 0.07 * render_soft_mask(
        heart, FILM_SHAPE, 6
    )
    depth = 0.5 + 0.5 * blur_image(lungs, 16)
    density *= 1 - 0.76 * lungs * depth
    trachea = [
        (warp(np.array([(50, -4), (49.6, 20), (49.2, 36), (49.2 + 6 * side, 44)])), 15.0) for side in (-1, 1)
    ]
    stomach = warp(create_ellipse((69 + rng.normal(0, 2), 84), (rng.uniform(4, 8), 3)))
    return (
        density
        - 0.1 * _render_strokes(trachea, 3) * (1 - lungs)
        - 0.13 * render_soft_mask(stomach, FILM_SHAPE, 5)
    )


def _render_bones(warp: _Warp, rng: np.random.Generator) -> FloatArray:
    posterior_ribs, anterior_ribs, clavicles = [], [], []
    rib_spacing = rng.uniform(6.9, 7.6)
    for side in (-1, 1):
        for rib_index, half_width in enumerate(_RIB_HALF_WIDTHS):
            top = 11 + rib_spacing * rib_index + rng.normal(0, 0.25)
            drop = 5 + 1.1 * rib_index
            posterior_arc = [
                (3, top + 1),
                (0.4 * half_width, top - 2),
                (0.85 * half_width, top + 0.35 * drop),
                (half_width, top + drop),
            ]
            anterior_arc = [
                posterior_arc[-1],
                (half_width + 0.5, top + drop + 6),
                (0.8 * half_width, top + drop + 12),
                (0.5 * half_width, top + drop + 15),
            ]
            posterior_ribs.append((_create_lateral_curve(warp, posterior_arc, side), 12 + 0.5 * rib_index))
            if rib_index < 7:
                anterior_ribs.append((_create_lateral_curve(warp, anterior_arc, side), 15.0))
        clavicle_offset = rng.normal(0, 0.8)
        clavicles.append(
            (
                _create_lateral_curve(
                    warp, [(5, 23), (14, 21), (25, 15 + clavicle_offset), (41, 12 + clavicle_offset)], side
                ),
                15.0,
            )
        )
    vertebrae = [(warp(np.array([(50, y), (50, y + 4.3)])), 40 + 0.17 * y) for y in np.arange(-4, 108, 5.4)]
    ribs = 0.075 * _render_cortical_bone(posterior_ribs) + 0.035 * _render_strokes(anterior_ribs, 2.5)
    return ribs + 0.12 * _render_cortical_bone(clavicles) + 0.1 * _render_strokes(vertebrae, 2.4)


def _create_lateral_curve(warp: _Warp, path: list[tuple[float, float]] | FloatArray, side: int) -> FloatArray:
    """Smooth and warp `path`, whose x is the distance from the spine on `side` (-1 is right, 1 is left)."""
    return warp(smooth_chaikin(np.array(path) * (side, 1) + (50, 0), closed=False))


def _render_cortical_bone(strokes: list[_Stroke]) -> FloatArray:
    marrow = [(path, 0.6 * width) for path, width in strokes]
    return _render_strokes(strokes, 1.1) - 0.3 * _render_strokes(marrow, 1.6)


def _generate_vessels(warp: _Warp, side: int, rng: np.random.Generator) -> Iterator[_Stroke]:
    branches = [(np.array([5.0, 45 - side]), angle, 6.5) for angle in (-1.15, -0.6, 0.0, 0.6, 0.95, 1.2)]
    while branches:
        start, angle, width = branches.pop()
        headings = angle + rng.normal(0, 0.16, 3).cumsum()
        steps = rng.uniform(1.8, 3.2) * np.column_stack((np.cos(headings), np.sin(headings)))
        path = np.vstack((start, start + steps.cumsum(axis=0)))
        yield _create_lateral_curve(warp, path, side), width
        if width > 1.5:
            branches += [
                (path[-1], headings[-1] + direction * rng.uniform(0.1, 0.5), width * rng.uniform(0.5, 0.7))
                for direction in (-1, 1)
            ]


def _render_strokes(strokes: list[_Stroke], sigma: float) -> FloatArray:
    canvas = PIL.Image.new("L", FILM_SHAPE[::-1])
    drawing = PIL.ImageDraw.Draw(canvas)
    for path, width in strokes:
        drawing.line(path.ravel().tolist(), 255, round(width), "curve")
    return blur_image(np.asarray(canvas) / 255, sigma)
