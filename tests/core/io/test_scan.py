"""Scanning of directories, ZIP archives and DICOMDIRs; corrupt files, size limits and caching."""

import random
import struct
import threading
import time
import tracemalloc
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import nibabel
import numpy as np
import pydicom
import pytest
from encoders import compress_or_skip
from pydicom import uid
from synthetic_files import (
    make_dataset,
    make_ramp,
    read_first_pixels,
    write_dicom,
    write_film,
    write_raster_image,
    write_slice,
    write_stack,
)

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits
from wormtrail.core.io.cache import LruCache
from wormtrail.core.io.images.loading import IMAGE_CACHE, load_image
from wormtrail.core.io.scan import open_series, scan
from wormtrail.core.progress import Cancelled


def get_reasons_by_name(result):
    return {file.path.name: str(file.reason) for file in result.unreadable_files}


def test_scan_lists_unreadable_files_and_continues(tmp_path):
    write_stack(tmp_path / "mr", 2)
    write_raster_image(tmp_path / "good.png", make_ramp())
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "empty.dcm").touch()
    (tmp_path / "half.dcm").write_bytes(write_film(tmp_path / "half.dcm").read_bytes()[:-100])
    (tmp_path / "bad.zip").write_text("hello")
    for ignored in ("README.txt", "._good.png", "VERSION"):
        (tmp_path / ignored).write_text("hello")
    write_dicom(tmp_path / "report.dcm", SOPClassUID=uid.BasicTextSRStorage, Modality="SR", PixelData=None)
    result = scan([tmp_path, tmp_path / "absent", tmp_path / "mr"])
    assert [series.slice_count for series in result.series] == [2, 1]
    expected = {
        "text.png": "not a DICOM",
        "empty.dcm": "empty",
        "half.dcm": "truncated",
        "absent": "no such",
        "bad.zip": "not a zip",
    }
    assert get_reasons_by_name(result).keys() == expected.keys()
    assert all(phrase in get_reasons_by_name(result)[name] for name, phrase in expected.items())


def test_scan_terminates_on_symlink_cycle(tmp_path):
    write_film(tmp_path / "a" / "film")
    try:
        (tmp_path / "a" / "again").symlink_to(tmp_path)
    except OSError:
        pytest.skip("symbolic links cannot be created on this system")
    assert len(scan([tmp_path]).series) == 1


