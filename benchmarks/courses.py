"""Picks from a running belt, and moves among spheres on known courses. coal checks each motion at 1 kHz."""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, cast

import coal
import numpy as np
import pinocchio

import cspace
import planners
import robots
from benchmarks.oracle import Oracle
from robots import catalog
from robots.control.loop import SimulatedClock
from robots.model.pairs import holding_links
from robots.values import FloatArray

HOMES = {"panda": (0, -0.3, 0, -2.2, 0, 2.0, 0.8, 0.04), "ur5e": (0, -1.6, 1.6, -1.57, -1.57, 0)}
_RATE, _BELT_SPEED, _FROM_THE_TOOL = 1000, 0.25, 0.02
# The witness of a problem keeps this many metres from every sphere.
_WITNESS_MARGIN = 0.02

# An obstacle's frame at each of some times.
Frames = Callable[[FloatArray], FloatArray]


def along(start: robots.Pose, times: FloatArray, shifts: FloatArray) -> Frames:
    """A course that only translates, worked out apart from `Moving`."""

    def frames(t: FloatArray) -> FloatArray:
        matrices = np.tile(start.matrix, (len(t), 1, 1))
        matrices[:, :3, 3] += np.column_stack([np.interp(t, times, column) for column in shifts.T])
        return matrices

    return frames


def straight(start: robots.Pose, velocity: FloatArray) -> Frames:
    return along(start, np.array([0.0, 1e4]), np.outer([0.0, 1e4], velocity))


def contacts(
    oracle: Oracle,
    motion: robots.Trajectory,
    scene: Mapping[str, robots.Shape],
    frames: Mapping[str, FloatArray],
    may_touch: Collection[tuple[str, str]] = (),
) -> int:
    """At how many of the instants of `frames` the arm touches anything."""
    oracle.set_scene({name: getattr(shape, "shape", shape) for name, shape in scene.items()})
    for index, (a, b) in enumerate(oracle.pairs):
        if (oracle.names[a], oracle.names[b]) in may_touch:
            oracle.state.deactivateCollisionPair(index)
    objects = {name: oracle.geometry.geometryObjects[oracle.names.index(name)] for name in frames}
    count = 0
    for row, q in enumerate(motion.at(instants(motion))):
        for name, placed in objects.items():
            placed.placement = pinocchio.SE3(frames[name][row])
        count += oracle.surfaces_meet(q)
    return count


def instants(motion: robots.Trajectory) -> FloatArray:
    return np.arange(int(motion.duration * _RATE) + 1) / _RATE


class Belt(NamedTuple):
    space: cspace.Space
    start: FloatArray
    velocity: FloatArray


def belt(name: str, robot: robots.Robot, random: np.random.Generator) -> Belt:
    """A part in a row of five. Those on either side of it are 20 mm from the tool as that grips it."""
    size, heading = random.uniform((0.025, 0.025, 0.03), (0.05, 0.05, 0.06)), random.uniform(-0.4, 0.4)
    frame = robots.Pose((random.uniform(0.4, 0.55), 0, 0), rpy=(0, 0, heading + np.pi * random.integers(2)))
    turn = robots.Pose(rpy=(0, 0, random.uniform(-0.3, 0.3)))
    part = cspace.Box(
        size, at=frame @ robots.Pose((random.uniform(-0.05, 0.05), random.uniform(-1, -0.3), size[2] / 2)) @ turn
    )
    velocity, start = _BELT_SPEED * frame.rotation[:, 1], np.array(HOMES[name], float)
    start[:6] += random.uniform(-0.3, 0.3, 6)
    # The gap to the tool is measured with the same part standing in front of the arm.
    still = part.moved(frame.position + (0, 0, size[2] / 2))
    grasp = planners.plan_program(cspace.Space(robot, {"part": still}), start, [planners.Pick("part", blend=0)])
    q, parts = grasp.trajectory.at(dict(grasp.trajectory.marks)["descend"]), {"part": part}
    for side in (-1, 1):
        step = side * frame.rotation[:, 1]
        for pitch in np.arange(np.hypot(*size[:2]) + 0.01, 0.3, 0.001):
            neighbour = still.moved(still.at.position + pitch * step)
            if cspace.Space(robot, {"next": neighbour}).clearance(q) >= _FROM_THE_TOOL:
                break
        parts |= {f"part{side * n:+}": part.moved(part.at.position + n * pitch * step) for n in (1, 2)}
    scene = {name: cspace.Moving(shape, velocity) for name, shape in parts.items()}
    top = cspace.Box((0.25, 6, 0.04), at=frame @ robots.Pose((0, 0, -0.02)))
    return Belt(cspace.Space(robot, scene | {"belt": top}), start, velocity)


