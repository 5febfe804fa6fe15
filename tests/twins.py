"""Slow, plain twins of the kernel's GJK and of its bounds on motion, in float64 and one case at a time."""

import itertools

import numpy as np

import robots


def support(shape, direction):
    """The point of a convex shape that is furthest along a unit direction in the world."""
    x, y, z = local = direction @ shape.at.rotation
    match shape:
        case robots.Box():
            point = np.copysign(shape.size / 2, local)
        case robots.Sphere():
            point = shape.radius * local
        case robots.Capsule():
            point = shape.radius * local + (0, 0, np.copysign(shape.length / 2, z))
        case robots.Cylinder():
            point = np.append(shape.radius * local[:2] / max(np.hypot(x, y), 1e-300), np.copysign(shape.length / 2, z))
        case robots.Mesh():
            point = shape.vertices[(shape.vertices @ local).argmax()]
    return shape.at @ point


def nearest_in_simplex(points):
    """Its point nearest the origin, and the corners that this lies between. Every face is tried."""
    candidates = []
    for count in range(1, len(points) + 1):
        for corners in map(np.array, itertools.combinations(points, count)):
            edges = corners[1:] - corners[0]
            weights = np.linalg.lstsq(edges.T, -corners[0], rcond=None)[0] if count > 1 else np.empty(0)
            if (weights >= 0).all() and weights.sum() <= 1:
                candidates.append((corners[0] + weights @ edges, list(corners)))
    return min(candidates, key=lambda candidate: np.linalg.norm(candidate[0]))


def gjk_distance(a, b):
    nearest = support(a, np.array([1.0, 0, 0])) - support(b, np.array([1.0, 0, 0]))
    simplex = [nearest]
    for _ in range(300):
        distance = np.linalg.norm(nearest)
        if distance < 1e-9:
            return 0.0
        away = nearest / distance
        point = support(a, -away) - support(b, away)
        if distance - point @ away < 1e-7:
            return distance
        nearest, simplex = nearest_in_simplex([*simplex, point])
    raise AssertionError("the twin of GJK did not converge")


def motion_bounds(lipschitz, turning, speeds, accelerations):
    """Bounds on the speed, acceleration and spin of a part. Each argument has a value for each joint, base first."""
    spins = turning * speeds
    above = np.cumsum(spins) - spins
    return lipschitz @ speeds, lipschitz @ (accelerations + speeds * (spins + 2 * above)), spins.sum()
