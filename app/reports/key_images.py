"""Rendering the key images of a report. It needs no widget, and is safe in any thread."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QSize
from PySide6.QtGui import QColor, QImage, QPainter

from wormtrail.app.reports.content import Summaries, format_position
from wormtrail.app.reports.formatting import create_print_font
from wormtrail.app.viewer import corner_annotations
from wormtrail.app.viewer.canvas import DisplayState
from wormtrail.app.viewer.image_rendering import ImageRenderer
from wormtrail.app.viewer.measurement_rendering import (
    compute_ratio_annotation,
    draw_caliper,
    draw_diameters,
)
from wormtrail.app.viewer.outline_rendering import draw_outline
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.readouts import format_angle, format_length
from wormtrail.app.viewer.screenshot import get_scan_bounds
from wormtrail.app.viewer.viewport import IDENTITY_ORIENTATION, ViewOrientation, Viewport
from wormtrail.app.viewer.windowing import compute_crop_window
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.boundaries import trace_boundaries
from wormtrail.core.imaging.reslice import reslice_mask
from wormtrail.core.imaging.surface import extract_surface
from wormtrail.core.imaging.surface_rendering import Camera, ColoredSurface, render_surfaces
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.quantities import has_unreviewed_outlines
from wormtrail.core.measure.ventricle import VentricleAnalysis
from wormtrail.core.model.image import Image
from wormtrail.core.model.interior import find_interior_voxels
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.outline_voxels import rasterize_slices
from wormtrail.core.model.reformat import Reformatter
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.model.view_state import MultiplanarState, Orientation
from wormtrail.core.model.volume import Volume, is_volume
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.project.records import Caliper

_TILE_SIZE = QSize(340, 240)
"""The maximum size of one of several key images, in page units."""
_SINGLE_TILE_SIZE = QSize(690, 470)
_PIXEL_RATIO = 3
_MAX_IMAGE_COUNT = 4
_MAX_TRIANGLE_COUNT = 120_000
# A crop has this margin around the outlines, as a fraction of their longer side.
_CROP_MARGIN_FRACTION = 0.12
_CINE_CROP_MARGIN_FRACTION = 0.35
# The minimum side of a crop, as a fraction of the image's side.
_MIN_CROP_FRACTION = 0.4
_DISPLAY_ORDER = (Orientation.AXIAL, Orientation.CORONAL, Orientation.SAGITTAL)


class KeyImage(NamedTuple):
    image: QImage
    """Its device-independent size is in page units."""
    caption: str


def select_cardiac_images(analyses: Sequence[VentricleAnalysis]) -> dict[ImageIndex, str]:
    """Return the titles of a mid-ventricular slice in both phases of the first valid analysis, if any."""
    if (cycle := next((analysis.cycle for analysis in analyses if not analysis.error), None)) is None:
        return {}
    slice_indices = min(cycle.diastole.slice_indices, cycle.systole.slice_indices, key=len)
    z = slice_indices[len(slice_indices) // 2]
    return {(z, cycle.diastole.phase): "End-diastole", (z, cycle.systole.phase): "End-systole"}


@dataclass(frozen=True)
class KeyImageRenderer:
    case_input: MeasurementInput
    summaries: Summaries
    cardiac_titles: dict[ImageIndex, str]
    """The result of `select_cardiac_images`."""
    calipers: Sequence[Caliper]
    display_state: DisplayState

    def render_key_images(self, progress: ProgressCallback) -> list[KeyImage]:
        """Return a ventricle's end-diastole and end-systole, a volume's planes, or the largest outlines.

        Raises `WormtrailError` if an image cannot be loaded.
        """
        series = self.case_input.series
        if self.cardiac_titles:
            return self._render_heart()
        titles = {summary.key_image_index: "" for summary in self.summaries.values()}
        if series.phase_count == 1 and is_volume(series):
            labels = self._rasterize_structures()
            if any(len(volume.mask) > 1 for volume in labels.values()):
                return self._render_volume(Volume.from_series(series, 0, progress), labels)
        return self._render_slices(dict(list(titles.items())[:_MAX_IMAGE_COUNT]))

    def _render_heart(self) -> list[KeyImage]:
        """Render both phases in one window: the user's, or else one that is fitted to the heart."""
        images = [self.case_input.series.image(*index) for index in self.cardiac_titles]
        bounds = _compute_crop(images[0], self._list_contours(self.cardiac_titles), _CROP_MARGIN_FRACTION)
        window = self.display_state.selected_window or compute_crop_window(images, bounds)
        renderer = replace(self, display_state=replace(self.display_state, selected_window=window))
        return renderer._render_slices(self.cardiac_titles)

    def _list_contours(self, indices: Iterable[ImageIndex]) -> list[Contour]:
        outlines = (outline for index in indices for outline in self._get_outlines_at(index).values())
        return [contour for outline in outlines for contour in outline.contours]

    def _rasterize_structures(self) -> dict[MeasuredStructure, LabelVolume]:
        return {
            structure: labels
            for structure in self.summaries
            if (outlines := self.case_input.get_included_outlines(structure, 0))
            and (labels := rasterize_slices(outlines, self.case_input.series.shape)).voxel_count
        }

    def _get_outlines_at(self, index: ImageIndex) -> dict[MeasuredStructure, Outline]:
        return {
            structure: structure.outlines[index]
            for structure in self.summaries
            if index in structure.outlines
        }

    def _render_slices(self, titles: dict[ImageIndex, str]) -> list[KeyImage]:
        """Render the acquired images in `titles`. Images of one slice share one crop."""
        series, key_images = self.case_input.series, []
        max_size = _TILE_SIZE if len(titles) > 1 else _SINGLE_TILE_SIZE
        margin_fraction = _CINE_CROP_MARGIN_FRACTION if series.slice_count > 1 else _CROP_MARGIN_FRACTION
        for index, title in titles.items():
            image = series.image(*index)
            contours = self._list_contours(other for other in titles if other[0] == index[0])
            is_tomogram = series.phase_count == 1 and series.slice_count > 1
            box = get_scan_bounds(image) if is_tomogram else _compute_crop(image, contours, margin_fraction)
            caption = format_position(self.case_input, index, title)
            key_images.append(KeyImage(self._render_slice(image, index, box, max_size), caption))
        return key_images

    def _render_slice(self, image: Image, index: ImageIndex, box: FloatArray, max_size: QSize) -> QImage:
        viewport = _create_viewport(image, box, self.display_state.viewport.orientation, max_size)
        frame = self._render_frame(image, image, viewport, self._get_outlines_at(index))
        with QPainter(frame) as painter:
            overlay = _create_overlay(painter, viewport)
            if annotation := compute_ratio_annotation(self.case_input):
                draw_diameters(overlay, *annotation)
            for caliper in self.calipers:
                if (caliper.slice, caliper.phase) == index:
                    points = np.array(caliper.points)
                    format_value = format_angle if len(points) > 2 else format_length
                    draw_caliper(overlay, points, format_value(image, points))
        return frame

    def _render_volume(self, volume: Volume, labels: dict[MeasuredStructure, LabelVolume]) -> list[KeyImage]:
        """Render three planes through a central voxel of the first structure, and all surfaces."""
        geometry = volume.geometry
        voxels = find_interior_voxels(next(iter(labels.values())), geometry)
        center = voxels[np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).argmin()]
        state = MultiplanarState.from_slice(geometry, 0).move_cursor(geometry.voxel_to_patient(center))
        index = state.slice_index, 0
        acquired_image = self.case_input.series.image(*index)
        reformatter, key_images = Reformatter(volume, acquired_image.scan_region), []
        for orientation in _DISPLAY_ORDER:
            title = orientation.name.capitalize() if acquired_image.directions else ""
            if orientation is state.grid.acquired_orientation:
                frame = self._render_slice(acquired_image, index, get_scan_bounds(acquired_image), _TILE_SIZE)
                key_images.append(KeyImage(frame, format_position(self.case_input, index, title)))
                continue
            image = reformatter.get_image(state, orientation, acquired_image)
            viewport = _create_viewport(image, get_scan_bounds(image), IDENTITY_ORIENTATION, _TILE_SIZE)
            outlines = {
                structure: self._trace_section(structure, mask, geometry, image)
                for structure, mask in labels.items()
            }
            frame = self._render_frame(image, acquired_image, viewport, outlines)
            key_images.append(KeyImage(frame, f"{title} reformat" if title else "Reformat"))
        caption = "Surface, anterior view" if acquired_image.directions else "Surface"
        return [*key_images, KeyImage(_render_surfaces(labels, geometry), caption)]

    def _trace_section(
        self, structure: MeasuredStructure, labels: LabelVolume, geometry: VolumeGeometry, image: Image
    ) -> Outline:
        assert image.plane
        section = reslice_mask(labels.mask, labels.offset, geometry, image.plane, image.shape)
        is_unreviewed = has_unreviewed_outlines(self.case_input.get_included_outlines(structure, 0).values())
        status = ReviewStatus.PROPOSED if is_unreviewed else ReviewStatus.ACCEPTED
        return Outline(trace_boundaries(*section), status, OutlineOrigin(OutlineSource.DRAWN))

    def _render_frame(
        self,
        image: Image,
        acquired_image: Image,
        viewport: Viewport,
        outlines: dict[MeasuredStructure, Outline],
    ) -> QImage:
        """Render `image` in the window of `acquired_image`, with `outlines`, orientation and scale."""
        mapping = self.display_state.get_intensity_mapping(acquired_image)
        frame = ImageRenderer(image).render_image(viewport, mapping, _PIXEL_RATIO)
        with QPainter(frame) as painter:
            overlay = _create_overlay(painter, viewport)
            for structure, outline in outlines.items():
                draw_outline(overlay, outline, structure.color, is_current=False)
            corner_annotations.draw_orientation_and_scale(painter, viewport, image)
        return frame


