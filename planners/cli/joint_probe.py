"""Measuring an arm's link, and one joint's lag and backlash."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from cspace.space import Space, validator_of
from cspace.validation.explanations import explain_pose, pose_along
from cspace.validation.reliefs import with_reliefs
from planners.timing.limits import Limits
from planners.timing.polyline import along_edges
from planners.timing.profiles import PROFILES
from robots.control.controlling import controlling
from robots.control.loop import Clock, ticks
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.model.robot import joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

# In radians; a sliding joint takes them by its weight.
LARGEST_STEP = 0.02
SPEEDS = (0.025, 0.05, 0.1)
_MAX_DRIFT = 0.005
# A step that goes on the same way has no slack to take up, so it must cover this fraction.
_MIN_PROGRESS = 0.25
_SETTLE_SECONDS = 0.4


class ProbeRefusedError(DriverError):
    """One joint cannot be measured."""


def measure_link(driver: Driver, readings: int, clock: Clock, timer: Clock) -> dict[str, Any]:
    """It only reads. `timer` times the calls."""
    latencies, stamps, poses = [], [], []
    for _ in zip(range(readings), ticks(driver.rate, clock), strict=False):
        began = timer.monotonic()
        try:
            state = driver.read()
        except (DriverError, OSError, RuntimeError):
            continue
        if np.isfinite(state.q).all():
            latencies.append(timer.monotonic() - began)
            stamps.append(state.stamp)
            poses.append(state.q)
    if not latencies:
        raise DriverError(
            f"none of {readings} readings gave usable joint values; check the cables and the power", "link"
        )
    median, p99 = np.percentile(latencies, [50, 99]).tolist()
    return {
        "readings": readings,
        "lost": readings - len(latencies),
        "repeated": int((np.diff(stamps) <= 0).sum()),
        "latency_median": median,
        "latency_p99": p99,
        "latency_max": max(latencies),
        "drift": dict(zip(driver.robot.joint_names, np.ptp(poses, axis=0).tolist(), strict=True)),
    }


def check_at_rest(driver: Driver, link: dict[str, Any]) -> None:
    for (name, drift), weight, unit in zip(
        link["drift"].items(), joint_space_of(driver.robot).weights, driver.robot.units, strict=True
    ):
        if drift * weight > _MAX_DRIFT:
            raise DriverError(f"joint {name!r} drifted by {drift:.4f} {unit} with no command; nothing was moved")


@dataclass
class JointProbe:
    """Steps to each side of the present pose and back, at each speed."""

    driver: Driver
    space: Space
    joint: int
    clock: Clock

    def measure(self, step: float) -> list[dict[str, float]]:
        driver, weight = self.driver, float(joint_space_of(self.driver.robot).weights[self.joint])
        with controlling(
            driver, self.clock, tolerance=max(driver.tracking_tolerance, 2 * LARGEST_STEP)
        ) as self._control:
            self._base = self._target = self._control.q.copy()
            self._step = np.eye(len(self._base))[self.joint] * step / weight
            self._prove()
            self._control.begin("diagnosis")
            return [self._cycle(speed / weight) for speed in SPEEDS]

    def _prove(self) -> None:
        line = np.array([self._base - self._step, self._base, self._base + self._step])
        space = with_reliefs(self.space, self._base, line[::2])
        if (block := validator_of(space).first_block_on(line)) is not None:
            raise ProbeRefusedError(
                f"there is no room for the steps: {explain_pose(space, pose_along(line, block.position))}"
            )

    def _cycle(self, speed: float) -> dict[str, float]:
        step = float(self._step[self.joint])
        self._go(1, speed)
        from_above = self._go(0, speed)[1][-1]
        commanded, measured = self._go(-1, speed)
        travel = from_above - measured[-1]
        if travel < _MIN_PROGRESS * step:
            raise ProbeRefusedError(
                f"it moved {travel:.4f} of the {step:.4f} that it was asked to, so it may be blocked"
            )
        from_below = self._go(0, speed)[1][-1]
        # The area between two rising curves of height 1 is the mean time by which one trails the other.
        behind = (self._base[self.joint] - commanded) / step - (from_above - measured) / travel
        return {
            "speed": speed,
            "lag": float(behind.sum()) / self.driver.rate,
            "backlash": float(from_above - from_below),
        }

    def _go(self, side: int, speed: float) -> tuple[FloatArray, FloatArray]:
        """The joint's commands, and the reading that followed each."""
        robot, control, goal = self.driver.robot, self._control, self._base + side * self._step
        rates = np.minimum(
            [robot.max_velocity, robot.max_acceleration, robot.max_jerk], [[speed], [10 * speed], [np.inf]]
        )
        move = along_edges(np.array([self._target, goal]), Limits(robot.joint_names, rates), PROFILES["trapezoid"])
        targets = move.at(np.arange(0, move.duration + _SETTLE_SECONDS, 1 / self.driver.rate))
        readings: list[float] = []
        for target, _ in zip([*targets, goal], control.ticks(), strict=False):
            if control.must_stop():
                self._brake(move.braking(min(max(len(readings) - 1, 0) / self.driver.rate, move.duration), rates[1]))
            readings.append(control.read()[self.joint])
            drift = (
                np.abs(control.q - self._base) * joint_space_of(robot).weights
                - np.abs(self._step) * joint_space_of(robot).weights
            )
            if drift.max() > 2 * _MAX_DRIFT:
                name = robot.joint_names[drift.argmax()]
                raise DriverError(
                    f"joint {name!r} drifted {drift.max():.4f} rad from its place; the arm is held", "tracking"
                )
            control.command(target)
        self._target = goal
        return targets[:, self.joint], np.array(readings[1:])

    def _brake(self, stop: Trajectory) -> NoReturn:
        for target, _ in zip(stop.sample(self.driver.rate)[1], self._control.ticks(), strict=False):
            self._control.read()
            self._control.command(target)
        raise DriverError("the steps were stopped")
