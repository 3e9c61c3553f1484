"""The pixel size and its calibration basis."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, Series


@dataclass(frozen=True)
class PixelScale:
    """The size of a pixel in `unit`. The default is an uncalibrated image."""

    width: float = 1.0
    height: float = 1.0
    basis: LengthBasis = LengthBasis.PIXELS

    @classmethod
    def from_series(cls, series: Series, index: ImageIndex, *contours: FloatArray) -> Self:
        """Return the scale that applies to `contours` on the image at `index`.

        Only an ultrasound image is decoded for this, because its calibration varies by region.
        """
        if series.metadata.modality == "US":
            spacing = series.image(*index).get_spacing_at(np.concatenate(contours))
        else:
            spacing = series.get_image_info(*index).spacing
        return cls.from_spacing(spacing)

    @classmethod
    def from_outline(cls, series: Series, index: ImageIndex, outline: Outline) -> Self:
        """Like `from_series`, but trace a derived `outline` only if the scale depends on its position."""
        return cls.from_series(series, index, *(outline.contours if series.metadata.modality == "US" else ()))

    @classmethod
    def from_spacing(cls, spacing: Spacing | None) -> Self:
        return cls(spacing.between_columns, spacing.between_rows, spacing.basis) if spacing else cls()

    @property
    def pixel_size(self) -> FloatArray:
        """The (width, height), which converts (x, y) pixel coordinates by multiplication."""
        return np.array([self.width, self.height])

    @property
    def unit(self) -> str:
        return "px" if self.basis is LengthBasis.PIXELS else "mm"
