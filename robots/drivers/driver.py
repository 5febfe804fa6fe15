"""What every driver does, and how one is found."""

import importlib
import inspect
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any, Self

import numpy as np

from robots.arguments import explains_arguments
from robots.control.loop import Clock, Flag
from robots.control.signals import watch_termination
from robots.control.tracking.commanded_path import CommandedPath
from robots.drivers.lease import take_lease
from robots.drivers.reconnecting import Reconnection
from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import DriverError, listed, unknown
from robots.geometry.moving import Moving
from robots.model.robot import Robot
from robots.trajectory.trajectory import Trajectory
from robots.values import FloatArray, cached_property, positive

_TARE_READINGS = 10


@dataclass(frozen=True)
class State:
    """Measured joint values.

    `stamp` is the device's clock, or a count of its replies: it rises only with a new measurement. `stopped` says
    why, if the arm has stopped itself. `speed_scaling` is the fraction of full speed that the device allows just now,
    as a pendant's slider sets it.

    `effort` is what each joint's motor exerts, with NaN where that is not measured. `wrench` is what the surroundings
    exert on the tool: a force, and a torque about the tool's origin, in the world's axes. Each is None if the device
    does not measure it.

    Efforts and the wrench are in N·m and N.

    Examples:
        >>> robots.State(np.zeros(6), stamp=1).speed_scaling
        1.0
    """

    q: FloatArray
    stamp: float
    stopped: str | None = None
    speed_scaling: float = 1.0
    effort: FloatArray | None = None
    wrench: FloatArray | None = None


