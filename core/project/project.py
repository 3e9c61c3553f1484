"""A project: one file with study references, structures, outlines, examples and priors."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import Message
from wormtrail.core.progress import ProgressCallback, ignore_progress
from wormtrail.core.project import user_data
from wormtrail.core.project.cases import CaseRepository
from wormtrail.core.project.codec import decode_value, encode_value
from wormtrail.core.project.database import Database, create_corruption_error, salvage_database
from wormtrail.core.project.examples import ExampleRepository
from wormtrail.core.project.outlines import OutlineRepository
from wormtrail.core.project.priors import PriorRepository
from wormtrail.core.project.record_store import ChangeSet, RecordStore
from wormtrail.core.project.records import USER_DATA_RECORD_TYPES, AttributeKey, OutlineKey
from wormtrail.core.project.sources import SourceReader
from wormtrail.core.project.structures import StructureRepository
from wormtrail.core.project.volume_writer import VolumeWriter
from wormtrail.core.project.volumes import VolumeRepository


class Project:
    """An open project. Each change is saved before its call returns, unless `save_error` is set.

    Use it from one thread, except for the methods documented as thread-safe.
    """

    def __init__(self, store: RecordStore, cases: CaseRepository) -> None:
        self._store, self.cases = store, cases
        self.structures = StructureRepository(store)
        self._sources = sources = SourceReader(store)
        self.examples = ExampleRepository(store, sources, self.cases)
        writer = VolumeWriter(store, sources, self.cases, self.examples)
        self.outlines = OutlineRepository(store, sources, writer, self.cases, self.structures, self.examples)
        self.volumes = VolumeRepository(store, sources, writer, self.structures, self.outlines)
        self.priors = PriorRepository(store, self.structures, self.examples)
        self._is_closed = False

    @classmethod
    def _from_database(cls, database: Database, progress: ProgressCallback = ignore_progress) -> Self:
        store = RecordStore(database)
        try:
            store.load(database.path, progress)
            if not store.load_label_blocks(progress):
                raise create_corruption_error(database.path, "a label volume cannot be read")
        except BaseException:
            database.close()
            raise
        user_data.add_recent_project(database.path)
        return cls(store, CaseRepository(store))

    @classmethod
    def create(cls, path: str | Path | None = None) -> Self:
        """Create a project at `path`. With None, it is unnamed and in the user data directory."""
        target_path = user_data.generate_unnamed_path() if path is None else Path(path).resolve()
        if target_path.exists():
            raise WormtrailError(t"{target_path} already exists.")
        return cls._from_database(Database.create(target_path))

    @classmethod
    def open(cls, path: str | Path, progress: ProgressCallback = ignore_progress) -> Self:
        """Open `path`. Raises `ProjectNotEditableError` if it is locked, read-only or corrupt."""
        return cls._from_database(Database(Path(path).resolve()), progress)

    @classmethod
    def open_copy(cls, path: str | Path, progress: ProgressCallback = ignore_progress) -> tuple[Self, bool]:
        """Return an unnamed copy of the readable content of `path`, and whether it is complete."""
        source_path = Path(path).resolve()
        database, is_complete = salvage_database(source_path, user_data.generate_unnamed_path())
        store = RecordStore(database)
        try:
            store.load(source_path, progress)
            is_complete &= store.load_label_blocks(progress)
            store.save_all(progress)
        except BaseException:
            database.close(delete=True)
            raise
        return cls(store, CaseRepository(store)), is_complete

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self._store.database.path

    @property
    def is_unnamed(self) -> bool:
        return user_data.is_unnamed(self.path)

    @property
    def name(self) -> str:
        return "Untitled" if self.is_unnamed else self.path.stem

    @property
    def has_user_data(self) -> bool:
        return any(self._store.tables[record_type].records for record_type in USER_DATA_RECORD_TYPES)

    @property
    def save_error(self) -> Message:
        """The reason that the latest changes are unsaved, or empty. Each change and `save` retries."""
        return self._store.save_error

    def contains_key(self, key: OutlineKey) -> bool:
        """Return whether the structure and the case of `key` both exist. The outline need not."""
        return key.structure_id in self.structures and key.place.case in self.cases

    def save(self) -> None:
        """Retry saving after a `save_error`. Raises `WormtrailError` if it fails again."""
        try:
            self._save_or_raise()
        finally:
            self._store.notify_listeners(ChangeSet({}))

    def _save_or_raise(self) -> None:
        self._store.save()
        if self.save_error:
            raise WormtrailError(self.save_error)

    def save_as(self, path: str | Path, progress: ProgressCallback = ignore_progress) -> None:
        """Write the project to `path`, replacing any file, and switch to it. Preserves the undo history.

        It changes no record and calls no listener, so a worker may run it while the owning thread only reads.
        """
        target_path = Path(path).resolve()
        should_delete = self.is_unnamed and target_path != self.path
        if target_path.exists() and self.path.exists() and target_path.samefile(self.path):
            self._save_or_raise()
            return
        self._store.move_to(target_path, progress).close(delete=should_delete)
        user_data.add_recent_project(target_path)

    def close(self, *, discard: bool = False) -> None:
        """Close the project. Raises `WormtrailError` and stays open if changes cannot be saved.

        `discard` drops unsaved changes instead, and deletes an unnamed project.
        """
        if self._is_closed:
            return
        store = self._store
        if not discard and (self.save_error or (store.database.is_file_missing and self.has_user_data)):
            self._save_or_raise()
        store.undo_steps.clear()
        store.redo_steps.clear()
        if not self.save_error:
            store.database.delete_unused_blobs(store.collect_referenced_blob_ids())
        store.database.close(delete=self.is_unnamed and (discard or not self.has_user_data))
        self._is_closed = True

    def create_snapshot(self) -> Project:
        """Return a cheap read-only snapshot for use by any single thread. It needs no closing."""
        store = RecordStore(self._store.database)
        store.copy_from(self._store)
        snapshot = Project(store, self.cases.copy_for_store(store))
        snapshot.outlines.author, snapshot.priors.cache = self.outlines.author, self.priors.cache
        snapshot._sources.copy_caches_from(self._sources)
        return snapshot

    @contextmanager
    def open_working_copy(self, progress: ProgressCallback) -> Iterator[Project]:
        """Yield a working copy in which another thread may run one step, undo or redo.

        `progress` can cancel the operation. Within the block, this project keeps its state and rejects
        changes. It adopts the state of the working copy when the block exits without an exception.
        """
        working_copy = self.create_snapshot()
        changes: list[ChangeSet] = []
        working_copy._store.progress, working_copy._store.has_working_copy = (
            progress,
            self._store.has_working_copy,
        )
        working_copy.add_listener(changes.append)
        self._store.has_working_copy = True
        try:
            yield working_copy
        finally:
            self._store.has_working_copy = working_copy._store.has_working_copy
        self._store.copy_from(working_copy._store)
        for change in changes:
            self._store.notify_listeners(change)

    def add_listener(self, listener: Callable[[ChangeSet], None]) -> None:
        """Register `listener` to be called after each step, undo and redo."""
        self._store.listeners.append(listener)

    def step(
        self, label: str, *, undoable: bool = True, merge_with: ChangeSet | None = None
    ) -> AbstractContextManager[None]:
        """Return a transaction: its changes are saved, reported and undone together, or rolled back.

        Pass `undoable=False` for changes that the user did not request, such as prefetched proposals.
        `merge_with` merges this step into the undo step of an earlier change, if that is still the latest.
        """
        return self._store.begin_step(label, undoable=undoable, merge_with=merge_with)

    @property
    def undo_label(self) -> str:
        """The label of the step that `undo` would revert, or empty if there is none."""
        return self._store.undo_steps[-1][0] if self._store.undo_steps else ""

    @property
    def redo_label(self) -> str:
        return self._store.redo_steps[-1][0] if self._store.redo_steps else ""

    def undo(self) -> ChangeSet:
        return self._store.apply_history_step(self._store.undo_steps, self._store.redo_steps)

    def redo(self) -> ChangeSet:
        return self._store.apply_history_step(self._store.redo_steps, self._store.undo_steps)

    def get_attribute(self, case_id: str, name: str, value_type: Any, default: Any = None) -> Any:
        """Return the attribute `name` as `value_type`, or `default`. An empty `case_id` means the project."""
        content = self._store.attributes.records.get(AttributeKey(case_id, name))
        return default if content is None else decode_value(content, value_type)

    def set_attribute(self, case_id: str, name: str, value: object) -> None:
        """Set the attribute `name` to a number, string, collection or dataclass. None deletes it."""
        key = AttributeKey(case_id and self.cases[case_id].id, name)
        content = None if value is None else encode_value(value)
        if content != self._store.attributes.records.get(key):
            with self.step(f"Change {name}"):
                self._store.attributes.put(key, content)
