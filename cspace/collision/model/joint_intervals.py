"""Skipping the pairs of links that cannot meet on a given motion.

Each joint's range is cut into equal intervals. A pair lists, for two joints, those outside which it is proven apart.
Neighbours at a wrist are always close, but meet only when it is bent far.
"""

import math

from cspace.collision.model.tables import Arm, Record, Workspace
from robots._jit.compiler import inline
from robots._jit.lanes import Mask, lane, least_of, load, where

INTERVALS = 32
ALL_INTERVALS = (1 << INTERVALS) - 1


@inline
def mark_intervals(arm: Arm, workspace: Workspace, joint: int, low: float, high: float) -> None:
    """Note that the joint stays between two values."""
    base, density = arm.interval_grid[0, joint], arm.interval_grid[1, joint]
    first, last = math.floor((low - base) * density - 1e-6), math.floor((high - base) * density + 1e-6)
    if not arm.wraps[joint]:
        first, last = min(max(first, 0), INTERVALS - 1), min(max(last, 0), INTERVALS - 1)
    intervals = ((2 << min(last - first, INTERVALS - 1)) - 1) << (first & (INTERVALS - 1))
    workspace.intervals[joint] = (intervals | intervals >> INTERVALS) & ALL_INTERVALS if density else ALL_INTERVALS


@inline
def mark_lanes(arm: Arm, workspace: Workspace, lanes: Mask) -> None:
    """Note the range of each joint in some lanes of `workspace.q`, which must be finite."""
    for joint in range(len(workspace.intervals)):
        if arm.interval_grid[1, joint]:
            q = load(workspace.q, joint)
            low, high = least_of(where(lanes, q, math.inf)), least_of(where(lanes, 0.0 - q, math.inf))
            mark_intervals(arm, workspace, joint, lane(low, 0), -lane(high, 0))


@inline
def may_meet(workspace: Workspace, pair: Record) -> bool:
    return (workspace.intervals[pair.joints[0]] & pair.intervals[0] != 0) & (
        workspace.intervals[pair.joints[1]] & pair.intervals[1] != 0
    )
