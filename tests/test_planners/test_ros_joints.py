"""Joint states, named states and trajectories that have more or fewer joints than the robot."""

import math

import numpy as np
import pytest

import cspace
import planners
import robots
from tests.helpers import collision, joint, link

BALL = collision('<sphere radius="0.01"/>')
SRDF = """<robot><group name="arm"><chain base_link="base" tip_link="hand"/></group>
<group_state name="fold" group="arm"><joint name="joint1" value="0"/><joint name="joint2" value="1.5708"/></group_state>
<group_state name="far" group="arm"><joint name="joint1" value="0"/><joint name="joint2" value="1.6"/></group_state>
<group_state name="open" group="hand"><joint name="finger" value="0.04"/></group_state></robot>"""
STATE = {"joint1": 0.0, "joint2": 0.5, "finger": 0.02}


def load(fingers=BALL, **options):
    mimic = '<mimic joint="finger" multiplier="-1" offset="-0.03"/>'
    parts = [
        *(link("base"), link("upper"), link("hand", BALL), link("tip"), link("left", fingers), link("right", fingers)),
        joint("joint1", "base", "upper"),
        joint("joint2", "upper", "hand", xyz=(0.3, 0, 0), limits=(-math.pi / 2, math.pi / 2)),
        joint("flange", "hand", "tip", "fixed", xyz=(0.2, 0, 0)),
        joint("finger", "hand", "left", "prismatic", xyz=(0.2, 0, 0), axis=(0, 1, 0), limits=(0, 0.04)),
        joint("twin", "hand", "right", "prismatic", xyz=(0.2, 0, 0), axis=(0, 1, 0), limits=(0, 0), extra=mimic),
    ]
    text = f'<robot name="arm">{"".join(parts)}</robot>'
    return robots.load(text, srdf=SRDF, tool="tip", gripper={"finger": (0, 0.04)}, max_acceleration=4, **options)


@pytest.fixture(scope="module")
def space():
    return cspace.Space(load())


@pytest.fixture(scope="module")
def held():
    return cspace.Space(load(joints="arm", fixed={"finger": 0.02}))


def test_a_whole_joint_state_serves_as_a_start_or_a_goal(space, held):
    state = STATE | {"twin": -0.0504, "flange": 0, "left_wheel": 40.0, "other/joint1": 1.0}
    for one in (space, held):
        motion = planners.plan(one, state, state | {"joint1": 1})
        np.testing.assert_allclose([motion.start[:2], motion.end[:2]], [[0, 0.5], [1, 0.5]])
    assert space.is_free(STATE | {"joint3": 1})


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ({"jiont1": 1}, "did you mean 'joint1'"),
        ({"joint1": 1, "left_wheel": 1}, "unknown joint 'left_wheel'"),
        (STATE | {"jiont1": 1}, "unknown joint 'jiont1'"),
        (STATE | {"Joint_1": 1}, "unknown joint 'Joint_1'"),
        (STATE | {"joint3": 1}, "unknown joint 'joint3'"),
        (STATE | {3: 1}, "unknown joint 3"),
        (STATE | {"twin": -0.04}, "-0.04 for joint 'twin', which mimics 'finger' and so is at -0.05"),
        (STATE | {"twin": math.nan}, "nan for joint 'twin'"),
        (STATE | {"twin": "shut"}, "must be numbers"),
        (STATE | {"flange": 0.1}, "is a fixed joint"),
        ({"twin": -0.05}, "mimics 'finger'; give a value for that joint"),
    ],
)
def test_a_misspelt_or_contradicting_joint_is_an_error(space, goal, expected):
    with pytest.raises(planners.PlanningError, match=expected):
        planners.plan(space, STATE, goal)


@pytest.mark.parametrize("change", [{"finger": 0.03}, {"twin": -0.06}])
def test_a_held_joint_must_be_where_it_is_held(held, change):
    with pytest.raises(robots.MotionError, match=r"held.*fixed="):
        held.is_free(STATE | change)


def test_a_state_that_is_rounded_at_a_limit_is_that_limit(space):
    assert planners.plan(space, STATE, "fold").end.tolist() == pytest.approx([0, math.pi / 2, 0.02], abs=1e-12)
    with pytest.raises(planners.PlanningError, match="out of range"):
        planners.plan(space, STATE, "far")


