"""The shortest shift that parts two things which overlap, and its gradient. Nothing is proven with these.

The shifts at which two leaves meet are a convex set, so a plane shuts them all out. The shortest shift beyond such a
plane for each pair of leaves in the way is a small quadratic programme. Solving it again with planes that face its last
answer leads to a local optimum (the convex feasible set algorithm; Liu, Lin and Tomizuka, 2018).

Shifts are of the first part, in the second's frame. The pose fills every lane.
"""

import math

import numpy as np

from cspace.collision.distances.expanding_polytope import Polytope, aim, aim_shallowest, new_polytope, overlap_along
from cspace.collision.model.tables import CollisionModel, Workspace
from cspace.collision.narrowphase.forward_kinematics import column_of, store_frame
from cspace.collision.narrowphase.nearest_points import (
    MAX_ROUNDS,
    TOUCHING,
    ZERO,
    Nearest,
    add_gradient,
    convex_points,
    find_nearest,
    hulls_of,
    keep_points,
    length_of,
    place_first,
    put,
    sides,
    to_second,
    turned_in,
)
from cspace.collision.narrowphase.traversal import node_at
from cspace.collision.penetration_depth import DEPTH_RESOLUTION, DIRECTIONS, are_nested, first_way_out
from robots._jit.bundle import Bundle, nested, real, table
from robots._jit.compiler import inline, internal, separate
from robots._jit.vectors import Vector, combined, cross, dot, minus, narrowed, plus, row_of, scaled, triple
from robots.values import FloatArray, RecordArray

# In metres. A shift goes this far beyond each plane, so that the leaves have a direction between them there.
_SKIN = 4 * TOUCHING
_MAX_PLANES, _MAX_STEPS, _MAX_RESTARTS = 64, 32, 4
# Other ways out are looked for at this share of the shortest so far, and at lengths that fall from there by a factor.
# They go down to an eighth of that, and at least to the last of these, in metres.
_WORTH_FINDING, _LADDER, _LOWEST_RUNG = 0.9, 1.8, 0.003

# The two leaves are apart at any shift that goes `offset` along `normal`. `weight` is its Lagrange multiplier.
_PLANE = np.dtype([("normal", "f8", 3), ("offset", "f8"), ("weight", "f8"), ("own_leaf", "i8"), ("leaf", "i8")])


class Separation(Bundle):
    found: Nearest = nested(Nearest)
    polytope: Polytope = nested(Polytope)
    directions: FloatArray = table(np.float64, 2)
    # One row: the shift that a step begins from.
    start: FloatArray = table(np.float64, 2)
    # The three planes that the shift in hand may rest on, and a new one. The shift is their weighted normals' sum.
    planes: RecordArray = table(_PLANE)
    # The same for the shortest shift so far that parts the two.
    best: RecordArray = table(_PLANE)
    shortest: float = real()
    # No shorter shift parts them.
    lower_bound: float = real()


def new_separation(found: Nearest) -> Separation:
    planes, best = np.zeros(4, _PLANE), np.zeros(3, _PLANE)
    return Separation(
        found=found, polytope=new_polytope(), directions=DIRECTIONS, start=np.zeros((1, 3)), planes=planes, best=best
    )


@inline
def _shift_of(planes: RecordArray) -> Vector:
    weights = planes[0].weight, planes[1].weight, planes[2].weight
    return combined(triple(planes[0].normal), triple(planes[1].normal), triple(planes[2].normal), weights)


@inline
def _weights(planes: RecordArray, i: int, j: int, uses_i: bool, uses_j: bool) -> Vector:
    """Those of the shortest shift that lies on the new plane, and on those of two others that it uses."""
    a, b, c = triple(planes[3].normal), triple(planes[i].normal), triple(planes[j].normal)
    ab, ac, bc = dot(a, b) * uses_i, dot(a, c) * uses_j, dot(b, c) * (uses_i and uses_j)
    x, y, z = (1.0, ab, ac), (ab, 1.0, bc), (ac, bc, 1.0)
    offsets = planes[3].offset + _SKIN, (planes[i].offset + _SKIN) * uses_i, (planes[j].offset + _SKIN) * uses_j
    determinant = dot(x, cross(y, z))
    if determinant < 1e-12:
        return ZERO
    return scaled(combined(cross(y, z), cross(z, x), cross(x, y), offsets), 1 / determinant)


