"""Taking an object's own points out of the clouds around it. A camera that sees the bin also sees the part."""

import numpy as np

from cspace.space import Space, changed, validator_of
from cspace.validation.penetration import RESTING_DEPTH
from planners.tasks.pick.grasps import Extent
from robots.geometry.shapes import PointCloud, cloud_of
from robots.values import FloatArray


def without_own_points(space: Space, name: str, q: FloatArray) -> Space:
    """Those are the points whose balls come within the measuring error of the object. `q` is any configuration."""
    trimmed = {}
    for other, cloud in space.scene.items():
        if other == name or not isinstance(cloud, PointCloud):
            continue
        reach, into_cloud = cloud.radius + RESTING_DEPTH, cloud.at.position @ cloud.at.rotation
        low, high = (bound - into_cloud for bound in Extent(space, name).bounds(cloud.at.rotation))
        rows = np.flatnonzero(np.abs(cloud.points[:, 0] - (low[0] + high[0]) / 2) <= (high[0] - low[0]) / 2 + reach)
        rows = rows[((low - reach <= cloud.points[rows]) & (cloud.points[rows] <= high + reach)).all(axis=1)]
        if len(rows):
            alone = changed(space, scene={name: space.scene[name]}, allow=(), held={}).attach(name, q)
            own = rows[validator_of(alone).points_on(name, q, cloud.at @ cloud.points[rows], reach)]
            if len(own):
                trimmed[other] = cloud_of(np.delete(cloud.points, own, axis=0), cloud.radius, cloud.at)
    return changed(space, scene=space.scene | trimmed) if trimmed else space
