"""Random programs for the soak, and whether each step of one did what it asked, on samples of the final curve."""

from collections.abc import Callable
from typing import Any

import numpy as np

import cspace
import planners
import robots
from planners import AnyOrder, Arc, EditScene, Line, Move, Output, Pick, Place, PoseGoal, ToolPath, Wait
from planners.programs.options import OPTION_NAMES
from planners.programs.program import PlannedStep, in_order, written_steps
from robots.values import FloatArray

_SAMPLES = 120
_OPTIONS = {
    "speed": (0.3, 0.7),
    "duration": (60.0,),
    "profile": ("trapezoid", "jerk_limited", "smooth", "minimum_jerk"),
    "max_tool_speed": (0.06, 0.3),
    "max_tool_acceleration": (0.3, 2.0),
    "recover": (True,),
}


def random_options(random: np.random.Generator) -> dict[str, Any]:
    chosen = [name for name in _OPTIONS if name in OPTION_NAMES and random.random() < 0.15]
    return {name: _OPTIONS[name][random.integers(len(_OPTIONS[name]))] for name in chosen}


def random_steps(
    random: np.random.Generator, tool: robots.Pose, joint_goal: Callable[[], FloatArray], holds: bool
) -> list[Any]:
    """The tool's goals are near where it starts, and mostly leave its orientation free, so that many can be met."""

    def point() -> FloatArray:
        return tool.position + random.normal(size=3) * 0.025

    def goal() -> PoseGoal:
        return PoseGoal(robots.Pose(point() - tool.position) @ tool if random.random() < 0.15 else point())

    def common() -> dict[str, Any]:
        choices = {"blend": (0, 0, 0.004, 0.03), "speed": (None, None, 0.5), "max_tool_speed": (None, None, None, 0.1)}
        return {key: values[random.integers(len(values))] for key, values in choices.items()}

    def paced() -> dict[str, Any]:
        return common() | {"tool_speed": (None, 0.01)[random.integers(2)]}

    makers = [
        lambda: Move(goal(), **common()),
        lambda: Move(joint_goal(), **common()),
        lambda: Line(goal(), **paced()),
        lambda: Line(goal(), **paced()),
        lambda: Arc(point(), goal(), **paced()),
        lambda: ToolPath([PoseGoal(p) for p in np.linspace(point(), point(), 4)], **paced()),
        lambda: Wait(float(random.choice([0, 0.2]))),
        lambda: Output("signal", 1),
        lambda: EditScene({"new": cspace.Sphere(0.01, at=tool.position + random.normal(size=3) * 0.2)}),
    ]
    steps = [makers[index]() for index in random.integers(len(makers), size=random.integers(1, 6))]
    if random.random() < 0.4:
        items = [
            [
                makers[index]()
                for index in (random.choice([0, 0, 0, 1, 2, 5]), *random.integers(len(makers), size=extra))
            ]
            for extra in random.integers(3, size=random.integers(1, 5))
        ]
        steps.insert(random.integers(len(steps) + 1), AnyOrder(items))
    if holds and random.random() < 0.3:
        steps += [Place("load", point(), **common()), Pick("load")][: random.integers(1, 3)]
    return steps


def step_faults(robot: robots.Robot, program: planners.Program, options: dict[str, Any]) -> list[str]:
    whole, faults = program.trajectory, []
    if abs(whole.duration - options.get("duration", whole.duration)) > 1e-6:
        faults.append(f"it takes {whole.duration} s")
    done, place, first = in_order(program), np.argsort(program.order).tolist(), 0
    if sorted(program.order) != list(range(len(program.steps))):
        return [f"its order is {program.order}"]
    for written in written_steps(program):
        sizes = list(map(len, written.items)) if isinstance(written, AnyOrder) else [1]
        own = np.split(place[first : first + sum(sizes)], np.cumsum(sizes)[:-1])
        if min(map(min, own)) != first or any((np.diff(item) != 1).any() for item in own):
            faults.append(f"its order {program.order} breaks up what stands from step {first} on")
        first += sum(sizes)
    if abs(done[-1].end_time - whole.duration) > 1e-6:
        faults.append("its last step does not end with it")
    blend, at = 0.0, robot.fk(whole.at(done[0].start_time)).position
    for number, planned in zip(program.order, done, strict=True):
        faults += [
            f"step {number}, {planned.step}: {fault}" for fault in _faults(robot, whole, planned, options, blend, at)
        ]
        if not planned.step.is_passive:
            blend = planned.step.blend
            goals = getattr(planned.step, "poses", None) or [getattr(planned.step, "goal", None)]
            at = goals[-1].position if isinstance(goals[-1], PoseGoal) else None
    return faults


