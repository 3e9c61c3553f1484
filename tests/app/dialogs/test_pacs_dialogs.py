"""The PACS dialogs and the background retrieval, with a server in this process."""

import threading

import pytest
from pacs_studies import read_datasets, use_memory_keyring, write_study
from PySide6.QtWidgets import QInputDialog
from synthetic_files import make_multi_component_mask, make_outlined

from wormtrail.app.dialogs.export import ExportDialog
from wormtrail.app.dialogs.pacs.search import SearchDialog
from wormtrail.app.dialogs.pacs.send import SendDialog
from wormtrail.app.dialogs.pacs.server_editor import ServerEditor
from wormtrail.app.selftest.pacs_server import DicomWebHandler, MemoryPacs
from wormtrail.core.io.pacs.servers import Authentication, PacsLogin, PacsProtocol, PacsServer
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.project.records import Place
from wormtrail.core.project.results import ResultsTableBuilder
from wormtrail.core.project.user_data import get_user_data_directory
from wormtrail.core.workflows import pacs as workflow


class GatedHandler(DicomWebHandler):
    """Records each Authorization header, and delays series 2 until `pacs.gate` is set."""

    def parse_request(self):
        is_valid = super().parse_request()
        self.pacs.authorizations.append(self.headers["Authorization"])
        return is_valid

    def send_instances(self, datasets):
        if datasets[0].SeriesNumber == 2:
            self.pacs.gate.wait()
        super().send_instances(datasets)


@pytest.fixture
def pacs(tmp_path):
    write_study(tmp_path / "images", [3, 2], Modality="CT", PatientName="<b>Doe</b>^Jane")
    memory_pacs = MemoryPacs(list(read_datasets(tmp_path / "images").values()))
    memory_pacs.gate, memory_pacs.authorizations = threading.Event(), []
    with memory_pacs.serve_dicomweb(None, GatedHandler) as port:
        memory_pacs.url = f"http://127.0.0.1:{port}"
        yield memory_pacs
        memory_pacs.gate.set()


def add_server(pacs, **settings):
    workflow.save_server(
        PacsLogin(PacsServer("Test", PacsProtocol.DICOMWEB, pacs.url, use_tls=False, **settings))
    )


def open_dialog(driver, action_text, dialog_class):
    driver.trigger_action(action_text)
    return next(dialog for dialog in driver.window.findChildren(dialog_class) if dialog.isVisible())


def search_by_id(driver):
    dialog = open_dialog(driver, "Open from a PACS…", SearchDialog)
    dialog.id_edit.setText("ID4711")
    driver.click_button("Search", dialog)
    driver.wait_until_idle()
    return dialog


def add_outlines(driver, directory):
    """Open the series in `directory`, with an accepted Liver and a partly reviewed Lesion."""
    driver.open_paths(directory)
    project, masks = driver.project, {(0, 0): make_multi_component_mask()}
    liver_id, lesion_id = project.structures.add("Liver"), project.structures.add("Lesion")
    for structure_id, slice_index, status in (
        (liver_id, 0, ReviewStatus.ACCEPTED),
        (lesion_id, 0, ReviewStatus.ACCEPTED),
        (lesion_id, 1, ReviewStatus.PROPOSED),
    ):
        outline = make_outlined("", masks, status).outlines[0, 0]
        project.outlines.put(structure_id, Place(driver.selection.case_id, slice_index), outline)


def test_adding_a_server_needs_tls_or_consent_and_connects_only_on_request(driver, pacs, monkeypatch):
    secrets = use_memory_keyring(monkeypatch)
    dialog = open_dialog(driver, "Open from a PACS…", SearchDialog)
    assert not dialog.search_button.isEnabled()
    driver.click_button("Add…", dialog)
    editor = dialog.findChild(ServerEditor)
    editor.name_edit.setText("Test")
    editor.address_edit.setText(pacs.url)
    editor.authentication_combo.setCurrentText("Bearer token")
    editor.secret_edit.setText("hunter2")
    driver.click_button("Save", editor)
    assert "is not encrypted" in editor.message_label.text()
    editor.unencrypted_checkbox.setChecked(True)
    driver.click_button("Save", editor)
    assert (dialog.search_button.isEnabled(), pacs.authorizations) == (True, [])
    assert list(secrets.values()) == ["hunter2"]
    driver.click_button("Edit…", dialog)
    editor = next(editor for editor in dialog.findChildren(ServerEditor) if editor.isVisible())
    driver.click_button("Test the connection", editor)
    driver.wait_until_idle()
    assert (editor.message_label.text(), pacs.authorizations) == ("The server responds.", ["Bearer hunter2"])
    paths = [path for path in get_user_data_directory().rglob("*") if path.is_file()]
    assert [path for path in paths if b"hunter2" in path.read_bytes()] == []