@internal
def _take_in_plane(planes: RecordArray) -> bool:
    """Move the shift beyond the new plane too. Gives False if no shift is beyond them all.

    Of the shifts with no negative weight, the longest is the answer. A plane that is dropped is found again if needed.
    """
    longest, chosen, dropped = length_of(_shift_of(planes)), ZERO, -1
    for spare in range(3):
        i, j = (spare + 1) % 3, (spare + 2) % 3
        for used in range(4):
            if (used & 1 and not planes[i].weight) or (used & 2 and not planes[j].weight):
                continue
            weights = _weights(planes, i, j, used & 1 != 0, used & 2 != 0)
            shift = combined(triple(planes[3].normal), triple(planes[i].normal), triple(planes[j].normal), weights)
            if min(weights) >= 0 and length_of(shift) > longest:
                longest, chosen, dropped = length_of(shift), weights, spare
    if dropped < 0:
        return False
    planes[dropped] = planes[3]
    planes[dropped].weight, planes[(dropped + 1) % 3].weight, planes[(dropped + 2) % 3].weight = chosen
    return True


@separate
def _measure_leaves(model: CollisionModel, workspace: Workspace, found: Nearest) -> bool:
    """Keep the nearest points of the two leaves in `found`. Gives whether they are apart without their pads."""
    own, pool = model.arm.pool, sides(model, found.entity, found.obstacle)[1]
    a, b = own.nodes[found.own_leaf], node_at(pool, found.leaf, workspace)
    heading = minus(to_second(found.frame, triple(a.centre)), triple(b.centre))
    _, point, between = convex_points(own, a, pool, b, found.frame, heading, math.inf, MAX_ROUNDS)
    keep_points(found, a, b, point, between)
    return length_of(between) >= TOUCHING


@separate
def _solve(model: CollisionModel, workspace: Workspace, job: Separation, is_apart: bool) -> bool:
    """Find the shortest shift beyond planes that face `job.start`, at which no leaves meet. Gives whether it did.

    If the two parts are apart at the start, no leaves meet on the way from there, so neither can end up in the other.
    """
    found, planes, polytope, start = job.found, job.planes, job.polytope, row_of(job.start, 0)
    own, pool = model.arm.pool, sides(model, found.entity, found.obstacle)[1]
    planes[0].weight = planes[1].weight = planes[2].weight = 0.0
    for _ in range(_MAX_PLANES):
        shift = _shift_of(planes)
        place_first(model, workspace, found, start if is_apart else shift, minus(shift, start) if is_apart else ZERO)
        if not find_nearest(model, workspace, found, 2 * TOUCHING, -1.0, 0.0):
            return length_of(shift) > 0
        plane = planes[3]
        plane.own_leaf, plane.leaf = polytope.a, polytope.b = found.own_leaf, found.leaf
        place_first(model, workspace, found, start, ZERO)
        if _measure_leaves(model, workspace, found):
            aim(polytope, row_of(found.points, 2))
        else:
            aim_shallowest(own, pool, found, polytope, workspace)
        plane.normal[0], plane.normal[1], plane.normal[2] = way = triple(polytope.way)
        plane.offset = overlap_along(own, pool, found, polytope, workspace) + dot(way, start)
        if not is_apart:
            job.lower_bound = max(job.lower_bound, plane.offset)
        if not _take_in_plane(planes):
            break
    return False


@inline
def _keep_if_shortest(job: Separation) -> None:
    length = length_of(_shift_of(job.planes))
    if length < job.shortest + TOUCHING:
        job.shortest = length
        for index in range(3):
            job.best[index] = job.planes[index]


@separate
def _descend(model: CollisionModel, workspace: Workspace, job: Separation) -> None:
    """From `job.start`, at which the two are apart, to a local optimum."""
    found, planes, start = job.found, job.planes, row_of(job.start, 0)
    for step in range(_MAX_STEPS):
        if not _solve(model, workspace, job, True):
            if not step and length_of(start) < job.shortest - TOUCHING:
                # The start itself is then the answer, and its nearest leaves say where it pushes.
                place_first(model, workspace, found, start, ZERO)
                find_nearest(model, workspace, found, math.inf, 0.0, 1.0)
                plane, length = planes[0], length_of(start)
                plane.normal[0], plane.normal[1], plane.normal[2] = scaled(start, 1 / length)
                plane.offset, plane.own_leaf, plane.leaf = length - _SKIN, found.own_leaf, found.leaf
                plane.weight, planes[1].weight, planes[2].weight = length, 0.0, 0.0
                _keep_if_shortest(job)
            return
        _keep_if_shortest(job)
        start, before = _shift_of(planes), start
        put(job.start, 0, start)
        if length_of(minus(start, before)) < 5e-4 * length_of(start):
            return


