"""Synthetic versions of the papers' test images: a boundary with gaps, clavicles and a pedestrian."""

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import orient_clockwise, resample_contour
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image
from wormtrail.core.phantoms.rendering import blur_image, generate_texture, render_soft_mask, smooth_chaikin

WALL_GAP_CENTERS = ((170.5, 105.5), (80.5, 150.5))
WALL_GAP_WIDTH = 12
_ROOM_CORNERS = ((30, 150), (30, 75), (95, 18), (135, 70), (170, 70), (170, 150))
_RADIOGRAPH_SHAPE = (312, 512)
_STREET_SHAPE = (240, 200)
# The pedestrian's upper body, from the hip to the top of the head and back to the hip.
_BACK_PROFILE = ((-15, 0), (-12, -25), (-17, -55), (-6, -68), (-12, -82))
_FRONT_PROFILE = ((0, -96), (13, -84), (7, -68), (16, -52), (14, 0))


def generate_room_with_gaps() -> Example:
    """Generate a room whose wall has sharp corners and two gaps (worm paper, Fig. 7)."""
    corners = np.array(_ROOM_CORNERS) + 0.5
    inside = rasterise([corners], (180, 210))
    wall = ndimage.binary_dilation(inside, iterations=4) & ~inside
    y, x = np.indices(wall.shape)
    for gap_x, gap_y in WALL_GAP_CENTERS:
        wall &= np.maximum(np.abs(x - gap_x), np.abs(y - gap_y)) > WALL_GAP_WIDTH / 2
    noise = np.random.default_rng(0).normal(0, 0.02, wall.shape)
    return _create_example(1 - blur_image(wall.astype(np.float64), 0.7) + noise, corners)


def generate_clavicles(seed: int) -> Example:
    """Generate both clavicles as one thin contour among ribs of equal contrast (ShRAC paper, Fig. 13)."""
    rng = np.random.default_rng([seed, 2])
    lateral_positions = np.linspace(-1, 1, 80)
    center_x, half_span = 256 + rng.normal(0, 8), rng.normal(185, 8)
    level, tilt, width = rng.normal(130, 12), rng.normal(0, 5), rng.uniform(14, 18)

    def create_bone_contour(heights: FloatArray, span: float) -> Contour:
        centerline = np.column_stack(
            (center_x + span * lateral_positions, heights + tilt * lateral_positions)
        )
        half_width = np.array([0, width / 2])
        return np.concatenate((centerline - half_width, (centerline + half_width)[::-1]))

    midline_distances = np.hypot(lateral_positions, 0.1)
    rise, curve = rng.normal(50, 9), rng.normal(7, 2)
    ground_truth = create_bone_contour(
        level - rise * midline_distances + curve * np.sin(2 * np.pi * midline_distances), half_span
    )
    density = render_soft_mask(ground_truth, _RADIOGRAPH_SHAPE, 1.5)
    for rib in range(5):
        arch = level - 62 + 44 * rib + rng.normal(0, 5) - 75 * midline_distances + 70 * midline_distances**3
        density += render_soft_mask(
            create_bone_contour(arch, half_span * (0.75 + 0.1 * rib)), _RADIOGRAPH_SHAPE, 1.5
        )
    return _create_example(
        density
        + 0.5 * generate_texture(rng, _RADIOGRAPH_SHAPE, 20)
        + 0.15 * generate_texture(rng, _RADIOGRAPH_SHAPE, 1),
        ground_truth,
    )


def generate_pedestrian(seed: int) -> Example:
    """Generate an armless walking figure on a cluttered background (ShRAC paper, Fig. 15)."""
    rng = np.random.default_rng([seed, 3])
    stride = rng.uniform(0.15, 1)
    front_leg = _create_leg_profile(knee_x=7 + 15 * stride, ankle_x=7 + 30 * stride)
    back_leg = _create_leg_profile(knee_x=-7 - 7 * stride, ankle_x=-9 - 32 * stride)
    corners = np.array([*_BACK_PROFILE, *_FRONT_PROFILE, *front_leg, (0, 22), (0, 22), *back_leg], np.float64)
    corners += rng.normal(0, 0.6, corners.shape)
    ground_truth = smooth_chaikin(corners, iteration_count=2) * rng.normal(1, 0.04) + rng.normal(
        (100, 118), 5
    )
    background = 0.6 + 0.08 * generate_texture(rng, _STREET_SHAPE, 6)
    for _ in range(40):
        (x, y), (columns, rows) = rng.integers(-20, 220, 2), rng.integers(6, 60, 2)
        background[max(y, 0) : max(y + rows, 0), max(x, 0) : max(x + columns, 0)] = rng.uniform(0.25, 1)
    figure_mask = render_soft_mask(ground_truth, _STREET_SHAPE, 0.8)
    foreground = 0.25 + 0.06 * generate_texture(rng, _STREET_SHAPE, 5)
    return _create_example(
        blur_image(background, 0.8) * (1 - figure_mask)
        + foreground * figure_mask
        + rng.normal(0, 0.03, _STREET_SHAPE),
        ground_truth,
    )


def _create_leg_profile(knee_x: float, ankle_x: float) -> list[tuple[float, float]]:
    """Return the vertices of one leg: down the front, around the foot and up the back."""
    return [(knee_x + 8, 45), (ankle_x + 5, 84), (ankle_x + 14, 94), (ankle_x - 8, 94), (knee_x - 8, 47)]


def _create_example(pixels: FloatArray, ground_truth: Contour) -> Example:
    return Example(Image(pixels.astype(np.float32)), (orient_clockwise(resample_contour(ground_truth, 600)),))
