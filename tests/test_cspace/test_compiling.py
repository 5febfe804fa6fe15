"""Kernels compile and load whatever the caches hold, and whenever a process forks."""

import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import trimesh

from cspace.collision.bvh.fitting import fit, fit_ahead, fit_mesh
from planners.cli.main import main
from planners.programs import pipeline
from robots._jit.cache_files import entries, size_limit
from robots._jit.disk_cache import cached, code_digest
from robots._jit.kernel_digest import kernel_digest
from tests.helpers import ROOT, as_shape


def start_python(program, folder, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program], cwd=folder, env=environment, **pipes)


def output_of(child):
    printed, notes = child.communicate()
    assert child.returncode == 0, notes
    return printed.strip()


# The caches

TINY_KERNELS = """
from robots._jit.compiler import kernel

@kernel
def double(x):
    return 2 * x

@kernel
def triple(x):
    return 3 * x
"""
# Prints their results, and how many of the three signatures had to be compiled.
USE_KERNELS = """
from tiny import double, triple
print(double(5), double(0.5), triple(5), sum(double.stats.cache_misses.values()) + len(triple.stats.cache_misses))
"""


def test_damaged_machine_code_is_rebuilt(tmp_path):
    def run():
        return start_python(USE_KERNELS, tmp_path, CSPACE_CACHE=tmp_path / "cache")

    (tmp_path / "tiny.py").write_text(TINY_KERNELS)
    assert [output_of(child)[:9] for child in [run(), run()]] == ["10 1.0 15"] * 2
    assert output_of(run()) == "10 1.0 15 0"
    zeroed, cut, swapped = sorted(path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    content = zeroed.read_bytes()
    swapped.write_bytes(content)
    zeroed.write_bytes(content[:1000] + bytes(4096) + content[5096:])
    cut.write_bytes(cut.read_bytes()[:-1])
    assert [output_of(run()), output_of(run())] == ["10 1.0 15 3", "10 1.0 15 0"]


def test_swapped_or_emptied_arrays_are_computed_again(tmp_path, monkeypatch):
    def fetch(number):
        return cached("test", bytes(number), lambda: {"value": np.array(number)})["value"]

    monkeypatch.setenv("CSPACE_CACHE", str(tmp_path))
    assert (fetch(1), fetch(2)) == (1, 2)
    first, second = (tmp_path / "test").iterdir()
    first.replace(second)
    first.touch()
    assert (fetch(1), fetch(2)) == (1, 2)


def test_a_change_to_any_source_file_changes_the_digest(tmp_path):
    for package in ("robots", "cspace", "planners"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__", "*.ply"))
    program = """
from pathlib import Path
from robots._jit.disk_cache import code_digest
digests = [code_digest()]
for name in ("robots/model/kinematics.py", "cspace/constraints/cone.py", "planners/timing/profiles.py"):
    Path(name).write_bytes(Path(name).read_bytes() + b"CONSTANT = 1\\r\\n")
    digests.append(code_digest.__wrapped__())
print(len(set(digests)), digests[0])
"""
    assert output_of(start_python(program, tmp_path)) == f"4 {code_digest()}"


@pytest.mark.parametrize(
    ("name", "old", "new", "recompiles"),
    [
        ("cspace/collision/narrowphase/gjk.py", '"""', '"""Edited. ', True),
        (
            "cspace/collision/model/tables.py",
            "class Workspace(Bundle):",
            "class Workspace(Bundle):\n    x = real()",
            True,
        ),
        ("cspace/collision/model/tables.py", "NO_OBSTACLE = -1", "NO_OBSTACLE = -2", True),
        ("robots/_jit/lanes.py", '"""', '"""Edited. ', True),
        ("cspace/space.py", '"""', '"""Edited. ', False),
    ],
)
def test_a_kernel_is_compiled_again_only_if_its_code_constants_or_tables_change(tmp_path, name, old, new, recompiles):
    for package in ("robots", "cspace", "planners"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__", "*.ply"))
    source = (tmp_path / name).read_text(encoding="utf-8")
    assert old in source
    (tmp_path / name).write_text(source.replace(old, new, 1), encoding="utf-8")
    program = """
from planners.programs.pipeline import _advance
from robots._jit.kernel_digest import kernel_digest
print(kernel_digest(_advance.py_func))
"""
    assert (output_of(start_python(program, tmp_path)) != kernel_digest(pipeline._advance.py_func)) == recompiles


def test_the_cache_drops_what_has_gone_unused_for_longest_and_nothing_of_the_users(tmp_path, monkeypatch, capsys):
    computed = []

    def fetch(number):
        cached("meshes", bytes(number), lambda: computed.append(number) or {"value": np.zeros(30_000)})
        # A file system's clock may tick more slowly than this writes.
        for entry in entries():
            os.utime(entry.path, (entry.used_at - 10,) * 2)

    monkeypatch.setenv("CSPACE_CACHE", str(tmp_path))
    monkeypatch.setenv("CSPACE_CACHE_MB", "1")
    (tmp_path / "meshes").mkdir()
    (own := tmp_path / "meshes/bracket.stl").write_bytes(bytes(2_000_000))
    for number in (1, 2, 3, 1, 4, 1, 5, 1, 2):
        fetch(number)
        assert sum(entry.size for entry in entries()) <= size_limit()
    assert computed == [1, 2, 3, 4, 5, 2]
    assert main(["cache"]) == 0 and "holds 0.7 MB, and may hold 1." in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [own]
    monkeypatch.setenv("CSPACE_CACHE_MB", "plenty")
    assert main(["cache"]) != 0 and "CSPACE_CACHE_MB" in capsys.readouterr().err


def test_meshes_that_are_fitted_in_threads_get_the_same_trees(tmp_path, monkeypatch):
    # A kernel that no earlier test has loaded would be one more entry in the new cache.
    fit_mesh(as_shape(trimesh.creation.annulus(0.02, 0.03, 0.04, 12)))
    monkeypatch.setenv("CSPACE_CACHE", str(tmp_path))
    meshes = [as_shape(trimesh.creation.annulus(0.02, 0.03, height, 12)) for height in (0.01, 0.02, 0.03)]
    fit_ahead(meshes)
    assert len(entries()) == 3 and "cspace preparing" not in [thread.name for thread in threading.enumerate()]
    for mesh in meshes:
        assert [tree.vertices.tolist() for tree in fit(mesh)] == [tree.vertices.tolist() for tree in fit_mesh(mesh)]


# Forks

FORK = """
import importlib.machinery, logging, os, signal, sys, threading, time
import cspace, planners, robots

reached, forked = threading.Event(), threading.Event()

def pause(*_):
    '''Keeps the other thread where it is until the fork is over, or has clearly chosen to wait for it.'''
    if threading.current_thread().name == "other" and not reached.is_set():
        reached.set()
        forked.wait(0.3)

def fork_during(job, in_child):
    (other := threading.Thread(target=job, name="other")).start()
    assert reached.wait(200)
    if not (child := os.fork()):
        signal.alarm(200)
        print(in_child(), flush=True)
        os._exit(0)
    forked.set()
    # The parent's other threads can go on only if the fork has let go of its locks.
    other.join()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
MOMENTS = {
    "compiling": """
from tiny import double, triple
logging.getLogger("cspace.compile").addFilter(pause)
fork_during(lambda: (double(1), forked.wait(), double(0.5)), lambda: triple(5) == 15)
""",
    "in LLVM": """
import llvmlite.binding as llvm
from tiny import triple
llvm.ffi.register_lock_callback(pause, lambda: None)
fork_during(llvm.get_process_triple, lambda: triple(5) == 15)
""",
    "importing": """
run = importlib.machinery.SourceFileLoader.exec_module
importlib.machinery.SourceFileLoader.exec_module = lambda *arguments: pause() or run(*arguments)
fork_during(lambda: planners.plan_many, lambda: callable(planners.plan_many))
""",
    "building a space": """
from cspace.collision import preparation
pairs, arm = preparation.link_pairs, robots.planar([0.3, 0.25])
preparation.link_pairs = lambda robot: pause() or pairs(robot)
fork_during(lambda: cspace.Space(arm), lambda: cspace.Space(arm).is_free([0, 0]))
""",
    "planning many": """
def planner(*arguments, **options):
    if os.getpid() == parent and arguments[1][0] == 2:
        reached.set()
        forked.wait()
    return planners.rrt_connect(*arguments, **options)

parent, space = os.getpid(), cspace.Space(robots.planar([0.3, 0.25]))
outcomes = planners.plan_many([(space, [1 + (n > 20), 0], [0, 0]) for n in range(99)], workers=2, planner=planner)
next(outcomes)
fork_during(lambda: None, lambda: [outcome.start[0] for outcome in outcomes] == [1] * 20 + [2] * 78)
""",
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_forked_child_works_whatever_another_thread_was_doing(tmp_path, moment):
    (tmp_path / "tiny.py").write_text(TINY_KERNELS)
    cold = {"CSPACE_CACHE": tmp_path / "cache"} if "tiny" in MOMENTS[moment] else {}
    assert output_of(start_python(FORK + MOMENTS[moment], tmp_path, **cold)) == "True\n0"
