"""How far a run is, by its steps or by its time, and when it validates."""

import math
import time

from orchard_perception.records.history import History

_CHECKS = 10  # at most
_ONE_CHECK, _ALL_CHECKS, _CALIBRATION = 0.025, 0.05, 0.015  # shares of the time
_LONGEST_CALIBRATION_S, _WRITING_S = 20, 2


class Schedule:
    def __init__(self, history: History, steps: int, budget_s: float, started_s: float) -> None:
        """`started_s` is on the monotonic clock. A resumed run has spent some of `budget_s`."""
        self._history, self._steps, self._budget_s = history, steps, budget_s
        self._origin_s = started_s - max(history.spent_s, history.seconds)

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._origin_s

    @property
    def left_s(self) -> float:
        return self._budget_s - self.spent_s - _WRITING_S

    @property
    def check_s(self) -> float:
        """What the first validation may take. The others take as many images."""
        return _ONE_CHECK * self._budget_s

    def progress(self) -> float:
        """From 0 to 1, with time held back for the last validation and the calibration."""
        history = self._history
        if not history.steps:
            return 0
        left_s = self.left_s - min(_CALIBRATION * self._budget_s, _LONGEST_CALIBRATION_S)
        left_s -= history.checks[-1].took_s if history.checks else 0
        by_time = history.seconds / (history.seconds + left_s) if left_s > 0 else 1
        return max(history.steps / self._steps, by_time)

    def check_after(self, progress: float) -> float:
        """The progress of the next validation; the one at the end comes in any case."""
        took_s = self._history.checks[-1].took_s if self._history.checks else 0
        count = max(int(_CHECKS / max(1, _CHECKS * took_s / (_ALL_CHECKS * self._budget_s))), 1)
        upcoming = (math.floor(progress * count + 1e-9) + 1) / count
        return upcoming if upcoming < 1 else 2
