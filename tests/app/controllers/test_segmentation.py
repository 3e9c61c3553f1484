import re
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from wormtrail.app.controllers.segmentation import SearchState
from wormtrail.app.panels.segmentation.review_card import ReviewCard
from wormtrail.app.viewer.search_rendering import list_legend_entries
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import compute_centroid, create_ellipse, find_closest_points
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.outline import Method, Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.priors.file import compute_prior_id
from wormtrail.core.project.method_settings import parse_method_settings
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.project import Project
from wormtrail.core.segment.settings import BoundaryCost
from wormtrail.core.segment.shrac.settings import SearchMode
from wormtrail.core.training.build import build_prior
from wormtrail.core.workflows.proposals import matches_modality
from wormtrail.core.workflows.segmentation import SegmentationJob

GROUND_TRUTH = HeartCine(50, 5, 4).render_frame(2, 0).ground_truth[ENDOCARDIUM]
CENTER = compute_centroid(GROUND_TRUTH)


@pytest.fixture
def cine_driver(driver, cine_directory, heart_prior):
    """A driver on the cine's middle slice, with a prior, the Segment tool and no animation."""
    driver.open_paths(cine_directory)
    driver.add_prior(heart_prior)
    driver.select_playback_speed("No animation")
    driver.press_keys("S")
    return driver


def compute_overlap(driver):
    return compute_contour_jaccard(driver.selection.outline.contours, [GROUND_TRUTH])


def segment_at_center(driver):
    driver.click_at(CENTER)
    driver.wait_until_idle()
    return driver.selection.outline


def start_slow_animation(driver):
    driver.select_playback_speed("Very slow")
    driver.click_at(CENTER)
    driver.wait_until(lambda: driver.controllers.segmentation.state is not SearchState.RUNNING)
    assert driver.controllers.playback.is_playing


def store_outline(driver, **fields):
    outline = replace(
        Outline((GROUND_TRUTH,), ReviewStatus.PROPOSED, OutlineOrigin(OutlineSource.SEGMENTED)), **fields
    )
    driver.project.outlines.put(driver.selection.structure_id, driver.selection.place, outline)


def test_first_click_needs_no_structure_or_prior(driver, cine_directory):
    driver.open_paths(cine_directory)
    driver.press_keys("S")
    assert segment_at_center(driver).origin.method is Method.WORM
    assert compute_overlap(driver) > 0.75


def test_failed_or_canceled_first_click_adds_no_structure(driver, save_image, cine_directory):
    driver.open_paths(save_image("blank.png", np.full((40, 60), 7, np.uint8)))
    driver.press_keys("S")
    driver.click_at((20, 20))
    driver.wait_until_idle()
    assert "blank" in driver.warnings[-1]
    assert driver.project.structures.list_all() == []
    driver.open_paths(cine_directory)
    start_slow_animation(driver)
    driver.press_keys("Esc")
    assert driver.project.structures.list_all() == []
    assert len(driver.project.cases) == 2


def test_candidate_key_and_shift_click_select_a_region_without_a_prior(driver, save_image):
    inner, outer = create_ellipse((70, 60), (16, 13)), create_ellipse((74, 60), (36, 30))
    pixels = 90 + 70 * rasterise([inner], (200, 240)) + 40 * rasterise([outer], (200, 240))
    driver.open_paths(save_image("nested.png", pixels.astype(np.uint8)))
    driver.select_playback_speed("No animation")
    driver.press_keys("S")
    driver.click_at((70, 60))
    driver.wait_until_idle()
    first_contours = driver.selection.outline.contours
    driver.press_keys("A")
    assert driver.window.segmentation_panel.candidate_selector.title_label.text().startswith("Candidate 2 of")
    assert compute_contour_jaccard(driver.selection.outline.contours, first_contours) < 0.5
    driver.press_keys("Ctrl+Z")
    is_inner = compute_contour_jaccard(driver.selection.outline.contours, [inner]) > 0.9
    # The ring between the ellipses changes sides with each click.
    for expected in (outer, inner) if is_inner else (inner, outer):
        position = driver.to_screen((98, 60))
        QTest.mouseClick(driver.pane, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier, position)
        driver.wait_until_idle()
        assert compute_contour_jaccard(driver.selection.outline.contours, [expected]) > 0.9
    assert driver.project.undo_label == "Correct"


