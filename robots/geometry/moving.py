"""An obstacle whose course is known."""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from robots.arguments import explains_arguments
from robots.errors import ModelError
from robots.geometry.bounds import corners_of
from robots.geometry.compound import is_cloud
from robots.geometry.pose import IDENTITY, Placement, Pose, trusted_pose
from robots.geometry.shapes import Result, Shape, ShapeBackend, dispatch
from robots.values import FloatArray, assign, cached_property, numbers, positive, read_only, vector

Course: TypeAlias = ArrayLike | Mapping[float, Placement] | Iterable[tuple[float, Placement]]

# The columns of a leg of a course: when it begins, the pose then, and the velocities until the next, in the world.
BEGINS, POSITION, ROTATION, VELOCITY, SPIN, LEG_SIZE = 0, 1, 4, 13, 16, 19
# In seconds, and in m/s or rad/s. Beyond these, rounding would misplace an obstacle.
_LATEST, _FASTEST = 1e7, 1e4
_HALF_TURN = np.pi - 1e-6
# In metres or radians. A file rounds what it stores.
_SAME_POSE = 1e-4


@explains_arguments
class Moving(Shape):
    """An obstacle on a known course. Time zero is the start of the plan.

    `shape` and `at` are the obstacle as it stands at time zero. A motion among such obstacles is proven only at its own
    timing.

    Args:
        motion: A velocity in m/s, in the world, which the shape keeps for ever from where it stands. Or timed poses
            in the world, as pairs or a mapping of seconds to a `Pose` or a position. It goes straight from each to the
            next, and turns the short way, at even rates. It stands at the first until then, and stays at the last.
            The shape's own `at` must be left out, or be one of them.

    Examples:
        >>> part = cspace.Moving(cspace.Box((0.04, 0.04, 0.04), at=(0.5, -0.5, 0.02)), (0, 0.25, 0))
        >>> part.pose_at(2).position.tolist()
        [0.5, 0.0, 0.02]
        >>> gate = cspace.Moving(cspace.Box((0.4, 0.02, 0.4)), {1: (0.5, 0, 0.2), 3: (0.5, 0, 1.2)})
        >>> gate.after(2).at.position.tolist()
        [0.5, 0.0, 0.7]
    """

    shape: Shape
    # A velocity, or pairs of a time and a pose.
    motion: FloatArray | tuple[tuple[float, Pose], ...]
    # A row for each leg. The first begins at time zero, and the last has no end.
    _legs: FloatArray
    _has_course = True

    def __init_subclass__(cls) -> None:
        raise TypeError("Moving cannot be subclassed: a course is proven from its velocity or its timed poses alone")

    def __init__(self, shape: Shape, motion: Course) -> None:
        if not isinstance(shape, Shape) or isinstance(shape, Moving) or is_cloud(shape):
            raise ModelError(
                f"Moving takes a solid shape, such as a Box, a Mesh or a Compound, not a {type(shape).__name__}"
            )
        given: Any = list(motion.items()) if isinstance(motion, Mapping) else motion
        given = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
        if not given:
            raise ModelError(f"motion must be a velocity, or one or more timed poses, not {reprlib.repr(motion)}")
        if all(isinstance(item, Real) for item in given):
            velocity = vector(given, 3, "a velocity")
            self._set(shape, velocity, _leg(0.0, shape.at, velocity, np.zeros(3))[None])
        else:
            poses = _timed_poses(shape, given)
            self._set(shape, poses, _legs_through(poses))
            _require_on_course(shape, [self.at, *(pose for _, pose in poses)])
        if not (fastest := np.abs(self._legs[:, VELOCITY:]).max()) <= _FASTEST:
            raise ModelError(f"the course moves at {fastest:g} m/s or rad/s; give it in metres and seconds")

    def _set(self, shape: Shape, motion: Any, legs: FloatArray, since: float = 0.0) -> Self:
        """With the clock of the legs put back by `since`."""
        legs = legs[max(int(legs[:, BEGINS].searchsorted(since, "right")) - 1, 0) :].copy()
        at = trusted_pose(_frames(legs, np.array([since]))[0])
        legs[:, BEGINS] -= since
        legs[0, :VELOCITY] = 0.0, *at.position, *at.rotation.ravel()
        content: list[Any] = [shape.content_digest.hex(), legs + 0.0]
        self._define(at, "Moving", content, shape=shape.moved(at), motion=motion, _legs=read_only(legs))
        return self

    def pose_at(self, t: ArrayLike) -> Pose:
        """Where it is `t` seconds after time zero. Several times give a stack of poses."""
        times = numbers(t, "t")
        if times.ndim > 1 or not ((times >= 0) & (times < np.inf)).all():
            raise ModelError(f"t must be one or more times, in seconds from zero on, not {reprlib.repr(t)}")
        frames = _frames(self._legs, np.atleast_1d(times))
        return trusted_pose(frames if times.ndim else frames[0])

    def after(self, seconds: float) -> Moving:
        """The same obstacle, for a plan that starts so many seconds later."""
        if not (seconds := positive(seconds, "seconds", or_zero=True)):
            return self
        motion = self.motion
        if isinstance(motion, tuple):
            motion = tuple((t - seconds, pose) for t, pose in motion)
        twin = object.__new__(Moving)._set(self.shape, motion, self._legs, seconds)
        assign(twin, _corners=self._corners, _radius=self._radius)
        return twin

    def moved(self, to: Placement) -> Self:
        """Starting from another pose. A velocity stays as it is, and timed poses move along."""
        shape = self.shape.moved(to)
        if not isinstance(self.motion, tuple):
            return type(self)(shape, self.motion)
        shift = shape.at @ self.at.inverse()
        return type(self)(shape, [(t, shift @ pose) for t, pose in self.motion])

    @cached_property
    def _corners(self) -> FloatArray:
        return corners_of([self.shape.moved(IDENTITY)])

    @cached_property
    def _radius(self) -> float:
        return float(np.linalg.norm(self._corners, axis=1).max())

    def _dispatch(self, backend: ShapeBackend[Result]) -> Result:
        return dispatch(self.shape, backend)

    def __repr__(self) -> str:
        is_timed = isinstance(self.motion, tuple)
        motion = f"<{len(self.motion)} timed poses>" if is_timed else tuple(np.asarray(self.motion).tolist())
        return f"Moving({self.shape}, {motion})"


