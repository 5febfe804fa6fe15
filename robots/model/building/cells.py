"""Several robots as one, and a rail to carry one."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from robots.arguments import explains_arguments
from robots.errors import ModelError
from robots.geometry.pose import Placement
from robots.model.building.composition import combined
from robots.model.building.loading import assemble
from robots.model.description import Joint, describe
from robots.model.limits import Limit
from robots.model.robot import Robot, blueprint_of
from robots.values import positive, unit_vector


@explains_arguments
def combine(parts: Mapping[str, Robot]) -> Robot:
    """One robot, from several by name, as in `combine({"left": a, "right": b})`.

    Each link, joint and named state becomes `left/NAME`, and the joints follow the mapping's order. Each part keeps
    its base, and becomes a group.

    Examples:
        >>> cell = robots.combine({"left": arm, "right": robots.load("ur5e", base=(1.2, 0, 0))})
        >>> cell.joint_names[0], list(cell.groups)
        ('left/panda_joint1', ['left', 'right'])
    """
    if not isinstance(parts, Mapping) or not parts:
        raise ModelError('combine needs a mapping of names to robots, as in {"left": a, "right": b}')
    for name, part in parts.items():
        if not isinstance(name, str) or not name:
            raise ModelError(f"a part's name must be some text, not {name!r}")
        if not isinstance(part, Robot):
            raise ModelError(f"part {name!r} must be a Robot, from robots.load, not a {type(part).__name__}")
    return Robot(combined({name: blueprint_of(part) for name, part in parts.items()}))


@explains_arguments
def rail(
    length: float,
    *,
    axis: ArrayLike = (1.0, 0.0, 0.0),
    base: Placement = None,
    max_velocity: Limit = 1.0,
    max_acceleration: Limit = 2.0,
    max_jerk: Limit | None = None,
) -> Robot:
    """A linear axis for `Robot.mounted_on`. Its joint "rail" takes the link "carriage" from 0 to `length` metres.

    It has no geometry. `with_tool` adds some to the carriage, or to the link "track".

    The limits are in m/s, m/s² and m/s³.

    Examples:
        >>> arm.mounted_on(robots.rail(2.0)).joint_names[:2]
        ('rail', 'panda_joint1')
    """
    direction, end = tuple(unit_vector(axis, "axis").tolist()), positive(length, "a rail's length")
    joint = Joint("rail", "prismatic", "track", "carriage", axis=direction, lower=0.0, upper=end)
    rates = {"velocity": max_velocity, "acceleration": max_acceleration, "jerk": max_jerk}
    return assemble(describe("rail", {"track": (), "carriage": ()}, [joint]), rates, tool="carriage", base=base)
