"""Constraints on the pose of one frame in another."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cspace.collision.regions import Region
from cspace.constraints.anchors import NamedFrame, anchor_of
from cspace.constraints.conditions import AXES, ORIGIN, Condition, Specification, X, Y, Z, within_angle, within_distance
from cspace.errors import SpaceError
from cspace.held import Held
from robots.arguments import explains_arguments
from robots.digests import Record
from robots.geometry.pose import Placement, Pose, as_pose
from robots.geometry.shapes import Shape
from robots.model.kinematics import Anchor
from robots.model.robot import Robot
from robots.values import FloatArray, assign, numbers, positive, unit_vector, vector

# The least that a region may reach from its middle, in metres and radians. Rounding takes up to a half of it.
_LEAST_REACH, _LEAST_ANGLE = 2.5e-4, 1e-3
# A coordinate that is given as one number is kept to this many metres.
_PLANE = 1e-3
# Two hands keep their grasp to this many metres. Each of two axes keeps to this angle, so the whole turn is under 0.01.
_GRASP_REACH, _GRASP_ANGLE = 1e-3, 0.007
_INSET = 0.005


@explains_arguments
class PoseRegion(Specification):
    """A link, by default the tool, stays in a region of poses about `at`. What is not given is free.

    Args:
        at: The region's own frame, in `frame`.
        x: The range of the link's origin along that axis of the region, in metres; one end may be infinite. One number
            stands for a plane, kept to 1 mm.
        y: Likewise.
        z: Likewise.
        tilt: The greatest angle between the link's z axis and the region's, in radians.
        yaw: The most that the link's x axis may turn from the region's about the region's z, under a quarter turn.
        link: A link or a held object.
        frame: A link, a held object, an obstacle or a `Pose`. By default it is the world.

    Examples:
        >>> level = space.with_constraint(cspace.PoseRegion(z=(0.2, np.inf)))
        >>> level.is_free(start)
        True
    """

    at: Pose
    ranges: dict[str, tuple[float, float]]
    tilt: float | None
    yaw: float | None
    link: str | None
    frame: NamedFrame

    def __init__(
        self,
        at: Placement = None,
        *,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        z: ArrayLike | None = None,
        tilt: float | None = None,
        yaw: float | None = None,
        link: str | None = None,
        frame: NamedFrame = None,
    ) -> None:
        ranges = {name: _range(name, given) for name, given in zip("xyz", (x, y, z), strict=True) if given is not None}
        if not ranges and tilt is None and yaw is None:
            raise SpaceError("a PoseRegion needs at least one of x, y, z, tilt and yaw")
        tilt = None if tilt is None else _angle(tilt, "tilt", math.pi)
        yaw = None if yaw is None else _angle(yaw, "yaw", math.pi / 2)
        assign(self, at=as_pose(at), ranges=ranges, tilt=tilt, yaw=yaw, link=_name(link), frame=_frame(frame))

    @property
    def _record(self) -> Record:
        return _record(self, at=self.at, **self.ranges, tilt=self.tilt, yaw=self.yaw, link=self.link, frame=self.frame)

    def _conditions(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> list[Condition]:
        name = self.link or robot.tool
        link, base = (anchor_of(one, robot, scene, held) for one in (name, self.frame))
        frame, found = Anchor(base.link, base.offset @ self.at), []
        for axis, (low, high) in self.ranges.items():
            along, words = AXES["xyz".index(axis)], (repr(name), f"is outside its region along {axis}")
            if math.isfinite(high - low):
                found.append(
                    within_distance(link, frame, along[None], along * (low + high) / 2, (high - low) / 2, words)
                )
            else:
                inward, edge = (along, low) if math.isfinite(low) else (-along, high)
                region = Region(link, frame, ORIGIN, True, AXES[:0], along=inward, centre=along * edge, inset=_INSET)
                found.append(Condition(region, *words, math.inf))
        if self.tilt:
            found.append(within_angle(link, frame, Z, Z, self.tilt, (repr(name), "is tilted out of its region")))
        if self.yaw:
            found.append(
                within_angle(link, frame, X, X, self.yaw, (repr(name), "is turned out of its region"), Y[None])
            )
        return found

    def __repr__(self) -> str:
        fields = {axis: (round(low, 6), round(high, 6)) for axis, (low, high) in self.ranges.items()}
        return _call(self, **fields, tilt=self.tilt, yaw=self.yaw, link=self.link, frame=self.frame)


@explains_arguments
class LookAt(Specification):
    """An axis of a link, by default the tool's z, points at a target. Nothing checks that the view is clear.

    Args:
        target: A position in `frame`, in metres.
        angle: How far off the axis the target may be, in radians, under a quarter turn.
        axis: In the link's own frame, from its origin.
        link: A link or a held object.
        frame: A link, a held object, an obstacle or a `Pose`. By default it is the world.

    Examples:
        >>> space.with_constraint(cspace.LookAt((0.3, 0, 0), angle=0.2)).is_free(start)
        True
    """

    target: FloatArray
    angle: float
    axis: FloatArray
    link: str | None
    frame: NamedFrame

    def __init__(
        self,
        target: ArrayLike = (0.0, 0.0, 0.0),
        *,
        angle: float = 0.02,
        axis: ArrayLike = (0.0, 0.0, 1.0),
        link: str | None = None,
        frame: NamedFrame = None,
    ) -> None:
        assign(self, target=vector(target, 3, "target"), angle=_angle(angle, "angle", math.pi / 2))
        assign(self, axis=unit_vector(axis, "axis"), link=_name(link), frame=_frame(frame))

    @property
    def _record(self) -> Record:
        return _record(self, target=self.target, angle=self.angle, axis=self.axis, link=self.link, frame=self.frame)

    def _conditions(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> list[Condition]:
        name = self.link or robot.tool
        eye, base = (anchor_of(one, robot, scene, held) for one in (name, self.frame))
        target = Anchor(base.link, base.offset @ Pose(self.target))
        return [within_angle(target, eye, None, self.axis, self.angle, (repr(name), "is looking off its target"))]

    def __repr__(self) -> str:
        return _call(
            self, target=tuple(self.target.round(6).tolist()), angle=self.angle, link=self.link, frame=self.frame
        )


class SharedGrasp(Specification):
    """`hand` stays at the pose `at` in the link that carries the object `name`."""

    name: str
    hand: str
    at: Pose

    def __init__(self, name: str, hand: str, at: Pose) -> None:
        assign(self, name=name, hand=hand, at=at)

    @property
    def _record(self) -> Record:
        return _record(self, name=self.name, hand=self.hand, at=self.at)

    def _conditions(self, robot: Robot, scene: Mapping[str, Shape], held: Mapping[str, Held]) -> list[Condition]:
        hand, grasp = Anchor(self.hand), Anchor(held[self.name].link, self.at)
        moved, turned = ((repr(self.hand), f"is {how} its grasp on {self.name!r}") for how in ("off", "turned from"))
        return [
            within_distance(hand, grasp, AXES, np.zeros(3), _GRASP_REACH, moved),
            within_angle(hand, grasp, Z, Z, _GRASP_ANGLE, turned),
            within_angle(hand, grasp, X, X, _GRASP_ANGLE, turned, Y[None]),
        ]

    def __repr__(self) -> str:
        return f"the grasp of {self.hand!r} on {self.name!r}"


def grasps_in(held: Mapping[str, Held]) -> list[SharedGrasp]:
    """They follow from what is held, so no space has an object in two hands without them."""
    return [
        SharedGrasp(name, hand, load.shape.at @ shape.at.inverse())
        for name, load in held.items()
        for hand, shape in load.others
    ]


def shared_in(constraint: object) -> str | None:
    """The object's name, if the constraint is a grasp."""
    return grasp.name if isinstance(grasp := getattr(constraint, "specification", None), SharedGrasp) else None


