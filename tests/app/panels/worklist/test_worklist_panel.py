from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from measurement_inputs import make_rectangle
from nifti_files import write_nifti
from shell_studies import build_shell_prior, compute_shell_dice, write_shell_nifti

from wormtrail.app.controllers import review
from wormtrail.app.dialogs.results import ResultsDialog
from wormtrail.app.dialogs.spacing import SpacingDialog
from wormtrail.app.panels.worklist.panel import WorklistPanel
from wormtrail.core.io.scan import scan
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.shell import SHAPE, create_shell_example
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.records import Place, VolumeKey
from wormtrail.core.project.worklist import ReviewStage


class WorklistDriver:
    """Opens the worklist on five images with a prior. The third file is corrupted after the scan."""

    def __init__(self, driver, save_image, prior):
        self.driver = driver
        frames = [HeartCine(seed).render_frame(3, 0).image.pixels / 3 for seed in range(5)]
        paths = [save_image(f"Doe {number}.png", pixels.astype("u1")) for number, pixels in enumerate(frames)]
        series = scan(paths).series
        paths[2].write_bytes(b"damaged")
        self.case_ids = driver.project.cases.add(series)
        self.structure_id = driver.add_prior(prior)
        self.press_and_wait("Ctrl+L")
        self.panel = driver.window.findChild(WorklistPanel)
        for number in (0, 1, 3, 4):
            self.set_review_state(number, ReviewStatus.PROPOSED, 0.95)

    @property
    def current_index(self):
        return self.case_ids.index(self.driver.selection.place.case)

    def get_outline(self, number):
        return self.driver.project.outlines.get(self.structure_id, Place(self.case_ids[number]))

    def set_review_state(self, number, status, confidence):
        outline = replace(self.get_outline(number), status=status, confidence=confidence)
        self.driver.project.outlines.put(self.structure_id, Place(self.case_ids[number]), outline)

    def press_and_wait(self, *keys):
        for key in keys:
            self.driver.press_keys(key)
            self.wait_for_proposals()

    def wait_for_proposals(self):
        """Also wait between two of the queue's time slices, when no worker is busy."""
        queue = self.driver.controllers.worklist.queue
        self.driver.wait_until(
            lambda: (
                not queue.is_active
                or all(queue.compute_state(i).stage is not ReviewStage.PENDING for i in queue.case_ids)
            )
        )
        self.driver.wait_until_idle()


@pytest.fixture
def worklist(driver, save_image, heart_prior):
    return WorklistDriver(driver, save_image, heart_prior)


def test_enter_advances_through_the_cases_and_skips_an_unreadable_one(driver, worklist):
    assert driver.controllers.worklist.queue.states[worklist.case_ids[2]].stage is ReviewStage.UNREADABLE
    visited_indices = []
    for _ in range(4):
        visited_indices.append(worklist.current_index)
        worklist.press_and_wait("Return")
    assert visited_indices == [0, 1, 3, 4]
    assert {worklist.get_outline(number).status for number in visited_indices} == {ReviewStatus.ACCEPTED}
    assert worklist.panel.summary_label.text() == "4 of 5 done, 1 unreadable"
    assert "no other case" in driver.warnings[-1]
    worklist.press_and_wait("Ctrl+Z", "Ctrl+Z")
    assert (worklist.current_index, worklist.get_outline(3).status) == (3, ReviewStatus.PROPOSED)


def test_enter_does_not_accept_hidden_or_flagged_outlines(driver, worklist):
    worklist.press_and_wait("H", "Return", "H")
    assert (worklist.current_index, worklist.get_outline(0).status) == (0, ReviewStatus.PROPOSED)
    worklist.set_review_state(0, ReviewStatus.NEEDS_REVIEW, 0.5)
    worklist.press_and_wait("Return")
    assert (worklist.current_index, worklist.get_outline(0).status) == (0, ReviewStatus.NEEDS_REVIEW)
    assert "needs review" in driver.warnings[-1]
    worklist.press_and_wait("Ctrl+Return", "Return")
    assert (worklist.current_index, worklist.get_outline(0).status) == (1, ReviewStatus.ACCEPTED)


def test_sorting_by_uncertainty_reorders_the_cases(driver, worklist):
    worklist.set_review_state(4, ReviewStatus.NEEDS_REVIEW, 0.9)
    worklist.set_review_state(1, ReviewStatus.PROPOSED, 0.8)
    worklist.set_review_state(3, ReviewStatus.PROPOSED, 0.85)
    worklist.panel.sort_combo.activated.emit(1)
    driver.wait_until_idle()
    assert [worklist.case_ids.index(case) for case in driver.controllers.worklist.queue.case_ids] == [
        4,
        1,
        3,
        0,
        2,
    ]
    assert worklist.current_index == 4
    worklist.press_and_wait("Shift+Return", "Return")
    assert worklist.current_index == 3


