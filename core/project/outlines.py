"""The outlines of a project, and the rules for replacing them."""

import getpass
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, Mask
from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.cases import CaseRepository
from wormtrail.core.project.examples import ExampleRepository
from wormtrail.core.project.label_blocks import decode_block
from wormtrail.core.project.nesting import enforce_nesting, is_user_owned
from wormtrail.core.project.record_store import RecordStore
from wormtrail.core.project.records import OutlineKey, Place, VolumeKey
from wormtrail.core.project.sources import SourceReader
from wormtrail.core.project.structures import StructureRepository
from wormtrail.core.project.volume_writer import VolumeWriter

UNREVIEWED_STATUSES = (ReviewStatus.PROPOSED, ReviewStatus.NEEDS_REVIEW)


class OutlineRepository:
    """The outlines of a project, by structure ID and place. `author` is recorded on each change.

    The outlines of a label volume are derived from its voxels. Changing one changes the voxels of its slice,
    and accepting or rejecting one applies to all.
    """

    def __init__(
        self,
        store: RecordStore,
        sources: SourceReader,
        volume_writer: VolumeWriter,
        cases: CaseRepository,
        structures: StructureRepository,
        examples: ExampleRepository,
    ) -> None:
        self._store, self._cases, self._structures, self._examples = store, cases, structures, examples
        self._table, self._sources, self._volume_writer = store.outlines, sources, volume_writer
        self.author = _get_login_name()

    def __len__(self) -> int:
        return len(self._table.records) + sum(
            len(record.block_ids) for record in self._store.volumes.records.values()
        )

    def get(self, structure_id: str, place: Place) -> Outline | None:
        return self._sources.get_outline(OutlineKey(structure_id, place))

    def get_for_image(self, place: Place) -> dict[str, Outline]:
        """Return the outlines at `place` by structure ID, in structure order."""
        return {
            structure.id: outline
            for structure in self._structures.list_all()
            if (outline := self.get(structure.id, place))
        }

    def get_for_series(self, structure_id: str, case_id: str) -> dict[ImageIndex, Outline]:
        return self._sources.get_series_outlines(structure_id, case_id)

    def statuses(self) -> dict[tuple[str, str], Counter[ReviewStatus]]:
        """Return the outline count per status, by (structure ID, case ID). Empty pairs are omitted."""
        counts: dict[tuple[str, str], Counter[ReviewStatus]] = defaultdict(Counter)
        for (structure_id, place), outline in self._table.records.items():
            counts[structure_id, place.case][outline.status] += 1
        for key, record in self._store.volumes.records.items():
            counts[key.structure_id, key.case_id][record.status] += len(record.block_ids)
        return dict(counts)

    def count_case_statuses(self, case_id: str) -> Counter[ReviewStatus]:
        counts = Counter[ReviewStatus]()
        for structure in self._structures.list_all():
            counts.update(
                outline.status for outline in self._table.get_group((structure.id, case_id)).values()
            )
            for record in self._store.volumes.get_group((structure.id, case_id)).values():
                counts[record.status] += len(record.block_ids)
        return counts

    def count_result_statuses(self, case_id: str, structure_id: str | None = None) -> Counter[ReviewStatus]:
        """Count the units of review: outlines and whole label volumes. By default, of all structures."""
        structure_ids = [structure_id] if structure_id else self._store.structures.records
        return Counter(
            item.status
            for group_id in structure_ids
            for table in (self._table, self._store.volumes)
            for item in table.get_group((group_id, case_id)).values()
        )

    def count_for_structure(self, structure_id: str) -> int:
        return sum(key.structure_id == structure_id for key in self._table.records) + sum(
            len(record.block_ids)
            for key, record in self._store.volumes.records.items()
            if key.structure_id == structure_id
        )

    def is_protected(self, structure_id: str, place: Place) -> bool:
        """Return whether the outline at `place` is user-owned, so that no proposal may replace it."""
        outline = self.get(structure_id, place)
        return outline is not None and is_user_owned(outline)

    def propose(self, structure_id: str, place: Place, outline: Outline) -> bool:
        """Store the unreviewed `outline` unless `place` is protected. Return whether it was stored."""
        if outline.status not in UNREVIEWED_STATUSES:
            raise WormtrailError(t"A proposal cannot have status={outline.status}: only the user can set it.")
        if self.is_protected(structure_id, place):
            return False
        with self._store.begin_step("Segment"):
            self.put(structure_id, place, outline)
        return True

    def draw(self, structure_id: str, place: Place, contours: Iterable[Contour]) -> None:
        """Store user-drawn `contours` as an accepted outline, replacing any existing one."""
        with self._store.begin_step("Draw"):
            self.put(
                structure_id,
                place,
                Outline(tuple(contours), ReviewStatus.ACCEPTED, OutlineOrigin(OutlineSource.DRAWN)),
            )
            # Drawing one slice does not qualify its label volume as a training example.
            if OutlineKey(structure_id, place).volume_key not in self._store.volumes.records:
                self._add_example_if_requested(structure_id, place, None)

    def edit(self, structure_id: str, place: Place, contours: Iterable[Contour]) -> None:
        """Replace the contours, preserving status and origin. Empty `contours` delete the outline."""
        edited = _replace_by_edit(self._require_outline(structure_id, place), tuple(contours))
        with self._store.begin_step("Edit outline"):
            self.put(structure_id, place, edited)

    def get_mask(self, structure_id: str, place: Place) -> Mask:
        """Return the pixels of the outline at `place`, which are empty if it is missing or rejected."""
        outline, shape = self.get(structure_id, place), self._cases.get_stored_series(place.case).shape
        if outline is None or outline.status is ReviewStatus.REJECTED:
            return np.zeros(shape, np.bool_)
        return rasterise(outline.contours, shape)

    def edit_mask(self, structure_id: str, place: Place, mask: Mask, label: str = "Edit pixels") -> None:
        """Replace the pixels by the user's `mask` of the whole image, as a voxel-based outline.

        Status and origin are preserved. If `place` had no outline, the result is accepted.
        """
        if np.array_equal(mask, self.get_mask(structure_id, place)):
            return
        original = self.get(structure_id, place)
        if original is None or original.status is ReviewStatus.REJECTED:
            original = Outline((), ReviewStatus.ACCEPTED, OutlineOrigin(OutlineSource.DRAWN))
        with self._store.begin_step(label):
            self.put(structure_id, place, _replace_by_edit(original, trace(mask), is_voxel_based=True))

    def accept(self, structure_id: str, place: Place, *, as_example: bool | None = None) -> None:
        """Accept the outline, and add it as an example if `as_example` is true.

        None uses the structure's `auto_add_examples`.
        """
        with self._store.begin_step("Accept"):
            self._set_status(structure_id, place, ReviewStatus.ACCEPTED)
            self._add_example_if_requested(structure_id, place, as_example)

    def reject(self, structure_id: str, place: Place) -> None:
        with self._store.begin_step("Reject"):
            self._set_status(structure_id, place, ReviewStatus.REJECTED)

    def delete(self, structure_id: str, place: Place) -> None:
        with self._store.begin_step("Delete outline"):
            self.put(structure_id, place, None)

    def put(self, structure_id: str, place: Place, outline: Outline | None) -> None:
        """Store `outline`, or delete it if None, even if `place` is protected. For user actions only.

        Fills in a missing author and time, and reshapes this or another outline if nesting requires it.
        """
        with self._store.begin_step("Change outline"):
            self._store_outline(self._structures[structure_id].id, place, outline)
            if outline:
                self._enforce_nesting(place, structure_id)

    def nest_structure(self, inner_id: str, outer_id: str | None) -> int:
        """Make `outer_id` the parent of `inner_id`, and return the number of outlines changed to fit."""
        with self._store.begin_step("Keep inside"):
            self._structures.update(inner_id, parent_id=outer_id)
            places = [key.place for key in self._table.records if key.structure_id == inner_id]
            changed_count = sum(self._enforce_nesting(place, inner_id) for place in places)
            for key, record in list(self._store.volumes.records.items()):
                if key.structure_id == inner_id:
                    changed_count += self.enforce_volume_nesting(key, record.block_ids)
            return changed_count

    def enforce_volume_nesting(self, key: VolumeKey, slice_indices: Iterable[int]) -> int:
        """Enforce nesting on `slice_indices` after `key` changed. Return the number of outlines changed."""
        violating_indices = sorted(set(self._iter_nesting_violations(key, set(slice_indices))))
        return sum(
            self._enforce_nesting(key.get_place(index), key.structure_id) for index in violating_indices
        )

    def _iter_nesting_violations(self, key: VolumeKey, slice_indices: set[int]) -> Iterator[int]:
        """Compare voxels, so that only the slices that must change are traced."""
        for structure in self._structures.list_all():
            if not structure.parent_id or key.structure_id not in (structure.id, structure.parent_id):
                continue
            inner_blocks = self._sources.get_active_blocks(key._replace(structure_id=structure.id))
            outer_blocks = self._sources.get_active_blocks(key._replace(structure_id=structure.parent_id))
            for index in slice_indices & inner_blocks.keys() & outer_blocks.keys():
                inner, outer = decode_block(inner_blocks[index]), decode_block(outer_blocks[index])
                if (inner.mask & ~outer.extract_box(inner.box)).any() and _exceeds_filled_mask(inner, outer):
                    yield index

    def _enforce_nesting(self, place: Place, last_edited_id: str) -> int:
        changed = enforce_nesting(self._structures.list_all(), self.get_for_image(place), last_edited_id)
        for structure_id, outline in changed.items():
            self._store_outline(structure_id, place, outline)
        return len(changed)

    def _store_outline(self, structure_id: str, place: Place, outline: Outline | None) -> None:
        if outline:
            self._cases.record_image_identity(place)
            outline = replace(
                outline,
                contours=_freeze_contours(outline.contours),
                author=outline.author or self.author,
                modified_at=(outline.modified_at or datetime.now(UTC)).astimezone(UTC),
            )
        key = OutlineKey(structure_id, place)
        if self._volume_writer.should_store_as_voxels(key, outline):
            self._volume_writer.write_slice(key, outline, outline.author if outline else self.author)
            return
        if rejected_record := self._store.volumes.records.get(key.volume_key):
            self._volume_writer.write_volume(key.volume_key, rejected_record, {})
        self._table.put(key, outline)
        self._examples.sync_with_outline(key)

    def _require_outline(self, structure_id: str, place: Place) -> Outline:
        outline = self.get(structure_id, place)
        if outline is None:
            raise WormtrailError(
                t'There is no outline of "{self._structures[structure_id].name}" on this image.'
            )
        return outline

    def _set_status(self, structure_id: str, place: Place, status: ReviewStatus) -> None:
        outline = self._require_outline(structure_id, place)
        if outline.status is status:
            return
        volume_key = OutlineKey(structure_id, place).volume_key
        if record := self._store.volumes.records.get(volume_key):
            reviewed = replace(record, status=status, author=self.author, modified_at=None)
            self._volume_writer.write_volume(volume_key, reviewed, self._sources.get_record_blocks(record))
            self.enforce_volume_nesting(volume_key, record.block_ids)
        else:
            self.put(structure_id, place, replace(outline, status=status, author="", modified_at=None))

    def _add_example_if_requested(self, structure_id: str, place: Place, as_example: bool | None) -> None:
        should_add = self._structures[structure_id].auto_add_examples if as_example is None else as_example
        if should_add and self._examples.can_add(structure_id, place):
            self._examples.add(structure_id, place)


