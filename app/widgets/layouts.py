"""Box layouts with the application's standard spacing."""

from PySide6.QtWidgets import QBoxLayout, QHBoxLayout, QLayout, QVBoxLayout, QWidget

type _LayoutItem = QWidget | QLayout | None

_SPACING_PX = 6


def create_row(*items: _LayoutItem) -> QHBoxLayout:
    """Lay out `items` horizontally. None inserts a stretch."""
    return _populate_layout(QHBoxLayout(), items, 0)


def create_column(*items: _LayoutItem, margin: int = 0) -> QVBoxLayout:
    """Lay out `items` vertically. None inserts a stretch."""
    return _populate_layout(QVBoxLayout(), items, margin)


def _populate_layout[Layout: QBoxLayout](
    layout: Layout, items: tuple[_LayoutItem, ...], margin: int
) -> Layout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(_SPACING_PX)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout
