"""The objects around a robot in a simulation: their shapes, which are read once, and their poses, read each time."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import BALL, FREE, WORLD, body_name, drawn_value, motion_of, new_name, pose_of
from robots.formats.mjcf.compiling import Data, Model
from robots.formats.mjcf.division import Division
from robots.formats.mjcf.flexes import flex_bodies, flex_name, flex_shape, placed_vertices, refuse_flexes, solid_flexes
from robots.formats.mjcf.geoms import PLANE, GeomReader
from robots.formats.mjcf.linkages import joints_above
from robots.formats.mjcf.scenery import objects_of
from robots.geometry.compound import Compound
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Box, Shape
from robots.model.robot import Robot
from robots.simulation.mounting import Mounting, frames_of, is_loose
from robots.simulation.ties import Ties, ties_in
from robots.values import FloatArray

# The arrays of a model, other than its meshes, that its geometry depends on and that a program can edit.
_GEOMETRY = (
    *("body_pos", "body_quat", "body_ipos", "body_iquat", "body_sameframe", "qpos0"),
    *("jnt_pos", "jnt_axis", "jnt_range", "jnt_limited", "eq_data", "eq_active0", "pair_geom1", "pair_geom2"),
    *("geom_type", "geom_size", "geom_pos", "geom_quat", "geom_sameframe", "geom_dataid", "geom_margin"),
    *("geom_contype", "geom_conaffinity", "geom_matid", "geom_rgba", "mat_rgba", "hfield_size", "hfield_data"),
    *("pair_margin", "eq_obj1id", "eq_obj2id", "flex_radius", "flex_margin", "flex_contype", "flex_conaffinity"),
)
# As in `mujoco.mjtGeom`: a mesh, and a distance field.
_MESHED = 7, 8
# [m] A plane's box has room for a robot that has gone so far from the origin.
_NEARBY = 2.0


class Sight(NamedTuple):
    """A simulation at one moment."""

    base: FloatArray
    # The rigid objects at any pose, and the pose of each.
    shapes: dict[str, Shape]
    matrices: FloatArray
    # Those that change their form, in the world: free objects with joints in them, and flexes.
    pliant: dict[str, Shape]
    ties: Ties


class World:
    """It holds for as long as `is_current`, and for the robot on any base."""

    def __init__(self, robot: Robot, model: Model) -> None:
        self.model, self._mujoco = model, sys.modules["mujoco"]
        self._reader, scratch = GeomReader(model), self._mujoco.MjData(model)
        self.mounting = Mounting(robot, model, self._reader, scratch)
        # A thread pops one to work in.
        self._spare = [scratch]
        in_robot = self.mounting.in_robot
        refuse_flexes(model, in_robot)
        every = objects_of(model, Division(model, (), {}), self._reader)
        self._objects = {name: own for name, own in every.items() if not in_robot[model.geom_bodyid[own[1]]].all()}
        for head, geoms in self._objects.values():
            if in_robot[head] or in_robot[model.jnt_bodyid[list(joints_above(model, head))]].any():
                body = next(body for body in model.geom_bodyid[geoms] if not in_robot[body])
                raise ModelError(
                    f"body {body_name(model, body)!r} rides on the robot in the model, but is no link of it; "
                    "robots.load(model) gives the robot with all that it carries"
                )
        self._flexes = {new_name(flex_name(model, flex), "flex", every): flex for flex in solid_flexes(model)}
        self._owners, self._tethers = _owners_and_tethers(model, self._objects, self._flexes)
        # The columns of `qpos` that give each jointed object its form.
        self._jointed = {name: own for name, (head, _) in self._objects.items() if (own := _columns_in(model, head))}
        self._last: dict[tuple[str, str], tuple[bytes, Shape]] = {}
        self._rigid = {name: own for name, own in self._objects.items() if name not in self._jointed}
        self._bodies = np.array([body for body, _ in self._rigid.values()], np.intp)
        self._ties: tuple[bytes | None, Ties] = None, Ties({}, {})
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
        if int(self._mujoco.mjtObj.mjOBJ_SITE) in model.eq_objtype:
            self._arrays += [memoryview(model.site_pos), memoryview(model.site_quat)]
        self._options = model.opt
        self._as_read = self._state()

    def is_current(self) -> bool:
        """Whether the model's geometry is as it was."""
        return self._state() == self._as_read

    def _state(self) -> tuple[object, ...]:
        return b"".join(self._arrays), self._options.disableflags, self._options.enableflags, self._options.o_margin

    def look(self, data: Data) -> Sight:
        """`data.xpos` lags a step behind `qpos`, and knows of no edit, so poses are worked out in another `MjData`."""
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
        ties, matrices = self._ties_in(data), frames_of(scratch, self._bodies) @ offsets + 0.0
        for name, welds in ties.welds.items():
            for weld in welds:
                weld.require_closed(name, scratch)
        pliant = self._pliant(scratch) if self._jointed or self._flexes else {}
        seen = Sight(self.mounting.base(scratch), shapes, matrices, pliant, ties)
        self._spare.append(scratch)
        return seen

    def _ties_in(self, data: Data) -> Ties:
        (known, ties), switches = self._ties, data.eq_active.tobytes()
        if known != switches:
            welds, tethers = ties_in(self.model, data, self.mounting.in_robot, self._owners)
            self._ties = switches, (ties := Ties(welds, self._tethers | tethers))
        return ties

    def _pliant(self, scratch: Data) -> dict[str, Shape]:
        shapes = dict[str, Shape]()
        for name, columns in self._jointed.items():
            head = self._objects[name][0]
            own = self._kept((name, "form"), scratch.qpos[columns], partial(self._shape, name, scratch.qpos, 0.0))
            at = pose_of(scratch.xpos[head], scratch.xquat[head]) @ own.at
            shapes[name] = self._kept(
                (name, "pose"), np.append(scratch.qpos[columns], at.matrix), partial(own.moved, at)
            )
        if self._flexes:
            vertices = placed_vertices(self.model, scratch)
            for name, flex in self._flexes.items():
                shapes[name] = self._kept((name, "form"), vertices, partial(flex_shape, self.model, flex, vertices))
        return shapes

    def _kept(self, key: tuple[str, str], state: FloatArray, make: Callable[[], Shape]) -> Shape:
        """It is made again only when the state that it depends on has changed."""
        known = self._last.get(key)
        if known is None or known[0] != state.tobytes():
            known = self._last[key] = state.tobytes(), make()
        return known[1]

    def _shapes(self, room: float) -> tuple[dict[str, Shape], FloatArray]:
        """The rigid objects, and their poses in their bodies' frames."""
        shapes = {name: self._shape(name, self.model.qpos0, room) for name in self._rigid}
        return shapes, np.array([shape.at.matrix for shape in shapes.values()]).reshape(-1, 4, 4)

    def _shape(self, name: str, qpos: FloatArray, room: float) -> Shape:
        """In its body's frame, with a plane wider by `room` to each side."""
        (head, geoms), model = self._objects[name], self.model
        poses, parts = {head: IDENTITY, WORLD: IDENTITY}, []
        for geom in geoms:
            part = self._reader.collision(geom, _pose_among(model, qpos, model.geom_bodyid[geom], poses))
            if isinstance(part, Box) and model.geom_type[geom] == PLANE:
                part = Box(part.size + (2 * room, 2 * room, 0), at=part.at)
            parts.append(part)
        return parts[0] if len(parts) == 1 else Compound(parts)


