"""The training examples of a project: accepted outlines, each with a stored copy of its image."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.geometry.contour import compute_signed_area
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.volume import is_volume
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.project.cases import CaseRepository
from wormtrail.core.project.codec import decode_value, encode_value
from wormtrail.core.project.image_copy import ImageCopy, compute_scale_factor
from wormtrail.core.project.record_store import RecordStore
from wormtrail.core.project.records import (
    Case,
    ExampleKey,
    ExampleRecord,
    OutlineKey,
    Place,
    VolumeKey,
    VolumeRecord,
)
from wormtrail.core.project.sources import SourceReader
from wormtrail.core.project.volume_examples import LabeledVolume

if TYPE_CHECKING:
    from wormtrail.core.appearance.volume.example import VolumeExample

# The minimum area of an example. A smaller outline can be measured, but has no usable shape.
_MIN_AREA_PIXELS = 9
# The minimum number of slice examples that make a contour stack a volume example.
_MIN_STACK_SLICE_COUNT = 3


@dataclass(frozen=True)
class EncodedImageCopy:
    """A serialized `ImageCopy`. Encoding is slow, so a worker thread may create it in advance."""

    content: bytes
    scale_factor: float

    @classmethod
    def from_image(cls, image: Image, scale_factor: float) -> EncodedImageCopy:
        return cls(encode_value(ImageCopy.from_image(image, scale_factor)), scale_factor)


@dataclass(frozen=True, eq=False)
class StoredExample:
    """An immutable snapshot of an example. Loading it is thread-safe."""

    key: ExampleKey
    record: ExampleRecord
    name: str
    patient: str
    contours: tuple[Contour, ...]
    spacing: Spacing | None
    read_blob: Callable[[str], bytes | None]
    volume: LabeledVolume | None = None
    """The label volume that contains this slice, if that volume trains the volume model."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes whenever the result of `load` or `load_volume` changes."""
        content = (
            self.record.blob_id,
            bool(self.key.mirrored_structure_id),
            self.patient,
            self.contours,
            self.spacing,
        )
        volume_content = (self.record.volume_blob_id, self.volume.digest) if self.volume else ()
        return hashlib.sha256(encode_value(content + volume_content)).hexdigest()[:32]

    def load(self) -> Example:
        """Decode the example, in the pixel coordinates of its image copy."""
        image_copy = self._load_image_copy()
        image, contours = image_copy.to_image(self.spacing), tuple(map(image_copy.from_source, self.contours))
        if self.key.mirrored_structure_id:
            image = replace(image, pixels=np.flip(image.pixels, 1 - image_copy.left_right_axis))
            contours = tuple(map(image_copy.mirror_points, contours))
        return Example(image, contours, self.patient, self.name)

    def load_volume(self, progress: ProgressCallback) -> VolumeExample:
        """Decode the crop of `volume`, which must not be None."""
        from wormtrail.core.training.volume_examples import mirror_volume_example  # imports numba

        assert self.volume
        read_copy = partial(self.read_blob, self.record.volume_blob_id)
        example = self.volume.load_example(read_copy, self.name, self.patient, progress)
        return mirror_volume_example(example) if self.key.mirrored_structure_id else example

    def to_source(self, contour: Contour) -> Contour:
        """Convert `contour` from the pixel coordinates of the loaded example to those of the source image."""
        image_copy = self._load_image_copy()
        return image_copy.to_source(
            image_copy.mirror_points(contour) if self.key.mirrored_structure_id else contour
        )

    def _load_image_copy(self) -> ImageCopy:
        content = self.read_blob(self.record.blob_id)
        if content is None:
            raise WormtrailError(
                t"The stored image of the example {self.name:case} is damaged. See the Examples tab."
            )
        return decode_value(content, ImageCopy)


