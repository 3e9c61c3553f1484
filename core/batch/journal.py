"""A write-ahead log of the files that batches wrote, so that they can resume and overwrite no other file.

Each entry holds the hashes of its files and is appended before they are written. After a kill at any point,
every output file can therefore be attributed to its run. A case is complete only if all of its files
exist unchanged.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from wormtrail.core.batch.records import FAILED_STATUS, BatchResultRow, JournalEntry
from wormtrail.core.batch.schema import JOURNAL_SERIALIZER
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import write_files
from wormtrail.core.io.files import translate_read_errors

JOURNAL_FILE_NAME = ".wormtrail-batch.jsonl"


class BatchJournal:
    """The journal of one output directory. File names are POSIX paths relative to `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.latest_entries: dict[str, JournalEntry] = {}
        """By case name."""
        self._path = directory / JOURNAL_FILE_NAME
        self._resume_keys: dict[str, dict[str, list[str]]] = {}
        """By file name and content hash."""
        with translate_read_errors(t"{self._path}"):
            for entry in self._iter_entries():
                self._index_entry(entry)

    @property
    def written_paths(self) -> set[Path]:
        return {self.directory / file_name for file_name in self._resume_keys}

    def get_resume_keys(self, file_name: str) -> list[str]:
        """Return the keys of the runs that wrote the file's current content.

        The list is empty if the file is missing, was edited, or was not written by a batch.
        """
        with suppress(OSError):
            if file_name in self._resume_keys:
                content_hash = _compute_hash((self.directory / file_name).read_bytes())
                return self._resume_keys[file_name].get(content_hash, [])
        return []

    def is_case_complete(self, case_name: str, resume_key: str) -> bool:
        """Return whether the case's last run had `resume_key`, succeeded, and has its files unchanged."""
        entry = self.latest_entries.get(case_name)
        if entry is None or entry.resume_key != resume_key:
            return False
        if any(row.status == FAILED_STATUS for row in entry.rows):
            return False
        return all(resume_key in self.get_resume_keys(file_name) for file_name in entry.file_hashes)

    def write_outputs(
        self,
        case_name: str,
        resume_key: str,
        files: Mapping[str, bytes],
        rows: tuple[BatchResultRow, ...] = (),
    ) -> None:
        """Append an entry, then write `files`, overwriting existing ones."""
        file_hashes = {file_name: _compute_hash(content) for file_name, content in files.items()}
        entry = JournalEntry(case_name, resume_key, file_hashes, rows)
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as stream:
                # The newline comes first because a killed run may have left an incomplete line.
                stream.write(b"\n" + JOURNAL_SERIALIZER.encode_json(entry))
        except OSError as error:
            raise WormtrailError(t"Cannot write to {self.directory}: {error}.") from error
        write_files(self.directory, files, overwrite=True)
        self._index_entry(entry)

    def _iter_entries(self) -> Iterator[JournalEntry]:
        if self._path.is_file():
            with self._path.open("rb") as stream:
                for line in stream:
                    with suppress(msgspec.DecodeError):
                        yield JOURNAL_SERIALIZER.decode_json(line, JournalEntry)

    def _index_entry(self, entry: JournalEntry) -> None:
        self.latest_entries[entry.case_name] = entry
        for file_name, content_hash in entry.file_hashes.items():
            self._resume_keys.setdefault(file_name, {}).setdefault(content_hash, []).append(entry.resume_key)


def _compute_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
