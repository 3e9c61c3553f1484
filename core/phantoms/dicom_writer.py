"""Export of phantoms as DICOM studies that are labeled as synthetic."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import DSfloat

from wormtrail.core.atomic import replace_atomically
from wormtrail.core.model.image import Image, Spacing, VoiWindow
from wormtrail.core.phantoms.abdomen import VolumePhantom, generate_abdominal_ct
from wormtrail.core.phantoms.chest import generate_chest_film
from wormtrail.core.phantoms.heart import CARDIAC_CYCLE_MS, SLICE_SPACING_MM, HeartCine
from wormtrail.core.phantoms.rendering import Phantom

_CT_RESCALE_INTERCEPT = -1024
_ABDOMEN_WINDOW = VoiWindow(50, 400)


def write_chest_film(seed: int, path: Path) -> Phantom:
    """Write `generate_chest_film(seed)` to the DICOM file `path`, and return the phantom."""
    film = generate_chest_film(seed)
    dataset = _create_dataset(
        film.image, f"Chest {seed:02}", "Chest PA", uid.DigitalXRayImageStorageForPresentation, 1
    )
    dataset.BodyPartExamined = "CHEST"
    dataset.ViewPosition = "PA"
    dataset.PatientOrientation = ["L", "F"]
    dataset.ImagerPixelSpacing = _format_spacing(film.image)
    _save_dataset(dataset, path)
    return film


def write_heart_cine(cine: HeartCine, output_directory: Path) -> dict[tuple[int, int], Phantom]:
    """Write one DICOM file per image to `output_directory`, and return the phantoms by (slice, phase)."""
    patient = f"Heart {cine.seed:02}"
    frames = {
        (slice_index, phase): cine.render_frame(slice_index, phase)
        for slice_index in range(cine.slice_count)
        for phase in range(cine.phase_count)
    }
    for instance_number, ((_, phase), frame) in enumerate(frames.items(), 1):
        image = frame.image
        assert image.plane and image.directions
        dataset = _create_dataset(image, patient, "Short-axis cine", uid.MRImageStorage, instance_number)
        dataset.BodyPartExamined = "HEART"
        dataset.FrameOfReferenceUID = _generate_uid(patient, "frame")
        dataset.PixelSpacing = _format_spacing(image)
        dataset.SliceThickness = SLICE_SPACING_MM
        dataset.ImagePositionPatient = _to_decimal_strings(*image.plane.origin)
        dataset.ImageOrientationPatient = _to_decimal_strings(*image.directions[0], *image.directions[1])
        dataset.TriggerTime = round(phase * CARDIAC_CYCLE_MS / cine.phase_count, 2)
        _save_dataset(dataset, output_directory / f"{instance_number:03}.dcm")
    return frames


def write_abdominal_ct(seed: int, output_directory: Path) -> VolumePhantom:
    """Write `generate_abdominal_ct(seed)` to `output_directory`, one DICOM file per slice, and return it."""
    phantom, patient = generate_abdominal_ct(seed), f"Abdomen {seed:02}"
    geometry = phantom.volume.geometry
    slice_spacing, row_spacing, column_spacing = geometry.spacing.tolist()
    for index, origin in enumerate(geometry.slice_origins):
        stored_values = phantom.volume.values[index] - np.float32(_CT_RESCALE_INTERCEPT)
        image = Image(
            stored_values, Spacing(row_spacing, column_spacing), modality="CT", windows=(_ABDOMEN_WINDOW,)
        )
        instance_number = len(geometry.slice_origins) - index
        dataset = _create_dataset(
            image, patient, "Abdomen, portal venous", uid.CTImageStorage, instance_number
        )
        dataset.BodyPartExamined = "ABDOMEN"
        dataset.FrameOfReferenceUID = _generate_uid(patient, "frame")
        dataset.PixelSpacing = _format_spacing(image)
        dataset.SliceThickness = slice_spacing
        dataset.ImagePositionPatient = _to_decimal_strings(*origin)
        dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        dataset.RescaleIntercept, dataset.RescaleSlope = _CT_RESCALE_INTERCEPT, 1
        _save_dataset(dataset, output_directory / f"{instance_number:03}.dcm")
    return phantom


def _create_dataset(
    image: Image, patient: str, description: str, sop_class: uid.UID, instance_number: int
) -> Dataset:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = sop_class
    dataset.PatientName = f"Synthetic {patient.lower()}"
    dataset.PatientID = f"SYN-{patient.upper().replace(' ', '-')}"
    dataset.StudyDescription = "Synthetic, not a patient"
    dataset.SeriesDescription = description
    dataset.Modality = image.modality
    dataset.StudyInstanceUID = _generate_uid(patient, "study")
    dataset.SeriesInstanceUID = _generate_uid(patient, "series")
    dataset.SeriesNumber = 1
    dataset.InstanceNumber = instance_number
    dataset.WindowCenter, dataset.WindowWidth = image.windows[0].center, image.windows[0].width
    dataset.set_pixel_data(image.pixels.astype(np.uint16), "MONOCHROME2", 12)
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = _generate_uid(
        patient, str(instance_number)
    )
    return dataset


def _format_spacing(image: Image) -> list[DSfloat]:
    assert image.spacing
    return _to_decimal_strings(image.spacing.between_rows, image.spacing.between_columns)


def _to_decimal_strings(*values: float) -> list[DSfloat]:
    return [DSfloat(round(value, 6)) for value in values]


def _generate_uid(*entropy_sources: str) -> uid.UID:
    return uid.generate_uid(entropy_srcs=["wormtrail phantom", *entropy_sources])


def _save_dataset(dataset: Dataset, path: Path) -> None:
    with replace_atomically(path) as temporary_path:
        dataset.save_as(temporary_path, enforce_file_format=True)
