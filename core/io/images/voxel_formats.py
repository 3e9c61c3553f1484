"""One entry point to the NIfTI, NRRD and MetaImage readers."""

from collections.abc import Hashable
from functools import lru_cache

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.files import get_file_version, read_source_format
from wormtrail.core.io.images.voxel_layout import VoxelLayout
from wormtrail.core.model.image import Image
from wormtrail.core.model.series import ImageReference, SourceFormat


def read_layout(file: ImageReference) -> VoxelLayout:
    """Return the cached layout of `file`. Raise `WormtrailError` if its header is invalid."""
    return _parse_layout(ImageReference(file.path, file.zip_member), get_file_version(file))


def read_image(reference: ImageReference) -> Image:
    return read_layout(reference).read_image(reference.frame)


@lru_cache(maxsize=16)  # Every slice needs the header, which takes longer to read than a slice.
def _parse_layout(file: ImageReference, _version: Hashable) -> VoxelLayout:
    # Deferred: nibabel is slow to import.
    match read_source_format(file):
        case SourceFormat.NIFTI:
            from wormtrail.core.io.nifti import reader

            return reader.read_layout(file)
        case SourceFormat.NRRD:
            from wormtrail.core.io.images import nrrd_reader

            return nrrd_reader.read_layout(file)
        case SourceFormat.METAIMAGE:
            from wormtrail.core.io.images import metaimage_reader

            return metaimage_reader.read_layout(file)
        case _:
            raise WormtrailError("The file is not a NIfTI, NRRD or MetaImage file.")
