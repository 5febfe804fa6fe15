"""The robot, the scene and the held objects as a MuJoCo simulation has them now.

What is kept between calls only saves work: each call reads every pose again, and compares the model with what was read.
"""

import weakref
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cspace.collision.preparation import share_pairs
from cspace.errors import SpaceError
from cspace.held import Held
from cspace.margins import read_margins
from cspace.scene import Scene, complete_scene, with_matrices
from robots.errors import ModelError
from robots.formats.mjcf.compiling import Model
from robots.geometry.bounds import bounds_of
from robots.geometry.pose import IDENTITY, trusted_pose
from robots.geometry.shapes import Shape
from robots.model.robot import Robot, blueprint_of, kinematics_of, with_base
from robots.simulation.joints import Data, check_simulation
from robots.simulation.mounting import SAME_POSE
from robots.simulation.world import World
from robots.values import FloatArray

# [m] An object that is so much further from its link than when it was attached has been dropped.
_DROPPED = 0.02
_MAX_ROBOTS = 16


class Follower:
    """One robot's view of one simulation. Threads may share it, since each attribute is replaced whole."""

    def __init__(self, robot: Robot, model: Model) -> None:
        # Followers are found by the description's id, so it must live.
        self._description, self._world = blueprint_of(robot).description, World(robot, model)
        self._scene: tuple[object, Scene] = None, Scene()
        # The trees of meshes and compounds last only while a shape uses them, and the user may have kept no space.
        self._last_scene = Scene()
        self._moved: tuple[object, Robot] = None, robot

    def is_for(self, model: Model) -> bool:
        return self._world.model is model and self._world.is_current()

    def look(self, robot: Robot, data: Data, margin: float | None, self_margin: float | None) -> tuple[Robot, Scene]:
        base, shapes, matrices = self._world.look(data)
        known, last = self._scene
        scene = with_matrices(last if known is shapes else complete_scene(shapes), matrices)
        self._scene, self._last_scene = (shapes, scene), last
        if np.abs(base - robot.base.matrix).max() <= SAME_POSE:
            return robot, scene
        key, (known, moved) = (robot, base.tobytes(), margin, self_margin), self._moved
        if known != key:
            moved = with_base(robot, trusted_pose(base))
            share_pairs(robot, moved, read_margins(robot, margin, self_margin, {}))
            self._moved = key, moved
        return moved, scene


# An `MjData` keeps its model alive, and so does a follower. So they are kept for as long as the user keeps that.
_followers: weakref.WeakKeyDictionary[Data, dict[object, Follower]] = weakref.WeakKeyDictionary()


def simulated(
    robot: Robot, model: Model, data: Data, margin: float | None, self_margin: float | None
) -> tuple[Robot, Scene]:
    """The robot on the base that it has in the simulation, and all else."""
    check_simulation(model, data, SpaceError)
    blueprint, known = blueprint_of(robot), _followers.setdefault(data, {})
    key = id(blueprint.description), robot.joint_names, *blueprint.fixed.items()
    try:
        follower = known.get(key)
        if follower is None or not follower.is_for(model):
            follower = Follower(robot, model)
            if len(known) >= _MAX_ROBOTS:
                known.clear()
            known[key] = follower
        return follower.look(robot, data, margin, self_margin)
    except ModelError as error:
        raise SpaceError(str(error)) from None


def regripped(held: Mapping[str, Held], robot: Robot, q: FloatArray, scene: Scene) -> dict[str, Held]:
    """Each object that is in the scene too, as it lies there against the links that hold it."""
    loads = dict(held)
    for name in filter(scene.__contains__, held):
        load, shape = held[name], scene[name]
        frames = {link: kinematics_of(robot).pose_for_digests(q, link) for link, _ in load.grips}
        (_, own), *others = ((link, shape.moved(frame.inverse() @ shape.at)) for link, frame in frames.items())
        at_first = _gap(load.shape) if load.first_gap is None else load.first_gap
        if (slip := _gap(own) - at_first) > _DROPPED:
            raise SpaceError(
                f"{name!r} is {slip * 1000:.0f} mm further from {load.link!r} in the simulation than where it was "
                "attached, so it is not held; release it first"
            )
        loads[name] = replace(load, shape=own, others=tuple(others), first_gap=at_first)
    return loads


def _gap(shape: Shape) -> float:
    """From the origin to the shape's own box."""
    origin = shape.at.inverse().position
    return float(np.linalg.norm(origin - np.clip(origin, *bounds_of([shape.moved(IDENTITY)]))))
