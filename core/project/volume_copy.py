"""The stored crop of a labeled volume, from which a prior can be rebuilt without the study."""

import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from wormtrail.core.geometry.patient import Vector
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.volume import Volume
from wormtrail.core.project.label_blocks import DecodedBlocks, encode_blocks

if TYPE_CHECKING:
    from wormtrail.core.appearance.volume.example import VolumeExample

_COMPRESSION_LEVEL = 1


@dataclass(frozen=True)
class VolumeCopy:
    """The result of `crop_example`, in the types that a project stores."""

    shape: tuple[int, int, int]
    affine_columns: tuple[Vector, Vector, Vector, Vector]
    """The patient-space steps of x, y and z, and the origin."""
    is_integer: bool
    """Whether the values are int16 or float32."""
    compressed_values: bytes
    """Deflated little-endian values, ordered by byte significance first, which compresses better."""
    modality: str
    unit: str
    label_blocks: dict[int, bytes]
    labeled_slices: tuple[int, ...] | None
    tissue_centroid: Vector | None
    source_digest: str
    """A hash of the uncropped labels, which detects later edits."""

    @classmethod
    def from_crop(cls, crop: VolumeExample, source_digest: str) -> Self:
        volume = crop.volume
        is_integer = volume.values.dtype == np.int16
        values = np.ascontiguousarray(volume.values, _get_dtype(is_integer))
        byte_planes = values.view(np.uint8).reshape(-1, values.itemsize).T
        x_step, y_step, z_step, origin = map(tuple, volume.geometry.affine[:3].T.tolist())
        return cls(
            volume.geometry.shape,
            (x_step, y_step, z_step, origin),
            is_integer,
            zlib.compress(byte_planes.tobytes(), _COMPRESSION_LEVEL),
            volume.modality,
            volume.unit,
            dict(encode_blocks(crop.labels)),
            None if crop.labeled_slices is None else tuple(sorted(crop.labeled_slices)),
            crop.tissue_centroid,
            source_digest,
        )

    def to_example(self, patient: str) -> VolumeExample:
        from wormtrail.core.appearance.volume.example import VolumeExample  # imports numba

        dtype = _get_dtype(self.is_integer)
        byte_planes = np.frombuffer(zlib.decompress(self.compressed_values), np.uint8).reshape(
            dtype.itemsize, -1
        )
        values = byte_planes.T.copy().view(dtype).reshape(self.shape)
        geometry = VolumeGeometry.from_affine(self.shape, np.array(self.affine_columns).T)
        return VolumeExample(
            Volume(values, geometry, self.modality, self.unit),
            DecodedBlocks(self.label_blocks).labels,
            None if self.labeled_slices is None else frozenset(self.labeled_slices),
            patient,
            self.tissue_centroid,
        )


def _get_dtype(is_integer: bool) -> np.dtype:
    return np.dtype("<i2" if is_integer else "<f4")
