"""The actions that export outlines, masks, screenshots and animations."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.dialogs.file_chooser import FileChooser, save_content
from wormtrail.app.dialogs.screenshot import ScreenshotDialog
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import import_module_modally, run_modal_task
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.widgets.factories import create_action
from wormtrail.app.widgets.modal_dialogs import open_dialog
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import Outlined
from wormtrail.core.progress import ProgressCallback


class ExportActions(QObject):
    outlines_exported = Signal()

    def __init__(
        self,
        session: Session,
        segmentation: SegmentationController,
        playback: PlaybackController,
        viewer: Viewer,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._session, self._segmentation, self._playback = session, segmentation, playback
        self._viewer, self._dialog_parent = viewer, parent
        self.export_outlines_action = create_action(
            self, "Export outlines…", self._export_outlines, "export", "Ctrl+E"
        )
        self.save_mask_action = create_action(
            self, "Save the outline as a mask…", self._save_mask, "download-outline", "Ctrl+M"
        )
        self.save_screenshot_action = create_action(
            self, "Save a screenshot…", self._save_screenshot, "camera-outline"
        )
        self.save_animation_action = create_action(
            self, "Save the search as a GIF…", self._save_animation, "file-gif-box"
        )
        self.all_actions = [
            self.export_outlines_action,
            self.save_mask_action,
            self.save_screenshot_action,
            self.save_animation_action,
        ]
        session.document.changed.connect(self._update_actions)
        segmentation.changed.connect(self._update_actions)
        self._update_actions()

    def _export_outlines(self) -> None:
        import_module_modally("wormtrail.app.dialogs.export")
        from wormtrail.app.dialogs.export import ExportDialog

        self._viewer.cine_bar.stop_playback()
        dialog = ExportDialog(self._dialog_parent, self._session)
        dialog.accepted.connect(self.outlines_exported)
        open_dialog(dialog)

    def _save_mask(self) -> None:
        self._viewer.cine_bar.stop_playback()
        session, redactor = self._session, self._session.redactor
        loaded_image, outline = session.selection.loaded_image, session.selection.outline
        if not loaded_image or not outline:
            return
        title, series, place = "Save the outline as a mask", loaded_image.series, loaded_image.place
        case = session.project.cases[place.case]

        def encode_mask(_: ProgressCallback) -> dict[str, bytes]:
            # Slow to import.
            from wormtrail.core.io.annotations.export import ExportFormat, encode_outlines
            from wormtrail.core.project.file_names import format_pairable_file_stem

            file_stem = f"{format_pairable_file_stem(case, series)}_mask"
            structure = Outlined("", {place.image_index: outline})
            return encode_outlines(series, [structure], ExportFormat.PNG, file_stem)

        ((file_name, content),) = run_modal_task(title, encode_mask).items()
        if path := FileChooser(redactor, self._dialog_parent, title).select_save_path(file_name, "PNG mask"):
            save_content(session, path, lambda: content)

    def _save_screenshot(self) -> None:
        self._viewer.cine_bar.stop_playback()
        self._playback.pause()
        open_dialog(
            ScreenshotDialog(
                self._dialog_parent, self._viewer.active_pane, views=self._viewer.get_views_by_title()
            )
        )

    def _save_animation(self) -> None:
        self._viewer.cine_bar.stop_playback()
        open_dialog(
            ScreenshotDialog(self._dialog_parent, self._viewer.active_pane, self._segmentation.outcome)
        )

    def _update_actions(self) -> None:
        selection, outcome = self._session.selection, self._segmentation.outcome
        outline = selection.outline
        self.export_outlines_action.setEnabled(len(self._session.project.outlines) > 0)
        self.save_mask_action.setEnabled(outline is not None and outline.status is not ReviewStatus.REJECTED)
        self.save_screenshot_action.setEnabled(selection.image is not None)
        self.save_animation_action.setEnabled(outcome is not None and bool(outcome.steps))
