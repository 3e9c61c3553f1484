"""The prior of each structure, and whether it is out of date. Storing a prior changes no outline."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from wormtrail.core.errors import WormtrailError
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.progress import ProgressCallback, ignore_progress
from wormtrail.core.project.examples import (
    ExampleRepository,
    StoredExample,
    load_examples,
    load_volume_examples,
)
from wormtrail.core.project.record_store import RecordStore
from wormtrail.core.project.records import PriorRecord
from wormtrail.core.project.structures import StructureRepository

# The prior modules import numba, so they are imported on first use.
if TYPE_CHECKING:
    from wormtrail.core.priors.prior import Prior


@dataclass(frozen=True, eq=False)
class SerializedPrior:
    """A prior with its encoded content and ID. Encoding is slow, so a worker should create it."""

    prior: Prior
    content: bytes
    id: str
    source_examples: tuple[StoredExample, ...]
    """Empty for an imported prior."""

    @classmethod
    def from_prior(cls, prior: Prior, source_examples: Sequence[StoredExample] = ()) -> SerializedPrior:
        from wormtrail.core.priors.file import compute_prior_id, encode_prior

        return cls(prior, encode_prior(prior), compute_prior_id(prior), tuple(source_examples))

    @classmethod
    def from_examples(
        cls,
        examples: Sequence[StoredExample],
        progress: ProgressCallback = ignore_progress,
        *,
        include_appearance: bool = True,
        training_scale: float = 1.0,
    ) -> SerializedPrior:
        from wormtrail.core.training.build import build_prior

        volume_examples = load_volume_examples(examples, progress) if include_appearance else []
        prior = build_prior(
            [*load_examples(examples, progress), *volume_examples],
            progress,
            include_appearance=include_appearance,
            training_scale=training_scale,
        )
        return cls.from_prior(prior, examples)


class PriorRepository:
    def __init__(
        self, store: RecordStore, structures: StructureRepository, examples: ExampleRepository
    ) -> None:
        self._store, self._structures, self._examples = store, structures, examples
        self.cache: dict[str, tuple[str, Prior]] = {}
        """(prior ID, prior) by structure ID. Shared between a project and its working copies."""

    def get_record(self, structure_id: str) -> PriorRecord | None:
        return self._store.priors.records.get(structure_id)

    def has_volume_model(self, structure_id: str) -> bool:
        record = self.get_record(structure_id)
        return record is not None and record.volume_count > 0

    def get(self, structure_id: str) -> Prior | None:
        """Return the structure's prior, or None. Decodes it on first use. Thread-safe."""
        return self.create_snapshot(structure_id).load()

    def create_snapshot(self, structure_id: str) -> PriorSnapshot:
        """Return a reference to the current prior, which a later rebuild does not change."""
        record = self.get_record(structure_id)
        if record is None:
            return PriorSnapshot(lambda: None)
        return PriorSnapshot(lambda: self._load_prior(structure_id, record), record.id)

    def _load_prior(self, structure_id: str, record: PriorRecord) -> Prior:
        cached_id, prior = self.cache.get(structure_id, ("", None))
        if prior is None or cached_id != record.id:
            from wormtrail.core.priors.file import decode_prior

            content = self._store.read_blob(record.blob_id)
            if content is None:
                raise WormtrailError(t"The stored prior {record.id} is damaged. Build or import it again.")
            prior = decode_prior(content)
            self.cache[structure_id] = record.id, prior
        return prior

    def is_out_of_date(self, structure_id: str) -> bool:
        """Return whether the included examples changed since the build. False for an imported prior."""
        record = self.get_record(structure_id)
        if record is None or record.is_imported:
            return False
        return record.fingerprint != compute_fingerprint(self._examples.list_included(structure_id))

    def store(self, structure_id: str, serialized_prior: SerializedPrior) -> None:
        """Store the structure's prior. The step is undoable only if the old or new prior is imported.

        A build finishes in the background during other edits and can be repeated, so undo skips it.
        """
        is_imported = not serialized_prior.source_examples
        old_record = self.get_record(self._structures[structure_id].id)
        fingerprint = compute_fingerprint(serialized_prior.source_examples)
        label = "Import prior" if is_imported else "Build prior"
        with self._store.begin_step(
            label, undoable=is_imported or bool(old_record and old_record.is_imported)
        ):
            blob_id = self._store.add_blob(serialized_prior.content)
            example_count = len(serialized_prior.prior.shapes)
            example_keys = tuple(example.key for example in serialized_prior.source_examples)
            model = serialized_prior.prior.usable_volume_model
            volume_count = len(model.statistics.volumes_mm3) if model else 0
            record = PriorRecord(
                blob_id,
                serialized_prior.id,
                example_count,
                fingerprint,
                datetime.now(UTC),
                example_keys,
                volume_count,
            )
            self.cache[structure_id] = serialized_prior.id, serialized_prior.prior
            self._store.priors.put(structure_id, record)

    def remove(self, structure_id: str) -> None:
        with self._store.begin_step("Remove prior"):
            self._store.priors.put(structure_id, None)


def compute_fingerprint(examples: Sequence[StoredExample]) -> str:
    return hashlib.sha256("".join(example.fingerprint for example in examples).encode()).hexdigest()[:32]
