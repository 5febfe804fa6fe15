"""Each kind of constraint says in Python what the kernel finds."""

import pickle

import numpy as np
import pytest

import cspace
import robots
from cspace.constraints.constraint import first_fault
from cspace.space import changed, settings_without, validator_of, with_torque
from cspace.validation.explanations import explain_pose


@pytest.fixture(scope="module")
def spaces():
    bare = cspace.Space(robots.load("ur5e"))
    return bare, with_torque(bare.with_cone((0, 0, -1), 1.5), 0.2)


def test_a_pose_is_free_just_where_every_gap_is_open(spaces):
    bare, space = spaces
    poses = np.random.default_rng(0).uniform(-3, 3, (600, 6))
    poses, constraints = poses[bare.is_free(poses)], validator_of(space).constraints
    gaps, free = np.array([one.gaps(space.robot, poses) for one in constraints]), space.is_free(poses)
    assert (gaps < 0).any(axis=1).tolist() == [True, True] and free.any()
    assert (gaps[:, free] > 0).all()
    assert (gaps[:, ~free] <= [[one.reserve] for one in constraints]).any(axis=0).all()
    assert {explain_pose(space, q).kind for q in poses[~free]} == {"cone", "effort"}
    assert not any(first_fault(constraints, space.robot, q) for q in poses[(gaps > 0.01).all(axis=0)])


def test_each_can_be_dropped_alone_and_only_a_stated_one_is_in_the_digest(spaces):
    space = pickle.loads(pickle.dumps(spaces[1]))
    cone, gravity = validator_of(space).constraints
    no_cone, no_gravity = (validator_of(changed(space, **settings_without(space, one))) for one in (cone, gravity))
    assert [type(one) for one in no_cone.constraints] == [type(gravity)]
    assert no_gravity.constraints == (cone,)
    assert no_cone.terms == validator_of(spaces[0]).terms != no_gravity.terms == validator_of(spaces[1]).terms
