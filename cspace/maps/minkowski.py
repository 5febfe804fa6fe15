"""Exact obstacles in configuration space, for a polygon that slides without turning."""

from typing import Any

import numpy as np

from cspace.errors import SpaceError
from cspace.scene import require_still
from cspace.space import Space
from robots.arguments import explains_arguments
from robots.geometry.shapes import Prism


@explains_arguments
def c_obstacles(space: Space) -> dict[str, Any]:
    """For each obstacle, the shapely polygon of the (x, y) at which the body is within the margin of it.

    The robot is a `robots.polygon_body` that does not turn, and the obstacles are upright prisms.

    Examples:
        >>> body = robots.polygon_body([(0, 0), (1, 0), (1, 1), (0, 1)], bounds=(-5, -5, 5, 5))
        >>> crate = cspace.Prism([(2, 2), (3, 2), (3, 3), (2, 3)], height=0.1)
        >>> round(cspace.c_obstacles(cspace.Space(body, {"crate": crate}, margin=0))["crate"].area, 2)
        4.0
    """
    import shapely

    require_still(space.scene)
    robot = space.robot
    body = robot.links.get("body", ())
    if robot.joint_names != ("x", "y") or len(body) != 1 or not isinstance(body[0], Prism):
        raise SpaceError("exact C-obstacles need a robots.polygon_body that does not turn")
    regions = {}
    for name, shape in space.scene.items():
        if not isinstance(shape, Prism) or shape.at.rotation[2, 2] < 1 - 1e-12:
            raise SpaceError(f"exact C-obstacles need upright prisms, and {name!r} is not one")
        tiles = (shape.at @ np.insert(shape.tiles, 2, 0.0, axis=2))[..., :2]
        # The Minkowski difference of two triangles is the hull of the differences of their corners.
        corners = (tiles[:, None, :, None] - body[0].tiles[None, :, None, :]).reshape(-1, 9, 2)
        region = shapely.union_all(shapely.convex_hull(shapely.multipoints(corners)))
        bottom = shape.at.position[2]
        rise = max(bottom - body[0].height, -bottom - shape.height, 0.0)
        margin = space._validator.margins.to_obstacle("body", name)
        regions[name] = region.buffer((margin**2 - rise**2) ** 0.5) if rise <= margin else shapely.Polygon()
    return regions
