"""A problem file's program: reading it, the commands, and the viewer."""

import inspect
import pickle
import shutil

import numpy as np
import pytest

import cspace
import planners
import robots
from planners import Arc, EditScene, Line, Move, Output, Pick, Place, ToolPath, Wait
from planners.cli.main import main
from planners.problems.steps import KINDS
from planners.programs.options import OPTION_NAMES
from planners.programs.step import Step
from planners.view.session import Session
from planners.view.showing import opening_on
from robots.drivers.sim import SimDriver
from tests.helpers import DATA, PANDA_READY, down, viewer_opening

HEAD = "robot: panda\nscene: {cube: {box: [4cm, 4cm, 4cm], at: [0.45, 0.2, 0.2]}}\n"
HEAD += "start: [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04]\n"
POSE = "{at: [0.4, 0, 0.4], direction: [0, 0, -1]}"
MOTIONS = {
    "goal": f"goal: {POSE}",
    "waypoints": f"waypoints: [{{goal: {POSE}}}]",
    "path": f"path: [{POSE}, {{at: [0.4, 0.05, 0.4], direction: [0, 0, -1]}}]",
    "pick": "pick: {object: cube, to: [0.45, 0.1, 0.2]}",
    "program": f"program: [{{line: {POSE}}}]",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(DATA / "formats/problem-1-program.yaml", tmp_path / "job.yaml")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def load(folder):
    def loaded(text):
        (folder / "given.yaml").write_text(HEAD + text)
        return planners.load_problem("given.yaml")

    return loaded


def in_python():
    """The sample, typed again."""
    panda, pointing = robots.load("panda"), {"direction": (0, 0, -1)}
    scene = {
        "table": cspace.Box((0.6, 1, 0.04), at=(0.55, 0, -0.02)),
        "lid": cspace.Box((0.1, 0.1, 0.01), at=(0.45, 0.2, 0.08)),
    }
    ways = {"approach": 0.06, "in_speed": 0.2, "out_speed": 0.3, "tilt": np.radians(5)}
    steps = [
        EditScene({"lid": None, "cube": cspace.Box((0.04,) * 3, at=(0.45, 0.2, 0.02))}, name="delivery"),
        Pick("cube", grasps=[down(0.45, 0.2, 0.025)], mass=0.1, blend=0.01, **ways),
        Move([planners.PoseGoal((3, 0, 0)), down(0.4, 0.1, 0.3)], speed=0.8, max_tool_speed=0.5),
        Output("glue", True),
        Wait(0.1),
        Line(down(0.4, 0.05, 0.3), tool_speed=0.1, deviation=0.002, angle_deviation=np.radians(1)),
        Arc((0.43, 0.02, 0.3), down(0.4, -0.01, 0.3)),
        Output("flow", 2.5),
        ToolPath([planners.PoseGoal(at, **pointing) for at in ((0.4, -0.01, 0.3), (0.4, -0.05, 0.28))], name="bead"),
        Output("glue", False),
        Place("cube", robots.Pose((0.45, -0.2, 0.02), rpy=(0, 0, np.radians(30)))),
        Move({"panda_joint1": np.radians(10)}, joints=["panda_joint1"]),
    ]
    start = (0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04)
    return planners.plan_program(cspace.Space(panda, scene), start, steps, max_tool_speed=1, seed=3)


def assert_same(program, other):
    for one, twin in zip(program.steps, other.steps, strict=True):
        assert (type(one.step), one.name) == (type(twin.step), twin.name)
        assert repr(one.step) == repr(twin.step) or not isinstance(one.step, Output)
        assert one.end_time == pytest.approx(twin.end_time, rel=1e-4)
    np.testing.assert_allclose(program.trajectory.end, other.trajectory.end, atol=1e-5)


def test_a_file_plans_what_python_does():
    assert_same(pickle.loads(pickle.dumps(planners.load_problem("job.yaml"))).plan_program(), in_python())


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_file_has_every_keyword_of_each_step(kind):
    own = inspect.signature(kind.step).parameters
    every = {**own, **(inspect.signature(Step).parameters if "common" in own else {})}
    assert set(kind.keywords) == {name for name, one in every.items() if one.default is not one.empty}


@pytest.mark.parametrize("kind", MOTIONS)
def test_every_option_works_with_every_motion(load, kind):
    options = {
        "planner": "rrt",
        "profile": "jerk_limited",
        "effort": 2,
        "speed": 0.9,
        "duration": "30s",
        "start_velocity": "{panda_joint1: 5deg/s}",
        "recover": "yes",
        "seed": 1,
        "timeout": "20s",
        "joints": f"[{', '.join(robots.load('panda').joint_names)}]",
        "torque": "off",
        "max_tool_speed": "20cm/s",
        "max_tool_acceleration": "1m/s^2",
    }
    options = {name: options[name] for name in sorted(OPTION_NAMES)}
    # A motion that is slowed to last longer cannot also begin at a given speed.
    for left_out in ("start_velocity", "duration"):
        text = "".join(f"{key}: {value}\n" for key, value in options.items() if key != left_out)
        problem = load(text + MOTIONS[kind])
        motion = problem.plan()
        if left_out == "duration":
            assert motion.at(0, 1)[0] == pytest.approx(np.radians(5))
        else:
            assert motion.duration == pytest.approx(30)
        positions = problem.space.robot.fk(motion.at(np.arange(0, motion.duration, 0.01))).position
        assert np.linalg.norm(np.diff(positions, axis=0), axis=1).max() <= 0.2 * 0.01 * 1.01


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("program: []", "line 4: a program is a list of one or more"),
        ("program:\n- wait: 1\n- home", "line 6: a step is a mapping"),
        ("program:\n- wait: 1\n- mvoe: home", "line 6: a step needs exactly one of 'move'"),
        ("program:\n- wait: 1\n  output: {a: 1}", "line 5: .*begin each step with a dash"),
        ("program:\n- wait: 1\n  blend: 1cm", "line 6: this wait has an unknown key 'blend'"),
        ("program:\n- wait: -1", "line 5: wait: "),
        ("program:\n- output: arc", "line 5: an output is one signal"),
        ("program:\n- output: {flow: 2.5.1}", "line 5: flow: "),
        ("program:\n- move: {elbow: 1}", "line 5: move: .*'elbow'"),
        ("program:\n- line: {at: [0, 0, 1]}\n  tool_speed: 3deg", "line 6: tool_speed: "),
        ("program:\n- place: cube", "line 5: place: say where"),
        ("program:\n- wait: 1\n- place: cube\n  to: [1, 0, 0]", r"line 6: step 1 \(Place\).*does not hold"),
        ("program:\n- wait: 1\n- pick: cup", r"line 6: step 1 \(Pick\).*unknown obstacle 'cup'"),
        ("max_tool_speed: -1\nprogram: [wait: 1]", "line 4: max_tool_speed: "),
        ("goal: {}\nprogram: [wait: 1]", "line 5: the file needs exactly one"),
    ],
)
def test_a_mistake_is_given_its_line(load, text, message):
    with pytest.raises(robots.MotionError, match=message):
        load(text).plan()


