"""Each arm has a loop of its own, and holds the others only where an interlock needs it."""

import contextlib
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.schedules import MARGIN, Gaps, table, unsteady_run
from planners import Output, Wait
from robots import Pose
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from tests.emulators.trajectory_player import Player
from tests.test_planners.test_schedules import DOWN, FACING, READY, UP, relay, sticks, sweeps
from tests.test_robots.test_handover import PlayingArm


class Watched(SimDriver):
    """It keeps each command with its time. `reading` may change a state, or raise."""

    def __init__(self, robot, clock, rate=100, reading=lambda state, now: state, start=UP):
        super().__init__(robot, start=[start], rate=rate)
        self.clock, self.reading, self.sent = clock, reading, [(0.0, start)]

    def read(self):
        return self.reading(super().read(), self.clock.monotonic())

    def command(self, q):
        super().command(q)
        self.sent.append((self.clock.monotonic(), q[0]))


class After:
    def __init__(self, clock, seconds):
        self.is_set = lambda: clock.now >= seconds


@pytest.fixture(scope="module")
def queue():
    """`b` comes later, so it is the one that waits. `c` is out of their reach."""
    space, arms = sticks(("c", Pose((0, 3, 0))), max_jerk=50, max_velocity=1.5)
    steps = {"a": [[DOWN]], "b": [Wait(2.5), [DOWN]], "c": [[DOWN], [UP]]}
    jobs = {name: planners.plan_program(space, [UP] * 3, own, joints=name) for name, own in steps.items()}
    schedule = planners.coordinate(space, jobs)
    assert [(one.arm, one.other) for one in schedule.interlocks] == [("b", "a")]
    return space, arms, jobs, schedule


def drivers_for(arms, clock, **own):
    rates = iter((100, 30, 250))
    return {name: own.get(name) or Watched(arm, clock, next(rates)) for name, arm in arms.items()}


def assert_apart(space, drivers):
    sent = [np.transpose(driver.sent) for driver in drivers.values()]
    times = np.concatenate([own[0] for own in sent])
    assert space.is_free(np.column_stack([q[t.searchsorted(times, "right") - 1] for t, q in sent])).all()


@pytest.mark.parametrize(("count", "seed"), [(2, 0), (3, 1)])
def test_no_stall_slider_or_rate_takes_the_arms_inside_their_margin(count, seed):
    space, arms, jobs = table(count, seed, 1)
    schedule, gaps = planners.coordinate(space, jobs), Gaps()
    for run in range(3):
        completed, gap = unsteady_run(schedule, arms, run, gaps)
        assert completed and gap >= MARGIN


def test_an_arm_does_not_slow_down_unless_the_other_is_late(queue):
    space, arms, jobs, schedule = queue
    drivers = drivers_for(arms, clock := SimulatedClock())
    report = planners.run_program(schedule, drivers, clock=clock)
    assert report and report.reason is None and all(report.arms.values())
    for column, (name, driver) in enumerate(drivers.items()):
        times, q = np.transpose(driver.sent)
        assert q == pytest.approx(jobs[name].trajectory.at(times)[:, column], abs=2 * 1.5 / driver.rate)
    assert_apart(space, drivers)


def test_an_arm_waits_within_its_limits_for_one_whose_slider_is_down(queue):
    space, arms, jobs, schedule = queue
    clock = SimulatedClock()
    slow = Watched(arms["a"], clock, reading=lambda state, now: replace(state, speed_scaling=0.3))
    drivers = drivers_for(arms, clock, a=slow)
    assert planners.run_program(schedule, drivers, clock=clock)
    assert_apart(space, drivers)
    ends = {name: driver.sent[-1][0] - jobs[name].trajectory.duration for name, driver in drivers.items()}
    assert ends["b"] > 1 and ends["c"] < 0.2
    q, robot = np.transpose(drivers["b"].sent)[1], arms["b"]
    for order, limit in enumerate((robot.max_velocity, robot.max_acceleration, robot.max_jerk), 1):
        assert np.abs(np.diff(q, order)).max() * drivers["b"].rate ** order <= 1.001 * limit[0]


