"""Moving a panel from its tab into a large window, and back."""

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDialog, QScrollArea, QWidget

from wormtrail.app.widgets.factories import create_action, create_button, create_label
from wormtrail.app.widgets.layouts import create_column

# The size of the window, as a fraction of the main window's.
_SIZE_FRACTION = 0.9


class LargeView(QObject):
    """Shows `panel`, the widget of a scroll area, in a non-modal window while `action` is checked."""

    toggled = Signal(bool)

    def __init__(self, panel: QWidget, title: str) -> None:
        super().__init__(panel)
        self._panel, self._title = panel, title
        self.dialog: QDialog | None = None
        self.action = create_action(
            self, "Open in a large window", self._toggle_window, "arrow-expand", checkable=True
        )

    def _toggle_window(self) -> None:
        if self.dialog:
            self.dialog.close()
            return
        viewport = self._panel.parentWidget()
        tab = viewport.parentWidget() if viewport else None
        assert isinstance(tab, QScrollArea)
        self.dialog = dialog = QDialog(tab, Qt.WindowType.Window)
        dialog.setWindowTitle(self._title)
        dialog.resize(tab.window().size() * _SIZE_FRACTION)
        tab.takeWidget()
        dialog.setLayout(create_column(self._panel))
        tab.setWidget(self._create_placeholder(dialog))
        dialog.finished.connect(lambda: self._restore_panel(tab, dialog))
        self.toggled.emit(True)
        dialog.show()

    def _create_placeholder(self, dialog: QDialog) -> QWidget:
        placeholder = QWidget()
        label = create_label("This tab is open in a separate window.", "muted")
        placeholder.setLayout(
            create_column(label, create_button("Show it here", dialog.close), None, margin=8)
        )
        return placeholder

    def _restore_panel(self, tab: QScrollArea, dialog: QDialog) -> None:
        # The placeholder's button may be the caller, so its deletion is deferred.
        tab.takeWidget().deleteLater()
        self.toggled.emit(False)
        tab.setWidget(self._panel)
        self._panel.show()
        self.action.setChecked(False)
        self.dialog = None
        dialog.deleteLater()
