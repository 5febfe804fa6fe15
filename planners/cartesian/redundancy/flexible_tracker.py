"""Tracking a path whose poses have several goals each, or whose angles give way."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cspace.validation.validator import MotionValidator
from planners.cartesian.frames import between, turns_between
from planners.cartesian.tool_path import CartesianPath
from planners.cartesian.tracker import ITERATIONS, MAX_STEP, MIN_LENGTH, NODE_ROOM, Nodes, Tracker
from planners.goals.tolerances import WIDE_ANGLE
from planners.inverse_kinematics.all_of_solver import solved_together
from planners.inverse_kinematics.damped_least_squares import FULL, MAX_ITERATIONS
from planners.inverse_kinematics.solver import IkSolver
from planners.inverse_kinematics.targets import Targets
from robots.model.robot import Robot, kinematics_of
from robots.values import BoolArray, FloatArray

# The fraction of a node's room that a tilt may use.
_TILT_ROOM = 0.98
# A search's candidates take turns at giving back so many radians of their tilt.
_GIVEN_BACK = np.array([0.0, 0.015, 0.0, 0.05, 0.15])
# How far, in radians, the joints of a solution are scattered to find tilted ones.
_SCATTERS = np.array([0.0, 0.03, 0.06, 0.12, 0.25])


def tracker_for(robot: Robot, path: CartesianPath, tilts: bool = False) -> Tracker:
    """The plain one may stop anywhere within wide tolerances, unless it starts close to a solution."""
    return FlexibleTracker(robot, path, tilts) if path.table.others or may_tilt(path) else Tracker(robot, path)


def may_tilt(path: CartesianPath) -> bool:
    if not path.table.others and path.table.tolerances[:, 1].max() < WIDE_ANGLE:
        return False
    return any((_tilt_room(own, path.knots[:-1], path) > WIDE_ANGLE / 2).any() for own in (path, *path.others))


def _tilt_room(own: CartesianPath, s: FloatArray, path: CartesianPath) -> FloatArray:
    """In radians: what both the poses' tolerances and the path's deviation allow."""
    rows, angles = path.segment_at(s), own.table.tolerances[:, 1]
    return _TILT_ROOM * NODE_ROOM * np.min([own.deviations[rows, 1], angles[rows], angles[rows + 1]], axis=0)


class FlexibleTracker(Tracker):
    """If it `tilts`, a configuration keeps whatever tilt it has within the tolerances, as it does a spare joint."""

    def __init__(self, robot: Robot, path: CartesianPath, tilts: bool = False) -> None:
        super().__init__(robot, path)
        self._tilts, self._paths = tilts, (path, *path.others)
        self._others = [IkSolver(robot, own.goal_at(0.0)) for own in path.others]
        self.active = np.any([one.active for one in (self.solver, *self._others)], axis=0)

    def reached(
        self, solver: IkSolver, seeds: FloatArray, s: FloatArray, targets: Targets, iterations: int = ITERATIONS
    ) -> tuple[FloatArray, FloatArray]:
        """Where another goal misses by more of its own tolerance, the errors are that much of the first goal's."""
        path, s = self.path, np.broadcast_to(s, len(seeds))
        targets = targets.only(np.arange(len(seeds)) % max(len(targets.modes), 1))
        every, solvers = [targets, *(own.at(s, path.knots) for own in path.others)], [solver, *self._others]
        if self._tilts and iterations:
            tilted = [self._tilted(own, one, seeds, s, 0.0) for own, one in zip(self._paths, every, strict=True)]
            seeds, iterations = solved_together(solvers, seeds, tilted, iterations)[0], 0
        q, errors = solved_together(solvers, seeds, every, iterations)
        rooms = NODE_ROOM * np.array([own.deviations[path.segment_at(s)] for own in self._paths])
        if solver is not self.solver and len(s):
            pose = path.pose_nearest(float(s[0]))
            rooms = np.minimum(rooms, np.array([own.table.tolerances[pose] for own in self._paths])[:, None])
        return q, (errors / rooms).max(axis=0) * rooms[0]

    def solve(self, seeds: FloatArray, s: float, target: Targets) -> tuple[FloatArray, BoolArray]:
        if self._tilts:
            seeds = self.given_back(seeds, np.full(len(seeds), s), np.resize(_GIVEN_BACK, len(seeds)))[0]
        return super().solve(seeds, s, target)

    def given_back(self, q: FloatArray, s: FloatArray, back: FloatArray) -> tuple[FloatArray, BoolArray]:
        """Each row moved to the path with so many radians less of its tilt; and whether it got there exactly."""
        tilted = [self._tilted(own, own.at(s, self.path.knots), q, s, back) for own in self._paths]
        q, errors = solved_together([self.solver, *self._others], q, tilted, ITERATIONS)
        least = np.array(
            [np.minimum(own.table.tolerances.min(axis=0), own.deviations.min(axis=0)) for own in self._paths]
        )
        return q, (errors <= (1 - _TILT_ROOM) * least[:, None]).all(axis=(0, 2))

    def spent(self, q: FloatArray, s: FloatArray | float) -> FloatArray | float:
        places = np.full(len(q), s)
        return sum(np.square(self._tilt(own, own.at(places, self.path.knots), q)).sum(axis=1) for own in self._paths)

    def _tilt(self, own: CartesianPath, targets: Targets, q: FloatArray) -> FloatArray:
        frames = kinematics_of(self.robot).link_frame(q, own.table.link)[:, :3]
        return turns_between(targets, Targets(frames, np.full(len(q), FULL)), own.table.axis)

    def _tilted(
        self, own: CartesianPath, targets: Targets, q: FloatArray, s: FloatArray, back: FloatArray | float
    ) -> Targets:
        """The targets, each with the tilt of its row, less some radians, as far as there is room for it."""
        turns = self._tilt(own, targets, q)
        angles = np.linalg.norm(turns, axis=1)
        kept = np.clip(angles - back, 0.0, _tilt_room(own, s, self.path)) / np.maximum(angles, 1e-300)
        return Targets(between(targets.frames, targets.frames[..., 3], turns, kept), targets.modes)

    def solutions(
        self, near: FloatArray, s: float, attempts: int, seed: int, free_in: MotionValidator | None = None
    ) -> FloatArray:
        """Each starts from a solution of the first goal."""
        seeds = super().solutions(near, s, attempts, seed)
        spreads = np.resize(_SCATTERS, (len(seeds), 1)) * self._tilts * self.solver.active
        spreads = spreads + (self.active & ~self.solver.active) * (np.arange(len(seeds)) > 0)[:, None]
        seeds = seeds + spreads / self.weights * np.random.default_rng(seed).normal(size=seeds.shape)
        (solver, tolerances), place = self._solver_at(s), np.array([s])
        q, errors = self.reached(solver, seeds, place, self.path.at(place), MAX_ITERATIONS)
        q = q[(errors <= tolerances).all(axis=1)]
        return q[free_in.are_free(q)] if free_in and len(q) else q

    def track(
        self,
        start: FloatArray,
        places: FloatArray,
        check_time: Callable[[], None] = lambda: None,
        drift: Callable[[FloatArray], FloatArray] = np.zeros_like,
    ) -> Nodes:
        """`drift` gives the rate along the path at which the spare joints would move, from each configuration."""
        s, q, ahead = [float(places[0])], [start], places[:0:-1].tolist()
        while ahead:
            check_time()
            seed = q[-1] + drift(q[-1]) * (ahead[-1] - s[-1])
            (found,), (solved,) = super().solve(seed[None], ahead[-1], self.path.at(np.array(ahead[-1:])))
            if solved and self.sizes(found - q[-1]) <= MAX_STEP:
                s.append(ahead.pop())
                q.append(found)
            elif ahead[-1] - s[-1] > MIN_LENGTH:
                ahead.append((ahead[-1] + s[-1]) / 2)
            else:
                break
        return Nodes(np.array(s), np.array(q))
