"""Simulated jobs of free moves, a seam and a pick, with a `Replanner`, while a ball moves at random.

The commands that the arm was sent are judged by pinocchio and by their differences, with nothing from the planners.
"""

import argparse
import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pinocchio

import cspace
import planners
import robots
from benchmarks.tally import tally
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from robots.values import FloatArray

HOMES = {"panda": (0, -0.3, 0, -2.0, 0, 1.7, 0.8, 0.04), "ur5e": (0.3, -1.57, 1.57, -1.57, -1.57, 0)}
_RATE, _TICKS_AN_UPDATE = 100, 10
# What a seam is asked for by default: metres, radians, and a fraction of its speed.
_DEVIATION, _ANGLE_DEVIATION, _SPEED_TOLERANCE = 0.001, 0.01, 0.01
# Efforts come from differences of the commands, which blur them.
_ROUNDING, _EFFORT_TOLERANCE = 1e-6, 0.01


@dataclass
class _Part:
    """A motion, and what was asked of it. It is to be on its `seam`, less `blend` metres at the start."""

    motion: robots.Trajectory
    pick: planners.PickPlan | None = None
    # Joint values to stand at in turn, each for so many seconds.
    stands: list[tuple[FloatArray, float]] = field(default_factory=list)
    seam: FloatArray | None = None
    tool_speed: float = 0.0
    blend: float = 0.0


class _Arm(SimDriver):
    """Notes each command. Like hardware, it takes only what is proven."""

    simulated = False
    commands: list[FloatArray]

    def command(self, q: FloatArray) -> None:
        self.commands.append(np.array(q))
        super().command(q)


class _Ball:
    """A guard that moves a ball about, mostly near where the tool will be, and tells the replanner."""

    def __init__(self, space: cspace.Space, replanner: planners.Replanner, random: np.random.Generator) -> None:
        self._space, self._replanner, self._random = space, replanner, random
        self._place, self._aim, self._velocity = np.array([0.0, 0.0, 2.0]), np.array([0.0, 0.0, 2.0]), np.zeros(3)
        self._radius, self._ticks, self._leaves = random.uniform(0.015, 0.04), 0, 0.0

    def __call__(self, trajectory: robots.Trajectory, t: float, /) -> robots.Trajectory | None:
        if self._ticks % _TICKS_AN_UPDATE == 0:
            self._move(trajectory, t)
            ball = cspace.Sphere(self._radius, at=self._place)
            self._replanner.update(self._space.with_scene(self._space.scene | {"ball": ball}))
        self._ticks += 1
        return self._replanner(trajectory, t)

    def _move(self, trajectory: robots.Trajectory, t: float) -> None:
        random = self._random
        if self._ticks >= self._leaves * _RATE:
            ahead = self._space.robot.fk(trajectory.at(random.uniform(t, min(t + 3, trajectory.duration)))).position
            self._aim = ahead + (random.normal(size=3) * 0.02 if random.random() < 0.6 else (0, 0, 1.5))
            self._place, self._velocity = self._aim + random.normal(size=3) * 0.02, np.zeros(3)
            self._leaves += random.uniform(0.2, 1.2)
        self._velocity += (self._aim - self._place) * 0.5 + random.normal(size=3) * 0.04
        self._place = self._place + self._velocity * _TICKS_AN_UPDATE / _RATE


def _down(position: FloatArray) -> robots.Pose:
    return robots.Pose(position, rpy=(np.pi, 0, 0))


def _free_moves(space: cspace.Space, home: FloatArray, random: np.random.Generator) -> _Part:
    aside, pause = home + np.eye(len(home))[0] * random.uniform(0.8, 1.5), random.choice([0, 0.2])
    options = {
        "profile": random.choice(["trapezoid", "jerk_limited", "minimum_jerk"]),
        "speed": random.choice([1, 0.6]),
    }
    motion = planners.plan(space, home, aside, **options)
    back = planners.plan(space, aside, (aside + home) / 2, **options)
    return _Part(motion.then(back, pause=pause), stands=[(aside, pause)])


