"""The record types of a project. A new field needs a default, and a stored name in `schema.py`."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from wormtrail.core.model import series
from wormtrail.core.model.image import Spacing
from wormtrail.core.model.outline import OutlineOrigin, ReviewStatus
from wormtrail.core.model.role import StructureRole
from wormtrail.core.model.segmentation import UncertainRegion, VoxelPoint

type SettingValue = bool | int | float | str


class RecordType(StrEnum):
    CASE = "case"
    IMAGE = "image"
    STRUCTURE = "structure"
    OUTLINE = "outline"
    EXAMPLE = "example"
    PRIOR = "prior"
    ATTRIBUTE = "fact"
    VOLUME = "volume"


USER_DATA_RECORD_TYPES = (RecordType.STRUCTURE, RecordType.ATTRIBUTE)
"""The record types that make an unnamed project recoverable. Outlines and priors imply a structure."""


class Place(NamedTuple):
    """The address of one image in a project: a case ID with 0-based slice and phase indices."""

    case: str
    slice: int = 0
    phase: int = 0

    @property
    def image_index(self) -> series.ImageIndex:
        return self.slice, self.phase


class OutlineKey(NamedTuple):
    structure_id: str
    place: Place

    @property
    def volume_key(self) -> VolumeKey:
        return VolumeKey(self.structure_id, self.place.case, self.place.phase)


class VolumeKey(NamedTuple):
    """One structure on all slices of one phase of a case."""

    structure_id: str
    case_id: str
    phase_index: int = 0

    def get_place(self, slice_index: int) -> Place:
        return Place(self.case_id, slice_index, self.phase_index)

    def get_outline_key(self, slice_index: int) -> OutlineKey:
        return OutlineKey(self.structure_id, self.get_place(slice_index))


class ExampleKey(NamedTuple):
    structure_id: str
    place: Place
    mirrored_structure_id: str = ""
    """The ID of the structure whose outline is mirrored. Empty if the example is not mirrored."""

    @property
    def outline_key(self) -> OutlineKey:
        return OutlineKey(self.mirrored_structure_id or self.structure_id, self.place)


class AttributeKey(NamedTuple):
    case_id: str
    name: str


class Ruler(NamedTuple):
    """A distance measurement on one image of a case, from (`x0`, `y0`) to (`x1`, `y1`) in pixels."""

    slice: int
    phase: int
    x0: float
    y0: float
    x1: float
    y1: float


class Caliper(NamedTuple):
    """A distance between two `points`, or the angle at the second of three.

    The points are (x, y) in the pixels of `slice`, or patient coordinates if it is None, as in a reformat.
    """

    slice: int | None
    phase: int
    points: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Case:
    """The stored description of a series: its complete geometry, without patient identifiers."""

    id: str
    order: int
    name: str
    directory: Path
    """The base directory of the relative paths in `grid`."""
    source_format: series.SourceFormat
    row_count: int
    column_count: int
    grid: tuple[tuple[series.ImageInfo | None, ...], ...]
    metadata: series.SeriesMetadata
    slice_positions: tuple[float, ...] | None
    notes: tuple[str, ...]
    patient: str
    """An opaque key that is equal for all cases of one patient."""
    calibration: Spacing | None = None
    """The spacing set by the user, which overrides the spacing from the header."""

    @property
    def references(self) -> list[series.ImageReference]:
        return [info.reference for row in self.grid for info in row if info]


@dataclass(frozen=True)
class StoredCase:
    case: Case
    relative_directory: Path | None
    """`case.directory` relative to the project's directory. None if it is on another drive."""


@dataclass(frozen=True)
class Structure:
    id: str
    order: int
    name: str
    color: str
    """A color in the format "#rrggbb"."""
    settings: dict[str, SettingValue] = field(default_factory=dict)
    """The user's method settings by stored name. A missing setting has its default value."""
    parent_id: str | None = None
    """The ID of the structure that must contain this one."""
    auto_add_examples: bool = True
    """Whether an outline becomes an example when it is drawn or accepted."""
    role: StructureRole | None = None
    """The role in ventricular function or the cardiothoracic ratio. None infers it from `name`."""


@dataclass(frozen=True)
class VolumeRecord:
    """A `VolumeSegmentation` whose voxels are in the blob table."""

    block_ids: dict[int, str]
    """The blob ID of each slice that has voxels, in slice order. See `label_blocks.py`."""
    status: ReviewStatus
    origin: OutlineOrigin
    confidence: float | None = None
    reason: str = ""
    edited: bool = False
    uncertain_regions: tuple[UncertainRegion, ...] = ()
    author: str = ""
    modified_at: datetime | None = None
    inside_clicks: tuple[VoxelPoint, ...] = ()
    outside_clicks: tuple[VoxelPoint, ...] = ()
    drawn_slices: tuple[int, ...] = ()

    @property
    def middle_slice_index(self) -> int:
        return list(self.block_ids)[len(self.block_ids) // 2]


@dataclass(frozen=True)
class ExampleRecord:
    blob_id: str
    """The ID of the blob that holds the encoded `ImageCopy`."""
    scale_factor: float
    """The size of the copy divided by the size of the source image."""
    included: bool = True
    volume_blob_id: str = ""
    """The ID of a serialized `VolumeCopy`, which all examples from one labeled volume share, or empty."""


@dataclass(frozen=True)
class PriorRecord:
    blob_id: str
    id: str
    example_count: int
    fingerprint: str
    """The combined fingerprint of the examples that the prior was built from."""
    created_at: datetime
    example_keys: tuple[ExampleKey, ...] = ()
    """In the order of the prior's shapes. Empty for an imported prior."""
    volume_count: int = 0
    """The number of volumes that trained its volume model, or 0 if it has none."""

    @property
    def is_imported(self) -> bool:
        return not self.example_keys
