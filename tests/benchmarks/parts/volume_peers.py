"""Volume operations against other libraries.

The input is a synthetic 512 x 512 CT with a liver. Each library starts from its own in-memory type,
may use all cores, and gets the same crop as Wormtrail. The results of each pair must agree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import inputs
import numpy as np
import pydicom
import SimpleITK as sitk
from draft_accuracy import RANDOM_WALKER_BETA, compute_dice, run_random_walker, select_planes
from harness import Interface, Table, register_benchmark, time_call
from parts.volume_model import create_ct_example
from report import format_duration
from skimage.measure import marching_cubes, mesh_surface_area

from wormtrail.core import open_series, scan
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.imaging.label_editing.brush import rasterize_stroke
from wormtrail.core.imaging.label_editing.crops import expand_box, get_box_offset
from wormtrail.core.imaging.label_editing.region_growing import grow_region
from wormtrail.core.imaging.label_editing.thresholds import IntensityRange, threshold_values
from wormtrail.core.imaging.marching_cubes import extract_isosurface
from wormtrail.core.imaging.reslice import reslice_volume
from wormtrail.core.imaging.surface import Surface
from wormtrail.core.measure.intensity import measure_pooled_intensity
from wormtrail.core.model.image import Image
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import VolumeKey
from wormtrail.core.segment.interactive.draft import DraftInput, compute_draft
from wormtrail.core.workflows import label_editing

SLICE_COUNTS = (30, 300)
_REPEAT_COUNT = 3
_MARGIN_MM = 5.0
_GROWTH_RADIUS_MM = 60.0
_MIN_DICE = 0.99
_HEADER_KEYWORDS = [
    *("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "Modality", "InstanceNumber"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns"),
]


@dataclass(frozen=True)
class Comparison:
    operation: str
    run_wormtrail: Callable
    peer_name: str
    run_peer: Callable
    are_results_equal: Callable
    repeat_count: int = _REPEAT_COUNT

    def measure_row(self, slice_count):
        result, _ = time_call(self.run_wormtrail)  # Loads the kernels.
        seconds = min(time_call(self.run_wormtrail)[1] for _ in range(self.repeat_count))
        peer_results, peer_durations = zip(
            *(time_call(self.run_peer) for _ in range(self.repeat_count)), strict=True
        )
        assert self.are_results_equal(result, peer_results[0]), self.operation
        durations = [format_duration(seconds), self.peer_name, format_duration(min(peer_durations))]
        return [self.operation, slice_count, *durations, f"{min(peer_durations) / seconds:.1f}"]


class Scene:
    """The volume and its liver, as Wormtrail and SimpleITK hold them."""

    def __init__(self, slice_count):
        example = create_ct_example(0, slice_count)
        self.volume, self.liver = example.volume, example.labels
        self.geometry = self.volume.geometry
        self.image = self.to_image(self.volume.values)
        self.center = tuple(np.argwhere(self.liver.mask).mean(axis=0).astype(int) + self.liver.offset)
        """The (slice, row, column) index of the liver's centroid."""
        mean, deviation = (f(self.volume.values[self.liver.box][self.liver.mask]) for f in (np.mean, np.std))
        self.liver_range = IntensityRange(round(mean - 2 * deviation), round(mean + 2 * deviation))

    def to_image(self, array):
        image = sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array)
        image.SetSpacing(self.geometry.spacing[::-1].tolist())
        return image


def to_mask(image):
    return sitk.GetArrayFromImage(image) > 0


def is_same_mask(box, labels, image):
    return compute_dice(labels.extract_box(box), to_mask(image)) > _MIN_DICE


