"""Kernels check no bounds and work in raw memory. No input, thread, signal or damaged file may misuse that."""

import copy
import gc
import pickle
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cspace
import planners
import robots
from cspace.collision import preparation
from cspace.space import validator_of
from planners.inverse_kinematics.solver import IkSolver
from planners.search import prm_kernels as graph
from planners.search.heap import ENTRY, Heap
from robots.trajectory.polynomials import MAX_DEGREE
from robots.values import cached_property
from tests.helpers import ROOT, collision, joint, link, write_urdf

START, GOAL = (1.0, 0.0), (-1.0, 0.0)
POST = {"post": cspace.Sphere(0.03, at=(0.45, 0, 0))}
BALL = collision('<sphere radius="0.02"/>', (0.3, 0, 0))


# Sizes and values


def test_a_curve_of_too_high_a_degree_is_refused(planar_space):
    def sweep(degree):
        curve = np.zeros((1, degree + 1, 2))
        curve[0, 0], curve[0, degree, 0] = START, -2
        return validator_of(planar_space).checker.first_block(curve, np.array([[2.0 * degree, 0]]))

    assert abs(1 - 2 * sweep(MAX_DEGREE).fraction ** MAX_DEGREE) < 0.12
    for degree in (MAX_DEGREE + 1, 4096):
        with pytest.raises(cspace.SpaceError, match=f"degree {degree} cannot be swept"):
            sweep(degree)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda checker: checker.free(np.zeros((3, 500))), "rows of 2 joint values"),
        (lambda checker: checker.free(np.zeros(2)), "rows of 2 joint values"),
        (lambda checker: checker.touches(np.zeros((1, 1)), checker.checks), "rows of 2 joint values"),
        (lambda checker: checker.touches(np.zeros((1, 2)), np.array([[0, 1]])), "another space"),
        (lambda checker: checker.touches(np.zeros((1, 2)), np.array([[0, -1]])), "another space"),
        (lambda checker: checker.hits(np.zeros((1, 2)), checker.checks[:1], np.array([-5])), "count from zero"),
        (lambda checker: checker.first_block(np.zeros((9, 2, 2)), np.zeros((1, 2))), "do not go with"),
        (lambda checker: checker.first_block(np.zeros((1, 2, 90)), np.zeros((1, 2))), "do not go with"),
        (lambda checker: checker.first_block(np.zeros((1, 0, 2)), np.zeros((1, 2))), "degree -1"),
    ],
)
def test_the_checker_refuses_what_does_not_fit_its_tables(planar_space, ask, words):
    with pytest.raises(cspace.SpaceError, match=words):
        ask(validator_of(planar_space).checker)


def test_any_layout_of_array_gets_the_same_answer(planar_space):
    poses = np.array([[0.0, 0], [1, 0], [4, 0]])
    unaligned = np.frombuffer(b"." + poses.tobytes(), offset=1).reshape(poses.shape)
    for rows in (unaligned, np.asfortranarray(poses), poses.repeat(2, axis=1)[:, ::2], poses.astype(">i2")):
        assert (
            validator_of(planar_space).are_free(rows).tolist()
            == planar_space.is_free(rows).tolist()
            == [False, True, False]
        )


def test_a_block_is_found_past_the_first_batch_of_sweeps():
    space = cspace.Space(robots.planar([0.3, 0.25]), POST)
    waypoints = np.array([[1.0, 0], [1, 100_000], [1, 0], [-1, 0]])
    assert validator_of(space).first_block_on(waypoints).position == pytest.approx(2.5, abs=0.06)


@pytest.mark.parametrize("limit", [1e6, 1e16, 1e39, sys.float_info.max])
def test_a_huge_limit_stands_for_none(limit):
    arm = robots.planar([0.3] * 4, lower=[-limit, -3, -3, -3], upper=[limit, 3, 3, 3])
    assert not cspace.Space(arm).is_free([0, 2.5, 2.5, 0])
    space = cspace.Space(robots.planar([0.3, 0.25], lower=-limit, upper=limit), POST)
    assert np.abs(planners.rrt_connect(space, START, GOAL).waypoints).max() < 5
    assert planners.verify(space, planners.plan(space, START, GOAL))
    assert np.abs(planners.ik(space.robot, planners.PoseGoal((-0.5, 0, 0)), near=(0, 0)).q).max() < 10


