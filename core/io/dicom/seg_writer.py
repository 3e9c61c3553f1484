"""Writer for binary DICOM Segmentations. Frames reference their source images; no geometry is invented."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, SegmentationStorage

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, is_reviewed
from wormtrail.core.io.annotations.label_maps import get_display_rgb
from wormtrail.core.io.dicom import derived_objects
from wormtrail.core.io.dicom.colors import convert_rgb_to_lab
from wormtrail.core.io.dicom.derived_objects import (
    SourceImage,
    create_code_sequence,
    create_dataset,
    format_decimal_string,
)
from wormtrail.core.io.dicom.terminology import find_terminology
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.progress import ProgressCallback, iter_with_progress

_SOURCE_PURPOSE_CODE = create_code_sequence(
    Code("121322", "DCM", "Source image for image processing operation")
)
_DERIVATION_CODE = create_code_sequence(Code("113076", "DCM", "Segmentation"))
_BINARY_PIXEL_ATTRIBUTES = {
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "PixelRepresentation": 0,
    "BitsAllocated": 1,
    "BitsStored": 1,
    "HighBit": 0,
}


def encode_seg(series: Series, structures: Sequence[Outlined], progress: ProgressCallback) -> bytes:
    """Encode `structures` as a binary SEG file. All their outlines must be in one phase of `series`."""
    frames = [
        (segment_number, index)
        for segment_number, structure in enumerate(structures, 1)
        for index in sorted(structure.outlines)
    ]
    sources = derived_objects.read_source_images(series, (index for _, index in frames))
    dataset = derived_objects.create_derived_dataset(series, structures, SegmentationStorage, "SEG")
    dataset.update(
        create_dataset(
            **_BINARY_PIXEL_ATTRIBUTES,
            ImageType=["DERIVED", "PRIMARY"],
            ContentLabel="SEGMENTATION" if is_reviewed(*structures) else UNREVIEWED_MARKER.upper(),
            ContentDescription=dataset.SeriesDescription,
            ContentCreatorName="",
            DeviceSerialNumber="0",
            LossyImageCompression="01" if any(image.is_lossy for image in sources.values()) else "00",
            SegmentationType="BINARY",
            SegmentSequence=[
                _create_segment_item(segment_number, structure)
                for segment_number, structure in enumerate(structures, 1)
            ],
            ReferencedSeriesSequence=_create_referenced_series_items(list(sources.values())),
            Rows=series.row_count,
            Columns=series.column_count,
            NumberOfFrames=len(frames),
        )
    )
    _add_frames(dataset, series, frames, sources)
    outlines = [structures[segment_number - 1].outlines[index] for segment_number, index in frames]
    dataset.add_new("PixelData", "OB", _pack_frames(outlines, series.shape, progress))
    return derived_objects.encode_dataset(dataset, ExplicitVRLittleEndian)


def _pack_frames(outlines: list[Outline], shape: tuple[int, int], progress: ProgressCallback) -> bytes:
    """Rasterize and bit-pack `outlines`, in batches of eight so that each batch ends on a byte boundary."""
    masks = (
        rasterise(outline.contours, shape)
        for outline in iter_with_progress(outlines, progress, "Drawing frames")
    )
    bits = b"".join(
        np.packbits(batch, axis=None, bitorder="little").tobytes()
        for batch in batched(masks, 8, strict=False)
    )
    return bits + bytes(len(bits) % 2)


def _create_segment_item(segment_number: int, structure: Outlined) -> Dataset:
    terminology = find_terminology(structure.name)
    segment = create_dataset(
        SegmentNumber=segment_number,
        SegmentLabel=derived_objects.sanitize_label(structure.name) or "structure",
        SegmentDescription=derived_objects.describe_structure(structure),
        SegmentAlgorithmType=derived_objects.get_algorithm_type(structure),
        SegmentedPropertyCategoryCodeSequence=create_code_sequence(terminology.category),
        SegmentedPropertyTypeCodeSequence=create_code_sequence(terminology.type),
        RecommendedDisplayCIELabValue=convert_rgb_to_lab(get_display_rgb(structure, segment_number)),
    )
    if terminology.laterality:
        type_item = segment.SegmentedPropertyTypeCodeSequence[0]
        type_item.SegmentedPropertyTypeModifierCodeSequence = create_code_sequence(terminology.laterality)
    if segment.SegmentAlgorithmType != "MANUAL":
        segment.SegmentAlgorithmName = derived_objects.format_algorithm_name(structure)
        segment.SegmentationAlgorithmIdentificationSequence = derived_objects.create_algorithm_sequence(
            structure
        )
    return segment


def _create_referenced_series_items(images: list[SourceImage]) -> list[Dataset]:
    instances = dict.fromkeys(replace(image, frame_number=None) for image in images)
    return [
        create_dataset(
            SeriesInstanceUID=uid,
            ReferencedInstanceSequence=[image.create_reference_item() for image in group],
        )
        for uid, group in derived_objects.group_by_source_series(instances).items()
    ]


def _add_frames(
    dataset: Dataset,
    series: Series,
    frames: list[tuple[int, ImageIndex]],
    sources: dict[ImageIndex, SourceImage],
) -> None:
    """Add the functional groups and the dimension organization of `frames` to `dataset`."""
    has_geometry = bool(series.first_image_info.plane and series.metadata.frame_of_reference)
    position_numbers = {index: position_number for position_number, index in enumerate(sources, 1)}
    shared_groups = Dataset()
    per_frame_groups = []
    for segment_number, index in frames:
        group = _create_frame_groups(segment_number, position_numbers[index], sources[index])
        if has_geometry and (plane := series.get_image_info(*index).plane):
            group.PlanePositionSequence = [
                create_dataset(ImagePositionPatient=format_decimal_string(plane.origin))
            ]
            if series.slice_positions is None:
                group.update(_create_geometry_groups(series, plane))
            elif not shared_groups:
                shared_groups = _create_geometry_groups(series, plane)
        elif len(sources) > 1:
            content = group.FrameContentSequence[0]
            content.StackID = "1"
            content.InStackPositionNumber = position_numbers[index]
        else:
            group.FrameContentSequence[0].DimensionIndexValues = [segment_number]
        per_frame_groups.append(group)
    dimensions = [("ReferencedSegmentNumber", "SegmentIdentificationSequence")]
    if series.metadata.frame_of_reference:
        dataset.FrameOfReferenceUID = series.metadata.frame_of_reference
        dataset.PositionReferenceIndicator = ""
    if has_geometry:
        dimensions.append(("ImagePositionPatient", "PlanePositionSequence"))
    else:
        if len(sources) > 1:
            dimensions.append(("InStackPositionNumber", "FrameContentSequence"))
        dataset.PatientOrientation = ""
    organization_uid = derived_objects.derive_uid(dimensions, list(sources.values()))
    dataset.DimensionOrganizationSequence = [create_dataset(DimensionOrganizationUID=organization_uid)]
    dataset.DimensionIndexSequence = [
        create_dataset(
            DimensionOrganizationUID=organization_uid,
            DimensionIndexPointer=Tag(pointer),
            FunctionalGroupPointer=Tag(sequence),
        )
        for pointer, sequence in dimensions
    ]
    dataset.SharedFunctionalGroupsSequence = [shared_groups]
    dataset.PerFrameFunctionalGroupsSequence = per_frame_groups


def _create_frame_groups(segment_number: int, position_number: int, source: SourceImage) -> Dataset:
    derivation = create_dataset(
        DerivationCodeSequence=_DERIVATION_CODE,
        SourceImageSequence=[
            source.create_reference_item(
                PurposeOfReferenceCodeSequence=_SOURCE_PURPOSE_CODE, SpatialLocationsPreserved="YES"
            )
        ],
    )
    return create_dataset(
        DerivationImageSequence=[derivation],
        FrameContentSequence=[create_dataset(DimensionIndexValues=[segment_number, position_number])],
        SegmentIdentificationSequence=[create_dataset(ReferencedSegmentNumber=segment_number)],
    )


def _create_geometry_groups(series: Series, plane: ImagePlane) -> Dataset:
    steps = np.array([plane.x_step, plane.y_step])
    step_lengths = np.linalg.norm(steps, axis=1)
    slice_distances = np.diff(series.slice_positions or ())
    slice_spacing = (
        float(np.median(slice_distances)) if len(slice_distances) else series.metadata.thickness_mm or 1.0
    )
    measures = create_dataset(
        PixelSpacing=format_decimal_string(step_lengths[::-1]),
        SliceThickness=format_decimal_string([series.metadata.thickness_mm or slice_spacing]),
    )
    if np.allclose(slice_distances, slice_spacing, rtol=0.02):
        measures.SpacingBetweenSlices = format_decimal_string([slice_spacing])
    orientation = create_dataset(ImageOrientationPatient=format_decimal_string(steps / step_lengths[:, None]))
    return create_dataset(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])
