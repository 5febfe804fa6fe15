"""Held objects, resting contact, and leaving a bad start."""

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.problems.wall import SCENE, START
from tests.helpers import MAKERS_SO101, as_shape, collision, open_bin, slider

READY = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04])
TABLE = {"table": cspace.Box((3, 3, 0.02), at=(0, 0, -0.01))}


@pytest.fixture(scope="module")
def crane(tmp_path_factory):
    return slider(tmp_path_factory.mktemp("crane"), collision('<sphere radius="0.02"/>'))


def test_a_panda_takes_a_rod_round_what_its_bare_hand_passes(panda):
    start, goal = (READY + np.eye(8)[0] * turn for turn in (-0.8, 0.8))
    below = panda.fk(READY).position - (0, 0, 0.12)
    space = cspace.Space(panda, {"post": cspace.Box((0.3, 0.04, 0.3), at=below - (0, 0, 0.15))})
    rod = cspace.Cylinder(0.01, 0.2, at=panda.fk(start) @ robots.Pose((0, 0, 0.08)))
    holding = space.with_scene(space.scene | {"rod": rod}).attach("rod", start)
    assert space.is_motion_free(start, goal)
    assert not holding.is_motion_free(start, goal)
    assert holding.contacts(READY) == [cspace.Contact("rod", "post", 0.0)]
    for q in planners.plan(holding, start, goal).sample(100)[1]:
        axis = panda.fk(q) @ np.linspace((0, 0, -0.02), (0, 0, 0.18), 50)
        outside = np.maximum(np.abs(axis - space.scene["post"].at.position) - (0.15, 0.02, 0.15), 0)
        assert np.linalg.norm(outside[3:-3], axis=1).min() >= 0.015
    released = holding.release("rod", goal)
    np.testing.assert_allclose(released.scene["rod"].at.position, panda.fk(goal) @ (0, 0, 0.08), atol=1e-12)
    assert (list(holding.held), list(released.held), "rod" in holding.scene) == (["rod"], [], False)


def test_a_held_object_is_checked_against_the_arm(panda):
    plank = cspace.Box((0.8, 0.03, 0.01), at=panda.fk(READY))
    holding = cspace.Space(panda, {"plank": plank}).attach("plank", READY)
    assert {contact.link for contact in holding.contacts(READY)} == {"plank"}
    assert not any("finger" in contact.other for contact in holding.contacts(READY))


@pytest.mark.parametrize("thick", [False, True])
def test_a_panda_reaches_into_a_concave_bin(panda, thick):
    import trimesh

    inside = np.array([0, 0.35, 0, -2.2, 0, 2.55, 0.785, 0.04])
    profile = [[0, -0.11], [0.2, -0.11], [0.2, 0.1], [0.19, 0.1], [0.19, -0.1], [0, -0.1]]
    mesh = trimesh.creation.revolve(profile, sections=12) if thick else open_bin((0.36, 0.36, 0.2))
    space = cspace.Space(panda, {"bin": as_shape(mesh, at=panda.fk(inside).position + (0, 0, 0.06))})
    start = inside + np.eye(8)[0] * 1.2
    assert not space.is_motion_free(start, inside)
    assert space.clearance(planners.plan(space, start, inside).sample(200)[1]).min() >= 0.00499


@pytest.mark.parametrize("sunk", [0, 0.001])
def test_a_resting_object_is_lifted_and_set_down(crane, sunk):
    start, goal = np.array([-0.5, 0, 0.06]), np.array([0.5, 0.2, 0.06])
    cube = cspace.Box((0.05, 0.05, 0.05), at=(-0.5, 0, 0.025 - sunk))
    space = cspace.Space(crane, TABLE | {"cube": cube}).attach("cube", start)
    trajectory = planners.plan(space, start, goal)
    up, down = trajectory.proof.exemptions
    assert up.pairs == down.pairs == (("cube", "table"),)
    t, q, _, _ = trajectory.sample(2000)
    height = q[:, 2] - 0.06 - sunk
    assert (np.diff(height[t <= up.end]) >= 0).all()
    assert (np.diff(height[t >= down.start]) <= 0).all()
    assert height[(t >= up.end) & (t <= down.start)].min() >= 0.005
    assert np.abs(q[t <= up.end, :2] - start[:2]).max() < 1e-6
    assert q[-1].tolist() == goal.tolist()


