"""Playback of a finished search. It only selects the step to display, and never modifies the project."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, QTimer, Signal

if TYPE_CHECKING:
    from wormtrail.core.segment.run import SegmentationStep

DEFAULT_DURATION_SECONDS = 0.45
REPLAY_DURATION_SECONDS = 4.0
"""The playback duration when the user presses Play while animation is disabled."""
_FRAME_INTERVAL_MS = 15


class PlaybackController(QObject):
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.duration_seconds = DEFAULT_DURATION_SECONDS
        """The playback duration of a search, independent of its step count. 0 disables autoplay."""
        self.min_duration_seconds = 0.0
        """A lower limit of the playback duration, which does not enable autoplay."""
        self.max_steps_per_second = math.inf
        self.steps: Sequence[SegmentationStep] = ()
        self._position = 0.0
        self._last_frame_time = 0.0
        self._timer = QTimer(self, interval=_FRAME_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._advance_frame)

    @property
    def step_index(self) -> int:
        """The index of the displayed step, or `len(steps)` at the end of playback."""
        return int(self._position)

    @property
    def current_step(self) -> SegmentationStep | None:
        """The displayed step, or None at the end of playback, when the stored outline is displayed."""
        return self.steps[self.step_index] if self.step_index < len(self.steps) else None

    @property
    def is_playing(self) -> bool:
        return self._timer.isActive()

    @property
    def is_slow(self) -> bool:
        """Whether playback takes long enough for the user to follow it."""
        return self._effective_duration_seconds >= REPLAY_DURATION_SECONDS

    @property
    def _effective_duration_seconds(self) -> float:
        return max(self.duration_seconds or REPLAY_DURATION_SECONDS, self.min_duration_seconds)

    def load_steps(self, steps: Sequence[SegmentationStep]) -> None:
        """Replace `steps`, and pause at their end."""
        self.steps = steps
        self.skip_to_end()

    def play(self) -> None:
        """Resume, or restart if playback is at the end."""
        self._last_frame_time = time.monotonic()
        self._timer.start()
        self._set_position(self._position if self.current_step else 0)

    def pause(self) -> None:
        self._timer.stop()
        self.changed.emit()

    def seek(self, step_index: int) -> None:
        self._timer.stop()
        self._set_position(step_index)

    def step_forward(self) -> None:
        self.seek(self.step_index + 1 if self.current_step else 0)

    def step_backward(self) -> None:
        self.seek(max(self.step_index - 1, 0))

    def skip_to_end(self) -> None:
        self.seek(len(self.steps))

    def _advance_frame(self) -> None:
        previous_time, self._last_frame_time = self._last_frame_time, time.monotonic()
        steps_per_second = min(len(self.steps) / self._effective_duration_seconds, self.max_steps_per_second)
        self._set_position(self._position + (self._last_frame_time - previous_time) * steps_per_second)

    def _set_position(self, position: float) -> None:
        self._position = min(position, len(self.steps))
        if self.current_step is None:
            self._timer.stop()
        self.changed.emit()
