"""The offers of goals for the tool, and what becomes of them along a tool path."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cspace.space import Space, validator_of
from planners.cartesian.layer_search import layer_places
from planners.cartesian.redundancy.flexible_tracker import tracker_for
from planners.cartesian.tool_path import CartesianPath
from planners.errors import PlanningError, UnreachableError
from planners.goals.active_joints import goals_within
from planners.goals.all_of import AllOf
from planners.goals.framing import resolved
from planners.goals.pose_goal import PoseGoal
from planners.goals.tolerances import narrowed
from planners.inverse_kinematics.all_of_solver import solver_for
from planners.inverse_kinematics.rounds import free_solutions
from planners.inverse_kinematics.solver import IkSolver, Postures
from planners.inverse_kinematics.targets import Targets, target_of
from planners.programs.choosing.move_times import least_times
from planners.programs.choosing.offers import Candidates, Offer, Preference, as_given, at_any_turn, together
from planners.programs.options import Options
from robots.model.configuration import as_configuration
from robots.model.robot import joint_space_of
from robots.values import FloatArray

# The angles at which a free spin is tried, at an effort of 1 and at most; see benchmarks/jobs.py.
_SPINS, _MOST_SPINS = 12, 36
# Of a list of goals for the tool, so many are offered, and each pays these seconds more than the one before.
_MOST_RANKED, _A_RANK = 8, 100.0
# A path is sampled every so many metres, and a joint that moves by more radians than this between two has jumped.
_SPACING, _JUMP = 0.04, 0.8


def goals_offer(space: Space, q: FloatArray, goals: Sequence[Any], options: Options, number: int) -> Offer:
    """Of any of a move's goals. Those for the tool are ranked, so only the first few that can be met are offered."""
    offers, errors, ranked = list[Offer](), list[PlanningError](), 0
    for goal in goals:
        if not isinstance(goal, PoseGoal | AllOf):
            offers.append(_joint_values(space, q, goal, options, number, len(offers)))
        elif ranked < _MOST_RANKED:
            try:
                offer = postures_at(space, q, goal, options, number)
            except UnreachableError as error:
                errors.append(error)
                continue
            seconds, tags = offer.candidates.seconds + _A_RANK * ranked, offer.candidates.tags + len(offers)
            offers.append(replace(offer, candidates=offer.candidates._replace(seconds=seconds, tags=tags)))
            ranked += 1
    if not offers:
        raise errors[0]
    if len(goals) == 1:
        return offers[0]
    moved, choices = np.any([offer.moved for offer in offers], axis=0), [offer.choices[0] for offer in offers]
    every = Offer(number, space, space, moved, together([offer.candidates for offer in offers]), choices)
    return every.then(lambda candidates: candidates.judged_in(space))


def _joint_values(space: Space, q: FloatArray, goal: Any, options: Options, number: int, tag: int) -> Offer:
    robot, given = space.robot, goal
    if options.joints and not isinstance(goal, Mapping | str):
        given = goals_within(robot, options.joints, q, goal)[0]
    row, other = (as_configuration(robot, given, "the goal", PlanningError, rest) for rest in (q, q + 1))
    moved = (row == other) & ~joint_space_of(robot).locked
    return Offer(number, space, space, moved, as_given(robot, np.where(moved, row, q)[None], tag), (goal,))


def postures_at(space: Space, q: FloatArray, goal: PoseGoal | AllOf, options: Options, number: int) -> Offer:
    """It raises, as `ik` does, if a plan can end at none."""
    given, goal = goal, resolved(goal, space)
    robot, solver = space.robot, solver_for(space.robot, narrowed(goal))
    near, rows, nearest = np.clip(q, robot.lower, robot.upper), q[None][:0], None
    if isinstance(solver, IkSolver) and isinstance(goal, PoseGoal):
        spins = Postures(min(round(_SPINS * options.effort**0.5), _MOST_SPINS))
        rows = solver.solutions(near, spins, seed=options.seed, free_in=validator_of(space)).q
        nearest = partial(_nearest, space, solver, target_of(goal), near) if solver.spare_joints > 0 else None
    if not len(rows):
        rows = free_solutions(space, goal, near, options.seed).q
    moved = solver.active | (rows != near).any(axis=0)
    return Offer(number, space, space, moved, at_any_turn(robot, rows), (given,), nearest)


def _nearest(space: Space, solver: IkSolver, target: Targets, rest: FloatArray, near: FloatArray) -> Candidates:
    robot, targets = space.robot, target.only(np.zeros(len(near), int))
    near = np.where(solver.active, np.minimum(np.maximum(near, robot.lower), robot.upper), rest)
    found = solver.solutions(near, range(1), targets=targets, free_in=validator_of(space), spacing=0.0)
    return at_any_turn(robot, found.q)


def preferred_posture(space: Space, q: FloatArray, goal: PoseGoal | AllOf, preference: Preference) -> FloatArray | None:
    """It is solved again, as its frames and the other joints may be elsewhere than the search took them to be."""
    robot = space.robot
    near = np.minimum(np.maximum(preference.from_pose(q), robot.lower), robot.upper)
    solver = solver_for(robot, resolved(goal, space))
    found = solver.solve(near)
    return np.where(solver.active | ~np.isnan(preference.q), found.q[0], q) if found.solved else None


class AlongPath:
    """Takes candidates along a path all at once, and drops those that jump, leave the limits or collide."""

    def __init__(self, space: Space, path: CartesianPath) -> None:
        self._space, self._tracker = space, tracker_for(space.robot, path)
        self._places = layer_places(path, _SPACING)[1:]
        self._targets = path.at(self._places)
        # Which whole turn has room for the path is left to the search.
        self._tracker.solver.ignore_limits(joint_space_of(space.robot).periodic)

    def __call__(self, candidates: Candidates) -> Candidates:
        robot, joints = self._space.robot, joint_space_of(self._space.robot)
        # On the way, each is tagged with its first row.
        tags, travels = candidates.tags, np.zeros(candidates.ends.shape)
        moving = candidates._replace(tags=np.arange(len(tags)))
        for place, s in enumerate(self._places.tolist()):
            q, solved = self._tracker.solve(moving.ends, s, self._targets.only(slice(place, place + 1)))
            steps, offsets = np.abs(q - moving.ends), moving.begins - q
            travels[moving.tags] += steps
            turning = joints.periodic & (steps > 0)
            low = np.where(turning, np.maximum(moving.low, robot.lower + offsets), moving.low)
            high = np.where(turning, np.minimum(moving.high, robot.upper + offsets), moving.high)
            moving = moving._replace(ends=q, low=low, high=high)
            moving = moving.only(solved & ((steps * joints.weights).max(axis=1) < _JUMP)).judged_in(self._space)
            if not len(moving.tags):
                return moving
        seconds = moving.seconds + least_times(robot, np.zeros(1), travels[moving.tags])
        moving = moving._replace(seconds=seconds, tags=tags[moving.tags])
        turns = np.ceil((moving.low - moving.begins) / math.tau), np.floor((moving.high - moving.begins) / math.tau)
        return moving.only(np.flatnonzero(((turns[0] <= turns[1]) | ~joints.periodic).all(axis=1)))
