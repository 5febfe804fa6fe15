"""The frames that goals and constraints name: links, held objects, obstacles and fixed poses."""

from collections.abc import Mapping
from typing import TypeAlias

from cspace.errors import SpaceError
from cspace.held import Held
from robots.errors import MotionError, unknown
from robots.geometry.pose import Pose, as_pose
from robots.geometry.shapes import Shape
from robots.model.kinematics import Anchor
from robots.model.robot import Robot

# None is the world.
NamedFrame: TypeAlias = str | Pose | None


def anchor_of(
    frame: NamedFrame,
    robot: Robot,
    scene: Mapping[str, Shape],
    held: Mapping[str, Held],
    error: type[MotionError] = SpaceError,
) -> Anchor:
    """What a frame is fixed to. An object's frame is its shape's own, and a link hides an obstacle of the same name."""
    if frame is None or isinstance(frame, Pose):
        return Anchor(None, as_pose(frame))
    if not isinstance(frame, str):
        raise error(f"a frame is the name of a link, held object or obstacle, or a Pose, not a {type(frame).__name__}")
    if frame in robot.links:
        return Anchor(frame)
    if frame in held:
        return Anchor(held[frame].link, held[frame].shape.at)
    if frame in scene:
        return Anchor(None, scene[frame].at)
    raise error(unknown("frame", frame, [*held, *scene, *robot.links]))
