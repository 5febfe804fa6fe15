"""`cspace run`."""

import argparse
import dataclasses
import inspect
import sys
from pathlib import Path
from typing import Any

import numpy as np

from planners.cli.plan import plan_and_report
from planners.cli.problem import read_problem
from planners.cli.terminal import Terminal
from robots.control.execution import execute
from robots.drivers.driver import check_options, connect, driver_class
from robots.errors import DriverError
from robots.formats.yaml_files import Entry, parse_yaml
from robots.model import Robot
from robots.trajectory import Trajectory

_CAUTIOUS_SPEED = 0.25


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        problem = read_problem(options.problem)
    kind, robot = driver_class(options.driver), problem.space.robot
    settings = _settings(options.set, inspect.signature(kind).parameters)
    if kind.simulated:
        known = {
            "start": problem.start,
            "scene": problem.space.scene,
            "ignore_pairs": list(problem.space.ignored_pairs),
        }
        settings = {key: value for key, value in known.items() if key in inspect.signature(kind).parameters} | settings
    check_options(options.driver, settings)
    speed = (
        options.speed
        if options.speed is not None
        else min(problem.options.get("speed", 1.0), 1.0 if kind.simulated else _CAUTIOUS_SPEED)
    )
    problem = dataclasses.replace(problem, options=problem.options | {"speed": speed})
    if options.dry_run:
        _show(robot, plan_and_report(problem, terminal), speed, terminal)
        terminal.say("This was a dry run from the file's start; no device was opened.")
        return 0
    with connect(options.driver, robot, **settings) as driver:
        trajectory = plan_and_report(dataclasses.replace(problem, start=driver.read().q), terminal)
        _show(robot, trajectory, speed, terminal)
        if not (kind.simulated or options.yes or _confirmed()):
            terminal.say("Nothing moved.")
            return 1
        report = execute(trajectory, driver)
    terminal.say(f"Done, at {report.rate:.0f} Hz; the arm was at most {report.tracking_error:.4f} rad off its path.")
    return 0


def _settings(words: list[str], parameters: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise DriverError(f"--set takes KEY=VALUE, not {word!r}")
        wants_text = key in parameters and "str" in str(parameters[key].annotation).partition("[")[0]
        settings[key] = text if wants_text else _value(parse_yaml(text, Path(f"--set {key}")))
    return settings


def _value(entry: Entry) -> Any:
    if entry.is_mapping:
        return {key: _value(value) for key, value in entry.mapping().items()}
    if entry.is_list:
        return [_value(item) for item in entry.items()]
    text = entry.text()
    if text.lower() in ("true", "false", "yes", "no", "on", "off"):
        return entry.flag()
    return entry.integer() if text.isdecimal() else entry.number("rad") if text[0] in "+-.0123456789" else text


def _show(robot: Robot, trajectory: Trajectory, speed: float, terminal: Terminal) -> None:
    q = trajectory.sample(50)[1]
    rows = [
        [
            name,
            "deg" if unit == "rad" else "mm",
            *(f"{np.degrees(value) if unit == 'rad' else 1000 * value:.1f}" for value in values),
        ]
        for name, unit, *values in zip(
            robot.joint_names, robot.units, q[0], q[-1], q.min(axis=0), q.max(axis=0), strict=True
        )
    ]
    terminal.table([f"At {speed:.0%} speed", "", "From", "To", "Least", "Greatest"], rows)


def _confirmed() -> bool:
    print("Move the arm? Ctrl-C brakes it. [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
