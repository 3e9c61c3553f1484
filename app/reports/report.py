"""The sections of a case's report, rendered as page images or a PDF. Rendering is safe in any thread."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from html import escape
from importlib.metadata import version
from itertools import batched

from PySide6.QtCore import QBuffer, QMarginsF, QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QPageSize, QPainter, QPdfWriter

from wormtrail.app.reports.content import MAX_KEY_QUANTITY_COUNT, KeyResult
from wormtrail.app.reports.curve_painting import paint_volume_curve
from wormtrail.app.reports.formatting import PRINT_COLORS, create_print_font, format_measurements_html
from wormtrail.app.reports.key_images import KeyImage
from wormtrail.app.reports.layout import (
    BODY_RECT,
    PAGE_SIZE,
    Block,
    compute_column_width,
    create_spacer,
    create_text_block,
    join_horizontally,
    join_vertically,
    paginate_blocks,
)
from wormtrail.app.widgets.bullseye import DIASTOLIC_THICKNESS_SCALE, THICKENING_SCALE, paint_bullseye
from wormtrail.core.measure.quantities import MeasurementGroup
from wormtrail.core.measure.volume_curve import VolumeCurve
from wormtrail.core.measure.wall_thickness import WallSegments
from wormtrail.core.project.state import ReportSignature

_RESEARCH_USE_STATEMENT = "For research use only. Wormtrail is not a certified medical device."
_PROVISIONAL_STATEMENT = "Provisional: the outlines need review."
_PLOT_HEIGHT = 205
_TABLE_GAP = 28
# The maximum length of one block of the user's text, in characters, so that it fits on a page.
_MAX_PARAGRAPH_LENGTH = 2000


@dataclass(frozen=True)
class Report:
    """All strings are plain text. The `heading` of each method has one line for the case and the study."""

    key_results: Sequence[KeyResult]
    key_images: Sequence[KeyImage]
    colors_by_name: Mapping[str, str]
    curve: tuple[VolumeCurve, str] | None
    """The volume curve and the name of its structure."""
    wall_segments: WallSegments | None
    conventions: Sequence[str]
    groups: Sequence[MeasurementGroup]
    notes: Sequence[str]
    """The caveats on the case, which are shown under the heading."""
    is_provisional: bool

    def render_preview(
        self, heading: Sequence[str], signature: ReportSignature, scale: float
    ) -> list[QImage]:
        """Return an image of each page, with `scale` pixels per page unit."""
        images = []
        for page in self._create_pages(heading, signature):
            images.append(image := QImage((PAGE_SIZE * scale).toSize(), QImage.Format.Format_RGB32))
            image.fill(Qt.GlobalColor.white)
            with QPainter(image) as painter:
                painter.scale(scale, scale)
                _paint_page(painter, page)
        return images

    def render_pdf(self, heading: Sequence[str], signature: ReportSignature) -> bytes:
        buffer = QBuffer()
        buffer.open(QBuffer.OpenModeFlag.WriteOnly)
        writer = QPdfWriter(buffer)
        writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
        writer.setPageMargins(QMarginsF())
        writer.setResolution(96)
        writer.setTitle("Measurement report")
        writer.setCreator("Wormtrail")
        with QPainter(writer) as painter:
            for index, page in enumerate(self._create_pages(heading, signature)):
                if index:
                    writer.newPage()
                _paint_page(painter, page)
        return bytes(buffer.data().data())

    def _create_pages(self, heading: Sequence[str], signature: ReportSignature) -> list[Block]:
        """Return the pages with their footers. The full measurements follow the signed summary."""
        summary_blocks = [
            *self._iter_header_blocks(heading),
            *map(_create_key_result_block, self.key_results),
            *self._iter_figure_blocks(),
            *_iter_signature_blocks(signature),
            *_iter_section_blocks("Conventions", [_create_paragraph(text, 10) for text in self.conventions]),
        ]
        width = compute_column_width(2, _TABLE_GAP)
        tables = [
            create_text_block(format_measurements_html(g, PRINT_COLORS), width, 11) for g in self.groups
        ]
        rows = [join_horizontally(pair, width, _TABLE_GAP) for pair in batched(tables, 2, strict=False)]
        table_blocks = [*_iter_section_blocks("Detailed measurements", rows)]
        summary_pages, table_pages = paginate_blocks(summary_blocks), paginate_blocks(table_blocks)
        # The tables share the summary's last page only if all of them fit.
        bodies = paginate_blocks([*summary_pages, *table_pages])
        return [
            join_vertically(
                body,
                create_spacer(BODY_RECT.height() - body.height + 8),
                self._create_footer(heading[0], number, len(bodies)),
            )
            for number, body in enumerate(bodies, 1)
        ]

    def _iter_header_blocks(self, heading: Sequence[str]) -> Iterator[Block]:
        subtitle = " · ".join(escape(line) for line in heading if line)
        yield create_text_block(f"<span style='font-size: 22px'>Measurement report</span><br>{subtitle}")
        if self.is_provisional:
            yield create_text_block(
                _colorize(f"<b>{_PROVISIONAL_STATEMENT}</b>", PRINT_COLORS.warning), font_size=14
            )
        if self.notes:
            yield create_text_block(
                _colorize(escape(" ".join(self.notes)), PRINT_COLORS.warning), font_size=10
            )
        yield create_spacer(6)

    def _iter_figure_blocks(self) -> Iterator[Block]:
        widths = [key_image.image.deviceIndependentSize().width() for key_image in self.key_images]
        width = widths[0] if len(widths) == 1 else compute_column_width(2)
        yield create_spacer(8)
        for row in batched(self.key_images, 2, strict=False):
            height = max(key_image.image.deviceIndependentSize().height() for key_image in row)
            yield join_horizontally([_create_image_block(image, width, height) for image in row], width)
        if self.key_images:
            legend = " &nbsp; ".join(
                f"{_colorize('■', color)}&nbsp;{escape(name)}" for name, color in self.colors_by_name.items()
            )
            suffix = " &nbsp; A dashed outline is not reviewed." if self.is_provisional else ""
            yield create_text_block(legend + suffix, font_size=10)
        if self.curve:
            yield join_vertically(create_spacer(8), _create_plot_block(*self.curve, self.wall_segments))

    def _create_footer(self, case_line: str, page_number: int, page_count: int) -> Block:
        statement = f"<b>{_RESEARCH_USE_STATEMENT}</b>"
        if self.is_provisional:
            statement += f" {_colorize(_PROVISIONAL_STATEMENT, PRINT_COLORS.warning)}"
        details = (
            f"{escape(case_line)} · Wormtrail {version('wormtrail')} · {date.today()} · "
            f"Page {page_number} of {page_count}"
        )
        html = f"{statement}<br>{_colorize(details, PRINT_COLORS.muted)}"
        return join_vertically(_create_rule(), create_text_block(html, font_size=10))


def _paint_page(painter: QPainter, page: Block) -> None:
    painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
    painter.setFont(create_print_font(9))
    page.paint_at(painter, BODY_RECT.left(), BODY_RECT.top())


def _colorize(html: str, color: str) -> str:
    return f"<font color='{escape(color)}'>{html}</font>"


def _create_rule() -> Block:
    return Block(
        5, lambda painter: painter.fillRect(QRectF(0, 0, BODY_RECT.width(), 0.7), PRINT_COLORS.gridline)
    )


def _create_paragraph(text: str, font_size: int = 12) -> Block:
    html = f"<span style='white-space: pre-wrap'>{escape(text) or '&nbsp;'}</span>"
    return create_text_block(html, font_size=font_size)


def _iter_section_blocks(title: str, blocks: Sequence[Block]) -> Iterator[Block]:
    """Yield the nonempty `blocks`. The first is joined to `title`, so that no page ends with a title."""
    heading = create_text_block(f"<b>{title}</b>", font_size=13)
    yield join_vertically(create_spacer(12), heading, _create_rule(), blocks[0])
    yield from blocks[1:]


def _create_key_result_block(result: KeyResult) -> Block:
    title = f"<b>{escape(result.title)}</b>"
    if result.is_provisional:
        title += f" &nbsp; {_colorize('provisional', PRINT_COLORS.warning)}"
    blocks, width = [_create_rule(), create_text_block(title)], compute_column_width(MAX_KEY_QUANTITY_COUNT)
    if cells := [
        create_text_block(
            f"<span style='font-size: 20px'>{escape(quantity.text)}</span><br>"
            + _colorize(escape(quantity.title), PRINT_COLORS.muted),
            width,
            10,
        )
        for quantity in result.quantities
    ]:
        blocks.append(join_horizontally(cells, width))
    for group in result.groups:
        if group.unavailable_reason:
            reason = escape(f"No {group.title.lower()}: {group.unavailable_reason}")
            blocks.append(create_text_block(_colorize(reason, PRINT_COLORS.warning), font_size=11))
    return join_vertically(*blocks, create_spacer(6))


def _create_image_block(key_image: KeyImage, width: float, height: float) -> Block:
    """Center the image on a black tile of `width` by `height`, above its caption."""

    def paint_tile(painter: QPainter) -> None:
        tile_rect, rect = (
            QRectF(0, 0, width, height),
            QRectF(QPointF(), key_image.image.deviceIndependentSize()),
        )
        rect.moveCenter(tile_rect.center())
        painter.fillRect(tile_rect, Qt.GlobalColor.black)
        painter.drawImage(rect, key_image.image)

    blocks = [Block(height + 2, paint_tile)]
    if key_image.caption:
        blocks.append(create_text_block(_colorize(escape(key_image.caption), PRINT_COLORS.muted), width, 10))
    return join_vertically(*blocks, create_spacer(4))


def _create_plot_block(curve: VolumeCurve, name: str, segments: WallSegments | None) -> Block:
    """Return the volume curve of the structure `name`, beside the bullseye plots of `segments`."""
    width = compute_column_width(3)

    def paint_plots(painter: QPainter) -> None:
        rect = QRectF(0, 0, width if segments else BODY_RECT.width(), _PLOT_HEIGHT)
        if segments:
            for column, values, scale in (
                (1, segments.diastolic_mm, DIASTOLIC_THICKNESS_SCALE),
                (2, segments.thickening_percent, THICKENING_SCALE),
            ):
                column_rect = rect.translated(column * BODY_RECT.width() / 3, 0)
                paint_bullseye(painter, column_rect, values, scale, PRINT_COLORS.text)
        paint_volume_curve(painter, rect, curve, name)

    return Block(_PLOT_HEIGHT, paint_plots)


def _iter_signature_blocks(signature: ReportSignature) -> Iterator[Block]:
    if comments := signature.comments.strip():
        paragraphs = [
            paragraph
            for line in comments.splitlines()
            for paragraph in textwrap.wrap(line, _MAX_PARAGRAPH_LENGTH) or [""]
        ]
        yield from _iter_section_blocks("Comments", [*map(_create_paragraph, paragraphs)])
    width = compute_column_width(2)
    blank = _colorize("_" * 36, PRINT_COLORS.gridline)
    author = f"<b>{escape(signature.author)}</b>" if signature.author else blank
    fields = [create_text_block(html, width) for html in (f"Reported by {author}", f"Signature {blank}")]
    yield join_vertically(create_spacer(20), join_horizontally(fields, width))
