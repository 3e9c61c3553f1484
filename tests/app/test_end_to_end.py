import numpy as np
import PIL.Image

from wormtrail.app.dialogs.outline_import import ImportDialog
from wormtrail.core.geometry.contour import compute_centroid
from wormtrail.core.geometry.overlap import compute_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM


def test_drawn_and_imported_examples_yield_a_prior_and_a_saved_mask(
    driver, save_image, tmp_path, monkeypatch
):
    frames = [HeartCine(seed).render_frame(1, 0) for seed in range(4)]
    for number, frame in enumerate(frames):
        save_image(f"study/{number}.png", frame.image.pixels.astype(np.uint16))
    driver.open_paths(tmp_path / "study")

    driver.press_keys("B")
    for point in frames[0].ground_truth[ENDOCARDIUM][::8]:
        driver.click_at(point)
    driver.press_keys("Return")
    for number in (1, 2):
        mask = rasterise([frames[number].ground_truth[ENDOCARDIUM]], frames[number].image.shape)
        save_image(f"masks/{number}_mask.png", mask.astype(np.uint8) * 255)
    driver.trigger_action("Import outlines…")
    dialog = driver.window.findChild(ImportDialog)
    driver.stub_file_dialog(tmp_path / "masks")
    driver.click_button("Folder…", dialog.outline_selector)
    driver.wait_until_idle()
    driver.click_button("Import", dialog)
    driver.wait_until_idle()
    driver.window.activateWindow()
    driver.wait_until(driver.window.isActiveWindow)
    driver.press_keys("PgDown", "PgDown")
    driver.wait_until_idle()
    builder = driver.controllers.prior_builder
    build_prior = builder.build_prior
    monkeypatch.setattr(
        builder, "build_prior", lambda structure_id: build_prior(structure_id, training_scale=0.02)
    )
    driver.click_button("Build prior")
    driver.wait_until_idle()
    assert driver.project.priors.get_record(driver.selection.structure_id).example_count == 3

    panel, playback = driver.window.segmentation_panel, driver.controllers.playback
    panel.method_combo.setCurrentText("Worm")
    driver.select_playback_speed("Very slow")
    ground_truth = frames[3].ground_truth[ENDOCARDIUM]
    initial_pixels = driver.grab_pixels()
    driver.press_keys("S")
    driver.click_at(compute_centroid(ground_truth))
    driver.wait_until(lambda: playback.step_index > 1)
    driver.press_keys("Space")
    assert not playback.is_playing
    trail = playback.current_step.trail
    driver.press_keys(*["."] * 20)
    assert len(playback.current_step.trail) > len(trail)
    assert driver.selection.outline is not None
    assert driver.window.viewer.layers.covered_outline_key == driver.selection.outline_key
    x, y = driver.to_screen(playback.current_step.body[-1]).toTuple()
    assert np.ptp(driver.grab_pixels()[y, x]) > 100 > np.ptp(initial_pixels[y, x])

    panel.playback_controls.skip_action.trigger()
    assert driver.selection.outline.origin.method is Method.WORM
    driver.click_button("Accept")
    assert driver.selection.outline.status is ReviewStatus.ACCEPTED
    driver.stub_file_dialog(tmp_path / "cavity")
    driver.press_keys("Ctrl+M")
    mask = np.asarray(PIL.Image.open(tmp_path / "cavity.png"))
    assert set(np.unique(mask)) == {0, 255}
    assert compute_jaccard(mask > 0, rasterise([ground_truth], mask.shape)) > 0.88
    assert driver.warnings == []
