"""Which arm makes a motion in contact, and which of its parts may touch."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cspace.space import Space, changed, validator_of, with_contacts_asked
from planners.cartesian.lines import for_link
from planners.errors import PlanningError
from planners.goals.arguments import checked_space
from planners.servo.servo import check_same_robot
from robots.drivers.combined import Drivers, as_one_driver
from robots.drivers.driver import Driver
from robots.errors import DriverError, listed, unknown
from robots.geometry.bounds import corners_of
from robots.model.description import joints_moving
from robots.model.pairs import holding_links, sensed_links
from robots.model.robot import description_of
from robots.values import FloatArray

# Obstacles, which the hand and what it holds may touch; or a link or held object and an obstacle; or several pairs.
Touching = str | Sequence[str] | Sequence[Sequence[str]]


@dataclass(frozen=True)
class TouchingArm:
    """In `space`, the `parts` are not checked against what they may touch. Its robot's tool is the one that feels."""

    space: Space
    driver: Driver
    parts: tuple[str, ...]

    @property
    def tool(self) -> str:
        return self.space.robot.tool

    def corners(self, q: FloatArray) -> FloatArray:
        """In the tool's frame: its origin, and the corners of a box round each part. No point of those moves faster."""
        robot, held = self.space.robot, validator_of(self.space).held
        points: list[FloatArray] = [np.zeros((1, 3))]
        for part in self.parts:
            link, shapes = (held[part].link, (held[part].shape,)) if part in held else (part, robot.links[part])
            points.append(robot.fk(q).inverse() @ robot.fk(q, link) @ corners_of(shapes))
        return np.concatenate(points)


def fastest(twists: FloatArray, points: FloatArray) -> float:
    """The greatest speed of any point, for one twist or rows of them. Each is linear and then angular."""
    rows = twists.reshape(-1, 1, 6)
    return float(np.linalg.norm(rows[..., :3] + np.cross(rows[..., 3:], points), axis=2).max())


def touching_arm(space: Space, drivers: Driver | Drivers, touch: Touching, link: str | None) -> TouchingArm:
    """Only force guards the pairs, so the wrist must feel their contact. `link` chooses among several arms."""
    robot = checked_space(space).robot
    driver = drivers if isinstance(drivers, Driver) else as_one_driver(drivers, robot.joint_names, robot)
    check_same_robot(space, driver.robot, "the driver")
    if driver.read_only:
        raise DriverError("the driver is read-only, so it cannot be commanded")
    names = [touch] if isinstance(touch, str) else list(touch)
    is_by_hand = isinstance(touch, str) or all(isinstance(name, str) and name in space.scene for name in names)
    pairs = (
        [] if is_by_hand else [_pair(space, pair, touch) for pair in ([touch] if isinstance(names[0], str) else names)]
    )
    tool = _tool_for(space, link, [part for part, _ in pairs])
    if tool not in (driver.robot.tool, *driver.robot.tools.values()):
        raise PlanningError(f"the space's tool is {tool!r}, but the driver's wrench is at {driver.robot.tool!r}")
    sensed, hand = _with_loads(space, sensed_links(robot, tool)), _with_loads(space, holding_links(robot, tool))
    if is_by_hand:
        pairs = [(part, obstacle) for part in hand if part in sensed for obstacle in names]
    for part, obstacle in pairs:
        if obstacle not in space.scene:
            raise PlanningError(f"touch names an {unknown('obstacle', obstacle, space.scene)}")
        if part not in sensed:
            raise PlanningError(f"touch names {part!r}, whose contact the wrist cannot feel; it feels {listed(sensed)}")
    asked = itertools.product(hand, {obstacle for _, obstacle in pairs})
    allowing = with_contacts_asked(changed(space, allow=[*space.allow, *pairs]), asked)
    return TouchingArm(for_link(allowing, tool), driver, tuple(dict.fromkeys(part for part, _ in pairs)))


def _pair(space: Space, pair: Any, touch: Touching) -> tuple[Any, Any]:
    """The part, and then the obstacle."""
    if isinstance(pair, str) or len(pair) != 2:
        raise PlanningError(f"touch must be an obstacle's name, a pair of names or a list of pairs, not {touch!r}")
    first, second = pair
    return (second, first) if first in space.scene and second not in space.scene else (first, second)


def _tool_for(space: Space, link: str | None, parts: list[str]) -> str:
    """That of the arm which has the link; or else of the one that feels the first part; or else the robot's own."""
    robot = space.robot
    tools = [robot.tool, *robot.tools.values()]
    if link is None:
        felt = (tool for tool in tools if parts and parts[0] in _with_loads(space, sensed_links(robot, tool)))
        return next(felt, robot.tool)
    if link not in robot.links:
        raise PlanningError(f"link names an {unknown('link', link, robot.links)}")
    moving = {name: set(joints_moving(description_of(robot), name, robot.joint_names)) for name in (link, *tools)}
    return link if link in tools else max(tools, key=lambda tool: len(moving[tool] & moving[link]))


def _with_loads(space: Space, links: list[str]) -> list[str]:
    """Those of the links that are solid, and what any of them holds."""
    solid = [link for link in links if space.robot.links[link]]
    return solid + [name for name, load in validator_of(space).held.items() if load.link in links]
