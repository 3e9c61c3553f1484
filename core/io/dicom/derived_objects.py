"""Patient, study, reference and provenance attributes that the DICOM writers share."""

import hashlib
import io
import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset, FileMetaDataset, dcmread, dcmwrite
from pydicom.sr.coding import Code
from pydicom.uid import UID

from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, is_reviewed, list_export_notes
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.datasets import read_dataset
from wormtrail.core.io.dicom.elements import read_header
from wormtrail.core.io.files import open_stream
from wormtrail.core.model.outline import OutlineSource
from wormtrail.core.model.series import ImageIndex, Outlined, Series

MANUFACTURER = "Wormtrail"
_MAX_SHORT_TEXT_BYTES = 1024
_REQUIRED_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate"),
    *("StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL_KEYWORDS = (
    *("IssuerOfPatientID", "StudyDescription", "PatientAge"),
    *("PatientIdentityRemoved", "LongitudinalTemporalInformationModified"),
)
_CODE_KEYWORDS = ("CodeValue", "CodingSchemeDesignator", "CodingSchemeVersion", "CodeMeaning")


@dataclass(frozen=True)
class SourceImage:
    """The identifiers with which a derived object references one image."""

    series_uid: str
    sop_class: str
    uid: str
    frame_number: int | None
    """1-based in a multi-frame file, otherwise None."""
    is_lossy: bool

    def create_reference_item(self, **extra_elements: Any) -> Dataset:
        """Create a sequence item that references this image, with `extra_elements` by DICOM keyword."""
        frame_elements = {"ReferencedFrameNumber": self.frame_number} if self.frame_number else {}
        return create_dataset(
            ReferencedSOPClassUID=self.sop_class,
            ReferencedSOPInstanceUID=self.uid,
            **frame_elements,
            **extra_elements,
        )


def create_dataset(**elements: Any) -> Dataset:
    """Create a data set from `elements`, which are named by DICOM keyword."""
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def create_code_sequence(concept: Code) -> list[Dataset]:
    """Create a code sequence whose only item is `concept`."""
    scheme = concept.scheme_designator
    return [
        create_dataset(CodeValue=concept.value, CodingSchemeDesignator=scheme, CodeMeaning=concept.meaning)
    ]


def derive_uid(*components: object) -> UID:
    """Return a UID that depends only on `components`, and does not expose them."""
    return UID(f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, ascii((MANUFACTURER, *components))).int}")


def format_decimal_string(numbers: ArrayLike) -> str:
    """Format `numbers` as a multi-valued DS. Planning systems reject values over 16 characters."""
    rounded = (np.round(np.ravel(numbers), 9) + 0.0).tolist()  # Adding 0.0 converts -0.0 to 0.0.
    return "\\".join(["%.9g"] * len(rounded)) % tuple(rounded)


def sanitize_label(text: str, max_bytes: int = 64) -> str:
    """Replace backslashes (the value delimiter) and control characters in `text`, and truncate it.

    The limit is `max_bytes` of UTF-8, because validators count bytes rather than characters.
    """
    return (
        re.sub(r"[\\\x00-\x1f]", " ", text)
        .encode(errors="replace")[:max_bytes]
        .decode(errors="ignore")
        .strip()
    )


def read_source_images(series: Series, indices: Iterable[ImageIndex]) -> dict[ImageIndex, SourceImage]:
    """Read the identifiers of the images of `series` at `indices`, in sorted order."""
    images = {}
    headers = {}
    for index in sorted(set(indices)):
        reference = series.get_image_info(*index).reference
        if reference.full_path not in headers:
            with open_stream(reference) as (stream, size):
                headers[reference.full_path] = read_header(stream, size).elements
        elements = headers[reference.full_path]
        frame_number = reference.frame + 1 if (elements.get_number(tags.FRAME_COUNT) or 1) > 1 else None
        is_lossy = elements.get_string(tags.LOSSY_COMPRESSION) == "01"
        uids = elements.get_string(tags.SERIES_UID), elements.get_string(tags.SOP_CLASS_UID), reference.uid
        images[index] = SourceImage(*uids, frame_number, is_lossy)
    return images


def group_by_source_series(images: Iterable[SourceImage]) -> dict[str, list[SourceImage]]:
    """Group `images` by SeriesInstanceUID. A joined cine has several."""
    images_by_series: dict[str, list[SourceImage]] = {}
    for image in images:
        images_by_series.setdefault(image.series_uid, []).append(image)
    return images_by_series


def get_algorithm_type(structure: Outlined) -> str:
    """Return MANUAL if all outlines were drawn, AUTOMATIC if none had user input, else SEMIAUTOMATIC."""
    outlines = structure.outlines.values()
    if all(outline.origin.source is OutlineSource.DRAWN for outline in outlines):
        return "MANUAL"
    origins = [outline.origin for outline in outlines if not outline.edited]
    automatic_origins = [
        origin
        for origin in origins
        if origin.source is OutlineSource.SEGMENTED and not (origin.click or origin.correction_points)
    ]
    return "AUTOMATIC" if len(automatic_origins) == len(outlines) else "SEMIAUTOMATIC"