@pytest.mark.parametrize("jerk", [20, None])
def test_an_arm_that_is_let_through_while_it_brakes_speeds_up_again(jerk):
    space, arms = sticks(max_velocity=1.5, max_acceleration=2, max_jerk=jerk)
    jobs, slowest = sweeps(space, (2.8, 2.8), b=[Wait(1.6), DOWN]), []
    schedule = planners.coordinate(space, jobs)
    for slider in np.linspace(1, 0.65, 8):
        clock = SimulatedClock()
        late = Watched(arms["a"], clock, 100, lambda state, _, r=slider: replace(state, speed_scaling=r), 2.8)
        drivers = {"a": late, "b": Watched(arms["b"], clock, start=2.8)}
        assert planners.run_program(schedule, drivers, clock=clock)
        assert_apart(space, drivers)
        q = np.transpose(drivers["b"].sent)[1]
        for order, limit in enumerate((1.5, 2, jerk or np.inf), 1):
            assert np.abs(np.diff(q, order)).max() * 100**order <= 1.001 * limit
        slowest.append(np.abs(np.diff(q))[np.abs(q[1:]) < 2][:150].min() * 100)
    assert slowest == pytest.approx(sorted(slowest, reverse=True), abs=1e-3)
    assert slowest[0] > 1.49 and slowest[-1] < 0.05 and sum(0.3 < speed < 1.4 for speed in slowest) >= 2


def test_a_stop_of_one_arm_holds_only_those_that_wait_for_it(queue):
    space, arms, jobs, schedule = queue
    drivers = drivers_for(arms, clock := SimulatedClock())
    report = planners.run_program(schedule, drivers, clock=clock, stop={"a": After(clock, 1.0)})
    assert [bool(own) for own in report.arms.values()] == [False, False, True]
    assert "stop flag" in report.arms["a"].reason and "until 'a' has reached" in report.arms["b"].reason
    assert drivers["b"].sent[-1][1] == pytest.approx(jobs["b"].trajectory.at(schedule.interlocks[0].at)[1])
    assert_apart(space, drivers)


def test_a_stop_sets_the_cells_own_signals_but_not_another_arms():
    space, arms = sticks(max_velocity=1.5)
    schedule = planners.coordinate(space, sweeps(space, a=[2.8], b=[2.8, Output("fan", "low")]))
    drivers, fired = drivers_for(arms, clock := SimulatedClock(), b=Watched(arms["b"], clock)), []
    keywords = {"outputs": {"lamp": fired.append, "fan": fired.append}, "on_stop": {"lamp": "red", "fan": "high"}}
    assert not planners.run_program(schedule, drivers, clock=clock, stop={"a": After(clock, 0.2)}, **keywords)
    assert fired == ["red", "low"]


def test_one_flag_stops_them_all(queue):
    _, arms, _, schedule = queue
    drivers = drivers_for(arms, clock := SimulatedClock())
    report = planners.run_program(schedule, drivers, clock=clock, stop=After(clock, 1.0))
    assert not any(report.arms.values()) and clock.now < 2


@pytest.mark.parametrize(("when", "end_of_b"), [(1.0, "held"), (2.1, "completed")])
def test_a_fault_is_raised_once_the_others_have_gone_as_far_as_they_can(queue, when, end_of_b):
    space, arms, _, schedule = queue

    def unplugged(state, now):
        if now > when:
            raise robots.DriverError("the cable is out")
        return state

    drivers = drivers_for(arms, clock := SimulatedClock(), a=Watched(arms["a"], clock, reading=unplugged))
    with pytest.raises(robots.DriverError, match="the cable is out") as fault:
        planners.run_program(schedule, drivers, clock=clock)
    assert "'c' completed its job" in fault.value.__notes__[-1]
    assert (drivers["b"].sent[-1][1] == pytest.approx(DOWN)) == (end_of_b == "completed")
    assert_apart(space, drivers)


@pytest.mark.parametrize("when", [0.5, 3.2])
@pytest.mark.parametrize("push", [0.03, 0.4])
def test_all_brake_if_one_is_pushed_off_its_path_even_after_its_job(queue, when, push):
    _, arms, _, schedule = queue

    def pushed(state, now):
        # While it moves, a push along its one joint would leave it on its path.
        return replace(state, q=np.array([UP + push if when < 1 else DOWN - push])) if now > when else state

    drivers = drivers_for(arms, clock := SimulatedClock(), a=Watched(arms["a"], clock, reading=pushed))
    with pytest.raises(robots.DriverError) as fault:
        planners.run_program(schedule, drivers, clock=clock)
    assert fault.value.kind == "tracking" and fault.value.__notes__[-1].count("another arm left its path") == 2
    assert clock.now < when + 1.2


def test_an_interlock_opens_for_where_the_arm_is_and_not_for_what_it_was_sent(queue):
    _, arms, jobs, schedule = queue
    clock, interlock = SimulatedClock(), schedule.interlocks[0]
    short = jobs["a"].trajectory.at(interlock.until)[0] + 0.02
    jammed = Watched(arms["a"], clock, reading=lambda state, now: robots.State(np.maximum(state.q, short), state.stamp))
    drivers = drivers_for(arms, clock, a=jammed)
    with pytest.raises(robots.DriverError):
        planners.run_program(schedule, drivers, clock=clock)
    assert drivers["b"].sent[-1][1] >= jobs["b"].trajectory.at(interlock.at)[1] - 1e-9


