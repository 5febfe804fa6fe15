"""The servo slides, tracks and stops, and coal finds no contact."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

import cspace
import planners
import robots
from benchmarks.servo_chains import ARMS, faults_of, run_scene
from planners.servo import qp
from robots._jit.bundle import opener
from robots._jit.compiler import kernel
from tests.helpers import PANDA_READY, UR_HOME, down

TABLE = {"table": cspace.Box((1, 2, 0.04), at=(0.7, 0, 0.08))}


def run(servo, target, ticks):
    """The commands, from rest to rest."""
    commands = [servo.q] * 2 + [servo.step(target(tick) if callable(target) else target) for tick in range(ticks)]
    reason = servo.held_back
    while servo.velocity.any():
        commands.append(servo.step(None))
    return np.array([*commands, commands[-1]]), reason


@pytest.mark.parametrize("rate", [30, 500])
@pytest.mark.parametrize("by_joints", [False, True])
def test_aimed_under_a_table_it_slides_to_just_above_the_target(panda, rate, by_joints):
    space, goal = cspace.Space(panda, TABLE), robots.Pose((0.15, 0.3, -0.5)) @ panda.fk(PANDA_READY)
    target = planners.ik(panda, planners.PoseGoal(goal), near=PANDA_READY).q if by_joints else goal
    commands, reason = run(planners.Servo(space, PANDA_READY, rate=rate), target, 3 * rate)
    assert np.linalg.norm((panda.fk(commands[-1]).position - goal.position)[:2]) < 0.002
    assert 0.005 < space.clearance(commands[-1]) < 0.006
    assert (reason.kind, reason.obstacle) == ("collision", "table")
    assert np.ptp(commands[-rate // 2 :], axis=0).max() < 1e-3
    assert faults_of("panda", space, commands, rate) == []


@pytest.mark.parametrize("name", ARMS)
@pytest.mark.parametrize("seed", range(3))
def test_hostile_targets_make_no_contact_and_break_no_limit(name, seed):
    counts = run_scene(name, seed, 700)
    assert (counts["faults"], counts.total()) == (0, 700)


def test_it_tracks_a_circle_and_keeps_a_twist(panda):
    here, angles = panda.fk(PANDA_READY), np.arange(300) * 0.02
    poses = [robots.Pose(0.1 * np.array([1 - np.cos(angle), np.sin(angle), 0])) @ here for angle in angles]
    commands, reason = run(planners.Servo(cspace.Space(panda), PANDA_READY, rate=100), poses.__getitem__, 300)
    np.testing.assert_allclose(panda.fk(commands[52:302]).matrix, [pose.matrix for pose in poses[50:]], atol=1e-6)
    assert reason is None
    commands, _ = run(
        planners.Servo(cspace.Space(panda), PANDA_READY, rate=100), planners.Twist((0.1, 0, 0), (0, 0, 0.3)), 100
    )
    middle, velocity = commands[60:62].mean(axis=0), (commands[61] - commands[60]) * 100
    np.testing.assert_allclose(panda.jacobian(middle) @ velocity, (0.1, 0, 0, 0, 0, 0.3), atol=1e-5)


def test_it_comes_to_rest_at_full_stretch_and_passes_a_straight_wrist(ur5e):
    space = cspace.Space(ur5e)
    commands, reason = run(planners.Servo(space, UR_HOME, rate=100), planners.PoseGoal((2, 0.5, 0.4)), 500)
    assert reason.kind == "out of reach"
    assert np.abs(np.diff(commands[450:], 2, axis=0)).max() * 100**2 < 0.05
    way = np.linspace([0, -1.2, 1.4, -0.5, 0.3, 0], [0.2, -1.1, 1.3, -0.5, -0.3, 0], 300)
    commands, _ = run(planners.Servo(space, way[0], rate=100), lambda tick: ur5e.fk(way[min(tick, 299)]), 400)
    assert np.abs(np.diff(commands, axis=0)).max() * 100 < 0.5
    np.testing.assert_allclose(commands[-1], way[-1], atol=0.01)


def test_it_says_which_limit_or_cone_holds_it_back(panda):
    servo = planners.Servo(cspace.Space(panda), PANDA_READY, rate=100)
    commands, reason = run(servo, {"panda_joint1": 9}, 300)
    assert commands[-1, 0] == pytest.approx(panda.upper[0])
    servo.step({"panda_joint1": -2})
    assert (servo.held_back.kind, servo.held_back.joint) == ("velocity", "panda_joint1")
    upright = cspace.Space(panda).with_cone((0, 0, -1), 0.2)
    commands, reason = run(
        planners.Servo(upright, PANDA_READY, rate=100), {"panda_joint6": 2.5, "panda_joint1": 1}, 300
    )
    assert (reason.kind, reason.link) == ("cone", panda.tool)
    assert commands[-1, 0] == pytest.approx(1, abs=0.05)
    assert faults_of("panda", upright, commands, 100) == []


def test_two_arms_keep_apart_and_an_idle_one_stays_still(panda):
    cell = robots.combine(
        {"left": panda, "right": robots.load("panda", base=robots.Pose((1.1, 0, 0), rpy=(0, 0, np.pi)))}
    )
    space, start = cspace.Space(cell, margins={("left", "right"): 0.01}), np.tile(PANDA_READY, 2)
    commands, reason = run(planners.Servo(space, start, rate=100), down(0.8, 0, 0.5), 200)
    assert (commands[:, 8:] == PANDA_READY).all()
    assert {reason.link.split("/")[0], reason.obstacle.split("/")[0]} == {"left", "right"}
    goals = [
        planners.PoseGoal((0.55, y, 0.3), link=link) for y, link in zip((0.2, -0.2), cell.tools.values(), strict=True)
    ]
    both, _ = run(planners.Servo(space, start, rate=100), [*goals, {"right/panda_finger_joint1": 0.01}], 300)
    np.testing.assert_allclose(
        [cell.fk(both[-1], g.link).position for g in goals], [g.position for g in goals], atol=1e-6
    )
    assert both[-1, [7, 15]] == pytest.approx([0.04, 0.01])
    assert all(space.is_motion_free(rows[:-1], rows[1:]).all() for rows in (commands, both))


def test_a_new_scene_within_the_margin_can_only_be_left(panda):
    empty, bottom = cspace.Space(panda), panda.fk(PANDA_READY).position[2] - 0.05
    plate = cspace.Box((0.3, 0.6, 0.02), at=(0.35, 0, bottom))
    near = empty.with_scene(
        {"plate": plate.moved((0.35, 0, bottom + empty.with_scene({"plate": plate}).clearance(PANDA_READY) - 0.002))}
    )
    servo, commands = planners.Servo(empty, PANDA_READY, rate=100), []
    for _ in range(100):
        servo.update(near)
        commands.append(servo.step(planners.Twist((0, 0.05, -0.2))))
    assert near.clearance(commands).min() > 0.00195
    assert panda.fk(commands[-1]).position[1] > 0.04
    run(servo, planners.Twist((0, 0, 0.1)), 30)
    commands, _ = run(servo, planners.Twist((0, 0, -0.1)), 100)
    assert 0.005 < near.clearance(commands).min() < 0.006


def test_a_new_scene_that_touches_can_only_be_left(panda):
    servo, tip = planners.Servo(cspace.Space(panda), PANDA_READY, rate=100), panda.fk(PANDA_READY).position
    touching = cspace.Space(panda, {"plate": cspace.Box((0.3, 0.6, 0.1), at=tip - (0, 0, 0.055))})
    assert touching.clearance(PANDA_READY) == 0
    (updating := threading.Thread(target=servo.update, args=[touching])).start()
    updating.join()
    commands, reason = run(servo, planners.Twist((0, 0, -0.1)), 10)
    assert (commands == PANDA_READY).all()
    assert (reason.kind, reason.obstacle) == ("collision", "plate")
    commands, reason = run(servo, planners.Twist((0, 0, 0.1)), 100)
    assert (np.diff(panda.fk(commands).position[:, 2]) >= 0).all()
    assert touching.is_free(commands[-1]) and reason is None
    assert faults_of("panda", cspace.Space(panda), commands, 100) == []


def test_an_obstacle_that_appears_within_the_stopping_distance_is_reported(ball_space):
    servo = planners.Servo(ball_space.with_scene({}), [0], rate=100)
    while servo.step([1])[0] < 0.4:
        assert servo.held_back.kind != "no detour"
    servo.update(ball_space)
    before, _ = servo.velocity[0], servo.step([1])
    assert (servo.held_back.kind, servo.held_back.obstacle) == ("no detour", "bead")
    assert before - servo.velocity[0] == pytest.approx(0.01)


def test_an_arm_that_had_to_brake_into_a_margin_can_leave_it(ball_space):
    wide = cspace.Space(ball_space.robot, {"wall": cspace.Box((4, 0.2, 1), at=(0, 0.95, 0))}, margin=0.2)
    servo = planners.Servo(ball_space.with_scene({}), [0], rate=100)
    while servo.step([1])[0] < 0.4:
        assert servo.held_back.kind != "no detour"
    servo.update(wide)
    assert not wide.is_free(run(servo, None, 100)[0][-1])
    assert run(servo, [0], 300)[0][-1] == pytest.approx(0)


def test_a_slow_twist_stays_slow_on_its_way_back_within_the_limits(so101):
    start = np.array([0, 0, 0, 1, 0, so101.lower[5] - 0.005])
    commands, _ = run(planners.Servo(cspace.Space(so101), start, rate=100), planners.Twist((0, 0, 0.03)), 200)
    heights = so101.fk(commands).position[:, 2]
    assert np.diff(heights).max() * 100 < 0.035
    assert np.ptp(heights) == pytest.approx(0.06, abs=0.005)


def test_a_folded_arm_unfolds_towards_its_target(so101):
    space, folded = cspace.Space(so101), np.array([0, -1.8, 1.68, 1.2, 0, 0])
    assert not space.is_free(folded)
    commands, _ = run(planners.Servo(space, folded, rate=30), np.zeros(6), 200)
    np.testing.assert_allclose(commands[-1], 0, atol=1e-9)
    assert np.abs(np.diff(commands, 2, axis=0)).max() * 30**2 <= 5 * (1 + 1e-6)


def test_bad_targets_brake_or_raise_and_change_nothing(panda):
    servo = planners.Servo(cspace.Space(panda), PANDA_READY, rate=100)
    for target in (
        PANDA_READY * np.nan,
        [{"panda_joint1": np.inf}, {"panda_joint2": 0}],
        planners.Twist((np.nan, 0, 0)),
    ):
        assert (servo.step(target) == PANDA_READY).all()
        assert servo.held_back.kind == "input"
    for target, words in (
        ([0, 1], "has 2 values"),
        (planners.Twist((0, 0, 1), link="hnd"), "unknown link"),
        ([down(0, 0, 1)] * 2, "one target"),
    ):
        with pytest.raises(planners.PlanningError, match=words):
            servo.step(target)
    with pytest.raises(planners.PlanningError, match="another robot"):
        servo.update(cspace.Space(robots.load("ur5e")))
    assert (servo.q == PANDA_READY).all()


def test_a_chunk_of_actions_is_changed_only_where_it_must_be(panda):
    space = cspace.Space(panda, TABLE)
    actions = PANDA_READY + np.outer((1 - np.cos(np.linspace(0, np.pi, 90))) / 2, [0.5, 1.2, 0, 0, 0, 0, 0, 0])
    servo = planners.Servo(space, PANDA_READY, rate=30)
    first, second = servo.filter(actions[:30]), servo.filter(actions[30:])
    assert not first.changed.any() and second.guarded[-1]
    assert second.changed[~space.is_free(actions[30:])].all() and second.changed[-1]
    np.testing.assert_allclose(first.q, actions[:30], atol=1e-6)
    assert space.is_motion_free(second.q[:-1], second.q[1:]).all()


_open_qp = opener(qp.QuadraticProgram)
diagonalise, solve = qp.diagonalise, qp.solve


@kernel
def _solved(job_at):
    diagonalise(_open_qp(job_at), 1e-12)
    solve(_open_qp(job_at), 1e-9)


@given(st.integers(0, 10**6))
def test_the_qp_solver_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    size, count = random.integers(2, 9), random.integers(1, 20)
    root, rows, inside, x = (random.normal(size=shape) for shape in ((size, size), (count, size), size, size))
    metric, bounds = root @ root.T + 0.01 * np.eye(size), rows @ inside - random.random(count)
    job = qp.new_qp(size, count)
    job.metric[:], job.rows[:], job.bounds[:], job.softness[:], job.x[:], job.count = (
        metric,
        rows,
        bounds,
        1e-12,
        x,
        count,
    )
    _solved(job.address)
    # Lawson and Hanson's least-distance programming.
    inverse = np.linalg.inv(np.linalg.cholesky(metric)).T
    system, last = np.vstack([(rows @ inverse).T, bounds - rows @ x]), np.eye(size + 1)[-1]
    residual = system @ nnls(system, last)[0] - last
    np.testing.assert_allclose(job.x, x - inverse @ residual[:-1] / residual[-1], atol=1e-6)
