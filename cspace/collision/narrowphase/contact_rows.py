"""The small gaps at a pose, each with its gradient, for a kernel that steers by them. Nothing is proven with these.

One pair of nearest points cannot hold a flat face off a table, so the last few of each check are kept and measured
again, as physics engines do. Any two points of two parts are at least as far apart as the parts, so an old pair never
overstates what is in the way.
"""

import numpy as np

from cspace.collision.continuous.motion_bounds import SPEED, set_bounds
from cspace.collision.model.joint_intervals import mark_intervals, may_meet
from cspace.collision.model.tables import NO_OBSTACLE, CollisionModel, Workspace
from cspace.collision.narrowphase.batch_check import query_poses
from cspace.collision.narrowphase.forward_kinematics import place_bodies, placed
from cspace.collision.narrowphase.nearest_points import ZERO, Nearest, find_nearest, measure, new_nearest, place_first
from cspace.collision.narrowphase.nodes import squared_distance
from cspace.collision.narrowphase.pair_checks import check, full_margin
from cspace.collision.narrowphase.regions import GAP, linearise_region
from robots._jit.bundle import Bundle, integer, nested, table
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import WIDTH, Mask, block_and_lane, lane
from robots._jit.vectors import dot, minus, row_of, triple
from robots.values import FloatArray, IntArray, RecordArray

# The `entity` of a constraint's row, whose `obstacle` is its index; and of a kept pair that is not in use.
CONSTRAINT_ENTITY = _UNUSED = -1
_KEPT, _KEPT_FOR_A_CHECK, MAX_ROWS = 48, 4, 96
# In metres: a pair replaces one whose first point is this near, and no gap beyond the other counts.
_SAME_PLACE, _FURTHEST = 0.002, 0.15
# A gap that is found is at most the true one over this.
_ACCURACY = 0.7

_PAIR = np.dtype([("entity", "i8"), ("obstacle", "i8"), ("leaf", "i8"), ("stamp", "i8"), ("points", "f8", (2, 3))])
# A row `is_relieved` if its check has a smaller margin than its own. Two that `are_paired` make an equality.
ROW = np.dtype([("entity", "i8"), ("obstacle", "i8"), ("gap", "f8"), ("is_relieved", "i8"), ("are_paired", "i8")])


class ContactRows(Bundle):
    rows: RecordArray = table(ROW)
    gradients: FloatArray = table(np.float64, 2)
    count: int = integer()
    kept: RecordArray = table(_PAIR)
    stamp: int = integer()
    # The checks to measure anew, as entity and obstacle.
    suspects: IntArray = table(np.int64, 2)
    suspect_count: int = integer()
    found: Nearest = nested(Nearest)


def new_contact_rows(joints: int) -> ContactRows:
    rows = ContactRows(
        rows=np.zeros(MAX_ROWS, ROW),
        gradients=np.zeros((MAX_ROWS, joints)),
        suspects=np.zeros((_KEPT, 2), np.int64),
        kept=np.zeros(_KEPT, _PAIR),
        found=new_nearest(joints),
    )
    forget_contacts(rows)
    return rows


def forget_contacts(contacts: ContactRows) -> None:
    """The pairs that are kept belong to one scene, so this must come before another is used."""
    contacts.kept["entity"], contacts.count = _UNUSED, 0


@inline
def _margin(model: CollisionModel, entity: int, obstacle: int) -> float:
    """Any relief is taken to hold here."""
    margin = full_margin(model, entity, obstacle)
    for relief in model.reliefs:
        margin = min(margin, relief.margin) if (relief.entity, relief.obstacle) == (entity, obstacle) else margin
    return margin


@inline
def _influence(workspace: Workspace, entity: int, room: float) -> float:
    block, slot = block_and_lane(entity)
    return room + min(workspace.bounds[3 * block + SPEED, slot], _FURTHEST)


@internal
def _look(
    model: CollisionModel, workspace: Workspace, contacts: ContactRows, entity: int, obstacle: int, room: float
) -> None:
    """Keep a check's nearest pair, in place of one like it, the oldest of too many of its own, or the oldest of all."""
    found, kept, margin = contacts.found, contacts.kept, _margin(model, entity, obstacle)
    found.entity, found.obstacle = entity, obstacle
    within = margin + _influence(workspace, entity, room)
    place_first(model, workspace, found, ZERO, ZERO)
    if not find_nearest(model, workspace, found, within, margin, _ACCURACY) or found.distance <= 0:
        return
    oldest, oldest_own, own_count = 0, -1, 0
    for index in range(len(kept)):
        if kept[oldest].entity != _UNUSED and (kept[index].entity == _UNUSED or kept[index].stamp < kept[oldest].stamp):
            oldest = index
        if (kept[index].entity, kept[index].obstacle) == (entity, obstacle):
            offset = minus(row_of(kept[index].points, 0), row_of(found.points, 0))
            if dot(offset, offset) < _SAME_PLACE**2:
                oldest_own, own_count = index, _KEPT_FOR_A_CHECK
                break
            own_count += 1
            oldest_own = index if oldest_own < 0 or kept[index].stamp < kept[oldest_own].stamp else oldest_own
    pair = kept[oldest_own if own_count >= _KEPT_FOR_A_CHECK else oldest]
    contacts.stamp += 1
    pair.entity, pair.obstacle, pair.leaf, pair.stamp = entity, obstacle, found.leaf, contacts.stamp
    for side, axis in np.ndindex(2, 3):
        pair.points[side, axis] = found.points[side, axis]