def _range(name: str, given: ArrayLike) -> tuple[float, float]:
    values = numbers(given, name, SpaceError)
    if values.shape in ((), (2,)):
        low, high = (values if values.shape else values + np.array([-_PLANE, _PLANE])).tolist()
        if high - low >= 2 * _LEAST_REACH * (1 - 1e-9) and (math.isfinite(low) or math.isfinite(high)):
            return low, high
    raise SpaceError(
        f"{name} must be a number, or a lowest and a highest that are at least {2 * _LEAST_REACH:g} m apart and not "
        f"both infinite, not {given!r}"
    )


def _angle(given: float, name: str, most: float) -> float:
    if not _LEAST_ANGLE <= (angle := positive(given, name, SpaceError)) < most:
        raise SpaceError(f"{name} must be from {_LEAST_ANGLE:g} to under {most:.4g} radians, not {given!r}")
    return angle


def _name(link: str | None) -> str | None:
    if not isinstance(link, str | None):
        raise SpaceError(f"link must be the name of a link or a held object, not a {type(link).__name__}")
    return link


def _frame(frame: NamedFrame) -> NamedFrame:
    return frame if isinstance(frame, str | None) else as_pose(frame)


def _record(constraint: Specification, **fields: Any) -> Record:
    arrays = {name: value.matrix if isinstance(value, Pose) else value for name, value in fields.items()}
    plain = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in arrays.items()}
    return Record(type(constraint).__name__, plain)


def _call(constraint: Specification, **fields: Any) -> str:
    given = ", ".join(f"{name}={value!r}" for name, value in fields.items() if value is not None)
    return f"{type(constraint).__name__}({given})"
