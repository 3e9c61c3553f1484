"""A structure's volume as a function of the phase, for plotting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from wormtrail.core.measure.chambers import is_ventricle
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.ventricle import VentricleAnalysis, analyze_ventricle
from wormtrail.core.measure.volume import VolumeMeasurement, compute_volume_curve


@dataclass(frozen=True)
class VolumeCurve:
    """The measured volumes in phase order. A phase without a volume is a gap in the curve."""

    volumes: Sequence[VolumeMeasurement]
    phase_count: int
    phase_labels: dict[int, str]
    """ED and ES by phase index. Empty unless the structure is a ventricle and both phases are found."""

    @classmethod
    def from_structure(cls, measurement_input: MeasurementInput, structure: MeasuredStructure) -> Self | None:
        """Measure `structure` in every phase. Return None if fewer than two phases have a volume."""
        if structure.outlines and is_ventricle(measurement_input, structure):
            return cls.from_analysis(analyze_ventricle(measurement_input, structure))
        all_volumes = compute_volume_curve(measurement_input, structure)
        volumes = [volume for volume in all_volumes if not volume.unavailable_reason]
        return cls(volumes, len(all_volumes), {}) if len(volumes) > 1 else None

    @classmethod
    def from_analysis(cls, analysis: VentricleAnalysis) -> Self | None:
        """Return the curve of the complete phases, or None if there are fewer than two."""
        cycle = analysis.cycle
        labels = {} if analysis.error else {cycle.diastole.phase: "ED", cycle.systole.phase: "ES"}
        has_curve = len(cycle.complete_phases) > 1
        return cls(cycle.complete_phases, len(analysis.curve), labels) if has_curve else None
