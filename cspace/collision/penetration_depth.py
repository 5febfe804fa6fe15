"""How deep a touch is, by queries at one pose in which each lane shifts one of the pair."""

import itertools

import numpy as np

from cspace.collision.checker import Check, Checker
from cspace.collision.continuous.lipschitz_bounds import SLACK
from cspace.collision.model.arm_layout import UNIFORM_MARGINS
from cspace.collision.model.joint_intervals import ALL_INTERVALS
from cspace.collision.model.link_merging import schedule_of
from cspace.collision.model.tables import (
    FRAME_ROWS,
    NO_OBSTACLE,
    SOLID,
    BvhPool,
    CollisionModel,
    Workspace,
    open_model,
    open_workspace,
)
from cspace.collision.model.weights import NO_WEIGHTS
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP, fill_lanes, query_poses
from cspace.collision.narrowphase.containment import inside
from cspace.collision.narrowphase.forward_kinematics import column_of, place_bodies, placed, relate, store_frame, turned
from cspace.collision.narrowphase.nearest_points import sides
from cspace.collision.narrowphase.traversal import traverse
from cspace.collision.queries import SLICE_WORK
from robots._jit.bundle import Address
from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import WIDTH, Lanes, Mask, first_lane, lane, lesser, narrow, where, wide
from robots.model.kinematics import WORLD
from robots.values import BoolArray, FloatArray, copy_of

_STEPS = np.array([step for step in itertools.product(range(-2, 3), repeat=3) if np.gcd.reduce(step) == 1])
DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)
HIGHEST_FIRST = DIRECTIONS[np.argsort(-DIRECTIONS[:, 2], kind="stable")]

DEEPEST = 0.05
DEPTH_RESOLUTION = 2.5e-5


def shifted_hits(checker: Checker, q: FloatArray, check: Check, shifts: FloatArray, margin: float = 0.0) -> BoolArray:
    """For each shift of the check's first part, whether the two touch, or come within `margin`.

    Shifts are in the frame of the last body that carries both parts, which for an obstacle is the world.
    """
    found, shifts = np.empty(len(shifts), np.bool_), np.array(shifts, np.float64, order="C")
    checker.in_slices(_shifted_hits, len(found), *_pair_at(checker, q, check), margin, shifts, found)
    return found


def _pair_at(checker: Checker, q: FloatArray, check: Check) -> tuple[FloatArray, tuple[int, int, int]]:
    """The arguments that the kernels here begin with."""
    entity, obstacle = int(check[0]), int(check[1])
    return np.array([q]), (entity, obstacle, _fork(checker, check)[0] if obstacle == NO_OBSTACLE else WORLD)


def _fork(checker: Checker, check: Check) -> tuple[int, int]:
    """The last body that carries both parts, and the next one towards the first part; or the same again, if none."""
    arm = checker.model.arm
    if check[1] == NO_OBSTACLE:
        pair = arm.pairs[check[0] - len(arm.parts)]
        body, other = int(arm.parts[pair["a"]]["body"]), int(arm.parts[pair["b"]]["body"])
    else:
        body, other = int(arm.parts[check[0]]["body"]), WORLD
    below, parents = body, arm.bodies["parent"].tolist()
    # A body's number is always greater than its parent's.
    while body != other:
        if body > other:
            below, body = body, parents[body - 1]
        else:
            other = parents[other - 1]
    return body, below


def shifted_pair(checker: Checker, check: Check, shift: FloatArray) -> Checker:
    """A checker of one pair alone, with no margin and no slack, in which the first part is shifted as above."""
    model, (shared, below) = checker.model, _fork(checker, check)
    bodies, pairs, nearby = copy_of(model.arm.bodies), model.arm.pairs, np.zeros(model.nearby.shape, np.int32)
    entity, obstacle, margin = int(check[0]), int(check[1]), checker.rounding(check) - SLACK
    if obstacle == NO_OBSTACLE:
        checked = [entity - len(model.arm.parts)]
        parts = [pairs[checked[0]]["a"], pairs[checked[0]]["b"]]
        pairs = copy_of(pairs)
        pairs["intervals"] = ALL_INTERVALS
    else:
        checked, parts, nearby[entity, :2] = [], [entity], (1, obstacle)
    if below == shared:
        # Two parts of one body never move against each other.
        checked = []
    else:
        bodies["origin"][below - 1, :, 3] += shift
    return checker.replaced(
        arm=model.arm.replaced(bodies=bodies, pairs=pairs, self_margin=margin),
        **schedule_of(parts, checked),
        margins=np.full(len(model.margins), margin, np.float32),
        **UNIFORM_MARGINS,
        nearby=nearby,
        reliefs=checker.compiled.in_a_scene.reliefs,
        regions=checker.compiled.in_a_scene.regions,
        **NO_WEIGHTS,
    )


def penetration(checker: Checker, q: FloatArray, check: Check) -> float:
    """The shortest shift along DIRECTIONS that parts the pair by more than rounding can hide; DEEPEST at most."""
    (model, workspace), (pose, pair) = checker.addresses, _pair_at(checker, q, check)
    return _least_depth(model, workspace, pose, pair, checker.rounding(check), HIGHEST_FIRST)


def ways_out(checker: Checker, q: FloatArray, check: Check, depth: float, length: float) -> FloatArray:
    """The shifts of this `length` that part the pair. Those that do at its `depth` come first, highest first."""
    shifts = np.multiply.outer((depth, length), HIGHEST_FIRST)
    early, late = shifted_hits(checker, q, check, shifts.reshape(-1, 3), checker.rounding(check)).reshape(2, -1)
    return np.concatenate([shifts[1][~(late | early)], shifts[1][early > late]])