class ExampleRepository:
    """The examples of all structures, kept consistent with their outlines.

    A label volume is added as a few slice examples that share its crop. They are removed or excluded
    together.
    """

    def __init__(self, store: RecordStore, sources: SourceReader, cases: CaseRepository) -> None:
        self._store, self._sources, self._cases = store, sources, cases
        self._table = store.examples
        self._example_cache: dict[ExampleKey, tuple[Case, StoredExample]] = {}
        self._volume_cache: dict[
            VolumeKey, tuple[list[VolumeRecord | Outline | None], LabeledVolume | None]
        ] = {}

    def get(self, structure_id: str, place: Place) -> ExampleRecord | None:
        return self._table.records.get(ExampleKey(structure_id, place))

    def list_for_structure(self, structure_id: str) -> list[StoredExample]:
        """Return the structure's examples, including the excluded ones, in case order."""
        keys = sorted(
            self._table.get_group(structure_id), key=lambda key: (self._cases[key.place.case].order, key)
        )
        return [self._get_stored_example(key) for key in keys]

    def list_included(self, structure_id: str) -> list[StoredExample]:
        return [example for example in self.list_for_structure(structure_id) if example.record.included]

    def has_included(self, structure_id: str) -> bool:
        return any(record.included for record in self._table.get_group(structure_id).values())

    def can_add(self, structure_id: str, place: Place) -> bool:
        """Return whether the outline at `place` is eligible as an example and is not one yet."""
        key = OutlineKey(structure_id, place)
        if record := self._store.volumes.records.get(key.volume_key):
            if self.has_volume(key.volume_key):
                return False
            if len(record.block_ids) > 1:
                return record.status is ReviewStatus.ACCEPTED
        return self.can_add_image(structure_id, place)

    def can_add_image(self, structure_id: str, place: Place) -> bool:
        return not self.get(structure_id, place) and self._is_eligible(OutlineKey(structure_id, place))

    def has_volume(self, volume_key: VolumeKey) -> bool:
        """Return whether the label volume `volume_key` is a volume example."""
        return any(
            record.volume_blob_id and key.outline_key.volume_key == volume_key
            for key, record in self._table.get_group(volume_key.structure_id).items()
        )

    def add(self, structure_id: str, place: Place, image_copy: EncodedImageCopy | None = None) -> None:
        """Add the outline at `place`, or its whole label volume. `image_copy` avoids loading the image."""
        volume_key = OutlineKey(structure_id, place).volume_key
        record = self._store.volumes.records.get(volume_key)
        if record is None or record.status is not ReviewStatus.ACCEPTED:
            self.add_image(structure_id, place, image_copy)
        elif not self.add_volume(volume_key):
            with self._store.begin_step("Add example"):
                for slice_index in record.block_ids:
                    if self.can_add_image(*volume_key.get_outline_key(slice_index)):
                        self.add_image(*volume_key.get_outline_key(slice_index))

    def add_image(self, structure_id: str, place: Place, image_copy: EncodedImageCopy | None = None) -> None:
        """Like `add`, but add only the outline at `place`, even if it is a slice of a label volume."""
        key = ExampleKey(structure_id, place)
        if not self._is_eligible(key.outline_key):
            raise WormtrailError(
                t"Only an accepted outline of {_MIN_AREA_PIXELS} pixels or more can be an example."
            )
        with self._store.begin_step("Add example"):
            self._table.put(key, self._create_record(key, image_copy))

    def add_volume(self, volume_key: VolumeKey) -> bool:
        """Replace the examples on `volume_key`, whose outlines must all be accepted, by the whole volume.

        Returns False, and changes nothing, if the labels are not usable as a volume example.
        """
        volume = self._get_labeled_volume(volume_key)
        if volume is None or (volume_copy := volume.create_copy(self._store.progress)) is None:
            return False
        from wormtrail.core.training.volume_examples import select_training_slices  # imports numba

        indices = select_training_slices(volume.decode_labels())
        keys = [
            ExampleKey(*key) for key in map(volume_key.get_outline_key, indices) if self._is_eligible(key)
        ]
        if not keys:
            return False
        with self._store.begin_step("Add example"):
            blob_id = self._store.add_blob(encode_value(volume_copy))
            for key in list(self._table.get_group(volume_key.structure_id)):
                if _get_volume_id(key) == ("", volume_key):
                    self._table.put(key, None)
            for key in keys:
                self._table.put(key, replace(self._create_record(key), volume_blob_id=blob_id))
        return True

    def list_unlinked_stacks(self, structure_id: str) -> list[list[ExampleKey]]:
        """Return the example keys of each stack that has examples without a volume, and no excluded one.

        A cine is omitted, because its contours are propagated through the phases by the 2D models.
        """
        keys_by_volume: dict[tuple[str, VolumeKey], list[ExampleKey]] = {}
        for key, record in self._table.get_group(structure_id).items():
            if record.included:
                keys_by_volume.setdefault(_get_volume_id(key), []).append(key)
        return [
            keys
            for (_, volume_key), keys in keys_by_volume.items()
            if len(keys) >= _MIN_STACK_SLICE_COUNT
            and not all(self._table.records[key].volume_blob_id for key in keys)
            and not self._has_excluded_slice(keys[0])
            and is_volume(series := self._cases.get_stored_series(volume_key.case_id))
            and series.phase_count == 1
        ]

    def link_stacks(self, structure_id: str) -> None:
        """Make each stack of slice examples a volume example, if its outlines show the structure's extent.

        Call it before a build. Cropping the volume after each drawn contour would be too slow. A stack whose
        study cannot be read is unchanged. The step is not undoable, because it only adds derived data.
        """
        for keys in self.list_unlinked_stacks(structure_id):
            volume, volume_copy = self._get_labeled_volume(keys[0].outline_key.volume_key), None
            with suppress(WormtrailError):
                volume_copy = volume and volume.create_copy(self._store.progress)
            if volume_copy:
                with self._store.begin_step("Add example", undoable=False):
                    blob_id = self._store.add_blob(encode_value(volume_copy))
                    for key in keys:
                        self._table.put(key, replace(self._table.records[key], volume_blob_id=blob_id))

    def _has_excluded_slice(self, key: ExampleKey) -> bool:
        """Return whether an example from the same volume as `key` is excluded."""
        return any(
            not record.included and _get_volume_id(other) == _get_volume_id(key)
            for other, record in self._table.get_group(key.structure_id).items()
        )

    def remove(self, key: ExampleKey) -> None:
        """Remove the example `key`, but not its outline."""
        with self._store.begin_step("Remove example"):
            for linked_key in self._list_linked_keys(key):
                self._table.put(linked_key, None)

    def set_included(self, key: ExampleKey, included: bool) -> None:
        if self._table.records[key].included != included:
            with self._store.begin_step("Include example" if included else "Exclude example"):
                for linked_key in self._list_linked_keys(key):
                    self._table.put(linked_key, replace(self._table.records[linked_key], included=included))

    def _list_linked_keys(self, key: ExampleKey) -> list[ExampleKey]:
        """Return the keys of all examples from the same volume as `key`, or only `key`."""
        record = self._table.records.get(key)
        if record is None or not record.volume_blob_id:
            return [key]
        group = self._table.get_group(key.structure_id)
        return [other for other in group if _get_volume_id(other) == _get_volume_id(key)]

    def add_mirrored(self, source_id: str, target_id: str) -> int:
        """Add mirrors of the included, unmirrored examples of `source_id` to `target_id`.

        Returns the number of examples added.
        """
        originals = [
            example for example in self.list_included(source_id) if not example.key.mirrored_structure_id
        ]
        mirrors = {
            ExampleKey(target_id, example.key.place, source_id): example.record for example in originals
        }
        new_records = {key: record for key, record in mirrors.items() if key not in self._table.records}
        with self._store.begin_step("Mirror examples"):
            for key, record in new_records.items():
                self._table.put(key, record)
        return len(new_records)

    def sync_with_outline(self, outline_key: OutlineKey) -> None:
        """Update or remove the examples of `outline_key`. Must be called in the step that changed it."""
        structure_id, place = outline_key
        mirror_keys = (
            ExampleKey(other_id, place, structure_id) for other_id in self._store.structures.records
        )
        for key in (ExampleKey(structure_id, place), *mirror_keys):
            if (record := self._table.records.get(key)) is None:
                continue
            if not self._is_eligible(outline_key):
                self._table.put(key, None)
            elif compute_scale_factor(self._get_contours(key)) > 1.4 * record.scale_factor:
                # A smaller outline needs a higher resolution. Keep the old copy if the study is unavailable.
                with suppress(WormtrailError):
                    self._table.put(key, replace(self._create_record(key), included=record.included))

    def sync_with_volume(self, volume_key: VolumeKey) -> None:
        """Remove the examples that `volume_key` no longer supports. Call it in the step that changed it."""
        for key in [key for key in self._table.records if key.place.case == volume_key.case_id]:
            if key.outline_key.volume_key == volume_key and not self._is_eligible(key.outline_key):
                self._table.put(key, None)

    def _get_contours(self, key: ExampleKey) -> tuple[Contour, ...]:
        outline = self._sources.get_outline(key.outline_key)
        assert outline, "an example is removed with its outline"
        return outline.contours

    def _is_eligible(self, key: OutlineKey) -> bool:
        outline = self._sources.get_outline(key)
        if outline is None or outline.status is not ReviewStatus.ACCEPTED:
            return False
        return abs(compute_signed_area(get_largest_contour(outline.contours))) >= _MIN_AREA_PIXELS

    def _create_record(self, key: ExampleKey, image_copy: EncodedImageCopy | None = None) -> ExampleRecord:
        image_copy = image_copy or EncodedImageCopy.from_image(
            self._cases.load_image(key.place), compute_scale_factor(self._get_contours(key))
        )
        return ExampleRecord(self._store.add_blob(image_copy.content), image_copy.scale_factor)

    def _get_labeled_volume(self, key: VolumeKey) -> LabeledVolume | None:
        """Return a snapshot of `key`, or None if it has no outlines or any of them is unreviewed."""
        record, outlines = self._store.volumes.records.get(key), self._sources.get_stored_outlines(key)
        series, sources = self._cases.get_stored_series(key.case_id), [record, *outlines.values()]
        cached_sources, volume = self._volume_cache.get(key, ([], None))
        if cached_sources != sources or (volume and volume.series is not series):
            statuses = {source.status for source in sources if source} - {ReviewStatus.REJECTED}
            is_accepted = statuses == {ReviewStatus.ACCEPTED}
            volume = (
                LabeledVolume(series, key.phase_index, self._sources.get_active_blocks(key))
                if is_accepted
                else None
            )
            self._volume_cache[key] = sources, volume
        return volume

    def _get_stored_example(self, key: ExampleKey) -> StoredExample:
        """Return the example for `key`. Cached, because panels request fingerprints after every edit."""
        case, record, contours = (
            self._cases[key.place.case],
            self._table.records[key],
            self._get_contours(key),
        )
        volume = self._get_labeled_volume(key.outline_key.volume_key) if record.volume_blob_id else None
        cached_case, cached_example = self._example_cache.get(key, (None, None))
        if (
            cached_example
            and cached_case is case
            and cached_example.record is record
            and cached_example.contours is contours
            and cached_example.volume is volume
        ):
            return cached_example
        image_info = case.grid[key.place.slice][key.place.phase]
        name = self._cases.describe_place(key.place) + (" (mirrored)" if key.mirrored_structure_id else "")
        spacing = case.calibration or (image_info.spacing if image_info else None)
        example = StoredExample(
            key, record, name, case.patient, contours, spacing, self._store.read_blob, volume
        )
        self._example_cache[key] = case, example
        return example


