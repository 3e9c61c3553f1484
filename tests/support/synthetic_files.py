"""Synthetic images and masks: non-square, anisotropic, oblique and asymmetric, to expose axis errors."""

import numpy as np
import PIL.Image
from pydicom import Dataset, FileMetaDataset, uid
from scipy.spatial.transform import Rotation

from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import Outlined

IMAGE_SHAPE = ROW_COUNT, COLUMN_COUNT = 30, 43
ROW_SPACING_MM, COLUMN_SPACING_MM, SLICE_SPACING_MM = 1.25, 0.75, 3.5
X_AXIS, Y_AXIS, SLICE_NORMAL = Rotation.from_euler("xyz", (20, -15, 25), degrees=True).as_matrix().T
ORIGIN = np.array([-31.5, 12.25, 140.0])


def make_dataset(**elements):
    dataset = Dataset()
    dataset.update({keyword: value for keyword, value in elements.items() if value is not None})
    return dataset


def format_decimals(values):
    return [f"{value:.7f}" for value in values]


def make_ramp(offset=0):
    """Return a uint16 image of distinct values whose first pixel, `offset`, identifies it."""
    return (np.arange(ROW_COUNT * COLUMN_COUNT).reshape(IMAGE_SHAPE) + offset).astype(np.uint16)


def write_dicom(path, pixels=None, **elements):
    """Write an MR image, overriding its attributes with `elements`. A value of None omits the element."""
    pixels = make_ramp() if pixels is None else pixels
    defaults = {
        "SOPClassUID": uid.MRImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "Modality": "MR",
        "PatientName": "Doe^Jane",
        "PatientID": "ID4711",
        "StudyInstanceUID": "1.2.3",
        "StudyDate": "20200102",
        "StudyTime": "101500",
        "StudyID": "1",
        "SeriesInstanceUID": "1.2.3.4",
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "NumberOfFrames": len(pixels) if pixels.ndim == 3 else None,
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": 8 * pixels.itemsize,
        "HighBit": 8 * pixels.itemsize - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
        "PixelData": pixels.tobytes(),
    }
    dataset = make_dataset(**defaults | elements)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_slice(path, offset_mm, pixels=None, **elements):
    """Write an oblique slice at `offset_mm` from `ORIGIN` along `SLICE_NORMAL`."""
    geometry = {
        "FrameOfReferenceUID": "1.2.3.5",
        "PixelSpacing": [ROW_SPACING_MM, COLUMN_SPACING_MM],
        "SliceThickness": SLICE_SPACING_MM,
        "ImageOrientationPatient": format_decimals([*X_AXIS, *Y_AXIS]),
        "ImagePositionPatient": format_decimals(ORIGIN + offset_mm * SLICE_NORMAL),
    }
    return write_dicom(path, pixels, **geometry | elements)


def write_stack(directory, slice_count=5, phase_count=1, **elements):
    """Write one file per slice and phase to `directory`. Each first pixel is 100 * slice + phase."""
    for z, phase in np.ndindex(slice_count, phase_count):
        instance_elements = {
            "InstanceNumber": z * phase_count + phase + 1,
            "TriggerTime": 40 * phase if phase_count > 1 else None,
        }
        write_slice(
            directory / f"{z}-{phase}.dcm",
            z * SLICE_SPACING_MM,
            make_ramp(100 * z + phase),
            **instance_elements | elements,
        )
    return directory


def write_film(path, pixels=None, **elements):
    """Write a digital radiograph without patient geometry."""
    radiograph_elements = {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX"}
    return write_dicom(path, pixels, **radiograph_elements | elements)


def write_ultrasound(path, regions, pixels=None, **elements):
    """Write an ultrasound file. Each of `regions` is (left, top, right, bottom, pixel width in cm)."""
    items = [
        make_dataset(
            RegionSpatialFormat=1,
            RegionLocationMinX0=left,
            RegionLocationMinY0=top,
            RegionLocationMaxX1=right,
            RegionLocationMaxY1=bottom,
            PhysicalUnitsXDirection=3,
            PhysicalUnitsYDirection=3,
            PhysicalDeltaX=pixel_width_cm,
            PhysicalDeltaY=2 * pixel_width_cm,
        )
        for left, top, right, bottom, pixel_width_cm in regions
    ]
    ultrasound_elements = {"SOPClassUID": uid.UltrasoundMultiFrameImageStorage, "Modality": "US"}
    return write_dicom(path, pixels, SequenceOfUltrasoundRegions=items, **ultrasound_elements | elements)


def write_raster_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(path, **options)
    return path


def read_first_pixels(series):
    """Return the first pixel of each image by slice and phase, with None for a missing image."""
    return [
        [image_info and int(series.image(z, phase).pixels[0, 0]) for phase, image_info in enumerate(row)]
        for z, row in enumerate(series.grid)
    ]


def make_multi_component_mask(shift=0):
    """Return an L shape with a hole and an island, an isolated pixel, and a component on the border."""
    mask = np.zeros(IMAGE_SHAPE, bool)
    mask[3:24, 4 + shift : 19 + shift] = mask[18:24, 4 + shift : 32 + shift] = True
    mask[6:15, 7 + shift : 16 + shift] = False
    mask[9:11, 10 + shift : 13 + shift] = mask[5, 38] = mask[27:, 39:] = True
    return mask


def make_outlined(name, masks, status=ReviewStatus.ACCEPTED, color=""):
    """Trace `masks`, which are keyed by (slice, phase), into a manually drawn structure."""
    outlines = {
        index: Outline(trace(mask), status, OutlineOrigin(OutlineSource.DRAWN))
        for index, mask in masks.items()
    }
    return Outlined(name, outlines, color)


def assert_masks_equal(structure, masks):
    assert structure.outlines.keys() == masks.keys()
    for index, mask in masks.items():
        np.testing.assert_array_equal(rasterise(structure.outlines[index].contours, mask.shape), mask)
