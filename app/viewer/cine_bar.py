"""The cine playback controls and the phase slider."""

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QSpinBox, QWidget

from wormtrail.app.session.navigation import Navigator
from wormtrail.app.session.selection import Selection
from wormtrail.app.tasks.worker import is_delivery_suspended
from wormtrail.app.viewer.corner_annotations import get_phase_label
from wormtrail.app.widgets.factories import create_action, create_label, create_slider, create_tool_button
from wormtrail.app.widgets.icons import get_icon
from wormtrail.app.widgets.layouts import create_row

_DEFAULT_FRAME_RATE_HZ = 15
_MAX_FRAME_RATE_HZ = 90


class CineBar(QWidget):
    """Visible for a multiphase series. On a single-phase stack, `play_action` cycles through the slices."""

    def __init__(self, selection: Selection, navigator: Navigator) -> None:
        super().__init__()
        self._selection, self._navigator = selection, navigator
        self.play_action = create_action(self, "Play cine", self._update_timer, "play", "C", checkable=True)
        self._phase_label = create_label(role="muted", wrap=False)
        self._phase_slider = create_slider(lambda index: navigator.scroll_to(phase_index=index))
        self.frame_rate_spin_box = QSpinBox(minimum=1, maximum=_MAX_FRAME_RATE_HZ, suffix=" frames/s")
        self.frame_rate_spin_box.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.frame_rate_spin_box.valueChanged.connect(self._update_timer)
        self._timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._advance_frame)
        play_button = create_tool_button(self.play_action)
        layout = create_row(play_button, self._phase_label, self._phase_slider, self.frame_rate_spin_box)
        layout.setContentsMargins(6, 2, 6, 2)
        self.setLayout(layout)
        selection.series_changed.connect(self._reset_controls)
        selection.image_changed.connect(self._update_slider)
        self._reset_controls()

    def stop_playback(self) -> None:
        self.play_action.setChecked(False)
        self._update_timer()

    def _reset_controls(self) -> None:
        series = self._selection.series
        self.stop_playback()
        self._phase_label.setText(get_phase_label(series) if series else "")
        self.setVisible(series is not None and series.phase_count > 1)
        self.play_action.setEnabled(series is not None and series.slice_count * series.phase_count > 1)
        interval_ms = series.metadata.frame_interval_ms if series else None
        self.frame_rate_spin_box.setValue(
            round(min(1000 / interval_ms, _MAX_FRAME_RATE_HZ)) if interval_ms else _DEFAULT_FRAME_RATE_HZ
        )

    def _update_slider(self) -> None:
        if current := self._selection.loaded_image:
            with QSignalBlocker(self._phase_slider):
                self._phase_slider.setMaximum(current.series.phase_count - 1)
                self._phase_slider.setValue(current.place.phase)

    def _update_timer(self) -> None:
        is_playing = self.play_action.isChecked()
        self.play_action.setIcon(get_icon("pause" if is_playing else "play"))
        if is_playing:
            self._timer.start(round(1000 / self.frame_rate_spin_box.value()))
        else:
            self._timer.stop()

    def _advance_frame(self) -> None:
        current = self._selection.loaded_image
        # Selecting an image would cancel a pending load, or change the selection during a modal task.
        if not current or self._navigator.is_loading or is_delivery_suspended():
            return
        if current.series.phase_count > 1:
            self._navigator.scroll_by(phase_delta=1)
        else:
            self._navigator.scroll_to((current.place.slice + 1) % current.series.slice_count)
