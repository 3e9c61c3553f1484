"""Label maps, .seg.nrrd and STL, read back by other programs, and what every export must preserve."""

from xml.etree import ElementTree

import nibabel
import numpy as np
import pydicom
import pytest
from nifti_files import make_volume_series, make_voxel_structure
from pytest import approx
from synthetic_files import (
    make_dataset,
    make_multi_component_mask,
    make_outlined,
    make_ramp,
    write_film,
    write_raster_image,
    write_stack,
)
from volume_geometries import GEOMETRIES, SHAPE, UNIFORM_GEOMETRIES, compute_voxel_centers

from wormtrail.core import WormtrailError, export_outlines, measure_outlines, open_series, pair_outlines, scan
from wormtrail.core.io.annotations.export import (
    ExportFormat,
    build_structure_prefixes,
    encode_outlines,
    write_files,
)
from wormtrail.core.io.tables.cases import create_cohort_cases

ORGAN, TUMOR, VESSEL = np.zeros((3, *SHAPE), bool)
ORGAN[3:12, 5:30, 4:12] = ORGAN[3:6, 5:11, 4:25] = True
TUMOR[10:15, 20:26, 8:17] = True  # This structure overlaps the organ.
VESSEL[0:20, 43:46, 30:32] = True
FILM_MASKS = {(0, 0): make_multi_component_mask()}


def assert_same_patient_points(image, is_inside, geometry, mask):
    indices = np.argwhere(is_inside)[:, ::-1].tolist()
    points = [image.TransformIndexToPhysicalPoint(index) for index in indices]
    np.testing.assert_allclose(points, compute_voxel_centers(geometry)[mask], atol=1e-3)


@pytest.mark.parametrize("name", sorted(UNIFORM_GEOMETRIES.keys() - {"tilted"}))
def test_simpleitk_reads_label_map_in_patient_coordinates(tmp_path, name):
    structures = [
        make_voxel_structure("Lèber <&>", ORGAN, color="#ff0033"),
        make_voxel_structure("label 300", VESSEL),
    ]
    (path,) = export_outlines(make_volume_series(GEOMETRIES[name]), structures, "labelmap", tmp_path)
    simpleitk = pytest.importorskip("SimpleITK")
    image = simpleitk.ReadImage(path)
    for value, mask in ((1, ORGAN), (300, VESSEL)):
        assert_same_patient_points(image, simpleitk.GetArrayFromImage(image) == value, GEOMETRIES[name], mask)
    (extension,) = nibabel.load(path).header.extensions
    labels = list(ElementTree.fromstring(extension.content).iter("Label"))
    assert [(label.get("Key"), label.text) for label in labels] == [("1", "Lèber <&>"), ("300", "label 300")]
    assert [labels[0].get(channel) for channel in ("Red", "Green", "Blue")] == ["1", "0", "0.2"]


def test_label_map_rejects_overlap(tmp_path):
    structures = [make_voxel_structure(*item) for item in (("v", VESSEL), ("organ", ORGAN), ("tumor", TUMOR))]
    with pytest.raises(WormtrailError, match=r'"organ" and "tumor" overlap.* Use nrrd'):
        export_outlines(make_volume_series(GEOMETRIES["anisotropic"]), structures, "labelmap", tmp_path)
    assert not list(tmp_path.iterdir())


def test_label_value_and_review_state_do_not_depend_on_other_structures(tmp_path):
    series, prefixes = make_volume_series(GEOMETRIES["anisotropic"]), build_structure_prefixes(["a", "b"])
    structures = [make_voxel_structure("b", VESSEL, reviewed=False)]
    files = encode_outlines(series, structures, ExportFormat.LABEL_MAP, "case", prefixes)
    image = nibabel.load(*write_files(tmp_path, files, overwrite=False))
    np.testing.assert_array_equal(image.get_fdata().T, 2 * VESSEL)
    assert image.header["descrip"] == b"Unreviewed"