def test_zip_is_read_without_extraction(tmp_path):
    write_stack(tmp_path / "in", 3)
    write_raster_image(tmp_path / "in" / "a.png", make_ramp(7))
    nibabel.save(nibabel.Nifti1Image(make_ramp(8).T, np.eye(4)), tmp_path / "in" / "b.nii.gz")
    with zipfile.ZipFile(tmp_path / "export.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (tmp_path / "in").iterdir():
            archive.write(file, f"study/{file.name}")
        archive.writestr("__MACOSX/study/._a.png", "hello")
    paths_before = set(tmp_path.rglob("*"))
    result = scan([tmp_path / "export.ZIP"])
    assert [read_first_pixels(series) for series in result.series] == [[[0], [100], [200]], [[7]], [[8]]]
    assert not result.unreadable_files
    assert set(tmp_path.rglob("*")) == paths_before


def test_dicomdir_references_resolve_case_insensitively(tmp_path):
    write_stack(tmp_path / "images", 3)
    for z in range(3):
        (tmp_path / "images" / f"{z}-0.dcm").rename(tmp_path / "images" / f"im{z}")
    records = [make_dataset(ReferencedFileID=["IMAGES", name]) for name in ("IM0", "IM1", "IM9")]
    path = write_dicom(
        tmp_path / "dicomdir",
        SOPClassUID=uid.MediaStorageDirectoryStorage,
        PixelData=None,
        DirectoryRecordSequence=records,
    )
    result = scan([path])
    assert read_first_pixels(result.series[0]) == [[0], [100]]
    assert list(get_reasons_by_name(result)) == ["IM9"]


def test_scan_reports_progress_and_can_be_cancelled(tmp_path):
    def cancel_on_read(fraction, activity):
        if activity.startswith("Reading"):
            raise Cancelled

    with pytest.raises(Cancelled):
        scan([write_stack(tmp_path, 2)], cancel_on_read)


def test_file_replaced_or_deleted_after_scan_raises(tmp_path):
    series = open_series(write_film(tmp_path / "a"))
    series.image()
    write_film(tmp_path / "a", make_ramp()[1:])
    with pytest.raises(WormtrailError, match="replaced"):
        series.image()
    (tmp_path / "a").unlink()
    with pytest.raises(WormtrailError, match=r"No such file|cannot find"):
        series.image()


def make_png_header(columns, rows):
    def encode_chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">2I5B", columns, rows, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + encode_chunk(header) + encode_chunk(b"IDAT") + encode_chunk(b"IEND")


def make_nifti_header(*shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    return header.binaryblock + bytes(4)


def test_oversized_input_is_rejected_before_allocation(tmp_path):
    write_film(tmp_path / "wide.dcm", Rows=60000, Columns=60000)
    write_film(tmp_path / "long.dcm", NumberOfFrames=2_000_000_000)
    (tmp_path / "wide.png").write_bytes(make_png_header(9000, 9000))
    (tmp_path / "wider.png").write_bytes(make_png_header(90000, 90000))
    (tmp_path / "deep.nii").write_bytes(make_nifti_header(4000, 4000, 4000))
    (tmp_path / "long.nii").write_bytes(make_nifti_header(8, 8, 30000, 30000))
    tracemalloc.start()
    result = scan([tmp_path])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(result.unreadable_files) == 6
    assert all("over the limit" in str(file.reason) for file in result.unreadable_files)
    assert peak_bytes < 30e6


@pytest.mark.parametrize("limit", ["MAX_ZIP_BYTES", "MAX_UNPACKED_BYTES", "MAX_ZIP_FILES"])
def test_zip_over_limit_is_rejected(tmp_path, monkeypatch, limit):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(write_film(tmp_path / "film"), "film")
    monkeypatch.setattr(limits, limit, 0)
    with pytest.raises(WormtrailError, match="over the limit"):
        open_series(tmp_path / "a.zip")


def iter_corrupt_copies(content, count):
    """Yield (is truncated, bytes) for `count` copies of `content`, each truncated or randomly mutated."""
    rng = random.Random(len(content))
    for index in range(count):
        copy = bytearray(content[: rng.randrange(len(content))] if index % 3 == 0 else content)
        for _ in range(index % 3 * 3):
            copy[rng.randrange(min(len(copy), rng.choice((1500, len(copy)))))] = rng.randrange(256)
        yield index % 3 == 0, copy


def write_compressed_dicom(path, syntax):
    dataset = pydicom.dcmread(write_slice(path, 0, np.tile(make_ramp(), (2, 1))))
    compress_or_skip(dataset, syntax)
    dataset.save_as(path)


WRITERS = {
    "plain.dcm": lambda path: write_slice(path, 0),
    "rle.dcm": lambda path: write_compressed_dicom(path, uid.RLELossless),
    "jpeg-ls.dcm": lambda path: write_compressed_dicom(path, uid.JPEGLSLossless),
    "jpeg-2000.dcm": lambda path: write_compressed_dicom(path, uid.JPEG2000Lossless),
    "a.png": lambda path: write_raster_image(path, make_ramp()),
    "a.tif": lambda path: write_raster_image(path, make_ramp()),
    "a.jpg": lambda path: write_raster_image(path, make_ramp().astype(np.uint8)),
    "a.nii": lambda path: nibabel.save(nibabel.Nifti1Image(make_ramp(), np.eye(4)), path),
    "a.nii.gz": lambda path: nibabel.save(nibabel.Nifti1Image(make_ramp(), np.eye(4)), path),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_corrupt_file_raises_wormtrail_error_and_truncation_is_detected(tmp_path, name):
    WRITERS[name](tmp_path / name)
    expected_pixels = open_series(tmp_path / name).image().pixels
    for index, (is_truncated, content) in enumerate(iter_corrupt_copies((tmp_path / name).read_bytes(), 60)):
        (path := tmp_path / f"{index}{name}").write_bytes(content)
        with suppress(WormtrailError):
            pixels = open_series(path).image().pixels
            assert not is_truncated or np.array_equal(pixels, expected_pixels)


def test_jpeg_decoder_recovers_after_corrupt_file(tmp_path, run_program):
    run_program("dcmcjpeg", "+e1", write_slice(tmp_path / "a", 0), tmp_path / "good")
    content = (tmp_path / "good").read_bytes()
    huffman_table_offset = content.index(b"\xff\xc4", content.index(b"\xff\xd8"))
    (tmp_path / "bad").write_bytes(
        content[: huffman_table_offset + 5] + b"\xfe" * 16 + content[huffman_table_offset + 21 :]
    )
    with pytest.raises(WormtrailError, match="damaged"):
        open_series(tmp_path / "bad").image()
    np.testing.assert_array_equal(open_series(tmp_path / "good").image().pixels, make_ramp())


def test_cache_evicts_least_recently_used():
    cache = LruCache(25, len)
    creation_log = []
    for key in "abacab":
        cache.get_or_create(key, lambda key=key: creation_log.append(key) or bytes(10))
    assert creation_log == ["a", "b", "c", "b"]


def test_concurrent_requests_create_value_once():
    cache = LruCache(25, len)
    creation_log = []
    barrier = threading.Barrier(4)

    def create_value():
        creation_log.append(None)
        time.sleep(0.02)
        return b"value"

    def get_value(_):
        barrier.wait()
        return cache.get_or_create("key", create_value)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get_value, range(4))) == [b"value"] * 4
    assert len(creation_log) == 1


@pytest.mark.parametrize("slow_seconds", [-1, np.inf], ids=["threads", "sequential"])
def test_series_iterates_in_order_and_skips_missing_image(tmp_path, monkeypatch, slow_seconds):
    monkeypatch.setattr("wormtrail.core.model.series._SLOW_DECODE_SECONDS", slow_seconds)
    (write_stack(tmp_path, 9, 4) / "1-2.dcm").unlink()
    result = [(index, image.pixels[0, 0]) for index, image in open_series(tmp_path).images()]
    assert result == [((z, t), 100 * z + t) for z, t in np.ndindex(9, 4) if (z, t) != (1, 2)]


def test_concurrent_loading_respects_cache_limit(tmp_path, monkeypatch):
    for z in range(30):
        write_slice(tmp_path / f"{z}", z, np.full((300, 400), z, np.uint16))
    series = open_series(tmp_path)
    thread_results = []
    load_image(series.first_image_info.reference)
    monkeypatch.setattr(IMAGE_CACHE, "max_bytes", 2**20)
    threads = [
        threading.Thread(target=lambda: thread_results.append(read_first_pixels(series))) for _ in range(3)
    ]
    tracemalloc.start()
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert thread_results == [[[z] for z in range(30)]] * 3
    assert allocated_bytes < 3 * 2**20  # All 30 images would take 14 MB.
