"""The time that a space takes to follow a MuJoCo simulation; or the examples for robosuite, on seeded episodes."""

import argparse
import contextlib
import functools
import io
import logging
import runpy
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import mujoco
import numpy as np

import cspace
import robots

_EXAMPLES = Path(__file__).parents[1] / "examples/simulators"
_TASKS = {"Lift": "lift.py", "PickPlace": "pick_place.py", "NutAssemblySquare": "nut_assembly.py"}
# The examples were written on lower ones.
_FIRST_SEED = 1000
_WORLD = '<mujoco><worldbody>{}<body name="base" mocap="true">{}</body></worldbody></mujoco>'
_BOX = '<body name="box{}" pos="{} {} 0"><freejoint/><geom type="box" size=".02 .02 .02"/></body>'
_LINK = """<body name="link{}" pos="0 0 .15"><joint axis="0 {} {}" range="-120 120"/>
<geom type="capsule" size=".03" fromto="0 0 .04 0 0 .11"/>"""


def succeeds(example: Path, seed: int) -> bool:
    """By robosuite's own test. A refusal to plan is a failure."""
    import robosuite

    printed = io.StringIO()
    with mock.patch("robosuite.make", functools.partial(robosuite.make, seed=seed)):
        try:
            with contextlib.redirect_stdout(printed):
                runpy.run_path(str(example))["env"].close()
        except robots.MotionError as error:
            printed.write(str(error))
    outcome = printed.getvalue().strip()
    if outcome != "success":
        print(f"{example.name}, seed {seed}: {outcome}", file=sys.stderr)
    return outcome == "success"


def update_time(arm: robots.Robot, model: Any, data: Any, array: np.ndarray, index: Any, calls: int = 200) -> float:
    """The median microseconds of a call, when that part of an array of the simulation changes before each."""
    times = []
    for _ in range(calls):
        array[index] += 1e-6
        began = time.thread_time()
        cspace.Space.from_mujoco(arm, model, data)
        times.append(time.thread_time() - began)
    return 1e6 * float(np.median(times))


def print_updates() -> None:
    print("| Loose boxes | None moved, µs | One, µs | All, µs | The arm's base, ms | An edit of the model, ms |")
    print("|---|---|---|---|---|---|")
    links = "".join(_LINK.format(k, 1 - k % 2, k % 2) for k in range(7)) + "</body>" * 7
    for count in (10, 100):
        boxes = "".join(_BOX.format(k, 0.3 + k // 10 / 10, k % 10 / 10) for k in range(count))
        model = mujoco.MjModel.from_xml_string(_WORLD.format(boxes, links))
        arm, data = robots.load(model, joints="base", max_velocity=1), mujoco.MjData(model)
        after = functools.partial(update_time, arm, model, data)
        moved = " | ".join(f"{after(data.qpos, slice(0, 7 * number, 7)):.0f}" for number in (0, 1, count))
        edited, carried = after(model.geom_size, 0, calls=11), after(data.mocap_pos, 0, calls=11)
        print(f"| {count} | {moved} | {carried / 1000:.1f} | {edited / 1000:.0f} |")


def print_episodes(episodes: int) -> None:
    import robosuite

    logging.disable(logging.WARNING)
    print("| Task | Lines | Successes | Update, µs |\n|---|---|---|---|")
    for task, name in _TASKS.items():
        env = robosuite.make(task, robots="Panda", has_offscreen_renderer=False, use_camera_obs=False, seed=0)
        model, data, example = env.sim.model._model, env.sim.data._data, _EXAMPLES / name
        arm, loose = robots.load(model, max_velocity=1), model.jnt_qposadr[model.jnt_type == 0]
        update = update_time(arm, model, data, data.qpos, loose, calls=1000)
        successes = sum(succeeds(example, _FIRST_SEED + episode) for episode in range(episodes))
        lines = len(example.read_text(encoding="utf-8").splitlines())
        print(f"| {task} | {lines} | {successes} of {episodes} | {update:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.simulator", description=__doc__)
    parser.add_argument("--robosuite", type=int, metavar="EPISODES", help="run each example so many times")
    if episodes := parser.parse_args().robosuite:
        print_episodes(episodes)
    else:
        print_updates()


if __name__ == "__main__":
    main()
