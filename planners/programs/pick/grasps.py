"""Ways to take hold of an object: between the jaws, or at the tip of a tool that has none, such as a suction cup."""

import weakref
from dataclasses import dataclass

import numpy as np

from cspace.collision.outlines import outlines_of
from cspace.space import Space, validator_of
from planners.errors import PlanningError
from planners.inverse_kinematics.contact_escape import LIFT_ROOM
from planners.programs.pick.jaws import NO_FACE, Jaws, jaws_of, surface_points
from robots.dynamics.inertias import inertia_of
from robots.errors import Cause
from robots.geometry.compound import parts_of
from robots.geometry.pose import Pose, frame_about, rotation_about, trusted_pose
from robots.geometry.shapes import Shape
from robots.model.pairs import holding_links
from robots.model.robot import Robot
from robots.values import BoolArray, FloatArray, cached_property

_TURNS = np.radians(np.arange(0, 360, 15))
_AND_NEIGHBOURS = (np.arange(len(_TURNS)) + np.array([[0], [-1], [1]])) % len(_TURNS)
# The fraction of the fingers' length that a grasp uses at most.
_DEEPEST = 0.6
# Of a compound that is too wide for the jaws, so many parts are tried.
_MAX_PARTS = 12
# [m] Two parts whose tops differ by less are level.
_FLUSH = 1e-6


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
    # How far the fingers reach onto the object.
    depth: float = 0.0


_have_jaws: weakref.WeakKeyDictionary[Robot, bool] = weakref.WeakKeyDictionary()


def has_jaws(robot: Robot) -> bool:
    """At its tool. A suction cup may share a flange with a gripper."""
    if robot not in _have_jaws:
        hand = robot.gripper
        is_driven = hand is not None and set(hand.joints) <= set(robot.joint_names)
        _have_jaws[robot] = bool(hand and is_driven and set(hand.fingers) & set(holding_links(robot, robot.tool)))
    return _have_jaws[robot]


