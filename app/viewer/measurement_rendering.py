"""Drawing rulers, angles and the chest diameters, in the viewer and in the report."""

import numpy as np

from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.measure.cardiothoracic import (
    ChestDiameters,
    compute_chest_diameters,
    get_projection,
    measure_cardiothoracic_ratio,
)
from wormtrail.core.measure.inputs import MeasurementInput

_CALIPER_COLOR = "#f5e663"
_CARDIAC_COLOR = "#ffab70"


def draw_caliper(overlay: OverlayPainter, points: FloatArray, text: str) -> None:
    """Draw a path through the (n, 2) `points`, with `text` at an angle's vertex or a line's right end."""
    overlay.draw_polyline(points, "black", width=3, opacity=0.5)
    overlay.draw_polyline(points, _CALIPER_COLOR, width=1.3)
    overlay.draw_points(points, _CALIPER_COLOR, radius=2.5)
    x, y = points[1 if len(points) > 2 else overlay.viewport.to_screen(points)[:, 0].argmax()]
    if text:
        overlay.draw_label((x, y), text, _CALIPER_COLOR)


def compute_ratio_annotation(measurement_input: MeasurementInput) -> tuple[ChestDiameters, str] | None:
    """Return the diameters and their label, or None unless both diameters are defined."""
    diameters = compute_chest_diameters(measurement_input)
    if diameters is None or diameters.cardiac_endpoints is None:
        return None
    ratio = measure_cardiothoracic_ratio(measurement_input)
    if ratio is None:
        return None
    if ratio.unavailable_reason:
        return diameters, "No ratio"
    projection = get_projection(measurement_input) or "projection unknown"
    suffix = ", provisional" if ratio.provisional else ""
    return diameters, f"CTR {ratio.quantities[0].text}, {projection}{suffix}"


def draw_diameters(overlay: OverlayPainter, diameters: ChestDiameters, text: str) -> None:
    """Draw both diameters. The cardiac borders differ in level, so each is joined to the midline."""
    thoracic, cardiac, axis = (
        diameters.thoracic_endpoints,
        diameters.cardiac_endpoints,
        diameters.transverse_axis,
    )
    assert cardiac is not None
    midline_points = cardiac.copy()
    midline_points[:, axis] = np.clip(thoracic[:, axis].mean(), *np.sort(cardiac[:, axis]))
    cardiac_path = np.array([cardiac[0], *midline_points, cardiac[1]])
    for path, color in ((thoracic, _CALIPER_COLOR), (cardiac_path, _CARDIAC_COLOR)):
        overlay.draw_polyline(path, "black", width=3, opacity=0.5)
        overlay.draw_polyline(path, color, width=1.3)
        overlay.draw_points(path[[0, -1]], color, radius=3.5)
    # Center the label below the thoracic diameter.
    label_anchor = overlay.viewport.to_screen(thoracic).mean(axis=0)
    label_anchor += (-8 - overlay.painter.fontMetrics().horizontalAdvance(text) / 2, 44)
    x, y = overlay.viewport.to_image(label_anchor)
    overlay.draw_label((x, y), text, _CALIPER_COLOR)
