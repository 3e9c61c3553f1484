"""The layer that previews the proposals of a running propagation."""

from PySide6.QtCore import QObject

from wormtrail.app.controllers.propagation import PropagationController
from wormtrail.app.session.session import Session
from wormtrail.app.viewer.layers.stack import LayerLevel, LayerStack
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.core.project.records import Place


class PropagationLayer(QObject):
    """Draws a proposal that is not stored yet, on an image that has no outline of its structure."""

    def __init__(self, session: Session, layers: LayerStack, propagation: PropagationController) -> None:
        super().__init__(session.document)
        self._view_state, self._propagation = session.view_state, propagation
        layers.add_layer(self._paint_proposal, LayerLevel.ANIMATION)
        propagation.changed.connect(session.view_state.repaint_requested)

    def _paint_proposal(self, overlay: OverlayPainter, place: Place) -> None:
        run = self._propagation.current_run
        if not run or run.stack.case_id != place.case or place.image_index not in run.proposals:
            return
        project, structure_id = run.stack.project, run.stack.structure_id
        if project.outlines.get(structure_id, place) is None and not self._view_state.outlines_hidden:
            outline, _ = run.proposals[place.image_index]
            color = project.structures[structure_id].color
            overlay.draw_polyline(outline.contours[0], color, closed=True, dashed=True, opacity=0.6)
