"""Measurements, the results table and evaluation."""

from pathlib import Path

import inputs
from harness import Interface, register_benchmark

from wormtrail.core import Outlined, open_series, pair_outlines, rasterise, trace
from wormtrail.core.io.annotations.conversion import create_imported_outline
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.results_table import TABLE_SUFFIXES, ResultsTable, build_case_records


def create_measurement_input(series, structures):
    return MeasurementInput(series, tuple(map(MeasuredStructure.from_outlined, structures)))


def load_cine_input(image_count=24):
    directory = inputs.generate_cine(*inputs.CINE_GRIDS[image_count])
    series = open_series(directory)
    return create_measurement_input(series, pair_outlines([series], [directory]).pairs[0].structures)


def time_measurement(context, name, measurement_input, expected_column):
    """Time `build_case_records` after a warm-up, and check that it computed `expected_column`."""
    build_case_records("warmup", load_cine_input())
    with context.time_block(name):
        records = build_case_records("case", measurement_input)
    assert any(expected_column in record for record in records), records


@register_benchmark(Interface.API, (1, 10), "megapixels")
def benchmark_film(context, megapixels):
    side_px = round(1000 * megapixels**0.5)
    ground_truth = inputs.resize_phantom(inputs.create_chest_phantom(0), side_px).ground_truth
    structures = [
        Outlined(name, {(0, 0): create_imported_outline(trace(rasterise([contour], (side_px, side_px))))})
        for name, contour in ground_truth.items()
    ]
    film_input = create_measurement_input(open_series(inputs.generate_film(side_px)), structures)
    time_measurement(
        context, "Three structures on a film, and their ratio", film_input, "cardiothoracic_ratio"
    )


@register_benchmark(Interface.API, (100, 1000), "slices")
def benchmark_volumes(context, slice_count):
    series = open_series(inputs.generate_ct(slice_count))
    ct_input = create_measurement_input(series, inputs.create_organ_outlines(slice_count))
    time_measurement(context, "Two volumes on a CT", ct_input, "volume_ml")


@register_benchmark(Interface.API, inputs.CINE_GRIDS, "images")
def benchmark_ventricle(context, image_count):
    time_measurement(context, "Ventricular function and mass", load_cine_input(image_count), "mass_g")


@register_benchmark(Interface.API, (1000, 10_000), "rows")
def benchmark_results_table(context, row_count):
    records = build_case_records("case", load_cine_input())
    for suffix in TABLE_SUFFIXES:
        ResultsTable.from_records(records).to_bytes(Path(f"warmup{suffix}"))
        with context.time_block(f"The results table as {suffix}"):
            ResultsTable.from_records(records * (row_count // len(records))).to_bytes(Path(f"table{suffix}"))


@register_benchmark(Interface.CLI, (100, 1000), "cases")
def benchmark_commands(context, case_count):
    directory = inputs.generate_cohort(case_count)
    masks = directory / "masks"
    options = "--images", directory / "images", "--cases", directory / "cases.csv"
    context.time_command("`measure`", "measure", masks, *options, "-o", "table.xlsx")
    context.time_command("`evaluate`", "evaluate", masks, "--references", masks, *options, "-o", "out")
