"""NIfTI files and in-memory series for [slice, row, column] arrays."""

from pathlib import Path

import nibabel
import numpy as np

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.io.annotations.conversion import trace_imported_mask
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.series import ImageInfo, ImageReference, Outlined, Series, SourceFormat


def write_nifti(path, values, voxel_size_mm=(0.5, 0.8, 3.0), is_oriented=True):
    """Write an axial volume whose `voxel_size_mm` is (x, y, z)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    values = values.astype(np.uint8) if values.dtype == bool else values
    image = nibabel.Nifti1Image(values.T, np.diag([*voxel_size_mm, 1]) if is_oriented else None)
    image.header.set_zooms(voxel_size_mm)
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)
    return path


def make_volume_series(geometry, values=None):
    """Return a series that has the grid `geometry` and no files."""
    values = np.zeros(geometry.shape) if values is None else values
    spacing = Spacing(*geometry.spacing[1:].tolist())
    steps = tuple(geometry.x_step), tuple(geometry.y_step)
    grid = tuple(
        (ImageInfo(ImageReference(Path("none"), frame=z), ImagePlane(tuple(origin), *steps), spacing),)
        for z, origin in enumerate(geometry.slice_origins)
    )
    return Series(
        "volume",
        SourceFormat.DICOM,
        *geometry.shape[1:],
        grid,
        lambda reference: Image(values[reference.frame], spacing),
        slice_positions=tuple(geometry.slice_positions.tolist()),
    )


def make_voxel_structure(name, mask, reviewed=True, **fields):
    outlines = {
        (z, 0): trace_imported_mask(pixels, reviewed) for z, pixels in enumerate(mask) if pixels.any()
    }
    return Outlined(name, outlines, **fields)
