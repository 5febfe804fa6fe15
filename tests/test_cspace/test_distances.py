"""Distances against coal, their gradients against finite differences, and stacks of motions."""

import numpy as np
import pinocchio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cspace
from tests.helpers import PANDA_READY
from tests.random_worlds import random_poses, random_world


@given(st.integers(0, 10**6))
def test_distances_agree_with_coal_and_gradients_with_differences(tmp_path_factory, seed):
    random, space, oracle = random_world(seed, tmp_path_factory.mktemp("world"))
    robot, q = space.robot, random_poses(random, space.robot, 1)[0]
    found = {frozenset((one.link, one.other)): one for one in space.distances(q, within=np.inf)}
    pinocchio.computeDistances(oracle.model, oracle.data, oracle.geometry, oracle.state, oracle.configuration(q))
    expected = {}
    for (a, b), result in zip(oracle.pairs, oracle.state.distanceResults, strict=True):
        pair = frozenset((oracle.names[a], oracle.names[b]))
        expected[pair] = min(max(result.min_distance, 0), expected.get(pair, np.inf))
    steps = 4e-4 * np.eye(len(q))
    nearby = [
        {frozenset((d.link, d.other)): d.distance for d in space.distances(p, np.inf)}
        for p in [*(q + steps), *(q - steps)]
    ]
    for pair in expected.keys() & found.keys():
        # coal does not see one mesh inside another, and a nearly convex mesh counts as its hull.
        if (one := found[pair]).distance <= 0:
            assert space.clearance(q) == 0
            continue
        assert -3.1e-4 < one.distance - expected[pair] < 2e-5
        assert np.linalg.norm(one.point - one.other_point) == pytest.approx(one.distance, abs=1e-5)
        lever = np.linalg.norm(one.point - robot.fk(q, one.link).position)
        assert lever < 0.6
        ahead, behind = (np.reshape([others[pair] for others in nearby], (2, -1)) - one.distance) / [[4e-4], [-4e-4]]
        if one.distance > 0.01:
            assert (np.minimum(ahead, behind) - 6e-3 < one.gradient).all()
            assert (one.gradient < np.maximum(ahead, behind) + 6e-3).all()


def test_nearest_points_of_a_ball_and_a_box_in_closed_form(ball_space):
    space = ball_space.with_scene({"slab": cspace.Box((4, 0.2, 1), at=(0, 1.1, 0))})
    (one,) = space.distances([0.5], within=1)
    assert (one.link, one.other, one.distance) == ("arm", "slab", pytest.approx(0.998 - np.sin(0.5), abs=1e-6))
    np.testing.assert_allclose(
        [one.point, one.other_point], [(np.cos(0.5), np.sin(0.5) + 0.002, 0), (np.cos(0.5), 1, 0)], atol=1e-6
    )
    np.testing.assert_allclose(one.gradient, [-np.cos(0.5)], atol=1e-6)
    assert space.distances([0.5], within=0.5) == []
    (sunk,) = space.distances([1.6])
    assert sunk.distance == pytest.approx(0.998 - np.sin(1.6), abs=1e-6) and sunk.distance < 0
    np.testing.assert_allclose(
        [sunk.point, sunk.other_point], [(np.cos(1.6), np.sin(1.6) + 0.002, 0), (np.cos(1.6), 1, 0)], atol=1e-6
    )
    np.testing.assert_allclose(sunk.gradient, [-np.cos(1.6)], atol=1e-6)


def test_each_point_of_two_links_lies_on_its_own_link(panda):
    q = PANDA_READY + np.array([0, 0.5, 0, -0.5, 0, -0.8, 0, 0])
    found = cspace.Space(panda).distances(q, within=0.3)
    assert len(found) > 5 and np.diff([one.distance for one in found]).min() >= 0
    for one in found:
        for name, point in ((one.link, one.point), (one.other, one.other_point)):
            shapes = [shape.moved(panda.fk(q, name) @ shape.at) for shape in panda.links[name]]
            assert not len(cspace.PointCloud([point], 0).without(shapes, within=4e-4).points)


def test_a_stack_of_motions_gets_the_answers_that_each_would(wall):
    starts, ends = random_poses(np.random.default_rng(0), wall.robot, 400).reshape(2, 200, -1)
    ends[0, 0] = wall.robot.upper[0] + 5e-4
    each = [
        cspace.space.validator_of(wall).first_block_on(np.array(pair)) is None
        for pair in zip(starts, ends, strict=True)
    ]
    assert wall.is_motion_free(starts, ends).tolist() == [False, *each[1:]]
    assert 10 < sum(each) < 190
    assert wall.is_motion_free(starts[1], ends).tolist() == [wall.is_motion_free(starts[1], end) for end in ends]
    with pytest.raises(cspace.SpaceError, match="200 starts and 3 ends"):
        wall.is_motion_free(starts, ends[:3])