def _seam(space: cspace.Space, start: FloatArray, random: np.random.Generator) -> _Part:
    """A line with a blend into it, an arc, or a closed tool path; and then a move away."""
    centre = random.uniform((0.42, -0.3, 0.12), (0.52, -0.1, 0.25))
    kind, tool_speed, size = random.integers(3), random.uniform(0.08, 0.15), random.uniform(0.025, 0.04)
    turn = np.linspace(0, 2 * np.pi if kind == 2 else np.pi, 61)
    points, blend = centre + size * np.column_stack([np.cos(turn), np.sin(turn), 0 * turn]), 0.0
    away = planners.PoseGoal(_down(centre + np.array([-0.05, 0.35, 0.15])))
    if kind == 2:
        motion = planners.follow_poses(space, start, [_down(point) for point in points], tool_speed=tool_speed)
        return _Part(motion.then(planners.plan(space, motion.end, away)), seam=points, tool_speed=tool_speed)
    if kind == 1:
        move = planners.Arc(points[30], _down(points[-1]), tool_speed=tool_speed)
    else:
        points, blend = np.linspace(centre, centre + np.array([0, 4 * size, 0]), 61), random.choice([0, 0.02])
        move = planners.Line(_down(points[-1]), tool_speed=tool_speed)
    waypoints = {"start": start, "strike": _down(points[0]), "end": move, "away": away}
    motion = planners.plan_through(space, waypoints, blend={"strike": blend})
    return _Part(motion, seam=points, tool_speed=tool_speed, blend=blend)


def _pick(space: cspace.Space, start: FloatArray, random: np.random.Generator) -> _Part:
    to = random.uniform((0.35, -0.35, 0.02), (0.5, -0.15, 0.02))
    job = planners.plan_pick(space, start, "cube", to=to, blend=random.choice([0, 0.02]))
    stands = [(job.steps[step].end, 0.0) for step in ("grasp", "lower")]
    return _Part(job.trajectory, job if random.random() < 0.5 else None, stands)


