"""The volume model: a build from five 512 x 512 CTs, a click and a correction.

The budgets at 300 slices, on two cores, are 45 s and 3 GB for the build, 0.5 s for a click and 0.2 s for a
correction. The structure has the size of a liver.
"""

import numpy as np
from harness import Interface, register_benchmark

from wormtrail.core.appearance.volume.example import VolumeExample
from wormtrail.core.geometry.overlap import compute_dice
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume
from wormtrail.core.phantoms.shell import create_shell_example
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.segment.warmup import warm_up_kernels
from wormtrail.core.training.build import build_prior
from wormtrail.core.workflows.volume_segmentation import VolumeSegmentationJob

EXAMPLE_COUNT = 5
REPEAT_COUNT = 5
SIDE_PX = 512
PIXEL_MM = 0.7
LENGTH_MM = 300
ORGAN_CENTER_MM = (150, 175, 135)
ORGAN_RADII_MM = (70, 70, 85)
CORRECTION_DEPTH_PX = 8


def create_ct_example(seed, slice_count):
    """Return a torso with a labeled, lobulated organ, beside a smaller organ of similar density."""
    rng = np.random.default_rng(seed)
    center, radii = rng.normal(ORGAN_CENTER_MM, 5), rng.uniform(0.9, 1.1, 3) * ORGAN_RADII_MM
    y, x = np.indices((SIDE_PX, SIDE_PX)) * PIXEL_MM
    background = np.where(np.hypot((y - 180) / 120, (x - 180) / 170) < 1, -20, -1000)
    v, u = (y - center[1]) / radii[1], (x - center[2]) / radii[2]
    distances, angles, neighbor_distances = np.hypot(u, v), np.arctan2(v, u), np.hypot(u - 1.45, v)
    shape = (slice_count, SIDE_PX, SIDE_PX)
    values, mask = np.empty(shape, np.int16), np.empty(shape, np.bool_)
    for z in range(slice_count):
        w = (z * LENGTH_MM / slice_count - center[0]) / radii[0]
        radius = np.sqrt(max(1 - w**2, 0))
        mask[z] = distances < radius * (0.93 + 0.07 * np.sin(5 * angles + 4 * w + seed))
        values[z] = rng.normal(background + 110 * mask[z] + 90 * (neighbor_distances < 0.4 * radius), 20)
    geometry = VolumeGeometry.from_affine(shape, np.diag([PIXEL_MM, PIXEL_MM, LENGTH_MM / slice_count, 1]))
    return VolumeExample(Volume(values, geometry, "CT"), LabelVolume.from_mask(mask), patient=str(seed))


@register_benchmark(Interface.API, (60, 300), "slices")
def benchmark_volume_model(context, slice_count):
    warm_up_kernels(build_prior([create_shell_example(0)], training_scale=0.1))
    *examples, case = (create_ct_example(seed, slice_count) for seed in range(EXAMPLE_COUNT + 1))
    with context.time_block("Building from five volumes"):
        prior = build_prior(examples)
    shape = case.volume.geometry.shape
    z, y, x = ((axis.start + axis.stop) // 2 for axis in case.labels.box)
    job = VolumeSegmentationJob(lambda: case.volume, PriorSnapshot(lambda: prior), (x, y, z))
    segmentation = job.run().get_result()
    dice = compute_dice(segmentation.labels.to_dense(shape), case.labels.to_dense(shape))
    for _ in range(REPEAT_COUNT):
        with context.time_block("A click") as sample:
            job.run().get_result()
            sample.note = f"Dice {dice:.3f}"

    last_column = np.flatnonzero(segmentation.labels.extract_slice(z, shape[1:])[y])[-1]
    point = (int(last_column) + CORRECTION_DEPTH_PX, y, z)
    correction_job = job.correct_segmentation(segmentation, point, is_inside=True)
    for _ in range(REPEAT_COUNT):
        with context.time_block("A correction"):
            corrected = correction_job.run().get_result()
        assert corrected.labels.contains_point(point)
