"""What the commands that open a device do, and refuse, before they open it."""

import json
import os
import subprocess
import sys

import pytest

import planners
import robots
from planners.cli.main import main
from robots.control.loop import SimulatedClock
from tests.emulators import faulty_arm
from tests.helpers import DATA, ROOT

# A kernel that is loaded from a warm cache would have been compiled with a cold one.
WATCHED_COMMAND = """
import gc, json, logging, os, sys, numba
import planners.cli.devices, robots
from robots.control.loop import SimulatedClock
from tests.emulators.faulty_arm import FaultyArm

clock = planners.cli.devices.time = SimulatedClock()
for function in (robots.execute, planners.Teleoperation.__init__):
    function.__wrapped__.__kwdefaults__["clock"] = clock

def loaded():
    kernels = [thing for thing in gc.get_objects() if type(thing) is numba.core.registry.CPUDispatcher]
    names = {f"{kernel.py_func.__name__}{signature}" for kernel in kernels for signature in kernel.overloads}
    return names | {name for name in sys.modules if name.partition(".")[0] not in sys.stdlib_module_names}

at_opening, fits = [], []
FaultyArm._connect = lambda self: at_opening.append(loaded())
logging.getLogger("cspace.fit").addFilter(lambda record: at_opening and fits.append(record.getMessage()))
from planners.cli.main import main
main(sys.argv[1:])
print(json.dumps(sorted(loaded() - at_opening[0]) + fits), flush=True)
os._exit(0)
"""
FOLDED = "[0, -110deg, 96deg, 60deg, 0, 0]"
NEAR_THE_START = "[0.05, -1, 0.6, 1, 0, 0.6]"


def loaded_while_connected(folder, *words, says):
    """The kernels, libraries and meshes that came after the first device was opened."""
    faulty_arm.install(folder)
    path = os.pathsep.join([str(folder), str(ROOT), *filter(None, sys.path)])
    command = [sys.executable, "-c", WATCHED_COMMAND, *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=os.environ | {"PYTHONPATH": path})
    assert result.returncode == 0, result.stderr
    assert says in result.stdout + result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def device(start):
    return "--driver", "faulty", "--set", "folder=.", "--set", f"start={start}", "--yes"


def test_a_recovery_to_a_pose_goal_loads_nothing(tmp_path):
    scene = (ROOT / "examples/wall.yaml").read_text().partition("goal:")[0]
    (tmp_path / "p.yaml").write_text(scene + "goal: {at: [0.2, 0.17, 0.06], direction: [0, 0, -1]}\nrecover: true\n")
    assert loaded_while_connected(tmp_path, "run", "p.yaml", *device(FOLDED), says="Done") == []


def test_a_replay_from_a_start_that_is_refused_loads_nothing(wall, tmp_path):
    motion = planners.plan(wall, [0, -1, 0.6, 1, 0, 0.6], {"shoulder_pan": 0.1})
    with robots.connect("sim", wall.robot, start=motion.start) as driver:
        robots.execute(motion, driver, log=tmp_path / "log.jsonl", clock=SimulatedClock())
    words = "run", ROOT / "examples/wall.yaml", "--replay", "log.jsonl", *device("[0, 0.5, 0.5, 0, 0, 0]")
    assert loaded_while_connected(tmp_path, *words, says="the start is in collision") == []


def test_a_pick_from_another_start_with_a_retry_loads_nothing(tmp_path):
    words = "pick", ROOT / "examples/carry.yaml", *device(NEAR_THE_START)
    assert loaded_while_connected(tmp_path, *words, says="on attempt 2 of 2") == []


def test_teleoperation_loads_nothing(tmp_path):
    arms = (ROOT / "examples/teleop/arms.yaml").read_text().replace("sim, options: {", "faulty, options: {folder: ., ")
    (tmp_path / "arms.yaml").write_text(arms)
    words = "teleop", "start", "arms.yaml", "--leader", "left", "--duration", "0.2s", "--yes"
    assert loaded_while_connected(tmp_path, *words, says="Stopped") == []


def test_diagnosing_loads_nothing(tmp_path):
    words = "diagnose", ROOT / "examples/wall.yaml", "--steps", "--joints", "shoulder_pan", *device(NEAR_THE_START)
    assert loaded_while_connected(tmp_path, *words, says="Backlash") == []


def test_warming_for_a_replanner_loads_the_kernels_of_validation_and_shifting():
    program = """
import numba, planners.running.warming
from cspace.collision import penetration_depth as shifting, self_filter
from cspace.validation import limits
planners.running.warming.warm_planning()
things = [thing for module in (shifting, self_filter, limits) for thing in vars(module).values()]
compiled = [thing for thing in things if isinstance(thing, numba.core.dispatcher.Dispatcher)]
kernels = [function for function in compiled if function.targetoptions.get("nogil")]
print(len(kernels) >= 4, [kernel.py_func.__name__ for kernel in kernels if not kernel.overloads])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "True []\n", result


@pytest.mark.parametrize("figure", ["NaN", "Infinity", "-Infinity", "1e999", '"nan"', '"inf"'])
def test_diagnose_refuses_to_resume_from_a_figure_that_is_not_finite(figure, tmp_path, capsys):
    results = json.loads((DATA / "formats/diagnosis-1.json").read_text())
    results["joints"]["shoulder_pan"][1]["lag"] = "FIGURE"
    (path := tmp_path / "d.json").write_text(text := json.dumps(results).replace('"FIGURE"', figure))
    assert main(["diagnose", str(ROOT / "examples/wall.yaml"), "--driver", "sim", "-o", str(path), "--resume"]) == 1
    assert "not finite" in capsys.readouterr().err
    assert path.read_text() == text
