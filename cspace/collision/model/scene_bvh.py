"""A scene as the kernel's tables. Scenes change often, so their simple shapes are laid out in one call."""

import math
import weakref

import numpy as np

from cspace.collision.bvh.cloud_tree import cloud_pool
from cspace.collision.bvh.fitting import fit
from cspace.collision.bvh.pool import Assembly
from cspace.collision.bvh.shadow_tree import shadow_tree
from cspace.collision.bvh.trees import NO_LEAF, NO_VERTICES, leaf_sizes_of, write_leaves
from cspace.collision.continuous.lipschitz_bounds import SHAPE_ROUNDING
from cspace.collision.model.tables import NODE, BvhPool
from cspace.collision.narrowphase.batch_check import MIN_POSE_GAP
from cspace.collision.narrowphase.nodes import squared_distance
from cspace.scene import Scene, matrices_of, rows_of, shapes_of
from robots._jit.bundle import address_table
from robots._jit.compiler import kernel
from robots._jit.vectors import dot, narrowed, row_of, triple
from robots.geometry.shapes import PointCloud, Shape, dispatch, viewpoint_of
from robots.values import BoolArray, FloatArray, IntArray, RecordArray

# For each mesh or cloud, its pool about the origin that it was last used with. A cloud is known by its id, as hashing
# one takes as long as building its tree.
_pools: weakref.WeakKeyDictionary[Shape, tuple[bytes, BvhPool, Assembly]] = weakref.WeakKeyDictionary()
_cloud_pools: dict[int, tuple[bytes, BvhPool]] = {}
# By content, for as long as some shape has a pool that was made from one.
_assemblies: weakref.WeakValueDictionary[bytes, Assembly] = weakref.WeakValueDictionary()
_EMPTY = BvhPool(nodes=np.empty(0, NODE), vertices=NO_VERTICES)


class _Cloud:
    """A `ShapeBackend` that gives the cloud that a shape is, if it is one."""

    def point_cloud(self, cloud: PointCloud) -> PointCloud | None:
        return cloud

    def box(self, _: object) -> PointCloud | None:
        return None

    sphere = cylinder = capsule = mesh = prism = compound = box


_CLOUD = _Cloud()


def build_scene(scene: Scene, origin: FloatArray, reach: float) -> tuple[tuple[str, ...], BvhPool, dict[str, IntArray]]:
    """The obstacles that are not empty; a pool of their roots, about `origin`; and any tables of their trees."""
    sizes, shapes = rows_of(scene, _leaf_sizes), shapes_of(scene)
    names = tuple(shapes)
    trees = [index for index, own in enumerate(sizes) if own is NO_LEAF] if NO_LEAF in sizes else ()
    if trees and (empty := [names[index] for index in trees if _is_empty(shapes[names[index]])]):
        return build_scene(scene.without(*empty), origin, reach)
    nodes = np.zeros(len(sizes), NODE)
    write_leaves(np.frombuffer(bytearray().join(sizes)), matrices_of(scene), origin, nodes)
    roots = _EMPTY.replaced(nodes=nodes)
    if not trees:
        return names, roots, {}
    pools, owners, tops = [roots], [0] * len(sizes), np.arange(len(sizes), dtype=np.int32)
    for index in trees:
        pools.append(_own_pool(shapes[names[index]], origin, reach))
        nodes[index], owners[index], tops[index] = pools[-1].nodes[0], len(pools) - 1, 0
    return names, roots, {"tree_pools": address_table(pools, owners), "tree_roots": tops}


def _leaf_sizes(scene: Scene) -> list[bytes]:
    return leaf_sizes_of(shapes_of(scene).values())


def _is_empty(shape: Shape) -> bool:
    cloud = dispatch(shape, _CLOUD)
    return not len(cloud.points if cloud else fit(shape))


def _own_pool(shape: Shape, origin: FloatArray, reach: float) -> BvhPool:
    if cloud := dispatch(shape, _CLOUD):
        return _cloud_pool(shape, cloud, origin, reach)
    known, key = _pools.get(shape), origin.tobytes()
    if known and known[0] == key:
        return known[1]
    if (assembly := _assemblies.get(shape.content_digest)) is None:
        with np.errstate(all="ignore"):
            assembly = _assemblies[shape.content_digest] = Assembly(shape)
    pool = assembly.pool_at(_about(origin, shape))
    _pools[shape] = key, pool, assembly
    return pool


def _cloud_pool(shape: Shape, cloud: PointCloud, origin: FloatArray, reach: float) -> BvhPool:
    # A shadow is built only as far as the arm reaches. That is rounded up, so that taking a load seldom rebuilds it.
    length = 2 ** (math.ceil(2 * math.log2(max(reach, 0.5))) / 2) if viewpoint_of(cloud) else 0.0
    known, key = _cloud_pools.get(id(shape)), np.append(origin, length).tobytes()
    if known and known[0] == key:
        return known[1]
    if not known:
        weakref.finalize(shape, _cloud_pools.pop, id(shape), None).atexit = False
    matrix = _about(origin, shape)
    pool = cloud_pool(cloud.points, matrix, cloud.radius, reach, shadow_tree(cloud, matrix, length))
    _cloud_pools[id(shape)] = key, pool
    return pool


def _about(origin: FloatArray, shape: Shape) -> FloatArray:
    matrix = shape.at.matrix.copy()
    matrix[:3, 3] -= origin
    return matrix


@kernel
def find_nearby(
    nodes: RecordArray,
    swept_balls: FloatArray,
    checked: BoolArray,
    margin: float,
    rounding: float,
    margins: FloatArray,
    extents: FloatArray,
    nearby: IntArray,
) -> tuple[int, float]:
    """Fill in each obstacle's extent from the origin, and `CollisionModel.margins` and `.nearby`.

    `swept_balls` has a row for each part: the centre and radius of a ball that it never leaves. `checked` has one too,
    with a column for each obstacle, or one for all. It gives the flags of all obstacles, and the greatest extent.
    """
    flags, furthest = 0, 0.0
    for obstacle in range(len(extents)):
        node = nodes[obstacle]
        flags |= node.flags
        extent = extents[obstacle] = np.float64(dot(triple(node.centre), triple(node.centre))) ** 0.5 + node.radius
        furthest = furthest if extent <= furthest else extent if extent < math.inf else math.inf
        margins[obstacle] = margin + (rounding + SHAPE_ROUNDING * extent)
        slack = node.pad + margin + 2 * (rounding + SHAPE_ROUNDING * extent + MIN_POSE_GAP)
        for part in range(len(swept_balls)):
            square = squared_distance(node, narrowed(row_of(swept_balls, part)))
            if checked[part, obstacle % checked.shape[1]] and square < (swept_balls[part, 3] + slack) ** 2:
                nearby[part, 0] += 1
                nearby[part, nearby[part, 0]] = obstacle
    return flags, furthest
