"""Margins by obstacle, link, group and pair; and scenes in the wrong unit."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cspace
import planners
import robots
from cspace.space import validator_of
from tests.random_worlds import random_poses, random_world

# At zero, the post is 20 mm from link2, and the peg 20 mm from link1.
SCENE = {"post": cspace.Sphere(0.01, at=(0.45, 0.04, 0)), "peg": cspace.Sphere(0.01, at=(0.1, -0.04, 0))}


@pytest.fixture(scope="module")
def arm():
    return robots.planar([0.3, 0.25], lower=-3, upper=3)


@pytest.mark.parametrize(
    ("margin", "margins", "close"),
    [
        (0.005, {"post": 0.021}, ["post"]),
        (0.005, {"post": 0.019}, []),
        (0.03, {"post": 0.019}, ["peg"]),
        (0.005, {"link1": 0.021}, ["peg"]),
        (0.005, {"arm": 0.021, "link1": 0.001}, ["post"]),
        (0.005, {"link2": 0.021, "post": 0.001}, ["post"]),
        (0.005, {"link2": 0.021, ("post", "link2"): 0.001}, []),
        (0.005, {("link1", "post"): 0.15}, ["post"]),
    ],
)
def test_which_margin_counts(arm, margin, margins, close):
    space = pickle.loads(pickle.dumps(cspace.Space(arm, SCENE, margin=margin, margins=margins)))
    assert [contact.other for contact in space.contacts([0, 0])] == close
    assert space.is_free([0, 0]) == space.is_motion_free([0, 0], [0, -0.1]) == (not close)
    assert space.rasterize(["joint2"], 3.0).blocked[1] == bool(close)


@pytest.mark.filterwarnings("ignore::robots.ModelWarning")
@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_every_pair_keeps_its_own_margin_along_a_motion(tmp_path_factory, seed):
    random, plain, _ = random_world(seed, tmp_path_factory.mktemp("world"))
    checker = validator_of(plain).checker
    pairs = list(map(checker.names, checker.checks))
    wanted = random.choice([0, 0.004, 0.03], len(pairs))
    space = cspace.Space(plain.robot, plain.scene, margin=0.01, margins=dict(zip(pairs, wanted.tolist(), strict=True)))

    def spare(poses):
        distances = checker.distances(poses, checker.checks, np.arange(len(pairs)))
        return np.where(distances > 0, distances - wanted[:, None], -1).min(axis=0, initial=1)

    poses = random_poses(random, space.robot, 60)
    free = space.is_free(poses)
    assert (spare(poses[free]) > -1e-5).all() and (spare(poses[~free]) < 1e-3).all()
    for start, end in zip(poses[free][:4], poses[free][4:], strict=False):
        if space.is_motion_free(start, end):
            assert spare(np.linspace(start, end, 100)).min() > -1e-5


def test_two_arms_keep_a_margin_between_them_and_from_each_others_load(arm):
    cell = robots.combine({"a": arm, "b": robots.planar([0.3, 0.25], lower=-3, upper=3, base=(0, 0.1, 0))})
    assert cspace.Space(cell, margins={("a", "b"): 0.079}).is_free([0] * 4)
    assert not cspace.Space(cell, margins={("a", "b"): 0.081}).is_free([0] * 4)
    space = cspace.Space(cell, {"load": cspace.Sphere(0.03, at=(0.55, 0, 0))}, margins={("a", "b"): 0.07})
    assert [(c.link, c.other) for c in space.attach("load", [0] * 4).contacts([0] * 4)] == [("load", "b/link2")]


def test_a_proof_names_its_margins_and_states_the_least(arm):
    near, far = (cspace.Space(arm, {"post": SCENE["post"]}, margins={"post": margin}) for margin in (0.001, 0.05))
    motion = planners.plan(near, [1, 0], [-1, 0])
    assert motion.proof.margin == 0.001 and planners.verify(near, motion) and not planners.verify(far, motion)
    careful = planners.plan(far, [1, 0], [-1, 0])
    assert careful.proof.scene != motion.proof.scene and far.clearance(careful.sample(200)[1]).min() >= 0.05


def test_a_margin_outlives_its_obstacle(arm):
    space = cspace.Space(arm, SCENE, margins={"post": 0.05})
    assert not space.with_scene({}).with_scene(SCENE).is_free([0, 0])


@pytest.mark.parametrize(
    ("margins", "message"),
    [
        ({"psot": 0.1}, "did you mean 'post'"),
        ({"post": -1}, "the margin of 'post' must be"),
        ({("post",): 0.1}, "a name or a pair of names"),
        ({("post", "link1"): 0.1, ("link1", "post"): 0.2}, "twice"),
        (0.1, "margins maps names"),
        ({"tool": 0.1}, "no collision geometry; the links there are 'link2'"),
        ({("link1", "link2"): 0.1}, "never checked against each other: adjacent"),
    ],
)
def test_mistakes(arm, margins, message):
    with pytest.raises(cspace.SpaceError, match=message):
        cspace.Space(arm, SCENE, margins=margins)


@pytest.mark.parametrize(
    "shape",
    [
        cspace.Box((20, 200, 160), at=(260, 0, 80)),
        cspace.Box((0.02, 0.2, 0.16), at=(260, 0, 80)),
        cspace.PointCloud([(300, 0, 0), (350, 20, 10)], 0.01),
    ],
    ids=repr,
)
def test_a_scene_in_millimetres_is_refused(arm, shape):
    for make in (lambda scene: cspace.Space(arm, scene), cspace.Space(arm).with_scene):
        with pytest.raises(cspace.SpaceError, match=r"'wall'.*millimetres"):
            make({"wall": shape})


def test_a_huge_obstacle_within_reach_warns(arm):
    with pytest.warns(robots.ModelWarning, match="'table'.*millimetres"):
        cspace.Space(arm, {"table": cspace.Box((1200, 1200, 40), at=(200, 0, -20))})


def test_a_large_hall_does_not_warn(arm):
    hall = {"ground": cspace.Box((200, 200, 1), at=(0, 0, -0.6)), "rack": cspace.Box((8, 1, 4), at=(0, 12, 2))}
    assert cspace.Space(arm, hall).is_free([0, 0])


def test_an_obstacle_cannot_take_a_groups_name_and_margin(arm):
    with pytest.raises(cspace.SpaceError, match="both a group and an obstacle"):
        cspace.Space(arm, margins={"arm": 0.1}).with_scene({"arm": SCENE["post"]})


def test_a_groups_margin_covers_its_base_and_all_that_is_added_to_it(arm):
    plinth, peg = cspace.Box((0.4, 0.4, 0.05), at=(0, 0, -0.2)), {"peg": cspace.Sphere(0.01, at=(-0.23, 0, -0.2))}
    riding = arm.with_tool(plinth, link="base").mounted_on(robots.rail(1))
    assert cspace.Space(riding, peg).is_free([0] * 3) and not cspace.Space(riding, peg, margins={"arm": 0.03}).is_free(
        [0] * 3
    )
    cell = robots.combine({"a": arm, "b": robots.planar([0.3], base=(0, 1, 0))})
    cell = cell.with_tool(cspace.Sphere(0.01, at=(0.1, -0.96, 0)), link="b/base")
    assert cspace.Space(cell).is_free([0] * 3) and not cspace.Space(cell, margins={("a", "b"): 0.03}).is_free([0] * 3)
