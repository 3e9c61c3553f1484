"""Scanning and reading studies."""

import zipfile

import inputs
import numpy as np
from harness import Interface, cache_input, register_benchmark

from wormtrail.core import open_series, scan

SLICE_COUNTS = (100, 1000)


@cache_input
def generate_zipped_ct(directory, slice_count):
    with zipfile.ZipFile(directory / "ct.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in inputs.generate_ct(slice_count).iterdir():
            archive.write(path, path.name)


@cache_input
def generate_nifti_ct(directory, slice_count):
    import nibabel

    series = open_series(inputs.generate_ct(slice_count))
    volume = np.array([image.pixels.astype(np.int16) for _, image in series.images()])
    nibabel.Nifti1Image(volume.T, np.diag([0.7, 0.7, 0.5, 1])).to_filename(directory / "ct.nii.gz")


CT_GENERATORS = {
    "DICOM files": inputs.generate_ct,
    "a zip": generate_zipped_ct,
    "gzipped NIfTI": generate_nifti_ct,
}


@register_benchmark(Interface.API, SLICE_COUNTS, "slices", variants=CT_GENERATORS)
def benchmark_reading(context, slice_count, source_format):
    generate_ct = CT_GENERATORS[source_format]
    directory = generate_ct(slice_count)
    open_series(generate_ct(1)).image()  # Loads the format's libraries.
    with context.time_block(f"Scanning a CT in {source_format}"):
        series = open_series(directory)
    with context.time_block(f"Its first image, from {source_format}"):
        series.image()
    with context.time_block(f"All its other images, from {source_format}"):
        assert sum(1 for _ in series.images()) == slice_count


@register_benchmark(Interface.API, (200, 2000), "cases")
def benchmark_cohort(context, case_count):
    directory = inputs.generate_cohort(case_count) / "images"
    scan([directory / "0.png"])
    with context.time_block("Scanning a directory of PNG files"):
        assert len(scan([directory]).series) == case_count


@register_benchmark(Interface.API, (1000, 10_000), "images")
def benchmark_cache_overflow(context, image_count):
    """Read more pixels than the image cache can hold."""
    for index in range(image_count // 1000):
        (context.directory / str(index)).symlink_to(inputs.generate_ct(1000))
    with context.time_block("Scanning and reading many CT series"):
        series_list = scan(context.directory.iterdir()).series
        assert sum(1 for series in series_list for _ in series.images()) == image_count


@register_benchmark(Interface.CLI, SLICE_COUNTS, "slices")
def benchmark_info_command(context, slice_count):
    directory = inputs.generate_ct(slice_count)
    context.time_command("`info` of a CT", "info", directory)
    context.time_command("`info --json`, which decodes it", "info", directory, "--json")
