"""MoveIt's .scene files."""

import math

import numpy as np
import pytest

import cspace
import robots
from tests.helpers import collision, slider

UNMOVED = "0 0 0\n0 0 0 1\n"
BLANK = UNMOVED + "0 0 0 0\n"
QUARTER = f"0 0 {math.sqrt(0.5)} {math.sqrt(0.5)}"
SCENE = f"""(noname)+
* big table
1 0 0
{QUARTER}
2
box
0.4 0.2 0.1
0.5 0 0
0 0 0 1
0.5 0 0 1
cylinder
0.05 0.6
{BLANK}1
corner
{UNMOVED}* wedge
0 -1 0
0 0 0 1
1
mesh
4 4
0 0 0
0.1 0 0
0 0.1 0
0 0 0.1
0 2 1
0 1 3
0 3 2
1 2 3
{BLANK}0
.
"""


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return slider(tmp_path_factory.mktemp("probe"), collision('<sphere radius="0.01"/>'))


def read(robot, folder, text):
    (folder / "cell.scene").write_text(text)
    return cspace.Space.from_moveit(robot, folder / "cell.scene", margin=0)


def test_shapes_stand_in_their_objects_frames(probe, tmp_path):
    space = read(probe, tmp_path, SCENE)
    assert list(space.scene) == ["big table", "wedge"]
    assert space.scene["big table"].at.position.tolist() == [1, 0, 0]
    for name, point, distance in (
        ("big table", (1, 1, 0), 0.3),
        ("big table", (1.5, 0.5, 0), 0.4),
        ("big table", (1, 0, 0.5), 0.2),
        ("big table", (1.5, 0, 0), 0.45),
        ("wedge", (0, -1, 0.3), 0.2),
    ):
        assert space.clearance(point, name) == pytest.approx(distance - 0.01, abs=1e-3)


@pytest.mark.parametrize("name", ["old\n", "\n", "* starred\n"])
def test_the_older_layout_is_placed_by_the_robots_base(tmp_path, name):
    robot = robots.planar([0.3], base=(0, 0, 1))
    space = read(robot, tmp_path, f"{name}* ball\n1\nsphere\n0.1\n1 2 3\n0 0 0 1\n0 0 0 0\n.\n")
    assert dict(space.scene) == {"ball": cspace.Sphere(0.1, at=(1, 2, 4))}


def test_a_cone_is_enclosed(probe, tmp_path):
    space = read(probe, tmp_path, f"s\n* cone\n{UNMOVED}1\ncone\n0.2 1\n{BLANK}0\n.\n")
    angle, height = np.random.default_rng(0).uniform((0, 0), (math.tau, 1), (200, 2)).T
    radius = 0.2 * (1 - height)
    surface = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height - 0.5])
    normals = np.column_stack([np.cos(angle), np.sin(angle), np.full(200, 0.2)]) / math.hypot(1, 0.2)
    assert not space.is_free(surface + 0.00999 * normals).any()
    assert space.is_free(surface + 0.012 * normals).all()


def test_a_plane_passes_the_robot_wherever_its_origin_is(probe, tmp_path):
    # In the object's frame it is x = 0.5, and so in the world it is y = 1.
    space = read(probe, tmp_path, f"s\n* wall\n500 0.5 0\n{QUARTER}\n1\nplane\n2 0 0 -1\n{BLANK}0\n.\n")
    assert space.is_free([[1.9, 1.005, -1.9], [0, 0.98, 0]]).tolist() == [False, True]
    assert not space.is_motion_free([0, 0, 0], [0, 2, 0])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("\n.\n", "\n", "cut short"),
        ("box", "bx", "line 6: object 'big table': unknown shape 'bx'"),
        ("0.4 0.2", "0,4 0,2", "line 7.*'0,4' is not a finite number"),
        ("0.05 0.6", "-0.05 0.6", "radius"),
        ("\n2\nbox", "\n1\nbox", "number of subframes"),
        ("\n2\nbox", "\n3\nbox", "unknown shape"),
        ("4 4", "4 999999999999", "ends before"),
        ("1 2 3\n", "1 2 7\n", "object 'wedge'"),
        ("wedge", "big table", "two objects"),
        ("* big", "big", "line 2: an object must begin"),
    ],
)
def test_a_damaged_file_is_refused(probe, tmp_path, old, new, expected):
    with pytest.raises(robots.ModelError, match=expected):
        read(probe, tmp_path, SCENE.replace(old, new))
