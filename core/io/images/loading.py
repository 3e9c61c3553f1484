"""On-demand image decoding through an LRU cache."""

from collections.abc import Iterator
from contextlib import contextmanager

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.cache import LruCache
from wormtrail.core.io.files import get_file_version, read_source_format, translate_read_errors
from wormtrail.core.model.image import Image
from wormtrail.core.model.series import ImageReference, SourceFormat


def _get_byte_count(image: Image) -> int:
    return image.pixels.nbytes + (0 if image.color_pixels is None else image.color_pixels.nbytes)


IMAGE_CACHE: LruCache[Image] = LruCache(512 * 2**20, _get_byte_count)


@contextmanager
def limit_image_cache() -> Iterator[None]:
    """Temporarily reduce the cache to 32 MiB, for work that reads each image only once."""
    previous_max_bytes = IMAGE_CACHE.max_bytes
    IMAGE_CACHE.max_bytes = 32 * 2**20
    try:
        yield
    finally:
        IMAGE_CACHE.max_bytes = previous_max_bytes


def load_image(reference: ImageReference) -> Image:
    """Return the decoded image for `reference`, or raise `WormtrailError`.

    Thread-safe. The pixel arrays are shared between callers and must not be modified.
    """
    # A DICOM file name may identify the patient, and error messages are written to result tables.
    with translate_read_errors(
        "The image cannot be read" if reference.uid else t"{reference.full_path.name:path}"
    ):
        return IMAGE_CACHE.get_or_create(
            (get_file_version(reference), reference), lambda: _decode_image(reference)
        )


def _decode_image(reference: ImageReference) -> Image:
    # Deferred: each format's library is slow to import, and most runs need only one.
    match read_source_format(reference):
        case SourceFormat.DICOM:
            from wormtrail.core.io.dicom.pixels import read_image
        case SourceFormat.NIFTI | SourceFormat.NRRD | SourceFormat.METAIMAGE:
            from wormtrail.core.io.images.voxel_formats import read_image
        case SourceFormat.RASTER:
            from wormtrail.core.io.images.raster_formats import read_image
        case None:
            raise WormtrailError("The file has changed and is no longer in a supported image format.")
    return read_image(reference)
