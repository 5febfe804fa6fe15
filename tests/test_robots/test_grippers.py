"""Grippers and tools, on small robots whose names give little away."""

import warnings

import numpy as np
import pytest

import cspace
import robots
from benchmarks.oracle import example_robots
from cspace.validation.certification import is_proven_in
from robots.model.earlier_versions import V0_1, V0_2, is_named_by
from robots.model.pairs import FINGERS, link_pairs
from robots.model.robot import hands_of
from tests.helpers import DATA, collision, joint, link, write_urdf

Y, Z = (0, 1, 0), (0, 0, 1)


def bar(name, length, y=0.0, width=0.01):
    return link(name, collision(f'<box size="{length} {width} 0.02"/>', (length / 2, y, 0)))


def frame(name, parent, xyz):
    return link(name), joint(f"to_{name}", parent, name, "fixed", xyz)


def arm(p="", y=0.0, wrist="j2"):
    return (
        bar(f"{p}upper", 0.3),
        bar(f"{p}palm", 0.02, width=0.1),
        joint(f"{p}j1", "base", f"{p}upper", xyz=(0, y, 0)),
        joint(f"{p}{wrist}", f"{p}upper", f"{p}palm", xyz=(0.35, 0, 0), limits=(-1, 1)),
    )


def sliding(p="", names=("drive", "follow"), coupled=True, second=(-1, 0, 0.04), palm="palm", length=0.06):
    """`second` is the sign of the second finger's axis, and its limits."""
    mimic = f'<mimic joint="{p}{names[0]}"/>' * coupled
    sign, *limits = second
    return (
        bar(f"{p}a", length),
        bar(f"{p}b", length),
        joint(p + names[0], p + palm, f"{p}a", "prismatic", (0.02, 0.005, 0), axis=Y, limits=(0, 0.04)),
        joint(p + names[1], p + palm, f"{p}b", "prismatic", (0.02, -0.005, 0), (0, 0, 0), (0, sign, 0), limits, mimic),
    )


def swinging(coupled, length=0.08):
    """Both shut at zero: the first opens upwards from it, and the second downwards."""
    mimic = '<mimic joint="m1" multiplier="-1"/>' * coupled
    return (
        bar("a", length),
        bar("b", length),
        joint("m1", "palm", "a", xyz=(0.02, 0.01, 0), limits=(0, 0.8)),
        joint("m2", "palm", "b", xyz=(0.02, -0.01, 0), limits=(-0.8, 0), extra=mimic),
    )


def horn(name="gripper"):
    return bar("horn", 0.005), joint(name, "palm", "horn", "continuous", (0.02, 0, 0), axis=(1, 0, 0))


@pytest.fixture
def load(tmp_path):
    return lambda *parts, **options: robots.load(
        write_urdf(tmp_path, link("base"), *parts), max_acceleration=4, **options
    )


def unchecked(robot):
    return {(a, b) for a, b, reason in link_pairs(robot) if reason == FINGERS}


def test_a_mimic_pair_is_the_gripper_and_the_frame_between_its_fingers_is_the_tool(load):
    decoys = *frame("tool0", "palm", (0, 0, 0)), *frame("lens", "tool0", (0.03, 0, 0.09))
    robot = load(*arm(), *sliding(), *decoys, *frame("spot", "palm", (0.07, 0, 0)))
    assert (robot.gripper.joints, robot.gripper.fingers, robot.tool) == (("drive",), ("a", "b"), "spot")
    assert (robot.gripper.shut, robot.gripper.wide) == ((0,), (0.04,))


def test_with_no_frame_the_tool_is_the_palm_and_never_a_finger_or_a_camera(load):
    assert load(*arm(), *sliding(), *frame("camera_optical", "palm", (0, 0, 0.05))).tool == "palm"


@pytest.mark.parametrize("name", ["gripper", "motor"])
def test_a_motors_horn_is_neither_an_opening_joint_nor_the_tool(load, name):
    robot = load(*arm(), *horn(name), *sliding(names=("left_finger", "right_finger")))
    assert robot.gripper.values(percent=50) == {"left_finger": 0.02}
    assert robot.tool == "palm"


