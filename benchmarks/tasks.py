"""Planning the Carry scene, and the error budget's sweep."""

import json
import subprocess
import sys
import time

import numpy as np

import cspace
import planners
import robots
from planners.problems.wall import SCENE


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
    sweep("-n", "2000")
    sweep("-n", "1000", "--noise", "20mm", "--second-look", "5mm")


if __name__ == "__main__":
    main()
