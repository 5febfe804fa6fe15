"""Checking any trajectory against a space and its robot's limits."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cspace.curves import first_collision
from cspace.errors import SpaceError
from cspace.explaining import describe_contacts
from cspace.space import Space
from robots import polynomials
from robots.configuration import LARGEST_VALUE, LIMIT_NOISE, limit_violations
from robots.errors import listed
from robots.model import Robot
from robots.trajectory import MEETING_GAP, MOST_DEGREE, RATES, Trajectory
from robots.values import Array

# A limit may be passed by this share, for rounding; and by more where the numbers come from a table of samples.
_ROUNDING, _SAMPLE_ROUNDING = 1e-9, 1e-3
# A rate that changes by this share of its limit from one piece to the next has jumped.
_JUMP = 1e-6
_CLEARANCE_SAMPLES = 400

Fault = tuple[float, str]


@dataclass(frozen=True)
class Verdict:
    """It is true if the trajectory passed. `trajectory` then carries its proof, and otherwise none.

    - `violation` and `time` tell of the first thing that is wrong.
    - `clearance` is the least distance to the scene that dense samples found, in metres.
    - `shares` gives, for "velocity", "acceleration" and "jerk", the greatest share of each joint's limit that is used.
    """

    trajectory: Trajectory
    violation: str | None
    time: float | None
    clearance: float
    shares: dict[str, Array]

    def __bool__(self) -> bool:
        return self.violation is None


def verify(space: Space, trajectory: Trajectory) -> Verdict:
    """Sweep the whole curve, and hold it against every limit that the robot has.

    Jerk counts only if the trajectory claims to limit it. For one that was drawn through samples, the rates are
    those between the samples, since the curve between them is a guess.
    """
    robot = space.robot
    trajectory = in_joint_order(robot, trajectory)._with(proof=None)
    used = _rates_between_samples(trajectory) if not trajectory.limited else _exact_rates(robot, trajectory)
    limits = robot.max_velocity, robot.max_acceleration, robot.max_jerk
    with np.errstate(invalid="ignore"):
        shares = {
            rate: np.where(np.isinf(limit), 0.0, peak / limit)
            for rate, peak, limit in zip(RATES, used, limits, strict=True)
        }
    faults = [*_jumps(trajectory), *_out_of_range(robot, trajectory)]
    sound_until = min(faults)[0] if faults else math.inf
    for rate in RATES[: max(2, len(trajectory.limited))]:
        faults += _too_fast(trajectory, rate, shares[rate])
    ends = np.array([trajectory.start, trajectory.end])
    space = space._relieved_at(ends)
    faults += _collisions(space, trajectory, sound_until)
    time, violation = min(faults) if faults else (None, None)
    result = trajectory if faults else trajectory._with(proof=space._proof)
    worst = {rate: share.max(axis=0) for rate, share in shares.items()}
    return Verdict(result, violation, time, _least_clearance(space, trajectory), worst)


def in_joint_order(robot: Robot, trajectory: Trajectory) -> Trajectory:
    if not isinstance(trajectory, Trajectory):
        raise SpaceError("verify needs a Trajectory; Trajectory.from_samples makes one from another tool's points")
    if sorted(trajectory.joint_names) != sorted(robot.joint_names):
        raise SpaceError(f"the trajectory moves {listed(trajectory.joint_names)}, not {listed(robot.joint_names)}")
    hull = polynomials.control_points(trajectory.coefficients, np.diff(trajectory.times))
    if hull.shape[1] > MOST_DEGREE + 1 or not (np.abs(hull) < LARGEST_VALUE).all():
        raise SpaceError(f"a trajectory's degree must be at most {MOST_DEGREE}, and its values below a million")
    order = [trajectory.joint_names.index(name) for name in robot.joint_names]
    return trajectory._with(
        joint_names=robot.joint_names, coefficients=trajectory.coefficients[..., order], end=trajectory.end[order]
    )


def _steps(trajectory: Trajectory, order: int) -> Array:
    """How much a derivative changes at once at the end of each piece. After the last, the arm is at rest."""
    rates = polynomials.derivative(trajectory.coefficients, order)
    after = np.vstack([rates[1:, 0], trajectory.end * (order == 0)])
    return np.abs(after - polynomials.evaluate(rates, np.diff(trajectory.times)))


def _exact_rates(robot: Robot, trajectory: Trajectory) -> list[Array]:
    spans = np.diff(trajectory.times)
    rates = [polynomials.peaks(trajectory.coefficients, spans, order) for order in (1, 2, 3)]
    for order, limit in ((1, robot.max_velocity), (2, robot.max_acceleration)):
        rates[order][_steps(trajectory, order) > _JUMP * np.where(np.isinf(limit), 1.0, limit)] = math.inf
    return rates


def _rates_between_samples(trajectory: Trajectory) -> list[Array]:
    """Divided differences. Any smooth curve through the samples reaches these somewhere."""
    t, values = trajectory.times, np.vstack([trajectory.coefficients[:, 0], trajectory.end])
    rates = []
    for order in (1, 2, 3):
        values = order * np.diff(values, axis=0) / np.maximum(t[order:] - t[:-order], 1e-300)[:, None]
        rates.append(np.pad(np.abs(values), ((0, len(t) - 1 - len(values)), (0, 0))))
    if trajectory.coefficients.shape[1] > 2:
        rates[0] = np.maximum(rates[0], np.abs(trajectory.coefficients[:, 1]))
    return rates


def _jumps(trajectory: Trajectory) -> list[Fault]:
    steps = _steps(trajectory, 0)
    return [
        (
            float(trajectory.times[piece + 1]),
            f"joint {trajectory.joint_names[joint]!r} jumps by {steps[piece, joint]:.3g}",
        )
        for piece, joint in np.argwhere(steps > MEETING_GAP)[:1]
    ]


def _too_fast(trajectory: Trajectory, rate: str, shares: Array) -> list[Fault]:
    faults = []
    for piece, joint in np.argwhere(shares > 1 + (_ROUNDING if trajectory.limited else _SAMPLE_ROUNDING))[:1]:
        name, share = trajectory.joint_names[joint], shares[piece, joint]
        if math.isinf(share):
            faults.append(
                (float(trajectory.times[piece + 1]), f"the {RATES[RATES.index(rate) - 1]} of joint {name!r} jumps")
            )
        else:
            faults.append((float(trajectory.times[piece]), f"joint {name!r} reaches {share:.1%} of its {rate} limit"))
    return faults


def _out_of_range(robot: Robot, trajectory: Trajectory) -> list[Fault]:
    spans, start = np.diff(trajectory.times), trajectory.start
    slack = _ROUNDING if trajectory.limited else LIMIT_NOISE / 10
    # The start's noise is forgiven, as long as the joint goes no further out.
    lower = np.clip(start, robot.lower - LIMIT_NOISE + slack, robot.lower) - slack
    upper = np.clip(start, robot.upper, robot.upper + LIMIT_NOISE - slack) + slack
    highest, lowest = (sign * polynomials.highest(sign * trajectory.coefficients, spans) for sign in (1, -1))
    faults = []
    for piece in np.flatnonzero(((highest > upper) | (lowest < lower)).any(axis=1))[:1]:
        t = trajectory.times[piece] + np.linspace(0, spans[piece], 1000)
        q = trajectory.at(t)
        furthest = np.where(
            highest[piece] > upper,
            highest[piece],
            np.where(lowest[piece] < lower, lowest[piece], np.clip(start, robot.lower, robot.upper)),
        )
        faults.append(
            (float(t[((q > upper) | (q < lower)).any(axis=1).argmax()]), "; ".join(limit_violations(robot, furthest)))
        )
    return faults


def _collisions(space: Space, trajectory: Trajectory, until: float) -> list[Fault]:
    if until <= 0:
        return []
    time = 0.0 if not space.is_free(trajectory.start) else None
    if time is None:
        time = first_collision(space, trajectory._until(until))
    return [] if time is None else [(time, describe_contacts(space, trajectory.at(time)))]


def _least_clearance(space: Space, trajectory: Trajectory) -> float:
    t = np.linspace(0, trajectory.duration, _CLEARANCE_SAMPLES)
    coarse = space.clearance(trajectory.at(t))
    around = t[coarse.argmin()] + np.linspace(-t[1], t[1], 33)
    return float(space.clearance(trajectory.at(around)).min())
