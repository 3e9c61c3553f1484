"""The tool that displays and adjusts the two diameters of the cardiothoracic ratio."""

from dataclasses import dataclass, replace
from typing import Literal, override

import numpy as np

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.viewer.measurement_rendering import compute_ratio_annotation, draw_diameters
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent, Tool
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.measure.cardiothoracic import (
    ChestDiameters,
    compute_chest_diameters,
    to_point_pair,
)
from wormtrail.core.measure.inputs import MeasurementInput
from wormtrail.core.project.measurement import build_measurement_input, update_measurement_options
from wormtrail.core.project.records import Place

type _DiameterName = Literal["thoracic", "cardiac"]
"""The diameter's field in the measurement options."""


@dataclass(eq=False)
class _DiameterDrag:
    name: _DiameterName
    endpoints: FloatArray
    """(2, 2), in image pixels. The second endpoint follows the mouse."""
    transverse_axis: int
    has_moved: bool = False


class CardiothoracicRatioTool(Tool):
    name = "Cardiothoracic ratio"
    icon_name = "arrow-expand-horizontal"
    shortcut = "T"
    hint = "Drag an end of either diameter. If the heart has no outline, drag across it."

    def __init__(self, session: Session, layers: LayerStack) -> None:
        super().__init__(session)
        self._drag: _DiameterDrag | None = None
        self._annotation_by_case: dict[str, tuple[ChestDiameters, str] | None] = {}
        layers.add_layer(self._paint_annotation, hide_during_animation=True)
        session.document.changed.connect(self._clear_cache)
        session.document.replaced.connect(self._clear_cache)

    @property
    @override
    def is_busy(self) -> bool:
        return self._drag is not None

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        case_id = self.session.selection.case_id
        assert case_id
        diameters = compute_chest_diameters(build_measurement_input(self.session.project, case_id))
        if diameters is None:
            raise WormtrailError(
                'The cardiothoracic ratio requires a radiograph with "Right lung" and "Left lung" outlines.'
            )
        endpoints_by_name: dict[_DiameterName, FloatArray | None] = {
            "thoracic": diameters.thoracic_endpoints,
            "cardiac": diameters.cardiac_endpoints,
        }
        for name, endpoints in endpoints_by_name.items():
            if endpoints is None:
                continue
            distances = np.hypot(*(endpoints - pointer.point).T)
            if distances.min() <= 1.5 * pointer.hit_tolerance:
                self._drag = _DiameterDrag(name, endpoints[np.argsort(-distances)], diameters.transverse_axis)
        if self._drag is None and diameters.cardiac_endpoints is None:
            endpoints = np.array([pointer.point, pointer.point])
            self._drag = _DiameterDrag("cardiac", endpoints, diameters.transverse_axis)

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if drag := self._drag:
            drag.endpoints[1] = pointer.point
            drag.has_moved = True
            if drag.name == "thoracic":
                longitudinal_axis = 1 - drag.transverse_axis
                drag.endpoints[0, longitudinal_axis] = drag.endpoints[1, longitudinal_axis]
            self._clear_cache()

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        drag, case_id = self._drag, self.session.selection.case_id
        self.cancel_gesture()
        if not (drag and drag.has_moved and case_id):
            return
        if np.ptp(drag.endpoints[:, drag.transverse_axis]) > pointer.hit_tolerance:
            changes: dict[str, object] = {drag.name: to_point_pair(drag.endpoints)}
            update_measurement_options(
                self.session.project, case_id, f"Set the {drag.name} diameter", **changes
            )

    @override
    def cancel_gesture(self) -> None:
        self._drag = None
        self._clear_cache()

    def _clear_cache(self) -> None:
        self._annotation_by_case.clear()

    def _paint_annotation(self, overlay: OverlayPainter, place: Place) -> None:
        is_stack = len(self.session.project.cases[place.case].grid) > 1
        if is_stack or self.session.view_state.outlines_hidden:
            return
        if place.case not in self._annotation_by_case:
            measurement_input = build_measurement_input(self.session.project, place.case)
            if self._drag and place == self.session.selection.place:
                measurement_input = _apply_drag(measurement_input, self._drag)
            self._annotation_by_case[place.case] = compute_ratio_annotation(measurement_input)
        if annotation := self._annotation_by_case[place.case]:
            draw_diameters(overlay, *annotation)


def _apply_drag(measurement_input: MeasurementInput, drag: _DiameterDrag) -> MeasurementInput:
    options, endpoints = measurement_input.options, to_point_pair(drag.endpoints)
    if drag.name == "thoracic":
        return replace(measurement_input, options=replace(options, thoracic=endpoints))
    return replace(measurement_input, options=replace(options, cardiac=endpoints))
