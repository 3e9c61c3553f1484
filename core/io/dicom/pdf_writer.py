"""Writer for DICOM Encapsulated PDF documents."""

from collections.abc import Sequence

from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, is_reviewed
from wormtrail.core.io.dicom import derived_objects
from wormtrail.core.io.dicom.derived_objects import create_code_sequence, create_dataset
from wormtrail.core.io.dicom.sr_writer import REPORT_TITLE
from wormtrail.core.model.series import Outlined, Series


def encode_pdf(series: Series, structures: Sequence[Outlined], pdf: bytes, content_key: str) -> bytes:
    """Encapsulate `pdf`, the report on `structures`, in the study of `series`.

    `content_key` identifies what the report states. It determines the UIDs, because `pdf` has timestamps.
    """
    dataset = derived_objects.create_derived_dataset(series, structures, EncapsulatedPDFStorage, "DOC")
    title = "Measurements" if is_reviewed(*structures) else f"{UNREVIEWED_MARKER.upper()} measurements"
    dataset.update(
        create_dataset(
            ConversionType="WSD",
            AcquisitionDateTime="",
            BurnedInAnnotation="YES",
            DocumentTitle=title,
            ConceptNameCodeSequence=create_code_sequence(REPORT_TITLE),
            VerificationFlag="UNVERIFIED",
            MIMETypeOfEncapsulatedDocument="application/pdf",
            EncapsulatedDocument=pdf + bytes(len(pdf) % 2),
            EncapsulatedDocumentLength=len(pdf),
        )
    )
    return derived_objects.encode_dataset(dataset, ExplicitVRLittleEndian, content_key=content_key)
