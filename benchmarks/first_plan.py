"""From a new process to its first plan: with an empty cache, and for makers' robots with only the kernels cached."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.oracle import example_arms, example_robots
from robots._jit.cache_files import cache_folder

_ROOT = Path(__file__).parents[1]
_WALL_PLAN = """
import cspace, planners, robots
table, wall = cspace.Box((1.2, 1.2, 0.04), at=(0.2, 0, -0.02)), cspace.Box((0.02, 0.20, 0.16), at=(0.26, 0, 0.08))
space = cspace.Space(robots.load("so101"), {"table": table, "wall": wall})
planners.plan(space, [0, -1.71, 1.06, 0.87, 0, 0], [0, 0.52, -0.45, 0.87, 0, 0])
"""
_MAKERS_PLAN = """
import resource, sys, numpy as np, cspace, planners, robots
robot = robots.load(sys.argv[1], srdf=sys.argv[2] or None, max_velocity=2, max_acceleration=3)
space = cspace.Space(robot, margin=0)
lower, upper = np.clip([robot.lower, robot.upper], -np.pi, np.pi)
poses = np.random.default_rng(0).uniform(lower, upper, (400, len(lower)))
start, *goals = poses[space.is_free(poses)][:10]
planners.plan(space, start, goals)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""
_SRDFS = {"baxter.urdf": "srdf/baxter_manipulation.srdf", "talos_reduced.urdf": "srdf/talos.srdf"}


def run(root: Path, cache: str, program: str, *arguments: str) -> tuple[float, str]:
    """Seconds from start to exit, or NaN if it fails, and what it printed."""
    began, variables = time.perf_counter(), {"PYTHONPATH": str(root), "CSPACE_CACHE": cache}
    command = [sys.executable, "-P", "-c", program, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, encoding="utf-8")
    return np.nan if done.returncode else time.perf_counter() - began, done.stdout.strip()


def share_kernels(cache: str) -> None:
    """Give a cache the kernels of the usual one, which saves compiling them again."""
    shutil.rmtree(kernels := Path(cache, "kernels"), ignore_errors=True)
    (usual := cache_folder().absolute() / "kernels").mkdir(parents=True, exist_ok=True)
    kernels.symlink_to(usual)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--other", type=Path, help="another checkout, to time with an empty cache too")
    other = parser.parse_args().other
    print("| | Start to exit, s | Peak memory, MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        ours, _ = run(_ROOT, cache, _WALL_PLAN)
        print(f"| A plan over a wall, with an empty cache | {ours:.1f} | |", flush=True)
        if other:
            theirs, _ = run(other, f"{cache}/other", _WALL_PLAN)
            print(f"| The same in the other checkout | {theirs:.1f}, so ours is {ours / theirs:.2f}x | |", flush=True)
        share_kernels(cache)
        run(_ROOT, cache, "from planners.running.warming import warm_everything; warm_everything()")
        print(f"| A plan over a wall, with all cached | {run(_ROOT, cache, _WALL_PLAN)[0]:.1f} | |", flush=True)
        talos = example_robots() / "talos_data/robots/talos_reduced.urdf"
        times = {}
        for name, urdf in (example_arms() | {talos.name: talos}).items():
            for folder in Path(cache).iterdir():
                if folder.name != "kernels":
                    shutil.rmtree(folder)
            srdf = str(urdf.parents[1] / _SRDFS[name]) if name in _SRDFS else ""
            times[name] = run(_ROOT, cache, _MAKERS_PLAN, str(urdf), srdf)
            print(name, *times[name], file=sys.stderr)
    whole_body = times.pop(talos.name)
    arms = sorted((seconds, peak, name) for name, (seconds, peak) in times.items() if np.isfinite(seconds))
    rows = {
        f"The median of {len(arms)} makers' arms, with only the kernels cached": arms[len(arms) // 2],
        f"The slowest of them, `{arms[-1][2]}`": arms[-1],
        "Talos": whole_body,
    }
    for label, (seconds, peak, *_) in rows.items():
        print(f"| {label} | {seconds:.1f} | {peak} |")


if __name__ == "__main__":
    main()
