"""The UR driver through ur_rtde, against a controller that lags, brakes, pauses and has a watchdog."""

import ctypes
import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from unittest.mock import Mock

import numpy as np
import pytest

import cspace
import planners
import robots
from robots.control.loop import SimulatedClock
from robots.drivers import ur_session
from tests.emulators.ur_controller import CLEAR, PAUSED, PLAYING, SERVO, STOPPED, UrController

pytest.importorskip("rtde_control")

START = np.radians([-50, -80, 100, -110, -90, 0])
PAN = np.eye(6)[0]


@pytest.fixture(scope="module")
def arm():
    return robots.load("ur5e")


@pytest.fixture(scope="module")
def boot():
    with ExitStack() as stack:

        def start(**options):
            device = UrController(START, lag=True, **options)
            stack.callback(device.unplug)
            return device

        yield start


@pytest.fixture(scope="module")
def controller(boot):
    return boot()


@pytest.fixture(scope="module")
def cb3(boot):
    return boot(version=(3, 15))


@pytest.fixture
def device(controller):
    """Starting a controller is slow, so the tests share one."""
    controller.fault = None
    wait_until(lambda: not controller.servoing and not controller.speed)
    controller.reset(START)
    return controller


@pytest.fixture
def driver(arm, device):
    driver = robots.connect("ur", arm, host=device.host, rate=125)
    yield driver
    with suppress(robots.DriverError):
        driver.close()


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def pan(driver, angle, seconds=0.5, **options):
    start = driver.read().q
    ends = [start, start + angle * PAN]
    motion = robots.Trajectory.from_samples(driver.robot.joint_names, [0, seconds], ends, np.zeros((2, 6)))
    return robots.execute(motion, driver, unproven=True, **options)


def set_off(driver, device):
    """Leave the arm crawling to a target that is far ahead of it."""
    device.slider = 0.05
    driver.command(START + 0.3 * PAN)
    wait_until(lambda: device.speed > 0)


def assert_stays_once_cleared(device):
    rest = device.q
    device.slider, device.fault = 1, None
    time.sleep(0.2)
    np.testing.assert_array_equal(device.q, rest)


def hold_the_gil(seconds):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


@contextmanager
def moving_client(device):
    code = f"""
import sys, time, numpy, robots
driver = robots.connect("ur", robots.load("ur5e"), host=sys.argv[1], rate=125)
while True:
    try:
        driver.command(numpy.array({(START + 0.3 * PAN).tolist()}))
    except robots.DriverError:
        pass
    time.sleep(0.008)
"""
    device.slider = 0.02
    with subprocess.Popen([sys.executable, "-c", code, device.host]) as child:
        try:
            wait_until(lambda: device.speed > 0)
            yield child
        finally:
            child.kill()


@pytest.mark.parametrize("fault", ["safeguard stop", "protective stop", "pause"])
def test_a_pause_ends_a_motion_for_good(driver, device, fault):
    def interrupt(trajectory, t):
        if t > 0.2:
            device.fault = fault

    with pytest.raises(robots.DriverError, match=fault) as error:
        pan(driver, 0.5, 1, guard=interrupt)
    assert error.value.kind == "emergency stop"
    assert_stays_once_cleared(device)
    with pytest.raises(robots.DriverError, match=f"{fault}.*reconnect"):
        driver.command(START)
    wait_until(lambda: device.codes[-1] == CLEAR)
    assert driver.reconnect().stopped is None
    assert not device.servoing
    assert pan(driver, 0.02, 0.2).completed


@pytest.mark.parametrize("dashboard_obeys", [True, False])
def test_nothing_resumes_after_closing_in_a_safeguard_stop(driver, device, dashboard_obeys):
    device.dashboard_obeys = dashboard_obeys
    set_off(driver, device)
    device.fault = "safeguard stop"
    wait_until(lambda: driver.read().stopped)
    if dashboard_obeys:
        driver.close()
    else:
        with pytest.raises(robots.DriverError, match="did not confirm the stop"):
            driver.close()
    assert_stays_once_cleared(device)


def test_nothing_resumes_after_the_process_dies_in_a_safeguard_stop(device):
    with moving_client(device) as child:
        # Frozen first, so that it has no chance to react.
        child.send_signal(signal.SIGSTOP)
        device.fault = "safeguard stop"
    wait_until(lambda: device.program == STOPPED)
    assert_stays_once_cleared(device)


