"""Operations on one structure's outlines across a series, each as one undo step."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.model.image import ImageIdentity
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.project.measurement import build_measurement_input, get_measurement_options
from wormtrail.core.project.nesting import is_user_owned
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.project import Project
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import OutlineKey, Place, RecordType, VolumeKey

_DERIVED_SOURCES = (OutlineSource.PROPAGATED, OutlineSource.INTERPOLATED)
# The radius that a correction affects, in slices. In a cine, it includes all phases of those slices.
_CINE_CORRECTION_RADIUS = 1
_STACK_CORRECTION_RADIUS = 5


@dataclass(frozen=True)
class ImageRange:
    """A range of slices and phases of a series."""

    slices: range
    phases: range

    def __contains__(self, index: ImageIndex) -> bool:
        return index[0] in self.slices and index[1] in self.phases


@dataclass(frozen=True)
class OutlineStack:
    """The outlines of one structure in one case."""

    project: Project
    structure_id: str
    case_id: str

    def replace_project(self, working_copy: Project) -> OutlineStack:
        return replace(self, project=working_copy)

    @property
    def exists(self) -> bool:
        return self.structure_id in self.project.structures and self.case_id in self.project.cases

    @property
    def outlines(self) -> dict[ImageIndex, Outline]:
        return self.project.outlines.get_for_series(self.structure_id, self.case_id)

    @property
    def active_outlines(self) -> dict[ImageIndex, Outline]:
        return {
            index: outline
            for index, outline in self.outlines.items()
            if outline.status is not ReviewStatus.REJECTED
        }

    def is_segmented_in_3d(self, phase_index: int) -> bool:
        """Return whether the phase has a volume model's result, which 2D propagation would only degrade."""
        record = self.project.volumes.get_record(VolumeKey(self.structure_id, self.case_id, phase_index))
        return (
            record is not None
            and record.status is not ReviewStatus.REJECTED
            and record.origin.source is OutlineSource.SEGMENTED
            and self.project.priors.has_volume_model(self.structure_id)
        )

    def get_anchors(
        self, image_range: ImageRange, current_index: ImageIndex | None = None
    ) -> dict[ImageIndex, tuple[Contour, ...]]:
        """Return the contours of each outline in `image_range` that propagation starts from.

        These are the user-owned, voxel-based and clicked outlines, and the underived proposal at
        `current_index`. If there are none, falls back to all underived outlines, and then to the outline at
        `current_index`.
        """
        candidates = {
            index: outline
            for index, outline in self.active_outlines.items()
            if index in image_range and not is_derived(outline)
        }
        anchor_indices = [
            index
            for index, outline in candidates.items()
            if is_user_owned(outline)
            or outline.is_voxel_based
            or outline.origin.click
            or index == current_index
        ]
        return self.get_contours_at(
            anchor_indices
            or list(candidates)
            or ([current_index] if current_index and current_index in image_range else [])
        )

    def get_contours_at(self, indices: Iterable[ImageIndex]) -> dict[ImageIndex, tuple[Contour, ...]]:
        """Return the contours at each of `indices` that has an outline that is not rejected."""
        active_outlines = self.active_outlines
        return {index: active_outlines[index].contours for index in indices if index in active_outlines}

    def get_range_around(self, corrected_indices: Collection[ImageIndex]) -> ImageRange:
        """Return the range of images to propagate again after a correction at `corrected_indices`."""
        series = self.project.cases.get_stored_series(self.case_id)
        radius = _CINE_CORRECTION_RADIUS if series.phase_count > 1 else _STACK_CORRECTION_RADIUS
        slices = [slice_index for slice_index, _ in corrected_indices]
        return ImageRange(
            range(max(min(slices) - radius, 0), min(max(slices) + radius + 1, series.slice_count)),
            range(series.phase_count),
        )

    def get_propagated_indices(self, image_range: ImageRange) -> set[ImageIndex]:
        """Return the indices of the propagated proposals, which a later propagation may replace or delete."""
        return self._find_derived_indices(image_range, OutlineSource.PROPAGATED)

    def store_proposals(
        self,
        proposals: Mapping[ImageIndex, tuple[Outline, ImageIdentity]],
        obsolete_indices: Iterable[ImageIndex] = (),
    ) -> int:
        """Delete the outlines at `obsolete_indices`, store `proposals`, and return the number stored.

        A proposal replaces neither a user-owned outline nor a rejected one.
        """
        outlines = self.project.outlines
        stored_count = 0
        with self.project.step("Propagate"):
            for index in obsolete_indices:
                outlines.delete(*self._get_outline_key(index))
            for index, (outline, identity) in proposals.items():
                key = self._get_outline_key(index)
                if (
                    old_outline := outlines.get(*key)
                ) is None or old_outline.status is not ReviewStatus.REJECTED:
                    self.project.cases.record_image_identity(key.place, identity)
                    stored_count += outlines.propose(*key, outline)
        return stored_count

    def interpolate_gaps(self, image_range: ImageRange) -> int:
        """Interpolate between outlined slices, or frames of a clip. Return the number of images filled."""
        series = self.project.cases.get_stored_series(self.case_id)
        sequences = [
            [(slice_index, phase) for slice_index in image_range.slices] for phase in image_range.phases
        ]
        sequences = sequences if series.slice_count > 1 else [[(0, phase) for phase in image_range.phases]]
        stale_indices = self._find_derived_indices(image_range, OutlineSource.INTERPOLATED)
        keyframes = {
            index: outline for index, outline in self.active_outlines.items() if index not in stale_indices
        }
        with self.project.step("Interpolate"):
            stored_count = sum(
                self.project.outlines.propose(*self._get_outline_key(index), outline)
                for sequence in sequences
                for index, outline in _interpolate_sequence(series, sequence, keyframes)
            )
        if not stored_count:
            raise WormtrailError(
                "There is nothing to fill. Interpolation needs two outlined images with a gap."
            )
        return stored_count

    def find_indices_beyond_limits(self) -> set[ImageIndex]:
        """Return the indices of the outlines beyond the basal and apical limits of their ventricle."""
        if not get_measurement_options(self.project, self.case_id).has_limits:
            return set()
        name = self.project.structures[self.structure_id].name
        structure = build_measurement_input(self.project, self.case_id).find_structure(name)
        assert structure
        return {(z, phase) for z, phase in structure.outlines if z not in structure.get_limits(phase)}

    def list_indices_with_status(self, *statuses: ReviewStatus) -> list[ImageIndex]:
        """Return the sorted indices of outlines with one of `statuses`, except excluded ones."""
        excluded = get_measurement_options(self.project, self.case_id).excluded_slices
        limited_indices = self.find_indices_beyond_limits()
        return sorted(
            index
            for index, outline in self.outlines.items()
            if outline.status in statuses and index[0] not in excluded and index not in limited_indices
        )

    def accept_proposals(self, image_range: ImageRange, *, include_needs_review: bool = False) -> int:
        """Accept the proposals in `image_range`, and return their count.

        They are not added as examples, because one series would dominate the training set.
        """
        statuses = UNREVIEWED_STATUSES if include_needs_review else (ReviewStatus.PROPOSED,)
        indices = [index for index in self.list_indices_with_status(*statuses) if index in image_range]
        with self.project.step("Accept the proposals"):
            for index in indices:
                self.project.outlines.accept(*self._get_outline_key(index), as_example=False)
        return len(indices)

    def reject_proposals(self, image_range: ImageRange) -> None:
        with self.project.step("Reject the proposals"):
            for index, outline in self.outlines.items():
                if (
                    index in image_range
                    and outline.status in UNREVIEWED_STATUSES
                    and not is_user_owned(outline)
                ):
                    self.project.outlines.reject(*self._get_outline_key(index))

    def _find_derived_indices(self, image_range: ImageRange, source: OutlineSource) -> set[ImageIndex]:
        outlines = self.outlines.items()
        return {
            index
            for index, outline in outlines
            if index in image_range and is_derived(outline) and outline.origin.source is source
        }

    def _get_outline_key(self, index: ImageIndex) -> OutlineKey:
        return OutlineKey(self.structure_id, Place(self.case_id, *index))


