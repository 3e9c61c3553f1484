import numpy as np
import pytest
from plot_input import (
    click_at,
    get_axis_labels,
    get_color_at,
    get_legend_labels,
    get_points,
    get_view_range,
    hover_at,
    scroll_wheel,
)

from wormtrail.app.plots.energy import render_energy
from wormtrail.app.plots.shape_space import ShapeEnergyMap, ShapeSpaceView
from wormtrail.app.session.examples import format_example_name
from wormtrail.core.project.records import Place

POSITIONS = np.array([(-0.1, 0.05), (-0.05, -0.05), (0.05, 0.02), (0.12, -0.03)])
BOUNDS = np.array([(-0.2, -0.1), (0.2, 0.1)])
ENERGY_MINIMUM = (0.15, 0.06)


@pytest.fixture
def example_keys(session):
    return session.project.priors.get_record(session.selection.structure_id).example_keys


@pytest.fixture
def view(show_widget, session, example_keys):
    x, y = np.meshgrid(*np.linspace(*BOUNDS, 40).T)
    image = render_energy(np.hypot(x - ENERGY_MINIMUM[0], y - ENERGY_MINIMUM[1]))
    view = ShapeSpaceView(session)
    view.set_energy_map(ShapeEnergyMap((image, image), BOUNDS, POSITIONS), example_keys)
    return show_widget(view, height=500)


def test_examples_are_plotted_over_the_energy(view):
    for plot, name in zip(view.plots, ("Kernel density", "PCA"), strict=True):
        assert get_axis_labels(plot) == ["Mode 1 (% of radius)", "Mode 2 (% of radius)"]
        assert [axis.scale for axis in plot.axes.values()] == [100, 100]
        assert get_legend_labels(plot) == [name, "Example", "Current"]
        assert get_points(plot.example_markers) == pytest.approx(POSITIONS)
        x, y = ENERGY_MINIMUM
        assert get_color_at(plot, (x, y)).blue() > max(
            get_color_at(plot, p).blue() for p in ((-x, y), (x, -y))
        )


def test_energy_map_of_a_prior_orders_the_ellipses_along_the_first_mode(prior):
    energy_map = ShapeEnergyMap.from_prior(prior)
    assert abs(np.sign(np.diff(energy_map.example_positions[:, 0])).sum()) == 3
    assert (energy_map.bounds[0] < energy_map.example_positions).all()
    assert (energy_map.example_positions < energy_map.bounds[1]).all()


def test_hover_names_the_example_and_follows_the_redactor(view, session, example_keys):
    plot, case = view.plots[0], session.project.cases["2"]
    assert hover_at(plot, POSITIONS[2]) == f"{case.name}\nMode 1: +5.0%, mode 2: +2.0%"
    assert get_points(plot.hover_marker) == pytest.approx(POSITIONS[[2]])
    session.redactor.set_enabled(True)
    assert plot.readout_label.text() == ""
    assert hover_at(plot, POSITIONS[2]).splitlines()[0] == f"Case {case.order}"
    assert format_example_name(session, example_keys[2]) != case.name


def test_click_opens_and_marks_the_example(qtbot, view, session):
    click_at(view.plots[1], (0.17, 0.08))
    assert not session.navigator.is_loading
    click_at(view.plots[1], POSITIONS[1])
    qtbot.waitUntil(lambda: session.selection.place == Place("1"))
    for plot in view.plots:
        assert get_points(plot.current_markers) == pytest.approx(POSITIONS[[1]])


def test_example_of_a_removed_case_is_anonymous_and_warns_on_click(qtbot, view, session):
    session.project.cases.remove("1")
    assert hover_at(view.plots[0], POSITIONS[1]).startswith("Example 2\n")
    with qtbot.waitSignal(session.notifier.warning_posted) as warning:
        click_at(view.plots[0], POSITIONS[1])
    assert "no longer in the project" in warning.args[0]


def test_imported_prior_has_no_examples_to_open(view, session):
    view.set_energy_map(view.energy_map, ())
    click_at(view.plots[0], POSITIONS[1])
    assert not session.navigator.is_loading
    assert view.caption_label.text().startswith("An imported prior contains no images.")


def test_both_plots_zoom_together(view):
    scroll_wheel(view.plots[1], POSITIONS[0], 3)
    assert view.plots[0].is_zoomed
    assert get_view_range(view.plots[0]) == pytest.approx(get_view_range(view.plots[1]))
    view.plots[0].reset_zoom_button.click()
    assert get_view_range(view.plots[1]) == pytest.approx(BOUNDS)
