"""Moving the tool in a straight line."""

import math
from contextlib import suppress

import numpy as np

from cspace.space import Space
from cspace.validation.violations import NotProvenError
from planners.active_joints import moving
from planners.cartesian.close_ends import proven_between_close_ends, resting_at
from planners.cartesian.path_following import PathFollower
from planners.cartesian.tool_path import ToolPath, checked_size, uniform_path
from planners.cartesian.tracker import DeadEndError
from planners.errors import PlanningError
from planners.inverse_kinematics.pose_goal import PoseGoal
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import read_poses
from planners.request import Deadline, checked_ends, checked_space, checked_speed, read_start
from planners.timing.limits import Limits
from planners.timing.profiles import PROFILES
from robots.arguments import explains_arguments
from robots.errors import unknown
from robots.model.configuration import Configuration
from robots.model.robot import Robot, joint_space_of, kinematics_of
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray

# The fractions of the line at which one cubic is checked, and the rows of those that it is fitted through.
_FRACTIONS, _FITTED = np.linspace(0, 1, 25), (6, 18, 24)
_POWERS = np.vander(_FRACTIONS, 4, increasing=True)
_THROUGH_POINTS = np.linalg.inv(_POWERS[[0, *_FITTED]])
# The tool may be this many times faster between two samples than at them.
_BETWEEN_SAMPLES = 1.0001
# These take a cubic to the control points of itself and of its two derivatives.
_CONTROL_POINTS = [
    polynomials.control_points(polynomials.derivative(np.eye(4)[None], order), np.ones(1))[0] for order in range(3)
]
# One cubic serves if no joint moves further than this, and its curvature leaves this fraction of the acceleration.
_LONGEST_CURVE, _MIN_ACCELERATION = 0.6, 0.55


@explains_arguments
def plan_line(
    space: Space,
    start: Configuration,
    goal: PoseGoal,
    *,
    deviation: float = 1e-3,
    speed: float = 1.0,
    max_tool_speed: float | None = None,
) -> Trajectory:
    """A proven motion that takes the goal's link straight there, never more than `deviation` metres off the line.

    What the goal asks of the orientation turns evenly on the way. No joint jumps: where the arm would have to change
    its posture, it is an error that says how far the line got. A held object may rest on something at an end,
    and a pair that is within its margin at an end may slide on at that gap.
    """
    if not isinstance(goal, PoseGoal):
        raise PlanningError(f"plan_line needs a planners.PoseGoal, not a {type(goal).__name__}")
    space = for_link(checked_space(space), goal.link)
    deviation, speed = checked_size(deviation, "deviation"), checked_speed(speed)
    # The cap holds before `speed` slows the whole motion.
    cap = math.inf if max_tool_speed is None else checked_size(max_tool_speed, "max_tool_speed")
    return straight_line(space, read_line_start(space, start), goal, deviation, cap, may_search=True).scaled(speed)


def for_link(space: Space, link: str | None) -> Space:
    """The space, with this link as its robot's tool."""
    if link in (None, space.robot.tool):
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
    space: Space, start: FloatArray, goal: PoseGoal, deviation: float, max_tool_speed: float, *, may_search: bool
) -> Trajectory:
    """For checked arguments. Unless it `may_search`, the arm's spare joints move only as much as the line needs."""
    robot = space.robot
    table = read_poses([goal], robot.tool)
    table = table.at_frame(kinematics_of(robot).link_frame(start, robot.tool)).followed_by(table)
    path = uniform_path(table, deviation, None, max_tool_speed, keeps_speed=False)
    if curve := _as_one_cubic(robot, path, start, goal):
        with suppress(NotProvenError):
            return proven_between_close_ends(space, curve)
    follower = PathFollower(space, path, start, Deadline(math.inf))
    try:
        return (next(follower.motions()) if may_search else follower.greedily())[0].curve
    except DeadEndError as failure:
        fraction = failure.s / max(path.length, 1e-300)
        raise failure.explained(f"the line stops {fraction:.0%} of the way, at {path.place(failure.s)}") from None


def _as_one_cubic(robot: Robot, path: ToolPath, start: FloatArray, goal: PoseGoal) -> Trajectory | None:
    """A short line is one cubic in joint space, which is timed in closed form. None if that is not good enough."""
    solver, (deviations,), (max_tool_speed,) = IkSolver(robot, goal), path.deviations, path.speeds
    targets, points = path.at(path.length * _FRACTIONS), [start]
    for row in _FITTED:
        q, errors = solver.solve_each(points[-1][None], targets.only(slice(row, row + 1)))
        points.append(q[0])
    moves = np.array(points) - start
    cubic = (_THROUGH_POINTS @ moves)[None]
    cubic[0, 0] = start
    hull, slopes, curvatures = (matrix @ cubic[0] for matrix in _CONTROL_POINTS)
    slopes, curvatures = np.abs(slopes).max(axis=0), np.abs(curvatures).max(axis=0)
    if (
        (errors > path.table.tolerances[-1]).any()
        or not 1e-9 < np.abs(moves).max() <= _LONGEST_CURVE
        or (hull < np.minimum(robot.lower, start)).any()
        or (hull > np.maximum(robot.upper, start)).any()
    ):
        return None
    limits = Limits.of(robot, slopes > 0, 2)
    # Over a distance of 1 the square of the speed never passes the acceleration, so this leaves room for curvature.
    acceleration, if_straight = (
        1 / (need / limits.acceleration).max(keepdims=True) for need in (slopes + curvatures, slopes)
    )
    poses = _POWERS @ cubic[0]
    errors = solver.solve_each(poses, targets, iterations=0)[1]
    if acceleration < _MIN_ACCELERATION * if_straight or (errors > 0.9 * deviations).any():
        return None
    slowness = (slopes / limits.velocity).max(keepdims=True)
    if max_tool_speed < math.inf:
        jacobians = kinematics_of(robot).jacobian(poses, robot.tool)[:, :3]
        gains = np.linalg.norm(jacobians @ (_POWERS[:, :3] @ polynomials.derivative(cubic)[0])[..., None], axis=1)
        slowness = np.maximum(slowness, _BETWEEN_SAMPLES * gains.max() / max_tool_speed)
    durations, fractions = PROFILES["trapezoid"].phases(1 / slowness, acceleration, acceleration)
    pieces = polynomials.composed(cubic.repeat(3, axis=0), fractions[0])
    return from_pieces(robot.joint_names, np.append(0.0, durations.cumsum()), pieces, points[-1])
