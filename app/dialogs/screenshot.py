"""The dialog that previews and saves a screenshot, or a GIF of a search."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QWidget

from wormtrail.app.dialogs.file_chooser import save_and_close_dialog
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.canvas import ImageCanvas
from wormtrail.app.viewer.colors import get_current_color
from wormtrail.app.viewer.layers.search import create_step_layers
from wormtrail.app.viewer.screenshot import (
    CropMode,
    ScreenshotRenderer,
    compute_crop_boxes,
    create_cropped_viewport,
    tile_screenshots,
)
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.errors import WormtrailError
from wormtrail.core.progress import iter_with_progress
from wormtrail.core.workflows.segmentation import SegmentationOutcome

_MAX_SIDE_PX = 520
_PREVIEW_SIZE_PX = 440
_SCREENSHOT_PIXEL_RATIO = 3
_TILE_PIXEL_RATIO = 2
_MAX_FRAME_COUNT = 60
_PREVIEW_INTERVAL_MS = 70


def sample_step_indices(step_count: int) -> list[int]:
    """Return evenly spaced step indices for a GIF. The last is `step_count`, which denotes the result."""
    return np.unique(np.linspace(0, step_count, _MAX_FRAME_COUNT).round().astype(int)).tolist()


class ScreenshotDialog(QDialog):
    """Saves `canvas` as a PNG or, given the `outcome` of the search for the current outline, as a GIF.

    `views` maps titles to the multiplanar layout's views. The PNG shows all views or the selected view.
    """

    def __init__(
        self,
        parent: QWidget,
        canvas: ImageCanvas,
        outcome: SegmentationOutcome | None = None,
        *,
        views: Mapping[str, QWidget] | None = None,
    ) -> None:
        self._views = list(views.values()) if views else [canvas]
        self._crop_boxes = {
            view: compute_crop_boxes(view) for view in self._views if isinstance(view, ImageCanvas)
        }
        if not all(self._crop_boxes.values()):
            raise WormtrailError("No part of the image is in view. Press F to fit it to the window.")
        super().__init__(parent)
        self.setWindowTitle("Save the search as a GIF" if outcome else "Save a screenshot")
        self._canvas, self._outcome = canvas, outcome
        self.frames: list[QImage] = []
        self._frame_index = 0
        self.crop_combo = QComboBox()
        available_modes = {mode for boxes in self._crop_boxes.values() for mode in boxes}
        self.crop_combo.addItems([mode.value for mode in CropMode if mode in available_modes])
        self.view_combo = QComboBox()
        self.view_combo.setAccessibleName("Pane")
        self.view_combo.addItems(["All panes", *(views or ())])
        self.identity_checkbox = QCheckBox("Include the patient's identity")
        self.identity_checkbox.setEnabled(not canvas.session.redactor.is_enabled)
        self.preview_label = create_label()
        self.preview_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.preview_label.setFixedSize(_PREVIEW_SIZE_PX, _PREVIEW_SIZE_PX)
        self.message_label = create_label("Check that no name is burned into the image.", "muted")
        self.worker = Worker(self)
        self.finished.connect(self.worker.cancel)
        self.save_button = create_button("Save…", self._save_frames, primary=True)
        self.save_button.setDefault(True)
        self._build_layout()
        self._preview_timer = QTimer(self, interval=_PREVIEW_INTERVAL_MS)
        self._preview_timer.timeout.connect(self._show_next_frame)
        self.crop_combo.currentIndexChanged.connect(self._render_frames)
        self.view_combo.currentIndexChanged.connect(self._render_frames)
        self.identity_checkbox.toggled.connect(self._render_frames)
        self._render_frames()

    def _build_layout(self) -> None:
        options = create_row(self.crop_combo, None, self.identity_checkbox)
        progress_widget = ProgressWidget(self.worker)
        progress_widget.cancel_button.clicked.connect(self.reject)
        buttons = create_row(None, create_button("Cancel", self.reject), self.save_button)
        self.setLayout(
            create_column(
                self.preview_label,
                self.view_combo,
                options,
                self.message_label,
                progress_widget,
                buttons,
                margin=14,
            )
        )
        self.view_combo.setVisible(len(self._views) > 1)

    def _render_frames(self) -> None:
        self._preview_timer.stop()
        if self._outcome:
            renderer = self._create_renderer(self._canvas, 1)
            self._render_animation(
                renderer, self._outcome, include_identity=self.identity_checkbox.isChecked()
            )
            return
        view_number = self.view_combo.currentIndex()
        views = [self._views[view_number - 1]] if view_number else self._views
        if len(views) > 1:
            tiles = [self._render_view(view, _TILE_PIXEL_RATIO) for view in views]
            self.frames = [tile_screenshots(tiles, _MAX_SIDE_PX * _TILE_PIXEL_RATIO)]
        else:
            self.frames = [self._render_view(views[0], _SCREENSHOT_PIXEL_RATIO)]
        self._show_next_frame()

    def _create_renderer(self, canvas: ImageCanvas, pixel_ratio: float) -> ScreenshotRenderer:
        """Use the selected crop or, if `canvas` lacks it, the crop least likely to show burned-in text."""
        boxes = self._crop_boxes[canvas]
        box = boxes.get(CropMode(self.crop_combo.currentText()), next(iter(boxes.values())))
        return ScreenshotRenderer(canvas, create_cropped_viewport(canvas, box, _MAX_SIDE_PX), pixel_ratio)

    def _render_view(self, view: QWidget, pixel_ratio: float) -> QImage:
        if not isinstance(view, ImageCanvas):  # The 3D view
            return view.grab().toImage()
        return self._create_renderer(view, pixel_ratio).render_screenshot(
            view.layers, include_identity=self.identity_checkbox.isChecked()
        )

    def _render_animation(
        self, renderer: ScreenshotRenderer, outcome: SegmentationOutcome, *, include_identity: bool
    ) -> None:
        """Render on the GUI thread, as the layers require. Input events are processed between frames."""
        selection, steps = self._canvas.session.selection, [*outcome.steps, None]
        key, color = selection.outline_key, get_current_color(selection)
        assert key

        def request_frames(task: TaskThread) -> None:
            indices = sample_step_indices(len(outcome.steps))
            for step_index in iter_with_progress(indices, task.report_progress, "Rendering the frames"):
                task.send_item_and_wait(step_index)

        def append_frame(step_index: int) -> None:
            layers = create_step_layers(self._canvas.layers, key, color, outcome.job, steps[step_index])
            self.frames.append(renderer.render_screenshot(layers, include_identity=include_identity))

        self.frames = []
        self.save_button.setEnabled(False)
        self.worker.start(request_frames, self._start_preview, append_frame)

    def _start_preview(self, _: None) -> None:
        self.save_button.setEnabled(True)
        self._preview_timer.start()

    def _show_next_frame(self) -> None:
        self._frame_index = (self._frame_index + 1) % len(self.frames)
        pixel_ratio = self.devicePixelRatioF()
        scaled_frame = self.frames[self._frame_index].scaled(
            self.preview_label.size() * pixel_ratio,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        scaled_frame.setDevicePixelRatio(pixel_ratio)
        self.preview_label.setPixmap(QPixmap.fromImage(scaled_frame))

    def _save_frames(self) -> None:
        default_name, file_type = (
            ("search.gif", "GIF animation") if self._outcome else ("screenshot.png", "PNG image")
        )
        frames = self.frames

        def encode_content() -> bytes:
            from wormtrail.app.viewer.frame_encoding import encode_frames  # Slow to import.

            return encode_frames(frames)

        save_and_close_dialog(
            self, self._canvas.session, default_name, file_type, encode_content, self.message_label
        )
