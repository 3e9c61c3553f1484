"""The docks' visibility and sizes, and the saving and restoring of the window's layout."""

from collections.abc import Mapping

from PySide6.QtCore import QByteArray, QObject, QSize, Qt, QTimer, Signal
from PySide6.QtWidgets import QDockWidget, QMainWindow, QWidget

from wormtrail.app.runtime.preference_schema import DockName, PreferenceKey
from wormtrail.app.runtime.preferences import open_preferences
from wormtrail.app.session.selection import Selection
from wormtrail.app.widgets.factories import create_action

_Area = Qt.DockWidgetArea

_TITLES_AND_AREAS = {
    DockName.STUDIES: ("Studies", _Area.LeftDockWidgetArea),
    DockName.STRUCTURES: ("Structures", _Area.RightDockWidgetArea),
    DockName.WORKLIST: ("Worklist", _Area.LeftDockWidgetArea),
    DockName.STACK: ("Stack", _Area.LeftDockWidgetArea),
}
_DEFAULT_WIDTHS = {DockName.STUDIES: 250, DockName.STRUCTURES: 310}
_DEFAULT_HEIGHTS = {DockName.STUDIES: 240, DockName.WORKLIST: 300, DockName.STACK: 380}
_MAX_DEFAULT_WINDOW_SIZE = QSize(1680, 1050)


class DockManager(QObject):
    """Docks `widgets` in `host`.

    The Worklist dock replaces the Studies dock while it is open. The Stack dock opens for each series with
    several images, until the user closes it.
    """

    heights_changed = Signal()

    def __init__(self, host: QMainWindow, selection: Selection, widgets: Mapping[DockName, QWidget]) -> None:
        super().__init__(host)
        self._host, self._selection = host, selection
        self.docks = {name: self._create_dock(name, widgets[name]) for name in _TITLES_AND_AREAS}
        self.docks[DockName.WORKLIST].hide()
        self.docks[DockName.STACK].hide()
        self._default_layout = QByteArray()
        self._has_multiple_images, self._is_stack_requested = False, True
        toggle_action = self.docks[DockName.WORKLIST].toggleViewAction()
        toggle_action.toggled.connect(self._handle_worklist_toggle)
        self.worklist_action = create_action(
            self, "Review in a worklist", toggle_action.trigger, "playlist-check", "Ctrl+L", checkable=True
        )
        self.reset_layout_action = create_action(self, "Reset the layout", self.reset_layout)
        # Resizing is deferred, because a dock may be shown while a layout is being restored.
        self._resize_timer = QTimer(self, singleShot=True)
        self._resize_timer.timeout.connect(self._reset_heights)
        selection.series_changed.connect(self._update_stack_visibility)

    def restore_layout(self) -> None:
        """Record the current layout as the default, and then apply the one in the preferences."""
        host, preferences = self._host, open_preferences()
        host.resize(host.screen().availableSize().boundedTo(_MAX_DEFAULT_WINDOW_SIZE))
        self._resize_docks(_DEFAULT_WIDTHS, Qt.Orientation.Horizontal)
        self._default_layout = host.saveState()
        if isinstance(geometry := preferences.value(PreferenceKey.WINDOW_GEOMETRY), QByteArray):
            host.restoreGeometry(geometry)
        if isinstance(layout := preferences.value(PreferenceKey.WINDOW_LAYOUT), QByteArray):
            host.restoreState(layout)
        self.close_worklist()
        self._reset_stack_visibility()

    def close_worklist(self) -> None:
        """Show the Studies dock instead of the worklist, whose mode belongs to one project."""
        if not self.docks[DockName.WORKLIST].isHidden():
            self.docks[DockName.WORKLIST].hide()
            self.docks[DockName.STUDIES].show()

    def save_layout(self) -> None:
        preferences = open_preferences()
        preferences.setValue(PreferenceKey.WINDOW_GEOMETRY, self._host.saveGeometry())
        preferences.setValue(PreferenceKey.WINDOW_LAYOUT, self._host.saveState())

    def reset_layout(self) -> None:
        self._host.restoreState(self._default_layout)
        self._resize_docks(_DEFAULT_WIDTHS, Qt.Orientation.Horizontal)
        self._reset_stack_visibility()

    def _create_dock(self, name: DockName, widget: QWidget) -> QDockWidget:
        title, area = _TITLES_AND_AREAS[name]
        dock = QDockWidget(title, self._host)
        dock.setObjectName(name.value)
        dock.setWidget(widget)
        self._host.addDockWidget(area, dock)
        return dock

    def _resize_docks(self, sizes: Mapping[DockName, int], orientation: Qt.Orientation) -> None:
        """Resize the docks in `sizes` that are neither hidden nor floating."""
        size_by_dock = {self.docks[name]: size for name, size in sizes.items()}
        if docks := [dock for dock in size_by_dock if not dock.isHidden() and not dock.isFloating()]:
            self._host.resizeDocks(docks, [size_by_dock[dock] for dock in docks], orientation)

    def _reset_heights(self) -> None:
        self._resize_docks(_DEFAULT_HEIGHTS, Qt.Orientation.Vertical)
        QTimer.singleShot(0, self, self.heights_changed.emit)

    def _handle_worklist_toggle(self, is_open: bool) -> None:
        self.worklist_action.setChecked(is_open)
        if self._host.isVisible():
            self.docks[DockName.STUDIES].setVisible(not is_open)
            self._resize_timer.start()

    def _reset_stack_visibility(self) -> None:
        """Override the restored visibility, which does not depend on the current series."""
        self._has_multiple_images, self._is_stack_requested = False, True
        self._update_stack_visibility()

    def _update_stack_visibility(self) -> None:
        dock, series = self.docks[DockName.STACK], self._selection.series
        if self._has_multiple_images:
            self._is_stack_requested = not dock.isHidden()
        self._has_multiple_images = series is not None and series.slice_count * series.phase_count > 1
        should_show = self._has_multiple_images and self._is_stack_requested
        if dock.isHidden() == should_show:
            dock.setVisible(should_show)
            self._resize_timer.start()
