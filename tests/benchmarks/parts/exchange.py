"""Export and import in each format, of two structures on every slice of a CT."""

import itertools

import inputs
from harness import Interface, register_benchmark

from wormtrail.core import export_outlines, open_series, pair_outlines
from wormtrail.core.io.scan import scan
from wormtrail.core.io.tables.cases import apply_cases_table, create_cohort_cases, read_clicks

FORMAT_TITLES = {"png": "PNG", "nifti": "NIfTI", "seg": "SEG", "rtstruct": "RTSTRUCT", "json": "JSON"}
SLICE_COUNTS = (30, 300)
CASE_COUNTS = (200, 2000)


def warm_up_format(context, export_format):
    """Load the libraries for `export_format`. Only the command-line timings include loading them."""
    series = open_series(inputs.generate_ct(2))
    structures = inputs.create_organ_outlines(2)
    pair_outlines([series], export_outlines(series, structures, export_format, context.directory / "warmup"))


@register_benchmark(Interface.API, SLICE_COUNTS, "slices", variants=FORMAT_TITLES)
def benchmark_export(context, slice_count, export_format):
    warm_up_format(context, export_format)
    series = open_series(inputs.generate_ct(slice_count))
    structures = inputs.create_organ_outlines(slice_count)
    with context.time_block(f"Exporting {FORMAT_TITLES[export_format]}"):
        export_outlines(series, structures, export_format, context.directory / "out")


@register_benchmark(Interface.API, SLICE_COUNTS, "slices", variants=FORMAT_TITLES)
def benchmark_import(context, slice_count, export_format):
    warm_up_format(context, export_format)
    series = open_series(inputs.generate_ct(slice_count))
    outline_directory = inputs.generate_ct_outlines(slice_count, export_format)
    with context.time_block(f"Importing {FORMAT_TITLES[export_format]}"):
        pairs = pair_outlines([series], [outline_directory]).pairs
    assert sum(len(structure.outlines) for pair in pairs for structure in pair.structures) == 2 * slice_count


@register_benchmark(Interface.CLI, SLICE_COUNTS, "slices")
def benchmark_convert_command(context, slice_count):
    """Convert each format to the next, so that each is read once and written once."""
    formats = list(FORMAT_TITLES)
    for source_format, target_format in itertools.pairwise([*formats, formats[0]]):
        name = f"`convert` {FORMAT_TITLES[source_format]} to {FORMAT_TITLES[target_format]}"
        outline_directory = inputs.generate_ct_outlines(slice_count, source_format)
        options = "--images", inputs.generate_ct(slice_count), "--format", target_format, "-o", "out"
        context.time_command(name, "convert", outline_directory, *options)


@register_benchmark(Interface.API, CASE_COUNTS, "cases")
def benchmark_cohort_tables(context, case_count):
    directory = inputs.generate_cohort(case_count)
    series = scan([directory / "images"]).series
    with context.time_block("Naming cases, and reading their cases and clicks tables"):
        cases = apply_cases_table(
            create_cohort_cases(series, [directory / "images"]), directory / "cases.csv"
        )
        assert len(read_clicks(directory / "clicks.csv", cases)[0]) == case_count
    with context.time_block("Pairing and importing a cohort's masks"):
        assert len(pair_outlines(series, [directory / "masks"]).pairs) == case_count


@register_benchmark(Interface.API, CASE_COUNTS, "cases")
def benchmark_directory_per_patient(context, case_count):
    """Pair files that all have the same name. Each directory is passed separately, as by a shell glob."""
    cohort_directory = inputs.generate_cohort(case_count)
    for index, subdirectory in itertools.product(range(case_count), ("images", "masks")):
        patient_directory = context.directory / subdirectory / f"patient{index}"
        patient_directory.mkdir(parents=True)
        (patient_directory / "scan.png").symlink_to(cohort_directory / subdirectory / f"{index}.png")
    image_directories = list((context.directory / "images").iterdir())
    mask_directories = list((context.directory / "masks").iterdir())
    with context.time_block("Scanning, naming and pairing, with a directory per patient"):
        cases = create_cohort_cases(scan(image_directories).series, image_directories)
        assert len(pair_outlines([case.series for case in cases], mask_directories).pairs) == case_count