def load_examples(examples: Sequence[StoredExample], progress: ProgressCallback) -> list[Example]:
    loaded_examples = []
    for example in examples:
        progress(0, "Reading the examples")
        loaded_examples.append(example.load())
    return loaded_examples


def select_volume_examples(examples: Sequence[StoredExample]) -> list[StoredExample]:
    """Return the middle example of each labeled volume among `examples`."""
    examples_by_volume: dict[tuple[str, VolumeKey], list[StoredExample]] = {}
    for example in examples:
        if example.volume:
            examples_by_volume.setdefault(_get_volume_id(example.key), []).append(example)
    return [group[len(group) // 2] for group in examples_by_volume.values()]


def load_volume_examples(
    examples: Sequence[StoredExample], progress: ProgressCallback
) -> list[VolumeExample]:
    """Return the crop of each of `select_volume_examples(examples)`."""

    def report_progress(*_: object) -> None:
        progress(0, "Reading the examples")

    volume_examples = []
    for example in select_volume_examples(examples):
        report_progress()
        volume_examples.append(example.load_volume(report_progress))
    return volume_examples


def _get_volume_id(key: ExampleKey) -> tuple[str, VolumeKey]:
    """Return the key that is equal for a structure's examples from the same volume."""
    return key.mirrored_structure_id, key.outline_key.volume_key
