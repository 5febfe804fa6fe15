"""The one context round every control loop."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from robots.control.flight_log import Recorder, forces_in, recording, role_of
from robots.control.loop import Clock, Flag
from robots.control.safety import MIN_SCALING, Monitor, sole_motion
from robots.control.signals import deferred_signals
from robots.control.tracking.commanded_path import CommandedPath
from robots.drivers.combined import CombinedDriver
from robots.drivers.driver import Driver, obstruction_of
from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import Cause, DriverError
from robots.values import FloatArray


@dataclass
class Job:
    """Loops that follow each other, and share one flight log and one count of time. `exits` ends the log."""

    exits: ExitStack
    recorder: Recorder | None = None
    began: float | None = None

    def stopped_short(self) -> None:
        """For the flight log's ending."""
        if self.recorder:
            self.recorder.ending = "stopped"


class Control(Monitor):
    """A claimed arm. A loop makes its checks, calls `begin`, and then reads and commands on each of `ticks`.

    A fault of the arm raises at once, and the arm is held. Any other is kept in `fault`, and makes `must_stop` true:
    the loop then brakes, and the fault is raised as the context ends.
    """

    def __init__(
        self,
        driver: Driver,
        clock: Clock,
        tolerance: float,
        tool: str | None,
        stop: Flag | None,
        exits: ExitStack,
        job: Job,
    ) -> None:
        self.fault: BaseException | None = None
        self._stops, self._exits = [] if stop is None else [stop], exits
        self._job = job
        self._path: CommandedPath | None = None
        # In metres. Unless it is zero, a link that is further than this from the path of `keep_to_path` is a fault.
        self.margin = 0.0
        super().__init__(driver, clock, tolerance, tool=tool)

    def begin(self, kind: str, log: str | os.PathLike[str] | None = None, **header: Any) -> None:
        """Start the flight log and the clock. From now on a fault holds the arm, and a signal waits for its stop."""
        header = {"roles": {"arm": role_of(self.driver)}} | header
        job = self._job
        if job.began is None:
            job.recorder = job.exits.enter_context(recording(log, kind, self.driver, **header))
        self._exits.enter_context(_holding_on_fault(self.driver))
        self._stops.append(self._exits.enter_context(deferred_signals()))
        self.driver._before_loop(None if self._path is None else self.margin)
        self.restart()
        self._began = job.began = self._began if job.began is None else job.began

    def carry(self, dynamics: Dynamics | None) -> None:
        """Before the first command, tell a controller that needs to know what the hand holds, if that is known."""
        if dynamics is not None:
            self.driver._set_masses(self.driver.robot, dynamics, "")

    def keep_to_path(self, start: FloatArray, margin: float) -> None:
        """Hold each reading against the path of the commands from `start`, which must itself be within the margin."""
        self._path, self.margin = CommandedPath(self.driver.robot, start, self._lag_ticks(MIN_SCALING)), margin
        if cause := self._stray("refused", "the trajectory's start", "plan from driver.read().q"):
            raise DriverError(cause.message, cause=cause)

    def read(self) -> FloatArray:
        q = super().read()
        if cause := self._stray("tracking", "the proven path", "move more slowly, or plan with a wider margin"):
            self.brake_for(DriverError(cause.message, cause=cause))
        return q

    def _stray(self, kind: str, where: str, way_out: str) -> Cause | None:
        if self._path is None or not self.margin or (stray := self._path.stray(self.q, self.margin)) is None:
            return None
        link, distance = stray
        message = f"{link!r} is {distance * 1000:.1f} mm from {where}, past the margin of {self.margin * 1000:g} mm"
        return Cause(kind, f"{message}; {way_out}", link=link, value=distance, limit=self.margin)

    def must_stop(self) -> bool:
        """Whether the stop flag, a signal or a fault asks the loop to brake."""
        if self.fault is None:
            with self.braking_on_error():
                return any(flag.is_set() for flag in self._stops)
        return True

    def brake_for(self, fault: BaseException) -> None:
        """The first is the one that is raised."""
        self.fault = fault if self.fault is None else self.fault

    @contextmanager
    def braking_on_error(self) -> Iterator[None]:
        """For work that is not the arm's, such as a user's callback. A second Ctrl-C still holds at once."""
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException as fault:
            self.brake_for(fault)

    def stopped_short(self) -> None:
        self._job.stopped_short()

    def _record(self, t: float, target: FloatArray, notes: Mapping[str, object]) -> None:
        if self._path:
            self._path.extend(target)
        if recorder := self._job.recorder:
            with self.braking_on_error():
                record = {"t": round(t, 6), "commanded": target, "measured": self.q}
                recorder.write({**record, **forces_in(self.state), **notes})

    @property
    def squeeze(self) -> dict[int, float]:
        """The targets, by joint, with which jaws are pressing on something. They outlast the loop."""
        return dict(self.driver._squeeze)

    def with_squeeze(self, q: FloatArray) -> FloatArray:
        """A copy of a command, under which the jaws go on pressing."""
        command = q.copy()
        for joint, target in self.driver._squeeze.items():
            command[joint] = target
        return command

    def keep_squeezing(self, targets: Mapping[int, float]) -> None:
        self.driver._squeeze.update(targets)

    def stop_squeezing(self, joints: Iterable[int]) -> None:
        """Later commands place these joints."""
        for joint in joints:
            self.driver._squeeze.pop(joint, None)


@contextmanager
def controlling(
    driver: Driver,
    clock: Clock,
    stop: Flag | None = None,
    *,
    tolerance: float | None = None,
    tool: str | None = None,
    job: Job | None = None,
) -> Iterator[Control]:
    """Claim the driver, and take a first reading. The tolerance is by default its own. Wrenches are those at `tool`."""
    with _naming_obstruction(driver), ExitStack() as exits:
        for part in driver.parts if isinstance(driver, CombinedDriver) else [driver]:
            exits.enter_context(sole_motion(part))
        control = Control(driver, clock, tolerance or driver.tracking_tolerance, tool, stop, exits, job or Job(exits))
        try:
            yield control
        except BaseException as later:
            if control.fault is not None and control.fault is not later:
                later.add_note(f"The arm was braking for an earlier fault: {control.fault}")
            raise
        if control.fault is not None:
            raise control.fault


@contextmanager
def _naming_obstruction(driver: Driver) -> Iterator[None]:
    try:
        yield
    except DriverError as fault:
        if fault.kind == "tracking":
            fault.args = (f"{fault}{obstruction_of(driver)}",)
        raise


@contextmanager
def _holding_on_fault(driver: Driver) -> Iterator[None]:
    try:
        yield
    except BaseException as fault:
        try:
            driver.hold()
        except Exception as failure:  # the first fault is the one to raise
            fault.add_note(f"The arm could not be told to hold: {failure}")
        raise
