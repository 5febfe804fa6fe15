"""What a detour keeps of the motion that it replaces: its stops and its pace."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from robots.model.robot import Robot, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.efforts import by_loading, peaks_by_loading, torque_asked
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

_SAMPLES = 200
# A motion is taken to be held to a tool speed if, for this part of its time, the tool is near its peak speed while
# every joint has speed and acceleration to spare.
_PLATEAU, _NEAR_PEAK, _SPARE = 0.25, 0.98, 0.9


@dataclass(frozen=True)
class Stop:
    """A pose to come to rest at, for `pause` seconds. The motion that is playing is done with it at `departure`."""

    q: FloatArray
    pause: float
    departure: float = math.inf


def stops_of(trajectory: Trajectory) -> tuple[Stop, ...]:
    """Its named waypoints, its pauses and its end."""
    times, still = trajectory.times, np.abs(trajectory.coefficients[:, 1:]).sum(axis=(1, 2)) == 0
    marks = {int(np.abs(times - time).argmin()) for _, time in trajectory.marks}
    stops, done = [], -1
    for knot in sorted({*marks, *np.flatnonzero(still).tolist(), len(still)}):
        if knot > done:
            done = knot + int(np.append(still[knot:], False).argmin())
            stops.append(Stop(trajectory.at(times[knot]), float(times[done] - times[knot]), float(times[done])))
    return tuple(stops)


def delayed(stops: tuple[Stop, ...], delay: float) -> tuple[Stop, ...]:
    return tuple(replace(stop, departure=stop.departure + delay) for stop in stops)


@dataclass(frozen=True)
class Pace:
    """The fraction of full speed that a motion was slowed to, and the tool speed and torque that it was held to."""

    fraction: float = 1.0
    max_tool_speed: float = math.inf
    torque: float | None = None


def pace_of(robot: Robot, trajectory: Trajectory) -> Pace:
    loadings, torque = trajectory.proof.loadings if trajectory.proof else (), torque_asked(trajectory.proof)
    if not trajectory.coefficients[:, 1:].any():
        return Pace(torque=torque)
    spans, limits = np.diff(trajectory.times), list(enumerate(joint_space_of(robot).limits[2:4], start=1))
    peaks = [(polynomials.peaks(trajectory.coefficients, spans, n) / limit).max() ** (1 / n) for n, limit in limits]
    peaks += [p.slowing.max() ** 0.5 for _, p in peaks_by_loading(loadings, trajectory.times, trajectory.coefficients)]
    fraction = min(max(*peaks, 1e-6), 1.0)
    t = np.linspace(0, trajectory.duration, _SAMPLES)
    used = np.max([(np.abs(trajectory.at(t, n)) / limit).max(axis=1) ** (1 / n) for n, limit in limits], axis=0)
    for dynamics, own in by_loading(loadings, t):
        q, qd, qdd = (trajectory.at(t[own], order) for order in range(3))
        used[own] = np.maximum(
            used[own], fraction * (np.abs(dynamics.efforts(q, qd, qdd)) / dynamics.limits).max(axis=1)
        )
    speeds = tool_speeds(robot, trajectory)
    held = (speeds > _NEAR_PEAK * speeds.max()) & (used < _SPARE * fraction)
    capped = held.sum() > _PLATEAU * np.count_nonzero(used) and speeds.max() > 1e-6
    return Pace(float(fraction), float(speeds.max()) if capped else math.inf, torque)


def tool_speeds(robot: Robot, trajectory: Trajectory) -> FloatArray:
    t = np.linspace(0, trajectory.duration, _SAMPLES)
    return np.linalg.norm(robot.jacobian(trajectory.at(t))[:, :3] @ trajectory.at(t, 1)[..., None], axis=(1, 2))
