"""Decoding a test pattern in each transfer syntax. packaging/make_samples.py generates the samples."""

from importlib.resources import files
from pathlib import Path

import imagecodecs
import nrrd
import numpy as np
import tifffile
from numpy.typing import NDArray

from wormtrail.app.selftest.assertions import require_condition
from wormtrail.core.io.scan import open_series

# Each sample's bit depth, and the maximum absolute error that its compression may introduce.
SAMPLES = {
    "deflated": (12, 0),
    "rle": (12, 0),
    "jpeg-baseline": (8, 3),
    "jpeg-12-bit": (12, 8),
    "jpeg-lossless": (12, 0),
    "jpeg-lossless-first-order": (12, 0),
    "jpeg-ls": (12, 0),
    "jpeg-ls-near-lossless": (12, 2),
    "jpeg-2000": (12, 0),
    "jpeg-2000-lossy": (12, 16),
    "jpeg-2000-high-throughput": (12, 0),
}


def create_test_pattern(bit_depth: int) -> NDArray[np.uint16]:
    """Return a smooth (40, 48) ramp whose values fit in `bit_depth` bits, at most 12."""
    y, x = np.mgrid[:40, :48]
    return ((x * x + 40 * y) >> (12 - bit_depth)).astype(np.uint16)


def check_transfer_syntaxes(directory: Path) -> str:
    for name, (bit_depth, tolerance) in SAMPLES.items():
        path = Path(str(files("wormtrail.resources") / "compressions" / f"{name}.dcm"))
        pixels = open_series(path).image().pixels.astype(int)
        max_error = np.abs(pixels - create_test_pattern(bit_depth)).max()
        require_condition(
            max_error <= tolerance,
            t"The {name} sample decodes with an error of {max_error}, above the tolerance of {tolerance}.",
        )
    return f"{len(SAMPLES) + _check_other_codecs(directory)} decoded"


def _check_other_codecs(directory: Path) -> int:
    """Round-trip the codecs that libraries import by name, which a bundle can omit. Return their number."""
    pattern = create_test_pattern(12)
    paths = [directory / "pattern.png", directory / "pattern.nrrd"]
    paths[0].write_bytes(imagecodecs.png_encode(np.dstack([pattern] * 3)))
    nrrd.write(str(paths[1]), pattern.T)
    for compression in ("lzw", "zlib", "zstd", "lzma"):
        paths.append(directory / f"pattern-{compression}.tif")
        tifffile.imwrite(paths[-1], pattern, compression=compression, predictor=True)
    for path in paths:
        is_equal = np.array_equal(open_series(path).image().pixels, pattern)
        require_condition(is_equal, t"The sample {path.name} does not decode to its original values.")
    return len(paths)
