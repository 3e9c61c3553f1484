"""Replacement of the patient identifiers in a case, including those in its paths, for transport to a cluster.

A path component is sent as a salted hash, which the worker looks up in the listing of its directory.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from wormtrail.core.batch.job import BatchOutcome
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.files import iter_files
from wormtrail.core.io.tables.cases import CohortCase
from wormtrail.core.model.series import ImageReference, Series

_HASH_PREFIX = "\0"  # This character is invalid in a file name.
_TEXT_FIELDS = (
    *("patient_name", "patient_id", "birth_date", "sex", "accession", "institution", "study_date"),
    *("study_description", "description"),
)


def pseudonymize_case(case: CohortCase, salt: bytes) -> CohortCase:
    """Return `case` without names, IDs or readable paths. `resolve_paths` makes it loadable again."""
    series = _map_references(case.series, lambda reference: _hash_reference(reference, salt))
    cleared_fields: dict[str, str] = dict.fromkeys(_TEXT_FIELDS, "")
    metadata = replace(series.metadata, **cleared_fields)  # type: ignore[arg-type]
    return CohortCase(f"case-{series.id}", replace(series, metadata=metadata), "", "")


def resolve_paths(case: CohortCase, salt: bytes) -> CohortCase:
    """Restore the paths of a pseudonymized `case`. Raise `WormtrailError` if this machine lacks a file."""
    series = _map_references(case.series, lambda reference: _resolve_reference(reference, salt))
    return replace(case, series=series)


def hide_file_name(outcome: BatchOutcome, case: CohortCase) -> BatchOutcome:
    """Replace the name of the file of `case` in the error messages of `outcome`."""
    return _replace_in_reasons(outcome, _get_file_name(case), _get_file_alias(case))


def restore_names(outcome: BatchOutcome, case: CohortCase) -> BatchOutcome:
    """Convert the outcome of the pseudonymized `case` to that of `case` itself."""
    outcome = _replace_in_reasons(outcome, _get_file_alias(case), _get_file_name(case))
    files = {name.replace(outcome.case_name, case.name): content for name, content in outcome.files.items()}
    rows = tuple(replace(row, case=case.name) for row in outcome.rows)
    return replace(outcome, case_name=case.name, rows=rows, files=files)


def _get_file_name(case: CohortCase) -> str:
    return case.series.first_image_info.reference.full_path.name


def _get_file_alias(case: CohortCase) -> str:
    return f"file-{case.series.id}"


def _replace_in_reasons(outcome: BatchOutcome, old_text: str, new_text: str) -> BatchOutcome:
    rows = tuple(replace(row, reason=row.reason.replace(old_text, new_text)) for row in outcome.rows)
    return replace(outcome, rows=rows)


def _map_references(series: Series, transform: Callable[[ImageReference], ImageReference]) -> Series:
    grid = tuple(
        tuple(info and replace(info, reference=transform(info.reference)) for info in row)
        for row in series.grid
    )
    return replace(series, grid=grid)


def _hash_reference(reference: ImageReference, salt: bytes) -> ImageReference:
    member = reference.zip_member and _hash_name(reference.zip_member, salt)
    return replace(reference, path=_hash_path(reference.path, salt), zip_member=member)


def _resolve_reference(reference: ImageReference, salt: bytes) -> ImageReference:
    try:
        path = _resolve_path(reference.path, salt)
        member = reference.zip_member and _list_members(path, salt)[reference.zip_member]
    except KeyError as error:
        raise WormtrailError("The worker cannot find or list the case's files at the same path.") from error
    return replace(reference, path=path, zip_member=member)


@lru_cache(maxsize=256)
def _hash_path(path: Path, salt: bytes) -> Path:
    # An automounter lists a mount point only after it has been accessed by name.
    if path == path.parent or os.path.ismount(path):
        return path
    hashed_name = _hash_name(path.name, salt)
    is_listed = hashed_name in _list_directory(path.parent, salt)
    return _hash_path(path.parent, salt) / (hashed_name if is_listed else path.name)


@lru_cache(maxsize=256)
def _resolve_path(path: Path, salt: bytes) -> Path:
    if path == path.parent:
        return path
    directory = _resolve_path(path.parent, salt)
    is_hashed = path.name.startswith(_HASH_PREFIX)
    return directory / (_list_directory(directory, salt)[path.name] if is_hashed else path.name)


@lru_cache(maxsize=64)
def _list_directory(directory: Path, salt: bytes) -> dict[str, str]:
    with suppress(OSError):
        return _index_by_hash((child.name for child in directory.iterdir()), salt)
    return {}


@lru_cache(maxsize=4)
def _list_members(archive_path: Path, salt: bytes) -> dict[str, str]:
    files = iter_files(archive_path)
    return _index_by_hash((file.zip_member for file in files if isinstance(file, ImageReference)), salt)


def _index_by_hash(names: Iterable[str], salt: bytes) -> dict[str, str]:
    return {_hash_name(name, salt): name for name in names}


def _hash_name(name: str, salt: bytes) -> str:
    return (
        _HASH_PREFIX
        + hashlib.blake2s(name.encode(errors="surrogatepass"), digest_size=16, key=salt).hexdigest()
    )
