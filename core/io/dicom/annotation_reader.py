"""One entry point to the SEG and RTSTRUCT readers."""

from wormtrail.core.io.dicom.datasets import read_dataset
from wormtrail.core.io.dicom.rtstruct_reader import RtStruct, parse_rtstruct
from wormtrail.core.io.dicom.seg_reader import Seg, parse_seg
from wormtrail.core.model.series import ImageReference


def read_annotation(file: ImageReference) -> Seg | RtStruct:
    """Parse the SEG or RTSTRUCT `file`. SEG frames are decoded only when they are mapped to a series."""
    dataset = read_dataset(file)
    return parse_seg(dataset) if dataset.Modality == "SEG" else parse_rtstruct(dataset)
