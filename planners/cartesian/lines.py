"""Moving the tool in a straight line."""

import math

import numpy as np

from cspace.collision.checker import Check
from cspace.space import Space, validator_of, with_reduced_margins, without_pairs
from cspace.validation.explanations import explain_pose, pose_along
from cspace.validation.penetration import RESTING_DEPTH
from planners.active_joints import moving
from planners.cartesian.resting import proven_lift, resting_at
from planners.errors import PlanningError, UnreachableError
from planners.inverse_kinematics.pose_goal import PoseGoal
from planners.inverse_kinematics.solutions import ik
from planners.inverse_kinematics.solver import IkSolver
from planners.proving import proven_or_none
from planners.request import checked_ends, checked_space, checked_speed, read_start
from planners.timing.following import follow
from planners.timing.limits import Limits
from planners.timing.profiles import PROFILES
from robots.arguments import explains_arguments
from robots.errors import Cause, listed, unknown
from robots.geometry.pose import rotation_about, trusted_pose
from robots.model.configuration import Configuration
from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.editing import backwards
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray, positive

# The most that any joint moves between two points of the line. A step that needs more is halved.
_JOINT_STEP = 0.02
_FIRST_STEP, _MIN_STEP = 1 / 16, 1e-5
_DEVIATION_SAMPLES = 2000

_CUBIC_FRACTIONS = (0.0, 0.25, 0.75, 1.0)
_THROUGH_POINTS = np.linalg.inv(np.vander(_CUBIC_FRACTIONS, increasing=True))
_CUBIC_SAMPLES = np.vander(np.linspace(0, 1, 25), 4, increasing=True)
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
    its posture, it is an error that says how far the line got. A held object may rest on something at one end.
    """
    if not isinstance(goal, PoseGoal):
        raise PlanningError(f"plan_line needs a planners.PoseGoal, not a {type(goal).__name__}")
    if goal.link not in (None, checked_space(space).robot.tool):
        if goal.link not in space.robot.links:
            raise PlanningError(f"the goal names an {unknown('link', goal.link, space.robot.links)}")
        space = moving(space, space.robot.joint_names, goal.link)
    deviation, speed = positive(deviation, "deviation", PlanningError), checked_speed(speed)
    start = read_start(space, start)
    if not (lifting := resting_at(space, start)):
        checked_ends(space, start, start)
    line = _Line(space.robot, start, goal, deviation)
    if max_tool_speed is None and (curve := line.as_one_curve()) and (proven := _proven(space, curve, lifting)):
        return proven.scaled(speed)
    fractions, waypoints, stuck = line.walk()
    ends = waypoints[:1] if stuck else waypoints[[0, -1]]
    resting = [check for end in ends for check in resting_at(space, end)]
    others = with_reduced_margins(without_pairs(space, resting), ends)
    if (block := validator_of(others).first_block_on(waypoints)) is not None:
        pose = pose_along(waypoints, block.position)
        fraction, fault = (
            float(np.interp(block.position, np.arange(len(fractions)), fractions)),
            explain_pose(others, pose),
        )
        raise PlanningError(f"{line.progress(fraction)}: {fault}", pose, cause=fault)
    if stuck:
        fault = line.dead_end(fractions[-1], waypoints[-1])
        raise UnreachableError(f"{line.progress(fractions[-1])}: {fault}", waypoints[-1], cause=fault)
    lever = np.linalg.norm(space.robot.jacobian(waypoints)[:, :3], axis=(1, 2)).max()
    for tolerance in (deviation / (2 * lever + 1e-9), deviation / (20 * lever + 1e-9), 0.0):
        timed = follow(space.robot, waypoints, tolerance=tolerance, max_tool_speed=max_tool_speed)
        t = np.linspace(0, timed.duration, _DEVIATION_SAMPLES)
        if line.deviation_of(timed.at(t)) <= 0.98 * deviation and (proven := _proven(space, timed, lifting)):
            return proven.scaled(speed)
    if resting:
        load, support = validator_of(space).names(resting[0])
        raise PlanningError(
            f"{load!r} touches {support!r}; it may do so only at one end of a line that lifts it away with little "
            f"turning, and at most {RESTING_DEPTH * 1000:g} mm deep",
            start if lifting else waypoints[-1],
            cause=Cause("penetration", link=load, obstacle=support, limit=RESTING_DEPTH),
        )
    raise PlanningError(
        f"the tool cannot be kept within {deviation * 1000:g} mm of the line; allow a larger deviation",
        cause=Cause("deviation", link=space.robot.tool, limit=deviation),
    )


def _proven(space: Space, line: Trajectory, lifting: list[Check]) -> Trajectory | None:
    """`lifting` holds the checks that rest at the start."""
    reduced = with_reduced_margins(space, [line.start, line.end])
    if lifting:
        return proven_lift(reduced, line, lifting)
    if resting := resting_at(space, line.end):
        lift = proven_lift(reduced, backwards(line), resting)
        return lift and backwards(lift)
    return proven_or_none(reduced, line)


def _turn_to(goal: PoseGoal, rotation: FloatArray) -> FloatArray:
    """The rotation vector that takes an orientation to the goal's."""
    if goal.pose is not None and np.abs(goal.pose.rotation - rotation).max() > 1e-12:
        from scipy.spatial.transform import Rotation

        return Rotation.from_matrix(goal.pose.rotation @ rotation.T).as_rotvec()
    if goal.direction is not None and np.abs(goal.direction - rotation @ goal.axis).max() > 1e-12:
        from scipy.spatial.transform import Rotation

        return Rotation.align_vectors(goal.direction.copy(), rotation @ goal.axis)[0].as_rotvec()
    return np.zeros(3)


