"""The cost of a servo's step on the Panda, and how closely it tracks, beside mink where that is installed."""

import argparse
import importlib.util
import time
from pathlib import Path
from typing import Any

import numpy as np

import cspace
import planners
import robots
from benchmarks import mbm_data
from robots.values import FloatArray

_RATE, _STEPS, _HAND = 100, 200, "panda_hand"
_HAS_MINK = importlib.util.find_spec("mink") is not None


class Mink:
    """One frame task, with limits on position and speed, and with collision limits against each obstacle."""

    def __init__(self, robot: robots.Robot, scene: cspace.Scene, q: FloatArray) -> None:
        import mink

        with robots.connect("mujoco", robot, scene=scene) as driver:
            model = driver.model  # type: ignore[attr-defined]
        owners = [model.body(body).name for body in model.geom_bodyid]
        links, things = ([n for n, owner in enumerate(owners) if owner.startswith(kind)] for kind in ("link", "obs"))
        speeds = dict(zip(robot.joint_names, robot.max_velocity, strict=True))
        self._mink, self._configuration = mink, mink.Configuration(model, q)
        self._task = mink.FrameTask(f"link/{_HAND}", "body", position_cost=1.0, orientation_cost=0.25, lm_damping=1.0)
        self._limits = [mink.ConfigurationLimit(model), mink.VelocityLimit(model, speeds)]
        self._limits += [mink.CollisionAvoidanceLimit(model, [(links, things)])] * bool(things)

    def target(self, pose: robots.Pose) -> Any:
        return self._mink.SE3.from_matrix(pose.matrix.copy())

    def step(self, target: Any) -> FloatArray:
        self._task.set_target(target)
        velocity = self._mink.solve_ik(self._configuration, [self._task], 1 / _RATE, "daqp", limits=self._limits)
        self._configuration.integrate_inplace(velocity, 1 / _RATE)
        return self._configuration.q


def timed(solver: Any, target: Any) -> list[float]:
    times = []
    for _ in range(_STEPS):
        began = time.perf_counter()
        try:
            solver.step(target)
        except Exception as error:
            if type(error).__name__ != "NoSolutionFound":
                raise
        times.append(time.perf_counter() - began)
    return times


def circle_error(solver: Any, robot: robots.Robot, start: FloatArray) -> float:
    """The greatest, in the second turn of a circle of 10 cm radius at 0.2 m/s."""
    here, errors = robot.fk(start, _HAND), []
    for angle in np.arange(0, 4 * np.pi, 2 / _RATE):
        pose = robots.Pose(0.1 * np.array([1 - np.cos(angle), np.sin(angle), 0])) @ here
        q = solver.step(solver.target(pose) if isinstance(solver, Mink) else planners.PoseGoal(pose, link=_HAND))
        errors.append(np.linalg.norm(robot.fk(q, _HAND).position - pose.position))
    return float(max(errors[len(errors) // 2 :]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds panda/")
    parser.add_argument("--every", type=int, default=10, help="use only every Nth problem")
    options = parser.parse_args()
    robot = mbm_data.load_robot(options.data, "panda", spheres=False)
    problems = mbm_data.load_problems(options.data, "panda", robot, options.every)
    times: dict[str, list[float]] = {"cspace": [], "mink": []}
    for problem in problems:
        goal = robot.fk(problem.goal, _HAND)
        servo = planners.Servo(cspace.Space(robot, problem.scene), problem.start, rate=_RATE)
        times["cspace"] += timed(servo, planners.PoseGoal(goal, link=_HAND))
        if _HAS_MINK:
            peer = Mink(robot, problem.scene, problem.start)
            times["mink"] += timed(peer, peer.target(goal))
    start = problems[0].start
    errors = {"cspace": circle_error(planners.Servo(cspace.Space(robot), start, rate=_RATE), robot, start)}
    if _HAS_MINK:
        errors["mink"] = circle_error(Mink(robot, cspace.Scene(), start), robot, start)
    else:
        print("mink is not installed, so it is left out.\n")
    print("| | A step: median, µs | p99, µs | Error on the circle, µm |\n|---|---|---|---|")
    for name, error in errors.items():
        median, p99 = np.percentile(times[name], [50, 99]) * 1e6
        print(f"| {name} | {median:.0f} | {p99:.0f} | {error * 1e6:.3g} |")


if __name__ == "__main__":
    main()
