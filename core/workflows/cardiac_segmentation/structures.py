"""The structures of a project that hold the heart's parts: the source of a job, and its destination."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from wormtrail.core.geometry.arrays import Point
from wormtrail.core.model.outline import OutlineSource
from wormtrail.core.model.role import StructureRole, infer_role, is_right_ventricle_name
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.nesting import is_user_owned
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Structure
from wormtrail.core.project.stacks import ImageRange, OutlineStack
from wormtrail.core.workflows.cardiac_segmentation.job import (
    HeartOutlines,
    HeartPart,
    HeartPartInput,
    HeartSegmentationJob,
)

STEP_LABEL = "Segment the heart"
_ROLES = {
    HeartPart.ENDOCARDIUM: StructureRole.CAVITY,
    HeartPart.EPICARDIUM: StructureRole.WALL,
    HeartPart.RIGHT_VENTRICLE: StructureRole.CAVITY,
}
_DEFAULT_NAME_PATTERN = r"Structure \d+"


def find_heart_structures(project: Project, case_id: str) -> dict[HeartPart, str]:
    """Return the structure ID of each existing part. Of several, one with outlines or a prior is selected."""

    def rank_structure(structure: Structure) -> tuple[bool, bool]:
        has_outlines = bool(project.outlines.count_result_statuses(case_id, structure.id))
        return has_outlines, project.priors.get_record(structure.id) is not None

    structure_ids: dict[HeartPart, str] = {}
    for structure in sorted(project.structures.list_all(), key=rank_structure, reverse=True):
        if part := _classify_structure(structure):
            structure_ids.setdefault(part, structure.id)
    return structure_ids


def _classify_structure(structure: Structure) -> HeartPart | None:
    role, is_right = structure.role or infer_role(structure.name), is_right_ventricle_name(structure.name)
    if role is StructureRole.CAVITY:
        return HeartPart.RIGHT_VENTRICLE if is_right else HeartPart.ENDOCARDIUM
    return HeartPart.EPICARDIUM if role is StructureRole.WALL and not is_right else None


@dataclass(frozen=True)
class HeartStructures:
    """The heart in one case. `structure_ids` omits the parts that have no structure yet."""

    case_id: str
    structure_ids: Mapping[HeartPart, str]

    @classmethod
    def from_project(cls, project: Project, case_id: str, current_id: str | None = None) -> HeartStructures:
        """Find the parts. Without an endocardium, the unclassified structure `current_id` may serve as it.

        That requires an outline in the case, or that it is the only structure.
        """
        structure_ids = find_heart_structures(project, case_id)
        if current_id and HeartPart.ENDOCARDIUM not in structure_ids:
            current = project.structures[current_id]
            is_unclassified = current.role is None and infer_role(current.name) is StructureRole.NONE
            has_outlines = bool(project.outlines.count_result_statuses(case_id, current_id))
            is_unnamed = re.fullmatch(_DEFAULT_NAME_PATTERN, current.name) is not None
            if is_unclassified and (has_outlines or (is_unnamed and len(project.structures.list_all()) == 1)):
                structure_ids[HeartPart.ENDOCARDIUM] = current_id
        return cls(case_id, structure_ids)

    def create_job(
        self, project: Project, click: tuple[ImageIndex, Point] | None = None
    ) -> HeartSegmentationJob:
        """Return a job for the whole series, which starts from the anchors of each part and from `click`."""
        series = project.cases.get_stored_series(self.case_id)
        full_range = ImageRange(range(series.slice_count), range(series.phase_count))
        inputs = {}
        for part, stack in self._get_stacks(project).items():
            anchors = stack.get_anchors(full_range)
            if click and part is HeartPart.ENDOCARDIUM:
                # A click supersedes earlier clicks, which may have missed the cavity.
                outlines = stack.outlines
                anchors = {index: item for index, item in anchors.items() if is_user_owned(outlines[index])}
            inputs[part] = HeartPartInput(project.priors.create_snapshot(stack.structure_id), anchors)
        return HeartSegmentationJob(series, inputs, click)

    def create_extension_job(
        self, project: Project, image_range: ImageRange, structure_ids: Collection[str] | None = None
    ) -> HeartSegmentationJob:
        """Return a job for the empty images of `image_range`, in the outlined parts among `structure_ids`."""
        inputs, parts = {}, set()
        for part, stack in self._get_stacks(project).items():
            outlines = stack.active_outlines
            if outlines and (structure_ids is None or stack.structure_id in structure_ids):
                parts.add(part)
                if part is HeartPart.EPICARDIUM:
                    # Derived epicardia are no examples for a temporary prior.
                    outlines = {index: item for index, item in outlines.items() if is_user_owned(item)}
            anchors = {index: outline.contours for index, outline in outlines.items()}
            inputs[part] = HeartPartInput(project.priors.create_snapshot(stack.structure_id), anchors)
        series = project.cases.get_stored_series(self.case_id)
        return HeartSegmentationJob(series, inputs, required_range=image_range, parts=frozenset(parts))

    def store_outlines(
        self, project: Project, job: HeartSegmentationJob, outlines: HeartOutlines
    ) -> HeartStructures:
        """Store the proposals of `job` in one undo step, and return the structures, including new ones.

        User-owned and rejected outlines are never replaced, and an extension replaces no outline at all.
        """
        with project.step(STEP_LABEL):
            heart = self if job.required_range else self._create_structures(project)
            stacks = heart._get_stacks(project)
            if not job.required_range:
                for part, stack in stacks.items():
                    stack.store_proposals({}, _list_obsolete_indices(stack, job, part))
            # The epicardium is first, because nesting clips an inner proposal to the outer one.
            for part in sorted(stacks, key=lambda part: part is not HeartPart.EPICARDIUM):
                skipped_indices = set(stacks[part].outlines) if job.required_range else set()
                if part is HeartPart.EPICARDIUM and (cavity := stacks.get(HeartPart.ENDOCARDIUM)):
                    # A wall around a rejected cavity would count entirely as myocardium.
                    skipped_indices |= cavity.outlines.keys() - cavity.active_outlines.keys()
                stacks[part].store_proposals(
                    {
                        index: (outline, job.series.image(*index).identity)
                        for index, outline in outlines[part].items()
                        if index not in skipped_indices
                    }
                )
        return heart

    def _get_stacks(self, project: Project) -> dict[HeartPart, OutlineStack]:
        return {
            part: OutlineStack(project, structure_id, self.case_id)
            for part, structure_id in self.structure_ids.items()
            if structure_id in project.structures
        }

    def _create_structures(self, project: Project) -> HeartStructures:
        structures = project.structures
        ids = {part: stack.structure_id for part, stack in self._get_stacks(project).items()}
        is_wall_new = HeartPart.EPICARDIUM not in ids
        for part in HeartPart:
            # If a structure with another role has the part's name, a default name is used.
            name = "" if structures.find_by_name(part.value) else part.value
            if part not in ids:
                ids[part] = structures.add(name)
            elif name and re.fullmatch(_DEFAULT_NAME_PATTERN, structures[ids[part]].name):
                structures.update(ids[part], name=name)
            structures.update(ids[part], role=_ROLES[part])
        if is_wall_new and structures[ids[HeartPart.ENDOCARDIUM]].parent_id is None:
            structures.update(ids[HeartPart.ENDOCARDIUM], parent_id=ids[HeartPart.EPICARDIUM])
        return HeartStructures(self.case_id, ids)


def _list_obsolete_indices(
    stack: OutlineStack, job: HeartSegmentationJob, part: HeartPart
) -> list[ImageIndex]:
    """Return the indices of the earlier automatic proposals that `job` did not start from."""
    anchors = job.inputs.get(part, HeartPartInput()).anchors
    return [
        index
        for index, outline in stack.outlines.items()
        if index not in anchors
        and outline.status in UNREVIEWED_STATUSES
        and outline.origin.source in (OutlineSource.PROPAGATED, OutlineSource.SEGMENTED)
        and not (is_user_owned(outline) or outline.is_voxel_based)
    ]
