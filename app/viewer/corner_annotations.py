"""The corner text, the orientation labels and the scale bar."""

import numpy as np
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from wormtrail.app.viewer.overlay import TEXT_BACKGROUND, draw_text_with_background
from wormtrail.app.viewer.readouts import compute_orientation_labels, compute_scale_bar, format_number
from wormtrail.app.viewer.viewport import ViewOrientation, Viewport
from wormtrail.app.viewer.windowing import IntensityMapping
from wormtrail.core.model.image import Image, VoiWindow
from wormtrail.core.model.series import Series, SeriesMetadata, SourceFormat
from wormtrail.core.workflows.images import LoadedImage

_Align = Qt.AlignmentFlag
_CORNER_ALIGNMENTS = (
    _Align.AlignTop | _Align.AlignLeft,
    _Align.AlignTop | _Align.AlignRight,
    _Align.AlignBottom | _Align.AlignLeft,
    _Align.AlignBottom | _Align.AlignRight,
)
_EDGE_ALIGNMENTS = (
    _Align.AlignLeft | _Align.AlignVCenter,
    _Align.AlignTop | _Align.AlignHCenter,
    _Align.AlignRight | _Align.AlignVCenter,
    _Align.AlignBottom | _Align.AlignHCenter,
)
_TEXT_COLOR = "#d3dce8"
_ORIENTATION_COLOR = "#9fd2ff"
_MARGIN_PX = 8


def join_nonempty(*items: object, separator: str = "  ") -> str:
    """Join the truthy `items` into one line, collapsing the whitespace and line breaks within each."""
    return separator.join(" ".join(str(item).split()) for item in items if item)


def format_patient_lines(metadata: SeriesMetadata, case_name: str, identity_hidden: bool) -> list[str]:
    """Return the patient's name, ID, birth date and sex, or `case_name` if they are hidden or absent."""
    if identity_hidden or not (metadata.patient_name or metadata.patient_id):
        return [join_nonempty(case_name)]
    identifiers = dict.fromkeys((join_nonempty(metadata.patient_name), join_nonempty(metadata.patient_id)))
    return [*identifiers, join_nonempty(metadata.birth_date, metadata.sex)]


def format_study_lines(series: Series, identity_hidden: bool) -> list[str]:
    """Describe the study and series. With `identity_hidden`, return only the modality and view position."""
    metadata = series.metadata
    if identity_hidden or series.source_format is not SourceFormat.DICOM:
        return [join_nonempty(metadata.modality, metadata.view_position)]
    view_position = "" if metadata.view_position in metadata.description.split() else metadata.view_position
    return [
        join_nonempty(metadata.institution),
        join_nonempty(metadata.study_date, metadata.study_description),
        join_nonempty(metadata.modality, view_position, metadata.description),
    ]


def get_phase_label(series: Series) -> str:
    return "Phase" if series.slice_count > 1 else "Frame"


def format_position_lines(loaded_image: LoadedImage) -> list[str]:
    """Describe the image's position in its series, and its dimensions. Inapplicable lines are empty."""
    series, (slice_index, phase_index) = loaded_image.series, loaded_image.place.image_index
    info, metadata = series.grid[slice_index][phase_index], series.metadata
    series_text = "" if metadata.series_number is None else f"Series {metadata.series_number}"
    instance_text = f"Image {info.instance_number}" if info and info.instance_number is not None else ""
    phase_text = f"{get_phase_label(series)} {phase_index + 1} / {series.phase_count}"
    time_text = f"{info.time_ms:.0f} ms" if info and info.time_ms is not None else ""
    thickness_text = f"{metadata.thickness_mm:.3g} mm thick" if metadata.thickness_mm else ""
    return [
        join_nonempty(series_text, instance_text),
        f"Slice {slice_index + 1} / {series.slice_count}" if series.slice_count > 1 else "",
        join_nonempty(phase_text, time_text) if series.phase_count > 1 else "",
        join_nonempty(f"{series.column_count} \N{MULTIPLICATION SIGN} {series.row_count}", thickness_text),
    ]


