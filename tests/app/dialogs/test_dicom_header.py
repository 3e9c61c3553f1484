from pydicom import Dataset, dcmread
from synthetic_files import write_stack

from wormtrail.app.dialogs.dicom_header import DicomHeaderDialog


def search_header(dialog, text):
    dialog.search_edit.setText(text)
    return {entry.name: entry.value for entry in dialog.visible_entries}


def test_header_is_searchable_and_follows_the_slice_and_the_redaction(driver, tmp_path):
    request = Dataset()
    request.RequestedProcedureDescription = "Chest for Doe"
    write_stack(
        tmp_path,
        2,
        PatientName="Doe^Jane",
        PatientWeight=61.5,
        StudyDate="20190304",
        RequestAttributesSequence=[request],
    )
    for path in tmp_path.glob("*.dcm"):
        dataset = dcmread(path)
        dataset.private_block(0x0029, "Vendor", create=True).add_new(1, "IS", 7654321)
        dataset.save_as(path)
    driver.open_paths(tmp_path)
    driver.session.navigator.scroll_to(0)
    driver.trigger_action("DICOM header…")
    driver.wait_until_idle()
    dialog = driver.window.findChild(DicomHeaderDialog)
    assert set(search_header(dialog, "doe").values()) == {"Doe^Jane", "Chest for Doe"}
    assert (
        search_header(dialog, "00200013")
        == search_header(dialog, "InstanceNumber")
        == {"Instance Number": "1"}
    )
    driver.session.navigator.scroll_by(1)
    driver.wait_until_idle()
    assert dialog.visible_entries[0].value == "2"
    identifiers = ("doe", "61.5", "20190304", "7654321", dataset.SeriesInstanceUID)
    assert all(search_header(dialog, text) for text in identifiers)
    driver.trigger_action("Hide identity")
    assert not any(search_header(dialog, text) for text in identifiers)
    assert search_header(dialog, "(0010,0010)") == {"Patient's Name": "(hidden)"}
    assert search_header(dialog, "(0028,0010)") == {"Rows": str(dataset.Rows)}
    assert "Image Storage" in search_header(dialog, "(0008,0016)")["SOP Class UID"]
    (tmp_path / "0-0.dcm").unlink()
    driver.session.navigator.scroll_by(-1)
    driver.wait_until_idle()
    assert not dialog.visible_entries
    assert "No such file" in dialog.summary_label.text() and "0-0" not in dialog.summary_label.text()
