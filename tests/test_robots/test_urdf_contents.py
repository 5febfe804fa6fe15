"""Inertias, visuals, efforts and planar joints; and the mistakes that a valid URDF can hold."""

import math
import warnings
from pathlib import Path

import mujoco
import numpy as np
import pinocchio
import pytest

import cspace
import planners
import robots
from benchmarks.oracle import example_robots
from robots.formats.urdf.mistakes import spelling_mistakes
from robots.formats.xml_files import read_xml
from robots.model.robot import description_of
from tests.helpers import collision, joint, link, write_urdf

ARM = """<robot name="r"><link name="a"/>
<link name="b"><collision><geometry><box size=".3 .1 .1"/></geometry></collision></link>
<joint name="j" type="revolute"><parent link="a"/><child link="b"/><origin xyz="0 0 0.4"/><axis xyz="0 0 1"/>
<limit lower="-2.4" upper="2.4" velocity="3"/></joint></robot>"""


def test_inertias_and_efforts_agree_with_pinocchio():
    urdf = example_robots() / "ur_description/urdf/ur5_robot.urdf"
    description, model = description_of(robots.load(urdf)), pinocchio.buildModelFromUrdf(str(urdf))
    # Pinocchio adds the links that are fixed to the last one.
    for index, name in list(enumerate(model.names))[1:-1]:
        ours, theirs = description.inertias[description.joints[name].child], model.inertias[index]
        xx, yy, zz, xy, xz, yz = ours.tensor
        turn = ours.at.matrix[:3, :3]
        np.testing.assert_allclose(
            turn @ [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]] @ turn.T, theirs.inertia, atol=1e-12
        )
        np.testing.assert_allclose([ours.mass, *ours.at.position], [theirs.mass, *theirs.lever])
        assert description.joints[name].effort == model.effortLimit[index - 1]


def test_visuals_are_kept_and_their_meshes_are_not_read(tmp_path):
    (tmp_path / "broken.stl").write_text("not a mesh")
    drawn = """<visual><origin xyz="1 2 3"/><geometry><mesh filename="broken.stl" scale="2"/></geometry>
    <material name="red"/></visual><visual><geometry><mesh filename="package://gone/a.dae"/></geometry></visual>
    <visual><geometry><sphere radius="0.5"/></geometry><material name=""><color rgba="0 0 1 0.5"/></material></visual>
    <inertial><mass value="2"/><inertia ixx="1" ixy="4" ixz="5" iyy="2" iyz="6" izz="3"/></inertial>"""
    red = '<material name="red"><color rgba="1 0 0 1"/></material>'
    urdf = write_urdf(
        tmp_path, link("a"), link("b", drawn, collision('<box size="1 1 1"/>')), joint("j", "a", "b"), red
    )
    description = description_of(robots.load(urdf))
    found, missing, ball = description.visuals["b"]
    assert (found.geometry, found.scale, found.rgba) == (tmp_path / "broken.stl", (2, 2, 2), (1, 0, 0, 1))
    assert found.at == robots.Pose((1, 2, 3))
    assert (missing.geometry, missing.rgba) == (Path("package://gone/a.dae"), None)
    assert (ball.geometry, ball.rgba) == (robots.Sphere(0.5), (0, 0, 1, 0.5))
    assert description.inertias["b"].tensor == (1, 2, 3, 4, 5, 6)
    assert "a" not in description.inertias


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("</collision>", '</collision><inertial><mass value="heavy"/></inertial>'),
        ("</collision>", "</collision><visual><geometry><cone/></geometry></visual>"),
        ('velocity="3"', 'velocity="3" effort="1,5"'),
    ],
)
def test_a_fault_in_what_no_proof_needs_only_warns(old, new):
    with pytest.warns(robots.ModelWarning, match="is ignored"):
        assert robots.load(ARM.replace(old, new)).digest == robots.load(ARM).digest


