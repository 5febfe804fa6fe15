import itertools
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest

import cspace
import planners
import robots
from planners.problems.wall import GOAL, SCENE, START
from planners.programs.many import batches
from tests.helpers import ROOT, assert_sound_curve


@pytest.fixture(scope="module")
def problems(wall):
    spaces = [wall, wall.with_scene(SCENE | {"ball": cspace.Sphere(0.02, at=(0.1, 0.2, 0.2))})]
    goals = np.random.default_rng(0).uniform(wall.robot.lower, wall.robot.upper, (60, 6))
    return [(spaces[index % 2], START, goal) for index, goal in enumerate(goals)]


def summary(outcome):
    return str(outcome) if isinstance(outcome, robots.MotionError) else (outcome.coefficients.tobytes(), outcome.proof)


@pytest.fixture(scope="module")
def alone(problems):
    outcomes = []
    for problem in problems:
        try:
            outcomes.append(summary(planners.plan(*problem, seed=3)))
        except planners.PlanningError as error:
            outcomes.append(str(error))
    assert 5 < sum(isinstance(outcome, str) for outcome in outcomes) < 55
    return outcomes


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_any_number_of_threads_gives_the_same_answers_in_order(problems, alone, workers):
    counts = []
    assert list(map(summary, planners.plan_many(problems, workers=workers, progress=counts.append, seed=3))) == alone
    assert counts == list(range(1, 61))


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gives_them_too(problems, alone):
    from distributed import Client, LocalCluster

    class Ball(cspace.Sphere):
        """Only Dask's own way of pickling can send a class that has no importable name."""

    own = problems[0][0].with_scene(SCENE | {"ball": Ball(0.02, at=(0.1, 0.2, 0.2))}), START, GOAL
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        *outcomes, last = planners.plan_many([*problems, own], executor=client.get_executor(), workers=2, seed=3)
    assert summary(last) == summary(planners.plan(*own, seed=3))
    assert list(map(summary, outcomes)) == alone
    assert any(getattr(outcome, "configuration", None) is not None for outcome in outcomes)


class Wire:
    """An executor that pickles each task and its answer. Its workers take turns, and each has its own memory."""

    def __init__(self, monkeypatch, memories):
        self._monkeypatch, self._memories, self.sizes = monkeypatch, itertools.cycle(memories), []

    def submit(self, task):
        self._monkeypatch.setattr(batches, "_received", next(self._memories))
        self.sizes.append(len(sent := pickle.dumps(task)))
        (future := Future()).set_result(pickle.loads(pickle.dumps(pickle.loads(sent)())))
        return future


def test_a_robot_is_sent_once_to_each_worker(problems, alone, monkeypatch):
    wire = Wire(monkeypatch, [{}, {}])
    assert list(map(summary, planners.plan_many(problems, executor=wire, workers=2, seed=3))) == alone
    robot_size = len(pickle.dumps(problems[0][0].robot))
    assert [size > robot_size / 2 for size in wire.sizes] == [True] * 2 + [False] * 6


