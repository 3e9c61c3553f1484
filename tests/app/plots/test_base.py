import gc
import subprocess
import sys
import weakref

import numpy as np
import pyqtgraph as pg
import pytest
from plot_input import (
    LEFT_BUTTON,
    NO_MODIFIER,
    click_at,
    drag_between,
    get_color_at,
    get_legend_labels,
    get_view_range,
    hover_at,
    scroll_wheel,
)
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QLineEdit, QWidget

from wormtrail.app.plots.base import Plot, Readout, set_image, set_points
from wormtrail.app.plots.candidates import CandidatePlot
from wormtrail.app.plots.shape_modes import ShapeModesView
from wormtrail.app.plots.shape_space import ShapeEnergyMap, ShapeSpaceView
from wormtrail.app.plots.volume_curve import VolumeCurvePlot
from wormtrail.app.widgets.layouts import create_column

BOUNDS = np.array([(0.0, 0.0), (100.0, 50.0)])


class MarkupPlot(Plot):
    def get_readout(self, position):
        return Readout("<b>A&B</b>")


@pytest.fixture
def plot(show_widget):
    plot = MarkupPlot("Test")
    plot.add_axes("x (mm)", "y (mm)")
    plot.set_bounds(BOUNDS)
    return show_widget(plot, height=200)


def test_marker_is_rendered_at_its_data_point(plot):
    set_points(plot.add_scatter("#ff0000", diameter=7), [(20, 40)])
    assert get_color_at(plot, (20, 40)).name() == "#ff0000"
    assert get_color_at(plot, (20, 10)).name() != "#ff0000"
    assert plot.to_screen((20, 40)).y() < plot.to_screen((20, 10)).y()


def test_image_is_row_major_without_global_configuration(plot):
    pixels = np.zeros((6, 11), np.uint8)
    pixels[1, 8] = 255
    set_image(plot.add_image(), pixels, BOUNDS)
    assert get_color_at(plot, (80, 10)).red() > 220
    assert get_color_at(plot, (10, 40)).red() == 0
    assert pg.getConfigOption("imageAxisOrder") == "col-major"
    assert not pg.getConfigOption("antialias")


def test_control_wheel_zooms_about_the_pointer_and_the_button_resets(qtbot, plot):
    position = plot.to_screen((20, 40))
    assert not plot.reset_zoom_button.isVisible()
    assert scroll_wheel(plot, (20, 40), 3)
    assert np.ptp(get_view_range(plot), axis=0) == pytest.approx(BOUNDS[1] / 1.25**3)
    assert (plot.to_screen((20, 40)) - position).manhattanLength() <= 1
    assert plot.reset_zoom_button.isVisible()
    qtbot.mouseClick(plot.reset_zoom_button, LEFT_BUTTON)
    assert get_view_range(plot) == pytest.approx(BOUNDS)
    assert not plot.reset_zoom_button.isVisible()


def test_zooming_out_stops_at_the_bounds(plot):
    scroll_wheel(plot, (20, 40), 2)
    scroll_wheel(plot, (60, 20), -9)
    assert get_view_range(plot) == pytest.approx(BOUNDS)
    assert not plot.reset_zoom_button.isVisible()


def test_plain_wheel_is_left_to_the_enclosing_panel(plot):
    assert not scroll_wheel(plot, (20, 40), 3, NO_MODIFIER)
    assert get_view_range(plot) == pytest.approx(BOUNDS)


@pytest.mark.parametrize("button", [Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton])
def test_dragging_pans_within_the_bounds(plot, button):
    scroll_wheel(plot, (50, 25), 4)
    initial_range = get_view_range(plot)
    drag_between(plot, (50, 25), (40, 25), button)
    assert get_view_range(plot) - initial_range == pytest.approx(np.array([(10, 0), (10, 0)]), abs=0.3)
    drag_between(plot, (75, 25), (0, 25), button)
    assert get_view_range(plot)[1, 0] == pytest.approx(100)


def test_legend_and_readout_show_markup_literally(plot):
    plot.set_legend([("<i>A&B</i>", plot.add_scatter("red", diameter=5))])
    assert get_legend_labels(plot) == ["<i>A&B</i>"]
    assert hover_at(plot, (50, 25)) == "<b>A&B</b>"
    assert plot.readout_label.textFormat() == Qt.TextFormat.PlainText
    assert plot.readout_label.isVisible()
    QApplication.sendEvent(plot, QEvent(QEvent.Type.Leave))
    assert not plot.readout_label.isVisible()


def test_plot_takes_no_focus_and_opens_no_menu(qtbot, show_widget):
    window, line_edit, plot = QWidget(), QLineEdit(), Plot("Test")
    window.setLayout(create_column(line_edit, plot))
    show_widget(window).activateWindow()
    line_edit.setFocus()
    qtbot.waitUntil(line_edit.hasFocus)
    position = plot.to_screen((0.5, 0.5))
    assert window.childAt(plot.mapTo(window, position)) is plot
    click_at(plot, (0.5, 0.5))
    qtbot.mouseClick(plot, Qt.MouseButton.RightButton, pos=position)
    QApplication.sendEvent(plot, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, position))
    assert line_edit.hasFocus()
    assert QApplication.activePopupWidget() is None


def test_deleted_plots_leave_no_widgets_or_python_objects(qtbot, session, prior):
    def show_and_delete_plots():
        window, modes_view, space_view = QWidget(), ShapeModesView(), ShapeSpaceView(session)
        window.setLayout(create_column(modes_view, space_view, CandidatePlot(), VolumeCurvePlot()))
        modes_view.set_prior(prior)
        space_view.set_energy_map(ShapeEnergyMap.from_prior(prior), ())
        window.grab()
        plots = window.findChildren(Plot)
        references = [
            weakref.ref(item) for plot in plots for item in (plot, plot.view_box, *plot.axes.values())
        ]
        window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        return references

    gc.collect()
    widget_count = len(QApplication.allWidgets())
    references = show_and_delete_plots()
    gc.collect()
    assert len(references) == 20
    assert [reference() for reference in references if reference()] == []
    assert len(QApplication.allWidgets()) <= widget_count


def test_creating_the_main_window_does_not_import_pyqtgraph():
    script = """
import sys
from PySide6.QtWidgets import QApplication
from wormtrail.app.application import create_main_window
from wormtrail.core.project.project import Project

application = QApplication([])
window = create_main_window(Project.create())
window.grab()
print("wormtrail.app.plots.candidate_selector" in sys.modules, "pyqtgraph" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["True", "False"]