def test_the_lesser_of_acceleration_and_deceleration_is_the_limit():
    assert robots.load(ARM.replace('"3"', '"3" acceleration="5" deceleration="2"')).max_acceleration.tolist() == [2]


def test_a_quaternion_warns_where_ros_would_ignore_it():
    text = ARM.replace('0.4"', '0.4" quat_xyzw="0 0 1 0"')
    with pytest.warns(robots.ModelWarning, match="'j'.*ROS ignores"):
        old = robots.load(text)
    assert old.digest == robots.load(text.replace('name="r"', 'name="r" version="1.1"')).digest
    np.testing.assert_allclose(old.fk([0]) @ (1, 0, 0), (-1, 0, 0.4), atol=1e-12)


def cart(axis='<axis xyz="0 0 1"/>', limit='<limit lower="-2" upper="3" velocity="1"/>'):
    body = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'
    body += collision('<box size="0.2 0.2 0.2"/>')
    ends = '<parent link="floor"/><child link="cart"/><origin xyz="1 2 3" rpy="0.1 0.2 0.3"/>'
    planar = f'<joint name="base" type="planar">{ends}{axis}{limit}</joint>'
    return f'<robot name="cart">{link("floor")}{link("cart", body)}{planar}</robot>'


@pytest.mark.parametrize("axis", ['<axis xyz="0 0 1"/>', ""])
def test_a_planar_joint_agrees_with_pinocchio(axis):
    text = cart(axis, '<limit lower="-2" upper="3" velocity="1" effort="1"/>')
    robot, model = robots.load(text), pinocchio.buildModelFromXML(text)
    assert robot.joint_names == ("base/x", "base/y", "base/angle")
    assert (robot.lower.tolist(), robot.upper.tolist()) == ([-2, -2, -math.inf], [3, 3, math.inf])
    data = model.createData()
    pinocchio.forwardKinematics(model, data, np.array([0.3, -0.5, math.cos(2), math.sin(2)]))
    np.testing.assert_allclose(robot.fk([0.3, -0.5, 2], "cart").matrix, data.oMi[1].homogeneous, atol=1e-12)


@pytest.mark.parametrize("axis", ["1 0 0", "0 -1 0", "1 2 3"])
def test_a_planar_joint_moves_in_the_plane_that_mujoco_finds(axis):
    text = cart(f'<axis xyz="{axis}"/>')
    robot, model = robots.load(text), mujoco.MjModel.from_xml_string(text)
    normal = robot.fk([0, 0, 0], "cart").matrix[:3, :3] @ model.jnt_axis[2]
    jacobian = robot.jacobian([0.3, -0.5, 2], "cart")
    frame = np.column_stack([jacobian[:3, :2], normal])
    np.testing.assert_allclose(frame.T @ frame, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(jacobian[3:, 2], normal, atol=1e-12)


def test_a_planar_joint_is_named_by_other_files_and_plans(tmp_path):
    assert robots.load(cart(limit=""), max_velocity=1).upper.tolist() == [10, 10, math.inf]
    (tmp_path / "limits.yaml").write_text(
        "joint_limits:\n  base: {has_acceleration_limits: true, max_acceleration: 2, max_position: 1.5}\n"
        "  base/y: {min_position: -1}"
    )
    srdf = """<robot><group name="base"><joint name="base"/></group><group name="cart"><link name="cart"/></group>
    <group_state name="dock" group="base"><joint name="base" value="1 0 0.5"/></group_state></robot>"""
    robot = robots.load(cart(), srdf=srdf, limits=tmp_path / "limits.yaml")
    assert robot.groups["base"] == robot.groups["cart"] == robot.joint_names
    assert (robot.lower.tolist(), robot.upper.tolist()) == ([-2, -1, -math.inf], [1.5, 1.5, math.inf])
    space = cspace.Space(robot, {"post": cspace.Sphere(0.1, at=robot.fk([0, 0, 0]).position)})
    assert not space.is_motion_free([-1, 0, 0], "dock")
    np.testing.assert_allclose(planners.plan(space, [-1, 0, 0], "dock").end, [1, 0, 0.5])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("collision>", "colision>", "in link 'b', <colision> is ignored .did you mean <collision>"),
        ("collision>", "Collision>", "did you mean <collision>"),
        ("<origin", "<orgin", "in joint 'j'.*did you mean <origin>"),
        ("<axis", "<axes", "did you mean <axis>"),
        ("origin xyz", "origin xzy", "did you mean 'xyz'"),
        ("origin xyz", "origin pos", "'pos', which is ignored"),
        ("lower=", "lowr=", "did you mean 'lower'"),
        ("<limit", '<mimick joint="k"/><limit', "did you mean <mimic>"),
        ("<collision>", '<origin xyz="0 0 1"/><collision>', "<origin> does not belong in <link>"),
        ('.1"/>', '.1"><origin xyz="0 0 1"/></box>', "<origin> does not belong in <box>"),
        ("2.4", "135", "degrees.*-2.3562 to 2.3562"),
        ("2.4", "22", "degrees"),
    ],
)
def test_a_mistake_that_would_lose_a_shape_or_a_limit_is_refused(old, new, expected):
    with pytest.raises(robots.ModelError, match=expected):
        robots.load(ARM.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("</collision>", "</collision><visaul/>", "did you mean <visual>"),
        ("2.4", "100", "degrees"),
        (".3 .1 .1", "300 100 100", "millimetres"),
    ],
)
def test_what_is_harmless_or_may_be_meant_warns(old, new, expected):
    with pytest.warns(robots.ModelWarning, match=expected):
        robots.load(ARM.replace(old, new))


