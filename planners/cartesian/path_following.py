"""From a tool path to proven motions: search, fit, time and prove, with a wider search after each failure."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from cspace.space import Space, validator_of, without_pairs
from cspace.validation.efforts import plainly_within_efforts
from cspace.validation.reliefs import no_nearer, safety_fault
from cspace.validation.violations import NotProvenError, Violation
from planners.cartesian.close_ends import proven_between_close_ends, resting_at
from planners.cartesian.deviation import first_stray
from planners.cartesian.fitting import fitted, too_far
from planners.cartesian.layer_search import LayerSearch, layer_places
from planners.cartesian.pacing import Paced, paced, share_for_fit
from planners.cartesian.redundancy.easing import eased, is_cramped
from planners.cartesian.redundancy.flexible_tracker import FlexibleTracker, may_tilt
from planners.cartesian.redundancy.untilting import untilted
from planners.cartesian.tool_path import CartesianPath
from planners.cartesian.tracker import DeadEndError, Nodes, Tracker
from planners.errors import PlanningTimeoutError
from planners.goals.deadline import Deadline
from robots.errors import Cause
from robots.model.limits import RATES
from robots.trajectory.trajectory import from_pieces
from robots.values import FloatArray

# Each search in turn: how many solutions a layer keeps, and how many metres apart the layers are.
_SEARCHES = ((16, 0.05), (48, 0.025), (160, 0.014), (512, 0.008))
_GREEDY_SPACING = 0.03
# A speed that this many ways along the path cannot keep is given up.
_MAX_TOO_SLOW = 3
# A curve that is not free is fitted again within this fraction of the deviation, and mended at most so many times.
_CLOSER, _MAX_REPAIRS = 0.1, 6
# The first few nearly always find a free posture.
_FIRST_ATTEMPTS, _ATTEMPTS_AT_A_STOP = 8, 64


@dataclass
class PathFollower:
    """With `is_free_start` the path may begin in any posture; `start` is then the one to prefer."""

    space: Space
    path: CartesianPath
    start: FloatArray
    deadline: Deadline
    is_free_start: bool = False
    seed: int = 0
    # Whether the arm stands at `start`. If not, nothing excuses a first pose inside a safety distance.
    is_at_start: bool = True

    def __post_init__(self) -> None:
        kind = FlexibleTracker if self.path.table.others else Tracker
        self._tracker, self._failures = kind(self.space.robot, self.path), list[DeadEndError]()

    def greedily(self, eases: bool = False) -> list[Paced]:
        """With no search: each pose is solved from the last."""
        nodes = self._tracker.track(self.start, layer_places(self.path, _GREEDY_SPACING), self._check_time)
        return (eases and self._eased(nodes)) or self._if_free(nodes)

    def _eased(self, nodes: Nodes) -> list[Paced] | None:
        """With the spare joints keeping the arm less cramped than these nodes do, if that can be done."""
        if is_cramped(self._tracker, nodes, self.is_free_start):
            with suppress(DeadEndError):
                places = layer_places(self.path, _GREEDY_SPACING)
                found = eased(self._tracker, nodes, places, self.is_free_start, self._check_time)
                return self._if_free(found) if found else None
        return None

    def _if_free(self, nodes: Nodes) -> list[Paced]:
        is_stuck = nodes.s[-1] < self.path.length
        if not is_stuck and validator_of(self.space).are_free(nodes.q).all():
            return self._proven(nodes)
        space = self._with_close_pairs(nodes.q[:1] if is_stuck else nodes.q[nodes.s.searchsorted(self.path.stops)])
        if is_stuck or not validator_of(space).are_free(nodes.q).all():
            raise self._tracker.dead_end(space, nodes)
        return self._proven(nodes)

    def motions(self) -> Iterator[list[Paced]]:
        """Ways along the path, each a proven motion for each stretch between two stops; and then a `DeadEndError`."""
        if not self.is_free_start:
            yield from self._attempt(lambda: self.greedily(eases=True))
        space = self._searched_space()
        if may_tilt(self.path):
            # The tolerances are spent only where that must be, and rather than any of a margin.
            yield from self._searches(self.space, _SEARCHES[:2], False)
            exact, self._tracker = self._tracker, FlexibleTracker(space.robot, self.path, True)
            self._failures.clear()
            yield from self._searches(self._searched_space(), _SEARCHES[1:], True)
            self._tracker = exact
        yield from self._searches(space, _SEARCHES, False)
        if self._failures:
            raise self._best_failure()

    def _searches(self, space: Space, searches: Iterable[tuple[int, float]], tilts: bool) -> Iterator[list[Paced]]:
        search = LayerSearch(space, self.path, self.start, self.is_free_start, self.seed, tilts)

        def way(width: int, spacing: float) -> list[Paced]:
            nodes = search.search(self._places(spacing), width, self._check_time)
            if tilts and isinstance(self._tracker, FlexibleTracker):
                nodes = untilted(self._tracker, validator_of(space), nodes, self.is_free_start)
            return (not tilts and self._eased(nodes)) or self._proven(nodes, search)

        for width, spacing in searches:
            too_slow = sum(failure.cause.kind == "tool speed" for failure in self._failures)
            if too_slow >= _MAX_TOO_SLOW or (self._failures and not too_slow and self._is_hopeless(search)):
                break
            yield from self._attempt(partial(way, width, spacing))

    def _attempt(self, way: Callable[[], list[Paced]]) -> Iterator[list[Paced]]:
        try:
            motions = way()
        except DeadEndError as failure:
            self._failures.append(failure)
        else:
            yield motions

    def _best_failure(self) -> DeadEndError:
        """One that is only too slow has got to the end. Of those that got about as far, the first is plainest."""
        if too_slow := [failure for failure in self._failures if failure.cause.kind == "tool speed"]:
            return max(too_slow, key=lambda failure: failure.cause.limit or 0.0)
        furthest = max(failure.s for failure in self._failures)
        return next(failure for failure in self._failures if failure.s >= furthest - self.path.deviations[0, 0])

    def _is_hopeless(self, search: LayerSearch) -> bool:
        """Whether the path runs into something that stops every posture, just past the furthest failure."""
        s = self._best_failure().s
        places = [min(s + ahead, self.path.length) for ahead in (0.002, 0.01)]
        return any(map(search.is_hopeless, places + [0.0] * (self.is_free_start and not s)))

    def _places(self, spacing: float) -> FloatArray:
        """Whatever stopped an earlier curve between two layers is now seen by a layer of its own."""
        layers = layer_places(self.path, spacing)
        places = np.array([failure.s + spacing / 8 for failure in self._failures])
        gaps = np.abs(places[:, None] - layers).min(axis=1, initial=np.inf)
        return np.union1d(layers, places[(places < self.path.length) & (gaps > spacing / 10)])

    def _check_time(self) -> None:
        if self.deadline.left <= 0:
            best = self._best_failure() if self._failures else None
            so_far = f" The furthest try stopped at {self.path.place(best.s)}: {best.cause.message}." if best else ""
            raise PlanningTimeoutError(
                f"no way along the path was found in {self.deadline.seconds:g} s; one may still exist.{so_far} "
                "Allow a longer timeout",
                cause=Cause("timeout", limit=self.deadline.seconds),
            )

    def _searched_space(self) -> Space:
        """A pair that is too close wherever the tool stops may be as close anywhere. The proof is stricter."""
        validator, tracker = validator_of(self.space), self._tracker
        poses = [] if self.is_free_start else [self.start]
        for s in self.path.stops[len(poses) :]:
            if len(tracker.solutions(self.start, s, _FIRST_ATTEMPTS, self.seed, validator)):
                continue
            q = tracker.solutions(self.start, s, _ATTEMPTS_AT_A_STOP, self.seed)
            if len(q) and not validator.are_free(q).any():
                poses.append(q[np.lexsort((validator.count_contacts(q), validator.are_touching(q)))[0]])
        return self._with_close_pairs(poses)

    def _with_close_pairs(self, poses: list[FloatArray] | FloatArray) -> Space:
        own = validator_of(self.space)
        poses = [q for q in poses if not own.are_free(q[None])[0]]
        resting = [check for q in poses for check in resting_at(self.space, q)]
        return without_pairs(no_nearer(self.space, poses), resting)

    def _proven(self, nodes: Nodes, search: LayerSearch | None = None) -> list[Paced]:
        # The arm is not there yet, so the first pose is a goal.
        since = self.start if self.is_at_start else None
        if self.is_free_start and (fault := safety_fault(self.space, nodes.q[0], since)):
            raise DeadEndError(0.0, fault, nodes.q[0])
        stops = nodes.s.searchsorted(self.path.stops) if self.path.length else [0, 0]
        return [
            self._stretch(Nodes(nodes.s[first : last + 1], nodes.q[first : last + 1]), search)
            for first, last in itertools.pairwise(stops)
        ]

    def _stretch(self, nodes: Nodes, search: LayerSearch | None) -> Paced:
        """Where the curve between free nodes is not free, it is fitted more closely, and moved by a further node."""
        fraction = 1.0
        for _ in range(_MAX_REPAIRS + 1):
            for motion in self._timed(nodes, fraction):
                self._check_time()
                try:
                    self._require_on_path(motion)
                    return motion._replace(curve=proven_between_close_ends(self.space, motion.curve))
                except NotProvenError as error:
                    refusal = error
                if plainly_within_efforts(validator_of(self.space), motion.curve):
                    break
            first = refusal.violations()[0]
            s, q = float(np.interp(first.time, motion.times, motion.s)), refusal.pose_at(first.time)
            repaired = search and self._repaired(nodes, motion, first.time, search)
            if not repaired and fraction < 1:
                break
            nodes, fraction = repaired or nodes, _CLOSER
        raise DeadEndError(s, first, q)

    def _require_on_path(self, motion: Paced) -> None:
        time = first_stray(self.space.robot, self.path, motion.curve, motion.s[0])
        if time is not None:
            allowed = float(self.path.deviations_at(np.interp([time], motion.times, motion.s))[0, 0])
            fault = Violation.at(time, too_far(self.path, allowed))
            raise NotProvenError([fault].copy, iter(()), motion.curve.at)

    def _timed(self, nodes: Nodes, fraction: float) -> Iterable[Paced]:
        robot = self.space.robot
        if (nodes.q != nodes.q[0]).any():
            fit, used = fitted(self._tracker, nodes, min(fraction, share_for_fit(self.path, nodes.s)))
            self._check_time()
            return paced(self.space, self.path, fit, used)
        still = from_pieces(robot.joint_names, np.zeros(2), nodes.q[None, :1].copy(), nodes.q[0].copy(), RATES)
        return [Paced(still, np.zeros(2), nodes.s[[0, -1]])]

    def _repaired(self, nodes: Nodes, motion: Paced, time: float, search: LayerSearch) -> Nodes | None:
        """With a free node half way between the two that the curve is blocked between."""
        after = int(np.clip(nodes.s.searchsorted(np.interp(time, motion.times, motion.s)), 1, len(nodes.s) - 1))
        s = float(nodes.s[after - 1 : after + 1].mean())
        q = search.cleared(motion.curve.at(np.interp(s, motion.s, motion.times)), s)
        if q is None or not nodes.s[after - 1] < s < nodes.s[after]:
            return None
        return Nodes(np.insert(nodes.s, after, s), np.insert(nodes.q, after, q, axis=0))
