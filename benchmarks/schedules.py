"""Arms round one table: how long their schedule takes, what it costs, and whether it holds under random delays."""

import argparse
import itertools
import statistics
import sys
import time
import tracemalloc
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import coal
import numpy as np
import pinocchio

import cspace
import planners
import robots
from benchmarks.jobs import HOME
from robots import Pose, catalog
from robots.control.loop import SimulatedClock
from robots.values import FloatArray

MARGIN = 0.03
_CUP = 0.03, 0.12
# How many arms, how far their bases are from the middle, how often each goes there, and how many cells are drawn.
_CELLS = (2, 0.55, 4, 20), (2, 0.55, 40, 3), (4, 0.55, 4, 8), (4, 0.65, 4, 8), (4, 0.75, 4, 8), (8, 0.8, 4, 2)


def table(
    count: int, seed: int, visits: int = 4, radius: float = 0.55
) -> tuple[cspace.Space, dict[str, robots.Robot], dict[str, Any]]:
    """UR5es that face a spot between them. Each job goes there and back to a spot of its own, so many times."""
    random, arms, goals = np.random.default_rng(seed), {}, {}
    for number in range(count):
        name, base = f"arm{number}", Pose(rpy=(0, 0, 2 * np.pi * number / count)) @ Pose((-radius, 0, 0))
        cup = cspace.Cylinder(*_CUP, at=(0, 0, _CUP[1] / 2))
        arms[name] = robots.load("ur5e", base=base).with_tool(cup, tcp=(0, 0, _CUP[1]))
        own = (0, 0.5) if count <= 4 else (-0.5, 0.1)
        spots = [random.uniform(-0.12, 0.12, 2) + centre for centre in [(min(radius, 0.65), 0), own] * visits]
        goals[name] = [planners.PoseGoal((base @ Pose((*spot, 0.08))).position, direction=(0, 0, -1)) for spot in spots]
    scene = {"table": cspace.Box((4, 4, 0.04), at=(0, 0, -0.03))}
    space = cspace.Space(robots.combine(arms), scene, margins=dict.fromkeys(itertools.combinations(arms, 2), MARGIN))
    start = (1.3 if count <= 4 else 2.7, *HOME[1:]) * count
    return space, arms, {name: planners.plan_program(space, start, own, joints=name) for name, own in goals.items()}


class Unsteady(robots.Driver):
    """It trails its commands by a random delay. Now and then its slider moves, or it stalls."""

    simulated = True

    def __init__(self, robot: robots.Robot, start: FloatArray, clock: SimulatedClock, seed: Sequence[int]) -> None:
        self.robot, self._clock, self._random = robot, clock, np.random.default_rng(seed)
        self.rate = float(self._random.choice([40, 50, 62.5, 100, 125]))
        self._queue = deque([start] * (ticks := int(self._random.uniform(0, 0.15) * self.rate) + 1), ticks)
        self._slider, self._until, self._reads = 1.0, 0.0, itertools.count()
        # Each pose that it has really had, and from when.
        self.times, self.poses = [0.0], [start]

    def read(self) -> robots.State:
        if self._clock.now >= self._until:
            self._slider = self._random.choice([0.0, self._random.uniform(0.2, 1), 1.0], p=[0.15, 0.25, 0.6])
            self._until = self._clock.now + self._random.exponential(0.7)
        return robots.State(self.poses[-1], next(self._reads), speed_scaling=self._slider)

    def command(self, q: FloatArray) -> None:
        self._queue.append(q)
        self.times.append(self._clock.now)
        self.poses.append(self._queue[0])

    def hold(self) -> None:
        pass


