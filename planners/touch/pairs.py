"""Which pairs a motion in contact may let touch."""

import itertools
from collections.abc import Sequence
from typing import Any

from cspace.space import Space, changed, validator_of, with_contacts_asked
from planners.errors import PlanningError
from planners.servo.servo import check_same_robot
from robots.drivers.driver import Driver
from robots.errors import DriverError, listed, unknown
from robots.model.pairs import holding_links, sensed_links

# Obstacles, which the hand and what it holds may touch; or a link or held object and an obstacle; or several pairs.
Touching = str | Sequence[str] | Sequence[Sequence[str]]


def touching_space(space: Space, driver: Driver, touch: Touching) -> Space:
    """The space in which the pairs are not checked. Only force guards them, so the wrist must feel their contact."""
    check_same_robot(space, driver.robot, "the driver")
    robot, held = space.robot, validator_of(space).held
    if driver.read_only:
        raise DriverError("the driver is read-only, so it cannot be commanded")
    if robot.tool != driver.robot.tool:
        raise PlanningError(f"the space's tool is {robot.tool!r}, but the driver's wrench is at {driver.robot.tool!r}")

    def with_loads(links: list[str]) -> list[str]:
        solid = [link for link in links if robot.links[link]]
        return solid + [name for name, load in held.items() if load.link in links]

    sensed = with_loads(sensed_links(robot))
    obstacles = [touch] if isinstance(touch, str) else list(touch)
    if isinstance(touch, str) or all(isinstance(name, str) and name in space.scene for name in obstacles):
        hand = [name for name in with_loads(holding_links(robot, robot.tool)) if name in sensed]
        pairs: list[Any] = [(name, obstacle) for name in hand for obstacle in obstacles]
    else:
        pairs = [touch] if touch and isinstance(touch[0], str) else obstacles
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2:
            raise PlanningError(f"touch must be an obstacle's name, a pair of names or a list of pairs, not {touch!r}")
        part, obstacle = pair[::-1] if pair[0] in space.scene and pair[1] not in space.scene else pair
        if obstacle not in space.scene:
            raise PlanningError(f"touch names an {unknown('obstacle', obstacle, space.scene)}")
        if part not in sensed:
            raise PlanningError(f"touch names {part!r}, whose contact the wrist cannot feel; it feels {listed(sensed)}")
    touched = {name for pair in pairs for name in pair if name in space.scene}
    hand = with_loads(holding_links(robot, robot.tool))
    return with_contacts_asked(changed(space, allow=[*space.allow, *pairs]), itertools.product(hand, touched))
