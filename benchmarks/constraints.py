"""Narrow constraints: a hand in a plane among MotionBenchMaker's obstacles, and two hands on one object."""

import argparse
import importlib.util
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import cspace
import planners
import robots
from benchmarks.mbm_data import load_problems, load_robot
from benchmarks.oracle import example_robots
from cspace.constraints.projection import projected
from cspace.space import validator_of
from planners import AllOf, PoseGoal
from planners.inverse_kinematics.solver import IkSolver
from robots import Pose
from robots.values import FloatArray

_READY = (0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04)
_WALKERS, _STEPS, _STRIDE, _FROM_A_SCENE = 32, 160, 0.05, 10
_PEER_PROBLEMS, _PEER_TIMEOUT = 20, 0.5


class Carry(NamedTuple):
    """The obstacle "load" is to go to `goal`. `grasps` has each hand's pose in it."""

    space: cspace.Space
    near: FloatArray
    grasps: dict[str, Pose]
    goal: Pose

    def picked_up(self, random: np.random.Generator) -> tuple[cspace.Space, FloatArray]:
        """With the load up to 3 cm and 0.15 rad from its place, and the arms in a random posture."""
        for _ in range(100):
            load, nudge = self.space.scene["load"], random.uniform(-1, 1, 4)
            at = load.at @ Pose(0.03 * nudge[:3], rpy=(0, 0, 0.15 * nudge[3]))
            space, robot = self.space.with_scene(self.space.scene | {"load": load.moved(at)}), self.space.robot
            near = np.clip(
                self.near + random.normal(size=len(self.near)) * 0.3 * _are_active(space), robot.lower, robot.upper
            )
            hands = AllOf(*(PoseGoal(at @ grasp, link=hand) for hand, grasp in self.grasps.items()))
            try:
                q = planners.ik(space, hands, near=near).q
            except planners.UnreachableError:
                continue
            return space.attach("load", q, link=list(self.grasps), mass=0.3), q
        raise planners.PlanningError("the hands cannot reach the load")

    def slip(self, space: cspace.Space, motion: robots.Trajectory) -> tuple[float, float]:
        """The most that one hand moves and turns in the other, at 1 kHz."""
        q = motion.at(np.arange(0, motion.duration, 1e-3))
        first, second = (space.robot.fk(q, hand).matrix for hand in self.grasps)
        between = np.linalg.inv(first) @ second
        change = np.linalg.inv(between[0]) @ between
        turn = np.linalg.norm(change[:, :3, :3] - np.eye(3), axis=(1, 2)) / np.sqrt(2)
        return float(np.linalg.norm(change[:, :3, 3], axis=1).max()), float(turn.max())


def _are_active(space: cspace.Space) -> FloatArray:
    return np.isin(space.robot.joint_names, space.active_joints)


def tray() -> Carry:
    """Two Pandas take a tray over a wall."""
    right = robots.load("panda", base=Pose((1.2, 0, 0), rpy=(0, 0, np.pi)))
    cell = robots.combine({"left": robots.load("panda"), "right": right})
    scene = {
        "table": cspace.Box((0.7, 1.4, 0.04), at=(0.6, 0, -0.02)),
        "wall": cspace.Box((0.6, 0.02, 0.35), at=(0.6, 0, 0.175)),
        "load": cspace.Box((0.3, 0.03, 0.03), at=(0.6, -0.25, 0.15)),
    }
    ends = (("left", -0.13, 0), ("right", 0.13, np.pi))
    grasps = {cell.tools[name]: Pose((x, 0, 0), rpy=(np.pi, 0, yaw)) for name, x, yaw in ends}
    return Carry(cspace.Space(cell, scene), np.array(_READY * 2), grasps, Pose((0.6, 0.25, 0.15), rpy=(0, 0, 0.3)))


def box() -> Carry:
    """A Unitree G1, with its pelvis fixed, turns at the waist and lifts a box from a table onto a shelf."""
    arm = ["shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw"]
    joints = ["waist_yaw_joint", *(f"{side}_{joint}_joint" for side in ("left", "right") for joint in arm)]
    urdf = example_robots() / "g1_description/urdf/g1_29dof_rev_1_0.urdf"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robots.ModelWarning)
        g1 = robots.load(urdf, joints=joints, tool="left_rubber_hand", max_velocity=2, max_acceleration=5)
        scene = {
            "table": cspace.Box((0.3, 0.5, 0.02), at=(0.42, -0.1, -0.03)),
            "shelf": cspace.Box((0.2, 0.2, 0.2), at=(0.2, 0.38, 0.06)),
            "load": cspace.Box((0.12, 0.2, 0.1), at=(0.32, 0, 0.1)),
        }
        space = cspace.Space(g1, scene)
    grasps = {f"{side}_rubber_hand": Pose((-0.07, y, 0)) for side, y in (("left", 0.155), ("right", -0.155))}
    return Carry(space, np.zeros(len(joints)), grasps, Pose((0.15, 0.3, 0.27), rpy=(0, 0, 1.1)))


