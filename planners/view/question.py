"""The problem that the viewer shows, and the edits to it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cspace.space import validator_of
from planners.coordination.precedence import After
from planners.errors import PlanningError, UnreachableError
from planners.goals.all_of import AllOf
from planners.goals.framing import resolved
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.solutions import ik
from planners.inverse_kinematics.solver import IkSolver
from planners.problems.problem import Problem
from planners.programs.program import Program
from planners.programs.step import Step
from planners.view.map_choice import leaves_the_map, mapped
from robots.geometry.pose import Pose, frame_about
from robots.geometry.shapes import Shape
from robots.model.description import joints_moving
from robots.model.kinematics import Anchor, Between
from robots.model.robot import description_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

End = Literal["start", "goal"]
# How much of a target's orientation counts: none, the direction of its z axis, or all.
Orientation = Literal["any", "direction", "pose"]
Planner = Literal["own", "astar", "rrt_connect"]

# A dragged goal stays on the map if the map's joints can bring the tool this close, in metres.
_ON_THE_MAP, _ATTEMPTS_ON_THE_MAP = 0.002, 20


@dataclass(frozen=True)
class Target:
    """Where a link is asked to be. In a pick, it is where the object goes."""

    link: str
    pose: Pose
    orientation: Orientation = "any"

    @classmethod
    def of(cls, asked: PoseGoal, link: str, now: Pose) -> Target:
        """What the goal leaves open is as it is `now`."""
        if asked.pose:
            return cls(link, asked.pose, "pose")
        matrix = now.matrix.copy()
        matrix[:3, 3] = asked.position
        if asked.direction is not None and not np.allclose(now.rotation @ asked.axis, asked.direction, atol=1e-9):
            matrix[:3, :3] = frame_about(asked.direction) @ frame_about(asked.axis).T
        return cls(link, Pose.from_matrix(matrix), "any" if asked.direction is None else "direction")

    @property
    def placement(self) -> Pose | FloatArray:
        """For an object."""
        return self.pose.position if self.orientation == "any" else self.pose

    def as_goal(self, like: PoseGoal | None, tool: str, frame: str | Pose | None = None) -> PoseGoal:
        """With the axis and the tolerances of the goal that it replaces."""
        like = like or PoseGoal(self.pose.position)
        direction: FloatArray = self.pose.rotation @ like.axis
        if like.direction is not None and np.allclose(direction, like.direction):
            direction = like.direction
        return PoseGoal(
            self.pose if self.orientation == "pose" else self.pose.position,
            direction=direction if self.orientation == "direction" else None,
            axis=like.axis,
            link=like.link if self.link == tool else self.link,
            frame=frame,
            position_tolerance=like.position_tolerance,
            angle_tolerance=like.angle_tolerance,
        )


@dataclass(frozen=True)
class Question:
    problem: Problem
    # The map's joints.
    joints: tuple[str, ...]
    # The start and the goal as the file or a slider last gave them. A target is always solved from these, and never
    # from an earlier target's solution, so what it gives does not depend on the keystrokes that led to it.
    base_start: FloatArray
    base_goal: FloatArray | PoseGoal | AllOf | None
    planner: Planner = "own"
    straight: bool = False
    # For a schedule: each arm's own job, and the two arms of its map.
    jobs: Mapping[str, Trajectory | Program] = field(default_factory=dict)
    after: After = field(default_factory=dict)
    arms: tuple[str, ...] = ()

    @classmethod
    def about(cls, problem: Problem, joints: tuple[str, ...], planner: Planner = "own") -> Question:
        return cls(problem, joints, problem.start, next(iter(problem.goals), None), planner)

    @property
    def has_goal(self) -> bool:
        """Whether it is a move from the start to a goal, or could be made one."""
        problem = self.problem
        return not (problem.pick or problem.waypoints or problem.path or problem.program or self.jobs)

    @property
    def has_straight_move(self) -> bool:
        problem = self.problem
        return not (problem.path or problem.program or problem.space.scene.moving or self.jobs)

    def has_target(self, end: End) -> bool:
        return not self.jobs and (end == "start" or self.has_goal or "to" in self.problem.pick)

    def target(self, end: End, link: str, q: FloatArray) -> Target:
        """What the problem asks of a link. Where that leaves something open, it is as in `q`."""
        problem, now = self.problem, self.problem.space.robot.fk(q, link)
        if end == "goal" and "to" in problem.pick:
            to, shape = problem.pick["to"], problem.space.scene.get(problem.pick["name"])
            return Target(link, shape.moved(to).at if shape else now, "pose" if isinstance(to, Pose) else "any")
        asked = self._pose_goal(next(iter(problem.goals), None), link) if end == "goal" else None
        # A goal in a moving frame has no place of its own in the world.
        if asked and isinstance(asked.frame, str) and asked.frame in problem.space.scene.moving:
            return Target(link, now)
        asked = resolved(asked, problem.space)
        if asked is None or isinstance(asked.link, Between):
            return Target(link, now)
        return Target.of(asked, link, now)

    @property
    def path_in_the_world(self) -> list[PoseGoal]:
        """The poses of the problem's tool path, but for those in a frame that moves."""
        goals = (resolved(goal, self.problem.space) for goal in self.problem.path.get("poses", []))
        placed = (goal for goal in goals if isinstance(goal, PoseGoal))
        return [goal for goal in placed if not isinstance(goal.link, Between) or goal.link.frame == Anchor()]

    def _pose_goal(self, goal: FloatArray | PoseGoal | AllOf | None, link: str) -> PoseGoal | None:
        parts, tool = goal.goals if isinstance(goal, AllOf) else [goal], self.problem.space.robot.tool
        return next((part for part in parts if isinstance(part, PoseGoal) and (part.link or tool) == link), None)

    def with_joints(self, end: End, q: FloatArray) -> Question:
        if end == "start":
            return replace(self, problem=replace(self.problem, start=q, has_start=True), base_start=q)
        return replace(self, problem=replace(self.problem, goals=[q]), base_goal=q)

    def with_target(self, end: End, target: Target) -> Question:
        problem = self.problem
        if end == "start":
            return replace(self, problem=replace(problem, start=self._start_at(target), has_start=True))
        if problem.pick:
            return replace(self, problem=replace(problem, pick=problem.pick | {"to": target.placement}))
        on_the_map = self._on_the_map(target)
        return replace(
            self, problem=replace(problem, goals=[self._goal_at(target) if on_the_map is None else on_the_map])
        )

    def _start_at(self, target: Target) -> FloatArray:
        """A free pose if there is one. If there is only one that collides, that shows why."""
        space, goal = self.problem.space, target.as_goal(None, self.problem.space.robot.tool)
        with contextlib.suppress(UnreachableError):
            return ik(space, goal, self.base_start).q
        return ik(space.robot, goal, self.base_start).q

    def _on_the_map(self, target: Target) -> FloatArray | None:
        """A free goal that differs from the start only in the map's joints, if the base goal is of that kind."""
        space, base = self.problem.space, self.base_goal
        if target.orientation != "any" or not isinstance(base, np.ndarray):
            return None
        if np.linalg.norm(space.robot.fk(base, target.link).position - target.pose.position) < _ON_THE_MAP / 2:
            return base
        if leaves_the_map(space.robot, self.joints, np.array([self.problem.start, base])):
            return None
        goal = PoseGoal(target.pose.position, link=target.link, position_tolerance=_ON_THE_MAP)
        solver = IkSolver(space.robot, goal, mapped(space.robot, self.joints))
        found = solver.solutions(base, range(_ATTEMPTS_ON_THE_MAP), free_in=validator_of(space))
        return found.q[0] if found.solved else None

    def _goal_at(self, target: Target) -> PoseGoal | AllOf:
        """What was asked of other arms, and of joints that do not move the link, still holds."""
        robot, start = self.problem.space.robot, self.problem.start
        last = next(iter(self.problem.goals), None)
        last = last if isinstance(last, PoseGoal | AllOf) else self.base_goal
        replaced = self._pose_goal(last, target.link)
        moving, others = joints_moving(description_of(robot), target.link, robot.joint_names), []
        for part in last.goals if isinstance(last, AllOf) else [] if last is None else [last]:
            if isinstance(part, np.ndarray):
                part = {
                    name: float(value)
                    for name, value, was in zip(robot.joint_names, part, start, strict=True)
                    if value != was
                }
            if isinstance(part, dict | str):
                values = robot.states[part] if isinstance(part, str) else part
                part = {name: value for name, value in values.items() if name not in moving}
            if part and part is not replaced:
                others.append(part)
        goal = target.as_goal(replaced, robot.tool)
        return AllOf(goal, *others) if others else goal

    def with_program(self, steps: list[Step]) -> Question:
        problem = replace(self.problem, program=steps, goals=[], step_lines=[])
        return replace(self, problem=problem, base_goal=None, straight=False)

    def with_obstacle(self, name: str, shape: Shape | None) -> Question:
        """None deletes it."""
        space = self.problem.space
        if shape is None and name == self.problem.pick.get("name"):
            raise PlanningError(f"{name!r} is the object to pick, so it cannot be deleted")
        scene = space.scene.without(name) if shape is None else space.scene | {name: shape}
        return replace(self, problem=replace(self.problem, space=space.with_scene(scene)))