def test_a_slide_in_millimetres_is_refused_and_a_long_rail_warns():
    slide = ARM.replace("revolute", "prismatic").replace("-2.4", "0")
    with pytest.raises(robots.ModelError, match="'j' seem to be in millimetres"):
        robots.load(slide.replace("2.4", "400"))
    with pytest.warns(robots.ModelWarning, match="'j' seem to be in millimetres"):
        robots.load(slide.replace("2.4", "40"))


def test_a_limits_file_mends_limits_in_degrees(tmp_path):
    (tmp_path / "limits.yaml").write_text("joint_limits: {j: {min_position: -135deg, max_position: 135deg}}")
    assert robots.load(ARM.replace("2.4", "135"), limits=tmp_path / "limits.yaml").upper[0] == math.radians(135)


def test_a_robot_with_no_collision_geometry_is_refused_among_obstacles():
    bare, wall = robots.load(ARM.replace("collision>", "unused>")), {"wall": cspace.Box((0.1, 1, 1), at=(0.3, 0, 0.4))}
    with pytest.warns(robots.ModelWarning, match="every pose counts as free"):
        empty = cspace.Space(bare)
    for make in (empty.with_scene, lambda scene: cspace.Space(bare, scene)):
        with pytest.raises(cspace.SpaceError, match="nothing would keep it clear of 'wall'"):
            make(wall)
    assert not cspace.Space(bare.with_tool(cspace.Box((0.6, 0.1, 0.1)), link="b"), wall).is_free([0])


def test_a_misspelling_is_shown_beside_the_error_that_it_causes():
    with pytest.raises(robots.ModelError, match=r"(?s)no <limit.*<limits> is ignored"):
        robots.load(ARM.replace("<limit", "<limits"))


@pytest.mark.parametrize("end", ["6.2832", "18.85", "31.4159", "1e16"])
def test_a_range_of_many_turns_is_not_taken_for_degrees(end):
    with warnings.catch_warnings(action="error"):
        assert robots.load(ARM.replace("2.4", end)).upper[0] == float(end)


def test_no_makers_file_seems_misspelt():
    files = list(example_robots().rglob("*.urdf"))
    assert len(files) > 50
    assert {path.name: found for path in files if (found := spelling_mistakes(read_xml(path)))} == {}
