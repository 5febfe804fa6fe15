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
from robots.formats.mjcf.compiling import Data, Model
from robots.geometry.bounds import bounds_of
from robots.geometry.pose import IDENTITY, trusted_pose
from robots.geometry.shapes import Shape
from robots.model.pairs import holding_links
from robots.model.robot import Robot, blueprint_of, kinematics_of, with_base
from robots.simulation.joints import check_simulation
from robots.simulation.mounting import SAME_POSE
from robots.simulation.ties import Ties, Weld
from robots.simulation.world import World
from robots.values import FloatArray

# [m] An object that has gone so far from where it was gripped has been dropped.
_DROPPED = 0.02
_MAX_ROBOTS = 16


class Follower:
    """One robot's view of one simulation. Threads may share it, since each attribute is replaced whole."""

    def __init__(self, robot: Robot, model: Model) -> None:
        # Followers are found by the description's id, so it must live.
        self._description, self._world = blueprint_of(robot).description, World(robot, model)
        self._scene: tuple[object, Scene] = None, Scene()
        # The trees of meshes and compounds last only while a shape uses them, and the user may have kept no space.
        self._last_scenes: tuple[Scene, ...] = ()
        self._moved: tuple[object, Robot] = None, robot

    def is_for(self, model: Model) -> bool:
        return self._world.model is model and self._world.is_current()

    def look(
        self, robot: Robot, data: Data, margin: float | None, self_margin: float | None
    ) -> tuple[Robot, Scene, Ties]:
        base, shapes, matrices, pliant, ties = self._world.look(data)
        known, last = self._scene
        scene = with_matrices(last if known is shapes else complete_scene(shapes), matrices)
        self._scene = shapes, scene
        if pliant:
            scene = scene | pliant
        self._last_scenes = (*self._last_scenes[-1:], scene)
        if np.abs(base - robot.base.matrix).max() <= SAME_POSE:
            return robot, scene, ties
        key, (known, moved) = (robot, base.tobytes(), margin, self_margin), self._moved
        if known != key:
            moved = with_base(robot, trusted_pose(base))
            share_pairs(robot, moved, read_margins(robot, margin, self_margin, {}))
            self._moved = key, moved
        return moved, scene, ties


# An `MjData` keeps its model alive, and so does a follower. So they are kept for as long as the user keeps that.
_followers: weakref.WeakKeyDictionary[Data, dict[object, Follower]] = weakref.WeakKeyDictionary()


def simulated(
    robot: Robot, model: Model, data: Data, margin: float | None, self_margin: float | None
) -> tuple[Robot, Scene, Ties]:
    """The robot on the base that it has in the simulation, all else, and what joins them."""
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


def held_in(
    held: Mapping[str, Held], robot: Robot, model: Model, data: Data, scene: Scene, ties: Ties
) -> tuple[dict[str, Held], Scene]:
    """What was `held` and what is welded on, each as it lies against its links; and the scene without them."""
    loads = {name: load for name, load in held.items() if not load.is_welded}
    loads |= {name: _welded(robot, scene[name], welds) for name, welds in ties.welds.items() if name not in loads}
    q, names = robot.read_qpos(model, data), list(filter(scene.__contains__, loads))
    for name in names:
        if why := ties.tethers.get(name):
            raise SpaceError(
                f"{name!r} cannot be carried as one rigid object, since {why}; part the two, or release it"
            )
        loads[name] = _regripped(name, loads[name], robot, q, scene[name], ties.welds.get(name, []))
    return loads, scene.without(*names)


def _welded(robot: Robot, shape: Shape, welds: list[Weld]) -> Held:
    """With a grip for each hand. They are yet to be placed."""
    links = list[str]()
    for weld in welds:
        if not any(_move_together(robot, link, weld.link) for link in links):
            links.append(weld.link)
    touch = frozenset(part for weld in welds for part in (weld.link, *holding_links(robot, weld.link)))
    return Held(shape, links[0], touch, others=tuple((link, shape) for link in links[1:]), is_welded=True)


def _regripped(name: str, load: Held, robot: Robot, q: FloatArray, shape: Shape, welds: list[Weld]) -> Held:
    links = [link for link, _ in load.grips]
    for weld in welds:
        if not any(_move_together(robot, link, weld.link) for link in links):
            raise SpaceError(
                f"{name!r} is attached to {load.link!r}, but {weld.label} holds it on {weld.link!r}; release it, and "
                "from_mujoco will hold it there"
            )
    grips = [shape.moved(kinematics_of(robot).pose_for_digests(q, link).inverse() @ shape.at) for link in links]
    # A weld is proof that it is held, wherever that is.
    at_first = tuple(grips) if welds else load.as_attached or tuple(own for _, own in load.grips)
    for link, first, own in zip(links, at_first, grips, strict=False):
        if first is not own and (slip := _slip(first, own)) > _DROPPED:
            raise SpaceError(
                f"{name!r} is {slip * 1000:.0f} mm from where it was attached to {link!r}, so it is not held; "
                "release it first, and attach it again if it has only slipped"
            )
    return replace(load, shape=grips[0], others=tuple(zip(links[1:], grips[1:], strict=True)), as_attached=at_first)


def _move_together(robot: Robot, link: str, other: str) -> bool:
    """But for a gripper's jaws, which stay still while they hold something."""
    return link in holding_links(robot, other) or other in holding_links(robot, link)


def _slip(first: Shape, now: Shape) -> float:
    """How far an object has gone from its grip, which was the point of its box that lay nearest to the link's origin.

    It may pivot about the grip, or spin about its middle for as long as it stays at the grip.
    """
    was, box = bounds_of([first.moved(IDENTITY)]), bounds_of([now.moved(IDENTITY)])
    points = np.array([np.clip(first.at.inverse().position, *was), np.mean(was, axis=0)])
    before = first.at @ points
    grip = now.at.inverse() @ before[0]
    shifts = np.linalg.norm(now.at @ points - before, axis=1)
    return float(max(shifts.min(), np.linalg.norm(grip - np.clip(grip, *box))))
