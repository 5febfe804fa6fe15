"""What happened while a trajectory played."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robots.values import FloatArray, read_only


@dataclass(frozen=True, eq=False)
class Report:
    """`completed` is true if the arm has come to rest at the goal. `final_error` is its worst joint's distance from it.

    The arrays have a row for each command, or the last 200,000. They give its time in seconds, its values, the pose
    measured just before, the seconds that reading and commanding took, and how far the worst joint was from the path.
    `wrench` has the rows of `State.wrench`, if the arm measures it.

    Errors are in radians, or in metres for a joint that slides.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     report = robots.execute(motion, driver)
        >>> report.completed, report.final_error < 0.001
        (True, True)
    """

    completed: bool
    times: FloatArray
    commanded: FloatArray
    measured: FloatArray
    latencies: FloatArray
    errors: FloatArray
    final_error: float = math.nan
    wrench: FloatArray | None = None

    @property
    def rate(self) -> float:
        """Commands a second."""
        return (len(self.times) - 1) / float(np.ptp(self.times)) if len(self.times) > 1 else 0.0

    @property
    def jitter(self) -> float:
        """The standard deviation of the time between commands."""
        return float(np.diff(self.times).std()) if len(self.times) > 1 else 0.0

    @property
    def latency(self) -> float:
        return float(self.latencies.max(initial=0.0))

    @property
    def tracking_error(self) -> float:
        return float(self.errors.max(initial=0.0))

    def __repr__(self) -> str:
        return (
            f"<Report: {'completed' if self.completed else 'stopped short'}, {self.rate:.1f} Hz, jitter "
            f"{self.jitter * 1000:.2f} ms, latency {self.latency * 1000:.2f} ms, error {self.tracking_error:.4f}, "
            f"final error {self.final_error:.4f}>"
        )


def in_turn(reports: Sequence[Report]) -> Report:
    """One for motions that followed each other, and count their times from the same instant."""
    moved = [report for report in reports if len(report.times)] or [reports[-1]]
    names = ["times", "commanded", "measured", "latencies", "errors"]
    if all(report.wrench is not None for report in moved):
        names.append("wrench")
    rows: dict[str, Any] = {name: np.concatenate([getattr(report, name) for report in moved]) for name in names}
    return Report(reports[-1].completed, final_error=reports[-1].final_error, **rows)


_NO_ROWS = read_only(np.empty(0))
# For a motion that was cancelled before its first command.
NOT_BEGUN = Report(False, _NO_ROWS, _NO_ROWS, _NO_ROWS, _NO_ROWS, _NO_ROWS)
