"""Finding, drawing and removing the rulers and angles of an acquired or a reformatted pane."""

from dataclasses import dataclass
from typing import override

import numpy as np

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.viewer.measurement_rendering import draw_caliper
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.readouts import format_length
from wormtrail.app.viewer.tool import PointerEvent, Tool
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.project.records import Caliper, Place
from wormtrail.core.project.state import get_calipers, set_calipers

_MAX_PLANE_DISTANCE_MM = 0.01


@dataclass(frozen=True)
class CaliperPlane:
    """The image at `place`, or the reformat of its phase in `reformat_plane`."""

    place: Place
    reformat_plane: ImagePlane | None = None

    def create_caliper(self, pixels: FloatArray) -> Caliper:
        plane = self.reformat_plane
        points = tuple(map(tuple, (plane.pixel_to_patient(pixels) if plane else pixels).tolist()))
        return Caliper(None if plane else self.place.slice, self.place.phase, points)

    def locate_caliper(self, caliper: Caliper) -> FloatArray | None:
        """Return the (n, 2) pixel coordinates of `caliper`, or None if it is not in this plane."""
        plane, points = self.reformat_plane, np.array(caliper.points)
        if (caliper.slice, caliper.phase) != (None if plane else self.place.slice, self.place.phase):
            return None
        if plane is None:
            return points
        is_in_plane = np.abs((points - plane.origin) @ plane.normal).max() < _MAX_PLANE_DISTANCE_MM
        return plane.patient_to_pixel(points) if is_in_plane else None


class CaliperTool(Tool):
    """Draws the stored calipers with `point_count` points, and replaces the one that is being dragged."""

    supports_reformats = True
    point_count: int

    def __init__(self, session: Session, layers: LayerStack) -> None:
        super().__init__(session)
        self.points: FloatArray | None = None
        """The (n, 2) pixel coordinates of the gesture in progress."""
        self.dragged_index: int | None = None
        """The index, in the case's calipers, of the caliper that the gesture replaces."""
        self.moving_index = -1
        """The index in `points` of the point that follows the mouse."""
        self._plane: CaliperPlane | None = None
        layers.add_layer(self._paint_calipers, in_reformats=True)

    @property
    @override
    def is_busy(self) -> bool:
        return self.points is not None

    def begin_gesture(self, pointer: PointerEvent) -> None:
        """Start to drag the stored point at `pointer`, or else a new line."""
        place = self.session.selection.place
        assert place
        self._plane = CaliperPlane(place, pointer.plane if pointer.is_reformat else None)
        self.points, self.moving_index = np.array([pointer.point, pointer.point]), -1
        for index, points in self._find_calipers(self._plane).items():
            distances = np.hypot(*(points - pointer.point).T)
            if distances.min() <= pointer.hit_tolerance:
                self.points, self.dragged_index, self.moving_index = points, index, int(distances.argmin())

    def commit_gesture(self, pointer: PointerEvent) -> None:
        """Store the caliper, or remove it if two consecutive points are within the hit tolerance."""
        points, plane, dragged_index = self.points, self._plane, self.dragged_index
        self.cancel_gesture()
        assert points is not None and plane
        project, case_id = self.session.project, plane.place.case
        calipers = [
            caliper for index, caliper in enumerate(get_calipers(project, case_id)) if index != dragged_index
        ]
        if np.hypot(*np.diff(points, axis=0).T).min() > pointer.hit_tolerance:
            calipers.append(plane.create_caliper(points))
        set_calipers(project, case_id, calipers)

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if self.points is not None:
            self.points[self.moving_index] = pointer.point

    @override
    def cancel_gesture(self) -> None:
        self.points = self.dragged_index = None

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        if self.points is not None and self._plane:
            self._draw_measurement(overlay, self._plane, self.points)

    def format_measurement(self, points: FloatArray, image: Image) -> str:
        """Return the label of `points`, which are in the pixels of `image`."""
        return format_length(image, points)

    def _find_calipers(self, plane: CaliperPlane) -> dict[int, FloatArray]:
        return {
            index: points
            for index, caliper in enumerate(get_calipers(self.session.project, plane.place.case))
            if len(caliper.points) == self.point_count
            and (points := plane.locate_caliper(caliper)) is not None
        }

    def _paint_calipers(self, overlay: OverlayPainter, place: Place) -> None:
        if self.session.view_state.outlines_hidden:
            return
        plane = CaliperPlane(place, overlay.plane if overlay.is_reformat else None)
        for index, points in self._find_calipers(plane).items():
            if (index, plane) != (self.dragged_index, self._plane):
                self._draw_measurement(overlay, plane, points)

    def _draw_measurement(self, overlay: OverlayPainter, plane: CaliperPlane, points: FloatArray) -> None:
        if reformat_plane := plane.reformat_plane:
            row_spacing, column_spacing = np.linalg.norm(
                [reformat_plane.y_step, reformat_plane.x_step], axis=1
            ).tolist()
            # Only the spacing of the image matters.
            image = Image(np.zeros((1, 1), np.float32), Spacing(row_spacing, column_spacing))
        else:
            image = self.session.project.cases.load_image(plane.place)
        draw_caliper(overlay, points, self.format_measurement(points, image))


def clear_calipers(viewer: Viewer) -> None:
    """Remove the rulers and angles of the focused pane."""
    project, place, pane = viewer.session.project, viewer.session.selection.place, viewer.focused_pane
    if place:
        plane = CaliperPlane(place, pane.image.plane if pane.is_reformat and pane.image else None)
        calipers = get_calipers(project, place.case)
        set_calipers(
            project, place.case, [caliper for caliper in calipers if plane.locate_caliper(caliper) is None]
        )