def plane_problems(data: Path) -> Iterator[tuple[cspace.Space, FloatArray, FloatArray]]:
    """From a problem's goal, random walks of proven edges keep the hand level with it. The furthest give the ends."""
    robot, random = load_robot(data, "panda", False), np.random.default_rng(0)
    for problem in load_problems(data, "panda", robot, 7):
        hand = robot.fk(problem.goal).position
        space = cspace.Space(robot, problem.scene, margin=0).with_constraint(cspace.PoseRegion(z=hand[2]))
        validator, q = validator_of(space), np.tile(problem.goal, (_WALKERS, 1))
        heading, is_free = np.zeros_like(q), np.zeros(_WALKERS, np.bool_)
        for _ in range(_STEPS):
            heading = np.where(is_free[:, None], heading, random.normal(size=q.shape) * _are_active(space))
            ahead = projected(
                validator, q + _STRIDE * heading / np.linalg.norm(heading, axis=1, keepdims=True), steps=1
            )
            is_free = validator.are_edges_free(q, ahead) & (np.linalg.norm(ahead - q, axis=1) > _STRIDE / 2)
            q[is_free] = ahead[is_free]
        for row in np.argsort(-np.linalg.norm(robot.fk(q).position - hand, axis=1))[:_FROM_A_SCENE]:
            yield space, q[row], problem.goal


def _is_blocked(space: cspace.Space, start: FloatArray, goal: FloatArray) -> bool:
    return not space.is_free(projected(validator_of(space), np.linspace(start, goal, 64))).all()


def _timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    try:
        return call(*arguments, **keywords), time.perf_counter() - began
    except planners.PlanningError:
        return None, np.inf


def _row(name: str, seconds: list[float], notes: str = "") -> None:
    median, slow = 1e3 * np.quantile(seconds, [0.5, 0.95], method="higher")
    print(
        f"| {name} | {np.isfinite(seconds).sum()} of {len(seconds)} | {median:.2f} | {slow:.1f} | {notes} |", flush=True
    )


def _peer(space: cspace.Space, start: FloatArray, goal: FloatArray) -> float:
    """sscbirrt's Python backend, on cspace's kinematics and collision checks."""
    import sscbirrt
    import tsr

    robot, bare = space.robot, cspace.Space(space.robot, space.scene, margin=0)

    def solve(pose: FloatArray, q_init: FloatArray | None = None) -> list[FloatArray]:
        found = IkSolver(robot, PoseGoal(Pose.from_matrix(pose))).solve(start if q_init is None else q_init)
        return list(found.q) if found.solved else []

    limits = robot.lower, robot.upper
    model = SimpleNamespace(dof=len(start), joint_limits=limits, forward_kinematics=lambda q: robot.fk(q).matrix)
    checker, config = (
        SimpleNamespace(is_valid=bare.is_free),
        sscbirrt.CBiRRTConfig(timeout=_PEER_TIMEOUT, smooth_path=False),
    )
    bounds = np.array([(-9, 9), (-9, 9), (0, 0), (-np.pi, np.pi), (-np.pi / 2, np.pi / 2), (-np.pi, np.pi)])
    plane = tsr.TSR(T0_w=Pose((0, 0, robot.fk(goal).position[2])).matrix, Bw=bounds)
    planner = sscbirrt.CBiRRT(model, SimpleNamespace(solve=solve), checker, config)
    path, seconds = _timed(planner.plan, start=start, goal=goal, constraint_tsrs=[plane], seed=0)
    return np.inf if path is None else seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mbm", type=Path, help="MotionBenchMaker's folder, with a folder for each robot")
    problems = list(plane_problems(parser.parse_args().mbm))
    print("| Task | Solved | Median, ms | 95%, ms | Of the motions |\n|---|---|---|---|---|")
    planners.plan(*problems[0])
    _row("Plane: a proven path", [_timed(planners.rrt_connect, *one, timeout=0.5)[1] for one in problems])
    motions, seconds = zip(*(_timed(planners.plan, *one, timeout=0.5) for one in problems), strict=True)
    duration = np.median([motion.duration for motion in motions if motion])
    _row("Plane: a proven, timed motion", list(seconds), f"median {duration:.2f} s")
    detours = [own for own, problem in zip(seconds, problems, strict=True) if _is_blocked(*problem)]
    _row("The same, where the straight way, projected, is blocked", detours)
    if importlib.util.find_spec("sscbirrt"):
        some = problems[:: len(problems) // _PEER_PROBLEMS]
        _row("Plane: sscbirrt's Python backend, a sampled path", [_peer(*one) for one in some])
    for name, carry in (("Tray, two Pandas", tray()), ("Box, a Unitree G1", box())):
        random, results = np.random.default_rng(0), []
        for _ in range(101):
            space, q = carry.picked_up(random)
            results.append((space, *_timed(planners.plan, space, q, PoseGoal(carry.goal, link="load"), timeout=1)))
        solved = [(space, motion) for space, motion, _ in results[1:] if motion]
        moved, turned = np.max([carry.slip(*one) for one in solved], axis=0)
        duration = np.median([motion.duration for _, motion in solved])
        notes = f"median {duration:.2f} s; the hands keep to {moved * 1e3:.2f} mm and {turned:.4f} rad"
        _row(name, [seconds for *_, seconds in results[1:]], notes)


if __name__ == "__main__":
    main()
