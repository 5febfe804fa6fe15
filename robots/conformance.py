"""What every driver must do. Call `check_driver` from your own tests.

It moves each joint by a little, so give it an emulator, or an arm with room around it.
"""

import time
from collections.abc import Callable

import numpy as np

from robots.arguments import explains_arguments
from robots.control.execution import execute
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.model.robot import Robot, joint_space_of
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray

__all__ = ["check_driver"]

_TRAVEL, _SECONDS = 0.08, 0.6


@explains_arguments
def check_driver(open_driver: Callable[[], Driver]) -> None:
    """Raise AssertionError at the first rule that is broken. `open_driver` connects anew each time.

    A driver that is `read_only` must refuse to move, where any other must move.

    Examples:
        >>> robots.conformance.check_driver(lambda: robots.connect("sim", two_links))
    """
    with open_driver() as driver:
        _check_reading(driver)
        if not driver.simulated:
            _expect_refusal(open_driver, "a second driver must be refused the same device", "busy")
        if driver.read_only:
            _check_refusing_to_move(driver)
        else:
            _check_moving(driver)
        end = driver.read().q
    driver.close()
    for call in (driver.read, driver.hold, lambda: driver.command(end)):
        _expect_refusal(call, "a closed driver must refuse every call", "refused")
    with open_driver() as again:
        stayed = np.abs(again.read().q - end).max() <= again.tracking_tolerance
        _expect(again.simulated or bool(stayed), "closing and connecting must not move the arm")


def _expect(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def _expect_refusal(call: Callable[[], object], rule: str, kind: str) -> None:
    try:
        call()
    except DriverError as error:
        _expect(error.kind == kind, f"{rule}, with a DriverError of kind {kind!r}")
    else:
        raise AssertionError(rule)


def _check_reading(driver: Driver) -> None:
    first = driver.read()
    values = first.q.copy()
    _expect(
        first.q.shape == driver.robot.lower.shape and bool(np.isfinite(first.q).all()),
        "read must give a finite value for each joint",
    )
    _expect(first.stopped is None, "the arm must not be stopped")
    _expect(first.effort is None or first.effort.shape == values.shape, "effort must have a value for each joint")
    if first.wrench is not None:
        _expect(first.wrench.shape == (6,), "a wrench must have six numbers")
        driver.wrench_offset = (offset := driver.wrench_offset) + 100.0
        lowered, driver.wrench_offset = driver.read().wrench, offset
        _expect(lowered is not None and bool((lowered < first.wrench - 50).all()), "read must subtract wrench_offset")
    first.q[:] = np.nan
    time.sleep(max(0.05, 2 / driver.rate))
    second = driver.read()
    _expect(second.stamp > first.stamp, "the stamp must rise even while the arm is still")
    _expect(bool(np.abs(second.q - values).max() < 0.01), "connecting must not move the arm, and states must be copies")


def _nearby(robot: Robot, start: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A target, and each joint's scale. Each joint goes its own distance, so that two which are swapped show."""
    scale = np.where(np.array(robot.units) == "m", 0.1, 1.0)
    return start + _TRAVEL * scale * np.linspace(0.5, 1, len(start)) * np.where(
        start > joint_space_of(robot).middle, -1, 1
    ), scale


def _check_refusing_to_move(driver: Driver) -> None:
    start = driver.read().q
    target, scale = _nearby(driver.robot, start)
    for call in (lambda: driver.command(target), driver.hold):
        _expect_refusal(call, "a read-only driver must refuse command and hold", "refused")
    time.sleep(driver.most_lag)
    _expect(bool((np.abs(driver.read().q - start) < 0.005 * scale).all()), "a refused command must not move the arm")


def _check_moving(driver: Driver) -> None:
    robot, start = driver.robot, driver.read().q
    target, scale = _nearby(robot, start)
    motion = Trajectory.from_samples(robot.joint_names, [0, _SECONDS], [start, target], np.zeros((2, len(start))))
    report = execute(motion, driver, unproven=True)
    for _ in range(int(driver.most_lag * driver.rate)):
        driver.command(motion.end)
        time.sleep(1 / driver.rate)
    arrived = driver.read().q
    _expect(
        report.completed and bool((np.abs(arrived - motion.end) < 0.005 * scale).all()),
        "each joint must reach its target",
    )
    driver.hold()
    time.sleep(0.05)
    _expect(bool((np.abs(driver.read().q - arrived) < 0.005 * scale).all()), "hold must keep the arm where it is")
