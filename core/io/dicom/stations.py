"""Separation of stations: parallel stacks that are displaced from each other within the image plane."""

import math
from dataclasses import dataclass
from itertools import pairwise

from wormtrail.core.io.dicom.calibration import compute_dot_product
from wormtrail.core.io.dicom.dicom_frame import DicomFrame
from wormtrail.core.io.dicom.stacks import Stack, get_plane

type _Offset = tuple[float, float]
"""The (x, y) displacement of a frame's origin, in pixels."""

_SAME_ORIGIN_PIXELS = 1.0
# Maximum in-plane drift between slices of one station, caused by gantry tilt or per-slice planning.
_MAX_DRIFT_FRACTION = 0.25


@dataclass
class _Station:
    frames: list[DicomFrame]
    last_offset: _Offset
    first_slice_index: int
    last_slice_index: int


def split_stations(stack: Stack) -> list[list[DicomFrame]]:
    """Return the frames of each station. Stations that follow each other along the normal stay together."""
    row_count, column_count = stack.first_frame.shape
    stations: list[_Station] = []
    for slice_index, slice_frames in enumerate(stack.slices):
        frames_by_offset = _group_by_offset(slice_frames, stack.first_frame)
        candidates = sorted(
            (math.dist(offset, station.last_offset), station_index, offset)
            for offset in frames_by_offset
            for station_index, station in enumerate(stations)
            if abs(offset[0] - station.last_offset[0]) <= _MAX_DRIFT_FRACTION * column_count
            and abs(offset[1] - station.last_offset[1]) <= _MAX_DRIFT_FRACTION * row_count
        )
        for _, station_index, offset in candidates:
            station = stations[station_index]
            if offset in frames_by_offset and station.last_slice_index < slice_index:
                station.frames += frames_by_offset.pop(offset)
                station.last_offset, station.last_slice_index = offset, slice_index
        stations += (
            _Station(frames, offset, slice_index, slice_index) for offset, frames in frames_by_offset.items()
        )
    if all(before.last_slice_index < after.first_slice_index for before, after in pairwise(stations)):
        return [stack.frames]
    return [station.frames for station in stations]


def _group_by_offset(frames: list[DicomFrame], reference: DicomFrame) -> dict[_Offset, list[DicomFrame]]:
    plane = get_plane(reference)
    frames_by_offset: dict[_Offset, list[DicomFrame]] = {}
    for frame in frames:
        origin = get_plane(frame).origin
        x = compute_dot_product(origin, plane.x_step) / compute_dot_product(plane.x_step, plane.x_step)
        y = compute_dot_product(origin, plane.y_step) / compute_dot_product(plane.y_step, plane.y_step)
        matches = (offset for offset in frames_by_offset if math.dist(offset, (x, y)) <= _SAME_ORIGIN_PIXELS)
        frames_by_offset.setdefault(next(matches, (x, y)), []).append(frame)
    return frames_by_offset
