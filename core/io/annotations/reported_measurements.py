"""The measurements that a structured report holds. A higher layer computes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wormtrail.core.model.series import ImageIndex, Outlined, Series


@dataclass(frozen=True)
class ReportedMeasurement:
    key: str
    """The column name in the results table, without the unit suffix."""
    title: str
    value: float
    unit: str
    is_planar: bool
    """Whether it was measured on the key image alone."""


@dataclass(frozen=True)
class StructureMeasurements:
    key_image_index: ImageIndex
    """Its phase is also that of the volumetric measurements."""
    measurements: Sequence[ReportedMeasurement]
    notes: Sequence[str]
    """The methods, calibration basis and caveats."""


type MeasureCallback = Callable[[Series, Sequence[Outlined]], Sequence[StructureMeasurements]]
"""Returns the measurements of each structure, in order."""
