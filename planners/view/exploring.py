"""What the viewer shows, worked out with no regard to how it is drawn."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from cspace.maps.map import Map
from cspace.path import JointPath
from cspace.space import Space, changed, validator_of, with_reduced_margins
from cspace.validation.explanations import explain_pose, nearest_contacts
from cspace.validation.sweeps import first_block_of
from planners.contact_escape import pose_fault
from planners.errors import PlanningError, UnreachableError
from planners.inverse_kinematics.pose_goal import PoseGoal
from planners.inverse_kinematics.solutions import ik
from planners.inverse_kinematics.solver import IkSolver
from planners.planning import plan
from planners.search.a_star import astar
from planners.search.rrt_connect import last_trees
from planners.timing.polyline import trapezoid
from robots.model.robot import joint_space_of
from robots.trajectory.editing import between
from robots.trajectory.trajectory import Trajectory
from robots.values import BoolArray, FloatArray

_CELLS_ALONG_AN_AXIS = 100
_TIMEOUT = 1.0
# A dragged goal stays on the map if the map's joints can bring the tool this close, in metres.
_ON_THE_MAP = 0.002


@dataclass(frozen=True)
class Answer:
    """A motion if there is one, and a line about it. `touching` names what to draw in red at its end."""

    message: str
    trajectory: Trajectory | None = None
    goal_usable: bool = True
    touching: frozenset[str] = frozenset()
    # Configurations that A* visited, and edges of trees.
    cells: FloatArray | None = None
    edges: FloatArray | None = None
    # For a motion that picks something up: the times at which other spaces begin.
    stages: tuple[tuple[float, Space], ...] = ()


@dataclass(frozen=True)
class Question:
    space: Space
    start: FloatArray
    goal: FloatArray
    joints: tuple[str, ...]
    straight: bool = False
    on_grid: bool = True
    # Why the place that the goal was last dragged to cannot be had.
    unreachable: str | None = None

    @classmethod
    def about(cls, space: Space, start: FloatArray, goal: FloatArray, motion: Trajectory | None = None) -> Question:
        """With a map of the two joints that move furthest."""
        robot = space.robot
        travel = np.ptp(motion.at(np.linspace(0, motion.duration, 50)) if motion else [start, goal], axis=0)
        furthest = np.lexsort(
            (-travel * joint_space_of(robot).weights, ~joint_space_of(robot).active | (robot.lower == robot.upper))
        )[:2]
        return cls(space, start, goal, tuple(robot.joint_names[joint] for joint in sorted(furthest)))

    @property
    def mapped(self) -> BoolArray:
        return np.isin(self.space.robot.joint_names, self.joints)

    def leaves_the_map(self, motion: Trajectory) -> bool:
        poses = motion.at(np.linspace(0, motion.duration, 50))
        return bool(np.ptp(poses[:, ~self.mapped], axis=0).max(initial=0) > 1e-3)

    def map(self, earlier: Map | None = None) -> Map:
        """The other joints are as at the goal. `earlier` is used again if it still holds."""
        robot = self.space.robot
        fixed = np.where(self.mapped, joint_space_of(robot).middle, np.clip(self.goal, robot.lower, robot.upper))
        if earlier and earlier.space is self.space and earlier.joints == self.joints and (earlier.fixed == fixed).all():
            return earlier
        spans = np.ptp(joint_space_of(robot).finite_range, axis=0)[
            [robot.joint_names.index(joint) for joint in self.joints]
        ]
        return self.space.rasterize(self.joints, np.maximum(spans, 1e-3) / _CELLS_ALONG_AN_AXIS, fixed=fixed)

    def with_tool_at(self, position: FloatArray) -> Question:
        """The goal changes as little as it can, so it goes into an obstacle if it is dragged into one."""
        robot = self.space.robot
        on_the_map = IkSolver(robot, PoseGoal(position, position_tolerance=_ON_THE_MAP), self.mapped)
        if (found := on_the_map.solve(self.goal, attempts=range(3))).solved:
            return dataclasses.replace(self, goal=found.q[0], unreachable=None)
        try:
            return dataclasses.replace(self, goal=ik(robot, PoseGoal(position), self.goal).q, unreachable=None)
        except UnreachableError as error:
            return dataclasses.replace(
                self, unreachable=f"The goal is out of reach by {(error.value or 0) * 1000:.1f} mm."
            )

    def answer(self, cells: Map) -> Answer:
        if self.unreachable:
            return Answer(self.unreachable, goal_usable=False)
        if fault := pose_fault(self.space, self.start, is_start=True):
            return Answer(f"The start {fault}.", touching=touching_in(self.space, self.start))
        fault = pose_fault(self.space, self.goal, is_start=False)
        try:
            if self.straight:
                return dataclasses.replace(self._straight_move(), goal_usable=not fault)
            return Answer(f"The goal {fault}.", goal_usable=False) if fault else self._planned(cells)
        except PlanningError as error:
            return Answer(f"There is no plan: {error}.", goal_usable=False)

    def _planned(self, cells: Map) -> Answer:
        space, visited = self.space, []
        if self.on_grid and (self.start == self.goal)[~self.mapped].all():

            def on_the_map(
                _: Space, start: FloatArray, goals: FloatArray, /, *, seed: int, timeout: float
            ) -> JointPath:
                visited.append(astar(cells, start, goals, timeout=timeout))
                return visited[0]

            trajectory = plan(space, self.start, self.goal, planner=on_the_map, timeout=_TIMEOUT)
            return Answer(
                f"A* found a proven motion of {trajectory.duration:.2f} s.", trajectory, cells=visited[0].searched
            )
        trajectory = plan(space, self.start, self.goal, timeout=_TIMEOUT)
        message = f"RRT-Connect found a proven motion of {trajectory.duration:.2f} s."
        if self.leaves_the_map(trajectory):
            message += " It moves other joints too, so on the map it may cross shadows."
        return Answer(message, trajectory, edges=last_trees(space))

    def _straight_move(self) -> Answer:
        robot, bare = self.space.robot, changed(self.space, margin=0.0, self_margin=0.0, margins={})
        ends = joint_space_of(robot).unwound(np.array([self.start, self.goal]))
        move = trapezoid(ends, robot.max_velocity, robot.max_acceleration, joint_names=robot.joint_names)
        if (time := first_block_of(validator_of(bare), move)) is None:
            within = validator_of(with_reduced_margins(self.space, ends)).first_block_on(ends) is not None
            return Answer("The straight move touches nothing" + (", but enters the margin." if within else "."), move)
        pose = move.at(time)
        message = f"The straight move stops after {time:.2f} s: {explain_pose(bare, pose)}."
        return Answer(
            message, between(move, 0.0, time), touching=frozenset(c.link for _, c in nearest_contacts(bare, pose))
        )


def touching_in(space: Space, q: FloatArray) -> frozenset[str]:
    return frozenset(
        name for contact in space.contacts(q) for name in (contact.link, contact.other) if name not in space.scene
    )
