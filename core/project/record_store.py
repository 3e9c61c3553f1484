"""The in-memory records of a project, with transactions, immediate saving and undo."""

import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import Message
from wormtrail.core.model.image import ImageIdentity
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress
from wormtrail.core.project.codec import decode_rows, encode_row
from wormtrail.core.project.database import Database, RecordRow, compute_blob_id
from wormtrail.core.project.records import (
    AttributeKey,
    Case,
    ExampleKey,
    ExampleRecord,
    OutlineKey,
    Place,
    PriorRecord,
    RecordType,
    Structure,
    VolumeKey,
    VolumeRecord,
)

type _RecordValues = dict[tuple[RecordType, Any], Any]
"""Values by (record type, key). None means that the record does not exist."""
_OWNER_RECORD_TYPES = (RecordType.CASE, RecordType.STRUCTURE)


@dataclass(frozen=True)
class ChangeSet:
    """The record keys that a step, undo or redo changed. Empty if only the path or save state changed."""

    keys: Mapping[RecordType, list[Any]]
    previous_values: Mapping[tuple[RecordType, Any], Any] | None = None
    """The values before the step. None for an undo, a redo and a step that is not undoable."""

    def affects_record_types(self, *record_types: RecordType) -> bool:
        return any(record_type in self.keys for record_type in record_types)

    @property
    def outline_keys(self) -> list[OutlineKey]:
        """The changed outlines, including those derived from the changed slices of a label volume."""
        return self.keys.get(RecordType.OUTLINE, [])

    @property
    def volume_keys(self) -> list[VolumeKey]:
        """The label volumes that were added, changed or deleted."""
        return self.keys.get(RecordType.VOLUME, [])

    @cached_property
    def places(self) -> list[Place]:
        """The images whose outlines changed."""
        return list(dict.fromkeys(key.place for key in self.outline_keys))


class RecordTable[K, V]:
    """The records of one type, with a secondary index by group key."""

    def __init__(
        self, store: RecordStore, record_type: RecordType, get_group_key: Callable[[K], Hashable]
    ) -> None:
        # A weak reference avoids a cycle, so a working copy is freed without the garbage collector.
        self._store: RecordStore = weakref.proxy(store)
        self.record_type, self._get_group_key = record_type, get_group_key
        self.records: dict[K, V] = {}
        self._groups: dict[Hashable, dict[K, V]] = {}
        self._owned_groups: set[Hashable] = set()

    def copy_from(self, other: RecordTable[K, V]) -> None:
        """Copy the records of `other`. Groups are copy-on-write, because copying thousands is slow."""
        self.records, self._groups = other.records.copy(), other._groups.copy()
        self._owned_groups, other._owned_groups = set(), set()

    def get_group(self, group_key: Hashable) -> Mapping[K, V]:
        return self._groups.get(group_key, {})

    def put(self, key: K, value: V | None) -> None:
        """Set the record `key` in the current step. None deletes it."""
        self._store.record_previous_value(self.record_type, key, self.swap_value(key, value))

    def delete_where(self, predicate: Callable[[K], bool]) -> None:
        for key in list(filter(predicate, self.records)):
            self.put(key, None)

    def swap_value(self, key: K, value: V | None) -> V | None:
        """Set the record `key` without recording the change, and return its previous value."""
        old_value, group_key = self.records.get(key), self._get_group_key(key)
        if group_key not in self._owned_groups:
            self._groups[group_key] = dict(self.get_group(group_key))
            self._owned_groups.add(group_key)
        for mapping in (self.records, self._groups[group_key]):
            if value is None:
                mapping.pop(key, None)
            else:
                mapping[key] = value
        return old_value


