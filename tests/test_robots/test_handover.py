"""`execute` with a driver whose controller plays trajectories by itself, on a simulated clock."""

import itertools
from contextlib import nullcontext

import numpy as np
import pytest

import cspace
import planners
import robots
from robots.control.loop import SimulatedClock
from robots.formats.ros_trajectory import controller_points
from robots.trajectory.editing import backwards
from tests.emulators.trajectory_player import Player, rejection
from tests.helpers import PANDA_READY

GOAL = PANDA_READY + [1.6, 0.3, 0, 0.3, 0, 0.2, 0.5, 0]


class PlayingArm(robots.Driver, SimulatedClock):
    """It is its own clock. Trajectories arrive late by `latencies`, in turn, and `events` happen at their times."""

    tracking_tolerance, hand_over_lead, usual_lag = 0.02, 0.06, 0.05

    def __init__(self, robot, events=(), latencies=(), lag=0.05, joins="blending"):
        self.robot, self.player, self.events = robot, Player(PANDA_READY, lag), dict(events)
        self.latencies, self.joins, self.targets = iter(latencies), joins, [PANDA_READY]
        self.now, self.history, self.handed, self.is_stopped, self.is_at_work = 0.0, [PANDA_READY], [], False, False
        self.device_clock = self

    def sleep(self, seconds):
        for _ in range(max(round(seconds / 0.002), 1)):
            for time in [time for time in self.events if time <= self.now]:
                self.events.pop(time)(self)
            self.now += 0.002
            self.player.advance(0.002)
            self.targets.append(self.player.target)
            self.history.append(self.player.q)

    def read(self):
        return robots.State(self.player.q, self.now, speed_scaling=self.player.slider)

    def hand_over(self, trajectory, delay):
        stamps, states = controller_points(trajectory, self.rate)
        points = [(stamp / 1e9 + delay, *state, (), ())[:4] for stamp, state in zip(stamps, states, strict=True)]
        assert delay > 0 and not rejection(trajectory.joint_names, trajectory.joint_names, points)
        self.events[self.now + next(self.latencies, 0)] = lambda _: self.player.play(points, self.joins)
        self.handed.append(trajectory)

    def supervise(self, q):
        return self.player.is_playing or self.is_at_work

    def command(self, q):
        raise AssertionError("it takes whole trajectories")

    def hold(self):
        self.player.go_to(self.player.q)

    def is_set(self):
        return self.is_stopped


def stop(arm):
    arm.is_stopped = True


def slider(value):
    return lambda arm: setattr(arm.player, "slider", value)


@pytest.fixture(scope="module")
def motion(panda):
    space = cspace.Space(panda, {"post": cspace.Cylinder(0.04, 0.6, at=(0.26, 0.26, 0.3))}, margin=0.01)
    return planners.plan(space, PANDA_READY, GOAL, speed=0.7)


def assert_on_path_and_smooth(arm, motion, most=1.05):
    """The controller's targets are on the path, and the arm that trails them keeps its limits."""
    q, path = np.array(arm.history), motion.at(np.linspace(0, motion.duration, 4000))
    assert max(np.abs(path - row).max(axis=1).min() for row in arm.targets[::5]) < 0.001
    assert (np.abs(q[50:] - 2 * q[25:-25] + q[:-50]) / 0.05**2 / arm.robot.max_acceleration).max(initial=0) <= most


@pytest.mark.parametrize("joins", ["blending", "desired"])
@pytest.mark.parametrize("lag", [0.01, 0.05, 0.08])
def test_the_stretches_make_up_the_motion_whatever_the_lag(panda, motion, tmp_path, joins, lag):
    report = robots.execute(motion, arm := PlayingArm(panda, lag=lag, joins=joins), log=tmp_path / "log")
    assert report.completed and report.final_error < 1e-3 and 3 < len(arm.handed) < motion.duration / 0.14
    assert_on_path_and_smooth(arm, motion)
    assert np.array_equal(robots.FlightLog.load(tmp_path / "log").commanded, report.commanded)


