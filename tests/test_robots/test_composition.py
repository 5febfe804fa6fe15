"""Tools, rails and several arms, against the poses of their parts."""

import pickle

import numpy as np
import pytest

import cspace
import planners
import robots
from robots import Pose
from robots.model.robot import description_of
from tests.helpers import collision, joint, link, write_urdf
from tests.random_worlds import random_poses

AT, TCP = Pose((0.01, 0.02, 0.03), rpy=(0.1, 0.2, 0.3)), Pose((0, 0.01, 0.12), rpy=(0.3, 0, 1))
CUP = robots.Cylinder(0.04, 0.12, at=(0, 0, 0.06))


@pytest.fixture(scope="module")
def arm():
    return robots.planar([0.3, 0.25], lower=-3, upper=3, base=Pose((0.1, 0, 0.2), rpy=(0, 0, 1)))


@pytest.fixture(scope="module")
def jaws(tmp_path_factory):
    finger, palm = (
        collision('<box size=".06 .01 .02"/>', (0.05, 0, 0)),
        collision('<box size=".03 .1 .03"/>', (0.02, 0, 0)),
    )
    urdf = write_urdf(
        tmp_path_factory.mktemp("jaws"),
        *(link("base", palm), link("a", finger), link("b", finger), link("tcp")),
        joint("open", "base", "a", "prismatic", (0.02, 0.006, 0), axis=(0, 1, 0), limits=(0, 0.04)),
        joint(
            "follow",
            "base",
            "b",
            "prismatic",
            (0.02, -0.006, 0),
            axis=(0, -1, 0),
            limits=(0, 0.04),
            extra='<mimic joint="open"/>',
        ),
        joint("to_tcp", "base", "tcp", "fixed", (0.08, 0, 0)),
    )
    return robots.load(urdf, max_acceleration=1)


def poses_of(robot):
    return random_poses(np.random.default_rng(0), robot, 5)


def assert_same(pose, other):
    np.testing.assert_allclose(pose.matrix, other.matrix, atol=1e-12)


def test_a_shape_as_a_tool(arm):
    tooled, q = arm.with_tool(CUP, at=AT, tcp=TCP, mass=2), poses_of(arm)
    assert_same(tooled.fk(q), arm.fk(q) @ TCP)
    (cup,) = (shape for shape in tooled.shapes_at(q[0]).values() if isinstance(shape, robots.Cylinder))
    assert_same(cup.at, arm.fk(q[0]) @ AT @ CUP.at)
    (inertia,) = description_of(tooled).inertias.values()
    assert (inertia.mass, *inertia.at.position) == pytest.approx((2, 0, 0, 0.06))
    assert inertia.tensor[2] == pytest.approx(2 * 0.04**2 / 2)
    assert tooled.joint_names == arm.joint_names and tooled.digest != arm.digest and arm.tool == "tool"


def test_a_tool_is_checked_and_may_touch_what_it_holds(arm):
    tooled, q = arm.with_tool(CUP, tcp=(0, 0, 0.12)), (0, 0)
    scene = {"carton": robots.Box((0.1, 0.1, 0.1), at=tooled.fk(q) @ (0, 0, 0.0499))}
    assert cspace.Space(arm, scene).is_free(q) and not cspace.Space(tooled, scene).is_free(q)
    assert cspace.Space(tooled, scene).attach("carton", q).is_free(q)


def test_shapes_without_a_tcp_leave_the_tool_and_a_tcp_needs_no_shape(arm):
    assert arm.with_tool([CUP, CUP], link="link1").tool == "tool"
    twice = arm.with_tool(tcp=TCP).with_tool(tcp=TCP)
    assert_same(twice.fk([1, 2]), arm.fk([1, 2]) @ TCP @ TCP)


def test_a_gripper_as_a_tool(arm, jaws):
    tooled = arm.with_tool(jaws, at=AT)
    assert tooled.joint_names == ("joint1", "joint2", "test/open") == tooled.groups["arm"]
    assert (tooled.tool, tooled.gripper.joints) == ("test/tcp", ("test/open",))
    for q in poses_of(tooled):
        assert_same(tooled.fk(q, "test/b"), arm.fk(q[:2]) @ AT @ jaws.fk(q[2:], "b"))
    assert cspace.Space(tooled).ignored_pairs["test/a", "test/b"] == "parts of one gripper"
    assert_same(arm.with_tool(jaws, at=AT, tcp=TCP).fk([1, 2, 0.03]), arm.fk([1, 2]) @ TCP)


def test_on_a_rail_and_on_a_mobile_base(arm):
    rail = robots.rail(2, axis=(0, 2, 0), base=(1, 0, 0))
    riding = arm.mounted_on(rail, at=AT)
    assert (riding.joint_names, riding.upper[0], riding.tool) == (("rail", "joint1", "joint2"), 2, "tool")
    assert dict(riding.groups) == {"arm": ("joint1", "joint2"), "rail": ("rail",)}
    for q in poses_of(riding):
        assert_same(riding.fk(q), Pose((1, q[0], 0)) @ AT @ arm.fk(q[1:]))
    gantry = riding.mounted_on(robots.rail(1))
    assert gantry.joint_names[:2] == ("rail/rail", "rail")
    cart = arm.mounted_on(robots.polygon_body([(0, 0), (0.2, 0), (0, 0.2)], (-2, -2, 2, 2), turns=True))
    goal = planners.PoseGoal((1.5, 1.5, 0.2))
    motion = planners.plan(cspace.Space(cart, {"post": robots.Cylinder(0.1, 1, at=(0.8, 0.8, 0))}), [0] * 5, goal)
    assert cart.fk(motion.end).position == pytest.approx(goal.position, abs=1e-4)


