"""Reader for binary, fractional and label map DICOM Segmentations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels.utils import pixel_array

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.io import limits
from wormtrail.core.io.annotations import masks
from wormtrail.core.io.annotations.alignment import describe_resampling, extract_labels, resample_labels
from wormtrail.core.io.annotations.conversion import (
    add_import_notes,
    extract_plane_values,
    format_hex_color,
    trace_imported_mask,
)
from wormtrail.core.io.dicom import codecs
from wormtrail.core.io.dicom.annotation_mapping import (
    PLANE_TOLERANCE_MM,
    DicomAnnotation,
    ImageLocator,
    PlanarItem,
    StructuresBySeries,
    create_structure_info,
    is_wormtrail_export,
    parse_references,
)
from wormtrail.core.io.dicom.colors import convert_lab_to_rgb
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.progress import ProgressCallback, iter_with_progress

_BACKGROUND_CODE = ("125040", "DCM")
_MAX_LABEL_COUNT = 2**16


@dataclass(frozen=True, eq=False)
class _Frame(PlanarItem):
    frame_index: int
    segment_number: int | None
    """None in a label map."""
    voxel_to_patient: FloatArray | None
    slice_spacing_mm: float
    """Spacing Between Slices, or 0 if it is absent."""
    thickness_mm: float


@dataclass(frozen=True, eq=False)
class Seg(DicomAnnotation[_Frame]):
    """Decoded frames hold the segment number plus 1, because a label map may use 0 for a structure."""

    dataset: Dataset
    background_numbers: list[int]

    @override
    def _map_items_to_series(
        self, locators: Sequence[ImageLocator], progress: ProgressCallback
    ) -> tuple[StructuresBySeries, int]:
        images = {
            frame: (series, index)
            for frame, (series, index) in self._assign_items(locators).items()
            if self._extract_values(frame, series, index, self._empty_frame) is not None
        }
        if len(locators) == 1 and self._needs_resampling(locators[0], set(images)):
            series = locators[0].series
            return {
                series: self._add_empty_segments(series, self._resample_segments(locators[0], progress))
            }, 0
        frames_by_image: dict[tuple[Series, ImageIndex, int | None], list[_Frame]] = defaultdict(list)
        for frame, (series, index) in images.items():
            frames_by_image[series, index, frame.segment_number].append(frame)
        outlines_by_series: dict[Series, masks.OutlinesByLabel] = {}
        for (series, index, _), frames in iter_with_progress(
            frames_by_image.items(), progress, "Tracing the mask"
        ):
            # Take the union of the tiles and repeated frames of a segment.
            values = np.maximum.reduce(
                [self._extract_values(frame, series, index, self._decode_labels(frame)) for frame in frames]
            )
            outlines_by_label = outlines_by_series.setdefault(series, {})
            for label in filter(None, masks.find_distinct_values(values)):
                outlines_by_label.setdefault(label, {})[index] = trace_imported_mask(values == label)
        return {
            series: self._add_empty_segments(
                series, {label - 1: Outlined("", outlines) for label, outlines in outlines_by_label.items()}
            )
            for series, outlines_by_label in outlines_by_series.items()
        }, len(self.items) - len(images)

    @property
    def _empty_frame(self) -> NDArray[Any]:
        return np.broadcast_to(False, (self.dataset.Rows, self.dataset.Columns))

    def _add_empty_segments(self, series: Series, structures: dict[int, Outlined]) -> list[Outlined]:
        return self._build_structures(series, dict.fromkeys(self.structures, Outlined("", {})) | structures)

    def _extract_values(self, frame: _Frame, series: Series, index: ImageIndex, values: NDArray[Any]) -> Any:
        """Return the `values` of `frame` on the pixels of an image, or None if the grids differ."""
        plane = series.get_image_info(*index).plane
        if plane and frame.voxel_to_patient is not None:
            if abs((frame.voxel_to_patient[:3, 3] - plane.origin) @ plane.normal) > PLANE_TOLERANCE_MM:
                return None
            return extract_plane_values(plane, series.shape, values.T[..., None], frame.voxel_to_patient)
        return values if values.shape == series.shape else None

    def _needs_resampling(self, locator: ImageLocator, aligned_frames: set[_Frame]) -> bool:
        series = locator.series
        if series.slice_positions is None or any(frame.voxel_to_patient is None for frame in self.items):
            return False
        # A frame whose image is missing is omitted, and does not indicate a different grid.
        if any(
            frame not in aligned_frames and (locator.find_referenced_images(frame) or not frame.sources)
            for frame in self.items
        ):
            return True
        if not aligned_frames:
            return True
        if is_wormtrail_export(self.dataset) or series.slice_count < 2:
            return False
        positions = _compute_positions(self.items)
        gaps = np.diff(np.unique(positions.round(2)))
        spacing_mm = self.items[0].slice_spacing_mm
        is_coarser = spacing_mm > 1.5 * np.diff(series.slice_positions).max()
        return bool(is_coarser and len(gaps) and gaps.min() > spacing_mm - PLANE_TOLERANCE_MM)

    def _resample_segments(self, locator: ImageLocator, progress: ProgressCallback) -> dict[int, Outlined]:
        """Stack the frames of each segment into a volume, and resample it onto the series of `locator`."""
        series = locator.series
        phases = {index[1] for frame in self.items for index in locator.find_referenced_images(frame)}
        if len(phases) > 1:
            raise WormtrailError(
                t"The SEG is not on the voxel grid of its series, and covers {len(phases)} phases."
            )
        (phase,), phase_reason = masks.select_phases(series, 1, min(phases, default=None))
        slice_indices, voxel_to_patient = _fit_slice_grid(self.items)
        frames_by_segment: dict[int | None, list[tuple[int, _Frame]]] = defaultdict(list)
        for slice_index, frame in zip(slice_indices, self.items, strict=True):
            frames_by_segment[frame.segment_number].append((slice_index, frame))
        structures = {}
        for frames in iter_with_progress(frames_by_segment.values(), progress, "Resampling the mask"):
            labels = self._stack_frames(frames, max(slice_indices) + 1)
            aligned = extract_labels(labels, voxel_to_patient, series, phase) or resample_labels(
                labels, voxel_to_patient, series, phase
            )
            outlines_by_label = masks.trace_labels(aligned.images.items(), _MAX_LABEL_COUNT, reviewed=True)
            for label in outlines_by_label.keys() | aligned.volume_changes.keys():
                change = aligned.volume_changes.get(label)
                note, reason = ("", "") if change is None else describe_resampling(change)
                structure = Outlined("", outlines_by_label.get(label, {}))
                structures[label - 1] = add_import_notes(structure, [note], phase_reason or reason)
        return structures

    def _stack_frames(self, frames: Sequence[tuple[int, _Frame]], slice_count: int) -> NDArray[Any]:
        """Return the (x, y, z) labels of `frames`, each of which is paired with its slice index."""
        shape = slice_count, self.dataset.Rows, self.dataset.Columns
        limits.check_image_size(*shape[1:], slice_count)
        label_type = self._decode_labels(frames[0][1]).dtype
        byte_count = slice_count * shape[1] * shape[2] * label_type.itemsize
        limits.check_byte_count("The SEG's volume", byte_count, limits.MAX_UNPACKED_BYTES)
        labels = np.zeros(shape, label_type)
        for slice_index, frame in frames:
            np.maximum(labels[slice_index], self._decode_labels(frame), out=labels[slice_index])
        return labels.T

    def _decode_labels(self, frame: _Frame) -> NDArray[Any]:
        values = _decode_frame(self.dataset, frame.frame_index)
        if frame.segment_number is None:
            return np.where(np.isin(values, self.background_numbers), 0, values.astype(np.int32) + 1)
        label = frame.segment_number + 1
        is_inside = values > int(self.dataset.get("MaximumFractionalValue") or 1) // 2
        return is_inside * np.min_scalar_type(label).type(label)


def _compute_positions(frames: Sequence[_Frame]) -> FloatArray:
    """Return the distance of each of `frames` from the first, along the first one's normal."""
    affines = np.array([frame.voxel_to_patient for frame in frames])
    return (affines[:, :3, 3] - affines[0, :3, 3]) @ affines[0, :3, 2]