def compare_reslicing(scene, angle):
    """Sample a 512 x 512 coronal plane that is rotated by `angle` about the craniocaudal axis."""
    rotation = np.array([[np.cos(angle), 0, np.sin(angle)], [np.sin(angle), 0, -np.cos(angle)], [0, 1, 0]])
    extent = scene.geometry.spacing[::-1] * (np.array(scene.geometry.shape[::-1]) - 1)
    spacing = np.array([extent[0], extent[2], 511]) / 511
    x_step, y_step, _ = (rotation * spacing).T
    origin = extent / 2 - 255.5 * (x_step + y_step)
    plane = ImagePlane(tuple(origin), tuple(x_step), tuple(y_step))
    grid = origin.tolist(), spacing.tolist(), rotation.ravel().tolist()
    return Comparison(
        f"Reslicing {'an oblique' if angle else 'a coronal'} plane",
        partial(reslice_volume, scene.volume.values, scene.geometry, plane, (512, 512)),
        "SimpleITK",
        partial(sitk.Resample, scene.image, (512, 512, 1), sitk.Transform(), sitk.sitkLinear, *grid),
        lambda pixels, image: np.abs(pixels - sitk.GetArrayFromImage(image)).mean() < 1,
    )


def compare_thresholding(scene):
    return Comparison(
        "Thresholding",
        partial(threshold_values, scene.volume.values, scene.liver_range),
        "SimpleITK",
        partial(sitk.BinaryThreshold, scene.image, *scene.liver_range),
        lambda mask, image: np.array_equal(mask, to_mask(image)),
    )


def compare_region_growing(scene):
    """The peer's image already has the voxels beyond the radius outside the range."""
    point = scene.geometry.voxel_to_patient(np.array(scene.center[::-1]))
    ball = rasterize_stroke(scene.geometry, point, point, _GROWTH_RADIUS_MM)
    values = scene.volume.values.copy()
    values[scene.center] = np.mean(scene.liver_range)
    image = scene.to_image(np.where(ball.mask, values[ball.box], np.int16(-1000)))
    seed = np.subtract(scene.center, ball.offset)[::-1].tolist()
    return Comparison(
        "Region growing",
        partial(grow_region, values, scene.geometry, point, _GROWTH_RADIUS_MM, scene.liver_range),
        "SimpleITK",
        partial(sitk.ConnectedThreshold, image, [seed], *scene.liver_range),
        lambda region, image: np.array_equal(region.mask, to_mask(image)),
    )


def compare_margin(scene, sign):
    box = expand_box(scene.geometry, scene.liver.box, max(sign * _MARGIN_MM, 0))
    image = scene.to_image(scene.liver.extract_box(box))
    radii = (_MARGIN_MM / scene.geometry.spacing[::-1]).astype(int).tolist()
    return Comparison(
        f"{'Growing' if sign > 0 else 'Shrinking'} the liver by {_MARGIN_MM:g} mm",
        partial(label_editing.apply_margin, scene.liver, scene.geometry, sign * _MARGIN_MM),
        "SimpleITK",
        partial(sitk.BinaryDilate if sign > 0 else sitk.BinaryErode, image, radii),
        # ITK's ball has a radius of a whole number of voxels plus a half.
        lambda labels, image: compute_dice(labels.extract_box(box), to_mask(image)) > 0.95,
    )


def create_noisy_liver(scene):
    """Return the voxels of the liver's box that are in its intensity range, with many islands and holes."""
    mask = threshold_values(scene.volume.values[scene.liver.box], scene.liver_range)
    return LabelVolume(mask, get_box_offset(scene.liver.box)), scene.to_image(mask)


def compare_largest_island(scene):
    labels, image = create_noisy_liver(scene)
    return Comparison(
        "Keeping the largest island",
        partial(label_editing.keep_largest_island, labels, scene.geometry),
        "SimpleITK",
        lambda: sitk.RelabelComponent(sitk.ConnectedComponent(image)) == 1,
        partial(is_same_mask, labels.box),
    )


def compare_cavity_filling(scene):
    labels, image = create_noisy_liver(scene)
    return Comparison(
        "Filling cavities",
        partial(label_editing.fill_cavities, labels),
        "SimpleITK",
        partial(sitk.BinaryFillhole, image),
        partial(is_same_mask, labels.box),
    )


