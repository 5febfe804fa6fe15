"""The bodies around the robot, as obstacles."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from robots.errors import ModelError
from robots.formats.mjcf.bodies import BALL, FREE, WORLD, body_name, drawn_value, motion_of, new_name, pose_of
from robots.formats.mjcf.compiling import Model
from robots.formats.mjcf.contacts import colliding_geoms
from robots.formats.mjcf.division import Division
from robots.formats.mjcf.equalities import couplings_of, refuse_loops, with_tied_joints
from robots.formats.mjcf.geoms import GeomReader
from robots.geometry.compound import Compound
from robots.geometry.pose import IDENTITY, Pose
from robots.geometry.shapes import Shape
from robots.model.description import Furniture
from robots.values import BoolArray


class Scenery:
    def __init__(self, model: Model, division: Division, reader: GeomReader) -> None:
        self._model, self._division, self._reader = model, division, reader
        self._objects = objects_of(model, division, reader)

    def as_drawn(self) -> tuple[dict[str, Shape], dict[str, Shape]]:
        """What is not the robot's; and if the file has no actuators to say so, what is taken for the robot's."""
        in_robot = self._division.usually_in_robot
        poses = self._poses(Division(self._model, (), {}))
        return self._shapes(~in_robot, poses), {} if self._division.driven else self._shapes(in_robot, poses)

    def furniture(self) -> Furniture:
        """All else that has joints, or that shares a tree with the robot."""
        model, division, roots = self._model, self._division, self._model.body_rootid
        loose = np.isin(roots, roots[model.jnt_bodyid[model.jnt_type == FREE]])
        in_machine = np.isin(roots, roots[model.jnt_bodyid[list(division.names)]])
        is_robot = np.isin(roots, roots[division.usually_in_robot | division.in_robot])
        in_machine &= ~loose | is_robot | np.isin(roots, roots[model.jnt_bodyid[list(division.posed)]])
        shapes = self._shapes(in_machine & ~division.in_robot, self._poses(division))
        scene, standby = self.as_drawn()
        return Furniture(
            shapes,
            tuple((name, shape) for name, shape in (scene | standby).items() if in_machine[self._objects[name][0]]),
            frozenset(name for name in shapes if roots[self._objects[name][0]] in roots[division.in_robot]),
            frozenset(name for joint, name in division.names.items() if joint not in division.own),
        )

    def _shapes(self, chosen: BoolArray, poses: list[Pose]) -> dict[str, Shape]:
        shapes, owners = dict[str, Shape](), self._model.geom_bodyid
        for name, (body, geoms) in self._objects.items():
            if chosen[body] and len(geoms) == 1:
                shapes[name] = self._reader.collision(geoms[0], poses[owners[geoms[0]]])
            elif chosen[body]:
                # Its own geoms' poses are then the same to the last bit wherever it stands.
                offsets = [IDENTITY if owners[g] == body else poses[body].inverse() @ poses[owners[g]] for g in geoms]
                shapes[name] = Compound(map(self._reader.collision, geoms, offsets), at=poses[body])
        return shapes

    def _poses(self, division: Division) -> list[Pose]:
        """Of each body, in the world."""
        model, travels, poses = self._model, _travels(self._model, division), [IDENTITY]
        for body in range(1, model.nbody):
            pose = poses[model.body_parentid[body]] @ pose_of(model.body_pos[body], model.body_quat[body])
            for joint in range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body]):
                if travel := travels.get(joint):
                    anchor = model.jnt_pos[joint]
                    pose = pose @ Pose(anchor) @ motion_of(model, joint, travel) @ Pose(-anchor)
            poses.append(pose)
        return poses


def _travels(model: Model, division: Division) -> Mapping[int, float]:
    """How far each joint outside the robot stands from where the file draws it."""
    joints = division.names.keys() - division.own
    values = {j: division.resting_value(j) for j in joints if model.jnt_type[j] != BALL or j in division.posed}
    travels = {joint: value - drawn_value(model, joint) for joint, value in values.items()}
    moved = with_tied_joints(model, {joint for joint in division.posed & joints if travels[joint]})
    refuse_loops(model, np.isin(np.arange(model.nbody), model.jnt_bodyid[list(moved)]))
    couplings = couplings_of(model, moved, division.posed)
    # A mechanism that stands as it is drawn needs no solving, so may be of any kind.
    with suppress(ModelError):
        couplings = couplings_of(model, joints, division.posed)
    for joint, (leader, multiplier, offset) in couplings.items():
        travel = offset if leader is None else offset + multiplier * travels.get(leader, 0.0)
        if joint in division.posed and not np.isclose(travel, travels[joint], rtol=0, atol=1e-6):
            value = travel + drawn_value(model, joint)
            raise ModelError(f"fixed names {division.names[joint]!r}, which an equality holds at {value:g}")
        travels[joint] = travel
    return travels


def objects_of(model: Model, division: Division, reader: GeomReader) -> dict[str, tuple[int, list[int]]]:
    """By name, each object's body and geoms. Each of the world's own geoms is an object."""
    in_robot = division.usually_in_robot
    # A body that is only drawn is a marker, unless it is a machine's or the file switches all contacts off.
    solid = reader.solid_geoms(in_robot | (not colliding_geoms(model).any()))
    heads, groups = _heads(model), defaultdict[tuple[int, int], list[int]](list)
    for geom in np.flatnonzero(solid).tolist():
        head = heads[model.geom_bodyid[geom]]
        groups[head, geom if head == WORLD else -1].append(geom)

    def given_name(head: int, geoms: list[int]) -> str:
        names = [model.body(head).name] * (len(geoms) > 1) + [model.geom(geom).name for geom in geoms]
        return next(filter(None, names), "")

    found = [(head, geoms, given_name(head, geoms)) for (head, _), geoms in groups.items()]
    objects, counts = dict[str, tuple[int, list[int]]](), Counter[int]()
    # Names that the file gives come first, so that none is taken by one that is made up.
    for head, geoms, name in sorted(found, key=lambda one: (in_robot[one[0]], not one[2], len(one[1]) > 1)):
        if not name:
            body = head if len(geoms) > 1 else int(model.geom_bodyid[geoms[0]])
            counts[body] += 1
            name = body_name(model, body) + f"/{counts[body]}" * (counts[body] > 1)
        objects[new_name(name, "body", objects)] = head, geoms
    return objects


def _heads(model: Model) -> list[int]:
    """For each body, the first body of its object.

    A loose body takes along all that it carries, and one on a joint all that is welded to it. A static body stands for
    itself alone, as its children may be all the things in a room.
    """
    jointed_trees = model.body_rootid[model.jnt_bodyid[model.jnt_type != FREE]]
    is_loose = (model.body_mocapid >= 0) & ~np.isin(np.arange(model.nbody), jointed_trees)
    is_loose[model.jnt_bodyid[model.jnt_type == FREE]] = True
    heads = [WORLD]
    for body in range(1, model.nbody):
        above = heads[model.body_parentid[body]]
        rides = is_loose[above] or (model.body_jntnum[above] and not model.body_jntnum[body])
        heads.append(above if rides else body)
    return heads
