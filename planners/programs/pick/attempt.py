"""Planning the motions of a pick for one choice of grasp and postures."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from cspace.space import Space, validator_of, with_contacts_asked, with_same_reliefs, without_pairs
from cspace.validation.asked_contacts import contacts_of_load
from cspace.validation.explanations import explain_pose, pose_along
from cspace.validation.reliefs import no_nearer, safety_fault, with_reliefs
from planners.cartesian.close_ends import resting_at
from planners.cartesian.lines import straight_line
from planners.errors import PlanningError, UnreachableError, prefixed
from planners.goals.deadline import Deadline
from planners.goals.pose_goal import PoseGoal
from planners.goals.proving import proven
from planners.inverse_kinematics.solver import IkSolver
from planners.programs.pick.choosing import Choice
from planners.programs.pick.grasps import has_jaws
from planners.programs.pick.jaws import with_opening
from planners.programs.pick.request import ANGLE_TOLERANCE, UP, Request
from planners.programs.planning import plan
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges
from planners.timing.profiles import PROFILES
from planners.timing.torque import within_efforts
from robots.geometry.pose import Pose
from robots.model.pairs import Pair, holding_links
from robots.trajectory.editing import as_one_segment, backwards
from robots.trajectory.proof import Exemption
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

_TRIES, _DEVIATION = 3, 1e-3
# Where the tool must lean, a radian of that counts as much as missing its place by this many metres.
_LEAN_WEIGHT = 1e-3
_FOR_THE_START = ("start_velocity", "recover")


@dataclass
class Attempt:
    """`steps` holds those that have been planned, so its length says how far a failure got."""

    request: Request
    start: FloatArray
    deadline: Deadline
    steps: dict[str, Trajectory] = field(default_factory=dict)

    def plan(self, space: Space, choice: Choice) -> tuple[Space, Space]:
        """Gives the spaces in which the object is held, and in which it has been put down.

        The straight steps come first: they are the likeliest to fail, and they fix the ends of the others.
        """
        name, steps, start = self.request.name, self.steps, self.start
        holding = space.attach(name, choice.pick, mass=self.request.mass)
        asked = _contacts(holding, name, choice)
        before, carrying = with_contacts_asked(space, asked), with_contacts_asked(holding, asked)
        with _named("descend"):
            steps["descend"] = backwards(self._withdrawal(before, choice.before_pick))
        with _named("grasp"):
            steps["grasp"] = _closing(before, name, start, choice.before_pick, choice.pick)
        with _named("lift"):
            steps["lift"] = self._line(carrying, choice.pick, UP)
        with _named("lower"):
            steps["lower"] = backwards(self._line(carrying, choice.place, UP))
        placed = holding.release(name, choice.place)
        after = with_contacts_asked(placed, asked)
        with _named("release"):
            steps["release"] = backwards(_closing(after, name, start, choice.after_place, choice.place))
        with _named("retreat"):
            steps["retreat"] = self._withdrawal(after, choice.after_place)
        with _named("transport"):
            steps["transport"] = self._route(carrying, steps["lift"].end, steps["lower"].start, is_first=False)
        with _named("approach"):
            steps["approach"] = self._route(before, start, steps["descend"].start, is_first=True)
        return holding, placed

    def _withdrawal(self, space: Space, q: FloatArray) -> Trajectory:
        return self._line(space, q, -space.robot.fk(q).rotation @ self.request.axis)

    def _line(self, space: Space, q: FloatArray, direction: FloatArray) -> Trajectory:
        if not (space.is_free(q) or no_nearer(space, [q]).is_free(q) or resting_at(space, q)):
            fault = explain_pose(space, q)
            raise PlanningError(fault.message, q, cause=fault)
        # The arm comes here along this line, or has been brought here by the job.
        if unsafe := safety_fault(space, q, self.start):
            raise PlanningError(unsafe.message, q, cause=unsafe)
        refusals = []
        for goal in self._far_ends(space, q, Pose(self.request.approach * direction) @ space.robot.fk(q)):
            try:
                return straight_line(space, q, goal, _DEVIATION, math.inf, may_search=False)
            except UnreachableError as error:
                refusals.append(error)
        raise refusals[0]

    def _far_ends(self, space: Space, q: FloatArray, pose: Pose) -> Iterator[PoseGoal]:
        """The tool keeps its orientation if it can. Otherwise one with no jaws may spin, and any may lean."""
        robot, axis = space.robot, self.request.axis
        yield PoseGoal(pose, angle_tolerance=ANGLE_TOLERANCE)
        goal = PoseGoal(pose)
        if not has_jaws(robot):
            yield (
                goal := PoseGoal(
                    pose.position, direction=pose.rotation @ axis, axis=axis, angle_tolerance=ANGLE_TOLERANCE
                )
            )
        if self.request.tilt:
            found = IkSolver(robot, goal).weigh(angle=_LEAN_WEIGHT).solve(q)
            if found.position_errors[0] < _DEVIATION / 2 and found.angle_errors[0] <= self.request.tilt:
                # The least lean is at the very edge of the arm's reach, where a line is slow, so it takes some more.
                reached = robot.fk(found.q[0])
                turn = (reached @ pose.inverse()).rotvec
                turn *= min(1.25, self.request.tilt / max(float(np.linalg.norm(turn)), 1e-9))
                leaning = Pose(pose.position, rotvec=turn) @ Pose(-pose.position) @ pose
                yield from (PoseGoal(end, angle_tolerance=ANGLE_TOLERANCE) for end in (leaning, reached))

    def _route(self, space: Space, start: FloatArray, goal: FloatArray, is_first: bool) -> Trajectory:
        """A way round something is the fastest of a few tries, which cost little beside the other steps."""
        request = self.request
        options = {key: value for key, value in request.options.items() if is_first or key not in _FOR_THE_START}
        options |= {"joints": None, "duration": None, "torque": None}
        is_open = options.get("recover") or "planner" in options or space.is_motion_free(start, goal)
        seeds = range(request.seed, request.seed + (1 if is_open else _TRIES))
        routes = (
            plan(space, start, goal, **options, seed=seed, timeout=max(self.deadline.left, 1e-3)) for seed in seeds
        )
        return min(routes, key=lambda route: route.duration)


@contextmanager
def _named(step: str) -> Iterator[None]:
    try:
        yield
    except PlanningError as error:
        raise prefixed(f"the step {step!r} cannot be planned", error) from None


def _contacts(holding: Space, name: str, choice: Choice) -> set[Pair]:
    """The pairs among the hand, the object, and what it stands on at either end."""
    if not validator_of(holding).has_safety_distances:
        return set()
    return contacts_of_load(holding, choice.pick, name) | contacts_of_load(holding, choice.place, name)


def _closing(space: Space, name: str, start: FloatArray, before: FloatArray, holding: FloatArray) -> Trajectory:
    """The move onto the object. The jaws' way on from there is swept too, as they shut if it is missing."""
    robot = space.robot
    validator, links = validator_of(space), holding_links(robot, robot.tool)
    checks = [check for check in validator.checks_against(name) if validator.names(check)[0] in links]
    waypoints = np.array([before, holding, with_opening(robot, holding, 0.0 if has_jaws(robot) else None)])
    others = with_reliefs(without_pairs(space, checks), None, waypoints, since=start)
    if (block := validator_of(others).first_block_on(waypoints)) is not None:
        pose = pose_along(waypoints, block.position)
        fault = explain_pose(others, pose)
        raise PlanningError(fault.message, pose, cause=fault)
    limits = Limits.in_space(space, before != holding, 2)
    leg = within_efforts(along_edges(waypoints[:2], limits, PROFILES["trapezoid"]), limits)
    leg = as_one_segment(leg, "grasp")
    exemption = Exemption(f"the tool touches {name!r}", 0.0, leg.duration, tuple(map(validator.names, checks)))
    return proven(with_same_reliefs(space, validator_of(others).reliefs), leg, [exemption], swept=True, grasping=True)
