"""The examples in the plane of their two principal modes, over the kernel density and the PCA energy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, override

import numpy as np
from numpy.typing import NDArray
from PySide6.QtWidgets import QBoxLayout, QWidget

from wormtrail.app.plots.base import Readout, set_points
from wormtrail.app.plots.energy import EnergyPlot, format_mode_position, render_energy
from wormtrail.app.session.examples import format_example_name, open_example
from wormtrail.app.session.session import Session
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.factories import create_label
from wormtrail.app.widgets.layouts import create_column
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.project.records import ExampleKey

if TYPE_CHECKING:
    from wormtrail.core.priors.prior import Prior

_GRID_SIZE = 256
_EXPLANATION = (
    "A brighter background marks a more likely shape. "
    "The kernel density follows clusters and curves in the examples, while PCA assumes a single Gaussian."
)


@dataclass(frozen=True, eq=False)
class ShapeEnergyMap:
    """The data of `ShapeSpaceView`. Slow to compute, and safe to compute in any thread."""

    energy_images: tuple[NDArray[np.uint8], ...]
    """The kernel density energy and the PCA energy, as RGB."""
    bounds: FloatArray
    """(2, 2): the minimum and maximum corner of the images, in shape radii."""
    example_positions: FloatArray
    """(examples, 2), in shape radii."""

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        space = prior.shape_space
        images = tuple(map(render_energy, space.compute_energy_maps(_GRID_SIZE)))
        return cls(images, np.array(space.bounds), space.positions)


class ExamplePlot(EnergyPlot):
    """Hovering over an example shows its name, and a click opens it."""

    def __init__(self, session: Session, name: str) -> None:
        super().__init__(name, "Click an example to open it.")
        self._session = session
        self._positions: FloatArray = np.empty((0, 2))
        self._keys: tuple[ExampleKey, ...] = ()
        self.current_markers = self.add_scatter(theme.WARNING, diameter=8)
        self.set_legend(
            [
                (name, self._energy_swatch),
                ("Example", self.example_markers),
                ("Current", self.current_markers),
            ]
        )
        session.selection.image_changed.connect(self._mark_current_examples)
        session.redactor.changed.connect(self.clear_readout)

    def set_examples(self, positions: FloatArray, keys: tuple[ExampleKey, ...]) -> None:
        """Identify the examples at the (n, 2) `positions`. `keys` is empty for an imported prior."""
        self._positions, self._keys = positions, keys
        self._mark_current_examples()

    @override
    def get_readout(self, position: FloatArray) -> Readout:
        index = self.find_nearest_point(self._positions, position)
        if index is None:
            return Readout(format_mode_position(self.to_data(position)))
        if self._keys and self._keys[index].place.case in self._session.project.cases:
            name = format_example_name(self._session, self._keys[index])
        else:
            name = f"Example {index + 1}"
        point = self._positions[index]
        return Readout(f"{name}\n{format_mode_position(point)}", point)

    @override
    def handle_click(self, position: FloatArray) -> None:
        index = self.find_nearest_point(self._positions, position)
        if self._keys and index is not None:
            open_example(self._session, self._keys[index])

    def _mark_current_examples(self) -> None:
        place = self._session.selection.place
        indices = [index for index, key in enumerate(self._keys) if key.place == place]
        set_points(self.current_markers, self._positions[indices])


class ShapeSpaceView(QWidget):
    """One plot for each energy. They zoom and pan together."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.energy_map: ShapeEnergyMap | None = None
        self.plots = ExamplePlot(session, "Kernel density"), ExamplePlot(session, "PCA")
        for plot, other_plot in (self.plots, self.plots[::-1]):
            plot.visible_range_changed.connect(other_plot.set_visible_range)
        self.caption_label = create_label(role="muted")
        self._plot_layout = create_column(*self.plots)
        layout = create_column(self._plot_layout, self.caption_label)
        layout.setStretch(0, 1)
        self.setLayout(layout)

    def set_side_by_side(self, is_side_by_side: bool) -> None:
        direction = QBoxLayout.Direction
        self._plot_layout.setDirection(direction.LeftToRight if is_side_by_side else direction.TopToBottom)

    def set_energy_map(self, energy_map: ShapeEnergyMap, keys: tuple[ExampleKey, ...]) -> None:
        """Show `energy_map`. `keys` identifies its examples, and is empty for an imported prior."""
        self.energy_map = energy_map
        for plot, image in zip(self.plots, energy_map.energy_images, strict=True):
            plot.set_energy(image, energy_map.bounds, energy_map.example_positions)
            plot.set_examples(energy_map.example_positions, keys)
        hint = "Click an example to open it." if keys else "An imported prior contains no images."
        self.caption_label.setText(f"{hint} {_EXPLANATION}")