def format_algorithm_name(structure: Outlined) -> str:
    """Return a name that lists the methods used for `structure`, such as "Wormtrail (auto)"."""
    methods = sorted(
        {outline.origin.method or outline.origin.source for outline in structure.outlines.values()}
    )
    return f"Wormtrail ({', '.join(methods)})"


def create_algorithm_sequence(structure: Outlined) -> list[Dataset]:
    """Create an algorithm identification sequence with the methods, the version and the prior ids."""
    algorithm = create_dataset(
        AlgorithmFamilyCodeSequence=create_code_sequence(Code("123106", "DCM", "Deformable Models")),
        AlgorithmName=format_algorithm_name(structure),
        AlgorithmVersion=version("wormtrail"),
    )
    if prior_ids := sorted({outline.origin.prior_id or "" for outline in structure.outlines.values()} - {""}):
        algorithm.AlgorithmParameters = f"prior {', '.join(prior_ids)}"
    return [algorithm]


def format_review_status(structure: Outlined) -> str:
    return (
        "Accepted by a reader" if is_reviewed(structure) else f"{UNREVIEWED_MARKER}: not accepted by a reader"
    )


def describe_structure(structure: Outlined) -> str:
    """Return the review status of `structure`, which is read again on import, followed by its notes."""
    status = format_review_status(structure)
    notes = " ".join(list_export_notes(structure))
    return sanitize_label(f"{status}. {notes}" if notes else status, _MAX_SHORT_TEXT_BYTES)


def create_derived_dataset(
    series: Series, structures: Sequence[Outlined], sop_class: UID, modality: str
) -> Dataset:
    """Create the common attributes of an instance in a new series of the study of `series`.

    `encode_dataset` adds the UIDs and timestamps.
    """
    source = read_dataset(series.first_image_info.reference, include_pixels=False)
    names = ", ".join(structure.name for structure in structures)
    dataset = create_dataset(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        Modality=modality,
        SeriesNumber=9000 + (series.metadata.series_number or 0) % 1000,
        SeriesDescription=sanitize_label(
            names if is_reviewed(*structures) else f"{UNREVIEWED_MARKER.upper()} {names}"
        ),
        InstanceNumber=1,
        Manufacturer=MANUFACTURER,
        ManufacturerModelName="Wormtrail",
        SoftwareVersions=version("wormtrail"),
    )
    for keyword in (*_REQUIRED_KEYWORDS, *_OPTIONAL_KEYWORDS):
        value = source.get(keyword)
        if value or keyword in _REQUIRED_KEYWORDS:
            setattr(dataset, keyword, str(value or ""))  # As `str`, so that it is re-encoded in UTF-8.
    _copy_deidentification_methods(source, dataset)
    return dataset


def _copy_deidentification_methods(source: Dataset, target: Dataset) -> None:
    """Copy the attributes of which PatientIdentityRemoved=YES requires one."""
    if methods := source.get("DeidentificationMethod"):
        target.DeidentificationMethod = methods if isinstance(methods, str) else list(map(str, methods))
    if items := source.get("DeidentificationMethodCodeSequence"):
        target.DeidentificationMethodCodeSequence = [
            create_dataset(
                **{keyword: str(item.get(keyword)) for keyword in _CODE_KEYWORDS if item.get(keyword)}
            )
            for item in items
        ]


def encode_dataset(
    dataset: Dataset, syntax: UID, timestamp_prefix: str = "Content", content_key: str = ""
) -> bytes:
    """Encode `dataset` as a DICOM file in the transfer syntax `syntax`, with its UIDs and timestamps.

    The series and instance UIDs derive from `content_key`, by default a hash of `dataset`, so that sending a
    result again adds no duplicate to a PACS. `timestamp_prefix` names the IOD's date and time attributes.
    """
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dcmwrite(body := io.BytesIO(), dataset)
    content_key = content_key or hashlib.sha256(body.getvalue()).hexdigest()
    # pydicom copies the elements of a parsed data set without encoding them again.
    body.seek(0)
    dataset = dcmread(body, force=True)
    dataset.SeriesInstanceUID = derive_uid("series", dataset.Modality, content_key)
    dataset.SOPInstanceUID = derive_uid("instance", dataset.Modality, content_key)
    now = datetime.now()
    for prefix in ("InstanceCreation", timestamp_prefix):
        setattr(dataset, f"{prefix}Date", f"{now:%Y%m%d}")
        setattr(dataset, f"{prefix}Time", f"{now:%H%M%S}")
    dcmwrite(content := io.BytesIO(), dataset, enforce_file_format=True)
    return content.getvalue()
