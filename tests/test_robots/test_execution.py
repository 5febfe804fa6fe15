import signal
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import planners
import robots
from planners.problems.wall import START
from robots.control.loop import SimulatedClock, ticks
from robots.drivers.sim import SimDriver
from tests.emulators.scripted import BacklashArm


@pytest.fixture
def motion(planar_space):
    return planners.plan(planar_space, [1, 0], [-1, 0])


def test_the_sim_ends_at_the_goal_on_time(planar_space, motion):
    with robots.connect("sim", planar_space.robot, start=[1, 0]) as driver:
        report = robots.execute(motion, driver, clock=SimulatedClock())
        assert (report.completed, driver.read().q.tolist()) == (True, [-1, 0])
    assert (report.rate, report.jitter, report.tracking_error) == pytest.approx((100, 0, 0), abs=1e-9)
    assert report.times[-1] == pytest.approx(motion.duration, abs=0.01)
    with pytest.raises(robots.DriverError, match="closed"):
        driver.read()


def test_the_stop_flag_brakes_within_the_limits(planar_space, motion):
    stop, clock = threading.Event(), SimulatedClock()
    stop.is_set = lambda: clock.now > 0.5
    with robots.connect("sim", planar_space.robot, start=[1, 0]) as driver:
        report = robots.execute(motion, driver, stop=stop, clock=clock)
    assert not report.completed
    assert 0.6 < report.times[-1] < motion.duration / 2
    at_rest = np.vstack([report.commanded, report.commanded[-1]])
    assert np.abs(np.diff(at_rest, 2, axis=0)).max() * 100**2 <= 2 + 1e-6


def test_an_arm_that_is_elsewhere_does_not_move(planar_space, motion):
    with robots.connect("sim", planar_space.robot, start=[1, 0.5]) as driver:
        with pytest.raises(robots.DriverError, match=r"'joint2' is 0\.500 rad from"):
            robots.execute(motion, driver)
        assert driver.read().q.tolist() == [1, 0.5]


def test_real_hardware_wants_a_proof(planar_space):
    unproven = planners.trapezoid([[0, 0], [0.1, 0]], 1, 1)
    with robots.connect("sim", planar_space.robot) as driver:
        driver.simulated = False
        with pytest.raises(robots.DriverError, match="no proof"):
            robots.execute(unproven, driver)
        assert robots.execute(unproven, driver, unproven=True, clock=SimulatedClock()).completed


def test_an_unknown_driver_is_not_replaced_by_another(planar_space):
    with pytest.raises(robots.DriverError, match="unknown driver 'simm'"):
        robots.connect("simm", planar_space.robot)


@pytest.mark.parametrize(("work", "period"), [(0.008, 0.02), (0.03, 0.03)])
def test_the_loop_neither_drifts_nor_bursts(work, period):
    clock, times = SimulatedClock(), []
    for tick, _ in zip(ticks(50, clock), range(100), strict=False):
        times.append(clock.now)
        clock.now += work if tick != 40 else 0.5
    gaps = np.delete(np.diff(times), 40)
    np.testing.assert_allclose(gaps, period, atol=1e-9)


def hardest_push(report, rate=100):
    at_rest = np.vstack([report.commanded[0], report.commanded, report.commanded[-1]])
    return np.abs(np.diff(at_rest, 2, axis=0)).max() * rate**2


def at_time(moment, action):
    """A guard that does something once, and never changes the motion."""
    pending = [action]
    return lambda trajectory, t: pending.pop()() if pending and t >= moment else None


@pytest.fixture
def driver(planar_space):
    with robots.connect("sim", planar_space.robot, start=[1, 0]) as opened:
        yield opened


@pytest.mark.parametrize(("work", "rate"), [(0.008, 50), (0.03, 33.3)])
def test_a_slow_loop_slows_the_arm_and_never_jumps(planar_space, motion, work, rate):
    clock = SimulatedClock()
    with robots.connect("sim", planar_space.robot, start=[1, 0], rate=50) as driver:
        report = robots.execute(motion, driver, guard=lambda *_: clock.sleep(work), clock=clock)
    assert report.rate == pytest.approx(rate, abs=0.2)
    assert np.diff(report.times).min() >= 0.02 - 1e-9
    assert np.array_equal(report.commanded, motion.sample(50)[1])


def test_a_loop_that_was_suspended_does_not_go_on(driver, motion):
    clock = SimulatedClock()
    with pytest.raises(robots.DriverError, match="held up") as error:
        robots.execute(motion, driver, guard=at_time(1, lambda: clock.sleep(5)), clock=clock)
    assert (error.value.kind, driver.read().q.tolist()) == ("late", motion.at(1).tolist())


