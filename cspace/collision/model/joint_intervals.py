"""Skipping the pairs of links that cannot meet on a given motion.

Each joint's range is cut into ZONES equal zones. A pair lists, for two joints, the zones outside which it is proven
apart. Neighbours at a wrist are always close, but meet only when it is bent far.
"""

import math

from cspace.collision.model.tables import Arm, Record, Workspace
from robots._jit.compiler import inline

ZONES = 32
ALL_ZONES = (1 << ZONES) - 1


@inline
def enter_zones(arm: Arm, workspace: Workspace, joint: int, low: float, high: float) -> None:
    """Note that the joint stays between two values."""
    base, density = arm.zoning[0, joint], arm.zoning[1, joint]
    first, last = math.floor((low - base) * density - 1e-6), math.floor((high - base) * density + 1e-6)
    if not arm.wraps[joint]:
        first, last = min(max(first, 0), ZONES - 1), min(max(last, 0), ZONES - 1)
    zones = ((2 << min(last - first, ZONES - 1)) - 1) << (first & (ZONES - 1))
    workspace.zones[joint] = (zones | zones >> ZONES) & ALL_ZONES if density else ALL_ZONES


@inline
def may_meet(workspace: Workspace, pair: Record) -> bool:
    return (workspace.zones[pair.joints[0]] & pair.zones[0] != 0) & (
        workspace.zones[pair.joints[1]] & pair.zones[1] != 0
    )