def _fit_slice_grid(frames: Sequence[_Frame]) -> tuple[list[int], FloatArray]:
    """Return the slice index of each of `frames`, and the affine of their grid, which may have gaps."""
    affines = np.array([frame.voxel_to_patient for frame in frames])
    origins, positions = affines[:, :3, 3], _compute_positions(frames)
    gaps = np.diff(np.sort(positions))
    gaps = gaps[gaps > 0.01]
    spacings = frames[0].slice_spacing_mm, gaps.min() if len(gaps) else frames[0].thickness_mm
    for spacing_mm in filter(None, spacings):
        slice_indices = np.rint((positions - positions.min()) / spacing_mm)
        first_origin, last_origin = origins[positions.argmin()], origins[positions.argmax()]
        z_step = (
            (last_origin - first_origin) / slice_indices.max()
            if slice_indices.any()
            else affines[0, :3, 2] * spacing_mm
        )
        is_regular = np.abs(first_origin + slice_indices[:, None] * z_step - origins).max() < 0.1 * spacing_mm
        if is_regular and np.allclose(affines[:, :3, :2], affines[0, :3, :2], atol=1e-3):
            affine = affines[0].copy()
            affine[:3, 2], affine[:3, 3] = z_step, first_origin
            return slice_indices.astype(int).tolist(), affine
    raise WormtrailError(
        "The SEG is not on the voxel grid of its series, and its frames form no regular grid."
    )