def test_the_program_ends_with_the_process_and_another_may_connect(arm, device):
    with moving_client(device):
        device.slider = 0.5
    with robots.connect("ur", arm, host=device.host):
        assert np.abs(device.q - START - 0.3 * PAN).max() < 1e-3
        assert not device.servoing


def test_a_safeguard_stop_switches_a_programs_output_off(arm, driver, device):
    steps = [START + 0.05 * PAN, planners.Output("arc", True), START + 0.5 * PAN, planners.Output("arc", False)]
    program, seen = planners.plan_program(cspace.Space(arm), START, steps, speed=0.1), []

    def switch(on):
        seen.append((on, device.q[0] - START[0]))
        device.fault = "safeguard stop"

    with pytest.raises(robots.DriverError, match="safeguard"):
        planners.run_program(program, driver, outputs={"arc": switch})
    assert [on for on, _ in seen] == [True, False]
    assert seen[0][1] > 0.05 - 0.02 and seen[1][1] < 0.45


def test_a_safeguard_stop_between_motions_passes(driver, device):
    device.fault = "safeguard stop"
    wait_until(lambda: device.program == PAUSED and "safeguard" in (driver.read().stopped or ""))
    with pytest.raises(robots.DriverError, match="safeguard"):
        driver.command(START + PAN)
    assert_stays_once_cleared(device)
    wait_until(lambda: driver.read().stopped is None)
    assert pan(driver, 0.02, 0.2).completed


def test_the_watchdog_stops_a_motion_when_the_drivers_own_process_freezes(driver, device):
    set_off(driver, device)
    child = driver._link._process.pid
    os.kill(child, signal.SIGSTOP)
    wait_until(lambda: device.watchdog_stops and not device.speed)
    os.kill(child, signal.SIGCONT)
    assert_stays_once_cleared(device)


def test_harmless_gaps_do_not_end_the_program(arm, driver, device, cb3):
    hold_the_gil(0.4)
    with robots.connect("ur", arm, host=cb3.host):
        pass
    # At 3 rad/s, braking would take several times the watchdog's period.
    driver.command(START + 0.3 * PAN)
    wait_until(lambda: device.q[0] > START[0])
    driver.hold()
    hold_the_gil(0.4)
    assert (device.watchdog_stops, device.program, device.uploads) == (0, PLAYING, 1)
    assert pan(driver, 0.02, 0.2).completed


