"""A driver for a standalone viewer with a synthetic three-slice series."""

from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from scipy import ndimage

from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.app.tools.reformats import ReformatEditor
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SourceFormat
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place

LEFT_BUTTON, NO_MODIFIER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class ViewerDriver:
    """Operates a viewer with real mouse and key events. Points are in image pixels of 1 x 1.5 mm."""

    organ_contour = create_ellipse((100, 60), (60, 30), vertex_count=240)

    def __init__(self, project):
        pixels = ndimage.gaussian_filter(rasterise([self.organ_contour], (120, 220)) * 100.0, 1)
        spacing = Spacing(1.5, 1.0)
        image = Image(pixels + np.random.default_rng(0).normal(0, 5, pixels.shape), spacing)
        grid = tuple(
            (ImageInfo(ImageReference(Path("stack").absolute(), frame=index), spacing=spacing),)
            for index in range(3)
        )
        [case_id] = project.cases.add(
            [Series("stack", SourceFormat.RASTER, *image.shape, grid, lambda _: image)]
        )
        self.project = project
        self.session = Session.from_project(project)
        self.selection = self.session.selection
        self.viewer = Viewer(self.session)
        self.session.document.setParent(self.viewer)
        self._reformats = ReformatEditor(self.viewer, VoxelEditingController(self.session))
        self.viewer.resize(700, 580)
        self.selection.select_image(Place(case_id))
        self.changes, self.warnings = [], []
        project.add_listener(self.changes.append)
        self.session.notifier.warning_posted.connect(self.warnings.append)

    @property
    def contours(self):
        return self.selection.outline.contours if self.selection.outline else ()

    def set_outline(self, *contours):
        self.project.outlines.draw(self.selection.ensure_structure(), self.selection.place, contours)
        self.changes.clear()

    def select_tool(self, tool_class):
        self.viewer.set_tool(tool_class(self.session, self._reformats))
        self.viewer.active_pane.repaint()

    def _send_mouse_event(self, send_event, point, *arguments):
        pane = self.viewer.active_pane
        send_event(
            self.viewer.windowHandle(),
            *arguments,
            pane.mapTo(self.viewer, QPointF(*pane.viewport.to_screen(point))).toPoint(),
        )

    def move_mouse(self, point):
        self._send_mouse_event(QTest.mouseMove, point)
        self.viewer.active_pane.repaint()

    def click_at(self, *points, modifiers=NO_MODIFIER):
        for point in points:
            self.move_mouse(point)
            self._send_mouse_event(QTest.mouseClick, point, LEFT_BUTTON, modifiers)

    def double_click_at(self, point):
        self._send_mouse_event(QTest.mouseDClick, point, LEFT_BUTTON, NO_MODIFIER)

    def drag_mouse(self, *path, modifiers=NO_MODIFIER, release=True):
        self.move_mouse(path[0])
        self._send_mouse_event(QTest.mousePress, path[0], LEFT_BUTTON, modifiers)
        for point in path[1:]:
            self.move_mouse(point)
        if release:
            self.release_mouse(path[-1])

    def release_mouse(self, point):
        self._send_mouse_event(QTest.mouseRelease, point, LEFT_BUTTON, NO_MODIFIER)

    def press_key(self, key):
        QTest.keyClick(self.viewer.active_pane, key)


@pytest.fixture
def driver(qtbot):
    with Project.create() as project:
        viewer_driver = ViewerDriver(project)
        qtbot.addWidget(viewer_driver.viewer)
        with qtbot.waitExposed(viewer_driver.viewer):
            viewer_driver.viewer.show()
        yield viewer_driver
        cancel_all_tasks()
