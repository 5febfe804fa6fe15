"""Random constraints that a pose keeps to, each with a test of its own on the oracle's frames, at 1 kHz."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import cspace
import robots
from robots import Pose
from robots.values import BoolArray, FloatArray

# A link's 4x4 frame at each instant.
Frames = Callable[[str | None], FloatArray]


class Rule(NamedTuple):
    name: str
    holds: Callable[[Frames], BoolArray]


def random_constraint(space: cspace.Space, q: FloatArray, random: np.random.Generator) -> tuple[cspace.Space, Rule]:
    robot = space.robot
    # For two arms, one tool is seen from the other as often as not.
    others = [tool for tool in robot.tools.values() if tool != robot.tool]
    frame = others[0] if others and random.random() < 0.5 else None
    make = (_region, _region, _look_at, _keep_inside)[random.integers(4)]
    constraint, holds = make(robot, q, frame, random)
    return space.with_constraint(constraint), Rule(repr(constraint), holds)


def grasp_rule(robot: robots.Robot, q: FloatArray, hands: list[str]) -> Rule:
    grasp = (robot.fk(q, hands[0]).inverse() @ robot.fk(q, hands[1])).matrix

    def holds(frames: Frames) -> BoolArray:
        slip = np.linalg.inv(frames(hands[0]) @ grasp) @ frames(hands[1])
        cosine = (np.trace(slip[:, :3, :3], axis1=1, axis2=2) - 1) / 2
        return (np.linalg.norm(slip[:, :3, 3], axis=1) <= 1e-3) & (cosine >= np.cos(0.01))

    return Rule("the grasp of two hands", holds)


_Made = tuple[cspace.PoseRegion | cspace.LookAt | cspace.KeepInside, Callable[[Frames], BoolArray]]


def _seen_from(robot: robots.Robot, q: FloatArray, frame: str | None) -> Pose:
    return robot.fk(q, frame).inverse() @ robot.fk(q) if frame else robot.fk(q)


def _region(robot: robots.Robot, q: FloatArray, frame: str | None, random: np.random.Generator) -> _Made:
    at, axis, reach = _seen_from(robot, q, frame), int(random.integers(3)), random.choice([5e-4, 1e-3, 0.02, 0.3])
    low = -reach * random.uniform(0.5, 1.5)
    high = low + 2 * reach if random.random() < 0.8 else np.inf
    tilt, yaw = random.choice([None, None, 0.01, 0.2, 2.0]), random.choice([None, None, None, 0.02, 0.5])

    def holds(frames: Frames) -> BoolArray:
        pose = np.linalg.inv(frames(frame) @ at.matrix) @ frames(robot.tool)
        is_turned_within = np.abs(np.arctan2(pose[:, 1, 0], pose[:, 0, 0])) <= (yaw or 4)
        is_level = np.arccos(pose[:, 2, 2].clip(-1, 1)) <= (tilt or 4)
        return (low <= pose[:, axis, 3]) & (pose[:, axis, 3] <= high) & is_level & is_turned_within

    return cspace.PoseRegion(at, **{"xyz"[axis]: (low, high)}, tilt=tilt, yaw=yaw, frame=frame), holds


def _look_at(robot: robots.Robot, q: FloatArray, frame: str | None, random: np.random.Generator) -> _Made:
    target, angle = _seen_from(robot, q, frame) @ (0, 0, random.uniform(0.1, 1)), random.choice([0.01, 0.1, 0.8])

    def holds(frames: Frames) -> BoolArray:
        sight = (np.linalg.inv(frames(robot.tool)) @ frames(frame) @ (*target, 1))[:, :3]
        return sight[:, 2] >= np.cos(angle) * np.linalg.norm(sight, axis=1)

    return cspace.LookAt(target, angle=angle, frame=frame), holds


def _keep_inside(robot: robots.Robot, q: FloatArray, _: str | None, random: np.random.Generator) -> _Made:
    """A box a little larger than the whole robot. Only links that have moved are judged."""
    at = Pose(rpy=random.normal(size=3))

    def extents(link: str, frames: FloatArray) -> FloatArray:
        """The lowest and highest coordinates in the box's axes, shaped (2, instant, 3)."""
        each = [_extents(shape, at.inverse().matrix @ frames @ shape.at.matrix) for shape in robot.links[link]]
        return np.array([np.min(each, axis=0)[0], np.max(each, axis=0)[1]])

    links = [link for link, shapes in robot.links.items() if shapes]
    now = np.array([extents(link, robot.fk(q[None], link).matrix) for link in links])
    low, high = (
        now.min(axis=(0, 1, 2)) - random.uniform(0.002, 0.2, 3),
        now.max(axis=(0, 1, 2)) + random.uniform(0.002, 0.2, 3),
    )

    def holds(frames: Frames) -> BoolArray:
        found = np.array([extents(link, frames(link)) for link in links])
        return ((low <= found) & (found <= high)).all(axis=(0, 1, 3))

    return cspace.KeepInside(cspace.Box(high - low, at=at @ Pose((low + high) / 2))), holds


def _extents(shape: robots.Shape, frames: FloatArray) -> FloatArray:
    rotation, centre = frames[:, :3, :3], frames[:, :3, 3]
    if isinstance(shape, robots.Mesh):
        parts = (part @ shape.vertices.T for part in np.array_split(rotation, len(rotation) // 200 + 1))
        return np.concatenate([[part.min(axis=2), part.max(axis=2)] for part in parts], axis=1) + centre
    if isinstance(shape, robots.Box):
        reach = np.abs(rotation) @ shape.size / 2
    elif isinstance(shape, robots.Cylinder):
        reach = np.abs(rotation[..., 2]) * shape.length / 2 + shape.radius * np.linalg.norm(rotation[..., :2], axis=2)
    else:
        assert isinstance(shape, robots.Sphere)
        reach = shape.radius
    return np.array([centre - reach, centre + reach])
