"""Moving the tool in a straight line."""

import math
from contextlib import suppress

import numpy as np

from cspace.space import Space
from cspace.validation.violations import NotProvenError
from planners.cartesian.close_ends import proven_between_close_ends, resting_at
from planners.cartesian.deviation import proven_until, scratch
from planners.cartesian.frames import between, turns_between
from planners.cartesian.pacing import USED_BY_A_LINE
from planners.cartesian.path_following import PathFollower
from planners.cartesian.tool_path import ANGLE_PER_DEVIATION, require_in_range, uniform_path
from planners.cartesian.tracker import DeadEndError
from planners.errors import PlanningError
from planners.goals.active_joints import moving
from planners.goals.deadline import Deadline
from planners.goals.ends import checked_ends, read_start
from planners.goals.framing import carrier_of
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.damped_least_squares import FULL
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets, read_poses, target_of
from planners.timing.limits import Limits
from planners.timing.pace import Pace
from planners.timing.profiles import PROFILES
from planners.timing.tool_caps import ToolSpeed
from robots._jit.compiler import kernel
from robots.errors import unknown
from robots.model.configuration import Configuration
from robots.model.kinematics import Tracked
from robots.model.robot import joint_space_of, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray, read_only

# The fractions of the line at which one cubic's speed is checked, and the rows of those that it is fitted through.
_FRACTIONS, _FITTED = np.linspace(0, 1, 25), np.array([6, 18, 24])
_KNOTS, _ENDS = np.array([0.0, 1.0]), read_only(np.array([0.0, 1.0]))
_POWERS = np.vander(_FRACTIONS, 4, increasing=True)
_SLOPES = np.pad(_POWERS[:, :3] * [1, 2, 3], ((0, 0), (1, 0)))
_THROUGH_POINTS = np.linalg.inv(_POWERS[[0, *_FITTED]])[:, 1:]
# These take a cubic to the control points of itself and of its three derivatives, each padded with zeros to four.
_CONTROL_POINTS = np.zeros((4, 4, 4))
for _order in range(4):
    _unit = polynomials.derivative(np.eye(4)[None], _order)
    _CONTROL_POINTS[_order, : 4 - _order] = polynomials.control_points(_unit, np.ones(1))[0]
# One cubic serves if no joint moves further than this, and its curvature leaves this fraction of the rates.
_LONGEST_CURVE, _MIN_SHARE = 0.6, 0.55
# With a cap on its speed, the tool must also keep this fraction of its top speed for an even ds/dt.
_EVEN = 0.97


def for_link(space: Space, tracked: Tracked | None) -> Space:
    """The space, with this link, or what carries it, as its robot's tool."""
    if tracked is None or (link := carrier_of(tracked)) == space.robot.tool:
        return space
    if link not in space.robot.links:
        raise PlanningError(f"the goal names an {unknown('link', link, space.robot.links)}")
    locked = joint_space_of(space.robot).locked
    return moving(space, np.array(space.robot.joint_names)[~locked].tolist(), link)


def read_line_start(space: Space, start: Configuration) -> FloatArray:
    """It must be free, but for a smaller margin, or a held object that rests on something."""
    q = read_start(space, start)
    if not resting_at(space, q):
        checked_ends(space, q, q)
    return q


def straight_line(
    space: Space, start: FloatArray, goal: PoseGoal, deviation: float, pace: Pace, deadline: Deadline, seed: int | None
) -> Trajectory:
    """For checked arguments. With no seed there is no search, and the spare joints move only as the line needs."""
    robot = space.robot
    origin = kinematics_of(robot).link_frame(start, goal.link or robot.tool)
    require_in_range(goal.position)
    # A cubic that needs too much effort fails its proof, and the line is then timed in general.
    if curve := _as_one_cubic(space, start, origin, goal, deviation, pace):
        with suppress(NotProvenError):
            return proven_between_close_ends(space, curve)
    table = read_poses([goal], robot.tool)
    path = uniform_path(table.at_frame(origin).followed_by(table), deviation, None, math.inf, pace)
    follower = PathFollower(space, path, start, deadline, seed=seed or 0)
    try:
        return (follower.greedily() if seed is None else next(follower.motions()))[0].curve
    except DeadEndError as failure:
        fraction = failure.s / max(path.length, 1e-300)
        raise failure.explained(f"the line stops {fraction:.0%} of the way, at {path.place(failure.s)}") from None


def short_line(space: Space, start: FloatArray, goal: PoseGoal, deviation: float, pace: Pace) -> Trajectory | None:
    """With no proof, for a caller that proves it within a longer motion. None unless one cubic will do."""
    origin = kinematics_of(space.robot).link_frame(start, goal.link or space.robot.tool)
    return _as_one_cubic(space, start, origin, goal, deviation, pace)


