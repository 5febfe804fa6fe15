"""The objects around a robot in a simulation: their shapes, which are read once, and their poses, read each time."""

import math
import sys

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf import refuse_flexes
from robots.formats.mjcf.bodies import WORLD, body_name, pose_of
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.division import Division
from robots.formats.mjcf.geoms import PLANE, GeomReader
from robots.formats.mjcf.linkages import joints_above
from robots.formats.mjcf.scenery import objects_of
from robots.geometry.compound import Compound
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Box, Shape
from robots.model.robot import Robot
from robots.simulation.joints import Data
from robots.simulation.mounting import Mounting, frames_of, is_loose
from robots.values import FloatArray

# The arrays of a model, other than its meshes, that its geometry depends on and that a program can edit.
_GEOMETRY = (
    *("body_pos", "body_quat", "body_ipos", "body_iquat", "body_sameframe", "qpos0"),
    *("jnt_pos", "jnt_axis", "jnt_range", "jnt_limited", "eq_data", "eq_active0", "pair_geom1", "pair_geom2"),
    *("geom_type", "geom_size", "geom_pos", "geom_quat", "geom_sameframe", "geom_dataid", "geom_margin"),
    *("geom_contype", "geom_conaffinity", "geom_matid", "geom_rgba", "mat_rgba", "hfield_size", "hfield_data"),
)
# As in `mujoco.mjtGeom`: a mesh, and a distance field.
_MESHED = 7, 8
# [m] A plane's box has room for a robot that has gone so far from the origin.
_NEARBY = 2.0


class World:
    """It holds for as long as `is_current`, and for the robot on any base."""

    def __init__(self, robot: Robot, model: Model) -> None:
        refuse_flexes(model)
        self.model, self._mujoco = model, sys.modules["mujoco"]
        self._reader, scratch = GeomReader(model), self._mujoco.MjData(model)
        self.mounting = Mounting(robot, model, self._reader, scratch)
        # A thread pops one to work in.
        self._spare = [scratch]
        in_robot = self.mounting.in_robot
        every = objects_of(model, Division(model, (), {}), self._reader, rigid=True)
        self._objects = {name: own for name, own in every.items() if not in_robot[model.geom_bodyid[own[1]]].all()}
        for head, geoms in self._objects.values():
            if in_robot[head] or in_robot[model.jnt_bodyid[list(joints_above(model, head))]].any():
                body = next(body for body in model.geom_bodyid[geoms] if not in_robot[body])
                raise ModelError(
                    f"body {body_name(model, body)!r} rides on the robot in the model, but is no link of it; "
                    "robots.load(model) gives the robot with all that it carries"
                )
        self._bodies = np.array([body for body, _ in self._objects.values()], np.intp)
        self._levels: dict[float, tuple[dict[str, Shape], FloatArray]] = {}
        planes = model.geom_bodyid[model.geom_type == PLANE]
        roots = np.union1d(model.body_rootid[in_robot], model.body_rootid[planes])
        # What can take the robot beyond a plane's box.
        self._roaming = roots[is_loose(model)[roots] & bool(len(planes))]
        solid = [geom for _, geoms in every.values() for geom in geoms]
        solid += np.flatnonzero(self._reader.solid_geoms(in_robot) & in_robot[model.geom_bodyid]).tolist()
        meshes = np.unique(model.geom_dataid[solid][np.isin(model.geom_type[solid], _MESHED)])
        # Views, so they show what is edited.
        self._arrays = [getattr(model, name) for name in _GEOMETRY]
        self._arrays += [model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]] for mesh in meshes]
        self._arrays = [memoryview(array) for array in self._arrays if array.size]
        self._as_read = b"".join(self._arrays)

    def is_current(self) -> bool:
        """Whether the model's geometry is as it was."""
        return b"".join(self._arrays) == self._as_read

    def look(self, data: Data) -> tuple[FloatArray, dict[str, Shape], FloatArray]:
        """The pose of the robot's base; the objects, at any pose; and the pose of each.

        `data.xpos` lags a step behind `qpos`, and knows of no edit, so the poses are worked out in another `MjData`.
        """
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = self._mujoco.MjData(self.model)
        scratch.qpos, scratch.mocap_pos, scratch.mocap_quat = data.qpos, data.mocap_pos, data.mocap_quat
        self._mujoco.mj_kinematics(self.model, scratch)
        if not math.isfinite(scratch.xpos.sum() + scratch.xquat.sum()):
            body = np.isfinite(np.hstack([scratch.xpos, scratch.xquat])).all(axis=1).argmin()
            raise ModelError(f"the pose of body {body_name(self.model, body)!r} is not finite; reset the simulation")
        away = np.abs(scratch.xpos[self._roaming]).max() if len(self._roaming) else 0.0
        # In steps, so that the planes seldom change.
        room = 4 * 2.0 ** math.ceil(math.log2(away)) if away > _NEARBY else 0.0
        shapes, offsets = self._levels.get(room) or self._levels.setdefault(room, self._shapes(room))
        seen = self.mounting.base(scratch), shapes, frames_of(scratch, self._bodies) @ offsets + 0.0
        self._spare.append(scratch)
        return seen

    def _shapes(self, room: float) -> tuple[dict[str, Shape], FloatArray]:
        """Each in its body's frame, with the planes wider by `room` to each side; and their poses there."""
        shapes = dict[str, Shape]()
        for name, (body, geoms) in self._objects.items():
            parts = [self._part(geom, body, room) for geom in geoms]
            shapes[name] = parts[0] if len(parts) == 1 else Compound(parts)
        return shapes, np.array([shape.at.matrix for shape in shapes.values()]).reshape(-1, 4, 4)

    def _part(self, geom: int, head: int, room: float) -> Shape:
        shape = self._reader.collision(geom, _pose_in(self.model, self.model.geom_bodyid[geom], head))
        if isinstance(shape, Box) and self.model.geom_type[geom] == PLANE:
            return Box(shape.size + (2 * room, 2 * room, 0), at=shape.at)
        return shape


def _pose_in(model: Model, body: int, head: int) -> Pose:
    """Of a body that is welded below `head`, in that one's frame."""
    pose = IDENTITY
    while body not in (head, WORLD):
        pose, body = pose_of(model.body_pos[body], model.body_quat[body]) @ pose, model.body_parentid[body]
    return pose
