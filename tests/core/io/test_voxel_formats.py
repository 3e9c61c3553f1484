"""NRRD and MetaImage input, checked against SimpleITK and against hand-written headers."""

import bz2
import gzip
import zipfile
import zlib

import nibabel
import numpy as np
import pytest
from synthetic_files import ORIGIN, SLICE_NORMAL, X_AXIS, Y_AXIS

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.images.voxel_formats import read_layout
from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.model.image import Spacing
from wormtrail.core.model.series import ImageReference
from wormtrail.core.model.volume import Volume

VOXELS = (np.arange(4 * 5 * 7).reshape(4, 5, 7) - 30).astype("<i2")
NRRD_HEADER = "NRRD0004\ntype: short\ndimension: 3\nsizes: 7 5 4\nendian: little\n"
METAIMAGE_HEADER = "NDims = 3\nDimSize = 7 5 4\nElementType = MET_SHORT\n"
SUFFIXES = ["nrrd", "nhdr", "mha", "mhd"]


def read_voxels(series, phase=0):
    return np.array([series.image(z, phase).pixels for z in range(series.slice_count)])


def write_nrrd(path, fields, content=None):
    path.write_bytes(f"{NRRD_HEADER}{fields}\n\n".encode() + (content or VOXELS.tobytes()))
    return path


def write_detached_header(directory, suffix, data_file):
    text = (
        f"{NRRD_HEADER}encoding: raw\ndata file: "
        if suffix == "nhdr"
        else f"{METAIMAGE_HEADER}ElementDataFile = "
    )
    directory.mkdir(exist_ok=True)
    (directory / f"image.{suffix}").write_text(f"{text}{data_file}\n")
    return directory / f"image.{suffix}"


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_oblique_volume_matches_simpleitk(tmp_path, suffix, is_compressed):
    simpleitk = pytest.importorskip("SimpleITK")
    image = simpleitk.GetImageFromArray(VOXELS)
    image.SetSpacing((0.75, 1.25, 3.5))
    image.SetOrigin(ORIGIN)
    image.SetDirection(np.column_stack((X_AXIS, Y_AXIS, -SLICE_NORMAL)).ravel())
    (tmp_path / "images").mkdir()
    simpleitk.WriteImage(image, tmp_path / "images" / f"image.{suffix}", is_compressed)
    with zipfile.ZipFile(tmp_path / "images.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (tmp_path / "images").iterdir():
            archive.write(path, f"study/{path.name}")
    for paths in ([tmp_path / "images.zip"], list((tmp_path / "images").iterdir())):
        result = scan(paths)
        (series,) = result.series
        volume = Volume.from_series(series)
        assert not result.unreadable_files and not series.notes
        np.testing.assert_array_equal(volume.values, VOXELS)
        assert volume.geometry.spacing == pytest.approx((3.5, 1.25, 0.75))
        expected_point = image.TransformIndexToPhysicalPoint((6, 2, 3))
        assert volume.geometry.voxel_to_patient([6, 2, 3]) == pytest.approx(expected_point)


@pytest.mark.parametrize("suffix", ["nrrd", "mha"])
def test_2d_color_and_4d_images_match_simpleitk(tmp_path, suffix):
    simpleitk = pytest.importorskip("SimpleITK")
    colors = np.arange(5 * 7 * 3, dtype=np.uint8).reshape(5, 7, 3)
    image = simpleitk.GetImageFromArray(colors, isVector=True)
    image.SetSpacing((0.75, 1.25))
    simpleitk.WriteImage(image, tmp_path / f"color.{suffix}")
    series = open_series(tmp_path / f"color.{suffix}")
    np.testing.assert_array_equal(series.image().color_pixels, colors)
    assert series.image().spacing == Spacing(1.25, 0.75)
    phases = np.array([VOXELS, 2 * VOXELS])
    for name, array, is_vector in (("time", phases, False), ("vector", np.moveaxis(phases, 0, 3), True)):
        simpleitk.WriteImage(simpleitk.GetImageFromArray(array, is_vector), tmp_path / f"{name}.{suffix}")
        series = open_series(tmp_path / f"{name}.{suffix}")
        np.testing.assert_array_equal([read_voxels(series, phase) for phase in range(2)], phases)


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ("encoding: bzip2", bz2.compress(VOXELS.tobytes())),
        ("encoding: gz\nbyte skip: 3", gzip.compress(b"abc" + VOXELS.tobytes(), mtime=0)),
        ("encoding: raw\nbyte skip: -1", b"abc" + VOXELS.tobytes()),
        ("encoding: raw\nline skip: 2", b"a\nb\n" + VOXELS.tobytes()),
        ("encoding: ASCII", " ".join(map(str, VOXELS.ravel())).encode()),
        ("encoding: hex", VOXELS.tobytes().hex("\n", 16).encode()),
    ],
    ids=["bzip2", "byte-skip", "end-of-file", "line-skip", "text", "hex"],
)
def test_nrrd_encodings_are_decoded(tmp_path, fields, content):
    series = open_series(write_nrrd(tmp_path / "a.nrrd", fields, content))
    np.testing.assert_array_equal(read_voxels(series), VOXELS)
    assert series.first_image_info.spacing is None


