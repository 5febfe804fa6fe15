"""Attaching, releasing and changing the scene: each costs what changed, and gives what a fresh start would."""

import cProfile
import pickle
import pstats
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cspace
import robots
from cspace.space import validator_of

READY = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04])


def calls_in(job, *arguments):
    with cProfile.Profile() as profile:
        job(*arguments)
    return pstats.Stats(profile).total_calls


def balls(count):
    places = np.random.default_rng(0).uniform((0.6, -1, 0), (1, 1, 1), (count, 3))
    return {f"ball {number}": cspace.Sphere(0.01, at=at) for number, at in enumerate(places)}


def with_block(panda, count=0, name="block", side=0.03):
    return cspace.Space(panda, balls(count) | {name: cspace.Box((side,) * 3, at=panda.fk(READY))})


def test_a_new_scene_costs_little_more_while_holding(panda):
    def change(space, y):
        space.with_scene({"ball": cspace.Sphere(0.05, at=(1, y, 0))}).is_free(READY)

    empty = with_block(panda)
    holding = empty.attach("block", READY)
    # Other loads, which would push this one's tables out of any cache.
    for number in range(40):
        empty.attach("block", READY + number * 1e-4)
    change(empty, 0), change(holding, 0)
    assert calls_in(change, holding, 0.1) <= 2 * calls_in(change, empty, 0.1)


def test_loads_of_any_name_and_size_share_the_hands_layout(panda):
    first = with_block(panda).attach("block", READY)
    second = with_block(panda, name="cup", side=0.02).attach("cup", READY + 0.001)
    assert validator_of(first).checker.compiled.layout is validator_of(second).checker.compiled.layout
    assert {near.link for near in second.distances(READY, 1.0)} - set(panda.links) == {"cup"}


@pytest.mark.parametrize(
    "edit",
    [
        lambda space: space.attach("block", READY).release("block", READY + 0.01),
        lambda space: space.with_scene(space.scene | {"ball 3": cspace.Sphere(0.02, at=(1, 0, 0))}),
    ],
)
def test_an_edit_does_no_work_in_python_for_the_obstacles_that_stay(panda, edit):
    few, many = with_block(panda, 50), with_block(panda, 500)
    edit(few), edit(many)
    assert calls_in(edit, many) <= 1.1 * calls_in(edit, few)


def test_loads_that_share_memory_keep_their_own_shapes():
    """There are more of them than the room beside the links holds, and two threads add them."""
    arm, post = robots.planar([0.3, 0.25]), cspace.Sphere(0.01, at=(1.0, 0, 0))
    beads = [cspace.Sphere(0.001, at=(0, 0, z)) for z in np.linspace(-0.02, 0.02, 15)]

    def holding(radius):
        load = cspace.Compound([cspace.Sphere(radius), *beads], at=(0.9, 0, 0))
        return cspace.Space(arm, {"post": post, "load": load}).attach("load", (0, 0))

    radii = np.linspace(0.01, 0.05, 150)
    with ThreadPoolExecutor(2) as pool:
        spaces = list(pool.map(holding, radii))
    assert [space.clearance((0, 0)) for space in spaces] == pytest.approx(0.09 - radii, abs=5e-5)


def test_an_edited_scene_is_the_scene_made_afresh(panda):
    random, space = np.random.default_rng(0), with_block(panda, 40)
    kinds = [
        lambda at: cspace.Box((0.02, 0.03, 0.04), at=at),
        lambda at: cspace.PointCloud(np.eye(3) / 20, 0.01, at=at),
        lambda at: cspace.PointCloud(np.empty((0, 3)), 0.01, at=at),
    ]
    for step in range(40):
        scene = space.scene
        for _ in range(random.integers(1, 4)):
            name, shape = f"ball {random.integers(50)}", kinds[random.integers(3)](random.uniform(0.5, 1, 3))
            scene = scene.without(name) if name in scene and random.random() < 0.4 else scene | {name: shape}
        given = (scene, dict(scene), dict(reversed(list(scene.items()))), pickle.loads(pickle.dumps(scene)))[step % 4]
        space, fresh = space.with_scene(given), cspace.Space(panda, dict(given))
        assert list(space.scene.items()) == list(given.items())
        assert validator_of(space).terms == validator_of(fresh).terms
        ours, theirs = (validator_of(one).checker for one in (space, fresh))
        assert ours.obstacle_names == theirs.obstacle_names
        assert ours.model.scene.nodes.tobytes() == theirs.model.scene.nodes.tobytes()


def test_a_pair_that_is_allowed_or_dropped_with_a_scene_changes_the_arm(panda):
    holding = with_block(panda).attach("block", READY, touch=[])
    closed = np.append(READY[:-1], 0.0)
    fingers = [(contact.link, contact.other) for contact in holding.contacts(closed)]
    assert fingers
    assert holding.with_scene({}, allow=fingers).is_free(closed)
    assert not holding.with_scene({}).is_free(closed)
