"""ImageJ hyperstacks, and the sample types of TIFF and PNG."""

import zipfile
from dataclasses import replace

import imagecodecs
import nibabel
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from synthetic_files import (
    IMAGE_SHAPE,
    make_multi_component_mask,
    make_outlined,
    make_ramp,
    read_first_pixels,
    write_raster_image,
)

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import ExportFormat, encode_outlines
from wormtrail.core.io.images.loading import load_image
from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.model.image import Spacing
from wormtrail.core.model.series import ImageInfo, ImageReference
from wormtrail.core.project.project import Project


def write_hyperstack(path, channel_count=1, truncate=False, **fields):
    """Write 3 slices by 2 phases, with pixels 0.5 units wide and 0.25 high, and slices 2 apart."""
    first_pixels = np.arange(2)[:, None, None] + 100 * np.arange(3)[:, None] + 1000 * np.arange(channel_count)
    pixels = (first_pixels[..., None, None] + make_ramp()).astype(np.uint16)
    metadata = {"axes": "TZCYX", "unit": "mm", "spacing": 2} | fields
    tifffile.imwrite(path, pixels, imagej=True, resolution=(2, 4), metadata=metadata, truncate=truncate)
    return path


@pytest.mark.parametrize(
    ("unit", "mm_per_unit"),
    [
        ("mm", 1),
        ("cm", 10),
        ("micron", 1e-3),
        ("\\u00B5m", 1e-3),
        ("um", 1e-3),
        ("nm", 1e-6),
        ("inch", 25.4),
        ("Meters", 1e3),
    ],
)
def test_hyperstack_is_calibrated_in_its_unit(tmp_path, unit, mm_per_unit):
    series = open_series(write_hyperstack(tmp_path / "a.tif", unit=unit, finterval=0.25))
    assert read_first_pixels(series) == [[0, 1], [100, 101], [200, 201]]
    assert series.image(2, 1).spacing == Spacing(0.25 * mm_per_unit, 0.5 * mm_per_unit)
    assert series.slice_positions == pytest.approx(mm_per_unit * np.array([0, 2, 4]))
    assert (series.metadata.frame_interval_ms, series.notes) == (250, ())


@pytest.mark.parametrize(("unit", "note_count"), [("pixel", 0), ("degree", 1)])
def test_unit_that_is_no_length_is_no_calibration(tmp_path, unit, note_count):
    series = open_series(write_hyperstack(tmp_path / "a.tif", unit=unit))
    assert (series.image().spacing, series.slice_positions, len(series.notes)) == (None, None, note_count)


@pytest.mark.parametrize("has_one_directory", [False, True])
def test_channels_are_series(tmp_path, has_one_directory):
    first, second = scan([write_hyperstack(tmp_path / "a.tif", 2, has_one_directory, zunit="cm")]).series
    assert read_first_pixels(second) == [[1000, 1001], [1100, 1101], [1200, 1201]]
    assert first.id != second.id and first.slice_positions == (0, 20, 40)


def test_imagej_signed_values_are_restored(tmp_path):
    series = open_series(write_hyperstack(tmp_path / "a.tif", cf=0, c0=-32768.0, c1=1.0))
    np.testing.assert_array_equal(series.image().pixels, make_ramp() - 32768.0)


def test_hyperstack_exports_its_voxel_size(tmp_path):
    series = open_series(write_hyperstack(tmp_path / "a.tif"))
    structure = make_outlined("a", {(1, 1): make_multi_component_mask()})
    (content,) = encode_outlines(series, [structure], ExportFormat.NIFTI, "a").values()
    (tmp_path / "a.nii.gz").write_bytes(content)
    assert nibabel.load(tmp_path / "a.nii.gz").header.get_zooms()[:3] == (0.5, 0.25, 2)


def test_project_loads_hyperstack_that_it_stored_as_slices(tmp_path):
    path = write_hyperstack(tmp_path / "a.tif", 2)
    grid = tuple((ImageInfo(ImageReference(path, frame=page)),) for page in range(12))
    with Project.create(tmp_path / "a.wormtrail") as project:
        (case_id,) = project.cases.add([replace(scan([path]).series[0], grid=grid, slice_positions=None)])
        assert project.cases.get_stored_series(case_id).image(11).pixels[0, 0] == 1201


@pytest.mark.parametrize("dtype", ["i1", ">i2", "u4", "i8", "f2", "f8"])
@pytest.mark.parametrize("compression", ["lzw", "zlib"])
def test_tiff_sample_types_keep_their_values(tmp_path, dtype, compression):
    values = (make_ramp() % 200 + (3e9 if dtype == "u4" else -100.0)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", values, compression=compression)
    np.testing.assert_array_equal(open_series(tmp_path).image().pixels, values.astype(np.float32))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_matches_pillow(tmp_path, orientation):
    write_raster_image(tmp_path / "a.tif", make_ramp(), tiffinfo={274: orientation})
    with (tmp_path / "a.tif").open("rb") as stream:
        expected = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(stream)))
    series = open_series(tmp_path)
    assert series.shape == expected.shape
    np.testing.assert_array_equal(series.image().pixels, expected)


def test_16_bit_white_is_zero_tiff_is_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", make_ramp(), photometric="miniswhite")
    image = open_series(tmp_path).image()
    assert image.inverted
    np.testing.assert_array_equal(image.pixels, make_ramp())


@pytest.mark.parametrize(("suffix", "channel_count"), [("png", 2), ("png", 3), ("png", 4), ("tif", 3)])
def test_16_bit_channels_are_read_at_full_depth(tmp_path, suffix, channel_count):
    values = np.repeat(make_ramp(2000)[..., None], channel_count, axis=2)
    if suffix == "png":
        (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    else:
        tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb")
    image = open_series(tmp_path).image()
    np.testing.assert_array_equal(image.pixels, make_ramp(2000))
    high_bytes = write_raster_image(tmp_path / "b.png", (make_ramp(2000) >> 8).astype(np.uint8))
    assert image.identity == open_series(high_bytes).image().identity


def test_skipped_pages_and_frames_have_note(tmp_path):
    frames = [PIL.Image.fromarray(np.full(IMAGE_SHAPE, value, np.uint8)) for value in (1, 200)]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    frames[0].save(tmp_path / "b.tif", save_all=True, append_images=[frames[1].resize((5, 4))])
    animation, pages = scan([tmp_path]).series
    assert "first frame" in animation.notes[0] and "differ in size" in pages.notes[0]


def test_tiff_that_ends_between_pages_is_rejected(tmp_path):
    path = write_hyperstack(tmp_path / "a.tif")
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[3].offset
    path.write_bytes(path.read_bytes()[:offset])
    with pytest.raises(WormtrailError, match="is truncated"):
        open_series(path)


def test_zip_names_are_utf_8_without_the_flag(tmp_path):
    name = "Müller 肺.png"
    placeholder = "x" * len(name.encode())
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(write_raster_image(tmp_path / "a.png", make_ramp(7)), placeholder)
    path = tmp_path / "a.zip"
    path.write_bytes(path.read_bytes().replace(placeholder.encode(), name.encode()))
    series = open_series(path)
    assert (series.first_image_info.reference.zip_member, read_first_pixels(series)) == (name, [[7]])
    assert load_image(ImageReference(path, name.encode().decode("cp437"))).pixels[0, 0] == 7
