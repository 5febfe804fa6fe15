"""`cspace diagnose`."""

import argparse
import json
import math
import time
from pathlib import Path
from typing import Any

from planners.cli import trace
from planners.cli.devices import clock_for, confirmed, driver_options, warm_up_for
from planners.cli.joint_probe import LARGEST_STEP, SPEEDS, JointProbe, ProbeRefusedError, check_at_rest, measure_link
from planners.cli.sources import problem_from
from planners.cli.terminal import Terminal
from planners.problems.problem import Problem, for_simulators
from robots.drivers.driver import Driver, connect
from robots.errors import ModelError, unknown
from robots.formats.files import MEGABYTE, read_text, replacing
from robots.model.earlier_versions import V0_1, is_named_by
from robots.model.robot import Robot, joint_space_of
from robots.units import quantity

FORMAT, VERSION = "cspace diagnosis", 1
_MAX_READINGS = 1_000_000


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    if options.trace is not None:
        return trace.run(options, terminal)
    options.output = options.output or Path("diagnosis.json")
    with terminal.working("Loading"):
        problem = problem_from(options.source, options)
    robot, step = problem.space.robot, quantity(options.step, "rad")
    if not 0 < step <= LARGEST_STEP:
        raise ModelError(f"--step must be above 0 and at most {LARGEST_STEP} rad, not {options.step}")
    if not 2 <= options.readings <= _MAX_READINGS:
        raise ModelError(f"--readings must be from 2 to {_MAX_READINGS:,}, not {options.readings}")
    for name in (*(options.joints or ()), *options.skip):
        if name not in robot.joint_names:
            raise ModelError(unknown("joint", name, robot.joint_names))
    results = _earlier(options.output, robot) if options.resume else {"joints": {}}
    results |= {"format": FORMAT, "version": VERSION, "robot": robot.digest}
    if options.steps and not options.resume and options.output.exists():
        raise ModelError(f"{options.output} exists; go on with it by --resume, or give another with -o")
    settings = driver_options(options.driver, options.set, **for_simulators(problem))
    if options.steps or options.resume:
        warm_up_for(terminal, options.driver)
    with connect(options.driver, robot, **settings) as driver:
        with terminal.working("Reading"):
            link = results["link"] = measure_link(driver, options.readings, clock_for(options.driver), time)
        terminal.say(
            f"Of {link['readings']} readings, {link['lost']} were lost and {link['repeated']} repeated. "
            f"A reading takes {link['latency_median'] * 1000:.2f} ms; 99% take under "
            f"{link['latency_p99'] * 1000:.2f} ms, and the slowest took {link['latency_max'] * 1000:.2f} ms."
        )
        if not options.steps and not options.resume:
            terminal.say("Nothing moved. To measure lag and backlash too, add --steps.")
            return 0
        check_at_rest(driver, link)
        return _step_joints(driver, problem, results, step, options, terminal)


def _step_joints(
    driver: Driver,
    problem: Problem,
    results: dict[str, Any],
    step: float,
    options: argparse.Namespace,
    terminal: Terminal,
) -> int:
    robot, joints = driver.robot, results["joints"]
    for name in options.skip:
        joints.setdefault(name, None)
    chosen = options.joints or [
        name for name, searched in zip(robot.joint_names, joint_space_of(robot).active, strict=True) if searched
    ]
    waiting = [name for name in dict.fromkeys(chosen) if name not in joints]
    if waiting:
        terminal.say(
            f"One at a time, these will step {step:g} rad each way, at {len(SPEEDS)} speeds: {', '.join(waiting)}."
        )
        if not confirmed(options.driver, options.yes, terminal):
            return 1
    _save(options.output, results)
    for name in waiting:
        try:
            with terminal.working(f"Stepping {name}"):
                joints[name] = JointProbe(
                    driver, problem.space, robot.joint_names.index(name), clock_for(options.driver)
                ).measure(step)
        except ProbeRefusedError as error:
            raise ProbeRefusedError(
                f"joint {name!r}: {error}. Free it and add --resume, or add --resume --skip {name}"
            ) from None
        _save(options.output, results)
    rows = [
        [name, f"{row['speed']:g}", f"{row['lag'] * 1000:.0f}", f"{row['backlash']:.4f}"]
        if row
        else [name, "skipped", "", ""]
        for name, measured in joints.items()
        for row in measured or [None]
    ]
    terminal.table(["Joint", "Speed (rad/s or m/s)", "Lag (ms)", "Backlash (rad or m)"], rows)
    terminal.say(f"Wrote {options.output}")
    return 0


def _save(path: Path, results: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(results, indent=1), encoding="utf-8")


def _earlier(path: Path, robot: Robot) -> dict[str, Any]:
    def finite(figure: Any) -> float:
        if not math.isfinite(value := float(figure)):
            raise ModelError(f"{path} holds the figure {figure}, which is not finite; measure again, without --resume")
        return value

    try:
        results = json.loads(read_text(path, MEGABYTE), parse_float=finite, parse_constant=finite)
        if (results["format"], results["version"]) != (FORMAT, VERSION):
            raise ModelError(
                f"{path} is {results['format']!r} {results['version']!r}, not {FORMAT!r} version {VERSION}"
            )
        if not is_named_by(robot, results["robot"], V0_1):
            raise ModelError(f"{path} was measured with another model than this {robot.name!r}")
        results["joints"] = {
            name: rows and [{key: finite(row[key]) for key in ("speed", "lag", "backlash")} for row in rows]
            for name, rows in results["joints"].items()
        }
    except ModelError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise ModelError(f"{path} is not a file of `cspace diagnose`: {error!r}") from None
    return results
