"""Make a small data set: a Panda among a thousand random scenes, on all cores."""

import numpy as np

import cspace
import planners
import robots

arm, random = robots.load("panda"), np.random.default_rng(0)
start = [0, -0.8, 0, -2.3, 0, 1.6, 0.8, 0.02]


def problem() -> tuple[cspace.Space, list[float], np.ndarray]:
    balls = {f"ball {n}": cspace.Sphere(0.08, at=random.uniform((-0.7, -0.7, 0), (0.7, 0.7, 1))) for n in range(5)}
    return cspace.Space(arm, balls), start, random.uniform(arm.lower, arm.upper)


outcomes = planners.plan_many((problem() for _ in range(1000)), timeout=0.5)
durations = [outcome.duration for outcome in outcomes if isinstance(outcome, robots.Trajectory)]
print(f"{len(durations)} proven motions, of {np.mean(durations):.2f} s on average")
