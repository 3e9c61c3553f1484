"""The options that the voxel tools and the Edit panel share."""

from PySide6.QtCore import QObject, Signal

from wormtrail.core.imaging.label_editing.thresholds import IntensityRange

BRUSH_DIAMETER_RANGE = (1.0, 100.0)


class EditOptions(QObject):
    """Lengths are in millimeters, or in pixels on an image with no spacing."""

    changed = Signal()
    range_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.brush_diameter = 10.0
        self.is_sphere = False
        self.intensity_range = IntensityRange(0.0, 200.0)
        self.is_range_enabled = False
        """Whether `intensity_range` limits the brush, the eraser and region growing."""
        self.range_changed.connect(self.changed)

    @property
    def active_range(self) -> IntensityRange | None:
        return self.intensity_range if self.is_range_enabled else None

    def set_brush_diameter(self, diameter: float) -> None:
        min_diameter, max_diameter = BRUSH_DIAMETER_RANGE
        self.brush_diameter = min(max(diameter, min_diameter), max_diameter)
        self.changed.emit()

    def set_sphere(self, is_sphere: bool) -> None:
        self.is_sphere = is_sphere
        self.changed.emit()

    def set_range(self, lower: float, upper: float) -> None:
        self.intensity_range = IntensityRange(lower, upper)
        self.range_changed.emit()

    def set_range_enabled(self, enabled: bool) -> None:
        self.is_range_enabled = enabled
        self.changed.emit()