def compare_statistics(scene):
    """Wormtrail starts from each slice's image and the project's compressed labels."""
    project = Project.create()
    (case_id,) = project.cases.add([open_series(inputs.generate_ct(scene.geometry.shape[0]))])
    structure_id = project.structures.add("Liver")
    project.volumes.edit(VolumeKey(structure_id, case_id), scene.liver)
    outlined_images = [
        (Image(scene.volume.values[slice_index].astype(np.float32)), outline)
        for (slice_index, _), outline in project.outlines.get_for_series(structure_id, case_id).items()
    ]
    images = scene.to_image(scene.volume.values[scene.liver.box]), scene.to_image(scene.liver.mask)

    def run_peer():
        statistics = sitk.LabelStatisticsImageFilter()
        statistics.UseHistogramsOff()
        statistics.Execute(*images)
        return statistics.GetMean(1)

    return Comparison(
        "Intensity statistics",
        partial(measure_pooled_intensity, outlined_images),
        "SimpleITK",
        run_peer,
        lambda group, mean: np.isclose(group.quantities[0].value, mean),
    )


def compare_surfaces(scene):
    mask = np.pad(scene.liver.mask, 1)
    return Comparison(
        "Marching cubes",
        partial(extract_isosurface, mask),
        "scikit-image",
        partial(marching_cubes, mask, 0.5),
        lambda mesh, peer: np.isclose(Surface(*mesh).area_mm2, mesh_surface_area(*peer[:2]), rtol=0.01),
    )


def compare_drafts(scene):
    truth = scene.liver.to_dense(scene.geometry.shape)
    planes, is_outlined = select_planes(scene.geometry, scene.center)
    marks = DraftInput(LabelVolume.from_mask(truth & is_outlined), outlined_planes=planes)
    return Comparison(
        "3D draft from three outlines",
        partial(compute_draft, scene.volume, marks),
        "scikit-image random walker",
        partial(run_random_walker, scene.volume, truth, is_outlined, RANDOM_WALKER_BETA),
        lambda labels, mask: (
            compute_dice(labels.to_dense(truth.shape), truth) > compute_dice(mask, truth) - 0.01
        ),
        repeat_count=1,
    )


def compare_header_scans(slice_count):
    directory = inputs.generate_ct(slice_count)

    def read_headers():
        datasets = (
            pydicom.dcmread(path, stop_before_pixels=True, specific_tags=_HEADER_KEYWORDS)
            for path in directory.iterdir()
        )
        return [[dataset.get(keyword) for keyword in _HEADER_KEYWORDS] for dataset in datasets]

    return Comparison(
        "Scanning DICOM headers",
        partial(scan, [directory]),
        "pydicom",
        read_headers,
        lambda result, headers: result.series[0].slice_count == len(headers),
    )


def create_table(comparisons, slice_count):
    rows = [comparison.measure_row(slice_count) for comparison in comparisons]
    return [Table(["Operation", "Slices", "Wormtrail", "Peer", "Its time", "Speedup"], rows)]


@register_benchmark(Interface.API, SLICE_COUNTS, "slices")
def benchmark_operations(context, slice_count):
    scene = Scene(slice_count)
    comparers = (
        partial(compare_reslicing, angle=0),
        partial(compare_reslicing, angle=0.4),
        compare_thresholding,
        compare_region_growing,
        partial(compare_margin, sign=1),
        partial(compare_margin, sign=-1),
        compare_largest_island,
        compare_cavity_filling,
        compare_statistics,
        compare_surfaces,
    )
    return create_table((compare(scene) for compare in comparers), slice_count)


@register_benchmark(Interface.API, SLICE_COUNTS[:1], "slices")
def benchmark_draft(context, slice_count):
    """The random walker needs many minutes for the large input."""
    return create_table([compare_drafts(Scene(slice_count))], slice_count)


@register_benchmark(Interface.API, SLICE_COUNTS, "slices")
def benchmark_headers(context, slice_count):
    return create_table([compare_header_scans(slice_count)], slice_count)
