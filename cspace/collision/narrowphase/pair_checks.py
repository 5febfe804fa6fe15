"""Checking one part against one obstacle, or one pair of parts, in all lanes."""

from cspace.collision.continuous.motion_bounds import SPEED, bound_of, relate_twists
from cspace.collision.model.tables import NO_OBSTACLE, CollisionModel, Workspace
from cspace.collision.narrowphase.containment import inside
from cspace.collision.narrowphase.forward_kinematics import relate, wrapped
from cspace.collision.narrowphase.traversal import descend
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    absolute,
    lesser,
    load,
    narrow,
    store,
    where,
    wide,
)
from robots.model.kinematics import WORLD


@internal
def _relieved(model: CollisionModel, workspace: Workspace, entity: int, obstacle: int, margin: Lanes) -> Lanes:
    """The margin of each lane. Where it is relieved, `workspace.safe` is kept from reaching past the relief."""
    arm = model.arm
    for index in range(len(model.reliefs)):
        relief = model.reliefs[index]
        if relief.entity != entity or relief.obstacle != obstacle:
            continue
        travel = wide(0.0)
        for body in range(len(arm.bodies)):
            joint = arm.bodies[body].source
            change = load(workspace.q, joint) - model.relief_ends[relief.end, joint]
            change = wrapped(change) if arm.wraps[joint] else change
            travel = travel + absolute(change) * arm.reach[entity // WIDTH * len(arm.bodies) + body, entity % WIDTH]
        close = travel < relief.granted
        margin = where(close, lesser(margin, relief.margin), margin)
        safe = load(workspace.safe, 0)
        room = (relief.within - narrow(travel)) / bound_of(workspace, entity, SPEED)
        store(workspace.safe, 0, where(close, lesser(room, safe), safe))
    return margin


@separate
def check(
    model: CollisionModel, workspace: Workspace, entity: int, obstacle: int, lanes: Mask, stop_at_hit: bool
) -> Mask:
    """Descend for one part and an obstacle, or for one pair."""
    arm, given = model.arm, load(workspace.safe, 0)
    margin = narrow(arm.self_margin if obstacle == NO_OBSTACLE else model.margins[obstacle])
    if len(model.reliefs):
        margin = _relieved(model, workspace, entity, obstacle, margin)
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[entity - len(arm.parts)]
        part, other = arm.parts[pair.a], arm.parts[pair.b]
        forest, top, frame = (
            arm.forest,
            other.root,
            relate(workspace, part.body, other.body) if other.body else part.body,
        )
        if workspace.moving and other.body:
            relate_twists(workspace, part.body, other.body)
    else:
        part = arm.parts[entity]
        forest, top, frame = model.scene, obstacle, part.body
    hits = descend(arm.forest, part.root, forest, top, frame, margin, entity, lanes, stop_at_hit, workspace)
    # On a curve each check is tried on the whole stretch, so that those which clear it need not be tried again.
    if workspace.moving and load(workspace.safe, 0) < given:
        store(workspace.safe, 1, lesser(load(workspace.safe, 0), load(workspace.safe, 1)))
        store(workspace.safe, 0, given)
        if workspace.tight_count < len(workspace.tight):
            workspace.tight[workspace.tight_count, 0], workspace.tight[workspace.tight_count, 1] = entity, obstacle
        workspace.tight_count += 1
    return hits


@inline
def nested_obstacle(
    model: CollisionModel, workspace: Workspace, part: int, obstacle: int, flag: int, lanes: Mask
) -> Mask:
    """The lanes in which the part is inside the obstacle, or the reverse."""
    own, forest = model.arm.parts[part], model.arm.forest
    hits = inside(forest, own.root, own.body, model.scene, obstacle, WORLD, flag, lanes, workspace)
    return hits | inside(model.scene, obstacle, WORLD, forest, own.root, own.body, flag, lanes, workspace)


@inline
def nested_pair(model: CollisionModel, workspace: Workspace, pair: int, flag: int, lanes: Mask) -> Mask:
    arm = model.arm
    a, b = arm.parts[arm.pairs[pair].a], arm.parts[arm.pairs[pair].b]
    hits = inside(arm.forest, a.root, a.body, arm.forest, b.root, b.body, flag, lanes, workspace)
    return hits | inside(arm.forest, b.root, b.body, arm.forest, a.root, a.body, flag, lanes, workspace)
