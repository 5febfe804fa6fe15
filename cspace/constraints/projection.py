"""Moving poses onto the constraints, WIDTH at a time, by Gauss-Newton steps. Nothing is proven here."""

import math

import numpy as np

from cspace.collision.kernel_api import (
    GAP,
    CollisionModel,
    Workspace,
    fill_lanes,
    linearise_region,
    open_model,
    open_workspace,
    place_bodies,
)
from cspace.validation.validator import MotionValidator
from robots._jit.bundle import Address, Bundle, opener, table
from robots._jit.compiler import inline, kernel, separate
from robots._jit.lanes import (
    ALL_LANES,
    WIDTH,
    Lanes,
    Mask,
    empty_lanes,
    greater,
    lesser,
    load,
    narrow,
    sqrt,
    store,
    where,
    wide,
)
from robots.model.robot import joint_space_of
from robots.values import BoolArray, FloatArray

_DAMPING, _LONGEST_STEP = 1e-4, 0.5
# After a step this short, in radians, what is left is about its square.
_SETTLED = 0.01
# Projection stays this far inside the joints' limits.
_INSIDE = 1e-4
# For a pose that is one short edge from the constraints.
PROJECTION_STEPS = 5


def spacing_for(width: float) -> float:
    """Of poses along a constraint, in radians. An edge of length s bows off it by about s^2 / 16 metres."""
    return min(math.sqrt(3 * width), 0.08)


class Projector(Bundle):
    movable: BoolArray = table(np.bool_)
    step: FloatArray = table(np.float32, 2)
    # The gradients that the step already answers to, made orthonormal: a row for each, and joint.
    basis: FloatArray = table(np.float32, 2)


open_projector = opener(Projector)


def new_projector(movable: BoolArray) -> Projector:
    joints = len(movable)
    return Projector(movable=np.array(movable), step=empty_lanes(joints), basis=empty_lanes((joints + 16) * joints))


def projected(
    validator: MotionValidator, poses: FloatArray, movable: BoolArray | None = None, steps: int = 30
) -> FloatArray:
    """Near each row, a pose that keeps to the constraints if one was found. Where they conflict, the earlier wins."""
    projector = new_projector(joint_space_of(validator.robot).active if movable is None else movable)
    result = np.array(poses, np.float64, order="C").reshape(-1, len(validator.robot.joint_names))
    _project_rows(*validator.addresses, projector.address, result, steps)
    return result


@kernel
def _project_rows(
    model_at: Address, workspace_at: Address, projector_at: Address, rows: FloatArray, steps: int
) -> None:
    model, workspace, projector = open_model(model_at), open_workspace(workspace_at), open_projector(projector_at)
    for first in range(0, len(rows), WIDTH):
        fill_lanes(workspace, rows, first, len(rows) - first)
        project(model, workspace, projector, steps)
        project(model, workspace, projector, 2)
        for slot in range(min(WIDTH, len(rows) - first)):
            read_lane(workspace, slot, rows[first + slot])


@inline
def read_lane(workspace: Workspace, slot: int, q: FloatArray) -> None:
    for joint in range(len(q)):
        q[joint] = workspace.q[joint, slot]


@inline
def _answer(
    model: CollisionModel, workspace: Workspace, projector: Projector, rank: int, error: Lanes, lanes: Mask
) -> None:
    """Add to the step the least that removes the error and leaves the earlier ones removed (Gram-Schmidt)."""
    gradient, basis, step, joints = workspace.gradient, projector.basis, projector.step, len(projector.movable)
    for joint in range(joints):
        q, low, high = load(workspace.q, joint), model.arm.lower[joint], model.arm.upper[joint]
        free = ~(q < low + 2 * _INSIDE) & (q < high - 2 * _INSIDE) & lanes if projector.movable[joint] else 0
        store(gradient, joint, where(free, load(gradient, joint), narrow(0.0)))
        error = error + load(gradient, joint) * load(step, joint)
    for earlier in range(rank):
        shared = narrow(0.0)
        for joint in range(joints):
            shared = shared + load(gradient, joint) * load(basis, earlier * joints + joint)
        for joint in range(joints):
            store(gradient, joint, load(gradient, joint) - shared * load(basis, earlier * joints + joint))
    square = narrow(_DAMPING)
    for joint in range(joints):
        square = square + load(gradient, joint) * load(gradient, joint)
    scale = 1.0 / sqrt(square)
    for joint in range(joints):
        unit = load(gradient, joint) * scale
        store(basis, rank * joints + joint, unit)
        store(step, joint, load(step, joint) - unit * (error * scale))


@separate
def project(model: CollisionModel, workspace: Workspace, projector: Projector, steps: int) -> Mask:
    """Move the poses in `workspace.q` by at most so many steps, and give the lanes that have settled."""
    step, joints, settled = projector.step, len(projector.movable), 0
    for _ in range(steps):
        place_bodies(model.arm, workspace)
        for joint in range(joints):
            store(step, joint, narrow(0.0))
        rank = 0
        for index in range(len(model.regions)):
            region = model.regions[index]
            for equality in range(0 if region.equalities else GAP, region.equalities):
                error = linearise_region(model, workspace, index, equality) - region.inset
                lanes = ALL_LANES if region.equalities else error < 0.0
                if lanes and (rank + 1) * joints <= len(projector.basis):
                    _answer(model, workspace, projector, rank, error, lanes)
                    rank += 1
        square = narrow(1e-12)
        for joint in range(joints):
            square = square + load(step, joint) * load(step, joint)
        scale = lesser(_LONGEST_STEP / sqrt(square), 1.0)
        for joint in range(joints):
            q = load(workspace.q, joint) + wide(load(step, joint) * scale)
            low, high = model.arm.lower[joint] + _INSIDE, model.arm.upper[joint] - _INSIDE
            if projector.movable[joint] and low < high:
                store(workspace.q, joint, lesser(greater(q, low), high))
        workspace.work += 4 + 2 * len(model.regions)
        settled = square < _SETTLED**2
        if settled == ALL_LANES:
            break
    return settled
