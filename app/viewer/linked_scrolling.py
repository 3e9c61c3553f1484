"""Matching an image of one series to an image of another."""

import numpy as np

from wormtrail.core.model.series import ImageIndex, Series

_MIN_PARALLEL_COSINE = 0.9


def compute_linked_index(
    leader: Series, leader_index: ImageIndex, follower: Series, anchors: tuple[ImageIndex, ImageIndex]
) -> ImageIndex:
    """Return the (slice, phase) of `follower` that corresponds to `leader_index`.

    `anchors` are the indices of `leader` and `follower` when they were linked. Stacks in one frame of
    reference are matched by patient position. Others keep the anchors' offset: in mm if both have positions,
    and otherwise in slices. Phases are matched by their fraction of the cycle.
    """
    slice_index, phase_index = leader_index
    (leader_anchor_slice, leader_anchor_phase), (follower_anchor_slice, follower_anchor_phase) = anchors
    phase_offset = round((phase_index - leader_anchor_phase) * follower.phase_count / leader.phase_count)
    follower_phase = (follower_anchor_phase + phase_offset) % follower.phase_count
    leader_positions = _compute_slice_positions(leader, leader)
    follower_positions = _compute_slice_positions(follower, leader)
    if leader_positions is None or follower_positions is None:
        follower_slice = follower_anchor_slice + slice_index - leader_anchor_slice
        return int(np.clip(follower_slice, 0, follower.slice_count - 1)), follower_phase
    frame_of_reference = leader.metadata.frame_of_reference
    if frame_of_reference and frame_of_reference == follower.metadata.frame_of_reference:
        offset_mm = 0.0
    else:
        offset_mm = follower_positions[follower_anchor_slice] - leader_positions[leader_anchor_slice]
    distances = np.abs(np.array(follower_positions) - leader_positions[slice_index] - offset_mm)
    return int(distances.argmin()), follower_phase


def _compute_slice_positions(series: Series, reference: Series) -> list[float] | None:
    """Return each slice's position along the normal of `reference`, in mm.

    Return None if a slice has no plane, or if the two series are not approximately parallel.
    """
    plane, reference_plane = series.first_image_info.plane, reference.first_image_info.plane
    if not plane or not reference_plane or abs(plane.normal @ reference_plane.normal) < _MIN_PARALLEL_COSINE:
        return None
    slice_planes = [next((info.plane for info in row if info), None) for row in series.grid]
    origins = [slice_plane.origin for slice_plane in slice_planes if slice_plane]
    return (
        (np.array(origins) @ reference_plane.normal).tolist() if len(origins) == series.slice_count else None
    )
