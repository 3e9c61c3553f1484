"""The 3D draft of a structure in a project, from the user's outlines and strokes."""

from functools import reduce

from wormtrail.core.model.edit_marks import EditMarks
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.segmentation import VolumeSegmentation
from wormtrail.core.model.volume import Volume
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import VolumeKey
from wormtrail.core.segment.interactive.draft import DraftInput, compute_draft
from wormtrail.core.workflows.label_editing import intersect_labels, subtract_labels, unite_labels

# The maximum fraction of an outline's voxels that may be missing before it counts as undone or deleted.
_MAX_LOST_FRACTION = 0.5


def draft_structure(project: Project, key: VolumeKey, volume: Volume, marks: EditMarks) -> LabelVolume:
    """Store a draft as a proposal that keeps the user's voxels. Return all voxels that drafts have added."""
    labels, drawn_slices = project.volumes.get_labels(key), _list_drawn_slices(project, key)
    series = project.cases.get_stored_series(key.case_id)
    planes = [
        plane for index in drawn_slices if (plane := series.get_image_info(index, key.phase_index).plane)
    ]
    planes += [
        plane
        for plane, section in marks.sections.items()
        if subtract_labels(section, labels).voxel_count < _MAX_LOST_FRACTION * section.voxel_count
    ]
    drawn_sections = [
        LabelVolume(labels.mask[z : z + 1], (index, *labels.offset[1:]))
        for index in drawn_slices
        if (z := index - labels.offset[0]) >= 0
    ]
    confirmed = [intersect_labels(mark, labels) for mark in (*marks.painted, *marks.sections.values())]
    foreground = reduce(unite_labels, (*drawn_sections, *confirmed), subtract_labels(labels, marks.drafted))
    erased = [subtract_labels(stroke, labels) for stroke in marks.erased]
    draft = compute_draft(volume, DraftInput(foreground, erased, planes))
    origin = OutlineOrigin(OutlineSource.DRAWN)
    project.volumes.put(
        key, VolumeSegmentation(draft, ReviewStatus.PROPOSED, origin, edited=True, drawn_slices=drawn_slices)
    )
    return unite_labels(marks.drafted, subtract_labels(draft, foreground))


def _list_drawn_slices(project: Project, key: VolumeKey) -> tuple[int, ...]:
    if record := project.volumes.get_record(key):
        return () if record.status is ReviewStatus.REJECTED else record.drawn_slices
    outlines = project.outlines.get_for_series(key.structure_id, key.case_id)
    return tuple(
        sorted(
            slice_index
            for (slice_index, phase_index), outline in outlines.items()
            if phase_index == key.phase_index and outline.status is not ReviewStatus.REJECTED
        )
    )
