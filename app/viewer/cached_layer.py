"""A layer of a widget that is redrawn only when its inputs change."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QWidget

_Format = QImage.Format


class CachedLayer:
    def __init__(self, *, is_opaque: bool = False) -> None:
        """An opaque layer is faster to paint, but `draw` must then cover the whole widget."""
        self._is_opaque = is_opaque
        self._key: object = None
        self._qimage = QImage()

    def paint_layer(
        self, widget: QWidget, painter: QPainter, key: object, draw: Callable[[QPainter], None]
    ) -> None:
        """Paint the cached layer on `widget`. Call `draw` to re-render it only if `key` has changed."""
        pixel_ratio = widget.devicePixelRatioF()
        size = widget.size() * pixel_ratio
        if (key, size, pixel_ratio) != self._key:
            if self._qimage.size() != size:
                self._qimage = QImage(
                    size, _Format.Format_RGB32 if self._is_opaque else _Format.Format_ARGB32_Premultiplied
                )
            self._qimage.setDevicePixelRatio(pixel_ratio)
            self._qimage.setDotsPerMeterY(round(widget.logicalDpiY() / 0.0254))
            if not self._is_opaque:
                self._qimage.fill(Qt.GlobalColor.transparent)
            with QPainter(self._qimage) as layer_painter:
                layer_painter.setFont(widget.font())
                draw(layer_painter)
            self._key = key, size, pixel_ratio
        painter.drawImage(0, 0, self._qimage)
