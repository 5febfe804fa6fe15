"""Pairs of links are skipped only where they cannot meet."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cspace
import robots
from cspace.space import validator_of
from robots.model.pairs import APART
from robots.model.robot import kinematics_of
from tests.helpers import collision, joint, link, write_urdf
from tests.random_worlds import random_poses, random_world


@given(st.integers(0, 2**32))
def test_seen_from_any_link_no_point_moves_faster_than_its_constants(tmp_path_factory, seed):
    random, space, _ = random_world(seed, tmp_path_factory.mktemp("world"))
    robot, compiled = space.robot, validator_of(space).checker.compiled
    kinematics, poses = kinematics_of(robot), random_poses(random, robot, 50)
    rows = dict(zip(compiled.part_names, compiled.constants_about_each_joint(robot), strict=True))
    nudged = poses + 1e-6 * np.eye(poses.shape[1] + 1, poses.shape[1], -1)[:, None]
    frames = {name: robot.fk(nudged.reshape(-1, poses.shape[1]), name).matrix for name in rows}
    for name, other in itertools.permutations(rows, 2):
        own, others = (set(kinematics.lineage(kinematics.mounts[each][0])) for each in (name, other))
        rates = np.zeros(poses.shape[1])
        for body in own ^ others:
            rates[kinematics.bodies[body - 1].source] += rows[name][body - 1]
        for shape in robot.links[name]:
            point = shape.at @ (shape.vertices[0] if isinstance(shape, robots.Mesh) else np.zeros(3))
            seen = (np.linalg.inv(frames[other]) @ frames[name] @ [*point, 1]).reshape(len(nudged), -1, 4)
            assert (np.linalg.norm(seen[1:] - seen[0], axis=2).max(axis=1) <= (rates * 1.0001 + 1e-5) * 1e-6).all()


def beads(folder, angle, height):
    """A 1 mm bead on the base, and one on a 1 m arm. At a height of zero they coincide only at (angle, 0)."""
    bead, turn = '<sphere radius="0.001"/>', {"limits": (-3, 3)}
    urdf = write_urdf(
        folder,
        link("base", collision(bead, (0.08 * np.cos(angle), 0.08 * np.sin(angle), height))),
        link("shoulder", collision(bead, (0, 0, 0.5))),
        link("arm", collision(bead, (0.03, 0, 0)), collision(bead, (1, 0, 0))),
        joint("pan", "base", "shoulder", **turn),
        joint("lift", "shoulder", "arm", xyz=(0.05, 0, 0), **turn),
    )
    return cspace.Space(robots.load(urdf, base=robots.Pose((3, -2, 1), rpy=(1, 2, 3))), self_margin=0)


@pytest.mark.parametrize("angle", np.linspace(-2.9, 2.9, 7))
def test_a_touch_that_no_sample_sees_is_still_checked(tmp_path, angle):
    space = beads(tmp_path, angle, height=0.0019)
    assert not space.is_free([angle, 0])
    assert not space.is_motion_free([angle - 0.05, 0], [angle + 0.05, 0])
    assert space.is_motion_free([angle - 0.05, 1], [angle + 0.05, 1])


def test_a_long_arm_that_passes_close_to_its_base_is_proven_apart(tmp_path):
    assert beads(tmp_path, 1.0, height=0.0026).ignored_pairs["base", "arm"] == APART


def test_a_long_chain_of_slides_is_bounded_at_once(tmp_path):
    links = [link(f"l{i}", collision('<box size=".01 .01 .01"/>', (0, i / 10, 0))) for i in range(41)]
    slides = [joint(f"j{i}", f"l{i}", f"l{i + 1}", "prismatic", limits=(0, 0.01)) for i in range(40)]
    space = cspace.Space(robots.load(write_urdf(tmp_path, *links, *slides)), {"b": cspace.Sphere(0.01, at=(0, 4, 0.4))})
    assert space.is_free([np.zeros(40), np.full(40, 0.01)]).tolist() == [True, False]
