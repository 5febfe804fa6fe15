"""The loop in which a leader drives a follower."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cspace.space import Space, validator_of, with_reduced_margins
from cspace.validation.explanations import explain_pose
from planners.errors import PlanningError
from planners.request import checked_space
from planners.tasks.teleop.joint_map import ByJoint, JointMap
from planners.tasks.teleop.pursuit import Pursuit
from robots.arguments import check_kinds, explains_arguments
from robots.control.background import Background
from robots.control.flight_log import recording, role_of
from robots.control.loop import Clock, Flag, ticks
from robots.control.priority import take_realtime_priority
from robots.control.report import Report
from robots.control.safety import Monitor, holding_on_fault, is_moving, sole_motion, stop_squeezing
from robots.drivers.driver import Driver
from robots.errors import DriverError
from robots.model.limits import Limit, limits_by_joint, required_limits
from robots.model.robot import Robot, joint_space_of
from robots.values import FloatArray


@explains_arguments
class Teleoperation(Background):
    """The follower follows the leader, in a thread that starts at once, until `stop()` or the `stop` flag.

    Each follower's joint is led by the leader's joint of the same name, or the one that `joints` gives for it. Its
    target is `scale` * leader + `offset`; or, if `anchored`, its own start + `scale` * the leader's move so far.
    `mirror` reverses the named joints, or for True those that a mirror would. The leader's torque is switched off,
    unless it is playing a motion, so hold it or let it rest.

    Given a `space`, each step is proven in it, with room to brake. `max_velocity` and `max_acceleration` can only lower
    the follower's limits. `log` is a new file for the flight log, whose header also takes the arms' `names`.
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
    ) -> None:
        check_kinds(Teleoperation.__init__, log=log, names=names, realtime=realtime, stop=stop, clock=clock)
        if leader is follower:
            raise DriverError("the leader and the follower are the same arm")
        if follower.read_only:
            raise DriverError("the follower is read-only, so it can only lead; are the two arms swapped?")
        leader.check_open()
        robot = follower.robot
        if space is not None and checked_space(space).robot.digest != robot.digest:
            raise PlanningError("the space is for another robot than the follower")
        self._leader, self._follower, self._clock, self._space = leader, follower, clock, space
        self._log, self._names, self._realtime = log, names, realtime
        self._map = JointMap(
            leader.robot, robot, joints=joints, scale=scale, offset=offset, mirror=mirror, anchored=anchored
        )
        self._limits = follower_limits(robot, max_velocity, max_acceleration)
        self._pursuit: Pursuit | None = None
        super().__init__(self._run, stop, leader, follower)

    @property
    def guarded(self) -> bool:
        """Whether the guard is holding the follower back now."""
        return self._pursuit is not None and self._pursuit.guarded

    def _run(self, stop: Flag) -> Report:
        leader, follower, clock = self._leader, self._follower, self._clock
        if self._realtime:
            take_realtime_priority()
        with sole_motion(follower):
            start = Monitor(follower, clock, follower.tracking_tolerance).q
            self._pursuit = pursuit = Pursuit(
                follower.robot, self._guard_from(start), start, *self._limits, follower.rate
            )
            watch = Monitor(leader, clock, leader.tracking_tolerance)
            reading = leader_start = watch.q
            with (
                recording(self._log, "teleoperation", follower, **self._header()) as recorder,
                holding_on_fault(follower),
            ):
                # This comes after every check, since a leader that is released may fall.
                if not is_moving(leader):
                    leader.release()
                monitor, fault = Monitor(follower, clock, follower.tracking_tolerance, recorder), None
                stop_squeezing(follower)
                for _ in ticks(follower.rate, clock):
                    stopping = fault is not None or stop.is_set()
                    if stopping and not pursuit.stride.any():
                        break
                    try:
                        reading = (
                            reading
                            if stopping
                            else reading + joint_space_of(leader.robot).difference(reading, watch.read())
                        )
                    except DriverError as error:
                        fault, stopping = DriverError(f"the leader failed: {error}", error.kind), True
                    monitor.read()
                    q = pursuit.brake() if stopping else pursuit.follow(self._map.target(reading, leader_start, start))
                    monitor.command(q, leader=reading, guarded=pursuit.guarded)
                if fault:
                    raise fault
        return monitor.report(True)

    def _guard_from(self, start: FloatArray) -> Space | None:
        if self._space is None:
            return None
        space = with_reduced_margins(self._space, [start])
        if not space.is_free(start):
            fault = explain_pose(space, start)
            raise PlanningError(
                f"the follower's pose is not free: {fault}; planners.home can move it out", start, cause=fault
            )
        # The first sweep of a process loads its code, which must not happen in mid-motion.
        space.is_motion_free(start, start)
        return space

    def _header(self) -> dict[str, Any]:
        drivers = {"leader": self._leader, "follower": self._follower}
        return {
            "leader_joint_names": self._leader.robot.joint_names,
            "roles": {
                role: {"name": name} | role_of(driver)
                for (role, driver), name in zip(drivers.items(), self._names, strict=True)
            },
            "mapping": self._map.described(),
            "guard": self._space and {"scene": validator_of(self._space).scene_digest, "margin": self._space.margin},
        }


def follower_limits(
    robot: Robot, max_velocity: Limit | None, max_acceleration: Limit | None
) -> tuple[FloatArray, FloatArray]:
    def lowered(given: Limit | None, what: str) -> FloatArray:
        names = robot.joint_names
        asked = {} if given is None else limits_by_joint(given, names, what, PlanningError)
        least = np.minimum(getattr(robot, what), [asked.get(name, np.inf) for name in names])
        return required_limits(least, names, np.ones(len(names), np.bool_), what, PlanningError)

    return lowered(max_velocity, "max_velocity"), lowered(max_acceleration, "max_acceleration")
