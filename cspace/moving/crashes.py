"""Where a known course cannot be true, as it takes one obstacle through another."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cspace.moving.traffic import Traffic
from cspace.space import Space, changed, validator_of
from cspace.validation.penetration import RESTING_DEPTH
from cspace.validation.violations import Violation
from robots.geometry.moving import BEGINS, SPIN, Moving, at_time_zero, legs_of, own_corners, through_poses
from robots.geometry.pose import Pose, trusted_pose
from robots.geometry.shapes import Shape
from robots.model.robot import joint_space_of
from robots.values import FloatArray

# In radians. What turns is followed on chords, each of which is 0.1 mm off at 3 m from the axis.
_TURN = 0.016
# In seconds: a sweep that gets no further than this is stuck.
_STUCK = 1e-4
# What starts inside a solid is looked at so many times, to see whether it has come out.
_LOOKS = 64
_PAIR = "one obstacle", "another obstacle"
# Along the axes first, and up before all, as that is how most things rest.
_WAYS_OUT = np.array(sorted(itertools.product((0, 1, -1), repeat=3), key=np.count_nonzero)[1:], float)
_WAYS_OUT /= np.linalg.norm(_WAYS_OUT, axis=1, keepdims=True)


class Since(NamedTuple):
    """What stands still and what moves, from `t` until the next."""

    t: float
    traffic: Traffic


class _Stay(NamedTuple):
    shape: Shape
    begin: float
    end: float


def first_crash(history: Sequence[Since], name: str, until: float) -> Violation | None:
    """When that obstacle and another first run into each other, deeper than a resting object may sit."""
    stays, traffic, found = _stays(history, until), history[-1].traffic, list[Violation]()
    for other, theirs in stays.items():
        if other == name or any(one.traffic.allows(name, other) for one in history):
            continue
        for own, their in itertools.product(stays.get(name, ()), theirs):
            begin, end = max(own.begin, their.begin), min(own.end, their.end)
            t = first_overlap(traffic.still, own.shape, their.shape, begin, end, may_emerge=begin == own.begin)
            if t is not None:
                mover, hit = (name, other) if isinstance(own.shape, Moving) else (other, name)
                message = f"the course of {mover!r} runs into {hit!r} at {t:.2f} s"
                found.append(Violation("collision", message, link=mover, obstacle=hit, time=t))
    return min(found, key=lambda violation: violation.time, default=None)


def _stays(history: Sequence[Since], until: float) -> dict[str, list[_Stay]]:
    stays = dict[str, list[_Stay]]()
    for (begin, traffic), end in zip(history, [*(one.t for one in history[1:]), until], strict=True):
        for name, shape in itertools.chain(traffic.still.scene.items(), traffic.moving.items()):
            own = stays.setdefault(name, [])
            goes_on = own and own[-1].end == begin and (own[-1].shape is shape or own[-1].shape == shape)
            own.append(_Stay(shape, own.pop().begin if goes_on else begin, min(end, until)))
    return stays


def first_overlap(
    space: Space, own: Shape, other: Shape, begin: float, end: float, *, may_emerge: bool = False
) -> float | None:
    """The first time at which two shapes that move against each other are deeper than `RESTING_DEPTH`.

    If `own` `may_emerge` from the other, as from a machine, that counts only once it has. `space` lends its arm.
    """
    if end <= begin or _go_together(own, other):
        return None
    times = _knots((own, other), begin, end)
    ours, theirs = (one.pose_at(times) if isinstance(one, Moving) else one.at for one in (own, other))
    relative = theirs.inverse() @ ours
    near = np.flatnonzero(_may_overlap(own_corners(own), relative, own_corners(other)))
    if not len(near):
        return None
    # The arm holds one still, and the other moves as that sees it.
    rows, q = slice(near[0], near[-1] + 2), joint_space_of(space.robot).middle
    anchor = Pose(validator_of(space).checker.compiled.origin) @ _turn_of(ours)
    alone = changed(
        space, scene={_PAIR[0]: at_time_zero(own).moved(anchor)}, held={}, allow=(), constraints=(), torque=None
    )
    course = through_poses(at_time_zero(other), times[rows] - times[near[0]], anchor @ relative[rows].inverse())
    traffic = Traffic(alone.attach(_PAIR[0], q), {_PAIR[1]: course}, ())
    t = _first_stuck(traffic, q, float(np.ptp(times[rows])), may_emerge and not near[0])
    return None if t is None else float(times[near[0]]) + t


def _first_stuck(traffic: Traffic, q: FloatArray, seconds: float, may_emerge: bool) -> float | None:
    """Two things that stay apart when one is shifted are never deeper in each other than that shift."""
    t = 0.0
    while t < seconds:
        latest, standing = t, traffic.standing(q, seconds - t)
        for shift in RESTING_DEPTH * _WAYS_OUT:
            if (touch := traffic.first_touch(standing, t, _PAIR, shift)) is None:
                return None
            latest = max(latest, touch)
        if latest - t > _STUCK:
            t, may_emerge = latest, False
        elif may_emerge:
            t += seconds / _LOOKS
        else:
            return t
    return None


def _go_together(*shapes: Shape) -> bool:
    a, b = (one.motion if isinstance(one, Moving) else np.zeros(3) for one in shapes)
    return not (isinstance(a, tuple) or isinstance(b, tuple)) and np.array_equal(a, b)


def _knots(shapes: Sequence[Shape], begin: float, end: float) -> FloatArray:
    """Between two of these times, each shape goes straight and hardly turns."""
    courses = [legs_of(one) for one in shapes if isinstance(one, Moving)]
    times = np.unique(np.concatenate([[begin, end], *(legs[:, BEGINS] for legs in courses)]).clip(begin, end))
    if not any(legs[:, SPIN:].any() for legs in courses):
        return times
    spins = sum(
        np.linalg.norm(legs[legs[1:, BEGINS].searchsorted(times[:-1], "right"), SPIN:], axis=1) for legs in courses
    )
    counts = np.append(0, np.cumsum(np.floor(spins * np.diff(times) / _TURN) + 1))
    return np.interp(np.arange(counts[-1] + 1), counts, times)


def _may_overlap(corners: FloatArray, poses: Pose, box: FloatArray) -> FloatArray:
    """For each step from one of the poses to the next, whether the corners get that deep into the box."""
    placed = corners @ poses.rotation.swapaxes(1, 2) + poses.position[:, None]
    low, high = placed.min(axis=1), placed.max(axis=1)
    low, high = np.minimum(low[:-1], low[1:]), np.maximum(high[:-1], high[1:])
    return np.minimum(high - box.min(axis=0), box.max(axis=0) - low).min(axis=1) > RESTING_DEPTH


def _turn_of(poses: Pose) -> Pose:
    """Of the first."""
    frame = poses.matrix.reshape(-1, 4, 4)[0].copy()
    frame[:3, 3] = 0.0
    return trusted_pose(frame)
