"""The Help menu's actions."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from wormtrail.app.dialogs.help import create_about_box
from wormtrail.app.widgets.factories import create_action
from wormtrail.app.widgets.modal_dialogs import open_dialog


class HelpActions(QObject):
    shortcuts_requested = Signal()
    """Handled by `MainMenus`, because the list of shortcuts is generated from the menus."""

    def __init__(self, open_sample: Callable[[], None], parent: QWidget) -> None:
        super().__init__(parent)
        self.shortcuts_action = create_action(
            self,
            "Keyboard and mouse shortcuts",
            self.shortcuts_requested.emit,
            "keyboard-outline",
            ("F1", "?"),
        )
        self.open_sample_action = create_action(
            self, "Open the sample project", open_sample, "school-outline"
        )
        self.about_action = create_action(
            self, "About Wormtrail", lambda: open_dialog(create_about_box(parent)), "information-outline"
        )
