"""The dark theme: colors, palette and style sheet."""

from importlib.resources import files
from string import Template

from PySide6.QtCore import QDir
from PySide6.QtGui import QColor, QFont, QIcon, QPalette
from PySide6.QtWidgets import QApplication

BACKGROUND = "#0f1216"
PANEL = "#171b21"
RAISED = "#242a33"
BORDER = "#323a46"
TEXT = "#d9dee6"
MUTED = "#8f9aa9"
DISABLED = "#535c69"
ACCENT = "#5aa9f0"
SELECTED = "#1f4468"
SUCCESS = "#5fce8f"
WARNING = "#f2b441"
ERROR = "#ff6b61"

RESOURCES = files("wormtrail.resources")


def apply_theme(application: QApplication) -> None:
    """Set the style, palette, font, style sheet and window icon of `application`."""
    application.setStyle("Fusion")
    application.setPalette(_create_palette())
    font = QFont(application.font())
    font.setPointSizeF(min(font.pointSizeF(), 9.0) if font.family() == "DejaVu Sans" else font.pointSizeF())
    application.setFont(font)
    colors = {name: value for name, value in globals().items() if str(value).startswith("#")}
    style_sheet = Template((RESOURCES / "theme.qss").read_text(encoding="utf-8"))
    QDir.setSearchPaths("resources", [str(RESOURCES)])
    application.setStyleSheet(style_sheet.substitute(colors))
    application.setWindowIcon(QIcon(str(RESOURCES / "wormtrail.svg")))


def _create_palette() -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(RAISED), QColor(PANEL))
    roles_by_color = {
        TEXT: (role.WindowText, role.Text, role.ButtonText, role.ToolTipText, role.HighlightedText),
        BACKGROUND: (role.Base,),
        PANEL: (role.AlternateBase,),
        RAISED: (role.ToolTipBase,),
        MUTED: (role.PlaceholderText,),
        SELECTED: (role.Highlight,),
        ACCENT: (role.Link, role.Accent),
    }
    for color, roles in roles_by_color.items():
        for color_role in roles:
            palette.setColor(color_role, QColor(color))
    for color_role in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(DISABLED))
    return palette
