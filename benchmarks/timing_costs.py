"""What keeping jerk limits, and a cap on the tool's speed, cost in a motion's time."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import cspace
import planners
import robots
from planners import Line, Move, PoseGoal, ToolPath, Wait
from robots import Pose
from robots.values import FloatArray

HOME = (0, -1.57, 1.57, -1.57, -1.57, 0)
_CARTON = cspace.Box((0.2, 0.15, 0.12), at=(0.55, -0.3, 0.06))
_JERKS = {"2,500 (the Panda's ratio to acceleration)": 2500, "100 (the bundled UR5e's)": 100, "50": 50}


def pallet_space(arm: robots.Robot) -> cspace.Space:
    cup = cspace.Cylinder(0.04, 0.12, at=(0, 0, 0.06))
    scene = {
        "floor": cspace.Box((3, 3, 0.04), at=(0, 0, -0.32)),
        "conveyor": cspace.Box((0.3, 0.8, 0.3), at=(0.55, -0.4, -0.15)),
        "pallet": cspace.Box((0.45, 0.35, 0.1), at=(0.1, 0.55, -0.25)),
    }
    return cspace.Space(arm.with_tool(cup, tcp=(0, 0, 0.12), mass=0.8), scene).with_cone((0, 0, -1), 0.2)


def pallet(arm: robots.Robot, **options: Any) -> list[robots.Trajectory]:
    """The palletizing guide's job, for three layers."""
    space, q, motions = pallet_space(arm), np.array(HOME), []
    for number, (z, y, x) in enumerate(itertools.product((-0.14, -0.02, 0.1), (0.626, 0.474), (-0.001, 0.201))):
        space = space.with_scene(space.scene | {(name := f"carton {number}"): _CARTON})
        job = planners.plan_pick(space, q, name, Pose((x, y, z)), blend=0.04, torque=0.9, mass=4, **options)
        q, space = job.trajectory.end, job.spaces["retreat"]
        motions.append(job.trajectory)
    return motions


def weld(arm: robots.Robot, **options: Any) -> list[robots.Trajectory]:
    """The welding guide's job."""
    bend, centre = Pose((0, 0, 0.12), rpy=(0, np.radians(30), 0)), np.array([0.6, 0, 0.01])
    torch = [cspace.Cylinder(0.02, 0.12, at=(0, 0, 0.06)), cspace.Cylinder(0.008, 0.1, at=bend @ Pose((0, 0, 0.05)))]
    scene = {
        "table": cspace.Box((2, 2, 0.04), at=(0, 0, -0.03)),
        "plate": cspace.Box((0.3, 0.3, 0.02), at=(0.6, 0, 0)),
        "pipe": cspace.Cylinder(0.05, 0.1, at=(0.6, 0, 0.06)),
    }
    space = cspace.Space(arm.with_tool(torch, tcp=bend @ Pose((0, 0, 0.125)), mass=1.2), scene, margin=0.01)

    def on_seam(degrees: float, back: float = 0.0) -> PoseGoal:
        outward = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0])
        way = (-outward - (0, 0, 1)) / np.sqrt(2)
        return PoseGoal(centre + 0.05 * outward - back * way, direction=way)

    seam = [on_seam(degrees) for degrees in np.linspace(135, 225, 31)]
    steps: list[Any] = [Move(on_seam(135, 0.03), speed=0.25), Line(seam[0], tool_speed=0.03), Wait(0.3)]
    steps += [ToolPath(seam, tool_speed=0.02), Line(on_seam(225, 0.03), tool_speed=0.03), Move(HOME, speed=0.25)]
    return [planners.plan_program(space, HOME, steps, **options).trajectory]


def capped_carry(cap: float, **options: Any) -> tuple[float, float]:
    """The seconds of a carton's way round the base, and toppra's on that path with the cap on the carton's corners."""
    import toppra

    space, start, goal = pallet_space(robots.load("ur5e")), np.array(HOME), np.add(HOME, (2.6, 0.4, -0.5, 0.1, 0, 1))
    arm, sizes = space.robot, np.array([0.2, 0.15, 0.12])
    carton = cspace.Box(sizes, at=arm.fk(start) @ Pose((0, 0, 0.06)))
    space = space.with_scene(space.scene | {"carton": carton}).attach("carton", start)
    ours = planners.plan(space, start, goal, max_tool_speed=cap, **options)
    q = ours.at(np.linspace(0, ours.duration, 200))
    along = np.append(0.0, np.linalg.norm(np.diff(q, axis=0), axis=1).cumsum())
    path = toppra.SplineInterpolator(along, q)
    corners = (np.array(list(itertools.product((-0.5, 0.5), repeat=3))) + (0, 0, 0.5)) * sizes

    def velocity_limits(s: float) -> FloatArray:
        dq = path(s, 1)
        moves = arm.fk(path(s) + 1e-6 * dq) @ corners - arm.fk(path(s)) @ corners
        most = cap / np.linalg.norm(moves / 1e-6, axis=1).max()
        return np.outer(np.minimum(arm.max_velocity, most * np.abs(dq) + 1e-9), (-1, 1))

    constraints = [
        toppra.constraint.JointVelocityConstraintVarying(velocity_limits),
        toppra.constraint.JointAccelerationConstraint(np.array(arm.max_acceleration)),
    ]
    grid = np.linspace(0, along[-1], 500)
    theirs = toppra.algorithm.TOPPRA(constraints, path, gridpoints=grid, parametrizer="ParametrizeConstAccel")
    return ours.duration, float(theirs.compute_trajectory().duration)


def _row(name: str, job: Callable[..., list[robots.Trajectory]]) -> str:
    pure = sum(motion.duration for motion in job(robots.load("ur5e"), profile="trapezoid"))
    cells = []
    for jerk in _JERKS.values():
        motions = job(robots.load("ur5e", max_jerk=jerk))
        if any("jerk" not in motion.limited for motion in motions):
            raise SystemExit(f"{name} does not keep a limit on jerk of {jerk}")
        seconds = sum(motion.duration for motion in motions)
        cells.append(f"{seconds:.2f} s, {seconds / pure - 1:+.1%}")
    return f"| {name} | {pure:.2f} s | {' | '.join(cells)} |"


def main() -> None:
    print(f"| Job | Trapezoid | {' | '.join(f'Jerk of {name}' for name in _JERKS)} |\n{'|---' * 5}|")
    print(_row("Pallet, twelve cartons", pallet), _row("The weld", weld), sep="\n")
    print("\n| A carry capped at 1 m/s | Motion | toppra, on the same path | Ratio |\n|---|---|---|---|")
    for profile in ("trapezoid", "jerk_limited"):
        ours, theirs = capped_carry(1.0, profile=profile)
        print(f"| `{profile}` | {ours:.3f} s | {theirs:.3f} s | {ours / theirs:.3f} |")


if __name__ == "__main__":
    main()
