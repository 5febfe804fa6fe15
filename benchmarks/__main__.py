"""Run the benchmarks, and write their tables and plots into docs/benchmarks.md."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from robots.formats.files import replacing

_PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+sse4.2,+f16c"}
# Each section of the page, and the module and arguments that fill it.
_SECTIONS = {
    "paths": "mbm {mbm} --audit 4 --picture {docs}/pictures/paths.png",
    "avx2": "mbm {mbm} --seed 2 --brief --every 3 --audit 6",
    "calls": "calls {other}",
    "motions": "motion_time {mbm}",
    "timing-costs": "timing_costs",
    "throughput": "throughput {mbm}",
    "first-plan": "first_plan --other {other}",
    "one-pose": "one_pose",
    "signed-distances": "signed_distances",
    "tasks": "tasks",
    "viewer": "viewer",
    "tool": "tool_goals {mbm}",
    "all-solutions": "all_solutions",
    "tool-paths": "tool_paths {mbm} {paths}",
    "servo": "servo {mbm}",
    "clouds": "clouds {mbm}",
    "constraints": "constraints {mbm}",
    "picking": "picking",
    "schedules": "schedules",
    "courses": "courses",
    "jobs": "jobs --picture {docs}/pictures/bases.png",
    "simulator": "simulator",
    "planners": "planner_family {mbm} --every 10 --rounds 300",
    "grids": "grids {grids} --every 10",
    "maps": "wall_map",
    "size": "scaling {mbm} --picture {docs}/pictures/scaling.png",
    "loop": "loop_jitter",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("mbm", type=Path, help="MotionBenchMaker's folder, with a folder for each robot")
    parser.add_argument("grids", type=Path, help="a folder of the Moving AI Lab's .map and .map.scen files")
    parser.add_argument("paths", type=Path, help="a folder of CppFlow's problems, as JSON")
    parser.add_argument("other", type=Path, help="a checkout of version 0.2.0")
    parser.add_argument("--only", nargs="+", choices=_SECTIONS, default=_SECTIONS)
    options = parser.parse_args()
    for name in options.only:
        module, *words = (word.format(**vars(options), docs=_PAGE.parent) for word in _SECTIONS[name].split())
        print(f"Running {name}", file=sys.stderr)
        began = time.monotonic()
        environment = os.environ | (_AVX2 if name == "avx2" else {})
        command = [sys.executable, "-m", f"benchmarks.{module}", *words]
        result = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", env=environment, check=True).stdout
        print(f"{result}\n{name} took {time.monotonic() - began:.0f} s", flush=True)
        before, opening, rest = _PAGE.read_text(encoding="utf-8").partition(f"<!-- {name} -->")
        after = rest[rest.index("<!-- end -->") :]
        with replacing(_PAGE) as scratch:
            scratch.write_text(f"{before}{opening}\n{result.strip()}\n{after}", encoding="utf-8")


main()
