"""Pixel values, spacing and orientation of single images in each file format."""

import nibabel
import numpy as np
import PIL.Image
import PIL.ImageOps
import pydicom
import pytest
from encoders import compress_or_skip
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from synthetic_files import (
    COLUMN_SPACING_MM,
    IMAGE_SHAPE,
    ORIGIN,
    ROW_SPACING_MM,
    X_AXIS,
    Y_AXIS,
    make_dataset,
    make_multi_component_mask,
    make_ramp,
    read_first_pixels,
    write_film,
    write_raster_image,
    write_slice,
    write_ultrasound,
)

from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.io.scan import open_series
from wormtrail.core.model.image import BoundingBox, LengthBasis, Spacing, VoiWindow
from wormtrail.core.model.outline import Method
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.settings import Settings


def test_pixel_spacing_is_row_then_column(tmp_path):
    image = open_series(write_slice(tmp_path / "a", 0)).image()
    assert image.spacing == Spacing(ROW_SPACING_MM, COLUMN_SPACING_MM, LengthBasis.PATIENT)
    expected = ORIGIN + 10 * COLUMN_SPACING_MM * X_AXIS + 4 * ROW_SPACING_MM * Y_AXIS
    assert image.plane.pixel_to_patient(np.array([[10, 4]]))[0] == pytest.approx(expected, abs=1e-5)
    np.testing.assert_array_equal(image.pixels, make_ramp())


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"ImagerPixelSpacing": [0.2, 0.1]}, Spacing(0.2, 0.1, LengthBasis.DETECTOR)),
        ({"PixelSpacing": [0.2, 0.1]}, Spacing(0.2, 0.1, LengthBasis.DETECTOR)),
        (
            {"ImagerPixelSpacing": [0.2, 0.1], "PixelSpacing": [0.2, 0.1]},
            Spacing(0.2, 0.1, LengthBasis.DETECTOR),
        ),
        ({"ImagerPixelSpacing": [0.2, 0.1], "PixelSpacing": [0.18, 0.09]}, Spacing(0.18, 0.09)),
        ({"PixelSpacing": [0.2, 0.1], "PixelSpacingCalibrationType": "FIDUCIAL"}, Spacing(0.2, 0.1)),
        ({"PixelSpacing": [0, 0]}, None),
        ({}, None),
    ],
)
def test_radiograph_spacing_has_correct_basis(tmp_path, elements, expected):
    series = open_series(write_film(tmp_path / "a", **elements))
    assert series.image().spacing == series.first_image_info.spacing == expected
    assert series.image().plane is None


def test_ultrasound_spacing_depends_on_containing_region(tmp_path):
    image = open_series(
        write_ultrasound(tmp_path / "a", [(2, 3, 20, 25, 0.01), (21, 3, 43, 25, 0.03)])
    ).image()
    assert image.spacing is None
    assert image.get_spacing_at((5, 5)) == Spacing(0.2, 0.1)
    assert image.get_spacing_at(np.array([[25, 5], [40, 20]])).between_columns == pytest.approx(0.3)
    assert image.get_spacing_at(np.array([[5, 5], [40, 20]])) is None
    assert image.get_spacing_at((5, 28)) is None
    assert image.scan_region == BoundingBox(2, 3, 42, 25)


def test_out_of_bounds_ultrasound_region_is_ignored(tmp_path):
    image = open_series(write_ultrasound(tmp_path / "a", [(2, 3, 80, 55, 0.01)])).image()
    assert image.spacing is image.get_spacing_at((5, 5)) is image.scan_region is None


