"""What is commanded is what was proven: by `execute`'s ticks, and by a ROS controller's spline."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.interpolate import BPoly
from scipy.spatial import cKDTree

import cspace
import planners
import robots
from robots.control.loop import SimulatedClock
from robots.drivers.sim import SimDriver
from tests.test_robots.test_execution import hardest_push

PROFILES = ("trapezoid", "jerk_limited", "linear", "smooth", "minimum_jerk")


@pytest.fixture(scope="module")
def space():
    arm = robots.planar([0.5, 0.45], lower=-3, upper=3, max_velocity=3, max_acceleration=10, max_jerk=200)
    return cspace.Space(arm, {"post": cspace.Cylinder(0.005, 1, at=(0.85, 0, 0))})


@pytest.fixture(scope="module")
def motions(space):
    made = {profile: planners.plan(space, [0.5, 0], [-0.5, 0], profile=profile) for profile in PROFILES}
    bend = np.linspace([1, 0], [2, 1], 50) + 0.1 * np.sin(np.linspace([0, 0], [9, 0], 50))
    t, q, velocity, _ = made["trapezoid"].sample(50)
    return made | {
        "followed": planners.follow(space, bend),
        "line": planners.plan_line(space, [1, 1], planners.PoseGoal(space.robot.fk([1.1, 0.8]).position)),
        "joined": made["smooth"].then(planners.plan(space, [-0.5, 0], [-1, 1]), pause=0.123),
        "samples": robots.Trajectory.from_samples(space.robot.joint_names, t, q, velocity),
        "still": planners.plan(space, [1, 0], [1, 0]),
    }


def distance_from(motion, poses):
    return cKDTree(motion.at(np.linspace(0, motion.duration, 200_000))).query(poses, p=np.inf)[0].max()


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("stop_at", [0.1, np.inf])
def test_the_lines_between_commands_stay_on_the_curve(space, motions, profile, stop_at):
    clock = SimulatedClock()
    stop = type("Stop", (), {"is_set": lambda _: clock.now > stop_at})()
    with robots.connect("sim", space.robot, start=[0.5, 0], rate=37) as driver:
        q = robots.execute(motions[profile], driver, stop=stop, clock=clock).commanded
    assert distance_from(motions[profile], np.linspace(q[:-1], q[1:], 20).reshape(-1, 2)) <= 1e-3
    assert np.abs(np.diff(q, axis=0)).max() * 37 <= 3 + 1e-9


def test_a_rate_too_low_for_the_motion_is_refused_with_a_way_out(space, motions):
    with robots.connect("sim", space.robot, start=[0.5, 0], rate=20) as driver:
        with pytest.raises(robots.DriverError, match=r"at 20 Hz.* 0\.0031 off.*scaled\(0\.56\)"):
            robots.execute(motions["trapezoid"], driver)
        assert driver.read().q.tolist() == [0.5, 0]
        assert robots.execute(motions["trapezoid"].scaled(0.56), driver, clock=SimulatedClock()).completed


def test_verified_samples_play_despite_their_rounding(space, motions):
    t, q, _, _ = motions["trapezoid"].sample(500)
    theirs = planners.verify(space, robots.Trajectory.from_samples(space.robot.joint_names, t, q.round(4))).trajectory
    with robots.connect("sim", space.robot, start=[0.5, 0], rate=500) as driver:
        assert robots.execute(theirs, driver, clock=SimulatedClock()).completed


def with_slider(space, motion, slider, stop_at=np.inf):
    class Slider(SimDriver):
        def read(self):
            return dataclasses.replace(super().read(), speed_scaling=slider(clock.now))

    clock = SimulatedClock()
    with Slider(space.robot, start=motion.start) as driver:
        return robots.execute(motion, driver, clock=clock, stop=SimpleNamespace(is_set=lambda: clock.now >= stop_at))


@pytest.mark.parametrize("setting", [1, 0.5, 0.1, 0])
def test_a_stop_begins_at_the_speed_that_the_slider_has_left(space, setting):
    motion = planners.plan(space, [1, -3], [1, 3], profile="trapezoid")
    report = with_slider(space, motion, lambda t: 1 if t < 0.4 else setting, stop_at=0.995)
    travel = report.commanded[-1, 1] - report.commanded[99, 1]
    assert travel == pytest.approx((3 * setting) ** 2 / (2 * 10), abs=1e-4)
    assert hardest_push(report) <= 10 + 1e-6


def test_the_slider_keeps_samples_within_the_limits(space):
    samples = robots.Trajectory.from_samples(
        space.robot.joint_names, *planners.plan(space, [1, -3], [1, 3]).sample(100)[:2]
    )
    assert hardest_push(with_slider(space, samples, lambda t: 0.9 if 0.1 < t < 0.25 else 1)) <= 10.1


def test_cubics_through_samples_that_pass_a_limit_are_not_exported(space):
    t, q, velocity, _ = planners.plan(space, [1, -3], [1, 2.9], profile="trapezoid").sample(35)
    theirs = planners.verify(space, robots.Trajectory.from_samples(space.robot.joint_names, t, q, velocity)).trajectory
    with pytest.raises(robots.ModelError, match="would pass the limits; slow it with scaled") as refusal:
        theirs.to_ros()
    assert theirs.scaled(float(str(refusal.value).rpartition("(")[2][:-1])).to_ros()["points"]


def test_the_clock_follows_the_speed_slider_within_the_limits(space):
    report = with_slider(space, planners.plan(space, [1, -3], [1, 3]), lambda t: 0.25 if 0.5 < t < 2.5 else 1.0)
    speeds = np.diff(report.commanded[:, 1]) * 100
    assert report.completed
    assert speeds[100:240] == pytest.approx(0.75)
    assert speeds[290] == pytest.approx(3)
    assert hardest_push(report) <= 10 + 1e-6


@pytest.mark.parametrize("name", [*PROFILES, "followed", "line", "joined", "samples"])
@pytest.mark.parametrize("rate", [10, 100])
def test_a_controllers_spline_stays_on_the_curve_and_within_the_limits(space, motions, name, rate):
    motion = motions[name]
    points = motion.to_ros(rate)["points"]
    times = [point["time_from_start"]["sec"] + 1e-9 * point["time_from_start"]["nanosec"] for point in points]
    fields = [field for field in ("positions", "velocities", "accelerations") if points[0][field]]
    spline = BPoly.from_derivatives(times, [[np.array(point[field]) for field in fields] for point in points])
    t = np.linspace(0, times[-1], 20_000)
    assert 0 < np.diff(times).min() <= np.diff(times).max() <= 1.11 / rate
    assert times[-1] <= motion.duration * 1.05
    assert np.abs(spline(t) - motion.at(t * motion.duration / times[-1])).max() <= 1e-3
    assert points[-1]["positions"] == motion.end.tolist()
    for order, limit in enumerate((3, 10)[: len(motion.limited)], start=1):
        assert np.abs(spline(t, order)).max() <= limit * 1.0021


def test_a_message_for_standing_still_and_one_at_too_low_a_rate(motions):
    assert [point["positions"] for point in motions["still"].to_ros()["points"]] == [[1, 0]]
    mixed = motions["linear"].then(planners.trapezoid([[-0.5, 0], [-2, 0]], 3, 10))
    with pytest.raises(robots.ModelError, match="raise the rate"):
        mixed.to_ros(10)