def _create_overlay(painter: QPainter, viewport: Viewport) -> OverlayPainter:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setFont(create_print_font(10))
    return OverlayPainter(painter, viewport)


def _compute_crop(image: Image, contours: Iterable[Contour], margin_fraction: float) -> FloatArray:
    """Return the (2, 2) corners of the anatomy around `contours`. Image margins can hold burned-in names."""
    bounds = get_scan_bounds(image)
    points = np.concatenate([*contours] or [bounds]).clip(*bounds)
    extent, image_extent = np.ptp(points, axis=0), np.ptp(bounds, axis=0)
    size = np.maximum(extent + 2 * margin_fraction * extent.max(), _MIN_CROP_FRACTION * image_extent)
    center = points.min(axis=0) + extent / 2
    return np.array([center - size / 2, center + size / 2]).clip(*bounds)


def _create_viewport(
    image: Image, box: FloatArray, orientation: ViewOrientation, max_size: QSize
) -> Viewport:
    """Create the largest viewport within `max_size` that shows exactly `box`."""
    extent = np.abs(orientation) @ ((box[1] - box[0]) * (1, image.aspect_ratio))
    scale = (np.array([max_size.width(), max_size.height()]) / extent).min()
    width, height = np.maximum(extent * scale, 1).astype(int).tolist()
    return Viewport((width, height), image.shape, image.aspect_ratio, orientation).fit_box(box[0], box[1])


def _render_surfaces(labels: dict[MeasuredStructure, LabelVolume], geometry: VolumeGeometry) -> QImage:
    surfaces = []
    for structure, volume in labels.items():
        color = QColor(structure.color)
        surface = extract_surface(volume.mask, volume.offset, geometry, _MAX_TRIANGLE_COUNT)
        surfaces.append(ColoredSurface.from_color(surface, (color.red(), color.green(), color.blue())))
    vertices = np.concatenate([colored.surface.vertices for colored in surfaces])
    width_mm, _, height_mm = extent_mm = np.ptp(vertices, axis=0)
    radius_mm = 0.55 * max(height_mm, width_mm * _TILE_SIZE.height() / _TILE_SIZE.width())
    camera, size = Camera(vertices.min(axis=0) + extent_mm / 2, radius_mm), _TILE_SIZE * _PIXEL_RATIO
    pixels = render_surfaces(surfaces, camera, (size.width(), size.height())).pixels
    frame = QImage(pixels.data, size.width(), size.height(), QImage.Format.Format_RGB32).copy()
    frame.setDevicePixelRatio(_PIXEL_RATIO)
    return frame
