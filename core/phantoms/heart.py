"""A synthetic short-axis cardiac cine with the bright-blood contrast of balanced SSFP MRI."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.patient import ImagePlane, Vector
from wormtrail.core.model.image import Image, Spacing, VoiWindow
from wormtrail.core.phantoms.rendering import Phantom, generate_texture, render_soft_mask
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, EPICARDIUM

FRAME_SHAPE = (192, 208)
SLICE_SPACING_MM = 9.0
CARDIAC_CYCLE_MS = 900.0
_PIXEL_SPACING_MM = 1.4
_ROW_DIRECTION: Vector = (0.6, 0.8, 0.0)
_COLUMN_DIRECTION: Vector = (-0.48, 0.36, -0.8)
_VERTEX_ANGLES = np.arange(96) * (2 * np.pi / 96)
_BLOOD, _MUSCLE, _FAT, _LUNG, _LIVER = 0.86, 0.2, 0.72, 0.04, 0.32


@dataclass(frozen=True)
class HeartCine:
    """One patient's cine. Slice 0 is at the base, and phase 0 at end-diastole."""

    seed: int
    slice_count: int = 8
    phase_count: int = 16

    def render_frame(self, slice_index: int, phase: int) -> Phantom:
        """Render one image with ground truth for `EPICARDIUM` and `ENDOCARDIUM`.

        The endocardial contour encloses the papillary muscles.
        """
        level = (slice_index + 0.5) / self.slice_count
        contraction = float(np.sin(np.pi * (phase / self.phase_count) ** 0.75) ** 2)
        anatomy = self._anatomy
        taper = np.sqrt(1 - (0.9 * level) ** 2) * (1 - 0.15 * level)
        diastolic_radius = anatomy.radius * taper
        cavity_radius = diastolic_radius * (1 - anatomy.shortening * contraction)
        # The myocardium conserves its volume, so the wall thickens as the cavity contracts.
        epicardial_radius = np.sqrt(
            cavity_radius**2
            + ((diastolic_radius + anatomy.wall_thickness) ** 2 - diastolic_radius**2)
            * (1 + 0.12 * contraction)
        )
        center = anatomy.center + np.array([2.0 * level - contraction, 1.5 * level])
        ground_truth = {
            ENDOCARDIUM: _create_polar_contour(
                center, cavity_radius * (1 + anatomy.lobes[0] + 0.4 * anatomy.lobes[1])
            ),
            EPICARDIUM: _create_polar_contour(center, epicardial_radius * (1 + anatomy.lobes[0])),
        }
        rv_center = center + epicardial_radius * np.array([-0.85, -0.2])
        rv_radii = anatomy.radius * taper**2 * (1 - 0.25 * contraction) * np.array([1.3, 1.55])
        layers = [
            (
                create_ellipse(
                    tuple(center - (7, 1)),
                    (epicardial_radius + 5 + 9 * taper, epicardial_radius + 4 + 3 * taper),
                    0.2,
                ),
                0.5,
            ),
            (create_ellipse(tuple(rv_center), tuple(rv_radii + 2.2), 0.35), _MUSCLE),
            (create_ellipse(tuple(rv_center), tuple(rv_radii), 0.35), 0.92 * _BLOOD),
            (ground_truth[EPICARDIUM], _MUSCLE),
            (ground_truth[ENDOCARDIUM], _BLOOD),
        ]
        papillary_radius = 0.2 * diastolic_radius * np.exp(-(((level - 0.5) / 0.28) ** 2))
        for angle in anatomy.papillary_angles:
            papillary_center = center + (cavity_radius - 1.35 * papillary_radius) * np.array(
                [np.cos(angle), np.sin(angle)]
            )
            layers.append(
                (
                    create_ellipse(
                        tuple(papillary_center), (papillary_radius, 1.25 * papillary_radius), angle
                    ),
                    1.4 * _MUSCLE,
                )
            )
        signal = _composite_layers(self._background, layers) * self._shading
        noise = np.random.default_rng([self.seed, 3, slice_index, phase]).normal(0, 0.018, (2, *FRAME_SHAPE))
        return Phantom(_create_image(np.hypot(signal + noise[0], noise[1]), slice_index), ground_truth)

    @cached_property
    def _anatomy(self) -> _Anatomy:
        rng = np.random.default_rng([self.seed, 2])
        lobes = [
            sum(rng.normal(0, 0.07 / k) * np.cos(k * _VERTEX_ANGLES + rng.uniform(0, 7)) for k in orders)
            for orders in ((2, 3), (3, 4, 5))
        ]
        return _Anatomy(
            center=rng.normal((94, 88), 4),
            radius=rng.uniform(17, 22),
            wall_thickness=rng.uniform(5, 7),
            shortening=rng.uniform(0.27, 0.4),
            lobes=np.array(lobes),
            papillary_angles=rng.normal((-0.5, 1.2), 0.15),
        )

    @cached_property
    def _background(self) -> FloatArray:
        x, y = self._anatomy.center
        layers = [
            (create_ellipse((x + 13, y + 30), (84, 112), 0.25), _FAT),
            (create_ellipse((x + 13, y + 30), (79, 107), 0.25), _MUSCLE),
            (create_ellipse((x + 13, y + 30), (72, 100), 0.25), 0.5),
            (create_ellipse((x + 13, y + 30), (70, 98), 0.25), _LUNG),
            (create_ellipse((x + 2, y + 72), (62, 54), 0.15), 0.55),
            (create_ellipse((x - 20, y + 58), (36, 40), 0.3), _LIVER),
            (create_ellipse((x + 38, y + 50), (21, 15), 0.6), _MUSCLE),
            (create_ellipse((x + 38, y + 50), (17, 11), 0.6), 0.65),
            (create_ellipse((x + 32, y + 84), (22, 11), -0.3), 0.4),
        ]
        return _composite_layers(np.zeros(FRAME_SHAPE), layers)

    @cached_property
    def _shading(self) -> FloatArray:
        rng = np.random.default_rng([self.seed, 4])
        coil_sensitivity = np.linspace(1.1, 0.8, FRAME_SHAPE[1]) + 0.04 * generate_texture(
            rng, FRAME_SHAPE, 14
        )
        return coil_sensitivity * (1 + 0.045 * generate_texture(rng, FRAME_SHAPE, 1.6))


