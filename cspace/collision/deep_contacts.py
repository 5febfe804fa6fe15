"""Proving that parts touch the scene however they are moved within some bounds.

The shifts at which one convex leaf meets another are a convex set. So if a leaf meets another when it is shifted to
each corner of a box, no plane can part them after any motion that moves each of its points within that box.
"""

import math

import numpy as np

from cspace.collision.checker import Check, Checker
from cspace.collision.model.tables import FRAME_ROWS, CollisionModel, Workspace, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP, fill_lanes, query_poses
from cspace.collision.narrowphase.forward_kinematics import column_of, place_bodies, placed, store_frame
from cspace.collision.narrowphase.nodes import is_leaf
from cspace.collision.narrowphase.pair_checks import obstacle_tree
from cspace.collision.narrowphase.traversal import descends_first, node_at, traverse
from robots._jit.bundle import Address
from robots._jit.compiler import inline, kernel
from robots._jit.lanes import lane, narrow
from robots._jit.rotations import rotated
from robots._jit.vectors import Vector, dot, minus, plus, triple
from robots.values import FloatArray, IntArray

_CORNERS = 8
_ALL_CORNERS = (1 << _CORNERS) - 1
# About 1 ms. A search that takes longer proves nothing.
_MAX_WORK = 20_000


def deep_contact(
    checker: Checker, q: FloatArray, shifts: dict[str, float], pivot: FloatArray, angle: float, spins: int
) -> Check | None:
    """A check that touches at `q`, if the parts named in `shifts` are proven to touch something after any such motion:

    Each part shifts by up to its own number of metres. All turn by up to `angle` about the origin of the 4 x 4 frame
    `pivot`. With more `spins` than one, they also turn about its z axis by any angle, which is cut into so many steps.
    """
    compiled, frame, found = checker.compiled, np.array(pivot[:3], np.float64), np.empty(2, np.int64)
    frame[:, 3] -= compiled.origin
    # The kernel takes a gap of MIN_POSE_GAP for a touch, and works in float32.
    rounding = MIN_POSE_GAP + float(checker.roundings.max(initial=0.0))
    by_part = np.array([shifts.get(name, math.nan) + rounding for name in compiled.part_names])
    # No turn moves a point by more than twice its distance from the pivot.
    rows, angle = np.array([q], np.float64), min(angle, 2.0)
    return found if _sinks_at_every_spin(*checker.addresses, rows, by_part, frame, angle, spins, found) else None


@inline
def _column(frame: FloatArray, column: int) -> Vector:
    return frame[0, column], frame[1, column], frame[2, column]


@inline
def _place_at_corners(
    workspace: Workspace, body: int, pivot: FloatArray, angle: float, along: float, sideways: float
) -> int:
    """Put the body's frame, spun about the pivot, in the spare slot; and shift each lane to a corner of a box."""
    frames, axis, origin = workspace.frames, _column(pivot, 2), _column(pivot, 3)
    spare, spin = len(frames) // FRAME_ROWS - 1, (math.cos(angle), math.sin(angle))
    x, y = rotated(column_of(frames, body, 0), axis, spin), rotated(column_of(frames, body, 1), axis, spin)
    z = rotated(column_of(frames, body, 2), axis, spin)
    store_frame(frames, spare, x, y, z, plus(rotated(minus(column_of(frames, body, 3), origin), axis, spin), origin))
    for corner in range(_CORNERS):
        for side in range(3):
            step = (along if side == 2 else sideways) * (1.0 if corner >> side & 1 else -1.0)
            for row in range(3):
                frames[FRAME_ROWS * spare + 4 * row + 3, corner] += step * pivot[row, side]
    return spare


@inline
def _leaves_meet(model: CollisionModel, workspace: Workspace, part: int, obstacle: int, frame: int) -> bool:
    """Whether one leaf of the part meets one leaf of the obstacle at all the corners."""
    own, (pool, root), stack = model.arm.pool, obstacle_tree(model, obstacle), workspace.stack
    stack[0], stack[1], top = model.arm.parts[part].root, root, 2
    while top and workspace.work < _MAX_WORK:
        top -= 2
        index_a, index_b = stack[top], stack[top + 1]
        if traverse(own, index_a, pool, index_b, frame, narrow(0.0), 0, _ALL_CORNERS, False, workspace) != _ALL_CORNERS:
            continue
        a, b = own.nodes[index_a], node_at(pool, index_b, workspace)
        if is_leaf(a) and is_leaf(b):
            return True
        opens_a = descends_first(a, b)
        for child in range(min(a.count if opens_a else b.count, (len(stack) - top) // 2)):
            stack[top], stack[top + 1] = (a.first + child, index_b) if opens_a else (index_a, b.first + child)
            top += 2
    return False


@kernel
def _sinks_at_every_spin(
    model_at: Address,
    workspace_at: Address,
    q: FloatArray,
    shifts: FloatArray,
    pivot: FloatArray,
    angle: float,
    spins: int,
    found: IntArray,
) -> bool:
    """A part whose shift is NaN is left out. `found` gets the check for the spin of zero, which is tried last."""
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    fill_lanes(workspace, q, 0, 1)
    query_poses(workspace, MIN_POSE_GAP)
    place_bodies(model.arm, workspace)
    for spin in range(spins - 1, -1, -1):
        sinks = False
        for index in range(len(shifts)):
            part = model.arm.parts[index]
            if sinks or not shifts[index] < math.inf:
                continue
            offset = minus(placed(workspace.frames, part.body, triple(part.centre)), _column(pivot, 3))
            lever = math.sqrt(lane(dot(offset, offset), 0)) + part.radius
            along = shifts[index] + angle * lever
            sideways = along + (lever * math.pi / spins if spins > 1 else 0.0)
            frame = _place_at_corners(workspace, part.body, pivot, spin * math.tau / spins, along, sideways)
            for slot in range(1, model.nearby[index, 0] + 1):
                if not sinks and _leaves_meet(model, workspace, index, model.nearby[index, slot], frame):
                    sinks, found[0], found[1] = True, index, model.nearby[index, slot]
        if not sinks:
            return False
    return True
