"""Running a program, or a schedule of several."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Mapping
from typing import Any

from planners.coordination.schedule import Schedule
from planners.errors import PlanningError
from planners.programs.program import Program
from planners.running.grasping import Hold, why_stopped
from planners.running.outputs import Handlers
from planners.running.playing import Player
from planners.running.schedules.running import run_schedule
from robots.arguments import explains_arguments
from robots.control.execution import read_driver
from robots.control.loop import AnyOf, Clock, Flag, runs_by_itself
from robots.control.playback import Guard
from robots.control.signals import deferred_signals
from robots.drivers.combined import Drivers
from robots.drivers.driver import Driver
from robots.model.robot import Robot


@explains_arguments
def run_program(
    program: Program | Schedule,
    driver: Driver | Drivers,
    *,
    outputs: Handlers | None = None,
    on_stop: Mapping[str, object] | None = None,
    hold: Hold | Mapping[str, Hold] | None = None,
    force: float | None = None,
    stop: Flag | Mapping[str, Flag] | None = None,
    guard: Guard | None = None,
    tracking_tolerance: float | None = None,
    unproven: bool = False,
    log: str | os.PathLike[str] | None = None,
    clock: Clock = time,
    robot: Robot | None = None,
    start_time: float | None = None,
) -> Any:
    """Play a program, with the checks and the keywords of `robots.execute`. It goes no further than a failed grasp.

    The result is a `robots.Report` that is true if the program was completed. If not, it has a `reason` and the number
    of the `step`. A fault of the arm raises; and so does a handler's error, once the arm has braked.

    A `Schedule` takes a driver for each arm, by its group's name, or one for the whole cell. Its result has `completed`
    and `reason`, and each arm's report in `arms`. `stop` may be given by arm, and each arm has its own `log`.

    Args:
        outputs: For each signal, a function of its value. They are called in order, in a thread of their own.
        on_stop: Whenever the arm stops short, each signal that is on, and that the program would have set to False or
            0, gets that value at once, unless a pick, a place or an `EditScene` counts on it. This gives some
            signals other values for then; None leaves one as it is.
        hold: As for `run_pick`. If several tools grip, give one for each that needs it, by its group's name.
        force: The fraction of their strength with which jaws grip.

    Examples:
        >>> program = planners.plan_program(space, start, [goal, planners.Output("say", "there")])
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     report = planners.run_program(program, driver, outputs={"say": print})
        there
    """
    keywords: dict[str, Any] = {
        "outputs": outputs,
        "on_stop": on_stop,
        "hold": hold,
        "force": force,
        "unproven": unproven,
    }
    if isinstance(program, Schedule):
        if guard is not None or start_time is not None:
            raise PlanningError("a schedule takes no guard or start_time: each arm keeps to its path, in its own time")
        return run_schedule(program, driver, stop, tracking_tolerance, log, clock, keywords)
    if not isinstance(program, Program):
        kind = type(program).__name__
        raise PlanningError(f"run_program needs the result of planners.plan_program or coordinate, not a {kind}")
    if isinstance(stop, Mapping):
        raise PlanningError("a program has one stop flag; only a schedule takes one for each arm")
    driver, tolerance = read_driver(program.trajectory, driver, robot, tracking_tolerance)
    with deferred_signals() as interruption:
        player = Player(program, driver, tolerance, clock, runs_by_itself(clock), AnyOf(stop, interruption), **keywords)
        return player.run(log, functools.partial(why_stopped, stop, guard), guard, start_time=start_time)
