"""`cspace view`."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cspace.space import Space
from planners.cli.sources import load_keywords, problem_from
from planners.cli.terminal import Terminal
from planners.problems import wall
from planners.problems.problem import Problem, is_problem_file, read_source
from planners.problems.saving import Origin, robot_entry
from planners.running.warming import warm_planning
from planners.view.recordings import of_log
from planners.view.session import Opening
from planners.view.showing import free_pose, opened, opening_of, watching
from robots.control.flight_log import FlightLog
from robots.model.building.loading import load
from robots.model.robot import Robot

# In radians or metres, and seconds. It is slow for almost any arm.
_ASSUMED_LIMIT = 1.0


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        opening = opening_for(options)
        warm_planning()
        viewer = opened(opening, options.port)
    terminal.say(f"Open {viewer.url} in a browser. Ctrl-C ends it.")
    viewer.wait()
    return 0


def opening_for(options: argparse.Namespace) -> Opening:
    source, keywords, note = options.source, load_keywords(options), ""
    if not source:
        problem = Problem(Space(load("so101", **keywords), wall.SCENE), wall.START, [wall.GOAL], [], {})
        origin = Origin(problem, robot=robot_entry("so101", keywords))
    elif is_problem_file(source):
        origin = Origin.of_file(problem_from(source, options), Path(source))
    else:
        problem = read_source(source, **keywords)
        if assumed := _missing_limits(problem.space.robot):
            problem = read_source(source, **keywords | assumed)
            missing = " or ".join(assumed)
            note = f"Where the robot has no {missing}, {_ASSUMED_LIMIT:g} is assumed. Correct that in the saved file."
        origin = Origin(problem, robot=robot_entry(source, keywords | assumed))
    if source and "start" not in origin.fields and not (origin.problem.path or origin.problem.space.held):
        origin = replace(origin, problem=replace(origin.problem, start=free_pose(origin.problem.space)))
    replay = options.replay and of_log(origin.problem.space, FlightLog.load(options.replay))
    opening = opening_of(Path(source).name if source else "Over a wall", origin, replay, "own" if source else "astar")
    opening = replace(opening, note=note, reopen=partial(opening_for, options) if origin.top else None)
    return watching(opening, options.watch) if options.watch else opening


def _missing_limits(robot: Robot) -> dict[str, dict[str, float]]:
    """Few URDFs have limits on acceleration, and nothing can be planned without them."""
    limits = {"max_velocity": robot.max_velocity, "max_acceleration": robot.max_acceleration}
    return {
        key: {name: _ASSUMED_LIMIT for name, limit in zip(robot.joint_names, values, strict=True) if limit == np.inf}
        for key, values in limits.items()
        if np.isinf(values).any()
    }