def legs_of(obstacle: Moving) -> FloatArray:
    return obstacle._legs


def own_corners(shape: Shape) -> FloatArray:
    """Of a box round it, in its own frame."""
    return shape._corners if isinstance(shape, Moving) else corners_of([shape.moved(IDENTITY)])


def radius_of(obstacle: Moving) -> float:
    """No point of it is further from its own origin."""
    return obstacle._radius


def through_poses(shape: Shape, times: FloatArray, poses: Pose) -> Moving:
    """As with timed poses, from time zero on; but quickly, unchecked, and for a cloud too."""
    legs, spans = np.zeros((len(times), LEG_SIZE)), np.diff(times)[:, None]
    legs[:, :VELOCITY] = np.column_stack([times, poses.position, poses.rotation.reshape(-1, 9)])
    legs[:-1, VELOCITY:SPIN] = np.diff(poses.position, axis=0) / spans
    legs[:-1, SPIN:] = (poses[1:] @ poses[:-1].inverse()).rotvec / spans
    return object.__new__(Moving)._set(shape, (), legs)


def rounded_frames(obstacle: Moving, times: FloatArray, sag: float) -> FloatArray:
    """On a cubic through its timed poses, which keeps any corner that it cannot round within `sag` metres."""
    legs = obstacle._legs
    frames = _frames(legs, times)
    if len(legs) < 3:
        return frames
    spans, steps = np.diff(legs[:, BEGINS]), np.diff(legs[:-1, VELOCITY:SPIN], axis=0)
    # For each leg, how the cubic's velocity differs from the leg's own, at its start and at its end.
    share, slopes = (spans[:-1] / (spans[:-1] + spans[1:]))[:, None], np.zeros((2, len(legs), 3))
    slopes[0, 1:-1], slopes[1, :-2] = (share - 1) * steps, share * steps
    strays = np.linalg.norm(slopes[:, :-1], axis=2) * spans / 4
    is_smooth = (np.maximum(strays[0, 1:], strays[1, :-1]) <= sag)[:, None]
    slopes[0, 1:-1] *= is_smooth
    slopes[1, :-2] *= is_smooth
    rows = legs[1:, BEGINS].searchsorted(times, "right")
    spent = (times - legs[rows, BEGINS])[:, None]
    done = spent / np.append(spans, np.inf)[rows, None]
    frames[:, :3, 3] += spent * (1 - done) * ((1 - done) * slopes[0, rows] - done * slopes[1, rows])
    return frames