@pytest.mark.parametrize("when", [0.02, 0.15, 0.5, 0.9])
@pytest.mark.parametrize("pace", [1.0, 0.3])
def test_a_stop_keeps_to_the_path(panda, motion, when, pace):
    arm = PlayingArm(panda, {-1: slider(pace), when / pace: stop})
    assert not robots.execute(motion, arm, stop=arm).completed
    assert not arm.player.is_playing and np.abs(arm.player.q - GOAL).max() > 0.1
    assert_on_path_and_smooth(arm, motion)


class Killed(BaseException):
    pass


class Orphan(PlayingArm):
    """Once it is stopped, nothing more reaches its controller."""

    def read(self):
        if self.is_stopped:
            raise Killed
        return super().read()

    def hold(self):
        pass

    def hand_over(self, trajectory, delay):
        if not self.is_stopped:
            super().hand_over(trajectory, delay)


@pytest.mark.parametrize("when", [0.01, 0.4, 1.1, 1.6])
@pytest.mark.parametrize("kind", ["trapezoid", "jerk_limited", "paused", "samples"])
def test_the_arm_brakes_along_the_path_soon_after_the_process_is_killed(panda, motion, when, kind):
    slow = motion.scaled(0.4)
    if kind == "jerk_limited":
        panda = robots.load("panda", max_jerk=100)
        slow = planners.plan(cspace.Space(panda), PANDA_READY, GOAL, speed=0.2, profile=kind)
    elif kind == "paused":
        slow = motion.then(backwards(motion), pause=0.7).then(motion)
    elif kind == "samples":
        t = np.linspace(0, slow.duration, 200)
        slow = robots.Trajectory.from_samples(slow.joint_names, t, slow.at(t), slow.at(t, 1))
    with pytest.raises(Killed):
        robots.execute(slow, arm := Orphan(panda, {when: stop}), unproven=True)
    arm.sleep(0.85)
    assert not arm.player.is_playing and arm.now < slow.duration - 0.5
    assert_on_path_and_smooth(arm, slow)


def test_stretches_that_arrive_unevenly_keep_the_arm_within_its_limits(panda, motion):
    arm = PlayingArm(panda, latencies=np.random.default_rng(0).uniform(0, 0.006, 50))
    assert robots.execute(motion, arm).completed
    assert_on_path_and_smooth(arm, motion)


def test_a_controller_that_began_late_is_not_made_to_leap(panda, motion):
    arm = PlayingArm(panda, {0.9: stop}, latencies=[0.12])
    robots.execute(motion, arm, stop=arm)
    assert_on_path_and_smooth(arm, motion, most=1.5)


def test_a_late_tick_does_not_lose_the_arm(panda, motion):
    arm = PlayingArm(panda)
    assert robots.execute(motion, arm, guard=lambda _, t: arm.sleep(0.15) if 0.5 < t < 0.6 else None).completed


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        (lambda arm: setattr(arm.player, "is_blocked", True), "tracking"),
        (lambda arm: setattr(arm, "is_at_work", True), "timeout"),
        (lambda arm: stop(arm) or slider(0.0)(arm), "emergency stop"),
    ],
)
def test_a_fault_takes_the_trajectory_back(panda, motion, event, kind):
    arm = PlayingArm(panda, {0.5: event})
    with pytest.raises(robots.DriverError) as caught:
        robots.execute(motion, arm, stop=arm)
    assert caught.value.kind == kind and not arm.player.is_playing
    assert kind == "timeout" or arm.now < 1


def test_a_detour_is_handed_over_in_mid_motion(panda):
    empty = cspace.Space(panda, margin=0.02)
    straight = planners.plan(empty, PANDA_READY, GOAL, speed=0.4)
    blocked = empty.with_scene({"ball": cspace.Sphere(0.04, at=panda.fk(straight.at(1.5)).position)})
    guard = planners.Replanner(empty, straight, timeout=5)
    arm = PlayingArm(panda, {0.3: lambda _: guard.update(blocked)})
    assert robots.execute(straight, arm, guard=guard, clock=arm).completed and guard.events == ["replanned"]
    assert blocked.clearance(np.array(arm.history)).min() > 0.018