def test_review_resumes_after_the_last_reviewed_case(driver, worklist, tmp_path):
    worklist.press_and_wait("Shift+Return", "Shift+Return", "Return")
    driver.project.save_as(tmp_path / "work.wormtrail")
    driver.window.project_prompts.create_project()
    driver.open_paths(tmp_path / "work.wormtrail")
    driver.wait_until(lambda: driver.selection.place)
    worklist.press_and_wait("Ctrl+L")
    assert worklist.current_index == 4
    assert worklist.get_outline(0).status is ReviewStatus.PROPOSED


def test_closing_the_worklist_restores_enter_and_the_studies_dock(driver, worklist):
    assert not driver.window.browser.isVisible()
    worklist.press_and_wait("Ctrl+L", "Return")
    assert (worklist.current_index, worklist.get_outline(0).status) == (0, ReviewStatus.ACCEPTED)
    assert driver.window.browser.isVisible()


@pytest.mark.parametrize("identifiers", [False, True])
def test_results_table_has_identifiers_only_on_request(driver, worklist, tmp_path, identifiers):
    worklist.press_and_wait("Return", "Ctrl+T")
    dialog = driver.window.findChild(ResultsDialog)
    dialog.identifiers_checkbox.setChecked(identifiers)
    driver.wait_until(lambda: dialog.table)
    driver.stub_file_dialog(tmp_path / "results")
    driver.click_button("Save as XLSX…", dialog)
    driver.wait_until((tmp_path / "results.xlsx").exists)
    header, *rows = openpyxl.load_workbook(tmp_path / "results.xlsx").active.values
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert columns["case"] == tuple(f"Case {number}" for number in range(1, 6))
    assert columns["provisional"] == ("no", "yes", None, "yes", "yes")
    assert ("Doe" in str(rows)) == identifiers


def test_accept_action_does_not_auto_repeat(driver):
    accept_action = driver.window.action_set.review.accept_action
    for is_active in (True, False):
        driver.press_keys("Ctrl+L")
        assert driver.controllers.worklist.is_active == is_active
        assert (accept_action.isEnabled(), accept_action.autoRepeat()) == (is_active, False)


@pytest.mark.parametrize("is_edited", [False, True])
def test_overriding_a_warning_adds_an_example_only_after_an_edit(driver, worklist, is_edited):
    worklist.set_review_state(0, ReviewStatus.NEEDS_REVIEW, 0.5)
    if is_edited:
        worklist.press_and_wait("M")
    worklist.press_and_wait("Ctrl+Return")
    assert worklist.get_outline(0).status is ReviewStatus.ACCEPTED
    assert driver.project.examples.has_included(worklist.structure_id) == is_edited


def test_enter_just_after_an_animation_does_not_accept(driver, worklist, monkeypatch):
    monkeypatch.setattr(review, "_SKIP_GRACE_PERIOD_MS", 600_000)
    driver.controllers.segmentation.segment_structure()
    driver.wait_until_idle()
    worklist.set_review_state(0, ReviewStatus.PROPOSED, 0.95)
    worklist.press_and_wait("Return")
    assert (worklist.current_index, worklist.get_outline(0).status) == (0, ReviewStatus.PROPOSED)
    worklist.press_and_wait("Return")
    assert (worklist.current_index, worklist.get_outline(0).status) == (1, ReviewStatus.ACCEPTED)


def test_one_drawn_slice_of_a_volume_is_partial_until_marked_complete(driver, tmp_path):
    driver.open_paths(write_nifti(tmp_path / "ct.nii", np.zeros((48, 30, 40), np.int16), (1.0, 1.0, 3.0)))
    driver.press_keys("Ctrl+L")
    structure_id, place = driver.selection.ensure_structure(), driver.selection.place
    driver.project.outlines.draw(structure_id, place, [make_rectangle(10, 5, 30, 20)])
    summary_label = driver.window.findChild(WorklistPanel).summary_label
    driver.press_keys("Return")
    assert summary_label.text() == "0 of 1 done, 1 partial"
    assert "only part of the series" in driver.warnings[-1]
    driver.click_button("Mark as complete")
    assert summary_label.text() == "1 of 1 done"


def test_new_project_closes_the_worklist_and_dicom_cases_are_named_by_patient(driver, cine_directory):
    driver.press_keys("Ctrl+L")
    driver.window.project_prompts.create_project()
    driver.open_paths(cine_directory)
    assert driver.window.browser.isVisible() and not driver.controllers.worklist.is_active
    assert not driver.window.dock_manager.worklist_action.isChecked()
    driver.press_keys("Ctrl+L")
    name = driver.window.findChild(WorklistPanel).case_list.model().index(0, 1).data()
    assert name == driver.selection.series.metadata.patient_name


