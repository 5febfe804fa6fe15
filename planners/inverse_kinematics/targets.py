"""Many goals for one link, as arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from cspace.space import Space
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.framing import resolved
from planners.goals.pose_goal import ANYWHERE, PoseGoal
from planners.inverse_kinematics.damped_least_squares import ANY, DIRECTION, FULL
from robots.geometry.pose import Pose, frame_about, trusted_pose
from robots.model.kinematics import Tracked
from robots.model.robot import Robot
from robots.values import FloatArray, IntArray

Poses: TypeAlias = Pose | Sequence[Pose | PoseGoal | AllOf]

_PLAIN = PoseGoal((0, 0, 0))


class Targets(NamedTuple):
    """Frames shaped (row, 3, 4), and what each asks of the orientation: ANY, DIRECTION or FULL.

    For DIRECTION, only where the frame takes the link's axis counts.
    """

    frames: FloatArray
    modes: IntArray

    def only(self, rows: IntArray | slice) -> Targets:
        return Targets(self.frames[rows], self.modes[rows])


@dataclass(frozen=True, eq=False)
class GoalTable:
    targets: Targets
    # For each row, in metres and radians.
    tolerances: FloatArray
    link: Tracked
    axis: FloatArray
    # Where each row is an `AllOf`, its further goals.
    others: tuple[GoalTable, ...] = ()

    def goal_for(self, target: Targets, tolerances: FloatArray) -> PoseGoal:
        """The first row of `target`, for this table's link and axis."""
        (frame, *_), (mode, *_) = target
        return PoseGoal(
            trusted_pose(np.vstack([frame, (0, 0, 0, 1)])) if mode == FULL else frame[:, 3],
            direction=frame[:, :3] @ self.axis if mode == DIRECTION else None,
            axis=self.axis,
            link=cast(str, self.link),
            position_tolerance=float(tolerances[0]),
            angle_tolerance=float(tolerances[1]),
        )

    def only(self, rows: slice) -> GoalTable:
        others = self.others and tuple(other.only(rows) for other in self.others)
        return GoalTable(self.targets.only(rows), self.tolerances[rows], self.link, self.axis, others)

    def followed_by(self, *tables: GoalTable) -> GoalTable:
        columns = zip(*((*table.targets, table.tolerances) for table in (self, *tables)), strict=True)
        frames, modes, tolerances = map(np.concatenate, columns)
        others = self.others and tuple(map(GoalTable.followed_by, self.others, *(table.others for table in tables)))
        return GoalTable(Targets(frames, modes), tolerances, self.link, self.axis, others)

    def at_frame(self, matrix: FloatArray) -> GoalTable:
        """One full pose, with this table's link, axis and first tolerances."""
        return GoalTable(Targets(matrix[None, :3], np.array([FULL])), self.tolerances[:1], self.link, self.axis)

    def strictest(self) -> PoseGoal:
        """A goal from which to make a solver for all the rows."""
        return self.goal_for(self.targets, np.array([column.min() for column in self.tolerances.T]))


def target_of(goal: PoseGoal) -> Targets:
    """As one row."""
    if goal.pose is not None:
        return Targets(goal.pose.matrix[None, :3], np.array([FULL]))
    return read_poses([goal], "").targets


def read_poses(poses: Poses, tool: str, space: Space | Robot | None = None) -> GoalTable:
    """From a stack of poses, or a list of poses and goals. The goals must agree on their link, frame and axis.

    Their frames are looked up in the `space`. Without one, they may have none.
    """
    if isinstance(poses, Pose):
        frames = np.array(poses.matrix.reshape(-1, 4, 4)[:, :3])
        tolerances = np.tile([_PLAIN.position_tolerance, _PLAIN.angle_tolerance], (len(frames), 1))
        return _finite(GoalTable(Targets(frames, np.full(len(frames), FULL)), tolerances, tool, _PLAIN.axis))
    if not isinstance(poses, Iterable):
        raise PlanningError(f"poses must be a list of Poses or PoseGoals, not a {type(poses).__name__}")
    given: list[Any] = list(poses) if space is None else [resolved(pose, space) for pose in poses]
    # Each line of a program comes here with its one goal.
    if len(given) == 1 and isinstance(one := given[0], PoseGoal) and one.pose and one.frame is None:
        tolerances = np.array([(one.position_tolerance, one.angle_tolerance)])
        return GoalTable(target_of(one), tolerances, one.link or tool, _PLAIN.axis)
    for number, pose in enumerate(given):
        if not (isinstance(pose, PoseGoal) or (isinstance(pose, Pose) and pose.matrix.ndim == 2)):
            if space is not None and isinstance(pose, AllOf):
                return _read_all_of(given, tool, space)
            raise PlanningError(
                f"pose {number} must be one Pose or a PoseGoal, not a {type(pose).__name__}; for a position alone, "
                "give PoseGoal(position)"
            )
    goals = [pose if isinstance(pose, PoseGoal) else _PLAIN for pose in given]
    if space is None and any(goal.frame is not None for goal in goals):
        raise PlanningError("these poses cannot have a frame=")
    links = {goal.link or tool for goal in goals} or {tool}
    axes = {tuple(goal.axis.tolist()): goal.axis for goal in goals if goal.direction is not None}
    if len(links) > 1 or len(axes) > 1:
        what = f"link, not {' and '.join(sorted(map(repr, links)))}" if len(links) > 1 else "axis of the link"
        raise PlanningError(f"the poses must all be for one {what}")
    axis = next(iter(axes.values()), _PLAIN.axis)
    whole = [pose if isinstance(pose, Pose) else pose.pose for pose in given]
    modes = [FULL if p else ANY if goal.direction is None else DIRECTION for p, goal in zip(whole, goals, strict=True)]
    matrices = [pose.matrix if pose else np.eye(4) for pose in whole]
    frames = np.array(matrices).reshape(-1, 4, 4)[:, :3].copy()
    if rows := [row for row, mode in enumerate(modes) if mode != FULL]:
        frames[rows, :, 3] = [goals[row].position for row in rows]
    if rows := [row for row in rows if modes[row] == DIRECTION]:
        frames[rows, :, :3] = frame_about(np.array([goals[row].direction for row in rows])) @ frame_about(axis).T
    tolerances = np.array([(goal.position_tolerance, goal.angle_tolerance) for goal in goals]).reshape(-1, 2)
    return _finite(GoalTable(Targets(frames, np.array(modes, np.int64)), tolerances, links.pop(), axis))


def _read_all_of(given: list[Any], tool: str, space: Space | Robot) -> GoalTable:
    """The first goal that has a position leads."""
    rows = [pose.goals if isinstance(pose, AllOf) else (pose,) for pose in given]
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]) or not all(isinstance(goal, Pose | PoseGoal) for goal in row):
            raise PlanningError(
                f"each pose must be an AllOf of as many PoseGoals and nothing else, unlike pose {number}"
            )
    tables = [read_poses(column, tool, space) for column in zip(*rows, strict=True)]
    first, *others = sorted(tables, key=lambda table: bool(table.tolerances[:, 0].max() >= ANYWHERE))
    return replace(first, others=tuple(others))


def _finite(table: GoalTable) -> GoalTable:
    is_finite = np.isfinite(table.targets.frames).all(axis=(1, 2))
    if not is_finite.all():
        raise PlanningError(f"pose {is_finite.argmin()} is not finite")
    return table
