"""The inputs of all measurements: a series, its structures' outlines and the user's options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from wormtrail.core.geometry.arrays import Point
from wormtrail.core.geometry.editing.regions import compute_enclosed_area, compute_intersection_area
from wormtrail.core.measure.quantities import format_index_ranges
from wormtrail.core.measure.slice_limits import NO_LIMITS, SliceLimits, VentricleLimits
from wormtrail.core.model.notes import list_outline_notes, merge_notes
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.outline_voxels import compute_pixel_box, rasterize_in_box
from wormtrail.core.model.role import StructureRole, infer_role
from wormtrail.core.model.series import ImageIndex, Outlined, Series

# Areas are cached because a cine has hundreds of outlines, and an edit changes only one.
_area_cache: WeakKeyDictionary[Outline, float] = WeakKeyDictionary()


class SourceState(Enum):
    """Whether the image files still match the identities that a project recorded."""

    UNCHANGED = auto()
    CHANGED = auto()
    MISSING = auto()

    @property
    def note(self) -> str:
        """The caveat for all measurements derived from the image files. Empty if they are unchanged."""
        return _SOURCE_NOTES.get(self, "")


_SOURCE_NOTES = {
    SourceState.CHANGED: (
        "The image files have changed since they were outlined. The numbers use the earlier geometry."
    ),
    SourceState.MISSING: "The image files are missing. The numbers use the geometry that the project stored.",
}


@dataclass(frozen=True)
class MeasurementOptions:
    """The user's options for one case. Projects store them, so a new field needs a default."""

    excluded_slices: frozenset[int] = frozenset()
    end_diastole: int | None = None
    """A phase index. None selects the phase of maximum volume."""
    end_systole: int | None = None
    """A phase index. None selects the phase of minimum volume."""
    cardiac: tuple[Point, Point] | None = None
    """The endpoints of a manually placed diameter, in pixels. `thoracic` has the same format."""
    thoracic: tuple[Point, Point] | None = None
    projection: str = ""
    """Used if the header has no ViewPosition."""
    left_limits: VentricleLimits = NO_LIMITS
    """The basal and apical limits of the left ventricle. `right_limits` are those of the right."""
    right_limits: VentricleLimits = NO_LIMITS
    height_cm: float | None = None
    """Overrides the header's value, like `weight_kg` and `heart_rate_bpm`."""
    weight_kg: float | None = None
    heart_rate_bpm: float | None = None

    @property
    def has_limits(self) -> bool:
        return self.left_limits.is_set or self.right_limits.is_set


@dataclass(frozen=True, eq=False)
class MeasuredStructure:
    """One structure of a `MeasurementInput`."""

    name: str
    role: StructureRole
    outlines: Mapping[ImageIndex, Outline]
    """By (slice, phase). Rejected outlines are excluded."""
    color: str = ""
    rejected_indices: frozenset[ImageIndex] = frozenset()
    notes: tuple[str, ...] = ()
    """Caveats from the import."""
    limits: VentricleLimits = NO_LIMITS
    """Assigned by `apply_slice_limits`, like `systolic_phases`."""
    systolic_phases: frozenset[int] = frozenset()
    """The phases to which `limits.systole` applies. `limits.diastole` applies to the others."""

    def get_limits(self, phase: int) -> SliceLimits:
        return self.limits.systole if phase in self.systolic_phases else self.limits.diastole

    @classmethod
    def from_outlined(cls, outlined: Outlined, role: StructureRole | None = None) -> Self:
        """Convert `outlined`. If `role` is None, it is inferred from the name."""
        rejected_indices = frozenset(
            index for index, outline in outlined.outlines.items() if outline.status is ReviewStatus.REJECTED
        )
        return cls(
            outlined.name,
            role or infer_role(outlined.name),
            outlined.active_outlines,
            outlined.color,
            rejected_indices,
            outlined.notes,
        )


@dataclass(frozen=True, eq=False)
class MeasurementInput:
    series: Series
    structures: tuple[MeasuredStructure, ...]
    options: MeasurementOptions = field(default_factory=MeasurementOptions)
    source_state: SourceState = SourceState.UNCHANGED
    are_ends_confirmed: bool = False
    """Whether the user confirmed the ends of all ventricles, for outline files, which store no limits."""

    def list_notes(self, *structures: MeasuredStructure) -> list[str]:
        """Return the caveats on the files, the series and `structures`, which every output must show."""
        notes = [self.source_state.note, *self.series.notes]
        for structure in structures:
            outlines = self.get_reported_outlines(structure)
            notes += structure.notes
            notes += (self._locate_note(note, outlines) for note in list_outline_notes(outlines.values()))
        return list(merge_notes(notes))

    def _locate_note(self, note: str, outlines: Mapping[ImageIndex, Outline]) -> str:
        """Prefix `note` with its slices if it is the review reason of only some slices of `outlines`."""
        slice_indices = {
            z
            for (z, _), outline in outlines.items()
            if outline.status is ReviewStatus.NEEDS_REVIEW and outline.reason == note
        }
        if not slice_indices or slice_indices == {z for z, _ in outlines}:
            return note
        return f"{format_index_ranges('Slice', slice_indices)}: {note}"

    def get_reported_outlines(self, structure: MeasuredStructure) -> Mapping[ImageIndex, Outline]:
        """Return the outlines that determine the status, the notes and the key image of `structure`.

        For a ventricle, these are within its limits, and in end-diastole and end-systole if the user selected
        both. If that leaves none, all outlines are returned.
        """
        phases = self.options.end_diastole, self.options.end_systole
        has_fixed_phases = None not in phases and structure.role in (StructureRole.CAVITY, StructureRole.WALL)
        outlines = {
            (z, phase): outline
            for (z, phase), outline in structure.outlines.items()
            if z in structure.get_limits(phase) and (phase in phases or not has_fixed_phases)
        }
        return outlines or structure.outlines

    def is_included(self, structure: MeasuredStructure, index: ImageIndex) -> bool:
        """Return whether the image at `index` is within the limits of `structure` and not excluded."""
        z, phase = index
        return z not in self.options.excluded_slices and z in structure.get_limits(phase)

    def get_included_outlines(self, structure: MeasuredStructure, phase: int) -> dict[int, Outline]:
        """Return the outlines of `structure` in `phase` by slice index, if `is_included` holds."""
        return {
            z: outline
            for (z, outline_phase), outline in sorted(structure.outlines.items())
            if outline_phase == phase and self.is_included(structure, (z, phase))
        }

    def find_structure(self, name: str) -> MeasuredStructure | None:
        return next((structure for structure in self.structures if structure.name == name), None)

    def get_structures_with_role(self, role: StructureRole) -> list[MeasuredStructure]:
        """Return the structures that have `role` and at least one outline."""
        return [structure for structure in self.structures if structure.role is role and structure.outlines]


def compute_pixel_area(outline: Outline) -> float:
    """Return the cached area in square pixels: a count if `outline` is voxel-based, else a polygon's area."""
    if outline not in _area_cache:
        _area_cache[outline] = (
            float(np.count_nonzero(rasterize_in_box(outline, compute_pixel_box(outline))))
            if outline.is_voxel_based
            else compute_enclosed_area(outline.contours)
        )
    return _area_cache[outline]


def compute_overlap_area(outline: Outline, other: Outline) -> float:
    """Return the area of `outline` inside `other`, in the square pixels of `compute_pixel_area`."""
    if not outline.is_voxel_based:
        return compute_intersection_area(outline.contours, other.contours)
    box = compute_pixel_box(outline)
    return float(np.count_nonzero(rasterize_in_box(outline, box) & rasterize_in_box(other, box)))
