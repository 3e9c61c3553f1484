"""The label volumes of a project, and the rules for replacing them."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.label_volume import LabelVolume, VoxelMask, VoxelOffset
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.segmentation import VolumeSegmentation
from wormtrail.core.project.label_blocks import DecodedBlocks, crop_mask, encode_blocks, paint_block
from wormtrail.core.project.nesting import is_user_owned
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES, OutlineRepository
from wormtrail.core.project.record_store import RecordStore
from wormtrail.core.project.records import VolumeKey, VolumeRecord
from wormtrail.core.project.sources import SourceReader
from wormtrail.core.project.structures import StructureRepository
from wormtrail.core.project.volume_writer import VolumeWriter

_SHARED_FIELD_NAMES = [field.name for field in fields(VolumeSegmentation) if field.name != "labels"]


class VolumeRepository:
    """The label volumes, by structure, case and phase. Every change is one undo step.

    The methods that store voxels discard those outside the series, and raise `WormtrailError` if the series
    is not a volume. A label volume that loses its last voxel is deleted.
    """

    def __init__(
        self,
        store: RecordStore,
        sources: SourceReader,
        writer: VolumeWriter,
        structures: StructureRepository,
        outlines: OutlineRepository,
    ) -> None:
        self._store, self._sources, self._writer = store, sources, writer
        self._structures, self._outlines = structures, outlines

    def __contains__(self, key: object) -> bool:
        """Return whether the source of `key` is a label volume."""
        return key in self._store.volumes.records

    def get_record(self, key: VolumeKey) -> VolumeRecord | None:
        """Return all fields of `get(key)` except the voxels, without decoding them."""
        return self._store.volumes.records.get(key)

    def list_case_records(self, case_id: str) -> list[tuple[VolumeKey, VolumeRecord]]:
        """Return the label volumes of a case, in structure order."""
        groups = (
            self._store.volumes.get_group((structure.id, case_id))
            for structure in self._structures.list_all()
        )
        return [item for group in groups for item in group.items()]

    def get(self, key: VolumeKey) -> VolumeSegmentation | None:
        """Return the segmentation, even a rejected one, or None if the source is not a label volume."""
        if (record := self.get_record(key)) is None:
            return None
        if record.status is ReviewStatus.REJECTED:
            labels = DecodedBlocks(self._sources.get_record_blocks(record)).labels
        else:
            labels = self.get_labels(key)
        return VolumeSegmentation(labels, **_get_shared_fields(record))

    def get_labels(self, key: VolumeKey) -> LabelVolume:
        """Return the voxels that are not rejected, from either source. Cached until they change."""
        return self._sources.decode_labels(key, self._sources.get_active_blocks(key))

    def is_protected(self, key: VolumeKey) -> bool:
        """Return whether `key` has the user's voxels or contours, so that no proposal may replace it."""
        if record := self.get_record(key):
            return is_user_owned(record)
        return any(map(is_user_owned, self._sources.get_stored_outlines(key).values()))

    def edit(self, key: VolumeKey, labels: LabelVolume, label: str = "Edit voxels") -> None:
        """Replace the voxels by the user's `labels`, in the undo step `label`, preserving status and origin.

        Contours are converted in the same step. If `key` had no voxels or contours, the result is accepted.
        """
        self._store_edit(key, dict(encode_blocks(self._clip_to_series(key, labels))), label)

    def paint(
        self, key: VolumeKey, mask: VoxelMask, offset: VoxelOffset, *, erase: bool = False, label: str = ""
    ) -> None:
        """Add or erase the voxels of `mask`, whose first element lies at `offset`. Otherwise like `edit`."""
        stroke = self._clip_to_series(key, LabelVolume(mask, offset))
        blocks = self._sources.get_active_blocks(key)
        first_index, top, left = stroke.offset
        for index, slice_mask in enumerate(stroke.mask, first_index):
            # On each slice, a diagonal stroke occupies a small fraction of its bounding box.
            if not (crop := crop_mask(slice_mask)):
                continue
            y, x, cropped_mask = crop
            if content := paint_block(blocks.pop(index, None), cropped_mask, top + y, left + x, erase=erase):
                blocks[index] = content
        self._store_edit(key, blocks, label or ("Erase" if erase else "Paint"))

    def propose(self, key: VolumeKey, segmentation: VolumeSegmentation) -> bool:
        """Store the unreviewed `segmentation` unless `key` is protected. Return whether it was stored."""
        if segmentation.status not in UNREVIEWED_STATUSES:
            raise WormtrailError(
                t"A proposal cannot have status={segmentation.status}: only the user can set it."
            )
        if self.is_protected(key):
            return False
        with self._store.begin_step("Segment"):
            self.put(key, segmentation)
        return True

    def put(self, key: VolumeKey, segmentation: VolumeSegmentation) -> None:
        """Store `segmentation`, even if `key` is protected. For user actions only."""
        blocks = dict(encode_blocks(self._clip_to_series(key, segmentation.labels)))
        self._store_volume(key, VolumeRecord({}, **_get_shared_fields(segmentation)), blocks, "Change voxels")

    def accept(self, key: VolumeKey, *, as_example: bool | None = None) -> None:
        """Accept the label volume. `as_example` is as in `OutlineRepository.accept`."""
        self._outlines.accept(*key.get_outline_key(self._require_slice_index(key)), as_example=as_example)

    def reject(self, key: VolumeKey) -> None:
        self._outlines.reject(*key.get_outline_key(self._require_slice_index(key)))

    def delete(self, key: VolumeKey) -> None:
        """Delete the structure on all slices, whether its source is contours or voxels."""
        with self._store.begin_step("Delete segmentation"):
            self._writer.write_volume(key, self._writer.get_active_record(key), {})

    def _require_slice_index(self, key: VolumeKey) -> int:
        if (record := self.get_record(key)) is None:
            name = self._structures[key.structure_id].name
            raise WormtrailError(t'There is no label volume of "{name}" on this series.')
        return next(iter(record.block_ids))

    def _clip_to_series(self, key: VolumeKey, labels: LabelVolume) -> LabelVolume:
        series = self._writer.require_volume(key)
        z, y, x = (
            slice(max(-start, 0), max(size - start, 0))
            for start, size in zip(labels.offset, (series.slice_count, *series.shape), strict=True)
        )
        offset = labels.offset[0] + z.start, labels.offset[1] + y.start, labels.offset[2] + x.start
        return LabelVolume(labels.mask[z, y, x], (int(offset[0]), int(offset[1]), int(offset[2])))

    def _store_edit(self, key: VolumeKey, blocks: Mapping[int, bytes], label: str) -> None:
        if blocks != self._sources.get_active_blocks(key):
            record = replace(self._writer.get_active_record(key), edited=True, author="", modified_at=None)
            self._store_volume(key, record, blocks, label)

    def _store_volume(
        self, key: VolumeKey, record: VolumeRecord, blocks: Mapping[int, bytes], label: str
    ) -> None:
        self._structures[key.structure_id]  # Raises if the structure was removed.
        with self._store.begin_step(label):
            record = replace(record, author=record.author or self._outlines.author)
            changed_indices = self._writer.write_volume(key, record, blocks)
            self._outlines.enforce_volume_nesting(key, changed_indices)


def _get_shared_fields(source: VolumeRecord | VolumeSegmentation) -> dict[str, Any]:
    return {name: getattr(source, name) for name in _SHARED_FIELD_NAMES}
