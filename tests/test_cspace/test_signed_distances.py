"""Depths against coal and closed forms, their gradients against finite differences, and stacks of configurations."""

import pickle

import numpy as np
import pytest
import trimesh

import cspace
import robots
from benchmarks.signed_distances import BUNDLED_PANDA, SCENE, Peer
from robots.geometry.shapes import padded
from tests.helpers import PANDA_READY, as_shape, collision, slider
from tests.random_worlds import random_poses, random_world


def test_a_stack_of_panda_poses_agrees_with_coal(panda):
    space, poses = cspace.Space(panda, SCENE), random_poses(np.random.default_rng(0), panda, 300)
    found = space.distances(poses, np.inf)
    expected = Peer(BUNDLED_PANDA, space, found.pairs).distances(poses)
    convex = np.array(["finger" not in link + other for link, other in found.pairs])
    assert (expected[:, convex] < -0.02).sum() > 50 and (expected[:, -44:] < 0).any()
    np.testing.assert_allclose(found.distance[:, convex], expected[:, convex], atol=2e-5)
    np.testing.assert_allclose(found.distance[expected > 0], expected[expected > 0], atol=2e-5)
    # A finger is four hulls, and must move at least as far as the deepest of them.
    assert (found.distance < expected + 2e-5).all()


def test_a_stack_gives_what_each_configuration_would(panda):
    space, poses = cspace.Space(panda, SCENE), random_poses(np.random.default_rng(1), panda, 37)
    found = space.distances(poses, 0.05)
    assert len(found) == 37 and found.gradient.shape == (37, len(found.pairs), 8)
    for rows in (slice(2, 5), slice(None, None, -3), slice(0)):
        assert np.array_equal(found[rows].gradient, found.gradient[rows])
        assert [[one.distance for one in row] for row in found[rows]] == [
            [one.distance for one in row] for row in list(found)[rows]
        ]
    for row, (q, pairs) in enumerate(zip(poses, found, strict=True)):
        alone = space.distances(q, 0.05)
        assert [(one.link, one.other, one.distance) for one in pairs] == [(d.link, d.other, d.distance) for d in alone]
        columns = [found.pairs.index((one.link, one.other)) for one in alone]
        for name in ("distance", "point", "other_point", "gradient"):
            assert getattr(found, name)[row, columns].tolist() == [np.array(getattr(d, name)).tolist() for d in alone]
        assert (np.delete(found.distance[row], columns) == 0.05).all()
        assert not np.delete(found.gradient[row], columns, axis=0).any()
    assert np.array_equal(pickle.loads(pickle.dumps(found)).gradient, found.gradient)
    assert space.distances(poses[:0]).distance.shape == (0, len(found.pairs))
    many = space.distances(np.tile(poses, (8, 1)), np.inf)
    assert np.array_equal(many.distance[-37:], space.distances(poses, np.inf).distance)
    with pytest.raises(cspace.SpaceError):
        space.distances(poses[:, :5])


def test_depths_of_every_kind_of_shape_part_the_pair_and_have_their_gradients(tmp_path_factory):
    kinds, misses, count = set(), 0, 0
    for seed in range(10, 22):
        random, space, _ = random_world(seed, tmp_path_factory.mktemp("world"))
        poses = random_poses(random, space.robot, 30)
        found, steps = space.distances(poses, 0.01), 1e-4 * np.eye(poses.shape[1])
        ahead, behind = (
            np.stack([space.distances(poses + step, 0.01).distance - found.distance for step in sign * steps], -1)
            / (sign * 1e-4)
            for sign in (1, -1)
        )
        errors = np.maximum(np.minimum(ahead, behind) - found.gradient, found.gradient - np.maximum(ahead, behind))
        misses, count = misses + (errors[found.distance < 0] > 0.01).any(1).sum(), count + (found.distance < 0).sum()
        for row, column in np.argwhere(found.distance < 0)[::3]:
            other, shift = found.pairs[column][1], found.other_point[row, column] - found.point[row, column]
            assert np.linalg.norm(shift) == pytest.approx(-found.distance[row, column], abs=1e-5)
            kinds.add(type(space.scene[other]).__name__ if other in space.scene else "link")
            if other in space.scene:
                at = robots.Pose(-shift * (1 + 5e-5 / np.linalg.norm(shift))) @ space.scene[other].at
                parted = space.with_scene(space.scene | {other: space.scene[other].moved(at)})
                assert 0 < parted.distances(poses[row : row + 1]).distance[0, column] < 1e-4
    assert kinds >= {"Box", "Mesh", "PointCloud", "link"} and count > 200
    # A local search may change its way out between two poses.
    assert misses <= count // 100


@pytest.fixture(scope="module")
def gantry(tmp_path_factory):
    """A ball of 20 mm radius, whose joints are its position."""
    return slider(tmp_path_factory.mktemp("gantry"), collision('<sphere radius="0.02"/>'))


GRID = np.array([(x, y, 0) for x in np.linspace(-0.2, 0.2, 81) for y in np.linspace(-0.2, 0.2, 81)])
HALVES = [cspace.Box((0.2, 0.4, 0.2), at=(x, 0, 0)) for x in (-0.1, 0.1)]
CORNER = [cspace.Box((1, 1, 0.2), at=(0, 0, -0.1)), cspace.Box((0.2, 1, 1), at=(-0.1, 0, 0))]
TUBE = trimesh.creation.annulus(0.1, 0.4, 0.6, sections=128)
SHEET = cspace.Mesh([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], [(0, 1, 2), (0, 2, 3)])


