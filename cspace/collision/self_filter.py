"""Which of a camera's points lie on the arm itself, and where the arm stands in what the others hide."""

import dataclasses
import functools
import math

import numpy as np

from cspace.collision.bvh.pool import build_pool, place
from cspace.collision.checker import Checker
from cspace.collision.model.link_merging import schedule_of
from cspace.collision.model.tables import SOLID, BvhPool, CollisionModel, Record, Workspace, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP, fill_lanes, query_poses
from cspace.collision.narrowphase.containment import inside
from cspace.collision.narrowphase.forward_kinematics import column_of, place_bodies, placed, store_frame, turned_back
from cspace.collision.narrowphase.nodes import squared_distance
from cspace.collision.narrowphase.traversal import traverse
from cspace.collision.queries import SLICE_WORK, in_slices
from cspace.collision.surface_growth import continued
from robots._jit.bundle import Address
from robots._jit.compiler import inline, kernel
from robots._jit.lanes import WIDTH, Lanes, Mask, empty_lanes, lane, load, narrow
from robots._jit.vectors import Vector, greatest, least, minus, narrowed, plus, points_from, transformed, triple
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shadows import joined_pockets
from robots.geometry.shapes import PointCloud, Sphere, shadow_image_of, viewpoint_of, with_viewpoint
from robots.model.kinematics import WORLD
from robots.values import BoolArray, FloatArray, read_only

_NO_REACHES = empty_lanes(0)
# In metres: a point whose ball is nearer than this to the arm is the arm's, whatever lies beside it.
_NOISE = 0.0025
# In metres: the closest that a shadow is sampled along a ray.
_LEAST_STEP = 0.002


@functools.cache
def _one_point() -> BvhPool:
    return build_pool([place([Sphere(0.0)], np.eye(4))]).pool


