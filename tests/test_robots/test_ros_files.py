"""Descriptions, packages, limits and tables as ROS users have them."""

import math

import numpy as np
import pytest

import robots
from robots.model.description import Semantics
from robots.model.robot import description_of, joint_space_of
from tests.helpers import collision, joint, link

XACRO = 'xmlns:xacro="http://www.ros.org/wiki/xacro"'
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def arm(shape='<sphere radius="0.1"/>', head=""):
    links = link("base") + link("a") + link("b", collision(shape))
    return f'<robot name="arm" {head}>{links}{joint("j1", "base", "a")}{joint("j2", "a", "b")}</robot>'


def arm_of_mesh(uri):
    return arm(f'<mesh filename="{uri}"/>')


def package(folder, name):
    write(folder / "package.xml", f"<package><!-- <name>old</name> --><name>{name}</name></package>")
    write(folder / "meshes/a.obj", TETRAHEDRON)
    return folder


def has_the_mesh(robot):
    return len(robot.links["b"][0].faces) == 4


def test_text_loads_as_its_file_does(tmp_path, monkeypatch):
    monkeypatch.chdir(package(tmp_path, "parts"))
    text = '\ufeff\n<?xml version="1.0" encoding="UTF-16"?>\n' + arm_of_mesh("meshes/a.obj")
    srdf = '<robot><group name="wrist"><joint name="j2"/></group></robot>'
    assert robots.load(text).digest == robots.load(write(tmp_path / "arm.urdf", arm_of_mesh("meshes/a.obj"))).digest
    assert robots.load(text, srdf=srdf, joints="wrist").joint_names == ("j2",)


def test_mjcf_text_goes_to_its_reader(monkeypatch):
    read = []
    monkeypatch.setattr(
        "robots.formats.robot_files.read_mjcf", lambda text, *_: read.append(text) or (description, Semantics())
    )
    description = description_of(robots.load(arm()))
    assert robots.load("<mujoco/>").joint_names == ("j1", "j2")
    assert read == ["<mujoco/>"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (arm()[:-3], "the robot text, line 1: not valid XML"),
        ("String value is: " + arm(), "not valid XML"),
        (arm('<sphere radius="${1 / 2}"/>', XACRO), "text still holds xacro"),
        ("<robot>" + " " * 20_000_000, "the limit is 20 MB"),
    ],
    ids=range(4),
)
def test_bad_text_is_refused(text, expected):
    with pytest.raises(robots.ModelError, match=expected):
        robots.load(text)


def test_an_srdf_xacro_takes_the_same_arguments(tmp_path):
    group = '<xacro:arg name="which" default="j1"/><group name="one"><joint name="$(arg which)"/></group>'
    srdf = write(tmp_path / "arm.srdf.xacro", f'<robot name="arm" {XACRO}>{group}</robot>')
    assert robots.load(arm(), srdf=srdf, xacro_args={"which": "j2"}).groups["one"] == ("j2",)


def test_a_misspelt_srdf_tag_warns():
    with pytest.warns(robots.ModelWarning, match="did you mean <disable_collisions>"):
        robots.load(arm(), srdf='<robot><disable_collision link1="base" link2="b"/></robot>')


def test_planners_leave_a_passive_joint_where_it_is_unless_it_is_asked_for():
    srdf = '<robot><passive_joint name="j2"/></robot>'
    robot = robots.load(arm(), srdf=srdf)
    assert robot.joint_names == ("j1", "j2") and robot.digest == robots.load(arm()).digest
    assert joint_space_of(robot).active.tolist() == [True, False]
    assert joint_space_of(robots.combine({"a": robot})).active.tolist() == [True, False]
    assert joint_space_of(robots.load(arm(), srdf=srdf, joints=["j1", "j2"])).active.all()