class RecordStore:
    """All record tables and the undo history.

    If a step cannot be written, it stays in memory, `save_error` holds the reason, and the next step retries.
    """

    def __init__(self, database: Database) -> None:
        self.database = database
        self.cases = RecordTable[str, Case](self, RecordType.CASE, lambda _: None)
        self.image_identities = RecordTable[Place, ImageIdentity](
            self, RecordType.IMAGE, lambda place: place.case
        )
        self.structures = RecordTable[str, Structure](self, RecordType.STRUCTURE, lambda _: None)
        self.outlines = RecordTable[OutlineKey, Outline](
            self, RecordType.OUTLINE, lambda key: (key.structure_id, key.place.case)
        )
        self.volumes = RecordTable[VolumeKey, VolumeRecord](
            self, RecordType.VOLUME, lambda key: (key.structure_id, key.case_id)
        )
        self.examples = RecordTable[ExampleKey, ExampleRecord](
            self, RecordType.EXAMPLE, lambda key: key.structure_id
        )
        self.priors = RecordTable[str, PriorRecord](self, RecordType.PRIOR, lambda _: None)
        self.attributes = RecordTable[AttributeKey, bytes](
            self, RecordType.ATTRIBUTE, lambda key: key.case_id
        )
        self.tables = {
            table.record_type: table for table in vars(self).values() if isinstance(table, RecordTable)
        }
        self.label_blocks: dict[str, bytes] = {}
        """The content of each label block by blob ID. It is append-only, so copies of the store share it."""
        self.listeners: list[Callable[[ChangeSet], None]] = []
        self.undo_steps: list[tuple[str, _RecordValues]] = []
        self.redo_steps: list[tuple[str, _RecordValues]] = []
        self.save_error = Message()
        self._old_values: _RecordValues | None = None
        self._unsaved_records: dict[tuple[RecordType, Any], None] = {}
        self._unsaved_blobs: dict[str, bytes] = {}
        self.progress: ProgressCallback = ignore_progress
        """Only a working copy may be canceled through this callback, because that can interrupt a step."""
        self.has_working_copy = False

    def load(self, source_path: Path, progress: ProgressCallback) -> None:
        """Read all records. Relative study paths are resolved against the project file `source_path`."""
        rows = iter_with_progress(self.database.read_rows(), progress, "Reading the project")
        for record_type, key, value in decode_rows(rows, source_path):
            self.tables[record_type].swap_value(key, value)

    def load_label_blocks(self, progress: ProgressCallback) -> bool:
        """Read the blocks of all label volumes, and return whether all were intact.

        A volume loses its damaged slices in memory, and is marked for review.
        """
        is_intact = True
        for key, record in iter_with_progress(
            list(self.volumes.records.items()), progress, "Reading the labels"
        ):
            block_ids = {}
            for slice_index, block_id in record.block_ids.items():
                if content := self.database.read_blob(block_id):
                    self.label_blocks[block_id] = content
                    block_ids[slice_index] = block_id
            if lost_count := len(record.block_ids) - len(block_ids):
                is_intact = False
                reason = f"The project file was damaged, and {lost_count} of the labeled slices are lost."
                self.volumes.swap_value(key, replace(mark_for_review(record, reason), block_ids=block_ids))
        return is_intact

    def copy_from(self, other: RecordStore) -> None:
        """Copy the records, history and unsaved state of `other`."""
        for record_type, table in self.tables.items():
            table.copy_from(other.tables[record_type])
        self.undo_steps, self.redo_steps = list(other.undo_steps), list(other.redo_steps)
        self._unsaved_records, self._unsaved_blobs = dict(other._unsaved_records), dict(other._unsaved_blobs)
        self.save_error, self.label_blocks = other.save_error, other.label_blocks

    @contextmanager
    def begin_step(
        self, label: str, *, undoable: bool = True, merge_with: ChangeSet | None = None
    ) -> Iterator[None]:
        """Run the block as one transaction, rolled back if it raises. Nested steps join the outermost."""
        self._check_writable()
        outer_values = self._old_values
        old_values = self._old_values = {}
        try:
            yield
        except BaseException:
            self._swap_values(old_values)
            raise
        finally:
            self._old_values = outer_values
        if outer_values is not None:
            for record_id, value in old_values.items():
                outer_values.setdefault(record_id, value)
        elif changed_values := {
            record_id: old_value
            for record_id, old_value in old_values.items()
            if old_value is not self._get_value(record_id)
        }:
            if undoable:
                self._push_undo_step(label, changed_values, merge_with)
            self._commit_changes(changed_values, self.undo_steps[-1][1] if undoable else None)

    def _push_undo_step(
        self, label: str, changed_values: _RecordValues, merge_with: ChangeSet | None
    ) -> None:
        if merge_with and self.undo_steps and self.undo_steps[-1][1] is merge_with.previous_values:
            for record_id, value in changed_values.items():
                self.undo_steps[-1][1].setdefault(record_id, value)
        else:
            self.undo_steps.append((label, changed_values))
        self.redo_steps.clear()

    def record_previous_value(self, record_type: RecordType, key: Any, value: Any) -> None:
        assert self._old_values is not None, "record_previous_value requires an open begin_step block"
        self.progress(0, "")
        self._old_values.setdefault((record_type, key), value)

    def apply_history_step(
        self, source_stack: list[tuple[str, _RecordValues]], target_stack: list[tuple[str, _RecordValues]]
    ) -> ChangeSet:
        """Pop a step from `source_stack`, apply it, and push its inverse onto `target_stack`."""
        self._check_writable()
        if not source_stack:
            return ChangeSet({})
        label, values = source_stack.pop()
        inverse = self._swap_values(values)
        # Non-undoable steps may have added records for a case or structure that was just removed.
        if any(
            record_type in _OWNER_RECORD_TYPES and value is None for (record_type, _), value in values.items()
        ):
            inverse = self._swap_values(self._find_orphan_changes()) | inverse
        target_stack.append((label, inverse))
        return self._commit_changes(inverse)

    def add_blob(self, content: bytes) -> str:
        blob_id = compute_blob_id(content)
        self._unsaved_blobs[blob_id] = content
        return blob_id

    def add_label_block(self, content: bytes) -> str:
        block_id = self.add_blob(content)
        self.label_blocks[block_id] = content
        return block_id

    def read_blob(self, blob_id: str) -> bytes | None:
        """Return the content of `blob_id`, or None if it is missing or corrupt. Thread-safe."""
        return self._unsaved_blobs.get(blob_id) or self.database.read_blob(blob_id)

    def collect_referenced_blob_ids(self) -> set[str]:
        """Return the blob IDs referenced by the current records and by the undo and redo history."""
        history_values = (
            value for _, values in self.undo_steps + self.redo_steps for value in values.values()
        )
        current_values = (self._get_value(record_id) for record_id in self._list_record_ids())
        blob_ids: set[str] = set()
        for record in chain(current_values, history_values):
            if isinstance(record, ExampleRecord | PriorRecord):
                blob_ids.add(record.blob_id)
            if isinstance(record, ExampleRecord) and record.volume_blob_id:
                blob_ids.add(record.volume_blob_id)
            if isinstance(record, VolumeRecord):
                blob_ids.update(record.block_ids.values())
        return blob_ids

    def save(self) -> None:
        try:
            if self.database.is_file_missing:
                raise WormtrailError(
                    t"{self.database.path} has been deleted or moved. Use Save as to keep the project."
                )
            if self._unsaved_records:
                rows = self._encode_rows(self._unsaved_records, self.database.path, self.progress)
                self.database.write_records(rows, self._unsaved_blobs.values())
        except WormtrailError as error:
            self.save_error = error.message
        else:
            self._mark_saved()

    def save_all(self, progress: ProgressCallback) -> None:
        """Rewrite all records of a copied project with updated relative paths, and delete orphans."""
        orphans = self._find_orphan_changes()
        self._swap_values(orphans)
        self.database.write_records(
            self._encode_rows([*orphans, *self._list_record_ids()], self.database.path, progress), ()
        )

    def move_to(self, path: Path, progress: ProgressCallback) -> Database:
        """Write the project to a new database at `path` and switch to it. Return the old one, still open."""
        blob_ids = iter_with_progress(
            sorted(self.collect_referenced_blob_ids()), progress, "Saving the examples and priors"
        )
        rows = self._encode_rows(self._list_record_ids(), path, progress)
        old_database = self.database
        if path == old_database.path:  # The file is missing, and is written again.
            old_database.release_file_lock()
        self.database = Database.create(path, rows, filter(None, map(self.read_blob, blob_ids)))
        self._mark_saved()
        return old_database

    def notify_listeners(self, change: ChangeSet) -> None:
        for listener in list(self.listeners):
            listener(change)

    def _check_writable(self) -> None:
        if self.has_working_copy:
            raise WormtrailError("Another change is being saved, so this one was not applied. Try again.")

    def _list_record_ids(self) -> list[tuple[RecordType, Any]]:
        return [(record_type, key) for record_type, table in self.tables.items() for key in table.records]

    def _find_orphan_changes(self) -> _RecordValues:
        """Return the changes that remove all references to nonexistent records."""
        cases, structures = self.cases.records, self.structures.records
        valid_outline_keys = {
            key for key in self.outlines.records if key.structure_id in structures and key.place.case in cases
        }
        valid_volumes = {
            key: record
            for key, record in self.volumes.records.items()
            if key.structure_id in structures and key.case_id in cases and record.block_ids
        }
        example_source_keys = valid_outline_keys | {
            key.get_outline_key(slice_index)
            for key, record in valid_volumes.items()
            if record.status is ReviewStatus.ACCEPTED
            for slice_index in record.block_ids
        }
        orphan_keys: dict[RecordType, Iterable[Any]] = {
            RecordType.OUTLINE: self.outlines.records.keys() - valid_outline_keys,
            RecordType.VOLUME: self.volumes.records.keys() - valid_volumes.keys(),
            RecordType.EXAMPLE: (
                key
                for key in self.examples.records
                if key.outline_key not in example_source_keys or key.structure_id not in structures
            ),
            RecordType.IMAGE: (place for place in self.image_identities.records if place.case not in cases),
            RecordType.ATTRIBUTE: (
                key for key in self.attributes.records if key.case_id and key.case_id not in cases
            ),
            RecordType.PRIOR: self.priors.records.keys() - structures.keys(),
        }
        changes: _RecordValues = {
            (record_type, key): None for record_type, keys in orphan_keys.items() for key in keys
        }
        for key, structure in structures.items():
            if structure.parent_id and structure.parent_id not in structures:
                changes[RecordType.STRUCTURE, key] = replace(structure, parent_id=None)
        return changes

    def _mark_saved(self) -> None:
        self._unsaved_records, self._unsaved_blobs, self.save_error = {}, {}, Message()

    def _get_value(self, record_id: tuple[RecordType, Any]) -> Any:
        return self.tables[record_id[0]].records.get(record_id[1])

    def _encode_rows(
        self, records: Collection[tuple[RecordType, Any]], path: Path, progress: ProgressCallback
    ) -> Iterator[RecordRow]:
        return (
            encode_row(*record_id, self._get_value(record_id), path)
            for record_id in iter_with_progress(records, progress, "Saving")
        )

    def _swap_values(self, values: _RecordValues) -> _RecordValues:
        return {
            (record_type, key): self.tables[record_type].swap_value(key, value)
            for (record_type, key), value in values.items()
        }

    def _commit_changes(
        self, values: _RecordValues, previous_values: _RecordValues | None = None
    ) -> ChangeSet:
        self._unsaved_records.update(dict.fromkeys(values))
        self.save()
        keys: dict[RecordType, list[Any]] = {}
        for record_type, key in values:
            keys.setdefault(record_type, []).append(key)
        derived_keys = [
            key.get_outline_key(slice_index)
            for key in keys.get(RecordType.VOLUME, ())
            for slice_index in _find_changed_slices(
                values[RecordType.VOLUME, key], self.volumes.records.get(key)
            )
        ]
        if derived_keys:
            keys[RecordType.OUTLINE] = list(dict.fromkeys((*derived_keys, *keys.get(RecordType.OUTLINE, ()))))
        change = ChangeSet(keys, previous_values)
        self.notify_listeners(change)
        return change


def mark_for_review(record: VolumeRecord, reason: str) -> VolumeRecord:
    """Return `record` with the status `NEEDS_REVIEW`, unless it is rejected. User ownership is kept."""
    if record.status is ReviewStatus.REJECTED:
        return record
    edited = record.edited or record.status is ReviewStatus.ACCEPTED
    return replace(record, status=ReviewStatus.NEEDS_REVIEW, reason=reason, edited=edited)


def _find_changed_slices(old: VolumeRecord | None, new: VolumeRecord | None) -> list[int]:
    """Return the slices whose voxels differ, or all labeled slices for a status or metadata change."""
    old_ids, new_ids = old.block_ids if old else {}, new.block_ids if new else {}
    indices = sorted({*old_ids, *new_ids})
    if old and new and old.status is not new.status:
        return indices
    return [index for index in indices if old_ids.get(index) != new_ids.get(index)] or indices
