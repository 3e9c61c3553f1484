import numpy as np
import pytest
from ellipse_project import CENTER
from plot_input import click_at, get_axis_labels, get_color_at, get_legend_labels, get_points, hover_at

from wormtrail.app.plots.candidates import CandidateMap, CandidatePlot
from wormtrail.app.viewer.search_rendering import get_candidate_color
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Method
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.segment.run import Result, SegmentationStep
from wormtrail.core.workflows.segmentation import SegmentationJob, SegmentationOutcome

BOUNDS = np.array([(-0.2, -0.1), (0.2, 0.1)])
EXAMPLES = np.array([(-0.1, 0.0), (0.0, 0.05)])
CANDIDATES = np.array([(0.1, 0.05), (-0.15, -0.05), (0.05, -0.07)])


@pytest.fixture
def plot(show_widget):
    plot = CandidatePlot()
    plot.set_candidate_map(CandidateMap(np.zeros((4, 4, 3), np.uint8), BOUNDS, EXAMPLES, CANDIDATES))
    plot.show_candidates(selected_index=1)
    return show_widget(plot)


def test_candidates_have_their_overlay_colors_and_the_selected_one_is_ringed(plot):
    assert get_axis_labels(plot) == ["Mode 1 (% of radius)", "Mode 2 (% of radius)"]
    assert get_legend_labels(plot) == ["Likely", "Example", "Candidate"]
    assert [label.toPlainText() for label in plot.number_labels] == ["1", "2", "3"]
    assert get_points(plot.example_markers) == pytest.approx(EXAMPLES)
    assert get_points(plot.selection_marker) == pytest.approx(CANDIDATES[[1]])
    for index, point in enumerate(CANDIDATES):
        assert get_color_at(plot, point).name() == get_candidate_color(index)


def test_hover_names_the_candidate(plot):
    assert hover_at(plot, CANDIDATES[0]) == "Candidate 1 (best)\nMode 1: +10.0%, mode 2: +5.0%"
    assert hover_at(plot, CANDIDATES[2]) == "Candidate 3\nMode 1: +5.0%, mode 2: -7.0%"


def test_click_selects_a_candidate_but_not_an_example(plot):
    selected_indices = []
    plot.candidate_selected.connect(selected_indices.append)
    for point in (CANDIDATES[2], EXAMPLES[0], CANDIDATES[0]):
        click_at(plot, point)
    assert selected_indices == [2, 0]


def test_playback_shows_the_last_move_of_each_candidate(plot):
    positions = np.array([[(0, 0), (0, 0)], [(0.1, 0), (0, 0.05)], [(0.15, 0), (0, 0.9)]])
    steps = [SegmentationStep("Start"), *(SegmentationStep("Refine", shape_positions=p) for p in positions)]
    plot.show_steps(steps)
    assert get_points(plot.path_curves[0]).tolist() == [[0.1, 0], [0.15, 0]]
    assert get_points(plot.path_curves[1]).tolist() == [[0, 0.05], [0, 0.1]]
    assert len(get_points(plot.candidate_markers)) == 2
    assert len(get_points(plot.selection_marker)) == 0
    plot.show_steps(steps[:1])
    assert len(get_points(plot.candidate_markers)) == 0


def test_map_extends_to_a_candidate_far_from_the_examples(prior):
    example_like, outlier = create_ellipse(CENTER, (25, 14)), create_ellipse(CENTER, (25, 4))
    job = SegmentationJob(Image(np.zeros((60, 80))), PriorSnapshot(lambda: prior))
    result = Result(example_like, 1.0, alternatives=(outlier,))
    candidate_map = CandidateMap.from_outcome(SegmentationOutcome(job, prior, Method.SHRAC, [], result))
    positions, (examples_min, examples_max) = candidate_map.candidate_positions, prior.shape_space.bounds
    assert positions[0] == pytest.approx(candidate_map.example_positions[0], abs=0.01)
    assert ((positions[1] < examples_min) | (positions[1] > examples_max)).any()
    assert ((candidate_map.bounds[0] < positions) & (positions < candidate_map.bounds[1])).all()
