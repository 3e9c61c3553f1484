import json
import threading

import numpy as np
import PIL.Image
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication, QToolTip

from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.dialogs.outline_import import ImportDialog
from wormtrail.app.panels.training import gallery
from wormtrail.app.panels.training.panel import TrainingPanel, derive_contralateral_name
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.scan import scan
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place
from wormtrail.core.training import build

LEFT_BUTTON = Qt.MouseButton.LeftButton
SHAPES = [create_ellipse((40, 30), (24 + n % 3, 11), 0.5 if n < 6 else -0.5) for n in range(7)]
MASKS = [rasterise([shape], (60, 80)) for shape in SHAPES]


@pytest.fixture
def session(qapp):
    with Project.create() as project:
        project.structures.add("Right lung")
        yield Session.from_project(project)
        cancel_all_tasks()


@pytest.fixture
def prior_builder(session, monkeypatch):
    """Builds shape-only priors, which is fast."""
    build_prior = build.build_prior
    monkeypatch.setattr(build, "build_prior", lambda *args, **_: build_prior(*args, include_appearance=False))
    return PriorBuilder(session.document, session.notifier)


@pytest.fixture
def panel(qtbot, tmp_path, session, prior_builder):
    (tmp_path / "images").mkdir()
    for number, mask in enumerate(MASKS):
        PIL.Image.fromarray(mask * np.uint8(150) + np.uint8(number)).save(
            tmp_path / "images" / f"{number}.png"
        )
    panel = TrainingPanel(session, prior_builder)
    session.document.setParent(panel)
    qtbot.addWidget(panel)
    panel.resize(310, 560)
    panel.show()
    return panel


@pytest.fixture
def places(session, tmp_path, qtbot, panel):
    project = session.project
    with project.step("Draw all"):
        places = [Place(case) for case in project.cases.add(scan([tmp_path / "images"]).series)]
        for place, shape in zip(places, SHAPES, strict=True):
            project.outlines.draw(session.selection.structure_id, place, [shape])
    wait_for_worker(qtbot, panel.gallery.worker)
    return places


def wait_for_worker(qtbot, worker):
    qtbot.waitUntil(lambda: not worker.is_busy, timeout=120_000)


def click_example(qtbot, gallery, row, *, on_checkbox=False, modifiers=Qt.KeyboardModifier.NoModifier):
    cell = gallery.visualItemRect(gallery.item(row))
    qtbot.mouseClick(
        gallery.viewport(),
        LEFT_BUTTON,
        modifiers,
        cell.topLeft() + QPoint(10, 10) if on_checkbox else cell.center(),
    )


def trigger_menu_action(menu, text):
    next(action for action in menu.actions() if action.text() == text).trigger()
    menu.close()


def test_analysis_shows_progress_and_is_suspended_while_hidden(qtbot, panel, session, places, monkeypatch):
    analysis_allowed, find_outliers = threading.Event(), gallery.find_outliers
    monkeypatch.setattr(
        gallery, "find_outliers", lambda shapes: analysis_allowed.wait(30) and find_outliers(shapes)
    )
    click_example(qtbot, panel.gallery, 6, on_checkbox=True)
    qtbot.waitUntil(panel.progress_bar.isVisible)
    panel.hide()
    assert not panel.gallery.worker.is_busy
    analysis_allowed.set()
    panel.show()
    wait_for_worker(qtbot, panel.gallery.worker)
    assert not panel.progress_bar.isVisible()
    assert panel.summary_label.text() == "6 examples from 6 patients, 1 excluded"


def test_clicking_an_example_opens_it_and_its_checkbox_excludes_it(qtbot, panel, session, places):
    assert panel.summary_label.text() == "7 examples from 7 patients, 1 outlier"
    assert [key.place for key in panel.gallery.outlier_reasons] == [places[6]]
    click_example(qtbot, panel.gallery, 4)
    qtbot.waitUntil(lambda: session.selection.place == places[4])
    click_example(qtbot, panel.gallery, 6, on_checkbox=True)
    wait_for_worker(qtbot, panel.gallery.worker)
    assert panel.summary_label.text() == "6 examples from 6 patients, 1 excluded"
    session.redactor.set_enabled(True)
    assert panel.gallery.item(0).text() == "Case 1"
    cell = panel.gallery.visualItemRect(panel.gallery.item(6)).center()
    QApplication.sendEvent(panel.gallery.viewport(), QHelpEvent(QEvent.Type.ToolTip, cell, cell))
    assert "Case 7\nExcluded" in QToolTip.text()
    QToolTip.hideText()


def test_context_menu_edits_all_selected_examples(qtbot, panel, session, places):
    click_example(qtbot, panel.gallery, 0)
    click_example(qtbot, panel.gallery, 2, modifiers=Qt.KeyboardModifier.ShiftModifier)
    trigger_menu_action(panel.create_example_menu(panel.gallery.selected_examples), "Mark as one patient")
    assert panel.summary_label.text().startswith("7 examples from 5 patients")
    trigger_menu_action(
        panel.create_example_menu(panel.gallery.selected_examples), "Remove from the examples"
    )
    assert (panel.gallery.count(), len(session.project.outlines)) == (4, 7)
    qtbot.waitUntil(lambda: not session.navigator.is_loading, timeout=120_000)
    qtbot.mouseClick(panel.add_button, LEFT_BUTTON)
    assert panel.gallery.count() == 5


