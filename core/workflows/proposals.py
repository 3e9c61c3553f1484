"""Proposing outlines without a click, for the structures of a project that have a prior."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial

from wormtrail.core.model.image import Image, ImageIdentity
from wormtrail.core.model.modality import is_modality_mismatch
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.segmentation import VolumeSegmentation
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.model.volume import Volume, is_volume
from wormtrail.core.progress import ProgressCallback, iter_with_progress
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import OutlineKey, Place, VolumeKey
from wormtrail.core.project.stacks import ImageRange, OutlineStack
from wormtrail.core.workflows.propagation import PropagationJob
from wormtrail.core.workflows.segmentation import SegmentationJob, SegmentationOutcome
from wormtrail.core.workflows.volume_segmentation import VolumeSegmentationJob, VolumeSegmentationOutcome

type ProposalJobs = Mapping[OutlineKey, SegmentationJob | VolumeSegmentationJob]
type ProposalOutcomes = Mapping[OutlineKey, SegmentationOutcome | VolumeSegmentationOutcome]


def matches_modality(project: Project, structure_id: str, modality: str) -> bool:
    """Return False only if all of the structure's examples are known to have another modality."""
    case_ids = {example.key.place.case for example in project.examples.list_included(structure_id)}
    example_modalities = (project.cases[case_id].metadata.modality for case_id in case_ids)
    return not is_modality_mismatch(modality, example_modalities)


def list_proposable_structures(project: Project, modality: str) -> list[str]:
    """Return the ids of the structures that have a prior for images of `modality`."""
    return [
        structure.id
        for structure in project.structures.list_all()
        if project.priors.get_record(structure.id) and matches_modality(project, structure.id, modality)
    ]


def create_proposal_jobs(
    project: Project, place: Place, image: Image, structure_ids: Iterable[str]
) -> ProposalJobs:
    """Return a job with the default settings for each structure.

    It segments the whole volume if the prior can, and the structure has no outline in that volume yet.
    """
    series = project.cases.get_stored_series(place.case)
    load_volume = cache(partial(Volume.from_series, series, place.phase))
    jobs: dict[OutlineKey, SegmentationJob | VolumeSegmentationJob] = {}
    for structure_id in structure_ids:
        key, prior = OutlineKey(structure_id, place), project.priors.create_snapshot(structure_id)
        if (
            project.priors.has_volume_model(structure_id)
            and is_volume(series)
            and _is_volume_empty(project, key)
        ):
            jobs[key] = VolumeSegmentationJob(load_volume, prior)
        elif key.volume_key not in project.volumes:
            jobs[key] = SegmentationJob(image, prior)
    return jobs


def _is_volume_empty(project: Project, key: OutlineKey) -> bool:
    outlines = project.outlines.get_for_series(key.structure_id, key.place.case)
    return all(phase != key.place.phase for _, phase in outlines)


def run_proposal_jobs(jobs: ProposalJobs, raise_if_cancelled: Callable[[], None]) -> ProposalOutcomes:
    return {key: job.run(raise_if_cancelled) for key, job in jobs.items()}


def discard_stale_outcomes(project: Project, outcomes: ProposalOutcomes) -> ProposalOutcomes:
    """Drop the outcomes whose structure or case was deleted, or that received an outline, while the jobs ran.

    Any existing outline, including a rejected one, is the user's decision.
    """
    return {
        key: outcome
        for key, outcome in outcomes.items()
        if project.contains_key(key)
        and project.outlines.get(*key) is None
        and key.volume_key not in project.volumes
        and (isinstance(outcome, SegmentationOutcome) or _is_volume_empty(project, key))
    }


def store_proposals(project: Project, outcomes: ProposalOutcomes, *, undoable: bool) -> None:
    """Store the successful outcomes that are not stale, as one step."""
    with project.step("Find all structures", undoable=undoable):
        for key, outcome in discard_stale_outcomes(project, outcomes).items():
            if outcome.error:
                continue
            if isinstance(outcome, VolumeSegmentationOutcome):
                project.volumes.propose(key.volume_key, outcome.get_result())
            else:
                project.outlines.propose(*key, outcome.to_outline())


@dataclass(frozen=True, eq=False)
class SeriesProposalJob:
    """Extends a structure's proposals to its whole series: by the volume model, or else by propagation."""

    stack: OutlineStack
    initial_outlines: Mapping[ImageIndex, Outline]
    volume_jobs: Mapping[VolumeKey, VolumeSegmentationJob]
    propagation_job: PropagationJob | None

    @classmethod
    def from_stack(cls, stack: OutlineStack) -> SeriesProposalJob:
        series = stack.project.cases.get_stored_series(stack.case_id)
        prior, outlines = stack.project.priors.create_snapshot(stack.structure_id), stack.outlines
        phases, outlined_phases = range(series.phase_count), {phase for _, phase in outlines}
        if any(map(stack.is_segmented_in_3d, outlined_phases)):
            volume_jobs = {
                VolumeKey(stack.structure_id, stack.case_id, phase): VolumeSegmentationJob(
                    partial(Volume.from_series, series, phase), prior
                )
                for phase in phases
                if phase not in outlined_phases
            }
            return cls(stack, outlines, volume_jobs, None)
        anchors = stack.get_anchors(ImageRange(range(series.slice_count), phases))
        return cls(stack, outlines, {}, PropagationJob(series, anchors, prior))

    def run(self, progress: ProgressCallback, raise_if_cancelled: Callable[[], None]) -> SeriesProposals:
        """Segment the remaining images. Safe in any thread. A phase whose segmentation fails is omitted."""
        volumes = {
            key: result
            for key, job in iter_with_progress(self.volume_jobs.items(), progress, "Segmenting")
            if (result := job.run(raise_if_cancelled).result)
        }
        outlines = {}
        if job := self.propagation_job:
            for index, outline in job.iter_outlines(progress):
                outlines[index] = outline, job.series.image(*index).identity
        return SeriesProposals(outlines, volumes)

    @property
    def is_stale(self) -> bool:
        """Whether the structure's outlines in the case have changed since the job was created."""
        return not self.stack.exists or self.stack.outlines != self.initial_outlines


@dataclass(frozen=True, eq=False)
class SeriesProposals:
    """The output of a `SeriesProposalJob`."""

    outlines: Mapping[ImageIndex, tuple[Outline, ImageIdentity]]
    volumes: Mapping[VolumeKey, VolumeSegmentation]

    def store_in(self, stack: OutlineStack) -> None:
        stack.store_proposals(self.outlines)
        for key, segmentation in self.volumes.items():
            stack.project.volumes.propose(key, segmentation)
