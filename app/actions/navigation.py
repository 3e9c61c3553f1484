"""The Go menu's actions, which move between images, cases and structures."""

from functools import partial

from PySide6.QtCore import QObject

from wormtrail.app.panels.browser.panel import StudyBrowser
from wormtrail.app.panels.structures import StructurePanel
from wormtrail.app.session.navigation import Navigator
from wormtrail.app.widgets.factories import create_action


class NavigationActions(QObject):
    def __init__(self, navigator: Navigator, browser: StudyBrowser, structure_panel: StructurePanel) -> None:
        super().__init__(navigator)
        self.image_actions = [
            create_action(self, text, partial(navigator.scroll_by, *offset), shortcuts=shortcut)
            for text, shortcut, offset in (
                ("Previous slice", "Up", (-1, 0)),
                ("Next slice", "Down", (1, 0)),
                ("Previous phase", "Left", (0, -1)),
                ("Next phase", "Right", (0, 1)),
            )
        ]
        self.case_actions = [
            create_action(self, "Previous case", partial(browser.open_adjacent_case, -1), shortcuts="PgUp"),
            create_action(self, "Next case", partial(browser.open_adjacent_case, 1), shortcuts="PgDown"),
            create_action(self, "Search the studies", browser.search_edit.setFocus, shortcuts="Ctrl+F"),
        ]
        select_structure = structure_panel.select_adjacent_structure
        self.structure_actions = [
            create_action(self, "Previous structure", partial(select_structure, -1), shortcuts="Ctrl+Up"),
            create_action(self, "Next structure", partial(select_structure, 1), shortcuts="Ctrl+Down"),
        ]