def test_prior_is_built_and_becomes_stale_when_examples_change(qtbot, panel, session, prior_builder, places):
    controls, priors = panel.build_controls, session.project.priors
    for count in (7, 6):
        qtbot.mouseClick(controls.build_button, LEFT_BUTTON)
        wait_for_worker(qtbot, prior_builder.worker)
        assert len(priors.get(session.selection.structure_id).shapes) == count
        assert controls.state_label.text() == f"The prior of {count} examples is up to date."
        click_example(qtbot, panel.gallery, count - 1, on_checkbox=True)
        assert controls.stale_label.isVisible()


def test_builds_are_queued_and_cancelling_clears_the_queue(qtbot, panel, session, prior_builder, places):
    right_id = session.selection.structure_id
    qtbot.mouseClick(panel.mirror_button, LEFT_BUTTON)
    trigger_menu_action(QApplication.activePopupWidget(), 'To a new structure "Left lung"')
    left_id = session.selection.structure_id
    assert (session.project.structures[left_id].name, panel.gallery.count()) == ("Left lung", 7)
    for cancelled in (True, False):
        prior_builder.build_prior(right_id)
        prior_builder.build_prior(left_id)
        assert prior_builder.pending_structure_ids == [right_id, left_id]
        if cancelled:
            prior_builder.worker.cancel()
        else:
            wait_for_worker(qtbot, prior_builder.worker)
        assert prior_builder.pending_structure_ids == []
        assert [
            session.project.priors.get_record(structure_id) is None for structure_id in (right_id, left_id)
        ] == [cancelled] * 2


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [("LEFT_hip", "RIGHT_hip"), ("Lung, right", "Lung, left"), ("Cleft", "Cleft mirrored")],
)
def test_derive_contralateral_name(name, expected_name):
    assert derive_contralateral_name(name) == expected_name


def open_import_dialog(qtbot, panel, directory):
    qtbot.mouseClick(panel.import_button, LEFT_BUTTON)
    dialog = panel.findChild(ImportDialog)
    for selector, name in ((dialog.image_selector, "images"), (dialog.outline_selector, "outlines")):
        qtbot.keyClicks(selector.line_edit, str(directory / name))
        qtbot.keyClick(selector.line_edit, Qt.Key.Key_Return)
    wait_for_worker(qtbot, dialog.worker)
    return dialog


def import_masks(qtbot, dialog, session):
    with qtbot.waitSignal(dialog.accepted, timeout=60_000):
        qtbot.mouseClick(dialog.import_button, LEFT_BUTTON)
    return [
        rasterise(example.contours, (60, 80))
        for example in session.project.examples.list_for_structure(session.selection.structure_id)
    ]


def test_masks_are_previewed_and_imported_in_one_undo_step(qtbot, panel, session, tmp_path):
    (tmp_path / "outlines").mkdir()
    for name, mask in {"0_mask": MASKS[0], "1_gt": MASKS[1], "2": MASKS[2][:30], "stray": MASKS[3]}.items():
        PIL.Image.fromarray(mask * np.uint8(255)).save(tmp_path / "outlines" / f"{name}.png")
    dialog = open_import_dialog(qtbot, panel, tmp_path)
    assert dialog.summary_label.text().startswith("2 files paired, 2 cannot be imported")
    assert not session.project.cases.list_all()
    (tmp_path / "cases.csv").write_text("case,patient,spacing_mm\n0,a,0.5\n1,a,\n")
    dialog.patient_table_selector.set_paths([tmp_path / "cases.csv"])
    assert np.array_equal(import_masks(qtbot, dialog, session), MASKS[:2])
    assert panel.summary_label.text() == "2 examples from 1 patient"
    spacings = [
        case.calibration and case.calibration.between_rows for case in session.project.cases.list_all()
    ]
    assert spacings == [0.5, None]
    session.project.undo()
    assert not session.project.cases.list_all()


def test_two_masks_of_one_image_are_not_merged(qtbot, panel, tmp_path):
    (tmp_path / "outlines").mkdir()
    for name, mask in {"0_mask": MASKS[0], "0_gt": MASKS[6]}.items():
        PIL.Image.fromarray(mask).save(tmp_path / "outlines" / f"{name}.png")
    dialog = open_import_dialog(qtbot, panel, tmp_path)
    assert "outlines the same thing on the same image" in dialog.summary_label.text()
    assert not dialog.import_button.isEnabled()


def test_labelme_file_and_empty_named_mask_are_imported(qtbot, panel, session, tmp_path):
    (tmp_path / "outlines").mkdir()
    PIL.Image.fromarray(np.zeros_like(MASKS[0])).save(tmp_path / "outlines" / "0_cyst.png")
    shapes = [{"label": "nodule", "points": (SHAPES[1] + 0.5).tolist()}]
    (tmp_path / "outlines" / "1.json").write_text(json.dumps({"shapes": shapes}))
    dialog = open_import_dialog(qtbot, panel, tmp_path)
    assert dialog.summary_label.text().startswith("2 files paired")
    assert dialog.label_tree.topLevelItemCount() == 1
    assert np.array_equal(import_masks(qtbot, dialog, session), MASKS[1:2])
    assert session.selection.structure.name == "nodule"


def test_point_lists_require_an_index_base(qtbot, panel, session, tmp_path):
    (tmp_path / "outlines").mkdir()
    np.savetxt(tmp_path / "outlines" / "0.txt", SHAPES[0] + 1)
    dialog = open_import_dialog(qtbot, panel, tmp_path)
    assert not dialog.import_button.isEnabled()
    qtbot.keyClick(dialog.index_base_combo, Qt.Key.Key_End)
    wait_for_worker(qtbot, dialog.worker)
    assert np.array_equal(import_masks(qtbot, dialog, session), MASKS[:1])
