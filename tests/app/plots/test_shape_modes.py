import numpy as np
import pytest
from plot_input import get_axis_labels, get_legend_labels, get_points, get_view_range, hover_at, scroll_wheel

from wormtrail.app.plots.shape_modes import ShapeModesView, ShapePlot
from wormtrail.core.geometry.contour import create_ellipse


@pytest.fixture
def plot(show_widget):
    """A unit circle as the mean, and a deformed shape that is 20% wider."""
    plot = ShapePlot()
    examples = np.array([create_ellipse((0, 0), radii) for radii in ((1.3, 1), (0.7, 1))])
    plot.set_shapes(examples, (create_ellipse((0, 0), (1, 1), vertex_count=360),))
    plot.set_deformed_contours((create_ellipse((0, 0), (1.2, 1), vertex_count=360),))
    return show_widget(plot)


def test_axes_have_equal_scales_and_y_points_down(plot):
    assert get_axis_labels(plot) == ["x (% of radius)", "y (% of radius)"]
    assert get_legend_labels(plot) == ["Examples", "Mean", "Deformed"]
    for notches in (0, 2):
        scroll_wheel(plot, (0, 0), notches)
        diagonal = plot.to_screen((0.5, 0.5)) - plot.to_screen((0, 0))
        assert diagonal.x() > 30 * 1.25**notches
        assert diagonal.y() == pytest.approx(diagonal.x(), abs=1)


def test_hover_reads_out_the_distance_from_the_mean(plot):
    assert hover_at(plot, (1.2, 0)).splitlines()[1] == "20.0% of the radius from the mean"
    assert get_points(plot.hover_marker)[0] == pytest.approx((1.2, 0), abs=0.02)
    assert len(hover_at(plot, (0, 0)).splitlines()) == 1


def test_slider_deforms_the_plotted_contour_but_not_the_mean(show_widget, prior):
    view = ShapeModesView()
    view.set_prior(prior)
    plot, model = show_widget(view).plot, prior.implicit_models[0]
    view.sliders[0].setValue(40)
    assert get_points(plot.deformed_curve)[:-1] == pytest.approx(model.reconstruct_contours([2.0])[0])
    assert get_points(plot.mean_curve)[:-1] == pytest.approx(model.reconstruct_contours()[0])
    separator_count = np.isnan(get_points(plot.example_curves)[:, 0]).sum()
    assert separator_count == len(prior.shapes.points) - 1


def test_full_view_is_unchanged_after_narrowing_and_widening(qtbot, plot):
    initial_range, initial_width = get_view_range(plot), plot.width()
    for width in (120, 600, initial_width):
        plot.resize(width, plot.height())
        qtbot.wait(1)
        plot.grab()
    assert get_view_range(plot) == pytest.approx(initial_range)
