"""Jerk-limited motions that do not stop at corners."""

import numpy as np

from planners.timing.limits import Limits
from planners.timing.profiles import PROFILES
from robots.model.limits import RATES
from robots.trajectory import polynomials
from robots.trajectory.trajectory import Trajectory, from_pieces
from robots.values import FloatArray


def direct(start: FloatArray, end: FloatArray, limits: Limits) -> Trajectory:
    """Each joint on its own S-curve, slowed to end with the slowest. No motion between the two is faster."""
    moving = np.flatnonzero(np.abs(end - start) > 1e-30)
    steps = (end - start)[moving]
    durations, fractions = PROFILES["jerk_limited"].phases(*(limits.rates[:, moving] / np.abs(steps)))
    knots = np.column_stack([np.zeros(len(moving)), durations.cumsum(axis=1)])
    duration = knots[:, -1].max()
    speeds = knots[:, -1] / duration
    knots = np.minimum(knots / speeds[:, None], duration)
    times = np.union1d(knots[:, :-1], duration)
    coefficients = np.zeros((len(times) - 1, 4, len(start)))
    coefficients[:, 0] = start
    for joint, step, own_knots, phases, speed in zip(moving, steps, knots, fractions, speeds, strict=True):
        phase = np.searchsorted(own_knots[:-1], times[:-1], side="right") - 1
        slowed = polynomials.stretched(phases[phase, :, None], np.array([speed]))
        coefficients[:, :, joint] += step * polynomials.shifted(slowed, times[:-1] - own_knots[phase])[..., 0]
    return from_pieces(limits.joint_names, times, coefficients, end, RATES)


def averaged(parabolas: Trajectory, limits: Limits) -> Trajectory:
    """The running mean of a trajectory, over the shortest of a few windows that brings its jerk within the limits.

    A mean keeps every bound on position, speed and acceleration, and turns each step in acceleration into a ramp.
    """
    for factor in (0.5, 0.75, 1.0):
        window = factor * longest_window(parabolas, limits)
        times = np.union1d(parabolas.times, parabolas.times + window)
        spans, middles = np.diff(times), (times[1:] + times[:-1]) / 2
        changes = (
            (parabolas.at(t, order) - parabolas.at(t - window, order)) / (window * divisor)
            for t, order, divisor in ((times[:-1], 0, 1), (times[:-1], 1, 2), (middles, 2, 6))
        )
        coefficients = np.stack([np.zeros((len(spans), len(parabolas.end))), *changes], axis=1)
        if (6 * np.abs(coefficients[:, 3]) <= limits.jerk).all():
            break
    advances = polynomials.evaluate(coefficients, spans)
    coefficients[1:, 0] = advances[:-1].cumsum(axis=0)
    coefficients[:, 0] += parabolas.start
    return from_pieces(limits.joint_names, times, coefficients, parabolas.end, RATES)


def longest_window(parabolas: Trajectory, limits: Limits) -> float:
    """A window that always does: one in which a joint can swing from its greatest acceleration to the opposite."""
    accelerations = 2 * np.abs(parabolas.coefficients[:, 2]).max(axis=0)
    # A very short window would lose precision in the differences.
    return max(float((2 * accelerations / limits.jerk).max()) * (1 + 1e-9), 2e-4)
