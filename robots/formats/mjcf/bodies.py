"""The names and poses of a compiled model's bodies and joints."""

from collections.abc import Collection

import numpy as np

from robots.formats.mjcf.compiling import Model
from robots.geometry.pose import Pose
from robots.model.description import unused
from robots.values import FloatArray

WORLD = 0
# As in `mujoco.mjtJoint`.
FREE, BALL, SLIDE, HINGE = range(4)


def body_name(model: Model, body: int) -> str:
    return model.body(body).name or f"body{body}"


def joint_name(model: Model, joint: int) -> str:
    return model.joint(joint).name or f"joint{joint}"


def new_name(name: str, kind: str, taken: Collection[str]) -> str:
    """MuJoCo lets things of different kinds share a name."""
    return unused(f"{name}_{kind}", taken) if name in taken else name


def pose_of(position: FloatArray, wxyz: FloatArray) -> Pose:
    return Pose(position, xyzw=np.roll(wxyz, -1))


def drawn_value(model: Model, joint: int) -> float:
    """The file draws a body as it stands when its joint has this value, its `ref`."""
    return float(model.qpos0[model.jnt_qposadr[joint]])


def motion_of(model: Model, joint: int, travel: float) -> Pose:
    step = model.jnt_axis[joint] * travel
    return Pose(step) if model.jnt_type[joint] == SLIDE else Pose(rotvec=step)


def stated_range(model: Model, joint: int) -> tuple[float, float]:
    lower, upper = model.jnt_range[joint].tolist() if model.jnt_limited[joint] else (-np.inf, np.inf)
    return lower, upper
