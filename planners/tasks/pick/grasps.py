"""Ways to take hold of an object: between the jaws, or at the tip of a tool that has none, such as a suction cup."""

from dataclasses import dataclass

import numpy as np

from cspace.collision.outlines import outlines_of
from cspace.space import Space, validator_of
from planners.contact_escape import LIFT_ROOM
from planners.errors import PlanningError
from planners.tasks.pick.jaws import NO_FACE, Jaws, jaws_of, surface_points
from robots.errors import Cause
from robots.geometry.pose import Pose, frame_about, rotation_about, trusted_pose
from robots.model.pairs import holding_links
from robots.model.robot import Robot
from robots.values import FloatArray, cached_property

_TURNS = np.radians(np.arange(0, 360, 15))
# The fraction of the fingers' length that a grasp uses at most.
_DEEPEST = 0.6


@dataclass(frozen=True)
class Grasp:
    """The tool's pose in the world as it holds the object.

    Before that it stands `aside`, in its own frame, so that closing brings a fixed jaw up to the object and does not
    push it. The percents are None for a tool with no jaws. If it `spins`, any turn about its axis will do.
    """

    pose: Pose
    aside: FloatArray
    open_percent: float | None
    shut_percent: float | None
    spins: bool = False
    # Its place among the user's own grasps.
    index: int | None = None


def has_jaws(robot: Robot) -> bool:
    return robot.gripper is not None and set(robot.gripper.joints) <= set(robot.joint_names)


class Grasps:
    """The ways to take hold of one object, with the tool coming in along its own `axis`."""

    def __init__(self, space: Space, name: str, axis: FloatArray) -> None:
        self._name, self._shape, self._axis = name, space.scene[name], axis
        self._extent, self._room = Extent(space, name), _room_around(space, name)
        self._jaws = jaws_of(space.robot, axis) if has_jaws(space.robot) else None

    def along(self, direction: FloatArray, reach: float = 1.0) -> list[Grasp]:
        """Those in which the tool's axis points along `direction`, the narrowest first.

        The fingers go a fraction `reach` of their usual way onto the object.
        """
        own_axes, jaws, axis, room = self._shape.at.rotation.T, self._jaws, self._axis, self._room
        facing = frame_about(direction, own_axes[np.abs(own_axes @ direction).argmin()])
        if jaws is None:
            low, high = self._extent.bounds(facing)
            pose = np.eye(4)
            pose[:3, :3] = facing @ frame_about(axis).T
            pose[:3, 3] = facing @ (*(low + high)[:2] / 2, low[2])
            return [Grasp(trusted_pose(pose), -room * axis, None, None, spins=True)]
        frames = rotation_about(direction, _TURNS) @ facing
        lows, highs = self._extent.bounds(frames)
        widths = (highs - lows)[:, 0]
        # Jaws that close on a corner turn the object, so only the narrowest ways across it are kept.
        steady = np.flatnonzero(widths <= 1.01 * np.minimum(np.roll(widths, 1), np.roll(widths, -1)))
        grasps = []
        for index in steady[np.argsort(widths[steady].round(3), kind="stable")]:
            low, high, width = lows[index], highs[index], widths[index]
            height = high[2] - low[2]
            depth = reach * min(height - min(room, height / 3), _DEEPEST * jaws.length)
            if (shut := jaws.opening(width, depth)) is None:
                continue
            pose = np.eye(4)
            pose[:3, :3] = frames[index]
            pose[:3, 3] = frames[index] @ (low[0] - shut[1], (low[1] + high[1]) / 2, low[2] + depth)
            tool = trusted_pose(pose) @ trusted_pose(jaws.frame).inverse()
            if grasp := _around(jaws, tool, shut[1], shut[1] + width, depth, room):
                grasps.append(grasp)
        if not grasps:
            raise PlanningError(
                f"{self._name!r} is {widths.min() * 1000:.0f} mm across at least, and does not fit the jaws as they "
                f"come along the tool's axis {tuple(axis.tolist())}; if the fingers point another way in the tool's "
                "frame, give axis=",
                cause=Cause("grasp", obstacle=self._name, value=float(widths.min())),
            )
        return grasps

    def at(self, tool: Pose) -> Grasp | None:
        """With the tool at this pose; None if the object is not between the open jaws, or at the tip of the tool."""
        if (jaws := self._jaws) is None:
            low, high = (bound - tool.position @ tool.rotation for bound in self._extent.bounds(tool.rotation))
            is_near = np.maximum(low, -high).max() <= self._room
            return self.anywhere(tool) if is_near else None
        frame = tool @ trusted_pose(jaws.frame)
        low, high = (bound - frame.position @ frame.rotation for bound in self._extent.bounds(frame.rotation))
        if not (low[2] < 0 and high[2] > -jaws.length and low[1] < 0 < high[1]):
            return None
        if grasp := _around(jaws, tool, low[0], high[0], -low[2], self._room):
            return grasp
        # An object that is too large for the jaws may have a rim or a handle that is not.
        x, y, z = (frame.inverse() @ self._surface).T
        near, far = jaws.faces(0.0)
        widest = far[far < NO_FACE / 2].max(initial=0.0)
        between = (np.abs(y) <= jaws.breadth / 2) & (-jaws.length < z) & (z < 0) & (near.min() < x) & (x < widest)
        return (
            _around(jaws, tool, x[between].min(), x[between].max(), -z[between].min(), self._room)
            if between.any()
            else None
        )

    def anywhere(self, tool: Pose) -> Grasp:
        """For a tool with no jaws, which is trusted to hold the object from this pose."""
        return Grasp(tool, -self._room * self._axis, None, None)

    @cached_property
    def _surface(self) -> FloatArray:
        return surface_points(self._shape)

    def missed(self, pose: str, q: FloatArray | None = None) -> PlanningError:
        where = "lie between the open jaws" if self._jaws else "lie at the tool's origin"
        return PlanningError(
            f"at {pose}, {self._name!r} does not {where}", q, cause=Cause("grasp", obstacle=self._name)
        )


def _room_around(space: Space, name: str) -> float:
    return validator_of(space).margins.around(name, holding_links(space.robot, space.robot.tool)) + LIFT_ROOM


def _around(jaws: Jaws, tool: Pose, low: float, high: float, depth: float, room: float) -> Grasp | None:
    """For an object from `low` to `high` across the jaws: open by `room` on each side, or by as much as there is."""
    shut = jaws.opening(high - low, depth)
    for spare in (room, room / 2, room / 4):
        if shut and (wide := jaws.opening(high - low + 2 * spare, depth + spare)):
            shift = low - spare - wide[1]
            return Grasp(tool, shift * jaws.frame[:3, 0], wide[0], shut[0]) if abs(shift) < high - low + room else None
    return None


class Extent:
    def __init__(self, space: Space, name: str) -> None:
        pieces = outlines_of([space.scene[name]])
        if not pieces:
            raise PlanningError(f"{name!r} is empty")
        self._points = np.concatenate([piece.points for piece in pieces])
        self._pads = np.concatenate([np.full(len(piece.points), piece.pad) for piece in pieces])

    def bounds(self, frames: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The least and greatest coordinates along the columns of a rotation, or of each of many."""
        along, pads = self._points @ frames, self._pads[:, None]
        return (along - pads).min(axis=-2), (along + pads).max(axis=-2)
