"""A tree of boxes over a scene's point cloud, in linear time (Lauterbach and others, 2009).

The points are sorted along a Morton curve, and each range of them is split where its codes first differ. A box at the
bottom holds a few points, which are only vertices of the pool; see `tables.BvhPool`.
"""

import math

import numpy as np

from cspace.collision.bvh.shadow_tree import ShadowTree, graft
from cspace.collision.model.tables import ANCHORED, BRANCH, NODE, TIGHT, BvhPool, Record
from robots._jit.compiler import inline, internal, kernel
from robots._jit.lanes import (
    WIDTH,
    Lanes,
    block_and_lane,
    greater,
    lane,
    lane_numbers,
    least_of,
    lesser,
    load_triples,
    narrow,
    nearest_integer,
    store,
    where,
)
from robots._jit.vectors import (
    Vector,
    cross,
    dot,
    either,
    greatest,
    least,
    minus,
    narrowed,
    plus,
    points_from,
    row_of,
    scaled,
    transformed,
    triple,
    wide_row,
)
from robots.values import FloatArray, IntArray, RecordArray

# In reach of the arm, and out of it.
_POINTS_IN_A_BUCKET, _POINTS_IN_A_FAR_BUCKET = 32, 256
# A code has this many bits for each axis, and one more that is set for a point out of the arm's reach. It is sorted by
# two digits. Points that share a code stay in their own order.
_BITS, _DIGIT_BITS = 7, 11
_FAR = 1 << 3 * _BITS
# The cells that the codes stand for are laid over about this many of the points. Any others go in the nearest cell.
_POINTS_SURVEYED = 2000
# A box's axes are chosen on about this many points. They are a plane's if it is this much thinner than it is wide.
_SAMPLE, _FLAT = 8, 0.15
# A flat box of up to this many points gives its axes to all below it.
_SMALL = 512
# A search may take a box for solid if no more than these many metres lie between its middle and its faces.
_TIGHT_THICKNESS, _TIGHT_WIDTH = 0.002, 0.02
# Each box is fitted round its children's, and is grown by this fraction of its extent for float32 rounding.
_ROUNDING = 4e-7
# Further points are moved here, where they stay finite in float32, and are still too far for a space.
_FURTHEST = (1e9, 1e9, 1e9)
# The columns of a table of ranges.
_FIRST, _END, _FIRST_CHILD, _CHILDREN = range(4)