@pytest.mark.parametrize("polls", [3, math.inf])
def test_a_computer_that_was_held_up_gives_the_link_a_moment_before_it_blames_it(polls, monkeypatch):
    """The next state comes some polls after the pause, or never."""
    clock, receive, control = SimulatedClock(), Mock(), Mock()
    receive.getRuntimeState.return_value, receive.getRobotMode.return_value = PLAYING, 7
    receive.getSafetyStatusBits.return_value = 1
    receive.getTimestamp = lambda: float(clock.now > 0.2 + polls * 0.004)
    monkeypatch.setitem(sys.modules, "rtde_receive", Mock(RTDEReceiveInterface=lambda *_: receive))
    stand_ins = {
        "time": clock,
        "threading": Mock(),
        "_version": lambda _: (5, 11),
        "_control_interface": lambda _: control,
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(ur_session, name, value)
    session = ur_session._Session("unused", None, 0.1, 300)
    session.command(START.tolist())
    clock.sleep(0.2)
    with pytest.raises(ur_session._RefusedError, match="no new state") if polls > 3 else nullcontext():
        session.command(START.tolist())
    assert control.servoJ.call_count == (1 if polls > 3 else 2) and clock.now < 0.25


def test_polyscope_x_has_no_dashboard_and_takes_a_program_from_10_10_on(arm, boot):
    with pytest.raises(robots.DriverError, match=r"PolyScope X 10\.9.*10\.10 or later"):
        robots.connect("ur", arm, host=boot(version=(10, 9)).host)
    with robots.connect("ur", arm, host=boot(version=(10, 10)).host, rate=125) as driver:
        assert pan(driver, 0.02, 0.2).completed


@pytest.mark.parametrize(("ending", "slider"), [("hold", 1), ("close", 0.5), ("silence", 1)])
def test_a_trailing_arm_reaches_its_last_target(driver, device, ending, slider):
    device.slider = slider
    driver.command(START + 0.05 * PAN)
    wait_until(lambda: device.q[0] > START[0])
    if ending == "silence":
        wait_until(lambda: not device.servoing)
    else:
        getattr(driver, ending)()
    assert not device.servoing
    assert np.abs(device.q - START - 0.05 * PAN).max() < 2e-4


def test_the_rate_is_the_controllers_own(arm, device, cb3):
    cb3.reset(START)
    with pytest.raises(robots.DriverError, match="at most 125 commands a second, not 500"):
        robots.connect("ur", arm, host=cb3.host, rate=500)
    assert not cb3.uploads
    for host, rate in ((cb3.host, 125), (device.host, 500)):
        with robots.connect("ur", arm, host=host) as driver:
            assert driver.rate == rate
            assert pan(driver, 0.005, 0.1).completed


def test_the_slider_is_reported(driver, device):
    assert driver.read().speed_scaling == 1
    device.slider = 0.3
    wait_until(lambda: driver.read().speed_scaling == 0.3)
    device.fault = "pause"
    wait_until(lambda: driver.read().speed_scaling == 0)


def test_the_tool_pose_is_in_the_world_and_urs_base_frame_is_half_a_turn_from_it(arm, driver):
    # UR's published Denavit-Hartenberg parameters of a UR5e give the flange in its Base frame.
    a, d = [0, -0.425, -0.3922, 0, 0, 0], [0.1625, 0, 0, 0.1333, 0.0997, 0.0996]
    flange = np.eye(4)
    for q, length, offset, twist in zip(START, a, d, np.radians([90, 0, 0, 90, -90, 0]), strict=True):
        c, s, ct, st = np.cos(q), np.sin(q), np.cos(twist), np.sin(twist)
        flange = flange @ [
            [c, -s * ct, s * st, length * c],
            [s, c * ct, -c * st, length * s],
            [0, st, ct, offset],
            np.eye(4)[3],
        ]
    np.testing.assert_allclose(driver.tool_pose()[:3], flange[:3, 3] * [-1, -1, 1], atol=1e-6)
    q = driver.read().q
    in_base = arm.fk(q, "base").inverse() @ arm.fk(q)
    np.testing.assert_allclose(in_base.matrix, flange, atol=1e-6)


@pytest.mark.parametrize("fault", ["dropped", "stalled", "restarted"])
def test_reconnecting_sends_no_old_target(driver, device, fault):
    def interrupt(trajectory, t):
        if t > 0.2 and not broken:
            broken.append(t)
            if fault == "restarted":
                device.unplug()
            else:
                device.fault = fault

    broken = []
    with pytest.raises(robots.DriverError):
        pan(driver, 0.5, 1, guard=interrupt)
    if fault == "restarted":
        with pytest.raises(robots.DriverError, match="not restored"):
            driver.reconnect(timeout=0.2)
        device.boot()
    wait_until(lambda: device.program == STOPPED and not device.speed)
    assert device.uploads == 1, "ur_rtde reconnected by itself"
    assert_stays_once_cleared(device)
    rest, sent = device.q, len(device.codes)
    state = driver.reconnect()
    time.sleep(0.1)
    assert SERVO not in device.codes[sent:]
    np.testing.assert_array_equal([state.q, device.q], [rest, rest])
    assert pan(driver, 0.02, 0.2).completed


def test_no_target_is_queued_on_a_stalled_link(driver, device):
    device.fault = "stalled"
    time.sleep(0.3)
    with pytest.raises(robots.DriverError):
        driver.command(START + PAN)
    assert_stays_once_cleared(device)
    assert SERVO not in device.codes


def test_reconnecting_to_a_silent_controller_can_be_cancelled(arm, driver, device):
    device.fault = "frozen"  # It answers the handshake, so ur_rtde's constructor waits for a first state.
    with pytest.raises(robots.DriverError, match="does not answer"):
        wait_until(lambda: not driver.read())
    stop = threading.Event()
    threading.Timer(0.5, stop.set).start()
    assert driver.reconnect(timeout=60, stop=stop) is None
    driver.close()
    assert driver._link._process.poll() is not None
    device.fault = None
    robots.connect("ur", arm, host=device.host).close()


def test_execute_returns_with_the_tool_within_a_millimetre_of_the_goal(arm, driver, device):
    assert pan(driver, 0.3, 0.7).completed
    on_return = device.q
    driver.close()
    for q in (on_return, device.q):
        assert np.linalg.norm(arm.fk(q).position - arm.fk(START + 0.3 * PAN).position) < 1e-3


def test_a_motion_completes_with_the_slider_at_30_percent(driver, device):
    device.slider = 0.3
    wait_until(lambda: driver.read().speed_scaling == 0.3)
    assert pan(driver, 0.6, 0.9).completed
    assert np.abs(device.q - START - 0.6 * PAN).max() < 0.002
