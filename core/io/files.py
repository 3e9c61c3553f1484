"""File discovery, format detection and read access for directories and ZIP archives, without extraction."""

import io
import logging
import os
import re
import unicodedata
import zipfile
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePath
from typing import IO, cast, override

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits
from wormtrail.core.io.cache import LruCache
from wormtrail.core.messages import Message, MessageSource
from wormtrail.core.model.series import ImageReference, SourceFormat
from wormtrail.core.progress import Cancelled

_LOGGER = logging.getLogger(__name__)

SIGNATURE_BYTES = 132
INCOMPLETE_SERIES_SUFFIX = ".incomplete-series"
"""The suffix of a directory into which a series from a PACS has been only partly retrieved."""
_RASTER_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"GIF8")
# A DICOM file without a preamble starts with a tag of group 0002 or 0008, in either byte order.
_NO_PREAMBLE_SIGNATURES = (b"\x02\0", b"\x08\0", b"\0\x08")
_EXTENSION_PATTERN = re.compile(r"\.nii\.gz$|\.seg\.n(rrd|hdr)$|\.[a-z][a-z0-9]{1,4}$", re.IGNORECASE)
# In order of precedence. A short table has too little text to rank encodings by their plausibility.
_TEXT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]

_UTF_8_NAME_FLAG = 0x800
_ZIP_MEMBER_CACHE: LruCache[bytes] = LruCache(64 * 2**20, len)


@dataclass(frozen=True, init=False)
class UnreadableFile:
    """A file or directory that could not be read, and the reason."""

    path: Path
    reason: Message

    def __init__(self, path: Path, reason: MessageSource) -> None:
        object.__setattr__(self, "path", path)
        object.__setattr__(self, "reason", Message(reason))

    @property
    def message(self) -> Message:
        """The path, followed by the reason."""
        return Message(t"{self.path}: {self.reason}")

    @override
    def __str__(self) -> str:
        return str(self.message)


@contextmanager
def translate_read_errors(name: MessageSource = "") -> Iterator[None]:
    """Re-raise any exception except `Cancelled` as a `WormtrailError`, prefixed with `name` if it is set.

    Parsers raise arbitrary exception types on corrupt input, which cannot be distinguished from programming
    errors, so every foreign exception is logged with its traceback.
    """
    try:
        yield
    except Cancelled:
        raise
    except Exception as error:
        if not isinstance(error, WormtrailError):
            # Paths and header values can identify a patient, so the text names only the exception type.
            _LOGGER.info("File access raised %s.", type(error).__name__, exc_info=True)
        reason = describe_read_error(error)
        raise WormtrailError(t"{name}: {reason}" if name else reason) from error


@contextmanager
def collect_read_errors(file: ImageReference, unreadable_files: list[UnreadableFile]) -> Iterator[None]:
    """Suppress an error raised while reading `file`, and append it to `unreadable_files`."""
    try:
        with translate_read_errors():
            yield
    except WormtrailError as error:
        unreadable_files.append(UnreadableFile(file.full_path, error.message))


def describe_read_error(error: Exception) -> Message:
    """Return a user-facing message for `error`. Text from a foreign exception is a redactable field."""
    if isinstance(error, WormtrailError):
        return error.message
    if isinstance(error, OSError) and error.strerror:
        return Message(t"{error}.")
    if isinstance(error, MemoryError):
        return Message("There is not enough memory to read the file.")
    detail = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
    return Message(t"The file is damaged or truncated ({detail:detail}).")