def test_a_worker_that_lacks_a_robot_or_runs_out_of_time_loses_no_problem(problems, alone, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_SECONDS", 0)
    wire = Wire(monkeypatch, [{}, {}, {}])
    assert list(map(summary, planners.plan_many(problems * 2, executor=wire, workers=1, seed=3))) == alone * 2


def test_a_pickled_scene_is_the_same_and_as_frozen():
    at = robots.Pose((0.1, -0.0, 0.3), rpy=(1, 2, 3))
    simple = [cspace.Box((1, 2, 3), at=at), cspace.Sphere(1), cspace.Capsule(1, 2, at=at), cspace.Cylinder(2, 1)]
    shapes = [cspace.Compound(simple), *simple, cspace.PointCloud(np.eye(3), 0.1), cspace.Box((3, 2, 1))]
    scene = cspace.Scene({str(number): shape for number, shape in enumerate(shapes)})
    copy = pickle.loads(pickle.dumps(scene))
    assert (repr(copy), copy.digest) == (repr(scene), scene.digest)
    assert not copy["1"].size.flags.writeable and not copy["1"].at.matrix.flags.writeable
    assert pickle.loads(pickle.dumps(cspace.Scene())) == {}


def test_an_endless_stream_is_read_only_a_little_ahead(wall):
    taken = itertools.count()
    outcomes = planners.plan_many(((wall, START, GOAL) for _ in taken), workers=2)
    assert all(outcome.proof for outcome in itertools.islice(outcomes, 100))
    outcomes.close()
    assert next(taken) <= 100 + 64


def test_bad_input_is_told_at_once_or_in_its_place(wall):
    with pytest.raises(TypeError, match="sed"):
        planners.plan_many([], sed=1)
    bad, good = planners.plan_many([(wall, START), (wall, START, GOAL)])
    assert "(space, start, goal)" in str(bad)
    assert good.proof


def test_the_one_call_plan_is_the_staged_plan(problems):
    def staged(*arguments, **options):
        return planners.rrt_connect(*arguments, **options)

    durations = []
    for space, start, goal in problems:
        if space.is_free(goal):
            fast = planners.plan(space, start, goal)
            assert_sound_curve(fast, (2, 5, 100))
            assert planners.verify(space, fast)
            durations.append((fast.duration, planners.plan(space, start, goal, planner=staged).duration))
    assert np.median(np.divide(*np.transpose(durations))) == pytest.approx(1)


def test_help_imports_no_heavy_library():
    program = "import sys, planners.cli.main; print({'numpy', 'numba', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


def test_two_processes_start_cold_from_a_read_only_install_though_the_user_has_disabled_jit(tmp_path):
    """Both need a compilation of their own, so they share one."""
    install = tmp_path / "install"
    for package in ("robots", "cspace", "planners"):
        shutil.copytree(ROOT / package, install / package, ignore=shutil.ignore_patterns("__pycache__"))
    files = sorted(install.rglob("*"))
    for path in files:
        path.chmod(0o555)
    program = """
import numba, cspace, robots
space = cspace.Space(robots.planar([1, 1]), {"post": cspace.Sphere(0.2, at=(2, 0, 0))})
print(space.is_free([[0, 0], [1, 0]]).tolist(), type(numba.njit(lambda: 0)).__name__)
"""
    expected = "[False, True] function\n"
    command = [sys.executable, "-B", "-c", program]
    environment = os.environ | {
        "CSPACE_CACHE": str(tmp_path / "cache"),
        "PYTHONPATH": str(install),
        "NUMBA_DISABLE_JIT": "1",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    options = {"cwd": tmp_path, "env": environment, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    outputs = [child.communicate() for child in [subprocess.Popen(command, **options) for _ in range(2)]]
    assert [printed for printed, _ in outputs] == [expected] * 2
    assert any("is compiling" in notes for _, notes in outputs)
    assert subprocess.Popen(command, **options).communicate() == (expected, "")
    assert sorted(install.rglob("*")) == files
    assert not any("search_a_slice" in path.name for path in (tmp_path / "cache").rglob("*"))
    for path in files:
        path.chmod(0o755)


def test_warmup_runs_every_kernel():
    program = """
import gc, importlib, pkgutil, numba, cspace, planners
from planners.cli.main import main
assert main(["warmup"]) == 0
names = "robots.dynamics robots.geometry planners.servo".split()
names += "cspace.collision cspace.validation planners.search planners.smoothing planners.timing".split()
names += ["planners.cartesian"]
for package in map(importlib.import_module, names):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
compiled = [thing for thing in gc.get_objects() if isinstance(thing, numba.core.dispatcher.Dispatcher)]
kernels = [function for function in compiled if function.targetoptions.get("nogil")]
print(len(kernels) > 10, sorted(kernel.py_func.__name__ for kernel in kernels if not kernel.overloads))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.endswith("True []\n"), result


def test_outcomes_before_a_failure_of_the_input_are_delivered(planar_space):
    def problems():
        yield from [(planar_space, [1, 0], [2, 0])] * 20
        raise OSError("camera unplugged")

    outcomes = planners.plan_many(problems(), workers=1)
    assert all(outcome.proof for outcome in itertools.islice(outcomes, 20))
    with pytest.raises(OSError, match="camera unplugged"):
        next(outcomes)


def test_ctrl_c_ends_a_program_whose_searches_would_never_end():
    program = """
import os, signal, cspace, planners, robots
space = cspace.Space(robots.planar([0.3, 0.25], lower=-3, upper=3), {"bar": cspace.Sphere(0.03, at=(0.15, 0, 0))})
planners.plan(space, [1, 0], [2, 0])

def searching(*request, **options):
    os.kill(os.getpid(), signal.SIGINT)
    return planners.rrt_connect(*request, **options)

list(planners.plan_many([(space, [1, 0], [-1, 0])] * 64, workers=1, timeout=1e9, planner=searching))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=600)
    assert "KeyboardInterrupt" in result.stderr


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux confines a process to some cores")
def test_a_process_confined_to_one_core_plans_in_one_thread(planar_space):
    cores, before = os.sched_getaffinity(0), set(threading.enumerate())
    os.sched_setaffinity(0, {min(cores)})
    try:
        problems = [(planar_space, [1, 0], [2, 0])] * 100
        counts = [len(set(threading.enumerate()) - before) for _ in planners.plan_many(problems)]
    finally:
        os.sched_setaffinity(0, cores)
    assert max(counts) == 1


@pytest.mark.parametrize("kind", [np.array, list, lambda q: dict(zip(("joint1", "joint2"), q, strict=True))])
@pytest.mark.parametrize("has_executor", [False, True])
def test_a_generator_may_reuse_its_start_and_goal(planar_space, kind, has_executor):
    start, goal, joints = kind([1.0, 0.0]), kind([1.0, 0.0]), ["joint1", "joint2"]
    first, second = joints if isinstance(goal, dict) else (0, 1)

    def stream():
        for number in range(5):
            start[second], goal[first] = number / 8, 2 + number / 8
            yield planar_space, start, goal

    with ThreadPoolExecutor(1) as pool:
        outcomes = planners.plan_many(stream(), workers=1, executor=pool if has_executor else None, joints=joints)
        joints.clear()
        assert [(one.start[1], one.end[0]) for one in outcomes] == [(n / 8, 2 + n / 8) for n in range(5)]