@pytest.mark.parametrize("numbers", ['multiplier="1e39"', 'offset="1e30"'])
@pytest.mark.filterwarnings("ignore:the ranges of mimic joints")
def test_a_huge_mimic_is_refused(tmp_path, numbers):
    joints = joint("lead", "a", "b"), joint("follow", "b", "c", extra=f'<mimic joint="lead" {numbers}/>')
    arm = robots.load(write_urdf(tmp_path, link("a"), link("b"), link("c", BALL), *joints))
    with pytest.raises(cspace.SpaceError, match="mimics 'lead'"):
        cspace.Space(arm)


def test_a_sweep_that_would_never_end_counts_as_blocked():
    space = cspace.Space(robots.planar([0.3]), {"floor": cspace.Box((2, 2, 0.1), at=(0, 0, -0.07))})
    turning = np.array([[[0.0], [1e12]]])
    assert space.is_motion_free([0], [20])
    assert validator_of(space).checker.first_block(turning, turning[:, 1]) is not None


def test_too_many_pairs_are_refused_before_their_tables_are_made():
    with pytest.raises(cspace.SpaceError, match="more than 100,000 pairs of links"):
        cspace.Space(robots.planar([0.01] * 500))


def saved_with(thing, path, **changes):
    thing.save(path)
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {name: change(arrays[name]) for name, change in changes.items()})
    return path


@pytest.mark.parametrize(
    "change", [{"axes": lambda axes: axes * 1e8}, {"axes": np.zeros_like}, {"columns": np.zeros_like}]
)
def test_a_map_with_odd_axes_is_refused(planar_space, tmp_path, change):
    path = saved_with(planar_space.rasterize(None, 0.2), tmp_path / "map.npz", **change)
    for space in (planar_space, None):
        with pytest.raises(robots.MotionError, match=r"do not fit|damaged"):
            planners.astar(cspace.Map.load(path, space), START, GOAL)


@pytest.mark.parametrize(
    "change", [{"nodes": lambda nodes: nodes * 1e8}, {"edges": np.zeros_like}, {"lengths": np.zeros_like}]
)
def test_a_roadmap_with_odd_content_still_gives_a_free_path(planar_space, tmp_path, change):
    path = saved_with(planners.Roadmap(planar_space, 60), tmp_path / "roadmap.npz", **change)
    trajectory = planners.plan(planar_space, START, GOAL, planner=planners.Roadmap.load(path))
    assert planners.verify(planar_space, trajectory)


def test_more_goals_than_a_search_has_room_for(planar_space):
    goals = np.column_stack([np.linspace(-2, -1, 5000), np.zeros(5000)])
    assert planners.rrt_connect(planar_space, START, goals).waypoints[-1].tolist() in goals.tolist()


# Who holds the memory


def test_an_address_holds_its_memory_and_then_lets_go():
    entries = np.empty(8, ENTRY)
    watched, address = weakref.ref(entries), Heap(entries=entries).replaced(size=1).address
    del entries
    gc.collect()
    assert watched() is not None
    del address
    assert watched() is None


def in_two_threads(job):
    with ThreadPoolExecutor(2) as pool:
        return [future.result() for future in [pool.submit(job), pool.submit(job)]]


def racing(function):
    """The function, which returns only once two threads are in it."""
    both = threading.Barrier(2, timeout=20)

    def wait(*arguments, **options):
        both.wait()
        return function(*arguments, **options)

    return wait


def test_threads_that_race_for_a_cached_property_get_one_value():
    class Owner:
        lock = cached_property(racing(lambda self: threading.Lock()))

    owner = Owner()
    first, second = in_two_threads(lambda: owner.lock)
    assert first is second is owner.lock


def test_threads_that_first_use_a_roadmap_together_share_its_tables(planar_space, monkeypatch):
    roadmap = planners.Roadmap(planar_space, 200)
    alone = copy.copy(roadmap)(planar_space, START, GOAL).waypoints
    monkeypatch.setattr(graph, "Graph", racing(graph.Graph))
    first, second = in_two_threads(lambda: (roadmap._tables, roadmap(planar_space, START, GOAL).waypoints))
    assert first[0] is second[0]
    assert first[1].tolist() == second[1].tolist() == alone.tolist()


