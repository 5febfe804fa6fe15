"""The questions that Python asks of the kernel.

Those that take many items start at `first`, stop after a slice of work so that Ctrl-C is seen, and return where to
go on from.
"""

import math
from collections.abc import Callable

from cspace.collision.continuous.conservative_advancement import sweep, sweep_edge
from cspace.collision.model.bounding_spheres import lanes_within
from cspace.collision.model.joint_intervals import mark_lanes
from cspace.collision.model.tables import SOLID, CollisionModel, Workspace, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import (
    MIN_POSE_GAP,
    MIN_SWEEP_GAP,
    check_batch,
    fill_lanes,
    query_poses,
)
from cspace.collision.narrowphase.forward_kinematics import place_bodies
from cspace.collision.narrowphase.pair_checks import check
from robots._jit.bundle import Address
from robots._jit.compiler import kernel
from robots._jit.lanes import WIDTH, absolute, load, narrow, store
from robots.model.configuration import LARGEST_VALUE, LIMIT_NOISE
from robots.values import BoolArray, FloatArray, IntArray

# About 10 ms.
SLICE_WORK = 200_000

_TOLERANCE = LIMIT_NOISE + 1e-12


def in_slices(
    query: Callable[..., int], model: CollisionModel, workspace: Workspace, count: int, *arguments: object
) -> None:
    first = 0
    while first < count:
        first = query(model.address, workspace.address, first, *arguments)


@kernel
def check_poses(
    model_at: Address, workspace_at: Address, first: int, configurations: FloatArray, free: BoolArray
) -> int:
    """A pose that is not finite, or is past a limit by more than an encoder's noise, is not free."""
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    query_poses(workspace, MIN_POSE_GAP)
    workspace.nesting = SOLID
    while first < len(free) and workspace.work < SLICE_WORK:
        count = min(len(free) - first, WIDTH)
        lanes = fill_lanes(workspace, configurations, first, count)
        for joint in range(configurations.shape[1]):
            q = load(workspace.q, joint)
            lanes &= (q < model.arm.upper[joint] + _TOLERANCE) & (model.arm.lower[joint] - _TOLERANCE < q)
            lanes &= absolute(q) < LARGEST_VALUE
        if lanes:
            mark_lanes(model.arm, workspace, lanes)
            lanes &= ~check_batch(model, workspace, lanes, False)
        for slot in range(count):
            free[first + slot] = lanes >> slot & 1
        first += count
    return first


@kernel
def check_ends(model_at: Address, workspace_at: Address, ends: FloatArray, free: BoolArray) -> bool:
    """Whether a start and its goals are all free, and no goal even a hair past a limit. It may say no of very many."""
    arm = open_model(model_at).arm
    for row in range(1, len(ends)):
        for joint in range(ends.shape[1]):
            if not arm.lower[joint] <= ends[row, joint] <= arm.upper[joint]:
                return False
    are_free = check_poses(model_at, workspace_at, 0, ends, free) == len(ends)
    for row in range(len(ends)):
        are_free &= free[row]
    return are_free


@kernel
def measure_gaps(
    model_at: Address,
    workspace_at: Address,
    first: int,
    configurations: FloatArray,
    checks: IntArray,
    mode: int,
    accuracy: float,
    hulls_are_solid: bool,
    gaps: FloatArray,
) -> int:
    """Lower `gaps[column, configuration]` to a bound on the gap of each check: a row of entity, obstacle and column.

    A hit gives -1. Start a COLLISION_QUERY from zero, and a DISTANCE_QUERY from the greatest gap of interest. The
    last two arguments before `gaps` are as in `Workspace`. The checks are reordered.
    """
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    query_poses(workspace, MIN_POSE_GAP)
    workspace.mode, workspace.accuracy, workspace.hulls_are_solid = mode, accuracy, hulls_are_solid
    workspace.nesting = SOLID
    while first < len(configurations) and workspace.work < SLICE_WORK:
        count = min(len(configurations) - first, WIDTH)
        fill_lanes(workspace, configurations, first, count)
        place_bodies(model.arm, workspace)
        store(workspace.safe, 0, narrow(0.0))
        workspace.work += 4 + len(checks) // 16
        for index in range(len(checks)):
            column, lanes, most = checks[index, 2], 0, 0.0
            for slot in range(count):
                most = max(most, gaps[column, first + slot])
            if not lanes_within(model, workspace, checks[index, 0], checks[index, 1], most):
                continue
            for slot in range(count):
                workspace.safe[0, slot] = max(gaps[column, first + slot], 0.0)
                lanes |= (gaps[column, first + slot] >= 0) << slot
            hits = check(model, workspace, checks[index, 0], checks[index, 1], lanes, False) if lanes else 0
            for slot in range(count):
                if lanes >> slot & 1:
                    gaps[column, first + slot] = -1.0 if hits >> slot & 1 else workspace.safe[0, slot]
            # The next configurations are often close by, and one early hit there spares the other checks.
            for cell in range(3 if hits else 0):
                checks[0, cell], checks[index, cell] = checks[index, cell], checks[0, cell]
        first += count
    return first


@kernel
def sweep_edges(
    model_at: Address, workspace_at: Address, first: int, starts: FloatArray, ends: FloatArray, free: BoolArray
) -> int:
    """Sweep each edge that is marked `free`, whose start must be, and unmark those that are not."""
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    while first < len(free) and workspace.work < SLICE_WORK:
        free[first] = free[first] and sweep_edge(model, workspace, starts[first], ends[first], False)
        first += 1
    return first


@kernel
def sweep_curves(
    model_at: Address,
    workspace_at: Address,
    first: int,
    curves: FloatArray,
    velocity_bounds: FloatArray,
    blocked: FloatArray,
) -> int:
    """Sweep curves in order. The first that is not free ends the query, with its index and parameter in `blocked`."""
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    while first < len(curves) and workspace.work < SLICE_WORK:
        size = 0.0
        for joint in range(curves.shape[2]):
            workspace.velocity_bounds[joint] = velocity_bounds[first, joint]
            for power in range(curves.shape[1]):
                workspace.curve[power, joint] = curves[first, power, joint]
                size += abs(curves[first, power, joint]) + velocity_bounds[first, joint]
        workspace.knots[1], workspace.blocked_at = 1.0, 0.0
        # NaN fails every comparison, and so would pass every check.
        if not (size < math.inf and sweep(model, workspace, curves.shape[1] - 1, 1, MIN_SWEEP_GAP, False)):
            blocked[0], blocked[1] = first, workspace.blocked_at
            return len(curves)
        first += 1
    return first
