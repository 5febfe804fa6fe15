"""`cspace map`."""

import argparse

import numpy as np

from cspace.maps.map import Map
from cspace.maps.raster import map_joints
from cspace.path import JointPath
from planners.cli.terminal import Terminal
from planners.errors import PlanningError
from planners.problems.problem import Problem, read_problem
from planners.search.a_star import astar
from planners.view.pictures import save_map
from robots.errors import ModelError, listed
from robots.model.robot import joint_space_of
from robots.units import quantity

_DEFAULT_RESOLUTION = {"rad": "2deg", "m": "5mm"}


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        problem = read_problem(options.problem, motion=False)
    robot, picture = problem.space.robot, options.output.suffix.lower() != ".npz"
    if options.joints is None and joint_space_of(robot).active.sum() > (2 if picture else 4):
        raise ModelError(f"choose the joints to map with --joints, from {listed(robot.joint_names)}")
    joints = map_joints(robot, options.joints)
    if picture and (len(joints) > 2 or options.output.suffix.lower() not in (".png", ".svg", ".pdf")):
        raise ModelError("a map of one or two joints can be drawn as .png, .svg or .pdf, and any map saved as .npz")
    units = [robot.units[robot.joint_names.index(joint)] for joint in joints]
    words = options.resolution or [_DEFAULT_RESOLUTION[unit] for unit in units]
    if len(words) not in (1, len(joints)):
        raise ModelError(f"--resolution takes one value, or one for each of the {len(joints)} joints")
    steps = [quantity(word, unit) for word, unit in zip(words * len(units), units, strict=False)]
    with terminal.progress("Mapping") as report:
        cells = problem.space.rasterize(joints, steps, fixed=problem.start, progress=report)
    terminal.say(
        f"{cells.blocked.size:,} cells, {cells.blocked.mean():.1%} blocked; free regions: {cells.regions().max()}."
    )
    if picture:
        routes = _route(cells, problem, terminal)
        save_map(options.output, cells, routes, routes["A*"].waypoints if routes else problem.start[None])
    else:
        cells.save(options.output)
    terminal.say(f"Wrote {options.output}")
    return 0


def _route(cells: Map, problem: Problem, terminal: Terminal) -> dict[str, JointPath]:
    goals = [goal for goal in problem.goals if isinstance(goal, np.ndarray)]
    try:
        return {"A*": astar(cells, problem.start, goals)} if goals else {}
    except PlanningError as error:
        terminal.say(f"No route is drawn: {error}.")
        return {}
