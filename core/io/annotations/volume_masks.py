"""Reader for NIfTI, NRRD and MetaImage masks and label maps, including Slicer's .seg.nrrd."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.io.annotations import masks
from wormtrail.core.io.annotations.alignment import (
    OFF_GRID_MESSAGE,
    AlignedLabels,
    describe_resampling,
    extract_labels,
    is_within_grid,
    resample_labels,
)
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, add_import_notes, deduplicate_names
from wormtrail.core.io.annotations.label_maps import compute_export_grid
from wormtrail.core.io.annotations.label_tables import (
    LabelInfo,
    parse_label_extensions,
    parse_slicer_segments,
)
from wormtrail.core.io.annotations.name_matching import SeriesMatch
from wormtrail.core.io.images.raw_voxels import RawLayout
from wormtrail.core.io.images.voxel_formats import read_layout
from wormtrail.core.io.images.voxel_layout import VoxelLayout
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import ImageReference, Outlined, Series, SourceFormat
from wormtrail.core.progress import ProgressCallback, iter_with_progress, iter_with_subprogress

if TYPE_CHECKING:
    from wormtrail.core.io.nifti.reader import NiftiLayout

_MAX_LABEL_COUNT = 200
"""Maximum number of labels per image."""
# What nibabel and ITK write for a bare array: the identity in RAS and in LPS.
_DEFAULT_AFFINES = (np.diag([-1.0, -1.0, 1.0, 1.0]), np.eye(4))
_MAX_GRID_SHIFT_VOXELS = 0.75
_NO_POSITION_NOTE = "The mask states no position, so its slices were matched to the images in order."
_NO_EVIDENCE_MESSAGE = "No image has a matching file name, and the mask is not on the voxel grid of one."


@dataclass(frozen=True)
class _MaskHeader:
    labels: Mapping[tuple[int, int], LabelInfo] = field(default_factory=dict)
    """By (layer, label value)."""
    has_layers: bool = False
    """Whether the fourth axis holds layers of overlapping segments, rather than phases."""
    reviewed: bool = True
    quantization_step: float = 0


def read_volume_mask(file: ImageReference, match: SeriesMatch, progress: ProgressCallback) -> list[Outlined]:
    """Return a structure for each label of `file`, on the series of `match`. A binary mask's is unnamed.

    The mask is aligned by patient coordinates if both sides have them, and otherwise by voxel index. Raise
    `WormtrailError` if the file is not a mask or does not fit the series.
    """
    layout = read_layout(file)
    header = _read_mask_header(layout)
    layer_count = layout.shape[3] if header.has_layers else 1
    for layer, _ in header.labels:
        if not 0 <= layer < layer_count:
            raise WormtrailError(t"A segment's Layer={layer} is outside 0 to {layer_count - 1}.")
    reader = _LayerReader(layout, header, match)
    structures = [
        structure
        for layer, subprogress in iter_with_subprogress(range(layer_count), progress, "Tracing the mask")
        for structure in reader.read_layer(layer, subprogress)
    ]
    if not structures:
        raise masks.EmptyMaskError
    names = deduplicate_names(structure.name for structure in structures)
    return [replace(structure, name=name) for structure, name in zip(structures, names, strict=True)]


def _read_mask_header(layout: VoxelLayout) -> _MaskHeader:
    if isinstance(layout, RawLayout):
        segments = parse_slicer_segments(layout.header)
        return _MaskHeader(segments, has_layers=bool(segments))
    nifti_layout = cast("NiftiLayout", layout)
    header = nifti_layout.header
    slope, _ = header.get_slope_inter()
    return _MaskHeader(
        {(0, value): info for value, info in parse_label_extensions(nifti_layout.read_extensions()).items()},
        reviewed=not header["descrip"].item().decode(errors="replace").startswith(UNREVIEWED_MARKER),
        quantization_step=abs(slope or 0) if header.get_data_dtype().kind in "ui" else 0,
    )


class _LayerReader:
    """Aligns and traces the layers of one file. A file without layers has one, which holds all its phases."""

    def __init__(self, layout: VoxelLayout, header: _MaskHeader, match: SeriesMatch) -> None:
        self._layout, self._header, self._match, self._series = layout, header, match, match.series
        self._phase_count = 1 if header.has_layers else layout.shape[3]
        self._notes: dict[str, None] = {}
        self._voxel_to_patient = _get_usable_affine(layout, match.series)
        has_position = self._voxel_to_patient is not None and not _is_default_affine(self._voxel_to_patient)
        if match.requires_same_grid and not has_position:
            raise WormtrailError(_NO_EVIDENCE_MESSAGE)
        if self._voxel_to_patient is None:
            self._frame_indices, self._review_reason = masks.list_image_indices(
                match.series, (*layout.shape[:3], self._phase_count), match.index, match.phase
            )
            if match.series.source_format is SourceFormat.DICOM and layout.shape[2] > 1:
                self._notes[_NO_POSITION_NOTE] = None
        else:
            self._phases, self._review_reason = masks.select_phases(
                match.series, self._phase_count, match.phase
            )

    def read_layer(self, layer: int, progress: ProgressCallback) -> list[Outlined]:
        outlines_by_label: masks.OutlinesByLabel = {}
        volume_changes: dict[int, float] = {}
        for phase, subprogress in iter_with_subprogress(
            range(self._phase_count), progress, "Tracing the mask"
        ):
            aligned = self._align_phase(self._read_labels(layer + phase), phase, subprogress)
            images = iter_with_progress(aligned.images.items(), subprogress, "Tracing the mask")
            for label, outlines in masks.trace_labels(
                images, _MAX_LABEL_COUNT, self._header.reviewed
            ).items():
                outlines_by_label.setdefault(label, {}).update(outlines)
            for label, change in aligned.volume_changes.items():
                outlines_by_label.setdefault(label, {})
                volume_changes[label] = max(change, volume_changes.get(label, 0), key=abs)
        # A NIfTI label table lists all that a model can predict, whereas Slicer lists what the user created.
        for segment_layer, label in self._header.labels if self._header.has_layers else ():
            if segment_layer == layer:
                outlines_by_label.setdefault(label, {})
        return [
            self._describe_structure(structure, layer, label, volume_changes.get(label))
            for label, structure in zip(
                sorted(outlines_by_label), masks.name_labels(outlines_by_label), strict=True
            )
        ]

    def _read_labels(self, frame: int) -> NDArray[Any]:
        values = self._layout.read_volume(frame)
        if values.ndim > 3:
            raise WormtrailError("The file is not a mask: its voxels are RGB colors.")
        labels, is_probability = masks.round_labels(values, self._header.quantization_step)
        if is_probability:
            self._notes[masks.PROBABILITY_NOTE] = None
        return labels

    def _align_phase(self, labels: NDArray[Any], phase: int, progress: ProgressCallback) -> AlignedLabels:
        series, affine = self._series, self._voxel_to_patient
        if affine is None:
            indices = self._frame_indices[phase * labels.shape[2] :][: labels.shape[2]]
            return AlignedLabels(dict(zip(indices, labels.T, strict=True)))
        series_phase = self._phases[phase]
        if self._match.requires_same_grid and not is_within_grid(labels.shape, affine, series, series_phase):
            raise WormtrailError(_NO_EVIDENCE_MESSAGE)
        if _is_displaced_grid(labels.shape, affine, series):
            raise WormtrailError(
                t"{OFF_GRID_MESSAGE} The grids are equal in size and spacing but not in origin, "
                t"so the mask belongs to another scan, "
                t"or its origin {affine[:3, 3].round(1).tolist()} mm is wrong."
            )
        aligned = extract_labels(labels, affine, series, series_phase) or resample_labels(
            labels, affine, series, series_phase, progress
        )
        if (index := self._match.index) and min(labels.shape) == 1 and aligned.images.keys() - {index}:
            raise WormtrailError(
                t"The file name refers to slice {index[0]}, but the mask's position is on another slice."
            )
        return aligned

    def _describe_structure(
        self, structure: Outlined, layer: int, label: int, volume_change: float | None
    ) -> Outlined:
        notes, review_reason = list(self._notes), self._review_reason
        if info := self._header.labels.get((layer, label)):
            outlines = {
                index: outline if info.reviewed else replace(outline, status=ReviewStatus.PROPOSED)
                for index, outline in structure.outlines.items()
            }
            # Label values repeat across layers, so they identify a segment only in the first.
            structure = Outlined(info.name, outlines, info.color, label_value=None if layer else label)
            review_reason = review_reason or info.review_reason
        elif self._header.has_layers:
            structure = replace(structure, name=f"label {label}")
        if volume_change is not None:
            note, resampling_reason = describe_resampling(volume_change)
            notes.append(note)
            review_reason = review_reason or resampling_reason
        return add_import_notes(structure, notes, review_reason)


def _get_usable_affine(layout: VoxelLayout, series: Series) -> FloatArray | None:
    """Return the mask's affine, or None if it or `series` has no position in the patient."""
    affine = layout.voxel_to_patient
    if affine is None or series.first_image_info.plane is None:
        return None
    if _is_default_affine(affine) and not is_within_grid(layout.shape[:3], affine, series, 0):
        return None
    return affine


def _is_default_affine(affine: FloatArray | None) -> bool:
    return affine is not None and any(np.array_equal(affine, default) for default in _DEFAULT_AFFINES)


def _is_displaced_grid(shape: tuple[int, ...], voxel_to_patient: FloatArray, series: Series) -> bool:
    """Return whether a mask has the size and the spacing of `series`, but a different position."""
    geometry = compute_export_grid(series)
    series_shape = series.column_count, series.row_count, series.slice_count
    if geometry is None or sorted(shape) != sorted(series_shape):
        return False
    spacings, series_spacings = (
        sorted(np.linalg.norm(affine[:3, :3], axis=0)[np.array(sizes) > 1])
        for affine, sizes in ((voxel_to_patient, shape), (geometry.affine, series_shape))
    )
    center = voxel_to_patient[:3] @ (*(np.array(shape) - 1) / 2, 1)
    shift = geometry.patient_to_voxel(center) - (np.array(series_shape) - 1) / 2
    return bool(
        np.allclose(spacings, series_spacings, rtol=0.01) and np.abs(shift).max() > _MAX_GRID_SHIFT_VOXELS
    )
