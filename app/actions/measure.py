"""The actions of the Measure menu."""

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.cardiac_view import CardiacViewController
from wormtrail.app.dialogs.spacing import SpacingDialog
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import import_module_modally
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.widgets.factories import create_action
from wormtrail.app.widgets.modal_dialogs import open_dialog


class MeasureActions(QObject):
    def __init__(
        self, session: Session, viewer: Viewer, cardiac_view: CardiacViewController, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._session, self._viewer, self._dialog_parent = session, viewer, parent
        self.results_table_action = create_action(
            self, "Results table…", self._open_results_table, "table", "Ctrl+T"
        )
        self.report_action = create_action(self, "Report…", self._open_report, "file-pdf-box", "Ctrl+R")
        self.spacing_action = create_action(
            self, "Set the pixel spacing…", self._open_spacing, "ruler-square"
        )
        self._cardiac_view = cardiac_view
        self.cardiac_view_action = create_action(
            self, "Cardiac view", self._toggle_cardiac_view, "heart-pulse", "Ctrl+3", checkable=True
        )
        cardiac_view.open_changed.connect(self._update_cardiac_view_action)
        session.selection.series_changed.connect(self._update_cardiac_view_action)
        viewer.tool_changed.connect(cardiac_view.close_view)
        viewer.layout_changed.connect(cardiac_view.close_view)
        self._update_cardiac_view_action()

    def _toggle_cardiac_view(self) -> None:
        self._viewer.cine_bar.stop_playback()
        self._cardiac_view.set_open(not self._cardiac_view.is_open)

    def _update_cardiac_view_action(self) -> None:
        self.cardiac_view_action.setEnabled(self._cardiac_view.is_available)
        self.cardiac_view_action.setChecked(self._cardiac_view.is_open)

    def _open_spacing(self) -> None:
        open_dialog(SpacingDialog(self._dialog_parent, self._session))

    def _open_results_table(self) -> None:
        import_module_modally("wormtrail.app.dialogs.results")
        from wormtrail.app.dialogs.results import ResultsDialog

        open_dialog(ResultsDialog(self._dialog_parent, self._session))

    def _open_report(self) -> None:
        import_module_modally("wormtrail.app.dialogs.report")
        from wormtrail.app.dialogs.report import ReportDialog

        self._viewer.cine_bar.stop_playback()
        open_dialog(ReportDialog(self._dialog_parent, self._viewer.active_pane))
