"""Blocks of text and graphics, and their distribution over A4 pages. Lengths are in page units."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QRectF, QSizeF
from PySide6.QtGui import QPainter, QTextDocument

from wormtrail.app.reports.formatting import PRINT_COLORS, create_print_font

PAGE_SIZE = QSizeF(794, 1123)
"""A4 in page units, of which there are 96 per inch."""
BODY_RECT = QRectF(52, 40, 690, 1015)
_COLUMN_GAP = 10


@dataclass(frozen=True)
class Block:
    """A rectangle of content that is never split between pages. `paint` draws it at the painter's origin."""

    height: float
    paint: Callable[[QPainter], None]

    def paint_at(self, painter: QPainter, left: float, top: float) -> None:
        painter.save()
        painter.translate(left, top)
        self.paint(painter)
        painter.restore()


def create_text_block(html: str, width: float = BODY_RECT.width(), font_size: int = 12) -> Block:
    document = QTextDocument()
    document.setDefaultFont(create_print_font(font_size))
    document.setDocumentMargin(0)
    document.setHtml(f"<div style='color: {PRINT_COLORS.text}'>{html}</div>")
    document.setTextWidth(width)
    return Block(document.size().height(), document.drawContents)


def create_spacer(height: float) -> Block:
    return Block(height, lambda _: None)


def compute_column_width(column_count: int, gap: float = _COLUMN_GAP) -> float:
    return (BODY_RECT.width() + gap) / column_count - gap


def join_horizontally(blocks: Sequence[Block], column_width: float, gap: float = _COLUMN_GAP) -> Block:
    def paint_columns(painter: QPainter) -> None:
        for index, block in enumerate(blocks):
            block.paint_at(painter, index * (column_width + gap), 0)

    return Block(max(block.height for block in blocks), paint_columns)


def join_vertically(*blocks: Block) -> Block:
    def paint_rows(painter: QPainter) -> None:
        top = 0.0
        for block in blocks:
            block.paint_at(painter, 0, top)
            top += block.height

    return Block(sum(block.height for block in blocks), paint_rows)


def paginate_blocks(blocks: Iterable[Block]) -> list[Block]:
    """Return one block for each page, filled in order up to the height of `BODY_RECT`."""
    pages: list[list[Block]] = [[]]
    page_height = 0.0
    for block in blocks:
        if pages[-1] and page_height + block.height > BODY_RECT.height():
            pages.append([])
            page_height = 0.0
        pages[-1].append(block)
        page_height += block.height
    return [join_vertically(*page) for page in pages]
