from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from ellipse_project import HORIZONTAL_RADIUS, VERTICAL_RADII, open_ellipse_session
from plot_input import LEFT_BUTTON, click_at
from PySide6.QtCore import Qt

from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.panels.prior import validation, validation_summary
from wormtrail.app.panels.prior.panel import PriorPanel
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.core.model.outline import Method, OutlineOrigin, OutlineSource
from wormtrail.core.project.records import Place
from wormtrail.core.training.validation import ValidationReport, ValidationTrial, cross_validate


@pytest.fixture
def session(qapp):
    with open_ellipse_session() as session:
        yield session


@pytest.fixture
def panel(qtbot, session):
    panel = PriorPanel(session, PriorBuilder(session.document, session.notifier), LayerStack())
    session.document.setParent(panel)
    qtbot.addWidget(panel)
    panel.resize(310, 560)
    panel.show()
    qtbot.waitUntil(lambda: panel.prior is not None, timeout=120_000)
    return panel


def test_first_mode_slider_varies_the_aspect_ratio(qtbot, panel):
    aspect_ratios = []
    for key in (Qt.Key.Key_Home, Qt.Key.Key_End):
        qtbot.keyClick(panel.modes_view.sliders[0], key)
        panel.repaint()
        width, height = np.ptp(panel.modes_view.deformed_contours[0], axis=0)
        aspect_ratios.append(height / width)
    example_ratios = np.divide(VERTICAL_RADII, HORIZONTAL_RADIUS)
    assert min(aspect_ratios) < min(example_ratios) < max(example_ratios) < max(aspect_ratios)
    assert [slider.isVisible() for slider in panel.modes_view.sliders] == [True, True, True, False]


def test_clicking_a_shape_space_point_opens_the_example(qtbot, panel, session):
    panel.tabs.setCurrentIndex(1)
    qtbot.wait(1)
    for plot, example_index in zip(panel.shape_space_view.plots, (3, 0), strict=True):
        click_at(plot, panel.shape_space_view.energy_map.example_positions[example_index])
        panel.repaint()
        qtbot.waitUntil(lambda: not session.navigator.is_loading)
        assert session.selection.place == Place(str(example_index))


def test_deformed_shape_follows_the_structure_color(panel, session):
    session.project.structures.update(session.selection.structure_id, color="#12ab34")
    assert panel.modes_view.plot.deformed_curve.opts["pen"].color().name() == "#12ab34"


def test_validation_lists_the_mislabeled_example_first(qtbot, panel, session, monkeypatch):
    monkeypatch.setattr(
        validation, "cross_validate", partial(cross_validate, methods=[Method.SHRAC], time_budget_seconds=1e9)
    )
    page = panel.validation_page
    panel.tabs.setCurrentIndex(2)
    qtbot.mouseClick(page.validate_button, LEFT_BUTTON)
    qtbot.waitUntil(page.worst_case_table.isVisible, timeout=120_000)
    assert page.reliability_label.text().startswith("Too few patients")
    assert "4 files name no patient" in page.coverage_label.text()
    table = page.worst_case_table
    qtbot.mouseClick(table.viewport(), LEFT_BUTTON, pos=table.visualItemRect(table.topLevelItem(0)).center())
    qtbot.waitUntil(lambda: session.selection.place == Place("2"))
    session.project.cases.remove("2")
    assert page.stale_label.isVisible()


def test_uncorrected_proposals_are_no_evidence_for_validation(panel, session):
    outlines, structure_id = session.project.outlines, session.selection.structure_id
    page = panel.validation_page
    panel.tabs.setCurrentIndex(2)
    for index, source in enumerate([OutlineSource.SEGMENTED, OutlineSource.PROPAGATED] * 2):
        assert page.validate_button.isEnabled()
        assert page.coverage_label.text().endswith(f"from 5 patients, not {4 - index}.")
        place = Place(str(index))
        outlines.put(
            structure_id, place, replace(outlines.get(structure_id, place), origin=OutlineOrigin(source))
        )
    assert "Too few to judge" in page.coverage_label.text()
    assert not page.validate_button.isEnabled()


def test_prior_round_trips_through_a_file_and_an_invalid_file_is_rejected(qtbot, panel, session, tmp_path):
    priors, selection, path = session.project.priors, session.selection, tmp_path / "head.prior"
    original_record = priors.get_record(selection.structure_id)
    with qtbot.waitSignal(session.notifier.status_posted):
        panel.export_prior(path)
    selection.select_structure(session.project.structures.add("Colleague's"))
    assert not panel.export_button.isEnabled()
    with qtbot.waitSignal(session.notifier.status_posted):
        panel.import_prior(path)
    assert priors.get_record(selection.structure_id).id == original_record.id
    assert panel.build_controls.state_label.text() == "Imported prior of 4 examples."
    path.write_text("not a prior")
    with qtbot.waitSignal(session.notifier.warning_posted) as warning:
        panel.import_prior(path)
    assert "not a Wormtrail prior" in warning.args[0]
    assert priors.get_record(selection.structure_id).id == original_record.id


@pytest.mark.parametrize(
    ("last_dice", "is_last_flagged", "typical_dice", "expected_headline"),
    [
        (0.5, True, 0.95, "Reliable"),
        (0.5, False, 0.95, "Usually"),
        (0.9, False, 0.85, "Useful"),
        (0.9, False, 0.7, "Not reliable"),
    ],
)
def test_unflagged_failure_prevents_a_reliable_rating(
    last_dice, is_last_flagged, typical_dice, expected_headline
):
    trials = [ValidationTrial(index, index, typical_dice, False, None) for index in range(19)]
    trials.append(ValidationTrial(19, 19, last_dice, is_last_flagged, None))
    report = ValidationReport(20, {Method.AUTO: trials}, [])
    assert validation_summary.describe_reliability(report).startswith(expected_headline)