@dataclass(frozen=True, eq=False)
class _Anatomy:
    """The anatomical parameters of one patient. Lengths are in pixels."""

    center: FloatArray
    radius: float
    wall_thickness: float
    shortening: float
    lobes: FloatArray
    papillary_angles: FloatArray


def _create_polar_contour(center: FloatArray, radii: FloatArray) -> Contour:
    return center + radii[:, None] * np.column_stack((np.cos(_VERTEX_ANGLES), np.sin(_VERTEX_ANGLES)))


def _composite_layers(background: FloatArray, layers: list[tuple[Contour, float]]) -> FloatArray:
    signal = background.copy()
    for contour, brightness in layers:
        signal += render_soft_mask(contour, FRAME_SHAPE, 0.8) * (brightness - signal)
    return signal


def _create_image(signal: FloatArray, slice_index: int) -> Image:
    row_direction, column_direction = np.array(_ROW_DIRECTION), np.array(_COLUMN_DIRECTION)
    origin = np.array([-40.0, -170.0, 110.0]) + slice_index * SLICE_SPACING_MM * np.cross(
        row_direction, column_direction
    )
    return Image(
        (600 * signal).round().astype(np.float32),
        Spacing(_PIXEL_SPACING_MM, _PIXEL_SPACING_MM),
        directions=(_ROW_DIRECTION, _COLUMN_DIRECTION),
        plane=ImagePlane(
            *(
                tuple(vector.tolist())
                for vector in (
                    origin,
                    _PIXEL_SPACING_MM * row_direction,
                    _PIXEL_SPACING_MM * column_direction,
                )
            )
        ),
        modality="MR",
        windows=(VoiWindow(290, 580),),
    )
