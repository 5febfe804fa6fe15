"""Moving the tool in a straight line."""

import numpy as np

from cspace.curves import proven_trajectory
from cspace.explaining import describe_contacts, pose_along
from cspace.space import Space
from planners.errors import PlanningError, UnreachableError
from planners.request import checked_ends
from planners.timing.following import follow
from planners.tool.pose_goal import PoseGoal, solver_for
from planners.tool.solutions import ik
from planners.tool.solver import find_solutions
from robots.configuration import Configuration
from robots.errors import listed
from robots.model import Robot
from robots.pose import Pose, rotation_about
from robots.trajectory import Trajectory
from robots.values import Array, positive

# The most that any joint moves between two points of the line. A step that needs more is halved.
_JOINT_STEP = 0.02
_FIRST_STEP, _LEAST_STEP = 1 / 16, 1e-5
_DEVIATION_SAMPLES = 2000


def plan_line(
    space: Space, start: Configuration, goal: PoseGoal, *, deviation: float = 1e-3, max_tool_speed: float | None = None
) -> Trajectory:
    """A proven motion that takes the tool straight to a goal, never more than `deviation` metres off the line.

    What the goal asks of the orientation turns evenly on the way. No joint jumps: where the arm would have to change
    its posture, it is an error that says how far the line got.
    """
    if not isinstance(goal, PoseGoal) or goal.link not in (None, getattr(getattr(space, "robot", None), "tool", None)):
        raise PlanningError("plan_line needs a planners.PoseGoal for the tool; robots.load(tool=...) picks the link")
    deviation = positive(deviation, "deviation", PlanningError)
    space, ends = checked_ends(space, start, start)
    line = _Line(space.robot, ends[0], goal, deviation)
    shares, waypoints, stuck = line.walk()
    space = space._relieved_at([] if stuck else waypoints[-1:])
    if (block := space._checker.first_block_on(waypoints)) is not None:
        pose = pose_along(waypoints, block)
        share = float(np.interp(block, np.arange(len(shares)), shares))
        raise PlanningError(f"{line.progress(share)}: {describe_contacts(space, pose)}", pose)
    if stuck:
        raise UnreachableError(
            f"{line.progress(shares[-1])}: {line.obstacle(shares[-1], waypoints[-1])}", waypoints[-1]
        )
    lever = np.linalg.norm(space.robot.jacobian(waypoints)[:, :3], axis=(1, 2)).max()
    for tolerance in (deviation / (2 * lever + 1e-9), deviation / (20 * lever + 1e-9), 0.0):
        timed = follow(space.robot, waypoints, tolerance=tolerance, max_tool_speed=max_tool_speed)
        if line.deviation_of(timed) <= 0.98 * deviation and (proven := proven_trajectory(space, timed)):
            return proven
    raise PlanningError(f"the tool cannot be kept within {deviation * 1000:g} mm of the line; allow a larger deviation")


class _Line:
    def __init__(self, robot: Robot, start: Array, goal: PoseGoal, deviation: float) -> None:
        from scipy.spatial.transform import Rotation

        self.robot, self.start, self.goal, self.deviation = robot, start, goal, deviation
        self.origin = robot.fk(start)
        self.travel = goal.position - self.origin.position
        turn = np.zeros(3)
        if goal.pose is not None:
            turn = Rotation.from_matrix(goal.pose.rotation @ self.origin.rotation.T).as_rotvec()
        elif goal.direction is not None:
            turn = Rotation.align_vectors(goal.direction.copy(), self.origin.rotation @ goal.axis)[0].as_rotvec()
        self.angle = float(np.linalg.norm(turn))
        self.turn_axis = turn / max(self.angle, 1e-300)

    def goal_at(self, share: float) -> PoseGoal:
        matrix = self.origin.matrix.copy()
        matrix[:3, :3] = rotation_about(self.turn_axis, share * self.angle) @ self.origin.rotation
        matrix[:3, 3] += share * self.travel
        goal, pose = self.goal, Pose.from_matrix(matrix)
        return PoseGoal(
            pose if goal.pose else pose.position,
            direction=None if goal.direction is None else pose.rotation @ goal.axis,
            axis=goal.axis,
            # The solver is exact where it can be, so only an arm with too few joints uses this room.
            position_tolerance=0.85 * self.deviation if share < 1 else min(goal.position_tolerance, self.deviation / 2),
            angle_tolerance=goal.angle_tolerance,
        )

    def walk(self) -> tuple[list[float], Array, bool]:
        """Shares of the line and their configurations, as far as it can be followed; and whether that fell short."""
        shares, waypoints, step = [0.0], [self.start], _FIRST_STEP
        found = np.empty((1, len(self.start) + 2))
        # A chord of `s` radians sags from its arc by about s^2 / 8 of the arm's length.
        longest = min(
            _JOINT_STEP,
            (self.deviation / 4 / max(float(np.linalg.norm(self.robot.jacobian(self.start)[:3])), 0.1)) ** 0.5,
        )
        while shares[-1] < 1 and step >= _LEAST_STEP:
            share = min(shares[-1] + step, 1.0)
            solved = find_solutions(solver_for(self.robot, self.goal_at(share)).address, waypoints[-1], 0, 0, 1, found)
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
        pinned = robot._searched & ((q - robot.lower < 1e-3) | (robot.upper - q < 1e-3))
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

    def deviation_of(self, trajectory: Trajectory) -> float:
        offsets = (
            self.robot.fk(trajectory.at(np.linspace(0, trajectory.duration, _DEVIATION_SAMPLES))).position
            - self.origin.position
        )
        along = np.clip(offsets @ self.travel / max(self.travel @ self.travel, 1e-300), 0, 1)
        return float(np.linalg.norm(offsets - along[:, None] * self.travel, axis=1).max())
