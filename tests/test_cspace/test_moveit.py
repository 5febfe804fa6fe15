"""SRDF, joint_limits.yaml, planning scenes and xacro."""

import numpy as np
import pytest

import cspace
import robots
from tests.helpers import DATA, collision, joint, link, write_urdf

BALL = collision('<sphere radius="0.1"/>', (0.3, 0, 0))
SOFT = '<safety_controller soft_lower_limit="-1" soft_upper_limit="5" k_velocity="1"/>'
SRDF = """<robot name="test">
  <group name="left"><chain base_link="torso" tip_link="left_hand"/></group>
  <group name="right"><link name="right_arm"/></group>
  <group name="both"><group name="left"/><group name="right"/></group>
  <group_state name="home" group="left"><joint name="left_shoulder" value="1"/>
    <joint name="left_wrist" value="0"/></group_state>
  <group_state name="home" group="right"><joint name="right_shoulder" value="-1"/></group_state>
  <disable_default_collisions link="right_arm"/>
  <enable_collisions link1="left_arm" link2="right_arm"/>
</robot>"""
SCENE = """
robot_state:
  joint_state: {name: [left_shoulder, left_wrist, right_shoulder], position: [0, 0, 0]}
  attached_collision_objects:
  - link_name: right_arm
    object:
      id: wand
      header: {frame_id: right_arm}
      primitives: [{type: 3, dimensions: [0.4, 0.01]}]
      primitive_poses: [{position: {x: 0.3, y: 0, z: 0.2}, orientation: {x: 0, y: 0, z: 0, w: 1}}]
allowed_collision_matrix:
  entry_names: [left_arm, shelf]
  entry_values: [{enabled: [false, true]}, {enabled: [true, false]}]
link_padding: [{link_name: torso, padding: 0.01}]
world:
  collision_objects:
  - id: shelf
    header: {frame_id: world}
    pose: {position: [0, 0, 1], orientation: [0, 0, 1, 0]}
    primitives: [{type: box, dimensions: [0.1, 0.2, 0.3]}, {type: 4, dimensions: [0.2, 0.05]}]
    primitive_poses: [{position: [1, 0, 0]}]
---
"""


@pytest.fixture
def folder(tmp_path):
    write_urdf(
        tmp_path,
        *(link(name, BALL) for name in ("left_arm", "left_hand", "right_arm")),
        link("torso"),
        joint("left_shoulder", "torso", "left_arm", xyz=(0, 0.3, 0), extra=SOFT),
        joint("left_wrist", "left_arm", "left_hand", xyz=(0.3, 0, 0)),
        joint("right_shoulder", "torso", "right_arm", xyz=(0, -0.3, 0)),
    )
    (tmp_path / "robot.srdf").write_text(SRDF)
    return tmp_path


def test_groups_states_and_pairs(folder):
    both = robots.load(folder / "robot.urdf", srdf=folder / "robot.srdf", joints="both")
    left = robots.load(folder / "robot.urdf", srdf=folder / "robot.srdf", joints="left", fixed={"right_shoulder": 1.57})
    assert (len(both.joint_names), left.joint_names) == (3, ("left_shoulder", "left_wrist"))
    assert both.fk("home", "right_arm") == both.fk([1, 0, -1], "right_arm")
    assert both.ignore_pairs == {("left_hand", "right_arm"), ("right_arm", "torso")}
    assert cspace.Space(left).contacts([-1.57, 0]) == [cspace.Contact("right_arm", "left_arm", 0.0)]


def test_joint_limits_yaml(folder):
    (folder / "limits.yaml").write_text(
        "default_velocity_scaling_factor: 0.1\njoint_limits:\n"
        "  left_shoulder: {has_acceleration_limits: true, max_acceleration: 1e1, has_jerk_limits: false, max_jerk: 0}\n"
        "  left_wrist: {has_velocity_limits: true, max_velocity: 4, max_position: !degrees 360}\n"
    )
    robot = robots.load(folder / "robot.urdf", limits=folder / "limits.yaml")
    assert (robot.lower.tolist(), robot.upper.tolist()) == ([-1, -3, -3], [3, 2 * np.pi, 3])
    assert (robot.max_velocity.tolist(), robot.max_acceleration.tolist()) == ([1, 4, 1], [10, np.inf, np.inf])
    (folder / "limits.yaml").write_text("joint_limits:\n  left_wrist:\n    max_acceleraton: 1\n")
    with pytest.raises(robots.ModelError, match=r"line 3.*did you mean 'max_acceleration'"):
        robots.load(folder / "robot.urdf", limits=folder / "limits.yaml")


