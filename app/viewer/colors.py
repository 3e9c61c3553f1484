"""The color in which tools draw the current structure."""

from wormtrail.app.session.selection import Selection
from wormtrail.app.widgets import theme


def get_current_color(selection: Selection) -> str:
    """Return the current structure's color, or the accent color if there is no structure."""
    structure = selection.structure
    return structure.color if structure else theme.ACCENT
