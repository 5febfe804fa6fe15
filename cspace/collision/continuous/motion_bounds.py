"""How far along a curve a gap holds.

Two bounds are known, and the better counts. No point of a part moves faster than its `speed`. And where a plane parts
two shapes, only motion across that plane closes the gap: the velocity at the instant is known exactly, and no point
accelerates by more than the part's `acceleration`. So a link that slides along a table is cleared in a few long steps.
"""

from cspace.collision.model.tables import FRAME_ROWS, SWEEP_QUERY, Arm, Workspace
from cspace.collision.narrowphase.forward_kinematics import column_of, turned_back
from robots._jit.compiler import inline, internal
from robots._jit.lanes import Lanes, block_and_lane, greater, load, narrow, sqrt, store
from robots._jit.vectors import Vector, cross, minus, plus, scaled
from robots.values import FloatArray

# Covers float32 rounding in speeds and in the stretches that are cleared.
SPEED_ROUNDING = 1.0001
_MIN_SPEED = 1e-12
# The rows of `workspace.bounds`, for each block of entities.
SPEED, ACCELERATION, SPIN = range(3)


@inline
def bound_of(workspace: Workspace, entity: int, kind: int) -> float:
    block, slot = block_and_lane(entity)
    return workspace.bounds[3 * block + kind, slot] if workspace.mode == SWEEP_QUERY else 1.0


@inline
def set_bounds(arm: Arm, workspace: Workspace) -> None:
    """From `workspace.velocity_bounds` and `workspace.acceleration_bounds`.

    The second derivative of a point by two joints is zero if the upper one slides, and otherwise at most the Lipschitz
    constant of the lower one.
    """
    bodies = arm.bodies
    for block in range(len(arm.base_acceleration)):
        speed, acceleration, spin = narrow(_MIN_SPEED), load(arm.base_acceleration, block), narrow(0.0)
        for index in range(len(bodies)):
            source, row = bodies[index].source, block * len(bodies) + index
            rate, lipschitz = workspace.velocity_bounds[source] * SPEED_ROUNDING, load(arm.lipschitz, row)
            turn = load(arm.turning, row) * rate
            speed = speed + lipschitz * rate
            acceleration = acceleration + lipschitz * (
                (turn + spin + spin) * rate + workspace.acceleration_bounds[source] * SPEED_ROUNDING
            )
            spin = spin + turn
        store(workspace.bounds, 3 * block + SPEED, speed)
        store(workspace.bounds, 3 * block + ACCELERATION, acceleration)
        store(workspace.bounds, 3 * block + SPIN, spin)


@inline
def twist_of(twists: FloatArray, body: int) -> tuple[Vector, Vector]:
    """The angular velocity, and the velocity that the body has at its frame's parent's origin."""
    at = 6 * body
    angular = load(twists, at), load(twists, at + 1), load(twists, at + 2)
    return angular, (load(twists, at + 3), load(twists, at + 4), load(twists, at + 5))


@inline
def _store_twist(twists: FloatArray, body: int, angular: Vector, linear: Vector) -> None:
    for axis in range(3):
        store(twists, 6 * body + axis, angular[axis])
        store(twists, 6 * body + 3 + axis, linear[axis])


@internal
def move_bodies(arm: Arm, workspace: Workspace) -> None:
    """Fill `workspace.twists` for the placed bodies and the joint velocities in `workspace.qd`."""
    bodies = arm.bodies
    for index in range(len(bodies)):
        body = bodies[index]
        along = scaled(column_of(workspace.frames, index + 1, 2), load(workspace.qd, body.source) * body.multiplier)
        angular, linear = twist_of(workspace.twists, body.parent)
        if body.prismatic:
            linear = plus(linear, along)
        else:
            angular, linear = (
                plus(angular, along),
                plus(linear, cross(column_of(workspace.frames, index + 1, 3), along)),
            )
        _store_twist(workspace.twists, index + 1, angular, linear)


@inline
def relate_twists(workspace: Workspace, body: int, seen_from: int) -> None:
    """As `forward_kinematics.relate`."""
    frames, (angular, linear), (other_angular, other_linear) = (
        workspace.frames,
        twist_of(workspace.twists, body),
        twist_of(workspace.twists, seen_from),
    )
    angular = minus(angular, other_angular)
    linear = plus(minus(linear, other_linear), cross(angular, column_of(frames, seen_from, 3)))
    spare = len(frames) // FRAME_ROWS - 1
    _store_twist(
        workspace.twists, spare, turned_back(frames, seen_from, angular), turned_back(frames, seen_from, linear)
    )


@inline
def time_to_close(gap: Lanes, closing: Lanes, acceleration: float) -> Lanes:
    """The t at which closing * t + acceleration * t^2 / 2 is the gap. It may be NaN where there is no gap."""
    gap = greater(gap, 0.0)
    return (gap + gap) / (closing + sqrt(closing * closing + gap * (2 * acceleration)))