class ArmAt:
    """An arm at `q`, or `only` one of its parts, for questions about points that are placed by `at`."""

    def __init__(self, checker: Checker, q: FloatArray, at: Pose = IDENTITY, only: str | None = None) -> None:
        self._compiled = compiled = checker.compiled
        self._model = compiled.alone.replaced(scene=_one_point())
        self._moving = np.flatnonzero(compiled.moving[: len(compiled.part_names)])
        if only is not None:
            self._moving = np.array([compiled.part_names.index(only)])
            self._model = self._model.replaced(**schedule_of(self._moving.tolist(), []))
        self._q, self._matrix = np.array([q]), at.matrix.copy()
        self._matrix[:3, 3] -= compiled.origin

    def near(self, points: FloatArray, reach: float | FloatArray) -> BoolArray:
        """For each point, whether it is inside a part or within `reach` of one. Each may have its own reach."""
        found, rows = np.zeros(len(points), np.bool_), read_only(np.ascontiguousarray(points, np.float64).view())
        reaches = _NO_REACHES
        if isinstance(reach, np.ndarray):
            reaches = empty_lanes(len(points) // WIDTH + 1)
            reaches.ravel()[: len(points)], reach = reach, float(reach.max(initial=0.0))
        arguments = self._q, rows, self._matrix, reach, reaches, np.empty((WIDTH, 3)), found
        in_slices(_find_points, self._model, self._compiled.memory.workspace, len(points), *arguments)
        return found

    def own(self, points: FloatArray, radius: float, within: float) -> BoolArray:
        """The points whose balls come `within` of the arm, less those that are nearer to a surface from further out."""
        points = read_only(points.view())
        own, noise = self.near(points, within + radius), radius + min(_NOISE, within / 2)
        if within:
            own[continued(points, own, within + radius, lambda some, step: ~self.near(some, step.clip(noise)))] = False
        return own

    def pocket(self, samples: FloatArray, reach: float) -> BoolArray:
        """Of samples of a shadow, those that the arm fills, and those beside them that are within `reach` of it.

        A link that is only near a shadow gets no room in it, or it could dig its way in, a frame at a time.
        """
        found = self.near(samples, 0.0)
        if found.any():
            from scipy.spatial import cKDTree

            filled, found = samples[found], self.near(samples, reach)
            found[found] = cKDTree(filled).query(samples[found], distance_upper_bound=3 * reach)[0] < np.inf
        return found

    def moving_balls(self) -> FloatArray:
        """The centre and radius of a ball round each part that moves."""
        balls = np.empty((len(self._model.arm.parts), 4))
        _place_balls(self._model.address, self._compiled.memory.workspace.address, self._q, balls)
        balls = balls[self._moving]
        balls[:, :3] = (balls[:, :3] - self._matrix[:3, 3]) @ self._matrix[:3, :3]
        return balls


def with_pockets(cloud: PointCloud, arm: ArmAt, clearance: float) -> PointCloud:
    """The cloud with no shadow where the arm stands in it, nor for `clearance` round that.

    With no clearance, the shadow is only cut back until it does not touch the arm.
    """
    viewpoint = viewpoint_of(cloud)
    if viewpoint is None:
        return cloud
    image, step = shadow_image_of(cloud), max(clearance / 2, _LEAST_STEP)
    balls = arm.moving_balls()
    # A tile's frustum is wider than the ray through its middle.
    tile = (balls[:, :3] @ image.matrix[2]).max(initial=0.0) / image.focal
    reach = clearance + cloud.radius + step / 2 + tile / math.sqrt(2)
    columns, rows, depths = image.samples(balls + (0, 0, 0, reach), step)
    if not len(depths):
        return cloud
    inside = (arm.pocket if clearance else arm.near)(image.points_at(columns, rows, depths), reach)
    if not inside.any():
        return cloud
    new = np.column_stack([columns, rows, depths - step / 2, depths + step / 2])[inside]
    pockets = joined_pockets(np.concatenate([viewpoint.pockets, new]))
    return with_viewpoint(cloud, dataclasses.replace(viewpoint, pockets=pockets))


@inline
def _on_arm(model: CollisionModel, workspace: Workspace, points: Vector, reach: Lanes, lanes: Mask) -> Mask:
    """The scene is one point at the origin, and each lane moves the whole arm so that its own point lands there."""
    arm, frames, hits = model.arm, workspace.frames, 0
    spare = len(arm.bodies) + 1
    for index in model.checked_parts:
        part = arm.parts[index]
        root, origin = arm.pool.nodes[part.root], column_of(frames, part.body, 3)
        limit = root.pad + reach + 2 * MIN_POSE_GAP
        local = turned_back(frames, part.body, minus(points, origin))
        near = lanes & ~hits & (squared_distance(root, local) < limit * limit)
        if near:
            x, y, z = column_of(frames, part.body, 0), column_of(frames, part.body, 1), column_of(frames, part.body, 2)
            store_frame(frames, spare, x, y, z, minus(origin, points))
            hits |= traverse(arm.pool, part.root, model.scene, 0, spare, reach, 0, near, False, workspace)
            if near & ~hits:
                hits |= inside(model.scene, 0, WORLD, arm.pool, part.root, spare, SOLID, near & ~hits, workspace)
    return hits


@inline
def _centre(workspace: Workspace, part: Record) -> Vector:
    x, y, z = placed(workspace.frames, part.body, triple(part.centre))
    return lane(x, 0), lane(y, 0), lane(z, 0)


@kernel
def _place_balls(model_at: Address, workspace_at: Address, q: FloatArray, balls: FloatArray) -> None:
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    fill_lanes(workspace, q, 0, 1)
    place_bodies(model.arm, workspace)
    for index in range(len(balls)):
        part = model.arm.parts[index]
        (balls[index, 0], balls[index, 1], balls[index, 2]), balls[index, 3] = _centre(workspace, part), part.radius


@kernel
def _find_points(
    model_at: Address,
    workspace_at: Address,
    first: int,
    q: FloatArray,
    points: FloatArray,
    matrix: FloatArray,
    reach: float,
    reaches: FloatArray,
    spare: FloatArray,
    found: BoolArray,
) -> int:
    """Only points in the box round the arm are tested."""
    model, workspace = open_model(model_at), open_workspace(workspace_at)
    fill_lanes(workspace, q, 0, 1)
    place_bodies(model.arm, workspace)
    query_poses(workspace, MIN_POSE_GAP)
    low, high = (math.inf, math.inf, math.inf), (-math.inf, -math.inf, -math.inf)
    for index in model.checked_parts:
        part = model.arm.parts[index]
        centre, size = _centre(workspace, part), part.radius + reach + 2 * MIN_POSE_GAP
        low, high = least(low, minus(centre, (size, size, size))), greatest(high, plus(centre, (size, size, size)))
    while first < len(points) and workspace.work < SLICE_WORK:
        x, y, z = point = narrowed(transformed(matrix, points_from(points, first, spare)))
        count = min(len(points) - first, WIDTH)
        lanes = (
            (1 << count) - 1
            & (low[0] < x)
            & (x < high[0])
            & (low[1] < y)
            & (y < high[1])
            & (low[2] < z)
            & (z < high[2])
        )
        own = load(reaches, first // WIDTH) if len(reaches) else narrow(reach)
        hits = _on_arm(model, workspace, point, own, lanes) if lanes else 0
        for slot in range(count if hits else 0):
            found[first + slot] = hits >> slot & 1
        first += count
    return first
