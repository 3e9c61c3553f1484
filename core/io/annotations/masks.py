"""Tracing of label images into structures, for all mask formats."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import trace_imported_mask
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, Outlined, Series

type LabelImage = NDArray[Any]
"""A (rows, columns) array of integer labels."""
type OutlinesByLabel = dict[int, dict[ImageIndex, Outline]]

EMPTY_MASK_NOTE = "The mask is empty."
PROBABILITY_NOTE = "The mask holds probabilities, which were thresholded at 50%."
UNKNOWN_PHASE_REASON = "The mask does not state its phase, so it was placed on the first one."
_BINARY_FOREGROUND_VALUES = (1, 255, 65535)
_MAX_LABEL_ERROR = 0.01
_BLOCK_SLICE_COUNT = 16


class EmptyMaskError(WormtrailError):
    """A valid mask has no foreground. It cannot train a prior, but it records a negative case."""

    def __init__(self, message: str = EMPTY_MASK_NOTE) -> None:
        super().__init__(message)


def trace_labels(
    images: Iterable[tuple[ImageIndex, LabelImage]], max_label_count: int, reviewed: bool, background: int = 0
) -> OutlinesByLabel:
    """Trace every value of `images` except `background`. `max_label_count` applies to each image."""
    outlines_by_label: OutlinesByLabel = {}
    for index, values in images:
        labels = [label for label in find_distinct_values(values) if label != background]
        if len(labels) > max_label_count:
            raise WormtrailError(
                t"The file is not a mask: one image has {len(labels)} distinct values, "
                t"over the limit of {max_label_count}."
            )
        for label in labels:
            outlines_by_label.setdefault(label, {})[index] = trace_imported_mask(values == label, reviewed)
    return outlines_by_label


def name_labels(outlines_by_label: OutlinesByLabel) -> list[Outlined]:
    """Return a structure per label, in ascending order. That of a binary mask is unnamed."""
    is_binary = len(outlines_by_label) == 1 and min(outlines_by_label) in (0, *_BINARY_FOREGROUND_VALUES)
    return [
        Outlined("", outlines) if is_binary else Outlined(f"label {label}", outlines, label_value=label)
        for label, outlines in sorted(outlines_by_label.items())
    ]


def round_labels(values: NDArray[Any], quantization_step: float = 0) -> tuple[NDArray[Any], bool]:
    """Return `values` as integers, and whether they were probabilities from 0 to 1.

    `quantization_step` is the rescale slope with which they were stored as integers, which bounds their
    error. Raise `WormtrailError` if they are neither probabilities nor labels.
    """
    if values.dtype.kind != "f":
        return (values.view(np.uint8) if values.dtype.kind == "b" else values), False
    # Convert in blocks along the last axis, because copies of a whole float volume take gigabytes.
    block_slices = [
        np.s_[..., start : start + _BLOCK_SLICE_COUNT]
        for start in range(0, values.shape[-1], _BLOCK_SLICE_COUNT)
    ]
    min_value = max_value = max_error = 0.0
    for block in (np.nan_to_num(values[block_slice]) for block_slice in block_slices):
        min_value, max_value = min(min_value, float(block.min())), max(max_value, float(block.max()))
        max_error = max(max_error, float(np.abs(block - np.rint(block)).max()))
    is_probability = min_value >= -_MAX_LABEL_ERROR and max_value <= 1 + _MAX_LABEL_ERROR
    is_integral = max_error <= _MAX_LABEL_ERROR + (quantization_step if quantization_step < 0.5 else 0)
    if not (is_probability or is_integral) or max(-min_value, max_value) >= 2**31:
        raise WormtrailError(
            t"The file is not a mask: its values, up to {max_value:g}, are "
            t"neither integer labels nor probabilities."
        )
    labels = np.empty_like(values, np.uint8 if min_value > -0.5 and max_value < 255.5 else np.int32)
    for block_slice in block_slices:
        labels[block_slice] = np.rint(np.nan_to_num(values[block_slice]))
    return labels, not is_integral


def find_distinct_values(values: NDArray[Any]) -> list[int]:
    """Return the sorted distinct values. Only the first value of each run is examined, for speed."""
    flat_values = values.ravel()
    return np.unique(np.append(flat_values[0], flat_values[1:][flat_values[1:] != flat_values[:-1]])).tolist()


def select_phases(series: Series, phase_count: int, named_phase: int | None) -> tuple[range, str]:
    """Return the phases of `series` that a mask of `phase_count` phases covers, and any reason for review.

    `named_phase` is the phase in the file's name.
    """
    if phase_count == 1 and named_phase is not None:
        return range(named_phase, named_phase + 1), ""
    if phase_count == series.phase_count:
        return range(phase_count), ""
    if phase_count == 1:
        return range(1), UNKNOWN_PHASE_REASON
    raise WormtrailError(t"The mask has {phase_count} phases, but its series has {series.phase_count}.")


def list_image_indices(
    series: Series, mask_shape: tuple[int, int, int, int], index: ImageIndex | None, named_phase: int | None
) -> tuple[list[ImageIndex], str]:
    """Return the image of each frame of a mask that has no position, and any reason for review.

    `mask_shape` is (columns, rows, slices, phases), and frames are ordered by phase and then slice. `index`
    and `named_phase` come from the file's name. Raise `WormtrailError` if the mask does not fit `series`.
    """
    columns, rows, slice_count, phase_count = mask_shape
    check_mask_size(series, rows, columns)
    if index is not None and slice_count * phase_count == 1:
        return [index], ""
    if series.slice_count == phase_count == 1 and slice_count == series.phase_count:
        return [(0, phase) for phase in range(slice_count)], ""
    # One 2D mask for a clip, like one for a stack, does not identify its image.
    is_one_frame_of_clip = slice_count * phase_count == 1 and series.phase_count > 1 and named_phase is None
    if slice_count != series.slice_count or is_one_frame_of_clip:
        raise WormtrailError(
            t"The mask has {slice_count} x {phase_count} slices by phases, "
            t"but its series has {series.slice_count} x {series.phase_count}."
        )
    phases, review_reason = select_phases(series, phase_count, named_phase)
    return [(slice_index, phase) for phase in phases for slice_index in range(slice_count)], review_reason


def check_mask_size(series: Series, rows: int, columns: int) -> None:
    if (rows, columns) != series.shape:
        raise WormtrailError(
            t"The mask is {columns} x {rows} pixels, "
            t"but its image is {series.column_count} x {series.row_count}."
        )