@pytest.mark.parametrize(
    ("second", "shut", "wide"), [((-1, 0, 0.04), 0, 0.04), ((1, -0.04, 0), 0, -0.04), ((1, -0.03, 0.002), 0.002, -0.03)]
)
def test_each_independent_finger_has_its_own_ends(load, second, shut, wide):
    robot = load(*arm(), *sliding(names=("j7", "j8"), coupled=False, second=second))
    assert (robot.gripper.joints, robot.gripper.shut, robot.gripper.wide) == (("j7", "j8"), (0, shut), (0.04, wide))


def test_swinging_fingers_are_certain_if_coupled_or_round_a_frame_and_otherwise_a_guess(load):
    assert load(*arm(), *swinging(coupled=True)).gripper.wide == (0.8,)
    assert load(*arm(), *swinging(coupled=False), *frame("spot", "palm", (0.09, 0, 0))).gripper.wide == (0.8, -0.8)
    with pytest.warns(robots.ModelWarning, match="'m1', 'm2' are guessed to move fingers.*gripper="):
        assert load(*arm(), *swinging(coupled=False)).gripper.joints == ("m1", "m2")
    assert load(*arm(), *swinging(coupled=False), gripper=["m1", "m2"]).gripper.shut == (0, 0)


def test_a_lone_jaw_that_meets_a_fixed_one_is_a_guess_and_a_last_link_is_not_a_jaw(load):
    jaw = bar("end", 0.08), joint("j3", "palm", "end", xyz=(0.02, -0.015, 0), limits=(-1.5, 0))
    assert load(*arm(), *jaw).gripper is None
    with pytest.warns(robots.ModelWarning, match="'j3' are guessed"):
        robot = load(*arm(), *jaw, bar("anvil", 0.1), joint("weld", "palm", "anvil", "fixed"))
    assert (robot.gripper.shut, robot.gripper.wide) == ((0,), (-1.5,))


def test_a_wrist_is_not_a_finger_whatever_it_is_called(load):
    robot = load(*arm(wrist="gripper_joint"), *sliding(names=("left_finger", "right_finger")))
    assert (robot.gripper.joints, robot.tool) == (("left_finger",), "palm")


def test_links_that_move_the_same_way_are_not_fingers(load):
    assert load(*arm(), *sliding(second=(1, 0, 0.04))).gripper is None


@pytest.mark.parametrize("coupled", [True, False])
def test_two_opposed_arms_on_a_turntable_are_still_checked(load, coupled):
    with pytest.warns(robots.ModelWarning, match="planned as the arm's"):
        robot = load(*arm(), *swinging(coupled, length=0.5))
    assert robot.gripper is None
    assert not unchecked(robot)


def test_an_arm_whose_joints_are_named_like_fingers_is_still_checked(load):
    names = ["palm", "k1", "k2", "k3", "k4"]
    chain = [joint(f"finger{i}", names[i], names[i + 1], xyz=(0.3, 0, 0)) for i in range(4)]
    with pytest.warns(robots.ModelWarning) as caught:
        robot = load(*arm(), *(bar(name, 0.25) for name in names[1:]), *chain)
    assert any("'finger0'" in str(w.message) and "planned as the arm's" in str(w.message) for w in caught)
    assert robot.gripper is None


def test_an_arm_that_is_given_as_a_gripper_gets_a_warning(load):
    with pytest.warns(robots.ModelWarning) as caught:
        robots.planar([0.3]).with_tool(load(*arm()))
    assert any("looks like an arm" in str(warning.message) for warning in caught)


def two_arms(names=("drive", "follow")):
    return [
        part
        for p, y in (("l_", 0.3), ("r_", -0.3))
        for part in (*arm(p, y), *sliding(p, names), *frame(f"{p}spot", f"{p}palm", (0.07, 0, 0)))
    ]


@pytest.mark.parametrize("given", [None, ["r_drive", "l_drive"], {"r_drive": (0, 0.04), "l_drive": (0, 0.04)}])
def test_two_arms_have_a_gripper_and_a_tool_each(load, given):
    robot = load(*two_arms(), gripper=given)
    assert {name: hand.joints for name, hand in robot.grippers.items()} == {"l": ("l_drive",), "r": ("r_drive",)}
    assert dict(robot.tools) == {"l": "l_spot", "r": "r_spot"}
    assert unchecked(robot) == {("l_a", "l_b"), ("r_a", "r_b")}


