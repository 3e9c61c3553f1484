"""The directory of retrieved studies. All its names are hashes, so no text from a server becomes a path."""

import io
import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import is_pixel_data_truncated, read_header
from wormtrail.core.io.files import INCOMPLETE_SERIES_SUFFIX
from wormtrail.core.io.identifiers import compute_stable_id
from wormtrail.core.io.pacs.records import SeriesRecord

_HASH_GLOB = "[0-9a-f]" * 12
_STUDY_GLOB, _SERIES_GLOB, _INSTANCE_GLOB = f"study-{_HASH_GLOB}", f"series-{_HASH_GLOB}", f"{_HASH_GLOB}.dcm"
_LOCK_POLL_INTERVAL_SECONDS = 0.1


class StudyStore:
    """The studies under `root`, with one directory per study and one subdirectory per series."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def create_root(self) -> None:
        """Create `root` if it is absent, accessible only to the user."""
        with _translate_write_errors(self.root):
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def get_study_directory(self, study_uid: str) -> Path:
        return self.root / f"study-{compute_stable_id(study_uid)}"

    def count_instances(self, study_uid: str) -> int:
        """Return the number of instances in the complete series of the study `study_uid`."""
        return len(list(self.get_study_directory(study_uid).glob(f"{_SERIES_GLOB}/{_INSTANCE_GLOB}")))

    def describe_usage(self) -> str:
        """Return the number of studies and their size, including incomplete series: "2 studies (31 MB)"."""
        study_directories = list(self.root.glob(_STUDY_GLOB))
        byte_count = 0
        for path in (path for directory in study_directories for path in directory.glob("*/*")):
            with suppress(OSError):  # A running retrieval renames files.
                byte_count += path.stat().st_size
        noun = "study" if len(study_directories) == 1 else "studies"
        return f"{len(study_directories):,} {noun} ({math.ceil(byte_count / 1e6):,} MB)"

    def delete_studies(self) -> None:
        """Delete the retrieved studies, but nothing else under `root`."""

        def refuse_deletion() -> None:
            raise WormtrailError(t"A retrieval into {self.root} is running. Cancel it or wait for it first.")

        with self.acquire_lock(refuse_deletion), _translate_write_errors(self.root):
            for directory in list(self.root.glob(_STUDY_GLOB)):
                shutil.rmtree(directory)

    @contextmanager
    def acquire_lock(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Exclude other threads and processes during the block. Call `on_wait` while one has the lock."""
        lock = FileLock(self.root / ".lock")
        self.create_root()
        with _translate_write_errors(self.root):
            while not _try_acquire(lock):
                on_wait()
        try:
            yield
        finally:
            lock.release()


class LocalSeries:
    """The local files of `series`. The constructor reads those that exist, and deletes damaged ones.

    Until `mark_complete`, the directory's name ends in `INCOMPLETE_SERIES_SUFFIX`, so `scan` refuses it.
    """

    def __init__(self, store: StudyStore, series: SeriesRecord) -> None:
        self.series = series
        series_name = f"series-{compute_stable_id(series.series_uid)}"
        self.directory = store.get_study_directory(series.study_uid) / series_name
        self._incomplete_directory = self.directory.with_suffix(INCOMPLETE_SERIES_SUFFIX)
        self.instance_uids: set[str] = set()
        with _translate_write_errors(self.directory):
            for path in self._get_current_directory().glob(_INSTANCE_GLOB):
                with path.open("rb", buffering=0) as stream:
                    uid = self._identify_instance(stream, path.stat().st_size)
                if uid:
                    self.instance_uids.add(uid)
                else:
                    path.unlink()

    @property
    def is_marked_complete(self) -> bool:
        return self.directory.is_dir()

    def mark_incomplete(self) -> None:
        with _translate_write_errors(self.directory):
            if self.is_marked_complete:
                self.directory.rename(self._incomplete_directory)
            self._incomplete_directory.mkdir(parents=True, exist_ok=True)

    def mark_complete(self) -> None:
        with _translate_write_errors(self.directory):
            if not self.is_marked_complete:
                self._incomplete_directory.rename(self.directory)

    def add_instance(self, content: bytes) -> bool:
        """Write the DICOM file `content`, unless it is damaged or from another series. Return whether it was.

        The file is not synced to disk, because the constructor and `scan` detect one that a crash truncated.
        """
        if not (uid := self._identify_instance(io.BytesIO(content), len(content))):
            return False
        temporary_path = self._incomplete_directory / ".partial"
        with _translate_write_errors(self._incomplete_directory):
            try:
                temporary_path.write_bytes(content)
                temporary_path.replace(self._incomplete_directory / _format_file_name(uid))
            except OSError:
                temporary_path.unlink(missing_ok=True)
                raise
        self.instance_uids.add(uid)
        return True

    def discard_instances(self, instance_uids: set[str]) -> None:
        """Delete the files of `instance_uids` from the incomplete series."""
        with _translate_write_errors(self._incomplete_directory):
            for uid in instance_uids:
                (self._incomplete_directory / _format_file_name(uid)).unlink(missing_ok=True)
        self.instance_uids -= instance_uids

    def _get_current_directory(self) -> Path:
        return self.directory if self.is_marked_complete else self._incomplete_directory

    def _identify_instance(self, stream: IO[bytes], size: int) -> str:
        """Return the SOPInstanceUID in `stream`, or "" unless it is an intact instance of the series."""
        try:
            header = read_header(stream, size)
        except WormtrailError:
            return ""
        is_intact = not is_pixel_data_truncated(header, stream)
        elements = header.elements
        uids = elements.get_string(tags.STUDY_UID), elements.get_string(tags.SERIES_UID)
        is_requested = uids == (self.series.study_uid, self.series.series_uid)
        return elements.get_string(tags.SOP_INSTANCE_UID) if is_intact and is_requested else ""


def _format_file_name(instance_uid: str) -> str:
    return f"{compute_stable_id(instance_uid)}.dcm"


def _try_acquire(lock: FileLock) -> bool:
    try:
        lock.acquire(timeout=_LOCK_POLL_INTERVAL_SECONDS)
    except Timeout:
        return False
    return True


@contextmanager
def _translate_write_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WormtrailError(t"Cannot write to {directory}: {error}.") from error
