"""The kernel against its plain twins."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import cspace
import robots
from cspace.collision.continuous.motion_bounds import ACCELERATION, SPEED, SPEED_ROUNDING, SPIN
from cspace.space import validator_of
from robots._jit.lanes import WIDTH
from robots.model.robot import kinematics_of
from tests import twins
from tests.helpers import as_shape
from tests.random_worlds import random_poses, random_world

seeds = st.integers(0, 2**32)
KINDS = "box", "sphere", "cylinder", "capsule", "hull"


def convex_shape(kind, random, centre):
    size, at = random.uniform(0.01, 0.2, 3), robots.Pose(centre, rpy=random.uniform(-3, 3, 3))
    return {
        "box": lambda: cspace.Box(size, at=at),
        "sphere": lambda: cspace.Sphere(size[0] / 2, at=at),
        "cylinder": lambda: cspace.Cylinder(size[0] / 2, size[1], at=at),
        "capsule": lambda: cspace.Capsule(size[0] / 4, size[1], at=at),
        "hull": lambda: as_shape(trimesh.convex.convex_hull(random.normal(size=(14, 3)) * size / 3), at=at),
    }[kind]()


def test_the_twin_of_gjk_gives_closed_forms():
    cube = cspace.Box((1, 1, 1))
    assert twins.gjk_distance(cube, cspace.Box((1, 1, 1), at=(2, 2, 2))) == pytest.approx(3**0.5)
    assert twins.gjk_distance(cube, cspace.Cylinder(0.5, 1, at=(2, 2, 0))) == pytest.approx(1.5 * 2**0.5 - 0.5)
    assert twins.gjk_distance(cube, cspace.Sphere(0.1, at=(0.5, 0.3, 0))) == 0


@pytest.mark.parametrize("held", KINDS)
@pytest.mark.parametrize("other", KINDS)
@settings(max_examples=4)
@given(seeds)
def test_gjk_agrees_with_its_twin_and_never_says_further(held, other, seed):
    random, arm = np.random.default_rng(seed), robots.planar([0.1, 0.1])
    # Both stand well above the arm, so they are always the nearest pair.
    scene = {"load": convex_shape(held, random, (0.2, 0, 2)), "other": convex_shape(other, random, (0.15, 0.1, 2))}
    space = cspace.Space(arm, scene).attach("load", (0, 0))
    for q in random.uniform(-2, 2, (4, 2)):
        load = space.held["load"]
        expected = twins.gjk_distance(load.moved(arm.fk(q) @ load.at), scene["other"])
        assert 0.9999 * expected - 2e-5 <= space.clearance(q, "other") <= expected + 2e-6


def swept_bounds(seed, folder):
    """A space, a random cubic, and for each link the twin's bounds along it and the kernel's."""
    random, space, _ = random_world(seed, folder)
    robot, checker = space.robot, validator_of(space).checker
    cubic = np.vstack([random_poses(random, robot, 1), random.normal(size=(3, len(robot.lower))) / 30])
    speeds, accelerations = np.abs(cubic).T @ (0, 1, 2, 3), np.abs(cubic).T @ (0, 0, 2, 6)
    checker.first_block(cubic[None], speeds[None])
    compiled, kinematics, found = checker.compiled, kinematics_of(robot), {}
    for part, link in enumerate(compiled.part_names):
        lineage = np.array(kinematics.lineage(kinematics.mounts[link][0]), int) - 1
        bodies, (block, lane) = compiled.arm.bodies[lineage], divmod(part, WIDTH)
        lipschitz = compiled.arm.lipschitz[block * len(kinematics.bodies) + lineage, lane]
        turning = np.abs(bodies["multiplier"]) * (bodies["prismatic"] == 0)
        plain = twins.motion_bounds(lipschitz, turning, speeds[bodies["source"]], accelerations[bodies["source"]])
        found[link] = plain, compiled.memory.workspace.bounds[3 * block + np.array([SPEED, ACCELERATION, SPIN]), lane]
    return robot, cubic, found


@settings(max_examples=10)
@given(seeds)
def test_the_bounds_of_a_sweep_agree_with_their_twin_and_are_never_less(tmp_path_factory, seed):
    for plain, kernel in swept_bounds(seed, tmp_path_factory.mktemp("world"))[2].values():
        assert (kernel >= plain).all()
        np.testing.assert_allclose(kernel, plain, rtol=3 * (SPEED_ROUNDING - 1), atol=1e-11)


@settings(max_examples=10)
@given(seeds)
def test_no_point_passes_the_twins_bounds(tmp_path_factory, seed):
    robot, cubic, found = swept_bounds(seed, tmp_path_factory.mktemp("world"))
    t, step = np.linspace(0, 1, 101, retstep=True)
    poses = np.vander(t, 4, increasing=True) @ cubic
    inside = ((robot.lower <= poses) & (poses <= robot.upper)).all(axis=1)
    for link, ((speed, acceleration, _), _) in found.items():
        for shape in robot.links[link]:
            point = shape.at @ (shape.vertices[0] if isinstance(shape, robots.Mesh) else np.zeros(3))
            track = robot.fk(poses[: inside.argmin() if not inside.all() else None], link) @ point
            for order, bound in ((1, speed), (2, acceleration)):
                assert (np.linalg.norm(np.diff(track, order, axis=0), axis=1) / step**order <= bound + 1e-7).all()
