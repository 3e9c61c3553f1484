"""Input size limits, which are checked against headers before memory is allocated."""

from wormtrail.core.errors import WormtrailError

MAX_PIXELS = 80_000_000
MAX_FRAMES = 100_000
MAX_HEADER_BYTES = 256 * 2**20
MAX_TEXT_HEADER_BYTES = 8 * 2**20
"""Limit on a NRRD or MetaImage header."""
MAX_UNPACKED_BYTES = 4 * 2**30
"""Limit on data that is loaded fully into memory: a ZIP member, a deflated DICOM file, a voxel array."""
MAX_ZIP_BYTES = 100 * 2**30
MAX_ZIP_FILES = 500_000
MAX_TEXT_BYTES = 256 * 2**20
"""Limit on a table, an uncompressed workbook, a point list, a JSON file or an ImageJ ROI."""
MAX_TEXT_LINES = 2_000_000
MAX_SHEET_CELLS = 10_000_000
MAX_CONTOUR_POINTS = 100_000


def check_image_size(rows: int, columns: int, frame_count: int = 1) -> None:
    """Raise `WormtrailError` if a dimension is below 1 or exceeds `MAX_PIXELS` or `MAX_FRAMES`."""
    if min(rows, columns, frame_count) < 1:
        raise WormtrailError(
            t"The header declares an invalid size: {frame_count} frames of {columns} x {rows} pixels."
        )
    if rows * columns > MAX_PIXELS:
        raise WormtrailError(
            t"The image has {columns} x {rows} pixels, over the limit of {MAX_PIXELS:,} for one image."
        )
    if frame_count > MAX_FRAMES:
        raise WormtrailError(t"The file has {frame_count:,} frames, over the limit of {MAX_FRAMES:,}.")


def check_byte_count(data_description: str, byte_count: int, max_bytes: int) -> None:
    """Raise `WormtrailError` if `byte_count` exceeds `max_bytes`. `data_description` names the data."""
    if byte_count > max_bytes:
        raise WormtrailError(
            t"{data_description} is {byte_count / 2**20:,.0f} MB, over the limit of {max_bytes >> 20:,} MB."
        )
