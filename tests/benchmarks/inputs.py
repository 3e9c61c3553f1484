"""Synthetic inputs. The directories that `generate_*` returns are shared, so no benchmark may modify them."""

import csv
from dataclasses import replace

import imagecodecs
import numpy as np
import PIL.Image
import pydicom
from harness import cache_input

from wormtrail.core.geometry.contour import compute_centroid, create_ellipse
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.conversion import create_imported_outline
from wormtrail.core.model.series import Outlined

CINE_GRIDS = {24: (6, 4), 240: (12, 20)}
"""(slice count, phase count) by image count."""
TRANSFER_SYNTAXES = {
    "JPEG lossless": pydicom.uid.JPEGLosslessSV1,
    "JPEG-LS": pydicom.uid.JPEGLSLossless,
    "JPEG 2000": pydicom.uid.JPEG2000Lossless,
    "RLE": pydicom.uid.RLELossless,
}
_CT_SHAPE = (512, 512)
# Neither the tests nor the sample project use these seeds.
_TRAINING_SEED = 7000
_TEST_SEED = 8000
_UNIQUE_SLICE_COUNT = 5
_UNIQUE_IMAGE_COUNT = 100
_PRIOR_EXAMPLE_COUNT = 10


def create_chest_phantom(index, base_seed=_TEST_SEED):
    from wormtrail.core.phantoms.chest import generate_chest_film

    return generate_chest_film(base_seed + index)


