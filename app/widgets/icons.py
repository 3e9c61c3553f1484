"""Icons: glyphs of the Material Design Icons font, and color swatches."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPixmap

from wormtrail.app.widgets import theme

_ICON_SIZE_PX = 96


@cache
def get_icon(name: str, color: str = theme.TEXT) -> QIcon:
    """Return the icon for the font's glyph `name`, such as "ruler"."""
    icon = QIcon(_render_glyph(name, color))
    icon.addPixmap(_render_glyph(name, theme.DISABLED), QIcon.Mode.Disabled)
    return icon


def create_swatch_icon(color: str) -> QIcon:
    """Create a filled circle of `color`, which is not tinted in a selected row."""
    pixmap = QPixmap(64, 64)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(color))
        painter.drawEllipse(QRectF(10, 10, 44, 44))
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon


def _render_glyph(name: str, color: str) -> QPixmap:
    font, code_points = _load_icon_font()
    pixmap = QPixmap(_ICON_SIZE_PX, _ICON_SIZE_PX)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setFont(font)
        painter.setPen(QColor(color))
        painter.drawText(pixmap.rect(), Qt.AlignmentFlag.AlignCenter, chr(int(code_points[name], 16)))
    return pixmap


@cache
def _load_icon_font() -> tuple[QFont, dict[str, str]]:
    """Return the font and its hexadecimal code points by glyph name.

    The files are read from QtAwesome without importing it, which would take a third of the startup time.
    """
    package = find_spec("qtawesome")
    assert package and package.origin
    paths = {path.suffix: path for path in Path(package.origin).parent.glob("fonts/materialdesignicons6-*")}
    font_id = QFontDatabase.addApplicationFontFromData(paths[".ttf"].read_bytes())
    font = QFont(QFontDatabase.applicationFontFamilies(font_id))
    font.setPixelSize(_ICON_SIZE_PX * 7 // 8)
    return font, json.loads(paths[".json"].read_bytes())
