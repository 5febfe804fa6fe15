"""Moving the tool in a straight line."""

import math

import numpy as np

from cspace.space import Space, excusing, relieved_at, validator_of
from cspace.validation.explanations import describe_contacts, pose_along
from cspace.validation.penetration import RESTING_DEPTH
from planners.cartesian.resting import proven_lift, resting_at
from planners.errors import PlanningError, UnreachableError
from planners.inverse_kinematics.damped_least_squares import find_solutions
from planners.inverse_kinematics.pose_goal import PoseGoal, aimed, solver_for
from planners.inverse_kinematics.solutions import ik
from planners.proving import proven_or_none
from planners.request import checked_ends, checked_space, checked_speed, read_start
from planners.timing.following import follow
from planners.timing.limits import Limits
from planners.timing.profiles import PROFILES
from robots.errors import listed
from robots.geometry.pose import rotation_about, trusted_pose
from robots.model.configuration import Configuration
from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.editing import backwards
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import Array, positive

# The most that any joint moves between two points of the line. A step that needs more is halved.
_JOINT_STEP = 0.02
_FIRST_STEP, _MIN_STEP = 1 / 16, 1e-5
_DEVIATION_SAMPLES = 2000

_CUBIC_SHARES = (0.0, 0.25, 0.75, 1.0)
_THROUGH_POINTS = np.linalg.inv(np.vander(_CUBIC_SHARES, increasing=True))
_CUBIC_SAMPLES = np.vander(np.linspace(0, 1, 25), 4, increasing=True)
# These take a cubic to the control points of itself and of its two derivatives.
_CONTROL_POINTS = [
    polynomials.control_points(polynomials.derivative(np.eye(4)[None], order), np.ones(1))[0] for order in range(3)
]
# One cubic serves if no joint moves further than this, and its bend leaves this share of the acceleration.
_LONGEST_CURVE, _MIN_PUSH = 0.6, 0.55


def plan_line(
    space: Space,
    start: Configuration,
    goal: PoseGoal,
    *,
    deviation: float = 1e-3,
    speed: float = 1.0,
    max_tool_speed: float | None = None,
) -> Trajectory:
    """A proven motion that takes the tool straight to a goal, never more than `deviation` metres off the line.

    What the goal asks of the orientation turns evenly on the way. No joint jumps: where the arm would have to change
    its posture, it is an error that says how far the line got. A held object may rest on something at one end.
    """
    if not isinstance(goal, PoseGoal) or goal.link not in (None, checked_space(space).robot.tool):
        raise PlanningError("plan_line needs a planners.PoseGoal for the tool; robots.load(tool=...) picks the link")
    deviation, speed = positive(deviation, "deviation", PlanningError), checked_speed(speed)
    start = read_start(space, start)
    if not (lifting := resting_at(space, start)):
        checked_ends(space, start, start)
    line = _Line(space.robot, start, goal, deviation)
    if max_tool_speed is None and (curve := line.as_one_curve()) and (proven := _proven(space, curve, lifting)):
        return proven.scaled(speed)
    shares, waypoints, stuck = line.walk()
    ends = waypoints[:1] if stuck else waypoints[[0, -1]]
    resting = [check for end in ends for check in resting_at(space, end)]
    others = relieved_at(excusing(space, resting), ends)
    if (block := validator_of(others).first_block_on(waypoints)) is not None:
        pose = pose_along(waypoints, block)
        share = float(np.interp(block, np.arange(len(shares)), shares))
        raise PlanningError(f"{line.progress(share)}: {describe_contacts(others, pose)}", pose)
    if stuck:
        raise UnreachableError(
            f"{line.progress(shares[-1])}: {line.obstacle(shares[-1], waypoints[-1])}", waypoints[-1]
        )
    lever = np.linalg.norm(space.robot.jacobian(waypoints)[:, :3], axis=(1, 2)).max()
    for tolerance in (deviation / (2 * lever + 1e-9), deviation / (20 * lever + 1e-9), 0.0):
        timed = follow(space.robot, waypoints, tolerance=tolerance, max_tool_speed=max_tool_speed)
        t = np.linspace(0, timed.duration, _DEVIATION_SAMPLES)
        if line.deviation_of(timed.at(t)) <= 0.98 * deviation and (proven := _proven(space, timed, lifting)):
            return proven.scaled(speed)
    if resting:
        load, support = validator_of(space).checker.names(resting[0])
        raise PlanningError(
            f"{load!r} touches {support!r}; it may do so only at one end of a line that lifts it away with little "
            f"turning, and at most {RESTING_DEPTH * 1000:g} mm deep",
            start if lifting else waypoints[-1],
        )
    raise PlanningError(f"the tool cannot be kept within {deviation * 1000:g} mm of the line; allow a larger deviation")


def _proven(space: Space, line: Trajectory, lifting: list[Array]) -> Trajectory | None:
    """`lifting` holds the checks that rest at the start."""
    relieved = relieved_at(space, [line.start, line.end])
    if lifting:
        return proven_lift(relieved, line, lifting)
    if resting := resting_at(space, line.end):
        lift = proven_lift(relieved, backwards(line), resting)
        return lift and backwards(lift)
    return proven_or_none(relieved, line)


def _turn_to(goal: PoseGoal, rotation: Array) -> Array:
    """The rotation vector that takes an orientation to the goal's."""
    if goal.pose is not None and np.abs(goal.pose.rotation - rotation).max() > 1e-12:
        from scipy.spatial.transform import Rotation

        return Rotation.from_matrix(goal.pose.rotation @ rotation.T).as_rotvec()
    if goal.direction is not None and np.abs(goal.direction - rotation @ goal.axis).max() > 1e-12:
        from scipy.spatial.transform import Rotation

        return Rotation.align_vectors(goal.direction.copy(), rotation @ goal.axis)[0].as_rotvec()
    return np.zeros(3)