def test_jaws_go_on_pressing(panda, motion):
    arm = PlayingArm(panda)
    arm._squeeze[7] = 0.0
    robots.execute(motion, arm)
    assert not arm.handed[0].at([0, 1, 9])[:, 7].any()


@pytest.mark.parametrize("step", [0, 1e-14, 1e-11, 1e-8, 1e-6])
def test_a_move_of_next_to_nothing_completes(panda, step):
    assert robots.execute(
        planners.plan(cspace.Space(panda), PANDA_READY, {"panda_joint1": step}), PlayingArm(panda)
    ).completed


def test_corners_are_refused(panda):
    space = cspace.Space(panda, {"post": cspace.Cylinder(0.04, 0.6, at=(0.26, 0.26, 0.3))})
    with pytest.raises(robots.DriverError, match="corners"):
        robots.execute(planners.plan(space, PANDA_READY, GOAL, profile="linear"), PlayingArm(panda))


class SlowWriter(PlayingArm):
    def hand_over(self, trajectory, delay):
        self.sleep(0.08)
        if delay < 0.09:
            raise robots.DriverError("too late", "late")
        super().hand_over(trajectory, delay - 0.08)


def test_an_arm_at_rest_waits_for_a_trajectory_that_is_written_out_slowly(panda):
    arm, goal = SlowWriter(panda), PANDA_READY + [0.2, 0, 0, 0, 0, 0, 0, 0]
    assert robots.execute(planners.plan(cspace.Space(panda), PANDA_READY, goal), arm).completed
    assert len(arm.handed) == 1
    np.testing.assert_allclose(arm.player.q, goal, atol=1e-3)


@pytest.mark.parametrize("misses", [2, 100])
def test_a_stretch_that_is_late_is_tried_again_while_the_last_one_lasts(panda, motion, misses):
    class Busy(PlayingArm):
        def hand_over(self, trajectory, delay):
            if self.handed and next(attempts) < misses:
                raise robots.DriverError("too late", "late")
            super().hand_over(trajectory, delay)

    arm, attempts = Busy(panda), itertools.count()
    with pytest.raises(robots.DriverError, match="too late") if misses > 2 else nullcontext():
        assert robots.execute(motion, arm).completed
        assert_on_path_and_smooth(arm, motion)
    assert not arm.player.is_playing


def test_a_guard_that_raises_has_the_controller_play_a_stop_first(panda, motion):
    arm = PlayingArm(panda)
    with pytest.raises(ZeroDivisionError):
        robots.execute(motion, arm, guard=lambda *_: None if arm.now < 0.6 else 1 / 0)
    speeds = np.abs(np.diff(arm.targets, axis=0)).max(axis=1) / 0.002
    assert speeds.max() > 0.5 and not speeds[-20:].any() and np.abs(arm.targets[-1] - GOAL).max() > 0.1
    assert np.abs(np.diff(speeds)).max() / 0.002 < 1.1 * panda.max_acceleration.max()


def test_a_controller_plays_a_motion_among_moving_obstacles_on_time(panda):
    space = cspace.Space(panda, {"ball": cspace.Moving(cspace.Sphere(0.1, at=(2, 2, 2)), (0, 0.25, 0))}, margin=0.01)
    timed, arm = planners.plan(space, PANDA_READY, GOAL, speed=0.7), PlayingArm(panda)
    assert robots.execute(timed, arm, clock=arm, start_time=0.5).completed
    due = timed.at(0.002 * np.arange(len(arm.history)) - 0.5)
    assert np.linalg.norm(panda.fk(np.array(arm.history)).position - panda.fk(due).position, axis=1).max() < 0.01