def test_outputs_have_flags_numbers_and_text(load):
    spelt = {"on": True, "No": False, "0": 0, "-3": -3, "2.5": 2.5, "1e3": 1000.0, "red": "red", "'off'": "off"}
    steps = load("program:\n" + "".join(f"- output: {{on: {text}}}\n" for text in spelt)).program
    assert [(step.signal, repr(step.value)) for step in steps] == [("on", repr(value)) for value in spelt.values()]


def test_a_saved_motion_is_verified_in_the_programs_stages(folder, capsys):
    assert main(["check", "job.yaml"]) == 0
    assert main(["plan", "job.yaml", "-o", "job.json"]) == 0
    assert "step 8 'bead': ToolPath" in capsys.readouterr().out
    robots.Trajectory.load("job.json").scaled(0.5).save("slow.json")
    assert (
        main(["verify", "job.yaml", "job.json"]) == main(["verify", "job.yaml", "slow.json", "-o", "again.json"]) == 0
    )
    assert robots.Trajectory.load("again.json").proof
    text = (folder / "job.yaml").read_text()
    (folder / "elsewhere.yaml").write_text(text.replace("[0.45, -0.2, 0.02]", "[0.45, -0.25, 0.02]"))
    assert main(["verify", "elsewhere.yaml", "job.json"]) == 1
    assert "does not stop where the program now does" in capsys.readouterr().err


