"""A pair's map, for the eye."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from cspace.maps.map import Map
from cspace.path import JointPath
from planners.coordination.interlocks import Interlock
from planners.coordination.pair_map import PairMap
from robots.values import FloatArray, assign

_COLOUR, _LOCKED, _ROUTE = "#555555", "#e0685c", "#14409c"


class ProgressMap(Map):
    """A `Map` whose axes are two arms' progress, in seconds. A cell that is not blocked is free all over."""

    _route: FloatArray
    _interlocks: Sequence[Interlock]
    _durations: Sequence[float]

    @classmethod
    def of(cls, pair: PairMap, step: float, route: FloatArray, interlocks: Sequence[Interlock]) -> Self:
        """With cells that all last about `step` seconds. The pair's own differ where a job's stages begin."""
        blocked, middles, names = pair.proven(), [], [axis.job.name for axis in pair.axes]
        for axis in pair.axes:
            duration = axis.job.motion.duration
            edges = np.linspace(0, duration, max(math.ceil(duration / step), 1) + 1)
            # Each takes in all the pair's own cells that it overlaps.
            firsts = np.append(0, axis.edges.searchsorted(edges[1:-1] + 1e-9, side="right") - 1)
            ends = np.append(axis.edges.searchsorted(edges[1:-1] - 1e-9), len(axis))
            counts = np.pad(blocked.cumsum(axis=0), ((1, 0), (0, 0)))
            blocked = (counts[ends] > counts[firsts]).T
            middles.append((edges[:-1] + edges[1:]) / 2)
        made = cls._make(None, names, middles, np.zeros(2), blocked, {}, np.zeros_like(blocked))
        own = [interlock for interlock in interlocks if {interlock.arm, interlock.other} == set(names)]
        assign(made, _route=route, _interlocks=own, _durations=[axis.job.motion.duration for axis in pair.axes])
        return made

    def plot(self, paths: JointPath | Mapping[str, JointPath] | None = None, *, ax: Any = None) -> Any:
        """Draw it with the schedule's route, and with what each interlock shuts off. Returns the matplotlib axes."""
        from matplotlib.patches import Patch, Rectangle

        from robots.trajectory.plots import plain

        ax = super().plot(paths, ax=ax)
        for corner, opposite in shut_off(self):
            ax.add_patch(Rectangle(tuple(corner), *(opposite - corner), color=_LOCKED, alpha=0.15, linewidth=0))
            ax.plot(*corner, "o", color=_LOCKED, markersize=5, clip_on=False)
        handles = [
            Patch(color=_COLOUR, label="may be too close"),
            Patch(color=_LOCKED, alpha=0.3, label="shut off by an interlock"),
            *ax.plot(*self._route.T, color=_ROUTE, linewidth=2, label="if neither is late", clip_on=False),
        ]
        ax.set(xlabel=f"{plain(self.joints[0])} (s)", ylabel=f"{plain(self.joints[1])} (s)")
        ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
        return ax


def shut_off(cells: ProgressMap) -> list[FloatArray]:
    """For each interlock, two corners of the box that it shuts off: its own, and the opposite one."""
    (width, height), across = cells._durations, cells.joints[0]
    return [
        np.array([(one.at, one.until), (width, 0)] if one.arm == across else [(one.until, one.at), (0, height)])
        for one in cells._interlocks
    ]
