"""Simulated runs with a `Replanner`, while a ball moves at random and is reported 30 times a second."""

import argparse
import functools
import sys

import numpy as np

import cspace
import planners
import robots
from benchmarks.tally import tally
from robots.control.loop import SimulatedClock
from robots.model.robot import joint_space_of
from robots.values import FloatArray

ARMS = ("so101", "panda", "ur5e")
_RATE, _UPDATE_RATE, _MARGIN = 100, 30, 0.01


class _World:
    """A guard that moves the ball, tells the replanner, and notes each update's inevitable contacts."""

    def __init__(self, empty: cspace.Space, motion: robots.Trajectory, random: np.random.Generator) -> None:
        self._empty, self._random, robot = empty, random, empty.robot
        self._size = float(np.linalg.norm(robot.fk(joint_space_of(robot).zero()).position))
        self._aim = robot.fk(motion.at(motion.duration * random.uniform(0.3, 1))).position
        self._place, self._velocity = self._aim + random.normal(size=3) * self._size / 3, np.zeros(3)
        self._radius, self._ticks = self._size * random.uniform(0.03, 0.1), 0
        self.replanner = planners.Replanner(empty, motion, resume_within=random.choice([0, 1]))
        # For each update: the number of the last command before it, its space, and whether braking at once was free.
        self.updates: list[tuple[int, cspace.Space, bool]] = []

    def __call__(self, trajectory: robots.Trajectory, t: float, /) -> robots.Trajectory | None:
        if len(self.updates) <= self._ticks * _UPDATE_RATE / _RATE:
            self._velocity += (self._aim - self._place) * 0.1 + self._random.normal(size=3) * self._size * 0.05
            self._place = self._place + self._velocity / _UPDATE_RATE
            if self._random.random() < 0.02:
                self._place = self._aim + self._random.normal(size=3) * self._size / 4
            space = self._empty.with_scene({"ball": cspace.Sphere(self._radius, at=self._place)})
            stop = trajectory.braking(t, space.robot.max_acceleration).sample(4 * _RATE)[1]
            self.updates.append((self._ticks, space, bool(space.clearance(stop).min() > 0)))
            self.replanner.update(space)
        self._ticks += 1
        return self.replanner(trajectory, t)


def _free_pose(space: cspace.Space, random: np.random.Generator) -> FloatArray:
    poses = random.uniform(space.robot.lower.clip(-2), space.robot.upper.clip(max=2), (64, len(space.robot.lower)))
    return poses[space.is_free(poses).argmax()]


def run(robot: robots.Robot, seed: int) -> tuple[list[str], list[str]]:
    """How one run went, and what was wrong with it."""
    random, empty = np.random.default_rng(seed), cspace.Space(robot, margin=_MARGIN)
    speed = random.choice([1, 1, 0.5])
    motion = planners.plan(empty, _free_pose(empty, random), _free_pose(empty, random), speed=speed)
    world = _World(empty, motion, random)
    with robots.connect("sim", robot, start=motion.start, rate=_RATE) as driver:
        report = robots.execute(motion, driver, guard=world, clock=SimulatedClock())
    q, events = np.vstack([report.commanded[0], report.commanded, report.commanded[-1]]), world.replanner.events
    checks = {
        "it ended neither at the goal nor stopped": report.final_error < 1e-9 or events[-1] == "stopped",
        "past a position limit": ((q >= robot.lower - 1e-8) & (q <= robot.upper + 1e-8)).all(),
        "too fast": (np.abs(np.diff(q, axis=0)) * _RATE <= speed * robot.max_velocity * (1 + 1e-6)).all(),
        "accelerated too hard": (np.abs(np.diff(q, 2, axis=0)) * _RATE**2 <= robot.max_acceleration * (1 + 1e-6)).all(),
    }
    faults, inevitable = [fault for fault, holds in checks.items() if not holds], False
    ends = [first for first, _, _ in world.updates[1:]] + [len(report.commanded)]
    for (first, space, avoidable), last in zip(world.updates, ends, strict=True):
        inevitable |= not avoidable
        if avoidable and space.clearance(report.commanded[first : last + 1]).min() <= 0:
            faults.append(f"a contact after command {first}, which braking would have avoided")
    outcomes = ["at the goal" if report.completed else "stopped", *["replanned"] * ("replanned" in events)]
    return outcomes + ["the ball came within the stopping distance"] * inevitable, faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for each arm")
    parser.add_argument("--arms", nargs="+", default=ARMS)
    options, load = parser.parse_args(), functools.cache(robots.load)
    outcomes = "at the goal", "stopped", "replanned", "the ball came within the stopping distance"
    return tally(lambda name, seed: run(load(name), seed), options.arms, options.runs, outcomes)


if __name__ == "__main__":
    sys.exit(main())
