"""The types and stored names of a JSON outlines file. Never change a string here."""

from dataclasses import dataclass
from typing import Annotated, Final, Literal

import msgspec

from wormtrail.core.model.outline import OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.schema import SHARED_SCHEMAS
from wormtrail.core.serialization import EnumSchema, Schema

FORMAT_NAME: Final = "wormtrail outlines"
_DEFAULT_ORIGIN = OutlineOrigin(OutlineSource.IMPORTED)


@dataclass(frozen=True, kw_only=True)
class JsonOutline:
    slice: int = 0
    phase: int = 0
    uid: str = ""
    frame: int = 0
    status: ReviewStatus = ReviewStatus.ACCEPTED
    origin: OutlineOrigin = _DEFAULT_ORIGIN
    confidence: float | None = None
    reason: str = ""
    edited: bool = False
    is_voxel_based: bool = False
    contours: msgspec.Raw
    """Converted one outline at a time: a whole volume's points as Python lists would exhaust memory."""


@dataclass(frozen=True, kw_only=True)
class JsonStructure:
    name: str
    color: Annotated[str, msgspec.Meta(pattern="^(#[0-9a-fA-F]{6})?$")] = ""
    outlines: list[JsonOutline]


@dataclass(frozen=True)
class JsonFile:
    format: Literal["wormtrail outlines"]
    version: int
    rows: int
    columns: int
    structures: list[JsonStructure]
    notes: tuple[str, ...] = ()


JSON_SCHEMAS: tuple[Schema | EnumSchema, ...] = (
    *SHARED_SCHEMAS,
    Schema(
        JsonFile,
        format="format",
        version="version",
        rows="rows",
        columns="columns",
        structures="structures",
        notes="notes",
    ).omit_defaults("notes"),
    Schema(JsonStructure, name="name", color="colour", outlines="outlines"),
    Schema(
        JsonOutline,
        slice="slice",
        phase="phase",
        uid="uid",
        frame="frame",
        status="status",
        origin="origin",
        confidence="confidence",
        reason="reason",
        edited="edited",
        is_voxel_based="voxel_based",
        contours="contours",
    ).omit_defaults("is_voxel_based"),
)