def test_cine_is_proposed_and_accepted_as_a_whole(driver, cine_directory, heart_prior):
    driver.open_paths(cine_directory)
    structure_id, case_id = driver.add_prior(heart_prior), driver.selection.case_id
    driver.press_keys("Ctrl+L")
    queue, outlines = driver.controllers.worklist.queue, driver.project.outlines
    driver.wait_until(lambda: queue.states[case_id].stage is not ReviewStage.PENDING)
    proposals = outlines.get_for_series(structure_id, case_id)
    assert set(proposals) >= {(slice_index, phase) for slice_index in (1, 2) for phase in range(4)}
    for index, outline in proposals.items():
        status = ReviewStatus.NEEDS_REVIEW if index == (1, 3) else ReviewStatus.PROPOSED
        outlines.put(structure_id, Place(case_id, *index), replace(outline, status=status))
    driver.wait_until_idle()
    driver.press_keys("Return")
    assert driver.selection.place.image_index == (1, 3)
    assert ReviewStatus.ACCEPTED not in outlines.count_case_statuses(case_id)
    driver.press_keys("Ctrl+Return", "Return")
    assert outlines.count_case_statuses(case_id) == {ReviewStatus.ACCEPTED: len(proposals)}
    assert queue.states[case_id].stage is ReviewStage.DONE


def test_volume_model_proposes_every_phase_and_enter_accepts_all(driver, tmp_path):
    values = np.array([create_shell_example(seed).volume.values for seed in range(2)])
    driver.open_paths(write_shell_nifti(tmp_path / "phases.nii.gz", values))
    structure_id = driver.add_prior(SerializedPrior.from_prior(build_shell_prior()), "Wall")
    driver.press_keys("Ctrl+L")
    queue, case_id = driver.controllers.worklist.queue, driver.selection.case_id
    driver.wait_until(lambda: queue.states[case_id].stage is not ReviewStage.PENDING)
    for phase in range(2):
        key = VolumeKey(structure_id, case_id, phase)
        segmentation = driver.project.volumes.get(key)
        assert compute_shell_dice(segmentation.labels.to_dense(SHAPE), phase) > 0.8
        driver.project.volumes.put(key, replace(segmentation, status=ReviewStatus.PROPOSED))
    driver.wait_until_idle()
    driver.press_keys("Return")
    assert driver.project.outlines.count_result_statuses(case_id) == {ReviewStatus.ACCEPTED: 2}
    assert queue.states[case_id].stage is ReviewStage.DONE


def test_new_prior_replaces_only_the_unedited_proposals(driver, worklist, heart_prior):
    worklist.press_and_wait("Return", "M")
    driver.project.priors.store(worklist.structure_id, replace(heart_prior, id="rebuilt"))
    worklist.wait_for_proposals()
    prior_ids = [worklist.get_outline(number).origin.prior_id for number in (0, 1, 3, 4)]
    assert prior_ids == [heart_prior.id, heart_prior.id, "rebuilt", "rebuilt"]


def test_sorting_by_uncertainty_names_the_case_to_outline_next(driver, worklist):
    worklist.set_review_state(3, ReviewStatus.PROPOSED, 0.6)
    for number in (0, 3):
        outline = worklist.get_outline(number)
        outline = replace(outline, origin=replace(outline.origin, confidence_spread=0.5))
        driver.project.outlines.put(worklist.structure_id, Place(worklist.case_ids[number]), outline)
    worklist.panel.sort_combo.activated.emit(1)
    model = worklist.panel.case_list.model()
    assert [model.index(0, column).data() for column in range(3)] == ["4", "Doe 3", "Outline next"]
    assert worklist.panel.next_example_label.text().startswith("Doe 3. ")


def test_one_key_builds_the_priors_of_all_structures_with_examples(
    driver, save_image, heart_prior, monkeypatch
):
    monkeypatch.setattr(
        SerializedPrior,
        "from_examples",
        lambda examples, *_, **__: replace(heart_prior, source_examples=tuple(examples)),
    )
    driver.open_paths(save_image("film.png", np.eye(40, 60, dtype="u1")))
    structure_ids = [driver.project.structures.add(name) for name in ("First", "Second", "Empty")]
    for structure_id in structure_ids[:2]:
        driver.project.outlines.draw(structure_id, driver.selection.place, [make_rectangle(10, 5, 30, 20)])
    driver.press_keys("Ctrl+B")
    driver.wait_until(lambda: not driver.controllers.prior_builder.pending_structure_ids)
    assert [bool(driver.project.priors.get_record(i)) for i in structure_ids] == [True, True, False]


def test_one_spacing_applies_to_all_uncalibrated_images_in_one_step(driver, save_image, cine_directory):
    paths = [save_image(f"{number}.png", np.eye(40, 60 + number, dtype="u1")) for number in range(3)]
    driver.open_paths(cine_directory)
    driver.open_paths(*paths)
    cases, manual_spacing = driver.project.cases, Spacing(2, 2, LengthBasis.USER)
    cases.set_calibration(cases.list_all()[1].id, manual_spacing)
    driver.trigger_action("Set the pixel spacing…")
    dialog = driver.window.findChild(SpacingDialog)
    assert "2 sizes" in dialog.message_label.text()
    dialog.spacing_spin_box.setValue(0.687)
    driver.click_button("Apply", dialog)
    spacing = Spacing(0.687, 0.687, LengthBasis.USER)
    assert [case.calibration for case in cases.list_all()] == [None, manual_spacing, spacing, spacing]
    driver.project.undo()
    assert [case.calibration for case in cases.list_all()] == [None, manual_spacing, None, None]
