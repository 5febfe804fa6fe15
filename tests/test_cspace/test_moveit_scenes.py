"""A MoveIt scene's objects stand where MoveIt puts them, under names that mean one thing, or the file is refused."""

import math

import numpy as np
import pytest
import yaml

import cspace
import robots
from cspace.space import validator_of
from tests.helpers import collision, joint, link, write_urdf

QUARTER = math.pi / 2
TURNED = {"position": [0, 0, 1], "orientation": [0, 0, math.sqrt(0.5), math.sqrt(0.5)]}
BALL = {"type": "sphere", "dimensions": [0.01]}


@pytest.fixture
def read(tmp_path):
    """Reads a scene for a chain of links 1 m apart along x: a, b, c, then d by a mimic joint, and e by a fixed one."""
    urdf = write_urdf(
        tmp_path,
        *(link(name, collision('<sphere radius="0.1"/>', (0.5, 0, 0))) for name in "abcde"),
        joint("j", "a", "b", xyz=(1, 0, 0)),
        joint("k", "b", "c", xyz=(1, 0, 0)),
        joint("m", "c", "d", xyz=(1, 0, 0), extra='<mimic joint="j" multiplier="-1"/>'),
        joint("bolt", "d", "e", "fixed", xyz=(1, 0, 0)),
    )

    def read(*objects, load=None, **fields):
        (tmp_path / "scene.yaml").write_text(yaml.safe_dump(fields | {"world": {"collision_objects": list(objects)}}))
        return cspace.Space.from_moveit(robots.load(urdf, **load or {}), tmp_path / "scene.yaml")

    return read


def thing(name="ball", frame="", at=(0.5, 0, 0), count=1, **more):
    poses = [{"position": list(at)} for _ in range(count)]
    return {"id": name, "header": {"frame_id": frame}, "primitives": [BALL] * count, "primitive_poses": poses} | more


def state(**values):
    return {"joint_state": {"name": list(values), "position": list(values.values())}}


def transform(frame, child, pose=None):
    return {"header": {"frame_id": frame}, "child_frame_id": child, "transform": pose or {}}


def mounts(**poses):
    return {"multi_dof_joint_state": {"joint_names": list(poses), "transforms": list(poses.values())}}


def matrix(*pairs):
    names = sorted({name for pair in pairs for name in pair})
    return {"entry_names": names, "entry_values": [[(a, b) in pairs or (b, a) in pairs for b in names] for a in names]}


def assert_at(space, position):
    np.testing.assert_allclose(space.scene["ball"].at.position, position, atol=1e-12)


@pytest.mark.parametrize(("frame", "position"), [("b", (1, 0.5, 0)), ("d", (1.5, 2, 0))])
def test_a_held_joint_is_where_the_file_has_it(read, frame, position):
    with pytest.warns(robots.ModelWarning, match=r"holds 'j' at 0.*fixed=\{'j': 1.57"):
        assert_at(read(thing(frame=frame), robot_state=state(j=QUARTER, k=0), load={"joints": ["k"]}), position)
    assert_at(read(thing(frame=frame), robot_state=state(k=0), load={"fixed": {"j": QUARTER}}), position)


@pytest.mark.parametrize(
    ("values", "position"),
    [({"j": 0, "k": 0, "m": QUARTER}, (3, 0.5, 0)), ({"m": QUARTER, "j": 0, "k": 0}, (3.5, 0, 0))],
)
def test_of_a_mimic_and_its_leader_the_later_counts(read, values, position):
    assert_at(read(thing(frame="d"), robot_state=state(**values)), position)


@pytest.mark.parametrize(
    ("frame", "more", "position"),
    [
        ("shelf", {"pose": TURNED}, (0, 0.5, 1)),
        ("shelf", {}, (2.5, 0, 0)),
        ("shelf", {"count": 2}, (0.5, 0, 0)),
        ("shelf/top", {"subframe_names": ["top"], "subframe_poses": [TURNED]}, (2, 0.5, 1)),
    ],
)
def test_an_earlier_object_is_a_frame(read, frame, more, position):
    assert_at(read(thing("shelf", at=(2, 0, 0), **more), thing(frame=frame)), position)


def test_an_attached_object_is_a_frame(read):
    attached = {"attached_collision_objects": [{"link_name": "b", "object": thing("wand", "b", (2, 0, 0))}]}
    assert_at(read(thing(frame="wand"), robot_state=state(j=QUARTER) | attached), (1, 2.5, 0))


