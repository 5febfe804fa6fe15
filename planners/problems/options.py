"""The options of `plan`, as a problem file gives them. They are the same for every kind of motion."""

from typing import Any

import numpy as np

from cspace.moving.traffic import still_part
from cspace.space import Space
from planners.problems.goals import read_configuration
from planners.problems.robot import joint_numbers
from planners.problems.steps import read_keyword
from planners.programs.options import OPTION_NAMES, read_options
from planners.search.a_star import AStar
from planners.search.aorrtc import Anytime
from planners.search.planner import Planner
from planners.search.rrt_connect import rrt, rrt_connect
from robots.errors import unknown
from robots.formats.yaml_files import Entry
from robots.units import quantity

_PLANNERS: dict[str, Planner] = {"rrt_connect": rrt_connect, "rrt": rrt, "anytime": Anytime()}


def options_in(fields: dict[str, Entry], space: Space) -> dict[str, Any]:
    options = {}
    for key in (key for key in fields if key in OPTION_NAMES):
        with fields[key].blamed():
            options[key] = _option(fields[key], space)
            # Whether efforts can be kept is left to the plan, as `--torque` may outrank the file's.
            if key != "torque":
                read_options(still_part(space), **{"torque": False, key: options[key]})
    return options


def read_torque(text: str) -> float:
    """A fraction, or False for a word that means no."""
    return False if text.strip().lower() in ("false", "no", "off") else quantity(text, None)


def _option(entry: Entry, space: Space) -> Any:
    robot = space.robot
    if entry.label == "torque":
        return read_torque(entry.text())
    if entry.label == "recover":
        return entry.flag()
    if entry.label == "start_velocity":
        return read_configuration(entry, robot, np.zeros(len(robot.joint_names)))
    return _planner(entry) if entry.label == "planner" else read_keyword(entry, robot)


def _planner(entry: Entry) -> Planner:
    if entry.is_mapping:
        grid = entry.mapping(["astar"], ["astar"])["astar"].mapping(["joints", "resolution"], ["resolution"])
        mapped = [joint.text() for joint in grid["joints"].items()] if "joints" in grid else None
        return AStar(mapped, joint_numbers(grid["resolution"]))
    if entry.text() not in _PLANNERS:
        raise entry.error(unknown("planner", entry.text(), [*_PLANNERS, "astar: {joints, resolution}"]))
    return _PLANNERS[entry.text()]
