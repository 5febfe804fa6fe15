import csv

import numpy as np
import pytest
from PIL import Image

import cspace
import robots.control.execution
from planners.cli.main import main
from tests.helpers import ROOT

WALL = (ROOT / "examples/wall.yaml").read_text()


def test_the_demo_tells_its_story_and_writes_its_files(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(robots.control.loop.time, "sleep", lambda _: None)
    assert main(["demo", "-o", str(tmp_path / "new")]) == 0
    assert "touches 'wall'" in capsys.readouterr().out
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["map.png", "motion.gif", "trajectory.csv"]
    with Image.open(tmp_path / "new/motion.gif") as animation:
        assert animation.n_frames > 20


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_each_example_plans(tmp_path, example):
    assert main(["plan", str(example), "-o", str(tmp_path / "out.csv"), "--rate", "50"]) == 0
    with open(tmp_path / "out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "time"
    np.testing.assert_allclose(np.diff(np.array(rows, float)[:, 0]), 0.02)
    assert len(rows) > 20


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("scene:", "scen:", "line 4: the file has an unknown key 'scen' (did you mean 'scene'?)"),
        ("20mm", "20deg", "line 6: box: '20deg' is not a finite number"),
        ("wall:", "table:", "line 6: 'table' appears twice"),
        ("{shoulder_lift: 30deg", "{shoulder_lif: 30deg", "line 8: goal: it names an unknown joint"),
        ("30deg", "30", "fit as degrees"),
        ("-26deg", "60deg", "the goal is in collision"),
        ("so101", "so100", "line 3: robot: unknown bundled robot"),
        ("version: 1", "version: 2", "version 2"),
        ("  table", "\ttable", "indent with spaces"),
    ],
)
def test_a_mistake_gives_one_message_and_spares_the_output(tmp_path, capsys, old, new, expected):
    (tmp_path / "problem.yaml").write_text(WALL.replace(old, new))
    (tmp_path / "out.csv").write_text("earlier")
    assert main(["plan", str(tmp_path / "problem.yaml"), "-o", str(tmp_path / "out.csv")]) == 1
    assert expected in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_check_lists_every_problem_at_once(tmp_path, capsys):
    assert main(["check", str(ROOT / "examples/scara.yaml")]) == 0
    assert "adjacent (3)" in capsys.readouterr().out
    (tmp_path / "problem.yaml").write_text(
        f"robot: {ROOT / 'examples/scara.urdf'}\nscene: {{'[b]x': {{sphere: 0.1, at: [0.55, 0, 0.5]}}}}\n"
        "start: [0, 0, 0]\ngoal: [90, 0, 0]\n"
    )
    assert main(["check", str(tmp_path / "problem.yaml")]) == 1
    said = capsys.readouterr().out
    assert all(words in said for words in ("no acceleration limit", "touches '[b]x'", "the goal is out of range"))


def test_verify_passes_our_files_and_fails_them_in_another_scene(tmp_path, capsys):
    problem, moved = ROOT / "examples/wall.yaml", tmp_path / "moved.yaml"
    moved.write_text(WALL.replace("160mm", "400mm"))
    for name in ("out.csv", "out.json"):
        assert main(["plan", str(problem), "-o", str(tmp_path / name), "--rate", "500"]) == 0
        assert main(["verify", str(problem), str(tmp_path / name), "-o", str(tmp_path / "proven.json")]) == 0
        assert robots.Trajectory.load(tmp_path / "proven.json").proof
        assert main(["verify", str(moved), str(tmp_path / name)]) == 1
        assert "'wall'" in capsys.readouterr().out


def test_map_draws_a_picture_or_saves_the_cells(tmp_path, capsys):
    command = ["map", str(ROOT / "examples/wall.yaml"), "--joints", "shoulder_lift", "elbow_flex"]
    assert main([*command, "-o", str(tmp_path / "map.png")]) == 0
    assert "9,797 cells" in capsys.readouterr().out
    assert main([*command, "shoulder_pan", "-o", str(tmp_path / "map.png")]) == 1
    assert main([*command, "shoulder_pan", "--resolution", "10deg", "-o", str(tmp_path / "map.npz")]) == 0
    assert cspace.Map.load(tmp_path / "map.npz").blocked.shape == (21, 20, 22)


def test_a_raised_base_is_printed_and_shares_the_obstacles_frame(tmp_path, capsys):
    robot = "robot: {source: ur5e, base: [0, 0, 0.9]}\nstart: [0, 0, 0, 0, 0, 0]\ngoal: [0, 1.1, 0, 0, 0, 0]\n"
    (tmp_path / "problem.yaml").write_text(robot + "scene: {bench: {box: [3, 3, 0.02], at: [0, 0, 0.5]}}")
    assert main(["check", str(tmp_path / "problem.yaml")]) == 1
    said = capsys.readouterr().out
    assert "at Pose((0.0, 0.0, 0.9))" in said
    assert "the goal is in collision" in said
    assert "the start" not in said