def test_counter_and_energy_plot_follow_the_displayed_step(driver, cine_directory):
    driver.open_paths(cine_directory)
    driver.press_keys("S")
    driver.select_playback_speed("No animation")
    segment_at_center(driver)
    panel, playback = driver.window.segmentation_panel, driver.controllers.playback
    playback.seek(30)
    driver.press_keys(",")
    assert panel.playback_controls.counter_label.text() == f"30 / {len(playback.steps)}"
    energies = np.array([curve.getData()[1] for curve in panel.worm_energy_view.plot.curves]).T
    assert energies == pytest.approx(np.array([step.worm_energies for step in playback.steps[:30]]))
    legend = [entry.text for entry in list_legend_entries(playback.current_step, "white")]
    assert legend[:3] == ["Trail: 30 steps", "Body (look-ahead)", "Best candidate"]


@pytest.mark.parametrize("method", Method)
def test_click_stores_a_proposal_with_its_origin(cine_driver, heart_prior, method):
    combo_box = cine_driver.window.segmentation_panel.method_combo
    combo_box.setCurrentIndex(combo_box.findData(method.value))
    outline = segment_at_center(cine_driver)
    assert compute_overlap(cine_driver) > 0.75
    assert outline.status is not ReviewStatus.ACCEPTED
    assert (outline.origin.method, outline.origin.prior_id) == (method, heart_prior.id)
    assert outline.origin.click == pytest.approx(CENTER, abs=0.3)
    cine_driver.press_keys("Ctrl+Z")
    assert cine_driver.selection.outline is None


@pytest.mark.parametrize("method", Method)
def test_dragged_ellipse_is_the_initial_contour(cine_driver, method):
    combo_box = cine_driver.window.segmentation_panel.method_combo
    combo_box.setCurrentIndex(combo_box.findData(method.value))
    cine_driver.drag_mouse(GROUND_TRUTH.min(axis=0) - 1, CENTER, GROUND_TRUTH.max(axis=0) + 1)
    cine_driver.wait_until_idle()
    assert cine_driver.selection.outline.origin.click is None
    assert compute_overlap(cine_driver) > 0.75


def test_find_needs_no_click_and_refine_starts_from_the_outline(cine_driver):
    cine_driver.click_button("Find")
    cine_driver.wait_until_idle()
    assert compute_overlap(cine_driver) > 0.8
    store_outline(cine_driver, contours=(GROUND_TRUTH + 3,))
    initial_overlap = compute_overlap(cine_driver)
    cine_driver.click_button("Refine")
    cine_driver.wait_until_idle()
    assert compute_overlap(cine_driver) > initial_overlap + 0.05


def test_escape_during_the_first_animation_leaves_no_outline(cine_driver):
    start_slow_animation(cine_driver)
    cine_driver.press_keys("Esc")
    cine_driver.wait_until_idle()
    assert not cine_driver.controllers.segmentation.is_busy
    assert len(cine_driver.project.outlines) == 0


def test_result_stays_on_its_image_after_scrolling(cine_driver):
    place = cine_driver.selection.place
    start_slow_animation(cine_driver)
    cine_driver.press_keys("Down")
    assert cine_driver.selection.outline is None
    assert cine_driver.project.outlines.get_for_image(place)


def test_enter_during_the_animation_does_not_accept(cine_driver):
    start_slow_animation(cine_driver)
    cine_driver.press_keys("Return")
    assert cine_driver.selection.outline.status is not ReviewStatus.ACCEPTED