def test_no_arm_moves_unless_every_one_is_at_its_start(queue):
    _, arms, _, schedule = queue
    drivers = drivers_for(arms, clock := SimulatedClock(), c=SimDriver(arms["c"], start=[0]))
    with pytest.raises(robots.DriverError) as refusal:
        planners.run_program(schedule, drivers, clock=clock)
    assert "'c'" in refusal.value.__notes__[-1] and len(drivers["a"].sent) == 1


def test_drivers_must_be_one_for_each_arm(queue):
    _, arms, _, schedule = queue
    drivers = drivers_for(arms, SimulatedClock())
    for given in ({"a": drivers["a"]}, drivers | {"b": drivers["a"]}):
        with pytest.raises(robots.DriverError, match="a driver of its own for each"):
            planners.run_program(schedule, given)
    with pytest.raises(robots.DriverError, match=r"stands|base"):
        planners.run_program(schedule, drivers | {"a": drivers["b"], "b": drivers["a"]}, clock=SimulatedClock())


def test_in_real_time_each_arm_has_a_thread_and_a_log_and_its_outputs_fire(tmp_path):
    space, arms = sticks(max_velocity=6, max_acceleration=30)
    jobs = sweeps(space, a=[DOWN, Output("done", "a")], b=[DOWN, Output("done", "b")])
    schedule, done, threads = planners.coordinate(space, jobs), [], set()

    class Noted(SimDriver):
        def command(self, q):
            threads.add(threading.get_ident())
            super().command(q)

    drivers = {name: Noted(arm, start=[UP], rate=100) for name, arm in arms.items()}
    assert planners.run_program(schedule, drivers, outputs={"done": done.append}, log=tmp_path / "run.jsonl")
    assert sorted(done) == ["a", "b"] and len(threads) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run-a.jsonl", "run-b.jsonl"]


@pytest.mark.parametrize("fails", [False, True])
def test_a_step_that_comes_after_an_output_waits_for_its_handler(fails):
    space, arms = sticks(max_velocity=6, max_acceleration=30)
    jobs, calls = sweeps(space, a=[1.6, Output("press", 1), 1.7], b=[Wait(0.05), Output("look", 1)]), []
    schedule = planners.coordinate(space, jobs, after={("b", 1): [("a", 0), ("a", 1)]})

    def press(_):
        time.sleep(0.5)
        calls.append("pressed")
        assert not fails

    drivers = {name: SimDriver(arm, start=[UP], rate=100) for name, arm in arms.items()}
    with pytest.raises(AssertionError) if fails else contextlib.nullcontext():
        planners.run_program(schedule, drivers, outputs={"press": press, "look": lambda _: calls.append("looked")})
    assert calls == ["pressed", "looked"][: 1 if fails else 2]


def test_a_controller_that_plays_whole_trajectories_waits_for_a_slow_one():
    arms = {"a": robots.load("panda"), "b": robots.load("panda", base=Pose((0.7, 0, 0), rpy=FACING))}
    space, ends = cspace.Space(robots.combine(arms)), {"a": [(-1.5, *READY[1:])], "b": [Wait(0.1), (1.5, *READY[1:])]}
    start = (1.5, *READY[1:], -1.5, *READY[1:])
    jobs = {name: planners.plan_program(space, start, own, joints=name) for name, own in ends.items()}
    schedule, clock = planners.coordinate(space, jobs), SimulatedClock()
    drivers = {name: PlayingArm(arm) for name, arm in arms.items()}
    for driver, own in zip(drivers.values(), np.reshape(start, (2, -1)), strict=True):
        driver.player, driver.history = Player(own, 0.05), []
    drivers[schedule.interlocks[0].other].player.slider = 0.4

    def sleep(seconds):
        clock.now += seconds
        for driver in drivers.values():
            while driver.now < clock.now:
                driver.sleep(0)

    clock.sleep = sleep
    assert planners.run_program(schedule, drivers, clock=clock)
    assert space.is_free(np.hstack([driver.history for driver in drivers.values()])).all()


def test_two_pandas_pass_a_cube_on_in_one_simulator():
    space, _, jobs = relay()
    schedule = planners.coordinate(space, jobs)
    with robots.connect("mujoco", space.robot, scene=space.scene, start=READY * 2, loose=["cube", "own"]) as cell:
        assert planners.run_program(schedule, cell, clock=SimulatedClock())
        assert cell.pose_of("cube").position == pytest.approx((0.75, -0.3, 0.02), abs=0.005)
        assert cell.pose_of("own").position == pytest.approx((0.55, 0, 0.02), abs=0.005)
