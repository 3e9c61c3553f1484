"""The patient's body surface area and heart rate, from the user's entries or from the header."""

import math
from dataclasses import dataclass
from typing import Self

from wormtrail.core.measure.inputs import MeasurementInput
from wormtrail.core.model.physiology import PHYSIOLOGY_RANGES


@dataclass(frozen=True)
class Physiology:
    """Each value is None if it is unknown or implausible."""

    height_cm: float | None
    weight_kg: float | None
    heart_rate_bpm: float | None

    @classmethod
    def from_measurement_input(cls, measurement_input: MeasurementInput) -> Self:
        """Use the values in the options, or else those in the header."""
        options, metadata = measurement_input.options, measurement_input.series.metadata
        values: dict[str, float | None] = {}
        for name, (minimum, maximum) in PHYSIOLOGY_RANGES.items():
            value = getattr(options, name) or getattr(metadata, name)
            values[name] = value if value is not None and minimum <= value <= maximum else None
        return cls(**values)

    @property
    def body_surface_area_m2(self) -> float | None:
        """The area by the Mosteller formula."""
        if self.height_cm is None or self.weight_kg is None:
            return None
        return math.sqrt(self.height_cm * self.weight_kg / 3600)
