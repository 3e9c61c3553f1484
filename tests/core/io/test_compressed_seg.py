"""Import of compressed SEG files without the development-only decoders."""

import subprocess
import sys

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from synthetic_files import make_multi_component_mask, make_outlined, make_ramp, write_slice

from wormtrail.core.io.scan import open_series
from wormtrail.core.workflows.outline_export import export_outlines

# Runs in a new process, where no image has been decoded and the development-only decoders are blocked.
IMPORT_SCRIPT = """
import sys

sys.modules.update(dict.fromkeys(["jpeg_ls", "pylibjpeg", "gdcm"]))

import numpy as np

from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.scan import open_series

image_path, seg_path, mask_path = sys.argv[1:]
series = open_series(image_path)
pairing = pair_outlines([series], [seg_path])
assert not pairing.unreadable_files, str(pairing.unreadable_files[0])
np.save(mask_path, rasterise(pairing.pairs[0].structures[0].outlines[0, 0].contours, series.shape))
"""


@pytest.mark.parametrize(
    ("syntax", "encode", "bit_count"),
    [
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode, 8),
        (uid.JPEG2000Lossless, lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k"), 8),
        (
            uid.JPEG2000Lossless,
            lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", bitspersample=1),
            1,
        ),
    ],
    ids=["jpeg-ls", "jpeg-2000", "jpeg-2000-binary"],
)
def test_compressed_seg_is_read_with_only_runtime_dependencies(tmp_path, syntax, encode, bit_count):
    image_path = tmp_path / "image.dcm"
    mask_path = tmp_path / "mask.npy"
    expected = make_multi_component_mask()
    write_slice(image_path, 0, make_ramp(0))
    structures = [make_outlined("lung", {(0, 0): expected})]
    (seg_path,) = export_outlines(open_series(image_path), structures, "seg", tmp_path / "output")
    dataset = pydicom.dcmread(seg_path)
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = bit_count, bit_count, bit_count - 1
    if bit_count == 8:
        dataset.SegmentationType, dataset.SegmentationFractionalType = "FRACTIONAL", "OCCUPANCY"
        dataset.MaximumFractionalValue = 255
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([bytes(encode(expected.astype(np.uint8) * (2**bit_count - 1)))])
    dataset.save_as(seg_path)

    command = [sys.executable, "-c", IMPORT_SCRIPT, image_path, seg_path, mask_path]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert np.array_equal(np.load(mask_path), expected)
