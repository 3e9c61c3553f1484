"""The surfaces of the visible structures, extracted in the background."""

import math

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QColor

from wormtrail.app.session.session import Session
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.uncertainty import Uncertainty
from wormtrail.app.viewer.volume.structures import VolumeStructure, VolumeStructures
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.surface import Surface, extract_surface
from wormtrail.core.imaging.surface_rendering import ColoredSurface
from wormtrail.core.model.label_volume import LabelVolume

_MAX_TRIANGLE_COUNT = 60_000
_MAX_ANIMATED_TRIANGLE_COUNT = 8_000
# The minimum RGB distance between a structure's color and the default highlight color.
_MIN_HIGHLIGHT_DISTANCE = 60
# Marching cubes holds the GIL, so extraction is debounced between brush strokes.
_EXTRACTION_DELAY_MS = 250


class SurfaceScene(QObject):
    """A modified structure keeps its previous surface until the new one has been extracted."""

    surfaces_changed = Signal()

    def __init__(self, session: Session, structures: VolumeStructures, parent: QObject) -> None:
        super().__init__(parent)
        self._session, self._structures = session, structures
        self._geometry: VolumeGeometry | None = None
        self._extracted_by_id: dict[str, tuple[LabelVolume, Surface]] = {}
        self._colored_surfaces: dict[tuple[Surface, str, Uncertainty], ColoredSurface] = {}
        self._worker = Worker(self)
        self._extraction_timer = QTimer(self, singleShot=True)
        self._extraction_timer.timeout.connect(self._extract_next_surface)
        structures.changed.connect(self._update_surfaces)

    @property
    def surfaces(self) -> list[ColoredSurface]:
        return list(self._colored_surfaces.values())

    @property
    def is_up_to_date(self) -> bool:
        return self._structures.is_up_to_date and not self._list_pending_structures()

    def _list_pending_structures(self) -> list[VolumeStructure]:
        extracted_labels = {
            structure_id: labels for structure_id, (labels, _) in self._extracted_by_id.items()
        }
        visible_structures = self._structures.list_visible()
        return [
            structure
            for structure in visible_structures
            if extracted_labels.get(structure.id) is not structure.labels
        ]

    def _update_surfaces(self, delay_ms: int = _EXTRACTION_DELAY_MS) -> None:
        if (geometry := self._session.volume_loader.geometry) is not self._geometry:
            self._worker.cancel()
            self._geometry, self._extracted_by_id = geometry, {}
        previous, self._colored_surfaces = self._colored_surfaces, {}
        for structure in self._structures.list_visible():
            _, surface = self._extracted_by_id.get(structure.id, (None, None))
            if geometry and surface and len(surface.vertices):
                key = surface, structure.color, structure.uncertainty
                self._colored_surfaces[key] = previous.get(key) or _color_surface(
                    structure, surface, geometry
                )
        if self._list_pending_structures():
            self._extraction_timer.start(0 if self._session.view_state.label_overrides else delay_ms)
        if self._colored_surfaces.keys() != previous.keys():
            self.surfaces_changed.emit()

    def _extract_next_surface(self) -> None:
        view_state, geometry = self._session.view_state, self._geometry
        pending_structures = self._list_pending_structures()
        if view_state.label_preview:
            self._extraction_timer.start(_EXTRACTION_DELAY_MS)
        elif geometry and pending_structures and not self._worker.is_busy:
            structure = pending_structures[0]
            is_animated = structure.id in view_state.label_overrides
            max_triangle_count = _MAX_ANIMATED_TRIANGLE_COUNT if is_animated else _MAX_TRIANGLE_COUNT
            self._worker.start(
                lambda _: _extract_display_surface(structure.labels, geometry, max_triangle_count),
                lambda surface: self._store_surface(structure, surface),
            )

    def _store_surface(self, structure: VolumeStructure, surface: Surface) -> None:
        self._extracted_by_id[structure.id] = structure.labels, surface
        self._update_surfaces(delay_ms=0)


def _extract_display_surface(
    labels: LabelVolume, geometry: VolumeGeometry, max_triangle_count: int
) -> Surface:
    surface = extract_surface(labels.mask, labels.offset, geometry, max_triangle_count)
    _ = surface.vertex_normals  # cached off the GUI thread
    return surface


def _color_surface(structure: VolumeStructure, surface: Surface, geometry: VolumeGeometry) -> ColoredSurface:
    colored = ColoredSurface.from_color(surface, _to_rgb(structure.color))
    is_uncertain = structure.uncertainty.contains_points(surface.vertices, geometry)
    is_amber = math.dist(_to_rgb(structure.color), _to_rgb(theme.WARNING)) < _MIN_HIGHLIGHT_DISTANCE
    colored.vertex_colors[is_uncertain] = _to_rgb(theme.ERROR if is_amber else theme.WARNING)
    return colored


def _to_rgb(color: str) -> tuple[int, int, int]:
    qcolor = QColor(color)
    return qcolor.red(), qcolor.green(), qcolor.blue()
