"""A camera's clouds as a servo takes them. Each is filtered where the arm then is, so one alone cannot be trusted."""

from dataclasses import replace

import numpy as np

from cspace.space import Space, changed, validator_of
from robots.geometry.shapes import PointCloud, band_of, cloud_of, viewpoint_of, with_viewpoint
from robots.values import FloatArray

# In metres: two frames' points are the same if they are within their radius and this.
_SAME = 0.0025
# In metres: how far the arm may be from where a frame was filtered.
_LAG = 0.03


def with_steady_clouds(space: Space, before: Space | None, q: FloatArray) -> Space:
    """The space without what would let the arm creep into an obstacle, a frame at a time."""
    # What the arm has just taken hold of is rightly its own.
    steady, earlier = {}, before.scene if before and before.held.keys() >= space.held.keys() else None
    for name, given in space.scene.items():
        if not isinstance(given, PointCloud):
            continue
        cloud, view, old = given, viewpoint_of(given), earlier.get(name) if earlier else None
        # Each frame would give a link in a shadow fresh room there.
        if view and len(view.pockets):
            cloud = with_viewpoint(cloud, replace(view, pockets=view.pockets[:0]))
        if isinstance(old, PointCloud) and len(lost := _lost_points(space, given, old, q)):
            cloud = cloud_of(np.concatenate([cloud.points, lost]), cloud.radius, cloud.at, viewpoint_of(cloud))
        if cloud is not given:
            steady[name] = cloud
    return changed(space, scene=space.scene | steady) if steady else space


def _lost_points(space: Space, cloud: PointCloud, old: PointCloud, q: FloatArray) -> FloatArray:
    """The old points that are still seen, but were taken for the arm's, as a small obstacle's are once it is near."""
    (band, within), validator = band_of(cloud), validator_of(space)
    if not len(band):
        return band
    near = old.points[validator.points_on(None, q, old.points, within + cloud.radius + _LAG, old.at)]
    if not len(near):
        return near
    from scipy.spatial import cKDTree

    near, reach = (cloud.at.inverse() @ old.at) @ near, cloud.radius + _SAME
    to_band = cKDTree(band, balanced_tree=False).query(near, distance_upper_bound=reach)[0]
    near, to_band = near[to_band < reach], to_band[to_band < reach]
    if not len(near):
        return near
    kept = cloud.points[validator.points_on(None, q, cloud.points, within + cloud.radius + _LAG, cloud.at)]
    return near[to_band < cKDTree(kept, balanced_tree=False).query(near, distance_upper_bound=reach)[0]]
