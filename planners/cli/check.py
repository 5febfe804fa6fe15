"""`cspace check`: what was understood of a robot or a problem, and all that is wrong with it."""

import argparse
import math
from collections import defaultdict

import numpy as np

import robots
from cspace.collision.preparation import TOUCHING
from cspace.space import Space, validator_of
from planners.cli.terminal import Terminal
from planners.contact_escape import pose_fault
from planners.errors import PlanningError
from planners.inverse_kinematics.all_of import AllOf
from planners.inverse_kinematics.pose_goal import PoseGoal
from planners.inverse_kinematics.solutions import ik
from planners.problems.problem import Problem, plan_of, read_source
from robots.model.limits import required_limits
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray

# With more pairs than this for one reason, only their number is shown, unless they always touch.
_MAX_PAIRS_SHOWN = 12
_SAMPLES = 2000
# Links that collide in more than this fraction of poses were probably drawn to overlap.
_MOSTLY = 0.5


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with terminal.working("Loading"):
        problem = read_source(
            options.source, srdf=options.srdf, limits=options.limits, package_paths=options.package_path
        )
    space = problem.space
    _describe_robot(space.robot, terminal)
    robot = space.robot
    poses = np.random.default_rng(0).uniform(
        *joint_space_of(robot).finite_range,
        (_SAMPLES, len(robot.lower)),
    )
    contact_rates = validator_of(space).self_contact_rates(poses)
    _describe_pairs(space, len(contact_rates), terminal)
    fraction = space.is_free(poses).mean()
    terminal.say(f"\nOf {_SAMPLES:,} random poses, {fraction:.0%} are free.")
    faults = _limit_faults(robot) + _pair_faults(contact_rates)
    if space.scene or space.held or problem.goals or problem.waypoints:
        _describe_scene(space, terminal)
        faults += _end_faults(problem)
    terminal.say()
    for fault in faults:
        terminal.say(f"problem: {fault}", "red")
    if not faults:
        terminal.say("No problems found.", "green")
    return 1 if faults else 0


def _describe_robot(robot: Robot, terminal: Terminal) -> None:
    def number(value: float) -> str:
        return f"{value:.4g}" if math.isfinite(value) else "none"

    terminal.say(f"Robot {robot.name}", "bold")
    terminal.say(f"  base     {next(iter(robot.links))} at {robot.base}")
    terminal.say(f"  tool     {robot.tool}")
    jaws = zip(robot.gripper.joints, robot.gripper.shut, strict=True) if robot.gripper else ()
    terminal.say(f"  gripper  {', '.join(f'{name}, shut at {shut:g}' for name, shut in jaws) or 'none'}")
    if robot.fixed:
        terminal.say(f"  held     {', '.join(f'{name} = {value:g}' for name, value in robot.fixed.items())}")
    if robot.states:
        terminal.say(f"  states   {', '.join(robot.states)}")
    limits = zip(robot.lower, robot.upper, robot.max_velocity, robot.max_acceleration, robot.max_jerk, strict=True)
    rows = [
        [name, unit, *map(number, row)] for name, unit, row in zip(robot.joint_names, robot.units, limits, strict=True)
    ]
    terminal.table(["Joint", "Unit", "Lower", "Upper", "Velocity", "Acceleration", "Jerk"], rows)
    shapes = [[link, ", ".join(map(_summary, own)) or "none"] for link, own in robot.links.items()]
    terminal.table(["Link", "Collision geometry"], shapes)


def _summary(shape: robots.Shape) -> str:
    return f"mesh of {len(shape.faces):,} triangles" if isinstance(shape, robots.Mesh) else type(shape).__name__.lower()


def _describe_pairs(space: Space, checked: int, terminal: Terminal) -> None:
    by_reason = defaultdict(list)
    for (a, b), reason in space.ignored_pairs.items():
        by_reason[reason].append(f"{a} + {b}")
    terminal.say(f"\nPairs of links: {checked} are checked, and these are not", "bold")
    for reason, pairs in by_reason.items():
        shown = len(pairs) <= _MAX_PAIRS_SHOWN or reason == TOUCHING
        terminal.say(f"  {reason} ({len(pairs)})" + (f": {', '.join(pairs)}" if shown else ""))


def _describe_scene(space: Space, terminal: Terminal) -> None:
    rows = [[name, _summary(shape), str(shape.at)] for name, shape in space.scene.items()]
    rows += [[name, _summary(load.shape), f"held by {load.link}"] for name, load in validator_of(space).held.items()]
    terminal.table(["Object", "Shape", f"Place (margin {space.margin * 1000:g} mm)"], rows)


def _limit_faults(robot: Robot) -> list[str]:
    movable = robot.lower < robot.upper
    faults = [] if movable.any() else ["no joint can move, as each has lower = upper; fill in the <limit> elements"]
    for name in ("max_velocity", "max_acceleration"):
        try:
            required_limits(
                getattr(robot, name), robot.joint_names, movable & joint_space_of(robot).active, name, PlanningError
            )
        except PlanningError as error:
            faults.append(str(error))
    return faults


def _pair_faults(contact_rates: dict[tuple[str, str], float]) -> list[str]:
    return [
        f"{' and '.join(pair)} collide in {fraction:.0%} of poses; "
        "if they may touch, say so in an SRDF or in ignore_pairs"
        for pair, fraction in contact_rates.items()
        if fraction > _MOSTLY
    ]


def _end_faults(problem: Problem) -> list[str]:
    ends: list[tuple[str, FloatArray | PoseGoal | AllOf]] = (
        [] if problem.options.get("recover") else [("the start", problem.start)]
    )
    ends += [(f"goal {number}" if problem.goals[1:] else "the goal", q) for number, q in enumerate(problem.goals, 1)]
    ends += [(f"waypoint {name!r}", q) for name, q in problem.waypoints]
    faults = []
    if problem.pick:
        try:
            plan_of(problem, problem.start)
        except PlanningError as error:
            faults.append(str(error))
    for what, end in ends:
        try:
            q = ik(problem.space, end, problem.start).q if isinstance(end, PoseGoal | AllOf) else end
        except PlanningError as error:
            faults.append(f"{what}: {error}")
            continue
        if fault := pose_fault(problem.space, q, what == "the start"):
            faults.append(f"{what} {fault}")
    return faults