@pytest.mark.parametrize("masks", [(ORGAN, TUMOR, VESSEL), (ORGAN, VESSEL)], ids=["layers", "one layer"])
@pytest.mark.parametrize("name", UNIFORM_GEOMETRIES)
def test_simpleitk_reads_seg_nrrd_in_patient_coordinates(tmp_path, name, masks):
    structures = [
        make_voxel_structure(f"肝\n{number}", mask, reviewed=number > 0, color="#ff0033")
        for number, mask in enumerate(masks)
    ]
    (path,) = export_outlines(make_volume_series(GEOMETRIES[name]), structures, "nrrd", tmp_path)
    simpleitk = pytest.importorskip("SimpleITK")
    image = simpleitk.ReadImage(path)
    layers = simpleitk.GetArrayFromImage(image).reshape(*SHAPE, len(masks) - 1)
    for number, mask in enumerate(masks):
        layer, value, segment_name, color, tags = (
            image.GetMetaData(f"Segment{number}_{key}")
            for key in ("Layer", "LabelValue", "Name", "Color", "Tags")
        )
        assert_same_patient_points(image, layers[..., int(layer)] == int(value), GEOMETRIES[name], mask)
        assert (segment_name, color, "completed" in tags) == (f"肝 {number}", "1 0 0.2", number > 0)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_trimesh_reads_stl_as_closed_surface_in_patient_coordinates(tmp_path, name):
    geometry, structure = GEOMETRIES[name], make_voxel_structure("a", ORGAN, reviewed=False)
    (path,) = export_outlines(make_volume_series(geometry), [structure], "stl", tmp_path)
    content = path.read_bytes()
    assert b"SPACE=LPS" in content[:80] and b"Unreviewed" in content[:80]
    mesh = pytest.importorskip("trimesh").load_mesh(path)
    assert mesh.is_watertight and mesh.is_winding_consistent
    weights = geometry.voxel_volumes_mm3[ORGAN.nonzero()[0]]
    assert mesh.volume == approx(weights.sum(), rel=0.02)
    expected_centroid = np.average(compute_voxel_centers(geometry)[ORGAN], axis=0, weights=weights)
    assert mesh.center_mass == approx(expected_centroid, abs=0.15)
    (row,) = measure_outlines(make_volume_series(geometry), [structure])
    assert mesh.area == approx(row["surface_area_mm2"], rel=1e-4)


def test_radiograph_seg_keeps_frame_of_reference(tmp_path, run_program):
    highdicom = pytest.importorskip("highdicom")
    series = open_series(write_film(tmp_path / "film", FrameOfReferenceUID="1.5.7"))
    (path,) = export_outlines(series, [make_outlined("a", FILM_MASKS)], "seg", tmp_path / "out")
    seg = highdicom.seg.segread(path)
    assert seg.FrameOfReferenceUID == "1.5.7"
    pixels = seg.get_pixels_by_source_instance([series.first_image_info.reference.uid])
    np.testing.assert_array_equal(pixels[0, ..., 0], FILM_MASKS[0, 0])
    assert "Error" not in run_program("dciodvfy", path, check=False)


@pytest.mark.parametrize("format", ["seg", "rtstruct"])
def test_export_of_deidentified_study_stays_marked(tmp_path, format):
    code = make_dataset(CodeValue="113100", CodingSchemeDesignator="DCM", CodeMeaning="Basic Profile")
    elements = {
        "PatientIdentityRemoved": "YES",
        "DeidentificationMethod": ["first", "second"],
        "DeidentificationMethodCodeSequence": [code],
        "LongitudinalTemporalInformationModified": "MODIFIED",
    }
    series = open_series(write_stack(tmp_path / "images", 2, **elements))
    (path,) = export_outlines(series, [make_outlined("a", FILM_MASKS)], format, tmp_path / "out")
    dataset = pydicom.dcmread(path)
    assert {keyword: dataset.get(keyword) for keyword in elements} == elements


@pytest.mark.parametrize("format", [ExportFormat.PNG, ExportFormat.NIFTI, ExportFormat.JSON])
def test_exports_of_awkward_names_pair_with_their_images(tmp_path, format):
    names = ["a<b", 'say "x"', "two\nlines", "a>b", "c|d", "aux", "肺" * 80, "d<1/scan", "d<2/scan"]
    for name in names:
        write_raster_image(tmp_path / "images" / f"{name}.png", make_ramp())
    all_series = scan([tmp_path / "images"]).series
    structures = [make_outlined(name, FILM_MASKS) for name in ("肝" * 100, "bell\a")]
    expected_series = {}
    for case in create_cohort_cases(all_series, [tmp_path / "images"]):
        files = encode_outlines(case.series, structures, format, case.name)
        expected_series |= dict.fromkeys(write_files(tmp_path / "out", files, overwrite=False), case.series)
    assert len(set(expected_series.values())) == len(names)
    pairing = pair_outlines(all_series, [tmp_path / "out"])
    assert {pair.file: pair.series for pair in pairing.pairs} == expected_series
