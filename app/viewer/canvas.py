"""The widget that paints one image with its layers, outlines and annotations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self, override

import numpy as np
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QRegion
from PySide6.QtWidgets import QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.viewer import corner_annotations
from wormtrail.app.viewer.cached_layer import CachedLayer
from wormtrail.app.viewer.crosshair_overlay import ORIENTATION_COLORS, CrosshairOverlay
from wormtrail.app.viewer.image_rendering import ImageRenderer
from wormtrail.app.viewer.label_rendering import draw_label_preview
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.viewer.outline_rendering import (
    DisplayedOutline,
    draw_displayed_outlines,
    draw_review_labels,
)
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.readouts import format_pixel_value
from wormtrail.app.viewer.tool import Tool
from wormtrail.app.viewer.uncertainty import NO_UNCERTAINTY, Uncertainty
from wormtrail.app.viewer.viewport import IDENTITY_ORIENTATION, ViewOrientation, Viewport, to_view_orientation
from wormtrail.app.viewer.windowing import IntensityMapping, compute_default_window, get_header_voi_transform
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import Mask, Point
from wormtrail.core.geometry.patient import compute_canonical_orientation
from wormtrail.core.model.image import Image, VoiLut, VoiWindow
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import SourceFormat
from wormtrail.core.model.view_state import Orientation
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.records import OutlineKey, Structure
from wormtrail.core.text import format_count
from wormtrail.core.workflows.images import LoadedImage


@dataclass
class DisplayState:
    """The user's display settings for one case."""

    viewport: Viewport
    default_window: VoiWindow
    """The window for images whose header has none. Computed once per case, for stable scrolling."""
    selected_window: VoiWindow | None = None
    inverted: bool = False
    default_orientation: ViewOrientation = IDENTITY_ORIENTATION
    cine_voi_transform: VoiWindow | VoiLut | None = None
    """The header's transform of the first displayed image of a cine, which applies to all its images."""

    @classmethod
    def from_image(cls, image: Image, source_format: SourceFormat) -> Self:
        viewport = Viewport((1, 1), image.shape)
        # DICOM is stored in display orientation, whereas a voxel grid's axes can have any direction.
        if source_format.is_voxel_grid:
            orientation = to_view_orientation(compute_canonical_orientation(image.directions))
            viewport = viewport.apply_orientation(orientation)
        return cls(viewport, compute_default_window(image), default_orientation=viewport.orientation)

    def get_intensity_mapping(self, image: Image) -> IntensityMapping:
        header_transform = self.cine_voi_transform or get_header_voi_transform(image)
        voi_transform = self.selected_window or header_transform or self.default_window
        return IntensityMapping(voi_transform, image.inverted != self.inverted)


