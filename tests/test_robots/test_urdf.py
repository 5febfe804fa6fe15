import json
import locale
import warnings

import numpy as np
import pytest

import robots
from cspace.collision.bvh.pool import outline_of, place
from tests.helpers import DATA, collision, joint, link, write_urdf

CASES = json.loads((DATA / "urdf/expected.json").read_text())


def mentions(message, expected):
    return all(word.lower() in str(message).lower() for word in expected)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "error" in case])
def test_broken_files_name_their_fault(name):
    with pytest.raises(robots.ModelError) as error:
        robots.load(DATA / "urdf" / name)
    assert mentions(error.value, CASES[name]["error"])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "error" not in case])
def test_quirky_files_read_right(name):
    case = CASES[name]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        robot = robots.load(DATA / "urdf" / name)
    messages = [warning.message for warning in caught if warning.category is robots.ModelWarning]
    assert any(mentions(message, case["warning"]) for message in messages) if "warning" in case else not messages
    assert list(robot.joint_names) == case["movable"]
    assert robot.tool == case["tip"]
    np.testing.assert_allclose(robot.fk(case["q"]).matrix, case["tip_pose"], atol=1e-9)
    assert [name for name, wraps in zip(robot.joint_names, robot.wraps, strict=True) if wraps] == case.get(
        "unbounded", []
    )
    for name, velocity in case.get("velocity", {}).items():
        assert robot.max_velocity[robot.joint_names.index(name)] == velocity
    for name, count in case.get("collision_count", {}).items():
        assert len(robot.links[name]) == count
    for name, bounds in case.get("collision_bounds", {}).items():
        points, pads = outline_of(place(robot.links[name], np.eye(4)))
        found = (points - pads[:, None]).min(axis=0), (points + pads[:, None]).max(axis=0)
        # A cylinder's outline is a polygon around it.
        np.testing.assert_allclose(found, bounds, atol=2e-4 if len(robot.links[name]) > 1 else 1e-6)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig", "cp1252"])
def test_any_encoding(tmp_path, encoding):
    text = (DATA / "urdf/mimic.urdf").read_text().replace("shoulder", "épaule")
    (tmp_path / "arm.urdf").write_bytes(("\n<!-- first -->\n" + text).encode(encoding))
    assert robots.load(tmp_path / "arm.urdf").joint_names == ("épaule", "elbow")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        ("<robot><link name='a'>", "line 1: not valid XML"),
        ("<sdf/>", "not a URDF"),
        ("<robot/>", "no <link>"),
        ("<robot><link name='a'/></robot>", "no joint to move"),
        ("<robot><link name='a'/><link name='a'/></robot>", "two links have this name"),
        ("<!DOCTYPE r [<!ENTITY a 'aa'>]><robot>&a;</robot>", "entity"),
        ("<a>" * 200, "deep"),
        ("<robot>" + "<link/>" * 3000 + "</robot>", "more than 2000"),
    ],
    ids=range(9),
)
def test_bad_content_is_refused(tmp_path, content, expected):
    (tmp_path / "arm.urdf").write_text(content)
    with pytest.raises(robots.ModelError, match=expected):
        robots.load(tmp_path / "arm.urdf")


def test_one_error_lists_every_fault(tmp_path):
    urdf = write_urdf(
        tmp_path,
        link("a", collision('<box size="0,1 0,1 0,1"/>')),
        link("b", collision("<cone/>")),
        joint("flat", "a", "b", axis=(0, 0, 0)),
        joint("free", "a", "b", "floating"),
        joint("backwards", "a", "b", limits=(1, -1)),
    )
    with pytest.raises(robots.ModelError) as error:
        robots.load(urdf)
    assert mentions(error.value, ["decimal point", "cone", "'flat'", "floating", "'backwards'"])


def test_a_decimal_comma_locale_changes_nothing():
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("this machine has no German locale")
    try:
        test_quirky_files_read_right("number_formats.urdf")
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)
