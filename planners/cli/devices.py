"""What the commands that move an arm share: choosing its driver, showing the motion, and asking first."""

import argparse
import dataclasses
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from planners.cli.terminal import Terminal
from planners.problems.driver_settings import option_value, parameters_of, wants_text
from planners.running.warming import warm_everything
from robots.control.loop import Clock, SimulatedClock
from robots.drivers.driver import Driver, check_options, connect, driver_class
from robots.errors import DriverError
from robots.formats.yaml_files import parse_yaml
from robots.model.robot import Robot
from robots.trajectory.trajectory import Trajectory
from robots.units import quantity
from robots.values import positive

_CAUTIOUS_SPEED = 0.25


def driver_options(driver: str, words: list[str], **for_simulators: Any) -> dict[str, Any]:
    """From `--set` words. A simulator is also given those of `for_simulators` that it takes."""
    options: dict[str, Any] = {}
    if driver_class(driver).simulated:
        options = {key: value for key, value in for_simulators.items() if key in parameters_of(driver)}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise DriverError(f"--set takes KEY=VALUE, not {word!r}")
        if wants_text(driver, key):
            options[key] = text
        else:
            options[key] = option_value(dataclasses.replace(parse_yaml(text, Path("--set")), label=key))
    check_options(driver, options)
    return options


def warm_up_for(terminal: Terminal, *drivers: str) -> None:
    """Call it before opening a device. Compiling or importing holds the GIL, which can trip an arm's watchdog."""
    if not all(driver_class(driver).simulated for driver in drivers):
        with terminal.working("Preparing"):
            warm_everything()


def connected(options: argparse.Namespace, robot: Robot, settings: dict[str, Any], terminal: Terminal) -> Driver:
    given = options.tracking_tolerance
    tolerance = given and positive(quantity(given, "rad"), "--tracking-tolerance")
    warm_up_for(terminal, options.driver)
    driver = connect(options.driver, robot, **settings)
    driver.tracking_tolerance = tolerance or driver.tracking_tolerance
    return driver


def speed_for(driver: str, asked: float | None, in_file: float = 1.0) -> float:
    return min(in_file, 1.0 if driver_class(driver).simulated else _CAUTIOUS_SPEED) if asked is None else asked


def clock_for(driver: str) -> Clock:
    """No one watches a simulator, so it need not keep real time."""
    return SimulatedClock() if driver_class(driver).simulated else time


def show_motion(robot: Robot, trajectory: Trajectory, speed: float, terminal: Terminal) -> None:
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


def confirmed(driver: str, yes: bool, terminal: Terminal) -> bool:
    if yes or driver_class(driver).simulated:
        return True
    print("Move the arm? Ctrl-C stops it. [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    terminal.say("Nothing moved.")
    return False