def test_concurrent_edit_discards_the_search(cine_driver):
    cine_driver.click_at(CENTER)
    store_outline(cine_driver, contours=(GROUND_TRUTH + 20,))
    cine_driver.wait_until_idle()
    assert compute_overlap(cine_driver) < 0.5


def test_click_does_not_replace_an_accepted_outline(cine_driver):
    store_outline(cine_driver, status=ReviewStatus.ACCEPTED)
    accepted_outline = cine_driver.selection.outline
    assert segment_at_center(cine_driver) is accepted_outline
    assert "already has your outline" in cine_driver.warnings[-1]
    cine_driver.press_keys("Delete")
    assert segment_at_center(cine_driver).origin.method is Method.AUTO


def test_invalid_click_warns_and_stores_nothing(cine_driver, save_image):
    cine_driver.press_keys("-", "-")
    cine_driver.click_at((-20, 50))
    cine_driver.wait_until_idle()
    assert "outside the image" in cine_driver.warnings[-1]
    cine_driver.open_paths(save_image("blank.png", np.full((40, 60), 7, np.uint8)))
    cine_driver.click_at((20, 20))
    cine_driver.wait_until_idle()
    assert "blank" in cine_driver.warnings[-1]
    assert len(cine_driver.project.outlines) == 0


def test_enter_does_not_accept_a_flagged_or_hidden_outline(cine_driver):
    store_outline(cine_driver, status=ReviewStatus.NEEDS_REVIEW, reason="<b>Too small.</b>")
    cine_driver.press_keys("Return")
    assert cine_driver.selection.outline.status is ReviewStatus.NEEDS_REVIEW
    assert cine_driver.window.segmentation_panel.review_card.reason_label.text() == "<b>Too small.</b>"
    cine_driver.press_keys("Ctrl+Return")
    assert cine_driver.selection.outline.status is ReviewStatus.ACCEPTED
    store_outline(cine_driver)
    cine_driver.press_keys("H", "Return")
    assert cine_driver.selection.outline.status is ReviewStatus.PROPOSED
    cine_driver.press_keys("H", "Return")
    assert cine_driver.selection.outline.status is ReviewStatus.ACCEPTED


def test_keys_in_a_text_field_trigger_no_shortcut(cine_driver):
    store_outline(cine_driver)
    place = cine_driver.selection.place
    cine_driver.press_keys("Ctrl+F", "H", "Down", "Delete", "Return")
    assert cine_driver.selection.place == place
    assert not cine_driver.session.view_state.outlines_hidden
    assert cine_driver.selection.outline.status is ReviewStatus.PROPOSED


def test_accept_as_example_is_offered_when_auto_add_is_off(cine_driver):
    structure = cine_driver.selection.structure_id
    cine_driver.project.structures.update(structure, auto_add_examples=False)
    store_outline(cine_driver)
    cine_driver.click_button("Accept")
    assert not cine_driver.project.examples.list_for_structure(structure)
    cine_driver.click_button("Accept as example")
    assert len(cine_driver.project.examples.list_for_structure(structure)) == 1


def test_only_uncertain_segments_are_highlighted(cine_driver):
    store_outline(cine_driver, vertex_confidence=(1.0,) * 96)
    confident_pixels = cine_driver.grab_pixels()
    store_outline(cine_driver, vertex_confidence=(0.1,) * 20 + (1.0,) * 76)
    rows, columns = np.nonzero((cine_driver.grab_pixels() != confident_pixels).any(axis=2))
    changed_points = cine_driver.pane.viewport.to_image(np.column_stack((columns, rows)))
    vertex_positions = find_closest_points(GROUND_TRUTH, changed_points)[1]
    assert np.ptp(vertex_positions[vertex_positions < 48]) > 18
    assert ((vertex_positions < 22) | (vertex_positions > 94)).all()


