"""The default plan, made in one call, is the one that its steps make one at a time."""

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.goals.held_jaws import held_jaws
from planners.programs import pipeline
from tests.random_worlds import random_poses, random_scene


def one_at_a_time(*request, **options):
    """The default planner, in a form that `plan` does not recognise."""
    return planners.rrt_connect(*request, **options)


def spaces(name, random):
    arm = robots.planar([0.3, 0.25, 0.2], lower=-np.inf, upper=np.inf) if name == "endless" else robots.load(name)
    space = cspace.Space(arm, random_scene(random, np.array([0.2, 0, 0.3])))
    yield space
    if name != "endless":
        q = next(q for q in random_poses(random, arm, 1000) if cspace.Space(arm).is_free(q))
        load = cspace.Sphere(0.01, at=arm.fk(q) @ (0, 0, 0.06))
        yield space.with_scene(space.scene | {"load": load}).attach("load", q)
        yield space.with_cone((0, 0, -1), 1.2)


@pytest.mark.parametrize("name", ["so101", "ur5e", "panda", "endless"])
def test_both_ways_give_the_same_curve(name, monkeypatch):
    random, calls, detours = np.random.default_rng(3), [], 0
    in_one_call = pipeline.in_one_call
    monkeypatch.setattr(pipeline, "in_one_call", lambda *request: calls.append(1) or in_one_call(*request))
    for space in spaces(name, random):
        poses = random_poses(random, space.robot, 2000)
        jaws = list(held_jaws(space))
        poses[:, jaws] = poses[0, jaws]
        free = poses[space.is_free(poses)]
        for seed in range(min(12, len(free) // 3)):
            start, *goals = free[3 * seed : 3 * seed + 2 + seed % 2]
            try:
                fused = planners.plan(space, start, goals, seed=seed, timeout=0.5)
            except planners.PlanningTimeoutError:
                continue
            count = len(calls)
            stepped = planners.plan(space, start, goals, seed=seed, planner=one_at_a_time, timeout=60)
            assert len(calls) == count > 0
            assert fused.duration == pytest.approx(stepped.duration, abs=1e-9)
            t = np.linspace(0, fused.duration, 50)
            np.testing.assert_allclose(fused.at(t), stepped.at(t), rtol=0, atol=1e-8)
            assert fused.proof == stepped.proof
            detours += not space.is_motion_free(fused.start, fused.end)
    assert detours


def test_what_samples_miss_is_caught_before_a_path_is_given():
    """Among needles, most edges that pass on samples are blocked. A line's distance has a closed form."""
    random, lengths, radius, shortened = np.random.default_rng(0), np.array([0.3, 0.3]), 0.0005, 0
    arm = robots.planar(lengths, radius=radius, lower=-3, upper=3)

    def least_distance(poses, needles):
        angles = poses.cumsum(axis=1)
        steps = lengths[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        offsets = needles[:, None, None] - (steps.cumsum(axis=1) - steps)
        along = ((offsets * steps).sum(axis=-1) / lengths**2).clip(0, 1)
        return np.linalg.norm(offsets - along[..., None] * steps, axis=-1).min()

    for seed in range(30):
        needles = random.uniform(0.45, 0.58, (4, 1)) * [(np.cos(a), np.sin(a)) for a in random.uniform(-1.2, 1.2, 4)]
        space = cspace.Space(arm, {str(xy): cspace.Sphere(radius, at=(*xy, 0)) for xy in needles}, margin=0)
        route = planners.rrt_connect(space, [1.5, 0], [-1.5, 0], seed=seed)
        path, motion = planners.shorten(space, route), planners.plan(space, [1.5, 0], [-1.5, 0], seed=seed)
        along_path = np.concatenate(np.linspace(path.waypoints[:-1], path.waypoints[1:], 5000))
        assert least_distance(along_path, needles) > 2 * radius
        assert least_distance(motion.at(np.linspace(0, motion.duration, 20_000)), needles) > 2 * radius
        assert np.array_equal(path.waypoints[[0, -1]], [[1.5, 0], [-1.5, 0]]) and path.length <= route.length + 1e-9
        shortened += path.length < 0.95 * route.length
    assert shortened > 15


@pytest.mark.parametrize("profile", ["trapezoid", "jerk_limited"])
def test_both_ways_give_the_same_curve_from_a_moving_start(profile):
    random, detours = np.random.default_rng(3), 0
    space = cspace.Space(robots.load("panda"), {"post": cspace.Box((0.1, 0.1, 0.6), at=(0.4, 0, 0.3))})
    poses = random_poses(random, space.robot, 2000)
    free = poses[space.is_free(poses)]
    for start, turn, goal in free[:24].reshape(8, 3, -1):
        motion = planners.plan(space, start, turn, speed=0.2)
        options = {"start_velocity": motion.at(0.1, 1), "profile": profile}
        fused = planners.plan(space, motion.at(0.1), goal, **options)
        stepped = planners.plan(space, motion.at(0.1), goal, planner=one_at_a_time, **options)
        np.testing.assert_allclose(fused.times, stepped.times, rtol=0, atol=1e-9)
        assert fused.proof == stepped.proof
        detours += not space.is_motion_free(fused.start, fused.end)
    assert detours
