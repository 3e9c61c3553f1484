"""Export and import of a project's volumes preserve their notes and their pairing with images."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest
from nifti_files import write_nifti
from synthetic_files import write_slice

from wormtrail.core.io.annotations.conversion import add_import_notes, trace_imported_mask
from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import Outlined
from wormtrail.core.project.outline_import import apply_import, prepare_import
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import VolumeKey
from wormtrail.core.project.results import ResultsTableBuilder
from wormtrail.core.workflows.cohort import UNREADABLE_OUTLINES_NOTE
from wormtrail.core.workflows.export import ExportRequest, ExportScope
from wormtrail.core.workflows.outline_export import export_outlines
from wormtrail.core.workflows.outline_import import ImportJob

MASK = np.zeros((6, 14, 18), np.bool_)
MASK[1:5, 3:8, 4:13] = True
SERIES_NOTE, IMPORT_NOTE = (
    "The slices are 3° oblique.",
    "The mask was resampled to the grid of the images. " * 2 + "End.",
)


def create_structure():
    return Outlined("Lesion", {(z, 0): trace_imported_mask(MASK[z]) for z in range(1, 5)})


def write_image(path, seed):
    return write_nifti(path, np.random.default_rng(seed).integers(0, 999, MASK.shape).astype(np.int16))


def read_table_notes(project):
    table = ResultsTableBuilder(project).build_table()
    return table.rows[0][table.header.index("notes")]


@pytest.fixture
def project(tmp_path):
    with Project.create(tmp_path / "a.wormtrail") as project:
        yield project


NOTE_READERS = {
    "seg": lambda path: pydicom.dcmread(path).SegmentSequence[0].SegmentDescription,
    "rtstruct": lambda path: pydicom.dcmread(path).StructureSetROISequence[0].ROIDescription,
    "json": lambda path: " ".join(json.loads(path.read_bytes())["notes"]),
    "nifti": lambda path: nibabel.load(path).header.extensions[-1].content.decode(),
    "labelmap": lambda path: nibabel.load(path).header.extensions[-1].content.decode(),
}


@pytest.mark.parametrize("review_reason", ["", "The boundary is uncertain."])
@pytest.mark.parametrize("format_name", NOTE_READERS)
def test_export_holds_the_notes_and_is_read_back(tmp_path, format_name, review_reason):
    for z in range(len(MASK)):
        write_slice(tmp_path / f"{z}.dcm", 2 * z, np.zeros(MASK.shape[1:], np.uint16))
    series = replace(open_series(tmp_path), notes=(SERIES_NOTE,))
    structure = replace(add_import_notes(create_structure(), [IMPORT_NOTE], review_reason), notes=())
    (path,) = export_outlines(series, [structure], format_name, tmp_path / "out")
    assert all(note in NOTE_READERS[format_name](path) for note in (SERIES_NOTE, IMPORT_NOTE, review_reason))
    if path.name.endswith(".nii.gz"):
        assert b"The slices are 3? oblique. The mask" in nibabel.load(path).header["descrip"].item()
    (pair,) = pair_outlines([series], [path]).pairs
    statuses = [outline.status for outline in pair.structures[0].outlines.values()]
    assert [status is ReviewStatus.ACCEPTED for status in statuses] == [not review_reason] * 4


def test_note_of_any_slice_reaches_the_table_of_a_label_volume(project, tmp_path):
    series, structure = open_series(write_image(tmp_path / "a.nii", 0)), create_structure()
    last_slice = add_import_notes(Outlined("", {(4, 0): structure.outlines[4, 0]}), [IMPORT_NOTE])
    structure = replace(structure, outlines=structure.outlines | last_slice.outlines)
    apply_import(project, prepare_import([(series, structure)], {"Lesion": "Lesion"}, as_examples=False))
    assert IMPORT_NOTE in read_table_notes(project)


def test_unreadable_slice_file_is_noted_in_the_table_of_a_project(project, tmp_path):
    series = open_series(write_image(tmp_path / "a.nii", 0))
    paths = export_outlines(series, [create_structure()], "png", tmp_path / "masks")
    paths[-1].write_bytes(paths[-1].read_bytes()[:40])
    pairing = pair_outlines([series], [tmp_path / "masks"])
    apply_import(project, *ImportJob(pairing, {"": "Lesion"}, False, [], None).run())
    assert UNREADABLE_OUTLINES_NOTE in read_table_notes(project)


@pytest.mark.parametrize("output_format", [ExportFormat.NIFTI, ExportFormat.PNG, ExportFormat.NRRD])
def test_export_pairs_with_its_moved_image_and_with_no_other(project, tmp_path, output_format):
    path = write_image(tmp_path / "old" / "Doe.nii", 0)
    (case_id,), structure_id = project.cases.add([open_series(path)]), project.structures.add("Lesion")
    project.volumes.edit(VolumeKey(structure_id, case_id), LabelVolume.from_mask(MASK))
    structures = project.structures.list_all()
    request = ExportRequest(project, None, ExportScope.ALL_SERIES, structures, False, output_format)
    request.write_output(tmp_path / "out", overwrite=False)
    # The exported name begins with "case001" too.
    for seed in (1, 2):
        write_image(tmp_path / "new" / f"case00{seed}.nii", seed)
    assert not pair_outlines(scan([tmp_path / "new"]).series, [tmp_path / "out"]).pairs
    moved_path = path.rename(tmp_path / "new" / "case003.nii")
    pairing = pair_outlines(scan([tmp_path / "new"]).series, [tmp_path / "out"])
    assert {pair.series.first_image_info.reference.path for pair in pairing.pairs} == {moved_path}
    assert not pairing.unreadable_files
