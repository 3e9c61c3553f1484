"""Segmenting and correcting a 3D structure, and training its prior, in the window."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from shell_studies import (
    build_shell_prior,
    compute_shell_dice,
    find_wall_voxel,
    get_wall_mask,
    write_shell_study,
)

from wormtrail.app.controllers.segmentation import SearchState
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import trace
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.segmentation import UncertainRegion
from wormtrail.core.phantoms.shell import SHAPE, create_shell_example
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.records import VolumeKey

X, Y, Z = WALL_VOXEL = find_wall_voxel(1)


@pytest.fixture
def shell_driver(driver, tmp_path):
    """A driver on a slice through `WALL_VOXEL`, with a volume prior, the Segment tool and no animation."""
    driver.open_paths(write_shell_study(tmp_path, 1))
    driver.add_prior(SerializedPrior.from_prior(build_shell_prior()), "Wall")
    driver.select_playback_speed("No animation")
    driver.session.navigator.scroll_to(Z)
    driver.press_keys("S")
    driver.wait_until_idle()
    return driver


def get_segmentation(driver):
    return driver.project.volumes.get(driver.selection.outline_key.volume_key)


def compute_dice(driver):
    return compute_shell_dice(get_segmentation(driver).labels.to_dense(SHAPE), 1)


def segment_wall(driver):
    driver.click_at((X, Y))
    driver.wait_until_idle()


def test_click_stores_the_whole_structure_and_enter_makes_it_an_example(shell_driver):
    driver = shell_driver
    segment_wall(driver)
    assert compute_dice(driver) > 0.85
    assert driver.project.undo_label == "Segment"
    assert "apply to all slices" in driver.collect_visible_text()
    driver.press_keys("Ctrl+Return")
    assert get_segmentation(driver).status is ReviewStatus.ACCEPTED
    assert driver.project.examples.has_volume(driver.selection.outline_key.volume_key)
    segment_wall(driver)
    assert "already has your labels" in driver.warnings[-1]


@pytest.mark.usefixtures("minimal_2d_training")
def test_drawn_contours_build_a_volume_model(shell_driver):
    driver, mask = shell_driver, get_wall_mask(1)
    key = driver.selection.outline_key.volume_key
    for index in range(Z - 3, Z + 4, 3):
        driver.project.outlines.draw(*key.get_outline_key(index), trace(mask[index]))
    driver.controllers.prior_builder.build_prior(key.structure_id, training_scale=0.01)
    driver.wait_until_idle()
    assert driver.project.priors.get_record(key.structure_id).volume_count == 1
    assert not driver.project.priors.is_out_of_date(key.structure_id)


def test_result_is_stored_before_its_animation_and_escape_reverts_it(shell_driver):
    driver, view_state = shell_driver, shell_driver.session.view_state
    driver.select_playback_speed("Very slow")
    driver.click_at((X, Y))
    driver.wait_until(lambda: driver.controllers.segmentation.state is SearchState.ANIMATING)
    assert compute_dice(driver) > 0.85
    steps = driver.controllers.segmentation.volume_search.outcome.steps
    driver.scroll_wheel(1)
    driver.controllers.playback.seek(1)
    assert view_state.label_overrides == {driver.selection.structure_id: steps[1].labels}
    driver.press_keys("Esc")
    assert (get_segmentation(driver), view_state.label_overrides) == (None, {})


def test_clicks_in_a_reformat_segment_and_correct(shell_driver):
    driver, geometry = shell_driver, create_shell_example(1).volume.geometry
    driver.press_keys("Ctrl+4")
    driver.session.crosshair.move_to(geometry.voxel_to_patient(WALL_VOXEL))
    driver.wait_until_idle()
    coronal = driver.window.viewer.volume_views.list_widgets()[1]

    def click_voxel(voxel):
        pixel = coronal.image.plane.patient_to_pixel(geometry.voxel_to_patient(voxel))
        QTest.mouseClick(
            coronal, Qt.MouseButton.LeftButton, pos=QPointF(*coronal.viewport.to_screen(pixel)).toPoint()
        )

    click_voxel(WALL_VOXEL)
    driver.wait_until_idle()
    assert compute_dice(driver) > 0.85
    included_voxel, excluded_voxel = (X - 6, Y, Z + 1), (X + 23, Y, Z - 1)
    assert get_segmentation(driver).labels.contains_point(excluded_voxel)
    driver.press_keys("X")
    click_voxel(excluded_voxel)
    click_voxel(included_voxel)
    driver.wait_until_idle()
    labels = get_segmentation(driver).labels
    assert list(map(labels.contains_point, (WALL_VOXEL, included_voxel, excluded_voxel))) == [
        True,
        True,
        False,
    ]
    driver.press_keys("Ctrl+Z")
    labels = get_segmentation(driver).labels
    assert not labels.contains_point(included_voxel) and not labels.contains_point(excluded_voxel)


def test_key_visits_the_uncertain_regions_in_order(shell_driver):
    driver = shell_driver
    segment_wall(driver)
    regions = UncertainRegion((20, 15, 6), 4, 90), UncertainRegion((30, 25, 13), 4, 50)
    key = driver.selection.outline_key.volume_key
    driver.project.volumes.put(key, replace(get_segmentation(driver), uncertain_regions=regions))
    for region in (*regions, regions[0]):
        driver.press_keys("Shift+J")
        driver.wait_until_idle()
        voxel = driver.session.volume_loader.geometry.patient_to_voxel(driver.session.crosshair.cursor)
        assert voxel == pytest.approx(region.center)
        assert driver.selection.place.slice == region.center[2]


def test_opening_a_case_proposes_the_whole_structure(driver, tmp_path):
    driver.add_prior(SerializedPrior.from_prior(build_shell_prior()), "Wall")
    driver.open_paths(write_shell_study(tmp_path, 1))
    driver.wait_until_idle()
    assert compute_dice(driver) > 0.85


@pytest.mark.usefixtures("minimal_2d_training")
def test_builder_learns_a_volume_model_from_accepted_voxels(driver, tmp_path):
    driver.open_paths(write_shell_study(tmp_path, 1))
    key = VolumeKey(driver.selection.ensure_structure(), driver.selection.case_id)
    driver.project.volumes.paint(key, np.ones((8, 12, 10), np.bool_), (6, 15, 20))
    driver.click_button("Accept as example")
    driver.controllers.prior_builder.build_prior(key.structure_id, training_scale=0.025)
    driver.wait_until_idle()
    assert "The prior of 1 volume is up to date." in driver.collect_visible_text()


def test_propagation_does_not_replace_a_3d_result(shell_driver):
    segment_wall(shell_driver)
    with pytest.raises(WormtrailError, match="already segmented in 3D"):
        shell_driver.controllers.propagation.propagate_outlines()
