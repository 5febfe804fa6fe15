"""Random robots, written as URDF so that pinocchio can read them too, and random scenes."""

import warnings

import numpy as np
import trimesh

import cspace
import robots
from benchmarks.oracle import Oracle
from robots.model.pairs import on_separate_arms
from tests.helpers import as_shape, collision, joint, link, warped_ring, words, write_urdf


def _mesh(random, size):
    kind = random.integers(3)
    if kind == 0:
        return trimesh.convex.convex_hull(random.normal(size=(random.integers(5, 200), 3)) * size / 5)
    if kind == 1:
        return warped_ring(size)
    lumpy = trimesh.creation.icosphere(2, size / 2)
    lumpy.vertices *= random.uniform(0.7, 1.0, (len(lumpy.vertices), 1))
    return lumpy


def _geometry(random, folder):
    kind, size = random.integers(4), random.uniform(0.01, 0.2, 3)
    if kind == 0:
        return f'<box size="{words(size)}"/>'
    if kind == 1:
        return f'<sphere radius="{size[0] / 3}"/>'
    if kind == 2:
        return f'<cylinder radius="{size[0] / 3}" length="{size[1]}"/>'
    path = folder / f"{random.integers(10**9)}.stl"
    _mesh(random, size[0] + 0.03).export(path)
    return f'<mesh filename="{path}"/>'


def random_urdf(random, folder):
    """A tree of every kind of joint and shape."""
    elements, independent = [], []
    for number in range(random.integers(3, 7)):
        shapes = [
            collision(_geometry(random, folder), random.uniform(-0.1, 0.1, 3), random.uniform(-3, 3, 3))
            for _ in range(random.integers(1, 3))
        ]
        elements.append(link(f"link{number}", *shapes))
        if not number:
            continue
        kind = random.choice(["revolute", "revolute", "continuous", "prismatic", "fixed"][: 5 if number > 1 else 4])
        extra = ""
        if kind != "fixed" and independent and random.random() < 0.25:
            leader, multiplier = random.choice(independent), random.choice([-1.5, 0.1, 2])
            extra = f'<mimic joint="{leader}" multiplier="{multiplier}" offset="0.1"/>'
            kind = "revolute"
        elif kind != "fixed":
            independent.append(f"joint{number}")
        parent = number - 1 if random.random() < 0.8 else random.integers(number)
        axis = random.normal(size=3)
        place = random.uniform(-0.2, 0.2, 3), random.uniform(-3, 3, 3), axis / np.linalg.norm(axis)
        limits = (-0.2, 0.3) if kind == "prismatic" else (-2.5, 2.5)
        elements.append(joint(f"joint{number}", f"link{parent}", f"link{number}", kind, *place, limits, extra))
    return write_urdf(folder, *elements)


def random_scene(random, centre):
    scene = {}
    for number in range(random.integers(1, 5)):
        at = robots.Pose(centre + random.uniform(-0.45, 0.45, 3), rpy=random.uniform(-3, 3, 3))
        size = random.uniform(0.004, 0.3, 3)
        scene[f"thing{number}"] = [
            cspace.Box(size, at=at),
            cspace.Box((6, 4, size[0] / 10), at=at),
            cspace.Sphere(size[0] / 2, at=at),
            cspace.Cylinder(size[0] / 2, size[1], at=at),
            cspace.Capsule(size[0] / 4, size[1], at=at),
            as_shape(_mesh(random, size[0] * 2), at=at),
            cspace.PointCloud(random.normal(size=(30, 3)) * 0.08, size[0] / 30, at=at),
        ][random.integers(7)]
    return scene


def random_world(seed, folder):
    """A generator, a space and its oracle. A third of them stand 100 m from the origin."""
    random = np.random.default_rng(seed)
    urdf = random_urdf(random, folder)
    base = robots.Pose(random.choice([0, 0, 100]) * np.array([0.6, -0.8, 0.1]), rpy=random.uniform(-3, 3, 3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robots.ModelWarning)
        robot = robots.load(urdf, base=base, max_acceleration=2)
        margins = {"margin": random.choice([0, 0.005, 0.03]), "self_margin": random.choice([0, 0, 0.01])}
        space = cspace.Space(robot, random_scene(random, base.position), **margins)
    return random, space, oracle_of(urdf, space)


def oracle_of(urdf, space):
    """It skips the pairs that the space reports as always touching or as one gripper, but not those proven apart."""
    reported = [pair for pair, why in space.ignored_pairs.items() if "touching" in why or "gripper" in why]
    return Oracle(urdf, space.robot, space.scene, reported)


def random_poses(random, robot, count):
    return random.uniform(np.maximum(robot.lower, -7), np.minimum(robot.upper, 7), (count, len(robot.lower)))


def spare_distance(space, oracle, q):
    """How far beyond its margin the nearest pair is, by the oracle, up to 2 cm. A touch counts as below zero."""
    greatest = max(space.margin, space.self_margin)
    own = [[oracle.names[side] for side in pair] for pair in oracle.pairs[: oracle.self_pair_count]]
    margins = np.full(len(oracle.pairs), space.margin)
    margins[: len(own)] = [greatest if on_separate_arms(space.robot, *pair) else space.self_margin for pair in own]
    distances = oracle.pair_distances(q, greatest + 0.02)
    return np.where(distances > 0, distances - margins, -1e-3).min(initial=0.02)
