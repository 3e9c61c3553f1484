"""The measurements of a case and of its images, formatted for the panel. Safe to compute in any thread."""

from dataclasses import dataclass
from typing import Self

from wormtrail.app.reports.formatting import SCREEN_COLORS, format_measurements_html, format_notes_html
from wormtrail.core.measure.cardiothoracic import compute_chest_diameters, measure_cardiothoracic_ratio
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.planar import measure_agreement
from wormtrail.core.measure.quantities import MeasurementGroup
from wormtrail.core.measure.summary import measure_image
from wormtrail.core.measure.ventricle import analyze_ventricles
from wormtrail.core.measure.volume import compute_volume, summarize_volume
from wormtrail.core.measure.volume_curve import VolumeCurve
from wormtrail.core.model.series import ImageIndex


@dataclass(frozen=True, eq=False)
class CaseReadout:
    """The results that do not depend on the current image, so that scrolling can reuse them."""

    measurement_input: MeasurementInput
    structure: MeasuredStructure | None
    """The current structure."""
    html: str
    """Ventricular function and the cardiothoracic ratio. A link's target is "slice,phase"."""
    notes_html: str
    """The caveats on the series and on the current structure."""
    curve: VolumeCurve | None
    has_ventricle: bool
    has_diameters: bool

    @classmethod
    def from_measurement_input(cls, measurement_input: MeasurementInput, structure_name: str) -> Self:
        analyses = analyze_ventricles(measurement_input)
        ventricles = [analysis.ventricle.cavity for analysis in analyses]
        tables = []
        has_distinct_sides = len({analysis.ventricle.is_right for analysis in analyses}) == len(analyses)
        for analysis in analyses:
            name = analysis.ventricle.abbreviation if has_distinct_sides else analysis.ventricle.cavity.name
            for group in analysis.groups:
                title = f"{name}: {group.title.lower()}" if len(ventricles) > 1 else group.title
                tables.append(format_measurements_html(group, SCREEN_COLORS, title))
            if analysis.error and analysis.error.image_index:
                z, phase = analysis.error.image_index
                link = f"<a href='{z},{phase}'>Go to slice {z + 1}, phase {phase + 1}</a>"
                tables.append(f"<p style='margin: 0 0 8px 0'>{link}</p>")
        if ratio_group := measure_cardiothoracic_ratio(measurement_input):
            tables.append(format_measurements_html(ratio_group, SCREEN_COLORS))
        structure = measurement_input.find_structure(structure_name)
        notes = measurement_input.list_notes(*ventricles, *([structure] if structure else ()))
        return cls(
            measurement_input,
            structure,
            html="".join(tables),
            notes_html=format_notes_html(notes, SCREEN_COLORS),
            curve=VolumeCurve.from_structure(measurement_input, structure) if structure else None,
            has_ventricle=bool(ventricles),
            has_diameters=compute_chest_diameters(measurement_input) is not None,
        )

    def format_volume_html(self, phase_index: int) -> str:
        """Format the structure's volume in `phase_index`. Empty unless it is outlined in a stack."""
        measurement_input, structure = self.measurement_input, self.structure
        if structure is None or not structure.outlines or measurement_input.series.slice_count < 2:
            return ""
        group = summarize_volume(measurement_input, compute_volume(measurement_input, structure, phase_index))
        title = f"{group.title} in this phase" if measurement_input.series.phase_count > 1 else group.title
        return format_measurements_html(group, SCREEN_COLORS, title)

    def format_image_html(self, image_index: ImageIndex) -> str:
        """Format the structure's measurements on the image at `image_index`."""
        if self.structure is None or image_index not in self.structure.outlines:
            return ""
        suffix = " on this slice" if self.measurement_input.series.slice_count > 1 else ""
        return "".join(
            format_measurements_html(group, SCREEN_COLORS, f"{group.title}{suffix}")
            for group in measure_image(self.measurement_input, self.structure, image_index)
        )

    def format_comparison_html(self, image_index: ImageIndex, other_name: str) -> str:
        """Format the agreement with the structure named `other_name`. Empty if there is no such structure."""
        structure, other = self.structure, self.measurement_input.find_structure(other_name)
        if not structure or not other:
            return ""
        if image_index in structure.outlines and image_index in other.outlines:
            group = measure_agreement(self.measurement_input, structure, other, image_index)
        else:
            group = MeasurementGroup("Agreement", unavailable_reason="It needs both outlines on this image.")
        return format_measurements_html(group, SCREEN_COLORS)
