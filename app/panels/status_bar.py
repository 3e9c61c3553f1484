"""The status bar: the active tool's hint, transient messages and the save state."""

from PySide6.QtWidgets import QSizePolicy, QStatusBar

from wormtrail.app.session.document import Document
from wormtrail.app.session.notifications import Notifier
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.widgets.factories import create_label

_MESSAGE_TIMEOUT_MS = 6000


class StatusBar(QStatusBar):
    def __init__(self, document: Document, notifier: Notifier, viewer: Viewer) -> None:
        super().__init__(sizeGripEnabled=False)
        self._document, self._viewer = document, viewer
        self._hint_label = create_label(role="muted", wrap=False)
        self._hint_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._save_state_label = create_label(role="muted", wrap=False)
        self.setContentsMargins(6, 0, 6, 0)
        self.addWidget(self._hint_label, 1)
        self.addPermanentWidget(self._save_state_label)
        notifier.status_posted.connect(self._show_status)
        viewer.tool_changed.connect(self._show_tool_hint)
        document.changed.connect(self._update_save_state)
        document.replaced.connect(self._update_save_state)
        self._update_save_state()

    def _show_status(self, text: str) -> None:
        self.showMessage(text, _MESSAGE_TIMEOUT_MS)

    def _show_tool_hint(self) -> None:
        if tool := self._viewer.tool:
            self.clearMessage()
            self._hint_label.setText(f"{tool.name}: {tool.hint}")

    def _update_save_state(self) -> None:
        project = self._document.project
        if project.save_error:
            text = "Not saved"
        elif not project.has_user_data:
            text = ""
        else:
            text = "Autosaved (Ctrl+S to name the project)" if project.is_unnamed else "Saved"
        self._save_state_label.setText(text)