@inline
def _is_nested_at(model: CollisionModel, workspace: Workspace, found: Nearest, shift: Vector) -> bool:
    first, pool, root, _ = sides(model, found.entity, found.obstacle)
    frames, spare = workspace.frames, place_first(model, workspace, found, shift, ZERO)
    x, y, z = column_of(frames, spare, 0), column_of(frames, spare, 1), column_of(frames, spare, 2)
    store_frame(frames, spare, x, y, z, narrowed(row_of(found.frame, 3)))
    return are_nested(model.arm.pool, model.arm.parts[first].root, spare, pool, root, 1, workspace) != 0


@inline
def _search(model: CollisionModel, workspace: Workspace, job: Separation) -> None:
    """Descend from the way out of each leaf, from that of the two hulls, and from any shorter one that is tried."""
    found = job.found
    body = sides(model, found.entity, found.obstacle)[3]
    job.shortest, job.lower_bound = math.inf, 0.0
    put(job.start, 0, ZERO)
    if _solve(model, workspace, job, False) and not _is_nested_at(model, workspace, found, _shift_of(job.planes)):
        _keep_if_shortest(job)
        if job.shortest < job.lower_bound + _SKIN + TOUCHING:
            return
        put(job.start, 0, _shift_of(job.planes))
        _descend(model, workspace, job)
    place_first(model, workspace, found, ZERO, ZERO)
    own, job.polytope.a, pool, job.polytope.b = hulls_of(model, found)
    aim_shallowest(own, pool, found, job.polytope, workspace)
    length = max(overlap_along(own, pool, found, job.polytope, workspace), 0.0) + _SKIN
    if length < _LADDER * job.shortest:
        put(job.start, 0, scaled(triple(job.polytope.way), length))
        _descend(model, workspace, job)
    for _ in range(_MAX_RESTARTS):
        longest, index = _WORTH_FINDING * job.shortest, -1
        least = max(job.lower_bound, min(longest / 8, _LOWEST_RUNG), DEPTH_RESOLUTION)
        # A long shift may be blocked where a short one is not, as on a shelf.
        length = longest / _LADDER ** math.floor(math.log(longest / least) / math.log(_LADDER))
        while index < 0 and length < longest + TOUCHING:
            index = first_way_out(model, workspace, (found.entity, found.obstacle, body), 0.0, job.directions, length)
            length *= _LADDER if index < 0 else 1.0
        if index < 0:
            return
        put(job.start, 0, scaled(row_of(job.directions, index), length))
        _descend(model, workspace, job)


@separate
def find_separation(model: CollisionModel, workspace: Workspace, job: Separation) -> None:
    """For a check in `job.found` that touches: its `distance`, `placed` and `gradient`.

    The first point is where the part is pushed hardest, and the shift takes it to the second.
    """
    _search(model, workspace, job)
    found, shift = job.found, _shift_of(job.best)
    place_first(model, workspace, found, shift, ZERO)
    found.gradient[:] = 0.0
    depth, point, hardest = 0.0, ZERO, 0.0
    for plane in job.best:
        if plane.weight:
            share = plane.weight / job.shortest
            found.own_leaf, found.leaf = plane.own_leaf, plane.leaf
            _measure_leaves(model, workspace, found)
            add_gradient(model, workspace, found, scaled(triple(plane.normal), share))
            depth += share * plane.offset
            point, hardest = (row_of(found.placed, 0), share) if share > hardest else (point, hardest)
    body = sides(model, found.entity, found.obstacle)[3]
    found.distance = -max(depth, 0.0)
    put(found.placed, 0, point)
    put(found.placed, 1, plus(point, turned_in(workspace.frames, body, 0, scaled(shift, depth / job.shortest))))
