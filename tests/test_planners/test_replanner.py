"""The guard that keeps a motion free while its scene changes."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks import moving_obstacles
from planners.running import course, detours
from robots.control.loop import SimulatedClock
from robots.trajectory.editing import with_segments
from robots.trajectory.segments import Segment
from tests.helpers import collision, slider
from tests.test_released import Hardware
from tests.test_robots.test_execution import at_time, hardest_push


@pytest.fixture
def empty(planar_space):
    return planar_space.with_scene({})


def with_hand(space, at):
    return space.with_scene({"hand": cspace.Sphere(0.04, at=at)})


def play(motion, robot, *guards, clock=None, **options):
    """Each guard is asked in turn, on hardware that wants proofs."""
    with Hardware(robot, start=motion.start) as driver:
        return robots.execute(
            motion,
            driver,
            guard=lambda *now: next(filter(None, [guard(*now) for guard in guards]), None),
            clock=clock or SimulatedClock(),
            **options,
        )


@pytest.mark.parametrize(
    ("at", "events"), [((0, 0.5, 0), ["replanned"]), ((0, 0.2, 0), ["braked", "stopped"]), ((0, -2, 0), ["still free"])]
)
def test_an_obstacle_that_appears_is_avoided_or_stopped_short_of(empty, at, events):
    motion, later = planners.plan(empty, [-0.5, 0], [2.8, 0]), with_hand(empty, at)
    guard = planners.Replanner(empty, motion, timeout=0.2)
    report = play(motion, empty.robot, at_time(0.8, lambda: guard.update(later)), guard)
    assert (guard.events, report.completed) == (events, "stopped" not in events)
    assert later.is_free(report.commanded).all()
    assert hardest_push(report) <= 2 + 1e-6


def test_the_first_space_is_checked_too(planar_space, empty):
    motion = planners.plan(empty, [1, 0], [-1, 0])
    report = play(motion, empty.robot, planners.Replanner(planar_space, motion, timeout=2))
    assert report.completed
    assert planar_space.is_free(report.commanded).all()


def test_a_detour_keeps_the_motions_pace(empty):
    slow, later = planners.plan(empty, [1, 0], [-1, 0], speed=0.2), with_hand(empty, (0.5, 0, 0))
    guard = planners.Replanner(empty, slow, timeout=2)
    report = play(slow, empty.robot, at_time(1, lambda: guard.update(later)), guard)
    assert (guard.events, report.completed) == (["replanned"], True)
    assert np.abs(np.diff(report.commanded, axis=0)).max() * 100 <= 0.2 + 1e-9
    assert hardest_push(report) <= 2 * 0.2**2 + 1e-6


def test_a_stop_that_is_playing_is_kept(empty):
    motion = planners.plan(empty, [-0.5, 0], [2.8, 0])
    blocked, guard = with_hand(empty, empty.robot.fk(motion.end).position), planners.Replanner(empty, motion)
    report = play(motion, empty.robot, lambda _, t: guard.update(blocked) if guard.error or t >= 1 else None, guard)
    assert guard.events == ["braked", "stopped"]
    assert "the goal is in collision" in str(guard.error)
    np.testing.assert_allclose(report.commanded[-1], motion.braking(1, 2).end, atol=1e-9)


@pytest.mark.parametrize(("patience", "events"), [(3, ["braked", "replanned"]), (1, ["braked", "stopped"])])
def test_it_goes_on_if_the_way_clears_in_time(empty, patience, events):
    motion, clock = planners.plan(empty, [-0.5, 0], [2.8, 0]), SimulatedClock()
    blocked = with_hand(empty, empty.robot.fk(motion.end).position)
    guard, changes = planners.Replanner(empty, motion, resume_within=patience), [(3.5, empty), (1, blocked)]
    report = play(
        motion,
        empty.robot,
        lambda *_: guard.update(changes.pop()[1]) if changes and clock.now >= changes[-1][0] else None,
        guard,
        clock=clock,
    )
    assert (guard.events, report.completed) == (events, patience == 3)


def test_the_stop_flag_ends_a_wait(empty):
    motion, clock, stop = planners.plan(empty, [0, 0], [2, 0]), SimulatedClock(), threading.Event()
    stop.is_set = lambda: clock.now > 5
    guard = planners.Replanner(with_hand(empty, empty.robot.fk(motion.end).position), motion, resume_within=np.inf)
    report = play(motion, empty.robot, guard, clock=clock, stop=stop)
    assert (report.completed, report.times[-1]) == (False, pytest.approx(5, abs=0.05))


def test_no_tick_waits_for_a_slow_search(empty, monkeypatch):
    """The search ends only once the arm has braked, which it could not do if the loop were waiting for it."""
    motion, later, braked = planners.plan(empty, [-0.5, 0], [2.8, 0]), with_hand(empty, (0, 0.5, 0)), threading.Event()
    guard, searching = planners.Replanner(empty, motion, timeout=5), threading.Event()

    def slow_plan(*arguments, **options):
        searching.set()
        assert braked.wait(20)
        return planners.plan(*arguments, **options)

    def watch(trajectory, t):
        if trajectory is motion and t > 0.805:
            assert searching.wait(20)
        if trajectory is not motion:
            braked.set()
            time.sleep(0.0002)

    monkeypatch.setattr(detours, "plan", slow_plan)
    monkeypatch.setattr("robots.control.execution.runs_by_itself", lambda _: True)
    report = play(motion, empty.robot, at_time(0.8, lambda: guard.update(later)), watch, guard)
    assert (guard.events[-1], report.completed) == ("replanned", True)
    assert later.is_free(report.commanded).all()


def test_a_lift_is_still_free_in_a_new_scene(tmp_path):
    crane, rest = slider(tmp_path, collision('<sphere radius="0.005"/>')), [0, 0, 0.024]
    scene = {"table": cspace.Box((1, 1, 0.02), at=(0, 0, -0.01)), "cube": cspace.Box((0.02,) * 3, at=(0, 0, 0.009))}
    space = cspace.Space(crane, scene).attach("cube", rest)
    motion, seen = (
        planners.plan(space, rest, [0.1, 0, 0.024]),
        space.with_scene(space.scene | {"far": cspace.Sphere(0.1, at=(1, 1, 1))}),
    )
    guard = planners.Replanner(space, motion)
    assert play(motion, crane, lambda *_: guard.update(seen), guard).completed
    assert set(guard.events) == {"still free"}


@pytest.mark.parametrize("name", moving_obstacles.ARMS)
def test_a_ball_that_moves_at_random(name):
    robot = robots.load(name)
    assert [moving_obstacles.run(robot, seed)[1] for seed in range(5)] == [[]] * 5


@pytest.mark.parametrize(
    ("start", "velocity"),
    [([1, 0], [1.01, 0]), ([3.0005, 0], [0.01, 0]), ([2.7505, 0], [1, 0]), ([-3, 3], [-1e-4, 1e-4])],
)
def test_a_measured_state_a_hair_past_a_limit_is_a_usable_start(empty, start, velocity):
    motion = planners.plan(empty, start, [2, 1], start_velocity=velocity)
    assert motion.start.tolist() == start
    np.testing.assert_allclose(motion.at(0, 1), velocity, atol=0.02)
    assert planners.verify(empty, motion)
    with pytest.raises(planners.PlanningError, match="over its limit"):
        planners.plan(empty, [1, 0], [2, 1], start_velocity=[1.1, 0])


def test_a_guard_that_is_used_again_guards_the_new_motion(empty):
    out, back = planners.plan(empty, [1, 0], [-1, 0]), planners.plan(empty, [-1, 0], [1, 0])
    guard = planners.Replanner(with_hand(empty, empty.robot.fk(out.end).position), out, timeout=2)
    assert [play(out, empty.robot, guard).completed for _ in range(2)] == [False, False]
    guard.update(later := with_hand(empty, (0.5, 0, 0)))
    report = play(back, empty.robot, guard)
    assert (report.completed, guard.events) == (True, ["stopped", "stopped", "replanned"])
    assert later.is_free(report.commanded).all()


@pytest.mark.parametrize("when", [0, 0.7, 5.5])
def test_a_detour_keeps_waypoints_and_pauses(empty, when):
    tour = planners.plan_through(empty, {"home": [1.5, 0], "drop": [-1.5, 0], "back": [1.5, 0]}, pause={"drop": 1})
    guard, later = planners.Replanner(empty, tour, timeout=2), with_hand(empty, (0.5, 0, 0))
    report = play(tour, empty.robot, at_time(when, lambda: guard.update(later)), guard)
    assert (report.completed, guard.events[-1]) == (True, "replanned")
    assert (np.abs(report.commanded - [-1.5, 0]).max(axis=1) < 1e-9).sum() == pytest.approx(100, abs=2)
    assert later.clearance(report.commanded[round(100 * when) :]).min() >= later.margin


def test_a_round_trip_that_is_blocked_is_not_completed(empty):
    tour = planners.plan_through(empty, {"home": [1.5, 0], "drop": [0, 0], "back": [1.5, 0]})
    guard = planners.Replanner(with_hand(empty, (0.5, 0, 0)), tour)
    assert (play(tour, empty.robot, guard).completed, guard.events) == (False, ["stopped"])


def test_a_detour_keeps_a_cap_on_the_tools_speed(empty):
    path = planners.follow(empty, np.linspace([1, 0], [-1, 0], 50), max_tool_speed=0.1)
    motion = with_segments(path, (Segment("move", 0.0, path.duration, max_tool_speed=0.1),))
    guard, later = planners.Replanner(empty, motion, timeout=2), with_hand(empty, (0.5, 0, 0))
    report = play(motion, empty.robot, at_time(1, lambda: guard.update(later)), guard)
    speeds = np.linalg.norm(np.diff(empty.robot.fk(report.commanded).position, axis=0), axis=1) * 100
    assert (report.completed, speeds.max()) == (True, pytest.approx(0.1, rel=0.02))


def test_a_linear_motion_that_is_blocked_does_not_set_off(empty):
    motion = planners.plan(empty, [0.25, 0], [0, 0], profile="linear")
    report = play(motion, empty.robot, planners.Replanner(with_hand(empty, (0.5, 0, 0)), motion))
    assert (report.commanded == motion.start).all()


def test_a_recovery_that_was_braked_goes_on(empty):
    motion, clock = planners.plan(empty, [3.05, 0], [1, 0], recover=True), SimulatedClock()
    blocked = with_hand(empty, empty.robot.fk(motion.end).position)
    guard = planners.Replanner(blocked, motion, resume_within=3, timeout=2)
    report = play(motion, empty.robot, lambda *_: guard.update(empty) if clock.now > 1 else None, guard, clock=clock)
    assert report.completed


def test_the_arm_brakes_if_an_update_goes_unchecked(empty, monkeypatch):
    motion, stuck, stop = planners.plan(empty, [-0.5, 0], [2.8, 0]), threading.Event(), threading.Event()
    guard = planners.Replanner(empty, motion)
    monkeypatch.setattr(course, "first_obstruction", lambda *_, **__: stuck.wait(20) and None)
    monkeypatch.setattr("robots.control.execution.runs_by_itself", lambda _: True)
    guards = at_time(1, lambda: guard.update(empty)), lambda playing, _: None if playing is motion else stop.set()
    report = play(motion, empty.robot, *guards, guard, stop=stop)
    stuck.set()
    np.testing.assert_allclose(report.commanded[-1], motion.braking(1.25, 2).end, atol=0.03)


def test_a_guard_works_after_a_fork_and_after_the_main_thread_has_returned():
    program = """
import os, threading, cspace, planners, robots
from robots.control.loop import SimulatedClock
space = cspace.Space(robots.planar([0.3, 0.25], lower=-3, upper=3))
motion = planners.plan(space, [1, 0], [-1, 0])
guard = planners.Replanner(space, motion, timeout=5)

def run():
    guard.update(space.with_scene({"hand": cspace.Sphere(0.04, at=(0.5, 0, 0))}))
    robots.execute(motion, robots.connect("sim", space.robot, start=[1, 0]), guard=guard, clock=SimulatedClock())
    print(guard.events, flush=True)

if not os.fork():
    run()
    os._exit(0)
os.wait()
threading.Thread(target=lambda: (threading.main_thread().join(), run())).start()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)
    assert result.stdout == "['replanned']\n" * 2, result.stderr
