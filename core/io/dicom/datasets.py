"""Reading of a complete pydicom `Dataset`, for the operations that need more than raw elements."""

from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from wormtrail.core.io.files import open_seekable
from wormtrail.core.model.series import ImageReference


def read_dataset(file: ImageReference, *, include_pixels: bool = True) -> Dataset:
    """Read `file`, inferring TransferSyntaxUID from its encoding if the file meta information lacks it."""
    with open_seekable(file) as stream:
        dataset = dcmread(stream, force=True, stop_before_pixels=not include_pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit_vr, is_little_endian = dataset.original_encoding
        explicit_syntax = ExplicitVRLittleEndian if is_little_endian else ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit_vr else explicit_syntax
    return dataset
