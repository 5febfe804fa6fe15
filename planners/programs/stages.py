"""Motions whose space changes as they go, as a pick's does."""

import copy
import itertools
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cspace.space import Space
from robots.trajectory.trajectory import Trajectory

# Times that differ by fewer seconds are one instant. An arm moves less in it than a proof allows for rounding.
INSTANT = 1e-9


class Stage(NamedTuple):
    """From `start` seconds until the next stage, the motion was planned in `space`."""

    start: float
    space: Space


# A trajectory cannot hold spaces itself, as it goes into files and to other processes without them.
_STAGES: WeakKeyDictionary[Trajectory, tuple[Stage, ...]] = WeakKeyDictionary()


def staged(trajectory: Trajectory, stages: Iterable[tuple[float, Space]]) -> Trajectory:
    """The same motion, which a `Replanner` will guard stage by stage.

    For a part of a job, give all the job's stages: those that are over start at 0, and those still to come at infinity.
    """
    twin = copy.copy(trajectory)
    _STAGES[twin] = tuple(itertools.starmap(Stage, stages))
    return twin


def stages_of(trajectory: Trajectory) -> tuple[Stage, ...]:
    return _STAGES.get(trajectory, ())
