"""The problems and calls that `benchmarks.calls` times. They run on other checkouts too, so use public names."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import cspace
import planners
import robots
from robots.control.loop import SimulatedClock
from robots.values import cached_property

_LIMITS = {"max_velocity": 2, "max_acceleration": 5, "max_jerk": 500}
# The keywords of `robots.load`, and a pose above the table. Nothing was tuned on the last two.
ARMS: dict[str, tuple[dict[str, Any], tuple[float, ...]]] = {
    "panda": ({}, (0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04)),
    "xarm7": (_LIMITS, (0, -0.6, 0, 0.9, 0, 1.5, 0)),
    "ur10_robot": (_LIMITS | {"tool": "tool0"}, (-0.3, -2.0, 1.9, -1.47, -1.57, 0)),
}
_MAIN = "import sys; from planners.cli.main import main; sys.exit(main())"


def _load(source: str) -> robots.Robot:
    return robots.load(source, **ARMS[Path(source).stem][0])


_robot = cache(_load)


def _down(*position: float) -> robots.Pose:
    return robots.Pose(position, rpy=(np.pi, 0, 0))


class Problem:
    """A cube on a table, and a wall. A large one adds 300 boxes and a cloud, and has ten times as much of each input.

    No two are alike, so nothing is gained by remembering a call.
    """

    def __init__(
        self, source: str, large: bool, number: int, folder: str, ends: list[list[float]] | None = None
    ) -> None:
        self.keywords, home = ARMS[Path(source).stem]
        self.source, self.robot, self.home, self.size = source, _robot(source), np.array(home), 10 if large else 1
        self.folder, self.random = Path(folder), np.random.default_rng(number)
        self.x, self.y, side = self.random.uniform((0.49, 0.24, 0.038), (0.51, 0.26, 0.04)).tolist()
        self.place = (self.x - 0.05, -self.y, side / 2)
        self.boxes = {
            "table": ((0.6, 1, 0.04), (0.55, 0, -0.02)),
            "wall": ((0.3, 0.02, 0.25), (0.55, 0, 0.125)),
            "cube": ((side,) * 3, (self.x - 0.05, self.y, side / 2)),
        }
        for index, at in enumerate(self.random.uniform((0.72, -0.5, 0), (0.85, 0.5, 0.6), (300 * large, 3))):
            self.boxes[f"part {index}"] = (0.02, 0.02, 0.02), tuple(at.tolist())
        self.scene: dict[str, Any] = {name: cspace.Box(size, at=at) for name, (size, at) in self.boxes.items()}
        self.points = self.random.uniform((0.25, 0.5, 0), (0.85, 0.52, 0.3), (5000 * self.size, 3))
        if large:
            self.scene["cloud"] = cspace.PointCloud(self.points, 0.005)
        self.space = cspace.Space(self.robot, self.scene)
        self.goal, self.far, self.blocked = (
            planners.PoseGoal(_down(*at))
            for at in ((self.x, -self.y, 0.15), (self.x + 2, 0, 0.15), (0.55, 0, self.y - 0.15))
        )
        # One checkout finds these for both.
        self.a, self.b, self.grasp = np.array(ends or self._ends(side))

    def _ends(self, side: float) -> list[np.ndarray]:
        a = planners.ik(self.space, planners.PoseGoal(_down(self.x, self.y, 0.15)), near=self.home).q
        height = 0.025 if self.robot.gripper else side + 0.012
        bare = cspace.Space(self.robot, {"table": self.scene["table"]})
        grasp = np.array(planners.ik(bare, planners.PoseGoal(_down(self.x - 0.05, self.y, height)), near=a).q)
        if self.robot.gripper:
            grasp[-1] = side / 2
        return [a, planners.ik(self.space, self.goal, near=self.home).q, grasp]

    @cached_property
    def motion(self) -> robots.Trajectory:
        return planners.plan(self.space, self.a, self.b)

    @cached_property
    def held(self) -> cspace.Space:
        return self.space.attach("cube", self.grasp)

    @cached_property
    def poses(self) -> np.ndarray:
        return self.home + self.random.uniform(-0.45, 0.0, (100 * self.size, len(self.home))) * self._is_of_arm

    @property
    def _is_of_arm(self) -> np.ndarray:
        return self.robot.upper - self.robot.lower > 1

    def lifted(self) -> np.ndarray:
        return self.grasp + self._is_of_arm * (self.b - self.grasp)

    def seam(self) -> list[robots.Pose]:
        turns = np.linspace(0, 3, 50 * self.size)
        return [_down(self.x + 0.05 * np.sin(turn), self.y - 0.05 + 0.05 * np.cos(turn), 0.15) for turn in turns]

    def recording(self) -> np.ndarray:
        shares = np.linspace(0, 1, 200 * self.size)[:, None]
        return self.home + (shares * self.y + np.sin(9 * shares) * self.x / 20) * self._is_of_arm

    def lines(self) -> list[Any]:
        corners = (self.x - 0.1, self.y, 0.15), (self.x - 0.1, self.y + 0.1, 0.15), (self.x - 0.1, self.y + 0.1, 0.3)
        return [planners.Line(_down(*corner)) for corner in corners]

    def changed(self, space: cspace.Space) -> Callable[[], Any]:
        scene = space.scene | {"ball": cspace.Sphere(0.01, at=(0, 1, self.x))}
        return lambda: space.with_scene(scene).is_free(self.home)

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        """A camera's depths, and its intrinsics."""
        rows, columns = (480, 640) if self.size > 1 else (120, 160)
        intrinsics = np.array([[rows, 0, columns / 2], [0, rows, rows / 2], [0, 0, 1]])
        return 1 + self.random.normal(0, 0.001, (rows, columns)), intrinsics

    def mesh(self) -> cspace.Mesh:
        """A wavy sheet of 800 or 8,000 triangles, which is in no cache."""
        rows, columns = 21, 20 * self.size + 1
        x, y = np.meshgrid(np.linspace(0, 0.3, columns), np.linspace(0, 0.3, rows))
        vertices = np.column_stack([x.ravel(), y.ravel(), 0.03 * np.sin(30 * x + 20 * y).ravel()])
        first = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
        faces = (first + np.array([0, 1, columns, 1, columns + 1, columns])).reshape(-1, 3)
        return cspace.Mesh(vertices + np.random.default_rng().normal(0, 1e-6, 3), faces, at=(0, 1, 0))

    def saved(self, suffix: str) -> Path:
        self.motion.save(path := self.folder / f"motion{suffix}")
        return path

    def file(self, pick: bool = False) -> str:
        """A problem file, without the cloud."""
        problem = {
            "version": 1,
            "robot": {"source": self.source} | self.keywords,
            "scene": {name: {"box": size, "at": at} for name, (size, at) in self.boxes.items()},
            "start": self.a.tolist(),
        } | ({"pick": {"object": "cube", "to": self.place}} if pick else {"goal": self.b.tolist()})
        (path := self.folder / "problem.yaml").write_text(json.dumps(problem), encoding="utf-8")
        return str(path)

    def command(self, *words: object) -> Callable[[], Any]:
        command = [sys.executable, "-P", "-c", _MAIN, *map(str, words)]
        return partial(
            subprocess.run, command, cwd=self.folder, check=True, capture_output=True, stdin=subprocess.DEVNULL
        )

    def executed(self) -> Callable[[], Any]:
        driver = robots.connect("sim", self.robot, start=self.a)
        return partial(robots.execute, self.motion, driver, clock=SimulatedClock())

    def with_new_tool(self) -> None:
        tool = cspace.Sphere(np.random.default_rng().uniform(0.01, 0.0101))
        cspace.Space(self.robot.with_tool(tool), self.scene).is_free(self.home)

    def servoed(self) -> None:
        servo = planners.Servo(self.space, self.a, rate=100)
        for _ in range(100):
            servo.step(self.goal)


