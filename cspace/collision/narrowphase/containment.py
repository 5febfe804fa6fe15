"""Whether something lies wholly inside a mesh, which no distance between surfaces can show.

Once two surfaces are known to be apart, each connected piece is wholly in or wholly out, so one point decides for it.
"""

from cspace.collision.model.tables import ANCHORED, BOUNDING_HULL, SOLID, SOLID_ROOT, BvhPool, Workspace
from cspace.collision.narrowphase.forward_kinematics import placed, relate
from cspace.collision.narrowphase.gjk import gap_bounds
from cspace.collision.narrowphase.nodes import is_leaf, squared_distance
from cspace.collision.narrowphase.traversal import node_at, push, unpacked
from cspace.collision.narrowphase.winding import find_holders
from robots._jit.compiler import separate
from robots._jit.lanes import Mask, first_lane, lane, narrow, wide
from robots._jit.vectors import triple

_ROUNDING = 1e-5


@separate
def inside(
    pool_a: BvhPool,
    root_a: int,
    body_a: int,
    pool_b: BvhPool,
    root_b: int,
    body_b: int,
    flag: int,
    lanes: Mask,
    workspace: Workspace,
) -> Mask:
    """The lanes in which a piece of a is inside triangles of b that have the `flag`."""
    nodes_b, frames, pending = pool_b.nodes, workspace.frames, workspace.pending
    if not nodes_b[root_b].flags & flag:
        return 0
    frame = relate(workspace, body_a, body_b)
    hits = 0
    top = push(pending, 0, root_a, 1, root_b, 1, lanes)
    while top:
        top -= 1
        first_a, count_a, first_b, count_b, lanes = unpacked(pending[top])
        for index_a in range(first_a, first_a + count_a):
            for index_b in range(first_b, first_b + count_b):
                a, b = node_at(pool_a, index_a, workspace), nodes_b[index_b]
                if not (a.flags & ANCHORED and b.flags & flag):
                    continue
                point = placed(frames, frame, triple(a.anchor if is_leaf(a) else a.centre))
                limit = b.pad + _ROUNDING + (0.0 if is_leaf(a) else a.radius)
                near = lanes & ~hits & (squared_distance(b, point) < limit * limit)
                # A dense cloud has many points in the corners of a hull's box, and each would cost a winding number.
                if near and b.kind == BOUNDING_HULL and b.flags & SOLID_ROOT:
                    none = narrow(0.0)
                    gap = gap_bounds(pool_a, a, pool_b, b, frame, none, none, near, True, False, workspace)[0]
                    near &= ~(narrow(_ROUNDING) < gap)
                if not near:
                    continue
                if not b.flags & SOLID_ROOT:
                    top = push(pending, top, index_a, 1, b.first, b.count, near)
                elif not is_leaf(a):
                    top = push(pending, top, a.first, a.count, index_b, 1, near)
                else:
                    # Unless the triangles are themselves one body, the tree of bodies follows the root's children.
                    bodies = index_b if nodes_b[b.first].flags & SOLID else b.first + b.count
                    while near:
                        at = first_lane(near)
                        near &= near - 1
                        workspace.work += 100
                        spot = lane(wide(point[0]), at), lane(wide(point[1]), at), lane(wide(point[2]), at)
                        if find_holders(pool_b, bodies, spot, 1, workspace.stack):
                            hits |= 1 << at
    return hits
