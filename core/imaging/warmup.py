"""Compiling the kernels of the multiplanar and 3D views ahead of their use."""

import numpy as np

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.boundaries import trace_boundaries
from wormtrail.core.imaging.reslice import reslice_volume
from wormtrail.core.imaging.surface import extract_surface
from wormtrail.core.imaging.surface_rendering import Camera, ColoredSurface, render_surfaces


def warm_up_view_kernels() -> None:
    """Compile or load each kernel for every array type that the viewer passes to it."""
    mask = np.ones((2, 2, 2), np.bool_)
    geometry = VolumeGeometry.from_affine((2, 2, 2), np.eye(4))
    for values in (mask, mask.astype(np.int16), mask.astype(np.float32)):
        reslice_volume(values, geometry, ImagePlane((0, 0, 0), (1, 0, 0), (0, 1, 0)), (2, 2))
        if values is not mask:
            reslice_volume(
                values, geometry, ImagePlane((0, 0, 0), (0, 1, 0), (0, 0, 1)), (2, 2), slab_thickness_mm=2
            )
    trace_boundaries(mask[0])
    surface = extract_surface(mask, (0, 0, 0), geometry)
    render_surfaces([ColoredSurface.from_color(surface, (0, 0, 0))], Camera(np.zeros(3), 2), (4, 4))