def test_a_resting_object_still_cannot_pass_through_its_table(crane):
    start = [0, 0, 0.06]
    space = cspace.Space(crane, TABLE | {"cube": cspace.Box((0.05, 0.05, 0.05), at=(0, 0, 0.025))}).attach(
        "cube", start
    )
    with pytest.raises(planners.PlanningError, match="the goal is in collision: 'cube' touches 'table'"):
        planners.plan(space, start, [0.5, 0, 0.055])
    q = planners.plan(space, start, [0, 0, -0.3]).sample(500)[1]
    level = np.abs(q[:, 2] - 0.02) < 0.035
    assert (np.abs(q[level, :2]).max(axis=1) > 1.5).all()


def test_an_so101_lifts_a_cube_from_the_table(so101):
    grasp = np.array([0, 0.2, 0.3, 1.07, 0, 0.13])
    tip = so101.fk(grasp) @ (-0.0155, 0, 0)
    table = cspace.Box((0.2, 1, 0.02), at=(tip[0], 0, tip[2] - 0.0225))
    space = cspace.Space(so101, {"table": table, "cube": cspace.Box((0.025,) * 3, at=tip)}).attach("cube", grasp)
    trajectory = planners.plan(space, grasp, {"shoulder_pan": 0.3})
    assert len(trajectory.proof.exemptions) == 2
    assert so101.fk(trajectory.sample(500)[1]).position[:, 2].min() >= so101.fk(grasp).position[2] - 1e-5


@pytest.mark.parametrize("source", ["so101", MAKERS_SO101], ids=["bundled", "makers"])
def test_a_folded_so101_leaves_its_rest_pose_on_request(source):
    arm = robots.load(source, max_acceleration=5)
    space, folded = cspace.Space(arm, SCENE), np.radians([0, -110, 96, 60, 0, 0])
    with pytest.raises(planners.PlanningError, match="recover=True"):
        planners.plan(space, folded, START)
    trajectory = planners.plan(space, folded, START, recover=True)
    (stretch,) = trajectory.proof.exemptions
    t, q, _, _ = trajectory.sample(300)
    assert stretch.pairs
    assert (stretch.start, q[0].tolist()) == (0, folded.tolist())
    assert np.abs(trajectory.at(stretch.end) - folded).max() < 0.5
    assert space.is_free(q[t >= stretch.end]).all()
    assert (np.diff(np.maximum(arm.lower - q, 0), axis=0) <= 1e-12).all()
    assert all(
        (c.link, c.other) in stretch.pairs
        for pose in q[t < stretch.end]
        for c in space.contacts(pose)
        if not c.distance
    )


def test_recovery_backs_out_the_shallow_way(crane):
    space = cspace.Space(crane, {"sheet": cspace.Box((9, 9, 0.002))})
    assert planners.plan(space, [0, 0, 0.01], [1, 0, 1], recover=True).sample(500)[1][:, 2].min() == 0.01
    assert not planners.plan(space, [0, 0, 0.5], [1, 0, 1], recover=True).proof.exemptions
    with pytest.raises(planners.PlanningError, match="no short move"):
        planners.plan(space.with_scene({"block": cspace.Box((1, 1, 1))}), [0, 0, 0], [1, 0, 1], recover=True)


def test_the_robots_own_points_are_filtered_from_a_cloud(crane):
    points = np.random.default_rng(0).uniform(-0.1, 0.1, (3000, 3))
    # Nothing here leads from beyond the band into it.
    points = points[np.abs(np.linalg.norm(points - (0, 0, 0.05), axis=1) - 0.065) > 0.02]
    cloud = cspace.PointCloud(points, 0.005, at=(1, 0, 0))
    kept = cspace.Space(crane).without_robot(cloud, [1, 0, 0.05], within=0.03)
    distances = np.linalg.norm(points - (0, 0, 0.05), axis=1)
    assert np.array_equal(kept.points, points[distances > 0.055 + 2e-5])
    assert kept.at == cloud.at


def test_a_planner_may_not_open_the_jaws_on_what_they_hold(so101):
    start = np.array([0, 0.2, 0.3, 1.07, 0, 0.13])
    cube = cspace.Box((0.025,) * 3, at=so101.fk(start) @ (-0.0155, 0, 0))

    def opening(_, start, goals, **__):
        return cspace.JointPath([start, start + 0.3 * np.eye(6)[5], goals[0]])

    with pytest.raises(planners.PlanningError, match="'gripper', which must stay"):
        planners.plan(
            cspace.Space(so101, {"cube": cube}).attach("cube", start), start, {"shoulder_pan": 1}, planner=opening
        )