class Gaps:
    """Between UR5es with cups, by pinocchio and coal."""

    def __init__(self) -> None:
        entry = catalog.find("ur5e")
        assert entry is not None
        self._model = pinocchio.buildModelFromUrdf(str(entry.urdf))
        folders = [str(entry.urdf.parent)]
        self._parts = pinocchio.buildGeomFromUrdf(
            self._model, str(entry.urdf), pinocchio.COLLISION, package_dirs=folders
        )
        flange = self._model.frames[self._model.getFrameId("tool0")]
        at = flange.placement * pinocchio.SE3(np.eye(3), np.array([0, 0, _CUP[1] / 2]))
        self._parts.addGeometryObject(pinocchio.GeometryObject("cup", flange.parentJoint, at, coal.Cylinder(*_CUP)))
        self._data, self._placed = self._model.createData(), pinocchio.GeometryData(self._parts)
        self._shapes = [part.geometry for part in self._parts.geometryObjects]
        for shape in self._shapes:
            shape.computeLocalAABB()

    def _frames(self, base: Pose, poses: FloatArray) -> FloatArray:
        frames = []
        for q in poses:
            pinocchio.updateGeometryPlacements(self._model, self._data, self._parts, self._placed, q)
            frames.append([placement.homogeneous for placement in self._placed.oMg])
        return base.matrix @ np.array(frames)

    def least(self, arms: Mapping[str, robots.Robot], poses: Mapping[str, FloatArray], horizon: float) -> float:
        """Over rows that are of one instant for all the arms."""
        frames = [self._frames(arms[name].base, own) for name, own in poses.items()]
        middles = np.array([[*shape.aabb_center, 1] for shape in self._shapes])
        radii, least = np.array([shape.aabb_radius for shape in self._shapes]), horizon
        request = coal.CollisionRequest()
        request.security_margin = horizon
        for first, second in itertools.combinations(frames, 2):
            here, there = (np.einsum("tpij,pj->tpi", own, middles) for own in (first, second))
            near = np.linalg.norm(here[:, :, None] - there[:, None], axis=3) - radii[:, None] - radii < horizon
            for row, a, b in np.argwhere(near).tolist():
                at = [coal.Transform3s(frame[:3, :3], frame[:3, 3]) for frame in (first[row, a], second[row, b])]
                pair = self._shapes[a], at[0], self._shapes[b], at[1]
                if coal.collide(*pair, request, coal.CollisionResult()):
                    least = min(least, coal.distance(*pair, coal.DistanceRequest(), coal.DistanceResult()))
        return least


def unsteady_run(
    schedule: planners.Schedule, arms: Mapping[str, robots.Robot], seed: int, gaps: Gaps
) -> tuple[bool, float]:
    """Whether it was completed, and the least gap between two arms at any command."""
    clock, starts = SimulatedClock(), np.split(schedule.trajectory.start, len(arms))
    drivers = {name: Unsteady(arms[name], starts[k], clock, (seed, k)) for k, name in enumerate(arms)}

    class TooLong:
        def is_set(self) -> bool:
            return clock.now > 20 * schedule.duration + 20

    report = planners.run_program(schedule, drivers, clock=clock, stop=TooLong())
    times = np.unique(np.concatenate([driver.times for driver in drivers.values()]))
    poses = {name: np.array(own.poses)[np.searchsorted(own.times, times, "right") - 1] for name, own in drivers.items()}
    is_new = np.append(True, np.diff(np.hstack(list(poses.values())), axis=0).any(axis=1))
    return report.completed, gaps.least(arms, {name: own[is_new] for name, own in poses.items()}, MARGIN + 0.01)


def _timed(count: int, seed: int, visits: int, radius: float) -> tuple[float, ...]:
    space, _, jobs = table(count, seed, visits, radius)
    began = time.perf_counter()
    schedule = planners.coordinate(space, jobs)
    seconds = time.perf_counter() - began
    tracemalloc.start()
    planners.coordinate(space, jobs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    in_turn = sum(job.trajectory.duration for job in jobs.values())
    return in_turn, schedule.duration, len(schedule.interlocks), 1000 * seconds, peak / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, help="make so many runs under random delays, in place of the table")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first run")
    options = parser.parse_args()
    if options.runs:
        gaps, results = Gaps(), []
        for seed in range(options.first, options.first + options.runs):
            if seed % 10 == 0 or not results:
                space, arms, jobs = table((2, 2, 2, 3, 4)[seed // 10 % 5], seed, 2 if seed % 50 < 10 else 1)
                schedule = planners.coordinate(space, jobs)
            results.append(unsteady_run(schedule, arms, seed, gaps))
            if not results[-1][0] or results[-1][1] < MARGIN:
                print(f"run {seed}: {results[-1]}", file=sys.stderr)
        completed, least = sum(done for done, _ in results), min(gap for _, gap in results)
        print(f"{completed} of {len(results)} runs were completed. The least gap was {1000 * least:.2f} mm.")
        return int(completed < len(results) or least < MARGIN)
    _timed(2, 0, 1, 0.55)
    print(
        "| Arms | Radius (m) | Moves | In turn (s) | Schedule (s) | Longest | Interlocks | Takes (ms) | Memory (MB) |"
    )
    print("|---" * 9 + "|")
    for count, radius, visits, seeds in _CELLS:
        rows = [_timed(count, seed, visits, radius) for seed in range(100, 100 + seeds)]
        in_turn, duration, interlocks, taken, memory = map(statistics.median, zip(*rows, strict=True))
        times = f"{in_turn:.1f} | {duration:.1f} | {max(row[1] for row in rows):.1f}"
        print(f"| {count} | {radius} | {2 * visits} | {times} | {interlocks:.0f} | {taken:.0f} | {memory:.0f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
