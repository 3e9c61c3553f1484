"""Writer for the surface of a structure as binary STL, in patient coordinates (LPS, mm)."""

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.surface import extract_surface
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, is_reviewed
from wormtrail.core.model.outline_voxels import rasterize_slices
from wormtrail.core.model.series import Outlined

_HEADER_BYTES = 80
_TRIANGLE_TYPE = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attribute", "<u2")])


def encode_stl(geometry: VolumeGeometry, structure: Outlined) -> bytes:
    """Encode the closed surface of `structure`, whose outlines must all be in one phase."""
    outlines = {z: outline for (z, _), outline in structure.outlines.items()}
    labels = rasterize_slices(outlines, geometry.shape[1:])
    if not labels.voxel_count:
        raise WormtrailError(t'"{structure.name:case}" contains no voxel, so it has no surface.')
    surface = extract_surface(labels.mask, labels.offset, geometry)
    triangles = np.zeros(len(surface.triangles), _TRIANGLE_TYPE)
    areas = np.linalg.norm(surface.area_vectors, axis=1, keepdims=True)
    triangles["normal"] = surface.area_vectors / np.where(areas > 0, areas, 1)
    triangles["vertices"] = surface.vertices[surface.triangles]
    # 3D Slicer reads the coordinate system from the SPACE keyword.
    header = f"Wormtrail SPACE=LPS UNITS=mm {'' if is_reviewed(structure) else UNREVIEWED_MARKER}"
    return header.encode().ljust(_HEADER_BYTES) + len(triangles).to_bytes(4, "little") + triangles.tobytes()
