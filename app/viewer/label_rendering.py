"""Drawing the preview of a voxel edit."""

import numpy as np
from PySide6.QtGui import QImage, QPainter

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.overlay import OverlayPainter, to_qcolor
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import Mask

_ADD_OPACITY, _ERASE_OPACITY = 0.5, 0.6


def draw_label_preview(
    overlay: OverlayPainter, session: Session, mask: Mask, offset: tuple[int, int]
) -> None:
    """Tint `mask`, the preview's section through this pane, whose first pixel is at `offset` = (x, y)."""
    preview, structures = session.view_state.label_preview, session.project.structures
    if preview is None or not mask.any():
        return
    structure_id = preview.structure_id
    color = structures[structure_id].color if structure_id and structure_id in structures else theme.ACCENT
    qcolor = to_qcolor("black", _ERASE_OPACITY) if preview.erase else to_qcolor(color, _ADD_OPACITY)
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    indices = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(np.uint8, order="C")
    height, width = indices.shape
    qimage = QImage(indices.data, width, height, width, QImage.Format.Format_Indexed8)
    qimage.setColorTable([0, qcolor.rgba()])
    corners = np.array([(0, 0), (width, 0), (0, height)]) - 0.5 + offset + (columns[0], rows[0])
    overlay.painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
    overlay.draw_image(qimage.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied), corners)
