"""The cardiac view's layout: the slice grid or the bullseyes, with the results and their commands."""

from html import escape

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from wormtrail.app.controllers.cardiac_view import CardiacViewController
from wormtrail.app.panels.cardiac.physiology_form import PhysiologyForm
from wormtrail.app.panels.cardiac.slice_grid import SliceGrid
from wormtrail.app.panels.cardiac.wall_plot import WallPlot
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.measure.ventricle import VentricleAnalysis
from wormtrail.core.measure.ventricle_ends import UnconfirmedEndError
from wormtrail.core.workflows.heart_overview import HeartOverview

_ABBREVIATIONS = {
    "ejection_fraction": "EF",
    "end_diastolic_volume": "EDV",
    "end_systolic_volume": "ESV",
    "mass": "Mass",
}
_STATUS_LINE_COUNT = 3
_USAGE_HINT = "Drag Base or Apex to change the slices that count. Click an image to correct it."
_EMPTY_HINT = "No ventricle is outlined. Press Ctrl+G to segment the heart."


class CardiacView(QWidget):
    def __init__(self, controller: CardiacViewController, viewer: Viewer) -> None:
        super().__init__()
        self._controller = controller
        self.ventricle_tabs, self.page_tabs = _create_tab_bar(), _create_tab_bar()
        self.slice_grid, self.wall_plot = SliceGrid(controller, viewer), WallPlot()
        pages = QStackedWidget()
        for title, page in (("Slices", self.slice_grid), ("Wall thickness", self.wall_plot)):
            self.page_tabs.addTab(title)
            pages.addWidget(page)
        self.status_label = create_label()
        self.status_label.setTextFormat(Qt.TextFormat.RichText)
        # A fixed height prevents the grid from moving when the text changes.
        self.status_label.setFixedHeight(_STATUS_LINE_COUNT * self.fontMetrics().lineSpacing() + 2)
        self.error_button = create_button("Go to the image", controller.go_to_error)
        self.confirm_button = create_button("Confirm the limit", controller.confirm_limit)
        self.accept_button = create_button(
            "Accept ED and ES", controller.accept_phases, "check", primary=True
        )
        self.accept_button.setToolTip(
            "Accept the displayed outlines, and measure both ventricles in these phases"
        )
        self.reset_button = create_button("Reset the limits", controller.reset_limits)
        self.physiology_form = PhysiologyForm(controller)
        close_button = create_button("Close", controller.close_view)
        status_row = create_row(self.status_label, self.error_button, self.confirm_button, self.accept_button)
        status_row.setStretch(0, 1)
        layout = create_column(
            create_row(self.ventricle_tabs, None, self.page_tabs, None, close_button),
            pages,
            status_row,
            create_row(self.physiology_form, None, self.reset_button),
            margin=6,
        )
        layout.setStretchFactor(pages, 1)
        self.setLayout(layout)
        # A click on a button then ends the editing of a field, which stores its value.
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.page_tabs.currentChanged.connect(pages.setCurrentIndex)
        # Outlines may be accepted only while they are displayed.
        self.page_tabs.currentChanged.connect(lambda index: self.accept_button.setEnabled(index == 0))
        self.ventricle_tabs.currentChanged.connect(controller.select_ventricle)
        controller.overview_changed.connect(self._show_overview)
        self._show_overview()

    def _show_overview(self) -> None:
        overview = self._controller.overview
        selected = overview.selected if overview else None
        error = selected.error if selected else None
        self._show_ventricle_tabs(overview)
        self.wall_plot.set_analysis(overview.analyses[0] if overview else None)
        hint = "" if self._controller.worker.is_busy else _EMPTY_HINT
        self.status_label.setText(_format_status(selected) if selected else hint)
        self.error_button.setVisible(bool(error and error.image_index))
        self.confirm_button.setVisible(isinstance(error, UnconfirmedEndError))
        self.accept_button.setVisible(
            bool(selected and not error and any(group.provisional for group in selected.groups))
        )
        self.reset_button.setEnabled(bool(selected and selected.ventricle.cavity.limits.is_set))
        self.physiology_form.setEnabled(overview is not None)

    def _show_ventricle_tabs(self, overview: HeartOverview | None) -> None:
        tabs, analyses = self.ventricle_tabs, overview.analyses if overview else []
        with QSignalBlocker(tabs):
            while tabs.count():
                tabs.removeTab(0)
            for analysis in analyses:
                result = "no EF" if analysis.error else f"EF {analysis.function['ejection_fraction']:.0f}%"
                tabs.addTab(f"{analysis.ventricle.abbreviation}: {result}")
            tabs.setCurrentIndex(analyses.index(overview.selected) if overview else -1)


def _create_tab_bar() -> QTabBar:
    tab_bar = QTabBar(drawBase=False, usesScrollButtons=False)
    tab_bar.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return tab_bar


def _format_status(analysis: VentricleAnalysis) -> str:
    """Return the main results of `analysis` as HTML, or the reason for their absence."""
    if analysis.error:
        return f"<font color='{theme.WARNING}'>{escape(analysis.function.unavailable_reason)}</font>"
    quantities = {quantity.key: quantity for group in analysis.groups for quantity in group.quantities}
    items = [
        f"<nobr>{abbreviation} <b>{quantities[key].text}</b></nobr>"
        for key, abbreviation in _ABBREVIATIONS.items()
        if key in quantities
    ]
    if any(group.provisional for group in analysis.groups):
        items.append(f"<font color='{theme.WARNING}'>provisional</font>")
    return f"{' &nbsp; '.join(items)}<br><font color='{theme.MUTED}'>{_USAGE_HINT}</font>"
