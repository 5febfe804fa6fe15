"""Checking one part against one obstacle, or one pair of parts, in all lanes."""

from cspace.collision.continuous.motion_bounds import SPEED, bound_of, relate_twists
from cspace.collision.model.tables import NO_OBSTACLE, Work, World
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
def _relieved(world: World, work: Work, mover: int, obstacle: int, margin: Lanes) -> Lanes:
    """The margin of each lane. Where it is relieved, `work.safe` is kept from reaching past the relief."""
    arm = world.arm
    for index in range(len(world.reliefs)):
        relief = world.reliefs[index]
        if relief.mover != mover or relief.obstacle != obstacle:
            continue
        travel = wide(0.0)
        for body in range(len(arm.bodies)):
            joint = arm.bodies[body].source
            change = load(work.q, joint) - world.relief_ends[relief.end, joint]
            change = wrapped(change) if arm.wraps[joint] else change
            travel = travel + absolute(change) * arm.reach[mover // WIDTH * len(arm.bodies) + body, mover % WIDTH]
        close = travel < relief.granted
        margin = where(close, lesser(margin, relief.margin), margin)
        safe = load(work.safe, 0)
        room = (relief.within - narrow(travel)) / bound_of(work, mover, SPEED)
        store(work.safe, 0, where(close, lesser(room, safe), safe))
    return margin


@separate
def check(world: World, work: Work, mover: int, obstacle: int, lanes: Mask, stop_at_hit: bool) -> Mask:
    """Descend for one part and an obstacle, or for one pair."""
    arm, given = world.arm, load(work.safe, 0)
    margin = narrow(arm.self_margin if obstacle == NO_OBSTACLE else world.margins[obstacle])
    if len(world.reliefs):
        margin = _relieved(world, work, mover, obstacle, margin)
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[mover - len(arm.parts)]
        part, other = arm.parts[pair.a], arm.parts[pair.b]
        forest, top, frame = arm.forest, other.root, relate(work, part.body, other.body) if other.body else part.body
        if work.moving and other.body:
            relate_twists(work, part.body, other.body)
    else:
        part = arm.parts[mover]
        forest, top, frame = world.scene, obstacle, part.body
    hits = descend(arm.forest, part.root, forest, top, frame, margin, mover, lanes, stop_at_hit, work)
    # On a curve each check is tried on the whole stretch, so that those which clear it need not be tried again.
    if work.moving and load(work.safe, 0) < given:
        store(work.safe, 1, lesser(load(work.safe, 0), load(work.safe, 1)))
        store(work.safe, 0, given)
        if work.tight_count < len(work.tight):
            work.tight[work.tight_count, 0], work.tight[work.tight_count, 1] = mover, obstacle
        work.tight_count += 1
    return hits


@inline
def nested_obstacle(world: World, work: Work, part: int, obstacle: int, flag: int, lanes: Mask) -> Mask:
    """The lanes in which the part is inside the obstacle, or the reverse."""
    own, forest = world.arm.parts[part], world.arm.forest
    hits = inside(forest, own.root, own.body, world.scene, obstacle, WORLD, flag, lanes, work)
    return hits | inside(world.scene, obstacle, WORLD, forest, own.root, own.body, flag, lanes, work)


@inline
def nested_pair(world: World, work: Work, pair: int, flag: int, lanes: Mask) -> Mask:
    arm = world.arm
    a, b = arm.parts[arm.pairs[pair].a], arm.parts[arm.pairs[pair].b]
    hits = inside(arm.forest, a.root, a.body, arm.forest, b.root, b.body, flag, lanes, work)
    return hits | inside(arm.forest, b.root, b.body, arm.forest, a.root, a.body, flag, lanes, work)
