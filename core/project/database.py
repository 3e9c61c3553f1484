"""The project file: an SQLite database of checksummed records and blobs. See docs/projects.md."""

import errno
import hashlib
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from wormtrail.core.atomic import replace_atomically
from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import MessageSource

PROJECT_SUFFIX = ".wormtrail"
APPLICATION_ID = int.from_bytes(b"Worm")


def _migrate_to_version_2(_: sqlite3.Connection) -> None:
    """Leave all rows unchanged. Version 2 only adds label volumes, which older releases must reject."""


MIGRATIONS: tuple[Callable[[sqlite3.Connection], None], ...] = (_migrate_to_version_2,)
"""`MIGRATIONS[i]` converts format version i + 1 to version i + 2."""

_SCHEMA = f"""
    PRAGMA application_id = {APPLICATION_ID};
    CREATE TABLE records (
        kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, crc INTEGER NOT NULL, UNIQUE (kind, key)
    );
    CREATE TABLE blobs (id TEXT PRIMARY KEY, content BLOB NOT NULL);
"""
_PUT_RECORD = """
    INSERT INTO records VALUES (?, ?, ?, ?)
    ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value, crc = excluded.crc
"""
_SELECT_RECORDS = "SELECT kind, key, value, crc FROM records"
_NO_LOCK_ERROR_CODES = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
_BUSY_TIMEOUT_SECONDS = 2
_READ_LOCK_TIMEOUT_SECONDS = 20
_READ_LOCK_POLL_SECONDS = 0.001
_MAX_SALVAGED_ROWID = 500_000


class ProjectNotEditableError(WormtrailError):
    """The project is locked, read-only or corrupt. `Project.open_copy` may still be able to read it."""


class RecordRow(NamedTuple):
    record_type: str
    key: str
    value: bytes | None
    """None deletes the record."""


def get_format_version() -> int:
    return 1 + len(MIGRATIONS)


def compute_blob_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class Database:
    """An open, exclusively locked project file. Reading blobs is thread-safe."""

    def __init__(self, path: Path, lock: filelock.BaseFileLock | None = None) -> None:
        self.path = path
        _check_file_header(path)
        self._file_lock = lock or acquire_lock(path)
        self._connection_lock = threading.Lock()
        try:
            with _translate_open_errors(path):
                self._connection = _open_connection(path, "rw")
                try:
                    self._configure_and_migrate()
                except BaseException:
                    self._connection.close()
                    raise
        except BaseException:
            release_lock(self._file_lock)
            raise

    @classmethod
    def create(cls, path: Path, rows: Iterable[RecordRow] = (), blobs: Iterable[bytes] = ()) -> Database:
        """Create a database with `rows` and `blobs`, atomically replacing any file at `path`."""
        lock = acquire_lock(path)
        try:
            with (
                replace_atomically(path) as temporary_path,
                closing(_open_connection(temporary_path, "rwc")) as connection,
            ):
                connection.executescript(
                    f"BEGIN; {_SCHEMA} PRAGMA user_version = {get_format_version()}; COMMIT;"
                )
                with _begin_transaction(connection):
                    _write_rows_and_blobs(connection, rows, blobs)
                # SQLite would apply a stale journal of the replaced file to the new file.
                path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        except BaseException as error:
            release_lock(lock)
            if isinstance(error, sqlite3.Error):
                raise WormtrailError(t"Cannot write {path}: {_describe_error(error)}.") from error
            raise
        return cls(path, lock)

    def read_rows(self) -> list[RecordRow]:
        """Return all records. Raises `ProjectNotEditableError` if any fails its integrity check."""
        with self._connection_lock, _translate_open_errors(self.path):
            raw_rows = self._connection.execute(f"{_SELECT_RECORDS} ORDER BY rowid").fetchall()
            check_result = self._connection.execute("PRAGMA quick_check(records)").fetchone()[0]
        if check_result != "ok" or not all(map(_is_intact, raw_rows)):
            raise create_corruption_error(self.path, "some records failed the integrity check")
        return [RecordRow(*row[:3]) for row in raw_rows]

    def read_blob(self, blob_id: str) -> bytes | None:
        """Return the content of `blob_id`, or None if it is missing or corrupt."""
        with self._connection_lock:
            return _read_blob(self._connection, blob_id)

    @property
    def is_file_missing(self) -> bool:
        """Whether the file was deleted or moved while it was open. Its content can still be read."""
        try:
            self.path.stat()
        except OSError as error:
            # Other errors, such as a denied permission, do not show that the file is gone.
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return False

    def release_file_lock(self) -> None:
        release_lock(self._file_lock)

    def write_records(self, rows: Iterable[RecordRow], blobs: Iterable[bytes]) -> None:
        """Write `rows` and `blobs` in one durable transaction. Raises `WormtrailError` on failure."""
        try:
            with self._connection_lock, _begin_transaction(self._connection):
                # Some network shares ignore locks.
                if _read_pragma(self._connection, "data_version") != self._data_version:
                    raise WormtrailError(t"Cannot save {self.path}: another program has changed it.")
                _write_rows_and_blobs(self._connection, rows, blobs)
        except sqlite3.Error as error:
            raise WormtrailError(t"Cannot save {self.path}: {_describe_error(error)}.") from error

    def delete_unused_blobs(self, referenced_ids: set[str]) -> None:
        """Delete the blobs not in `referenced_ids`. Errors are ignored, since a later call can retry."""
        with self._connection_lock, suppress(sqlite3.Error), _begin_transaction(self._connection):
            unused_rows = [
                row
                for row in self._connection.execute("SELECT id FROM blobs")
                if row[0] not in referenced_ids
            ]
            self._connection.executemany("DELETE FROM blobs WHERE id = ?", unused_rows)

    def close(self, *, delete: bool = False) -> None:
        with self._connection_lock:
            self._connection.close()
        if delete:
            with suppress(OSError):
                self.path.unlink()
        release_lock(self._file_lock)

    def _configure_and_migrate(self) -> None:
        connection = self._connection
        version = _read_supported_version(connection, self.path)
        # A write-ahead log needs shared memory, which network shares do not support.
        connection.execute("PRAGMA journal_mode = DELETE")
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA fullfsync = ON")  # Required on macOS, and ignored elsewhere.
        connection.execute("PRAGMA secure_delete = ON")
        # SQLite reports a read-only file only on the first write.
        with _begin_transaction(connection):
            connection.execute("DELETE FROM blobs WHERE 0")
        if version < get_format_version():
            with replace_atomically(
                self.path.with_name(f"{self.path.name}.version-{version}.backup")
            ) as backup:
                shutil.copyfile(self.path, backup)
            with _begin_transaction(connection):
                for migrate in MIGRATIONS[version - 1 :]:
                    migrate(connection)
                connection.execute(f"PRAGMA user_version = {get_format_version()}")
        self._data_version = _read_pragma(connection, "data_version")


