"""One frame of a DICOM file, with the keys by which frames are grouped."""

from collections.abc import Hashable
from dataclasses import dataclass

from wormtrail.core.model.series import ImageInfo, SeriesMetadata


@dataclass(slots=True)
class DicomFrame:
    """One image, with the keys that determine its series, slice and phase."""

    image_info: ImageInfo
    metadata: SeriesMetadata
    shape: tuple[int, int]
    is_standalone: bool
    """Whether its file is a series by itself, such as a radiograph or a clip."""
    variant_key: Hashable
    """Distinguishes stacks at the same positions by their image type or echo number."""
    stack_id: Hashable
    parameter_key: tuple[float, bytes]
    """The echo time and the convolution kernel, which may also vary between the slices of one stack."""
    temporal_key: tuple[float, float]
    """The temporal position and the trigger time, each 0 where unknown."""
    acquisition_key: tuple[float, bytes]
    """AcquisitionNumber and the raw AcquisitionTime."""
    is_clip_frame: bool = False
    slice_number: int | None = None
    """The slice that a nuclear medicine file assigns to the frame. It takes precedence over position."""
    note: str = ""
    """A user-facing warning about the frame's geometry."""