def test_a_package_is_found_by_its_manifest(tmp_path, monkeypatch):
    text = arm_of_mesh("package://parts/meshes/a.obj")
    package(tmp_path / "ws/src/vendor-main/robots/Parts_v2", "parts")
    assert has_the_mesh(robots.load(write(tmp_path / "ws/src/mine/cell/urdf/arm.urdf", text)))
    elsewhere = write(tmp_path / "home/arm.urdf", text)
    with pytest.raises(robots.ModelError, match="package_paths"):
        robots.load(elsewhere)
    assert has_the_mesh(robots.load(elsewhere, package_paths=tmp_path / "ws"))
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "ws/src"))
    assert has_the_mesh(robots.load(elsewhere))


def test_a_download_without_a_manifest_keeps_its_own_meshes(tmp_path):
    text = arm_of_mesh("package://parts/meshes/a.obj")
    package(tmp_path / "src/other/copy", "parts")
    write(tmp_path / "src/download/meshes/a.obj", TETRAHEDRON.replace(".1", ".2"))
    urdf = write(tmp_path / "src/download/urdf/arm.urdf", text)
    assert robots.load(urdf).links["b"][0].vertices.max() == 0.2
    write(tmp_path / "src/download/package.xml", "<package><name>mine</name></package>")
    assert robots.load(urdf).links["b"][0].vertices.max() == 0.1


def test_neither_of_two_packages_with_one_name_is_guessed(tmp_path):
    urdf = write(tmp_path / "home/arm.urdf", arm_of_mesh("package://parts/meshes/a.obj"))
    for version in ("old", "new"):
        package(tmp_path / "ws" / version, "parts")
    with pytest.raises(robots.ModelError, match=r"new.*old.*all have that package's name"):
        robots.load(urdf, package_paths=tmp_path / "ws")
    write(tmp_path / "ws/old/COLCON_IGNORE", "")
    assert has_the_mesh(robots.load(urdf, package_paths=tmp_path / "ws"))


@pytest.mark.parametrize(
    "uri",
    [
        "file:///elsewhere/ws/install/parts/share/parts/meshes/a.obj",
        "/elsewhere/ros/jazzy/share/parts/meshes/a.obj",
        "/elsewhere/ws/src/vendor/parts/meshes/a.obj",
        "file:///C:/ws/install/share/parts/meshes/a.obj",
        "C:\\ws\\src\\parts\\meshes\\a.obj",
    ],
)
def test_another_machines_path_leads_to_the_package(tmp_path, uri):
    folder = package(tmp_path / "ws/download", "parts")
    assert has_the_mesh(robots.load(write(folder / "urdf/arm.urdf", arm_of_mesh(uri))))
    elsewhere = write(tmp_path / "home/arm.urdf", arm_of_mesh(uri))
    assert has_the_mesh(robots.load(elsewhere, package_paths={"parts": folder}))
    assert has_the_mesh(robots.load(elsewhere, package_paths=tmp_path / "ws"))
    with pytest.raises(robots.ModelError, match="cannot find mesh"):
        robots.load(elsewhere)


def test_a_mesh_of_the_same_name_in_another_package_is_not_taken(tmp_path):
    urdf = write(package(tmp_path / "mine", "mine") / "urdf/arm.urdf", arm_of_mesh("/elsewhere/theirs/meshes/a.obj"))
    with pytest.raises(robots.ModelError, match="cannot find mesh"):
        robots.load(urdf)


LIMITS = "{j2: {has_acceleration_limits: true, max_acceleration: 1.5, max_effort: 7, max_position: .nan}}"


@pytest.mark.parametrize(
    "wrapper",
    [
        "/**: {ros__parameters: {robot_description_planning: {joint_limits: %s}}}",
        "cell: {move_group: {ros__parameters: {use_sim_time: true, robot_description_planning.joint_limits: %s}}}",
        "robot_description_planning: {joint_limits: %s}",
    ],
)
def test_limits_are_found_among_a_nodes_parameters(tmp_path, wrapper):
    robot = robots.load(arm(), limits=write(tmp_path / "limits.yaml", wrapper % LIMITS))
    assert (robot.max_acceleration.tolist(), robot.upper.tolist()) == ([math.inf, 1.5], [3, 3])
    assert [joint.effort for joint in description_of(robot).joints.values()] == [1, 7]


