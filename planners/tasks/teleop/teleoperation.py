"""The loop in which a leader drives a follower."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

from cspace.space import Space, with_reduced_margins
from cspace.validation.explanations import explain_pose
from planners.errors import PlanningError
from planners.servo.loop import guard_of, run_servo
from planners.servo.servo import Servo, check_same_robot, is_guarded, lowered_limits, unguarded_servo
from planners.servo.targets import Target
from planners.tasks.teleop.joint_map import ByJoint
from planners.tasks.teleop.tool_map import map_between
from robots.arguments import check_kinds, explains_arguments
from robots.control.background import Background
from robots.control.flight_log import recording, role_of
from robots.control.loop import Clock, Flag
from robots.control.priority import take_realtime_priority
from robots.control.report import Report
from robots.control.safety import Monitor, holding_on_fault, is_moving, sole_motion
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.model.limits import Limit
from robots.model.robot import joint_space_of
from robots.values import FloatArray


@explains_arguments
class Teleoperation(Background):
    """The follower follows the leader, in a thread that starts at once, until `stop()` or the `stop` flag.

    Each follower's joint is led by the leader's joint of the same name, or the one that `joints` gives for it. Its
    target is `scale` * leader + `offset`; or, if `anchored`, its own start + `scale` * the leader's move so far.
    `mirror` reverses the named joints, or for True those that a mirror would. The leader's torque is switched off,
    unless it is playing a motion, so hold it or let it rest.

    With `by_tool`, the follower's tool instead moves as the leader's does, times `scale`, and so the arms may differ.

    Given a `space`, the follower is a `Servo` in it: each step is proven, and it slides along what is in its way.
    `max_velocity` and `max_acceleration` can only lower its limits. `log` is a new file for the flight log, whose
    header also takes the arms' `names`.
    """

    def __init__(
        self,
        leader: Driver,
        follower: Driver,
        space: Space | None = None,
        *,
        joints: Mapping[str, str] | None = None,
        scale: ByJoint = 1.0,
        offset: ByJoint = 0.0,
        mirror: bool | Iterable[str] = False,
        anchored: bool = False,
        max_velocity: Limit | None = None,
        max_acceleration: Limit | None = None,
        log: str | os.PathLike[str] | None = None,
        names: tuple[str, str] = ("leader", "follower"),
        realtime: bool = False,
        stop: Flag | None = None,
        clock: Clock = time,
        by_tool: bool = False,
    ) -> None:
        check_kinds(Teleoperation.__init__, log=log, names=names, realtime=realtime, stop=stop, clock=clock)
        if leader is follower:
            raise DriverError("the leader and the follower are the same arm")
        if follower.read_only:
            raise DriverError("the follower is read-only, so it can only lead; are the two arms swapped?")
        leader.check_open()
        robot = follower.robot
        if space is not None:
            check_same_robot(space, robot, "the follower")
        self._leader, self._follower, self._clock, self._space = leader, follower, clock, space
        self._log, self._names, self._realtime = log, names, realtime
        self._map = map_between(
            leader.robot,
            robot,
            by_tool=by_tool,
            joints=joints,
            scale=scale,
            offset=offset,
            mirror=mirror,
            anchored=anchored,
        )
        self._limits = lowered_limits(robot, max_velocity, max_acceleration)
        self._guarded = False
        # The kernels compile here, so that the follower starts to follow as soon as this returns.
        self._servo_at(joint_space_of(robot).zero())
        super().__init__(self._run, stop, leader, follower)

    @property
    def guarded(self) -> bool:
        """Whether the guard is holding the follower back now."""
        return self._guarded

    def _run(self, stop: Flag) -> Report:
        leader, follower, clock = self._leader, self._follower, self._clock
        if self._realtime:
            take_realtime_priority()
        with sole_motion(follower):
            start = Monitor(follower, clock, follower.tracking_tolerance).q
            self._check_free(start)
            servo = self._servo_at(start)
            watch = Monitor(leader, clock, leader.tracking_tolerance)
            leader_start, notes = watch.q, {"leader": watch.q}

            def next_target() -> Target:
                self._guarded = is_guarded(servo)
                try:
                    reading = notes["leader"] + joint_space_of(leader.robot).difference(notes["leader"], watch.read())
                except DriverError as error:
                    raise DriverError(f"the leader failed: {error}", error.kind) from error
                notes["leader"] = reading
                return self._map.target(reading, leader_start, start)

            with (
                recording(self._log, "teleoperation", follower, **self._header()) as recorder,
                holding_on_fault(follower),
            ):
                # This comes after every check, since a leader that is released may fall.
                if not is_moving(leader):
                    leader.release()
                monitor = Monitor(follower, clock, follower.tracking_tolerance, recorder)
                run_servo(servo, follower, monitor, next_target, stop, clock, notes)
        return monitor.report(True)

    def _check_free(self, start: FloatArray) -> None:
        if self._space is not None and not (relieved := with_reduced_margins(self._space, [start])).is_free(start):
            fault = explain_pose(relieved, start)
            raise PlanningError(
                f"the follower's pose is not free: {fault}; planners.home can move it out", start, cause=fault
            )

    def _servo_at(self, q: FloatArray) -> Servo:
        rate, (velocity, acceleration) = self._follower.rate, self._limits
        if self._space is None:
            return unguarded_servo(self._follower.robot, q, rate, velocity, acceleration)
        return Servo(self._space, q, rate=rate, max_velocity=velocity, max_acceleration=acceleration)

    def _header(self) -> dict[str, Any]:
        drivers = {"leader": self._leader, "follower": self._follower}
        return {
            "leader_joint_names": self._leader.robot.joint_names,
            "roles": {
                role: {"name": name} | role_of(driver)
                for (role, driver), name in zip(drivers.items(), self._names, strict=True)
            },
            "mapping": self._map.described(),
            "guard": self._space and guard_of(self._space),
        }
