"""The command that segments the whole heart, driven by mouse and key events."""

import numpy as np
import pytest
from scipy import ndimage

from wormtrail.core.geometry.editing.regions import compute_area_outside, compute_intersection_area
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.model.example import Example
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.role import StructureRole
from wormtrail.core.phantoms.heart import FRAME_SHAPE, HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, EPICARDIUM
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.segment.run import Result
from wormtrail.core.training.build import build_prior

CINE = HeartCine(50, 5, 4)
FRAMES = {index: CINE.render_frame(*index) for index in np.ndindex(5, 4)}
RIGHT_VENTRICLE = "RV endocardium"


def trace_right_ventricle(index):
    """Return the largest region of blood outside the true epicardium, within 40 pixels of it."""
    frame = FRAMES[index]
    distances = ndimage.distance_transform_edt(~rasterise([frame.ground_truth[EPICARDIUM]], FRAME_SHAPE))
    is_blood = (ndimage.gaussian_filter(frame.image.pixels, 1) > 400) & (distances > 0) & (distances < 40)
    labels = ndimage.label(is_blood)[0]
    return trace(labels == np.bincount(labels[is_blood]).argmax())


def get_outlines(driver, name):
    structure = driver.project.structures.find_by_name(name)
    return driver.project.outlines.get_for_series(structure.id, driver.selection.place.case)


def get_key(driver, name, index):
    place = driver.selection.place._replace(slice=index[0], phase=index[1])
    return driver.project.structures.find_by_name(name).id, place


def draw_endocardium(driver, index):
    driver.project.outlines.draw(
        *get_key(driver, ENDOCARDIUM, index), [FRAMES[index].ground_truth[ENDOCARDIUM]]
    )


def compute_jaccards(driver, name):
    outlines = get_outlines(driver, name)
    return [
        compute_contour_jaccard(outlines[index].contours, [frame.ground_truth[name]])
        for index, frame in FRAMES.items()
    ]


@pytest.fixture(autouse=True)
def open_cine(driver, cine_directory, heart_prior):
    driver.open_paths(cine_directory)
    driver.add_prior(heart_prior)
    driver.session.navigator.scroll_to(2, 0)
    driver.wait_until_idle()


def test_one_click_segments_both_ventricles_in_one_undo_step(driver):
    examples = [
        Example(FRAMES[index].image, trace_right_ventricle(index)) for index in ((0, 0), (2, 2), (3, 1))
    ]
    driver.add_prior(SerializedPrior.from_prior(build_prior(examples, training_scale=0.1)), RIGHT_VENTRICLE)
    driver.press_keys("Ctrl+G")
    driver.click_at(FRAMES[2, 0].ground_truth[ENDOCARDIUM].mean(axis=0))
    driver.wait_until_idle()
    assert {structure.name: structure.role for structure in driver.project.structures.list_all()} == {
        ENDOCARDIUM: StructureRole.CAVITY,
        EPICARDIUM: StructureRole.WALL,
        RIGHT_VENTRICLE: StructureRole.CAVITY,
    }
    assert min(compute_jaccards(driver, ENDOCARDIUM)) > 0.75
    assert min(compute_jaccards(driver, EPICARDIUM)) > 0.85
    cavities, walls, right_cavities = (
        get_outlines(driver, name) for name in (ENDOCARDIUM, EPICARDIUM, RIGHT_VENTRICLE)
    )
    for index in np.ndindex(3, 4):
        assert compute_area_outside(cavities[index].contours, walls[index].contours) < 1e-3
        assert compute_intersection_area(right_cavities[index].contours, walls[index].contours) < 1e-3
        assert compute_contour_jaccard(right_cavities[index].contours, trace_right_ventricle(index)) > 0.7
    assert not driver.warnings
    driver.press_keys("Ctrl+Z")
    assert not len(driver.project.outlines)
    assert driver.project.structures.find_by_name(EPICARDIUM) is None


def test_repeated_command_preserves_drawn_and_rejected_outlines(driver):
    draw_endocardium(driver, (2, 0))
    anchor = get_outlines(driver, ENDOCARDIUM)[2, 0]
    driver.press_keys("Ctrl+G")
    driver.wait_until_idle()
    assert "To add the right ventricle" in driver.warnings[0]
    driver.project.outlines.reject(*get_key(driver, EPICARDIUM, (0, 1)))
    driver.project.outlines.reject(*get_key(driver, ENDOCARDIUM, (4, 2)))
    driver.press_keys("Ctrl+G")
    driver.wait_until_idle()
    assert get_outlines(driver, ENDOCARDIUM)[2, 0] is anchor
    assert get_outlines(driver, EPICARDIUM)[0, 1].status is ReviewStatus.REJECTED
    assert (4, 2) not in get_outlines(driver, EPICARDIUM)
    assert len(driver.project.structures.list_all()) == 3


@pytest.mark.parametrize("key", ["Esc", "Ctrl+Z"])
def test_cancelling_or_undoing_the_anchor_stores_nothing(driver, key):
    draw_endocardium(driver, (2, 0))
    driver.press_keys("Ctrl+G")
    assert driver.controllers.heart_segmentation.worker.is_busy
    driver.press_keys(key)
    driver.wait_until_idle()
    assert len(driver.project.outlines) <= 1
    assert len(driver.project.structures.list_all()) == 1


def test_extension_segments_only_the_empty_images_of_its_range(driver):
    draw_endocardium(driver, (2, 0))
    driver.project.structures.add(EPICARDIUM)
    proposal = Result(FRAMES[2, 0].ground_truth[EPICARDIUM], 0.9).outline()
    driver.project.outlines.propose(*get_key(driver, EPICARDIUM, (2, 0)), proposal)
    driver.controllers.heart_segmentation.extend_heart(range(4, 5), range(1, 3))
    driver.wait_until_idle()
    for name in (ENDOCARDIUM, EPICARDIUM):
        outlines = get_outlines(driver, name)
        assert sorted(outlines) == [(2, 0), (4, 1), (4, 2)]
        assert compute_contour_jaccard(outlines[4, 1].contours, [FRAMES[4, 1].ground_truth[name]]) > 0.75


def test_click_correction_works_without_a_prior(driver):
    draw_endocardium(driver, (2, 0))
    driver.project.priors.remove(driver.selection.structure_id)
    contour = FRAMES[2, 0].ground_truth[ENDOCARDIUM]
    target = contour[0] + (5, 0)
    driver.press_keys("X")
    driver.click_at(target)
    driver.wait_until_idle()
    outline = get_outlines(driver, ENDOCARDIUM)[2, 0]
    distances = [np.linalg.norm(outline.contours[0] - point, axis=1).min() for point in (target, contour[48])]
    assert max(distances) < 0.7
    assert outline.confidence is None
    assert not driver.warnings
