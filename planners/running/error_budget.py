"""How often a pick succeeds when the object is not quite where it was said to be."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from cspace.space import Space
from planners.errors import PlanningError
from planners.programs.calls import plan_pick
from planners.programs.pick_plan import PickPlan, asked_position, planned_again
from planners.running.picks import rehearse_pick
from robots.geometry.pose import Pose
from robots.geometry.shapes import Box, Capsule, Cylinder, Shape
from robots.model.building.loading import assemble
from robots.model.description import Joint, describe
from robots.values import FloatArray

_BATCH = 25
_Z_95 = 1.959964


@dataclass(frozen=True)
class Tolerance:
    """A grasp holds if the object is this close to where the plan has it, in metres and radians."""

    distance: float
    angle: float

    def predicted(self, noise: float) -> float:
        """The chance that a round Gaussian error in the plane is within the distance."""
        return 1 - math.exp(-((self.distance / noise) ** 2) / 2) if noise > self.distance / 40 else 1.0


@dataclass(frozen=True)
class Level:
    """The episodes at one level of noise. The interval is Wilson's, at 95%; the error is the successes' mean."""

    noise: float
    episodes: int
    success_rate: float
    success_interval: tuple[float, float]
    predicted_rate: float
    mean_placement_error: float | None
    placement_error_interval: tuple[float, float] | None
    unplanned: int


def two_link_job() -> PickPlan:
    """Links of 1 m and 0.7 m, with a suction cup on a vertical slide, move a block across a table."""

    def beam(length: float) -> tuple[Shape, ...]:
        return (Capsule(0.03, length, at=Pose((length / 2, 0, 0), rpy=(0, math.pi / 2, 0))),)

    links = {"base": (), "upper": beam(1.0), "fore": beam(0.7), "cup": (Cylinder(0.01, 0.3, at=(0, 0, -0.15)),)}
    joints = [
        Joint("shoulder", "revolute", "base", "upper", Pose((0, 0, 0.3)), (0, 0, 1), -3.0, 3.0),
        Joint("elbow", "revolute", "upper", "fore", Pose((1.0, 0, 0)), (0, 0, 1), -2.7, 2.7),
        Joint("slide", "prismatic", "fore", "cup", Pose((0.7, 0, -0.1), rpy=(math.pi, 0, 0)), (0, 0, 1), 0.0, 0.2),
    ]
    arm = assemble(
        describe("two links", links, joints), {"velocity": 1.0, "acceleration": 2.0, "jerk": None}, tool="cup"
    )
    scene = {"table": Box((4, 4, 0.04), at=(0, 0, -0.02)), "block": Box((0.05, 0.05, 0.05), at=(1.1, 0.5, 0.025))}
    return plan_pick(Space(arm, scene), (0.0, 1.0, 0.0), "block", (0.6, -1.0, 0.025))


def measure_level(
    job: PickPlan,
    noise: float,
    episodes: int,
    *,
    second_look: float | None,
    tolerance: Tolerance,
    random: np.random.Generator,
    executor: Executor | None,
    on_episodes: Callable[[int], None],
) -> Level:
    """The object truly is where `job` has it. Each episode plans and runs with a noisy report of that, and no retry."""
    draws = random.normal(size=(episodes, 2, 2))
    run = functools.partial(_run_batch, job, tolerance, noise, second_look)
    outcomes: list[float | PlanningError | None] = []
    for batch in (executor.map if executor else map)(run, np.array_split(draws, math.ceil(episodes / _BATCH))):
        outcomes += batch
        on_episodes(len(batch))
    errors = [outcome for outcome in outcomes if isinstance(outcome, float)]
    unplanned = sum(isinstance(outcome, PlanningError) for outcome in outcomes)
    mean = float(np.mean(errors)) if errors else None
    spread = _Z_95 * float(np.std(errors, ddof=1)) / math.sqrt(len(errors)) if errors[1:] else None
    return Level(
        noise=noise,
        episodes=episodes,
        success_rate=len(errors) / episodes,
        success_interval=_wilson(len(errors) / episodes, episodes),
        predicted_rate=tolerance.predicted(noise if second_look is None else second_look),
        mean_placement_error=mean,
        placement_error_interval=None if mean is None or spread is None else (max(mean - spread, 0.0), mean + spread),
        unplanned=unplanned,
    )


def _run_batch(
    job: PickPlan,
    tolerance: Tolerance,
    noise: float,
    second_look: float | None,
    draws: FloatArray,
) -> list[float | PlanningError | None]:
    outcomes: list[float | PlanningError | None] = []
    for first, second in draws:
        try:
            episode = _Episode(job, tolerance)
            outcomes.append(episode.run(noise * first, None if second_look is None else second_look * second))
        except PlanningError as error:
            outcomes.append(error.with_traceback(None))
    return outcomes


def _wilson(rate: float, count: int) -> tuple[float, float]:
    pull = _Z_95**2 / count
    middle, half = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return max((middle - half) / (1 + pull), 0.0), min((middle + half) / (1 + pull), 1.0)


class _Episode:
    """The simulated world: it knows where the object truly is, and moves it with the tool once it is held."""

    def __init__(self, job: PickPlan, tolerance: Tolerance) -> None:
        self._job, self._tolerance, self._shape = job, tolerance, job.spaces["approach"].scene[job.name]
        self._object = self._shape.at
        self._in_tool: Pose | None = None

    def run(self, first_error: FloatArray, second_error: FloatArray | None) -> float | None:
        """The placement error, or None if the job failed."""
        reported = self._shape.moved(self._object.position + np.append(first_error, 0.0))
        plan = planned_again(self._job, reported, self._job.trajectory.start)
        second = None if second_error is None else self._object.position + np.append(second_error, 0.0)
        self._expected = (reported if second is None else reported.moved(second)).at
        look = None if second is None else lambda: second
        if not rehearse_pick(plan, look, self._hold):
            return None
        return float(np.linalg.norm(self._object.position - asked_position(plan)))

    def _hold(self, on: bool, tool: Pose) -> bool:
        if on:
            miss = self._expected.inverse() @ self._object
            turn = math.acos(min((np.trace(miss.rotation) - 1) / 2, 1.0))
            if np.linalg.norm(miss.position) <= self._tolerance.distance and turn <= self._tolerance.angle:
                self._in_tool = tool.inverse() @ self._object
        elif self._in_tool is not None:
            self._object, self._in_tool = tool @ self._in_tool, None
        return self._in_tool is not None
