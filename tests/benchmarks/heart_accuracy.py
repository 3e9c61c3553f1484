"""The heart command on the Sunnybrook cine, against the volumes that the experts' contours give.

WORMTRAIL_DATA must name the directory of the real datasets.
"""

import argparse

import numpy as np
from real_tasks import load_examples, load_sunnybrook_contours, require_data_directory

from wormtrail.core import build_prior, load_prior, open_series
from wormtrail.core.geometry.editing.regions import compute_enclosed_area
from wormtrail.core.measure.ventricle import MYOCARDIAL_DENSITY_G_PER_ML
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.workflows.cardiac_segmentation.job import HeartPart, HeartPartInput, HeartSegmentationJob
from wormtrail.core.workflows.cardiac_segmentation.pipeline import segment_heart


def compute_volumes_ml(series, contours):
    """Return the slice summation of `contours` for each phase that has any."""
    spacing, volumes = series.first_image_info.spacing, {}
    for (slice_index, phase), contour in contours.items():
        area_mm2 = compute_enclosed_area([contour]) * spacing.between_rows * spacing.between_columns
        volumes[phase] = volumes.get(phase, 0) + area_mm2 * series.slice_widths[slice_index] / 1000
    return volumes


def print_function(name, series, endocardia, epicardia):
    cavity_ml, total_ml = compute_volumes_ml(series, endocardia), compute_volumes_ml(series, epicardia)
    diastole = max(cavity_ml, key=cavity_ml.get)
    edv, esv = cavity_ml[diastole], min(cavity_ml.values())
    mass = (total_ml[diastole] - edv) * MYOCARDIAL_DENSITY_G_PER_ML
    slices = sorted({slice_index + 1 for slice_index, _ in endocardia})
    print(
        f"| {name} | {slices[0]} to {slices[-1]} | {edv:.0f} | {100 * (1 - esv / edv):.1f} | {mass:.0f} |",
        flush=True,
    )


def run_job(name, job):
    outlines = segment_heart(job)
    contours = [
        {index: outline.contours[0] for index, outline in outlines[part].items()}
        | {index: anchor[0] for index, anchor in job.inputs.get(part, HeartPartInput()).anchors.items()}
        for part in (HeartPart.ENDOCARDIUM, HeartPart.EPICARDIUM)
    ]
    print_function(name, job.series, *contours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prior", help="an ACDC endocardium prior; by default, it is built")
    arguments = parser.parse_args()
    directory = require_data_directory() / "sunnybrook_cine"
    series = open_series(directory / "dicom")
    endocardia, epicardia = (
        load_sunnybrook_contours(directory / "contours", series, name)
        for name in ("endocardium", "epicardium")
    )
    prior = (
        load_prior(arguments.prior)
        if arguments.prior
        else build_prior(load_examples("acdc/endocardium", "train"))
    )
    # The experts outlined the epicardium at end-diastole only, so this is the middle slice of that phase.
    index = sorted(epicardia)[len(epicardia) // 2]
    click = index, tuple(np.mean(endocardia[index], axis=0))
    drawn_cavity, drawn_wall = (
        HeartPartInput(anchors={index: (contours[index],)}) for contours in (endocardia, epicardia)
    )

    print("| Start | Slices | EDV, ml | EF, % | Mass, g |\n|---|---|---|---|---|")
    print_function("The experts' contours", series, endocardia, epicardia)
    with_prior = {HeartPart.ENDOCARDIUM: HeartPartInput(PriorSnapshot(lambda: prior))}
    run_job("An ACDC endocardium prior and one click", HeartSegmentationJob(series, with_prior, click))
    run_job(
        "No prior, one drawn endocardium", HeartSegmentationJob(series, {HeartPart.ENDOCARDIUM: drawn_cavity})
    )
    both = {HeartPart.ENDOCARDIUM: drawn_cavity, HeartPart.EPICARDIUM: drawn_wall}
    run_job("The same, and one drawn epicardium", HeartSegmentationJob(series, both))


if __name__ == "__main__":
    main()
