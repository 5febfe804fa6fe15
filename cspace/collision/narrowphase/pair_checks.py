"""Checking one part against one obstacle, or one pair of parts, in all lanes."""

import numpy as np

from cspace.collision.continuous.motion_bounds import SPEED, bound_of, relate_twists
from cspace.collision.model.tables import NO_OBSTACLE, SWEEP_QUERY, BvhPool, CollisionModel, Workspace, open_pool
from cspace.collision.narrowphase.containment import inside
from cspace.collision.narrowphase.forward_kinematics import placed, relate
from cspace.collision.narrowphase.traversal import traverse
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import Lanes, Mask, greater, lesser, load, narrow, sqrt, store, where
from robots._jit.vectors import dot, minus, triple
from robots.model.kinematics import WORLD

# The corners of a part's box can outrun the part. A second sweep goes by them, and must grant what the first one did.
_CORNER_SPEED = 2.0


@inline
def obstacle_tree(model: CollisionModel, obstacle: int) -> tuple[BvhPool, int]:
    """The pool that holds all of an obstacle, and its root there."""
    if len(model.tree_roots):
        return open_pool(model.tree_pools[obstacle]), np.int64(model.tree_roots[obstacle])  # type: ignore[return-value]
    return model.scene, obstacle


@inline
def full_margin(model: CollisionModel, entity: int, obstacle: int) -> float:
    if obstacle == NO_OBSTACLE:
        return model.pair_margins[entity - len(model.arm.parts)] if len(model.pair_margins) else model.arm.self_margin
    return model.part_margins[entity, obstacle] if len(model.part_margins) else model.margins[obstacle]


@internal
def _lane_margins(
    model: CollisionModel, workspace: Workspace, entity: int, obstacle: int, frame: int, margin: Lanes
) -> Lanes:
    """The margin of each lane. Where a relief reduces it, `workspace.safe` is kept from passing the relief."""
    for index in range(len(model.reliefs)):
        relief = model.reliefs[index]
        if relief.entity != entity or relief.obstacle != obstacle:
            continue
        squared = narrow(0.0)
        for corner in range(8):
            move = minus(placed(workspace.frames, frame, triple(relief.corners[corner])), triple(relief.places[corner]))
            squared = greater(squared, dot(move, move))
        travel = sqrt(squared)
        close = travel < relief.granted
        margin = where(close, lesser(margin, relief.margin), margin)
        safe = load(workspace.safe, 0)
        room = (relief.within - travel) / (_CORNER_SPEED * bound_of(workspace, entity, SPEED))
        store(workspace.safe, 0, where(close, lesser(room, safe), safe))
    return margin


@separate
def check(
    model: CollisionModel, workspace: Workspace, entity: int, obstacle: int, lanes: Mask, stop_at_hit: bool
) -> Mask:
    """Traverse the trees of one part and an obstacle, or of one pair."""
    arm, given = model.arm, load(workspace.safe, 0)
    margin = narrow(full_margin(model, entity, obstacle))
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[entity - len(arm.parts)]
        part, other = arm.parts[pair.a], arm.parts[pair.b]
        pool, top, frame = (
            arm.pool,
            other.root,
            relate(workspace, part.body, other.body) if other.body else part.body,
        )
        if workspace.mode == SWEEP_QUERY and other.body:
            relate_twists(workspace, part.body, other.body)
    else:
        part = arm.parts[entity]
        pool, top = obstacle_tree(model, obstacle)
        frame = part.body
    if len(model.reliefs):
        margin = _lane_margins(model, workspace, entity, obstacle, frame, margin)
    workspace.entered = 0
    hits = traverse(arm.pool, part.root, pool, top, frame, margin, entity, lanes, stop_at_hit, workspace)
    may_nest = workspace.entered & workspace.nesting != 0
    if may_nest and not (hits and stop_at_hit):
        hits |= nested(model, workspace, entity, obstacle, lanes & ~hits)
    # On a curve each check is tried on the whole stretch, so that those which clear it need not be tried again.
    if workspace.mode == SWEEP_QUERY and (may_nest or load(workspace.safe, 0) < given):
        store(workspace.safe_for_all, 0, lesser(load(workspace.safe, 0), load(workspace.safe_for_all, 0)))
        store(workspace.safe, 0, given)
        if workspace.unresolved_count < len(workspace.unresolved):
            workspace.unresolved[workspace.unresolved_count, 0], workspace.unresolved[workspace.unresolved_count, 1] = (
                entity,
                obstacle,
            )
        workspace.unresolved_count += 1
    return hits


@internal
def nested(model: CollisionModel, workspace: Workspace, entity: int, obstacle: int, lanes: Mask) -> Mask:
    """The lanes in which one of the two is inside a mesh of the other that has the flag `workspace.nesting`."""
    arm, flag = model.arm, workspace.nesting
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[entity - len(arm.parts)]
        part, other = arm.parts[pair.a], arm.parts[pair.b]
        pool, root, body = arm.pool, other.root + 0, other.body + 0
    else:
        part, body = arm.parts[entity], WORLD
        pool, root = obstacle_tree(model, obstacle)
    hits = inside(arm.pool, part.root, part.body, pool, root, body, flag, lanes, workspace)
    return hits | inside(pool, root, body, arm.pool, part.root, part.body, flag, lanes, workspace)
