"""Which bodies of a compiled model are the robot's, and their names and poses."""

from collections.abc import Collection

import numpy as np

from robots.formats.mjcf.compiling import Model
from robots.geometry.pose import Pose
from robots.model.description import unused
from robots.values import BoolArray, FloatArray

WORLD = 0
# As in `mujoco.mjtJoint`.
FREE, BALL, SLIDE, HINGE = range(4)


def robot_bodies(model: Model) -> BoolArray:
    """For each body, whether its tree has a joint other than a free one. The rest, loose objects too, are scenery."""
    return np.isin(model.body_rootid, model.body_rootid[model.jnt_bodyid[model.jnt_type != FREE]])


def body_name(model: Model, body: int) -> str:
    return model.body(body).name or f"body{body}"


def joint_name(model: Model, joint: int) -> str:
    return model.joint(joint).name or f"joint{joint}"


def new_name(name: str, kind: str, taken: Collection[str]) -> str:
    """MuJoCo lets things of different kinds share a name."""
    return unused(f"{name}_{kind}", taken) if name in taken else name


def pose_of(position: FloatArray, wxyz: FloatArray) -> Pose:
    return Pose(position, xyzw=np.roll(wxyz, -1))
