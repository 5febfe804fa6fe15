"""Keeping a force on the tool, within caps, while a servo moves it."""

import os
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cspace.space import Space
from planners.errors import PlanningError
from planners.running.touch.admittance import Admittance, at_most, in_axes_of, moved, way_to, weighed
from planners.running.touch.pairs import Touching, TouchingArm, touching_arm
from planners.running.touch.route import Along, Route, read_along
from planners.servo.loop import guard_of, run_servo
from planners.servo.servo import Servo
from robots.arguments import explains_arguments
from robots.control.controlling import controlling
from robots.control.loop import Clock, Flag
from robots.control.report import Report
from robots.control.safety import Monitor
from robots.drivers.combined import Drivers
from robots.drivers.driver import Driver
from robots.errors import Cause, DriverError, unknown
from robots.geometry.pose import Pose
from robots.values import BoolArray, FloatArray, numbers, positive

AXES = "x", "y", "z", "rx", "ry", "rz"

# In metres. From a contact, a retreat goes this far past where the tool began; from none, it stops this far short.
_RETREAT, _SHORT_OF_START = 0.01, 0.003
# Each time that the tool gets this much further, its timeout begins again.
_PROGRESS = 0.001
# The measured speed is a mean over this many seconds, and may pass its cap by this factor.
_SPEED_SECONDS, _SPEED_SLACK = 0.2, 1.5
# The force counts as reached within this fraction of the band, or after so many seconds within all of it.
_REACHED, _NEAR_SECONDS = 0.4, 1.0
# A tool that has made less than this fraction of the moves that it was given for so many seconds is stuck.
_STUCK, _STUCK_SECONDS = 0.2, 1.0


@dataclass(frozen=True)
class _Caps:
    force: float
    speed: float
    travel: float
    # For how many seconds the force may be away from what is asked.
    patience: float


@explains_arguments
def press(
    space: Space,
    driver: Driver | Drivers,
    force: Mapping[str, float],
    *,
    touch: Touching,
    along: Along = (),
    tool_speed: float = 0.02,
    dwell: float = 0.0,
    stiffness: float = 100_000.0,
    max_force: float | None = None,
    max_speed: float = 0.02,
    max_travel: float = 0.03,
    timeout: float = 20.0,
    log: str | os.PathLike[str] | None = None,
    stop: Flag | None = None,
    clock: Clock = time,
    link: str | None = None,
) -> Report:
    """Exert a force along some of the tool's axes, while it moves along the others. The arm is left pressing.

    Each step is proven as a `Servo`'s is, for all pairs but those in `touch`. If a cap trips, or something else is in
    the way, the tool backs off, and a `DriverError` is raised.

    Args:
        force: By axis, as in `{"z": 10}`: x, y and z in N, and rx, ry and rz in N·m. Zero lets an axis give way.
        touch: As for `move_until_contact`.
        along: Poses to go straight to, once the force is reached. Or a function from the time to a pose, which gives
            None to end. The tool passes every pose that it gives, and falls behind in time where it must.
        tool_speed: No point of anything that may touch moves faster, in m/s.
        dwell: The seconds to stay at the last.
        stiffness: The contact's, in N/m. Too high a value makes the control slow, and too low a one makes it oscillate.
        max_force: Caps the whole force on the tool, in N. By default it is three times the force.
        max_speed: Caps the motion along the axes of force, in m/s.
        max_travel: The same, in metres.
        timeout: The seconds for which the force may be off its value.
        link: Of several arms, the tool of the one that presses. By default `touch` tells which, or it is the first.

    Examples:
        >>> ball = {"ball": cspace.Sphere(0.02, at=arm.fk(start) @ (0, 0.045, 0.032))}
        >>> near_ball = cspace.Space(arm, ball)
        >>> with robots.connect("mujoco", arm, scene=ball, start=start) as driver:
        ...     report = planners.press(near_ball, driver, {"z": 5}, touch="ball", stiffness=2e4, dwell=0.3)
        >>> round(report.wrench[-1, 2])
        5
    """
    wanted, axes = _read_force(force)
    size = float(np.linalg.norm(wanted))
    if max_force is None and not size:
        raise PlanningError("with no force to exert, press needs max_force=")
    given = {"max_force": 3 * size if max_force is None else max_force, "max_speed": max_speed}
    given |= {"max_travel": max_travel, "timeout": timeout}
    caps = _Caps(*(positive(value, name, PlanningError) for name, value in given.items()))
    if size >= caps.force:
        raise PlanningError(f"max_force must be above the {size:g} N to exert, not {caps.force:g}")
    stiffness, speed = (
        positive(stiffness, "stiffness", PlanningError),
        positive(tool_speed, "tool_speed", PlanningError),
    )
    poses, arm = read_along(along), touching_arm(space, driver, touch, link)
    dwell, rate = positive(dwell, "dwell", PlanningError, or_zero=True), arm.driver.rate
    with controlling(arm.driver, clock, stop, tool=arm.tool) as control:
        control.wrench()
        servo = Servo(arm.space, control.q, rate=rate)
        if fault := servo.held_back:
            raise PlanningError(f"the arm's pose is not free: {fault}", control.q, cause=fault)
        admittance = Admittance(
            wanted,
            axes,
            arm.corners(control.q),
            stiffness=stiffness,
            delay=arm.driver.usual_lag + 1.5 / rate,
            rate=rate,
            max_speed=caps.speed,
            tool_speed=speed,
        )
        route = Route(poses, arm.space.robot.fk(servo.q), ~axes)
        job = _Pressing(arm, servo, control, admittance, wanted, axes, caps, route, dwell)
        control.begin("press", log, guard=guard_of(arm.space), force=dict(force))
        run_servo(servo, control, job.next_target, until=job)
        if job.tripped:
            raise DriverError(f"{job.tripped}; the tool {job.retreat_ending}", cause=job.tripped)
        if not job.is_set():
            control.stopped_short()
    return control.report(job.is_set())