def test_threads_that_build_a_first_space_together_share_its_tables(monkeypatch):
    arm = robots.planar([0.31, 0.22, 0.13])
    monkeypatch.setattr(preparation, "_prepare", racing(preparation._prepare))
    first, second = in_two_threads(lambda: cspace.Space(arm))
    assert validator_of(first).checker.compiled is validator_of(second).checker.compiled


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_copies_outlive_their_originals(duplicate):
    space = cspace.Space(robots.planar([0.3, 0.25]), POST)
    roadmap = planners.Roadmap(space, 100)
    expected = roadmap(space, START, GOAL).waypoints.tolist()
    with pytest.raises(TypeError, match="holds addresses"):
        duplicate(roadmap._tables)
    space, roadmap = duplicate(space), duplicate(roadmap)
    gc.collect()
    assert roadmap(space, START, GOAL).waypoints.tolist() == expected


DETOUR = [(1, 0), (1, 2.5), (0.3, 2.9), (-1, 2.5), (-1, 0)]
# Each takes a space, and 1 or -1 for a problem or its mirror image.
JOBS = {
    "search": lambda space, side: planners.rrt_connect(space, (side, 0), (-side, 0)).waypoints,
    "plan": lambda space, side: planners.plan(space, (side, 0), (-side, 0)).coefficients,
    "shorten": lambda space, side: planners.shorten(space, side * np.array(DETOUR)).waypoints,
    "ik": lambda space, side: planners.ik(space, planners.PoseGoal((0.2, 0.3 * side, 0))).q,
    "check": lambda space, side: space.clearance(side * np.array(DETOUR[:2]) + 0.2),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_survives_another_on_its_thread_at_every_line(planar_space, name):
    """A signal handler, a finaliser or a log handler can run between any two lines."""
    expected = {side: JOBS[name](planar_space, side).tolist() for side in (1, -1)}
    folders, inner = (str(ROOT / "planners"), str(ROOT / "cspace")), []

    def interrupt(frame, event, argument):
        if frame.f_code.co_filename.startswith(folders):
            inner.append(JOBS[name](planar_space, -1).tolist())
            return interrupt

    tracer = sys.gettrace()
    sys.settrace(interrupt)
    try:
        outer = JOBS[name](planar_space, 1).tolist()
    finally:
        sys.settrace(tracer)
    assert outer == expected[1] != expected[-1]
    assert len(inner) > 20 and all(result == expected[-1] for result in inner)


def test_a_solver_keeps_its_goal(so101):
    first = IkSolver(so101, planners.PoseGoal((1, 2, 3), direction=(0, 0, 1), axis=(1, 0, 0))).state
    IkSolver(so101, planners.PoseGoal((4, 5, 6), direction=(0, 1, 0)))
    assert (first.target[:, 3].tolist(), first.axis.tolist()) == ([1, 2, 3], [1, 0, 0])


def test_a_blocker_is_not_carried_over_into_a_space_that_lacks_it():
    arm = robots.planar([0.3, 0.25])
    far = {f"far {index}": cspace.Sphere(0.01, at=(-0.5, 0, index / 1000 + 1)) for index in range(300)}
    crowded = cspace.Space(arm, far | {"post": cspace.Sphere(0.03, at=(0.45, 0, 0))})
    assert len(planners.rrt_connect(crowded, [1, 0], [-1, 0]).waypoints) > 2
    assert len(planners.rrt_connect(cspace.Space(arm), [1, 0], [-1, 0]).waypoints) == 2


def test_sampling_takes_little_more_memory_than_its_result():
    motion = robots.Trajectory.from_samples(list("abcdefg"), [0, 100], [np.zeros(7), np.ones(7)], np.zeros((2, 7)))
    tracemalloc.start()
    try:
        size = sum(array.nbytes for array in motion.sample(2000))
        assert tracemalloc.get_traced_memory()[1] < 1.4 * size
    finally:
        tracemalloc.stop()
