"""Choosing a grasp, and the arm's posture at each end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cspace.space import Space
from planners.errors import PlanningError, UnreachableError, prefixed
from planners.inverse_kinematics.pose_goal import PoseGoal
from planners.inverse_kinematics.solutions import nearest_miss
from planners.inverse_kinematics.solver import IkSolver
from planners.tasks.pick.grasps import Grasp, propose_grasps, taught_grasp
from planners.tasks.pick.jaws import with_opening
from robots.geometry.pose import Pose, rotation_about, trusted_pose
from robots.values import FloatArray

# A five-joint arm can meet a full pose only as exactly as its URDF's rounded angles allow.
_ANGLE_TOLERANCE = 0.01
# Rounds of search, each wider: the solver's attempts for a pose, and the turns that the object may be put down with.
_ROUNDS = ((4, np.zeros(1)), (60, np.radians([0, 90, -90, 180, 30, -30, 60, -60, 120, -120, 150, -150])))
_MAX_POSTURES = 4


@dataclass(frozen=True)
class Request:
    """The checked arguments of `plan_pick`."""

    name: str
    target: Pose | None
    may_turn: bool
    pick_at: FloatArray | None
    place_at: FloatArray | None
    direction: FloatArray
    axis: FloatArray
    approach: float
    speed: float
    seed: int
    timeout: float


@dataclass(frozen=True)
class Choice:
    """The arm at each end: open beside the object, and holding it."""

    before_pick: FloatArray
    pick: FloatArray
    place: FloatArray
    after_place: FloatArray
    grasp: Grasp
    # The solver's steps up to this choice.
    iterations: int


def tool_goal(pose: Pose, axis: FloatArray, spins: bool) -> PoseGoal:
    if spins:
        return PoseGoal(pose.position, direction=pose.rotation @ axis, axis=axis, angle_tolerance=_ANGLE_TOLERANCE)
    return PoseGoal(pose, angle_tolerance=_ANGLE_TOLERANCE)


def choices(space: Space, start: FloatArray, request: Request) -> Iterator[Choice]:
    """At least one choice, those with the least joint travel first in each round; or an error."""
    try:
        if request.pick_at is None:
            grasps = propose_grasps(space, request.name, request.direction, request.axis)
        else:
            grasps = [taught_grasp(space, request.name, request.pick_at, request.axis)]
    except PlanningError as error:
        raise prefixed("the step 'grasp' cannot be planned", error) from None
    chooser, found = _Chooser(space, request), False
    for attempts, turns in _ROUNDS:
        for choice in chooser.round(start, grasps, attempts, turns if request.may_turn else turns[:1]):
            found = True
            yield choice
    if not found:
        step, goal = chooser.missed
        fault, q = nearest_miss(space.robot, goal, start)
        raise UnreachableError(f"the step {step!r} cannot be planned: {fault}", q, cause=fault)


class _Chooser:
    def __init__(self, space: Space, request: Request) -> None:
        self._space, self._request, self._iterations = space, request, 0
        # The furthest step that had a pose with no solution, and that pose.
        self.missed: tuple[str, PoseGoal] = "descend", PoseGoal((0, 0, 0))

    def round(self, start: FloatArray, grasps: list[Grasp], attempts: int, turns: FloatArray) -> Iterator[Choice]:
        request = self._request
        picks = [
            (q, grasp)
            for grasp in grasps
            for q in (
                self._solve("descend", grasp.pose, grasp, start, attempts)
                if request.pick_at is None
                else [request.pick_at]
            )
        ]
        picks.sort(key=lambda pick: np.linalg.norm(pick[0] - start))
        for turn in turns:
            for q, grasp in picks:
                if (before := self._beside("descend", q, grasp)) is None:
                    continue
                for place in self._places(q, grasp, turn, attempts):
                    if (after := self._beside("lower", place, grasp)) is not None:
                        held = (with_opening(self._space.robot, end, grasp.shut_percent) for end in (q, place))
                        yield Choice(before, next(held), next(held), after, grasp, self._iterations)
            if request.place_at is not None or grasps[0].shut_percent is None:
                return

    def _places(self, pick: FloatArray, grasp: Grasp, turn: float, attempts: int) -> list[FloatArray]:
        request, source = self._request, self._space.scene[self._request.name].at
        if request.place_at is not None:
            return [request.place_at]
        assert request.target is not None
        target = request.target.matrix.copy()
        target[:3, :3] = rotation_about(np.array([0.0, 0.0, 1.0]), turn) @ target[:3, :3]
        pose = trusted_pose(target) @ source.inverse() @ self._space.robot.fk(pick)
        # Spinning the tool would swing an object whose own origin is off its axis away from the target.
        offset = (request.target.position - pose.position) @ pose.rotation
        centred = np.linalg.norm(offset - request.axis * (offset @ request.axis)) < 2e-4
        return self._solve("lower", pose, grasp, pick, attempts, may_spin=request.may_turn and bool(centred))

    def _beside(self, step: str, q: FloatArray, grasp: Grasp) -> FloatArray | None:
        robot = self._space.robot
        found = self._solve(step, robot.fk(q) @ Pose(grasp.aside), grasp, q, 1)
        return with_opening(robot, found[0], grasp.open_percent) if found else None

    def _solve(
        self, step: str, pose: Pose, grasp: Grasp, near: FloatArray, attempts: int, may_spin: bool = True
    ) -> list[FloatArray]:
        robot, goal = self._space.robot, tool_goal(pose, self._request.axis, may_spin and grasp.shut_percent is None)
        found = IkSolver(robot, goal).solve(near, seed=self._request.seed, attempts=range(attempts), most=attempts)
        self._iterations += found.iterations
        if found.solved:
            return list(found.turned_towards(robot, near).distinct(near).q[:_MAX_POSTURES])
        if self.missed[0] == "descend":
            self.missed = step, goal
        return []