def test_a_planning_scene_keeps_its_attached_objects_and_allowed_pairs(folder):
    (folder / "scene.yaml").write_text(SCENE)
    space = cspace.Space.from_moveit(robots.load(folder / "robot.urdf", base=(0, 0, 0.9)), folder / "scene.yaml")
    shelf = space.scene["shelf"]
    np.testing.assert_allclose(shelf.at.position, [0, 0, 1.9], atol=1e-12)
    np.testing.assert_allclose(shelf.at @ shelf.shapes[0].at.position, [-1, 0, 1.9], atol=1e-12)
    assert space.allow == {("left_arm", "shelf")}
    assert (space.held["wand"].length, space.margin) == (0.4, 0.01)
    lamp = space.with_scene({"lamp": cspace.Sphere(0.02, at=(0.3, -0.3, 1.25))})
    assert lamp.contacts([0, 0, 0]) == [cspace.Contact("wand", "lamp", 0.0)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("frame_id: world", "frame_id: camera", "unknown frame 'camera'"),
        ("type: box", "type: 5", "unknown primitive"),
        ("world:", "world:\n  octomap: {octomap: {data: [1]}}", "octomap"),
        ("world:", "is_diff: &a [*a]\nworld:", "its own anchor"),
        ("world:", "name: " + "[" * 99 + "]" * 99 + "\nworld:", "levels deep"),
        (
            "world:",
            "name: [&0 [a, a]" + "".join(f", &{n + 1} [*{n}, *{n}]" for n in range(30)) + "]\nworld:",
            "aliases",
        ),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused(folder, old, new, expected):
    (folder / "scene.yaml").write_text(SCENE.replace(old, new))
    with pytest.raises(robots.ModelError, match=expected):
        cspace.Space.from_moveit(robots.load(folder / "robot.urdf"), folder / "scene.yaml")


def test_xacro_is_expanded_and_finds_its_packages(tmp_path):
    (tmp_path / "parts").mkdir()
    head = '<robot name="x" xmlns:xacro="http://www.ros.org/wiki/xacro">'
    macro = joint("j", "a", "b", limits=("${-size}", "${size}"))
    (tmp_path / "parts/arm.xacro").write_text(
        f'{head}<xacro:macro name="arm" params="size">{macro}</xacro:macro></robot>'
    )
    body = f'{link("a")}{link("b")}<xacro:include filename="$(find parts)/arm.xacro"/><xacro:arm size="${{pi / 2}}"/>'
    (tmp_path / "robot.urdf.xacro").write_text(f"{head}{body}</robot>")
    assert robots.load(tmp_path / "robot.urdf.xacro").upper == pytest.approx([np.pi / 2])
    (tmp_path / "robot.urdf.xacro").write_text(f"{head}{body.replace('parts', 'gone')}</robot>")
    with pytest.raises(robots.ModelError, match="cannot find package 'gone'"):
        robots.load(tmp_path / "robot.urdf.xacro")


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply", "glb", "dae"])
def test_mesh_formats(tmp_path, suffix):
    import trimesh

    path = tmp_path / f"box.{suffix}"
    trimesh.creation.box((1, 2, 3)).apply_translation((1, 0, 0)).export(path)
    mesh = robots.Mesh(path, scale=(2, 1, -1))
    np.testing.assert_allclose([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)], [[1, -1, -1.5], [3, 1, 1.5]])
    if suffix != "obj":
        path.write_bytes(path.read_bytes()[:-60])
        with pytest.raises(robots.ModelError, match=f"box.{suffix}"):
            robots.Mesh(path)


def test_a_text_stl_that_was_cut_short_is_refused(tmp_path):
    text = (DATA / "urdf/meshes/wedge.stl").read_text()
    (tmp_path / "cut.stl").write_text(text[: text.rindex("facet normal")])
    with pytest.raises(robots.ModelError, match="cut short"):
        robots.Mesh(tmp_path / "cut.stl")
