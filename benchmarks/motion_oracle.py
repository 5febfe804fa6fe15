"""Holding a trajectory against its robot's limits with scipy, which the library does not use for that."""

import numpy as np
from scipy.interpolate import PPoly

import robots

_INSTANTS = 200


def limit_faults(robot: robots.Robot, trajectory: robots.Trajectory, noise: float) -> list[str]:
    """`noise` is how far a start that this motion comes from was past a limit."""
    if not trajectory.duration:
        return []
    curve = PPoly(trajectory.coefficients.transpose(1, 0, 2)[::-1].copy(), trajectory.times.copy())
    knots, spans = trajectory.times, np.diff(trajectory.times)
    t = np.concatenate([np.linspace(0, trajectory.duration, _INSTANTS), knots, knots[:-1] + spans / 2])
    faults = []
    # A recovery may begin far outside, and go no further; the cubics through samples may overshoot a little.
    exempt = np.any([(t >= e.start) & (t <= e.end) for e in trajectory.proof.exemptions] or [t < 0], axis=0)
    excess = np.maximum(robot.lower - curve(t), curve(t) - robot.upper)
    allowed = np.maximum(noise, np.outer(exempt, excess[0].clip(0))) + (1e-8 if trajectory.limited else 7e-4)
    if (excess > allowed).any():
        faults.append(f"a joint is {excess.max():.3g} past its limit")
    limits = robot.max_velocity, robot.max_acceleration, robot.max_jerk
    for order, limit in enumerate(limits[: len(trajectory.limited)], start=1):
        if (fraction := (np.abs(curve(t, order)) / limit).max()) > 1 + 1e-8:
            faults.append(f"derivative {order} reaches {fraction:.9f} of its limit")
    for order in range(max(len(trajectory.limited), 1)):
        powers = curve.derivative(order).c
        ends = np.polyval(powers, spans[:, None])
        following = np.vstack([powers[-1, 1:], trajectory.end * (order == 0)])
        if (jump := np.abs(ends - following).max()) > (2e-6 * limits[order - 1].max() if order else 2e-7):
            faults.append(f"derivative {order} jumps by {jump:.3g}")
    if not trajectory.limited:
        # Samples promise nothing between themselves, so their rates are judged over a longer time.
        step = max(0.1, spans.max())
        q = curve(np.arange(0, trajectory.duration, step))
        for order, limit in enumerate(limits[:2], start=1):
            if (np.abs(np.diff(q, order, axis=0)) > 1.05 * limit * step**order + 2**order * 2e-3).any():
                faults.append(f"the samples pass the limit on derivative {order}")
    return faults
