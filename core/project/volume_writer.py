"""Writing label volumes, so that a structure has one source representation in each series and phase."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.notes import merge_notes
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import Series
from wormtrail.core.model.volume import compute_volume_geometry
from wormtrail.core.project.cases import CaseRepository, StudyMissingError
from wormtrail.core.project.examples import ExampleRepository
from wormtrail.core.project.label_blocks import encode_block
from wormtrail.core.project.nesting import is_user_owned
from wormtrail.core.project.record_store import RecordStore
from wormtrail.core.project.records import OutlineKey, VolumeKey, VolumeRecord
from wormtrail.core.project.sources import SourceReader

_STATUSES_BY_REVIEW_PRIORITY = (ReviewStatus.NEEDS_REVIEW, ReviewStatus.PROPOSED, ReviewStatus.ACCEPTED)
_DRAWN_RECORD = VolumeRecord({}, ReviewStatus.ACCEPTED, OutlineOrigin(OutlineSource.DRAWN))


class VolumeWriter:
    """All methods that write must be called within a step. None of them enforces nesting."""

    def __init__(
        self, store: RecordStore, sources: SourceReader, cases: CaseRepository, examples: ExampleRepository
    ) -> None:
        self._store, self._sources, self._cases, self._examples = store, sources, cases, examples
        self._validated_series: Series | None = None

    def require_volume(self, key: VolumeKey) -> Series:
        """Return the series of `key`. Raise `WormtrailError` if it is not a volume or lacks the phase."""
        series = self._cases.get_stored_series(key.case_id)
        if series is not self._validated_series:
            compute_volume_geometry(series)
            self._validated_series = series
        if not 0 <= key.phase_index < series.phase_count:
            raise WormtrailError(
                t"There is no phase {key.phase_index}: the valid indices are 0 to {series.phase_count - 1}."
            )
        return series

    def get_active_record(self, key: VolumeKey) -> VolumeRecord:
        """Return the record that an edit of `key` starts from. Its `block_ids` are empty for contours."""
        if record := self._store.volumes.records.get(key):
            return _DRAWN_RECORD if record.status is ReviewStatus.REJECTED else record
        outlines = {
            index: outline
            for index, outline in self._sources.get_stored_outlines(key).items()
            if outline.status is not ReviewStatus.REJECTED
        }
        if not outlines:
            return _DRAWN_RECORD
        return replace(
            _add_notes(_create_record(min(outlines.values(), key=_get_review_priority)), outlines.values()),
            edited=any(map(is_user_owned, outlines.values())),
            drawn_slices=tuple(
                sorted(index for index, outline in outlines.items() if is_user_owned(outline))
            ),
        )

    def write_volume(self, key: VolumeKey, record: VolumeRecord, blocks: Mapping[int, bytes]) -> list[int]:
        """Replace both representations of `key` by `record` with `blocks`. Empty `blocks` delete them.

        Returns the indices of the slices whose voxels changed.
        """
        store, old_record = self._store, self._store.volumes.records.get(key)
        old_ids = old_record.block_ids if old_record else {}
        block_ids = {
            index: old_ids[index]
            if index in old_ids and store.label_blocks[old_ids[index]] == content
            else store.add_label_block(content)
            for index, content in sorted(blocks.items())
        }
        replaced_indices = list(self._sources.get_stored_outlines(key))
        for index in replaced_indices:
            store.outlines.put(key.get_outline_key(index), None)
        modified_at = (record.modified_at or datetime.now(UTC)).astimezone(UTC)
        store.volumes.put(
            key, replace(record, block_ids=block_ids, modified_at=modified_at) if blocks else None
        )
        self._record_image_identities(key, list(block_ids))
        self._examples.sync_with_volume(key)
        return [index for index in {*old_ids, *block_ids} if old_ids.get(index) != block_ids.get(index)]

    def should_store_as_voxels(self, key: OutlineKey, outline: Outline | None) -> bool:
        """Return whether storing `outline` at `key` is a change to a label volume, or creates one."""
        volume_key = key.volume_key
        if record := self._store.volumes.records.get(volume_key):
            return outline is None or outline.is_voxel_based or record.status is not ReviewStatus.REJECTED
        if outline is None or not outline.is_voxel_based or outline.status is ReviewStatus.REJECTED:
            return False
        # Implicit rasterization would discard the subpixel detail of the user's contours.
        if any(
            index != key.place.slice and is_user_owned(other) and not other.is_voxel_based
            for index, other in self._sources.get_stored_outlines(volume_key).items()
        ):
            return False
        try:
            self.require_volume(volume_key)
        except WormtrailError:
            return False
        return True

    def write_slice(self, key: OutlineKey, outline: Outline | None, author: str) -> None:
        """Replace one slice of a label volume by the pixels of `outline`, or clear it if that is None.

        The volume gets the status of higher review priority, so accepting one slice never accepts the others.
        """
        volume_key, slice_index = key.volume_key, key.place.slice
        old_record = self._store.volumes.records.get(volume_key)
        if outline is None and old_record:
            record, blocks = old_record, self._sources.get_record_blocks(old_record)
        else:
            record, blocks = self.get_active_record(volume_key), self._sources.get_active_blocks(volume_key)
        old_content, content = blocks.pop(slice_index, None), None
        if outline and outline.status is not ReviewStatus.REJECTED:
            shape = self._cases.get_stored_series(volume_key.case_id).shape
            content = encode_block(rasterise(outline.contours, shape))
        if content is None and old_content is None:
            return
        if outline and not blocks:
            record = _create_record(outline)
        elif outline:
            record = _add_notes(_merge_review_state(record, outline), [outline])
        if outline is None or (is_user_owned(outline) and not outline.is_voxel_based):
            record = replace(
                record, edited=True, drawn_slices=tuple(sorted({*record.drawn_slices, slice_index}))
            )
        if content:
            blocks[slice_index] = content
        modified_at = outline.modified_at if outline else None
        self.write_volume(volume_key, replace(record, author=author, modified_at=modified_at), blocks)

    def _record_image_identities(self, key: VolumeKey, slice_indices: list[int]) -> None:
        """Record each labeled slice once. If the study is missing, a later write records the new slices."""
        series, identities = self._cases.get_stored_series(key.case_id), self._store.image_identities.records
        places = [key.get_place(index) for index in slice_indices if series.grid[index][key.phase_index]]
        try:
            for place in places:
                if place not in identities:
                    self._cases.record_image_identity(place)
        except StudyMissingError:
            if not any(place in identities for place in places):
                raise


def _create_record(outline: Outline) -> VolumeRecord:
    origin = replace(outline.origin, click=None, correction_points=())
    return VolumeRecord({}, outline.status, origin, outline.confidence, outline.reason, outline.edited)


def _add_notes(record: VolumeRecord, outlines: Iterable[Outline]) -> VolumeRecord:
    notes = merge_notes(record.origin.notes, *(outline.origin.notes for outline in outlines))
    return replace(record, origin=replace(record.origin, notes=notes))


def _get_review_priority(item: Outline | VolumeRecord) -> tuple[int, float]:
    """Return a sort key that is lowest for the highest review priority."""
    return _STATUSES_BY_REVIEW_PRIORITY.index(item.status), 1 if item.confidence is None else item.confidence


def _merge_review_state(record: VolumeRecord, outline: Outline) -> VolumeRecord:
    if outline.status is ReviewStatus.REJECTED:
        return replace(record, status=ReviewStatus.NEEDS_REVIEW, reason=outline.reason)
    items: Iterable[Outline | VolumeRecord] = (record, outline)
    least_reviewed = min(items, key=_get_review_priority)
    # An accepted volume that returns to review remains user-owned, so that no proposal replaces it.
    is_reopened = (
        ReviewStatus.ACCEPTED in (record.status, outline.status) and record.status is not outline.status
    )
    return replace(
        record,
        status=least_reviewed.status,
        confidence=least_reviewed.confidence,
        reason=least_reviewed.reason,
        edited=record.edited or outline.edited or is_reopened,
    )
