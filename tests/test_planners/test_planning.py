import _thread
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import lil_array
from scipy.sparse.csgraph import dijkstra

import cspace
import planners
import robots
from planners.problems.wall import GOAL, JOINTS, RESOLUTION, SCENE, START
from tests.helpers import MAKERS_SO101, collision, joint, link, slider, write_urdf
from tests.random_worlds import oracle_of

GRID = planners.AStar(None, 0.05)


@pytest.mark.parametrize("source", ["so101", MAKERS_SO101], ids=["bundled", "makers"])
@pytest.mark.parametrize("planner", [planners.rrt_connect, planners.AStar(JOINTS, RESOLUTION)], ids=["rrt", "astar"])
def test_the_arm_goes_over_the_wall(source, planner):
    space = cspace.Space(robots.load(source, max_velocity=2, max_acceleration=5), SCENE)
    trajectory = planners.plan(space, START, GOAL, planner=planner)
    _, q, speeds, accelerations = trajectory.sample(40)
    assert (q[0] == START).all()
    assert (q[-1] == GOAL).all()
    assert not q[:, -1].any(), "the gripper moved"
    assert np.abs(speeds).max() <= 2 + 1e-9
    assert np.abs(accelerations).max() <= 5 + 1e-9
    assert (trajectory.proof.margin, trajectory.proof.robot) == (
        0.015 if source == "so101" else 0.005,
        space.robot.digest,
    )
    oracle = oracle_of(MAKERS_SO101, space)
    for scene, own in (oracle.distances(pose, 0.006) for pose in q[::3]):
        assert scene >= 0.005
        assert own > 0


def test_results_depend_on_the_seed_alone(wall):
    first = planners.rrt_connect(wall, START, GOAL, seed=3).waypoints
    other = planners.rrt_connect(wall, START, GOAL, seed=4).waypoints
    assert np.array_equal(planners.rrt_connect(wall, START, GOAL, seed=3).waypoints, first)
    assert not np.array_equal(first, other)


def test_shortening_keeps_the_ends_and_the_proof(wall):
    for seed in range(10):
        path = planners.rrt_connect(wall, START, GOAL, seed=seed)
        short = planners.shorten(wall, path)
        assert short.length < path.length
        assert np.array_equal(short.waypoints[[0, -1]], [START, GOAL])
        assert all(map(wall.is_motion_free, short.waypoints, short.waypoints[1:]))


@pytest.mark.parametrize(
    ("start", "goal", "expected"),
    [
        ([0, 1, 2], [1, 0], "the start has 3 values"),
        ([1, 0], [np.nan, 0], "the goal has NaN for joint 'joint1'"),
        ([1, 0], {"elbow": 1}, "unknown joint 'elbow'.*'joint1', 'joint2'"),
        ([1, 0], [3.4, 0], "^the goal is out of range: joint 'joint1' is at 3.4 rad, past its upper limit of 3 rad$"),
        ([1, 0], [90, 0], "fit as degrees"),
        ([-3.01, 0], [1, 0], "the start is out of range.*-3.01"),
        ([0, 0], [1, 0], "the start is in collision: 'link2' touches 'post'"),
        ([1, 0], [0, 0], "the goal is in collision: 'link2' touches 'post'"),
        ([1, 0], [[0, 0], [0.01, 0]], "all 2 goals"),
        ([1, 0], [], "empty"),
    ],
)
def test_bad_ends_are_named(planar_space, start, goal, expected):
    for call in (planners.plan, planners.rrt_connect, GRID):
        with pytest.raises(planners.PlanningError, match=expected):
            call(planar_space, start, goal)


def test_a_missing_acceleration_limit_is_named_before_any_search():
    def never(*_, **__):
        raise AssertionError

    with pytest.raises(planners.PlanningError, match=r"no acceleration limit for 'shoulder_pan'.*max_acceleration="):
        planners.plan(cspace.Space(robots.load(MAKERS_SO101)), START, GOAL, planner=never)


def test_noise_past_a_limit_is_accepted_at_the_start(tmp_path):
    finger = link("finger", collision('<sphere radius="0.01"/>'))
    urdf = write_urdf(tmp_path, link("palm"), finger, joint("slide", "palm", "finger", "prismatic", limits=(0, 0.04)))
    space = cspace.Space(robots.load(urdf, max_acceleration=1))
    assert planners.plan(space, [-5e-7], [0.02]).end == [0.02]
    with pytest.raises(planners.PlanningError, match=r"'slide' is at -0\.01 m, past its lower limit of 0 m"):
        planners.plan(space, [-0.01], [0.02])


def test_a_thin_obstacle_is_never_jumped(ball_space):
    with pytest.raises(planners.NoRouteError, match="'arm' touches 'bead'"):
        planners.plan(ball_space, [0], [1], timeout=0.1)
    with pytest.raises(planners.NoRouteError, match="no route at this resolution"):
        planners.astar(ball_space.rasterize(None, 0.1), [0], [1])
    with pytest.raises(planners.PlanningError, match="not free after waypoint 0"):
        planners.shorten(ball_space, cspace.JointPath([[0], [1]]))