def cloud_pool(points: FloatArray, matrix: FloatArray, radius: float, reach: float, shadow: ShadowTree) -> BvhPool:
    """For points that `matrix` places. Those beyond `reach` of the origin get a branch of their own."""
    count = len(points)
    blocks = -(-count // WIDTH)
    placed, cells = np.empty((3 * blocks, WIDTH), np.float32), np.empty((blocks, WIDTH), np.float32)
    _place(points, matrix, reach, np.empty((WIDTH, 3)), placed, cells)
    # The last bucket is read in whole lanes.
    codes, vertices = (
        np.empty((4, count + 1), np.uint32),
        np.zeros((count + WIDTH + len(shadow.vertices), 3), np.float32),
    )
    _sort(cells.ravel()[:count], placed, np.zeros((2, 1 << _DIGIT_BITS), np.uint32), codes, vertices)
    del placed, cells
    ranges = np.empty((count // 8 + 8, 4), np.int32)
    while not (total := _split(codes[1, :count], ranges)):
        ranges = np.empty((2 * len(ranges), 4), np.int32)
    nodes = np.zeros(total + len(shadow.nodes) + bool(len(shadow.nodes)), NODE)
    _fit_boxes(ranges, vertices, radius, len(nodes), nodes[:total])
    if len(shadow.nodes):
        graft(shadow, nodes, vertices)
    return BvhPool(nodes=nodes, vertices=vertices, ball_radius=radius)


@inline
def _cell(offset: Lanes) -> Lanes:
    return nearest_integer(lesser(greater(offset - 0.5, 0.0), (1 << _BITS) - 1.0))


@inline
def _spread(bits: int) -> int:
    """With two zeros between each two bits."""
    bits = (bits | bits << 8) & 0x00F00F
    bits = (bits | bits << 4) & 0x0C30C3
    return (bits | bits << 2) & 0x249249


@inline
def _cells_per_metre(low: Vector, high: Vector) -> float:
    size = minus(high, low)
    return (1 << _BITS) / max(size[0], size[1], size[2], 1e-9)


@kernel
def _place(
    points: FloatArray, matrix: FloatArray, reach: float, spare: FloatArray, placed: FloatArray, cells: FloatArray
) -> None:
    """Each block of points gets three rows of `placed`, and a row of `cells`: a cell's three numbers, end to end."""
    low, high = _FURTHEST, scaled(_FURTHEST, -1.0)
    near_low, near_high = low, high
    for index in range(0, len(points), 1 + len(points) // _POINTS_SURVEYED):
        point = transformed(matrix, row_of(points, index))
        low, high = least(point, low), greatest(point, high)
        if dot(point, point) < reach * reach:
            near_low, near_high = least(point, near_low), greatest(point, near_high)
    scale, near_scale = _cells_per_metre(low, high), _cells_per_metre(near_low, near_high)
    side, furthest = float(1 << _BITS), _FURTHEST[0]
    for block in range(len(cells)):
        point = narrowed(transformed(matrix, points_from(points, block * WIDTH, spare)))
        is_near = dot(point, point) < reach * reach
        x, y, z = scaled(minus(point, either(is_near, near_low, low)), where(is_near, near_scale, scale))
        store(cells, block, _cell(x) + side * (_cell(y) + side * (_cell(z) + where(is_near, 0.0, side))))
        for axis in range(3):
            store(placed, 3 * block + axis, lesser(greater(point[axis], -furthest), furthest))


@inline
def _put_point(placed: FloatArray, point: int, code: int, row: int, codes: IntArray, vertices: FloatArray) -> int:
    codes[1, np.uint64(row)], (block, slot) = code, block_and_lane(point)
    for axis in range(3):
        vertices[np.uint64(row), axis] = placed[np.uint64(3 * block + axis), np.uint64(slot)]
    return row + 1


@kernel
def _sort(cells: FloatArray, placed: FloatArray, places: IntArray, codes: IntArray, vertices: FloatArray) -> None:
    """A radix sort, which leaves the sorted codes in the second row of `codes`. Unsigned indices are faster.

    It sorts runs of points that share a cell, as several pixels in a row do. Where those are short, it sorts points.
    """
    starts, runs, last = codes[3], 0, np.float32(-1)
    for row in range(len(cells)):
        starts[np.uint64(runs)], codes[0, np.uint64(runs)] = row, np.int32(cells[row])
        runs, last = runs + (cells[row] != last), cells[row]
    starts[runs], has_runs = len(cells), 2 * runs < len(cells)
    runs = runs if has_runs else len(cells)
    own, order, ordered, mask = codes[0, :runs], codes[1, :runs], codes[2, :runs], (1 << _BITS) - 1
    for run in range(runs):
        cell = own[run] + 0 if has_runs else int(cells[run])
        own[run] = (
            _spread(cell & mask)
            | _spread(cell >> _BITS & mask) << 1
            | _spread(cell >> 2 * _BITS & mask) << 2
            | cell & _FAR
        )
    for code in own:
        places[0, np.uint32(code & (1 << _DIGIT_BITS) - 1)] += 1
        places[1, np.uint32(code >> _DIGIT_BITS)] += 1
    for digit in range(2):
        total = 0
        for value in range(places.shape[1]):
            places[digit, value], total = total, total + places[digit, value]
    for row in range(len(own)):
        low = np.uint32(own[row] & (1 << _DIGIT_BITS) - 1)
        order[places[0, low]] = row
        places[0, low] += 1
    for index in order:
        high = np.uint32(own[index] >> _DIGIT_BITS)
        ordered[places[1, high]] = index
        places[1, high] += 1
    row = 0
    for index in ordered:
        if has_runs:
            for point in range(starts[index], starts[index + np.uint64(1)]):
                row = _put_point(placed, point, own[index], row, codes, vertices)
        else:
            row = _put_point(placed, index, own[index], row, codes, vertices)


@inline
def _middle(codes: IntArray, first: int, end: int) -> int:
    """Where the highest bit that differs changes. Points that share a code are halved by count."""
    differing = (codes[first] ^ codes[end - 1]) + 0
    if not differing:
        return (first + end) // 2
    for shift in (1, 2, 4, 8, 16):
        differing |= differing >> shift
    last_of_lower = codes[first] + 0 | differing >> 1
    count = end - first
    while count > 1:
        first += count // 2 if codes[first + count // 2] + 0 <= last_of_lower else 0
        count -= count // 2
    return first + 1


@inline
def _add_range(ranges: IntArray, total: int, first: int, end: int) -> int:
    ranges[total, _FIRST], ranges[total, _END], ranges[total, _FIRST_CHILD], ranges[total, _CHILDREN] = first, end, 0, 0
    return total + 1


@kernel
def _split(codes: IntArray, ranges: IntArray) -> int:
    """Halve each range twice, into its children. Gives the number of ranges, or zero if there is no room for them."""
    done, total = 0, _add_range(ranges, 0, 0, len(codes))
    while done < total:
        first, end = ranges[done, _FIRST] + 0, ranges[done, _END] + 0
        most = _POINTS_IN_A_FAR_BUCKET if codes[first] & _FAR else _POINTS_IN_A_BUCKET
        if end - first > most:
            if total + 4 > len(ranges):
                return 0
            ranges[done, _FIRST_CHILD], middle = total, _middle(codes, first, end)
            for low, high in ((first, middle), (middle, end)):
                if high - low > most:
                    quarter = _middle(codes, low, high)
                    total, low = _add_range(ranges, total, low, quarter), quarter
                total = _add_range(ranges, total, low, high)
            ranges[done, _CHILDREN] = total - ranges[done, _FIRST_CHILD]
        done += 1
    return total


@internal
def _choose_axes(vertices: FloatArray, first: int, end: int, axes: FloatArray) -> bool:
    """Gives whether the points are near a plane. The last axis is then its normal; otherwise they are the world's."""
    origin, zero, count = wide_row(vertices, first), (0.0, 0.0, 0.0), 0
    total, xs, ys, zs = zero, zero, zero, zero
    for index in range(first, end, 1 + (end - first) // (_SAMPLE + 1)):
        offset = minus(wide_row(vertices, index), origin)
        total, count = plus(total, offset), count + 1
        xs, ys, zs = (
            plus(xs, scaled(offset, offset[0])),
            plus(ys, scaled(offset, offset[1])),
            plus(zs, scaled(offset, offset[2])),
        )
    mean = scaled(total, 1 / count)
    xs, ys, zs = minus(xs, scaled(total, mean[0])), minus(ys, scaled(total, mean[1])), minus(zs, scaled(total, mean[2]))
    # The columns of the covariance's adjugate all lie near its least eigenvector.
    a, b, c = cross(ys, zs), cross(zs, xs), cross(xs, ys)
    normal = a if a[0] >= max(b[1], c[2]) else b if b[1] >= c[2] else c
    minors, trace = a[0] + b[1] + c[2], xs[0] + ys[1] + zs[2]
    x, z = (1.0, 0.0, 0.0), (0.0, 0.0, 1.0)
    is_flat = minors > 1e-6 * trace * trace and dot(xs, a) * trace < (_FLAT * minors) ** 2
    if is_flat:
        z = scaled(normal, 1 / math.sqrt(dot(normal, normal)))
        # The cells that part the points run along the world's axes.
        x = cross(z, (0.0, 0.0, 1.0) if abs(z[2]) < 0.7 else (0.0, 1.0, 0.0) if abs(z[1]) < 0.7 else x)
        x = scaled(x, 1 / math.sqrt(dot(x, x)))
    for row, axis in enumerate((x, cross(z, x), z)):
        axes[row, 0], axes[row, 1], axes[row, 2] = axis
    return is_flat


@inline
def _set_axes(ranges: IntArray, vertices: FloatArray, nodes: RecordArray) -> None:
    """A small, flat node hands its axes down. Until the boxes are fitted, `count` marks those that get them."""
    for index in range(len(nodes)):
        node, first, end = nodes[index], ranges[index, _FIRST], ranges[index, _END]
        if node.count or (_choose_axes(vertices, first, end, node.axes) and end - first <= _SMALL):
            for child in range(ranges[index, _FIRST_CHILD], ranges[index, _FIRST_CHILD] + ranges[index, _CHILDREN]):
                nodes[child].count = 1
                for row in range(3):
                    nodes[child].axes[row, 0], nodes[child].axes[row, 1], nodes[child].axes[row, 2] = row_of(
                        node.axes, row
                    )


@inline
def _extents(vertices: FloatArray, first: int, end: int, axes: tuple[Vector, Vector, Vector]) -> tuple[Vector, Vector]:
    """The least and greatest of some points along each axis."""
    x0 = y0 = z0 = x1 = y1 = z1 = narrow(math.inf)
    for row in range(first, end, WIDTH):
        point = either(lane_numbers() < float(end - row), load_triples(vertices, row), row_of(vertices, row))
        x, y, z = dot(point, axes[0]), dot(point, axes[1]), dot(point, axes[2])
        x0, y0, z0, x1, y1, z1 = (
            lesser(x, x0),
            lesser(y, y0),
            lesser(z, z0),
            lesser(0.0 - x, x1),
            lesser(0.0 - y, y1),
            lesser(0.0 - z, z1),
        )
    return (_least_lane(x0), _least_lane(y0), _least_lane(z0)), (-_least_lane(x1), -_least_lane(y1), -_least_lane(z1))


@inline
def _least_lane(values: Lanes) -> float:
    return float(lane(least_of(values), 0) * 1.0)


@inline
def _half_width(child: Record, axis: Vector) -> float:
    shadow = dot(axis, row_of(child.axes, 0)), dot(axis, row_of(child.axes, 1)), dot(axis, row_of(child.axes, 2))
    return dot((abs(shadow[0]), abs(shadow[1]), abs(shadow[2])), triple(child.half))


@kernel
def _fit_boxes(ranges: IntArray, vertices: FloatArray, radius: float, first_point: int, nodes: RecordArray) -> None:
    """Children come after their parent, so this goes backwards."""
    _set_axes(ranges, vertices, nodes)
    for index in range(len(nodes) - 1, -1, -1):
        node, first, end = nodes[index], ranges[index, _FIRST], ranges[index, _END]
        x, y, z = wide_row(node.axes, 0), wide_row(node.axes, 1), wide_row(node.axes, 2)
        low, high = (math.inf, math.inf, math.inf), (-math.inf, -math.inf, -math.inf)
        if ranges[index, _CHILDREN]:
            node.first, node.count = ranges[index, _FIRST_CHILD], ranges[index, _CHILDREN]
            for number in range(node.first, node.first + node.count):
                child = nodes[number]
                middle = dot(x, triple(child.centre)), dot(y, triple(child.centre)), dot(z, triple(child.centre))
                spread = _half_width(child, x), _half_width(child, y), _half_width(child, z)
                low, high = least(low, minus(middle, spread)), greatest(high, plus(middle, spread))
        else:
            node.first, node.count = first_point + first, end - first
            low, high = _extents(vertices, first, end, (x, y, z))
        middle, half = scaled(plus(low, high), 0.5), scaled(minus(high, low), 0.5)
        slack = _ROUNDING * (abs(middle[0]) + abs(middle[1]) + abs(middle[2]) + half[0] + half[1] + half[2])
        half = plus(half, (slack, slack, slack))
        for axis in range(3):
            node.centre[axis] = x[axis] * middle[0] + y[axis] * middle[1] + z[axis] * middle[2]
            node.half[axis], node.anchor[axis] = half[axis], vertices[(first + end) // 2, axis]
        node.kind, node.radius, node.pad, node.inner = BRANCH, math.sqrt(dot(half, half)) + radius, radius, radius
        is_tight = min(half[0], half[1], half[2]) < _TIGHT_THICKNESS and max(half[0], half[1], half[2]) < _TIGHT_WIDTH
        node.flags = ANCHORED | TIGHT * is_tight