def audit_pick(oracle: Oracle, case: Belt, program: planners.Program) -> tuple[int, float, float]:
    """The contacts; and how far the tool is off the part while it grips, in metres and m/s."""
    motion, robot, scene = program.trajectory, case.space.robot, case.space.scene
    times, marks = instants(motion), dict(motion.marks)
    frames = {name: straight(one.at, case.velocity)(times) for name, one in scene.moving.items()}
    tool, grips = oracle.frames(motion.at(times))(robot.tool), (marks["descend"] <= times) & (times <= marks["grasp"])
    places = (np.linalg.inv(frames["part"]) @ tool)[grips, :3, 3]
    last = np.flatnonzero(grips)[-1]
    frames["part"][last:] = tool[last:] @ np.linalg.inv(tool[last]) @ frames["part"][last]
    count = contacts(oracle, motion, scene, frames, [(link, "part") for link in holding_links(robot, robot.tool)])
    box, request = coal.Box(*scene.moving["part"].shape.size), coal.CollisionRequest()  # type: ignore[attr-defined]
    for name, row in itertools.product(("part-1", "part+1"), range(last, len(times))):
        a, b = (coal.Transform3s(frames[one][row, :3, :3], frames[one][row, :3, 3]) for one in ("part", name))
        count += bool(coal.collide(box, a, box, b, request, coal.CollisionResult()))
    off, slip = np.linalg.norm(places - places[-1], axis=1), np.linalg.norm(np.diff(places, axis=0), axis=1) * _RATE
    return count, float(off.max()), float(slip.max())


def runs_in_mujoco(case: Belt, program: planners.Program) -> bool:
    """Whether the part ends in the hand, and the arm has touched nothing else."""
    robot, held = case.space.robot, program.space.held["part"]
    with robots.connect("mujoco", robot, scene=case.space.scene, start=case.start, loose=["part"]) as driver:
        try:
            report = planners.run_program(program, driver, clock=SimulatedClock())
        except robots.DriverError:
            return False
        miss = driver.pose_of("part").position - (robot.fk(driver.read().q) @ held.at).position  # type: ignore[attr-defined]
        others = {pair for pair in driver.contacts if "part" not in pair or "part+1" in pair or "part-1" in pair}  # type: ignore[attr-defined]
    return bool(report) and np.linalg.norm(miss) < 0.005 and not others


class Spheres(NamedTuple):
    space: cspace.Space
    start: FloatArray
    goal: FloatArray
    courses: dict[str, Frames]


