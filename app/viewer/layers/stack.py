"""The ordered layers that all panes of a viewer share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto

from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.core.project.records import OutlineKey, Place

type PaintFunction = Callable[[OverlayPainter, Place], None]


class LayerLevel(IntEnum):
    """The z-order, from bottom to top."""

    BACKGROUND = auto()
    ANIMATION = auto()
    ANNOTATION = auto()


@dataclass(frozen=True)
class _Layer:
    paint: PaintFunction
    level: LayerLevel
    hide_during_animation: bool
    in_reformats: bool


class LayerStack:
    """Layers in z-order. Within a level, they are painted in the order in which they were added."""

    def __init__(self) -> None:
        self.covered_outline_key: OutlineKey | None = None
        """The outline that the animation replaces, and that the canvas therefore omits."""
        self._layers: list[_Layer] = []

    def add_layer(
        self,
        paint: PaintFunction,
        level: LayerLevel = LayerLevel.ANNOTATION,
        *,
        hide_during_animation: bool = False,
        in_reformats: bool = False,
    ) -> None:
        """Register `paint(overlay, place)`, which is called for every displayed or exported image.

        `hide_during_animation` is for a layer that is derived from the outline that an animation covers.
        `in_reformats` also paints it in reformatted panes, where `paint` must project onto `overlay.plane`.
        """
        self._layers.append(_Layer(paint, level, hide_during_animation, in_reformats))
        self._layers.sort(key=lambda layer: layer.level)

    def copy_without_animation(self) -> LayerStack:
        """Return a stack with no animation layer and no covered outline, for rendering an export."""
        stack = LayerStack()
        stack._layers = [layer for layer in self._layers if layer.level is not LayerLevel.ANIMATION]
        return stack

    def paint_layers(self, overlay: OverlayPainter, place: Place, *, is_reformat: bool = False) -> None:
        for layer in self._layers:
            if is_reformat and not layer.in_reformats:
                continue
            if not (layer.hide_during_animation and self.covered_outline_key):
                layer.paint(overlay, place)
