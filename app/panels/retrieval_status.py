"""The progress of a retrieval from a PACS, or the reason that it is incomplete."""

from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.pacs import PacsController
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.widgets.layouts import create_column
from wormtrail.app.widgets.notifications import Banner


class RetrievalStatus(QWidget):
    def __init__(self, redactor: Redactor, controller: PacsController) -> None:
        super().__init__()
        self._redactor, self._controller = redactor, controller
        self.progress_widget, self.banner = ProgressWidget(controller.worker), Banner()
        self.progress_widget.setContentsMargins(10, 5, 6, 5)
        layout = create_column(self.progress_widget, self.banner)
        layout.setSpacing(0)
        self.setLayout(layout)
        controller.interruption_changed.connect(self._show_interruption)
        redactor.changed.connect(self._reformat_interruption)

    def _show_interruption(self) -> None:
        text = self._redactor.format_message(self._controller.interruption)
        self.banner.show_message(text, {"Resume": self._controller.resume_retrieval})

    def _reformat_interruption(self) -> None:
        if self.banner.isVisible():
            self._show_interruption()
