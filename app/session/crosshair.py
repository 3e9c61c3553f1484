"""The position at which the panes of the multiplanar layout intersect."""

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.navigation import Navigator
from wormtrail.app.session.selection import Selection
from wormtrail.app.session.volume_loader import VolumeLoader
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.model.view_state import MultiplanarState, Orientation


class Crosshair(QObject):
    """The crosshair's acquired plane is always the selected slice, so a move can select another image."""

    changed = Signal()

    def __init__(self, selection: Selection, navigator: Navigator, volume_loader: VolumeLoader) -> None:
        super().__init__(volume_loader)
        self._selection, self._navigator, self._volume_loader = selection, navigator, volume_loader
        self._state_by_case: dict[str, MultiplanarState] = {}
        selection.image_changed.connect(self.changed)

    @property
    def state(self) -> MultiplanarState | None:
        """The crosshair's state, or None if the current series is not a volume."""
        place, geometry = self._selection.place, self._volume_loader.geometry
        if place is None or geometry is None:
            return None
        state = self._state_by_case.get(place.case)
        if state is None or state.grid.geometry is not geometry:
            centered = MultiplanarState.from_slice(geometry, place.slice)
            state = centered.move_cursor(state.cursor) if state else centered
        if state.slice_index != place.slice:
            state = state.select_plane(state.grid.acquired_orientation, place.slice)
        self._state_by_case[place.case] = state
        return state

    @property
    def cursor(self) -> FloatArray | None:
        """The crosshair's position, as (3,) patient coordinates."""
        return state.cursor if (state := self.state) else None

    def move_to(self, point: FloatArray) -> None:
        """Select the three planes nearest to the (3,) patient coordinates `point`."""
        if state := self.state:
            self.set_state(state.move_cursor(point))

    def scroll_by(self, orientation: Orientation, plane_count: int) -> None:
        if state := self.state:
            self.set_state(state.select_plane(orientation, state.indices[orientation] + plane_count))

    def set_state(self, state: MultiplanarState) -> None:
        if (place := self._selection.place) and state != self.state:
            self._state_by_case[place.case] = state
            self._navigator.scroll_to(state.slice_index)
            self.changed.emit()