def to_absolute_paths(paths: Iterable[str | Path]) -> list[Path]:
    """Make `paths` absolute without resolving symbolic links, so that they keep the names the user sees."""
    return [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100


class InputRoots:
    """The ordered set of input paths. Lookup is by hash, since a shell glob can supply thousands."""

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self._index_by_root = {
            path: index for index, path in enumerate(dict.fromkeys(to_absolute_paths(paths)))
        }

    def __iter__(self) -> Iterator[Path]:
        return iter(self._index_by_root)

    def __contains__(self, path: Path) -> bool:
        return path in self._index_by_root

    def get_relative_path(self, file: Path) -> PurePath:
        """Return `file` relative to the first root that contains it, or its name if none does."""
        containing_roots = (directory for directory in file.parents if directory in self._index_by_root)
        return file.relative_to(
            min(containing_roots, key=self._index_by_root.__getitem__, default=file.parent)
        )


def strip_extension(name: str) -> str:
    """Remove the extension from `name`. The last numeric component of a UID is not an extension."""
    return _EXTENSION_PATTERN.sub("", name)


def normalize_name(name: str) -> str:
    """Return `name` in NFKC form and case-folded, for comparisons across file systems."""
    return unicodedata.normalize("NFKC", name).casefold()


def is_nifti_name(name: str) -> bool:
    return name.lower().endswith((".nii", ".nii.gz"))


def detect_source_format(name: str, signature: bytes) -> SourceFormat | None:
    """Detect a file's format from its `name` and its first `SIGNATURE_BYTES`. Return None if unknown."""
    if signature[128:132] == b"DICM":
        return SourceFormat.DICOM
    if is_nifti_name(name):
        return SourceFormat.NIFTI
    if signature.startswith(b"NRRD0"):
        return SourceFormat.NRRD
    if name.lower().endswith((".mha", ".mhd")):
        return SourceFormat.METAIMAGE
    if name.lower().endswith(
        (".raw", ".zraw")
    ):  # The data file of a detached header can match any signature.
        return None
    if signature.startswith(_RASTER_SIGNATURES) or (signature[:2] == b"BM" and signature[6:10] == bytes(4)):
        return SourceFormat.RASTER
    return SourceFormat.DICOM if signature.startswith(_NO_PREAMBLE_SIGNATURES) else None


def read_source_format(file: ImageReference) -> SourceFormat | None:
    """Read the signature of `file` and return its format, or None if it is unknown."""
    with open_stream(file) as (stream, _):
        return detect_source_format(file.zip_member or file.path.name, stream.read(SIGNATURE_BYTES))


def iter_files(path: Path) -> Iterator[ImageReference | UnreadableFile]:
    """Yield the non-hidden files at `path` (a file, a directory or a ZIP archive) in sorted order."""
    try:
        if path.is_dir():
            yield from _iter_directory(path, set())
        elif path.is_file():
            yield from _expand_file(path)
        else:
            yield UnreadableFile(path, "There is no such file or directory.")
    except OSError as error:
        yield UnreadableFile(path, describe_read_error(error))


def _iter_directory(directory: Path, visited: set[Path]) -> Iterator[ImageReference | UnreadableFile]:
    if (resolved_path := directory.resolve()) in visited:  # Symbolic links can form a cycle.
        return
    visited.add(resolved_path)
    try:
        with os.scandir(directory) as listing:
            entries = sorted(
                (entry.name, entry.is_dir(), entry.is_file())
                for entry in listing
                if not _is_hidden(entry.name)
            )
    except OSError as error:
        yield UnreadableFile(directory, describe_read_error(error))
        return
    for name, is_directory, is_file in entries:
        if is_directory:
            yield from _iter_directory(directory / name, visited)
        elif is_file:
            yield from _expand_file(directory / name)
        else:
            yield UnreadableFile(directory / name, "The path is a broken link or is not a regular file.")


def _expand_file(path: Path) -> Iterator[ImageReference | UnreadableFile]:
    if not path.name.lower().endswith(".zip"):
        yield ImageReference(path)
        return
    try:
        with translate_read_errors():
            names = [
                _decode_member_name(entry) for entry in _get_archive(path).infolist() if not entry.is_dir()
            ]
    except WormtrailError as error:
        yield UnreadableFile(path, error.message)
        return
    yield from (
        ImageReference(path, name) for name in sorted(names) if not any(map(_is_hidden, name.split("/")))
    )


def _decode_member_name(entry: zipfile.ZipInfo) -> str:
    """Return the name of `entry`. macOS and Info-ZIP write UTF-8 names without setting the flag for it."""
    if not entry.flag_bits & _UTF_8_NAME_FLAG:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _get_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Return the entry that `_decode_member_name` or `zipfile` calls `name`."""
    try:
        return archive.getinfo(name)
    except KeyError:
        return archive.getinfo(name.encode().decode("cp437"))


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name == "__MACOSX"


def get_file_version(file: ImageReference) -> Hashable:
    """Return a cache key that changes with the modification time or the size of `file`."""
    stat_result = file.path.stat()
    return file.path, file.zip_member, stat_result.st_mtime_ns, stat_result.st_size


def _get_archive(path: Path) -> zipfile.ZipFile:
    return _open_archive(path, get_file_version(ImageReference(path)))


@lru_cache(maxsize=2)  # Parsing a large central directory takes longer than reading one image.
def _open_archive(path: Path, _version: Hashable) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(path)
    entries = archive.infolist()
    if len(entries) > limits.MAX_ZIP_FILES:
        raise WormtrailError(
            t"The ZIP archive has {len(entries):,} files, over the limit of {limits.MAX_ZIP_FILES:,}."
        )
    limits.check_byte_count(
        "The uncompressed ZIP archive", sum(entry.file_size for entry in entries), limits.MAX_ZIP_BYTES
    )
    if any(entry.flag_bits & 1 for entry in entries):
        raise WormtrailError("The ZIP archive is protected by a password. Extract it first.")
    return archive


@contextmanager
def open_stream(file: ImageReference) -> Iterator[tuple[IO[bytes], int]]:
    """Open `file` for sequential reading, and yield the stream and its size in bytes."""
    if not file.zip_member:
        with file.path.open("rb", buffering=0) as stream:
            yield stream, os.fstat(stream.fileno()).st_size
        return
    archive = _get_archive(file.path)
    entry = _get_member(archive, file.zip_member)
    size = entry.file_size
    limits.check_byte_count("The uncompressed ZIP member", size, limits.MAX_UNPACKED_BYTES)
    with archive.open(entry) as member:
        yield member, size


@contextmanager
def open_buffered(file: ImageReference) -> Iterator[IO[bytes]]:
    """Open `file` for reading lines, which is slow on the unbuffered stream of `open_stream`."""
    with open_stream(file) as (stream, _), io.BufferedReader(cast(io.RawIOBase, stream)) as buffered_stream:
        yield buffered_stream


def open_seekable(file: ImageReference) -> IO[bytes]:
    """Open `file` for random access. A ZIP member can only be read forward, so it is cached in memory."""
    if not file.zip_member:
        return file.path.open("rb")

    def read_member() -> bytes:
        with open_stream(file) as (stream, _):
            return stream.read()

    return io.BytesIO(_ZIP_MEMBER_CACHE.get_or_create(get_file_version(file), read_member))


def read_small_file(file: ImageReference) -> bytes:
    """Return the content of `file`. Raise `WormtrailError` if it exceeds `limits.MAX_TEXT_BYTES`."""
    with open_stream(file) as (stream, size):
        limits.check_byte_count("The file", size, limits.MAX_TEXT_BYTES)
        return stream.read()


def read_text(file: ImageReference) -> str:
    """Return the content of `file`, which is in one of `_TEXT_ENCODINGS`, without a byte order mark."""
    from charset_normalizer import from_bytes  # Deferred: startup reads no text.

    matches = from_bytes(read_small_file(file), threshold=100, cp_isolation=_TEXT_ENCODINGS)
    if not matches:
        raise WormtrailError(
            'The file is not UTF-8, UTF-16 or Windows-1252 text. In a spreadsheet, save it as "CSV UTF-8".'
        )
    return str(min(matches, key=lambda match: _TEXT_ENCODINGS.index(match.encoding)))
