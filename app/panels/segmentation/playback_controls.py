"""The controls for the search's animation."""

import math

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QComboBox, QWidget

from wormtrail.app.controllers.playback import (
    DEFAULT_DURATION_SECONDS,
    REPLAY_DURATION_SECONDS,
    PlaybackController,
)
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.runtime.preference_schema import PlaybackSpeed, PreferenceKey
from wormtrail.app.runtime.preferences import open_preferences
from wormtrail.app.widgets.factories import (
    create_action,
    create_combo_box,
    create_label,
    create_slider,
    create_tool_button,
)
from wormtrail.app.widgets.icons import get_icon
from wormtrail.app.widgets.layouts import create_column, create_row

_TITLES_AND_DURATIONS = {
    PlaybackSpeed.OFF: ("No animation", 0.0),
    PlaybackSpeed.BRIEF: ("Brief animation", DEFAULT_DURATION_SECONDS),
    PlaybackSpeed.SLOW: ("Slow animation", REPLAY_DURATION_SECONDS),
    PlaybackSpeed.VERY_SLOW: ("Very slow", 15.0),
    PlaybackSpeed.STEP_BY_STEP: ("Step by step", 15.0),
}
_STEP_BY_STEP_RATE_HZ = 3


class PlaybackControls(QWidget):
    def __init__(self, segmentation: SegmentationController, playback: PlaybackController) -> None:
        super().__init__()
        self._segmentation, self._playback = segmentation, playback
        self.play_action = create_action(
            self, "Play or pause the search", self._toggle_playback, "play", "Space"
        )
        self.back_action = create_action(
            self, "One step back in the search", playback.step_backward, "step-backward", ","
        )
        self.step_action = create_action(
            self, "One step of the search", playback.step_forward, "step-forward", "."
        )
        self.skip_action = create_action(self, "Skip to the result", playback.skip_to_end, "skip-forward")
        self.cancel_action = create_action(
            self, "Cancel the search", segmentation.cancel_search, "stop", "Esc"
        )
        self.addActions(
            [self.play_action, self.back_action, self.step_action, self.skip_action, self.cancel_action]
        )
        self.duration_combo = self._create_duration_combo()
        self._position_slider = create_slider(playback.seek)
        self.caption_label = create_label(role="muted")
        self.caption_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.caption_label.setFixedHeight(2 * self.fontMetrics().lineSpacing())
        buttons = create_row(*map(create_tool_button, self.actions()), None, self.duration_combo)
        buttons.setSpacing(0)
        self.counter_label = create_label(role="muted", wrap=False)
        self.counter_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.counter_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("0000 / 0000"))
        slider_row = create_row(self._position_slider, self.counter_label)
        self.setLayout(create_column(buttons, slider_row, self.caption_label))
        segmentation.changed.connect(self._update_controls)
        self._update_controls()

    def _create_duration_combo(self) -> QComboBox:
        combo_box = create_combo_box({speed: title for speed, (title, _) in _TITLES_AND_DURATIONS.items()})
        combo_box.setToolTip("The duration of the search's animation")
        combo_box.setCurrentIndex(combo_box.findData(PlaybackSpeed.BRIEF.value))
        combo_box.currentIndexChanged.connect(lambda: self._set_speed(PlaybackSpeed(combo_box.currentData())))
        if (stored_index := combo_box.findData(open_preferences().value(PreferenceKey.PLAYBACK_SPEED))) >= 0:
            combo_box.setCurrentIndex(stored_index)
        return combo_box

    def _toggle_playback(self) -> None:
        if self._playback.is_playing:
            self._playback.pause()
        else:
            self._playback.play()

    def _set_speed(self, speed: PlaybackSpeed) -> None:
        _, self._playback.duration_seconds = _TITLES_AND_DURATIONS[speed]
        is_step_by_step = speed is PlaybackSpeed.STEP_BY_STEP
        self._playback.max_steps_per_second = _STEP_BY_STEP_RATE_HZ if is_step_by_step else math.inf
        open_preferences().setValue(PreferenceKey.PLAYBACK_SPEED, speed.value)

    def _update_controls(self) -> None:
        playback, step = self._playback, self._playback.current_step
        step_count = len(playback.steps) if self._segmentation.can_replay else 0
        self.play_action.setIcon(get_icon("pause" if playback.is_playing else "play"))
        for control in (self.play_action, self.back_action, self.step_action, self._position_slider):
            control.setEnabled(step_count > 0)
        self.skip_action.setEnabled(step is not None)
        self.cancel_action.setEnabled(self._segmentation.is_busy)
        with QSignalBlocker(self._position_slider):
            self._position_slider.setMaximum(step_count)
            self._position_slider.setValue(playback.step_index)
        position = min(playback.step_index + 1, step_count)
        self.counter_label.setText(f"{position} / {step_count}" if step_count else "")
        idle_caption = "Press Play to replay the search." if step_count else ""
        self.caption_label.setText(step.caption if step else idle_caption)
