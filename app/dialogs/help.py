"""The About box and the list of keyboard and mouse shortcuts."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QDialog, QGridLayout, QMessageBox, QWidget

from wormtrail.app.widgets.factories import create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.app.widgets.modal_dialogs import create_message_box

_ABOUT_TEXT = """Wormtrail {version}

Outline a structure on a few studies, then segment it on any study with one click.

This is research software and not a certified medical device. Check every outline and number before you \
rely on it.

The worm follows Yan and Kassim, "Medical Image Segmentation Using Minimal Path Deformable Models With \
Implicit Shape Priors", IEEE Transactions on Information Technology in Biomedicine, 2006.

ShRAC is the model of Yu, Luo, Singhal and Ahuja, "Shape regularized active contour based on dynamic \
programming for anatomical structure segmentation", with the search that was published for it in 2009.

Wormtrail has the MIT license, and connects only to a PACS that you add. It uses Qt under the LGPL."""

_IMAGE_BINDINGS = [
    ("Left drag", "The active tool"),
    ("Wheel", "Slice"),
    ("Shift+wheel", "Phase"),
    ("Ctrl+wheel", "Zoom"),
    ("Alt+wheel, [ ]", "Brush size"),
    ("Right click", "Context menu"),
    ("Right drag", "Zoom"),
    ("Middle drag", "Pan"),
    ("0 to 9", "Window presets"),
    ("Backspace", "Remove the last point"),
]
_MAX_ROWS_PER_COLUMN = 27


def create_about_box(parent: QWidget) -> QMessageBox:
    box = create_message_box(parent, "About Wormtrail", _ABOUT_TEXT.format(version=version("wormtrail")))
    box.setIconPixmap(QApplication.windowIcon().pixmap(64, 64))
    return box


def create_shortcuts_dialog(parent: QWidget, actions_by_menu: Mapping[str, Iterable[QAction]]) -> QDialog:
    """Create a dialog that lists the mouse bindings and the shortcuts of `actions_by_menu`."""
    sections = {title: _list_shortcuts(actions) for title, actions in actions_by_menu.items()}
    grids = [QGridLayout()]
    for title, entries in ({"On the image": _IMAGE_BINDINGS} | sections).items():
        if grids[-1].rowCount() + len(entries) > _MAX_ROWS_PER_COLUMN:
            grids.append(QGridLayout())
        _add_section(grids[-1], title, entries)
    for grid in grids:
        grid.setContentsMargins(0, 0, 24, 0)
        grid.setHorizontalSpacing(14)
        grid.setRowStretch(grid.rowCount(), 1)
    dialog = QDialog(parent)
    dialog.setWindowTitle("Keyboard and mouse shortcuts")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setLayout(create_column(create_row(*grids), margin=18))
    return dialog


def _list_shortcuts(actions: Iterable[QAction]) -> list[tuple[str, str]]:
    native_format = QKeySequence.SequenceFormat.NativeText
    entries = [(action.shortcut().toString(native_format), action.text().rstrip("…")) for action in actions]
    return [(key, description) for key, description in entries if key]


def _add_section(grid: QGridLayout, title: str, entries: list[tuple[str, str]]) -> None:
    grid.addWidget(create_label(title, "heading"), grid.rowCount(), 1)
    for row, (key, description) in enumerate(entries, grid.rowCount()):
        grid.addWidget(create_label(key, wrap=False), row, 0, Qt.AlignmentFlag.AlignRight)
        grid.addWidget(create_label(description, "muted", wrap=False), row, 1)
