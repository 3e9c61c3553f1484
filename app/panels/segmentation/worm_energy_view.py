"""The container of the worm's energy plot. It is created at start-up, so it imports the plot on demand."""

from importlib import import_module
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.layouts import create_column
from wormtrail.core.workflows.segmentation import SegmentationOutcome

if TYPE_CHECKING:
    from wormtrail.app.plots.worm_energies import WormEnergyPlot


class WormEnergyView(QWidget):
    """Visible when the latest search has steps of the worm."""

    def __init__(self, segmentation: SegmentationController, playback: PlaybackController) -> None:
        super().__init__()
        self._segmentation, self._playback = segmentation, playback
        self._outcome: SegmentationOutcome | None = None
        self._import_worker = Worker(self)
        self.plot: WormEnergyPlot | None = None
        self._column = create_column()
        self.setLayout(self._column)
        self.hide()
        segmentation.changed.connect(self._refresh_plot)

    def _refresh_plot(self) -> None:
        outcome = self._segmentation.outcome
        if outcome is not self._outcome:
            self._outcome = outcome
            self._import_worker.cancel()
            self.hide()
            if outcome and any(step.worm_energies for step in outcome.steps):
                self._import_worker.start(
                    lambda _: import_module("wormtrail.app.plots.worm_energies"),
                    lambda _: self._show_plot(outcome),
                )
        elif self.plot and not self.isHidden():
            self.plot.show_step(self._playback.step_index)

    def _show_plot(self, outcome: SegmentationOutcome) -> None:
        from wormtrail.app.plots.worm_energies import WormEnergyPlot  # Already imported by the worker.

        if self.plot is None:
            self.plot = WormEnergyPlot()
            self._column.addWidget(self.plot)
        self.plot.set_steps(outcome.steps)
        self.plot.show_step(self._playback.step_index)
        self.show()