def test_first_series_opens_while_the_rest_arrive_and_a_cancelled_retrieval_resumes(driver, pacs):
    add_server(pacs)
    dialog = search_by_id(driver)
    assert dialog.study_tree.topLevelItem(0).text(0) == "<b>Doe</b> Jane"
    driver.click_button("Retrieve", dialog)
    status = driver.window.retrieval_status
    driver.wait_until(lambda: driver.selection.image is not None)
    assert (driver.selection.series.slice_count, status.progress_widget.isVisible()) == (3, True)
    status.progress_widget.cancel_button.click()
    assert "cancelled" in status.banner.message_label.text()
    assert len(driver.project.cases) == 1
    pacs.gate.set()
    driver.click_button("Resume")
    driver.wait_until_idle()
    assert (len(driver.project.cases), driver.selection.series.slice_count) == (2, 3)
    assert not status.banner.isVisible()

    dialog = search_by_id(driver)
    assert dialog.study_tree.topLevelItem(0).text(8) == "5"
    assert dialog.storage_label.text() == "On this computer: 1 study (1 MB)"
    driver.stub_dialog_answer("Delete")
    driver.click_button("Clear…", dialog)
    driver.wait_until_idle()
    assert dialog.storage_label.text() == "On this computer: 0 studies (0 MB)"
    case_ids = [case.id for case in driver.project.cases.list_all()]
    assert all(map(driver.project.cases.is_missing, case_ids))
    dialog.reject()
    driver.click_button("Retrieve", search_by_id(driver))
    driver.wait_until_idle()
    assert [case.id for case in driver.project.cases.list_all()] == case_ids
    assert not any(map(driver.project.cases.is_missing, case_ids))


def test_selected_series_is_retrieved_with_one_prompt_and_identity_hidden(driver, pacs, monkeypatch):
    add_server(pacs, authentication=Authentication.TOKEN)
    answers = [("hunter2", True)]
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: answers.pop())
    driver.session.redactor.set_enabled(True)
    pacs.gate.set()
    dialog = search_by_id(driver)
    (study_item := dialog.study_tree.topLevelItem(0)).setExpanded(True)
    driver.wait_until_idle()
    assert not any(text in driver.collect_visible_text() for text in ("Doe", "ID4711"))
    dialog.study_tree.setCurrentItem(study_item.child(1))
    driver.click_button("Retrieve", dialog)
    driver.wait_until_idle()
    assert (len(driver.project.cases), driver.selection.series.slice_count) == (1, 2)
    assert set(pacs.authorizations) == {"Bearer hunter2"}


def test_send_shows_what_goes_and_sends_unreviewed_work_only_on_request(driver, pacs, tmp_path):
    add_server(pacs)
    add_outlines(driver, tmp_path / "images" / "1")
    dialog = open_dialog(driver, "Send to a PACS…", SendDialog)
    text = driver.collect_visible_text()
    assert all(expected in text for expected in ("Jane · ID4711", "Lesion (1 of 2 outlines)"))
    assert dialog.server_selector.combo_box.currentText() == f"Test ({pacs.url}, not encrypted)"
    assert pacs.authorizations == []

    def send_results(button_text):
        driver.click_button(button_text, dialog)
        driver.wait_until_idle()
        return [dialog.outcome_list.item(row).text() for row in range(dialog.outcome_list.count())]

    assert send_results("Send") == ["SEG. Stored.", "Structured report. Stored."]
    assert [dataset.SeriesDescription for dataset in pacs.datasets[5:]] == ["Liver"] * 2
    dialog.unreviewed_checkbox.setChecked(True)
    store_instance = pacs.store_instance
    pacs.store_instance = lambda content: 0xA700 if b"%PDF" in content else store_instance(content)
    assert send_results("Send")[2].startswith(
        "PDF report, unreviewed. Failed: The server returned status 0xA700"
    )
    pacs.store_instance = store_instance
    assert [outcome.split(". ")[1] for outcome in send_results("Retry")] == [
        *["Already on the server."] * 2,
        "Stored.",
    ]
    assert [dataset.SeriesDescription for dataset in pacs.datasets[7:]] == ["UNREVIEWED Liver, Lesion"] * 3
    for checkbox in dialog.format_checkboxes.values():
        checkbox.click()
    assert send_results("Send") == ["RTSTRUCT, unreviewed. Stored."]


def test_structured_report_export_needs_whole_structures_and_agrees_with_the_table(driver, pacs, tmp_path):
    add_outlines(driver, tmp_path / "images" / "1")
    dialog = open_dialog(driver, "Export outlines…", ExportDialog)
    dialog.format_combo.setCurrentText("DICOM structured report")
    assert "measures whole structures" in dialog.error_label.text()
    assert not dialog.export_button.isEnabled()
    dialog.unreviewed_checkbox.setChecked(True)
    dialog.directory_selector.set_paths([tmp_path / "out"])
    driver.click_button("Export", dialog)
    driver.wait_until_idle()
    assert sorted(dataset.Modality for dataset in read_datasets(tmp_path / "out").values()) == ["SEG", "SR"]
    (report,) = (dataset for dataset in read_datasets(tmp_path / "out").values() if dataset.Modality == "SR")
    reported_areas = [
        float(item.MeasuredValueSequence[0].NumericValue)
        for group in report.ContentSequence[-1].ContentSequence
        for item in group.ContentSequence
        if item.ConceptNameCodeSequence[0].CodeMeaning == "Area"
    ]
    table = ResultsTableBuilder(driver.project).build_table()
    expected_areas = [row[table.header.index("area_mm2")] for row in table.rows]
    assert reported_areas == pytest.approx(expected_areas, rel=1e-5)
