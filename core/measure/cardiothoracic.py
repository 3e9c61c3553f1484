"""The cardiothoracic ratio of a frontal chest radiograph."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray, Point
from wormtrail.core.geometry.contour import compute_centroid, compute_signed_area, contains_point
from wormtrail.core.measure.extents import find_widest_row
from wormtrail.core.measure.inputs import MeasurementInput
from wormtrail.core.measure.quantities import MeasurementGroup, Quantity, has_unreviewed_outlines
from wormtrail.core.measure.scale import PixelScale
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.role import StructureRole

PROJECTIONS = ("PA", "AP")
_TITLE = "Cardiothoracic ratio"
_IMAGE_INDEX = (0, 0)
_CROSS_SECTIONAL_MODALITIES = ("CT", "MR", "US", "PT", "NM")
_LATERAL_PROJECTIONS = ("LL", "RL", "LAT", "LATERAL")
# The minimum area ratio of the second contour to the largest. A smaller contour is an island, not a lung.
_MIN_LUNG_AREA_RATIO = 0.1


@dataclass(frozen=True, eq=False)
class ChestDiameters:
    """Each diameter is a (2, 2) array of (x, y) pixel endpoints, and is measured along `transverse_axis`."""

    transverse_axis: int
    """0 (x) normally, or 1 (y) for an image that is stored rotated by 90 degrees."""
    thoracic_endpoints: FloatArray
    cardiac_endpoints: FloatArray | None
    provisional: bool

    def measure_width(self, endpoints: FloatArray) -> float:
        """Return the distance between `endpoints` along `transverse_axis`, in pixels."""
        return float(np.ptp(endpoints[:, self.transverse_axis]))


def compute_chest_diameters(measurement_input: MeasurementInput) -> ChestDiameters | None:
    """Return the diameters, or None unless both lungs are outlined on a single projection image.

    Endpoints in the input's options override those derived from the outlines.
    """
    series, options = measurement_input.series, measurement_input.options
    if series.slice_count * series.phase_count > 1 or series.metadata.modality in _CROSS_SECTIONAL_MODALITIES:
        return None
    lungs, hearts = (
        [structure.outlines[_IMAGE_INDEX] for structure in measurement_input.get_structures_with_role(role)]
        for role in (StructureRole.LUNG, StructureRole.HEART)
    )
    thoracic_diameter = _find_thoracic_diameter(tuple(lungs))
    if thoracic_diameter is None:
        return None
    axis, thoracic_endpoints = thoracic_diameter
    cardiac_endpoints = None
    if hearts:
        vertices = np.concatenate(hearts[0].contours)
        cardiac_endpoints = vertices[[vertices[:, axis].argmin(), vertices[:, axis].argmax()]]
    used_outlines = [*(() if options.thoracic else lungs), *(() if options.cardiac else hearts[:1])]
    return ChestDiameters(
        axis,
        np.array(options.thoracic or thoracic_endpoints),
        np.array(options.cardiac) if options.cardiac else cardiac_endpoints,
        has_unreviewed_outlines(used_outlines),
    )


def get_projection(measurement_input: MeasurementInput) -> str:
    """Return the header's ViewPosition, or else the user's setting, which may be empty."""
    return measurement_input.series.metadata.view_position.upper() or measurement_input.options.projection


def to_point_pair(endpoints: FloatArray) -> tuple[Point, Point]:
    (x0, y0), (x1, y1) = endpoints.tolist()
    return (x0, y0), (x1, y1)


def measure_cardiothoracic_ratio(measurement_input: MeasurementInput) -> MeasurementGroup | None:
    """Return the ratio and both diameters, or None if `compute_chest_diameters` does not apply."""
    diameters = compute_chest_diameters(measurement_input)
    if diameters is None:
        return None
    projection = get_projection(measurement_input)
    if projection in _LATERAL_PROJECTIONS:
        return MeasurementGroup(_TITLE, unavailable_reason="This is a lateral film.")
    if diameters.cardiac_endpoints is None:
        return MeasurementGroup(
            _TITLE,
            unavailable_reason="The ratio needs an outline of the heart, or a manual cardiac diameter.",
        )
    cardiac_px = diameters.measure_width(diameters.cardiac_endpoints)
    thoracic_px = diameters.measure_width(diameters.thoracic_endpoints)
    if not 0 < cardiac_px < thoracic_px:
        return MeasurementGroup(
            _TITLE, unavailable_reason="The cardiac diameter must be shorter than the thoracic diameter."
        )
    scale = PixelScale.from_series(measurement_input.series, _IMAGE_INDEX, diameters.thoracic_endpoints)
    pixel_size = float(scale.pixel_size[diameters.transverse_axis])
    ratio_title = f"Ratio ({projection or 'projection unknown'})"
    quantities = (
        Quantity("cardiothoracic_ratio", ratio_title, cardiac_px / thoracic_px, "", 2),
        Quantity("cardiac_diameter", "Cardiac diameter", cardiac_px * pixel_size, scale.unit),
        Quantity("thoracic_diameter", "Thoracic diameter", thoracic_px * pixel_size, scale.unit),
    )
    notes = []
    if projection == "AP":
        notes.append("An AP film magnifies the heart.")
    if measurement_input.options.cardiac:
        notes.append("The user set the cardiac diameter.")
    if measurement_input.options.thoracic:
        notes.append("The user set the thoracic diameter.")
    return MeasurementGroup(_TITLE, quantities, scale.basis, diameters.provisional, tuple(notes))


@lru_cache(maxsize=8)  # Called on every repaint and on every mouse move of a drag.
def _find_thoracic_diameter(lungs: tuple[Outline, ...]) -> tuple[int, FloatArray] | None:
    """Return the axis that separates the two lungs, and the endpoints of their widest extent along it."""
    contours = sorted(
        (contour for lung in lungs for contour in lung.contours),
        key=lambda contour: -abs(compute_signed_area(contour)),
    )
    outside_contours = [
        contour for contour in contours[1:] if not contains_point(contours[0], compute_centroid(contour))
    ]
    if not outside_contours:
        return None
    larger_lung, smaller_lung = contours[0], outside_contours[0]
    if abs(compute_signed_area(smaller_lung)) < _MIN_LUNG_AREA_RATIO * abs(compute_signed_area(larger_lung)):
        return None
    axis = int(np.abs(compute_centroid(larger_lung) - compute_centroid(smaller_lung)).argmax())
    axis_order = [axis, 1 - axis]
    return axis, find_widest_row([larger_lung[:, axis_order], smaller_lung[:, axis_order]])[:, axis_order]
