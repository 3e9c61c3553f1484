"""A driver for the multiplanar layout, on a stack with a bright ball off its center."""

import numpy as np
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication
from synthetic_files import format_decimals, write_slice
from volume_geometries import compute_voxel_centers, create_ball_mask

from wormtrail.core.geometry.raster import trace
from wormtrail.core.model.image import VoiWindow
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.project.records import Place

BALL_VOXEL = (14, 29, 13)
BALL_RADIUS_MM = 8
BALL_VALUE = 200


class VolumeDriver:
    """Opens the stack in the multiplanar layout. Points are in patient coordinates."""

    def __init__(self, driver, directory, geometry):
        self.driver, self.viewer, self.crosshair = driver, driver.window.viewer, driver.session.crosshair
        self.center = compute_voxel_centers(geometry)[BALL_VOXEL]
        self.mask = create_ball_mask(geometry, self.center, BALL_RADIUS_MM)
        steps = np.array([geometry.x_step, geometry.y_step])
        spacing = np.linalg.norm(steps, axis=1)
        for z, origin in enumerate(geometry.slice_origins):
            write_slice(
                directory / f"{z}.dcm",
                0,
                np.where(self.mask[z], BALL_VALUE, 40).astype(np.uint16),
                InstanceNumber=z + 1,
                PixelSpacing=format_decimals(spacing[::-1]),
                ImageOrientationPatient=format_decimals((steps / spacing[:, None]).ravel()),
                ImagePositionPatient=format_decimals(origin),
            )
        driver.open_paths(directory)
        driver.pane.set_window(VoiWindow(128, 255))
        driver.press_keys("Ctrl+4")
        driver.wait_until_idle()
        *self.panes, self.surface_view = self.viewer.volume_views.list_widgets()
        self.axial, self.coronal, self.sagittal = self.panes

    def propose_ball(self):
        """Store the ball as proposed outlines of a red structure. Return its id."""
        project, case_id = self.driver.project, self.driver.selection.case_id
        structure_id = self.driver.selection.ensure_structure()
        with project.step("Propose"):
            project.structures.update(structure_id, name="Ball", color="#ff0000")
            for z in np.flatnonzero(self.mask.any(axis=(1, 2))).tolist():
                outline = Outline(
                    trace(self.mask[z]), ReviewStatus.PROPOSED, OutlineOrigin(OutlineSource.IMPORTED)
                )
                project.outlines.propose(structure_id, Place(case_id, z), outline)
        return structure_id

    def to_screen(self, pane, point):
        return QPointF(*pane.viewport.to_screen(pane.image.plane.patient_to_pixel(point))).toPoint()

    def get_color_at(self, pane, point):
        position = self.to_screen(pane, point)
        return self.driver.grab_pixels(pane.grab().toImage())[position.y(), position.x()].tolist()

    def count_red_pixels(self, widget):
        red, green, _ = self.driver.grab_pixels(widget.grab().toImage()).transpose(2, 0, 1)
        return np.count_nonzero(red > green + 60)


def scroll_wheel(widget, notch_count, modifiers=Qt.KeyboardModifier.NoModifier):
    position, angle = QPointF(widget.rect().center()), QPoint(0, 120 * notch_count)
    arguments = Qt.MouseButton.NoButton, modifiers, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(widget, QWheelEvent(position, position, QPoint(), angle, *arguments))