def test_uncertain_segments_of_a_hole_are_highlighted(cine_driver):
    contours = (create_ellipse(CENTER, (40, 40)), create_ellipse(CENTER, (15, 15)))
    store_outline(cine_driver, contours=contours, vertex_confidence=(1.0,) * 192)
    confident_pixels = cine_driver.grab_pixels()
    store_outline(cine_driver, contours=contours, vertex_confidence=(1.0,) * 96 + (0.1,) * 96)
    rows, columns = np.nonzero((cine_driver.grab_pixels() != confident_pixels).any(axis=2))
    changed_points = cine_driver.pane.viewport.to_image(np.column_stack((columns, rows)))
    assert np.abs(np.hypot(*(changed_points - CENTER).T) - 15).max() < 5


def test_review_labels_do_not_overlap(cine_driver):
    def measure_label_height():
        red, _, blue = np.moveaxis(cine_driver.grab_pixels(), 2, 0)
        return np.count_nonzero((red - blue > 100).any(axis=1))

    store_outline(cine_driver, status=ReviewStatus.NEEDS_REVIEW)
    single_label_height = measure_label_height()
    cine_driver.selection.select_structure(cine_driver.project.structures.add("Epicardium"))
    store_outline(cine_driver, status=ReviewStatus.NEEDS_REVIEW)
    assert measure_label_height() > 1.8 * single_label_height > 0


def test_corrected_outline_passes_through_all_correction_points(cine_driver):
    segment_at_center(cine_driver)
    targets = CENTER + 1.25 * (GROUND_TRUTH[[10, 60]] - CENTER)
    cine_driver.press_keys("X")
    for target in targets:
        cine_driver.click_at(target)
        cine_driver.wait_until_idle()
    outline = cine_driver.selection.outline
    assert len(outline.origin.correction_points) == 2
    assert np.abs(find_closest_points(outline.contours[0], targets)[0] - targets).max() < 1
    assert cine_driver.project.outlines.is_protected(
        cine_driver.selection.structure_id, cine_driver.selection.place
    )
    cine_driver.press_keys("Ctrl+Z")
    assert len(cine_driver.selection.outline.origin.correction_points) == 1


def test_correction_selects_the_nearest_outline_and_keeps_its_holes(cine_driver):
    cavity_id, hole = cine_driver.selection.structure_id, create_ellipse(CENTER, (2, 3))
    store_outline(cine_driver, contours=(hole, GROUND_TRUTH))
    cine_driver.selection.select_structure(cine_driver.project.structures.add("Far away"))
    store_outline(cine_driver, contours=(create_ellipse((170, 160), (10, 10)),))
    cine_driver.press_keys("X")
    cine_driver.click_at(GROUND_TRUTH[5] + 1)
    cine_driver.wait_until_idle()
    assert cine_driver.selection.structure_id == cavity_id
    assert np.array_equal(cine_driver.selection.outline.contours[1], hole)


def test_another_candidate_can_be_selected(cine_driver, save_image):
    """ShRAC finds several candidates for a disk in heavy noise."""
    noisy_pixels = np.random.default_rng(0).normal(
        100 + 40 * rasterise([create_ellipse((60, 60), (20, 20))], (120, 120)), 25
    )
    cine_driver.controllers.proposals.proposes_on_open = False
    cine_driver.open_paths(save_image("disc.png", noisy_pixels.clip(0, 255).astype(np.uint8)))
    panel = cine_driver.window.segmentation_panel
    panel.method_combo.setCurrentText("ShRAC")
    cine_driver.click_at((60, 60))
    cine_driver.wait_until_idle()
    best_contour, other_contour, *_ = cine_driver.controllers.segmentation.outcome.candidates
    assert not np.array_equal(best_contour, other_contour)
    cine_driver.press_keys("A")
    assert np.array_equal(cine_driver.selection.outline.contours[0], other_contour)
    assert cine_driver.selection.outline.confidence is None
    plot = panel.candidate_selector.plot
    QTest.mouseClick(
        plot, Qt.MouseButton.LeftButton, pos=plot.to_screen(plot.candidate_map.candidate_positions[0])
    )
    assert np.array_equal(cine_driver.selection.outline.contours[0], best_contour)
    playback = cine_driver.controllers.playback
    playback.seek(next(index for index, step in enumerate(playback.steps) if len(step.candidates) > 1))
    assert (
        panel.candidate_selector.title_label.text() == f"{len(playback.current_step.candidates)} candidates"
    )
    playback.skip_to_end()
    cine_driver.press_keys("Ctrl+Return", "A")
    assert "is accepted" in cine_driver.warnings[-1]
    assert cine_driver.window.segmentation_panel.playback_controls.play_action.isEnabled()


