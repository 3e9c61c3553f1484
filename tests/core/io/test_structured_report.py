"""The TID 1500 structured report and the encapsulated PDF, read by independent programs."""

import io
import json
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from synthetic_files import (
    COLUMN_SPACING_MM,
    IMAGE_SHAPE,
    ROW_SPACING_MM,
    SLICE_SPACING_MM,
    make_outlined,
    write_film,
    write_stack,
)

from wormtrail.core import export_outlines, open_series
from wormtrail.core.io.dicom.pdf_writer import encode_pdf
from wormtrail.core.model.outline import ReviewStatus

PIXEL_AREA_MM2 = ROW_SPACING_MM * COLUMN_SPACING_MM
VOXEL_ML = PIXEL_AREA_MM2 * SLICE_SPACING_MM / 1000


def make_box_structure(name, pixel_counts, status=ReviewStatus.ACCEPTED):
    """Return a voxel-based structure with a box of 10 rows and `pixel_counts[index]` pixels per image."""
    masks = {index: np.zeros(IMAGE_SHAPE, bool) for index in pixel_counts}
    for index, mask in masks.items():
        mask[5:15, 3 : 3 + pixel_counts[index] // 10] = True
    structure = make_outlined(name, masks, status)
    return replace(
        structure,
        outlines={key: replace(value, is_voxel_based=True) for key, value in structure.outlines.items()},
    )


def read_groups(path):
    """Return highdicom's measurement groups by tracking identifier."""
    highdicom = pytest.importorskip("highdicom")
    groups = highdicom.sr.srread(path).content.get_volumetric_roi_measurement_groups()
    return {group.tracking_identifier: group for group in groups}


def read_values(group):
    """Return (value, unit) by (code value, derivation meaning or None)."""
    return {
        (item.name.value, item.derivation and item.derivation.meaning): (item.value, item.unit.value)
        for item in group.get_measurements()
    }


def assert_conformant(run_program, path, iod_name):
    report = run_program("dciodvfy", path, check=False).splitlines()
    assert iod_name in report
    assert [line for line in report if line.startswith("Error")] == []


@pytest.fixture(scope="module")
def ct_series(tmp_path_factory):
    elements = {"Modality": "CT", "RescaleIntercept": -1000, "RescaleSlope": 1}
    return open_series(write_stack(tmp_path_factory.mktemp("ct"), **elements))


@pytest.fixture(scope="module")
def ct_structures():
    return [
        make_box_structure("Left kidney", {(1, 0): 100, (2, 0): 200, (3, 0): 50}),
        make_box_structure("Läsion <2>\\", {(2, 0): 30, (3, 0): 20}),
    ]


@pytest.fixture(scope="module")
def ct_paths(tmp_path_factory, ct_series, ct_structures):
    """The paths of the SEG and of the report."""
    return export_outlines(ct_series, ct_structures, "sr", tmp_path_factory.mktemp("report"))


def test_highdicom_reads_the_coded_numbers_and_the_segment_references(ct_paths, ct_series):
    seg, (kidney, lesion) = pydicom.dcmread(ct_paths[0]), read_groups(ct_paths[1]).values()
    values = read_values(kidney)
    assert values["118565006", None] == (pytest.approx(350 * VOXEL_ML), "ml")
    assert values["42798000", None] == (pytest.approx(200 * PIXEL_AREA_MM2), "mm2")
    # The ramp's value is 100 * slice + 43 * row + column.
    assert values["112031", "Minimum"] == (100 + 43 * 5 + 3 - 1000, "[hnsf'U]")
    assert read_values(lesion)["118565006", None][0] == pytest.approx(50 * VOXEL_ML)
    for number, group in enumerate((kidney, lesion), 1):
        assert group.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID
        assert group.referenced_segment.referenced_segment_numbers == [number]
    (area,) = (item for item in kidney.get_measurements() if item.name.value == "42798000")
    key_uid = ct_series.get_image_info(2).reference.uid
    assert [image.referenced_sop_instance_uid for image in area.referenced_images] == [key_uid]
    assert "kidney" in kidney.finding_type.meaning.casefold()


def test_dcmqi_reads_the_volumes(ct_paths, run_program, tmp_path):
    run_program("tid1500reader", "--inputDICOM", ct_paths[1], "--outputMetadata", tmp_path / "sr.json")
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    volumes = [
        float(item["value"])
        for group in groups
        for item in group["measurementItems"]
        if item["quantity"]["CodeValue"] == "118565006"
    ]
    assert volumes == pytest.approx([350 * VOXEL_ML, 50 * VOXEL_ML])
    assert {group["segmentationSOPInstanceUID"] for group in groups} == {
        pydicom.dcmread(ct_paths[0]).SOPInstanceUID
    }


def test_report_is_conformant(ct_paths, run_program):
    assert_conformant(run_program, ct_paths[1], "ComprehensiveSR")
    assert "\nE:" not in "\n" + run_program("dsrdump", ct_paths[1])


def test_uids_depend_only_on_the_content(ct_paths, ct_series, ct_structures, tmp_path):
    def read_uids(paths):
        return {(item.SeriesInstanceUID, item.SOPInstanceUID) for item in map(pydicom.dcmread, paths)}

    edited_structures = [
        ct_structures[0],
        make_box_structure(ct_structures[1].name, {(2, 0): 30, (3, 0): 30}),
    ]
    assert read_uids(export_outlines(ct_series, ct_structures, "sr", tmp_path / "a")) == read_uids(ct_paths)
    assert not read_uids(export_outlines(ct_series, edited_structures, "sr", tmp_path / "b")) & read_uids(
        ct_paths
    )


def test_cine_report_has_ventricular_function_and_refers_to_the_right_phase(tmp_path, run_program):
    series = open_series(write_stack(tmp_path / "images", 3, 2))
    structures = [
        make_box_structure(
            "LV endocardium", {(z, phase): 200 - 120 * phase for z in range(3) for phase in (0, 1)}
        ),
        make_box_structure("Thrombus", {(1, 1): 20}),
    ]
    *seg_paths, report_path = export_outlines(series, structures, "sr", tmp_path / "out")
    cavity, thrombus = read_groups(report_path).values()
    values = read_values(cavity)
    assert values["8821-1", None] == (pytest.approx(600 * VOXEL_ML), "ml")
    assert values["70822001", None] == (pytest.approx(60), "%")
    assert (
        thrombus.referenced_segment.referenced_sop_instance_uid
        == pydicom.dcmread(seg_paths[1]).SOPInstanceUID
    )
    assert thrombus.referenced_segment.referenced_segment_numbers == [2]
    assert_conformant(run_program, report_path, "ComprehensiveSR")


@pytest.mark.parametrize(
    ("spacing", "expected_area", "expected_comment"),
    [([0.5, 0.5], (25, "mm2"), "so magnified"), (None, (100, "{pixels2}"), "no calibration")],
)
def test_unreviewed_radiograph_report_is_marked_and_states_its_basis(
    tmp_path, run_program, spacing, expected_area, expected_comment
):
    series = open_series(write_film(tmp_path / "film.dcm", ImagerPixelSpacing=spacing))
    structures = [make_box_structure("Nodule", {(0, 0): 100}, ReviewStatus.PROPOSED)]
    _, path = export_outlines(series, structures, "sr", tmp_path / "out")
    assert read_values(read_groups(path)["Nodule"])["42798000", None] == expected_area
    report = pydicom.dcmread(path)
    assert (report.SeriesDescription, report.PreliminaryFlag) == ("UNREVIEWED Nodule", "PRELIMINARY")
    comment = report.ContentSequence[-1].ContentSequence[0].ContentSequence[-1].TextValue
    assert comment.startswith("Unreviewed")
    assert expected_comment in comment
    assert_conformant(run_program, path, "ComprehensiveSR")


def test_encapsulated_pdf_is_conformant_and_keeps_an_odd_length(
    ct_series, ct_structures, tmp_path, run_program
):
    pdf = b"%PDF-1.4\n%%EOF\n"
    (tmp_path / "pdf.dcm").write_bytes(content := encode_pdf(ct_series, ct_structures, pdf, "key"))
    assert_conformant(run_program, tmp_path / "pdf.dcm", "EncapsulatedPDF")
    run_program("dcm2pdf", tmp_path / "pdf.dcm", tmp_path / "report.pdf")
    assert (tmp_path / "report.pdf").read_bytes() == pdf
    assert pydicom.dcmread(io.BytesIO(content)).PatientID == "ID4711"
