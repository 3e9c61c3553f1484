"""A series: a grid of images by slice and phase, whose pixels are loaded on demand."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.outline import Outline, ReviewStatus

type ImageIndex = tuple[int, int]
"""(slice, phase), both 0-based."""

_DECODER_THREAD_COUNT = min(os.process_cpu_count() or 1, 8)
# The minimum decoding time for threaded prefetch. Faster decoding is mostly Python code, which takes twice as
# long under GIL contention.
_SLOW_DECODE_SECONDS = 0.001


class SourceFormat(StrEnum):
    DICOM = "dicom"
    NIFTI = "nifti"
    RASTER = "picture"
    NRRD = "nrrd"
    METAIMAGE = "metaimage"

    @property
    def is_voxel_grid(self) -> bool:
        """Whether a file is one array, whose axes can have any order and direction in the patient."""
        return self in (SourceFormat.NIFTI, SourceFormat.NRRD, SourceFormat.METAIMAGE)


@dataclass(frozen=True, slots=True)
class ImageReference:
    """The storage location of an image, which is sufficient to load it."""

    path: Path
    zip_member: str = ""
    """The member name, if `path` is a ZIP archive."""
    frame: int = 0
    """The 0-based frame index, in storage order."""
    uid: str = ""
    """The SOP Instance UID. Empty for other formats than DICOM."""

    @property
    def full_path(self) -> Path:
        """The path for display, with `zip_member` appended."""
        return self.path / self.zip_member.lstrip("/") if self.zip_member else self.path


@dataclass(frozen=True, slots=True)
class ImageInfo:
    """One image of a series, without its pixels."""

    reference: ImageReference
    plane: ImagePlane | None = None
    spacing: Spacing | None = None
    instance_number: int | None = None
    time_ms: float | None = None
    """The time since the cardiac trigger, or since the start of the clip."""


@dataclass(frozen=True)
class SeriesMetadata:
    """The header attributes of a series. All strings are untrusted, and must be displayed as plain text."""

    patient_name: str = ""
    patient_id: str = ""
    birth_date: str = ""
    """YYYY-MM-DD, like `study_date`."""
    sex: str = ""
    accession: str = ""
    institution: str = ""
    study_uid: str = ""
    study_date: str = ""
    study_description: str = ""
    series_uid: str = ""
    series_number: int | None = None
    description: str = ""
    modality: str = ""
    body_part: str = ""
    frame_of_reference: str = ""
    """The Frame of Reference UID. Series with the same value share a patient coordinate system."""
    thickness_mm: float | None = None
    frame_interval_ms: float | None = None
    """The time from one phase to the next."""
    view_position: str = ""
    """The projection of a radiograph, such as "PA"."""
    is_mosaic: bool = False
    """True if the slices are stored as tiles of larger images."""
    height_cm: float | None = None
    weight_kg: float | None = None
    heart_rate_bpm: float | None = None
    """The median over the slices."""


@dataclass(frozen=True, eq=False)
class Series:
    id: str
    """Stable, safe as a file name, and free of patient identifiers. Derived from the path unless DICOM."""
    source_format: SourceFormat
    row_count: int
    column_count: int
    grid: tuple[tuple[ImageInfo | None, ...], ...]
    """Indexed by slice, then phase. None marks an image that is missing from an incomplete cine."""
    load_image: Callable[[ImageReference], Image]
    metadata: SeriesMetadata = SeriesMetadata()
    slice_positions: tuple[float, ...] | None = None
    """Increasing distances in mm from the first slice along the normal.

    None if the slices are not a stack.
    """
    notes: tuple[str, ...] = ()
    """Warnings for the user, such as uneven spacing, tilt, missing images or an unknown orientation."""

    @property
    def slice_count(self) -> int:
        return len(self.grid)

    @property
    def phase_count(self) -> int:
        return len(self.grid[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, self.column_count

    @property
    def first_image_info(self) -> ImageInfo:
        return next(self.iter_image_infos())[1]

    @property
    def slice_widths(self) -> FloatArray | None:
        """The width of each slice for volumetry, in mm, between the midpoints to its neighbors."""
        if self.slice_positions is None or self.slice_count < 2:
            return None
        return np.gradient(np.array(self.slice_positions))

    def iter_image_infos(self) -> Iterator[tuple[ImageIndex, ImageInfo]]:
        """Yield the index and info of each image that is present, by slice and then phase."""
        for slice_index, row in enumerate(self.grid):
            yield from (
                ((slice_index, phase_index), image_info)
                for phase_index, image_info in enumerate(row)
                if image_info
            )

    def get_image_info(self, slice_index: int = 0, phase_index: int = 0) -> ImageInfo:
        """Return the info of one image. Raises `WormtrailError` if it is out of range or missing."""
        for axis_name, index, count in (
            ("slice", slice_index, self.slice_count),
            ("phase", phase_index, self.phase_count),
        ):
            if not 0 <= index < count:
                raise WormtrailError(
                    t"There is no {axis_name} {index}: the valid indices are 0 to {count - 1}."
                )
        image_info = self.grid[slice_index][phase_index]
        if image_info is None:
            raise WormtrailError(
                t"The image at slice {slice_index}, phase {phase_index} is missing from the series."
            )
        return image_info

    def image(self, slice_index: int = 0, phase_index: int = 0) -> Image:
        """Return the decoded image at `slice_index` and `phase_index`, from the cache if possible.

        Thread-safe.
        """
        image_info = self.get_image_info(slice_index, phase_index)
        image = self.load_image(image_info.reference)
        return image if image.spacing == image_info.spacing else replace(image, spacing=image_info.spacing)

    def images(self) -> Iterator[tuple[ImageIndex, Image]]:
        """Yield all images in the order of `iter_image_infos`, prefetching in threads if decoding is slow."""
        indices = (index for index, _ in self.iter_image_infos())
        consecutive_slow_count = 0
        for index in indices:
            start_time = time.perf_counter()
            image = self.image(*index)
            consecutive_slow_count = (
                consecutive_slow_count + 1 if time.perf_counter() - start_time > _SLOW_DECODE_SECONDS else 0
            )
            yield index, image
            if consecutive_slow_count > 1:  # A single slow image may be due to importing the decoder.
                break
        with ThreadPoolExecutor(_DECODER_THREAD_COUNT) as pool:
            futures = ((index, pool.submit(self.image, *index)) for index in indices)
            pending = deque(islice(futures, 2 * _DECODER_THREAD_COUNT))
            while pending:
                index, future = pending.popleft()
                pending.extend(islice(futures, 1))
                yield index, future.result()

    def replace_spacing(self, spacing: Spacing) -> Series:
        """Return a copy of the series with `spacing` on all images."""
        grid = tuple(
            tuple(image_info and replace(image_info, spacing=spacing) for image_info in row)
            for row in self.grid
        )
        return replace(self, grid=grid)


@dataclass(frozen=True, eq=False)
class Outlined:
    """The outlines of one structure on one series, as imported from or exported to a file."""

    name: str
    outlines: Mapping[ImageIndex, Outline]
    color: str = ""
    """A color in the format "#rrggbb", or empty."""
    notes: tuple[str, ...] = ()
    """Caveats from the import, such as resampling. They appear in the tables, so they omit file names."""
    label_value: int | None = None
    """The value in the source label map. Like the name, it can select the structure."""

    @property
    def active_outlines(self) -> dict[ImageIndex, Outline]:
        """The outlines that are neither rejected nor empty."""
        outlines = self.outlines.items()
        return {
            index: outline
            for index, outline in outlines
            if (outline.is_voxel_based or outline.contours) and outline.status is not ReviewStatus.REJECTED
        }