def test_combined_arms_keep_their_bases_limits_tools_and_grippers(arm, jaws, so101):
    cell = pickle.loads(pickle.dumps(robots.combine({"b": arm.with_tool(jaws), "a": so101})))
    assert cell.joint_names == (*cell.groups["b"], *(f"a/{name}" for name in so101.joint_names))
    assert dict(cell.tools) == {"b": "b/test/tcp", "a": f"a/{so101.tool}"} and cell.tool == "b/test/tcp"
    assert [hand.joints for hand in cell.grippers.values()] == [("b/test/open",), ("a/gripper",)]
    assert cell.max_acceleration[3:].tolist() == so101.max_acceleration.tolist()
    for q in poses_of(cell):
        assert_same(cell.fk(q, cell.tools["a"]), so101.fk(q[3:]))
        assert_same(cell.fk(q, "b/tool"), arm.fk(q[:2]))


def test_a_tool_goes_to_the_arm_that_carries_its_link(arm):
    cell = robots.combine({"left": arm, "right": arm}).with_tool(tcp=TCP, link="right/link2")
    assert dict(cell.tools) == {"left": "left/tool", "right": "tcp"}


def test_one_robot_in_anothers_scene_collides_as_when_they_are_combined(arm):
    other = robots.planar([0.3, 0.25], lower=-3, upper=3, base=(0.5, 0.3, 0.2))
    both = cspace.Space(robots.combine({"a": arm, "b": other}))
    poses = random_poses(np.random.default_rng(1), both.robot, 60)
    apart = [cspace.Space(arm, other.shapes_at(q[2:]), margin=0).is_free(q[:2]) for q in poses]
    assert both.is_free(poses).tolist() == apart and not all(apart)


def test_two_arms_in_one_file_are_two_groups(tmp_path):
    parts = [link("base"), link("chest"), joint("waist", "base", "chest")]
    for side in ("left", "right"):
        parts += [link(f"{side}1"), joint(f"{side}_joint_1", "chest", f"{side}1")]
        parts += [link(f"{side}2"), joint(f"{side}_joint_2", f"{side}1", f"{side}2")]
    robot = robots.load(write_urdf(tmp_path, *parts))
    assert dict(robot.groups) == {side: (f"{side}_joint_1", f"{side}_joint_2") for side in ("left", "right")}
    assert dict(robot.tools) == {"left": "left2", "right": "right2"}
    assert next(iter(robots.load(tmp_path / "robot.urdf", tool="right1").tools.items())) == ("right", "right1")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda arm: arm.with_tool(), "needs a tool, a tcp or a mass"),
        (lambda arm: arm.with_tool("cup.stl"), "a tool is a shape"),
        (lambda arm: arm.with_tool(CUP, link="tol"), "did you mean 'tool'"),
        (lambda arm: arm.with_tool(CUP, mass=-1), "mass must be"),
        (lambda arm: arm.mounted_on("rail"), "must be a Robot"),
        (lambda arm: robots.combine([arm, arm]), "a mapping of names"),
        (lambda arm: robots.combine({"a": robots.combine({"b": arm}), "a/b": arm}), "name it otherwise"),
        (lambda arm: robots.rail(0), "length must be"),
    ],
)
def test_mistakes(arm, call, message):
    with pytest.raises(robots.ModelError, match=message):
        call(arm)


def test_two_grippers_on_one_flange_are_checked_against_each_other(arm, jaws):
    twin = arm.with_tool(jaws, link="tool", at=(0, 0.055, 0)).with_tool(jaws, link="tool", at=(0, -0.055, 0))
    assert len(set(twin.grippers.values())) == 2
    assert cspace.Space(twin).is_free([[0, 0, 0, 0], [0, 0, 0.04, 0.04]]).tolist() == [True, True]
    assert not cspace.Space(twin, self_margin=0.01).is_free([0, 0, 0.04, 0.04])


def test_links_with_two_moving_joints_between_them_are_checked(arm):
    rail = robots.rail(2, base=(0, 0, -0.2)).with_tool(robots.Sphere(0.05, at=(1.2, 0.15, 0.2)), link="track")
    assert not cspace.Space(arm.mounted_on(rail)).is_motion_free([0, 0, 0], [2, 0, 0])
    gantry = """<mujoco><worldbody><body name="frame"><geom size=".02" pos=".5 0 0"/>
    <body><joint name="x" type="slide" axis="1 0 0" range="0 1"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
    <body name="head"><joint name="y" type="slide" axis="0 1 0" range="-1 1"/><geom size=".05"/></body></body></body>
    </worldbody></mujoco>"""
    assert not cspace.Space(robots.load(gantry, max_velocity=1)).is_motion_free([0, 0], [1, 0])


def test_a_gripper_goes_to_the_arm_that_it_is_on(jaws):
    long = robots.planar([0.1] * 6).mounted_on(robots.rail(1))
    cell = robots.combine({"left": long, "table": robots.planar([0.2], base=(3, 0, 0))}).with_tool(
        jaws, link="left/link1"
    )
    assert list(cell.grippers) == ["left", "left/arm"]


@pytest.mark.parametrize(
    "given", [{"tool": robots.Cylinder(20, 120)}, {"tcp": (0, 0, 120)}, {"tcp": (0, 0, 0), "at": (0, 30, 0)}]
)
def test_a_tool_in_millimetres_is_refused_and_a_long_track_is_not(given, ur5e):
    with pytest.raises(robots.ModelError, match="millimetres"):
        ur5e.with_tool(**given)
    assert "tool" in robots.rail(25).with_tool(robots.Box((25, 0.3, 0.2), at=(12.5, 0, 0)), link="track").links
