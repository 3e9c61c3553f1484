"""The geometry of a file that stores a regular voxel grid, and its conversion to a series and to images."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.patient import ImagePlane, to_vector
from wormtrail.core.imaging.grayscale import find_undefined_pixels, split_gray_and_color
from wormtrail.core.io.files import strip_extension
from wormtrail.core.io.identifiers import compute_stable_id
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SeriesMetadata, SourceFormat

NO_ORIENTATION_NOTE = "The file states no orientation."


@dataclass(frozen=True, eq=False, kw_only=True)
class VoxelLayout(ABC):
    """The header of a NIfTI, NRRD or MetaImage file, with access to its voxels."""

    file: ImageReference
    source_format: SourceFormat
    shape: tuple[int, int, int, int]
    """(columns, rows, slices, phases)"""
    voxel_size_mm: FloatArray
    """The (x, y, z) voxel size, with 0 for an unknown axis."""
    voxel_to_patient: FloatArray | None
    """The 4 x 4 affine from voxel indices to LPS millimeters, or None if the orientation is unknown."""
    notes: tuple[str, ...] = ()
    frame_interval_ms: float | None = None
    modality: str = ""
    data_files: tuple[ImageReference, ...] = ()
    """The files that hold the voxels of a detached header."""

    @abstractmethod
    def read_volume(self, phase: int) -> NDArray[Any]:
        """Return the values of `phase` with axes (x, y, slice). The array must not be modified.

        A color image has a fourth axis of RGB values.
        """

    def read_slice(self, slice_index: int, phase: int) -> NDArray[Any]:
        """Return the values of one slice, with shape (rows, columns) or (rows, columns, 3)."""
        return self.read_volume(phase)[:, :, slice_index].swapaxes(0, 1).copy()

    @property
    def spacing(self) -> Spacing | None:
        x, y, _ = self.voxel_size_mm.tolist()
        return Spacing(y, x) if x and y else None

    def get_plane(self, slice_index: int) -> ImagePlane | None:
        """Return the plane of slice `slice_index`, or None if the orientation is unknown."""
        if self.voxel_to_patient is None:
            return None
        x_step, y_step, z_step, origin = self.voxel_to_patient[:3].T
        return ImagePlane(to_vector(origin + slice_index * z_step), to_vector(x_step), to_vector(y_step))

    def create_series(self, load_image: Callable[[ImageReference], Image]) -> Series:
        """Return the series of this file, whose pixels `load_image` decodes on demand."""
        file, spacing = self.file, self.spacing
        columns, rows, slice_count, phase_count = self.shape
        planes = [self.get_plane(z) for z in range(slice_count)]
        grid = tuple(
            tuple(
                ImageInfo(ImageReference(file.path, file.zip_member, z + slice_count * t), plane, spacing)
                for t in range(phase_count)
            )
            for z, plane in enumerate(planes)
        )
        slice_spacing_mm = float(self.voxel_size_mm[2])
        if planes[0] and self.voxel_to_patient is not None:
            slice_spacing_mm = abs(float(planes[0].normal @ self.voxel_to_patient[:3, 2]))
        metadata = SeriesMetadata(
            description=strip_extension(file.full_path.name),
            modality=self.modality,
            thickness_mm=slice_spacing_mm if slice_count > 1 and slice_spacing_mm else None,
            frame_interval_ms=self.frame_interval_ms if phase_count > 1 else None,
        )
        positions = tuple(slice_spacing_mm * z for z in range(slice_count)) if slice_spacing_mm else None
        series_id = compute_stable_id(str(file.full_path))
        return Series(
            series_id, self.source_format, rows, columns, grid, load_image, metadata, positions, self.notes
        )

    def read_image(self, frame: int) -> Image:
        """Decode one slice. `frame` is `slice + slice_count * phase`."""
        phase, slice_index = divmod(frame, self.shape[2])
        values = self.read_slice(slice_index, phase)
        pixels, color_pixels = split_gray_and_color(values, 8 * values.itemsize)
        plane = self.get_plane(slice_index)
        directions = None
        if plane:
            x, y = (to_vector(np.array(step) / np.linalg.norm(step)) for step in (plane.x_step, plane.y_step))
            directions = x, y
        return Image(
            pixels,
            self.spacing,
            directions=directions,
            plane=plane,
            modality=self.modality,
            color_pixels=color_pixels,
            frame=frame,
            undefined_pixels=find_undefined_pixels(values),
        )


def create_affine(steps: FloatArray, origin: FloatArray, slice_spacing_mm: float = 0) -> FloatArray | None:
    """Return the 4 x 4 affine of (2, 3) or (3, 3) voxel `steps`, or None if they are degenerate.

    With two steps, the third is their normal, with the length `slice_spacing_mm`, or 1 mm if that is 0.
    """
    is_finite = np.isfinite(steps).all() and np.isfinite(origin).all()
    if not is_finite or np.linalg.matrix_rank(steps) < len(steps):
        return None
    if len(steps) == 2:
        normal = np.cross(steps[0], steps[1])
        steps = np.vstack((steps, normal / np.linalg.norm(normal) * (slice_spacing_mm or 1)))
    return np.vstack((np.column_stack((*steps, origin)), (0, 0, 0, 1)))
