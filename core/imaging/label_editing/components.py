"""Connected components (islands) and holes. Voxels are connected if they share a face."""

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import Mask
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.labeling import ConnectedComponents


def select_components(mask: Mask, seeds: Mask | tuple[int, int, int]) -> Mask:
    """Return the components of `mask` that contain `seeds`: a mask, or one (slice, row, column) index."""
    components = ConnectedComponents.from_mask(mask)
    seed_indices = np.array([seeds]) if isinstance(seeds, tuple) else np.argwhere(seeds)
    is_selected = np.zeros(components.count, np.bool_)
    is_selected[components.find_components(seed_indices)] = True
    return components.render_values(is_selected)


def select_largest_component(mask: Mask, geometry: VolumeGeometry) -> Mask:
    """Return the component of `mask` with the largest volume."""
    components = ConnectedComponents.from_mask(mask)
    if not components.count:
        return mask
    largest_index = components.compute_sizes(geometry.voxel_volumes_mm3).argmax()
    return components.render_values(np.arange(components.count) == largest_index)


def fill_holes(mask: Mask, *, per_slice: bool = False) -> Mask:
    """Fill the background that `mask` encloses: in 3D, or within each slice if `per_slice` is true."""
    if per_slice:
        return np.array([_fill_enclosed_background(layer) for layer in mask])
    return _fill_enclosed_background(mask)


def _fill_enclosed_background(mask: Mask) -> Mask:
    # Labeling is several times faster than ndimage.binary_fill_holes, which dilates until convergence.
    labels, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return labels[(slice(1, -1),) * mask.ndim] != labels.flat[0]
