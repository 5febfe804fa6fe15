"""Chains of the public calls, made at random. Whatever comes out with a proof is verified, and shown to the oracle."""

import uuid
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

import cspace
import planners
import robots
from benchmarks.effort_oracle import EffortOracle
from benchmarks.motion_oracle import MotionOracle, limit_faults
from cspace.space import validator_of
from planners.errors import RejectedMotionError
from robots import catalog
from robots.values import FloatArray

ARMS = ("gantry", "linkage", "so101", "panda", "ur5e")
# The most that rounding, and the cubics through rounded samples, may take a pose past a limit.
_ROUNDED = 7e-4
# Each step, and how often it is taken.
STEPS = {
    "rearrange": 1,
    "attach": 2,
    "release": 0.5,
    "cone": 0.5,
    "plan": 8,
    "through": 1,
    "time_path": 1.5,
    "line": 1.5,
    "poses": 0.7,
    "sequence": 1,
    "pick": 0.4,
    "follow": 0.3,
    "resample": 1.5,
    "scale": 5,
    "brake": 9,
    "join": 4,
    "save_and_load": 3,
}
_PROFILES = ("trapezoid",) * 6 + ("jerk_limited", "linear", "smooth", "minimum_jerk")
_MAX_PIECES, _TIMEOUT, _EFFORT_SAMPLES = 200, 0.05, 100


class FalseProofError(AssertionError):
    pass


@dataclass(frozen=True)
class Arm:
    """Threads share it, and with it the robot's tables and its roadmap."""

    urdf: Path
    robot: robots.Robot
    roadmap: planners.Roadmap


def make_arm(kind: str, seed: int, folder: Path) -> Arm:
    random = np.random.default_rng(seed)
    if bundled := catalog.find(kind):
        urdf, robot = bundled.urdf, robots.load(kind, max_jerk=100)
    else:
        urdf = folder / f"{kind}-{seed}.urdf"
        urdf.write_text(_urdf(random, kind == "gantry"), encoding="utf-8")
        robot = robots.load(urdf, tool="tip", max_acceleration=random.uniform(1, 20), max_jerk=random.uniform(20, 500))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robots.ModelWarning)
        return Arm(urdf, robot, planners.Roadmap(cspace.Space(robot), 60))


def _urdf(random: np.random.Generator, gantry: bool) -> str:
    """Three slides and a wrist; or six turning joints, of which the fourth mimics the second. A ball is the tool."""
    kinds = (
        ["prismatic"] * 3 + ["continuous"] if gantry else random.choice(["revolute"] * 3 + ["continuous"], 6).tolist()
    )
    text = '<link name="link0"/>'
    for number, kind in enumerate(kinds, start=1):
        axis = np.eye(3)[min(number - 1, 2) if gantry else (2, 1, 1, 0, 1, 2)[number - 1]]
        length, travel = (0.0, 0.5) if gantry else (0.14, random.uniform(1.5, 3))
        shape = random.choice(['<box size="0.03 0.04 0.08"/>', '<cylinder radius="0.015" length="0.08"/>'])
        body = f'<collision><origin xyz="0 0 0.06"/><geometry>{shape}</geometry></collision>'
        body = body if number == 4 or not gantry else ""
        body += (
            f'<inertial><origin xyz="0.01 0 0.05"/><mass value="{random.uniform(0.2, 0.6)}"/>'
            '<inertia ixx="4e-4" iyy="3e-4" izz="2e-4" ixy="1e-5" ixz="0" iyz="0"/></inertial>'
        )
        # Enough to hold most poses, and seldom enough to move at full acceleration.
        effort = random.uniform(0.3, 0.6) * ((30, 30, 40, 0.05)[number - 1] if gantry else (7.5 - number) ** 2 / 2)
        mimic = '<mimic joint="joint2" multiplier="-1.5"/>' if number == 4 and not gantry else ""
        text += (
            f'<link name="link{number}">{body}</link>'
            f'<joint name="joint{number}" type="{kind}"><parent link="link{number - 1}"/><child link="link{number}"/>'
            f'<origin xyz="0 0 {length}"/><axis xyz="{axis[0]} {axis[1]} {axis[2]}"/>{mimic}'
            f'<limit lower="{-travel}" upper="{travel}" velocity="{random.uniform(0.5, 3)}" effort="{effort}"/></joint>'
        )
    place = 'xyz="0 0 -0.01" rpy="3.141592653589793 0 0"' if gantry else 'xyz="0 0 0.13"'
    ball = '<collision><origin xyz="0 0 -0.01"/><geometry><sphere radius="0.01"/></geometry></collision>'
    weight = (
        '<inertial><mass value="0.01"/><inertia ixx="4e-7" iyy="4e-7" izz="4e-7" ixy="0" ixz="0" iyz="0"/></inertial>'
    )
    return (
        f'<robot name="random">{text}<link name="tip">{ball}{weight}</link><joint name="tool" type="fixed">'
        f'<parent link="link{len(kinds)}"/><child link="tip"/><origin {place}/></joint></robot>'
    )


