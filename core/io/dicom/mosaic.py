"""Siemens mosaics, which tile the slices of a volume in one image."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import DicomElements


@dataclass(frozen=True)
class Mosaic:
    """The tile layout of a mosaic. `slice_spacing` is in mm, and `slice_normal` is in LPS."""

    tile_count: int
    tiles_per_row: int
    row_count: int
    """The height of one tile; `column_count` is its width."""
    column_count: int
    slice_spacing: float
    slice_normal: tuple[float, ...]

    def extract_tile(self, pixels: NDArray[Any], index: int) -> NDArray[Any]:
        """Return a view of tile `index` of the mosaic's `pixels`, in row-major order."""
        row, column = divmod(index, self.tiles_per_row)
        top, left = row * self.row_count, column * self.column_count
        return pixels[top : top + self.row_count, left : left + self.column_count]

    def compute_tile_plane(self, mosaic_plane: ImagePlane | None, index: int) -> ImagePlane | None:
        """Return the plane of tile `index`, or None if the geometry is incomplete.

        `mosaic_plane` describes an image of the whole mosaic's size that is centered on the first slice.
        """
        if mosaic_plane is None or not self.slice_spacing or len(self.slice_normal) != 3:
            return None
        margin = (self.tiles_per_row - 1) / 2 * np.array([[self.column_count, self.row_count]])
        x, y, z = (
            mosaic_plane.pixel_to_patient(margin)[0]
            + index * self.slice_spacing * np.array(self.slice_normal)
        ).tolist()
        return ImagePlane((x, y, z), mosaic_plane.x_step, mosaic_plane.y_step)


def parse_mosaic(elements: DicomElements) -> Mosaic | None:
    """Return the tile layout, or None if the image is not a mosaic or lacks the private elements."""
    if b"MOSAIC" not in elements.get_bytes(tags.IMAGE_TYPE):
        return None
    csa_values = _read_csa_header(elements)
    tile_count = elements.unpack_value(tags.SIEMENS_MOSAIC_COUNT) or next(
        iter(csa_values["NumberOfImagesInMosaic"]), 0
    )
    tiles_per_row = math.ceil(math.sqrt(tile_count))
    rows, columns = elements.unpack_value(tags.ROWS), elements.unpack_value(tags.COLUMNS)
    if not tile_count or rows % tiles_per_row or columns % tiles_per_row:
        return None
    slice_spacing = elements.get_number(tags.SLICE_SPACING) or 0.0
    return Mosaic(
        tile_count,
        tiles_per_row,
        rows // tiles_per_row,
        columns // tiles_per_row,
        slice_spacing,
        tuple(csa_values["SliceNormalVector"]),
    )


def _read_csa_header(elements: DicomElements) -> dict[str, list[Any]]:
    with warnings.catch_warnings(action="ignore"):  # nibabel warns that its DICOM package is experimental.
        from nibabel.nicom import csareader

    csa_bytes = elements.get_bytes(tags.SIEMENS_IMAGE_HEADER)
    csa_tags = csareader.read(csa_bytes)["tags"] if csa_bytes else {}
    return {
        name: csa_tags.get(name, {}).get("items", [])
        for name in ("NumberOfImagesInMosaic", "SliceNormalVector")
    }