class _Line:
    def __init__(self, robot: Robot, start: FloatArray, goal: PoseGoal, deviation: float) -> None:
        self.robot, self.start, self.goal, self.deviation = robot, start, goal, deviation
        self.origin, self.solver = robot.fk(start), IkSolver(robot, goal)
        self.travel = goal.position - self.origin.position
        turn = _turn_to(goal, self.origin.rotation)
        self.angle = math.hypot(*turn)
        self.turn_axis = turn / max(self.angle, 1e-300)

    def goal_at(self, fraction: float) -> PoseGoal:
        matrix = self.origin.matrix.copy()
        if self.angle:
            matrix[:3, :3] = rotation_about(self.turn_axis, fraction * self.angle) @ self.origin.rotation
        matrix[:3, 3] += fraction * self.travel
        # The solver is exact where it can be, so only an arm with too few joints uses this room.
        tolerance = 0.85 * self.deviation if fraction < 1 else min(self.goal.position_tolerance, self.deviation / 2)
        return self.goal._at(trusted_pose(matrix), tolerance)

    def as_one_curve(self) -> Trajectory | None:
        """A short line is one cubic in joint space, which is timed in closed form. None if that is not good enough."""
        robot, points = self.robot, [self.start]
        for fraction in _CUBIC_FRACTIONS[1:]:
            if not (found := self.solver.aim_at(self.goal_at(fraction)).solve(points[-1])).solved:
                return None
            points.append(found.q[0])
        moves = np.array(points) - self.start
        cubic = (_THROUGH_POINTS @ moves)[None]
        cubic[0, 0] = self.start
        hull, slopes, curvatures = (matrix @ cubic[0] for matrix in _CONTROL_POINTS)
        slopes, curvatures = np.abs(slopes).max(axis=0), np.abs(curvatures).max(axis=0)
        if (
            not 1e-9 < np.abs(moves).max() <= _LONGEST_CURVE
            or (hull < np.minimum(robot.lower, self.start)).any()
            or (hull > np.maximum(robot.upper, self.start)).any()
        ):
            return None
        limits = Limits.of(robot, slopes > 0, 2)
        # Over a distance of 1 the square of the speed never passes the acceleration, so this leaves room for curvature.
        acceleration, if_straight = (
            1 / (need / limits.acceleration).max(keepdims=True) for need in (slopes + curvatures, slopes)
        )
        poses = _CUBIC_SAMPLES @ cubic[0]
        if acceleration < _MIN_ACCELERATION * if_straight or self.deviation_of(poses) > 0.9 * self.deviation:
            return None
        durations, fractions = PROFILES["trapezoid"].phases(
            1 / (slopes / limits.velocity).max(keepdims=True), acceleration, acceleration
        )
        pieces = polynomials.composed(cubic.repeat(3, axis=0), fractions[0])
        return from_pieces(robot.joint_names, np.append(0.0, durations.cumsum()), pieces, points[-1])

    def walk(self) -> tuple[list[float], FloatArray, bool]:
        """Fractions of the line and their configurations, as far as it can be followed; and whether that fell short."""
        fractions, waypoints, step = [0.0], [self.start], _FIRST_STEP
        # A chord of `s` radians sags from its arc by about s^2 / 8 of the arm's length.
        longest = min(
            _JOINT_STEP,
            (self.deviation / 4 / max(float(np.linalg.norm(self.robot.jacobian(self.start)[:3])), 0.1)) ** 0.5,
        )
        while fractions[-1] < 1 and step >= _MIN_STEP:
            fraction = min(fractions[-1] + step, 1.0)
            found = self.solver.aim_at(self.goal_at(fraction)).solve(waypoints[-1])
            moved = np.abs(found.q[0] - waypoints[-1]).max()
            if found.solved and moved <= longest:
                fractions.append(fraction)
                waypoints.append(found.q[0])
                step = min(step * min(0.9 * longest / max(moved, 1e-12), 2), _FIRST_STEP)
            else:
                step /= 2
        return fractions, np.array(waypoints), fractions[-1] < 1

    def progress(self, fraction: float) -> str:
        x, y, z = (self.origin.position + fraction * self.travel).round(3) + 0.0
        return f"the line stops {fraction:.0%} of the way, at ({x:g}, {y:g}, {z:g})"

    def dead_end(self, fraction: float, q: FloatArray) -> Cause:
        """Why the line cannot go on from `q`."""
        robot = self.robot
        pinned = joint_space_of(robot).active & ((q - robot.lower < 1e-3) | (robot.upper - q < 1e-3))
        if pinned.any():
            names, first = np.array(robot.joint_names)[pinned].tolist(), pinned.argmax()
            limit = float(min(robot.lower[first], robot.upper[first], key=lambda limit: abs(limit - q[first])))
            return Cause(
                "position", f"joint {listed(names)} is at its limit", names[0], value=float(q[first]), limit=limit
            )
        try:
            ik(robot, self.goal_at(min(fraction + 0.02, 1.0)), q)
        except UnreachableError as error:
            why = "its orientation is unreachable" if error.kind == "orientation" else "it is out of reach"
            return Cause(error.kind, f"beyond that {why}", link=robot.tool)
        message = "the arm is at a singularity there, and its joints would have to jump; start from another posture"
        return Cause("singularity", message, link=robot.tool)

    def deviation_of(self, poses: FloatArray) -> float:
        offsets = self.robot.fk(poses).position - self.origin.position
        along = np.minimum(np.maximum(offsets @ self.travel / max(float(self.travel @ self.travel), 1e-300), 0), 1)
        return math.sqrt(np.square(offsets - along[:, None] * self.travel).sum(axis=1).max())
