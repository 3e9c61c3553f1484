"""A grid of the current structure's examples, each with a thumbnail and a checkbox that includes it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import override

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QHideEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QAbstractItemView,
    QListWidget,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolTip,
)

from wormtrail.app.session.examples import format_example_name, open_example
from wormtrail.app.session.selection import Selection
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.colors import get_current_color
from wormtrail.app.viewer.outline_thumbnail import OutlineThumbnail
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.escaping import escape_tooltip
from wormtrail.app.widgets.icons import get_icon
from wormtrail.core.errors import WormtrailError
from wormtrail.core.progress import iter_with_progress
from wormtrail.core.project.examples import StoredExample
from wormtrail.core.project.records import ExampleKey
from wormtrail.core.training.outliers import ExampleShape, find_outliers

type _Index = QModelIndex | QPersistentModelIndex

_CELL_SIZE = QSize(86, 102)
_LARGE_CELL_SIZE = QSize(276, 294)
_BADGE_SIZE = 20
_PLACEHOLDER_TEXT = (
    "No examples yet.\n\nOutline this structure on a few studies with a drawing tool, or import outlines. "
    "Three are a good start."
)


@dataclass(frozen=True, eq=False)
class _ExamplePreview:
    thumbnail: OutlineThumbnail
    shape: ExampleShape


class ExampleGallery(QListWidget):
    outliers_changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.examples: list[StoredExample] = []
        self.outlier_reasons: dict[ExampleKey, str] = {}
        self.worker = Worker(self)
        self.cell_size = _CELL_SIZE
        self._preview_by_fingerprint: dict[str, _ExamplePreview] = {}
        self._fingerprints: list[str] = []
        self._analysis_inputs: object = None
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setUniformItemSizes(True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(_CELL_SIZE.height() + 4)
        self.setItemDelegate(_ExampleDelegate(self, session.selection))
        self.setAccessibleName("Examples")
        self.itemActivated.connect(lambda item: open_example(session, self.examples[self.row(item)].key))

    @property
    def selected_examples(self) -> list[StoredExample]:
        return [self.examples[index.row()] for index in self.selectedIndexes()]

    def set_large(self, is_large: bool) -> None:
        self.cell_size = _LARGE_CELL_SIZE if is_large else _CELL_SIZE
        self.doItemsLayout()

    def get_thumbnail(self, row: int) -> OutlineThumbnail | None:
        preview = self._preview_by_fingerprint.get(self._fingerprints[row])
        return preview.thumbnail if preview else None

    def format_tooltip(self, row: int) -> str:
        example = self.examples[row]
        lines = (
            self.item(row).text(),
            "A slice of a volume that is learned in 3D" if example.volume else "",
            "Mirror image" if example.key.mirrored_structure_id else "",
            "" if example.record.included else "Excluded from the prior",
            self.outlier_reasons.get(example.key, ""),
        )
        return escape_tooltip("\n".join(filter(None, lines)))

    def reload_examples(self) -> None:
        """Read the examples from the project, and start the outlier analysis if they have changed."""
        project, structure_id = self._session.project, self._session.selection.structure_id
        previous_keys = [example.key for example in self.examples]
        self.examples = project.examples.list_for_structure(structure_id) if structure_id else []
        self._fingerprints = [example.fingerprint for example in self.examples]
        if previous_keys != [example.key for example in self.examples]:
            scroll_position = self.verticalScrollBar().value()
            self.clear()
            self.addItems([""] * len(self.examples))
            self.doItemsLayout()
            self.verticalScrollBar().setValue(scroll_position)
        analysis_inputs = (self._fingerprints, [(example.key, example.record) for example in self.examples])
        if analysis_inputs != self._analysis_inputs:
            self._analysis_inputs = analysis_inputs
            self._start_analysis()
        for row, example in enumerate(self.examples):
            self.item(row).setText(format_example_name(self._session, example.key))
        self.viewport().update()

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        """Cancel the analysis. The loaded previews stay cached, so `reload_examples` resumes from them."""
        if self.worker.is_busy:
            self.worker.cancel()
            self._analysis_inputs = None

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = event.position().toPoint()
        index = self.indexAt(position)
        is_plain_click = event.button() == Qt.MouseButton.LeftButton and not event.modifiers()
        if not index.isValid() or not is_plain_click:
            super().mousePressEvent(event)
            return
        example = self.examples[index.row()]
        if _get_checkbox_rect(self.visualRect(index)).contains(position):
            self._session.project.examples.set_included(example.key, not example.record.included)
        else:
            super().mousePressEvent(event)
            open_example(self._session, example.key)

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.examples:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(theme.MUTED))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect().adjusted(16, 0, -16, 0), flags, _PLACEHOLDER_TEXT)

    def _start_analysis(self) -> None:
        previews = self._preview_by_fingerprint
        previews = {key: previews[key] for key in self._fingerprints if key in previews}
        self._preview_by_fingerprint = previews
        self.worker.start(
            partial(_analyze_examples, self.examples, dict(previews)),
            self._set_outlier_reasons,
            lambda item: self._add_preview(*item),
        )

    def _add_preview(self, fingerprint: str, preview: _ExamplePreview) -> None:
        self._preview_by_fingerprint[fingerprint] = preview
        self.viewport().update()

    def _set_outlier_reasons(self, outlier_reasons: dict[ExampleKey, str]) -> None:
        self.outlier_reasons = outlier_reasons
        # `examples` may be stale while the gallery is hidden.
        if self.isVisible():
            self.outliers_changed.emit()


def _analyze_examples(
    examples: list[StoredExample], previews: dict[str, _ExamplePreview], task: TaskThread
) -> dict[ExampleKey, str]:
    """Send the previews that are not in `previews`. Return the reason for each damaged example or outlier."""
    reasons, included_shapes = {}, {}
    for stored_example in iter_with_progress(examples, task.report_progress, "Loading the examples"):
        fingerprint = stored_example.fingerprint
        if fingerprint not in previews:
            with suppress(WormtrailError):
                example = stored_example.load()
                previews[fingerprint] = _ExamplePreview(
                    OutlineThumbnail.from_image(example.image, [example.contours], _LARGE_CELL_SIZE.width()),
                    ExampleShape.from_example(example),
                )
                task.send_item((fingerprint, previews[fingerprint]))
        if fingerprint not in previews:
            reasons[stored_example.key] = "Its image in the project is damaged. Remove it and add it again."
        elif stored_example.record.included:
            included_shapes[stored_example.key] = previews[fingerprint].shape
    task.report_progress(0, "Comparing the examples")
    keys = list(included_shapes)
    outliers = find_outliers(list(included_shapes.values()))
    return reasons | {keys[index]: reason for index, reason in outliers.items()}


def _get_thumbnail_rect(cell: QRect) -> QRect:
    return QRect(cell.left() + 3, cell.top() + 3, cell.width() - 6, cell.width() - 6)


def _get_checkbox_rect(cell: QRect) -> QRect:
    return QRect(_get_thumbnail_rect(cell).topLeft(), QSize(_BADGE_SIZE, _BADGE_SIZE))


class _ExampleDelegate(QStyledItemDelegate):
    def __init__(self, gallery: ExampleGallery, selection: Selection) -> None:
        super().__init__(gallery)
        self._gallery, self._selection = gallery, selection
        self._checkbox_icons = {
            True: get_icon("checkbox-marked", theme.ACCENT),
            False: get_icon("checkbox-blank-outline"),
        }
        self._warning_icon = get_icon("alert", theme.WARNING)
        self._mirror_icon = get_icon("flip-horizontal")

    @override
    def helpEvent(
        self, event: QHelpEvent, view: QAbstractItemView, option: QStyleOptionViewItem, index: _Index
    ) -> bool:
        if index.isValid():
            QToolTip.showText(event.globalPos(), self._gallery.format_tooltip(index.row()), view)
        return index.isValid()

    @override
    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return self._gallery.cell_size

    @override
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        cell, example = option.rect, self._gallery.examples[index.row()]
        rect = _get_thumbnail_rect(cell)
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(cell, QColor(theme.SELECTED))
        painter.fillRect(rect, QColor("black"))
        if thumbnail := self._gallery.get_thumbnail(index.row()):
            painter.setOpacity(1 if example.record.included else 0.3)
            thumbnail.paint(painter, QRectF(rect), [get_current_color(self._selection)])
            painter.setOpacity(1)
        is_displayed = example.key.place == self._selection.place
        if is_displayed:
            painter.setPen(QPen(QColor(theme.TEXT), 1.5))
            painter.drawRect(rect)
        self._paint_badges(painter, cell, example)
        caption_rect = QRect(rect.left(), rect.bottom() + 1, rect.width(), cell.bottom() - rect.bottom())
        caption = option.fontMetrics.elidedText(
            index.data(), Qt.TextElideMode.ElideLeft, caption_rect.width()
        )
        painter.setPen(QColor(theme.TEXT if is_displayed else theme.MUTED))
        painter.drawText(caption_rect, Qt.AlignmentFlag.AlignCenter, caption)
        painter.restore()

    def _paint_badges(self, painter: QPainter, cell: QRect, example: StoredExample) -> None:
        checkbox_rect = _get_checkbox_rect(cell)
        offset = _get_thumbnail_rect(cell).width() - _BADGE_SIZE
        badges = [(self._checkbox_icons[example.record.included], checkbox_rect)]
        if example.key in self._gallery.outlier_reasons:
            badges.append((self._warning_icon, checkbox_rect.translated(offset, 0)))
        if example.key.mirrored_structure_id:
            badges.append((self._mirror_icon, checkbox_rect.translated(0, offset)))
        for icon, rect in badges:
            painter.fillRect(rect, QColor(0, 0, 0, 150))
            icon.paint(painter, rect.adjusted(1, 1, -1, -1))
