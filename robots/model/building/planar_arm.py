"""Planar arms, for teaching and for tests."""

import math

import numpy as np
from numpy.typing import ArrayLike

from robots.arguments import explains_arguments
from robots.errors import ModelError
from robots.geometry.pose import Placement, Pose
from robots.geometry.shapes import Capsule, Shape
from robots.model.building.loading import assemble
from robots.model.description import Joint, describe
from robots.model.limits import Limit
from robots.model.robot import Robot
from robots.values import numbers, positive


@explains_arguments
def planar(
    lengths: ArrayLike,
    *,
    radius: float = 0.01,
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
    base: Placement = None,
    max_velocity: Limit = 1.0,
    max_acceleration: Limit = 2.0,
    max_jerk: Limit | None = None,
) -> Robot:
    """An arm of capsules in the x-y plane, stretched along x at zero, with the link "tool" at its tip.

    The joints are "joint1", "joint2" and so on. They are continuous unless `lower` and `upper` bound them.

    Args:
        lengths: Of each link, in metres.
        radius: Of the links, in metres.
        lower: In radians, as is `upper`.
        max_velocity: In rad/s. `max_acceleration` is in rad/s², and `max_jerk` in rad/s³.

    Examples:
        >>> robots.planar([0.3, 0.25]).fk([0, 0])
        Pose((0.55, 0.0, 0.0))
    """
    sizes = numbers(lengths, "lengths")
    if sizes.ndim != 1 or not sizes.size:
        raise ModelError(f"lengths must be a sequence of one or more numbers, not {lengths!r}")
    try:
        lows, highs = (np.broadcast_to(numbers(limit, "a limit"), sizes.shape).tolist() for limit in (lower, upper))
    except ValueError:
        raise ModelError(f"lower and upper must each be one number or {sizes.size}") from None
    links: dict[str, tuple[Shape, ...]] = {"base": ()}
    joints, parent, tip = [], "base", Pose()
    for number, (size, low, high) in enumerate(zip(sizes.tolist(), lows, highs, strict=True), start=1):
        name, link = f"joint{number}", f"link{number}"
        length = positive(size, f"the length of {link}")
        continuous = (low, high) == (-math.inf, math.inf)
        if not continuous and not -math.inf < low <= high < math.inf:
            raise ModelError(f"{name} needs finite limits with lower <= upper, or none, but has {low} and {high}")
        links[link] = (Capsule(radius, length, at=Pose((length / 2, 0, 0), rpy=(0, math.pi / 2, 0))),)
        joints.append(Joint(name, "continuous" if continuous else "revolute", parent, link, tip, (0, 0, 1), low, high))
        parent, tip = link, Pose((length, 0, 0))
    joints.append(Joint("tool_joint", "fixed", parent, "tool", tip))
    rates = {"velocity": max_velocity, "acceleration": max_acceleration, "jerk": max_jerk}
    return assemble(describe("planar", links | {"tool": ()}, joints), rates, tool="tool", base=base)
