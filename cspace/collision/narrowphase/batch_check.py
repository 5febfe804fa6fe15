"""Checking WIDTH configurations against the whole scene and the arm itself."""

from cspace.collision.continuous.motion_bounds import SPEED, bound_of, move_bodies
from cspace.collision.model.joint_intervals import ALL_INTERVALS, may_meet
from cspace.collision.model.tables import COLLISION_QUERY, NO_OBSTACLE, SWEEP_QUERY, CollisionModel, Workspace
from cspace.collision.narrowphase.forward_kinematics import place_bodies, placed
from cspace.collision.narrowphase.gravity import overloaded
from cspace.collision.narrowphase.nodes import squared_distance
from cspace.collision.narrowphase.pair_checks import check
from cspace.collision.narrowphase.regions import outside_regions
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import (
    WIDTH,
    Mask,
    load,
    narrow,
    store,
)
from robots._jit.vectors import Vector, dot, minus, triple
from robots.values import FloatArray

# The least gap, beyond the margin and rounding, in a free pose and along a free motion. A motion may come closer
# than a pose, so that every free pose can be left.
MIN_POSE_GAP = 2e-5
MIN_SWEEP_GAP = 1e-5


@inline
def _centre(centres: FloatArray, part: int) -> Vector:
    return load(centres, 3 * part), load(centres, 3 * part + 1), load(centres, 3 * part + 2)


@internal
def _begin(model: CollisionModel, workspace: Workspace, lanes: Mask) -> Mask:
    """Place the bodies, and give the lanes that are within the regions, and that the joints can hold."""
    place_bodies(model.arm, workspace)
    if workspace.mode == SWEEP_QUERY:
        move_bodies(model.arm, workspace)
        store(workspace.safe_for_all, 0, load(workspace.safe, 0))
    if len(model.weights):
        lanes &= ~overloaded(model, workspace, workspace.mode != SWEEP_QUERY)
    if len(model.regions):
        lanes &= ~outside_regions(model, workspace, min(workspace.min_gap, MIN_POSE_GAP))
    return lanes


@internal
def recheck_batch(model: CollisionModel, workspace: Workspace, lanes: Mask, prune: bool) -> Mask:
    """Like `check_batch`, with only the unresolved checks. It stops at a hit. With `prune`, those that clear go."""
    count = workspace.unresolved_count
    workspace.unresolved_count = 0 if prune else count
    workspace.work += 4
    hits = lanes & ~_begin(model, workspace, lanes)
    for slot in range(count):
        hits = hits or check(
            model, workspace, workspace.unresolved[slot, 0], workspace.unresolved[slot, 1], lanes, True
        )
    workspace.unresolved_count = workspace.unresolved_count if prune else count
    return hits


@internal
def _remember(workspace: Workspace, slot: int, entity: int, obstacle: int) -> None:
    """Move a check to the front of the blockers, from its slot there or from just past the last."""
    blockers = workspace.blockers
    slot = min(slot, len(blockers) - 1)
    workspace.blocker_count = max(workspace.blocker_count, slot + 1)
    for later in range(slot, 0, -1):
        blockers[later, 0], blockers[later, 1] = blockers[later - 1, 0], blockers[later - 1, 1]
    blockers[0, 0], blockers[0, 1] = entity, obstacle


@inline
def _is_remembered(workspace: Workspace, entity: int, obstacle: int) -> bool:
    found = False
    for slot in range(workspace.blocker_count):
        found |= (workspace.blockers[slot, 0] == entity) & (workspace.blockers[slot, 1] == obstacle)
    return found


@separate
def check_batch(model: CollisionModel, workspace: Workspace, lanes: Mask, stop_at_hit: bool) -> Mask:
    """The lanes of `workspace.q` that hit something. In a sweep, the others are free for `safe_for_all` each way."""
    arm = model.arm
    parts, pairs, nearby, nodes, centres = arm.parts, arm.pairs, model.nearby, model.scene.nodes, workspace.centres
    workspace.unresolved_count = 0
    workspace.work += 4 + (len(model.checked_parts) * len(model.margins) + len(model.checked_pairs)) // 16
    clear = _begin(model, workspace, lanes)
    if not clear or (stop_at_hit and clear != lanes):
        return lanes & ~clear
    remembers = stop_at_hit and workspace.mode == COLLISION_QUERY
    for slot in range(workspace.blocker_count if remembers else 0):
        entity, obstacle = workspace.blockers[slot, 0], workspace.blockers[slot, 1]
        hits = check(model, workspace, entity, obstacle, clear, True)
        if hits:
            _remember(workspace, slot, entity, obstacle)
            return hits
    for index in model.checked_parts:
        part = parts[index]
        centre = placed(workspace.frames, part.body, triple(part.centre))
        for axis in range(3):
            store(centres, 3 * index + axis, centre[axis])
        radius = load(workspace.safe, 0) * bound_of(workspace, index, SPEED) + (part.radius + workspace.min_gap)
        for slot in range(1, nearby[index, 0] + 1):
            obstacle = nearby[index, slot]
            node = nodes[obstacle]
            limit = radius + (node.pad + model.margins[obstacle])
            near = clear & (squared_distance(node, centre) < limit * limit)
            if near and not (remembers and _is_remembered(workspace, index, obstacle)):
                clear &= ~check(model, workspace, index, obstacle, near, stop_at_hit)
                if not clear or (stop_at_hit and clear != lanes):
                    _remember(workspace, workspace.blocker_count, index, obstacle)
                    return lanes & ~clear
    slack = arm.self_margin + workspace.min_gap
    for index in model.checked_pairs:
        if not may_meet(workspace, pairs[index]):
            continue
        a, b = pairs[index].a, pairs[index].b
        offset = minus(_centre(centres, a), _centre(centres, b))
        limit = load(workspace.safe, 0) * bound_of(workspace, len(parts) + index, SPEED) + (
            parts[a].radius + parts[b].radius + slack
        )
        near = clear & (dot(offset, offset) < limit * limit)
        if near and not (remembers and _is_remembered(workspace, len(parts) + index, NO_OBSTACLE)):
            clear &= ~check(model, workspace, len(parts) + index, NO_OBSTACLE, near, stop_at_hit)
            if not clear or (stop_at_hit and clear != lanes):
                _remember(workspace, workspace.blocker_count, len(parts) + index, NO_OBSTACLE)
                return lanes & ~clear
    return lanes & ~clear


@inline
def query_poses(workspace: Workspace, min_gap: float) -> None:
    """Set `workspace` to ask only whether each lane's gap is above `min_gap`."""
    workspace.mode, workspace.min_gap, workspace.accuracy = COLLISION_QUERY, min_gap, 0.0
    workspace.hulls_are_solid = workspace.nesting = 0
    store(workspace.safe, 0, narrow(0.0))
    for joint in range(len(workspace.intervals)):
        workspace.intervals[joint] = ALL_INTERVALS


@inline
def fill_lanes(workspace: Workspace, configurations: FloatArray, first: int, count: int) -> Mask:
    """Put up to WIDTH configurations in `workspace.q`, and give their lanes. The last one fills the rest."""
    count = min(count, WIDTH)
    for slot in range(WIDTH):
        for joint in range(configurations.shape[1]):
            workspace.q[joint, slot] = configurations[first + min(slot, count - 1), joint]
    return (1 << count) - 1