def test_ctrl_c_brakes_along_the_path(driver, motion):
    with pytest.raises(KeyboardInterrupt):
        robots.execute(
            motion, driver, guard=at_time(1, lambda: signal.raise_signal(signal.SIGINT)), clock=SimulatedClock()
        )
    np.testing.assert_allclose(driver.read().q, motion.braking(1.01, 2).end, atol=1e-9)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("waypoints", "limits", "expected"),
    [
        ([[1, 0], [3.5, 0]], (1, 2), "position"),
        ([[1, 0], [3, 0]], (1.5, 2), "velocity"),
        ([[1, 0], [2, 0]], (1, 3), "acceleration"),
    ],
)
def test_a_trajectory_past_a_limit_is_refused_before_moving(driver, waypoints, limits, expected):
    with pytest.raises(robots.DriverError, match=f"{expected} limit of 'joint1'"):
        robots.execute(planners.trapezoid(waypoints, *limits), driver)
    assert driver.read().q.tolist() == [1, 0]


def test_a_guard_cannot_make_the_arm_jump(driver, motion):
    with pytest.raises(robots.DriverError):
        robots.execute(motion, driver, guard=at_time(1, lambda: motion), clock=SimulatedClock())
    np.testing.assert_allclose(driver.read().q, motion.braking(1, driver.robot.max_acceleration).end, atol=1e-9)


def test_a_lagging_arm_is_waited_for(planar_space, motion):
    with robots.connect("sim", planar_space.robot, start=[1, 0], lag=0.08) as driver:
        report = robots.execute(motion, driver, tracking_tolerance=0.012, clock=SimulatedClock())
        assert 0 < report.tracking_error < 0.012
        assert np.abs(driver.read().q - motion.end).max() <= 0.012


def test_a_motion_in_the_background_can_be_stopped_and_is_the_only_one(driver, motion):
    under_way = threading.Event()
    running = robots.Execution(motion, driver, guard=at_time(0.1, under_way.set))
    assert under_way.wait(10)
    with pytest.raises(robots.DriverError, match="already playing"):
        robots.execute(motion, driver)
    running.stop()
    assert (running.wait(10).completed, running.done) == (False, True)


def test_homing_leaves_a_bad_pose_and_can_be_cancelled_or_time_out(wall):
    stop = threading.Event()
    with robots.connect("sim", wall.robot, start=np.radians([0, -110, 96, 60, 0, 0])) as driver:
        stop.set()
        assert not planners.home(wall, driver, START, stop=stop).completed
        with pytest.raises(robots.DriverError, match=r"not home within 0\.5 s"):
            planners.home(wall, driver, START, timeout=0.5, clock=SimulatedClock())
        assert planners.home(wall, driver, START, clock=SimulatedClock()).completed
        assert driver.read().q.tolist() == START.tolist()


def test_the_gripper_in_percent_and_millimetres(so101):
    jaws = so101.gripper.calibrated((10, 5), (60, 55))
    with robots.connect("sim", so101, start={"gripper": 1.0}, object_percent=30) as driver:
        opened = robots.grip(driver, width_mm=75, gripper=jaws, clock=SimulatedClock())
        closed = robots.grip(driver, 0, force=0.4, gripper=jaws, clock=SimulatedClock())
        assert (opened.percent, closed.width_mm, driver.grip_force) == pytest.approx((80, 25, 0.4))
        assert (opened.holding, closed.holding) == (False, True)
        driver.object_percent = None
        assert not robots.grip(driver, 0, clock=SimulatedClock()).holding
        with pytest.raises(robots.ModelError, match="two measurements"):
            robots.grip(driver, width_mm=10)


def test_completed_means_settled_at_the_goal(planar_space, motion):
    with robots.connect("sim", planar_space.robot, start=[1, 0], lag=0.1, rate=500) as driver:
        report = robots.execute(motion, driver, tracking_tolerance=0.02, clock=SimulatedClock())
        assert report.completed
        assert report.final_error == np.abs(driver.read().q - motion.end).max() < 1e-4


