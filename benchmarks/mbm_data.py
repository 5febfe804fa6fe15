"""MotionBenchMaker's problems (Chamzas and others, 2022), laid out as in the resources folder of VAMP's repository."""

import tarfile
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

import cspace
import robots
from robots.model.limits import Limit
from robots.values import FloatArray

ROBOTS = ("panda", "ur5", "fetch", "baxter")

_ACCELERATIONS = {"panda": [15, 7.5, 10, 12.5, 15, 20, 20]}
# In VAMP's order, where that is not the URDF's.
_JOINTS = {
    "baxter": [f"{side}_{joint}" for side in ("left", "right") for joint in ("s0", "s1", "e0", "e1", "w0", "w1", "w2")]
}


@dataclass(frozen=True)
class Problem:
    name: str
    scene: cspace.Scene
    start: FloatArray
    goal: FloatArray


def urdf_of(data: Path, name: str, spheres: bool) -> Path:
    return data / name / f"{name}{'_spherized' if spheres else ''}.urdf"


def load_robot(data: Path, name: str, spheres: bool, max_jerk: Limit | None = None) -> robots.Robot:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robots.ModelWarning)
        robot = robots.load(
            urdf_of(data, name, spheres),
            srdf=data / name / f"{name}.srdf",
            joints=_JOINTS.get(name),
            max_acceleration=_ACCELERATIONS.get(name, 10),
            max_jerk=max_jerk,
        )
        cspace.Space(robot)
    return robot


def load_problems(data: Path, name: str, robot: robots.Robot, every: int = 1) -> list[Problem]:
    with tarfile.open(data / name / "problems.tar.bz2") as archive:
        files = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    problems = []
    with tempfile.TemporaryDirectory() as folder:
        scene_file = Path(folder) / "scene.yaml"
        for path in sorted(path for path in files if Path(path).name.startswith("scene"))[::every]:
            scene_file.write_bytes(files[path])
            request = yaml.load(files[path.replace("/scene", "/request")], yaml.CSafeLoader)
            state = request["start_state"]["joint_state"]
            start = dict(zip(state["name"], state["position"], strict=True))
            goal = {
                item["joint_name"]: item["position"] for item in request["goal_constraints"][0]["joint_constraints"]
            }
            ends = (np.array([float(values[joint]) for joint in robot.joint_names]) for values in (start, goal))
            # Some goals lie a few microradians past a limit that the URDF rounds.
            ends = (np.clip(end, robot.lower, robot.upper) for end in ends)
            label = f"{Path(path).parent.name.removesuffix('_' + name)}/{Path(path).stem}"
            problems.append(Problem(label, cspace.Space.from_moveit(robot, scene_file).scene, *ends))
    return problems
