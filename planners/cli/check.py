"""`cspace check`: what was understood of a robot or a problem, and all that is wrong with it."""

import argparse
import math
import warnings
from collections import defaultdict

import numpy as np

import robots
from cspace.space import Space, built_closer, validator_of
from planners.cli.sources import problem_from
from planners.cli.terminal import Terminal
from planners.errors import PlanningError
from planners.goals.all_of import AllOf
from planners.goals.pose_goal import PoseGoal
from planners.inverse_kinematics.contact_escape import pose_fault
from planners.inverse_kinematics.solutions import ik
from planners.problems.problem import Problem
from robots.errors import ModelWarning, MotionError
from robots.model.configuration import LIMIT_ROUNDING, as_configuration
from robots.model.gripper import Gripper
from robots.model.joint_states import links_moved
from robots.model.limits import required_limits
from robots.model.pairs import TOUCHING
from robots.model.ranges import range_fault
from robots.model.robot import Robot, description_of, joint_space_of
from robots.values import FloatArray

# With more pairs than this for one reason, only their number is shown, unless they always touch.
_MAX_PAIRS_SHOWN = 12
_SAMPLES, _MARGIN_SAMPLES = 2000, 200
# Links that collide in more than this fraction of poses were probably drawn to overlap.
_MOSTLY = 0.5


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ModelWarning)
        try:
            faults = _examine(options, terminal)
        except MotionError as error:
            # What was doubted before the error may be its cause.
            for warning in caught:
                error.add_note(f"warning: {warning.message}")
            raise
    for other in (warning for warning in caught if not issubclass(warning.category, ModelWarning)):
        terminal.note(f"warning: {other.message}")
    doubts = [str(warning.message) for warning in caught if issubclass(warning.category, ModelWarning)]
    faults = list(dict.fromkeys(doubts + faults))
    terminal.say()
    for fault in faults:
        terminal.say(f"problem: {fault}", "red")
    if not faults:
        terminal.say("No problems found.", "green")
    return 1 if faults else 0


def _examine(options: argparse.Namespace, terminal: Terminal) -> list[str]:
    with terminal.working("Loading"):
        problem = problem_from(options.source, options)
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
    faults = _limit_faults(robot) + _pair_faults(contact_rates) + _zero_faults(space) + _state_faults(problem)
    if space.scene or space.held or problem.goals or problem.waypoints or problem.path or problem.program:
        _describe_scene(space, terminal)
        faults += _margin_faults(space, poses[:_MARGIN_SAMPLES]) + _end_faults(problem)
    return faults


def _describe_robot(robot: Robot, terminal: Terminal) -> None:
    def number(value: float) -> str:
        return f"{value:.4g}" if math.isfinite(value) else "none"

    terminal.say(f"Robot {robot.name}", "bold")
    terminal.say(f"  base     {next(iter(robot.links))} at {robot.base}")
    terminal.say(f"  tool     {robot.tool}")
    terminal.say(f"  gripper  {_jaws(robot.gripper)}")
    if robot.fixed:
        terminal.say(f"  held     {', '.join(f'{name} = {value:g}' for name, value in robot.fixed.items())}")
    if robot.states:
        terminal.say(f"  states   {', '.join(robot.states)}")
    for name, joints in robot.groups.items():
        terminal.say(f"  group    {name}: {', '.join(joints)}")
        terminal.say(f"           tool {robot.tools[name]}; gripper {_jaws(robot.grippers.get(name))}")
    limits = zip(robot.lower, robot.upper, robot.max_velocity, robot.max_acceleration, robot.max_jerk, strict=True)
    rows = [
        [name, unit, *map(number, row)] for name, unit, row in zip(robot.joint_names, robot.units, limits, strict=True)
    ]
    terminal.table(["Joint", "Unit", "Lower", "Upper", "Velocity", "Acceleration", "Jerk"], rows)
    shapes = [[link, ", ".join(map(_summary, own)) or "none"] for link, own in robot.links.items()]
    terminal.table(["Link", "Collision geometry"], shapes)


def _jaws(gripper: Gripper | None) -> str:
    jaws = zip(gripper.joints, gripper.shut, strict=True) if gripper else ()
    return ", ".join(f"{name}, shut at {shut:g}" for name, shut in jaws) or "none"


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
    for (a, b), margin in built_closer(space).items():
        terminal.say(f"{a} and {b} are built closer than the margin, and keep {margin * 1000:g} mm.")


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


def _zero_faults(space: Space) -> list[str]:
    """Only of the robot itself, since a scene need leave no room for that pose. Nor need a robot's limits allow it."""
    joints, links = joint_space_of(space.robot), space.robot.links
    zero = joints.zero()
    own = [str(one) for one in space.contacts(zero) if one.link in links and one.other in links.keys() - space.scene]
    if not own or zero[joints.active].any():
        return []
    return [f"the zero pose is in collision: {', '.join(own)}; if they may touch, say so in an SRDF or in ignore_pairs"]


def _state_faults(problem: Problem) -> list[str]:
    """Joints that a state omits are as at the start. What is wrong there already is not the state's fault."""
    space, robot, faults = problem.space, problem.space.robot, []
    start = np.clip(problem.start, robot.lower, robot.upper)
    for name, values in robot.states.items():
        q = as_configuration(robot, name, others=start)
        moved = links_moved(description_of(robot), values) | space.held.keys()
        if fault := range_fault(robot, q, LIMIT_ROUNDING):
            faults.append(f"state {name!r} is out of range: {fault}")
            continue
        of_arm = np.isin(robot.joint_names, list(values))[joint_space_of(robot).active].any()
        excused = set() if of_arm else {(one.link, one.other) for one in space.contacts(start)}
        touching = [
            str(one)
            for one in space.contacts(q)
            if not one.distance and {one.link, one.other} & moved and (one.link, one.other) not in excused
        ]
        if touching:
            faults.append(f"state {name!r} is in collision: {', '.join(touching)}")
    return faults


def _margin_faults(space: Space, poses: FloatArray) -> list[str]:
    """A pair that no pose takes out of its margin blocks every motion."""
    always = {(one.link, one.other): one for one in space.contacts(poses[0]) if one.other in space.scene}
    for q in poses[1:]:
        if not always:
            break
        always = {pair: one for one in space.contacts(q) if (pair := (one.link, one.other)) in always}
    return [
        f"{link!r} is within the margin of {other!r} in all of {len(poses)} random poses (in one, {contact}); "
        f"move the obstacle, give the pair less in margins, or add [{link}, {other}] to allow"
        for (link, other), contact in always.items()
    ]


def _end_faults(problem: Problem) -> list[str]:
    ends: list[tuple[str, FloatArray | PoseGoal | AllOf]] = (
        []
        if problem.options.get("recover") or (problem.path and not problem.has_start)
        else [("the start", problem.start)]
    )
    ends += [(f"goal {number}" if problem.goals[1:] else "the goal", q) for number, q in enumerate(problem.goals, 1)]
    ends += [(f"waypoint {name!r}", q) for name, q in problem.waypoints if isinstance(q, np.ndarray)]
    faults = []
    # These have no poses to judge until they are planned.
    has_tool_waypoints = not all(isinstance(q, np.ndarray) for _, q in problem.waypoints)
    if problem.pick or problem.path or problem.program or has_tool_waypoints:
        try:
            problem.plan()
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