def test_fixed_frames_and_the_virtual_joint(read):
    frames = [transform("odom", "odom"), transform("map", "odom", TURNED)]
    assert_at(read(thing(frame="map"), fixed_frame_transforms=frames), (0, 0.5, 1))
    moved = mounts(bolt={}, virtual=TURNED) | {"is_diff": True}
    assert_at(read(thing(frame="odom"), fixed_frame_transforms=frames, robot_state=moved, is_diff=False), (0, -0.5, -1))
    assert_at(read(thing(), fixed_frame_transforms=[transform("b", "b")], load={"fixed": {"j": 0}}), (1.5, 0, 0))


@pytest.mark.parametrize(
    ("frames", "fields", "cause"),
    [
        ("a", {"is_diff": True}, "is_diff"),
        ("map", {"fixed_frame_transforms": [transform("a", "a")]}, "unknown frame 'map'"),
        ("map odom", {}, "unknown frame 'odom'"),
        ("table", {"fixed_frame_transforms": [transform("world", "table", TURNED)]}, "not the planning frame"),
        ("a", {"fixed_frame_transforms": [transform("x", "a"), transform("y", "x")]}, "not the planning frame"),
        ("c", {"robot_state": state(k=0)}, "where its joints are: 'j'"),
        ("e", {"robot_state": state(j=0, k=0, bolt=1)}, "'bolt'"),
        ("a", {"robot_state": {"joint_state": {"name": ["j", "k"], "position": [0]}}}, "name has 2 entries"),
        ("a", {"robot_state": {"joint_state": {"name": ["j", "j"], "position": [0, 1]}}}, "'j' appears twice"),
        ("a", {"robot_state": mounts(left={}, right=TURNED)}, "'right' is moved"),
        ("a", {"robot_state": mounts(bolt=TURNED)}, "'bolt' is moved"),
        ("a", {"allowed_collision_matrix": {"default_entry_names": ["a"]}}, "default_entry_values has 0"),
    ],
)
def test_what_cannot_be_placed_is_refused(read, frames, fields, cause):
    with pytest.raises(robots.ModelError, match=f"line .*{cause}"):
        read(*(thing(f"in {frame}", frame) for frame in frames.split()), **fields)


def test_an_object_does_not_inherit_the_pairs_of_a_link_of_its_name(read):
    assert list(read(thing("e")).scene) == ["e"]
    space = read(thing("e", at=(2.5, 0, 0)), allowed_collision_matrix=matrix(("c", "e")))
    assert space.allow == {("c", "e")}
    assert space.contacts([0, 0]) == [cspace.Contact("c", "e_", 0.0)]


def test_an_object_of_several_shapes_is_one_and_stands_at_its_first(read):
    space = read(thing("pair", count=2, primitive_poses=[{"position": [0, 5, 0]}, {"position": [2.5, 0, 0]}]))
    assert (list(space.scene), space.scene["pair"].at.position.tolist()) == (["pair"], [0, 5, 0])
    assert space.contacts([0, 0]) == [cspace.Contact("c", "pair", 0.0)]


@pytest.mark.parametrize(("weight", "mass"), [(2.5, 2.5), (0, None)])
def test_an_attached_object_is_held_whole_with_its_weight(read, weight, mass):
    pair = thing("pair", "e", count=2, primitive_poses=[{"position": [1, 0, 0]}, {"position": [1, 1, 0]}])
    attached = {"link_name": "e", "object": pair, "weight": weight}
    space = read(thing(at=(5, 1, 0)), robot_state={"attached_collision_objects": [attached]})
    assert space.contacts([0, 0]) == [cspace.Contact("pair", "ball", 0.0)]
    assert {name: load.mass for name, load in validator_of(space).held.items()} == {"pair": mass}
    with pytest.raises(robots.ModelError, match="must not be negative"):
        read(robot_state={"attached_collision_objects": [attached | {"weight": -1}]})


def test_touch_links_exempt_only_links(read):
    attached = [
        {"link_name": "c", "object": thing(name, "c", (0, 1, 0)), "touch_links": ["cup", "pen"]}
        for name in ("cup", "pen")
    ]
    (contact,) = read(robot_state={"attached_collision_objects": attached}).contacts([0, 0])
    assert {contact.link, contact.other} == {"cup", "pen"}
