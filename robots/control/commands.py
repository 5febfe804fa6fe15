"""Whether a trajectory may be sent to a driver as one command a tick."""

import math

import numpy as np

from robots.digests import DIGEST_VERSION
from robots.drivers.driver import Driver
from robots.errors import Cause, DriverError, listed
from robots.model.configuration import LIMIT_NOISE
from robots.model.earlier_versions import had_dynamics
from robots.model.robot import has_dynamics, joint_space_of
from robots.trajectory import polynomials
from robots.trajectory.curve import MAX_DEVIATION
from robots.trajectory.editing import is_proven_for, is_timed
from robots.trajectory.proof import digest_version_of
from robots.trajectory.rates import jumps, velocity_jumps
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

_ROUNDING = 1e-3
# How far past a limit a curve with no proof may go, as the cubics through samples do.
_OVERSHOOT = 1e-4
_MIN_CORNER = 1e-6


def usable_acceleration(driver: Driver) -> FloatArray:
    """The robot's limits, or less if at this rate the line between two commands would then stray too far."""
    return np.minimum(driver.robot.max_acceleration, _max_acceleration(driver.rate))


def _max_acceleration(rate: float) -> float:
    # A curve leaves its chord of h seconds by at most a h^2 / 8.
    return 8 * MAX_DEVIATION * rate**2


def corners(trajectory: Trajectory) -> list[float]:
    """The times at which the velocity of a linear profile jumps. A command falls on each, so that none is cut."""
    if len(trajectory.limited) != 1:
        return []
    return trajectory.times[1:-1][jumps(trajectory, 1)[:-1].max(axis=1, initial=0.0) > _MIN_CORNER].tolist()


def check_playable(trajectory: Trajectory, driver: Driver, unproven: bool, velocity: FloatArray | float = 0.0) -> None:
    """For an arm that has this velocity."""
    robot = driver.robot
    if not isinstance(trajectory, Trajectory):
        raise DriverError(f"a motion needs a Trajectory, not a {type(trajectory).__name__}")
    if trajectory.joint_names != robot.joint_names:
        raise DriverError(f"the trajectory moves {listed(trajectory.joint_names)}, not {listed(robot.joint_names)}")
    driver._check_joints_moved(trajectory)
    proven = is_proven_for(trajectory, robot)
    if not (driver.simulated or unproven or proven):
        raise DriverError("the trajectory has no proof for this robot; plan or verify it, or pass unproven=True")
    if (
        is_timed(trajectory)
        and len(trajectory.limited) > 1
        and velocity_jumps(trajectory, robot.max_velocity)[-1].any()
    ):
        raise DriverError("this part of a pick ends at the pace of its object, and not at rest; play the whole pick")
    loadings = trajectory.proof.loadings if trajectory.proof and not unproven else ()
    # A simulator plays what was planned for any robot, unless a torque was asked for.
    kept = {loading.dynamics for loading in loadings if proven or not loading.dynamics.is_default}
    version = digest_version_of(trajectory.proof) if trajectory.proof else DIGEST_VERSION
    if not all(has_dynamics(robot, dynamics) or had_dynamics(robot, dynamics, version) for dynamics in kept):
        raise DriverError(
            "the trajectory's torque was proven for other masses, or higher effort limits, than the driver's robot "
            "has; connect the robot that it was planned for, or plan or verify it for this one"
        )
    # A guard's trajectory is checked within a tick, so what its proof has settled is not done again.
    limits = trajectory._limits if proven and len(trajectory.limited) >= 2 else None
    settled = limits is not None and (limits[2:4] <= joint_space_of(robot).limits[2:4]).all()
    if not (settled and np.abs(trajectory.at(0, 1) - velocity).max() <= _MIN_CORNER):
        _check_limits(trajectory, driver, velocity, proven)
    if not (settled and (robot.max_acceleration <= _max_acceleration(driver.rate)).all()):
        _check_deviation(trajectory, driver.rate)


def _check_limits(trajectory: Trajectory, driver: Driver, velocity: FloatArray | float, proven: bool) -> None:
    robot, rate, (t, q) = driver.robot, driver.rate, trajectory._positions(driver.rate)
    # A start that is past a limit may come back in, but go no further out.
    beyond = np.maximum(np.minimum(robot.lower, q[0]) - q, q - np.maximum(robot.upper, q[0]))
    steps, rounding = np.diff(q, axis=0) * rate, trajectory._rounding.total
    changes = np.diff(
        steps, axis=0, prepend=np.broadcast_to(velocity, (1, q.shape[1])), append=np.zeros((1, q.shape[1]))
    )
    excesses = {
        "position": beyond - (LIMIT_NOISE if proven else _OVERSHOOT + rounding),
        "velocity": np.abs(steps) - robot.max_velocity * (1 + _ROUNDING) - 2 * rounding * rate,
    }
    if trajectory.limited != ("velocity",):
        allowed = robot.max_acceleration * (1 + _ROUNDING) + 4 * rounding * rate**2 * proven
        excesses["acceleration"] = np.abs(changes) * rate - allowed
    for quantity, excess in excesses.items():
        for tick, joint in np.argwhere(~(excess <= 0))[:1]:
            name = robot.joint_names[joint]
            raise DriverError(
                f"at {t[tick]:.2f} s, the trajectory passes the {quantity} limit of {name!r}",
                cause=Cause("refused", joint=name),
            )


def _check_deviation(trajectory: Trajectory, rate: float) -> None:
    if trajectory.limited:
        deviations = polynomials.peaks(trajectory.coefficients, np.diff(trajectory.times), 2).max(axis=0) / (
            8 * rate**2
        )
    else:
        # Samples may turn at any knot, so their curve is held against the commands themselves.
        t, q = trajectory._positions(rate)
        between = np.concatenate([trajectory.times, t + 0.5 / rate])
        chords = np.column_stack([np.interp(between, t, column) for column in q.T])
        deviations = np.abs(trajectory.at(between) - chords).max(axis=0)
    if (excess := deviations.max() / MAX_DEVIATION) > 1 + _ROUNDING:
        speed = math.floor(100 / (math.sqrt(excess) if trajectory.limited else excess)) / 100
        name, worst = trajectory.joint_names[deviations.argmax()], float(deviations.max())
        raise DriverError(
            f"at {rate:g} Hz, the line between two commands would take joint {name!r} {worst:.2g} off the trajectory, "
            f"and the most allowed is {MAX_DEVIATION:g}; raise the driver's rate, or play trajectory.scaled({speed:g})",
            cause=Cause("refused", joint=name, value=worst, limit=MAX_DEVIATION),
        )
