"""Base classes of the drawing and editing tools.

They work in isotropic coordinates: image pixels with y scaled by the pixel aspect ratio, as on the screen.
"""

from typing import override

import numpy as np
from PySide6.QtCore import Qt

from wormtrail.app.session.session import Session
from wormtrail.app.tools.reformats import ReformatEditor
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent, Tool
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.editing import regions
from wormtrail.core.geometry.editing.regions import Contours
from wormtrail.core.geometry.editing.reshaping import is_sliver
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.project.project import Project

MODIFIER_HINT = "Shift adds to the outline, and Ctrl subtracts from it."
STROKE_SPACING_PX = 3.0
"""The distance between the vertices of a freehand stroke, in screen pixels."""


class OutlineTool(Tool):
    """A tool that reads and writes the current outline, or the structure's section in a reformatted pane."""

    supports_reformats = True

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session)
        self.reformats = reformats
        self.last_pointer: PointerEvent | None = None

    @property
    def image(self) -> Image | None:
        """The image of the focused pane."""
        return self.reformats.image or self.session.selection.image

    @property
    def isotropic_scale(self) -> FloatArray:
        """The (x, y) factors from image pixels to isotropic coordinates."""
        image = self.image
        return np.array([1.0, image.aspect_ratio if image else 1.0])

    @property
    def contours(self) -> Contours:
        """The current outline in isotropic coordinates. Empty if it is absent or rejected."""
        outline, scale = self.session.selection.outline, self.isotropic_scale
        if self.reformats.image:
            return tuple(contour * scale for contour in self.reformats.get_contours())
        if outline is None or outline.status is ReviewStatus.REJECTED:
            return ()
        return tuple(contour * scale for contour in outline.contours)

    def to_isotropic(self, pointer: PointerEvent) -> FloatArray:
        return pointer.point * self.isotropic_scale

    def to_pixels(self, isotropic_points: FloatArray) -> FloatArray:
        return isotropic_points / self.isotropic_scale

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        self.last_pointer = pointer

    @override
    def handle_leave(self) -> None:
        if not self.is_busy:
            self.last_pointer = None

    def commit_edit(self, undo_label: str, contours: Contours) -> None:
        """Store the isotropic `contours` as an edit of the current outline, unless they are equal to it."""
        key, previous = self.session.selection.outline_key, self.contours
        if not key or not previous or _are_equal(contours, previous):
            return
        pixel_contours = tuple(map(self.to_pixels, regions.remove_self_intersections(contours)))
        if self.reformats.image:
            self.reformats.store_contours(pixel_contours, undo_label)
        else:
            self.session.document.apply_edit(
                undo_label, lambda working_copy: working_copy.outlines.edit(*key, pixel_contours)
            )


class DrawingTool(OutlineTool):
    """A tool that draws one new closed contour."""

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self.initial_modifiers = Qt.KeyboardModifier.NoModifier

    def commit_drawing(self, contour: Contour, modifiers: Qt.KeyboardModifier) -> None:
        """End the gesture and store the isotropic `contour`.

        Ctrl in `modifiers` or `initial_modifiers` subtracts it from the current outline, and Shift adds it.
        Raises `WormtrailError` if it has no area or is outside the image.
        """
        modifiers |= self.initial_modifiers
        self.cancel_gesture()
        simple_contours, previous = regions.remove_self_intersections([contour]), self.contours
        if not simple_contours or is_sliver(simple_contours[0], 0.25):
            raise WormtrailError("The drawn contour encloses no area.")
        if previous and modifiers & Qt.KeyboardModifier.ControlModifier:
            self.commit_edit("Subtract from outline", regions.subtract_region(previous, contour))
        elif previous and modifiers & Qt.KeyboardModifier.ShiftModifier:
            self.commit_edit("Add to outline", regions.add_region(previous, contour))
        else:
            self._replace_outline(simple_contours, contour)

    def _replace_outline(self, simple_contours: Contours, drawn_contour: Contour) -> None:
        """Replace the outline, but preserve the user's components that are disjoint from `drawn_contour`."""
        session = self.session
        place, image, structure_id = (
            session.selection.place,
            self.image,
            session.selection.structure_id,
        )
        if place is None or image is None:
            return
        points = self.to_pixels(drawn_contour)
        row_count, column_count = image.shape
        if (points.max(axis=0) < 0).any() or (points.min(axis=0) >= (column_count, row_count)).any():
            raise WormtrailError(
                t"The drawn contour lies outside the image of {column_count} by {row_count} pixels."
            )
        is_protected = structure_id and session.project.outlines.is_protected(structure_id, place)
        protected_contours = self.contours if is_protected or self.reformats.image else ()
        disjoint_contours = regions.get_disjoint_components(protected_contours, drawn_contour)
        pixel_contours = tuple(map(self.to_pixels, (*disjoint_contours, *simple_contours)))

        def store_outline(working_copy: Project) -> None:
            # Adding an island is not a review of the existing components, so the status is preserved.
            store_contours = working_copy.outlines.edit if disjoint_contours else working_copy.outlines.draw
            store_contours(structure_id or working_copy.structures.add(), place, pixel_contours)

        undo_label = f"Draw {self.name.lower()}"
        if self.reformats.image:
            self.reformats.store_contours(pixel_contours, undo_label)
            return
        session.document.apply_edit(undo_label, store_outline)
        if disjoint_contours:
            session.notifier.show_status(
                "Added an island. To outline something else, select another structure."
            )
        elif protected_contours:
            session.notifier.show_status(t"Replaced the outline; Undo restores it. {MODIFIER_HINT}")


class EditingTool(OutlineTool):
    """A tool that previews a modified outline during a drag, and stores it on release."""

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self.preview_contours: Contours | None = None
        self.undo_label = self.name
        self._original_contours: Contours = ()
        session.document.changed.connect(self._cancel_stale_gesture)

    @property
    @override
    def is_busy(self) -> bool:
        return self.preview_contours is not None

    @property
    @override
    def replaces_outline(self) -> bool:
        return self.is_busy

    def begin_edit(self) -> Contours:
        """Start the preview and return its contours. Raise `WormtrailError` if there is no outline."""
        if not self.contours:
            raise WormtrailError(
                t"There is no outline of this structure on the image for the {self.name} tool to edit. "
                t"Draw or segment one first."
            )
        self.preview_contours = self._original_contours = self.contours
        return self.preview_contours

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        contours, self.preview_contours = self.preview_contours, None
        if contours is not None:
            self.commit_edit(self.undo_label, contours)

    @override
    def cancel_gesture(self) -> None:
        self.preview_contours = None

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        for contour in self.preview_contours or ():
            overlay.draw_polyline(self.to_pixels(contour), self.color, closed=True)

    def _cancel_stale_gesture(self) -> None:
        """Cancel if the outline changed during the drag, because the release would overwrite that change."""
        if self.is_busy and not _are_equal(self.contours, self._original_contours):
            self.cancel_gesture()


def _are_equal(first: Contours, second: Contours) -> bool:
    return len(first) == len(second) and all(map(np.array_equal, first, second, strict=True))
