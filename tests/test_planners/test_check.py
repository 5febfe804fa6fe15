"""What the commands say of likely mistakes, and the options that they take for a robot."""

import pytest

from planners.cli.arguments import parser
from planners.cli.main import main
from planners.cli.sources import load_keywords
from tests.helpers import collision, joint, link, write_urdf

BOX = '<box size="0.1 0.1 0.1"/>'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        status = main(list(words))
        return status, "".join(capsys.readouterr())

    return command


def problem(folder, rest="", bend=2.0, srdf="", limits=(-3, 3)):
    """The rod lies in the turret when the second joint is at `-bend`."""
    write_urdf(
        folder,
        link("base"),
        link("turret", collision(BOX, (0.2, 0, 0.053))),
        link("boom", collision(BOX, (0, 0, 0.4))),
        link("rod", collision(BOX, (0.2, 0, 0.12))),
        joint("j1", "base", "turret", limits=limits),
        joint("j2", "turret", "boom", rpy=(0, 0, bend)),
        joint("follower", "boom", "rod", extra='<mimic joint="j2" multiplier="0.01"/>'),
    )
    (folder / "robot.srdf").write_text(f"<robot>{srdf}</robot>")
    (folder / "p.yaml").write_text(f"robot: {{source: robot.urdf, srdf: robot.srdf, max_acceleration: 2}}\n{rest}")
    return "p.yaml"


def problems_in(result):
    status, said = result
    found = [line for line in said.splitlines() if line.startswith("problem: ")]
    assert status == bool(found)
    return "\n".join(found)


def test_a_sound_robot_has_no_problem_and_shows_its_groups(run, tmp_path):
    status, said = run("check", problem(tmp_path, srdf='<group name="first"><joint name="j1"/></group>'))
    assert status == 0
    assert all(words in said for words in ("group    first: j1\n", "group    arm: j1, j2\n", "; gripper none"))


def test_a_zero_pose_that_collides_is_a_problem(run, tmp_path):
    assert "the zero pose is in collision: 'rod' touches 'turret'" in problems_in(
        run("check", problem(tmp_path, bend=0))
    )
    assert not problems_in(run("check", problem(tmp_path, bend=0, limits=(0.1, 1))))


def test_a_named_state_that_cannot_be_used_is_a_problem(run, tmp_path):
    state = '<group_state name="{}" group="arm"><joint name="j2" value="{}"/></group_state>'
    states = state.format("tucked", -2) + state.format("fine", 0) + state.format("bent", 90)
    first, second = problems_in(run("check", problem(tmp_path, srdf=states))).splitlines()
    assert "state 'tucked' is in collision: 'rod' touches 'turret'" in first
    assert "state 'bent' is out of range" in second


def test_a_link_that_never_leaves_the_margin_is_a_problem(run, tmp_path):
    table = "scene: {table: {box: [3, 3, 0.1], at: [0, 0, -0.05]}}\n"
    assert "'turret' is within the margin of 'table' in all" in problems_in(run("check", problem(tmp_path, table)))
    assert not problems_in(run("check", problem(tmp_path, table + "allow: [[turret, table]]")))


def test_warnings_are_problems(run, tmp_path):
    wall = "scene: {wall: {box: [20, 200, 160], at: [12, 0, 80]}}"
    found = problems_in(run("check", problem(tmp_path, wall, limits=(-100, 100))))
    assert "millimetres" in found
    assert "degrees" in found


def test_verify_shows_the_duration_that_it_read(run, tmp_path):
    rows = "".join(f"{10 * step},{step / 1000},0\n" for step in range(51))
    for header, duration in (("time_ms", "0.500 s"), ("time", "500.000 s")):
        (tmp_path / "motion.csv").write_text(f"{header},j1,j2\n{rows}")
        _, said = run("verify", problem(tmp_path), "motion.csv")
        assert duration in said
        assert ("milliseconds" in said) == (header == "time")


def test_xacro_arguments_reach_the_file(run, tmp_path):
    body = link("base") + link("arm", collision(BOX)) + joint("$(arg prefix)turn", "base", "arm")
    (tmp_path / "arm.xacro").write_text(f'<robot name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">{body}</robot>')
    assert "--xacro-arg NAME:=VALUE" in run("check", "arm.xacro")[1]
    assert "left_turn" in run("check", "arm.xacro", "--xacro-arg", "prefix:=left_")[1]
    assert "cannot be used with p.yaml" in run("check", problem(tmp_path), "--xacro-arg", "a:=1")[1]


@pytest.mark.parametrize("command", ["check a", "view a", "warmup a", "diagnose a --driver sim", "demo --robot a"])
def test_each_command_that_takes_a_robot_takes_its_options(command):
    options = parser().parse_args([*command.split(), "--xacro-arg", "a:=x=1", "--xacro-arg", "b="])
    assert load_keywords(options) == {"xacro_args": {"a": "x=1", "b": ""}}
