"""Obstacles on known courses: where they are, what is proven among them, and what refuses them."""

import pickle

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation, Slerp

import cspace
import planners
import robots
from cspace import Box, Moving, Space, Sphere
from cspace.testing import assert_valid_path
from robots import Pose, Trajectory
from robots.trajectory.editing import backwards, cut, lasting

A, B = [1.0, 0.5], [-1.0, 0.5]


@pytest.fixture(scope="module")
def two_links():
    return robots.planar([0.3, 0.25], lower=-3, upper=3)


@pytest.fixture(scope="module")
def gated(two_links):
    """A ball is in the way until it has risen, after 2 s."""
    return Space(two_links, {"gate": Moving(Sphere(0.05), {2: (0.2, 0, 0), 2.5: (0.2, 0, 1)})})


@pytest.fixture(scope="module")
def through(gated):
    return planners.plan(gated, A, B)


def test_a_course_is_straight_and_even_between_its_poses_and_still_beyond_them():
    times, turns = [1.0, 2.0, 4.0], Rotation.from_rotvec([(0, 0, 0.3), (1, -1, 0), (0, 2, 1)])
    places = np.array([(0, 0, 0), (1, 0, 0), (1, 2, 3.0)])
    poses = [Pose(place, xyzw=turn.as_quat()) for place, turn in zip(places, turns, strict=True)]
    moving, t = Moving(Box((1, 1, 1)), list(zip(times, poses, strict=True))), np.linspace(0, 5, 41)
    assert moving == Moving(Box((1, 1, 1)), dict(zip(times, poses, strict=True)))
    np.testing.assert_allclose(moving.pose_at(t).position.T, [np.interp(t, times, x) for x in places.T], atol=1e-12)
    np.testing.assert_allclose(moving.pose_at(t).rotation, Slerp(times, turns)(t.clip(1, 4)).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(moving.after(1.7).pose_at(t).matrix, moving.pose_at(t + 1.7).matrix, atol=1e-12)
    assert Moving(moving.shape, moving.after(1.7).motion).at.position == pytest.approx(moving.pose_at(1.7).position)


@pytest.mark.parametrize(
    ("shape", "motion", "words"),
    [
        (Sphere(1), [(0, (0, 0, 0)), (2, (1, 0, 0)), (1, (2, 0, 0))], "out of order: pose 2 is at 1 s, after one at 2"),
        (Sphere(1), {2: (0, 0, 0), 1: (1, 0, 0)}, "out of order"),
        (Sphere(1), [(1, (0, 0, 0)), (1, (1, 0, 0))], "out of order"),
        (Sphere(1), [(0, Pose()), (1, Pose(rpy=(0, 0, np.pi)))], "half a turn"),
        (Sphere(1), [(1.7e9, (0, 0, 0))], "from the plan's start"),
        (Sphere(1), (1, 0), "velocity"),
        (Sphere(1), (np.nan, 0, 0), "velocity"),
        (Sphere(1), [], "one or more timed poses"),
        (cspace.PointCloud(np.eye(3), 0.01), (1, 0, 0), "solid shape"),
        (Moving(Sphere(1), (1, 0, 0)), (1, 0, 0), "solid shape"),
    ],
)
def test_a_bad_course_is_refused(shape, motion, words):
    with pytest.raises(robots.ModelError, match=words):
        Moving(shape, motion)


@pytest.mark.parametrize("past", [0.0205, 0.0195])
@pytest.mark.parametrize("kind", ["bullet", "blade"])
def test_what_passes_between_two_milliseconds_is_seen(two_links, kind, past):
    """The arm stands along x. Each obstacle comes just outside its margin of 20 mm, or just inside, for 20 us."""
    surface = 1 - Space(two_links, {"probe": Sphere(0, at=(0.15, 1, 0))}).clearance([0, 0])
    if kind == "bullet":
        obstacle = Moving(Sphere(0.001, at=(0.15, surface + past + 0.001, -250.25)), (0, 0, 500))
    else:
        turns = [(t, Pose((0.15, surface + past + 0.5, 0), rpy=(roll, 0, 0))) for t, roll in ((0.5, -1), (0.501, 1))]
        obstacle = Moving(cspace.Compound([Sphere(0.001, at=(0, -0.499, 0))]), turns)
    standing = Trajectory.from_samples(two_links.joint_names, [0, 1], [[0, 0], [0, 0]])
    verdict = planners.verify(Space(two_links, {"it": obstacle}, margin=0.02), standing)
    assert bool(verdict) == (past > 0.02)
    assert verdict or verdict.time == pytest.approx(0.5005, abs=1e-4)


def test_verify_agrees_with_still_scenes_at_each_instant(panda):
    start = np.array([0, -0.3, 0, -2.2, 0, 2, 0.8, 0.04])
    load = Box((0.05, 0.2, 0.05), at=panda.fk(start) @ Pose((0, 0, 0.06)))
    space = Space(panda, {"load": load}, margins={"load": 0.02}).attach("load", start)
    motion, random, outcomes = planners.plan(space, start, start + np.eye(8)[0]), np.random.default_rng(0), set()
    corners = np.array([(0, 0, 0), (0.3, 0, 0), (0, 0.05, 0), (0, 0, 0.05)])
    shapes = [Box((0.3, 0.02, 0.05)), cspace.Mesh(corners, [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)])]
    for number in range(10):
        poses = [Pose(random.uniform((0.2, -0.4, 0), (0.9, 0.9, 0.8)), rotvec=random.normal(size=3)) for _ in range(3)]
        moving = space.with_scene({"it": Moving(shapes[number % 2], list(zip((0.1, 0.3, 0.6), poses, strict=True)))})
        verdict = planners.verify(moving, motion)
        times = np.linspace(0, motion.duration if verdict else max(verdict.time - 1e-4, 0), 30)
        assert verdict.time == 0 or all(moving.after(t).is_free(motion.at(t)) for t in times)
        if not verdict:
            assert moving.after(verdict.time).clearance(motion.at(verdict.time)) < 0.0205
        outcomes.add(bool(verdict))
    assert outcomes == {True, False}


