import threading

import numpy as np
import pytest

import planners
import robots
from robots.control.loop import ticks
from tests.helpers import FakeClock


@pytest.fixture
def motion(planar_space):
    return planners.plan(planar_space, [1, 0], [-1, 0])


def test_the_sim_ends_at_the_goal_on_time(planar_space, motion):
    with robots.connect("sim", planar_space.robot, start=[1, 0]) as driver:
        report = robots.execute(motion, driver, clock=FakeClock())
        assert (report.completed, driver.read().q.tolist()) == (True, [-1, 0])
    assert report.times[-1] == pytest.approx(motion.duration, abs=0.01)
    with pytest.raises(robots.DriverError, match="closed"):
        driver.read()


def test_the_stop_flag_brakes_within_the_limits(planar_space, motion):
    stop, clock = threading.Event(), FakeClock()
    stop.is_set = lambda: clock.now > 100.5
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
        assert robots.execute(unproven, driver, unproven=True, clock=FakeClock()).completed


def test_an_unknown_driver_is_not_replaced_by_another(planar_space):
    with pytest.raises(robots.DriverError, match="unknown driver 'simm'"):
        robots.connect("simm", planar_space.robot)


@pytest.mark.parametrize(("work", "period"), [(0.008, 0.02), (0.03, 0.03)])
def test_the_loop_neither_drifts_nor_bursts(work, period):
    clock, times = FakeClock(), []
    for tick, _ in zip(ticks(50, clock), range(100), strict=False):
        times.append(clock.now)
        clock.now += work if tick != 40 else 0.5
    gaps = np.delete(np.diff(times), 40)
    np.testing.assert_allclose(gaps, period, atol=1e-9)
