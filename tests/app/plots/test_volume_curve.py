import numpy as np
import pytest
from measurement_inputs import make_rectangle
from plot_input import (
    click_at,
    drag_between,
    get_axis_labels,
    get_color_at,
    get_legend_labels,
    get_points,
    get_view_range,
    hover_at,
    scroll_wheel,
)

from wormtrail.app.plots.volume_curve import VolumeCurvePlot
from wormtrail.app.widgets import theme
from wormtrail.core.measure.volume import VolumeMeasurement
from wormtrail.core.measure.volume_curve import VolumeCurve


def create_curve(provisional_phase=2):
    """Create six phases, of which the fourth has no volume."""
    volumes = [
        VolumeMeasurement(phase, (0, 1), volume_ml=volume_ml, provisional=phase == provisional_phase)
        for phase, volume_ml in {0: 120.0, 1: 80.0, 2: 50.0, 4: 90.0, 5: 110.0}.items()
    ]
    return VolumeCurve(volumes, 6, {0: "ED", 2: "ES"})


@pytest.fixture
def plot(show_widget):
    plot = VolumeCurvePlot()
    plot.set_curve(create_curve(), "<b>LV")
    return show_widget(plot)


def test_volumes_are_plotted_by_phase_number_with_a_gap(plot):
    assert get_axis_labels(plot) == ["Phase", "Volume (ml)"]
    assert get_points(plot.final_markers).tolist() == [[1, 120], [2, 80], [5, 90], [6, 110]]
    assert get_points(plot.provisional_markers).tolist() == [[3, 50]]
    np.testing.assert_array_equal(get_points(plot.volume_line)[:, 1], [120, 80, 50, np.nan, 90, 110])
    assert {label.toPlainText(): label.pos().toTuple() for label in plot.phase_labels} == {
        "ED": (1, 120),
        "ES": (3, 50),
    }
    assert get_view_range(plot)[0, 1] == 0
    assert get_color_at(plot, (3, 50)).name() == theme.WARNING
    assert get_color_at(plot, (4, 70)).name() == theme.BACKGROUND


def test_legend_names_the_structure_and_provisional_volumes(plot):
    assert get_legend_labels(plot) == ["<b>LV", "Provisional"]
    plot.set_curve(create_curve(provisional_phase=None), "RV")
    assert get_legend_labels(plot) == ["RV"]
    assert len(plot.phase_labels) == 2


@pytest.mark.parametrize(
    ("phase_number", "expected_text"),
    [
        (1, "Phase 1 (ED): 120.0 ml"),
        (2.3, "Phase 2: 80.0 ml"),
        (3, "Phase 3 (ES): 50.0 ml, provisional"),
        (4, "Phase 4: not measured"),
    ],
)
def test_hover_reads_out_the_nearest_phase(plot, phase_number, expected_text):
    assert hover_at(plot, (phase_number, 20)) == expected_text


def test_click_and_drag_select_phases_also_when_zoomed(plot):
    selected_phases = []
    plot.phase_selected.connect(selected_phases.append)
    click_at(plot, (5, 20))
    drag_between(plot, (2, 20), (9, 20))
    scroll_wheel(plot, (3, 50), 4)
    click_at(plot, (2.6, 50))
    assert selected_phases == [4, 1, 5, 2]


def test_cursor_marks_the_current_phase(plot):
    plot.set_current_phase(4)
    assert plot.phase_line.value() == 5


def test_zoom_survives_a_refresh_but_not_a_change_of_case(plot):
    scroll_wheel(plot, (3, 50), 4)
    plot.set_curve(create_curve(provisional_phase=None), "LV")
    assert plot.is_zoomed
    plot.set_curve(None)
    assert not plot.isVisible()
    assert not plot.is_zoomed


def test_replacing_the_curve_keeps_the_scene_and_the_legend_layout_stable(qtbot, plot):
    def get_layout():
        qtbot.wait(1)
        return len(plot.view_box.scene().items()), [label.scenePos() for _, label in plot.legend.items]

    initial_layout = get_layout()
    for provisional_phase in (None, 2, None, 2):
        plot.set_curve(create_curve(provisional_phase), "<b>LV")
    assert get_layout() == initial_layout


def test_clicking_the_curve_in_the_panel_goes_to_that_phase(driver, cine_directory):
    driver.open_paths(cine_directory)
    structure_id = driver.selection.ensure_structure()
    for slice_index, phase_index in np.ndindex(2, 4):
        place = driver.selection.place._replace(slice=slice_index, phase=phase_index)
        driver.project.outlines.draw(structure_id, place, [make_rectangle(50, 50, 70 + phase_index, 70)])
    driver.window.tabs.setCurrentIndex(1)
    driver.wait_until(lambda: (plot := driver.window.findChild(VolumeCurvePlot)) and plot.curve)
    driver.wait_until_idle()
    plot = driver.window.findChild(VolumeCurvePlot)
    click_at(plot, (3, plot.curve.volumes[2].volume_ml))
    assert driver.selection.place.phase == 2
    assert plot.phase_line.value() == 3