def parse_seg(dataset: Dataset) -> Seg:
    limits.check_image_size(dataset.Rows, dataset.Columns, int(dataset.get("NumberOfFrames") or 1))
    background_numbers = _find_background_numbers(dataset)
    structures = {
        int(segment.SegmentNumber): create_structure_info(
            dataset,
            segment.get("SegmentLabel"),
            format_hex_color(
                (lab := segment.get("RecommendedDisplayCIELabValue")) and convert_lab_to_rgb(lab)
            ),
            segment.get("SegmentDescription"),
            segment.get("SegmentAlgorithmType"),
        )
        for segment in dataset.SegmentSequence
        if segment.SegmentNumber not in background_numbers
    }
    shared_groups = (dataset.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    frames = []
    for frame_index, per_frame_groups in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        groups = Dataset()
        for element in (*shared_groups, *per_frame_groups):
            if element.VR == "SQ" and element.value:
                groups.update(element.value[0])
        frames.append(_parse_frame(dataset, frame_index, groups))
    series_uids = {
        str(series.get("SeriesInstanceUID")) for series in dataset.get("ReferencedSeriesSequence", ())
    }
    return Seg(
        str(dataset.get("PatientID") or ""),
        str(dataset.get("FrameOfReferenceUID") or ""),
        series_uids,
        structures,
        frames,
        dataset,
        background_numbers,
    )


def _find_background_numbers(dataset: Dataset) -> list[int]:
    """Return the pixel values of a label map that denote background."""
    if dataset.get("SegmentationType") != "LABELMAP":
        return [0]
    numbers = [] if dataset.get("PixelPaddingValue") is None else [int(dataset.PixelPaddingValue)]
    for segment in dataset.SegmentSequence:
        code = (segment.get("SegmentedPropertyTypeCodeSequence") or [Dataset()])[0]
        has_background_code = (code.get("CodeValue"), code.get("CodingSchemeDesignator")) == _BACKGROUND_CODE
        if has_background_code or str(segment.get("SegmentLabel")).casefold() == "background":
            numbers.append(int(segment.SegmentNumber))
    is_zero_described = any(segment.SegmentNumber == 0 for segment in dataset.SegmentSequence)
    return numbers if is_zero_described else [0, *numbers]


def _parse_frame(dataset: Dataset, frame_index: int, groups: Dataset) -> _Frame:
    voxel_to_patient = _compute_affine(groups)
    corners = [[0, 0, 0, 1], [dataset.Columns, 0, 0, 1], [0, dataset.Rows, 0, 1]]
    segment_number = groups.get("ReferencedSegmentNumber")
    return _Frame(
        parse_references(groups.get("SourceImageSequence") or ()),
        None if voxel_to_patient is None else corners @ voxel_to_patient[:3].T,
        frame_index,
        None if segment_number is None else int(segment_number),
        voxel_to_patient,
        abs(float(groups.get("SpacingBetweenSlices") or 0)),
        abs(float(groups.get("SliceThickness") or 0)),
    )


def _compute_affine(groups: Dataset) -> FloatArray | None:
    if not all(map(groups.get, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))):
        return None
    x, y = np.array(groups.ImageOrientationPatient, np.float64).reshape(2, 3)
    row_spacing, column_spacing = map(float, groups.PixelSpacing)
    origin = np.array(groups.ImagePositionPatient, np.float64)
    columns = np.column_stack((x * column_spacing, y * row_spacing, np.cross(x, y), origin))
    return np.vstack((columns, (0, 0, 0, 1)))


def _decode_frame(dataset: Dataset, frame_index: int) -> Any:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in codecs.SUPPORTED_TRANSFER_SYNTAXES:
        return pixel_array(dataset, index=frame_index, decoding_plugin=codecs.PLUGIN_NAME)
    if dataset.BitsAllocated != 1 or syntax.is_compressed:
        return pixel_array(dataset, index=frame_index)
    # A 1-bit frame need not start on a byte boundary.
    pixel_count = dataset.Rows * dataset.Columns
    byte_offset, bit_offset = divmod(frame_index * pixel_count, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8, (bit_offset + pixel_count + 7) // 8, byte_offset)
    return np.unpackbits(packed, bitorder="little")[bit_offset : bit_offset + pixel_count].reshape(
        dataset.Rows, -1
    )
