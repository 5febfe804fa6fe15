"""The pose of one frame in another, against forward kinematics and finite differences."""

import numpy as np
import pytest

import cspace
import robots
from cspace.constraints.anchors import anchor_of
from robots import Pose
from robots._jit.compiler import kernel
from robots.model.chains import derivative_bounds
from robots.model.kinematics import Anchor
from robots.model.robot import kinematics_of

OFFSET = Pose((0.1, -0.2, 0.3), rpy=(0.3, 0.2, 1))


@kernel
def bounds_of(chain, extents, rates, accelerations):
    return derivative_bounds(chain, extents, rates, accelerations)


@pytest.fixture(scope="module")
def cell():
    arms = {"left": robots.load("panda"), "right": robots.load("ur5e", base=(1, 0, 0)).mounted_on(robots.rail(2.0))}
    return robots.combine(arms)


@pytest.mark.parametrize("seed", range(12))
def test_pose_jacobian_and_bounds_agree_with_differences(cell, seed):
    random, step = np.random.default_rng(seed), 1e-4
    link, frame = (Anchor([None, *cell.links][i], OFFSET) for i in random.integers(len(cell.links) + 1, size=2))
    relative = kinematics_of(cell).relative(link, frame)
    q, rate, acceleration = random.normal(size=(3, 200, len(cell.lower))) * (random.random((3, 200, 1)) < 0.8)
    before, now, after = (relative.at(q + rate * t + acceleration * t * t / 2) for t in (-step, 0, step))
    a, b = (cell.fk(q, one.link) @ OFFSET if one.link else OFFSET for one in (frame, link))
    np.testing.assert_allclose(now, np.broadcast_to((a.inverse() @ b).matrix, now.shape), atol=1e-12)
    first, second = (after - before)[:, :3] / (2 * step), (after - 2 * now + before)[:, :3] / step**2
    twist = np.einsum("nij,nj->ni", relative.jacobian(q), rate)
    np.testing.assert_allclose(twist[:, :3], first[..., 3], atol=1e-4)
    np.testing.assert_allclose(np.cross(twist[:, 3:], now[:, :3, 0]), first[..., 0], atol=1e-4)
    sizes = [np.linalg.norm(one[..., column], axis=1) for column in (3, 0) for one in (first, second)]
    bounds = [bounds_of(relative.chain, *np.abs(state)) for state in zip(q, rate, acceleration, strict=True)]
    assert (np.transpose(sizes) <= np.array(bounds) + 1e-4).all()


def test_an_unknown_frame_lists_those_there_are(cell):
    with pytest.raises(cspace.SpaceError, match=r"unknown frame 'tabel' \(did you mean 'table'\?\); the frames are"):
        anchor_of("tabel", cell, {"table": cspace.Sphere(1)}, {})
