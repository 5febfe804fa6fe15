"""A free move among moving obstacles: a tree of safe intervals (Phillips and Likhachev, 2011), grown at random.

A node is a pose at which the arm is at rest, from its arrival until something reaches it. An edge is a proven move
among the obstacles that stand still, and sets off at the first time from which it is clear of the others.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cspace.moving.traffic import Traffic
from cspace.space import validator_of
from cspace.validation.reliefs import no_nearer
from cspace.validation.violations import Violation
from planners.errors import NoRouteError, PlanningError
from planners.goals.active_joints import moving
from planners.goals.deadline import unless_refused
from planners.programs.free_move import free_move
from planners.programs.options import Options
from planners.search.idle_branches import idle_branches
from robots.model.robot import joint_space_of
from robots.trajectory.editing import at_rest, lasting
from robots.trajectory.trajectory import Trajectory, joined
from robots.values import FloatArray

# The seconds of waiting that are tried: every 20 ms at first, and more widely spaced later.
DELAYS = np.append(0.0, np.cumsum(0.02 * 1.01 ** np.arange(900)))
# The poses that are tried at an effort of 1: at most, and after a way has been found that is not a prompt one. They
# were chosen on benchmarks/courses.py.
TRIES, _TRIES_TO_IMPROVE = 4000, 60
# Until so many have failed, an arm or a branch that starts at its goal stays still.
_TRIES_WITH_BRANCHES_STILL = 100
# A way is prompt if it takes no more than this many times as long as the move would with nothing in its way.
_PROMPT = 1.6
# A way that leaves the arm less time to rest than it should have counts as so many seconds later.
_NO_REST = 30.0
# The least and the greatest spread of a new pose, in radians.
_SPREADS = math.log(0.05), math.log(1.2)
# In seconds. No shorter wait is put in, and the arm leaves a pose this long before something reaches it.
_INSTANT, _IN_TIME = 1e-9, 1e-4


class Ahead(NamedTuple):
    """A motion that is to be played as it is, and what moves around it."""

    traffic: Traffic
    motion: Trajectory


def first_start(motions: Sequence[Ahead], starts: FloatArray) -> int | None:
    """The first of the `starts` from which the motions are free, one after the other."""
    offsets = np.cumsum([0.0, *(one.motion.duration for one in motions)])
    index, agreed, turn = 0, 0, 0
    while agreed < len(motions):
        traffic, motion = motions[turn]
        if (later := traffic.first_free(motion, starts[index:] + offsets[turn])) is None:
            return None
        index, agreed, turn = index + later, 1 if later else agreed + 1, (turn + 1) % len(motions)
    return index if len(starts) else None


def first_fault(motions: Sequence[Ahead], start: float) -> Violation | None:
    for traffic, motion in motions:
        if fault := traffic.first_violation(motion, start):
            return fault
        start += motion.duration
    return None


class _Node(NamedTuple):
    q: FloatArray
    arrival: float
    until: float
    # The moves and waits that lead to it.
    way: tuple[Trajectory, ...]


@dataclass
class Transit:
    """From rest at the start of `direct` at time `t` to its end, at a time from which the motions `ahead` are free.

    If it can, the arm arrives so that it may then stand for `rest` seconds after those. With an `arrival`, it is
    there at just that time. With no `tries`, it only waits.
    """

    traffic: Traffic
    t: float
    direct: Trajectory
    options: Options
    ahead: Sequence[Ahead] = ()
    rest: float = 0.0
    arrival: float | None = None
    tries: int = TRIES

    def planned(self) -> Trajectory:
        """It is proven among the obstacles that stand still, and has been swept among the others."""
        root = self._node(self.direct.start, self.t, ())
        if root.until < self.t - _IN_TIME / 2:
            fault = self.traffic.first_to_reach(root.q, self.t)
            raise PlanningError(f"the start is not free: {fault}", root.q, cause=fault)
        best = self._finish(root, self.direct)
        if best is None or best[0] > self._prompt:
            self._require_an_arrival()
            best = self._searched(root, best)
        if best is None:
            fault = first_fault([Ahead(self.traffic, self.direct), *self.ahead], self.t)
            fault = fault or self.traffic.first_to_reach(root.q, self.t)
            cannot_wait = f"; the arm can wait only until {root.until:.3f} s" * (root.until < math.inf)
            what = "no way was found in time; one may still exist, and more effort= looks further"
            message = f"{what if self.tries else 'no wait gets this motion clear'}. With no wait: {fault}{cannot_wait}"
            raise NoRouteError(message, root.q, cause=fault)
        return joined(best[1])

    @property
    def _prompt(self) -> float:
        return self.t + _PROMPT * self.direct.duration + _INSTANT if self.arrival is None else math.inf

    def _node(self, q: FloatArray, arrival: float, way: tuple[Trajectory, ...]) -> _Node:
        reached = self.traffic.first_to_reach(q, arrival)
        return _Node(q, arrival, reached.time - _IN_TIME if reached else math.inf, way)

    def _departures(self, since: float, until: float) -> FloatArray:
        """Once nothing moves any more, a longer wait changes nothing."""
        last = max(min(until, self.traffic.horizon + _IN_TIME), since)
        return np.append(since + DELAYS[: DELAYS.searchsorted(last - since)], last)

    def _require_an_arrival(self) -> None:
        there = [Ahead(self.traffic, self.traffic.standing(self.direct.end)), *self.ahead]
        soonest = self.t + self.direct.duration
        times = self._departures(soonest, math.inf) if self.arrival is None else np.array([self.arrival])
        if first_start(there, times) is None:
            fault = first_fault(there, float(times[0]))
            what = "what must follow it with no wait" if fault and fault.time > times[0] else "its goal"
            when = "at any time that the arm can be there" if self.arrival is None else "in time"
            raise NoRouteError(f"{what} is not free {when}; at the soonest, {fault}", self.direct.end, cause=fault)

    def _finish(self, node: _Node, move: Trajectory) -> tuple[float, tuple[Trajectory, ...]] | None:
        """When the arm gets to the goal by this last move, with what that is charged; and its whole way."""
        if self.arrival is not None:
            return self._finish_on_time(node, move, self.arrival)
        motions, starts = [Ahead(self.traffic, move), *self.ahead], self._departures(node.arrival, node.until)
        if (index := first_start(motions, starts)) is None:
            return None
        traffic, last = motions[-1]
        resting = [*motions, Ahead(traffic, traffic.standing(last.end, self.rest))]
        later = first_start(resting, starts[index:]) if self.rest else 0
        start = float(starts[index + (later or 0)])
        return start + move.duration + _NO_REST * (later is None), _waiting(node, start, move)

    def _finish_on_time(
        self, node: _Node, move: Trajectory, arrival: float
    ) -> tuple[float, tuple[Trajectory, ...]] | None:
        if (latest := min(arrival - move.duration, node.until)) < node.arrival:
            return None
        starts = np.linspace(latest, node.arrival, 16)
        if (index := self.traffic.first_free(move, starts)) is None:
            return None
        there, way = float(starts[index]) + move.duration, _waiting(node, float(starts[index]), move)
        if arrival - there < _INSTANT:
            return arrival, way
        stay = lasting(at_rest(move, move.duration), arrival - there)
        return None if self.traffic.first_free(stay, np.array([there])) is None else (arrival, (*way, stay))

    def _searched(
        self, root: _Node, best: tuple[float, tuple[Trajectory, ...]] | None
    ) -> tuple[float, tuple[Trajectory, ...]] | None:
        options, direct, space = self.options, self.direct, self.traffic.still
        robot = moving(space, options.joints).robot if options.joints else space.robot
        joints, random, nodes = joint_space_of(robot), np.random.default_rng(options.seed), [root]
        scales = joints.active * np.minimum(np.ptp(joints.finite_range, axis=0) / math.pi, 1.0)
        idle = idle_branches(robot, np.array([direct.start, direct.end]))
        busy = scales * ~np.any([np.zeros_like(joints.active), *idle], axis=0)
        edges = validator_of(no_nearer(space, [direct.start]))
        left, tried = round(self.tries * options.effort), 0
        while left > 0 and (best is None or best[0] > self._prompt):
            left = min(left, round(_TRIES_TO_IMPROVE * options.effort)) - 1 if best else left - 1
            options.deadline.check("no way among the moving obstacles was settled on; one may still exist")
            # Of a few nodes, the one that is safe for longest has the most departures to choose from.
            picked = random.integers(len(nodes), size=random.integers(1, 5)).tolist()
            node = root if random.random() < 0.15 else max((nodes[row] for row in picked), key=lambda one: one.until)
            towards = direct.at(direct.duration * min(1.3 * random.random(), 1.0))
            q = node.q + (towards - node.q) * random.random() ** 0.5 * (random.random() < 0.7)
            may_move = busy if busy.any() and (best or tried < _TRIES_WITH_BRANCHES_STILL) else scales
            tried += 1
            q += may_move * random.normal(size=len(q)) * math.exp(random.uniform(*_SPREADS)) * (random.random() < 0.9)
            q = np.where(scales > 0, q.clip(robot.lower, robot.upper), q)
            if not edges.are_edges_free(node.q[None], q[None])[0] or not validator_of(space).are_free(q[None])[0]:
                continue
            with unless_refused():
                move, starts = free_move(space, node.q, q, options), self._departures(node.arrival, node.until)
                # A later start may reach another of the pose's safe intervals.
                starts = starts[random.integers(len(starts)) if random.random() < 0.3 else 0 :]
                limit = (best[0] if best else math.inf) if self.arrival is None else self.arrival
                starts = starts[starts + move.duration < limit]
                if (index := self.traffic.first_free(move, starts)) is None:
                    continue
                start = float(starts[index])
                nodes.append(node := self._node(move.end, start + move.duration, _waiting(node, start, move)))
                found = self._finish(node, free_move(space, node.q, direct.end, options))
                best = found if found and (best is None or found[0] < best[0]) else best
        return best


def _waiting(node: _Node, start: float, move: Trajectory) -> tuple[Trajectory, ...]:
    wait = [lasting(at_rest(move, 0.0), start - node.arrival)] if start - node.arrival > _INSTANT else []
    return (*node.way, *wait, move)