def test_an_arm_inside_a_moving_solid_is_not_free(two_links):
    box = np.array(np.meshgrid(*[(-1, 1)] * 3)).reshape(3, -1).T
    shell = Moving(cspace.Mesh(box, ConvexHull(box).simplices, solid=True), (0.01, 0, 0))
    assert planners.verify(Space(two_links, {"shell": shell}), planners.plan(Space(two_links), A, B)).time == 0


def test_allowed_pairs_and_margins_by_name_hold_for_what_moves(two_links, gated):
    direct = planners.plan(Space(two_links), A, B)
    assert planners.verify(gated, direct).violations[0].obstacle == "gate"
    assert planners.verify(Space(two_links, gated.scene, allow=[("link1", "gate")]), direct)
    above = {"ball": Moving(Sphere(0.01, at=(0.2, 0, 0.1)), (0.001, 0, 0))}
    assert planners.verify(Space(two_links, above), direct)
    assert not planners.verify(Space(two_links, above, margins={"ball": 0.1}), direct)


@pytest.mark.parametrize(
    "edit",
    [
        lambda motion: motion.scaled(0.99),
        lambda motion: motion.braking(motion.duration - 0.2, 5),
        lambda motion: motion.then(backwards(motion)),
        lambda motion: cut(motion, 0.1, 1.0),
        lambda motion: lasting(motion, 9.0),
        backwards,
    ],
)
def test_a_change_of_timing_drops_the_proof(through, edit):
    assert through.scaled(1).proof.timing.speed == 2.0
    assert edit(through).proof is None


def test_a_motion_that_is_joined_to_a_timed_one_is_proven_only_by_verify(two_links, gated, through):
    back = planners.plan(Space(two_links), B, A)
    assert through.then(back).proof is None and back.then(through).proof is None
    assert planners.verify(gated, through.then(back)).trajectory.proof.timing


def test_a_timed_proof_and_its_space_survive_a_file_and_a_pickle(gated, through, tmp_path):
    through.save(tmp_path / "motion.json")
    loaded, space = Trajectory.load(tmp_path / "motion.json"), pickle.loads(pickle.dumps(gated))
    assert loaded.proof == through.proof == planners.verify(space, loaded).trajectory.proof
    assert "own timing" in repr(loaded) and loaded.scaled(0.5).proof is None
    still = gated.with_scene({"gate": gated.scene["gate"].shape})
    assert len({one.scene.digest for one in (space, gated.after(1), still)}) == 3


def test_attach_takes_an_obstacle_off_its_course(gated):
    held = gated.attach("gate", A)
    assert not held.scene.moving and not held.release("gate", A).scene.moving


def calls_with_no_clock(space, still):
    path, motion = planners.rrt_connect(still, A, [1.1, 0.5]), planners.plan(still, A, [1.1, 0.5])
    goal = planners.PoseGoal(space.robot.fk(B).position)
    return [
        lambda: space.is_motion_free(A, B),
        lambda: space.rasterize(None, 0.5),
        lambda: still.rasterize(None, 0.5).with_obstacle("gate", space.scene["gate"]),
        lambda: cspace.c_obstacles(space),
        lambda: planners.rrt_connect(space, A, B),
        lambda: planners.rrt(space, A, B),
        lambda: planners.AStar(None, 0.5)(space, A, B),
        lambda: planners.Anytime(1)(space, A, B),
        lambda: planners.Roadmap(space, 10),
        lambda: planners.Roadmap(still, 10)(space, A, B),
        lambda: planners.shorten(space, path),
        lambda: planners.follow(space, path.waypoints),
        lambda: planners.Servo(space, A, rate=50),
        lambda: planners.Servo(still, A, rate=50).update(space),
        lambda: planners.Replanner(space, motion),
        lambda: planners.Replanner(still, motion).update(space),
        lambda: planners.best_base(space, A, [goal], within=Box((0.1, 0.1, 0))),
        lambda: planners.home(space, None, B),
        lambda: planners.coordinate(space, {}),
        lambda: assert_valid_path(space, path),
    ]


def test_whatever_has_no_clock_refuses_a_scene_that_moves(two_links, gated):
    for call in calls_with_no_clock(gated, Space(two_links)):
        with pytest.raises(robots.MotionError, match="'gate' is Moving, and this call has no clock"):
            call()


def test_nothing_else_takes_a_moving_shape_for_a_still_one(two_links, gated):
    moving = gated.scene["gate"]
    for call in (
        lambda: cspace.Compound([moving]),
        lambda: cspace.KeepInside(moving),
        lambda: two_links.with_tool(moving),
    ):
        with pytest.raises(robots.MotionError, match="Moving"):
            call()
    with pytest.raises(cspace.SpaceError, match="no constraint can follow"):
        planners.plan(gated.with_constraint(cspace.PoseRegion(z=(-1, 1), frame="gate")), A, B)