class _Judge:
    """Pinocchio's model of a bundled arm."""

    def __init__(self, name: str) -> None:
        self.robot = robots.load(name)
        urdf = Path(robots.__file__).parent / "catalog" / name / f"{name}.urdf"
        self._model = pinocchio.buildModelFromUrdf(str(urdf))
        self._data, self._tool = self._model.createData(), self._model.getFrameId(self.robot.tool, pinocchio.BODY)
        # The Panda's second finger mirrors its first.
        self._columns = np.arange(self._model.nq).clip(max=len(self.robot.joint_names) - 1)

    def limit_faults(self, part: _Part, commands: FloatArray) -> Iterator[str]:
        robot, q = self.robot, np.pad(commands, ((3, 3), (0, 0)), "edge")
        if part.pick and part.pick.grip_percent is not None:
            # `run_pick` squeezes the jaws, which is no part of a motion.
            q[:, -1] = q[0, -1]
        if ((q < robot.lower - _ROUNDING) | (q > robot.upper + _ROUNDING)).any():
            yield "past a position limit"
        limits = {"velocity": robot.max_velocity, "acceleration": robot.max_acceleration, "jerk": robot.max_jerk}
        for order, rate in enumerate(part.motion.limited, start=1):
            if (used := (np.abs(np.diff(q, order, axis=0)) * _RATE**order / limits[rate]).max()) > 1 + _ROUNDING:
                yield f"{used:.3f} times a limit on {rate}"
        q = q[:, self._columns]
        states = zip(q[1:-1], (q[2:] - q[:-2]) * _RATE / 2, np.diff(q, 2, axis=0) * _RATE**2, strict=True)
        efforts = np.array([pinocchio.rnea(self._model, self._data, *state).copy() for state in states])
        if (used := (np.abs(efforts) / robot.max_effort[self._columns]).max()) > 1 + _EFFORT_TOLERANCE:
            yield f"{used:.3f} times a limit on effort"

    def task_faults(self, part: _Part, commands: FloatArray) -> Iterator[str]:
        """For a run that says that it was completed."""
        arm = slice(None, -1) if self.robot.gripper else slice(None)
        for q, seconds in (*part.stands, (part.motion.end, 0.0)):
            # Between two commands, a joint that turns round at its limit goes this much further.
            there = (np.abs(commands - q) <= (1e-9 if seconds else self.robot.max_acceleration / _RATE**2))[:, arm]
            if there.all(axis=1).sum() < max(seconds * _RATE - 1, 1):
                yield f"it did not stand at {q.round(2)} for {seconds} s"
        if part.seam is not None:
            yield from self._seam_faults(part, part.seam, commands)

    def _seam_faults(self, part: _Part, seam: FloatArray, commands: FloatArray) -> Iterator[str]:
        frames = np.array([self._frame(q) for q in commands])
        tool, edges = frames[:, :3, 3], np.diff(seam, axis=0)
        offsets, lengths = tool[:, None] - seam[:-1], np.linalg.norm(edges, axis=1)
        shares = (np.einsum("nej,ej->ne", offsets, edges) / lengths**2).clip(0, 1)
        gaps = np.linalg.norm(offsets - shares[..., None] * edges, axis=2)
        angles = np.arccos(((np.einsum("nij,ij->n", frames[:, :3, :3], np.diag([1, -1, -1])) - 1) / 2).clip(-1, 1))
        on_seam = np.flatnonzero((gaps.min(axis=1) <= _DEVIATION) & (angles <= _ANGLE_DEVIATION))
        # One unbroken run of commands must stay on the seam, and pass every point of it.
        runs = np.split(on_seam, np.flatnonzero(np.diff(on_seam) > 1) + 1)
        run, needed = max(runs, key=len), np.cumsum(lengths) - lengths >= part.blend
        if not len(run) or gaps[run][:, needed].min(axis=0).max() > _DEVIATION + part.tool_speed / _RATE:
            yield "it left the seam, or left some of it out"
            return
        # The moves before and after may graze the seam. It lasts from leaving its start until first reaching its end.
        first, middle, last = np.linalg.norm(tool[run, None] - seam[[0, len(seam) // 2, -1]], axis=2).T
        half = int(middle.argmin())
        begins = np.flatnonzero(first[:half] <= part.blend + _DEVIATION).max(initial=0)
        ends = half + int(np.append(last[half:] <= _DEVIATION, True).argmax())
        speeds = np.linalg.norm(np.diff(tool[run[begins + 1 : ends]], axis=0), axis=1) * _RATE
        if abs(speeds.max() / part.tool_speed - 1) > _SPEED_TOLERANCE:
            yield f"a seam at up to {speeds.max():.4f} m/s, and not {part.tool_speed:.4f}"

    def _frame(self, q: FloatArray) -> FloatArray:
        pinocchio.forwardKinematics(self._model, self._data, q[self._columns])
        return pinocchio.updateFramePlacement(self._model, self._data, self._tool).homogeneous


_judge = functools.cache(_Judge)


def run(name: str, seed: int) -> tuple[list[str], list[str]]:
    """How one run went, and what was wrong with it. It ends at the first motion that is not completed."""
    judge, random, clock = _judge(name), np.random.default_rng(seed), SimulatedClock()
    cube = cspace.Box((0.04, 0.04, 0.04), at=random.uniform((0.4, 0.15, 0.02), (0.5, 0.3, 0.02)))
    space = cspace.Space(judge.robot, {"table": cspace.Box((0.5, 1, 0.02), at=(0.5, 0, -0.01)), "cube": cube})
    q, outcomes, faults = np.array(HOMES[name], np.float64), set[str](), list[str]()
    patience = random.choice([0, 3, 3, 3, 3, 3])
    for make in (_free_moves, _seam, _pick):
        try:
            part = make(space, q, random)
        except planners.PlanningError:
            # Now and then a seam is too fast for its bend, and another is drawn.
            part = make(space, q, random)
        # With time to spare for each search, a run does not depend on the machine's load.
        replanner = planners.Replanner(space, part.motion, timeout=0.25, resume_within=patience)
        ball = _Ball(space, replanner, random)
        with _Arm(judge.robot, start=q, rate=_RATE, object_percent=part.pick and part.pick.grip_percent) as arm:
            arm.commands = []
            if part.pick:
                hold = None if part.pick.grip_percent else lambda _: True
                completed = bool(planners.run_pick(part.pick, arm, hold=hold, guard=ball, clock=clock))
            else:
                completed = robots.execute(part.motion, arm, guard=ball, clock=clock).completed
        commands, q = np.array(arm.commands), part.motion.end
        faults += judge.limit_faults(part, commands)
        outcomes |= {"replanned", "resumed"}.intersection(replanner.events)
        if not completed:
            return ["stopped", *outcomes], faults
        faults += judge.task_faults(part, commands)
        outcomes |= {"seam done"} if part.seam is not None else set()
    return ["completed", *outcomes], faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="for each arm")
    parser.add_argument("--arms", nargs="+", default=list(HOMES), choices=list(HOMES))
    options = parser.parse_args()
    return tally(run, options.arms, options.runs, ("completed", "stopped", "seam done", "replanned", "resumed"))


if __name__ == "__main__":
    sys.exit(main())
