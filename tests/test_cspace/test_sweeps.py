"""A sweep's long steps, held against the least distance along the same curve, found by dense sampling."""

import warnings

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

import cspace
import robots
from benchmarks.oracle import example_robots
from cspace.collision.bvh.fitting import fit
from cspace.collision.model.tables import BOUNDING_HULL, HULL, NO_OBSTACLE
from cspace.space import validator_of
from cspace.validation.sweeps import is_free
from robots.trajectory import polynomials
from robots.trajectory.trajectory import from_pieces
from tests.helpers import as_shape, warped_ring
from tests.random_worlds import random_poses, random_world

seeds = st.integers(0, 2**32)
SHARES = np.linspace(0, 1, 600)


def random_curve(random, space):
    """A Bezier curve of degree 1 to 5, so within the limits, whose samples touch nothing; or None."""
    robot = space.robot
    for _ in range(40):
        points = random_poses(random, robot, random.choice([2, 2, 3, 6]))
        points = points[0] + (points - points[0]) * random.choice([1, 0.3, 0.05])
        to_points = polynomials.control_points(np.eye(len(points))[None], np.ones(1))[0]
        curve = from_pieces(robot.joint_names, np.array([0, 1.0]), np.linalg.solve(to_points, points)[None], points[-1])
        if space.is_free(curve.at(SHARES)).all():
            return curve
    return None


def least_distance(space, curve, own):
    checker = validator_of(space).checker
    checks = checker.checks[(checker.checks[:, 1] == NO_OBSTACLE) == own]
    if not len(checks):
        return np.inf

    def distances(t):
        return checker.distances(curve.at(t), checks, np.zeros(len(checks), int))[0]

    return distances(SHARES[distances(SHARES).argmin()] + np.linspace(-SHARES[1], SHARES[1], 33)).min()


@pytest.mark.parametrize(("own", "examples"), [(False, 50), (True, 40)])
def test_a_margin_just_over_the_least_distance_blocks_and_just_under_passes(tmp_path_factory, own, examples):
    verdicts = []

    @settings(max_examples=examples)
    @given(seeds)
    def check(seed):
        random, space, _ = random_world(seed, tmp_path_factory.mktemp("world"))
        robot, scene = space.robot, {} if own else space.scene
        for _ in range(1 if own else 4):
            bare = cspace.Space(robot, scene, margin=0)
            curve = random_curve(random, bare)
            least = least_distance(bare, curve, own) if curve else np.inf
            # Distances are understated by up to 0.01%.
            for margin, free in ((least * 1.0001 + 2e-5, False), (least - 0.0012, True)) if 0.002 < least < 2 else ():
                tight = cspace.Space(
                    robot, scene, margin=0, self_margin=margin * own, margins=dict.fromkeys(scene, margin)
                )
                verdicts.append(free)
                assert (
                    is_free(validator_of(tight).checker, curve)
                    == is_free(validator_of(tight).checker.certifying, curve)
                    == free
                )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robots.ModelWarning)
        check()
    assert len(verdicts) > examples / 2


def test_a_curve_that_is_not_finite_is_not_free(planar_space):
    assert (
        validator_of(planar_space).checker.first_block(np.array([[[1, 0], [np.nan, 0]]]), np.ones((1, 2))).position == 0
    )


@pytest.mark.parametrize("name", ["so101", "panda", "ur5e", "ur_description/urdf/ur5_robot.urdf"])
def test_links_meet_only_in_their_zones(name):
    robot = robots.load(example_robots() / name if name.endswith(".urdf") else name)
    space, random = cspace.Space(robot), np.random.default_rng(0)
    poses = random_poses(random, robot, 4000)
    for q in poses[~space.is_free(poses)][:400]:
        still = np.array([[q, np.zeros(len(q))]])
        assert validator_of(space).checker.first_block(still, still[:, 1]) is not None


@pytest.mark.parametrize(
    "mesh",
    [
        warped_ring(0.3),
        trimesh.creation.torus(0.2, 0.03),
        trimesh.creation.icosphere(3, 0.1),
        trimesh.creation.annulus(0.1, 0.2, 1e-4),
    ],
)
def test_each_wrap_holds_all_that_is_under_it(mesh):
    directions = np.random.default_rng(0).normal(size=(3, 3000))
    directions /= np.linalg.norm(directions, axis=0)
    trees = fit(as_shape(mesh))
    assert any((tree.nodes["kind"] == BOUNDING_HULL).any() for tree in trees)

    def under(tree, index):
        node = tree.nodes[index]
        corners = tree.vertices[node["first_corner"] :][: node["corner_count"]]
        if node["kind"] == HULL:
            return corners
        points = np.concatenate([under(tree, node["first"] + child) for child in range(node["count"])])
        if node["kind"] == BOUNDING_HULL:
            normals = np.hstack(
                [directions, ConvexHull(np.tile(corners, (2, 1)), qhull_options="QJ").equations[:, :3].T]
            )
            assert ((points @ normals).max(axis=0) <= (corners @ normals).max(axis=0) + node["pad"] + 1e-7).all()
            assert np.linalg.norm(points - node["centre"], axis=1).max() <= node["radius"] + 1e-7
            assert (np.abs((points - node["centre"]) @ node["axes"].T) <= node["half"] + node["pad"] + 1e-7).all()
        return points

    for tree in trees:
        under(tree, 0)
