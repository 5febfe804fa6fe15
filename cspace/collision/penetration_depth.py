"""How deep a touch is, by queries at one pose in which each lane shifts one of the pair."""

import itertools

import numpy as np

from cspace.collision.checker import Check, Checker
from cspace.collision.continuous.lipschitz_bounds import SLACK
from cspace.collision.model.arm_layout import UNIFORM_MARGINS
from cspace.collision.model.joint_intervals import ALL_INTERVALS
from cspace.collision.model.link_merging import schedule_of
from cspace.collision.model.tables import FRAME_ROWS, NO_OBSTACLE, SOLID, Workspace, open_model, open_workspace
from cspace.collision.model.weights import NO_WEIGHTS
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP, fill_lanes, query_poses
from cspace.collision.narrowphase.containment import inside
from cspace.collision.narrowphase.forward_kinematics import column_of, place_bodies, placed, relate, store_frame, turned
from cspace.collision.narrowphase.pair_checks import obstacle_tree
from cspace.collision.narrowphase.traversal import traverse
from cspace.collision.queries import SLICE_WORK
from robots._jit.bundle import Address
from robots._jit.compiler import inline, kernel
from robots._jit.lanes import WIDTH, narrow
from robots.model.kinematics import WORLD
from robots.values import BoolArray, FloatArray

_STEPS = np.array([step for step in itertools.product(range(-2, 3), repeat=3) if np.gcd.reduce(step) == 1])
DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)

DEEPEST = 0.05
DEPTH_RESOLUTION = 2.5e-5


def shifted_hits(checker: Checker, q: FloatArray, check: Check, shifts: FloatArray, margin: float = 0.0) -> BoolArray:
    """For each shift of the check's first part, whether the two touch, or come within `margin`.

    Shifts are in the frame of the last body that carries both parts, which for an obstacle is the world.
    """
    found, frame = np.empty(len(shifts), np.bool_), _fork(checker, check)[0]
    arguments = np.array([q]), int(check[0]), int(check[1]), frame, margin, np.array(shifts, order="C"), found
    checker.in_slices(_shifted_hits, len(found), *arguments)
    return found


def _fork(checker: Checker, check: Check) -> tuple[int, int]:
    """The last body that carries both parts, and the next one towards the first part; or the same again, if none."""
    arm = checker.model.arm
    if check[1] == NO_OBSTACLE:
        pair = arm.pairs[check[0] - len(arm.parts)]
        body, other = int(arm.parts[pair["a"]]["body"]), int(arm.parts[pair["b"]]["body"])
    else:
        body, other = int(arm.parts[check[0]]["body"]), WORLD
    below, parents = body, arm.bodies["parent"]
    # A body's number is always greater than its parent's.
    while body != other:
        if body > other:
            below, body = body, int(parents[body - 1])
        else:
            other = int(parents[other - 1])
    return body, below


def shifted_pair(checker: Checker, check: Check, shift: FloatArray) -> Checker:
    """A checker of one pair alone, with no margin and no slack, in which the first part is shifted as above."""
    model, (shared, below) = checker.model, _fork(checker, check)
    bodies, pairs, nearby = model.arm.bodies.copy(), model.arm.pairs.copy(), np.zeros_like(model.nearby)
    entity, obstacle, margin = int(check[0]), int(check[1]), checker.rounding(check) - SLACK
    if obstacle == NO_OBSTACLE:
        checked = [entity - len(model.arm.parts)]
        parts = [pairs[checked[0]]["a"], pairs[checked[0]]["b"]]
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
        margins=np.full_like(model.margins, margin),
        **UNIFORM_MARGINS,
        nearby=nearby,
        reliefs=model.reliefs[:0],
        cones=model.cones[:0],
        **NO_WEIGHTS,
    )