def spheres(name: str, robot: robots.Robot, random: np.random.Generator) -> Spheres:
    """Each sphere is aimed at the arm, on its straight way or at an end, and misses a witness that goes round."""
    table = {"table": cspace.Box((2, 2, 0.04), at=(0, 0, -0.03))}
    still, poses = cspace.Space(robot, table, margin=_WITNESS_MARGIN), list[FloatArray]()
    while len(poses) < 4:
        q = np.array(HOMES[name], float)
        q[:6] += random.uniform(-1, 1, 6) * (1.8, 0.7, 0.7, 0.7, 1, 1)
        poses += [q] * still.is_free(q)
    start, goal = poses[0], poses[-1]
    steps = [step for q in poses[random.integers(1, 3) :] for step in (planners.Wait(random.uniform(0, 0.5)), q)]
    witness, direct = planners.plan_program(still, start, steps).trajectory, planners.plan(still, start, goal)
    scene, courses, links = dict[str, robots.Shape](), dict[str, Frames](), [n for n in robot.links if robot.links[n]]
    while len(scene) < 20:
        t = random.uniform(0, direct.duration if random.random() < 0.5 else witness.duration)
        aim = robot.fk(direct.at(t * random.integers(2)), random.choice(links[3:])).position + random.normal(0, 0.05, 3)
        velocities, radius = random.normal(0, 0.35, (2, 3)), random.uniform(0.03, 0.1)
        at = robots.Pose(aim - t * velocities[0])
        if random.random() < 0.5:
            moving, course = cspace.Moving(cspace.Sphere(radius, at=at), velocities[0]), straight(at, velocities[0])
        else:
            times, points = np.array([0, t, t + 5]), np.array([at.position, aim, aim + 5 * velocities[1]])
            moving = cspace.Moving(cspace.Sphere(radius), list(zip(times, points, strict=True)))
            course = along(at, times, points - at.position)
        if planners.verify(cspace.Space(robot, {"it": moving}, margin=_WITNESS_MARGIN), witness):
            courses[f"sphere{len(scene)}"], scene[f"sphere{len(scene)}"] = course, moving
    return Spheres(cspace.Space(robot, table | scene), start, goal, courses)


def _belt_row(name: str, oracle: Oracle, options: argparse.Namespace) -> str:
    seconds, audits, ran = [], [], []
    for number in range(options.count):
        case = belt(name, oracle.robot, np.random.default_rng([options.seed, number]))
        try:
            began = time.thread_time()
            program = planners.plan_program(case.space, case.start, [planners.Pick("part")])
        except planners.PlanningError:
            continue
        seconds.append(time.thread_time() - began)
        audits += [audit_pick(oracle, case, program)] if number % options.audit == 0 else []
        ran += [runs_in_mujoco(case, program)] if number % options.mujoco == 0 else []
    touches, off, slip = np.array(audits).T
    return (
        f"| {name} | {len(seconds)} of {options.count} | {statistics.median(seconds) * 1000:.1f} | "
        f"{np.count_nonzero(touches)} of {len(audits)} | {off.max() * 1000:.3f} | {slip.max() * 1000:.2f} | "
        f"{sum(ran)} of {len(ran)} |"
    )


def _spheres_row(name: str, oracle: Oracle, options: argparse.Namespace) -> str:
    seconds, touches, blocked = [], [], 0
    for number in range(options.count):
        space, start, goal, courses = spheres(name, oracle.robot, np.random.default_rng([options.seed, number]))
        still = space.with_scene({"table": space.scene["table"]})
        blocked += not planners.verify(space, planners.plan(still, start, goal))
        try:
            began = time.thread_time()
            motion = planners.plan(space, start, goal)
        except planners.PlanningError:
            continue
        seconds.append(time.thread_time() - began)
        if number % options.audit == 0:
            frames = {sphere: course(instants(motion)) for sphere, course in courses.items()}
            touches.append(contacts(oracle, motion, space.scene, frames))
    return (
        f"| {name} | {blocked} | {len(seconds)} of {options.count} | {statistics.median(seconds) * 1000:.0f} | "
        f"{max(seconds) * 1000:.0f} | {np.count_nonzero(touches)} of {len(touches)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="problems of each kind, for each arm")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--audit", type=int, default=10, help="check one in so many with coal")
    parser.add_argument("--mujoco", type=int, default=34, help="run one pick in so many")
    options = parser.parse_args()
    oracles = {name: Oracle(cast(catalog.Entry, catalog.find(name)).urdf, robots.load(name)) for name in HOMES}
    print("| Belt | Planned | Median ms | With a contact | Off the part, mm | Slip, mm/s | Ran in MuJoCo |")
    print("|---|---|---|---|---|---|---|")
    print(*(_belt_row(name, oracle, options) for name, oracle in oracles.items()), sep="\n", flush=True)
    print("\n| Spheres | Plain plan is hit | Solved | Median ms | Slowest ms | With a contact |")
    print("|---|---|---|---|---|---|")
    print(*(_spheres_row(name, oracle, options) for name, oracle in oracles.items()), sep="\n")


if __name__ == "__main__":
    main()
