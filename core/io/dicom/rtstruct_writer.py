"""Writer for DICOM RT Structure Sets."""

from collections.abc import Sequence

from pydicom import Dataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, is_reviewed
from wormtrail.core.io.annotations.label_maps import get_display_rgb
from wormtrail.core.io.dicom import derived_objects
from wormtrail.core.io.dicom.derived_objects import SourceImage, create_code_sequence, create_dataset
from wormtrail.core.io.dicom.keyholes import join_holes
from wormtrail.core.io.dicom.terminology import find_terminology
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.progress import ProgressCallback, iter_with_progress, iter_with_subprogress

_STUDY_SOP_CLASS_UID = "1.2.840.10008.3.1.2.3.1"


def encode_rtstruct(series: Series, structures: Sequence[Outlined], progress: ProgressCallback) -> bytes:
    """Encode `structures` as an RTSTRUCT file. All their outlines must be in one phase of `series`."""
    _, phase = next(iter(structures[0].outlines))
    sources = derived_objects.read_source_images(
        series, (index for index, _ in series.iter_image_infos() if index[1] == phase)
    )
    numbered_structures = list(enumerate(structures, 1))
    frame_of_reference = series.metadata.frame_of_reference
    dataset = derived_objects.create_derived_dataset(series, structures, RTStructureSetStorage, "RTSTRUCT")
    dataset.update(
        create_dataset(
            OperatorsName="",
            FrameOfReferenceUID=frame_of_reference,
            PositionReferenceIndicator="",
            StructureSetLabel="Wormtrail" if is_reviewed(*structures) else UNREVIEWED_MARKER.upper(),
            ReferencedFrameOfReferenceSequence=[
                _create_frame_of_reference_item(series, list(sources.values()))
            ],
            StructureSetROISequence=[
                _create_roi_item(roi_number, structure, frame_of_reference)
                for roi_number, structure in numbered_structures
            ],
            ROIContourSequence=[
                _create_roi_contour_item(roi_number, structure, series, sources, subprogress)
                for (roi_number, structure), subprogress in iter_with_subprogress(
                    numbered_structures, progress, "Writing structures"
                )
            ],
            RTROIObservationsSequence=[
                _create_observation_item(roi_number, structure)
                for roi_number, structure in numbered_structures
            ],
            # Only the planning system approves for treatment, whatever the review status.
            ApprovalStatus="UNAPPROVED",
        )
    )
    # Explicit VR would limit ContourData to 64 kB.
    return derived_objects.encode_dataset(dataset, ImplicitVRLittleEndian, "StructureSet")


def _create_frame_of_reference_item(series: Series, images: list[SourceImage]) -> Dataset:
    study = create_dataset(
        ReferencedSOPClassUID=_STUDY_SOP_CLASS_UID,
        ReferencedSOPInstanceUID=series.metadata.study_uid,
        RTReferencedSeriesSequence=[
            create_dataset(
                SeriesInstanceUID=uid, ContourImageSequence=[image.create_reference_item() for image in group]
            )
            for uid, group in derived_objects.group_by_source_series(images).items()
        ],
    )
    return create_dataset(
        FrameOfReferenceUID=series.metadata.frame_of_reference, RTReferencedStudySequence=[study]
    )


def _create_roi_item(roi_number: int, structure: Outlined, frame_of_reference: str) -> Dataset:
    roi = create_dataset(
        ROINumber=roi_number,
        ReferencedFrameOfReferenceUID=frame_of_reference,
        ROIName=derived_objects.sanitize_label(structure.name),
        ROIDescription=derived_objects.describe_structure(structure),
        ROIGenerationAlgorithm=derived_objects.get_algorithm_type(structure),
    )
    if roi.ROIGenerationAlgorithm != "MANUAL":
        roi.ROIGenerationDescription = derived_objects.format_algorithm_name(structure)
        roi.ROIDerivationAlgorithmIdentificationSequence = derived_objects.create_algorithm_sequence(
            structure
        )
    return roi


def _create_roi_contour_item(
    roi_number: int,
    structure: Outlined,
    series: Series,
    sources: dict[ImageIndex, SourceImage],
    progress: ProgressCallback,
) -> Dataset:
    contours = [
        _create_contour_item(plane.pixel_to_patient(contour), sources[index])
        for index in iter_with_progress(sorted(structure.outlines), progress, "Writing contours")
        if (plane := series.get_image_info(*index).plane)
        for contour in join_holes(structure.outlines[index].contours)
    ]
    return create_dataset(
        ReferencedROINumber=roi_number,
        ROIDisplayColor=get_display_rgb(structure, roi_number),
        ContourSequence=contours,
    )


def _create_contour_item(points: FloatArray, source: SourceImage) -> Dataset:
    contour = create_dataset(
        ContourImageSequence=[source.create_reference_item()],
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
    )
    # Pass bytes, or pydicom creates an object per number. With implicit VR the output is identical.
    contour_data = derived_objects.format_decimal_string(points).encode()
    contour.add_new("ContourData", "OB", contour_data + b" " if len(contour_data) % 2 else contour_data)
    return contour


def _create_observation_item(roi_number: int, structure: Outlined) -> Dataset:
    return create_dataset(
        ObservationNumber=roi_number,
        ReferencedROINumber=roi_number,
        RTROIIdentificationCodeSequence=create_code_sequence(find_terminology(structure.name).type),
        RTROIInterpretedType="",
        ROIInterpreter="",
    )
