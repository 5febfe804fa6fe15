"""Trajectories as ROS 2's JointTrajectory.

A controller joins the points by lines, cubics or quintics, according to the fields that they carry. So each knot is a
point, and a rate is sent only if it is continuous. The controller's curve is then fitted here, and checked.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from robots.errors import DriverError, ModelError, ModelWarning, listed, unknown
from robots.model.limits import RATES
from robots.trajectory import polynomials
from robots.trajectory.curve import MAX_DEVIATION, Curve
from robots.trajectory.editing import rescaled
from robots.trajectory.rates import jumps
from robots.values import FloatArray, IntArray

_NANOSECONDS = 10**9
# Points are at least this far apart, in seconds; and a regular one gives way to a knot within this part of a period.
_MIN_SPACING, _NEAR_A_KNOT = 1e-6, 0.1
_CONTINUOUS = 1e-6
# The controller's curve may pass a limit by this fraction. Up to the second, the motion is slowed to bring it within.
_TOLERANCE, _MAX_SLOWING = 1e-3, 0.05
_DEVIATION_SAMPLES = (0.25, 0.5, 0.75)
_DENSER = (1, 3, 9)
# A shorter motion is below the resolution of the times, and goes nowhere.
_MIN_DURATION = 1e-4


def ros_message(trajectory: Curve, rate: float, joints: Sequence[str] | None) -> dict[str, Any]:
    # All joints are fitted, so that the messages for several controllers are slowed alike.
    columns = _columns(trajectory, trajectory.joint_names if joints is None else joints)
    allowed, fields = _allowed_rates(trajectory), _field_count(trajectory)
    for attempt in range(2):
        stamps, states = _points(trajectory, rate, fields)
        excess = _checked_excess(trajectory, stamps / _NANOSECONDS, states, allowed[:fields], rate)
        if excess <= 1 + _TOLERANCE:
            break
        if attempt or excess > 1 + _MAX_SLOWING:
            # The cubics through samples may pass a limit that the samples keep, and no rate changes that.
            advice = (
                "raise the rate" if trajectory.limited else f"slow it with scaled({math.floor(100 / excess) / 100})"
            )
            raise ModelError(f"at {rate:g} Hz, a controller's spline would pass the limits; {advice}")
        trajectory = rescaled(trajectory, 1 / excess)
    points = [
        dict.fromkeys(("positions", "velocities", "accelerations", "effort"), ())
        | dict(zip(("positions", "velocities", "accelerations"), state, strict=False))
        for state in states[..., columns].tolist()
    ]
    return {
        "header": {"stamp": {"sec": 0, "nanosec": 0}, "frame_id": ""},
        "joint_names": [trajectory.joint_names[column] for column in columns],
        "points": [
            {name: list(values) for name, values in point.items()}
            | {"time_from_start": {"sec": stamp // _NANOSECONDS, "nanosec": stamp % _NANOSECONDS}}
            for point, stamp in zip(points, stamps.tolist(), strict=True)
        ],
    }


def controller_points(trajectory: Curve, rate: float) -> tuple[IntArray, FloatArray]:
    """For a driver, which must keep the trajectory's own clock: more points are taken where `ros_message` would slow.

    Times are in nanoseconds, and states are shaped (point, field, joint).
    """
    allowed, fields = _allowed_rates(trajectory), _field_count(trajectory)
    if trajectory.duration < _MIN_DURATION:
        return np.zeros(1, np.int64), trajectory.end[None, None]
    for denser in _DENSER:
        stamps, states = _points(trajectory, rate * denser, fields)
        with suppress(ModelError):
            if _checked_excess(trajectory, stamps / _NANOSECONDS, states, allowed[:fields], rate) <= 1 + _TOLERANCE:
                return stamps, states
    raise DriverError(
        "the controller's spline through this trajectory would leave it, or pass its limits; "
        "slow it with scaled(0.9), or raise the driver's rate"
    )


def _columns(trajectory: Curve, joints: Sequence[str]) -> list[int]:
    names = trajectory.joint_names
    chosen = list(joints) if isinstance(joints, Iterable) and not isinstance(joints, str) else [joints]
    for name in chosen:
        if not isinstance(name, str) or name not in names:
            raise ModelError(f"joints names an {unknown('joint', name, names)}. For a group, pass robot.groups[NAME]")
    if not chosen or len(set(chosen)) < len(chosen):
        raise ModelError(f"joints must name one or more of {listed(names)}, each once")
    points = polynomials.control_points(trajectory.coefficients, np.diff(trajectory.times))
    travel = np.ptp(points.reshape(-1, len(names)), axis=0)
    if moving := [name for name, far in zip(names, travel > MAX_DEVIATION, strict=True) if far and name not in chosen]:
        message = (
            f"joints {listed(moving)} move too, but are left out of the message; "
            "the arm keeps to the trajectory, and to any proof, only if they are played on the same clock"
        )
        warnings.warn(message, ModelWarning, stacklevel=4)
    return [names.index(str(name)) for name in chosen]


def _allowed_rates(trajectory: Curve) -> FloatArray:
    """The limits on speed and acceleration that it was proven within, or else its own peaks."""
    if trajectory._limits is not None:
        return trajectory._limits[2:4]
    spans = np.diff(trajectory.times)
    peaks = np.array([polynomials.peaks(trajectory.coefficients, spans, order).max(axis=0) for order in (1, 2)])
    return np.maximum(peaks, _CONTINUOUS)


def _field_count(trajectory: Curve) -> int:
    """How many of position, velocity and acceleration to send."""
    if trajectory.limited:
        return 3 if trajectory.limited == RATES else len(trajectory.limited)
    smooth = trajectory.coefficients.shape[1] > 2 and jumps(trajectory, 1)[:-1].max(initial=0.0) <= _CONTINUOUS
    return 2 if smooth else 1


def _points(trajectory: Curve, rate: float, fields: int) -> tuple[IntArray, FloatArray]:
    """Times in nanoseconds, and states shaped (point, field, joint)."""
    ticks, knots = trajectory._positions(rate)[0], trajectory.times
    after = knots.searchsorted(ticks).clip(1, len(knots) - 1)
    ticks = ticks[np.minimum(ticks - knots[after - 1], knots[after] - ticks) > _NEAR_A_KNOT / rate]
    stamps = np.unique(np.rint(np.concatenate([knots[:-1], ticks]) * _NANOSECONDS).astype(np.int64))
    last, spacing = math.ceil(trajectory.duration * _NANOSECONDS - 1e-3), _MIN_SPACING * _NANOSECONDS
    kept = (np.diff(stamps, prepend=-np.inf) >= spacing) & ((stamps <= last - spacing) | (stamps == 0))
    stamps = np.union1d(stamps[kept], last)
    times = np.append(stamps[:-1] / _NANOSECONDS, trajectory.duration)
    states = np.stack([trajectory.at(times, order) for order in range(fields)], axis=1)
    if fields > 1 and not trajectory.limited:
        # Samples may end in motion.
        states[-1, 1] = trajectory._final()[0]
    return stamps, states


def _checked_excess(
    trajectory: Curve, times: FloatArray, states: FloatArray, allowed: FloatArray, rate: float
) -> float:
    """How many times too fast the controller's curve is for the limits. It raises if that curve strays."""
    if len(times) == 1:
        return 0.0
    spans = np.diff(times)
    spline = _hermite(spans, states)
    between = [times[:-1] + fraction * spans for fraction in _DEVIATION_SAMPLES]
    deviations = np.max(
        [np.abs(polynomials.evaluate(spline, t - times[:-1]) - trajectory.at(t)) for t in between], axis=(0, 1)
    )
    if deviations.max() > MAX_DEVIATION:
        raise ModelError(
            f"at {rate:g} Hz, a controller's spline would take joint {trajectory.joint_names[deviations.argmax()]!r} "
            f"{deviations.max():.2g} off the trajectory, and the most allowed is {MAX_DEVIATION:g}; raise the rate"
        )
    return max(
        float((polynomials.peaks(spline, spans, order) / limits).max()) ** (1 / order)
        for order, limits in enumerate(allowed, start=1)
    )


def _hermite(spans: FloatArray, states: FloatArray) -> FloatArray:
    """For each span, the polynomial of least degree that has the states at both of its ends."""
    fields = states.shape[1]
    orders, powers = np.arange(fields), np.arange(2 * fields)
    at_end = np.array([[math.perm(power, order) for power in powers] for order in orders], np.float64)
    conditions = np.vstack([at_end * np.eye(fields, 2 * fields), at_end])
    scales = spans[:, None, None] ** orders[:, None]
    ends = np.concatenate([states[:-1] * scales, states[1:] * scales], axis=1)
    # Measured from each span's start, so that short spans lose no precision.
    ends[:, [0, fields]] -= states[:-1, :1]
    spline = polynomials.stretched(np.linalg.inv(conditions) @ ends, 1 / spans)
    spline[:, 0] = states[:-1, 0]
    return spline
