"""A training example: an image with the outline of one structure."""

from dataclasses import dataclass

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, Mask
from wormtrail.core.geometry.contour import compute_signed_area
from wormtrail.core.geometry.raster import trace
from wormtrail.core.model.image import Image


@dataclass(frozen=True, eq=False)
class Example:
    image: Image
    contours: tuple[Contour, ...]
    patient: str = ""
    """Cross-validation holds out all examples of a patient together. Empty counts as a unique patient."""
    name: str = "example"
    """Used in messages only, and never stored in a prior."""

    @classmethod
    def from_mask(cls, image: Image, mask: Mask, patient: str = "", name: str = "example") -> Example:
        """Trace the nonzero pixels of `mask`. Raises `WormtrailError` if it is empty or differs in shape."""
        if mask.shape != image.shape:
            mask_size, image_size = (" x ".join(map(str, shape[::-1])) for shape in (mask.shape, image.shape))
            raise WormtrailError(
                t"{name:case}: the mask is {mask_size} pixels, but its image is {image_size}."
            )
        if not mask.any():
            raise WormtrailError(t"{name:case}: the mask is empty.")
        return cls(image, trace(mask != 0), patient, name)

    @property
    def boundary(self) -> Contour:
        """The outer contour of the largest component."""
        return max(self.contours, key=lambda contour: abs(compute_signed_area(contour)))