@pytest.mark.parametrize(
    ("shape", "q", "shift"),
    [
        pytest.param(cspace.Capsule(0.1, 0.4), (0.03, 0, 0.1), (0.09, 0, 0), id="capsule"),
        pytest.param(cspace.Cylinder(0.1, 0.4), (0.03, 0.04, 0), (0.042, 0.056, 0), id="cylinder"),
        pytest.param(cspace.Compound(HALVES), (0.001, 0, 0.05), (0, 0, 0.07), id="not into the other half"),
        pytest.param(cspace.Compound(CORNER), (0.01, 0, 0.005), (0.01, 0, 0.015), id="out of both walls"),
        pytest.param(as_shape(TUBE), (0.16, 0, 0), (-0.08, 0, 0), id="from within a mesh to its bore"),
        pytest.param(as_shape(TUBE), (0.25, 0, 0.25), (0, 0, 0.07), id="from within a mesh to its end"),
        pytest.param(cspace.PointCloud(GRID, 0.005), (0.001, 0, -0.004), (0, 0, -0.021), id="cloud"),
        pytest.param(padded(as_shape(TUBE), 0.01), (0.16, 0, 0), (-0.09, 0, 0), id="from within a padded mesh"),
        pytest.param(padded(as_shape(TUBE), 0.01), (0.075, 0, 0), (-0.005, 0, 0), id="from its pad alone"),
        pytest.param(padded(SHEET, 0.01), (0.03, 0.01, 0.004), (0, 0, 0.026), id="from a padded sheet"),
        pytest.param(cspace.Moving(HALVES[1], (0, 0, 1)), (0.1, 0, 0.05), (0, 0, 0.07), id="where it is at time zero"),
    ],
)
def test_depths_in_closed_form(gantry, shape, q, shift):
    (found,) = cspace.Space(gantry, {"it": shape}).distances(q)
    # The bore is a polygon, and the cloud is bumpy.
    assert found.distance == pytest.approx(-np.linalg.norm(shift), abs=3e-4)
    np.testing.assert_allclose(found.gradient, shift / np.linalg.norm(shift), atol=0.13)


@pytest.mark.parametrize("pad", [0, 0.004])
@pytest.mark.parametrize("mesh", [trimesh.creation.box((0.1, 0.1, 0.1)), trimesh.creation.annulus(0.03, 0.06, 0.1)])
def test_a_held_mesh_is_as_deep_as_its_lowest_point_and_its_pad(gantry, mesh, pad):
    space = cspace.Space(gantry, {"it": padded(as_shape(mesh, at=(0, 0, -0.2)), pad)}).attach("it", [0, 0, 0])
    space = space.with_scene({"floor": cspace.Box((2, 2, 0.2), at=(0, 0, -0.6))})
    gaps = np.array([0.02, 0.001, -0.001, -0.02])
    found = space.distances((gaps[:, None] + pad - 0.25) * (0, 0, 1))
    column = found.pairs.index(("it", "floor"))
    np.testing.assert_allclose(found.distance[:, column], gaps, atol=1e-5)
    np.testing.assert_allclose(found.gradient[:, column], [(0, 0, 1)] * 4, atol=1e-3)


@pytest.mark.parametrize("shape", [cspace.Sphere(0.1), cspace.Capsule(0.1, 0.4), cspace.Box((0.2, 0.2, 0.2))])
def test_there_is_a_way_out_from_the_very_middle(gantry, shape):
    (found,) = cspace.Space(gantry, {"it": shape}).distances([0, 0, 0])
    assert (found.distance, np.linalg.norm(found.gradient)) == pytest.approx((-0.12, 1), abs=1e-5)


@pytest.mark.parametrize("kind", ["box", "ring", "compound", "cloud", "held", "itself"])
def test_following_a_pairs_gradient_parts_it(panda, kind):
    random, at = np.random.default_rng(0), panda.fk(PANDA_READY).position
    shapes = {
        "box": cspace.Box((0.2, 0.3, 0.1), at=at),
        "ring": as_shape(trimesh.creation.torus(0.12, 0.04, 16, 8), at=at),
        "compound": cspace.Compound(HALVES, at=at - (0, 0, 0.08)),
        "cloud": cspace.PointCloud(GRID[::3], 0.008, at=at + (0, 0, 0.03)),
        "held": cspace.Box((1, 1, 0.1), at=at - (-0.3, 0, 0.17)),
    }
    space = cspace.Space(panda, {"it": shapes[kind]} if kind in shapes else {})
    if kind == "held":
        rod = cspace.Cylinder(0.015, 0.16, at=at - (0, 0, 0.07))
        space = cspace.Space(panda, {"rod": rod}).attach("rod", PANDA_READY).with_scene(space.scene)
    poses = PANDA_READY + random.normal(0, 0.1, (20, 8)) * (np.arange(8) < 7)
    poses = random_poses(random, panda, 300) if kind == "itself" else poses
    poses = poses[space.clearance(poses) == 0]
    assert len(poses) >= 8
    rows, deepest = np.arange(len(poses)), space.distances(poses).distance.argmin(axis=1)
    for _ in range(40):
        found = space.distances(poses, 0.001)
        uphill = found.gradient[rows, deepest, :7]
        poses[:, :7] += 0.03 * uphill / (np.linalg.norm(uphill, axis=1, keepdims=True) + 1e-12)
    assert (found.distance[rows, deepest] > 0).all()
