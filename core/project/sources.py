"""Read access to a structure as outlines or as voxels, whichever of the two is its source representation."""

from collections.abc import Iterable, Mapping
from functools import partial

from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.outline_voxels import register_pixel_decoder
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.label_blocks import DecodedBlocks, decode_block, encode_block, trace_block
from wormtrail.core.project.record_store import RecordStore
from wormtrail.core.project.records import OutlineKey, VolumeKey, VolumeRecord

_MAX_CACHED_VOXEL_COUNT = 400_000_000
_MAX_CACHED_VOLUME_COUNT = 128


class SourceReader:
    """Derives outlines from label volumes and label volumes from outlines, and caches both."""

    def __init__(self, store: RecordStore) -> None:
        self._store = store
        self._outline_cache: dict[VolumeKey, tuple[VolumeRecord, dict[int, Outline]]] = {}
        self._label_cache: dict[VolumeKey, DecodedBlocks] = {}
        self._raster_cache: dict[VolumeKey, dict[Outline, bytes | None]] = {}

    def copy_caches_from(self, other: SourceReader) -> None:
        self._outline_cache = other._outline_cache.copy()
        self._label_cache = other._label_cache.copy()
        self._raster_cache = other._raster_cache.copy()

    def get_outline(self, key: OutlineKey) -> Outline | None:
        if record := self._store.volumes.records.get(key.volume_key):
            return self._derive_outline(key.volume_key, record, key.place.slice)
        return self._store.outlines.records.get(key)

    def get_series_outlines(self, structure_id: str, case_id: str) -> dict[ImageIndex, Outline]:
        outlines = {
            key.place.image_index: outline
            for key, outline in self._store.outlines.get_group((structure_id, case_id)).items()
        }
        for key, record in self._store.volumes.get_group((structure_id, case_id)).items():
            for slice_index in record.block_ids:
                if outline := self._derive_outline(key, record, slice_index):
                    outlines[slice_index, key.phase_index] = outline
        return outlines

    def get_stored_outlines(self, key: VolumeKey) -> dict[int, Outline]:
        """Return the outlines by slice index if contours are the source of `key`, or an empty mapping."""
        group = self._store.outlines.get_group((key.structure_id, key.case_id))
        return {
            place.slice: outline for (_, place), outline in group.items() if place.phase == key.phase_index
        }

    def get_record_blocks(self, record: VolumeRecord) -> dict[int, bytes]:
        return {index: self._store.label_blocks[block_id] for index, block_id in record.block_ids.items()}

    def get_active_blocks(self, key: VolumeKey) -> dict[int, bytes]:
        """Return the blocks by slice index, from either source. Rejected voxels and outlines are omitted."""
        if record := self._store.volumes.records.get(key):
            return {} if record.status is ReviewStatus.REJECTED else self.get_record_blocks(record)
        outlines = {
            index: outline
            for index, outline in self.get_stored_outlines(key).items()
            if outline.status is not ReviewStatus.REJECTED
        }
        blocks = self._rasterize_outlines(key, outlines.values())
        return {index: content for index, outline in outlines.items() if (content := blocks[outline])}

    def decode_labels(self, key: VolumeKey, blocks: Mapping[int, bytes]) -> LabelVolume:
        """Return the label volume of `blocks`. The result is cached per `key` while `blocks` are equal."""
        decoded = self._label_cache.pop(key, None)
        if decoded is None or decoded.blocks != blocks:
            decoded = DecodedBlocks(blocks, decoded)
            self._evict_labels(decoded.labels.mask.size)
        self._label_cache[key] = decoded
        return decoded.labels

    def _evict_labels(self, new_voxel_count: int) -> None:
        cache = self._label_cache
        voxel_count = new_voxel_count + sum(decoded.labels.mask.size for decoded in cache.values())
        while cache and (voxel_count > _MAX_CACHED_VOXEL_COUNT or len(cache) >= _MAX_CACHED_VOLUME_COUNT):
            voxel_count -= cache.pop(next(iter(cache))).labels.mask.size

    def _rasterize_outlines(self, key: VolumeKey, outlines: Iterable[Outline]) -> dict[Outline, bytes | None]:
        cached, blocks = self._raster_cache.get(key, {}), {}
        for outline in outlines:
            if outline in cached:
                blocks[outline] = cached[outline]
            else:
                case = self._store.cases.records[key.case_id]
                blocks[outline] = encode_block(
                    rasterise(outline.contours, (case.row_count, case.column_count))
                )
        self._raster_cache[key] = blocks
        return blocks

    def _derive_outline(self, key: VolumeKey, record: VolumeRecord, slice_index: int) -> Outline | None:
        if slice_index not in record.block_ids:
            return None
        cached_record, outlines = self._outline_cache.get(key, (None, {}))
        if cached_record is not record:
            outlines = {}
            self._outline_cache[key] = record, outlines
        if slice_index not in outlines:
            content = self._store.label_blocks[record.block_ids[slice_index]]
            outlines[slice_index] = Outline(
                (),
                record.status,
                record.origin,
                record.confidence,
                reason=record.reason,
                edited=record.edited,
                author=record.author,
                modified_at=record.modified_at,
                is_voxel_based=True,
            ).defer_contours(partial(trace_block, content))
            register_pixel_decoder(outlines[slice_index], partial(decode_block, content))
        return outlines[slice_index]
