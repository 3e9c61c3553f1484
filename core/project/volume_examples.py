"""The volume examples of a project: crops of labeled volumes, which the slice examples reference."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.series import Series
from wormtrail.core.model.volume import Volume, is_volume
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.project.codec import decode_value, encode_value
from wormtrail.core.project.label_blocks import DecodedBlocks
from wormtrail.core.project.volume_copy import VolumeCopy

# The training modules import numba, so they are imported on first use.
if TYPE_CHECKING:
    from wormtrail.core.appearance.volume.example import VolumeExample


@dataclass(frozen=True, eq=False)
class LabeledVolume:
    """A snapshot of one structure's voxels, with the series that they label. Thread-safe."""

    series: Series
    phase_index: int
    blocks: Mapping[int, bytes]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(encode_value(sorted(self.blocks.items()))).hexdigest()[:32]

    def decode_labels(self) -> LabelVolume:
        return DecodedBlocks(self.blocks).labels

    def create_copy(self, progress: ProgressCallback) -> VolumeCopy | None:
        """Load and crop the volume. Return None if it is incomplete, or has too few labeled slices."""
        if len(self.blocks) < 2 or not is_volume(self.series):
            return None
        if not all(phases[self.phase_index] for phases in self.series.grid):
            return None
        from wormtrail.core.training.volume_examples import create_cropped_example

        volume = Volume.from_series(self.series, self.phase_index, progress)
        crop = create_cropped_example(volume, self.decode_labels())
        return VolumeCopy.from_crop(crop, self.digest) if crop else None

    def load_example(
        self, read_copy: Callable[[], bytes | None], name: str, patient: str, progress: ProgressCallback
    ) -> VolumeExample:
        """Return the stored crop. After an edit of the labels, crop again if the study can be read."""
        content = read_copy()
        if content is None:
            raise WormtrailError(
                t"The stored volume of the example {name:case} is damaged. Remove it and add it again."
            )
        volume_copy: VolumeCopy = decode_value(content, VolumeCopy)
        if volume_copy.source_digest != self.digest:
            with suppress(WormtrailError):
                volume_copy = self.create_copy(progress) or volume_copy
        return volume_copy.to_example(patient)
