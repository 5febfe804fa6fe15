"""The constraints' regions: their gaps, how far along a curve those hold, and how the joints change them."""

from cspace.collision.continuous.motion_bounds import SPEED_ROUNDING, time_to_close, twist_of
from cspace.collision.model.tables import SWEEP_QUERY, CollisionModel, Record, Workspace
from cspace.collision.narrowphase.forward_kinematics import column_of, turned, turned_back
from robots._jit.compiler import inline, internal, separate
from robots._jit.lanes import ALL_LANES, Lanes, Mask, absolute, greater, lesser, load, narrow, sqrt, store, where
from robots._jit.vectors import Vector, combined, cross, dot, either, minus, plus, row_of, scaled, triple
from robots.model.chains import derivative_bounds
from robots.model.kinematics import WORLD

# Asks `linearise_region` for the gap, and not for one of the equalities.
GAP = -1


@inline
def _across(region: Record, vector: Vector) -> Vector:
    across = region.across
    return dot(row_of(across, 0), vector), dot(row_of(across, 1), vector), dot(row_of(across, 2), vector)


@internal
def _measure(model: CollisionModel, workspace: Workspace, index: int, point: int) -> tuple[Lanes, Vector, Vector]:
    """A point's gap, its place in the world, and its offset from the region's centre."""
    region, frames = model.regions[index], workspace.frames
    place = turned(frames, region.body, row_of(model.region_points, point))
    place = plus(place, scaled(column_of(frames, region.body, 3), region.is_place))
    seen = minus(place, scaled(column_of(frames, region.frame, 3), region.is_place))
    offset = minus(turned_back(frames, region.frame, seen), triple(region.centre))
    across = _across(region, offset)
    room = region.radius - model.region_points[point, 3]
    return dot(triple(region.along), offset) - sqrt(dot(across, across)) + room, place, offset


@inline
def _closing(workspace: Workspace, region: Record, place: Vector) -> Lanes:
    """The fastest that the gap closes, forwards or backwards, if the point keeps the velocity that it has."""
    own, other = twist_of(workspace.twists, region.body), twist_of(workspace.twists, region.frame)
    velocity = plus(cross(minus(own[0], other[0]), place), scaled(minus(own[1], other[1]), region.is_place))
    velocity = turned_back(workspace.frames, region.frame, velocity)
    across = _across(region, velocity)
    return absolute(dot(triple(region.along), velocity)) + sqrt(dot(across, across))


@separate
def outside_regions(model: CollisionModel, workspace: Workspace, min_gap: float) -> Mask:
    """For the placed bodies. A gap changes no faster than its point moves, so it is swept as a distance is."""
    hits, is_sweep, travel = 0, workspace.mode == SWEEP_QUERY, 0.0
    for body in model.arm.bodies:
        travel += abs(body.multiplier) * workspace.velocity_bounds[body.source]
    for index in range(len(model.regions)):
        region, speed, acceleration = model.regions[index], 1e-12, 0.0
        if is_sweep:
            chain = model.region_chains[region.first_step : region.end_step]
            most = derivative_bounds(chain, model.extents, workspace.velocity_bounds, workspace.acceleration_bounds)
            speed += (most[0] * region.is_place + most[2] * region.spread) * SPEED_ROUNDING
            acceleration = (most[1] * region.is_place + most[3] * region.spread) * SPEED_ROUNDING
        for point in range(region.first_point, region.end_point):
            gap, place, _ = _measure(model, workspace, index, point)
            outside, safe = gap < min_gap, load(workspace.safe, 0)
            if is_sweep:
                closing = _closing(workspace, region, place) * SPEED_ROUNDING + (2 * region.rounding * travel + 1e-12)
                safe = greater(time_to_close(gap, closing, acceleration), greater(gap, 0.0) / speed)
            is_clear = not (outside | (safe < load(workspace.safe, 0)))
            if point == region.first_point and point + 1 < region.end_point:
                if is_clear:
                    break
                continue
            hits |= outside
            store(workspace.safe_for_all, 0, lesser(safe, load(workspace.safe_for_all, 0)))
    return hits & ALL_LANES


@internal
def _add_motion(
    model: CollisionModel, workspace: Workspace, body: int, is_place: float, place: Vector, along: Vector
) -> None:
    while body != WORLD:
        step, axis = model.arm.bodies[body - 1], column_of(workspace.frames, body, 2)
        lever = minus(place, scaled(column_of(workspace.frames, body, 3), is_place))
        rate = dot(along, axis) * is_place if step.prismatic else dot(along, cross(axis, lever))
        store(workspace.gradient, step.source, load(workspace.gradient, step.source) + rate * step.multiplier)
        body = step.parent


@separate
def linearise_region(model: CollisionModel, workspace: Workspace, index: int, equality: int) -> Lanes:
    """The least GAP of a region's points, or what is left of an equality. It fills in `workspace.gradient`."""
    region = model.regions[index]
    value, place, offset = _measure(model, workspace, index, region.end_point - 1)
    for point in range(region.first_point + 1, region.end_point - 1):
        gap, other_place, other_offset = _measure(model, workspace, index, point)
        less = gap < value
        value, place, offset = (
            where(less, gap, value),
            either(less, other_place, place),
            either(less, other_offset, offset),
        )
    across, rows = _across(region, offset), region.across
    if equality == GAP:
        unit = scaled(across, 1.0 / sqrt(dot(across, across) + 1e-18))
        slope = minus(triple(region.along), combined(row_of(rows, 0), row_of(rows, 1), row_of(rows, 2), unit))
    else:
        slope = scaled(row_of(rows, equality), narrow(1.0))
        value = dot(slope, offset)
    for joint in range(len(workspace.gradient)):
        store(workspace.gradient, joint, narrow(0.0))
    slope = turned(workspace.frames, region.frame, slope)
    _add_motion(model, workspace, region.body, region.is_place, place, slope)
    _add_motion(model, workspace, region.frame, region.is_place, place, scaled(slope, -1.0))
    return value
