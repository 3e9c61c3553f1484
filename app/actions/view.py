"""The actions that change how the image is displayed."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QDialog, QMenu

from wormtrail.app.actions.toggles import bind_preference, create_toggle_action
from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import import_module_modally
from wormtrail.app.viewer.readouts import format_number
from wormtrail.app.viewer.viewer import PaneLayout, Viewer
from wormtrail.app.viewer.viewport import FLIP_HORIZONTAL, FLIP_VERTICAL, ROTATE_90_CLOCKWISE, ViewOrientation
from wormtrail.app.viewer.windowing import list_window_presets
from wormtrail.app.widgets.escaping import escape_mnemonics
from wormtrail.app.widgets.factories import create_action
from wormtrail.app.widgets.icons import get_icon

_ZOOM_FACTOR = 1.25
_PRESET_SHORTCUTS = range(10)


class ViewActions(QObject):
    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(viewer)
        self._session, self._viewer = session, viewer
        self._image_actions: list[QAction] = []
        self._header_dialog: QDialog | None = None
        add_action = self._add_image_action
        self.invert_action = add_action(
            "Invert", lambda: viewer.active_pane.toggle_inversion(), "invert-colors", "I"
        )
        self.fit_action = add_action("Fit", self._fit_image, "fit-to-screen-outline", "F")
        self.zoom_actions = [
            add_action(
                "Zoom in", partial(self._zoom_image, _ZOOM_FACTOR), "magnify-plus-outline", ("+", "=")
            ),
            add_action("Zoom out", partial(self._zoom_image, 1 / _ZOOM_FACTOR), "magnify-minus-outline", "-"),
        ]
        self.orientation_actions = [
            add_action(text, partial(self._reorient_image, orientation), icon_name, shortcut)
            for text, orientation, icon_name, shortcut in (
                ("Rotate", ROTATE_90_CLOCKWISE, "rotate-right", "Shift+R"),
                ("Flip left to right", FLIP_HORIZONTAL, "flip-horizontal", "Shift+H"),
                ("Flip top to bottom", FLIP_VERTICAL, "flip-vertical", "Shift+V"),
            )
        ]
        self.reset_action = add_action(
            "Reset the view", lambda: viewer.active_pane.reset_view(), "restore", "Home"
        )
        self.header_action = add_action("DICOM header…", self._show_header, "file-search-outline", "Ctrl+I")
        self.hide_outlines_action = create_toggle_action(
            self, "Hide outlines", session.view_state.set_outlines_hidden, "eye-off-outline", "H"
        )
        self.hide_identity_action = create_toggle_action(
            self, "Hide identity", session.redactor.set_enabled, "incognito", "Shift+I"
        )
        self.hide_annotations_action = create_toggle_action(
            self, "Hide annotations", viewer.set_annotations_hidden, "format-text", "Shift+T"
        )
        self.link_scrolling_action = create_toggle_action(
            self, "Link scrolling", viewer.set_linked, "link-variant"
        )
        self.link_scrolling_action.setChecked(True)
        self.presets_menu = self._create_presets_menu()
        session.selection.image_changed.connect(self._update_actions)
        session.view_state.visibility_changed.connect(self._update_actions)
        viewer.layout_changed.connect(self._update_actions)
        session.redactor.set_enabled(
            bind_preference(self.hide_identity_action, PreferenceKey.HIDE_IDENTITY, default=False)
        )
        self._update_actions()

    def _add_image_action(
        self, text: str, callback: Callable[[], None], icon_name: str, shortcuts: str | tuple[str, ...]
    ) -> QAction:
        """Create an action that is enabled only while an image is displayed."""
        action = create_action(self, text, callback, icon_name, shortcuts)
        self._image_actions.append(action)
        return action

    def _create_presets_menu(self) -> QMenu:
        menu = QMenu("Window presets", self._viewer)
        menu.setIcon(get_icon("tune-vertical"))
        menu.aboutToShow.connect(self._populate_presets_menu)
        for number in _PRESET_SHORTCUTS:
            shortcut = QShortcut(QKeySequence(str(number)), self._viewer)
            shortcut.activated.connect(partial(self._apply_preset, number))
        self._image_actions.append(menu.menuAction())
        return menu

    def _populate_presets_menu(self) -> None:
        self.presets_menu.clear()
        if image := self._viewer.active_pane.image:
            self.presets_menu.addAction("Default\t0", partial(self._apply_preset, 0))
            for number, window in enumerate(list_window_presets(image), 1):
                name = escape_mnemonics(" ".join(window.name.split()))
                text = f"{name}  (W {format_number(window.width)}, L {format_number(window.center)})"
                shortcut_hint = f"\t{number}" if number in _PRESET_SHORTCUTS else ""
                self.presets_menu.addAction(text + shortcut_hint, partial(self._apply_preset, number))

    def _apply_preset(self, number: int) -> None:
        """Apply the window preset `number`, counted from 1. 0 restores the default window."""
        pane = self._viewer.active_pane
        windows = [None, *list_window_presets(pane.image)] if pane.image else []
        if number < len(windows):
            pane.set_window(windows[number])

    def _show_header(self) -> None:
        import_module_modally("wormtrail.app.dialogs.dicom_header")
        from wormtrail.app.dialogs.dicom_header import DicomHeaderDialog

        if self._header_dialog:
            self._header_dialog.close()
        dialog = self._header_dialog = DicomHeaderDialog(self._viewer.window(), self._session)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.finished.connect(self._release_header_dialog)
        dialog.show()

    def _release_header_dialog(self) -> None:
        self._header_dialog = None

    def _fit_image(self) -> None:
        pane = self._viewer.focused_pane
        pane.viewport = pane.viewport.fit_image()

    def _zoom_image(self, factor: float) -> None:
        pane = self._viewer.focused_pane
        width, height = pane.viewport.size
        pane.viewport = pane.viewport.zoom_by(factor, (width / 2, height / 2))

    def _reorient_image(self, orientation: ViewOrientation) -> None:
        pane = self._viewer.focused_pane
        pane.viewport = pane.viewport.apply_orientation(orientation)

    def _update_actions(self) -> None:
        for action in self._image_actions:
            action.setEnabled(self._session.selection.image is not None)
        self.hide_outlines_action.setChecked(self._session.view_state.outlines_hidden)
        self.link_scrolling_action.setEnabled(self._viewer.pane_layout is PaneLayout.SIDE_BY_SIDE)