@pytest.mark.parametrize(
    ("text", "expected"),
    [(f"a: {{joint_limits: {LIMITS}}}\nb: {{joint_limits: {LIMITS}}}", "line 2: this is a second"), ("a: 1", "has no")],
)
def test_a_limits_file_needs_one_table(tmp_path, text, expected):
    with pytest.raises(robots.ModelError, match=expected):
        robots.load(arm(), limits=write(tmp_path / "limits.yaml", text))


@pytest.mark.parametrize("limits", ["min_position: -90, max_position: 90", "has_velocity_limits: 1, max_velocity: 180"])
def test_degrees_in_a_limits_file_are_refused(tmp_path, limits):
    with pytest.raises(robots.ModelError, match="'j1' seem to be in degrees"):
        robots.load(arm(), limits=write(tmp_path / "limits.yaml", f"joint_limits: {{j1: {{{limits}}}}}"))


def test_limits_for_a_misspelt_joint_are_not_lost(tmp_path):
    text = "joint_limits: {j1: {max_position: 1}, NAME: {max_position: 1}}"
    with pytest.raises(robots.ModelError, match="unknown joint 'J2'"):
        robots.load(arm(), limits=write(tmp_path / "limits.yaml", text.replace("NAME", "J2")))
    with pytest.warns(robots.ModelWarning, match="skipped: 'wheel'"):
        robots.load(arm(), limits=write(tmp_path / "limits.yaml", text.replace("NAME", "wheel")))


@pytest.mark.parametrize(
    "text",
    [
        "time (s),a,b\n0,0,0\n2,3.141592653589793,0.5",
        "# Time [ms],a (deg),b [mm]\n0,0,0\n# halfway\n2000,180,500\n# done",
        "time_ms,a_deg,b_m\n0,0,0\n2000,180,0.5\n2000,180,0.5",
        "timestamp_ns;a (°);b\n1700000000000000000;0;0\n1700000002000000000;180;0,5",
        "time,a (deg),b\nms,deg,cm\n0,0,0\n2000,180,50",
        "# t a b\n0.0e+00 0 0\n2.0e+00 3.141592653589793 0.5",
        "t,a (deg),b,a.velocity (deg/s),b.velocity\n0,0,0,90,0.25\n2,180,0.5,90,0.25",
        "time_ms,a,b,a.velocity,b.velocity (mm/s)\n0,0,0,1.570796326795,250\n2000,3.14159265359,0.5,1.570796326795,250",
        "time,time_ms,a,b\n0,0,0,0\n2,2000,3.141592653589793,0.5",
    ],
    ids=range(9),
)
def test_a_tables_units_are_applied(tmp_path, text):
    trajectory = robots.Trajectory.load(write(tmp_path / "motion.csv", text))
    assert (trajectory.joint_names, trajectory.duration) == (("a", "b"), pytest.approx(2))
    np.testing.assert_allclose(trajectory.at([0.5, 2]), [[math.pi / 4, 0.125], [math.pi, 0.5]])


def test_a_joint_whose_name_ends_like_a_unit_keeps_it(tmp_path):
    trajectory = robots.Trajectory.load(write(tmp_path / "motion.csv", "time,thumb_deg,wrist\n0,1,2"))
    assert (trajectory.joint_names, trajectory.end.tolist()) == (("thumb_deg", "wrist"), [1, 2])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time (ticks),a\n0,0", "unit of column 'time .ticks.'"),
        ("time,a (deg),a.velocity\n0,0,0", "needs a unit"),
        ("time,a,a (deg)\n0,0,0", "twice"),
        ("time,a,speed (rad/s)\n0,0,0", "holds a rate"),
        ("time_ms,a\ns,rad\n0,0", "another unit"),
        ("time,a\n0,0\n1,1\n1,1\n1,2", "line 5: '1' in column 'time' is no later"),
        ("time,a,a.velocity\n0,0,0\n1,1,0\n1,1,2", "must rise"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, expected):
    with pytest.raises(robots.ModelError, match=expected):
        robots.Trajectory.load(write(tmp_path / "motion.csv", text))
