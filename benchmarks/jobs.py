"""Whole jobs: a UR5e drills a ribbed frame, in an order and from a base that are chosen for it. The peer is LKH."""

import argparse
import importlib.util
import itertools
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import cspace
import planners
import robots
from planners import AnyOrder, PoseGoal
from planners.programs.choosing.move_times import least_times
from planners.programs.program import in_order

HOME = (0, -1.57, 1.57, -1.57, -1.57, 0)
REGION = np.array([(-0.2, -0.2, 0.15), (0.2, 0.2, 0.15)])
_DOWN = (0, 0, -1)
Result = TypeVar("Result")


def drilling_cell(base: Any = (0, 0, 0.15)) -> cspace.Space:
    drill = [cspace.Box((0.06, 0.06, 0.08), at=(0, 0, 0.04)), cspace.Cylinder(0.005, 0.04, at=(0, 0, 0.1))]
    scene = {"floor": cspace.Box((4, 4, 0.04), at=(0, 0, -0.03))}
    scene["frame"] = cspace.Box((0.2, 0.5, 0.3), at=(0.55, 0, 0.15))
    scene |= {f"rib {side}": cspace.Box((0.2, 0.01, 0.08), at=(0.55, side * 0.11, 0.34)) for side in (1, -1)}
    return cspace.Space(robots.load("ur5e", base=base).with_tool(drill, tcp=(0, 0, 0.135)), scene)


def holes(copies: int = 1, seed: int = 0) -> list[PoseGoal]:
    """Sixty on four faces, in a random order. Each further copy is moved a little along its face."""
    rows, heights, random = (-0.21, -0.17, -0.04, 0.04, 0.17, 0.21), (0.15, 0.2, 0.25), np.random.default_rng(seed)
    spots = [((0.55 + x, y, 0.3), _DOWN) for x in (-0.075, -0.025, 0.025, 0.075) for y in rows]
    spots += [((0.45, y, z), (1, 0, 0)) for y in rows for z in heights]
    spots += [((0.55 + x, y / 4, z), (0, -y, 0)) for y in (1, -1) for x in (-0.07, 0, 0.07) for z in heights]
    goals = [
        PoseGoal(point + bool(copy) * random.uniform(-0.01, 0.01, 3) * np.equal(way, 0), direction=way)
        for copy in range(copies)
        for point, way in spots
    ]
    return [goals[index] for index in random.permutation(len(goals))]


def _timed(call: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    began = time.perf_counter()
    return call(*arguments, profile="trapezoid", **options), time.perf_counter() - began


def _with_lkh(space: cspace.Space, program: planners.Program) -> float:
    """The job's time in LKH's order, with the same configurations. LKH gets the planned times of near neighbours."""
    import elkai

    q = program.trajectory.at([0.0, *(step.end_time for step in in_order(program)[:-1])])
    least = least_times(space.robot, q[:, None], q)
    seconds, known = least.copy(), set[tuple[int, int]]()
    pairs = [(a, b) for a in range(len(q)) for b in least[a].argsort()[1:16].tolist()]
    best = np.inf
    for _ in range(3):
        for a, b in {(min(pair), max(pair)) for pair in pairs} - known:
            seconds[a, b] = seconds[b, a] = planners.plan(space, q[a], q[b], profile="trapezoid").duration
            known.add((a, b))
        tour = elkai.DistanceMatrix((1e4 * seconds).round().astype(int).tolist()).solve_tsp(runs=1)
        pairs = list(itertools.pairwise(tour))
        best = min(best, planners.plan_program(space, HOME, list(q[tour[1:]]), profile="trapezoid").trajectory.duration)
    return best


def _on_a_grid(steps: list[Any]) -> tuple[float, int]:
    durations = []
    for x, y in itertools.product(*np.arange(REGION[0, 0], REGION[1, 0] + 0.01, 0.05)[None].repeat(2, axis=0)):
        try:
            program = planners.plan_program(drilling_cell((x, y, 0.15)), HOME, steps, profile="trapezoid")
        except planners.PlanningError:
            continue
        durations.append(program.trajectory.duration)
    return min(durations), len(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="where to save the picture of the bases")
    picture, has_peer = parser.parse_args().picture, importlib.util.find_spec("elkai") is not None
    space, few = drilling_cell(), holes()
    planners.plan_program(space, HOME, [AnyOrder(few), HOME], profile="trapezoid")
    print("| Job | Motion | Planned in | Motion in LKH's order |\n|---|---|---|---|")
    for name, steps, effort, is_compared in (
        ("60 holes in a random order", few, 1, False),
        ("60 holes in `AnyOrder`", [AnyOrder(few)], 1, True),
        ("The same, with `effort=4`", [AnyOrder(few)], 4, False),
        ("600 holes in `AnyOrder`", [AnyOrder(holes(10))], 1, True),
    ):
        program, seconds = _timed(planners.plan_program, space, HOME, [*steps, HOME], effort=effort, timeout=60)
        peer = f"{_with_lkh(space, program):.2f} s" if has_peer and is_compared else ""
        print(f"| {name} | {program.trajectory.duration:.2f} s | {seconds:.2f} s | {peer} |", flush=True)
    steps = [AnyOrder(few), HOME]
    found, seconds = _timed(planners.best_base, space, HOME, steps, within=REGION)
    print(f"| 60 holes from `best_base` | {found.program.trajectory.duration:.2f} s | {seconds:.2f} s | |", flush=True)
    best, count = _on_a_grid(steps)
    print(f"| The best of the {count} bases that work on a 5 cm grid | {best:.2f} s | | |")
    if picture:
        found.plot().savefig(picture, dpi=80)
    if not has_peer:
        print("\nelkai is not installed, so nothing was compared with LKH: `pip install elkai`.")


if __name__ == "__main__":
    main()
