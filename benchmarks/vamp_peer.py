"""VAMP, where it is installed, with the settings of its own MotionBenchMaker script and its faster `max_samples`."""

import importlib.util
import time
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import robots
from benchmarks.mbm_data import Problem
from robots.values import FloatArray

INSTALLED = importlib.util.find_spec("vamp") is not None


class Vamp:
    def __init__(self, name: str) -> None:
        import vamp

        self._vamp, self._name, self._robot = vamp, name, getattr(vamp, name)
        self._settings, self._simplifying = vamp.RRTCSettings(), vamp.SimplifySettings()
        self._settings.range = vamp.ROBOT_RRT_RANGES[name]
        self._settings.max_iterations = vamp.DEFAULT_ITERATIONS
        self._settings.max_samples = 100_000 if name == "baxter" else 10_000
        self._sampler = self._robot.halton()

    def environment(self, problem: Problem) -> Any:
        vamp, environment = self._vamp, self._vamp.Environment()
        for shape in problem.scene.values():
            at = shape.at.position.tolist(), Rotation.from_matrix(shape.at.rotation.copy()).as_euler("xyz").tolist()
            if isinstance(shape, robots.Box):
                environment.add_cuboid(vamp.Cuboid(*at, (shape.size / 2).tolist()))
            elif isinstance(shape, robots.Cylinder) and problem.name.startswith("box"):
                environment.add_cuboid(vamp.Cuboid(*at, [shape.radius, shape.radius, shape.length / 2]))
            elif isinstance(shape, robots.Cylinder):
                environment.add_capsule(vamp.Cylinder(*at, shape.radius, shape.length))
        return environment

    def solve(self, problem: Problem, environment: Any) -> tuple[float, float, FloatArray] | None:
        """Seconds to search, seconds to simplify, and the path."""
        start, goal = problem.start.astype(np.float32), problem.goal.astype(np.float32)
        if not (self._robot.validate(start, environment) and self._robot.validate(goal, environment)):
            return None
        self._sampler.reset()
        began = time.perf_counter()
        found = self._robot.rrtc(start, goal, environment, self._settings, self._sampler)
        searched = time.perf_counter()
        if not found.solved:
            return None
        simple = self._robot.simplify(found.path, environment, self._simplifying, self._sampler)
        ended = time.perf_counter()
        return searched - began, ended - searched, np.array(simple.path.numpy(), np.float64)

    def solve_in_cloud(self, problem: Problem, points: FloatArray, radius: float) -> float | None:
        """Seconds to filter at 2 cm, build and solve. The first two are by its own clock, which leaves out copying."""
        vamp, environment, reach = (
            self._vamp,
            self._vamp.Environment(),
            self._vamp.constants.ROBOT_MAX_RADII[self._name],
        )
        centre = np.array(vamp.constants.ROBOT_FIRST_JOINT_LOCATIONS[self._name])
        bounds = (centre - reach).tolist(), (centre + reach).tolist()
        kept, filtering = vamp.filter_pointcloud(points.tolist(), 0.02, reach, centre.tolist(), *bounds, True)
        building = environment.add_pointcloud(kept, *self._robot.min_max_radii(), radius)
        found = self.solve(problem, environment)
        return found and (filtering + building) / 1e9 + found[0] + found[1]

    def optimise(self, problem: Problem, seconds: float) -> tuple[float, float]:
        """AORRTC counts iterations, so they are raised until it takes `seconds`. Gives the time and the length."""
        settings, environment = self._vamp.AORRTCSettings(), self.environment(problem)
        settings.rrtc.range, settings.max_iterations = self._settings.range, 2000
        while True:
            self._sampler.reset()
            began = time.perf_counter()
            ends = problem.start.astype(np.float32), problem.goal.astype(np.float32)
            found = self._robot.aorrtc(*ends, environment, settings, self._sampler)
            took = time.perf_counter() - began
            if found.solved and (took > 0.9 * seconds or len(found.path) == 2 or settings.max_iterations > 10**8):
                return took, float(found.path.cost())
            settings.max_iterations = int(settings.max_iterations * min(max(seconds / took, 1.2), 4))