@explains_arguments
class Driver(ABC):
    """A connection to one arm. It only moves numbers: all safety is in `robots.execute`.

    A subclass sets `robot`, implements `read`, `command` and `hold`, and registers what it opens with `on_close`.

    `rate` is in Hz, `tracking_tolerance` in radians, and the lags and `hand_over_lead` in seconds.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     driver.command(driver.read().q)
        ...     driver.hold()
    """

    robot: Robot
    # Commands a second.
    rate: float = 100.0
    # How far a joint may be from its path, in radians, and for how many seconds it may trail its commands.
    tracking_tolerance: float = 0.05
    most_lag: float = 0.3
    # The seconds by which it usually trails them. Force control is tuned to this.
    usual_lag: float = 0.1
    # For a driver that implements `hand_over`: the seconds that a trajectory needs to reach its controller.
    hand_over_lead: float | None = None
    # Whether it implements `command_effort`.
    takes_efforts: bool = False
    # What `read` subtracts from the measured wrench. `tare` sets it.
    wrench_offset: FloatArray | float = 0.0
    # The clock that the arm moves by, if that is not the wall's. Loops use it unless they are given another.
    device_clock: Clock | None = None
    # A simulator needs no proof, and no one is asked before it moves.
    simulated: bool = False
    # A leader that is moved by hand refuses `command` and `hold`.
    read_only: bool = False
    # The network ports of the device at its `host=`, for `cspace diagnose --trace`.
    ports: tuple[int, ...] = ()
    closed: bool = False
    # Whether the arm trails by `usual_lag` at any speed, which a motion among moving obstacles needs.
    _lags_evenly: bool = True
    # Set from the call of `reconnect` until one succeeds. No motion starts meanwhile.
    _reconnection: Reconnection | None = None

    @abstractmethod
    def read(self) -> State: ...

    @abstractmethod
    def command(self, q: FloatArray) -> None:
        """Go to these joint values by the next tick."""

    @abstractmethod
    def hold(self) -> None:
        """Stay where the arm is, with torque on. A gripper keeps its target, so that it drops nothing."""

    def _read_at(self, tool: str) -> State:
        """As `read`, with the wrench on this tool, if it is measured."""
        state = self.read()
        return state if tool == self.robot.tool else replace(state, wrench=None)

    def hand_over(self, trajectory: Trajectory, delay: float) -> None:
        """Have the arm's controller play this, in place of any other, beginning `delay` seconds after this call.

        `execute` calls it in place of `command`, if `hand_over_lead` is set: several times a second, with the next
        stretch of the motion and a stop. The controller must join it from the state that it last commanded, not the
        measured one. If it can no longer begin in time, this sends nothing and raises an error of kind "late".
        """
        raise DriverError(f"{type(self).__name__} takes one command at a time, and not trajectories")

    def supervise(self, q: FloatArray) -> bool:
        """Called on each tick after `hand_over`, with the pose that is due. True if the controller is still at work.

        It raises if the controller has given up, and commands any joints that the controller does not have.
        """
        return False

    def _expect_time_zero(self, waited: float, courses: Mapping[str, Moving]) -> None:  # noqa: B027
        """The next command begins a motion among moving obstacles, which has `waited` so many seconds for its start.

        A simulation runs its own on to time zero, which is that of the `courses` if any are known.
        """

    def _check_joints_moved(self, trajectory: Trajectory) -> None:  # noqa: B027
        """Before a motion begins, a driver that cannot command all of its joints refuses one that moves the others."""

    def _before_loop(self, margin: float | None) -> None:  # noqa: B027
        """Before a loop's first command. If it plays a trajectory, `margin` is how far a link may stray, or zero."""

    def _set_masses(self, whole: Robot, dynamics: Dynamics, prefix: str) -> None:  # noqa: B027
        """After `_before_loop`, if the masses are known. They are of `whole`, in which our names have the prefix."""

    def _obstruction(self) -> str:
        """What has lately been in the arm's way, if the driver can tell, in words that go on from a fault's own."""
        return ""

    def _is_motion_done(self) -> bool:
        """Asked once the arm has settled at a trajectory's end."""
        return True

    def command_effort(self, effort: FloatArray) -> None:
        """Stop holding a position, and exert these efforts beyond what carries the arm's own weight."""
        raise DriverError(f"{type(self).__name__} cannot take efforts")

    def jaws_busy(self) -> bool:
        """Whether a gripper that sets its own pace is still on its way. `grip` waits for that."""
        return False

    def tare(self) -> None:
        """Count the present wrench as zero. Call it with the tool at rest and free, and turned as it will work."""
        wrenches = []
        for _ in range(_TARE_READINGS):
            if (wrench := self.read().wrench) is None or not np.isfinite(wrench).all():
                raise DriverError(f"{type(self).__name__} reports no wrench, so there is nothing to tare")
            wrenches.append(wrench)
            time.sleep(0 if self.simulated else 1 / self.rate)
        self.wrench_offset = self.wrench_offset + np.mean(wrenches, axis=0)

    def limit_grip(self, share: float) -> None:
        """Limit the gripper to a fraction of its greatest force."""
        raise DriverError(f"{type(self).__name__} cannot limit the gripper's force")

    def release(self) -> None:
        """Switch the torque off until the next command, so that a hand can lead the arm. By default it does nothing."""
        self.check_open()

    def reopen(self) -> None:
        """Drop the link and open it anew, once, for `reconnect`. Keep the lease, forget all targets, move nothing."""
        raise DriverError(f"{type(self).__name__} cannot reconnect; close it, and connect again")

    def reconnect(self, *, timeout: float = 10.0, stop: Flag | None = None) -> State | None:
        """Restore a broken link, and give the arm's fresh state to plan from; or None, once `stop` is set.

        It tries again and again for `timeout` seconds, and then raises. No earlier motion goes on.
        """
        seconds = positive(timeout, "timeout", DriverError)
        self.check_open()
        if type(self).reopen is Driver.reopen:
            self.reopen()
        if not self._in_motion.acquire(blocking=False):
            raise DriverError("the arm is playing a motion, or reconnecting already; stop that, or wait for it", "busy")
        try:
            self._squeeze.clear()
            self._reconnection = self._reconnection or Reconnection(self.reopen, self.read, self._close_again)
            if not self._reconnection.wait(seconds, stop):
                return None
            self._reconnection = None
            return self.read()
        finally:
            self._in_motion.release()

    def _close_again(self) -> None:
        if self.closed:
            self.close()

    def close(self) -> None:
        """Try every clean-up step, last first, and then report those that failed."""
        failures = []
        while self._clean_up:
            what, step = self._clean_up.pop()
            try:
                step()
            except Exception as error:  # the steps that remain must still be tried
                failures.append(f"could not {what}: {error}")
        self.closed = True
        if failures:
            raise DriverError("\n".join(failures), "clean-up")

    def on_close(self, what: str, step: Callable[[], object]) -> None:
        self._clean_up.append((what, step))

    def _forget(self, step: Callable[[], object]) -> None:
        for entry in [entry for entry in self._clean_up.copy() if entry[1] == step]:
            with suppress(ValueError):  # another thread is closing
                self._clean_up.remove(entry)

    def lease(self, device: str) -> None:
        """Claim a device against all other drivers on this machine, until this one closes or its process dies."""
        self.on_close(f"release {device}", take_lease(device))

    def tool_pose(self) -> FloatArray:
        """The measured pose of the tool in the world, as [x, y, z, rx, ry, rz] with a rotation vector."""
        pose = self.robot.fk(self.read().q)
        return np.concatenate([pose.position, pose.rotvec])

    def check_open(self) -> None:
        if self.closed:
            raise DriverError("the driver is closed; connect again")

    @cached_property
    def _clean_up(self) -> list[tuple[str, Callable[[], object]]]:
        return []

    @cached_property
    def _in_motion(self) -> threading.Lock:
        return threading.Lock()

    @cached_property
    def _squeeze(self) -> dict[int, float]:
        """Targets, by joint, with which the gripper is pressing on something."""
        return {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.close()
        except DriverError as failure:
            if error is None:
                raise
            error.add_note(str(failure))


def driver_class(name: str) -> type[Driver]:
    """Import the driver, which connects to nothing."""
    entries = {entry.name: entry for entry in metadata.entry_points(group="cspace.drivers")}
    if name not in entries:
        raise DriverError(unknown("driver", name, sorted(entries)))
    return entries[name].load()


def check_options(name: str, options: dict[str, Any]) -> None:
    signature = inspect.signature(driver_class(name))
    try:
        signature.bind(None, **options)
    except TypeError as error:
        raise DriverError(
            f"driver {name!r}: {error}; its options are {listed(list(signature.parameters)[1:])}"
        ) from None


@explains_arguments
def connect(name: str, robot: Robot, **options: Any) -> Driver:
    """Open the driver called `name` for a robot. Use the result in a `with` block.

    Until it closes, SIGTERM and SIGHUP brake its motion and raise SystemExit, unless the program handles them itself.

    Args:
        name: "sim", "mujoco", "feetech", "lerobot", "ur", "franka", "ros2", or a driver of another package.
        **options: The driver's own, such as `host`. Each takes `rate`, in Hz.

    Examples:
        >>> with robots.connect("sim", arm, start=start) as driver:
        ...     driver.read().q.tolist() == start
        True
    """
    check_options(name, options)
    kind: Any = driver_class(name)
    # Loading a kernel pauses the process, which could trip the watchdog of an open arm.
    CommandedPath(robot, np.zeros(len(robot.joint_names)), 1)
    driver = kind.__new__(kind)
    driver.on_close("restore the signal handlers", watch_termination())
    try:
        driver.__init__(robot, **options)
    except BaseException as error:
        # What was opened before the failure, the lease above all, must not stay open.
        driver.__exit__(None, error, None)
        raise
    return driver


def client_library(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise DriverError(f"this driver needs an extra: pip install {package}") from None


def obstruction_of(driver: Driver) -> str:
    return driver._obstruction()