def _refused(call: Callable[..., Any], *arguments: Any, read: bool = False) -> Callable[[], Any]:
    def job() -> object:
        try:
            call(*arguments)
        except robots.MotionError as error:
            return str(error) if read else None
        raise RuntimeError("it was not refused")

    return job


def _moving_start(p: Problem) -> Callable[[], Any]:
    # Slowed, so that either checkout's own motion leaves room to brake.
    motion = planners.plan(p.space, p.home, p.a, profile="trapezoid", speed=0.5)
    return partial(planners.plan, p.space, motion.at(0.2), p.b, start_velocity=motion.at(0.2, 1))


def _replanner_update(p: Problem) -> Callable[[], Any]:
    replanner = planners.Replanner(p.space, p.motion)
    space = p.space.with_scene(p.space.scene | {"ball": cspace.Sphere(0.01, at=(0, 1, 1))})

    def job() -> None:
        replanner.update(space)
        replanner(p.motion, 0.0)

    return job


# Each gives the job to time, so what it does before that is not counted.
Case = Callable[[Problem], Callable[[], Any]]
CALLS: dict[str, Case] = {
    "`robots.load`": lambda p: partial(_load, p.source),
    "`fk`, many poses": lambda p: partial(p.robot.fk, p.poses),
    "`jacobian`": lambda p: partial(p.robot.jacobian, p.a),
    "`inverse_dynamics`": lambda p: partial(p.robot.inverse_dynamics, p.a, p.b, p.b),
    "`with_tool`, to a first check": lambda p: p.with_new_tool,
    "`Space`, to a first check": lambda p: lambda: cspace.Space(p.robot, p.scene).is_free(p.home),
    "The same with a new mesh": lambda p: partial(
        lambda mesh: cspace.Space(p.robot, {"m": mesh}).is_free(p.a), p.mesh()
    ),
    "A scene change": lambda p: p.changed(p.space),
    "A scene change while holding": lambda p: p.changed(p.held),
    "`attach`": lambda p: partial(p.space.attach, "cube", p.grasp),
    "`release`": lambda p: partial(p.held.release, "cube", p.lifted()),
    "`with_cone`": lambda p: partial(p.space.with_cone, (0, 0, -1), p.x),
    "`is_free`": lambda p: partial(p.space.is_free, p.a),
    "`is_free`, many poses": lambda p: partial(p.space.is_free, p.poses),
    "`is_motion_free`": lambda p: partial(p.space.is_motion_free, p.home, p.a),
    "`clearance`": lambda p: partial(p.space.clearance, p.a),
    "`distances`": lambda p: partial(p.space.distances, p.a, 0.1),
    "`contacts`": lambda p: partial(p.space.contacts, (p.a + p.b) / 2),
    "`rasterize`": lambda p: partial(
        p.space.rasterize, p.robot.joint_names[:2], 0.2, fixed=dict(zip(p.robot.joint_names[2:], p.a[2:], strict=True))
    ),
    "`PointCloud.from_depth`": lambda p: partial(cspace.PointCloud.from_depth, *p.frame(), 0.005),
    "`without_robot`": lambda p: partial(p.space.without_robot, cspace.PointCloud(p.points, 0.005), p.a),
    "`OccupancyGrid.fused`": lambda p: partial(cspace.OccupancyGrid((1, 1, 1), 0.02, at=(0, 0, 1)).fused, *p.frame()),
    "`ik`": lambda p: partial(planners.ik, p.space, p.goal),
    "`ik` that fails in collision": lambda p: _refused(planners.ik, p.space, p.blocked),
    "The same, with its message read": lambda p: _refused(planners.ik, p.space, p.blocked, read=True),
    "`ik` out of reach": lambda p: _refused(planners.ik, p.space, p.far),
    "`ik_all`": lambda p: partial(planners.ik_all, p.space, p.goal),
    "`ik_many`": lambda p: partial(planners.ik_many, p.space, p.seam(), workers=1),
    "`rrt_connect`": lambda p: partial(planners.rrt_connect, p.space, p.a, p.b),
    "`shorten`": lambda p: partial(planners.shorten, p.space, planners.rrt_connect(p.space, p.a, p.b)),
    "`Roadmap`": lambda p: partial(planners.Roadmap, p.space, 100),
    "`plan`, straight": lambda p: partial(planners.plan, p.space, p.home, p.a),
    "`plan`, round a wall": lambda p: partial(planners.plan, p.space, p.a, p.b),
    "`plan`, smooth": lambda p: partial(planners.plan, p.space, p.a, p.b, profile="smooth"),
    "`plan` with `Anytime`": lambda p: partial(planners.plan, p.space, p.a, p.b, planner=planners.Anytime(10)),
    "`plan` with `torque`": lambda p: partial(planners.plan, p.space, p.a, p.b, torque=1),
    "`plan` to a pose": lambda p: partial(planners.plan, p.space, p.a, p.goal),
    "`plan` to a pose out of reach": lambda p: _refused(planners.plan, p.space, p.a, p.far),
    "`plan` from a moving start": _moving_start,
    "`plan` that lifts a held object": lambda p: partial(planners.plan, p.held, p.grasp, p.lifted()),
    "`plan_many`, 20 problems": lambda p: partial(
        list, planners.plan_many([(p.space, q, p.b) for q in np.linspace(p.home, p.a, 20)], workers=1)
    ),
    "`plan_through`": lambda p: partial(planners.plan_through, p.space, [p.home, p.a, p.b, p.home]),
    "`plan_line`": lambda p: partial(planners.plan_line, p.space, p.a, planners.PoseGoal(_down(0.4, 0.2, p.y))),
    "Three blended lines": lambda p: partial(planners.plan_through, p.space, [p.a, *p.lines()], blend=0.02),
    "`plan_program`": lambda p: partial(
        planners.plan_program, p.space, p.home, [p.a, *p.lines(), planners.Wait(0.1), p.b]
    ),
    "`follow`": lambda p: partial(planners.follow, p.space, p.recording()),
    "`follow_poses`": lambda p: partial(planners.follow_poses, p.space, None, p.seam()),
    "`trapezoid`": lambda p: partial(planners.trapezoid, p.poses[::10], 1.0, 2.0),
    "`plan_pick`": lambda p: partial(planners.plan_pick, p.space, p.home, "cube", p.place),
    "`plan_pick`, blended": lambda p: partial(planners.plan_pick, p.space, p.home, "cube", p.place, blend=0.02),
    "`verify`": lambda p: partial(planners.verify, p.space, p.motion),
    "`Trajectory.sample`": lambda p: partial(p.motion.sample, 100 * p.size),
    "`Trajectory.braking`": lambda p: partial(p.motion.braking, 0.3, p.robot.max_acceleration),
    "`Trajectory.scaled`": lambda p: partial(p.motion.scaled, 0.5),
    "`Trajectory.then`": lambda p: partial(p.motion.then, planners.plan(p.space, p.b, p.home)),
    "`Trajectory.save`": lambda p: partial(p.motion.save, p.folder / "motion.json"),
    "`Trajectory.load`": lambda p: partial(robots.Trajectory.load, p.saved(".json")),
    "`load_problem`": lambda p: partial(planners.load_problem, p.file()),
    "`Servo`, 100 steps": lambda p: p.servoed,
    "`Replanner.update`": _replanner_update,
    "`execute`, on a simulated clock": lambda p: p.executed(),
}
COMMANDS: dict[str, Case] = {
    "`cspace check`": lambda p: p.command("check", p.file()),
    "`cspace plan`": lambda p: p.command("plan", p.file(), "-o", "planned.csv"),
    "`cspace verify`": lambda p: p.command("verify", p.file(), p.saved(".json")),
    "`cspace map`": lambda p: p.command("map", p.file(), "--joints", *p.robot.joint_names[:2], "-o", "map.png"),
    "`cspace run --dry-run`": lambda p: p.command("run", p.file(), "--driver", "sim", "--dry-run"),
    "`cspace --help`": lambda p: p.command("--help"),
    "`cspace pick`": lambda p: p.command("pick", p.file(pick=True)),
}


def _processor_time() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def serve() -> None:
    """Answer each line of input with the seconds that a call took on each of some problems, or NaN if it failed."""
    warnings.simplefilter("ignore")
    problems: dict[tuple[str, bool, int], Problem] = {}
    told: set[str] = set()
    with tempfile.TemporaryDirectory() as folder:
        for line in sys.stdin:
            name, source, large, ends, is_processor_time = json.loads(line)
            clock, answer = _processor_time if is_processor_time else time.perf_counter, []
            for number, own in ends:
                if (key := (source, large, number)) not in problems:
                    problems[key] = Problem(*key, folder, own)
                try:
                    job = (CALLS | COMMANDS)[name](problems[key])
                    began = clock()
                    job()
                    answer.append(clock() - began)
                except Exception as error:  # an old checkout lacks some calls
                    if (message := f"{name}, in {os.environ['PYTHONPATH']}: {error!r:.200}") not in told:
                        told.add(message)
                        print(message, file=sys.stderr)
                    answer.append(np.nan)
            print(json.dumps(answer), flush=True)