def _read_force(force: Mapping[str, float]) -> tuple[FloatArray, BoolArray]:
    if not isinstance(force, Mapping) or not force:
        raise PlanningError(f"force must give newtons for some of the tool's axes, as in {{'z': 10}}, not {force!r}")
    for axis in force:
        if axis not in AXES:
            raise PlanningError(f"force names an {unknown('direction', axis, AXES)}")
    values = numbers([force.get(axis, 0.0) for axis in AXES], "force", PlanningError)
    if values.shape != (6,) or not np.isfinite(values).all():
        raise PlanningError(f"force must be finite numbers, not {force!r}")
    return weighed(values), np.array([axis in force for axis in AXES])


@dataclass
class _Pressing:
    """It gives the servo its targets, and as a `Flag` it is set at the end."""

    arm: TouchingArm
    servo: Servo
    monitor: Monitor
    admittance: Admittance
    force: FloatArray
    axes: BoolArray
    caps: _Caps
    route: Route
    dwell: float

    def __post_init__(self) -> None:
        self._tool = self._asked = self._goal = self.arm.space.robot.fk(self.servo.q)
        self._tick, self._is_done = 1 / self.arm.driver.rate, False
        # Along the axes of force: how far the tool has gone, and its latest measured moves.
        self._travel, self._measured = np.zeros(6), self.arm.space.robot.fk(self.monitor.q)
        self._moves: deque[FloatArray] = deque(maxlen=max(round(_SPEED_SECONDS / self._tick), 1))
        # Seconds since the force was first reached, if it has been; of being off it, near it, and stuck.
        self._time: float | None = None
        self._off_for = self._near_for = self._stuck_for = self._furthest = 0.0
        self.tripped: Cause | None = None
        self.retreat_ending = "was stopped while it backed off"

    def is_set(self) -> bool:
        return self._is_done

    def next_target(self) -> Pose | None:
        exerted = self._take_reading()
        whole = float(np.linalg.norm(exerted * (self.axes | [True, True, True, False, False, False])))
        if not self.tripped and (cause := self._tripped_cap(whole)):
            self._begin_retreat(cause, exerted, whole)
        stride = self._retreating(whole) if self.tripped else self._working(exerted)
        self._asked = moved(self._tool, stride)
        return None if self._is_done else self._asked

    def _take_reading(self) -> FloatArray:
        """Gives the force that the tool exerts."""
        robot, before = self.arm.space.robot, self._tool
        self._tool, measured = robot.fk(self.servo.q), robot.fk(self.monitor.q)
        made, asked = way_to(before, self._tool), way_to(before, self._asked)
        self._travel += made * self.axes
        self._stuck_for = self._stuck_for + self._tick if made @ asked < _STUCK * (asked @ asked) - 1e-14 else 0.0
        self._moves.append(way_to(self._measured, measured) * self.axes)
        self._measured = measured
        return -weighed(in_axes_of(self._tool, self.monitor.wrench()))

    def _tripped_cap(self, force: float) -> Cause | None:
        caps, travel = self.caps, float(np.linalg.norm(self._travel))
        speed = float(np.linalg.norm(np.sum(self._moves, axis=0))) / (self._tick * (self._moves.maxlen or 1))
        if force > caps.force:
            message = f"the force on the tool reached {force:.3g} N, past max_force={caps.force:g}"
            return Cause("force", message, value=force, limit=caps.force)
        if travel > caps.travel:
            message = (
                f"the tool has gone {travel * 1000:.1f} mm along its axes of force, past max_travel={caps.travel:g}"
            )
            return Cause("travel", message, value=travel, limit=caps.travel)
        if speed > _SPEED_SLACK * caps.speed:
            message = f"the tool moved at {speed:.3g} m/s along its axes of force, past max_speed={caps.speed:g}"
            return Cause("tool speed", message, value=speed, limit=caps.speed)
        if self._stuck_for > _STUCK_SECONDS:
            return self.servo.held_back or Cause("out of reach", "the arm cannot follow from this posture")
        if self._off_for > caps.patience:
            message = (
                f"the force has been off its value for {caps.patience:g} s, now by {self.admittance.error:.3g} N; "
                "a lower stiffness= makes the tool move faster"
            )
            return Cause("timeout", message, value=self.admittance.error, limit=caps.patience)
        return None

    def _working(self, exerted: FloatArray) -> FloatArray:
        admittance = self.admittance
        is_near, travel = admittance.error < admittance.band, float(np.linalg.norm(self._travel))
        self._near_for, self._off_for = (
            (self._near_for + self._tick, 0.0) if is_near else (0.0, self._off_for + self._tick)
        )
        if travel > self._furthest + _PROGRESS:
            self._furthest, self._off_for = travel, 0.0
        is_reached = admittance.error < _REACHED * admittance.band or self._near_for > _NEAR_SECONDS
        if self._time is None and not is_reached:
            return admittance.stride(exerted, way_to(self._tool, self._goal), 0.0)
        self._time = 0.0 if self._time is None else self._time + self._tick
        self.route.read(self._time)
        way, beyond = self.route.ahead(self._tool, admittance.speed * self._tick)
        if self.route.has_ended(way):
            self.dwell -= self._tick
            self._is_done = self.dwell < 0 and admittance.error < admittance.band
        return admittance.stride(exerted, way, beyond)

    def _begin_retreat(self, cause: Cause, exerted: FloatArray, force: float) -> None:
        """It goes by what is felt, since what was asked may be the mistake."""
        if force > self.admittance.band:
            # Friction tilts the whole force, so its part along the axes counts where that is the most of it.
            pressing = exerted * self.axes if np.linalg.norm(exerted * self.axes) > 0.7 * force else exerted
            direction = pressing / np.linalg.norm(pressing)
            way: FloatArray = -direction * (max(float(self._travel @ direction), 0.0) + _RETREAT)
        else:
            # It may have begun in contact.
            way = at_most(-self._travel, max(float(np.linalg.norm(self._travel)) - _SHORT_OF_START, 0.0))
        self.tripped, self._stuck_for, self._goal, self._least = cause, 0.0, moved(self._tool, way), force
        # Readings trail the commands, so the force goes on rising for a while.
        self._grace = 2 * self.arm.driver.usual_lag + 3 * self._tick

    def _retreating(self, force: float) -> FloatArray:
        way, self._grace = way_to(self._tool, self._goal), self._grace - self._tick
        self._least = max(self._least, force) if self._grace > 0 else min(self._least, force)
        if force > self._least + self.admittance.band or self._stuck_for > _STUCK_SECONDS:
            self._is_done, self.retreat_ending = True, "could not back off, and is held"
        elif np.linalg.norm(way) < _RETREAT / 100:
            remark = f", but still feels {force:.3g} N" if force > self.admittance.band else ""
            self._is_done, self.retreat_ending = True, f"has backed off{remark}"
        return self.admittance.capped(at_most(way / self._tick, self.caps.speed))
