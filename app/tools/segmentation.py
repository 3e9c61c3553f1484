"""The tools that segment a structure, and that correct its outline, with one click."""

from typing import override

import numpy as np

from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.session.session import Session
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent, Tool
from wormtrail.core.geometry.arrays import Contour, Point
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.editing.reshaping import find_nearest_contour
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.segmentation import VoxelPoint
from wormtrail.core.project.records import VolumeKey

# A click farther from the current outline than this fraction of its size selects the nearest outline.
_MAX_DISTANCE_FRACTION = 0.25
_CORRECTION_POINT_TOLERANCE_PIXELS = 1.5


class SegmentationToolBase(Tool):
    supports_reformats = True

    def __init__(self, session: Session, segmentation: SegmentationController) -> None:
        super().__init__(session)
        self._segmentation = segmentation

    @override
    def handle_double_click(self, pointer: PointerEvent) -> None:
        """Ignore the second click, because the first has already started a search."""

    def _get_voxel(self, pointer: PointerEvent) -> VoxelPoint | None:
        """Return the voxel coordinates of `pointer`, or None if the series is not a volume."""
        geometry, point = self.session.volume_loader.geometry, pointer.patient_point
        if geometry is None or point is None:
            return None
        x, y, z = geometry.patient_to_voxel(point).round(3).tolist()
        return x, y, z

    def _move_crosshair(self, pointer: PointerEvent, status: str) -> None:
        if (point := pointer.patient_point) is not None:
            self.session.crosshair.move_to(point)
        self.session.notifier.show_status(status)


class SegmentTool(SegmentationToolBase):
    name = "Segment"
    icon_name = "auto-fix"
    shortcut = "S"
    hint = "Click inside the structure, or drag an ellipse around it."

    _press_point: Point | None = None
    _ellipse: Contour | None = None

    @property
    @override
    def is_busy(self) -> bool:
        return self._press_point is not None

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        if not pointer.is_reformat:
            self._press_point = pointer.point
            return
        key, voxel = self._segmentation.volume_search.selected_key, self._get_voxel(pointer)
        if key and voxel and self._segmentation.volume_search.can_segment(key):
            self._segmentation.segment_volume(key, voxel)
        else:
            self._move_crosshair(pointer, "Segmenting from a reformat requires a prior built from volumes.")

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if self._press_point is not None:
            (x0, y0), (x1, y1) = self._press_point, pointer.point
            radii = abs(x1 - x0) / 2, abs(y1 - y0) / 2
            is_drag = min(radii) > pointer.hit_tolerance
            self._ellipse = create_ellipse(((x0 + x1) / 2, (y0 + y1) / 2), radii) if is_drag else None

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        self.handle_move(pointer)
        click, ellipse = self._press_point, self._ellipse
        self.cancel_gesture()
        if ellipse is not None:
            self._segmentation.segment_structure(initial_contour=ellipse)
        elif click is not None and pointer.is_shift_pressed and self._segmentation.can_correct_region:
            self._segmentation.correct_region(click)
        elif click is not None:
            self._segmentation.segment_structure(click)

    @override
    def cancel_gesture(self) -> None:
        self._press_point = self._ellipse = None

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        if self._ellipse is not None:
            overlay.draw_polyline(self._ellipse, self.color, closed=True, dashed=True)


class CorrectTool(SegmentationToolBase):
    name = "Correct"
    icon_name = "target"
    shortcut = "X"
    hint = "Click where the boundary should be. In a 3D result, click a missed or wrongly included region."

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        if not (pointer.is_reformat or self._find_correctable_volume()):
            self._select_nearest_structure(pointer.point)
        if (key := self._find_correctable_volume()) and (voxel := self._get_voxel(pointer)):
            self._segmentation.correct_volume(key, voxel)
        elif pointer.is_reformat:
            self._move_crosshair(pointer, "Correcting in a reformat requires a 3D result and its prior.")
        else:
            outline = self.session.selection.outline
            previous_points = _filter_correction_points(outline, pointer) if outline else []
            self._segmentation.revise_outline((*previous_points, pointer.point))

    def _find_correctable_volume(self) -> VolumeKey | None:
        search = self._segmentation.volume_search
        return key if (key := search.selected_key) and search.can_correct(key) else None

    def _select_nearest_structure(self, point: Point) -> None:
        selection = self.session.selection
        assert selection.place
        outlines = self.session.project.outlines.get_for_image(selection.place)
        distances = {
            structure_id: _measure_distance(outline, point)
            for structure_id, outline in outlines.items()
            if outline.status is not ReviewStatus.REJECTED
        }
        current_id = selection.structure_id
        is_near_current = current_id in distances and (
            distances[current_id] <= _MAX_DISTANCE_FRACTION * _compute_mean_extent(outlines[current_id])
        )
        if distances and not is_near_current:
            selection.select_structure(min(distances, key=distances.__getitem__))


def _filter_correction_points(outline: Outline, pointer: PointerEvent) -> list[Point]:
    """Return the outline's correction points, except those near `pointer` or off an edited boundary.

    A manual edit clears `vertex_confidence`.
    """
    return [
        point
        for point in outline.origin.correction_points
        if np.hypot(*np.subtract(point, pointer.point)) > 2 * pointer.hit_tolerance
        and (
            outline.vertex_confidence
            or _measure_distance(outline, point) <= _CORRECTION_POINT_TOLERANCE_PIXELS
        )
    ]


def _measure_distance(outline: Outline, point: Point) -> float:
    return find_nearest_contour(outline.contours, np.array(point))[1]


def _compute_mean_extent(outline: Outline) -> float:
    return float(np.ptp(np.concatenate(outline.contours), axis=0).mean())
