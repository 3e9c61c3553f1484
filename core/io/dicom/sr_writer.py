"""Writer for DICOM Structured Reports with the Measurement Report template (TID 1500)."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydicom import Dataset, dcmread
from pydicom.sr.coding import Code
from pydicom.uid import ComprehensiveSRStorage, ExplicitVRLittleEndian

from wormtrail.core.io.annotations.conversion import is_reviewed
from wormtrail.core.io.annotations.reported_measurements import ReportedMeasurement, StructureMeasurements
from wormtrail.core.io.dicom import derived_objects, sr_codes
from wormtrail.core.io.dicom.derived_objects import (
    SourceImage,
    create_code_sequence,
    create_dataset,
    derive_uid,
)
from wormtrail.core.io.dicom.terminology import find_terminology
from wormtrail.core.model.series import Outlined, Series
from wormtrail.core.text import replace_control_characters

REPORT_TITLE = Code("126000", "DCM", "Imaging Measurement Report")
_CONTAINS, _CONCEPT_MODIFIER, _OBSERVATION_CONTEXT = "CONTAINS", "HAS CONCEPT MOD", "HAS OBS CONTEXT"


def encode_sr(
    series: Series,
    structures: Sequence[Outlined],
    measurements: Sequence[StructureMeasurements],
    segs_by_phase: Mapping[int, bytes],
) -> bytes:
    """Encode a report with one measurement group (TID 1411) for each of `structures`.

    `measurements` is parallel to `structures`. `segs_by_phase` has the `encode_seg` file of each phase. Its
    segments are the structures that are outlined in that phase, in order.
    """
    seg_references = {phase: _read_seg_reference(content) for phase, content in segs_by_phase.items()}
    images = derived_objects.read_source_images(
        series, (index for structure in structures for index in structure.outlines)
    )
    groups = []
    for structure, structure_measurements in zip(structures, measurements, strict=True):
        key_index = structure_measurements.key_image_index
        segments = [item for item in structures if any(index[1] == key_index[1] for index in item.outlines)]
        segment_reference = seg_references[key_index[1]].create_reference_item(
            ReferencedSegmentNumber=segments.index(structure) + 1
        )
        groups.append(_create_group(structure, structure_measurements, segment_reference, images[key_index]))
    dataset = derived_objects.create_derived_dataset(series, structures, ComprehensiveSRStorage, "SR")
    dataset.update(
        create_dataset(
            ValueType="CONTAINER",
            ConceptNameCodeSequence=create_code_sequence(REPORT_TITLE),
            ContinuityOfContent="SEPARATE",
            ContentTemplateSequence=_create_template_sequence("1500"),
            ContentSequence=[
                *_iter_context_items(),
                _create_image_library(images.values()),
                _create_container(Code("126010", "DCM", "Imaging Measurements"), groups),
            ],
            CompletionFlag="COMPLETE" if is_reviewed(*structures) else "PARTIAL",
            # Accepting an outline is not the signature of a verifying observer.
            VerificationFlag="UNVERIFIED",
            ReferencedPerformedProcedureStepSequence=[],
            PerformedProcedureCodeSequence=[],
            CurrentRequestedProcedureEvidenceSequence=[
                _create_evidence_item(series, [*images.values(), *seg_references.values()])
            ],
            CodingSchemeIdentificationSequence=[
                create_dataset(
                    CodingSchemeDesignator=sr_codes.PRIVATE_SCHEME, CodingSchemeName="Wormtrail measurements"
                )
            ],
        )
    )
    if not is_reviewed(*structures):
        dataset.PreliminaryFlag = "PRELIMINARY"
    return derived_objects.encode_dataset(dataset, ExplicitVRLittleEndian)


def _read_seg_reference(content: bytes) -> SourceImage:
    seg = dcmread(io.BytesIO(content), stop_before_pixels=True)
    return SourceImage(seg.SeriesInstanceUID, seg.SOPClassUID, seg.SOPInstanceUID, None, is_lossy=False)


def _create_evidence_item(series: Series, references: Iterable[SourceImage]) -> Dataset:
    instances = dict.fromkeys(replace(reference, frame_number=None) for reference in references)
    return create_dataset(
        StudyInstanceUID=series.metadata.study_uid,
        ReferencedSeriesSequence=[
            create_dataset(
                SeriesInstanceUID=uid, ReferencedSOPSequence=[item.create_reference_item() for item in group]
            )
            for uid, group in derived_objects.group_by_source_series(instances).items()
        ],
    )


def _iter_context_items() -> Iterator[Dataset]:
    """Yield the language (TID 1204), the observer (TID 1002) and the procedure."""
    language = Code("121049", "DCM", "Language of Content Item and Descendants")
    yield _create_code_item(_CONCEPT_MODIFIER, language, Code("en", "RFC5646", "English"))
    observer_type = Code("121005", "DCM", "Observer Type")
    yield _create_code_item(_OBSERVATION_CONTEXT, observer_type, Code("121007", "DCM", "Device"))
    observer_uid = Code("121012", "DCM", "Device Observer UID")
    yield _create_item(_OBSERVATION_CONTEXT, "UIDREF", observer_uid, UID=derive_uid("observer"))
    observer_name = Code("121013", "DCM", "Device Observer Name")
    yield _create_item(_OBSERVATION_CONTEXT, "TEXT", observer_name, TextValue=derived_objects.MANUFACTURER)
    procedure = Code("121058", "DCM", "Procedure reported")
    yield _create_code_item(_CONCEPT_MODIFIER, procedure, Code("363679005", "SCT", "Imaging procedure"))


def _create_image_library(images: Iterable[SourceImage]) -> Dataset:
    source = Code("260753009", "SCT", "Source")
    entries = [_create_image_item(_CONTAINS, source, image.create_reference_item()) for image in images]
    group = _create_container(Code("126200", "DCM", "Image Library Group"), entries)
    return _create_container(Code("111028", "DCM", "Image Library"), [group])


def _create_group(
    structure: Outlined,
    measurements: StructureMeasurements,
    segment_reference: Dataset,
    key_image: SourceImage,
) -> Dataset:
    name = replace_control_characters(structure.name)
    terminology = find_terminology(structure.name)
    tracking_name, tracking_uid = (
        Code("112039", "DCM", "Tracking Identifier"),
        Code("112040", "DCM", "Tracking Unique Identifier"),
    )
    source_series = Code("121232", "DCM", "Source series for segmentation")
    items = [
        _create_item(_OBSERVATION_CONTEXT, "TEXT", tracking_name, TextValue=name),
        _create_item(
            _OBSERVATION_CONTEXT, "UIDREF", tracking_uid, UID=derive_uid(key_image.series_uid, name)
        ),
        _create_code_item(_CONTAINS, Code("121071", "DCM", "Finding"), terminology.type),
        _create_image_item(_CONTAINS, Code("121191", "DCM", "Referenced Segment"), segment_reference),
        _create_item(_CONTAINS, "UIDREF", source_series, UID=key_image.series_uid),
    ]
    if terminology.laterality:
        site = _create_code_item(
            _CONCEPT_MODIFIER, Code("363698007", "SCT", "Finding Site"), terminology.type
        )
        laterality = Code("272741003", "SCT", "Laterality")
        site.ContentSequence = [_create_code_item(_CONCEPT_MODIFIER, laterality, terminology.laterality)]
        items.append(site)
    items += [_create_numeric_item(item, structure.name, key_image) for item in measurements.measurements]
    comment = " ".join((f"{derived_objects.format_review_status(structure)}.", *measurements.notes))
    items.append(
        _create_item(
            _CONTAINS, "TEXT", Code("121106", "DCM", "Comment"), TextValue=replace_control_characters(comment)
        )
    )
    group = _create_container(Code("125007", "DCM", "Measurement Group"), items)
    group.ContentTemplateSequence = _create_template_sequence("1411")
    return group


def _create_numeric_item(
    measurement: ReportedMeasurement, structure_name: str, key_image: SourceImage
) -> Dataset:
    """Create a measurement (TID 300). A planar one refers to `key_image`."""
    concept, derivation = sr_codes.find_concept(
        measurement.key, measurement.title, measurement.unit, structure_name
    )
    value = create_dataset(
        NumericValue=derived_objects.format_decimal_string([measurement.value]),
        MeasurementUnitsCodeSequence=create_code_sequence(
            sr_codes.find_unit(measurement.key, measurement.unit)
        ),
    )
    item = _create_item(_CONTAINS, "NUM", concept, MeasuredValueSequence=[value])
    children = []
    if derivation:
        children.append(_create_code_item(_CONCEPT_MODIFIER, Code("121401", "DCM", "Derivation"), derivation))
    if measurement.is_planar:
        source = Code("121112", "DCM", "Source of Measurement")
        children.append(_create_image_item("INFERRED FROM", source, key_image.create_reference_item()))
    if children:
        item.ContentSequence = children
    return item


def _create_template_sequence(template_id: str) -> list[Dataset]:
    return [create_dataset(MappingResource="DCMR", TemplateIdentifier=template_id)]


def _create_container(name: Code, children: list[Dataset]) -> Dataset:
    return _create_item(
        _CONTAINS, "CONTAINER", name, ContinuityOfContent="SEPARATE", ContentSequence=children
    )


def _create_code_item(relationship: str, name: Code, value: Code) -> Dataset:
    return _create_item(relationship, "CODE", name, ConceptCodeSequence=create_code_sequence(value))


def _create_image_item(relationship: str, name: Code, reference: Dataset) -> Dataset:
    return _create_item(relationship, "IMAGE", name, ReferencedSOPSequence=[reference])


def _create_item(relationship: str, value_type: str, name: Code, **elements: Any) -> Dataset:
    return create_dataset(
        RelationshipType=relationship,
        ValueType=value_type,
        ConceptNameCodeSequence=create_code_sequence(name),
        **elements,
    )