class ImageCanvas(QWidget):
    """Handles no input. `display_state`, `viewport` and `intensity_mapping` require an image."""

    intensity_mapping_changed = Signal()
    """The user changed the window or the inversion, or reset the view."""
    viewport_changed = Signal(Viewport)
    """The viewport was assigned. The argument is the previous one."""
    view_reset = Signal()
    is_reformat: ClassVar[bool] = False

    def __init__(self, session: Session, layers: LayerStack) -> None:
        super().__init__()
        self.session = session
        self.layers = layers
        self.loaded_image: LoadedImage | None = None
        self.tool: Tool | None = None
        """The active tool, or None if this pane is not focused."""
        self.crosshair: CrosshairOverlay | None = None
        """The crosshair overlay, or None outside the multiplanar layout."""
        self.slab_thickness_mm = 0.0
        """The slab thickness in mm if `image` is a maximum intensity projection, and otherwise 0."""
        self.cursor_point: Point | None = None
        self.border_visible = False
        self.annotations_visible = True
        self._display_state_by_case: dict[str, DisplayState] = {}
        self._outline_layer, self._frame_layer = CachedLayer(), CachedLayer(is_opaque=True)
        self._revision = 0
        self._painted_preview_key: object = None
        self._painted_crosshair_region = QRegion()
        self._renderer: ImageRenderer | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(160, 160)
        self.setAccessibleName("Image")
        session.view_state.repaint_requested.connect(self._schedule_repaint)
        session.view_state.label_preview_changed.connect(self._repaint_preview)
        session.selection.structure_changed.connect(self._schedule_repaint)
        session.document.changed.connect(self._schedule_repaint)
        session.document.replaced.connect(self._clear_display_states)

    @property
    def image(self) -> Image | None:
        return self._renderer.image if self._renderer else None

    @property
    def display_state(self) -> DisplayState:
        assert self.loaded_image and self.image
        case_id, series = self.loaded_image.place.case, self.loaded_image.series
        if case_id not in self._display_state_by_case:
            state = self._display_state_by_case[case_id] = DisplayState.from_image(
                self.image, series.source_format
            )
            if series.phase_count > 1:
                state.cine_voi_transform = get_header_voi_transform(self.image)
        return self._display_state_by_case[case_id]

    @property
    def viewport(self) -> Viewport:
        assert self.image
        state, size = self.display_state, (self.width(), self.height())
        shape, aspect = self.image.shape, self.image.aspect_ratio
        if (state.viewport.size, state.viewport.shape, state.viewport.aspect) != (size, shape, aspect):
            state.viewport = replace(state.viewport, size=size, shape=shape, aspect=aspect)
        return state.viewport

    @viewport.setter
    def viewport(self, viewport: Viewport) -> None:
        previous, self.display_state.viewport = self.viewport, viewport
        self.update()
        self.viewport_changed.emit(previous)

    @property
    def intensity_mapping(self) -> IntensityMapping:
        assert self.image
        return self.display_state.get_intensity_mapping(self.image)

    @property
    def _accepts_tool(self) -> bool:
        return self.tool is not None and (self.tool.supports_reformats or not self.is_reformat)

    def set_image(self, loaded_image: LoadedImage | None) -> None:
        self.loaded_image = loaded_image
        self.display_image(loaded_image.image if loaded_image else None)

    def display_image(self, image: Image | None, slab_thickness_mm: float = 0.0) -> None:
        """Display `image`, a reformat or a projection, instead of the pixels of `loaded_image`."""
        self._renderer = ImageRenderer(image) if image else None
        self.slab_thickness_mm = slab_thickness_mm
        self.update()

    def set_crosshair(self, orientation: Orientation | None) -> None:
        """Show the crosshair of a pane with `orientation`, or none. Repaint only the lines if they moved."""
        if orientation != (self.crosshair.orientation if self.crosshair else None):
            self.crosshair = None if orientation is None else CrosshairOverlay(self.session, orientation)
            self.update()
        elif self.crosshair and self.image:
            super().update(self._painted_crosshair_region + self.crosshair.compute_region(self.viewport))

    def set_window(self, window: VoiWindow | None) -> None:
        """Select `window` for the current case. None restores the header's window."""
        self.display_state.selected_window = window
        self._apply_mapping_change()

    def toggle_inversion(self) -> None:
        self.display_state.inverted = not self.display_state.inverted
        self._apply_mapping_change()

    def reset_view(self) -> None:
        if self.loaded_image:
            self._display_state_by_case.pop(self.loaded_image.place.case, None)
        self._apply_mapping_change()
        self.view_reset.emit()

    def paint_overlays(self, overlay: OverlayPainter, layers: LayerStack) -> None:
        """Paint `layers` and then the outlines. Screenshots include both, but no other overlay."""
        assert self.loaded_image
        overlay.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        layers.paint_layers(overlay, self.loaded_image.place, is_reformat=self.is_reformat)
        draw_displayed_outlines(overlay, self.list_displayed_outlines(layers))

    def list_displayed_outlines(self, layers: LayerStack) -> list[DisplayedOutline]:
        """Return the visible outlines in the pixels of `image`, except one that a tool or layer replaces."""
        assert self.loaded_image
        session, place = self.session, self.loaded_image.place
        is_selected = self.loaded_image is session.selection.loaded_image
        overrides = session.view_state.label_overrides if is_selected else {}
        edited_key = session.selection.outline_key if self.tool and self.tool.replaces_outline else None
        displayed_outlines = []
        for structure in session.project.structures.list_all():
            key = OutlineKey(structure.id, place)
            if key in (edited_key, layers.covered_outline_key) or not session.view_state.is_structure_visible(
                structure.id
            ):
                continue
            if labels := overrides.get(structure.id):
                displayed_outlines.append(
                    self._style_outline(structure, self._trace_labels(labels, is_accepted=False))
                )
            elif outline := session.project.outlines.get(*key):
                record = session.project.volumes.get_record(key.volume_key)
                has_regions = is_selected and outline.status in UNREVIEWED_STATUSES
                regions = record.uncertain_regions if record and has_regions else ()
                displayed_outlines.append(self._style_outline(structure, outline, Uncertainty(regions)))
        return displayed_outlines

    @override
    def update(self) -> None:  # type: ignore[override]
        """Discard the cached frame, and schedule a repaint."""
        self._revision += 1
        super().update()

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.loaded_image and self._renderer:
                self._paint_image(painter, self.loaded_image, self._renderer)
            else:
                self._paint_placeholder(painter)
            if self.border_visible:
                painter.setPen(QColor(theme.ACCENT if self.tool else theme.BORDER))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5))

    def _paint_image(self, painter: QPainter, loaded_image: LoadedImage, renderer: ImageRenderer) -> None:
        """In the multiplanar layout, cache the frame, since most repaints change only the crosshair."""
        viewport, draw_frame = self.viewport, partial(self._paint_frame, loaded_image, renderer)
        self._paint_cached(self._frame_layer, painter, (self._revision, viewport), draw_frame)
        if self.crosshair:
            self.crosshair.paint_lines(OverlayPainter(painter, viewport))
            self._painted_crosshair_region = self.crosshair.compute_region(viewport)

    def _paint_frame(self, loaded_image: LoadedImage, renderer: ImageRenderer, painter: QPainter) -> None:
        qimage = renderer.render_image(self.viewport, self.intensity_mapping, self.devicePixelRatioF())
        painter.drawImage(0, 0, qimage)
        overlay = OverlayPainter(painter, self.viewport, renderer.image.plane, is_reformat=self.is_reformat)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.layers.paint_layers(overlay, loaded_image.place, is_reformat=self.is_reformat)
        outlines = self.list_displayed_outlines(self.layers)
        self._paint_cached(
            self._outline_layer,
            painter,
            (outlines, overlay.viewport, overlay.plane),
            lambda target: draw_displayed_outlines(
                OverlayPainter(target, overlay.viewport, overlay.plane), outlines
            ),
        )
        section, self._painted_preview_key = self._slice_preview()
        if section:
            draw_label_preview(overlay, self.session, *section)
        draw_review_labels(overlay, {displayed.name: displayed.outline for displayed in outlines})
        if self.tool and self._accepts_tool:
            self.tool.paint_preview(overlay)
        if self.session.redactor.is_enabled:
            self._mask_burned_in_text(overlay, renderer.image)
        if self.annotations_visible:
            self._paint_annotations(painter, loaded_image, renderer.image)

    def _paint_cached(
        self, layer: CachedLayer, painter: QPainter, key: object, draw: Callable[[QPainter], None]
    ) -> None:
        """Use `layer` only in the multiplanar layout."""
        if self.crosshair:
            layer.paint_layer(self, painter, key, draw)
        else:
            draw(painter)

    def _style_outline(
        self, structure: Structure, outline: Outline, uncertainty: Uncertainty = NO_UNCERTAINTY
    ) -> DisplayedOutline:
        session = self.session
        geometry = session.volume_loader.geometry if any(uncertainty) else None
        is_current = structure.id == session.selection.structure_id
        return DisplayedOutline(
            outline,
            structure.name,
            structure.color,
            is_current,
            session.view_state.fill_opacity,
            uncertainty,
            geometry,
        )

    def _trace_labels(self, labels: LabelVolume, *, is_accepted: bool) -> Outline:
        """Return the section of `labels` through this pane, for drawing only. It may have no contours."""
        from wormtrail.core.imaging.boundaries import trace_boundaries  # imports numba

        status = ReviewStatus.ACCEPTED if is_accepted else ReviewStatus.PROPOSED
        return Outline(
            trace_boundaries(*self._slice_labels(labels)), status, OutlineOrigin(OutlineSource.DRAWN)
        )

    def _slice_labels(self, labels: LabelVolume) -> tuple[Mask, tuple[int, int]]:
        """Return the cropped section of `labels` through this pane, and the (x, y) of its first pixel."""
        assert self.loaded_image
        z, y, x = labels.offset
        index = self.loaded_image.place.slice - z
        return labels.mask[index] if 0 <= index < len(labels.mask) else np.zeros((0, 0), np.bool_), (x, y)

    def _slice_preview(self) -> tuple[tuple[Mask, tuple[int, int]] | None, object]:
        """Return the label preview's section through this pane, if any, and a key for its appearance."""
        preview = self.session.view_state.label_preview
        if not (preview and self.image and self.loaded_image is self.session.selection.loaded_image):
            return None, None
        mask, offset = section = self._slice_labels(preview.labels)
        if not mask.any():
            return None, None
        return section, (preview.structure_id, preview.erase, offset, mask.shape, mask.tobytes())

    def _repaint_preview(self) -> None:
        """Skip a pane whose section has not changed, as is usual during a stroke in another pane."""
        if self.tool or self._slice_preview()[1] != self._painted_preview_key:
            self.update()

    def _apply_mapping_change(self) -> None:
        self.update()
        self.intensity_mapping_changed.emit()

    def _schedule_repaint(self) -> None:
        """Call `update` without the signal's arguments, which would select another overload."""
        self.update()

    def _clear_display_states(self) -> None:
        self._display_state_by_case.clear()

    def _mask_burned_in_text(self, overlay: OverlayPainter, image: Image) -> None:
        if box := image.scan_region:
            corners = np.array([(box.left - 0.5, box.top - 0.5), (box.right + 0.5, box.bottom + 0.5)])
            overlay.painter.setClipRegion(QRegion(self.rect()) - overlay.compute_clip_region(corners))
            overlay.painter.fillRect(self.rect(), Qt.GlobalColor.black)
            overlay.painter.setClipping(False)

    def _paint_annotations(self, painter: QPainter, loaded_image: LoadedImage, image: Image) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        corner_annotations.draw_corner_text(
            painter, self.viewport, self._format_corner_lines(loaded_image, image)
        )
        corner_annotations.draw_orientation_and_scale(painter, self.viewport, image)
        if self.crosshair and image.directions:
            orientation = self.crosshair.orientation
            painter.fillRect(0, 0, self.width(), 2, QColor(ORIENTATION_COLORS[orientation]))

    def _format_mode_lines(self) -> list[str]:
        """Return one line for each active display mode that hides or adds content."""
        view_state = self.session.view_state
        structures = self.session.project.structures
        hidden_count = sum(structure_id in structures for structure_id in view_state.hidden_structure_ids)
        hidden_text = f"{format_count(hidden_count, 'structure')} hidden" if hidden_count else ""
        return [
            "Outlines hidden" if view_state.outlines_hidden else hidden_text,
            corner_annotations.format_slab_line(self.slab_thickness_mm),
        ]

    def _format_corner_lines(self, loaded_image: LoadedImage, image: Image) -> list[list[str]]:
        redactor, viewport, series = self.session.redactor, self.viewport, loaded_image.series
        case_name = redactor.format_case_name(self.session.project.cases[loaded_image.place.case])
        pixel_text = format_pixel_value(image, self.cursor_point) if self.cursor_point else ""
        return [
            corner_annotations.format_patient_lines(series.metadata, case_name, redactor.is_enabled),
            corner_annotations.format_study_lines(series, redactor.is_enabled),
            [*self._format_mode_lines(), *corner_annotations.format_position_lines(loaded_image)],
            corner_annotations.format_display_lines(
                image, viewport, self.intensity_mapping, pixel_text, self.display_state.default_orientation
            ),
        ]

    def _get_placeholder_text(self) -> str:
        if self.loaded_image and self.loaded_image.error:
            return self.session.redactor.format_message(self.loaded_image.error.message)
        return "Select a series in the study list."

    def _paint_placeholder(self, painter: QPainter) -> None:
        painter.fillRect(self.rect(), Qt.GlobalColor.black)
        painter.setPen(QColor(theme.MUTED))
        flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
        painter.drawText(self.rect().adjusted(40, 0, -40, 0), flags, self._get_placeholder_text())