def test_an_arm_that_sags_has_settled_and_one_that_swings_has_not(planar_space, motion):
    class Loose(SimDriver):
        def read(self):
            state = super().read()
            return robots.State(state.q + 0.005 * np.cos(swing * clock.now), state.stamp)

    clock, swing = SimulatedClock(), 0
    with Loose(planar_space.robot, start=[1, 0], lag=0.01) as driver:
        assert robots.execute(motion, driver, clock=clock).final_error == pytest.approx(0.005, abs=1e-6)
    swing = 20
    with pytest.raises(robots.DriverError, match="has not come to rest 3 s after"):
        robots.execute(motion, Loose(planar_space.robot, start=[1, 0], lag=0.01), clock=clock)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_brakes_ends_the_log_and_closes_the_driver(planar_space, motion, number, tmp_path):
    previous = signal.signal(number, signal.SIG_DFL)
    twice = at_time(1, lambda: signal.raise_signal(number) or signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit) as ended, robots.connect("sim", planar_space.robot, start=[1, 0]) as driver:
        robots.execute(motion, driver, guard=twice, log=tmp_path / "log", clock=SimulatedClock())
    log = robots.FlightLog.load(tmp_path / "log")
    assert (ended.value.code, driver.closed, log.ending) == (128 + number, True, f"SystemExit: {128 + number}")
    np.testing.assert_allclose(log.commanded[-1], motion.braking(1.01, 2).end, atol=1e-9)
    assert signal.signal(number, previous) == signal.SIG_DFL


def test_termination_brakes_a_motion_in_the_background(planar_space, motion):
    under_way = threading.Event()
    with pytest.raises(SystemExit), robots.connect("sim", planar_space.robot, start=[1, 0]) as driver:
        running = robots.Execution(motion, driver, guard=at_time(0.3, under_way.set))
        assert under_way.wait(10)
        signal.raise_signal(signal.SIGTERM)
    assert (running.wait(0).completed, driver.closed) == (False, True)
    assert hardest_push(running.wait(0)) <= 2 + 1e-6


def test_ctrl_c_brakes_a_motion_that_nothing_waits_for(planar_space, motion):
    under_way, previous = threading.Event(), signal.signal(signal.SIGINT, signal.default_int_handler)
    with robots.connect("sim", planar_space.robot, start=[1, 0]) as driver:
        running = robots.Execution(motion, driver, guard=at_time(0.3, under_way.set))
        assert under_way.wait(10)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        assert not running.wait(10).completed
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def test_a_programs_own_signal_handler_is_left_alone(planar_space, motion):
    heard = []
    previous = signal.signal(signal.SIGTERM, lambda *_: heard.append(True))
    with robots.connect("sim", planar_space.robot, start=[1, 0]) as driver:
        guard = at_time(1, lambda: signal.raise_signal(signal.SIGTERM))
        assert robots.execute(motion, driver, guard=guard, clock=SimulatedClock()).completed
    signal.signal(signal.SIGTERM, previous)
    assert heard == [True]


def test_the_loop_does_not_read_a_coarse_monotonic_clock(monkeypatch):
    """As on Windows before Python 3.13, where it moves in steps of 15.6 ms."""
    clock = SimulatedClock()
    coarse = SimpleNamespace(
        monotonic=lambda: clock.now // 0.0156 * 0.0156, perf_counter=clock.monotonic, sleep=clock.sleep
    )
    monkeypatch.setattr("robots.control.loop.time", coarse)
    times = [clock.now for _ in zip(ticks(500, coarse), range(100), strict=False)]
    np.testing.assert_allclose(np.diff(times), 0.002)


def test_a_broken_link_is_restored_on_request_and_only_a_new_plan_moves_the_arm(planar_space, motion, driver):
    with pytest.raises(robots.DriverError, match="unplugged"):
        robots.execute(motion, driver, guard=at_time(1, lambda: driver.inject("unplugged")), clock=SimulatedClock())
    state = driver.reconnect()
    assert state.q.tolist() == driver.read().q.tolist() == motion.at(1).tolist()
    with pytest.raises(robots.DriverError, match="from the trajectory's start"):
        robots.execute(motion, driver)
    assert robots.execute(planners.plan(planar_space, state.q, motion.end), driver, clock=SimulatedClock()).completed


def test_reconnecting_is_bounded_and_can_be_cancelled(motion, driver):
    answered, stop, tries = threading.Event(), threading.Event(), []
    driver.reopen = lambda: tries.append(answered.wait(20))
    with pytest.raises(robots.DriverError, match=r"not restored within 0\.05 s") as error:
        driver.reconnect(timeout=0.05)
    threading.Timer(0.05, stop.set).start()
    assert (error.value.kind, driver.reconnect(stop=stop)) == ("timeout", None)
    with pytest.raises(robots.DriverError, match="has not been restored"):
        robots.execute(motion, driver)
    answered.set()
    assert (driver.reconnect().q.tolist(), tries) == ([1, 0], [True])
    with pytest.raises(robots.DriverError, match="cannot reconnect"):
        BacklashArm(driver.robot, [0, 0]).reconnect()
