"""A scene as the kernel's tables. Scenes change often, so their simple shapes are laid out in one call."""

from collections.abc import Mapping

import numpy as np

from cspace.collision.bvh.fitting import fit
from cspace.collision.bvh.pool import build_pool, place
from cspace.collision.bvh.trees import NO_LEAF, NO_VERTICES, leaf_sizes, write_leaves
from cspace.collision.continuous.lipschitz_bounds import SHAPE_ROUNDING
from cspace.collision.model.tables import NODE, BvhPool
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP
from cspace.collision.narrowphase.gjk import squared_distance
from robots._jit.compiler import kernel
from robots._jit.vectors import dot, narrowed, row_of, triple
from robots.geometry.shapes import Shape, Sphere
from robots.values import BoolArray, FloatArray, IntArray, RecordArray


def build_scene_pool(scene: Mapping[str, Shape], origin: FloatArray) -> tuple[tuple[str, ...], BvhPool]:
    """The obstacles that are not empty, and a pool about `origin` in which obstacle i has the root i."""
    rows = [(name, shape, leaf_sizes(shape)) for name, shape in scene.items()]
    rows = [row for row in rows if row[2] is not NO_LEAF or fit(row[1])]
    if any(sizes is NO_LEAF for _, _, sizes in rows):
        frame = np.eye(4)
        frame[:3, 3] = -origin
        # A simple shape's node is kept by a point, which is overwritten below.
        with np.errstate(all="ignore"):
            pool = build_pool(
                [place([shape if sizes is NO_LEAF else Sphere(0)], frame) for _, shape, sizes in rows]
            ).pool
    else:
        pool = BvhPool(nodes=np.zeros(len(rows), NODE), vertices=NO_VERTICES)
    if rows:
        matrices = np.array([shape.at.matrix for _, shape, _ in rows])
        matrices[:, :3, 3] -= origin
        write_leaves(np.array([sizes for _, _, sizes in rows], np.float64), matrices, pool.nodes)
    return tuple(name for name, _, _ in rows), pool


@kernel
def find_nearby(
    nodes: RecordArray,
    swept_balls: FloatArray,
    checked: BoolArray,
    margin: float,
    rounding: float,
    extents: FloatArray,
    nearby: IntArray,
) -> int:
    """Fill in each obstacle's extent from the origin, and `CollisionModel.nearby`. Gives the flags of all obstacles.

    `swept_balls` has a row for each part: the centre and radius of a ball that it never leaves.
    """
    flags = 0
    for obstacle in range(len(extents)):
        node = nodes[obstacle]
        flags |= node.flags
        extents[obstacle] = np.float64(dot(triple(node.centre), triple(node.centre))) ** 0.5 + node.radius
        slack = node.pad + margin + 2 * (rounding + SHAPE_ROUNDING * extents[obstacle] + MIN_POSE_GAP)
        for part in range(len(swept_balls)):
            square = squared_distance(node, narrowed(row_of(swept_balls, part)))
            if checked[part, obstacle] and square < (swept_balls[part, 3] + slack) ** 2:
                nearby[part, 0] += 1
                nearby[part, nearby[part, 0]] = obstacle
    return flags