def delay_between(first: Moving, later: Moving) -> float | None:
    """The seconds for which `later` is `first.after` them, if it is, and if its course tells."""
    if isinstance(first.motion, tuple):
        seconds = first.motion[-1][0] - float(later._legs[-1, BEGINS])
    elif square := float(first.motion @ first.motion):
        seconds = float((later.at.position - first.at.position) @ first.motion) / square
    else:
        return None
    if seconds < 0 or not later._legs[:, VELOCITY:].any():
        return None
    return seconds if np.abs(first.pose_at(seconds).matrix - later.at.matrix).max() < _SAME_POSE else None


def at_time_zero(shape: Shape) -> Shape:
    return shape.shape if isinstance(shape, Moving) else shape


def _timed_poses(shape: Shape, given: list[Any]) -> tuple[tuple[float, Pose], ...]:
    poses = list[tuple[float, Pose]]()
    for number, item in enumerate(given):
        if not (isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], Real)) or item[1] is None:
            raise ModelError(
                f"motion must be a velocity, or pairs of seconds and a pose, but item {number} is {reprlib.repr(item)}"
            )
        if not abs(t := float(item[0])) <= _LATEST:
            raise ModelError(f"timed pose {number} is at {t:g} s; times count from the plan's start, in seconds")
        if poses and t <= poses[-1][0]:
            raise ModelError(
                f"the timed poses are out of order: pose {number} is at {t:g} s, after one at {poses[-1][0]:g} s; "
                "give each a later time than the one before it"
            )
        poses.append((t, shape.moved(item[1]).at))
    return tuple(poses)


def _require_on_course(shape: Shape, poses: list[Pose]) -> None:
    """An `at` that is none of the poses was meant as an offset from them, or as a start, and would be lost."""
    own = shape.at
    misses = np.abs(np.array([pose.matrix[:3] for pose in poses]) - own.matrix[:3])
    misses[..., 3] *= own.position.any()
    misses[..., :3] *= not np.array_equal(own.rotation, IDENTITY.rotation)
    if misses.max(axis=(1, 2)).min() < _SAME_POSE:
        return
    raise ModelError(
        f"timed poses say where the shape's own frame is in the world, so its at={own} would be lost; leave that out, "
        "or make it the first pose. For a shape that is offset from the frame, as a door is from its hinge, put it "
        "in a Compound"
    )


def _leg(begins: float, pose: Pose, velocity: FloatArray, spin: FloatArray) -> FloatArray:
    return np.concatenate([[begins], pose.position, pose.rotation.ravel(), velocity, spin])


def _legs_through(poses: tuple[tuple[float, Pose], ...]) -> FloatArray:
    still = np.zeros(3)
    legs = [_leg(0.0, poses[0][1], still, still)] if poses[0][0] > 0 else []
    for (begins, first), (ends, second) in itertools.pairwise(poses):
        turn = still if np.array_equal(first.rotation, second.rotation) else (second @ first.inverse()).rotvec
        if np.linalg.norm(turn) > _HALF_TURN:
            raise ModelError(
                f"the poses at {begins:g} s and {ends:g} s are half a turn apart, which could be either way round; "
                "put a pose between them"
            )
        legs.append(_leg(begins, first, (second.position - first.position) / (ends - begins), turn / (ends - begins)))
    return np.array([*legs, _leg(*poses[-1], still, still)])


def _frames(legs: FloatArray, times: FloatArray) -> FloatArray:
    rows = legs[legs[1:, BEGINS].searchsorted(times, "right")]
    spent, frames = (times - rows[:, BEGINS])[:, None], np.zeros((len(times), 4, 4))
    frames[:, :3, 3], frames[:, 3, 3] = rows[:, POSITION:ROTATION] + rows[:, VELOCITY:SPIN] * spent, 1.0
    frames[:, :3, :3] = rows[:, ROTATION:VELOCITY].reshape(-1, 3, 3)
    if rows[:, SPIN:].any():
        from scipy.spatial.transform import Rotation

        frames[:, :3, :3] = Rotation.from_rotvec(rows[:, SPIN:] * spent).as_matrix() @ frames[:, :3, :3]
    return frames
