"""Chains of the public calls, made at random. Whatever comes out with a proof is verified, and shown to the oracle."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import cspace
import planners
import robots
from benchmarks.constraint_oracle import Rule, grasp_rule, random_constraint
from benchmarks.effort_oracle import EffortOracle
from benchmarks.frame_oracle import RATE, goal_faults, path_faults, seen
from benchmarks.margin_oracle import Asked, End, MarginOracle
from benchmarks.motion_oracle import limit_faults
from benchmarks.program_oracle import random_options, random_steps, step_faults
from benchmarks.soak_worlds import Arm, furniture, obstacle, seen_box
from cspace.constraints.projection import projected
from cspace.space import validator_of
from planners.errors import RejectedMotionError
from planners.goals.held_jaws import held_jaws
from planners.programs.program import stretches_of
from robots.model.pairs import holding_links
from robots.values import FloatArray

# The most that rounding, and the cubics through rounded samples, may take a pose past a limit.
_ROUNDED = 7e-4
# Each step, and how often it is taken.
STEPS = {
    "rearrange": 1,
    "attach": 2,
    "release": 0.5,
    "cone": 0.5,
    "constrain": 0.7,
    "share": 0.5,
    "plan": 8,
    "through": 1,
    "time_path": 1.5,
    "line": 1.5,
    "poses": 0.7,
    "framed": 1.5,
    "sequence": 1,
    "pick": 0.4,
    "program": 2,
    "follow": 0.3,
    "resample": 1.5,
    "scale": 5,
    "brake": 9,
    "join": 4,
    "save_and_load": 3,
}
_PROFILES = ("trapezoid",) * 6 + ("jerk_limited", "linear", "smooth", "minimum_jerk")
_WAY, _WAY_ENDS = 0.05, ("approach", "lift", "transport", "retreat")
_MAX_PIECES, _TIMEOUT, _EFFORT_SAMPLES = 200, 0.05, 100


class FalseProofError(AssertionError):
    pass


class Chain:
    """An arm at `q` in a changing space. `motions` are the latest proven ones in that space."""

    def __init__(self, arm: Arm, seed: int, folder: Path) -> None:
        self.arm, self.robot, self.folder = arm, arm.robot, folder
        self.random = np.random.default_rng(seed)
        self.counts: Counter[str] = Counter()
        self._oracle = MarginOracle(arm.urdf, cspace.Space(arm.robot))
        self._range = np.maximum(self.robot.lower, -np.pi), np.minimum(self.robot.upper, np.pi)
        self._noise, self._masses, self._torques = 0.0, {"cube": 0.1}, dict[int, float | None]()
        self.rearrange()

    def step(self, name: str) -> None:
        """A planner may refuse. It may not hand out what its own gate then rejects."""
        try:
            getattr(self, name)()
        except RejectedMotionError as error:
            raise FalseProofError(f"{name}: {error}") from error
        except planners.PlanningError:
            self.counts["refused"] += 1

    def _planned(
        self,
        how: str,
        trajectory: robots.Trajectory,
        options: dict[str, Any],
        is_straight: bool = False,
        has_start: bool = True,
        faults: Sequence[str] = (),
    ) -> None:
        """For what a planner made, with these options. Its ends and waypoints are where margins may give way."""
        blend, kind = options.get("blend", 0.0), "line" if is_straight else "goal"
        speeds = np.abs(trajectory.at(trajectory.times[1:-1], 1)).max(axis=1, initial=0)
        goals = [*trajectory.at(trajectory.times[1:-1][speeds < 1e-9])[:20], trajectory.end]
        ends = [End(trajectory.start, "start" if has_start else kind), *(End(q, kind) for q in goals)]
        ends += [End(trajectory.at(t), kind, blend) for _, t in trajectory.marks if blend]
        self.asked.ends += ends
        asked_for = [trajectory.end, *(trajectory.at(t) for _, t in trajectory.marks if not blend)]
        close = [f for q in asked_for for f in self._oracle.goal_faults(self.space, self.asked, trajectory.start, q)]
        self._check(how, trajectory, self._asked_torque(self.space, options), [*faults, *close])

    def _asked_torque(self, space: cspace.Space, options: dict[str, Any]) -> float | None:
        """Every held object here is given a mass."""
        return options.get("torque") or (1.0 if self.arm.is_bundled or space.held else None)

    def _check(
        self,
        how: str,
        trajectory: robots.Trajectory,
        torque: float | None,
        found: Sequence[str] = (),
        elsewhere: tuple[cspace.Space, Asked] | None = None,
    ) -> None:
        if trajectory.proof is None:
            self.counts["without a proof"] += 1
            return
        own, asked = elsewhere or (self.space, self.asked)
        # A start that comes from rounded samples may be a hair past a limit. No motion may go further out than that.
        outside = np.maximum(self.robot.lower - trajectory.start, trajectory.start - self.robot.upper).max()
        self._noise = max(self._noise, float(outside) if outside <= _ROUNDED else 0.0)
        faults = [*found, *(str(violation) for violation in planners.verify(own, trajectory).violations)]
        faults += limit_faults(self.robot, trajectory, self._noise)
        faults += self._oracle.faults(own, asked, trajectory, self.random)
        if torque and trajectory.duration:
            loads = [replace(load, mass=self._masses[name]) for name, load in validator_of(own).held.items()]
            # A motion whose speed jumps is held against gravity alone.
            judged = trajectory if "acceleration" in trajectory.limited else trajectory.scaled(1e-6)
            fraction = EffortOracle(self.arm.urdf, self.robot, loads).peak_fraction(
                judged, _EFFORT_SAMPLES / judged.duration
            )
            if fraction > torque + 1e-9:
                faults.append(f"an effort reaches {fraction:.6f} of its limit, not {torque}")
            self.counts["within efforts"] += 1
        if faults:
            # Chains depend on timeouts, so a seed alone may not make this motion again.
            trajectory.save(kept := self.folder / f"fault-{uuid.uuid4().hex}.json")
            raise FalseProofError(f"{how} on {self.arm.urdf.name}: {'; '.join(faults[:3])}; saved as {kept}")
        self.counts[how] += 1
        self.counts["with an exemption"] += bool(trajectory.proof.exemptions)
        self.counts["with a relief"] += bool(trajectory.proof.reliefs)
        self.counts["with a safety distance"] += max([asked.margin, *asked.margins.values()]) > 0.025
        self.counts["among furniture"] += "door" in own.scene
        self.counts["with a depth frame"] += "seen" in own.scene
        self.counts["within a constraint"] += bool(asked.rules)
        self.counts["with two hands on one object"] += any(load.others for load in validator_of(own).held.values())
        self.counts["of two arms"] += "left" in self.robot.groups
        if elsewhere is None and len(trajectory.times) <= _MAX_PIECES:
            self.motions = [*self.motions[-5:], trajectory]
            self._torques = {id(one): self._torques.get(id(one)) for one in self.motions} | {id(trajectory): torque}

    def _chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def _torque(self) -> dict[str, Any]:
        return {"torque": float(self.random.choice([1, 1, 0.8, 0.55]))} if self._chance(0.3) else {}

    def _enter(self, space: cspace.Space) -> None:
        self.space, self.motions, self.asked = space, [], replace(self.asked, ends=[])

    def _free_pose(self, space: cspace.Space) -> FloatArray:
        for spread in (self.random.choice([0.1, 0.5, 10]), 0.02):
            low, high = np.maximum(self._range[0], self.q - spread), np.minimum(self._range[1], self.q + spread)
            poses = self.random.uniform(np.minimum(low, high), high, (32, len(self.q)))
            # Some lie on a limit, where curves are likeliest to pass it.
            poses = np.where(self.random.random(poses.shape) < 0.03, self._range[1], poses)
            poses = self._with_jaws_kept(space, poses)
            poses = projected(validator_of(space), poses) if validator_of(space).narrowest else poses
            if (free := space.is_free(poses)).any():
                return poses[free.argmax()]
        return poses[0]

    def _goal(self) -> FloatArray:
        return self._with_jaws_kept(self.space, self.landmark) if self._chance(0.3) else self._free_pose(self.space)

    def _with_jaws_kept(self, space: cspace.Space, poses: FloatArray) -> FloatArray:
        return np.where(np.isin(np.arange(len(self.q)), list(held_jaws(space))), self.q, poses)

    def rearrange(self) -> None:
        """New surroundings round a new pose. One obstacle may stand within the margin, or in the arm."""
        self.q, random = self.random.uniform(*self._range), self.random
        margin = float(random.choice([0.0, 0.002, 0.005, 0.005, 0.02, 0.05]))
        empty = cspace.Space(self.robot, margin=margin)
        self.q = self.landmark = self._free_pose(empty)
        tool = self.robot.fk(self.q).position
        parts = [obstacle(random, tool) for _ in range(random.integers(1, 5))]
        parts += [furniture(random, tool, self.folder)] if self._chance(0.3) else []
        parts += [seen_box(random, tool)] if self._chance(0.3) else []
        parts = [(given, true) for given, true in parts if empty.with_scene(given).is_free(self.q)]
        scene, truth = ({name: shape for part in parts for name, shape in part[side].items()} for side in (0, 1))
        margins = {name: float(random.choice([0.001, 0.015, 0.04, 0.2])) for name in scene if self._chance(0.15)}
        if self._chance(0.5):
            bead = cspace.Sphere(0.001, at=tool + random.normal(size=3) * 0.08)
            gap = margin * random.random() if self._chance(0.7) else -random.uniform(0, 0.004)
            radius = empty.with_scene({"bead": bead}).clearance(self.q) + 0.001 - gap
            scene["bead"] = cspace.Sphere(max(radius, 0.001), at=bead.at)
        self._noise, self.asked = 0.0, Asked(margin, margins, truth)
        self._enter(cspace.Space(self.robot, scene, margin=margin, margins=margins))

    def _hand(self, *names: str) -> frozenset[str]:
        return frozenset([*names, *holding_links(self.robot, self.robot.tool)])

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
            self._masses["load"] = float(self.random.choice([0.01, 0.1, 0.3, 3.0 if self.arm.is_bundled else 0.02]))
            self.asked = replace(self.asked, contact=self._hand("load", "support"))
            self._enter(resting.attach("load", self.q, mass=self._masses["load"]))
            self.landmark = self.q

    def release(self) -> None:
        if self.space.held:
            self.asked = replace(self.asked, rules=tuple(rule for rule in self.asked.rules if "grasp" not in rule.name))
            self._enter(self.space.release("load", self.q))

    def share(self) -> None:
        """Both tools take a load between them."""
        if "left" in self.robot.groups and not self.space.held:
            hands = list(self.robot.tools.values())
            load = cspace.Sphere(0.01, at=np.mean([self.robot.fk(self.q, hand).position for hand in hands], axis=0))
            self._masses["load"] = 0.02
            space = self.space.with_scene(self.space.scene | {"load": load}).attach(
                "load", self.q, link=hands, mass=0.02
            )
            self._constrain(space, grasp_rule(self.robot, self.q, hands))

    def constrain(self) -> None:
        if len(self.asked.rules) < 2:
            self._constrain(*random_constraint(self.space, self.q, self.random))

    def _constrain(self, space: cspace.Space, rule: Rule) -> None:
        self.asked, self.landmark = replace(self.asked, rules=(*self.asked.rules, rule)), self.q
        self._enter(space)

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
        options |= self._torque()
        trajectory = planners.plan(self.space, start, goal, **options)
        self._planned("plan", trajectory, options)
        self.q = trajectory.end

    def through(self) -> None:
        waypoints = [("first", self.q), ("second", self._goal()), ("third", self._goal())]
        pauses = {name: float(self.random.choice([0, 0.5])) for name, _ in waypoints}
        options = {"pause": pauses, "recover": True, "timeout": _TIMEOUT, **self._torque()}
        self._planned("plan_through", planners.plan_through(self.space, waypoints, **options), options)

    def time_path(self) -> None:
        path = planners.shorten(self.space, planners.rrt_connect(self.space, self.q, self._goal(), timeout=_TIMEOUT))
        factor = self.random.choice([0.5, 1, 1, 1.5])
        motion = planners.trapezoid(path, self.robot.max_velocity * factor, self.robot.max_acceleration)
        self._planned("trapezoid", motion, {})

    def line(self) -> None:
        start = self.landmark if self._chance(0.5) else self.q
        shift = [(0, 0, 0.03), (0, 0, -0.03), self.random.normal(size=3) * 0.02][self.random.integers(3)]
        pose = robots.Pose(shift) @ self.robot.fk(start)
        goal, options = planners.PoseGoal(pose if self._chance(0.7) else pose.position), self._torque()
        out = planners.plan_line(self.space, start, goal, **options)
        self._planned("plan_line", out, options, is_straight=True)
        self.q = out.end
        if self._chance(0.5):
            back = planners.plan_line(self.space, out.end, planners.PoseGoal(self.robot.fk(start)))
            self._planned("plan_line", back, {}, is_straight=True)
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
        options = {"tool_speed": speed, "timeout": _TIMEOUT, **self._torque()}
        motion = planners.follow_poses(self.space, start, poses, **options)
        self._planned("follow_poses", motion, options, is_straight=True, has_start=start is not None)

    def framed(self) -> None:
        """A goal, a line or a path of one random frame in another, from a motion that is known to be free."""
        motion, random, oracle = self._any_motion(), self.random, self._oracle.kinematics
        fixed = robots.Pose(self.robot.fk(self.q).position + random.normal(size=3) * 0.1, rpy=random.normal(size=3))
        moving = [*dict.fromkeys([self.robot.tool, *self.robot.tools.values()]), *self.space.held]
        others = [*moving, fixed, None, *self.space.scene, *list(self.robot.links)[:3]]
        link, frame = moving[random.integers(len(moving))], others[random.integers(len(others))]
        link, frame = (frame, link) if frame is not None and self._chance(0.4) else (link, frame)
        q = motion.at(np.linspace(0, min(motion.duration, 0.5), random.choice([2, 2, 12])))
        kind, tolerance = random.integers(3), float(random.choice([0.001, 0.001, 0.2]))
        keywords: dict[str, Any] = {"link": link, "frame": frame, "angle_tolerance": tolerance}
        goals = [
            planners.PoseGoal(
                pose.position if kind else pose, direction=pose.rotation[:, 2] if kind == 1 else None, **keywords
            )
            for pose in map(
                robots.Pose.from_matrix, seen(oracle, self.space, planners.PoseGoal((0, 0, 0), **keywords), q)
            )
        ]
        options = {"timeout": 4 * _TIMEOUT, **self._torque()}
        if self._chance(0.3):
            made = planners.plan(self.space, self.q, goals[-1], **options)
            faults = goal_faults(oracle, self.space, goals[-1], made.end[None])
            self._planned("framed goal", made, options, faults=faults)
            return
        upright = planners.PoseGoal(direction=self.robot.fk(q[0]).rotation[:, 2], angle_tolerance=0.3)
        has_two, deviation = self._chance(0.25), float(random.choice([0.0002, 0.001, 0.005]))
        poses = [planners.AllOf(goal, upright) if has_two else goal for goal in goals]
        # A longer path may turn back, and stop there.
        speed = (
            0.05
            if len(q) == 2 and np.linalg.norm(goals[1].position - goals[0].position) > 0.02 and self._chance(0.5)
            else None
        )
        if len(q) == 2 and not speed:
            made = planners.plan_line(self.space, q[0], poses[1], deviation=deviation, **options)
        else:
            made = planners.follow_poses(self.space, q[0], poses, deviation=deviation, tool_speed=speed, **options)
        faults = goal_faults(oracle, self.space, upright, made.sample(RATE)[1]) if has_two else []
        if made.duration:
            faults += path_faults(oracle, self.space, goals, made, (deviation, max(10 * deviation, tolerance)), speed)
        self._planned("framed path", made, options, is_straight=True, faults=faults)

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
        options = {"blend": blend, "speed": speed, "timeout": _TIMEOUT, **self._torque()}
        self._planned("blend", planners.plan_through(self.space, waypoints, **options), options, is_straight=True)

    def pick(self) -> None:
        centre = np.array([0.22, 0.1, 0.0125]) * (1 if self.robot.name.startswith("so") else 2)
        centre[:2] += self.random.uniform(-0.03, 0.03, 2)
        table = cspace.Box((0.15, 0.5, 0.02), at=(centre[0], 0, centre[2] - 0.0225 + self.random.choice([0, 0.001])))
        margin = float(self.random.choice([0.005, 0.005, 0.03]))
        space = cspace.Space(self.robot, {"table": table, "cube": cspace.Box((0.025,) * 3, at=centre)}, margin=margin)
        options = {"timeout": _TIMEOUT, "blend": self.random.choice([0, 0.03]), "tilt": self.random.choice([0, 0.5])}
        options |= self._torque()
        ways = {"in_speed": 0.1, "out_speed": 0.04, "approach": 0.06, "max_tool_speed": 0.3}
        options |= {key: value * self.random.uniform(0.5, 2) for key, value in ways.items() if self._chance(0.3)}
        job = planners.plan_pick(space, self._free_pose(space), "cube", centre * (1, -1, 1), mass=0.1, **options)
        marks = [End(job.trajectory.at(t), "line", options["blend"]) for _, t in job.trajectory.marks]
        asked = Asked(margin, contact=self._hand("cube", "table"), ends=[End(job.trajectory.start, "start"), *marks])
        for name, step in job.steps.items():
            self._check("plan_pick", step, self._asked_torque(job.spaces[name], options), (), (job.spaces[name], asked))
        name = str(self.random.choice(list(job.steps)))
        stop = job.steps[name].braking(job.steps[name].duration * self.random.random(), self.robot.max_acceleration)
        stop = stop.then(stop.braking(stop.duration, self.robot.max_acceleration), pause=1)
        self._check("braking", stop, self._asked_torque(job.spaces[name], options), (), (job.spaces[name], asked))
        if self._chance(0.5):
            self._slide(job, {key: options[key] for key in ways if key in options})

    def _slide(self, job: planners.PickPlan, keywords: dict[str, Any]) -> None:
        """Off the table's edge and back over it, with the cube on the table for much of the way."""
        space, keywords = job.spaces["approach"], keywords | {"approach": self.random.uniform(0.1, 0.14)}
        pick = planners.Pick("cube", out_direction=(-1, 0, 0), **keywords)
        steps = [pick, planners.Place("cube", job.target, direction=(1, 0, 0), **keywords)]
        program = planners.plan_program(space, job.trajectory.start, steps, timeout=_TIMEOUT)
        whole = program.trajectory
        ends = [End(whole.start, "start"), *(End(whole.at(t), "line", keywords["approach"]) for _, t in whole.marks)]
        asked = Asked(space.margin, contact=self._hand("cube", "table"), ends=ends)
        for stretch in stretches_of(program):
            self._check("slide", stretch.motion, None, (), (stretch.space, asked))

    def program(self) -> None:
        """Random steps and options. Each stretch is judged in its own space, and each step against what it asked."""
        random, here = self.random, self.robot.fk(self.q)
        steps = random_steps(random, here, self._goal, "load" in self.space.held)
        options: dict[str, Any] = {"timeout": 4 * _TIMEOUT, "seed": int(random.integers(1000)), **self._torque()}
        options |= random_options(random)
        program = planners.plan_program(self.space, self.q, steps, **options)
        faults, whole = step_faults(self.robot, program, options), program.trajectory
        blend = max(step.step.blend for step in program.steps)
        ends = [
            End(whole.start, "start"),
            *(End(whole.at(t), "line", blend) for t in {s.end_time for s in program.steps}),
        ]
        # The far end of a way in or out is a waypoint too, which is rounded off. Its mark is on the straight part.
        ends += [End(whole.at(t), "line", max(blend, _WAY * (mark in _WAY_ENDS))) for mark, t in whole.marks]
        for stretch in stretches_of(program):
            stops = [End(stretch.motion.at(segment.start), "line") for segment in stretch.motion.segments]
            rules = tuple(rule for rule in self.asked.rules if "grasp" not in rule.name or stretch.space.held)
            asked = replace(self.asked, ends=ends + stops, contact=self._hand("load", "support"), rules=rules)
            torque = self._asked_torque(stretch.space, options)
            self._check("plan_program", stretch.motion, torque, faults, (stretch.space, asked))
        self.counts["whole programs"] += 1

    def _any_motion(self) -> robots.Trajectory:
        if not self.motions:
            raise planners.PlanningError("there is no motion yet")
        return self.motions[self.random.integers(len(self.motions))]

    def follow(self) -> None:
        motion = self._any_motion()
        recording = motion.at(np.linspace(0, motion.duration, 12))
        recording[1:] += self.random.normal(size=recording[1:].shape) * self.random.choice([0, 2e-4])
        options = {"tolerance": self.random.choice([0, 0.001, 0.01]), **self._torque()}
        self._planned("follow", planners.follow(self.space, recording, **options), options)

    def resample(self) -> None:
        """As another program would pass a motion on: sampled, rounded, and now and then too fast."""
        motion = self._any_motion()
        t, q, velocity, _ = motion.sample(min(125, 100 / max(motion.duration, 0.1)))
        decimals, haste = self.random.choice([4, 6, 17]), self.random.choice([1, 1, 1, 1.5])
        given = (velocity * haste).round(decimals) if self._chance(0.5) else None
        theirs = robots.Trajectory.from_samples(motion.joint_names, t / haste, q.round(decimals), given)
        self.asked.ends += [End(theirs.start, "start"), End(theirs.end, "goal")]
        self._check("verify", planners.verify(self.space, theirs).trajectory, None)

    def scale(self) -> None:
        motion = self._any_motion()
        self._check("scaled", motion.scaled(self.random.uniform(0.05, 1)), self._torques[id(motion)])

    def brake(self) -> None:
        motion = self._any_motion()
        instants = [motion.duration * self.random.random()] * 8 + [0.0, motion.duration]
        instants += [
            time for e in motion.proof.exemptions for time in (e.start, e.end, self.random.uniform(e.start, e.end))
        ]
        limits = self.robot.max_acceleration * self.random.choice([0.5, 1, 1, 1, 2])
        self._check("braking", motion.braking(self.random.choice(instants), limits), self._torques[id(motion)])

    def join(self) -> None:
        first = self._any_motion()
        meeting = [other for other in self.motions if np.abs(other.start - first.end).max() < 1e-9]
        second = meeting[-1] if meeting else planners.plan(self.space, first.end, self._goal(), timeout=_TIMEOUT)
        try:
            joined = first.then(second, pause=self.random.choice([0, 0.7]))
        except robots.ModelError:  # the second begins in motion
            self.counts["refused"] += 1
        else:
            self.asked.ends += [End(second.start, "start"), End(second.end, "goal")]
            torques = self._torques[id(first)], self._torques.get(id(second), self._asked_torque(self.space, {}))
            self._check("then", joined, max(torques) if all(torques) else None)

    def save_and_load(self) -> None:
        motion, path = self._any_motion(), self.folder / f"{id(self)}.json"
        motion.save(path)
        if (loaded := robots.Trajectory.load(path)).proof != motion.proof:
            raise FalseProofError(f"saving changed {motion.proof} to {loaded.proof}")
        self._check("load", loaded, self._torques[id(motion)])
