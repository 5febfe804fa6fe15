"""Queries at one pose, in which each lane shifts something: how deep a touch is, and which points lie on the arm."""

import itertools

import numpy as np

from cspace.collision.arm import CompiledArm
from cspace.collision.checker import Checker
from cspace.collision.containment import inside
from cspace.collision.descent import descend
from cspace.collision.forest import place, plant
from cspace.collision.frames import place_bodies, relate
from cspace.collision.native.compiler import inline, kernel
from cspace.collision.native.lanes import WIDTH, narrow
from cspace.collision.probe import POSE_FLOOR, aim_at_poses, fill_lanes
from cspace.collision.queries import SLICE_EFFORT, in_slices
from cspace.collision.tables import FRAME_ROWS, NO_OBSTACLE, SOLID, Work, open_work, open_world
from robots.kinematics import WORLD
from robots.shapes import Sphere
from robots.values import Array

_STEPS = np.array([step for step in itertools.product(range(-2, 3), repeat=3) if np.gcd.reduce(step) == 1])
DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)

DEEPEST = 0.05
DEPTH_RESOLUTION = 2.5e-5


def shifted_hits(checker: Checker, q: Array, check: Array, shifts: Array) -> Array:
    """For each shift of the check's first part, whether the two touch.

    Shifts are in the frame of the other part's body, or the world's for an obstacle.
    """
    found = np.empty(len(shifts), np.bool_)
    arguments = np.array([q]), int(check[0]), int(check[1]), shifts, found
    in_slices(_shifted_hits, checker.world, checker.compiled.work, len(found), *arguments)
    return found


def depths(checker: Checker, q: Array, check: Array, directions: Array = DIRECTIONS) -> Array:
    """For each direction, how far the check's first part must shift that way to stop touching; DEEPEST at most."""
    clear, touching = np.full(len(directions), DEEPEST), np.zeros(len(directions))
    if not shifted_hits(checker, q, check, np.zeros((1, 3)))[0]:
        return touching
    while (clear - touching).max() > DEPTH_RESOLUTION:
        # Going out in growing steps finds the first way out, where halving might find one through the far side.
        trial = np.minimum((clear + touching) / 2, 2 * touching + 1e-3)
        hit = shifted_hits(checker, q, check, directions * trial[:, None])
        clear, touching = np.where(hit, clear, trial), np.where(hit, trial, touching)
    return clear


def points_on_arm(compiled: CompiledArm, q: Array, points: Array, reach: float) -> Array:
    """For each point, whether it is inside a part or within `reach` of one."""
    world = compiled.alone.replaced(scene=plant([place([Sphere(reach)], np.eye(4))]).forest)
    found = np.empty(len(points), np.bool_)
    in_slices(_ball_hits, world, compiled.work, len(points), np.array([q]), points - compiled.origin, found)
    return found


@inline
def _shift(work: Work, frame: int, shifts: Array, first: int, sign: float) -> int:
    """Shift each lane's frame by its own row, and give the lanes in use."""
    count = min(len(shifts) - first, WIDTH)
    for slot in range(count):
        for axis in range(3):
            work.frames[FRAME_ROWS * frame + 4 * axis + 3, slot] += sign * shifts[first + slot, axis]
    return (1 << count) - 1


@inline
def _record(hits: int, first: int, found: Array) -> int:
    count = min(len(found) - first, WIDTH)
    for slot in range(count):
        found[first + slot] = hits >> slot & 1
    return first + count


@kernel
def _shifted_hits(
    world_at: int, work_at: int, first: int, q: Array, mover: int, obstacle: int, shifts: Array, found: Array
) -> int:
    world, work = open_world(world_at), open_work(work_at)
    arm = world.arm
    fill_lanes(work, q, 0, 1)
    place_bodies(arm, work)
    aim_at_poses(work, POSE_FLOOR)
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[mover - len(arm.parts)]
        part, forest, root, body = arm.parts[pair.a], arm.forest, arm.parts[pair.b].root, arm.parts[pair.b].body
    else:
        part, forest, root, body = arm.parts[mover], world.scene, obstacle, WORLD
    frame = relate(work, part.body, body)
    lanes = _shift(work, frame, shifts, first, 1.0)
    return _record(
        descend(arm.forest, part.root, forest, root, frame, narrow(0.0), 0, lanes, False, work), first, found
    )


@kernel
def _ball_hits(world_at: int, work_at: int, first: int, q: Array, points: Array, found: Array) -> int:
    """The scene is one ball at the origin, and each lane moves the whole arm so that its point lands there."""
    world, work = open_world(world_at), open_work(work_at)
    arm = world.arm
    work.effort = 0
    fill_lanes(work, q, 0, 1)
    place_bodies(arm, work)
    aim_at_poses(work, POSE_FLOOR)
    while first < len(points) and work.effort < SLICE_EFFORT:
        hits = 0
        for index in world.probed_parts:
            part = arm.parts[index]
            frame = relate(work, part.body, WORLD)
            lanes = _shift(work, frame, points, first, -1.0) & ~hits
            hits |= descend(arm.forest, part.root, world.scene, 0, frame, narrow(0.0), 0, lanes, False, work)
            hits |= inside(world.scene, 0, WORLD, arm.forest, part.root, frame, SOLID, lanes & ~hits, work)
        first = _record(hits, first, found)
    return first
