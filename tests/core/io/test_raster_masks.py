"""Backgrounds, palettes, soft edges and sample types of raster masks."""

import numpy as np
import PIL.Image
import pytest
import tifffile
from synthetic_files import (
    IMAGE_SHAPE,
    assert_masks_equal,
    make_multi_component_mask,
    make_outlined,
    make_ramp,
    write_raster_image,
    write_stack,
)

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.scan import open_series
from wormtrail.core.workflows.outline_export import export_outlines

MASK = make_multi_component_mask()
INTERIOR_MASK = np.pad(MASK[1:-1, 1:-1], 1)
SUPERSAMPLING = 4


@pytest.fixture
def series(tmp_path):
    return open_series(write_raster_image(tmp_path / "image.png", make_ramp()))


def read_structures(series, path):
    pairing = pair_outlines([series], [path])
    assert not pairing.unreadable_files
    return {structure.name: structure for structure in pairing.pairs[0].structures}


def read_error(series, path):
    pairing = pair_outlines([series], [path])
    assert not pairing.pairs
    return str(pairing.read_errors[0].reason)


def count_pixels(structure):
    return rasterise(structure.outlines[0, 0].contours, IMAGE_SHAPE).sum()


def compute_disk_coverage(x, y, radius):
    """Return the fraction of each pixel that a disk covers."""
    rows, columns = (np.indices(np.multiply(IMAGE_SHAPE, SUPERSAMPLING)) + 0.5) / SUPERSAMPLING - 0.5
    is_inside = np.hypot(columns - x, rows - y) < radius
    return is_inside.reshape(IMAGE_SHAPE[0], SUPERSAMPLING, IMAGE_SHAPE[1], SUPERSAMPLING).mean(axis=(1, 3))


def paint_disks(background, *colors):
    """Return antialiased disks of radius 9 and 6 in `colors`, and their true areas."""
    coverages = [compute_disk_coverage(12.3, 14.1, 9), compute_disk_coverage(32.6, 11.2, 6)][: len(colors)]
    pixels = np.multiply.outer(1 - sum(coverages), background)
    pixels += sum(
        np.multiply.outer(coverage, color) for coverage, color in zip(coverages, colors, strict=True)
    )
    return np.rint(pixels).astype(np.uint8), [coverage.sum() for coverage in coverages]


@pytest.mark.parametrize(
    ("background", "colors", "expected_names"),
    [
        ((0, 0, 0), [(255, 0, 0)], ["#ff0000"]),
        ((0, 0, 0), [(0, 90, 200), (200, 180, 0)], ["#005ac8", "#c8b400"]),
        ((255, 255, 255), [(0, 128, 0), (255, 0, 0)], ["#008000", "#ff0000"]),
        (0, [100, 255], ["label 100", "label 255"]),
        (255, [0], [""]),
    ],
)
@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_antialiased_paints_end_at_half_coverage(
    tmp_path, series, background, colors, expected_names, suffix
):
    pixels, areas = paint_disks(background, *colors)
    structures = read_structures(series, write_raster_image(tmp_path / f"mask.{suffix}", pixels))
    assert list(structures) == expected_names
    assert list(map(count_pixels, structures.values())) == pytest.approx(areas, rel=0.04)
    assert all("soft edges" in structure.notes[0] for structure in structures.values())


def test_thin_colored_label_survives_beside_antialiased_paint(tmp_path, series):
    pixels, _ = paint_disks((0, 0, 0), (255, 0, 0))
    pixels[27, 5:35] = 0, 0, 255
    structures = read_structures(series, write_raster_image(tmp_path / "mask.png", pixels))
    assert list(structures) == ["#0000ff", "#ff0000"]
    assert count_pixels(structures["#0000ff"]) == 30


@pytest.mark.parametrize("quality", [60, 95])
@pytest.mark.parametrize(
    ("background", "colors"),
    [(0, [255, 100]), (0, [200, 255]), (0, [1]), ((0, 0, 0), [(255, 0, 0), (0, 255, 0)])],
)
def test_jpeg_label_map_is_rejected(tmp_path, series, background, colors, quality):
    pixels, _ = paint_disks(background, *colors)
    pixels[:8, :8] = colors[0]
    path = write_raster_image(tmp_path / "mask.jpg", pixels, quality=quality)
    assert "JPEG compression does not preserve labels" in read_error(series, path)