@inline
def _add_row(contacts: ContactRows, entity: int, obstacle: int, gap: float, is_relieved: bool) -> None:
    if contacts.count < len(contacts.rows):
        row = contacts.rows[contacts.count]
        row.entity, row.obstacle, row.gap, row.is_relieved, row.are_paired = entity, obstacle, gap, is_relieved, False
        for joint in range(contacts.gradients.shape[1]):
            contacts.gradients[contacts.count, joint] = contacts.found.gradient[joint]
        contacts.count += 1


@inline
def _try_suspect(
    model: CollisionModel, workspace: Workspace, contacts: ContactRows, entity: int, obstacle: int, lanes: Mask
) -> None:
    if (
        lanes
        and contacts.suspect_count < len(contacts.suspects)
        and check(model, workspace, entity, obstacle, lanes, True)
    ):
        contacts.suspects[contacts.suspect_count, 0], contacts.suspects[contacts.suspect_count, 1] = entity, obstacle
        contacts.suspect_count += 1


@separate
def find_suspects(model: CollisionModel, workspace: Workspace, contacts: ContactRows, room: float) -> None:
    """The checks whose gaps are below `room` in some lane of `workspace.q`. The lanes run along a line."""
    arm, frames, contacts.suspect_count = model.arm, workspace.frames, 0
    query_poses(workspace, room)
    place_bodies(arm, workspace)
    for joint in range(len(workspace.velocity_bounds)):
        first, last = workspace.q[joint, 0], workspace.q[joint, WIDTH - 1]
        mark_intervals(arm, workspace, joint, min(first, last), max(first, last))
    for index in model.checked_parts:
        part = arm.parts[index]
        centre = placed(frames, part.body, triple(part.centre))
        for obstacle in model.nearby[index, 1 : 1 + model.nearby[index, 0]]:
            node = model.scene.nodes[obstacle]
            reach = part.radius + room + node.pad + model.margins[obstacle]
            _try_suspect(
                model, workspace, contacts, index + 0, obstacle + 0, squared_distance(node, centre) < reach * reach
            )
    for index in model.checked_pairs:
        a, b = arm.parts[arm.pairs[index].a], arm.parts[arm.pairs[index].b]
        if may_meet(workspace, arm.pairs[index]):
            offset = minus(placed(frames, a.body, triple(a.centre)), placed(frames, b.body, triple(b.centre)))
            reach = a.radius + b.radius + arm.self_margin + room
            _try_suspect(
                model, workspace, contacts, len(arm.parts) + index, NO_OBSTACLE, dot(offset, offset) < reach * reach
            )


@inline
def _add_region(model: CollisionModel, workspace: Workspace, contacts: ContactRows, index: int) -> None:
    region = model.regions[index]
    for side in range(max(2 * region.equalities, 1)):
        sign, equality = 1.0 - 2 * (side % 2), side // 2 if region.equalities else GAP
        gap = sign * lane(linearise_region(model, workspace, index, equality), 0)
        for joint in range(len(contacts.found.gradient)):
            contacts.found.gradient[joint] = sign * workspace.gradient[joint, 0]
        if gap < _FURTHEST or not region.is_place:
            _add_row(contacts, CONSTRAINT_ENTITY, region.owner, gap, False)
            contacts.rows[contacts.count - 1].are_paired = region.equalities > 0


@separate
def add_contact_rows(model: CollisionModel, workspace: Workspace, contacts: ContactRows, room: float) -> None:
    """For the pose in every lane of `workspace.q`: each region, each suspect, and the pairs that are kept.

    A gap counts if it could come down to `room`, for joints that move by at most `workspace.velocity_bounds`.
    """
    arm, found = model.arm, contacts.found
    place_bodies(arm, workspace)
    set_bounds(arm, workspace)
    for index in range(len(model.regions)):
        _add_region(model, workspace, contacts, index)
    for index in range(contacts.suspect_count):
        _look(model, workspace, contacts, contacts.suspects[index, 0], contacts.suspects[index, 1], room)
    for pair in contacts.kept:
        if pair.entity != _UNUSED:
            found.entity, found.obstacle, found.leaf = pair.entity, pair.obstacle, pair.leaf
            for side, axis in np.ndindex(2, 3):
                found.points[side, axis] = pair.points[side, axis]
            margin = _margin(model, pair.entity, pair.obstacle)
            gap = measure(model, workspace, found) - margin
            if gap < _influence(workspace, pair.entity, room):
                _add_row(
                    contacts, pair.entity, pair.obstacle, gap, margin < full_margin(model, pair.entity, pair.obstacle)
                )
            else:
                pair.entity = _UNUSED
