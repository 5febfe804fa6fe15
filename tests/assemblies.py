"""Meshes put together from prisms, whose insides have a closed form, and the ways in which exporters spoil them."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import shapely
import trimesh
from scipy.spatial.transform import Rotation

GRID = 0.2


@dataclass(frozen=True)
class Part:
    """A polygon raised along z. The solid ones are united, after each has lost its `cavities`."""

    polygon: shapely.Polygon
    low: float
    high: float
    cavities: tuple = ()

    def depth(self, points):
        """Positive inside and negative outside, and never further from zero than the surface is."""
        x, y, z = points.T
        flat = shapely.distance(self.polygon.boundary, shapely.points(x, y))
        flat = np.where(shapely.contains_xy(self.polygon, x, y), flat, -flat)
        return np.min([flat, z - self.low, self.high - z, *(-cavity.depth(points) for cavity in self.cavities)], axis=0)

    def triangles(self, random=None):
        """Facing outwards. With `random`, the sides are cut along random diagonals and the caps may be fans."""
        ring = np.array(shapely.orient_polygons(self.polygon).exterior.coords)
        tiles = shapely.orient_polygons(shapely.constrained_delaunay_triangles(self.polygon))
        plain = [np.array(tile.exterior.coords)[:3] for tile in tiles.geoms]
        fan = [np.array([ring[:-1].mean(axis=0), a, b]) for a, b in itertools.pairwise(ring)]
        convex = self.polygon.convex_hull.area < 1.001 * self.polygon.area
        faces = []
        for height, order in ((self.low, -1), (self.high, 1)):
            cap = fan if random and convex and random.random() < 0.3 else plain
            faces += [np.column_stack([tile, [height] * 3])[::order] for tile in cap]
        for a, b in itertools.pairwise(ring):
            quad = np.array([(*a, self.low), (*b, self.low), (*b, self.high), (*a, self.high)])
            quad = np.roll(quad, random.integers(2) if random else 0, axis=0)
            faces += [quad[[0, 1, 2]], quad[[0, 2, 3]]]
        return np.concatenate([faces, *(cavity.triangles(random)[:, ::-1] for cavity in self.cavities)])


def block(low, high, *cavities):
    return Part(shapely.box(*low[:2], *high[:2]), low[2], high[2], cavities)


def prism(kind, low, high, *cavities):
    """It fits the box from `low` to `high`."""
    turns = np.arange(12) * np.pi / 6
    outline = {
        "box": [(0, 0), (1, 0), (1, 1), (0, 1)],
        "wedge": [(0, 0), (1, 0), (0, 1)],
        "ell": [(0, 0), (1, 0), (1, 0.5), (0.5, 0.5), (0.5, 1), (0, 1)],
        "cylinder": (np.column_stack([np.cos(turns), np.sin(turns)]) + 1) / 2,
    }[kind]
    corners = np.round(np.add(low[:2], np.multiply(outline, np.subtract(high, low)[:2])), 9)
    return Part(shapely.Polygon(corners), round(low[2], 9), round(high[2], 9), cavities)


def depth_in(parts, points):
    return np.max([part.depth(points) for part in parts], axis=0)


def indexed(bodies, sharing="own"):
    """Vertices and faces, in which each body has its "own" vertices, "all" share them, or "none" do, as in STL."""
    if sharing == "none":
        corners = np.concatenate(bodies).reshape(-1, 3)
        return corners, np.arange(len(corners)).reshape(-1, 3)
    meshes = []
    for triangles in bodies if sharing == "own" else [np.concatenate(bodies)]:
        vertices, faces = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
        meshes.append(trimesh.Trimesh(vertices, faces.reshape(-1, 3), process=False))
    whole = trimesh.util.concatenate(meshes)
    return np.array(whole.vertices), np.array(whole.faces)


def with_t_junctions(triangles, random):
    cut = random.random(len(triangles)) < 0.3
    a, b, c = np.roll(triangles[cut], random.integers(3), axis=1).swapaxes(0, 1)
    on = a + random.choice([0.5, 0.3], (len(a), 1)) * (b - a)
    return np.concatenate([triangles[~cut], np.stack([a, on, c], 1), np.stack([on, b, c], 1)])


def with_degenerate_faces(triangles, random):
    a, b, _ = triangles[random.integers(len(triangles), size=3)].swapaxes(0, 1)
    return np.concatenate([triangles, *(np.stack(row, 1) for row in ((a, a, b), (a, a, a), (a, (a + b) / 2, b)))])


def with_a_hole(triangles, random):
    """One triangle loses its middle, or a corner that reaches two of its edges."""
    index = random.integers(len(triangles))
    a, b, c = triangles[index]
    p, q, r = (a + b) / 2, (b + c) / 2, (c + a) / 2
    quarters = np.array([(a, p, r), (p, b, q), (r, q, c), (p, q, r)])
    return np.concatenate([np.delete(triangles, index, 0), np.delete(quarters, random.integers(4), 0)])


def fin_on(triangles, random):
    """A large sheet that shares an edge with the triangles."""
    a, b, _ = triangles[random.integers(len(triangles))]
    away = random.normal(size=3)
    away *= 1.5 / np.linalg.norm(away)
    return np.array([(a, b, b + away + 3 * (b - a)), (a, b + away + 3 * (b - a), a + away - 3 * (b - a))])


def random_parts(random, layout):
    kinds = ["box", "box", "wedge", "ell", "cylinder"]
    if layout == "voxels":
        cells = np.argwhere(random.random(random.integers(2, 4, 3)) < 0.75)
        return [prism("box", GRID * cell, GRID * (cell + 1)) for cell in (cells if len(cells) else np.zeros((1, 3)))]
    if layout == "stack":
        kind = random.choice(kinds)
        return [prism(kind, (0, 0, GRID * level), (0.3, 0.3, GRID * (level + 1))) for level in range(3)]
    if layout == "cabinet":
        kind = random.choice(["box", "ell", "cylinder"])
        outer = prism(kind, (0, 0, 0), (0.8, 0.8, 0.8))
        wall = random.choice([0.002, 0.05])
        inner = Part(outer.polygon.buffer(-wall, join_style="mitre"), wall, 0.8 - wall)
        floor = wall + random.choice([0.0, 0.1])
        pocket = [block((0.2, 0.2, floor + 0.05), (0.3, 0.3, floor + 0.25))] * random.integers(2)
        return [replace(outer, cavities=(inner,)), block((0.17, 0.17, floor), (0.33, 0.33, floor + 0.3), *pocket)]
    lows = random.integers(0, 3, (random.integers(2, 6), 3))
    return [prism(random.choice(kinds), GRID * low, GRID * (low + random.integers(1, 3, 3))) for low in lows]


FAULTS = ("mirrored", "duplicates", "two-sided", "random winding", "degenerate", "t-junctions", "noise", "hole", "fin")


@dataclass
class Assembly:
    vertices: np.ndarray
    faces: np.ndarray
    # Random points, and how deep each is in the solid.
    points: np.ndarray
    depths: np.ndarray
    # The points that must be free: those outside, unless the faults leave that open to doubt.
    free: np.ndarray
    story: str


def random_assembly(seed, points=400):
    random = np.random.default_rng(seed)
    layout = random.choice(["voxels", "stack", "cabinet", "heap", "heap"])
    faults = [fault for fault in FAULTS if random.random() < 0.25]
    sharing = random.choice(["own", "all", "none"])
    parts = random_parts(random, layout)
    bodies = [part.triangles(random if random.random() < 0.7 else None) for part in parts]
    low, high = np.concatenate(bodies).min(axis=(0, 1)), np.concatenate(bodies).max(axis=(0, 1))
    places = random.uniform(low - 0.05, high + 0.05, (points, 3))
    depths = depth_in(parts, places)
    free = depths < -0.01
    doubtful = {"two-sided", "random winding"} | ({"mirrored"} if layout != "cabinet" else set())
    if doubtful & set(faults):
        free &= _is_open_to_the_air(parts, places)

    fins = [fin_on(bodies[0], random)] if "fin" in faults else []
    if fins:
        free &= _distances(fins[0], places) > 0.01
    if "hole" in faults:
        whole, bodies[0] = bodies[0], with_a_hole(bodies[0], random)
        lost = whole[~(whole[:, None] == bodies[0]).all(axis=(2, 3)).any(axis=1)]
        # A winding number fades across a hole.
        near = _distances(lost, places) < 0.04
        free, depths = free & ~near, np.where(near, 0.0, depths)
    for fault, spoil in (("t-junctions", with_t_junctions), ("degenerate", with_degenerate_faces)):
        bodies = [spoil(body, random) for body in bodies] if fault in faults else bodies
    if "mirrored" in faults:
        bodies = [body[:, ::-1] if random.random() < 0.5 else body for body in bodies]
    if "duplicates" in faults:
        bodies += [body for body in bodies if random.random() < 0.5]
    bodies += fins
    if "random winding" in faults:
        bodies = [np.where(random.random((len(body), 1, 1)) < 0.5, body, body[:, ::-1]) for body in bodies]
    if "two-sided" in faults:
        bodies = [np.concatenate([body, body[:, ::-1]]) for body in bodies]
    vertices, faces = indexed(bodies, sharing)
    turn = Rotation.from_rotvec(random.normal(size=3) * random.integers(2)).as_matrix()
    vertices, places = vertices @ turn.T, places @ turn.T
    if "noise" in faults:
        vertices = (vertices + random.normal(size=vertices.shape) * 1e-7).astype(np.float32)
    faces = random.permutation(faces)[:, :: random.choice([1, -1])]
    return Assembly(vertices, faces, places, depths, free, f"seed {seed}: {layout}, {sharing} shared, {faults}")


def _distances(triangles, points):
    pairs = np.tile(triangles, (len(points), 1, 1)), np.repeat(points, len(triangles), axis=0)
    gaps = np.linalg.norm(trimesh.triangles.closest_point(*pairs) - pairs[1], axis=1)
    return gaps.reshape(len(points), -1).min(axis=1)


def _is_open_to_the_air(parts, points):
    """Whether a line straight up or down from each point misses every part."""
    x, y, z = points.T
    over = np.array([shapely.contains_xy(part.polygon, x, y) for part in parts])
    above, below = np.array([(part.high > z, part.low < z) for part in parts]).swapaxes(0, 1)
    return ~(over & above).any(axis=0) | ~(over & below).any(axis=0)
