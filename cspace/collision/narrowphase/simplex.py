"""The inner step of GJK, without branches, so that every lane can have a different simplex.

A simplex is always three points, which may repeat. It works in wide lanes, because the direction to a face that is a
millimetre away and metres across is lost in float32. An error here can slow a search, but cannot make it unsound.
"""

from robots._jit.compiler import inline
from robots._jit.lanes import Lanes, Mask, greater, lesser, where
from robots._jit.vectors import Vector, cross, dot, either, minus, plus, scaled

_TINY = 1e-60
# Below this fraction of its natural size, an area or volume is taken as rounding.
_FLAT = 1e-12


@inline
def _nearest_on_edge(a: Vector, edge: Vector) -> Vector:
    along = (0.0 - dot(a, edge)) / (dot(edge, edge) + _TINY)
    return plus(a, scaled(edge, lesser(greater(along, 0.0), 1.0)))


@inline
def _nearest_on_face(a: Vector, u: Vector, v: Vector, on_u: Vector, on_v: Vector) -> tuple[Vector, Lanes]:
    """For the triangle a, a + u, a + v, given the nearest points on its edges at a: the point and its square."""
    on_edge = either(dot(on_u, on_u) < dot(on_v, on_v), on_u, on_v)
    normal = cross(u, v)
    area = dot(normal, normal)
    across = cross(normal, a)
    along_u, along_v = 0.0 - dot(across, v), dot(across, u)
    outside = (along_u < 0.0) | (along_v < 0.0) | (area < along_u + along_v)
    outside |= area < dot(u, u) * dot(v, v) * (_FLAT * _FLAT) + _TINY
    nearest = either(outside, on_edge, scaled(normal, dot(a, normal) / area))
    return nearest, dot(nearest, nearest)


@inline
def _surrounds_origin(a: Vector, b: Vector, c: Vector, d: Vector) -> Mask:
    ab, cd = cross(a, b), cross(c, d)
    first, second, third, fourth = dot(b, cd), 0.0 - dot(a, cd), dot(d, ab), 0.0 - dot(c, ab)
    size = dot(a, a) + dot(b, b) + dot(c, c) + dot(d, d)
    least = lesser(lesser(first, second), lesser(third, fourth))
    most = greater(greater(first, second), greater(third, fourth))
    margin = greater(least, 0.0 - most)
    return (0.0 < margin) & (size * size * size * (_FLAT * _FLAT) < margin * margin)  # noqa: SIM300


@inline
def advance(a: Vector, b: Vector, c: Vector, d: Vector, count: int) -> tuple[Vector, Lanes, Vector, Vector]:
    """Add `a` to the simplex b, c, d, of which only the first `count` differ.

    Gives its point nearest the origin, that squared, and two corners to keep with `a`.
    """
    ab, ac, ad = minus(b, a), minus(c, a), minus(d, a)
    on_ab = _nearest_on_edge(a, ab)
    if count == 1:
        return on_ab, dot(on_ab, on_ab), b, b
    on_ac = _nearest_on_edge(a, ac)
    nearest, square = _nearest_on_face(a, ab, ac, on_ab, on_ac)
    if count == 2:
        return nearest, square, b, c
    on_ad = _nearest_on_edge(a, ad)
    other, other_square = _nearest_on_face(a, ab, ad, on_ab, on_ad)
    drop_c = other_square < square
    nearest, square = either(drop_c, other, nearest), lesser(other_square, square)
    other, other_square = _nearest_on_face(a, ac, ad, on_ac, on_ad)
    drop_b = other_square < square
    nearest, square = either(drop_b, other, nearest), lesser(other_square, square)
    square = where(_surrounds_origin(a, b, c, d), 0.0, square)
    return nearest, square, either(drop_b, c, b), either(drop_b | drop_c, d, c)
