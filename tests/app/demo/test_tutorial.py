import pytest

from wormtrail.app.demo import sample
from wormtrail.app.demo.bundled_prior import load_bundled_prior
from wormtrail.app.dialogs.export import ExportDialog
from wormtrail.core.geometry.contour import compute_centroid
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.model.outline import Method
from wormtrail.core.phantoms.chest import generate_chest_film
from wormtrail.core.phantoms.structure_names import LEFT_LUNG, LIVER, RIGHT_LUNG
from wormtrail.core.segment.methods import segment_image


def test_bundled_prior_is_compatible_with_the_methods():
    """If this fails, rebuild it: `python -m wormtrail.app.demo.bundled_prior`."""
    prior = load_bundled_prior().prior
    for film in map(generate_chest_film, (1, 2, 3)):
        result = segment_image(film.image, prior, tuple(compute_centroid(film.ground_truth[RIGHT_LUNG])))
        assert compute_contour_jaccard([result.contour], [film.ground_truth[RIGHT_LUNG]]) > 0.95
        assert result.confidence > 0.8


@pytest.mark.usefixtures("minimal_2d_training")
def test_tutorial_advances_from_the_first_click_to_an_export(
    create_driver, monkeypatch, tmp_path, cine_directory
):
    monkeypatch.setattr(sample, "PREBUILT_STRUCTURES", ())
    driver, ground_truth = create_driver(), generate_chest_film(1).ground_truth
    banner, builder = driver.window.tutorial, driver.controllers.prior_builder
    build_prior = builder.build_prior
    monkeypatch.setattr(builder, "build_prior", lambda structure_id, *_: build_prior(structure_id, 0.05))
    driver.click_button("Try the sample")
    driver.wait_until(lambda: driver.selection.image)
    assert "Synthetic" in driver.selection.series.metadata.patient_name

    driver.click_at(compute_centroid(ground_truth[RIGHT_LUNG]))
    driver.wait_until(lambda: banner.step_index == 1)
    assert compute_contour_jaccard(driver.selection.outline.contours, [ground_truth[RIGHT_LUNG]]) > 0.9
    origin = driver.selection.outline.origin
    assert (origin.method, bool(origin.prior_id)) == (Method.WORM, True)
    driver.controllers.playback.skip_to_end()
    driver.press_keys("Return")
    driver.wait_until(lambda: banner.step_index == 2)
    assert not driver.project.structures.find_by_name(RIGHT_LUNG).settings
    driver.click_at(compute_centroid(ground_truth[LEFT_LUNG]))
    driver.wait_until(lambda: banner.step_index == 3)
    assert compute_contour_jaccard(driver.selection.outline.contours, [ground_truth[LEFT_LUNG]]) > 0.8
    driver.controllers.playback.skip_to_end()
    driver.press_keys("Ctrl+Return")
    driver.wait_until(lambda: banner.step_index == 4)
    driver.wait_until_idle()
    driver.click_button("Build prior")
    driver.wait_until(lambda: banner.step_index == 5)
    driver.press_keys("PgDown")
    driver.wait_until(lambda: banner.step_index == 6)
    driver.press_keys("Ctrl+Return", "Ctrl+Return", "Ctrl+E")
    driver.stub_file_dialog(tmp_path)
    driver.click_button("Export", driver.window.findChild(ExportDialog))
    driver.wait_until(lambda: banner.step_index == 7)
    assert list(tmp_path.glob("*.dcm"))
    driver.wait_until_idle()
    record = driver.project.priors.get_record(driver.project.structures.find_by_name(RIGHT_LUNG).id)
    assert (record.is_imported, record.example_count) == (False, 5)
    driver.click_button("Show the CT")
    driver.wait_until_idle()
    assert (driver.selection.structure.name, driver.selection.image.modality) == (LIVER, "CT")
    driver.click_at((80, 120))
    driver.wait_until(lambda: banner.step_index == 9)
    driver.click_button("Show the heart")
    driver.wait_until_idle()
    assert driver.selection.series.phase_count > 1
    assert driver.warnings == []

    driver.window.close()
    next_driver = create_driver()
    next_driver.window.sample_loader.open_sample()
    assert not next_driver.window.sample_loader.worker.is_busy
    assert not next_driver.controllers.prior_builder.pending_structure_ids
    next_driver.wait_until_idle()
    assert next_driver.selection.outline is None
    assert next_driver.window.tutorial.step_index == 0
    next_driver.open_paths(cine_directory)
    assert next_driver.project.is_unnamed
    assert len(next_driver.project.cases.list_all()) == 1
