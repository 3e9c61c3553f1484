"""A container that creates its panel on first display, to shorten start-up."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import override

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QScrollArea, QWidget

from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.layouts import create_column


class LazyPanel(QWidget):
    """Imports `preload_module` in the background, and then calls `create_widget`.

    Unless `is_scrollable`, the content's minimum size is also the panel's, so that no control is clipped.
    """

    def __init__(
        self, create_widget: Callable[[], QWidget], preload_module: str = "", *, is_scrollable: bool = True
    ) -> None:
        super().__init__()
        self._create_widget, self._preload_module = create_widget, preload_module
        self._is_scrollable = is_scrollable
        self._import_worker = Worker(self)
        self._layout = create_column()
        self.setLayout(self._layout)

    def create_content(self) -> None:
        content = self._create_widget()
        if self._is_scrollable:
            scroll_area = QScrollArea(widgetResizable=True)
            scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            scroll_area.setWidget(content)
            content = scroll_area
        self._layout.addWidget(content)
        content.show()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        if not self._layout.count() and not self._import_worker.is_busy:
            if self._preload_module and self._preload_module not in sys.modules:
                self._import_worker.start(
                    lambda _: import_module(self._preload_module), lambda _: self.create_content()
                )
            else:
                self.create_content()
        super().showEvent(event)
