"""Propagating outlines through a series, and reviewing the results."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QPushButton, QStackedWidget, QWidget

from wormtrail.app.controllers.propagation import PropagationController
from wormtrail.app.controllers.stack import StackController
from wormtrail.app.panels.stack.range_selector import RangeSelector
from wormtrail.app.panels.stack.status_grid import StatusGrid
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.viewer.corner_annotations import get_phase_label
from wormtrail.app.widgets.display_names import format_status_counts
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.project.stacks import ImageRange

_COUNT_LINE_COUNT = 2


class StackPanel(QWidget):
    """`slice_actions` form the context menu of the status grid."""

    def __init__(
        self,
        session: Session,
        stack_controller: StackController,
        propagation: PropagationController,
        *,
        propagate_action: QAction,
        interpolate_action: QAction,
        next_to_review_action: QAction,
        accept_all_action: QAction,
        slice_actions: Sequence[QAction],
        segment_heart_action: QAction,
        cardiac_view_action: QAction,
    ) -> None:
        super().__init__()
        self._selection, self._stack_controller = session.selection, stack_controller
        self.slice_selector, self.phase_selector = RangeSelector("Slices"), RangeSelector("Phases")
        slice_menu = QMenu(self)
        slice_menu.addActions(slice_actions)
        self.status_grid = StatusGrid(session, stack_controller, propagation, slice_menu)
        self.counts_label = create_label()
        self.counts_label.setTextFormat(Qt.TextFormat.RichText)
        fill_buttons = create_row(
            _create_action_button("Propagate", propagate_action, primary=True),
            _create_action_button("Interpolate", interpolate_action),
        )
        review_buttons = create_row(
            _create_action_button("Next to review", next_to_review_action),
            _create_action_button("Accept all", accept_all_action),
        )
        progress_widget = ProgressWidget(propagation.worker)
        # A fixed height prevents the status grid from resizing under the mouse when the text wraps.
        self._footer = QStackedWidget()
        self._footer.addWidget(self.counts_label)
        self._footer.addWidget(progress_widget)
        text_height = _COUNT_LINE_COUNT * self.fontMetrics().lineSpacing()
        self._footer.setFixedHeight(max(text_height, progress_widget.sizeHint().height()))
        cardiac_buttons = QWidget()
        cardiac_buttons.setLayout(
            create_row(
                _create_action_button("Segment heart", segment_heart_action),
                _create_action_button("Cardiac view", cardiac_view_action),
            )
        )
        layout = create_column(
            cardiac_buttons,
            fill_buttons,
            self.slice_selector,
            self.phase_selector,
            self.status_grid,
            self._footer,
            review_buttons,
            margin=6,
        )
        layout.setSpacing(4)
        layout.setStretchFactor(self.status_grid, 1)
        self.setLayout(layout)
        self._footer.setCurrentIndex(propagation.worker.is_busy)
        cardiac_buttons.setVisible(cardiac_view_action.isEnabled())
        cardiac_view_action.enabledChanged.connect(cardiac_buttons.setVisible)
        for selector in (self.slice_selector, self.phase_selector):
            selector.changed.connect(self._store_range)
            selector.return_pressed.connect(session.view_state.focus_requested)
        stack_controller.range_changed.connect(self._show_range)
        propagation.worker.busy_changed.connect(self._footer.setCurrentIndex)
        session.document.changed.connect(self._show_counts)
        session.selection.series_changed.connect(self._show_counts)
        session.selection.structure_changed.connect(self._show_counts)
        self._show_range()
        self._show_counts()

    def _store_range(self) -> None:
        image_range = ImageRange(self.slice_selector.selected_range, self.phase_selector.selected_range)
        self._stack_controller.select_range(image_range)

    def _show_range(self) -> None:
        selected_range, full_range = self._stack_controller.selected_range, self._stack_controller.full_range
        series = self._selection.series
        self.slice_selector.set_range(selected_range.slices, full_range.slices)
        self.phase_selector.set_range(selected_range.phases, full_range.phases)
        self.phase_selector.title_label.setText(f"{get_phase_label(series)}s" if series else "")

    def _show_counts(self) -> None:
        """Count the results by status. The colored counts are also the status grid's legend."""
        counts = self._stack_controller.count_results()
        fragments = [
            f"<font color='{color}'><nobr>{text}</nobr></font>"
            for text, color in format_status_counts(counts)
        ]
        self.counts_label.setText(", ".join(fragments) or "Outline one image, then propagate.")


def _create_action_button(text: str, action: QAction, *, primary: bool = False) -> QPushButton:
    button = create_button(text, action.trigger, primary=primary)
    button.setToolTip(action.toolTip())
    button.setEnabled(action.isEnabled())
    action.enabledChanged.connect(button.setEnabled)
    return button