def depths(checker: Checker, q: FloatArray, check: Check, directions: FloatArray = DIRECTIONS) -> FloatArray:
    """For each direction, how far the check's first part must shift that way to stop touching; DEEPEST at most."""
    found, directions = np.empty(len(directions)), np.array(directions, np.float64, order="C")
    checker.in_slices(_depths, len(found), *_pair_at(checker, q, check), directions, found)
    return found


@inline
def place_pose(model: CollisionModel, workspace: Workspace, q: FloatArray) -> None:
    fill_lanes(workspace, q, 0, 1)
    query_poses(workspace, MIN_POSE_GAP)
    place_bodies(model.arm, workspace)


@inline
def _lanes_from(first: int, count: int) -> Mask:
    return (1 << min(count - first, WIDTH)) - 1


@internal
def _hits(
    model: CollisionModel,
    workspace: Workspace,
    pair: tuple[int, int, int],
    margin: float,
    shifts: FloatArray,
    scales: Lanes,
    lanes: Mask,
) -> Mask:
    """Each lane is shifted by its row times its scale. `pair` is an entity, an obstacle and their shared body."""
    arm, (entity, obstacle, shared) = model.arm, pair
    first, pool, root, body = sides(model, entity, obstacle)
    part = arm.parts[first]
    frame = relate(workspace, part.body, shared)
    for slot in range(min(len(shifts), WIDTH)):
        for axis in range(3):
            workspace.frames[FRAME_ROWS * frame + 4 * axis + 3, slot] += shifts[slot, axis] * lane(scales, slot)
    frame = _seen_from(workspace, frame, shared, body)
    hits = traverse(arm.pool, part.root, pool, root, frame, narrow(margin), 0, lanes, False, workspace)
    return hits | are_nested(arm.pool, part.root, frame, pool, root, lanes & ~hits, workspace)


@inline
def are_nested(
    own: BvhPool, own_root: int, frame: int, pool: BvhPool, root: int, lanes: Mask, workspace: Workspace
) -> Mask:
    """The lanes in which either tree is inside the other. The spare `frame` places the first, and is spoilt."""
    hits = inside(own, own_root, frame, pool, root, WORLD, SOLID, lanes, workspace)
    return hits | inside(pool, root, WORLD, own, own_root, frame, SOLID, lanes & ~hits, workspace)


@internal
def first_way_out(
    model: CollisionModel,
    workspace: Workspace,
    pair: tuple[int, int, int],
    margin: float,
    directions: FloatArray,
    length: float,
) -> int:
    """The first direction in which a shift of this `length` parts the pair, or -1."""
    count = len(directions) if length else 1
    for first in range(0, count, WIDTH):
        lanes = _lanes_from(first, count)
        clear = lanes & ~_hits(model, workspace, pair, margin, directions[first:], wide(length), lanes)
        if clear:
            return first + first_lane(clear)
    return -1


@kernel
def _shifted_hits(
    model_at: Address,
    workspace_at: Address,
    first: int,
    q: FloatArray,
    pair: tuple[int, int, int],
    margin: float,
    shifts: FloatArray,
    found: BoolArray,
) -> int:
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    place_pose(model, workspace, q)
    while first < len(found) and workspace.work < SLICE_WORK:
        hits = _hits(model, workspace, pair, margin, shifts[first:], wide(1.0), _lanes_from(first, len(found)))
        for slot in range(min(len(found) - first, WIDTH)):
            found[first + slot] = hits >> slot & 1
        first += WIDTH
    return first


@kernel
def _depths(
    model_at: Address,
    workspace_at: Address,
    first: int,
    q: FloatArray,
    pair: tuple[int, int, int],
    directions: FloatArray,
    found: FloatArray,
) -> int:
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    place_pose(model, workspace, q)
    while first < len(found) and workspace.work < SLICE_WORK:
        clear, touching, trial, lanes = wide(DEEPEST), wide(0.0), wide(0.0), _lanes_from(first, len(found))
        while lanes:
            hits = _hits(model, workspace, pair, 0.0, directions[first:], trial, lanes)
            clear, touching = where(lanes & ~hits, trial, clear), where(hits, trial, touching)
            lanes &= touching + DEPTH_RESOLUTION / 2 < clear
            # Going out in growing steps finds the first way out, where halving might find one through the far side.
            trial = lesser((clear + touching) * 0.5, touching * 2.0 + 1e-3)
        for slot in range(min(len(found) - first, WIDTH)):
            found[first + slot] = lane(clear, slot)
        first += WIDTH
    return first


@kernel
def _least_depth(
    model_at: Address,
    workspace_at: Address,
    q: FloatArray,
    pair: tuple[int, int, int],
    margin: float,
    directions: FloatArray,
) -> float:
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    place_pose(model, workspace, q)
    touching, clear, trial = 0.0, DEEPEST, 0.0
    while clear - touching > DEPTH_RESOLUTION:
        is_parted = first_way_out(model, workspace, pair, margin, directions, trial) >= 0
        touching, clear = (touching, trial) if is_parted else (trial, clear)
        trial = min((clear + touching) / 2, 2 * touching + 4 * DEPTH_RESOLUTION)
    return clear


@inline
def _seen_from(workspace: Workspace, spare: int, shared: int, body: int) -> int:
    """Take the spare frame, which is given in the `shared` body's, into that of another body."""
    frames = workspace.frames
    x, y = turned(frames, shared, column_of(frames, spare, 0)), turned(frames, shared, column_of(frames, spare, 1))
    z, origin = turned(frames, shared, column_of(frames, spare, 2)), placed(frames, shared, column_of(frames, spare, 3))
    store_frame(frames, spare, x, y, z, origin)
    return relate(workspace, spare, body)