def test_a_saved_motion_fails_where_the_scene_has_changed(load, capsys):
    program = "program: [edit_scene: {cube: null%s}, move: {panda_joint1: 1.5}]"
    problem = load(program % "")
    problem.plan().save("old.json")
    at = problem.space.robot.fk(problem.plan().at(problem.plan().duration / 2)).position.tolist()
    load(program % f", ball: {{sphere: 3cm, at: {at}}}")
    assert main(["verify", "given.yaml", "old.json"]) == 1
    assert "'ball'" in capsys.readouterr().out


def test_a_simulator_runs_a_program_and_prints_its_outputs(capsys, no_waiting):
    assert main(["run", "job.yaml", "--driver", "sim", "--log", "run.jsonl"]) == 0
    said = [line.strip() for line in capsys.readouterr().out.splitlines() if line.startswith("  output")]
    assert said == ["output glue = True", "output flow = 2.5", "output glue = False"]
    assert robots.FlightLog.load("run.jsonl").ending == "completed"


def test_mujoco_moves_what_a_program_picks(folder, capsys, no_waiting):
    pytest.importorskip("mujoco")
    scene = "table: {box: [0.6, 1, 0.04], at: [0.55, 0, 0.16]}, cube:"
    (folder / "pick.yaml").write_text(
        HEAD.replace("cube:", scene) + "program: [pick: cube, {place: cube, to: [0.45, 0, 0.2]}]"
    )
    assert main(["run", "pick.yaml", "--driver", "mujoco", "--speed", "0.5"]) == 0


def test_real_hardware_switches_nothing_and_a_step_keeps_the_cautious_speed(load, monkeypatch, capsys, no_waiting):
    monkeypatch.setattr(SimDriver, "simulated", False)
    monkeypatch.setattr("planners.cli.devices.warm_everything", lambda: None)
    problem = load("program: [output: {arc: on}, {move: {panda_joint1: 1}, speed: 1}, output: {arc: off}]")
    words = [
        "run",
        "given.yaml",
        "--driver",
        "sim",
        "--set",
        f"start={problem.start.tolist()}",
        "--yes",
        "--log",
        "a.jsonl",
    ]
    assert main(words) == 1
    assert "--print-outputs" in capsys.readouterr().err
    assert main([*words, "--print-outputs"]) == 0
    speeds = np.diff(robots.FlightLog.load("a.jsonl").commanded[:, 0]) * 100
    assert speeds.max() == pytest.approx(0.25 * problem.space.robot.max_velocity[0], rel=1e-3)


def test_the_viewer_plays_a_program_and_saves_it_unchanged():
    session = Session(viewer_opening("job.yaml"))
    answer, program = session.answer, planners.load_problem("job.yaml").plan_program()
    assert answer.message.startswith("A proven program")
    carrying, last = (answer.space_at(t, session.space) for t in (program.steps["bead"].start_time, answer.duration))
    assert (list(carrying.scene), list(carrying.held)) == (["table"], ["cube"])
    np.testing.assert_allclose(last.scene["cube"].at.position, (0.45, -0.2, 0.02), atol=1e-4)
    session.save("saved")
    assert_same(planners.load_problem("saved.yaml").plan_program(), program)


def test_a_program_from_python_is_shown_and_saved_whole():
    program = in_python()
    space = program.steps[0].space
    session = Session(opening_on(space, program))
    session.save("saved")
    assert_same(planners.load_problem("saved.yaml").plan_program(), program)
    blocked = space.with_scene(space.scene | {"ball": cspace.Sphere(0.03, at=(0.4, 0.05, 0.3))})
    assert "'ball'" in opening_on(blocked, program).answer.message


def test_text_that_looks_like_a_flag_is_saved_as_text(panda):
    space = cspace.Space(panda)
    program = planners.plan_program(space, PANDA_READY, [Output("lamp", "off"), list(PANDA_READY)])
    Session(opening_on(space, program)).save("saved")
    assert planners.load_problem("saved.yaml").program[0].value == "off"
