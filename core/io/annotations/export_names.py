"""The anonymous file name component that pairs an exported file with its series on import."""

import re

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.identifiers import compute_stable_id
from wormtrail.core.model.series import Series, SourceFormat

_CHECKSUM_LENGTH = 8
_MAX_HASHED_IMAGE_COUNT = 5
EXPORT_NAME_PATTERN = re.compile(
    r"case\d{3,}(?: [a-z]{2})?(?: series\d+)?(?: (?P<checksum>[0-9a-f]{8}))? [0-9a-f]{12}"
)
"""Matches the specific tokens of a name from `format_pairable_file_stem`, joined by spaces."""


def compute_pixel_checksum(series: Series) -> str:
    """Return a hash of evenly spaced images of `series`, which is independent of the file path.

    The hash is empty if an image is unreadable, and for DICOM, whose series ID does not depend on the path.
    """
    if series.source_format is SourceFormat.DICOM:
        return ""
    indices = [index for index, _ in series.iter_image_infos()]
    count = min(len(indices), _MAX_HASHED_IMAGE_COUNT)
    samples = (indices[(2 * number + 1) * len(indices) // (2 * count)] for number in range(count))
    try:
        hashes = [series.image(*index).identity.content_hash for index in samples]
    except WormtrailError:
        return ""
    return compute_stable_id(series.slice_count, series.phase_count, *hashes)[:_CHECKSUM_LENGTH]