def format_slab_line(thickness_mm: float) -> str:
    return f"MIP {thickness_mm:g} mm" if thickness_mm else ""


def format_display_lines(
    image: Image,
    viewport: Viewport,
    mapping: IntensityMapping,
    pixel_text: str,
    default_orientation: ViewOrientation,
) -> list[str]:
    """Return `pixel_text`, a line for the orientation, inversion and zoom, and a line for the window."""
    inversion_text = "Inverted" if mapping.inverted != image.inverted else ""
    view_text = join_nonempty(
        _describe_orientation(viewport.orientation, default_orientation),
        inversion_text,
        f"Zoom {viewport.zoom:.0%}",
    )
    window = mapping.voi_transform
    if not isinstance(window, VoiWindow):
        return [pixel_text, view_text, "Header LUT"]
    window_text = f"W {format_number(window.width)}  L {format_number(window.center)}"
    return [pixel_text, view_text, join_nonempty(window.name, window_text)]


def draw_corner_text(painter: QPainter, viewport: Viewport, lines_by_corner: list[list[str]]) -> None:
    """Draw `lines_by_corner`, which is ordered top left, top right, bottom left, bottom right."""
    text_area, metrics = _get_text_area(viewport), painter.fontMetrics()
    max_width = int(text_area.width() / 2 - 24)
    for alignment, lines in zip(_CORNER_ALIGNMENTS, lines_by_corner, strict=True):
        elided = [metrics.elidedText(line, Qt.TextElideMode.ElideRight, max_width) for line in lines if line]
        is_top = bool(alignment & _Align.AlignTop)
        for index, line in enumerate(elided if is_top else reversed(elided)):
            offset = index * metrics.height() * (1 if is_top else -1)
            draw_text_with_background(painter, text_area.translated(0, offset), alignment, line, _TEXT_COLOR)


def draw_orientation_and_scale(painter: QPainter, viewport: Viewport, image: Image) -> None:
    """Draw the orientation labels if `image` has directions, and the scale bar if it has a spacing."""
    text_area = _get_text_area(viewport)
    if labels := compute_orientation_labels(image, viewport):
        for alignment, label in zip(_EDGE_ALIGNMENTS, labels, strict=True):
            draw_text_with_background(painter, text_area, alignment, label, _ORIENTATION_COLOR)
    if scale_bar := compute_scale_bar(image, viewport):
        _draw_scale_bar(painter, text_area, *scale_bar)


def _describe_orientation(orientation: ViewOrientation, default_orientation: ViewOrientation) -> str:
    """Describe `orientation` relative to `default_orientation`, which includes the radiological flip."""
    if orientation == default_orientation:
        return ""
    return "Mirrored" if np.linalg.det(orientation) * np.linalg.det(default_orientation) < 0 else "Rotated"


def _draw_scale_bar(painter: QPainter, text_area: QRectF, length_px: float, text: str) -> None:
    metrics, center_x = painter.fontMetrics(), text_area.center().x()
    left, right = center_x - length_px / 2, center_x + length_px / 2
    y = text_area.bottom() - metrics.height() - 7
    width, height = max(length_px, metrics.horizontalAdvance(text)) + 10, metrics.height() + 10
    background = QRectF(center_x - width / 2, y + 4 - height, width, height)
    painter.fillRect(background, TEXT_BACKGROUND)
    painter.setPen(QPen(QColor(_TEXT_COLOR), 1.2))
    painter.drawLines([QLineF(left, y, right, y), *(QLineF(x, y - 4, x, y) for x in (left, right))])
    painter.drawText(background, _Align.AlignTop | _Align.AlignHCenter, text)


def _get_text_area(viewport: Viewport) -> QRectF:
    return QRectF(0, 0, *viewport.size).adjusted(_MARGIN_PX, _MARGIN_PX, -_MARGIN_PX, -_MARGIN_PX)
