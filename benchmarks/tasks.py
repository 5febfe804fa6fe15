"""Planning the Carry scene, the error budget's sweep, and the cost of the teleoperation guard."""

import itertools
import json
import subprocess
import sys
import time

import numpy as np

import cspace
import planners
import robots
from planners.problems.wall import GOAL, SCENE, START
from planners.tasks.teleop.pursuit import Pursuit


def carry(arm: robots.Robot) -> None:
    space, times = cspace.Space(arm, SCENE | {"cube": cspace.Box((0.025,) * 3, at=(0.22, 0.17, 0.0125))}), []
    for seed in range(21):
        began = time.perf_counter()
        plan = planners.plan_pick(space, (0, -1, 0.6, 1, 0, 0.6), "cube", (0.22, -0.17, 0.0125), seed=seed)
        times.append(
            (
                time.perf_counter() - began,
                sum(leg.duration for step, leg in plan.steps.items() if step not in ("grasp", "release")),
            )
        )
    (took, motion), (slowest, longest) = np.median(times[1:], axis=0), np.max(times[1:], axis=0)
    print(f"| Carry, 20 seeds: planning | median {took * 1000:.1f} ms, at most {slowest * 1000:.1f} ms |")
    print(f"| Its motion, jaws aside | median {motion:.2f} s, at most {longest:.2f} s |")


def guard(arm: robots.Robot) -> None:
    """The leader goes through the wall, and then to random poses, whether free or not."""
    pursuit = Pursuit(arm, cspace.Space(arm, SCENE), START, arm.max_velocity, arm.max_acceleration, 100)
    stops = [START, GOAL, *np.random.default_rng(0).uniform(arm.lower, arm.upper, (100, 6))]
    pursuit.follow(GOAL)
    times, guarded = [], 0
    for target in np.concatenate([np.linspace(a, b, 200) for a, b in itertools.pairwise(stops)]):
        began = time.perf_counter()
        pursuit.follow(target)
        times.append(1e6 * (time.perf_counter() - began))
        guarded += pursuit.guarded
    median, p99 = np.percentile(times, [50, 99])
    print(
        f"| Guard, {len(times):,} ticks, {guarded / len(times):.0%} held | median {median:.0f} us, p99 {p99:.0f} us |"
    )


def sweep(*words: str) -> None:
    began, program = time.perf_counter(), "import sys; from planners.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "sweep", "--json", *words]
    rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    rates = ", ".join(f"{row['success_rate']:.1%} ({row['predicted_rate']:.1%})" for row in rows)
    errors = ", ".join(f"{row['mean_placement_error'] * 1000:.1f}" for row in rows)
    took = time.perf_counter() - began
    print(f"| `cspace sweep {' '.join(words)}` | success (predicted) {rates}; errors {errors} mm; {took:.0f} s |")


def main() -> None:
    arm = robots.load("so101", max_velocity=2, max_acceleration=5)
    print("| Task | Measured |\n|---|---|")
    carry(arm)
    guard(arm)
    sweep("-n", "2000")
    sweep("-n", "1000", "--noise", "20mm", "--second-look", "5mm")


if __name__ == "__main__":
    main()