def _interpolate_sequence(
    series: Series, sequence: list[ImageIndex], keyframes: Mapping[ImageIndex, Outline]
) -> Iterator[tuple[ImageIndex, Outline]]:
    from wormtrail.core.geometry.interpolation import interpolate_outlines  # slow to import

    slice_positions = series.slice_positions if series.slice_count > 1 else None
    positions = {
        index: slice_positions[index[0]] if slice_positions else sequence_index
        for sequence_index, index in enumerate(sequence)
    }
    for first, last in pairwise(index for index in sequence if index in keyframes):
        if gap := [
            (slice_index, phase)
            for slice_index, phase in sequence
            if first < (slice_index, phase) < last and series.grid[slice_index][phase]
        ]:
            fractions = [
                (positions[index] - positions[first]) / (positions[last] - positions[first]) for index in gap
            ]
            shapes = interpolate_outlines(keyframes[first].contours, keyframes[last].contours, fractions)
            for index, contours in zip(gap, shapes, strict=True):
                if contours:
                    yield (
                        index,
                        Outline(contours, ReviewStatus.PROPOSED, OutlineOrigin(OutlineSource.INTERPOLATED)),
                    )


def is_derived(outline: Outline) -> bool:
    """Return whether `outline` is a propagated or interpolated proposal that the user has not edited."""
    return (
        outline.origin.source in _DERIVED_SOURCES
        and outline.status in UNREVIEWED_STATUSES
        and not outline.edited
    )


def find_corrected_outlines(project: Project, change: ChangeSet) -> list[OutlineKey]:
    """Return the keys of the outlines that the user drew or reshaped in `change`.

    A change that affects several images or a label volume is not a correction.
    """
    if change.previous_values is None or change.volume_keys or len(change.places) > 1:
        return []
    corrected_keys = []
    for key in change.outline_keys:
        old_outline, new_outline = change.previous_values[RecordType.OUTLINE, key], project.outlines.get(*key)
        if (
            new_outline
            and is_user_owned(new_outline)
            and (old_outline is None or not _has_same_contours(old_outline, new_outline))
        ):
            corrected_keys.append(key)
    return corrected_keys


def _has_same_contours(first: Outline, second: Outline) -> bool:
    return [contour.tobytes() for contour in first.contours] == [
        contour.tobytes() for contour in second.contours
    ]