def _exceeds_filled_mask(inner: LabelVolume, outer: LabelVolume) -> bool:
    """Return whether one slice exceeds `outer` with its holes filled, such as a wall with its cavity."""
    from scipy.ndimage import binary_fill_holes  # slow to import

    filled = LabelVolume(np.asarray(binary_fill_holes(outer.mask[0]))[None], outer.offset)
    return bool((inner.mask & ~filled.extract_box(inner.box)).any())


def _replace_by_edit(
    outline: Outline, contours: tuple[Contour, ...], *, is_voxel_based: bool = False
) -> Outline | None:
    if not contours:
        return None
    return replace(
        outline,
        contours=contours,
        edited=True,
        vertex_confidence=(),
        author="",
        modified_at=None,
        is_voxel_based=is_voxel_based,
    )


def _freeze_contours(contours: tuple[Contour, ...]) -> tuple[Contour, ...]:
    """Return validated read-only copies of `contours`, because the undo history shares them."""
    copies = tuple(np.array(contour, np.float64) for contour in contours)
    if not copies or not all(
        contour.ndim == 2 and contour.shape[1] == 2 and len(contour) > 2 for contour in copies
    ):
        shapes = [contour.shape for contour in copies]
        raise WormtrailError(t"An outline needs contours of shape (n, 2) with n >= 3, but has {shapes}.")
    for index, contour in enumerate(copies):
        if not np.isfinite(contour).all():
            raise WormtrailError(t"An outline has NaN or infinite coordinates in contour {index}.")
        contour.setflags(write=False)
    return copies


def _get_login_name() -> str:
    with suppress(OSError, KeyError, ImportError):
        return getpass.getuser()
    return ""