def salvage_database(source: Path, target: Path) -> tuple[Database, bool]:
    """Copy the readable content of `source` to `target`, without modifying `source`.

    Returns the new database, and whether the copy is complete.
    """
    _check_file_header(source)
    with _translate_open_errors(source), closing(_open_connection(source, "ro")) as connection:
        # This makes SQLite read a file that is shorter than its header declares.
        connection.execute("PRAGMA writable_schema = ON")
        _begin_read_transaction(connection)
        version = _read_supported_version(connection, source)
        raw_rows, has_all_records = _salvage_rows(connection, _SELECT_RECORDS)
        rows = [RecordRow(*row[:3]) for row in raw_rows if _is_intact(row)]
        blob_ids, has_all_blob_ids = _salvage_rows(connection, "SELECT id FROM blobs")
        blobs = [
            content for (blob_id,) in blob_ids if (content := _read_blob(connection, blob_id)) is not None
        ]
    database = Database.create(target, rows, blobs)
    database.close()
    with _translate_open_errors(target), closing(_open_connection(target, "rw")) as connection:
        connection.execute(f"PRAGMA user_version = {version}")
    all_intact = len(rows) + len(blobs) == len(raw_rows) + len(blob_ids)
    return Database(target), has_all_records and has_all_blob_ids and all_intact


def has_records(path: Path, record_types: tuple[str, ...]) -> bool:
    """Return whether the project has a record of `record_types`, or True if it is unreadable."""
    query = f"SELECT 1 FROM records WHERE kind IN ({', '.join('?' * len(record_types))})"
    with suppress(sqlite3.Error), closing(_open_connection(path, "rw")) as connection:
        return connection.execute(query, record_types).fetchone() is not None
    return True


def acquire_lock(path: Path) -> filelock.BaseFileLock:
    """Lock the project at `path`, or raise `ProjectNotEditableError`.

    The operating system releases the lock when the process exits, so a crash leaves no stale lock.
    """
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0, mode=0o666, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise ProjectNotEditableError(
            t"{path} is open in another Wormtrail window. Close it there first."
        ) from error
    except OSError as error:
        if error.errno in _NO_LOCK_ERROR_CODES:
            raise ProjectNotEditableError(
                t"The file system of {path.parent} does not support file locks, which protect a project "
                t"from damage. Enable locking on the network share, or keep the project on a local disk."
            ) from error
        raise ProjectNotEditableError(t"Cannot write in the directory {path.parent}: {error}.") from error
    return lock