def _as_one_cubic(
    space: Space, start: FloatArray, origin: FloatArray, goal: PoseGoal, deviation: float, pace: Pace
) -> Trajectory | None:
    """A short line is one cubic in joint space, which is timed in closed form. None if that is not good enough."""
    robot = space.robot
    first, last = Targets(origin[None, :3], np.array([FULL])), target_of(goal)
    solver, turns = IkSolver(robot, goal), turns_between(first, last, goal.axis)
    targets = Targets(between(first.frames, goal.position, turns, _FRACTIONS[_FITTED]), last.modes.repeat(3))
    points, errors = solver.solve_each(start[None].repeat(3, axis=0), targets)
    if errors[-1, 0] > goal.position_tolerance or errors[-1, 1] > goal.angle_tolerance:
        return None
    cubic, needs = np.empty((4, len(start))), np.empty((3, len(start)))
    cubic[0] = start
    if not 1e-9 < _fit_cubic(points, robot.lower, robot.upper, cubic, needs) <= _LONGEST_CURVE:
        return None
    limits = Limits.in_space(space, needs[0] > 0, pace)
    if limits.has_torque or not (cap := _capped_speed(limits, cubic)):
        return None
    *rates, share = _rates_along(needs, limits.rates, cap)
    if not share >= _MIN_SHARE:
        return None
    usable = USED_BY_A_LINE if limits.keeps_jerk else 1.0
    allowed = np.array([[usable * deviation, usable * max(ANGLE_PER_DEVIATION * deviation, goal.angle_tolerance)]])
    line = np.concatenate((first.frames, last.frames)), targets.modes, _KNOTS, turns, allowed, goal.axis.copy(), 0
    if proven_until(solver.state.chain, _ENDS, read_only(cubic[None]), *line, *scratch(start)) < math.inf:
        return None
    profile = PROFILES["jerk_limited" if limits.keeps_jerk else "trapezoid"]
    (durations,), (fractions,) = profile.phases(*np.array(rates)[:, None])
    times, pieces = np.zeros(len(durations) + 1), np.zeros((len(durations), 3 * fractions.shape[1] - 2, len(start)))
    durations.cumsum(out=times[1:])
    _compose(cubic, fractions, pieces)
    return from_pieces(robot.joint_names, times, pieces, points[-1].copy(), profile.limited(True))


@kernel
def _fit_cubic(points: FloatArray, lower: FloatArray, upper: FloatArray, cubic: FloatArray, needs: FloatArray) -> float:
    """From its first row, through the points. `needs` gets bounds on its three derivatives.

    It gives the furthest that a joint moves; or infinity, if one may pass a limit.
    """
    furthest = 0.0
    for joint in range(cubic.shape[1]):
        start = cubic[0, joint]
        for power in range(1, 4):
            cubic[power, joint] = needs[power - 1, joint] = 0.0
            for row in range(3):
                cubic[power, joint] += _THROUGH_POINTS[power, row] * (points[row, joint] - start)
                furthest = max(furthest, abs(points[row, joint] - start))
        for order in range(4):
            for point in range(4):
                value = 0.0
                for power in range(4):
                    value += _CONTROL_POINTS[order, point, power] * cubic[power, joint]
                if order:
                    needs[order - 1, joint] = max(needs[order - 1, joint], abs(value))
                elif not min(lower[joint], start) <= value <= max(upper[joint], start):
                    return math.inf
    return furthest


@kernel
def _rates_along(needs: FloatArray, limits: FloatArray, speed: float) -> tuple[float, float, float, float]:
    """The greatest speed, acceleration and jerk of s; and the least share of the limits that curvature leaves them."""
    acceleration = if_straight = jerk = math.inf
    for joint in range(needs.shape[1]):
        slope, bend = needs[0, joint], needs[1, joint]
        if slope and limits[1, joint] == math.inf:
            return 0.0, 0.0, 0.0, 0.0
        if slope:
            # Over a distance of 1 the square of the speed never passes the acceleration, so this leaves room.
            acceleration = min(acceleration, limits[1, joint] / (slope + bend))
            if_straight = min(if_straight, limits[1, joint] / slope)
            speed = min(speed, limits[0, joint] / slope, math.sqrt(acceleration))
    share = acceleration / if_straight
    for joint in range(needs.shape[1]):
        if needs[0, joint]:
            left = 1 - (3 * needs[1, joint] * speed * acceleration + needs[2, joint] * speed**3) / limits[2, joint]
            share, jerk = min(share, left), min(jerk, left * limits[2, joint] / needs[0, joint])
    return speed, acceleration, min(jerk, 1e300), share


@kernel
def _compose(cubic: FloatArray, fractions: FloatArray, pieces: FloatArray) -> None:
    """The cubic of each phase's polynomial, by Horner's rule. The pieces begin as zeros."""
    for phase in range(len(pieces)):
        for outer in range(3, -1, -1):
            for power in range((3 - outer) * (fractions.shape[1] - 1), -1, -1):
                for joint in range(cubic.shape[1]):
                    total = 0.0 if power else cubic[outer, joint]
                    for inner in range(min(power + 1, fractions.shape[1])):
                        total += fractions[phase, inner] * pieces[phase, power - inner, joint]
                    pieces[phase, power, joint] = total


def _capped_speed(limits: Limits, cubic: FloatArray) -> float:
    """The greatest ds/dt that keeps the caps. Zero unless they cap speeds, and about as much all along the cubic."""
    speed = math.inf
    for cap in limits.caps:
        if not isinstance(cap, ToolSpeed):
            return 0.0
        gains = cap.points.speeds(_POWERS @ cubic, _SLOPES @ cubic)
        if gains.min() < _EVEN * gains.max():
            return 0.0
        # Between the samples, a gain that is so even rises by less than it does from one to the next.
        speed = min(speed, cap.limit / (gains.max() * (1 + 1e-4) + np.abs(np.diff(gains)).max() + 1e-300))
    return speed
