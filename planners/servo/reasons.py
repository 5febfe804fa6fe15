"""What a servo's last step missed of its target, and why."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cspace.space import Space, validator_of
from planners.servo import stepping
from planners.servo.state import (
    ACCELERATION,
    CONTACT,
    EFFORT,
    JERK,
    NOTHING,
    POSITION,
    TWIST,
    VELOCITY,
    ServoState,
    holding_contact,
)
from robots.errors import Cause
from robots.model.robot import Robot, bare_skeleton

# A joint that is within this many radians or metres of its target has met it.
JOINT_TOLERANCE = 1e-6
_LIMITS = {JERK: "jerk", ACCELERATION: "acceleration", VELOCITY: "velocity", EFFORT: "effort", POSITION: "position"}


class Miss(NamedTuple):
    """A part of the target that was not met: a link's, or the one of the joint that has this index."""

    words: str
    link: str | None = None
    joint: int | None = None


def misses_of(state: ServoState, robot: Robot, links: list[str]) -> list[Miss]:
    """`links` are those of the state's tasks."""
    tasks, misses = state.tasks, []
    stepping.measure_misses(state.address)
    for task in np.flatnonzero((tasks.misses > tasks.tolerances).any(axis=1)).tolist():
        per, what = ("/s", "twist") if tasks.kinds[task] == TWIST else ("", "target")
        distance, angle = tasks.misses[task].tolist()
        words = f"{links[task]!r} is {distance * 1000:.1f} mm{per} and {angle:.3f} rad{per} from its {what}"
        misses.append(Miss(words, link=links[task]))
    offsets = state.target - state.q
    offsets = np.abs(np.where(state.wraps, (offsets + math.pi) % math.tau - math.pi, offsets))
    for joint in np.flatnonzero((tasks.led | state.named) & (offsets > JOINT_TOLERANCE)).tolist():
        words = f"joint {robot.joint_names[joint]!r} is {offsets[joint]:.3g} {robot.units[joint]} from its target"
        misses.append(Miss(words, joint=joint))
    return misses


def naming(cause: Cause, misses: list[Miss]) -> Cause:
    return replace(cause, message="; ".join([cause.message, *(miss.words for miss in misses)]))


def cause_of(miss: Miss, state: ServoState, robot: Robot, guard: Space | None) -> Cause:
    """Of a step that was steered, and that missed this first."""
    efforts, held_by, joint = state.efforts, state.held_by, state.held_joint
    if held_by == CONTACT:
        return nearest_contact(state, guard)
    if held_by == VELOCITY and efforts.velocity_share < 1:
        held_by, joint = EFFORT, efforts.velocity_joint
    elif held_by == ACCELERATION and efforts.acceleration_share < 1:
        held_by, joint = EFFORT, efforts.acceleration_joint
    elif held_by == NOTHING and miss.joint is not None:
        joint = miss.joint
        if state.holding[joint]:
            message = "the jaws hold an object of the space; to let it go, update the servo with space.release"
            return Cause("grasp", message, joint=robot.joint_names[joint])
        if state.gripping[joint]:
            return Cause("grasp", "the jaws are pressing on what they hold", joint=robot.joint_names[joint])
        held_by = NOTHING if state.lower[joint] <= state.target[joint] <= state.upper[joint] else POSITION
    if kind := _LIMITS.get(held_by):
        name = bare_skeleton(robot, True).names[joint]
        return Cause(kind, f"joint {name!r} would pass its limit on {kind}", joint=name)
    if held_by == NOTHING and not state.tasks.has_twist and (state.gain < 1 or state.pressing > 0):
        return Cause("collision", "the arm is still easing off what was in its way")
    message = "the target is out of reach from this posture"
    if state.tasks.has_twist:
        message = "the arm cannot make that twist from this posture (angular=None leaves the orientation free)"
    name_or_none = None if miss.joint is None else robot.joint_names[miss.joint]
    return Cause("out of reach", message, joint=name_or_none, link=miss.link)


def nearest_contact(state: ServoState, guard: Space | None) -> Cause:
    if not (guard and (contact := holding_contact(state))):
        return Cause("collision", "something is in the way")
    validator, (entity, obstacle) = validator_of(guard), contact
    if entity is None:
        return validator.constraints[obstacle].at_edge
    link, other = validator.names(np.array([entity, obstacle]))
    return Cause("collision", f"{other!r} is in the way of {link!r}", link=link, obstacle=other)