class _Line:
    def __init__(self, robot: Robot, start: Array, goal: PoseGoal, deviation: float) -> None:
        self.robot, self.start, self.goal, self.deviation = robot, start, goal, deviation
        self.origin, self.solver = robot.fk(start), solver_for(robot, goal)
        self.travel = goal.position - self.origin.position
        turn = _turn_to(goal, self.origin.rotation)
        self.angle = math.hypot(*turn)
        self.turn_axis = turn / max(self.angle, 1e-300)

    def goal_at(self, share: float) -> PoseGoal:
        matrix = self.origin.matrix.copy()
        if self.angle:
            matrix[:3, :3] = rotation_about(self.turn_axis, share * self.angle) @ self.origin.rotation
        matrix[:3, 3] += share * self.travel
        # The solver is exact where it can be, so only an arm with too few joints uses this room.
        tolerance = 0.85 * self.deviation if share < 1 else min(self.goal.position_tolerance, self.deviation / 2)
        return self.goal._at(trusted_pose(matrix), tolerance)

    def as_one_curve(self) -> Trajectory | None:
        """A short line is one cubic in joint space, which is timed in closed form. None if that is not good enough."""
        robot, points, found = self.robot, [self.start], np.empty((1, len(self.start) + 2))
        for share in _CUBIC_SHARES[1:]:
            if not find_solutions(aimed(self.solver, self.goal_at(share)).address, points[-1], 0, 0, 1, found):
                return None
            points.append(found[0, :-2].copy())
        moves = np.array(points) - self.start
        cubic = (_THROUGH_POINTS @ moves)[None]
        cubic[0, 0] = self.start
        hull, slopes, bends = (matrix @ cubic[0] for matrix in _CONTROL_POINTS)
        slopes, bends = np.abs(slopes).max(axis=0), np.abs(bends).max(axis=0)
        if (
            not 1e-9 < np.abs(moves).max() <= _LONGEST_CURVE
            or (hull < np.minimum(robot.lower, self.start)).any()
            or (hull > np.maximum(robot.upper, self.start)).any()
        ):
            return None
        limits = Limits.of(robot, slopes > 0, 2)
        # Over a distance of 1 the square of the speed never passes the acceleration, so this leaves room for the bend.
        push, unbent = (1 / (need / limits.acceleration).max(keepdims=True) for need in (slopes + bends, slopes))
        poses = _CUBIC_SAMPLES @ cubic[0]
        if push < _MIN_PUSH * unbent or self.deviation_of(poses) > 0.9 * self.deviation:
            return None
        durations, shares = PROFILES["trapezoid"].phases(1 / (slopes / limits.velocity).max(keepdims=True), push, push)
        pieces = polynomials.composed(cubic.repeat(3, axis=0), shares[0])
        return from_pieces(robot.joint_names, np.append(0.0, durations.cumsum()), pieces, points[-1])

    def walk(self) -> tuple[list[float], Array, bool]:
        """Shares of the line and their configurations, as far as it can be followed; and whether that fell short."""
        shares, waypoints, step = [0.0], [self.start], _FIRST_STEP
        found = np.empty((1, len(self.start) + 2))
        # A chord of `s` radians sags from its arc by about s^2 / 8 of the arm's length.
        longest = min(
            _JOINT_STEP,
            (self.deviation / 4 / max(float(np.linalg.norm(self.robot.jacobian(self.start)[:3])), 0.1)) ** 0.5,
        )
        while shares[-1] < 1 and step >= _MIN_STEP:
            share = min(shares[-1] + step, 1.0)
            solved = find_solutions(aimed(self.solver, self.goal_at(share)).address, waypoints[-1], 0, 0, 1, found)
            moved = np.abs(found[0, :-2] - waypoints[-1]).max()
            if solved and moved <= longest:
                shares.append(share)
                waypoints.append(found[0, :-2].copy())
                step = min(step * min(0.9 * longest / max(moved, 1e-12), 2), _FIRST_STEP)
            else:
                step /= 2
        return shares, np.array(waypoints), shares[-1] < 1

    def progress(self, share: float) -> str:
        x, y, z = (self.origin.position + share * self.travel).round(3) + 0.0
        return f"the line stops {share:.0%} of the way, at ({x:g}, {y:g}, {z:g})"

    def obstacle(self, share: float, q: Array) -> str:
        """Why the line cannot go on from `q`."""
        robot = self.robot
        pinned = joint_space_of(robot).active & ((q - robot.lower < 1e-3) | (robot.upper - q < 1e-3))
        if pinned.any():
            return f"joint {listed(np.array(robot.joint_names)[pinned].tolist())} is at its limit"
        try:
            ik(robot, self.goal_at(min(share + 0.02, 1.0)), q)
        except UnreachableError as error:
            return (
                "beyond that it is out of reach"
                if "out of reach" in str(error)
                else "beyond that its orientation is unreachable"
            )
        return "the arm is at a singularity there, and its joints would have to jump; start from another posture"

    def deviation_of(self, poses: Array) -> float:
        offsets = self.robot.fk(poses).position - self.origin.position
        along = np.minimum(np.maximum(offsets @ self.travel / max(self.travel @ self.travel, 1e-300), 0), 1)
        return math.sqrt(np.square(offsets - along[:, None] * self.travel).sum(axis=1).max())