def test_two_grippers_on_one_flange_are_two(load):
    parts = [
        part
        for p, z in (("x_", 0.1), ("y_", -0.1))
        for part in (bar(f"{p}palm", 0.02), joint(f"{p}mount", "palm", f"{p}palm", "fixed", (0, 0, z)), *sliding(p))
    ]
    assert [hand.joints for hand in hands_of(load(*arm(), *parts))] == [("x_drive",), ("y_drive",)]


def test_a_gripper_by_itself_brings_its_tool_and_its_ends(load):
    fingers = sliding(names=("p", "q"), coupled=False, second=(1, -0.04, 0), palm="base")
    hand = load(*fingers, *frame("spot", "base", (0.07, 0, 0)), *frame("plug", "base", (-0.02, 0, 0)), tool="a")
    assert hand.gripper is None
    robot = robots.planar([0.3]).with_tool(hand)
    assert (robot.tool.rpartition("/")[2], robot.gripper.wide) == ("spot", (0.04, -0.04))


def test_a_tool_that_only_the_order_of_the_file_picks_gets_a_warning(load):
    parts = *arm(), *frame("one", "palm", (0.1, 0, 0)), *frame("two", "palm", (0, 0.1, 0))
    with pytest.warns(robots.ModelWarning, match="guessed to be 'one', but might be 'two'"):
        load(*parts)
    assert load(*parts, tool="two").tool == "two"


def test_ends_that_the_geometry_does_not_show_get_a_warning(load):
    parts = *arm(), bar("end", 0.08), joint("jaw", "palm", "end", xyz=(0.02, 0, 0), limits=(-0.5, 0.5))
    with pytest.warns(robots.ModelWarning, match="which end of joints 'jaw'"):
        load(*parts)
    assert load(*parts, gripper={"jaw": (0.5, -0.5)}).gripper.shut == (0.5,)


def test_baxter_has_two_hands():
    with warnings.catch_warnings(action="ignore"):
        robot = robots.load(example_robots() / "baxter_description/urdf/baxter.urdf")
    pairs = {robot.tools[name]: hand.joints for name, hand in robot.grippers.items()}
    assert pairs == {"right_gripper": ("r_gripper_l_finger_joint",), "left_gripper": ("l_gripper_l_finger_joint",)}


def nested_hands():
    """The second hand's fingers come between the first one's."""
    a, b, drive, follow = sliding(names=("left_finger", "right_finger"))
    side = bar("s_palm", 0.02), joint("j3", "palm", "s_palm", xyz=(0, 0, 0.4))
    return *arm(), a, drive, *side, *sliding("s_", names=("left_finger", "right_finger")), b, follow


# Robots whose fingers are not those that version 0.1.0 found, with the digests that it gave them.
RELEASED = {
    "unnamed": ((*arm(), *sliding()), "e3002db923c54d3cf3a3557e3279b5e7f458a0c8cacbc959f6dc3858b6af0cf1"),
    "wrist": (
        (*arm(wrist="gripper_joint"), *sliding(names=("left_finger", "right_finger"))),
        "d0356e7e475bf4c4fe1bba2645c7c7ad8c359d0ce33b7f6de09ca219dbe4661c",
    ),
    "order": (nested_hands(), "f6d63e210eba68d71252db8f5aa4c442dd007da49eb15de13a54ac07f9629648"),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_digest_of_the_first_release_still_names_a_robot_whose_fingers_have_changed(load, name):
    parts, digest = RELEASED[name]
    robot = load(*parts)
    assert is_named_by(robot, digest, V0_1)
    assert not is_named_by(robot, digest, V0_2)


def test_a_proof_and_a_map_of_the_first_release_still_serve_such_a_robot(load):
    """Version 0.1.0 wrote both files."""
    space = cspace.Space(load(*RELEASED["unnamed"][0]), {"ball": cspace.Sphere(0.05, at=(0, 0.3, 0))})
    assert is_proven_in(space, robots.Trajectory.load(DATA / "released_gripper/trajectory.json"))
    cells = cspace.Map.load(DATA / "released_gripper/map.npz", space)
    assert np.array_equal(cells.blocked, space.rasterize(["j1", "j2"], 0.2, fixed=[0, 0, 0.03]).blocked)