class Chain:
    """An arm at `q` in a changing space. `motions` are the latest proven ones in that space."""

    def __init__(self, arm: Arm, seed: int, folder: Path) -> None:
        self.arm, self.robot, self.folder = arm, arm.robot, folder
        self.random = np.random.default_rng(seed)
        self.counts: Counter[str] = Counter()
        self._oracle = MotionOracle(arm.urdf, cspace.Space(arm.robot))
        self._range = np.maximum(self.robot.lower, -np.pi), np.minimum(self.robot.upper, np.pi)
        self._noise = 0.0
        self.rearrange()

    def step(self, name: str) -> None:
        """A planner may refuse. It may not hand out what its own gate then rejects."""
        try:
            getattr(self, name)()
        except RejectedMotionError as error:
            raise FalseProofError(f"{name}: {error}") from error
        except planners.PlanningError:
            self.counts["refused"] += 1

    def _check(self, how: str, trajectory: robots.Trajectory, space: cspace.Space | None = None) -> None:
        if trajectory.proof is None:
            self.counts["without a proof"] += 1
            return
        own = space or self.space
        # A start that comes from rounded samples may be a hair past a limit. No motion may go further out than that.
        outside = np.maximum(self.robot.lower - trajectory.start, trajectory.start - self.robot.upper).max()
        self._noise = max(self._noise, float(outside) if outside <= _ROUNDED else 0.0)
        faults = [str(violation) for violation in planners.verify(own, trajectory).violations]
        faults += limit_faults(self.robot, trajectory, self._noise) + self._oracle.faults(own, trajectory, self.random)
        if (torque := trajectory.proof.torque) and trajectory.duration:
            efforts = EffortOracle(self.arm.urdf, self.robot, validator_of(own).held.values())
            if (fraction := efforts.peak_fraction(trajectory, _EFFORT_SAMPLES / trajectory.duration)) > torque + 1e-9:
                faults.append(f"an effort reaches {fraction:.6f} of its limit, not {torque}")
            self.counts["within efforts"] += 1
        if faults:
            # Chains depend on timeouts, so a seed alone may not make this motion again.
            trajectory.save(kept := self.folder / f"fault-{uuid.uuid4().hex}.json")
            raise FalseProofError(f"{how} on {self.arm.urdf.name}: {'; '.join(faults[:3])}; saved as {kept}")
        self.counts[how] += 1
        self.counts["with an exemption"] += bool(trajectory.proof.exemptions)
        self.counts["with a relief"] += bool(trajectory.proof.reliefs)
        if space is None and len(trajectory.times) <= _MAX_PIECES:
            self.motions = [*self.motions[-5:], trajectory]

    def _chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def _torque(self) -> dict[str, Any]:
        return {"torque": float(self.random.choice([1, 1, 0.8, 0.55]))} if self._chance(0.3) else {}

    def _enter(self, space: cspace.Space) -> None:
        self.space, self.motions = space, []

    def _free_pose(self, space: cspace.Space) -> FloatArray:
        for spread in (self.random.choice([0.1, 0.5, 10]), 0.02):
            low, high = np.maximum(self._range[0], self.q - spread), np.minimum(self._range[1], self.q + spread)
            poses = self.random.uniform(np.minimum(low, high), high, (32, len(self.q)))
            # Some lie on a limit, where curves are likeliest to pass it.
            poses = np.where(self.random.random(poses.shape) < 0.03, self._range[1], poses)
            if (free := space.is_free(poses)).any():
                return poses[free.argmax()]
        return poses[0]

    def _goal(self) -> FloatArray:
        return self.landmark if self._chance(0.3) else self._free_pose(self.space)

    def _obstacle(self, near: FloatArray) -> robots.Shape:
        at = robots.Pose(near + self.random.uniform(-0.3, 0.3, 3), rpy=self.random.uniform(-3, 3, 3))
        size, kind = self.random.uniform(0.002, 0.15, 3), self.random.integers(5)
        if kind == 0:
            ring = trimesh.creation.annulus(size[0] / 2, size[0], size[1], sections=6)
            return (
                cspace.Mesh(ring.vertices.round(2), ring.faces, at=at)
                if self._chance(0.05) and size[0] > 0.02
                else cspace.Box(size, at=at)
            )
        shapes = cspace.Box(size), cspace.Sphere(size[0] / 2), cspace.Cylinder(*size[:2]), cspace.Capsule(*size[:2] / 2)
        return shapes[kind - 1].moved(at)

    def rearrange(self) -> None:
        """New obstacles round a new pose. One may stand within the margin, or in the arm."""
        self.q = self.random.uniform(*self._range)
        margin = self.random.choice([0.0, 0.002, 0.005, 0.02])
        empty = cspace.Space(self.robot, margin=margin)
        self.q = self.landmark = self._free_pose(empty)
        tool = self.robot.fk(self.q).position
        scene = {f"thing{number}": self._obstacle(tool) for number in range(self.random.integers(1, 5))}
        scene = {name: s for name, s in scene.items() if empty.with_scene({name: s}).is_free(self.q)}
        if self._chance(0.5):
            bead = cspace.Sphere(0.001, at=tool + self.random.normal(size=3) * 0.08)
            gap = margin * self.random.random() if self._chance(0.7) else -self.random.uniform(0, 0.004)
            radius = empty.with_scene({"bead": bead}).clearance(self.q) + 0.001 - gap
            scene["bead"] = cspace.Sphere(max(radius, 0.001), at=bead.at)
        self._noise = 0.0
        self._enter(empty.with_scene(scene))

    def _resting(self, centre: FloatArray) -> dict[str, robots.Shape]:
        """An object, as thin as a wafer or not, a hair above or a little way into a support of either kind."""
        height, thickness = self.random.choice([0.0007, 0.02, 0.025]), self.random.choice([0.001, 0.02])
        top = centre[2] - height / 2 + self.random.choice([-5e-5, 0, 0, 3e-4, 0.0015]) * (height > 0.002)
        load = cspace.Box((0.022, 0.022, height)) if self._chance(0.7) else cspace.Cylinder(0.011, height)
        return {
            "load": load.moved(centre),
            "support": cspace.Box((0.03, 0.03, thickness), at=(*centre[:2], top - thickness / 2)),
        }

    def attach(self) -> None:
        if not self.space.held:
            centre = self.robot.fk(self.q) @ (0, 0, 0.07)
            resting = self.space.with_scene(self.space.scene | self._resting(centre))
            self._enter(resting.attach("load", self.q, mass=self.random.choice([0.01, 0.1, 0.3])))
            self.landmark = self.q

    def release(self) -> None:
        if self.space.held:
            self._enter(self.space.release("load", self.q))

    def cone(self) -> None:
        if not validator_of(self.space).cones:
            self._enter(self.space.with_cone(self.robot.fk(self.q).rotation[:, 2], self.random.uniform(0.2, 1.5)))

    def plan(self) -> None:
        start, options = self.q.copy(), {"seed": int(self.random.integers(1000)), "timeout": _TIMEOUT}
        if self.motions and self._chance(0.15):
            t = self.motions[-1].duration * self.random.random()
            start, options["start_velocity"] = self.motions[-1].at(t), self.motions[-1].at(t, 1)
            options["profile"] = str(self.random.choice(["trapezoid", "jerk_limited"]))
        else:
            options |= {"profile": str(self.random.choice(_PROFILES)), "recover": self._chance(0.3)}
            options |= [{}, {}, {}, {"speed": 0.3}, {"duration": 30.0}, {"effort": 2}][self.random.integers(6)]
            options |= {"planner": self.arm.roadmap} if self._chance(0.1) else {}
            if self._chance(0.5) and (stopped := start >= self.robot.upper).any():
                start += stopped * (0.05 if options["recover"] else 9e-4)
                # Resampling may round it further out.
                self._noise = 9e-4 + 5e-5
        goal = dict(zip(self.robot.joint_names, self._goal(), strict=True))
        # A joint that the goal omits stays where it starts, noise and all.
        goal = {name: value for name, value in goal.items() if self._chance(0.9)}
        trajectory = planners.plan(self.space, start, goal, **options, **self._torque())
        self._check("plan", trajectory)
        self.q = trajectory.end

    def through(self) -> None:
        waypoints = [("first", self.q), ("second", self._goal()), ("third", self._goal())]
        pauses = {name: float(self.random.choice([0, 0.5])) for name, _ in waypoints}
        self._check(
            "plan_through",
            planners.plan_through(
                self.space, waypoints, pause=pauses, recover=True, timeout=_TIMEOUT, **self._torque()
            ),
        )

    def time_path(self) -> None:
        path = planners.shorten(self.space, planners.rrt_connect(self.space, self.q, self._goal(), timeout=_TIMEOUT))
        factor = self.random.choice([0.5, 1, 1, 1.5])
        self._check(
            "trapezoid", planners.trapezoid(path, self.robot.max_velocity * factor, self.robot.max_acceleration)
        )

    def line(self) -> None:
        start = self.landmark if self._chance(0.5) else self.q
        shift = [(0, 0, 0.03), (0, 0, -0.03), self.random.normal(size=3) * 0.02][self.random.integers(3)]
        pose = robots.Pose(shift) @ self.robot.fk(start)
        out = planners.plan_line(
            self.space, start, planners.PoseGoal(pose if self._chance(0.7) else pose.position), **self._torque()
        )
        self._check("plan_line", out)
        self.q = out.end
        if self._chance(0.5):
            back = planners.plan_line(self.space, out.end, planners.PoseGoal(self.robot.fk(start)))
            self._check("plan_line", back)
            self.q = back.end

    def _tool_goal(self, pose: robots.Pose) -> planners.PoseGoal:
        direction = pose.rotation[:, 2] if self._chance(0.5) else None
        return planners.PoseGoal(pose) if self._chance(0.5) else planners.PoseGoal(pose.position, direction=direction)

    def poses(self) -> None:
        """Those of a motion that is known to be free."""
        motion = self._any_motion()
        poses = self.robot.fk(motion.at(np.linspace(0, min(motion.duration, 1.0), self.random.choice([2, 5, 40]))))
        start = [None, self.q, motion.start, motion.start][self.random.integers(4)]
        speed = self.random.choice([None, None, 0.02])
        self._check(
            "follow_poses",
            planners.follow_poses(self.space, start, poses, tool_speed=speed, timeout=_TIMEOUT, **self._torque()),
        )

    def sequence(self) -> None:
        start = self.landmark if self._chance(0.5) else self.q
        here = self.robot.fk(start)
        up, via, aside = (
            robots.Pose((0, 0, 0.03) + self.random.normal(size=3) * size) @ here for size in (0, 0.02, 0.02)
        )
        moves = [planners.Line(self._tool_goal(up)), planners.Arc(via, self._tool_goal(aside), tool_speed=0.01)]
        rest = [self._goal(), self._tool_goal(up), planners.Line(self._tool_goal(here))]
        waypoints = [start, *moves[: self.random.integers(3)], *rest[: self.random.integers(1, 4)], self._goal()]
        blend, speed = self.random.choice([0, 0.005, 0.1]), self.random.choice([1, 1, 0.5])
        self._check(
            "blend",
            planners.plan_through(self.space, waypoints, blend=blend, speed=speed, timeout=_TIMEOUT, **self._torque()),
        )

    def pick(self) -> None:
        centre = np.array([0.22, 0.1, 0.0125]) * (1 if self.robot.name.startswith("so") else 2)
        centre[:2] += self.random.uniform(-0.03, 0.03, 2)
        table = cspace.Box((0.15, 0.5, 0.02), at=(centre[0], 0, centre[2] - 0.0225 + self.random.choice([0, 0.001])))
        space = cspace.Space(self.robot, {"table": table, "cube": cspace.Box((0.025,) * 3, at=centre)})
        options = {"timeout": _TIMEOUT, "blend": self.random.choice([0, 0.03]), "tilt": self.random.choice([0, 0.5])}
        job = planners.plan_pick(
            space, self._free_pose(space), "cube", centre * (1, -1, 1), mass=0.1, **options, **self._torque()
        )
        for name, trajectory in job.steps.items():
            self._check("plan_pick", trajectory, job.spaces[name])
        name = str(self.random.choice(list(job.steps)))
        stop = job.steps[name].braking(job.steps[name].duration * self.random.random(), self.robot.max_acceleration)
        self._check(
            "braking", stop.then(stop.braking(stop.duration, self.robot.max_acceleration), pause=1), job.spaces[name]
        )

    def _any_motion(self) -> robots.Trajectory:
        if not self.motions:
            raise planners.PlanningError("there is no motion yet")
        return self.motions[self.random.integers(len(self.motions))]

    def follow(self) -> None:
        motion = self._any_motion()
        recording = motion.at(np.linspace(0, motion.duration, 12))
        recording[1:] += self.random.normal(size=recording[1:].shape) * self.random.choice([0, 2e-4])
        self._check(
            "follow",
            planners.follow(self.space, recording, tolerance=self.random.choice([0, 0.001, 0.01]), **self._torque()),
        )

    def resample(self) -> None:
        """As another program would pass a motion on: sampled, rounded, and now and then too fast."""
        motion = self._any_motion()
        t, q, velocity, _ = motion.sample(min(125, 100 / max(motion.duration, 0.1)))
        decimals, haste = self.random.choice([4, 6, 17]), self.random.choice([1, 1, 1, 1.5])
        given = (velocity * haste).round(decimals) if self._chance(0.5) else None
        theirs = robots.Trajectory.from_samples(motion.joint_names, t / haste, q.round(decimals), given)
        self._check("verify", planners.verify(self.space, theirs).trajectory)

    def scale(self) -> None:
        self._check("scaled", self._any_motion().scaled(self.random.uniform(0.05, 1)))

    def brake(self) -> None:
        motion = self._any_motion()
        instants = [motion.duration * self.random.random()] * 8 + [0.0, motion.duration]
        instants += [
            time for e in motion.proof.exemptions for time in (e.start, e.end, self.random.uniform(e.start, e.end))
        ]
        limits = self.robot.max_acceleration * self.random.choice([0.5, 1, 1, 1, 2])
        self._check("braking", motion.braking(self.random.choice(instants), limits))

    def join(self) -> None:
        first = self._any_motion()
        meeting = [other for other in self.motions if np.abs(other.start - first.end).max() < 1e-9]
        second = meeting[-1] if meeting else planners.plan(self.space, first.end, self._goal(), timeout=_TIMEOUT)
        try:
            joined = first.then(second, pause=self.random.choice([0, 0.7]))
        except robots.ModelError:  # the second begins in motion
            self.counts["refused"] += 1
        else:
            self._check("then", joined)

    def save_and_load(self) -> None:
        motion, path = self._any_motion(), self.folder / f"{id(self)}.json"
        motion.save(path)
        if (loaded := robots.Trajectory.load(path)).proof != motion.proof:
            raise FalseProofError(f"saving changed {motion.proof} to {loaded.proof}")
        self._check("load", loaded)