def create_heart_phantom(index, base_seed=_TEST_SEED):
    """Return one cine frame. Five consecutive indices give different slices and phases of one patient."""
    from wormtrail.core.phantoms.heart import HeartCine

    return HeartCine(base_seed + index // 5).render_frame(1 + index % 5, 3 * index % 16)


def create_heart_cine(slice_count, phase_count):
    from wormtrail.core.phantoms.heart import HeartCine

    return HeartCine(_TEST_SEED, slice_count, phase_count)


def resize_phantom(phantom, side_px):
    """Return `phantom` resampled to `side_px` x `side_px`, with its spacing and ground truth adjusted."""
    image = phantom.image
    scale = side_px / np.array(image.shape[::-1])
    resized = PIL.Image.fromarray(image.pixels).resize((side_px, side_px), PIL.Image.Resampling.BILINEAR)
    spacing = replace(
        image.spacing,
        between_columns=image.spacing.between_columns / scale[0],
        between_rows=image.spacing.between_rows / scale[1],
    )
    ground_truth = {name: (contour + 0.5) * scale - 0.5 for name, contour in phantom.ground_truth.items()}
    resized_image = replace(image, pixels=np.asarray(resized), spacing=spacing)
    return replace(phantom, image=resized_image, ground_truth=ground_truth)


def create_organ_outlines(slice_count):
    """Return a liver with a hole and lungs with two components, on every slice of `generate_ct`."""
    liver, lungs = {}, {}
    for z in range(slice_count):
        scale = 0.8 + 0.2 * np.sin(np.pi * z / slice_count)
        lungs[z, 0] = create_imported_outline(
            create_ellipse((x, 200), (55 * scale, 80 * scale), 0.1, 240) for x in (160, 350)
        )
        liver[z, 0] = create_imported_outline(
            create_ellipse((240, 345), (4 * radius * scale, radius * scale), 0.1, 240) for radius in (35, 6)
        )
    return [Outlined("liver", liver), Outlined("lungs", lungs)]


@cache_input
def generate_ct(directory, slice_count, compression=""):
    """Write one DICOM file per slice, with about as many data elements as a scanner writes."""
    datasets = [
        _create_ct_dataset(seed, compression, directory / "scratch") for seed in range(_UNIQUE_SLICE_COUNT)
    ]
    for z in range(slice_count):
        dataset = datasets[z % len(datasets)]
        dataset.SOPInstanceUID = f"1.2.3.4.{z + 1}"
        dataset.InstanceNumber = z + 1
        dataset.ImagePositionPatient = [-180, -180, z / 2]
        dataset.save_as(directory / f"{z:04}.dcm", enforce_file_format=True)


def _create_ct_dataset(seed, compression, scratch_path):
    from synthetic_files import write_slice

    liver, lungs = (rasterise(organ.outlines[0, 0].contours, _CT_SHAPE) for organ in create_organ_outlines(1))
    torso = rasterise([create_ellipse((256, 256), (230, 170))], _CT_SHAPE)
    mean_values = 24 + 1030 * torso + 40 * liver - 850 * lungs
    pixels = np.random.default_rng(seed).normal(mean_values, 12).clip(0).astype(np.uint16)
    write_slice(
        scratch_path,
        0,
        pixels,
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        SOPClassUID=pydicom.uid.CTImageStorage,
        Modality="CT",
        PixelSpacing=[0.7, 0.7],
        BitsStored=12,
        HighBit=11,
        RescaleSlope=1,
        RescaleIntercept=-1024,
    )
    dataset = pydicom.dcmread(scratch_path)
    scratch_path.unlink()
    if compression == "JPEG lossless":  # pydicom has no encoder for it.
        codestream = bytes(imagecodecs.jpeg_encode(pixels, lossless=True, predictor=1, bitspersample=12))
        dataset.add_new("PixelData", "OB", pydicom.encaps.encapsulate([codestream]))
        dataset.file_meta.TransferSyntaxUID = TRANSFER_SYNTAXES[compression]
    elif compression:
        dataset.compress(TRANSFER_SYNTAXES[compression])
    private_block = dataset.private_block(0x0019, "Benchmark", create=True)
    for element_offset in range(100):
        private_block.add_new(element_offset, "DS", "1.5")
    return dataset


@cache_input
def generate_ct_outlines(directory, slice_count, export_format):
    from wormtrail.core import export_outlines, open_series

    series = open_series(generate_ct(slice_count))
    export_outlines(series, create_organ_outlines(slice_count), export_format, directory)


@cache_input
def generate_cine(directory, slice_count, phase_count):
    """Write `create_heart_cine` as DICOM, and its ground truth as JSON."""
    from wormtrail.core import export_outlines, open_series
    from wormtrail.core.phantoms.dicom_writer import write_heart_cine

    frames = write_heart_cine(create_heart_cine(slice_count, phase_count), directory)
    structures = [
        Outlined(
            name,
            {index: create_imported_outline([frame.ground_truth[name]]) for index, frame in frames.items()},
        )
        for name in frames[0, 0].ground_truth
    ]
    export_outlines(open_series(directory), structures, "json", directory, "truth")


@cache_input
def generate_film(directory, side_px):
    """Write the first chest phantom, resized to `side_px`, as film.dcm."""
    from synthetic_files import write_film

    image = resize_phantom(create_chest_phantom(0), side_px).image
    spacing = [round(image.spacing.between_rows, 6), round(image.spacing.between_columns, 6)]
    write_film(directory / "film.dcm", image.pixels.astype(np.uint16), ImagerPixelSpacing=spacing)


@cache_input
def generate_cohort(directory, case_count):
    """Write images/, masks/, clicks.csv and cases.csv for the left ventricle's cavity."""
    from wormtrail.core.phantoms.structure_names import ENDOCARDIUM

    image_directory, mask_directory = directory / "images", directory / "masks"
    image_directory.mkdir()
    mask_directory.mkdir()
    unique_count = min(case_count, _UNIQUE_IMAGE_COUNT)
    centers = []
    for index in range(unique_count):
        frame = create_heart_phantom(index)
        contour = frame.ground_truth[ENDOCARDIUM]
        pixels = frame.image.pixels.clip(0).astype(np.uint16)
        mask = rasterise([contour], frame.image.shape)
        PIL.Image.fromarray(pixels).save(image_directory / f"{index}.png")
        PIL.Image.fromarray(mask.astype(np.uint8) * 255).save(mask_directory / f"{index}.png")
        centers.append(compute_centroid(contour).round())
    for index in range(unique_count, case_count):
        for subdirectory in (image_directory, mask_directory):
            (subdirectory / f"{index}.png").hardlink_to(subdirectory / f"{index % unique_count}.png")
    click_rows = [(index, *centers[index % unique_count]) for index in range(case_count)]
    case_rows = [(index, index // 5, 1.4) for index in range(case_count)]
    _write_csv(directory / "clicks.csv", ("case", "x", "y"), click_rows)
    _write_csv(directory / "cases.csv", ("case", "patient", "spacing_mm"), case_rows)


def _write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


@cache_input
def generate_priors(directory):
    """Write heart.prior and lung.prior, from ten examples each. This also compiles every kernel."""
    from wormtrail.core import build_prior, save_prior
    from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, RIGHT_LUNG
    from wormtrail.core.segment.warmup import warm_up_kernels

    for name, create_phantom, structure_name, stride in (
        ("heart", create_heart_phantom, ENDOCARDIUM, 3),
        ("lung", create_chest_phantom, RIGHT_LUNG, 1),
    ):
        indices = range(0, stride * _PRIOR_EXAMPLE_COUNT, stride)
        examples = [create_phantom(index, _TRAINING_SEED).to_example(structure_name) for index in indices]
        prior = build_prior(examples)
        save_prior(prior, directory / f"{name}.prior")
        warm_up_kernels(prior)
    warm_up_kernels()


def compile_kernels():
    """Fill numba's on-disk cache, so that no timing includes JIT compilation."""
    generate_priors()