def test_absent_structure_is_proposed_only_on_request(driver, save_image, heart_prior):
    driver.add_prior(heart_prior)
    driver.open_paths(
        save_image("noise.png", np.random.default_rng(0).integers(0, 255, (200, 200), np.uint8))
    )
    assert driver.selection.outline is None
    assert "was not found" in driver.window.statusBar().currentMessage()
    driver.press_keys("Shift+S")
    driver.wait_until_idle()
    assert driver.selection.outline.status is ReviewStatus.NEEDS_REVIEW


def test_automatic_proposals_do_not_replace_a_rejection(driver, cine_directory, heart_prior):
    structure = driver.add_prior(heart_prior)
    driver.open_paths(cine_directory)
    assert compute_overlap(driver) > 0.8
    assert driver.project.undo_label == "Import prior"
    place = driver.selection.place
    driver.press_keys("Delete")
    driver.selection.select_image(None)
    driver.selection.select_image(place)
    driver.wait_until_idle()
    assert driver.project.outlines.get(structure, place).status is ReviewStatus.REJECTED


def test_prior_is_not_proposed_on_another_modality(cine_driver):
    structure = cine_driver.selection.structure_id
    cine_driver.project.outlines.draw(structure, cine_driver.selection.place, [GROUND_TRUTH])
    assert [matches_modality(cine_driver.project, structure, modality) for modality in ("MR", "", "DX")] == [
        True,
        True,
        False,
    ]


def test_alpha_is_stored_per_structure(cine_driver):
    panel, first_id = cine_driver.window.segmentation_panel, cine_driver.selection.structure_id
    panel.advanced_button.click()
    alpha = panel.advanced_form.editors["alpha"]
    alpha.selectAll()
    QTest.keyClicks(alpha, alpha.locale().toString(1.5) + "\r")
    cine_driver.selection.select_structure(cine_driver.project.structures.add())
    assert alpha.text() == "Learned"
    assert parse_method_settings(cine_driver.project.structures[first_id].settings).worm.alpha == 1.5


def test_boundary_cost_is_selected_under_advanced(cine_driver):
    panel, structure_id = cine_driver.window.segmentation_panel, cine_driver.selection.structure_id
    panel.advanced_button.click()
    combo_box = panel.advanced_form.editors["boundary_cost"]
    assert combo_box.currentText() == "Learned"
    combo_box.setCurrentText("Edges")
    settings = parse_method_settings(cine_driver.project.structures[structure_id].settings)
    assert settings.boundary_cost is BoundaryCost.EDGES


def test_stored_settings_are_parsed_into_method_settings():
    settings = parse_method_settings({"method": "shrac", "search": "radial", "alpha": 0, "body_length": 5})
    assert (settings.method, settings.shrac.search) == (Method.SHRAC, SearchMode.RADIAL)
    assert (settings.worm.alpha, settings.worm.body_length) == (0, 5)
    with pytest.raises(WormtrailError, match="Reset the settings"):
        parse_method_settings({"search": "sideways"})