def penetration(checker: Checker, q: FloatArray, check: Check) -> float:
    """The shortest shift along DIRECTIONS that parts the pair by more than rounding can hide; DEEPEST at most."""
    margin = checker.rounding(check)
    if not shifted_hits(checker, q, check, np.zeros((1, 3)), margin)[0]:
        return 0.0
    touching, clear = 0.0, DEEPEST
    while clear - touching > DEPTH_RESOLUTION:
        trial = min((clear + touching) / 2, 2 * touching + 4 * DEPTH_RESOLUTION)
        if shifted_hits(checker, q, check, DIRECTIONS * trial, margin).all():
            touching = trial
        else:
            clear = trial
    return clear


def ways_out(checker: Checker, q: FloatArray, check: Check, depth: float, length: float) -> FloatArray:
    """The shifts of this `length` that part the pair. Those that do at its `depth` come first, highest first."""
    shifts = np.concatenate([DIRECTIONS * depth, DIRECTIONS * length])
    early, late = shifted_hits(checker, q, check, shifts, checker.rounding(check)).reshape(2, -1)
    order = np.lexsort((-DIRECTIONS[:, 2], early))
    return DIRECTIONS[order[~late[order]]] * length


def depths(checker: Checker, q: FloatArray, check: Check, directions: FloatArray = DIRECTIONS) -> FloatArray:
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


@inline
def _shift(workspace: Workspace, frame: int, shifts: FloatArray, first: int, sign: float) -> int:
    """Shift each lane's frame by its own row, and give the lanes in use."""
    count = min(len(shifts) - first, WIDTH)
    for slot in range(count):
        for axis in range(3):
            workspace.frames[FRAME_ROWS * frame + 4 * axis + 3, slot] += sign * shifts[first + slot, axis]
    return (1 << count) - 1


@inline
def _record(hits: int, first: int, found: BoolArray) -> int:
    count = min(len(found) - first, WIDTH)
    for slot in range(count):
        found[first + slot] = hits >> slot & 1
    return first + count


@kernel
def _shifted_hits(
    model_at: Address,
    workspace_at: Address,
    first: int,
    q: FloatArray,
    entity: int,
    obstacle: int,
    shared: int,
    margin: float,
    shifts: FloatArray,
    found: BoolArray,
) -> int:
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    arm = model.arm
    fill_lanes(workspace, q, 0, 1)
    query_poses(workspace, MIN_POSE_GAP)
    if obstacle == NO_OBSTACLE:
        pair = arm.pairs[entity - len(arm.parts)]
        part, pool, root, body = arm.parts[pair.a], arm.pool, arm.parts[pair.b].root, arm.parts[pair.b].body
    else:
        part, body = arm.parts[entity], WORLD
        pool, root = obstacle_tree(model, obstacle)
    place_bodies(arm, workspace)
    while first < len(found) and workspace.work < SLICE_WORK:
        frame = relate(workspace, part.body, shared)
        lanes = _shift(workspace, frame, shifts, first, 1.0)
        frame = _seen_from(workspace, frame, shared, body)
        hits = traverse(arm.pool, part.root, pool, root, frame, narrow(margin), 0, lanes, False, workspace)
        # The second of these turns the frame round, so it comes last.
        hits |= inside(arm.pool, part.root, frame, pool, root, WORLD, SOLID, lanes & ~hits, workspace)
        hits |= inside(pool, root, WORLD, arm.pool, part.root, frame, SOLID, lanes & ~hits, workspace)
        first = _record(hits, first, found)
    return first


@inline
def _seen_from(workspace: Workspace, spare: int, shared: int, body: int) -> int:
    """Take the spare frame, which is given in the `shared` body's, into that of another body."""
    frames = workspace.frames
    x, y = turned(frames, shared, column_of(frames, spare, 0)), turned(frames, shared, column_of(frames, spare, 1))
    z, origin = turned(frames, shared, column_of(frames, spare, 2)), placed(frames, shared, column_of(frames, spare, 3))
    store_frame(frames, spare, x, y, z, origin)
    return relate(workspace, spare, body)
