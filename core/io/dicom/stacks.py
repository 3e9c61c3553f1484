"""A stack of DICOM frames, sorted by position and then by time."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import pairwise

from wormtrail.core.geometry.patient import ImagePlane, to_vector
from wormtrail.core.io.dicom.calibration import compute_dot_product
from wormtrail.core.io.dicom.dicom_frame import DicomFrame

POSITION_TOLERANCE_MM = 0.02
_STEP_RELATIVE_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Stack:
    slices: list[list[DicomFrame]]
    """Frames indexed by slice, then by phase."""
    notes: tuple[str, ...] = ()
    """How the frames were selected from their DICOM series."""

    @property
    def frames(self) -> list[DicomFrame]:
        return [frame for slice_frames in self.slices for frame in slice_frames]

    @property
    def first_frame(self) -> DicomFrame:
        return self.slices[0][0]


def group_by[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def get_plane(frame: DicomFrame) -> ImagePlane:
    assert frame.image_info.plane
    return frame.image_info.plane


def has_equal_steps(first: ImagePlane, second: ImagePlane) -> bool:
    step_difference = math.dist(first.x_step + first.y_step, second.x_step + second.y_step)
    return step_difference <= _STEP_RELATIVE_TOLERANCE * math.hypot(*first.x_step)


def group_parallel_frames(frames: list[DicomFrame]) -> list[list[DicomFrame]]:
    """Group `frames` by orientation and pixel spacing, within a rounding tolerance."""
    groups: list[list[DicomFrame]] = []
    for frame in frames:
        group = next(
            (group for group in groups if has_equal_steps(get_plane(group[0]), get_plane(frame))), None
        )
        if group is None:
            groups.append([frame])
        else:
            group.append(frame)
    return groups


def compute_normal_offsets(frames: list[DicomFrame]) -> list[float]:
    """Return the position of each frame along the first frame's normal, in mm."""
    normal = to_vector(get_plane(frames[0]).normal)
    return [compute_dot_product(normal, get_plane(frame).origin) for frame in frames]


def stack_by_position(frames: list[DicomFrame], notes: tuple[str, ...] = ()) -> Stack:
    """Group `frames` into slices along the normal, in the direction of increasing instance number."""
    stack: list[list[DicomFrame]] = []
    slice_offset = -math.inf
    for offset, frame in sorted(
        zip(compute_normal_offsets(frames), frames, strict=True), key=lambda pair: pair[0]
    ):
        if offset - slice_offset > POSITION_TOLERANCE_MM:
            stack.append([])
            slice_offset = offset
        stack[-1].append(frame)
    for slice_frames in stack:
        if len(slice_frames) > 1:
            _sort_by_time(slice_frames)
    first_key, last_key = (
        min(
            (frame.metadata.series_number or 0, frame.image_info.instance_number or 0) for frame in stack[end]
        )
        for end in (0, -1)
    )
    return Stack(stack[::-1] if first_key > last_key else stack, notes)


def _sort_by_time(slice_frames: list[DicomFrame]) -> None:
    slice_frames.sort(key=get_instance_sort_key)
    # Perfusion and real-time images span many heartbeats, so their trigger times are not monotonic.
    acquisition_times = [frame.acquisition_key[1] for frame in slice_frames]
    has_unique_numbers = len({frame.image_info.instance_number for frame in slice_frames}) == len(
        slice_frames
    )
    if not (has_unique_numbers and all(before < after for before, after in pairwise(acquisition_times))):
        slice_frames.sort(key=lambda frame: frame.temporal_key)


def get_instance_sort_key(frame: DicomFrame) -> tuple[int, tuple[float, bytes], str, int]:
    image_info = frame.image_info
    return (
        image_info.instance_number or 0,
        frame.acquisition_key,
        image_info.reference.uid,
        image_info.reference.frame,
    )
