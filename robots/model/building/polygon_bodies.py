"""Polygons that move in the plane, as ordinary robots."""

from typing import Any

from numpy.typing import ArrayLike

from robots.arguments import explains_arguments
from robots.errors import ModelError
from robots.geometry.shapes import Prism, Shape
from robots.model.building.loading import assemble
from robots.model.description import Joint, describe
from robots.model.limits import Limit
from robots.model.robot import Robot
from robots.values import vector


@explains_arguments
def polygon_body(
    polygon: Any,
    bounds: ArrayLike,
    *,
    turns: bool = False,
    height: float = 0.1,
    max_velocity: Limit = 1.0,
    max_acceleration: Limit = 2.0,
    max_jerk: Limit | None = None,
) -> Robot:
    """A shapely polygon, or a list of corners, raised to `height`. Its joints are "x", "y" and, if it turns, "angle".

    `bounds` is (least x, least y, greatest x, greatest y) for the polygon's origin, which is also the tool.

    Lengths are in metres. The limits are in metres for "x" and "y", and in radians for "angle".

    Examples:
        >>> robots.polygon_body([(0, 0), (0.3, 0), (0, 0.2)], bounds=(-1, -1, 1, 1), turns=True).joint_names
        ('x', 'y', 'angle')
    """
    left, bottom, right, top = vector(bounds, 4, "bounds").tolist()
    if left > right or bottom > top:
        raise ModelError(f"bounds must be (least x, least y, greatest x, greatest y), not {(left, bottom, right, top)}")
    joints = [
        Joint("x", "prismatic", "plane", "rail", axis=(1, 0, 0), lower=left, upper=right),
        Joint("y", "prismatic", "rail", "carriage", axis=(0, 1, 0), lower=bottom, upper=top),
        Joint("angle", "continuous" if turns else "fixed", "carriage", "body", axis=(0, 0, 1)),
    ]
    links: dict[str, tuple[Shape, ...]] = {"plane": (), "rail": (), "carriage": (), "body": (Prism(polygon, height),)}
    rates = {"velocity": max_velocity, "acceleration": max_acceleration, "jerk": max_jerk}
    return assemble(describe("polygon", links, joints), rates, tool="body")