class Grasps:
    """The ways to take hold of one object, with the tool coming in along its own `axis`."""

    def __init__(self, space: Space, name: str, axis: FloatArray) -> None:
        self._name, self._shape, self._axis = name, space.scene[name], axis
        self._parts = parts_of(self._shape)
        self._extent, self._room = Extent(space, name), room_around(space, name)
        self._jaws = jaws_of(space.robot, axis) if has_jaws(space.robot) else None

    def along(self, direction: FloatArray, reach: float = 1.0) -> list[Grasp]:
        """Those in which the tool's axis points along `direction`, the narrowest first.

        The fingers go a fraction `reach` of their usual way onto the object.
        """
        if (jaws := self._jaws) is None:
            return [self._on_top(_facing(direction, self._shape))]
        grasps, narrowest = self._across(jaws, _facing(direction, self._shape), reach)
        # A compound that does not fit the jaws at its middle may do at a handle or a wall.
        for part in self._nearest_the_centre()[:_MAX_PARTS] if len(self._parts) > 1 and not grasps else ():
            found, width = self._across(jaws, _facing(direction, self._parts[part]), reach, part)
            grasps, narrowest = grasps + found, min(narrowest, width)
        if not grasps:
            raise PlanningError(
                f"{self._name!r} is {narrowest * 1000:.0f} mm across at least, and does not fit the jaws as they "
                f"come along the tool's axis {tuple(self._axis.tolist())}; if the fingers point another way in the "
                "tool's frame, give axis=",
                cause=Cause("grasp", obstacle=self._name, value=narrowest),
            )
        return grasps

    def _nearest_the_centre(self) -> list[int]:
        """The parts, in the order of their distance from the centre of mass."""
        if len(self._parts) == 1:
            return [0]
        centre, (lows, highs) = inertia_of([self._shape], 1.0).at.position, self._extent.bounds_by_part(np.eye(3))
        return np.linalg.norm((lows + highs) / 2 - centre, axis=1).argsort(kind="stable").tolist()

    def _on_top(self, facing: FloatArray) -> Grasp:
        """At the middle of a part that no other covers. The middle of a compound may be a hole."""
        lows, highs = self._extent.bounds_by_part(facing)
        spots = np.column_stack([(lows + highs)[:, :2] / 2, lows[:, 2]])
        is_over = ((lows[:, None] <= spots) & (spots <= highs[:, None]))[..., :2].all(axis=2)
        covers = (is_over & (lows[:, None, 2] < spots[:, 2] - _FLUSH)).T
        pose = np.eye(4)
        pose[:3, :3] = facing @ frame_about(self._axis).T
        pose[:3, 3] = facing @ next(spots[part] for part in self._nearest_the_centre() if not covers[part].any())
        return Grasp(trusted_pose(pose), -self._room * self._axis, None, None, spins=True)

    def _across(
        self, jaws: Jaws, facing: FloatArray, reach: float, part: int | None = None
    ) -> tuple[list[Grasp], float]:
        """Grasps across the middle of the object, or of one part, the narrowest first; and the least width there."""
        frames = rotation_about(facing[:, 2], _TURNS) @ facing
        lows, highs = self._extent.bounds_by_part(frames)
        middles, tips, pinched = self._pinched(jaws, lows, highs, reach, part)

        # The boxes round what is pinched at each turn: as they are, and with the jaws a step either way.
        low, high = _around_parts(lows[_AND_NEIGHBOURS], highs[_AND_NEIGHBOURS], pinched)
        (widths, *turned), low = (high - low)[..., 0], low[0]
        # Jaws that close on a corner turn the object, so only the narrowest ways across it are kept.
        is_steady = widths <= 1.01 * np.minimum(*turned)
        steady, grasps = np.flatnonzero(is_steady & pinched.any(axis=1)), []
        for index in steady[np.argsort(widths[steady].round(3), kind="stable")]:
            width, depth = widths[index], tips[index] - low[index, 2]
            if (shut := jaws.opening(width, depth)) is None:
                continue
            pose = np.eye(4)
            pose[:3, :3] = frames[index]
            pose[:3, 3] = frames[index] @ (low[index, 0] - shut[1], middles[index], tips[index])
            tool = trusted_pose(pose @ jaws.inverse_frame)
            if grasp := _around(jaws, tool, shut[1], shut[1] + width, depth, self._room):
                grasps.append(grasp)
        return grasps, float(widths.min(initial=np.inf, where=pinched.any(axis=1)))

    def _pinched(
        self, jaws: Jaws, lows: FloatArray, highs: FloatArray, reach: float, part: int | None
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        """For each turn of the jaws, the y and z of their tips, and which parts then lie between them."""
        low, high = (lows.min(axis=1), highs.max(axis=1)) if part is None else (lows[:, part], highs[:, part])
        middles = (low + high)[:, 1] / 2
        between = np.maximum(lows[..., 1] - middles[:, None], middles[:, None] - highs[..., 1]) <= jaws.breadth / 2
        between &= (lows[..., 0] <= high[:, :1] + self._room) & (low[:, :1] - self._room <= highs[..., 0])
        tops, bottoms = np.where(between, lows[..., 2], high[:, 2:]), np.where(between, highs[..., 2], low[:, 2:])
        top, heights = tops.min(axis=1), bottoms.max(axis=1) - tops.min(axis=1)
        tips = top + reach * np.minimum(heights - np.minimum(self._room, heights / 3), _DEEPEST * jaws.length)
        return middles, tips, between & (lows[..., 2] <= tips[:, None])

    def at(self, tool: Pose) -> Grasp | None:
        """With the tool at this pose; None if the object is not between the open jaws, or at the tip of the tool."""
        if (jaws := self._jaws) is None:
            lows, highs = (
                bound - tool.position @ tool.rotation for bound in self._extent.bounds_by_part(tool.rotation)
            )
            is_near = np.maximum(lows, -highs).max(axis=1).min() <= self._room
            return self.anywhere(tool) if is_near else None
        frame = tool @ trusted_pose(jaws.frame)
        lows, highs = (bound - frame.position @ frame.rotation for bound in self._extent.bounds_by_part(frame.rotation))
        reached = (lows[:, 2] < 0) & (highs[:, 2] > -jaws.length)
        if not (reached & (lows[:, 1] < 0) & (highs[:, 1] > 0)).any():
            return None
        low, high = _around_parts(lows, highs, reached & (np.maximum(lows, -highs)[:, 1] < jaws.breadth / 2))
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


def room_around(space: Space, name: str) -> float:
    return validator_of(space).margins.around(name, holding_links(space.robot, space.robot.tool)) + LIFT_ROOM


def _around(jaws: Jaws, tool: Pose, low: float, high: float, depth: float, room: float) -> Grasp | None:
    """For an object from `low` to `high` across the jaws: open by `room` on each side, or by as much as there is."""
    shut = jaws.opening(high - low, depth)
    for spare in (room, room / 2, room / 4):
        if shut and (wide := jaws.opening(high - low + 2 * spare, depth + spare)):
            shift = low - spare - wide[1]
            grasp = Grasp(tool, shift * jaws.frame[:3, 0], wide[0], shut[0], depth=float(depth))
            return grasp if abs(shift) < high - low + room else None
    return None


def _facing(direction: FloatArray, shape: Shape) -> FloatArray:
    """A rotation whose z is `direction`, and which is otherwise square to the shape."""
    own_axes = shape.at.rotation.T
    return frame_about(direction, own_axes[np.abs(own_axes @ direction).argmin()])


def _around_parts(lows: FloatArray, highs: FloatArray, chosen: BoolArray) -> tuple[FloatArray, FloatArray]:
    """The box around the boxes of the chosen parts."""
    where = chosen[..., None]
    return lows.min(axis=-2, initial=np.inf, where=where), highs.max(axis=-2, initial=-np.inf, where=where)


class Extent:
    def __init__(self, space: Space, name: str) -> None:
        parts = [outlines_of([part]) for part in parts_of(space.scene[name])]
        pieces = [piece for part in parts for piece in part]
        if not pieces:
            raise PlanningError(f"{name!r} is empty")
        self._points = np.concatenate([piece.points for piece in pieces])
        self._pads = np.concatenate([np.full(len(piece.points), piece.pad) for piece in pieces])
        self._firsts = np.cumsum([0, *(sum(len(piece.points) for piece in part) for part in parts[:-1])])

    def bounds(self, frames: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The least and greatest coordinates along the columns of a rotation, or of each of many."""
        lows, highs = self.bounds_by_part(frames)
        return lows.min(axis=-2), highs.max(axis=-2)

    def bounds_by_part(self, frames: FloatArray) -> tuple[FloatArray, FloatArray]:
        """As `bounds`, with a row for each part of a compound."""
        along, pads = self._points @ frames, self._pads[:, None]
        return np.minimum.reduceat(along - pads, self._firsts, -2), np.maximum.reduceat(along + pads, self._firsts, -2)