def test_edge_layer_matches_the_image_edges(driver, save_image):
    square = np.zeros((90, 140), np.uint8)
    square[20:60, 30:110] = 120
    driver.open_paths(save_image("square.png", square))
    panel = driver.window.segmentation_panel
    panel.advanced_button.click()
    panel.advanced_form.edges_checkbox.click()
    driver.wait_until_idle()
    pixels = driver.grab_pixels()
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 2] > 50)
    edges = driver.pane.viewport.to_image(np.column_stack((columns, rows)))
    assert np.r_[edges.min(axis=0), edges.max(axis=0)] == pytest.approx((29.5, 19.5, 109.5, 59.5), abs=1.6)


def test_result_is_in_the_project_file_during_its_animation(cine_driver, tmp_path):
    cine_driver.project.save_as(tmp_path / "open.wormtrail")
    start_slow_animation(cine_driver)
    # The open project is locked, so its files are read from a copy.
    for path in tmp_path.glob("open.wormtrail*"):
        shutil.copy(path, path.with_name(path.name.replace("open", "copy")))
    with Project.open(tmp_path / "copy.wormtrail") as project:
        stored_outline = project.outlines.get(*cine_driver.selection.outline_key)
    assert cine_driver.controllers.playback.is_playing
    assert compute_contour_jaccard(stored_outline.contours, [GROUND_TRUTH]) > 0.75


def test_escape_during_a_replay_keeps_the_outline(cine_driver):
    start_slow_animation(cine_driver)
    cine_driver.press_keys("Return", "Space")
    outline = cine_driver.selection.outline
    assert cine_driver.controllers.playback.is_playing
    cine_driver.press_keys("Esc")
    assert not cine_driver.controllers.segmentation.is_busy
    assert cine_driver.selection.outline is outline is not None


def test_escape_during_the_first_animation_restores_the_previous_proposal(cine_driver):
    store_outline(cine_driver, contours=(GROUND_TRUTH + 20,))
    start_slow_animation(cine_driver)
    cine_driver.press_keys("Esc")
    assert np.array_equal(cine_driver.selection.outline.contours[0], GROUND_TRUTH + 20)


def test_escape_during_a_repeated_search_keeps_the_identical_first_result(cine_driver):
    first_outline = segment_at_center(cine_driver)
    start_slow_animation(cine_driver)
    cine_driver.press_keys("Esc")
    assert np.array_equal(cine_driver.selection.outline.contours[0], first_outline.contours[0])


def test_rebuilding_the_prior_does_not_affect_a_running_search(cine_driver, heart_prior, monkeypatch):
    examples = [HeartCine(seed).render_frame(2, 0).to_example(ENDOCARDIUM, str(seed)) for seed in (7, 8)]
    rebuilt_prior = SerializedPrior.from_prior(build_prior(examples, include_appearance=False))
    prior_replaced, run_job = threading.Event(), SegmentationJob.run

    def run_after_rebuild(job, *args, **kwargs):
        assert prior_replaced.wait(60)
        return run_job(job, *args, **kwargs)

    monkeypatch.setattr(SegmentationJob, "run", run_after_rebuild)
    cine_driver.click_at(CENTER)
    cine_driver.project.priors.store(cine_driver.selection.structure_id, rebuilt_prior)
    prior_replaced.set()
    cine_driver.wait_until_idle()
    assert cine_driver.project.priors.get_record(cine_driver.selection.structure_id).id == rebuilt_prior.id
    assert cine_driver.selection.outline.origin.prior_id == heart_prior.id != rebuilt_prior.id
    assert compute_prior_id(cine_driver.controllers.segmentation.outcome.prior) == heart_prior.id


def test_review_card_shows_a_range_only_for_a_calibrated_confidence(cine_driver):
    label = cine_driver.window.findChild(ReviewCard).confidence_label
    assert label.text() == ""
    segment_at_center(cine_driver)
    assert re.fullmatch(r"Expected overlap \d\d\N{EN DASH}\d\d%", label.text())
    store_outline(cine_driver, confidence=0.94)
    assert label.text() == "No overlap estimate"
