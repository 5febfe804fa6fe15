"""A servo does what it was asked within every limit, or says what it did not do."""

import copy

import numpy as np
import pytest

import cspace
import planners
import robots
from benchmarks.servo_chains import faults_of
from tests.helpers import PANDA_READY, UR_HOME
from tests.test_planners.test_servo import TABLE, run

SO_START = np.array([0, -0.3, 0.4, 1.0, 0, 0.5])


@pytest.mark.parametrize(
    ("name", "start", "twist", "kind"),
    [
        ("panda", PANDA_READY, (0, 0, 0, 0, -0.5, 0), "position"),
        ("panda", PANDA_READY, (-0.3, 0, 0, 0, 0, 0), None),
        ("ur5e", UR_HOME, (0, 0, 0, 1, 0, 0), None),
        ("ur5e", UR_HOME, (0, 0, 0.1, 0, 0, 0), "out of reach"),
        ("ur5e", UR_HOME, (0, 50, 0, 0, 0, 0), None),
        ("so101", SO_START, (0, 0.05, 0, 0, 0, 0), "out of reach"),
    ],
)
def test_a_held_jog_stays_on_its_line(name, start, twist, kind):
    arm, linear, angular = robots.load(name), np.array(twist[:3]), np.array(twist[3:])
    commands, reason = run(planners.Servo(cspace.Space(arm), start, rate=100), planners.Twist(linear, angular), 800)
    poses = arm.fk(commands)
    assert np.abs(poses.position - poses.position[0])[:, linear == 0].max() < 0.005
    kept_axes = (poses.rotation @ poses.rotation[0].T - np.eye(3))[..., angular != 0 if angular.any() else slice(None)]
    assert np.abs(kept_axes).max() < 0.02
    assert kind is None or reason.kind == kind
    assert faults_of(name, cspace.Space(arm), commands, 100) == []


def test_a_jog_slides_along_a_table_without_turning(panda):
    space = cspace.Space(panda, TABLE)
    commands, reason = run(planners.Servo(space, PANDA_READY, rate=100), planners.Twist((0, 0.05, -0.2)), 400)
    first, last = panda.fk(commands[0]), panda.fk(commands[-1])
    assert (last.position - first.position)[:2] == pytest.approx([0, 0.2], abs=0.01)
    assert np.linalg.norm((first.inverse() @ last).rotvec) < 0.005
    assert reason.obstacle == "table"


def test_an_arm_with_five_joints_jogs_sideways_if_it_may_turn(so101):
    commands, reason = run(
        planners.Servo(cspace.Space(so101), SO_START, rate=30), planners.Twist((0, 0.05, 0), None), 60
    )
    assert so101.fk(commands[-1]).position - so101.fk(SO_START).position == pytest.approx([0, 0.1, 0], abs=0.003)
    assert reason is None


def test_a_target_that_is_met_is_not_held_back_and_one_that_is_not_is_named(so101):
    def settled(target):
        return run(planners.Servo(cspace.Space(so101), SO_START, rate=30), target, 200)[1]

    here = so101.fk(SO_START)
    assert settled(lambda tick: robots.Pose((0.08 * min(tick / 60, 1), 0, 0)) @ here) is None
    sideways = settled(robots.Pose((0, 0.02, 0)) @ here)
    assert (sideways.kind, sideways.link) == ("out of reach", so101.tool)
    too_wide = settled([here, {"gripper": 3}])
    assert (too_wide.kind, too_wide.joint) == ("position", "gripper")


def test_a_joint_named_beside_a_pose_is_met_if_the_arm_has_one_to_spare(panda, ur5e):
    here = panda.fk(PANDA_READY)
    commands, reason = run(
        planners.Servo(cspace.Space(panda), PANDA_READY, rate=100), [here, {"panda_joint1": 0.5}], 400
    )
    assert reason is None and commands[-1, 0] == pytest.approx(0.5)
    assert np.abs(panda.fk(commands).position - here.position).max() < 0.002
    target = [ur5e.fk(UR_HOME), {"elbow_joint": 1}]
    commands, reason = run(planners.Servo(cspace.Space(ur5e), UR_HOME, rate=100), target, 50)
    assert (reason.kind, reason.joint) == ("out of reach", "elbow_joint")
    np.testing.assert_allclose(commands[-1], UR_HOME, atol=1e-9)


@pytest.mark.parametrize("rate", [30, 100, 500])
def test_a_jump_keeps_the_jerk_limit_and_a_plan_that_does_is_unchanged(ur5e, rate):
    space, goal = cspace.Space(ur5e), UR_HOME + np.array([1, 0.2, -0.3, 0.4, 0, 1])
    commands, reason = run(planners.Servo(space, UR_HOME, rate=rate), goal, 2 * rate)
    assert reason is None and commands[:, 0].max() < goal[0] + 1e-3
    assert 50 < np.abs(np.diff(commands, 3, axis=0)).max() * rate**3 <= 100 * (1 + 1e-6)
    motion = planners.plan(space, UR_HOME, goal, profile="jerk_limited")
    actions = motion.at(np.arange(0, motion.duration, 1 / rate))
    assert not planners.Servo(space, UR_HOME, rate=rate).filter(actions).changed.any()