def _faults(
    robot: robots.Robot,
    whole: robots.Trajectory,
    planned: PlannedStep,
    options: dict[str, Any],
    blend_in: float,
    start: FloatArray | None,
) -> list[str]:
    """`start` is where the tool was asked to be before it, if that is known."""
    step, t = planned.step, np.linspace(planned.start_time, planned.end_time, _SAMPLES)
    q, qd, faults = whole.at(t), whole.at(t, 1), []
    tool = robot.fk(q).position
    speeds = np.linalg.norm(np.einsum("nij,nj->ni", robot.jacobian(q)[:, :3], qd), axis=1)
    # Within a blend, the neighbour's speed may hold.
    blends = [(s.start, s.end) for s in whole.segments if s.kind == "blend"]
    own = ~np.any([(a <= t) & (t <= b) for a, b in blends] or [t < 0], axis=0)
    own &= (np.linalg.norm(tool - tool[0], axis=1) >= 2 * blend_in) & (
        np.linalg.norm(tool - tool[-1], axis=1) >= 2 * step.blend
    )
    if speeds.max() > 1.003 * options.get("max_tool_speed", np.inf):
        faults.append(f"the tool reaches {speeds.max():.4f} m/s")
    if (acceleration := options.get("max_tool_acceleration")) and t[1] - t[0] > 1e-4:
        peak = np.linalg.norm(np.diff(tool, 2, axis=0), axis=1).max() / (t[1] - t[0]) ** 2
        faults += [f"the tool accelerates at {peak:.3f} m/s^2"] * bool(peak > 1.02 * acceleration)
    if isinstance(step, Wait):
        # A program that never moves stands for all its duration.
        may_last = "duration" in options and not whole.coefficients[:, 1:].any()
        is_timely = abs(np.ptp(t) - step.seconds) <= 1e-6 or (may_last and np.ptp(t) > step.seconds)
        faults += ["it does not stand still for its time"] * bool(np.ptp(q, axis=0).max() > 1e-6 or not is_timely)
    if step.is_passive or not own.any():
        return faults
    if speeds[own].max() > 1.003 * (step.max_tool_speed or np.inf):
        faults.append(f"the tool reaches {speeds[own].max():.4f} m/s")
    if (np.abs(qd[own]) > 1.001 * (step.speed or options.get("speed", 1)) * robot.max_velocity).any():
        faults.append("a joint is faster than its speed allows")
    goal = step.poses[-1] if isinstance(step, Line | Arc | ToolPath) else getattr(step, "goal", None)
    if isinstance(goal, PoseGoal) and np.linalg.norm(tool[-1] - goal.position) > step.blend + 0.001:
        faults.append(f"it ends {np.linalg.norm(tool[-1] - goal.position):.4f} m from its goal")
    if isinstance(step, Line | Arc) and step.tool_speed and speeds[own].max() > 1.01 * step.tool_speed:
        faults.append(f"the tool goes at {speeds[own].max():.4f} m/s")
    if isinstance(step, Line) and start is not None and (length := np.linalg.norm(goal.position - start)) > 1e-6:
        off = np.linalg.norm(np.cross(tool[own] - start, (goal.position - start) / length), axis=1).max()
        faults += [f"it is {off:.4f} m off its line"] * bool(off > step.deviation + 2e-4)
    return faults
