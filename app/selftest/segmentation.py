"""Checks of prior building, the methods, batch segmentation and the export formats."""

from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np

from wormtrail.app.selftest.assertions import require_condition, require_overlap
from wormtrail.core.appearance.volume.training import train_volume_model
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.imaging.warmup import warm_up_view_kernels
from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.io.annotations.pairing import pair_outlines
from wormtrail.core.io.scan import open_series
from wormtrail.core.model.interior import find_interior_voxels
from wormtrail.core.model.outline import Method, Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import Outlined
from wormtrail.core.phantoms.dicom_writer import write_heart_cine
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.shell import create_shell_example
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.priors.file import save_prior
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.warmup import warm_up_kernels
from wormtrail.core.training.build import build_prior
from wormtrail.core.training.warm import create_phantom_examples
from wormtrail.core.workflows.outline_export import export_outlines
from wormtrail.core.workflows.volume_segmentation import find_volume

_HELD_OUT_SEED = 50
_MIN_JACCARD = 0.8
_MIN_VOLUME_DICE = 0.8
_PRIOR_FILE_NAME = "cavity.prior"


def check_methods(directory: Path) -> str:
    """Build a prior, save it in `directory`, and segment a held-out phantom with each method."""
    prior = build_prior(create_phantom_examples(), training_scale=0.2)
    save_prior(prior, directory / _PRIOR_FILE_NAME)
    frame = HeartCine(_HELD_OUT_SEED).render_frame(3, 0)
    ground_truth = frame.ground_truth[ENDOCARDIUM]
    x, y = ground_truth.mean(axis=0)
    results = {
        method: segment_image(frame.image, prior, (x, y), settings=Settings(method)) for method in Method
    }
    prior = replace(prior, volume_model=train_volume_model([create_shell_example(0)], training_scale=0.1))
    volume_dice = _segment_shell(prior)
    warm_up_kernels(prior)
    warm_up_kernels()
    warm_up_view_kernels()
    overlaps = [
        require_overlap(method, [result.contour], [ground_truth], _MIN_JACCARD)
        for method, result in results.items()
    ]
    return f"overlap with the truth: {', '.join(overlaps)}; Dice in 3D: {volume_dice:.2f}"


def _segment_shell(prior: Prior) -> float:
    """Segment a held-out volume, require Dice >= `_MIN_VOLUME_DICE`, and return the Dice."""
    example = create_shell_example(_HELD_OUT_SEED)
    geometry = example.volume.geometry
    x, y, z = find_interior_voxels(example.labels, geometry)[0].tolist()
    labels = find_volume(example.volume, prior, (x, y, z)).labels
    overlap = np.count_nonzero(labels.extract_box(example.labels.box) & example.labels.mask)
    dice = float(2 * overlap / (labels.voxel_count + example.labels.voxel_count))
    require_condition(
        dice >= _MIN_VOLUME_DICE, t"The volume model has Dice {dice:.2f}, below {_MIN_VOLUME_DICE}."
    )
    return dice


def check_batch(directory: Path, run_command: Callable[[list[str]], int]) -> str:
    """Run `wormtrail segment` through `run_command`, with the prior that `check_methods` saved."""
    input_directory, output_directory = directory / "batch", directory / "batch results"
    seeds = range(_HELD_OUT_SEED, _HELD_OUT_SEED + 4)
    for seed in seeds:
        write_heart_cine(HeartCine(seed, 2, 1), input_directory / str(seed))
    options = [
        "--prior",
        directory / _PRIOR_FILE_NAME,
        "--jobs",
        2,
        "--format",
        "json",
        "-o",
        output_directory,
    ]
    with redirect_stdout(output := StringIO()), redirect_stderr(output):
        exit_code = run_command([str(argument) for argument in ("segment", input_directory, *options)])
    require_condition(
        exit_code == 0, t"The segment command exited with code {exit_code}: {output.getvalue():detail}"
    )
    file_count = len(list(output_directory.glob("*.json")))
    require_condition(
        file_count == len(seeds),
        t"The segment command wrote {file_count} JSON files for {len(seeds)} studies.",
    )
    return f"{len(seeds)} studies in 2 processes"


def check_formats(directory: Path) -> str:
    """Require that a round trip through each export format preserves the outlines' masks."""
    frames = write_heart_cine(HeartCine(_HELD_OUT_SEED, 3, 1), directory / "stack")
    series = open_series(directory / "stack")
    origin = OutlineOrigin(OutlineSource.IMPORTED)
    expected_outlines = {
        index: Outline((frame.ground_truth[ENDOCARDIUM],), ReviewStatus.ACCEPTED, origin)
        for index, frame in frames.items()
    }
    structures, shape = [Outlined(ENDOCARDIUM, expected_outlines)], series.image().shape
    for export_format in ExportFormat:
        paths = export_outlines(series, structures, export_format, directory / export_format)
        if export_format is ExportFormat.STL:
            continue  # This format is export-only.
        imported_outlines = {
            index: outline
            for pair in pair_outlines([series], paths).pairs
            for index, outline in pair.structures[0].outlines.items()
        }
        require_condition(
            imported_outlines.keys() == expected_outlines.keys(),
            t"The {export_format} file has outlines at {sorted(imported_outlines)}, "
            t"not at {sorted(expected_outlines)}.",
        )
        for index, outline in expected_outlines.items():
            require_condition(
                np.array_equal(
                    rasterise(imported_outlines[index].contours, shape), rasterise(outline.contours, shape)
                ),
                t"The outline at {index} changed in a round trip through {export_format}.",
            )
    return f"{', '.join(ExportFormat)} written; masks and contours read again"
