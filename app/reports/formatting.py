"""Formatting measurements as HTML, for the measurement panel and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from PySide6.QtGui import QFont

from wormtrail.app.widgets import theme
from wormtrail.core.measure.quantities import MeasurementGroup


@dataclass(frozen=True)
class ColorScheme:
    text: str
    muted: str
    warning: str
    gridline: str
    curve: str


SCREEN_COLORS = ColorScheme(theme.TEXT, theme.MUTED, theme.WARNING, theme.BORDER, theme.ACCENT)
PRINT_COLORS = ColorScheme("#14181d", "#59636f", "#a35a00", "#cfd4da", "#1c62a8")


def create_print_font(pixel_size: int) -> QFont:
    """Create the application's font without hinting, so that the layout is the same at every resolution."""
    font = QFont()
    font.setPixelSize(pixel_size)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return font


def format_measurements_html(group: MeasurementGroup, colors: ColorScheme, title: str = "") -> str:
    """Return `group` as a table, headed by `title` or else by the group's own title.

    All text is escaped, because titles and notes contain structure names.
    """
    status = f"<font color='{colors.warning}'>provisional</font>" if group.provisional else ""
    cells = [(f"<b>{escape(title or group.title)}</b>", status)]
    cells += [(escape(quantity.title), f"<b>{escape(quantity.text)}</b>") for quantity in group.quantities]
    rows = "".join(
        f"<tr><td>{name}</td><td align='right' width='84' nowrap>{value}</td></tr>" for name, value in cells
    )
    unavailable_note = f"Not available. {group.unavailable_reason}" if group.unavailable_reason else ""
    if notes := escape(" ".join(filter(None, (unavailable_note, *group.notes, group.basis_text)))):
        rows += f"<tr><td colspan='2'><font size='-1' color='{colors.muted}'>{notes}</font></td></tr>"
    style = f"color: {colors.text}; margin-bottom: 8px"
    return f"<table width='100%' cellspacing='0' cellpadding='1' style='{style}'>{rows}</table>"


def format_notes_html(notes: Sequence[str], colors: ColorScheme) -> str:
    """Return `notes` as one escaped paragraph in the warning color, or "" if there are none."""
    text = escape(" ".join(notes))
    return f"<font size='-1' color='{colors.warning}'>{text}</font>" if text else ""