def release_lock(lock: filelock.BaseFileLock) -> None:
    if lock.is_locked:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def create_corruption_error(path: Path, detail: MessageSource) -> ProjectNotEditableError:
    return ProjectNotEditableError(t"{path} is damaged: {detail}. The file was not modified.")


def _open_connection(path: Path, mode: str) -> sqlite3.Connection:
    # SQLite requires an empty URI authority, with the host of a UNC path in the path component.
    uri_path = path.absolute().as_uri().removeprefix("file://")
    uri_path = uri_path if uri_path.startswith("/") else f"//{uri_path}"
    return sqlite3.connect(
        f"file://{uri_path}?mode={mode}",
        timeout=_BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )


def _check_file_header(path: Path) -> None:
    try:
        with path.open("rb") as file:
            header = file.read(72)
    except OSError as error:
        raise WormtrailError(t"Cannot open the project {path}: {error}.") from error
    if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:]) != APPLICATION_ID:
        raise WormtrailError(t"{path} is not a Wormtrail project, or its file header is damaged.")


def _read_supported_version(connection: sqlite3.Connection, path: Path) -> int:
    version = _read_pragma(connection, "user_version")
    if version > get_format_version():
        raise WormtrailError(
            t"{path} was saved by a newer Wormtrail: it has format version {version}, and the maximum "
            t"supported is {get_format_version()}. Update Wormtrail to open it."
        )
    if version < 1:
        raise create_corruption_error(path, t"its format version is {version}, but must be at least 1")
    return version


def _read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def _begin_read_transaction(connection: sqlite3.Connection) -> None:
    """Acquire the read lock by polling, because SQLite's backoff can starve under frequent commits."""
    deadline = time.monotonic() + _READ_LOCK_TIMEOUT_SECONDS
    connection.execute("PRAGMA busy_timeout = 0")
    connection.execute("BEGIN")
    while True:
        try:
            _read_pragma(connection, "schema_version")
        except sqlite3.Error as error:
            if _get_error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(_READ_LOCK_POLL_SECONDS)
        else:
            return


@contextmanager
def _begin_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextmanager
def _translate_open_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if _get_error_code(error) in _ERROR_DESCRIPTIONS:
            raise ProjectNotEditableError(
                t"Cannot open {path} for editing: {_describe_error(error)}."
            ) from error
        raise create_corruption_error(path, "its tables cannot be read") from error


_ERROR_DESCRIPTIONS = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "the file or its directory is read-only, or has been moved",
    sqlite3.SQLITE_CANTOPEN: "its directory is read-only or inaccessible",
    sqlite3.SQLITE_BUSY: "another program is using it",
    sqlite3.SQLITE_IOERR: "the disk is full or inaccessible",
}


def _get_error_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _describe_error(error: Exception) -> MessageSource:
    return _ERROR_DESCRIPTIONS.get(_get_error_code(error)) or t"{error}"


def _compute_checksum(record_type: str, key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(f"{record_type}{key}".encode()))


def _is_intact(row: tuple[str, str, bytes, int]) -> bool:
    return isinstance(row[2], bytes) and _compute_checksum(*row[:3]) == row[3]


def _write_rows_and_blobs(
    connection: sqlite3.Connection, rows: Iterable[RecordRow], blobs: Iterable[bytes]
) -> None:
    for content in blobs:
        connection.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?)", (compute_blob_id(content), content))
    for record_type, key, value in rows:
        if value is None:
            connection.execute("DELETE FROM records WHERE kind = ? AND key = ?", (record_type, key))
        else:
            connection.execute(
                _PUT_RECORD, (record_type, key, value, _compute_checksum(record_type, key, value))
            )


def _read_blob(connection: sqlite3.Connection, blob_id: str) -> bytes | None:
    with suppress(sqlite3.Error):
        row = connection.execute("SELECT content FROM blobs WHERE id = ?", (blob_id,)).fetchone()
        if row and isinstance(row[0], bytes) and compute_blob_id(row[0]) == blob_id:
            return row[0]
    return None


def _salvage_rows(connection: sqlite3.Connection, query: str) -> tuple[list[Any], bool]:
    """Return the readable rows of `query`, and whether the table scan succeeded."""
    with suppress(sqlite3.Error):
        return connection.execute(f"{query} ORDER BY rowid").fetchall(), True
    # A table scan stops at the first corrupt page, but lookups by rowid can access later pages.
    raw_rows = []
    for rowid in range(1, _MAX_SALVAGED_ROWID):
        with suppress(sqlite3.Error):
            if (row := connection.execute(f"{query} WHERE rowid = ?", (rowid,)).fetchone()) is not None:
                raw_rows.append(row)
            elif connection.execute(f"{query} WHERE rowid > ?", (rowid,)).fetchone() is None:
                break
    return raw_rows, False
