"""Which pairs a pose brings together on purpose: in a grasp, a hand-over, or in setting an object down."""

import itertools

import numpy as np

from cspace.collision.checker import Check
from cspace.space import Space, validator_of
from cspace.validation.penetration import touch_when_shifted
from robots.geometry.shapes import PointCloud
from robots.model.pairs import Pair, holding_links
from robots.values import FloatArray

# In metres: how far above its support an object may be let go, and how far from an object a hand may take it.
_ALMOST = 0.005
_DOWN, _UP = np.outer(np.linspace(0, -_ALMOST, 6), (0, 0, 1)), np.array([(0, 0, 2 * _ALMOST)])


def contacts_asked_at(space: Space, q: FloatArray) -> set[Pair]:
    """Each two of an object, the hands that are at it, and what it stands on."""
    robot, validator = space.robot, validator_of(space)
    pairs = {pair for name in validator.held for pair in contacts_of_load(space, q, name)}
    contacts = [contact for _, contact in validator.contacts(q) if contact.other in space.scene]
    for group, gripper in robot.grippers.items():
        tool = robot.tools[group]
        for name in {contact.other for contact in contacts if contact.link in gripper.fingers}:
            if isinstance(space.scene[name], PointCloud):
                continue
            holding = space.attach(name, q, link=tool, mass=0.0)
            if validator_of(holding).points_on(name, q, robot.fk(q, tool).position[None], 0.0)[0]:
                pairs |= contacts_of_load(holding, q, name)
    return pairs


def contacts_of_load(space: Space, q: FloatArray, name: str) -> set[Pair]:
    """The same for one held object."""
    robot, validator = space.robot, validator_of(space)
    load, tools = validator.held[name], list(robot.tools.values())
    are_at_it = validator.points_on(name, q, np.array([robot.fk(q, tool).position for tool in tools]), _ALMOST)
    hands = [link for tool in (load.link, *itertools.compress(tools, are_at_it)) for link in holding_links(robot, tool)]
    supports = [
        contact.other
        for check, contact in validator.contacts(q)
        if contact.link == name and contact.other in space.scene and _stands_on(space, q, check, contact.distance)
    ]
    return set(itertools.combinations({name, *load.touch, *hands, *supports}, 2))


def _stands_on(space: Space, q: FloatArray, check: Check, gap: float) -> bool:
    """A wall that is just as near is no support. A camera cannot see under an object, so a cloud need only be near."""
    validator = validator_of(space)
    if isinstance(space.scene[validator.names(check)[1]], PointCloud):
        return gap <= 2 * _ALMOST
    return bool(
        touch_when_shifted(validator, q, [check], _DOWN).any() > touch_when_shifted(validator, q, [check], _UP)[0]
    )