@pytest.mark.parametrize("lut_shape", [None, "INVERSE"])
def test_monochrome1_and_monochrome2_segment_identically(tmp_path, lut_shape):
    y, x = np.mgrid[:90, :120]
    bright = (500 + 2000 / (1 + np.exp(np.hypot(x - 55, 1.4 * (y - 40)) - 30))).astype(np.uint16)
    monochrome2 = open_series(write_film(tmp_path / "a", bright)).image()
    elements = {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": lut_shape}
    monochrome1 = open_series(write_film(tmp_path / "b", 4095 - bright, **elements)).image()
    assert (monochrome2.inverted, monochrome1.inverted) == (False, True)
    np.testing.assert_array_equal(monochrome1.pixels, 4095 - bright)
    first, second = (
        segment_image(image, None, (55, 40), settings=Settings(Method.WORM))
        for image in (monochrome2, monochrome1)
    )
    assert compute_contour_jaccard([first.contour], [second.contour]) > 0.99


def test_rescale_windows_and_unit_are_read(tmp_path):
    elements = {"Modality": "CT", "RescaleSlope": 0.5, "RescaleIntercept": -1024, "WindowCenter": [40, -600]}
    elements |= {"WindowWidth": [400, 1500], "WindowCenterWidthExplanation": ["SOFT", "LUNG"]}
    image = open_series(write_slice(tmp_path / "a", 0, make_ramp().astype(np.int16) - 99, **elements)).image()
    np.testing.assert_array_equal(image.pixels, (make_ramp() - 99.0) / 2 - 1024)
    assert image.windows == (VoiWindow(40, 400, "SOFT"), VoiWindow(-600, 1500, "LUNG"))
    assert image.unit == "HU"


def make_lut_sequence(first_value, table, bit_count):
    entry = make_dataset()
    entry.add_new("LUTDescriptor", "US", [len(table), first_value, bit_count])
    entry.add_new("LUTData", "OW", np.array(table, "<u2").tobytes())
    return [entry]


def test_modality_lut_is_applied_and_voi_lut_is_read(tmp_path):
    luts = {
        "ModalityLUTSequence": make_lut_sequence(2, [10, 30, 20], 16),
        "VOILUTSequence": make_lut_sequence(10, [0, 51, 255], 8),
    }
    image = open_series(write_film(tmp_path / "a", **luts)).image()
    assert image.pixels[0, :6].tolist() == [10, 10, 10, 30, 20, 20]
    assert (image.voi_lut.first_value, *image.voi_lut.brightness) == pytest.approx((10, 0, 0.2, 1))


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless])
@pytest.mark.parametrize("has_offsets", [True, False])
def test_compressed_multi_frame_decodes_by_index(tmp_path, syntax, has_offsets):
    pixels = np.random.default_rng(0).integers(0, 4000, (3, 40, 50), np.uint16)
    dataset = pydicom.dcmread(write_ultrasound(tmp_path / "a", [], pixels))
    compress_or_skip(dataset, syntax)
    dataset.PixelData = encapsulate(list(generate_frames(dataset.PixelData)), has_bot=has_offsets)
    dataset.save_as(tmp_path / "a")
    np.testing.assert_array_equal(open_series(tmp_path / "a").image(0, 2).pixels, pixels[2])


@pytest.mark.parametrize("is_signed", [False, True])
def test_bits_above_bits_stored_are_masked(tmp_path, is_signed):
    values = np.array([make_ramp(), make_ramp(9)], np.int16) - 700 * is_signed
    with_overlay = (values & 0x0FFF | 0x4000).astype(np.int16 if is_signed else np.uint16)
    series = open_series(write_ultrasound(tmp_path / "a", [], with_overlay, BitsStored=12, HighBit=11))
    np.testing.assert_array_equal([image.pixels for _, image in series.images()], values)


@pytest.mark.parametrize(
    "command",
    [["dcmcrle"], ["dcmcjpeg", "+e1"], ["dcmcjpls", "+in"], ["dcmcjpls", "+il"], ["dcmcjpls", "+is"]],
)
@pytest.mark.parametrize("pixel_type", ["color", "signed"])
def test_dcmtk_lossless_color_and_signed_pixels_decode_exactly(tmp_path, run_program, command, pixel_type):
    shape, low, high, dtype = (
        ((31, 43, 3), 0, 256, np.uint8) if pixel_type == "color" else (IMAGE_SHAPE, -999, 999, np.int16)
    )
    values = np.random.default_rng(0).integers(low, high, shape, dtype)
    dataset = pydicom.dcmread(write_film(tmp_path / "a"))
    dataset.set_pixel_data(
        values, "RGB" if pixel_type == "color" else "MONOCHROME2", 8 if pixel_type == "color" else 12
    )
    dataset.save_as(tmp_path / "a")
    run_program(*command, tmp_path / "a", tmp_path / "b")
    image = open_series(tmp_path / "b").image()
    np.testing.assert_array_equal(image.color_pixels if pixel_type == "color" else image.pixels, values)


@pytest.mark.parametrize("option", ["+ti", "+tb", "+td", "-F", "+e1", "+el"])
def test_dcmtk_transfer_syntaxes_decode_exactly(tmp_path, run_program, option):
    source = write_slice(
        tmp_path / "a", 0, ReferencedImageSequence=[make_dataset(ReferencedSOPInstanceUID="1.5")]
    )
    run_program("dcmcjpeg" if option in ("+e1", "+el") else "dcmconv", option, "-e", source, tmp_path / "b")
    image = open_series(tmp_path / "b").image()
    np.testing.assert_array_equal(image.pixels, make_ramp())
    assert image.plane == open_series(source).image().plane


@pytest.mark.parametrize(
    ("character_set", "name"),
    [("ISO_IR 100", "Müller^Zoë"), ("ISO_IR 192", "王^小東"), ("ISO_IR 144", "Иванов^Пётр")],
)
def test_patient_name_uses_specific_character_set(tmp_path, character_set, name):
    path = write_film(tmp_path / "a", SpecificCharacterSet=character_set, PatientName=name)
    assert open_series(path).metadata.patient_name == name.replace("^", " ")


