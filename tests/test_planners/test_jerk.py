"""Jerk-limited motions round corners, and from a moving start."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import trapezoid

import cspace
import planners
import robots
from planners.timing import jerk
from robots.model.robot import joint_space_of
from tests.helpers import assert_sound_curve

START, GOAL = (1, 0, 0), (-1, 0, 0.5)


def post_space(max_jerk):
    arm = robots.planar([0.3, 0.15, 0.1], lower=-3, upper=3, max_velocity=[1, 2, 3], max_jerk=max_jerk)
    return cspace.Space(arm, {"post": cspace.Sphere(0.03, at=(0.45, 0, 0))})


def assert_sound(space, motion):
    robot = space.robot
    assert motion.limited == ("velocity", "acceleration", "jerk")
    assert_sound_curve(motion, [robot.max_velocity, robot.max_acceleration, robot.max_jerk])
    assert planners.verify(space, motion).violations == ()


@given(st.integers(0, 1000), st.sampled_from([0.1, 2, 20, 5000, 1e9]), st.sampled_from([1, 3]))
def test_any_limit_on_jerk_is_kept(seed, max_jerk, effort):
    space = post_space(max_jerk)
    motion = planners.plan(space, START, GOAL, profile="jerk_limited", seed=seed, effort=effort)
    assert_sound(space, motion)
    if max_jerk >= 5000:
        assert motion.duration < 1.02 * planners.plan(space, START, GOAL, seed=seed, effort=effort).duration


@given(st.integers(0, 1000), st.sampled_from([5, 50, 5000]))
def test_a_moving_start_begins_with_its_velocity_and_no_acceleration(seed, max_jerk):
    space, velocity = post_space(max_jerk), np.random.default_rng(seed).uniform(-0.7, 0.7, 3)
    motion = planners.plan(space, START, GOAL, profile="jerk_limited", start_velocity=velocity, seed=seed)
    assert_sound(space, motion)
    np.testing.assert_allclose([motion.at(0, order) for order in range(3)], [START, velocity, [0] * 3], atol=1e-9)
    np.testing.assert_allclose(motion.end, GOAL)


def test_a_start_towards_the_goal_does_not_stop_on_the_way():
    motion = planners.plan(post_space(50), START, (2.9, 0, 0), profile="jerk_limited", start_velocity=[1, 0, 0])
    # It cruises, and then brakes for half a second and the window.
    assert motion.duration == pytest.approx(1.9 + 0.25 + 0.04, abs=1e-3)


def test_a_stop_that_the_limit_on_jerk_makes_too_long_is_refused():
    space, request = post_space(5), ((2.7, 0, 0), START)
    assert planners.plan(space, *request, start_velocity=[1, 0, 0], profile="trapezoid").proof
    with pytest.raises(planners.PlanningError, match="cannot stop in time") as raised:
        planners.plan(space, *request, start_velocity=[1, 0, 0], profile="jerk_limited")
    assert raised.value.kind == "position"


def test_the_running_mean_is_that_of_dense_samples():
    space = post_space(20)
    parabolas = planners.plan(space, START, GOAL, profile="trapezoid")
    mean, _ = jerk.averaged(parabolas, 0.3, parabolas.start)
    for t in np.linspace(0, mean.duration, 20):
        window = np.linspace(t - 0.3, t, 2001)
        np.testing.assert_allclose(mean.at(t), trapezoid(parabolas.at(window), window, axis=0) / 0.3, atol=1e-7)


def test_sweeping_many_cubics_at_once_sees_a_bead_anywhere():
    space, random = post_space(20), np.random.default_rng(0)
    parabolas, rates = (
        planners.plan(space, START, GOAL, profile="trapezoid"),
        joint_space_of(space.robot).limits[2:].copy(),
    )
    motion, is_free, is_direct = jerk.ramped(space, parabolas, rates)
    assert is_free and not is_direct
    for t in random.uniform(0.05, 1, 60) * motion.duration:
        bead = cspace.Sphere(1e-4, at=space.robot.fk(motion.at(t)) @ (0.0098, 0, 0))
        assert not jerk.ramped(cspace.Space(space.robot, space.scene | {"bead": bead}, margin=0), parabolas, rates)[1]


@pytest.mark.parametrize("max_jerk", [1e8, 1e12])
def test_a_huge_limit_on_jerk_is_as_good_as_none(max_jerk):
    space = post_space(max_jerk)
    for goal in np.random.default_rng(0).uniform(1.2, 2, (20, 3)):
        motion = planners.plan(space, START, goal, profile="jerk_limited")
        assert motion.duration < planners.plan(space, START, goal).duration + 1e-3


def test_a_creeping_start_costs_little_more_than_one_from_rest():
    request = post_space(5), START, np.add(START, 1e-4)
    at_rest = planners.plan(*request, profile="jerk_limited")
    assert (
        planners.plan(*request, profile="jerk_limited", start_velocity=[1e-6, 0, 0]).duration < 1.1 * at_rest.duration
    )


@pytest.mark.parametrize("line_is_first", [True, False])
def test_a_blended_motion_does_not_stall_as_it_sets_off(line_is_first):
    arm = robots.load("panda")
    space, home = cspace.Space(arm), np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04])
    side = home + np.array([0.6, 0.5, 0, 0.3, 0, 0, 0, 0])
    up = planners.Line(robots.Pose((0, 0, 0.15)) @ arm.fk(side))
    steps = [side, up, home] if line_is_first else [home, side, up]
    smooth, sharp = (
        planners.plan_through(space, steps, blend=0.03, profile=name) for name in ("jerk_limited", "trapezoid")
    )
    assert (np.diff(np.linalg.norm(smooth.at(np.linspace(0, 0.06, 31), 1), axis=1)) > 0).all()
    assert smooth.duration < sharp.duration + 0.015
