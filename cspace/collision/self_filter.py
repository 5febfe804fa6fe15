"""Which of a camera's points lie on the arm itself."""

import math

import numpy as np

from cspace.collision.bvh.pool import build_pool, place
from cspace.collision.checker import Checker
from cspace.collision.model.link_merging import schedule_of
from cspace.collision.model.tables import SOLID, CollisionModel, Workspace, open_model, open_workspace
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP, fill_lanes, query_poses
from cspace.collision.narrowphase.containment import inside
from cspace.collision.narrowphase.forward_kinematics import column_of, place_bodies, placed, store_frame, turned_back
from cspace.collision.narrowphase.nodes import squared_distance
from cspace.collision.narrowphase.traversal import traverse
from cspace.collision.queries import SLICE_EFFORT, in_slices
from robots._jit.bundle import Address
from robots._jit.compiler import inline, kernel
from robots._jit.lanes import WIDTH, Mask, lane, narrow
from robots._jit.vectors import Vector, greatest, least, minus, narrowed, plus, points_from, transformed, triple
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Sphere
from robots.model.kinematics import WORLD
from robots.values import BoolArray, FloatArray, read_only

_POINT = Sphere(0.0)


def points_on_arm(
    checker: Checker, q: FloatArray, points: FloatArray, reach: float, only: str | None = None, at: Pose = IDENTITY
) -> BoolArray:
    """For each point, placed by `at`, whether it is inside a part or within `reach` of one; or of `only` that part."""
    compiled = checker.compiled
    model = compiled.alone.replaced(scene=build_pool([place([_POINT], np.eye(4))]).pool)
    if only is not None:
        model = model.replaced(**schedule_of([compiled.part_names.index(only)], []))
    matrix = at.matrix.copy()
    matrix[:3, 3] -= compiled.origin
    found, rows = np.zeros(len(points), np.bool_), read_only(np.ascontiguousarray(points, np.float64).view())
    arguments = np.array([q]), rows, matrix, reach, np.empty((WIDTH, 3)), found
    in_slices(_find_points, model, compiled.memory.workspace, len(points), *arguments)
    return found


@inline
def _on_arm(model: CollisionModel, workspace: Workspace, points: Vector, reach: float, lanes: Mask) -> Mask:
    """The scene is one point at the origin, and each lane moves the whole arm so that its own point lands there."""
    arm, frames, hits = model.arm, workspace.frames, 0
    spare = len(arm.bodies) + 1
    for index in model.checked_parts:
        part = arm.parts[index]
        root, origin = arm.pool.nodes[part.root], column_of(frames, part.body, 3)
        limit = root.pad + reach + 2 * MIN_POSE_GAP
        near = (
            lanes & ~hits & (squared_distance(root, turned_back(frames, part.body, minus(points, origin))) < limit**2)
        )
        if near:
            x, y, z = column_of(frames, part.body, 0), column_of(frames, part.body, 1), column_of(frames, part.body, 2)
            store_frame(frames, spare, x, y, z, minus(origin, points))
            hits |= traverse(arm.pool, part.root, model.scene, 0, spare, narrow(reach), 0, near, False, workspace)
            if near & ~hits:
                hits |= inside(model.scene, 0, WORLD, arm.pool, part.root, spare, SOLID, near & ~hits, workspace)
    return hits


@kernel
def _find_points(
    model_at: Address,
    workspace_at: Address,
    first: int,
    q: FloatArray,
    points: FloatArray,
    matrix: FloatArray,
    reach: float,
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
        x, y, z = placed(workspace.frames, part.body, triple(part.centre))
        centre, size = (lane(x, 0), lane(y, 0), lane(z, 0)), part.radius + reach + 2 * MIN_POSE_GAP
        low, high = least(low, minus(centre, (size, size, size))), greatest(high, plus(centre, (size, size, size)))
    while first < len(points) and workspace.effort < SLICE_EFFORT:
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
        hits = _on_arm(model, workspace, point, reach, lanes) if lanes else 0
        for slot in range(count if hits else 0):
            found[first + slot] = hits >> slot & 1
        first += count
    return first
