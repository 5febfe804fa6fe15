"""Checking WIDTH configurations against the whole scene and the arm itself."""

from cspace.collision.continuous.motion_bounds import SPEED, bound_of, move_bodies
from cspace.collision.model.joint_intervals import ALL_ZONES, may_meet
from cspace.collision.model.tables import NO_OBSTACLE, Work, World
from cspace.collision.narrowphase.forward_kinematics import place_bodies, placed, turned
from cspace.collision.narrowphase.gjk import squared_distance
from cspace.collision.narrowphase.pair_checks import check, nested_obstacle, nested_pair
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import (
    WIDTH,
    Mask,
    greater,
    lesser,
    load,
    narrow,
    root,
    store,
)
from robots._jit.vectors import Vector, dot, minus, triple
from robots.model.kinematics import WORLD
from robots.values import Array

# The least gap, beyond the margin and rounding, in a free pose and along a free motion. A motion may come closer
# than a pose, so that every free pose can be left.
POSE_FLOOR = 2e-5
SWEEP_FLOOR = 1e-5


@inline
def _centre(centres: Array, part: int) -> Vector:
    return load(centres, 3 * part), load(centres, 3 * part + 1), load(centres, 3 * part + 2)


@internal
def _outside_cones(world: World, work: Work) -> Mask:
    """A cone is checked like a gap: the tip of a unit axis moves no faster than the joints above it turn."""
    hits, bodies = 0, world.arm.bodies
    for index in range(len(world.cones)):
        cone = world.cones[index]
        offset = minus(turned(work.frames, cone.body, triple(cone.axis)), triple(cone.direction))
        gap = cone.chord - root(dot(offset, offset))
        hits |= gap < min(work.floor, POSE_FLOOR)
        speed, body = 1e-12, cone.body
        while body != WORLD:
            step = bodies[body - 1]
            speed += 0.0 if step.prismatic else abs(step.multiplier) * work.rates[step.source] * 1.0001
            body = step.parent
        store(work.safe, 1, lesser(greater(gap, 0.0) / speed, load(work.safe, 1)))
    return hits


@internal
def _begin(world: World, work: Work, lanes: Mask) -> Mask:
    """Place the bodies, and give the lanes that are within the cones."""
    place_bodies(world.arm, work)
    if work.moving:
        move_bodies(world.arm, work)
        store(work.safe, 1, load(work.safe, 0))
    return lanes & ~_outside_cones(world, work) if len(world.cones) else lanes


@internal
def probe_tight(world: World, work: Work, lanes: Mask, all_gaps: bool) -> Mask:
    """Like `probe`, with only the tight checks. It stops at a hit. With `all_gaps`, those that clear are dropped."""
    count = work.tight_count
    work.tight_count = 0 if all_gaps else count
    work.effort += 4
    hits = lanes & ~_begin(world, work, lanes)
    for slot in range(count):
        hits = hits or check(world, work, work.tight[slot, 0], work.tight[slot, 1], lanes, True)
    work.tight_count = work.tight_count if all_gaps else count
    return hits


@separate
def probe(world: World, work: Work, lanes: Mask, stop_at_hit: bool, flag: int) -> Mask:
    """The lanes of `work.q` that hit something. On a curve, the others are free for `work.safe[1]` each way.

    Meshes with the `flag` are also tested for what is inside them.
    """
    arm = world.arm
    parts, pairs, nearby, nodes, centres = arm.parts, arm.pairs, world.nearby, world.scene.nodes, work.centres
    work.tight_count = 0
    work.effort += 4 + (len(world.probed_parts) * len(world.margins) + len(world.probed_pairs)) // 16
    clear = _begin(world, work, lanes)
    if not clear or (stop_at_hit and clear != lanes):
        return lanes & ~clear
    for index in world.probed_parts:
        part = parts[index]
        centre = placed(work.frames, part.body, triple(part.centre))
        for axis in range(3):
            store(centres, 3 * index + axis, centre[axis])
        reach = load(work.safe, 0) * bound_of(work, index, SPEED) + (part.radius + work.floor)
        for slot in range(1, nearby[index, 0] + 1):
            obstacle = nearby[index, slot]
            node = nodes[obstacle]
            limit = reach + (node.pad + world.margins[obstacle])
            near = clear & (squared_distance(node, centre) < limit * limit)
            if near:
                clear &= ~check(world, work, index, obstacle, near, stop_at_hit)
                if not clear or (stop_at_hit and clear != lanes):
                    return lanes & ~clear
    slack = arm.self_margin + work.floor
    for index in world.probed_pairs:
        if not may_meet(work, pairs[index]):
            continue
        a, b = pairs[index].a, pairs[index].b
        offset = minus(_centre(centres, a), _centre(centres, b))
        limit = load(work.safe, 0) * bound_of(work, len(parts) + index, SPEED) + (
            parts[a].radius + parts[b].radius + slack
        )
        near = clear & (dot(offset, offset) < limit * limit)
        if near:
            clear &= ~check(world, work, len(parts) + index, NO_OBSTACLE, near, stop_at_hit)
            if not clear or (stop_at_hit and clear != lanes):
                return lanes & ~clear
    if world.flags & flag:
        clear &= ~_nested(world, work, flag, clear)
    return lanes & ~clear


@internal
def _nested(world: World, work: Work, flag: int, lanes: Mask) -> Mask:
    arm, centres = world.arm, work.centres
    hits = 0
    for part in world.probed_parts:
        for slot in range(1, world.nearby[part, 0] + 1):
            obstacle = world.nearby[part, slot]
            node = world.scene.nodes[obstacle]
            limit = arm.parts[part].radius + node.pad
            if lanes & (squared_distance(node, _centre(centres, part)) < limit * limit):
                hits |= nested_obstacle(world, work, part, obstacle, flag, lanes & ~hits)
    for pair in world.probed_pairs:
        a, b = arm.pairs[pair].a, arm.pairs[pair].b
        offset = minus(_centre(centres, a), _centre(centres, b))
        limit = arm.parts[a].radius + arm.parts[b].radius
        if lanes & (dot(offset, offset) < limit * limit):
            hits |= nested_pair(world, work, pair, flag, lanes & ~hits)
    return hits


@inline
def aim_at_poses(work: Work, floor: float) -> None:
    """Set `work` to ask only whether each lane's gap is above `floor`."""
    work.floor, work.share, work.moving, work.rough = floor, 0.0, False, False
    store(work.safe, 0, narrow(0.0))
    for joint in range(len(work.zones)):
        work.zones[joint] = ALL_ZONES


@inline
def fill_lanes(work: Work, configurations: Array, first: int, count: int) -> Mask:
    """Put up to WIDTH configurations in `work.q`, and give their lanes. The last one fills the rest."""
    count = min(count, WIDTH)
    for slot in range(WIDTH):
        for joint in range(configurations.shape[1]):
            work.q[joint, slot] = configurations[first + min(slot, count - 1), joint]
    return (1 << count) - 1