def test_a_groups_state_places_the_links_that_it_moves(space):
    np.testing.assert_allclose(space.robot.fk("fold").position, [0.3, 0.2, 0], atol=1e-12)
    np.testing.assert_allclose(space.robot.jacobian("fold")[:2], [[-0.2, -0.2, 0], [0.3, 0, 0]], atol=1e-12)
    with pytest.raises(robots.ModelError, match="no value for 'finger'"):
        space.robot.fk("fold", "right")


def test_a_groups_state_is_a_start_and_says_what_it_assumes(space):
    with pytest.warns(robots.ModelWarning, match="'finger': 0"):
        assert planners.plan(space, "fold", {"joint1": 1}).start.tolist() == [0, math.pi / 2, 0]
    assert planners.plan(cspace.Space(load(fingers="")), "fold", {"joint1": 1}).proof
    with pytest.raises(planners.PlanningError, match="no value for 'joint1', 'joint2'"):
        planners.plan(space, "open", {"joint1": 1})


def recording(**columns):
    """It turns joint1 by 1 rad. A column is a constant, or a function of that angle."""
    t = np.linspace(0, 3, 31)
    angle = (1 - np.cos(np.pi * t / 3)) / 2
    columns = {"joint2": 0.5, **columns, "joint1": lambda a: a}
    values = [value(angle) if callable(value) else np.full(len(t), value) for value in columns.values()]
    return robots.Trajectory.from_samples(list(columns), t, np.transpose(values))


def test_verify_takes_mimic_held_and_idle_columns(space, held):
    opening = {"finger": lambda a: 0.04 * a, "twin": lambda a: -0.03 - 0.04 * a}
    for columns in (opening | {"wheel": 3.0, "flange": 0.0}, {"twin": opening["twin"]}):
        verdict = planners.verify(space, recording(**columns))
        assert verdict.trajectory.proof
        np.testing.assert_allclose(
            verdict.trajectory.at([0, 1.5, 3]), [[0, 0.5, 0], [0.5, 0.5, 0.02], [1, 0.5, 0.04]], atol=1e-12
        )
    assert planners.verify(held, recording(finger=0.02, twin=-0.05))
    assert planners.verify(held, recording())


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, r"where 'finger'.*joints=\['joint1', 'joint2'\].*fixed="),
        (
            {"finger": 0.02, "twin": lambda a: -0.05 + 0.01 * np.sin(np.pi * a)},
            "'twin', which mimics 'finger', up to 0.01",
        ),
        ({"finger": 0.02, "rail": lambda a: a}, "also moves 'rail'"),
        ({"fingre": 0.02}, "did you mean 'finger'"),
    ],
)
def test_verify_never_guesses_where_a_joint_is(space, columns, expected):
    with pytest.raises(cspace.SpaceError, match=expected):
        planners.verify(space, recording(**columns))


def test_verify_refuses_another_robots_trajectory(space):
    with pytest.raises(cspace.SpaceError, match="unknown joint 'wheel'"):
        planners.verify(space, robots.Trajectory.from_samples(["wheel"], [0, 1], [[0], [1]]))


def test_a_joint_may_be_missing_only_while_it_carries_nothing(held):
    bare = cspace.Space(load(fingers=""), {"part": cspace.Sphere(0.01, at=(0, 1, 0))})
    assert planners.verify(bare, recording())
    for loaded in (bare.attach("part", STATE, link="right"), bare.with_cone((0, 0, 1), 1, link="left")):
        with pytest.raises(cspace.SpaceError, match="joints="):
            planners.verify(loaded, recording())
    with pytest.raises(cspace.SpaceError, match="held fixed"):
        planners.verify(held, recording(finger=0.04))


def test_a_message_for_some_joints_is_a_part_of_the_whole(space):
    motion = planners.plan(space, STATE, {"joint1": 1, "joint2": 0})
    whole, part = motion.to_ros(50), motion.to_ros(50, joints=["joint2", "joint1"])
    assert part["joint_names"] == ["joint2", "joint1"]
    for ours, theirs in zip(part["points"], whole["points"], strict=True):
        assert ours == theirs | {field: theirs[field][1::-1] for field in ("positions", "velocities")}
    with pytest.warns(robots.ModelWarning, match="'joint2' move too"):
        assert len(motion.to_ros(50, joints=["joint1"])["points"]) == len(whole["points"])
    for joints in ("arm", [], ["joint1", "joint1"], 3):
        with pytest.raises(robots.ModelError, match="joints"):
            motion.to_ros(joints=joints)
