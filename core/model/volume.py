"""One phase of a series as a 3D array."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.series import Series
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress

_MAX_STEP_DIFFERENCE_MM = 1e-3


@dataclass(frozen=True, eq=False)
class Volume:
    values: NDArray[Any]
    """[slice, row, column] modality values: int16 where that is exact, otherwise float32.

    Crop it before converting it to float, since a CT has over 100 million voxels.
    """
    geometry: VolumeGeometry
    modality: str = ""
    unit: str = ""

    @classmethod
    def from_series(
        cls, series: Series, phase_index: int = 0, progress: ProgressCallback = ignore_progress
    ) -> Self:
        """Decode all slices of one phase. Raise `WormtrailError` if the series is not a volume."""
        geometry = compute_volume_geometry(series)
        values: NDArray[Any] = np.empty(geometry.shape, np.int16)
        for slice_index in iter_with_progress(range(series.slice_count), progress, "Loading the volume"):
            image = series.image(slice_index, phase_index)
            with np.errstate(invalid="ignore"):
                values[slice_index] = image.pixels
            if values.dtype == np.int16 and not np.array_equal(values[slice_index], image.pixels):
                values = values.astype(np.float32)
                values[slice_index] = image.pixels
        return cls(values, geometry, image.modality, image.unit)


def is_volume(series: Series) -> bool:
    try:
        compute_volume_geometry(series)
    except WormtrailError:
        return False
    return True


def compute_volume_geometry(series: Series) -> VolumeGeometry:
    """Return the voxel grid of `series`. Raise `WormtrailError` with the reason if it is not a volume."""
    if series.slice_count < 2:
        raise WormtrailError("This series has one slice, so it is not a volume.")
    infos = [next(filter(None, phases)) for phases in series.grid]
    planes = [info.plane for info in infos if info.plane]
    if len(planes) < len(infos):
        raise WormtrailError(
            t"This series is not a volume: {len(infos) - len(planes)} of its {len(infos)} slices have "
            t"no patient positions."
        )
    steps = np.array([(plane.x_step, plane.y_step) for plane in planes])
    if series.slice_positions is None or np.abs(steps - steps[0]).max() > _MAX_STEP_DIFFERENCE_MM:
        raise WormtrailError(
            "The slices of this series are not parallel or differ in pixel spacing, so it is not a volume."
        )
    shape = series.slice_count, series.row_count, series.column_count
    origins = np.array([plane.origin for plane in planes])
    return VolumeGeometry(shape, steps[0, 0], steps[0, 1], origins, series.metadata.frame_of_reference)