def test_the_effort_of_a_joint_that_is_held_still_is_kept_too():
    whole = robots.load("ur5e")
    names = [name for name in whole.joint_names if name != "shoulder_lift_joint"]
    arm = robots.load("ur5e", joints=names, fixed={"shoulder_lift_joint": -0.6})
    start = np.array([0, 2.4, -1.57, -1.57, 0])
    load = cspace.Box((0.05, 0.05, 0.05), at=arm.fk(start) @ (0, 0, 0.04))
    space = cspace.Space(arm, {"load": load}).attach("load", start, mass=13)
    commands, reason = run(planners.Servo(space, start, rate=100), [0, 0.1, -1.57, -1.57, 0], 500)
    assert (reason.kind, reason.joint) == ("effort", "shoulder_lift_joint")
    assert 0.2 < commands[-1, 1] < 2.3


def test_a_heavy_load_is_carried_only_as_far_and_as_fast_as_the_joints_allow(ur5e):
    load = cspace.Box((0.05, 0.05, 0.05), at=ur5e.fk(UR_HOME) @ (0, 0, 0.04))
    space, stretched = (
        cspace.Space(ur5e, {"load": load}).attach("load", UR_HOME, mass=13),
        [0, -0.1, 0.1, -1.57, -1.57, 0],
    )
    commands, reason = run(planners.Servo(space, UR_HOME, rate=100), stretched, 500)
    assert (reason.kind, reason.joint) == ("effort", "shoulder_lift_joint")
    assert commands[-1, 1] > -1.2 and faults_of("ur5e", space, commands, 100) == []
    back, reason = run(planners.Servo(space, commands[-1], rate=100), UR_HOME, 800)
    assert reason is None and faults_of("ur5e", space, back, 100) == []
    commands, reason = run(planners.Servo(space, UR_HOME, rate=100, torque=False), stretched, 300)
    assert reason is None and faults_of("ur5e", space, commands, 100) == ["an effort"]


def test_the_oracle_finds_each_kind_of_fault(ur5e):
    space, sideways = cspace.Space(ur5e), planners.Twist((0, 0, 0.1))
    turning = UR_HOME + np.outer(np.cumsum([0, 0, *range(20), *range(20, -1, -1), 0]), np.eye(6)[0]) * 4e-4
    targets = [sideways] * (len(turning) - 3)
    faults = faults_of("ur5e", space, turning, 100, targets, [None] * len(targets))
    assert faults == ["a jerk", "uncommanded motion", "an unnamed miss"]


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_goes_on_as_the_servo_would_and_leaves_it_alone(panda, copier):
    target = robots.Pose((0.15, 0.3, -0.5)) @ panda.fk(PANDA_READY)
    servo, untouched = (planners.Servo(cspace.Space(panda, TABLE), PANDA_READY, rate=100) for _ in range(2))
    for one in (servo, untouched):
        one.filter([target] * 60)
    twin, other = copier(servo), copier(servo)
    other.update(cspace.Space(panda))
    other.filter([planners.Twist((0, 0, 1))] * 20 + [target] * 20)
    expected = untouched.filter([target] * 60).q
    for one in (twin, servo):
        np.testing.assert_array_equal(one.filter([target] * 60).q, expected)


def test_a_chunk_of_poses_is_filtered(panda):
    space, depths = cspace.Space(panda, TABLE), 0.25 * (1 - np.cos(np.linspace(0, np.pi, 120)))
    poses = panda.fk(PANDA_READY + np.outer(depths, (1, 2.4, 0, 0, 0, 0, 0, 0)))
    servo = planners.Servo(space, PANDA_READY, rate=30)
    servo.filter([[poses[0], {"panda_finger_joint1": 0.02}]] * 30)
    before = servo.q
    with pytest.raises(planners.PlanningError, match="unknown link"):
        servo.filter([poses[50], planners.Twist((0, 0, 1), link="hnd")])
    assert (servo.q == before).all()
    safe = servo.filter(poses)
    assert not safe.changed[:40].any() and safe.changed[-1] and safe.guarded[-1]
    np.testing.assert_allclose(panda.fk(safe.q[~safe.changed]).position, poses.position[~safe.changed], atol=1e-4)
    assert space.is_motion_free(safe.q[:-1], safe.q[1:]).all()


@pytest.mark.parametrize("folded", [[-0.32, -1.67, 1.68, 1.15, 0.04, 0.42], [-0.79, -1.76, 1.67, 1.31, 0.11, -0.12]])
def test_an_arm_unfolds_though_the_straight_way_would_sink_its_wrist(so101, folded):
    target = [0, -0.5, 0, 1, 0, 0.5]
    commands, reason = run(planners.Servo(cspace.Space(so101), folded, rate=30), target, 200)
    assert reason is None
    assert np.abs(np.diff(commands, 3, axis=0)).max() * 30**3 <= 100 * (1 + 1e-6)