@pytest.mark.parametrize(("background", "color"), [(0, 255), (255, 0), ((0, 0, 0), (255, 0, 0))])
def test_binary_jpeg_has_its_true_area(tmp_path, series, background, color):
    pixels, areas = paint_disks(background, color)
    (structure,) = read_structures(series, write_raster_image(tmp_path / "mask.jpg", pixels)).values()
    assert [count_pixels(structure)] == pytest.approx(areas, rel=0.04)


@pytest.mark.parametrize(
    "pixels",
    [~MASK, ~MASK * np.uint8(255), ~INTERIOR_MASK * np.uint8(1), np.full(IMAGE_SHAPE, 255, np.uint8)],
    ids=["1 bit", "structure on the border", "0 and 1", "all white"],
)
def test_ambiguous_background_is_rejected(tmp_path, series, pixels):
    assert "background is ambiguous" in read_error(series, write_raster_image(tmp_path / "mask.png", pixels))


def test_exported_mask_that_fills_the_border_round_trips(tmp_path, series):
    masks = {(0, 0): ~INTERIOR_MASK}
    (path,) = export_outlines(series, [make_outlined("a", masks)], "png", tmp_path / "out")
    assert_masks_equal(read_structures(series, path)[""], masks)


def test_label_that_fills_the_border_is_not_background(tmp_path, series):
    labels = np.where(INTERIOR_MASK, 1, 3).astype(np.uint8)
    labels[10, 25] = 0
    structures = read_structures(series, write_raster_image(tmp_path / "mask.png", labels))
    assert_masks_equal(structures["label 3"], {(0, 0): labels == 3})


def test_stack_has_one_background_for_all_pages(tmp_path):
    series = open_series(write_stack(tmp_path / "images", 3))
    masks = {(0, 0): ~INTERIOR_MASK, (1, 0): MASK, (2, 0): np.ones(IMAGE_SHAPE, bool)}
    tifffile.imwrite(
        tmp_path / "mask.tif", np.array(list(masks.values()), np.uint8) * 255, photometric="minisblack"
    )
    assert_masks_equal(read_structures(series, tmp_path / "mask.tif")[""], masks)


@pytest.mark.parametrize("suffix", ["gif", "png", "bmp"])
@pytest.mark.parametrize("background", [(0, 0, 0), (255, 255, 255)])
def test_palette_background_need_not_be_index_zero(tmp_path, series, suffix, background):
    image = PIL.Image.fromarray((~MASK).astype(np.uint8))
    image.putpalette([200, 30, 0, *background])
    image.save(tmp_path / f"mask.{suffix}")
    (structure,) = read_structures(series, tmp_path / f"mask.{suffix}").values()
    assert_masks_equal(structure, {(0, 0): MASK})


def test_gray_entry_of_a_color_palette_keeps_its_index(tmp_path, series):
    image = PIL.Image.fromarray(MASK * np.uint8(2))
    image.putpalette([0, 0, 0, 200, 0, 0, 128, 128, 128])
    image.save(tmp_path / "mask.png")
    assert list(read_structures(series, tmp_path / "mask.png")) == ["label 2"]


def test_gray_page_of_a_color_stack_holds_colors(tmp_path):
    series = open_series(write_stack(tmp_path / "images", 2))
    pages = np.full((2, *IMAGE_SHAPE, 3), 255, np.uint8)
    pages[1, MASK] = 255, 0, 0
    tifffile.imwrite(tmp_path / "mask.tif", pages, photometric="rgb")
    structures = read_structures(series, tmp_path / "mask.tif")
    assert list(structures) == ["#ff0000"]
    assert_masks_equal(structures["#ff0000"], {(1, 0): MASK})


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64", "float16", "float64", ">i4"])
def test_tiff_sample_types_are_equivalent(tmp_path, series, dtype):
    tifffile.imwrite(tmp_path / "mask.tif", MASK.astype(dtype))
    structure = read_structures(series, tmp_path / "mask.tif")[""]
    assert_masks_equal(structure, {(0, 0): MASK})
    assert structure.outlines[0, 0].is_voxel_based


@pytest.mark.parametrize(("export_format", "phase_count"), [("png", 1), ("seg", 2)])
def test_export_over_a_larger_one_is_rejected(tmp_path, export_format, phase_count):
    series = open_series(write_stack(tmp_path / "images", 3, phase_count))

    def export_images(*indices):
        structure = make_outlined("a", dict.fromkeys(indices, MASK))
        return export_outlines(series, [structure], export_format, tmp_path / "out", overwrite=True)

    export_images((1, 0))
    export_images((1, 0), (2, phase_count - 1))
    with pytest.raises(WormtrailError, match="earlier export left 1 file"):
        export_images((1, 0))