@pytest.fixture
def foil(tmp_path):
    """A sheet that samples miss, with a way round it only where y > 1."""
    return cspace.Space(
        slider(tmp_path, collision('<sphere radius="0.001"/>')),
        {"foil": cspace.Box((0.0, 6, 6), at=(0.013, -2, 0))},
        margin=0,
    )


def test_routes_that_fail_their_proof_are_repaired(foil):
    for planner in (planners.rrt_connect, planners.AStar(["x", "y"], 0.1)):
        path = planner(foil, [-1, -1, 0], [1, -1, 0])
        crossings = [
            (a, b)
            for a, b in zip(path.waypoints, path.waypoints[1:], strict=False)
            if (a[0] - 0.013) * (b[0] - 0.013) <= 0
        ]
        assert crossings
        assert all(a[1] + (b[1] - a[1]) * (0.013 - a[0]) / (b[0] - a[0]) > 1 for a, b in crossings)


def test_running_out_of_time_says_so_and_ctrl_c_is_seen(foil):
    sealed = foil.with_scene({"foil": cspace.Box((0.0, 6, 6))})
    with pytest.raises(planners.PlanningTimeoutError, match=r"0\.2 s has passed, and no route was found.*'foil'"):
        planners.plan(sealed, [-1, 0, 0], [1, 0, 0], timeout=0.2)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        planners.rrt_connect(sealed, [-1, 0, 0], [1, 0, 0], timeout=30)


@pytest.mark.parametrize("planner", [planners.rrt_connect, GRID], ids=["rrt", "astar"])
def test_continuous_joints_wrap_and_unwind_from_the_start(planner):
    space = cspace.Space(robots.planar([0.3, 0.25]), {"post": cspace.Sphere(0.05, at=(0.2, 0, 0))})
    start = [3.0 + 4 * np.pi, 0]
    assert planners.plan(space, start, [-3, 0], planner=planner).end == pytest.approx(
        [start[0] + 0.283185, 0], abs=1e-6
    )
    assert planners.plan(space, [0.5, 0], [-0.5, 0], planner=planner).end[0] == pytest.approx(2 * np.pi - 0.5)


def test_the_margin_shrinks_only_for_the_close_pair_and_near_its_end(tmp_path):
    scene = {"floor": cspace.Box((9, 9, 1), at=(0, 0, -0.5)), "ridge": cspace.Box((0.1, 9, 0.4))}
    space = cspace.Space(slider(tmp_path, collision('<sphere radius="0.05"/>')), scene, margin=0.01)
    trajectory = planners.plan(space, [-1, 0, 0.052], [1, 0, 0.061])
    (relief,) = trajectory.proof.reliefs
    assert (relief.link, relief.other, relief.end) == ("body", "floor", (-1, 0, 0.052))
    q = trajectory.sample(1000)[1]
    near = np.linalg.norm(q - relief.end, axis=1) <= relief.within
    assert 0 < relief.margin <= (q[near, 2] - 0.05).min()
    assert (q[~near, 2] - 0.05).min() >= 0.01
    assert space.clearance(q, "ridge").min() >= 0.00999


def test_a_users_planner_is_proven_and_not_trusted(planar_space):
    def through(*corners):
        return lambda space, start, goals, **_: cspace.JointPath([start, *corners, goals[0]])

    assert planners.plan(planar_space, [1, 0], [-1, 0], planner=through([1, 2.5], [-1, 2.5])).proof
    with pytest.raises(planners.PlanningError, match="'post'"):
        planners.plan(planar_space, [1, 0], [-1, 0], planner=through())
    with pytest.raises(planners.PlanningError, match="partial"):
        planners.plan(planar_space, [1, 0], [-1, 0], planner=lambda *_, **__: cspace.JointPath([[1, 0], [0.9, 0]]))


def test_a_plan_to_the_start_takes_no_time(planar_space):
    trajectory = planners.plan(planar_space, [1, 0], [[0, 0], {"joint2": 0}])
    assert (trajectory.duration, trajectory.sample(10)[1].tolist()) == (0, [[1, 0]])


@given(st.integers(0, 2**32), st.booleans())
def test_astar_is_as_short_as_dijkstra(seed, diagonal):
    blocked = np.random.default_rng(seed).random((9, 12)) < 0.25
    blocked[0, 0] = blocked[-1, -1] = False
    graph = lil_array((blocked.size, blocked.size))
    for i, j in np.argwhere(~blocked):
        for k, m in np.argwhere(~blocked):
            step = np.hypot(k - i, m - j)
            if 0 < step < (1.5 if diagonal else 1.1) and not (blocked[i, m] or blocked[k, j]):
                graph[i * 12 + j, k * 12 + m] = step
    expected = dijkstra(graph.tocsr(), indices=0)[-1]
    try:
        path = planners.astar(cspace.Map.from_array(blocked), (0, 0), (8, 11), diagonal=diagonal)
    except planners.NoRouteError:
        assert expected == np.inf
    else:
        assert (path.length, path.proof) == (pytest.approx(expected), None)
