"""Taking an object's own points out of the clouds around it. A camera that sees the bin also sees the part."""

import numpy as np

from cspace.space import Space, changed, validator_of
from cspace.validation.penetration import RESTING_DEPTH
from planners.programs.pick.grasps import Extent
from robots.geometry.shapes import PointCloud, thinned, viewpoint_of
from robots.values import FloatArray


def without_own_points(space: Space, name: str, q: FloatArray) -> Space:
    """Those are the points whose balls come within the measuring error of the object. `q` is any configuration.

    Nothing else can be where the object is, so the other points' shadows go from there too.
    """
    trimmed = {}
    for other, cloud in space.scene.items():
        if other == name or not isinstance(cloud, PointCloud):
            continue
        reach, into_cloud = cloud.radius + RESTING_DEPTH, cloud.at.position @ cloud.at.rotation
        low, high = (bound - into_cloud for bound in Extent(space, name).bounds(cloud.at.rotation))
        rows = np.flatnonzero(np.abs(cloud.points[:, 0] - (low[0] + high[0]) / 2) <= (high[0] - low[0]) / 2 + reach)
        rows = rows[((low - reach <= cloud.points[rows]) & (cloud.points[rows] <= high + reach)).all(axis=1)]
        if not (len(rows) or viewpoint_of(cloud)):
            continue
        alone = validator_of(
            changed(space, scene={name: space.scene[name]}, allow=(), held={}).attach(name, q, mass=0.0)
        )
        kept = np.ones(len(cloud.points), np.bool_)
        kept[rows] = ~alone.points_on(name, q, cloud.at @ cloud.points[rows], reach)
        rest = alone.out_of_shadow(name, q, cloud if kept.all() else thinned(cloud, kept))
        if rest is not cloud:
            trimmed[other] = rest
    return changed(space, scene=space.scene | trimmed) if trimmed else space