def test_identity_distinguishes_images_with_duplicate_uid(tmp_path):
    paths = [write_film(tmp_path / f"{i}", make_ramp(i // 2), SOPInstanceUID="1.1") for i in range(3)]
    first_identity, duplicate_identity, different_identity = (
        open_series(path).image().identity for path in paths
    )
    assert first_identity == duplicate_identity != different_identity


@pytest.mark.parametrize("name", ["a.png", "a.tif", "A.PNG", "no extension"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_raster_pixel_values_are_preserved(tmp_path, name, dtype):
    pixels = (make_ramp() * 50).astype(dtype)
    path = write_raster_image(tmp_path / name, pixels, format="TIFF" if "tif" in name else "PNG")
    np.testing.assert_array_equal(open_series(path).image().pixels, pixels)


def test_color_is_preserved_and_gray_is_channel_mean(tmp_path):
    color = np.random.default_rng(0).integers(0, 256, (*IMAGE_SHAPE, 3), np.uint8)
    image = open_series(write_raster_image(tmp_path / "a.png", color)).image()
    np.testing.assert_array_equal(image.color_pixels, color)
    np.testing.assert_allclose(image.pixels, color.mean(axis=2), rtol=1e-6)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, name, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    stored = make_multi_component_mask().astype(np.uint8) * 255
    series = open_series(write_raster_image(tmp_path / name, stored, exif=exif))
    expected_images = [stored, stored[:, ::-1], stored[::-1, ::-1], stored[::-1]]
    expected_images += [stored.T, stored.T[:, ::-1], stored.T[::-1, ::-1], stored.T[::-1]]
    assert series.shape == expected_images[orientation - 1].shape
    np.testing.assert_array_equal(series.image().pixels > 127, expected_images[orientation - 1] > 127)


def test_tiff_pages_are_read_as_slices(tmp_path):
    extra_pages = [PIL.Image.fromarray(make_ramp(1)), PIL.Image.fromarray(make_ramp(9)[:4, :4])]
    path = write_raster_image(tmp_path / "a.tif", make_ramp(0), save_all=True, append_images=extra_pages)
    assert read_first_pixels(open_series(path)) == [[0], [1]]


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("shape", [(7, 5), (7, 5, 3), (7, 5, 3, 2), (7, 5, 1, 2, 1)])
@pytest.mark.parametrize(
    ("name", "max_whole_file_bytes"), [("a.nii", 2**20), ("a.nii.gz", 2**20), ("a.nii.gz", 0)]
)
def test_nifti_axes_are_x_y_slice_and_phase(
    tmp_path, monkeypatch, image_class, shape, name, max_whole_file_bytes
):
    monkeypatch.setattr("wormtrail.core.io.nifti.reader._MAX_WHOLE_FILE_BYTES", max_whole_file_bytes)
    voxels = np.arange(np.prod(shape), dtype=np.int16).reshape(shape)
    affine = np.array([[0, -2, 0, 10], [0.5, 0, 0, 20], [0, 0, 3, 30], [0, 0, 0, 1]])
    nibabel.save(image_class(voxels, affine), tmp_path / name)
    series = open_series(tmp_path / name)
    z, phase = series.slice_count - 1, series.phase_count - 1
    image = series.image(z, phase)
    np.testing.assert_array_equal(image.pixels, voxels.reshape((*shape, 1, 1)[:4])[:, :, z, phase].T)
    assert image.spacing == Spacing(2, 0.5)
    assert image.plane.pixel_to_patient(np.array([[4, 1]]))[0] == pytest.approx([-8, -22, 30 + 3 * z])


def test_sform_contradicting_pixdim_is_ignored(tmp_path):
    volume = nibabel.Nifti1Image(np.ones((7, 5, 3), np.float32), np.eye(4))
    volume.header["pixdim"][1:4] = 1.5, 1.6, 10
    nibabel.save(volume, tmp_path / "a.nii")
    series = open_series(tmp_path / "a.nii")
    assert series.image().spacing == Spacing(1.6, 1.5)
    assert series.slice_widths.tolist() == [10, 10, 10]
    assert series.image().plane is series.image().directions is None
    assert "orientation is unknown" in series.notes[0]


def test_nifti_units_scaling_and_nan_are_converted(tmp_path):
    voxels = np.array([[1.5, np.nan], [-3, 4]], np.float32)
    volume = nibabel.Nifti1Image(voxels, np.diag([0.002, 0.001, 0.001, 1]))
    volume.header.set_xyzt_units("meter")
    volume.header.set_slope_inter(2, 1)
    nibabel.save(volume, tmp_path / "a.nii")
    image = open_series(tmp_path / "a.nii").image()
    assert image.pixels.tolist() == [[4, -5], [-5, 9]]
    assert image.spacing == Spacing(1, 2)