def test_nrrd_space_and_units_are_converted(tmp_path):
    fields = (
        "encoding: raw\nspace: right-anterior-superior\nspace directions: (0.1,0,0) (0,0.2,0) (0,0,0.3)\n"
        'space origin: (1,2,3)\nspace units: "cm" "cm" "cm"\nSegment0_Name:=Läsion'
    )
    layout = read_layout(ImageReference(write_nrrd(tmp_path / "a.nrrd", fields)))
    assert layout.voxel_to_patient @ (1, 1, 1, 1) == pytest.approx((-11, -22, 33, 1))
    assert layout.header["Segment0_Name"] == "Läsion"
    series = open_series(write_nrrd(tmp_path / "b.nrrd", fields.replace("cm", "pixel")))
    assert series.first_image_info.spacing is None and "unit" in series.notes[0]
    series = open_series(write_nrrd(tmp_path / "c.nrrd", "encoding: raw\nspacings: 0.5 2 3"))
    assert (series.first_image_info.spacing, series.slice_positions) == (Spacing(2, 0.5), (0, 3, 6, 9))


def test_big_endian_metaimage_with_header_size_is_decoded(tmp_path):
    (tmp_path / "a.img").write_bytes(bytes(11) + VOXELS.astype(">i2").tobytes())
    fields = "ElementByteOrderMSB = True\nHeaderSize = 11\nElementSize = 0.5 2 3\nElementDataFile = a.img"
    (tmp_path / "a.mhd").write_text(METAIMAGE_HEADER + fields, newline="\r\n")
    series = open_series(tmp_path)
    np.testing.assert_array_equal(read_voxels(series), VOXELS)
    assert series.first_image_info.spacing == Spacing(2, 0.5)


@pytest.mark.parametrize("suffix", ["nhdr", "mhd"])
@pytest.mark.parametrize("data_file", ["z%02d 1 4 1", "LIST\nz01\nz02\nz03\nz04"])
def test_one_data_file_per_slice_is_read(tmp_path, suffix, data_file):
    for number, pixels in enumerate(VOXELS, 1):
        pixels.tofile(tmp_path / f"z{number:02d}")
    result = scan([write_detached_header(tmp_path, suffix, data_file).parent])
    np.testing.assert_array_equal(read_voxels(result.series[0]), VOXELS)
    assert not result.unreadable_files


@pytest.mark.parametrize("suffix", ["nhdr", "mhd"])
@pytest.mark.parametrize("data_file", ["../a.raw", "..\\a.raw", "{}/a.raw", "LIST\n../a.raw", "link.raw"])
def test_data_file_outside_header_directory_is_rejected(tmp_path, suffix, data_file):
    VOXELS.tofile(tmp_path / "a.raw")
    header_path = write_detached_header(tmp_path / "study", suffix, data_file.format(tmp_path))
    if data_file == "link.raw":
        try:
            (tmp_path / "study" / "link.raw").symlink_to(tmp_path / "a.raw")
        except OSError:
            pytest.skip("Symbolic links are not available")
    with pytest.raises(WormtrailError, match="outside the header's directory"):
        open_series(header_path)


@pytest.mark.parametrize(
    ("fields", "content", "message"),
    [
        ("DimSize = 30000 30000 2", b"", "over the limit"),
        ("DimSize = 4000 4000 4000", b"", "over the limit"),
        ("DimSize = 7 -5 4", b"", "invalid size"),
        ("ElementSpacing = 1 1", VOXELS.tobytes(), "ElementSpacing"),
        ("ElementType = MET_OTHER", b"", "ElementType"),
        ("", VOXELS.tobytes()[:-1], "is truncated"),
        ("CompressedData = True", zlib.compress(VOXELS.tobytes())[:-9], "is truncated"),
        ("CompressedData = True", zlib.compress(bytes(10**6)), "longer than"),
        ("ElementDataFile = absent.raw", b"", "absent.raw is missing"),
    ],
    ids=range(9),
)
def test_invalid_metaimage_is_rejected_with_cause(tmp_path, fields, content, message):
    (tmp_path / "a.mha").write_bytes(
        f"{METAIMAGE_HEADER}{fields}\nElementDataFile = LOCAL\n".encode() + content
    )
    with pytest.raises(WormtrailError, match=message):
        open_series(tmp_path / "a.mha").image()


def test_nifti_qform_replaces_sform_that_contradicts_pixdim(tmp_path):
    qform = np.array([[-0.5, 0, 0, 10], [0, 2, 0, 20], [0, 0, 3, 30], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(VOXELS.T, qform)
    image.header.set_xyzt_units("mm")
    image.set_qform(qform, 1)
    image.set_sform(np.diag([1.2, 1.2, 1.2, 1]) @ qform, 4)
    image.to_filename(tmp_path / "a.nii")
    series = open_series(tmp_path / "a.nii")
    assert series.get_image_info(2).plane.origin == pytest.approx((-10, -20, 36))
    assert "qform is used" in series.notes[0]


def test_nifti_without_units_is_uncalibrated_or_has_note(tmp_path):
    nibabel.Nifti1Image(VOXELS.T, None).to_filename(tmp_path / "default.nii")
    series = open_series(tmp_path / "default.nii")
    assert series.image().spacing is None and series.slice_positions is None
    nibabel.Nifti1Image(VOXELS.T, np.diag([0.5, 2, 3, 1])).to_filename(tmp_path / "sized.nii")
    series = open_series(tmp_path / "sized.nii")
    assert series.image().spacing == Spacing(2, 0.5) and "Millimeters are assumed" in series.notes[0]
