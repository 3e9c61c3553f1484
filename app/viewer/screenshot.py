"""Rendering screenshots. They are cropped, because an image's margins can contain burned-in names."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QImage, QPainter

from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.viewer import corner_annotations
from wormtrail.app.viewer.canvas import ImageCanvas
from wormtrail.app.viewer.image_rendering import ImageRenderer
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.viewport import Viewport
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import ReviewStatus

_PADDING_FRACTION = 0.1


class CropMode(StrEnum):
    """The values are display names."""

    SCAN_REGION = "Scan region"
    OUTLINES = "Around the outlines"
    SCREEN = "Current view"


def compute_crop_boxes(canvas: ImageCanvas) -> dict[CropMode, FloatArray]:
    """Return the available crops as (2, 2) minimum and maximum corners in image pixels.

    The crop least likely to include burned-in text is first. All are clipped to the scan region.
    """
    assert canvas.image and canvas.loaded_image
    if canvas.is_reformat:
        outlines = [displayed.outline for displayed in canvas.list_displayed_outlines(canvas.layers)]
    else:
        outlines = list(canvas.session.project.outlines.get_for_image(canvas.loaded_image.place).values())
    contours = [
        contour
        for outline in outlines
        if outline.status is not ReviewStatus.REJECTED
        for contour in outline.contours
    ]
    scan_bounds = get_scan_bounds(canvas.image)
    boxes = {CropMode.SCAN_REGION: scan_bounds} if canvas.image.scan_region else {}
    if contours:
        boxes[CropMode.OUTLINES] = compute_padded_bounds(contours)
    boxes[CropMode.SCREEN] = canvas.viewport.visible_bounds
    clipped_boxes = {mode: box.clip(*scan_bounds) for mode, box in boxes.items()}
    return {mode: box for mode, box in clipped_boxes.items() if np.ptp(box, axis=0).min() > 0}


def compute_padded_bounds(contours: Sequence[Contour]) -> FloatArray:
    """Return the (2, 2) minimum and maximum corners of `contours`, padded by a tenth of the longer side."""
    points = np.concatenate(contours)
    padding = _PADDING_FRACTION * np.ptp(points, axis=0).max()
    return np.array([points.min(axis=0) - padding, points.max(axis=0) + padding])


def get_scan_bounds(image: Image) -> FloatArray:
    """Return the outer corners of the scan region, or of the whole image if it has none."""
    if box := image.scan_region:
        corner_pixels = [(box.left, box.top), (box.right, box.bottom)]
    else:
        corner_pixels = [(0, 0), (image.shape[1] - 1, image.shape[0] - 1)]
    return np.array(corner_pixels) + np.array([[-0.5], [0.5]])


def create_cropped_viewport(canvas: ImageCanvas, box: FloatArray, max_side_px: int) -> Viewport:
    """Create a viewport that shows only `box`, in the orientation of `canvas`."""
    source = canvas.viewport
    extent = np.abs(source.matrix @ (box[1] - box[0]))
    width, height = np.maximum(extent * max_side_px / extent.max(), 1).astype(int).tolist()
    return Viewport((width, height), source.shape, source.aspect, source.orientation).fit_box(box[0], box[1])


def tile_screenshots(screenshots: Sequence[QImage], cell_side_px: int) -> QImage:
    """Fit each of `screenshots` into a square cell of a black grid with two columns."""
    row_count = (len(screenshots) + 1) // 2
    grid = QImage(2 * cell_side_px, row_count * cell_side_px, QImage.Format.Format_RGB32)
    grid.fill(Qt.GlobalColor.black)
    with QPainter(grid) as painter:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        for index, screenshot in enumerate(screenshots):
            row, column = divmod(index, 2)
            size = screenshot.size().scaled(cell_side_px, cell_side_px, Qt.AspectRatioMode.KeepAspectRatio)
            left = column * cell_side_px + (cell_side_px - size.width()) // 2
            top = row * cell_side_px + (cell_side_px - size.height()) // 2
            painter.drawImage(QRect(left, top, size.width(), size.height()), screenshot)
    return grid


class ScreenshotRenderer:
    """Renders the region `viewport` of `canvas`. The image pixels are rendered once, in a modal task."""

    def __init__(self, canvas: ImageCanvas, viewport: Viewport, device_pixel_ratio: float) -> None:
        assert canvas.image
        self._canvas, self._viewport = canvas, viewport
        renderer, mapping = ImageRenderer(canvas.image), canvas.intensity_mapping
        self._background = run_modal_task(
            "Rendering the image", lambda _: renderer.render_image(viewport, mapping, device_pixel_ratio)
        )

    def render_screenshot(self, layers: LayerStack, *, include_identity: bool) -> QImage:
        """Return the image with `layers`, the outlines, the orientation labels and the scale bar."""
        canvas, viewport, screenshot = self._canvas, self._viewport, self._background.copy()
        assert canvas.image and canvas.loaded_image
        with QPainter(screenshot) as painter:
            painter.setFont(canvas.font())
            canvas.paint_overlays(
                OverlayPainter(painter, viewport, canvas.image.plane, is_reformat=canvas.is_reformat), layers
            )
            corner_annotations.draw_orientation_and_scale(painter, viewport, canvas.image)
            slab_lines = [corner_annotations.format_slab_line(canvas.slab_thickness_mm)]
            corner_annotations.draw_corner_text(painter, viewport, [[], [], slab_lines, []])
            if include_identity:
                series = canvas.loaded_image.series
                case = canvas.session.project.cases[canvas.loaded_image.place.case]
                patient_lines = corner_annotations.format_patient_lines(
                    series.metadata, case.name, identity_hidden=False
                )
                study_lines = corner_annotations.format_study_lines(series, identity_hidden=False)
                corner_annotations.draw_corner_text(painter, viewport, [patient_lines, study_lines, [], []])
        return screenshot
