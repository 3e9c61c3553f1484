"""Conversion between records and database rows: keys as JSON, values as MessagePack."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wormtrail.core.model.image import ImageIdentity
from wormtrail.core.model.outline import Outline
from wormtrail.core.project.database import RecordRow, create_corruption_error
from wormtrail.core.project.records import (
    AttributeKey,
    Case,
    ExampleKey,
    ExampleRecord,
    OutlineKey,
    Place,
    PriorRecord,
    RecordType,
    StoredCase,
    Structure,
    VolumeKey,
    VolumeRecord,
)
from wormtrail.core.project.schema import PROJECT_SCHEMAS
from wormtrail.core.serialization import Serializer


def _to_bytes(value: Any) -> bytes:
    if isinstance(value, Path):
        return os.fsencode(value.as_posix())
    return value.item() if isinstance(value, np.generic) else value.astype("<f8").tobytes()


@lru_cache(maxsize=256)
def _decode_path(content: bytes) -> Path:
    """Decode a path. Cached, because `Path` is slow to create and thousands of cases share directories."""
    return Path(os.fsdecode(content))


def _from_bytes(value_type: type, content: bytes) -> Any:
    return _decode_path(content) if value_type is Path else np.frombuffer(content, "<f8").reshape(-1, 2)


SERIALIZER = Serializer(PROJECT_SCHEMAS, encode_hook=_to_bytes, decode_hook=_from_bytes)
_KEY_AND_VALUE_TYPES: dict[RecordType, tuple[type, type]] = {
    RecordType.CASE: (str, StoredCase),
    RecordType.IMAGE: (Place, ImageIdentity),
    RecordType.STRUCTURE: (str, Structure),
    RecordType.OUTLINE: (OutlineKey, Outline),
    RecordType.EXAMPLE: (ExampleKey, ExampleRecord),
    RecordType.PRIOR: (str, PriorRecord),
    RecordType.ATTRIBUTE: (AttributeKey, bytes),
    RecordType.VOLUME: (VolumeKey, VolumeRecord),
}


def encode_value(value: object) -> bytes:
    return SERIALIZER.encode_msgpack(value)


def decode_value(content: bytes, value_type: Any) -> Any:
    return SERIALIZER.decode_msgpack(content, value_type)


def encode_row(record_type: RecordType, key: object, value: object, project_file: Path) -> RecordRow:
    """Encode a record for `project_file`. A `value` of None yields a row that deletes the record."""
    if isinstance(value, Case):
        value = StoredCase(value, _get_relative_path(value.directory, project_file.parent))
    key_json = SERIALIZER.encode_json(key).decode()
    return RecordRow(record_type.value, key_json, None if value is None else encode_value(value))


def decode_rows(rows: Iterable[RecordRow], project_file: Path) -> Iterator[tuple[RecordType, Any, Any]]:
    """Yield the (record type, key, value) of each row. Raises `ProjectNotEditableError` if invalid."""
    for row in rows:
        try:
            record_type = RecordType(row.record_type)
            key_type, value_type = _KEY_AND_VALUE_TYPES[record_type]
            key = SERIALIZER.decode_json(row.key, key_type)
            value = decode_value(row.value or b"", value_type)
        except (msgspec.DecodeError, ValueError) as error:
            raise create_corruption_error(project_file, t"a record cannot be decoded ({error})") from error
        yield (
            record_type,
            key,
            _resolve_case_directory(value, project_file.parent) if record_type is RecordType.CASE else value,
        )


def _get_relative_path(directory: Path, project_directory: Path) -> Path | None:
    try:
        return Path(os.path.relpath(directory, project_directory))
    except ValueError:
        return None


def _resolve_case_directory(stored: StoredCase, project_directory: Path) -> Case:
    """Return the case, rebased on `relative_directory` if its files exist there."""
    case = stored.case
    if stored.relative_directory is None:
        return case
    resolved_directory = _decode_path(
        os.fsencode(os.path.normpath(project_directory / stored.relative_directory))
    )
    if resolved_directory == case.directory:
        return case
    has_moved = os.path.exists(resolved_directory / case.references[0].path)  # noqa: PTH110
    return replace(case, directory=resolved_directory) if has_moved else case