def _pose_among(model: Model, qpos: FloatArray, body: int, poses: dict[int, Pose]) -> Pose:
    """Of a body below those whose `poses` are known, to which it is added."""
    if body not in poses:
        pose = _pose_among(model, qpos, model.body_parentid[body], poses)
        pose = pose @ pose_of(model.body_pos[body], model.body_quat[body])
        for joint in range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body]):
            anchor, values = model.jnt_pos[joint], qpos[model.jnt_qposadr[joint] :]
            if model.jnt_type[joint] == BALL:
                motion = pose_of(np.zeros(3), values[:4] / np.linalg.norm(values[:4]))
            else:
                motion = motion_of(model, joint, values[0] - drawn_value(model, joint))
            pose = pose @ Pose(anchor) @ motion @ Pose(-anchor)
        poses[body] = pose
    return poses[body]


def _columns_in(model: Model, head: int) -> list[int]:
    """Those of `qpos` for the joints within a free object."""
    if not model.body_jntnum[head] or model.jnt_type[model.body_jntadr[head]] != FREE:
        return []
    joints = np.flatnonzero((model.body_rootid[model.jnt_bodyid] == head) & (model.jnt_type != FREE))
    return [int(model.jnt_qposadr[j]) + k for j in joints for k in range(4 if model.jnt_type[j] == BALL else 1)]


def _owners_and_tethers(
    model: Model, objects: dict[str, tuple[int, list[int]]], flexes: dict[str, int]
) -> tuple[dict[int, str], dict[str, str]]:
    """For each body, the object that it is in or on; and as `Ties.tethers`, whatever is switched on."""
    heads = {head: name for name, (head, _) in objects.items() if head != WORLD}
    owners, tethers = dict(heads), dict[str, str]()
    for body, parent in enumerate(model.body_parentid.tolist()):
        if parent in owners and owners.setdefault(body, owners[parent]) != owners[parent]:
            tethers[owners[parent]] = f"it carries {owners[body]!r}, which is another obstacle"
    for name, flex in flexes.items():
        tethers[name] = "it is a flex, which deforms"
        tethers |= {owners[body]: f"flex {name!r} is on it" for body in flex_bodies(model, flex) if body in owners}
    return owners, tethers
